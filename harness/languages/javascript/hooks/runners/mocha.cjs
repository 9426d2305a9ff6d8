// Mocha, which loads all files into one process and then runs their tests.
'use strict';

const { FileReport, isFileSelected, isOurRun, reportNothing } = require('../report.cjs');
const { options, readFileSync, wrap } = require('../run.cjs');
const tests = require('../tests.cjs');

// With Mocha's own 2 s, a busy machine and our probes would decide which tests fail.
const LEAST_TIMEOUT_MILLISECONDS = 10_000;

const reports = new Map();
const ids = new Map();

function reportOf(file) {
  if (!reports.has(file)) reports.set(file, new FileReport(file));
  return reports.get(file);
}

/** Mocha's workers would each have to be followed, and its files can always run in one process. */
function commandLine(helpers) {
  if (isOurRun)
    wrap(helpers, 'runMocha', (run) => (instance, settings) => run(instance, { ...settings, parallel: false }));
}

function mocha(Mocha) {
  if (!isOurRun) return;
  Mocha.prototype.parallelMode = function () {
    return this;
  };
  wrap(
    Mocha.Runnable.prototype,
    'timeout',
    (timeout) =>
      function (...given) {
        const result = timeout.apply(this, given);
        return !given.length && result > 0 ? Math.max(result, LEAST_TIMEOUT_MILLISECONDS) : result;
      },
  );
  wrap(
    Mocha.prototype,
    'loadFilesAsync',
    (load) =>
      async function (...given) {
        const all = this.files;
        for (const file of all.filter((each) => isFileSelected(each) || !mayBeLeftOut(each))) {
          this.files = [file];
          tests.beginFile(reportOf(file).path);
          await load.apply(this, given).catch((error) => failToLoad(Mocha, this.suite, file, error));
        }
        this.files = all;
        tests.beginFile('');
      },
  );
  wrap(
    Mocha.Runner.prototype,
    'run',
    (run) =>
      function (...given) {
        follow(this);
        return run.apply(this, given);
      },
  );
}

/** Hooks and globals at the top of any file serve all the others, so only a file that is one suite can go. */
function mayBeLeftOut(file) {
  const source = readFileSync(file, 'utf8');
  return (
    /^\s*(describe|it|suite|test)\b/m.test(source) &&
    !/^(before|after|setup|teardown|global|chai\.|should\b)|require\(['"]should/m.test(source)
  );
}

/** Mocha would give up. Like this the other files still run, and the run still fails. */
function failToLoad(Mocha, root, file, error) {
  const test = new Mocha.Test(file, () => Promise.reject(error));
  root.addTest(test);
  test.file = file;
  ids.set(test, reportOf(file).path);
}

function select(suite) {
  for (const test of suite.tests.filter((each) => !ids.has(each)))
    ids.set(test, reportOf(test.file ?? '').add(test.titlePath()));
  suite.tests = suite.tests.filter((test) => ids.get(test));
  suite.suites.forEach(select);
  suite.bail(false);
}

function follow(runner) {
  const record = (test, outcome, error) => {
    const id = ids.get(test.retriedTest?.() ?? test);
    if (id) reportOf(test.file ?? '').record(id, outcome, error ? [error] : [], test.duration ?? 0);
  };
  const hasNoOutcome = (test) => !(test.state || test.isPending());
  reportNothing();
  runner.prependOnceListener('start', () => {
    select(runner.suite);
    runner.total = runner.grepTotal(runner.suite);
    // What `--grep` or `.only` leaves out has no event.
    runner.suite.eachTest(
      (test) => runner._grep.test(test.fullTitle()) === Boolean(runner._invert) && record(test, 'skipped'),
    );
    reports.forEach((report) => report.write());
  });
  runner.on('suite', (suite) => {
    tests.endTest();
    if (suite.parent?.root) tests.beginFile(reportOf(suite.file ?? '').path);
  });
  runner.on('test', (test) => {
    tests.endTest();
    if (test.parent.root) tests.beginFile(reportOf(test.file ?? '').path);
    tests.beginTest(ids.get(test.retriedTest?.() ?? test));
    if (options.replay?.test === tests.current()) {
      test.parent.afterEach(tests.endTestBody);
      test.parent._afterEach.unshift(test.parent._afterEach.pop());
    }
  });
  // A test ends only after its hooks, for which Mocha has no event.
  runner.on('hook', (hook) => /^"after all"/.test(hook.title) && tests.endTest());
  runner.on('suite end', (suite) => (suite.parent?.root ? tests.beginFile('') : tests.endTest()));
  runner.on('pass', (test) => record(test, 'passed'));
  runner.on('pending', (test) => record(test, 'skipped'));
  runner.on('fail', (failed, error) => {
    if (failed.type !== 'hook') return failed.file ? record(failed, 'failed', error) : undefined;
    // The rest of the hook's suite never runs.
    failed.parent.eachTest((test) => hasNoOutcome(test) && record(test, 'failed', error));
    const file = failed.file ?? failed.parent.file ?? failed.ctx?.currentTest?.file;
    return file && reportOf(file).recordFailureOfFile([error]);
  });
  runner.prependListener('end', () => {
    reports.forEach((report) => report.write());
    tests.endFile();
  });
}

module.exports = { commandLine, mocha };
