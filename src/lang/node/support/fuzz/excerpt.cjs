// Copies a test, and the helpers that it imports, into one folder outside the target.
'use strict';

const fs = require('node:fs');
const path = require('node:path');
const { catalogue, ownFile, request } = require('./channel.cjs');

const STAND_INS = new Map([
  ['fast-check', 'globalThis.standIns.fc'],
  ['node:test', 'globalThis.standIns.runner'],
  ['mocha', 'globalThis.standIns.runner'],
]);
const IMPORT = /^\s*import\s+([\w\s,{}*$]+?)\s*from\s*['"]([^'"]+)['"];?/gm;
const REQUIRE = /\brequire\(\s*['"]([^'"]+)['"]\s*\)/g;
const RELATIVE = /(\b(?:from|require\(|import\(?)\s*)['"](\.\.?(?:\/[^'"]*)?)['"]/g;

/** @param {string} clause @param {string} source */
function bindings(clause, source) {
  const parts = clause.match(/\{[^}]*\}|[\w$]+(?=\s*(,|$))/g) ?? [];
  return parts.map((part) => `const ${part.replace(/\s+as\s+/g, ': ')} = ${source};`).join(' ');
}

/** @param {string} file */
function resolved(file) {
  try {
    return require.resolve(file);
  } catch {
    return file;
  }
}

/** The name by which an outside caller imports one of the target's files. @param {string} file */
function publicName(file) {
  /** @param {{files: string[]}} entry */
  const leadsThere = ({ files }) =>
    files.some((one) => resolved(path.join(request.import_root, one)) === file);
  const entry = catalogue.entries.find(leadsThere);
  if (entry) return entry.name;
  return Object.hasOwn(catalogue.points, ownFile(file) ?? '')
    ? `${request.package}/${path.relative(request.import_root, file)}`
    : undefined;
}

/**
 * Adds the file and its helpers to `files`, and returns its name there.
 * @param {string} file
 * @param {Record<string, string>} files
 */
function copy(file, files) {
  const text = fs.readFileSync(file, 'utf8');
  const ending = file.endsWith('.json')
    ? '.json'
    : /^(import|export)\s/m.test(text)
      ? '.mjs'
      : '.cjs';
  const stem = path
    .relative(request.folder, file)
    .replace(/\.\w+$/, '')
    .replace(/[^\w.]/g, '-');
  const name = `copy-of-${stem}${ending}`;
  if (name in files) return name;
  files[name] = '';
  files[name] = text
    .replace(IMPORT, (whole, clause, from) =>
      STAND_INS.has(from) ? bindings(clause, `${STAND_INS.get(from)}`) : whole,
    )
    .replace(REQUIRE, (whole, from) => STAND_INS.get(from) ?? whole)
    .replace(RELATIVE, (whole, start, relative) => {
      const other = resolved(path.resolve(path.dirname(file), relative));
      if (!other.startsWith(`${request.folder}/`) || !fs.existsSync(other)) return whole;
      return start + JSON.stringify(publicName(other) ?? `./${copy(other, files)}`);
    });
  return name;
}

/**
 * @param {string} name
 * @param {string} title
 * @param {number} ordinal
 * @param {string} failing
 * @param {string} [harmless]
 */
function program(name, title, ordinal, failing, harmless) {
  const start = `await replay(() => import(${JSON.stringify(`./${name}`)}), ${JSON.stringify(title)}, ${ordinal}, values);`;
  return `// Runs one property on fixed values. With the argument \`control\`, they are harmless.

import fixed from './fixed.cjs';

const { replay } = fixed;
const isControl = process.argv.includes('control');
${
  harmless
    ? `const values = () => (isControl ? ${harmless} : ${failing});\n${start}`
    : `const values = () => ${failing};\nif (!isControl) ${start}`
}
`;
}

module.exports = { copy, program };
