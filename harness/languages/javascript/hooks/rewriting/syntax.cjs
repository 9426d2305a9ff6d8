// Parses JavaScript with the copy of Acorn that is a part of Node, and so knows all the syntax that this Node does.
'use strict';

const { compileFunction } = require('node:vm');

const acorn = {};
const quiet = process.noDeprecation;
process.noDeprecation ||= true;
compileFunction(process.binding('natives')['internal/deps/acorn/acorn/dist/acorn'], ['exports', 'module'])(acorn, {});
if (!quiet) process.noDeprecation = false;

const LENIENT = {
  ecmaVersion: 'latest',
  allowAwaitOutsideFunction: true,
  allowHashBang: true,
  allowReturnOutsideFunction: true,
  allowSuperOutsideMethod: true,
  checkPrivateFields: false,
  preserveParens: true,
};

/** @param {string} source */
function parse(source, { locations = true } = {}) {
  try {
    return acorn.parse(source, { ...LENIENT, locations, sourceType: 'script' });
  } catch {
    return acorn.parse(source, { ...LENIENT, locations, sourceType: 'module' });
  }
}

const FUNCTIONS = new Set(['ArrowFunctionExpression', 'FunctionDeclaration', 'FunctionExpression']);
const isFunction = (node) => FUNCTIONS.has(node.type);

/** Every module of a project passes through here, so it makes no array that it does not need. */
function childrenOf(node) {
  const found = [];
  for (const key in node) {
    const value = node[key];
    if (typeof value !== 'object' || !value || key === 'parent' || key === 'scope') continue;
    if (typeof value.type === 'string') found.push(value);
    else if (Array.isArray(value)) for (const each of value) if (each) found.push(each);
  }
  return found;
}

/** All nodes, outer ones first. Each is given its `parent`, and as `scope` the function around it. */
function nodesOf(node, found = []) {
  found.push(node);
  const scope = isFunction(node) ? node : node.scope;
  for (const child of childrenOf(node)) {
    if (child.parent) continue; // A shorthand's key is also its value.
    child.parent = node;
    child.scope = scope;
    nodesOf(child, found);
  }
  return found;
}

/** Compilers write `(0, module.name)` for an imported name. */
function unwrapped(node) {
  if (node.type === 'ParenthesizedExpression') return unwrapped(node.expression);
  return node.type === 'SequenceExpression' ? unwrapped(node.expressions.at(-1)) : node;
}

/** The `c` of `a.b.c`. Empty for an expression that ends in no name. */
function lastName(node) {
  const inner = unwrapped(node);
  if (inner.type === 'MemberExpression')
    return inner.computed && inner.property.type !== 'Literal' ? '' : lastName(inner.property);
  if (inner.type === 'PrivateIdentifier') return `#${inner.name}`;
  return String(inner.name ?? (inner.type === 'Literal' ? inner.value : ''));
}

const PASSES_ITS_VALUE_ON = /^(Parenthesized|Call|New|Member)Expression$/;

/** What a function, class or object is declared as, assigned to or registered under, as `definitions.py` names it. */
function nameOf(node) {
  if (node.type.endsWith('Declaration')) return node.id?.name ?? 'default';
  let isArgument = false;
  for (let inner = node, holder = node.parent; holder; inner = holder, holder = holder.parent) {
    if (holder.type === 'ExportDefaultDeclaration') return 'default';
    const target =
      holder.type === 'AssignmentExpression'
        ? holder.left
        : holder.type === 'VariableDeclarator'
          ? holder.id
          : holder.key;
    if (target)
      return isArgument && holder.scope && !holder.scope.isWrapper
        ? ''
        : lastName(target).replace(/^exports$/, 'default');
    if (holder.arguments?.includes(inner)) {
      const [first] = holder.arguments;
      if (typeof first.value === 'string') return `${lastName(holder.callee)} ${first.value}`.replaceAll('.', '_');
      isArgument ||= lastName(holder.callee) !== '__name';
    }
    if (!PASSES_ITS_VALUE_ON.test(holder.type)) break;
  }
  return node.id?.name ?? '';
}

/** @typedef {{name: string, isOptional: boolean, members?: Parameter[]}} Parameter */

/** @returns {Parameter[]} One that is taken apart, as in `({ id, name })`, has `members`. */
function parametersOf(node) {
  const read = (pattern, key) => {
    if (pattern.type === 'AssignmentPattern') return { ...read(pattern.left, key), isOptional: true };
    const members = pattern.properties?.filter((each) => each.key).map((each) => read(each.value, lastName(each.key)));
    return { name: key ?? pattern.name ?? '', isOptional: pattern.type === 'RestElement', members };
  };
  return node.params.map((each) => read(each));
}

/** The same of a function itself. Empty for one whose source cannot be read. */
function parametersOfFunction(func) {
  const source = Function.prototype.toString.call(func);
  for (const expression of [`(${source})`, `({${source}})`]) {
    try {
      return parametersOf(nodesOf(parse(expression)).find(isFunction));
    } catch {
      // A method's source is no expression by itself.
    }
  }
  return [];
}

/** Insertions into a source. None holds a line break, so every line keeps its number. */
class Edits {
  #edits = [];

  /** Puts texts around a range. Of two equal ranges, the one that was given first is the outer one. */
  around({ start, end }, before, after = '') {
    const order = this.#edits.length;
    this.#edits.push({ at: start, text: before, rank: [1, -end, order] });
    if (after) this.#edits.push({ at: end, text: after, rank: start === end ? [1, -end, order] : [0, -start, -order] });
  }

  /** @returns {{at: number, text: string}[]} */
  get sorted() {
    const byRank = (a, b) => a.rank.map((value, index) => value - b.rank[index]).find(Boolean) ?? 0;
    return [...this.#edits].sort((a, b) => a.at - b.at || byRank(a, b));
  }

  applyTo(source) {
    const edits = this.sorted;
    return (
      edits.map(({ at, text }, index) => source.slice(edits[index - 1]?.at ?? 0, at) + text).join('') +
      source.slice(edits.at(-1)?.at ?? 0)
    );
  }
}

module.exports = {
  Edits,
  childrenOf,
  isFunction,
  lastName,
  nameOf,
  nodesOf,
  parametersOf,
  parametersOfFunction,
  parse,
  unwrapped,
};
