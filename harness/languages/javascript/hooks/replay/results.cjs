// What a call gave, as a tree of lists, objects and strings that means the same in any language.
//
// A string that starts with a quotation mark is a text. Any other is a value as it is printed.
'use strict';

const { createHash } = require('node:crypto');
const { types } = require('node:util');

const DEEPEST = 10;
const MOST_ITEMS = 5000;
const MESSAGE_CHARACTERS = 300;
const CRASHES = /^(Type|Range|Reference|Syntax)Error$/;
const CARRIES_DATA = /^(etag|last-modified|link|content-(range|disposition)|x-(?!.*(id|time|limit-.*)$).*)$/;
const SERVER_ERROR = 500;

/** The message says why a call cannot be made. */
class Unreplayable extends Error {}

const has = (value, ...methods) => methods.every((name) => typeof value?.[name] === 'function');

/** A builder that is awaited sends its query. Kysely's and TypeORM's have to be asked. */
async function evaluated(lazy) {
  const value = await lazy;
  if (has(value, 'compile', 'execute') && !value.execute.length) return value.execute();
  if (has(value, 'getMany', 'getQuery')) return value.getMany();
  if (!has(value, Symbol.asyncIterator)) return value;
  const items = [];
  for await (const item of value) if (items.push(item) >= MOST_ITEMS) break;
  return items;
}

/** @param {() => unknown} call @returns {Promise<object>} The parts of a `CallReply` that tell how it ended. */
async function outcomeOf(call) {
  let value;
  try {
    value = await evaluated(call());
  } catch (error) {
    return raised(error);
  }
  if (has(value, 'arrayBuffer') && value.headers && 'status' in value) {
    return response(value.status, Object.fromEntries(value.headers), Buffer.from(await value.arrayBuffer()));
  }
  return value?.rawPayload && value.statusCode
    ? response(value.statusCode, value.headers, value.rawPayload)
    : { result: tree(value) };
}

function response(status, headers, body) {
  // The framework has caught what the handler threw.
  if (status === SERVER_ERROR) return { raised: `HTTP ${status}`, message: firstLine(body.toString()), is_crash: true };
  let content = body.toString();
  try {
    content = /json/.test(headers['content-type']) ? JSON.parse(content) : content;
  } catch {
    // It is compared as a text.
  }
  return {
    result: {
      status: String(status),
      location: tree(headers.location?.replace(/^\w+:\/\/[^/]+/, '')),
      headers: headersWithData(headers, body),
      body: tree(content),
    },
  };
}

/** As an object of a class, so that a header which only one side sends is no difference. */
function headersWithData(headers, body) {
  // A framework's ETag is a digest of the body, and would differ where that is only reworded.
  const digests = ['md5', 'sha1', 'sha256'].map((name) => createHash(name).update(body).digest());
  const marks = digests.flatMap((each) => [each.toString('hex'), each.toString('base64')]);
  const isDigest = (value) => marks.some((mark) => value.includes(mark.slice(0, 20)));
  const kept = Object.entries(headers).filter(([name, value]) => CARRIES_DATA.test(name) && !isDigest(String(value)));
  return { '(class)': 'Headers', ...Object.fromEntries(kept.map(([name, value]) => [name, tree(String(value))])) };
}

const firstLine = (text) => text.trim().split('\n')[0].slice(0, MESSAGE_CHARACTERS);

function raised(error) {
  const causes = [];
  for (
    let cause = error;
    cause && !causes.includes(cause);
    cause = cause.cause ?? cause.driverError ?? cause.nativeError
  )
    causes.push(cause);
  const fromServer = causes.find((each) => each.severity && /^[0-9A-Z]{5}$/.test(each.code));
  const name = error?.constructor?.name || 'Error';
  return {
    raised: name,
    message: firstLine(String((fromServer ?? error)?.message ?? error)),
    sqlstate: fromServer?.code ?? '',
    is_crash: CRASHES.test(name),
  };
}

function tree(value, holders = []) {
  if (value === null || value === undefined) return null;
  if (typeof value === 'string') return `"${value}`;
  // A fraction's last digits depend on the order of a sum.
  if (typeof value === 'number') return String(Number.isInteger(value) ? value : Number(value.toPrecision(12)));
  if (typeof value === 'bigint') return `${value} (bigint)`;
  if (typeof value === 'boolean') return String(value);
  if (
    typeof value !== 'object' ||
    holders.includes(value) ||
    holders.length > DEEPEST ||
    has(value, 'on') ||
    has(value, 'then')
  ) {
    return `<${value.constructor?.name}>`;
  }
  const inner = (each) => tree(each, [...holders, value]);
  if (types.isDate(value)) return value.toJSON() ?? 'Invalid Date';
  if (ArrayBuffer.isView(value)) return inner(Buffer.from(value.buffer, value.byteOffset, value.byteLength).toString());
  if (types.isNativeError(value)) return inner({ error: value.constructor.name, message: value.message });
  if (types.isMap(value)) return inner(Object.fromEntries(value));
  if (types.isSet(value))
    return [...value].map(inner).sort((a, b) => JSON.stringify(a).localeCompare(JSON.stringify(b)));
  // The rest of a driver's result describes the statement, and not the rows.
  if (Array.isArray(value.rows) && 'command' in value) return inner({ rows: value.rows, rowCount: value.rowCount });
  if (Array.isArray(value))
    return value.command && !value.length && value.count
      ? inner(value.count)
      : Array.from(value.slice(0, MOST_ITEMS), inner);
  const json = has(value, 'toJSON') ? value.toJSON() : value;
  if (typeof json !== 'object' || json === null) return inner(json);
  const fields = Object.fromEntries(
    Object.entries(json)
      .filter(([, each]) => each !== undefined)
      .map(([key, each]) => [key, inner(each)]),
  );
  const name = value.constructor?.name ?? 'Object';
  return name === 'Object' ? fields : { '(class)': name, ...fields };
}

module.exports = { Unreplayable, outcomeOf, raised, response };
