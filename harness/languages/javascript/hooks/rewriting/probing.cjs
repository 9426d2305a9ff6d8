// Adds the calls of `probes.cjs` to one of the repository's modules, with the lines of its source written into them.
'use strict';

const path = require('node:path');

const { append, notesEntries, options } = require('../run.cjs');
const { Origins, withMapMoved } = require('./origins.cjs');
const { Edits, childrenOf, isFunction, nameOf, nodesOf, parse } = require('./syntax.cjs');
const { probe, probeCalls, probeForBorrowing } = require('./test-calls.cjs');

// Vitest and Jest make a function of each module.
const WRAPPER = /^(?:'use strict';\s*async \([^)]*\)\s*=>\s*\{\{|\(\{"Object\.<anonymous>":function\([^)]*\)\{)/;
const STATEMENT = /^(?!Block|Empty|Import|Function).*(Statement|Declaration)$/;
const MODULE_LEVEL = '<module>';

const watched = new Map(
  Object.entries(options.replay?.lines ?? options.watch).map(([file, lines]) => [file, lines && new Set(lines)]),
);
const testFiles = new Set(options.test_files);
const stemOf = (file) => path.basename(file).replace(/\.\w+$/, '');

/** @param {string} source @param {string} file @param {string} mark Says that it has been here. */
function withProbes(source, file, mark) {
  const offset = WRAPPER.exec(source)?.[0].length ?? 0;
  const origins = new Origins(source, file, offset);
  const isScript = (each) => options.script && stemOf(each) === `.querywright-${stemOf(options.script)}`;
  const isTest = (each) => testFiles.has(each) || isScript(each);
  const hasCalls = (notesEntries || options.replay) && origins.paths.some(isTest);
  const isWatched = origins.paths.some((each) => watched.has(each));
  if (!isWatched && isBuiltFromWatchedFile(origins)) append('lines', 'lost');
  if (!(options.map || options.replay || hasCalls || isWatched)) return source;

  const nodes = nodesOf(parse(source));
  for (const node of nodes.filter(isFunction)) node.isWrapper = node.start < offset;
  const functions = nodes
    .filter((node) => isFunction(node) && !node.isWrapper)
    .flatMap((node) => {
      const origin = origins.of(node) ?? origins.of(node.body);
      return origin && (origin.isExact || !isExportsGetter(node, source))
        ? [{ node, name: nameOf(node), ...origin }]
        : [];
    });
  const module = { source, nodes, functions, origins, isTest, edits: new Edits() };
  probeFunctions(module);
  if (isWatched) probeLines(module);
  if (hasCalls) probeCalls(module);
  if (options.replay) probeForBorrowing(module);
  const rewritten = `${module.edits.applyTo(source)}\n${mark}`;
  parse(rewritten, { locations: false }); // Better no probes than a module that does not load.
  return withMapMoved(rewritten, source, module.edits.sorted);
}

/** Without a source map, the name is all that tells. */
function isBuiltFromWatchedFile({ own, paths }) {
  const folder = paths[0] === own && /^(.*?\/)??(dist|build|lib|out)\/(?=.*\.[cm]?js$)/.exec(own)?.[0];
  // Where the watched file lies in that folder too, as is common for `lib`, the folder holds sources.
  return Boolean(folder) && [...watched.keys()].some((each) => stemOf(each) === stemOf(own) && !each.startsWith(folder));
}

/** Compilers export a name through a function, which they map to the line of its definition. */
function isExportsGetter(node, source) {
  return (
    !node.id &&
    !node.params.length &&
    /^[{\s]*(try\s*\{\s*)?(return\s+)?[a-zA-Z_$][\w$]*[;\s}]*(catch[\s{}]*)?$/.test(
      source.slice(node.body.start, node.body.end),
    )
  );
}

/** Those that the options name. A piece may start some lines before its function, as at a decorator. */
function timedFunctions(functions) {
  const timed = new Map();
  for (const [file, name, line] of options.functions) {
    const later = functions.filter((each) => each.path === file && each.line >= line).sort((a, b) => a.line - b.line);
    const named = later.filter((each) => each.name === name);
    // All of a route's handlers have its name.
    const meant = named.filter((each) => !line || name.includes(' ') || each === named[0]);
    for (const each of meant.length || !line ? meant : later.slice(0, 1))
      timed.set(each, [name, file, line || each.line]);
  }
  return timed;
}

function probeFunctions({ functions, edits }) {
  const timed = timedFunctions(functions);
  for (const each of functions) {
    const { node, line } = each;
    const name = timed.get(each)?.[0] ?? each.name;
    const calls = [
      options.map && probe('ran', `${line} ${each.path}`),
      watched.has(each.path) && probe('entered', each.path, line, name, ownerOf(node)),
    ]
      .filter(Boolean)
      .join(',');
    if (timed.has(each) && options.timeline) probeSpan(node, `${calls};`, probe('time', ...timed.get(each)), edits);
    else if (calls && node.expression) edits.around(node.body, `(${calls},`, ')');
    else if (calls) edits.around(insideOf(node.body), `;${calls};`);
  }
}

/** The name of the class or object of which it is a method. */
function ownerOf({ parent }) {
  return parent.key ? nameOf(parent.parent.type === 'ClassBody' ? parent.parent.parent : parent.parent) : '';
}

/** Between a block's braces, after any `'use strict'`. */
function insideOf(block) {
  return { start: block.body.findLast((each) => each.directive)?.end ?? block.start + 1, end: block.end - 1 };
}

/** What it returns is handed over, since the call goes on until that has settled. */
function probeSpan(node, calls, timer, edits) {
  const [before, after] = [`${calls}let __result;const __end=${timer};try{`, '}finally{__end?.(__result)}'];
  if (node.expression) {
    edits.around(node.body, `{${before}return __result=(`, `)${after}}`);
    return;
  }
  edits.around(insideOf(node.body), `;${before}`, after);
  for (const each of returnsIn(node.body)) edits.around(each.argument, ' __result=(', ')');
}

function returnsIn(node) {
  if (node.type === 'ReturnStatement') return node.argument ? [node] : [];
  return isFunction(node) ? [] : childrenOf(node).flatMap(returnsIn);
}

function probeLines({ nodes, functions, origins, edits }) {
  const real = new Set(functions.map((each) => each.node));
  const isAtTop = (node) => !node.scope || node.scope.isWrapper;
  const places = nodes
    .filter(
      (node) =>
        (isStatement(node) || isArrowsBody(node)) &&
        (isAtTop(node) || real.has(node.scope) || origins.of(node)?.isExact),
    )
    .map((node) => ({ node, ...origins.of(node) }))
    .filter(({ path: file, line }) => watched.has(file) && (watched.get(file)?.has(line) ?? true));
  // Defining a function does not run the line on which it begins.
  const inFunctions = new Set(functions.map((each) => `${each.line} ${each.path}`));
  for (const { node, path: file, line } of places) {
    const call = probe('line', file, line);
    if (isAtTop(node) && inFunctions.has(`${line} ${file}`)) continue;
    if (isArrowsBody(node)) edits.around(node, `(${call},`, ')');
    else if (isInList(node)) edits.around(node, `;${call};`);
    else edits.around(node, `{${call};`, '}');
  }
  const first = nodes.find(
    (node) => isStatement(node) && isAtTop(node) && isInList(node) && node.start >= origins.offset,
  );
  for (const file of first ? origins.paths.filter((each) => watched.has(each)) : []) {
    edits.around({ start: first.start, end: Infinity }, `;${probe('entered', file, 0, MODULE_LEVEL, '')};`);
  }
}

const isArrowsBody = (node) =>
  node.parent?.type === 'ArrowFunctionExpression' && node.parent.expression && node.parent.body === node;
const isInList = ({ parent }) => /^(Program|BlockStatement|StaticBlock|SwitchCase)$/.test(parent.type);

function isStatement(node) {
  if (!STATEMENT.test(node.type) || node.directive) return false;
  const { type, body, consequent, alternate } = node.parent;
  return isInList(node) || (type !== 'LabeledStatement' && [body, consequent, alternate].includes(node));
}

module.exports = { withProbes };
