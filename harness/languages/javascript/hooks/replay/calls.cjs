// A call of a function, whose arguments are carried from one side to the other and made anew every time.
//
// Plain data is copied. What cannot be copied, such as a connection, a service or a mock, is each side's own.
'use strict';

const { inspect, types } = require('node:util');

const { REQUESTS } = require('../entries.cjs');
const { Unreplayable, outcomeOf } = require('./results.cjs');

const DEEPEST = 8;
const MOST_MEMBERS = 5000;
const OWN = ['own'];
const LONGEST_ARGUMENT = 200;
const LONGEST_TEXT = 60;

const isObject = (value) => typeof value === 'object' && value !== null && !types.isProxy(value);
const isPlain = (value) => isObject(value) && !Object.getPrototypeOf(Object.getPrototypeOf(value) ?? Object.prototype);
const isRequest = (value) => isObject(value) && value[Symbol.toStringTag] === 'Request';
const isFlat = (value) =>
  Object.values(Object.getOwnPropertyDescriptors(value)).every((each) => 'value' in each && each.enumerable);
/** An ORM's object that is no more than its fields. */
const isEntity = (value) =>
  Object.hasOwn(value, 'id') &&
  Object.values(value).every((each) => typeof each !== 'function') &&
  !types.isNativeError(value);

/** As a kind and its content. */
async function encode(value, holders = []) {
  if (value === null || typeof value === 'string' || typeof value === 'boolean' || Number.isFinite(value))
    return ['json', value];
  if (value === undefined) return ['undefined'];
  if (typeof value === 'bigint') return ['bigint', String(value)];
  if (!isObject(value) || holders.includes(value) || holders.length > DEEPEST) return OWN;
  if (types.isDate(value)) return ['date', value.getTime()];
  if (Buffer.isBuffer(value)) return ['bytes', value.toString('base64')];
  if (isRequest(value)) {
    const body = value.body && Buffer.from(await value.clone().arrayBuffer()).toString('base64');
    return ['request', { url: value.url, method: value.method, headers: [...value.headers], body }];
  }
  const inner = (each) => encode(each, [...holders, value]);
  if (Array.isArray(value)) return value.length > MOST_MEMBERS ? OWN : ['array', await Promise.all(value.map(inner))];
  if (!(isFlat(value) && (isPlain(value) || isEntity(value)))) return OWN;
  const members = await Promise.all(Object.entries(value).map(async ([key, each]) => [key, await inner(each)]));
  // An object of nothing but functions and connections is better kept whole.
  return members.length && members.every(([, each]) => each === OWN)
    ? OWN
    : [isPlain(value) ? 'object' : 'entity', members];
}

/** The objects that may be changed, since the test has others. */
const copies = new WeakSet();
const copied = (object) => copies.add(object) && object;

/** `realm` is the test's global object, to whose classes the values have to belong. */
function decode([kind, content], own, realm) {
  const members = () => Object.fromEntries(content.map(([key, each]) => [key, decode(each, own?.[key], realm)]));
  switch (kind) {
    case 'json':
      return content;
    case 'bigint':
      return BigInt(content);
    case 'date':
      return new realm.Date(content);
    case 'bytes':
      return Buffer.from(content, 'base64');
    case 'request':
      return new realm.Request(content.url, { ...content, body: content.body && Buffer.from(content.body, 'base64') });
    case 'array':
      return realm.Array.from(content, (each, index) => decode(each, own?.[index], realm));
    case 'object':
      return copied(Object.assign(new realm.Object(), members()));
    case 'entity':
      return Object.assign(Object.create(Object.getPrototypeOf(own ?? {})), members());
    case 'own':
      return own;
    default:
      return undefined;
  }
}

/** The places of the arguments, and those within an object of options, each as its holder and key. */
function placesIn(given) {
  const options = given.filter((each) => copies.has(each));
  return [given, ...options].flatMap((holder) => Object.keys(holder).map((key) => [holder, key]));
}

function withOtherOptions(given, { numbers, flips }) {
  let flags = 0;
  for (const [holder, key] of placesIn(given)) {
    if (typeof holder[key] === 'boolean') holder[key] = holder[key] !== Boolean((flips >> flags++) & 1);
    else if (typeof holder[key] === 'number' && !/id$/i.test(key)) holder[key] = numbers[holder[key]] ?? holder[key];
  }
}

/** As another caller might pass them: each list reversed, and two values of one type swapped. */
function inOtherOrder(given) {
  const places = placesIn(given);
  for (const [holder, key] of places) if (Array.isArray(holder[key])) holder[key] = holder[key].slice().reverse();
  const keys = places.filter(([holder, key]) => /^(number|string|bigint)$/.test(typeof holder[key]));
  const at = keys.findIndex(
    ([holder, key], index) =>
      keys[index + 1]?.[0] === holder && typeof holder[key] === typeof holder[keys[index + 1][1]],
  );
  if (at < 0) return;
  const [[holder, first], [, second]] = keys.slice(at);
  [holder[first], holder[second]] = [holder[second], holder[first]];
}

/** Such as `POST /orders`, or `transfer(<Pool>, 1, 2)`. */
function describe(name, given) {
  const [first, second] = given;
  const url = REQUESTS.test(name) && (typeof first === 'string' ? first : first?.url);
  if (typeof url === 'string')
    return `${(second?.method ?? first.method ?? 'GET').toUpperCase()} ${url.replace(/^\w+:\/\/[^/]+/, '')}`;
  const shown = (value) => {
    if (types.isProxy(value)) return '…';
    if (typeof value === 'function') return `<${value.name || 'function'}>`;
    if (isObject(value) && !(isPlain(value) || Array.isArray(value) || types.isDate(value)))
      return `<${value.constructor?.name}>`;
    // Long texts are cut first, so that every key of an object of options is seen.
    const text = inspect(value, { depth: 2, breakLength: Infinity, compact: true, maxStringLength: LONGEST_TEXT }).replace(
      /(['"`])\.\.\. \d+ more characters?/g,
      '…$1',
    );
    return text.length > LONGEST_ARGUMENT ? `${text.slice(0, LONGEST_ARGUMENT)}…` : text;
  };
  return `${name}(${given.map(shown).join(', ')})`;
}

/** @returns {Promise<import('./worker.cjs').Call>} */
async function functionCall(parts) {
  const { realm, func, self, given, isBorrowed } = parts;
  // Compilers turn the name under which a test imports a default export into `default`.
  const name = parts.name === 'default' ? func.name || parts.name : parts.name;
  return {
    ...parts,
    description: describe(name, given),
    encoded: JSON.stringify(await encode(given)),
    with: (other) => functionCall({ ...parts, func: other }),
    async make(command) {
      const encoded = JSON.parse(command.arguments);
      if (encoded[1].length !== given.length) throw new Unreplayable("the base's version has other parameters");
      const values = decode(encoded, given, realm);
      if (!REQUESTS.test(name)) withOtherOptions(values, command);
      if (!REQUESTS.test(name) && command.in_other_order) inOtherOrder(values);
      const call = describe(name, values);
      const outcome = await outcomeOf(() => Reflect.apply(func, self, values));
      // The server refusing a made-up value, such as 1 for a UUID, shows nothing of the code.
      return { ...outcome, call, ...(isBorrowed && /^(22|42)/.test(outcome.sqlstate) && { is_crash: true }) };
    },
  };
}

module.exports = { functionCall, isPlain };
