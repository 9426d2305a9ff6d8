// Arguments for a function that no test calls: what a test has under the same name, a row's key, or plain ones.
'use strict';

const path = require('node:path');

const { options, readFileSync } = require('../run.cjs');
const { functionCall, isPlain } = require('./calls.cjs');
const { Unreplayable } = require('./results.cjs');

// The rows are generated around whatever values the statements hold, so any ordinary one will do.
const PLAIN = {
  number: () => 1,
  bigint: () => 1n,
  string: () => 'a',
  boolean: () => false,
  Date: (realm) => new realm.Date(),
};
const TYPES_BY_NAME = [
  [/^(id|limit|count|size|days)$|[a-z]Id$|_id$/, 'number'],
  [/^(now|since|until|today|day|date)$|[a-z](At|Date)$|_(at|date)$/, 'Date'],
];
const CONNECTION = /^(db|database|pool|client|conn|connection|knex|sql|tx|trx)$/;
const LINES_OF_A_HEADING = 12;

/** By the path of the module whose functions were given them, or by nothing for a test's own, values by name. */
const lent = new Map();
const offered = new Map();
let importer;

function lend(lender, name, value) {
  if (!lent.has(lender)) lent.set(lender, new Map());
  if (value !== undefined) lent.get(lender).set(name, value);
  return value;
}

/** @param {() => unknown} holder Gives the function, or the class or object of which it is a member. */
function offer(holder, details) {
  for (const name of [details.name, `${details.owner}.${details.name}`])
    offered.set(`${details.path}:${name}`, { holder, ...details });
}

function importWith(realm, load) {
  importer = { realm, load };
}

/**
 * @param {string} target As `path:name`.
 * @param neighbour The call at which the test stopped, if any.
 * @param keyFor From `storedKeys`.
 */
async function borrowedCall(target, neighbour, keyFor = () => undefined) {
  const file = target.split(':')[0];
  if (!offered.has(target)) await importer?.load(path.join(options.root, file));
  if (!offered.has(target)) throw new Unreplayable('no test calls it, and it has no name by which to call it');
  const { holder, name, owner, member, parameters, line } = offered.get(target);
  const realm = neighbour?.realm ?? importer?.realm ?? globalThis;
  const known = new Map([...(lent.get('') ?? []), ...(lent.get(file) ?? []), ...argumentsByName(neighbour)]);
  const context = { known, realm, keyFor: (parameter) => keyFor(parameter, name) };
  const valuesFor = (wanted, at) => wanted.map((each) => valueOf(each, { ...context, heading: headingAt(file, at) }));
  let self = member ? holder() : undefined;
  if (typeof self === 'function' && !self[member]) {
    const constructor = offered.get(`${file}:${owner}.constructor`);
    const instances = [neighbour?.self, ...known.values()].filter((each) => each instanceof self);
    self =
      instances[0] ?? Reflect.construct(self, constructor ? valuesFor(constructor.parameters, constructor.line) : []);
  }
  const func = member ? self[member] : holder();
  if (typeof func !== 'function') throw new Unreplayable('no test calls it, and it has no name by which to call it');
  const given = valuesFor(parameters, line);
  while (given.length && given.at(-1) === undefined) given.pop();
  return functionCall({ realm, name, func, self, given, isBorrowed: true });
}

function argumentsByName(call) {
  const parameters = call?.func ? require('../rewriting/syntax.cjs').parametersOfFunction(call.func) : [];
  return parameters.flatMap(({ name }, index) => {
    const value = call.given[index];
    return [...(isPlain(value) ? Object.entries(value) : []), [name, value]].filter((pair) => pair[1] !== undefined);
  });
}

/** Compiled code has no types, but the source may. */
function headingAt(file, line) {
  return readFileSync(path.join(options.root, file), 'utf8')
    .split('\n')
    .slice(line - 1, line + LINES_OF_A_HEADING)
    .join('\n');
}

/** The likeliest value, such as the test's `order`, or its key for `orderId`. */
function valueOf({ name, isOptional, members }, context) {
  const { known, realm, heading, keyFor } = context;
  if (members) return Object.fromEntries(members.map((each) => [each.name, valueOf(each, context)]));
  const [, mayBeLeftOut, declared] =
    new RegExp(`[(,{\\s]${name.replaceAll('$', '\\$')}(\\??)\\s*:\\s*(\\w+)`).exec(heading) ?? [];
  if (isOptional || mayBeLeftOut) return undefined;
  const fits = (value) =>
    value !== undefined && (!/^(number|string|boolean|bigint)$/.test(declared) || typeof value === declared);
  const values = [...known.values()];
  const key = keyFor(name);
  const found = [
    known.get(name),
    known.get(name.replace(/_?id$/i, ''))?.id,
    declared in PLAIN ? undefined : declared && values.find((each) => each?.constructor?.name === declared),
    CONNECTION.test(name) ? [...known].find(([other]) => CONNECTION.test(other))?.[1] : undefined,
    /^\d+$/.test(key) && declared !== 'string' ? Number(key) : key,
    PLAIN[declared ?? TYPES_BY_NAME.find(([pattern]) => pattern.test(name))?.[1]]?.(realm),
  ].find(fits);
  if (found === undefined) throw new Unreplayable(`no test has a value for \`${name}\``);
  return found;
}

module.exports = { borrowedCall, importWith, lend, offer };
