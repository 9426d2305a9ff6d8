// Decides what becomes of a module's source: the repository's gets probes, and a few libraries' get a call to us.
'use strict';

const { createHash } = require('node:crypto');
const { existsSync, mkdirSync, renameSync, writeFileSync } = require('node:fs');
const Module = require('node:module');
const path = require('node:path');
const { threadId } = require('node:worker_threads');

const { absolutePath, append, observesCode, options, readFileSync, reportPath, repositoryPath } = require('../run.cjs');

const MARK = '/*querywright*/';
const VITEST = /\/node_modules\/(vitest|@vitest\/runner)\/dist\//;

const handOver = (adapter) => (source) =>
  `${source}\n;module.exports = globalThis.__querywright?.adapt('${adapter}', module.exports) ?? module.exports;`;

/** By a pattern for its path, what is done to a library's file. */
const LIBRARIES = [
  [/\/node_modules\/jest-circus\/(build\/)?runner\.js$/, handOver('jest.circus')],
  [/\/node_modules\/jest-config\/build\/index\.js$/, handOver('jest.config')],
  [/\/node_modules\/jest-runner\/build\/index\.js$/, handOver('jest.runner')],
  [/\/node_modules\/mocha\/lib\/mocha\.c?js$/, handOver('mocha.mocha')],
  [/\/node_modules\/mocha\/lib\/cli\/run-helpers\.c?js$/, handOver('mocha.commandLine')],
  [
    VITEST,
    (source) =>
      source
        .replace(
          /async function startTests\(\w+, (\w+)\) \{/,
          "$& globalThis.__querywright?.adapt('vitest.runner', $1);",
        )
        .replace(
          /async runFiles\((\w+), \w+\) \{/,
          "$& $1 = globalThis.__querywright?.adapt('vitest.files', $1, this) ?? $1;",
        ),
  ],
].filter(() => options.report);
if (options.replay) {
  LIBRARIES.push(
    [/\/node_modules\/pg\/lib\/client\.js$/, handOver('pg.client')],
    [
      // Within the test's transaction, Knex would make the second caller of a race wait for the first.
      /\/node_modules\/knex\/lib\/execution\/transaction\.js$/,
      (source) =>
        source.replace(/outerTx(?=\s*\?\s*outerTx\._lastChild)/, '$& && !globalThis.__querywright?.replay.isRacing()'),
    ],
  );
}

/** @param {string} source @param {string | undefined} name Its path or URL. */
function rewrite(source, name) {
  if (typeof source !== 'string' || !/^(\/|file:)/.test(name ?? '')) return source;
  const file = absolutePath(name).replace(/\?.*/, '');
  const edit = LIBRARIES.find(([pattern]) => pattern.test(file))?.[1];
  if (!(edit || isObserved(file)) || source.includes(MARK)) return source;
  return edit ? `${edit(source)}\n${MARK}` : remembered(source, file);
}

const isObserved = (file) => observesCode && /\.[cm]?[jt]sx?$/.test(file) && Boolean(repositoryPath(file));

/** A test runner loads a module anew for each file of tests, often in another process. */
function remembered(source, file) {
  const copy = reportPath(`rewritten/${createHash('sha256').update(file).update(source).digest('hex')}`);
  if (existsSync(copy)) return readFileSync(copy, 'utf8');
  let rewritten = source;
  try {
    rewritten = require('./probing.cjs').withProbes(source, file, MARK);
  } catch (error) {
    // TypeScript and JSX come by again once a loader has compiled them.
    if (!(error instanceof SyntaxError && /\.([cm]?ts|[jt]sx)$/.test(file))) append('lines', 'lost');
  }
  const draft = `${copy}.${process.pid}.${threadId}`;
  mkdirSync(path.dirname(copy), { recursive: true });
  writeFileSync(draft, rewritten);
  renameSync(draft, copy);
  return rewritten;
}

/** Where Node itself would strip TypeScript's types, it does that only after us. */
function withoutTypes({ source, format }, file) {
  if (!(typeof format === 'string' && format.includes('typescript') && isObserved(file))) return { source, format };
  try {
    return { source: Module.stripTypeScriptTypes(source), format: format.replace(/-?typescript/, '') || undefined };
  } catch {
    return { source, format }; // Node words the error, or transforms the file if it was asked to.
  }
}

/** @param {string} url */
function isRewritten(url) {
  const file = url.startsWith('file:') && absolutePath(url);
  return Boolean(file) && (isObserved(file) || LIBRARIES.some(([pattern]) => pattern.test(file)));
}

/** @param {{format?: string, source?: string | Uint8Array}} loaded What a `load` hook gave. @param {string} url */
function rewriteLoaded(loaded, url) {
  if (!(loaded.source && /^(module|commonjs)/.test(loaded.format) && isRewritten(url))) return loaded;
  const file = absolutePath(url);
  const { source, format } = withoutTypes(
    { source: Buffer.from(loaded.source).toString(), format: loaded.format },
    file,
  );
  return { ...loaded, format, source: rewrite(source, file) };
}

module.exports = { isRewritten, rewrite, rewriteLoaded, withoutTypes };
