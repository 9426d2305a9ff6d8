// Which test is running. Each runner's adapter tells this, and all that goes by test follows from it.
'use strict';

const { rmSync, writeFileSync } = require('node:fs');

const { append, isSerial, options, readFileSync, reportPath, sleep } = require('./run.cjs');
const { seed } = require('./seeding.cjs');
const { timeTest } = require('./timeline.cjs');

const TURN = reportPath('turn');

let file = '';
let test = '';
let endSpan;
/** Those that ran in this test, or else since the last one, each as its line and path. */
const functions = new Set();

/** A test that is tried again must not draw the same keys, nor a file that Mocha first loads and later runs. */
const visits = new Map();

const current = () => test;

/** Workspaces and `node --test` run files in several processes, of which one at a time gets past here. */
function takeTurn() {
  while (holderOfTurn() !== process.pid) {
    try {
      writeFileSync(TURN, `${process.pid}`, { flag: 'wx' });
    } catch {
      const holder = holderOfTurn();
      if (holder && !isRunning(holder) && holder === holderOfTurn()) rmSync(TURN, { force: true });
      else sleep(20);
    }
  }
}

function isRunning(pid) {
  try {
    return process.kill(pid, 0);
  } catch {
    return false;
  }
}

function holderOfTurn() {
  try {
    return Number(readFileSync(TURN, 'utf8'));
  } catch {
    return 0;
  }
}

/** Before the file is imported. @param {string} path */
function beginFile(path) {
  endTest();
  process.env.QUERYWRIGHT_REPORTING = '1';
  if (isSerial) takeTurn();
  file = path;
  functions.clear();
  seedFor(path);
}

/** Both sides draw the same numbers, so that chance makes no difference between their statements. */
function seedFor(name) {
  visits.set(name, (visits.get(name) ?? 0) + 1);
  if (options.timeline) seed(`${options.seed} ${name} ${visits.get(name)}`);
}

function endFile() {
  endTest();
  file = '';
  functions.clear();
  if (isSerial && holderOfTurn() === process.pid) rmSync(TURN, { force: true });
}

/** Before the hooks that run for each test. @param {string} id */
function beginTest(id) {
  if (test && (options.timeline || options.map)) append('parallel', id); // Tests that overlap cannot be told apart.
  test = id;
  functions.clear();
  if (options.timeline) endSpan = timeTest(id);
  seedFor(id);
}

/** All of a case's script counts as one test, whose span the harness knows. @param {string} name */
function beginScript(name) {
  test = name;
}

/** Before the hooks that clean up. What it returns has to be awaited. */
function endTestBody() {
  return options.replay ? require('./replay/interception.cjs').atEndOfTest() : undefined;
}

function endTest() {
  if (!test) return;
  endSpan?.();
  if (options.map) writeFunctions(functions);
  test = '';
  functions.clear();
}

/** @param {string} place A line and a path. */
function noteFunction(place) {
  if (functions.has(place)) return;
  functions.add(place);
  if (!test) writeFunctions([place]); // The process may be a server that ends by a signal.
}

function writeFunctions(places) {
  const byPath = {};
  for (const place of places) (byPath[place.slice(place.indexOf(' ') + 1)] ??= []).push(parseInt(place, 10));
  append('map', { test, file, functions: byPath });
}

module.exports = { beginFile, beginScript, beginTest, current, endFile, endTest, endTestBody, noteFunction };
