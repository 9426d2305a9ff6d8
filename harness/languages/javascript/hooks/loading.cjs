// Passes source code through `rewrite` at each place where Node or a test runner compiles it.
'use strict';

const fs = require('node:fs');
const Module = require('node:module');
const path = require('node:path');
const { pathToFileURL } = require('node:url');
const vm = require('node:vm');

const { isRewritten, rewrite, rewriteLoaded, withoutTypes } = require('./rewriting/rewrite.cjs');
const { observesCode, wrap } = require('./run.cjs');

const [major, minor] = process.versions.node.split('.').map(Number);
// Earlier, hooks in the same thread did not work beside a loader's, such as tsx's.
const HAS_HOOKS_IN_THREAD = major > 25 || (major === 25 && minor >= 2) || (major === 24 && minor >= 12);

const fileIn = (settings) => (typeof settings === 'string' ? settings : (settings?.filename ?? settings?.identifier));

function install() {
  wrap(
    Module.prototype,
    '_compile',
    (compile) =>
      function (source, file, format, ...rest) {
        const plain = withoutTypes({ source, format }, file);
        return compile.call(this, rewrite(plain.source, file), file, plain.format, ...rest);
      },
  );
  for (const [name, position] of Object.entries({ runInThisContext: 0, runInContext: 1, compileFunction: 1 })) {
    wrap(
      vm,
      name,
      (run) =>
        (source, ...rest) =>
          run(rewrite(source, fileIn(rest[position])), ...rest),
    );
  }
  for (const name of ['Script', 'SourceTextModule'].filter((each) => vm[each])) {
    vm[name] = new Proxy(vm[name], {
      construct: (target, [source, settings], subclass) =>
        Reflect.construct(target, [rewrite(source, fileIn(settings)), settings], subclass),
    });
  }
  // Hooks for ES modules slow a process down, and a package manager imports nothing that matters.
  const program = process.argv[1] ?? '';
  if (
    observesCode
      ? !/\/(npm|npx|pnpm|yarn|corepack|tsc)[^/]*$/.test(program)
      : /vitest|tinypool/.test(program) || process.env.VITEST
  ) {
    hookModules();
  }
}

/** The hooks that are registered last see a module last. So ours are registered again after any loader's. */
function hookModules() {
  const { register, registerHooks } = Module;
  let copies = 0;
  const inThread = () => registerHooks({ load: (url, context, next) => rewriteLoaded(next(url, context), url) });
  const inOwnThread = () => register(`${pathToFileURL(path.join(__dirname, 'module-hooks.mjs'))}?${copies++}`);
  const followedBy =
    (ours) =>
    (theirs) =>
    (...given) => {
      const registered = theirs(...given);
      ours();
      return registered;
    };
  if (registerHooks) wrap(Module, 'registerHooks', followedBy(inThread));
  if (HAS_HOOKS_IN_THREAD) {
    inThread();
  } else if (register) {
    // A thread of hooks is asked about every module of every package, which slows a large application's start.
    const hasLoader = /--(experimental-)?loader/.test(`${process.execArgv} ${process.env.NODE_OPTIONS}`);
    let inPlace;
    if (!hasLoader && major === 20) rewriteAsNodeReads();
    else if (!hasLoader && major === 22 && minor >= 22) inPlace = inThread();
    else inOwnThread();
    wrap(Module, 'register', (theirs) => (...given) => {
      inPlace?.deregister();
      return followedBy(inOwnThread)(theirs)(...given);
    });
    // What `require` loads of ES modules passes no such hook. Mocha uses `import` where it sees no choice.
    if (/mocha/.test(process.argv[1])) Object.defineProperty(process.features, 'require_module', { value: false });
  }
}

/** Node 20 reads ES modules with `fs.promises.readFile`, until a loader is registered. */
function rewriteAsNodeReads() {
  wrap(fs.promises, 'readFile', (readFile) => (file, ...rest) => {
    const content = readFile(file, ...rest);
    const isImport = file instanceof URL && isRewritten(file.href) && new Error().stack.includes('modules/esm/load');
    return isImport ? content.then((source) => rewrite(source.toString(), file.href)) : content;
  });
}

module.exports = { install };
