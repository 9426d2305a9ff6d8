// Answers the harness's commands from inside a stopped test. `harness/evidence/replay/messages.py` describes them.
'use strict';

const { constants, openSync, writeFileSync } = require('node:fs');
const { Socket } = require('node:net');
const path = require('node:path');
const { createInterface } = require('node:readline');

const { options, setTimeout } = require('../run.cjs');
const { seed } = require('../seeding.cjs');
const tests = require('../tests.cjs');
const { borrowedCall } = require('./borrowing.cjs');
const clock = require('./clock.cjs');
const connections = require('./connections.cjs');
const pg = require('./pg.cjs');
const { Unreplayable, raised } = require('./results.cjs');

/**
 * @typedef {object} Call A function's or a request's, which can be made many times.
 * @property {string} description
 * @property {string} encoded Its arguments, for the other side.
 * @property {(command: object) => Promise<object>} make Gives a `CallReply`.
 */

const MILLISECONDS_TO_RECOVER = 1000;

let pipes;
let serving = false;
/** What ends each call that is under way. */
const calls = new Set();
let racers = 0;
const lines = new Map();
const rivals = new Map();

const isServing = () => serving;
const isCalling = () => calls.size > 0;
const isRacing = () => racers > 0;

function noteLine(file, line) {
  lines.set(`${line} ${file}`, [file, line]);
}

function openPipes() {
  const named = (name) => path.join(options.replay.folder, name);
  const input = new Socket({
    fd: openSync(named('commands'), constants.O_RDONLY | constants.O_NONBLOCK),
    writable: false,
  });
  return { commands: createInterface({ input })[Symbol.asyncIterator](), replies: openSync(named('replies'), 'w') };
}

async function reply(work, more = {}) {
  const message = await work().catch((error) => ({
    problem: error instanceof Unreplayable ? error.message : `${error}`.split('\n')[0],
  }));
  // Half of a surrogate pair is no text that the harness could read.
  const whole = (key, value) => (typeof value === 'string' ? value.replace(/\p{Surrogate}/gu, '?') : value);
  writeFileSync(pipes.replies, `${JSON.stringify({ ...message, ...more }, whole)}\n`);
}

/** Until the harness lets the test go on. @param {() => Promise<Call>} prepare */
async function serve(prepare) {
  serving = true;
  pipes ??= openPipes();
  let call;
  await reply(async () => {
    call = await prepare();
    await connections.leaveTheTestsTransaction();
    pg.noteHeldClients();
    return {
      call: call.description,
      arguments: call.encoded,
      clock: clock.now(),
      had_a_transaction: connections.transactionsOfTheTest() > 0,
      calls_rivals: true,
    };
  });
  for (;;) {
    const command = JSON.parse((await pipes.commands.next()).value);
    if (command.do === 'resume') break;
    if (command.do === 'race') reply(() => race(command, call), { caller: command.caller });
    else await reply(() => COMMANDS[command.do](command, call));
  }
  serving = false;
}

const COMMANDS = {
  async call(command, call) {
    seed(command.seed);
    lines.clear();
    clock.freeze(command.clock);
    const busy = connections.busy();
    try {
      const outcome = await attempt(command, call);
      await connections.settle(busy);
      const ran = [...lines.values()].sort((a, b) => a[0].localeCompare(b[0]) || a[1] - b[1]);
      return { ...outcome, lines: ran, read_clock: clock.wasRead(), is_open: connections.haveATransaction() };
    } finally {
      clock.freeze(undefined);
    }
  },

  async finish(command) {
    await connections.endTransactions(command.commit);
    return {};
  },

  async settle() {
    await connections.settle([]);
    await connections.endTransactions(true);
    return {};
  },

  ask: async (command) => ({ result: await connections.askEach(command.query) }),
};

/** An error in a callback would have ended the process, and may leave a request without an answer. */
async function noteUncaught(error) {
  const ends = [...calls];
  await connections.settle([]);
  setTimeout(() => ends.forEach((end) => end({ ...raised(error), is_crash: true })), MILLISECONDS_TO_RECOVER);
}

async function attempt(command, call) {
  const errors = connections.errorCodes.length;
  let end;
  const outcome = await new Promise((resolve, reject) => {
    calls.add((end = resolve));
    call.make(command).then(resolve, reject);
  }).finally(() => calls.delete(end));
  // Its clean-up has run, so that both sides would fail alike.
  if (!options.script && tests.current() !== options.replay.test)
    throw new Unreplayable('the test did not wait for it');
  // A server answers with a page, and a library may wrap the driver's error beyond recognition.
  const sqlstate = outcome.raised ? connections.errorCodes.slice(errors).find((code) => code !== '25P02') : '';
  return { ...outcome, sqlstate: outcome.sqlstate || sqlstate || '' };
}

/** One caller of a race. It replies when it ends, which may be after a later one. */
async function race(command, own) {
  if (connections.transactionsOfTheTest() > pg.clientsOfTheTest())
    throw new Unreplayable("two calls would share the test's one connection");
  if (command.rival && !rivals.has(command.rival)) rivals.set(command.rival, await borrowedCall(command.rival, own));
  const call = rivals.get(command.rival) ?? own;
  if (command.is_first) seed(command.seed);
  clock.freeze(command.clock);
  racers++;
  try {
    return await pg.asCaller(command.caller, () =>
      attempt({ ...command, ...(command.rival && { arguments: call.encoded }) }, call),
    );
  } finally {
    if (!--racers) {
      if (command.is_held) await connections.settleUnlessHeld();
      else await connections.settle([]);
      await connections.endTransactions(true);
      clock.freeze(undefined);
    }
  }
}

module.exports = { isCalling, isRacing, isServing, noteLine, noteUncaught, serve };
