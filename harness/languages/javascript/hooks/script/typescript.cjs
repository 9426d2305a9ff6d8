// Compiles and finds a project's TypeScript with the compiler that the project has. No types are checked.
'use strict';

const { existsSync, statSync } = require('node:fs');
const { createRequire } = require('node:module');
const path = require('node:path');

const { readFileSync, repositoryPath } = require('../run.cjs');

const TYPESCRIPT = /(?<!\.d)\.[cm]?tsx?$/;
// Where a package manager keeps a tool's dependencies to itself, esbuild is found by way of that tool.
const WAYS_TO_A_COMPILER = [
  ['typescript'],
  ['esbuild'],
  ['tsx', 'esbuild'],
  ['vite', 'esbuild'],
  ['vitest', 'vite', 'esbuild'],
];

const compilers = new Map();
const settings = new Map();

/** TypeScript's own, or else esbuild. @param {string} folder */
function compilerAt(folder) {
  const load = (way) => {
    try {
      const from = way
        .slice(0, -1)
        .reduce((place, name) => createRequire(place).resolve(`${name}/package.json`), `${folder}/`);
      return createRequire(from)(way.at(-1));
    } catch {
      return undefined;
    }
  };
  for (const way of compilers.has(folder) ? [] : WAYS_TO_A_COMPILER) {
    const found = load(way);
    compilers.set(folder, found?.transpileModule || found?.transformSync ? found : undefined);
    if (compilers.get(folder)) break;
  }
  return compilers.get(folder);
}

function nearest(name, file) {
  const folder = path.dirname(file);
  if (existsSync(path.join(folder, name))) return path.join(folder, name);
  return folder === file ? undefined : nearest(name, folder);
}

/** Whether it is an ES module, by its name or its package. @param {string} file */
function isModule(file) {
  const manifest = nearest('package.json', file);
  return (
    /\.m[jt]s$/.test(file) ||
    (!/\.c[jt]s$/.test(file) && Boolean(manifest) && JSON.parse(readFileSync(manifest, 'utf8')).type === 'module')
  );
}

function compilerOptions(ts, file) {
  const config = nearest('tsconfig.json', file);
  const host = { ...ts.sys, readDirectory: () => [], onUnRecoverableConfigFileDiagnostic() {} };
  if (!settings.has(config))
    settings.set(config, config && ts.getParsedCommandLineOfConfigFile(config, {}, host)?.options);
  return settings.get(config) ?? { target: ts.ScriptTarget.ES2022, esModuleInterop: true };
}

/** @param {string} source @param {string} file @param {'module' | 'commonjs'} format */
function compile(source, file, format = 'commonjs') {
  const compiler = compilerAt(process.cwd());
  if (compiler.transformSync) {
    const config = nearest('tsconfig.json', file);
    const tsconfigRaw = config && readFileSync(config, 'utf8');
    return compiler.transformSync(source, {
      loader: file.endsWith('x') ? 'tsx' : 'ts',
      format: format === 'module' ? 'esm' : 'cjs',
      target: `node${process.versions.node}`,
      sourcefile: file,
      sourcemap: 'inline',
      tsconfigRaw,
    }).code;
  }
  const own = compilerOptions(compiler, file);
  const ours = {
    module: format === 'module' ? compiler.ModuleKind.ESNext : compiler.ModuleKind.CommonJS,
    target: Math.min(Math.max(own.target ?? 0, compiler.ScriptTarget.ES2020), compiler.ScriptTarget.ES2022),
    inlineSourceMap: true,
    sourceMap: false,
    sourceRoot: undefined,
    outDir: undefined,
    verbatimModuleSyntax: format === 'module' && own.verbatimModuleSyntax,
  };
  return compiler.transpileModule(source, { fileName: file, compilerOptions: { ...own, ...ours } }).outputText;
}

/** The TypeScript file that an import means: also without a suffix, as `.js`, or by an alias of tsconfig.json. */
function resolveSource(request, importer) {
  if (!(importer && repositoryPath(importer))) return undefined;
  const compiler = compilerAt(process.cwd());
  const isFile = (each) => Boolean(existsSync(each) && statSync(each).isFile());
  const stem = path.resolve(path.dirname(importer), request).replace(/\.([cm]?)js$/, '.$1ts');
  const found = /^[./]/.test(request)
    ? [stem, `${stem}.ts`, `${stem}.tsx`, `${stem}/index.ts`].find((each) => TYPESCRIPT.test(each) && isFile(each))
    : compiler.resolveModuleName?.(request, importer, compilerOptions(compiler, importer), compiler.sys).resolvedModule
        ?.resolvedFileName;
  return found && TYPESCRIPT.test(found) && repositoryPath(found) ? found : undefined;
}

module.exports = { TYPESCRIPT, compile, compilerAt, isModule, resolveSource };
