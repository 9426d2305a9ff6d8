// The process's connections to PostgreSQL. They are followed at their sockets, which is the same for every driver.
'use strict';

const net = require('node:net');

const { now, setImmediate, setTimeout, wrap } = require('../run.cjs');

const { Socket } = net;
const PROTOCOL_VERSION = 3;
// A message has one byte for its type, and four for its length.
const HEADER = 5;
const MOST_MILLISECONDS_TO_SETTLE = 2000;
const MILLISECONDS_TO_MEET_A_LOCK = 100;
const SAVEPOINT = /^\s*(SAVEPOINT|RELEASE|ROLLBACK\s+TO)(?:\s+SAVEPOINT)?\s+([^\s;]+)[\s;]*$/i;

/** @type {Map<Socket, Connection>} */
const connections = new Map();
/** Of all the errors that servers have sent. */
const errorCodes = [];

function message(type, body) {
  const header = Buffer.alloc(HEADER, type);
  header.writeInt32BE(body.length + HEADER - 1, 1);
  return Buffer.concat([header, body]);
}

/** The whole messages in some bytes, each as its type and body, and what is left. */
function split(bytes) {
  const messages = [];
  let at = 0;
  for (let end; at + HEADER <= bytes.length && (end = at + 1 + bytes.readUInt32BE(at + 1)) <= bytes.length; at = end) {
    messages.push([String.fromCharCode(bytes[at]), bytes.subarray(at + HEADER, end)]);
  }
  return [messages, bytes.subarray(at)];
}

class Connection {
  inTransaction = false;
  /** The test had a transaction here, which the application still believes to be open. */
  wasTheTests = false;
  unanswered = 1;
  /** It was waited for in vain, and has not been idle since. */
  isOverdue = false;
  #socket;
  #unread = Buffer.alloc(0);
  #outermostSavepoint = '';
  #awaitsSync = false;
  #question;

  /** @param {Socket} socket */
  constructor(socket) {
    this.#socket = socket;
    socket.once('close', () => {
      connections.delete(socket);
      this.#question?.resolve([]);
    });
    wrap(socket, 'push', (push) => (bytes, ...rest) => (bytes && this.receive(bytes)) || push.call(socket, bytes, ...rest));
  }

  /** @returns {boolean} Whether they answer a question of ours, and so are not for the driver. */
  receive(bytes) {
    const areOurs = Boolean(this.#question);
    let messages;
    [messages, this.#unread] = split(Buffer.concat([this.#unread, bytes]));
    for (const [type, body] of messages) {
      if (type === 'E') errorCodes.push(/\0C(\w{5})\0/.exec(body.toString())?.[1]);
      if (type === 'D') this.#question?.rows.push(body.subarray(6).toString());
      if (type !== 'Z') continue;
      this.unanswered = Math.max(0, this.unanswered - 1);
      this.isOverdue &&= this.unanswered > 0;
      this.inTransaction = body.toString() !== 'I';
      this.#question?.resolve(this.#question.rows);
      this.#question = undefined;
    }
    return areOurs;
  }

  /** What is to be sent for what a driver writes. */
  sending(bytes) {
    const [messages, rest] = split(bytes);
    for (const [type] of messages) {
      // A driver may ask for a statement's types first, and send the Sync that ends it only after the answer.
      if (type === 'Q' || (/[PBS]/.test(type) && !this.#awaitsSync)) this.unanswered++;
      if (/[PBS]/.test(type)) this.#awaitsSync = type !== 'S';
    }
    return this.wasTheTests
      ? Buffer.concat([...messages.map(([type, body]) => message(type, this.#withoutSavepoint(type, body))), rest])
      : bytes;
  }

  /** Within the test's transaction the application's own were savepoints. Now they have to be real ones. */
  #withoutSavepoint(type, body) {
    if (type !== 'Q' && type !== 'P') return body;
    const start = type === 'P' ? body.indexOf(0) + 1 : 0;
    const end = body.indexOf(0, start);
    const [, verb, name] = SAVEPOINT.exec(body.toString('utf8', start, end)) ?? [];
    const begins = verb?.toUpperCase() === 'SAVEPOINT';
    if (!verb || (this.inTransaction && (begins || name !== this.#outermostSavepoint))) return body;
    this.#outermostSavepoint = begins ? name : '';
    const statement = begins ? 'BEGIN' : /^release/i.test(verb) ? 'COMMIT' : 'ROLLBACK';
    return Buffer.concat([body.subarray(0, start), Buffer.from(statement), body.subarray(end)]);
  }

  /** Unknown to the driver. @returns {Promise<string[]>} The rows of a query with one column. */
  ask(query) {
    return new Promise((resolve) => {
      this.#question = { resolve, rows: [] };
      this.#socket.write(message('Q', Buffer.from(`${query}\0`)));
    });
  }
}

const isStartup = (bytes) =>
  bytes.length > 8 && bytes.readUInt32BE(0) === bytes.length && bytes.readUInt16BE(4) === PROTOCOL_VERSION;

/** With `onread`, as postgres.js has it, a socket hands what it reads to a callback and not to its stream. */
const followingOnread =
  (connect) =>
  (settings, ...rest) => {
    const { callback } = settings?.onread ?? {};
    if (!callback) return connect(settings, ...rest);
    const ours = (size, buffer) => connections.get(socket)?.receive(buffer.subarray(0, size)) || callback(size, buffer);
    const socket = connect({ ...settings, onread: { ...settings.onread, callback: ours } }, ...rest);
    return socket;
  };

function install() {
  for (const name of ['connect', 'createConnection']) wrap(net, name, followingOnread);
  wrap(
    Socket.prototype,
    'write',
    (write) =>
      function (data, ...rest) {
        if (!Buffer.isBuffer(data)) return write.call(this, data, ...rest);
        const bytes = connections.get(this)?.sending(data) ?? data;
        if (!connections.has(this) && isStartup(data)) connections.set(this, new Connection(this));
        return write.call(this, bytes, ...rest);
      },
  );
}

const all = () => [...connections.values()];
const busy = () => all().filter((each) => each.unanswered);
const idle = () => all().filter((each) => !each.unanswered);

/** Waits for the statements that a call has started without waiting for them. `others` were busy before it. */
async function settle(others) {
  for (const each of await stillBusy(others, MOST_MILLISECONDS_TO_SETTLE)) each.isOverdue = true;
}

/** One of those statements may wait for a lock that the harness holds. */
const settleUnlessHeld = () => stillBusy([], MILLISECONDS_TO_MEET_A_LOCK);

async function stillBusy(others, milliseconds) {
  const deadline = now() + milliseconds;
  const awaited = () => busy().filter((each) => !(each.isOverdue || others.includes(each)));
  for (let quietTurns = 0; quietTurns < 2 && now() < deadline;) {
    const isBusy = awaited().length > 0;
    quietTurns = isBusy ? 0 : quietTurns + 1;
    await new Promise((resolve) => (isBusy ? setTimeout(resolve, 1) : setImmediate(resolve)));
  }
  return awaited();
}

/** @param {boolean} commit */
async function endTransactions(commit) {
  await Promise.all(
    idle()
      .filter((each) => each.inTransaction)
      .map((each) => each.ask(commit ? 'COMMIT' : 'ROLLBACK')),
  );
}

/** Commits what the test has written, so that from now on a commit is a real one. */
async function leaveTheTestsTransaction() {
  await settle([]);
  for (const each of all()) each.wasTheTests ||= each.inTransaction;
  await endTransactions(true);
}

module.exports = {
  askEach: async (query) => [...new Set((await Promise.all(idle().map((each) => each.ask(query)))).flat())].sort(),
  busy,
  endTransactions,
  errorCodes,
  haveATransaction: () => idle().some((each) => each.inTransaction),
  install,
  leaveTheTestsTransaction,
  of: (socket) => connections.get(socket),
  settle,
  settleUnlessHeld,
  transactionsOfTheTest: () => all().filter((each) => each.wasTheTests).length,
};
