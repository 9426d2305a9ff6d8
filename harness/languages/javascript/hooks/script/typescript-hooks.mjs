// For `module.register`: lets an ES module import the project's TypeScript.
import { readFileSync } from 'node:fs';
import { fileURLToPath, pathToFileURL } from 'node:url';

import rewriting from '../rewriting/rewrite.cjs';
import typescript from './typescript.cjs';

export function resolve(request, context, next) {
  const found =
    context.parentURL?.startsWith('file:') && typescript.resolveSource(request, fileURLToPath(context.parentURL));
  return found ? { url: pathToFileURL(found).href, shortCircuit: true } : next(request, context);
}

/** A bundler needs no `with { type: 'json' }`, and exports each key too. */
function jsonModule(file) {
  const text = readFileSync(file, 'utf8').trim();
  const keys = text.startsWith('{') ? Object.keys(JSON.parse(text)).filter((key) => key !== 'default') : [];
  const named = keys
    .map((key) => JSON.stringify(key))
    .map((key, at) => `const _${at} = all[${key}]; export { _${at} as ${key} };`);
  return [`const all = JSON.parse(${JSON.stringify(text)}); export default all;`, ...named].join('\n');
}

export function load(url, context, next) {
  if (/^file:.*\.json$/.test(url) && !context.importAttributes?.type)
    return { format: 'module', source: jsonModule(fileURLToPath(url)), shortCircuit: true };
  if (!(url.startsWith('file:') && typescript.TYPESCRIPT.test(url))) return next(url, context);
  const file = fileURLToPath(url);
  const source = typescript.compile(readFileSync(file, 'utf8'), file, 'module');
  return rewriting.rewriteLoaded({ format: 'module', source, shortCircuit: true }, url);
}
