// Stops a test at its call or request, and hands that to the worker. The test goes on waiting for the answer.
'use strict';

const timers = require('node:timers');

const { onRequest } = require('../entries.cjs');
const { options, wrap } = require('../run.cjs');
const tests = require('../tests.cjs');
const borrowing = require('./borrowing.cjs');
const { functionCall } = require('./calls.cjs');
const clock = require('./clock.cjs');
const connections = require('./connections.cjs');
const requests = require('./requests.cjs');
const { storedKeys } = require('./stored-keys.cjs');
const worker = require('./worker.cjs');

// Shorter timers are mostly a part of some work, and longer ones a limit on it.
const SHORTEST_TIMEOUT_MILLISECONDS = 500;

const isReplayed = () => !worker.isServing() && (Boolean(options.script) || tests.current() === options.replay.test);

/** What the options ask for in place of the test's own call. */
async function chosen(own) {
  const { instead, reference } = options.replay;
  if (reference) return own.with(await require('../script/project.cjs').importReference(reference));
  return instead ? borrowing.borrowedCall(instead, own, await storedKeys()) : own;
}

function standIn(realm, name, func, self) {
  if (typeof func !== 'function') return func;
  return (...given) => {
    const goOn = () => Reflect.apply(func, self, given);
    return isReplayed()
      ? worker.serve(async () => chosen(await functionCall({ realm, name, func, self, given }))).then(goOn)
      : goOn();
  };
}

const probes = {
  callOf: (realm, name, func) => standIn(realm, name, func, undefined),
  methodOf: (realm, name, self) => new Proxy({}, { get: (_, key) => standIn(realm, name, self[key], self) }),
  isRacing: worker.isRacing,
  noteLine: worker.noteLine,
  importWith: borrowing.importWith,
  lend: (lender, name, value) => (worker.isServing() ? value : borrowing.lend(lender, name, value)),
  offer: borrowing.offer,
};

/** The test's rows and values then serve a function that it never calls. */
function atEndOfTest() {
  return isReplayed() && !options.replay.entry ? worker.serve(chosen) : undefined;
}

/** Neither the runner nor the test's client may give up on a stopped test, or blame it for what a call throws. */
function keepTheTestWaiting() {
  wrap(timers, 'setTimeout', (setTimeout) => (callback, delay, ...given) => {
    if (worker.isCalling() || !(delay >= SHORTEST_TIMEOUT_MILLISECONDS)) return setTimeout(callback, delay, ...given);
    const timer = setTimeout(() => (worker.isServing() ? timer.refresh() : callback.apply(timer, given)), delay);
    return timer;
  });
  globalThis.setTimeout = timers.setTimeout;
  wrap(
    process,
    'emit',
    (emit) =>
      function (event, ...given) {
        if (!(worker.isServing() && /^(uncaughtException|unhandledRejection)$/.test(event)))
          return emit.call(this, event, ...given);
        worker.noteUncaught(given[0]);
        return true;
      },
  );
}

function install() {
  keepTheTestWaiting();
  connections.install();
  onRequest((request, response, goOn) => {
    if (requests.isOurs(request)) return requests.asItsCaller(request, goOn);
    if (!(isReplayed() && requests.isEntry(request))) return goOn();
    const held = requests.hold(request, response);
    worker.serve(async () => chosen(await held.call)).then(held.answer);
    return true;
  });
}

module.exports = { atEndOfTest, enter: clock.enter, install, probes };
