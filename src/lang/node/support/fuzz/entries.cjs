// The modules that a package offers to its callers, and how each is loaded.
'use strict';

const fs = require('node:fs');
const { isModuleNamespaceObject } = require('node:util').types;

/** @typedef {{name: string, files: string[]}} Entry */

const NOT_PUBLIC = /\*|\.(json|css|ts)$|\/(_|internal|private)|\/$|\/package$/;
const TEST = /(^|\/)(tests?|__tests__)\/|\.(test|spec)\.[cm]?js$/;
const GENERATED = /(^|\/)(dist|build|cjs)\//;

/** @param {any} tree @returns {string[]} */
function leaves(tree) {
  return typeof tree === 'string' ? [tree] : Object.values(tree ?? {}).flatMap(leaves);
}

/**
 * Each name by which a package is imported, with the files that its manifest gives for it, and the
 * names that stand for many modules.
 * @param {string} folder @param {string} name
 */
function entryPoints(folder, name) {
  const manifest = JSON.parse(fs.readFileSync(`${folder}/package.json`, 'utf8').trim());
  const listed = Object.entries(manifest.exports ?? {}).filter(([key]) => key.startsWith('.'));
  const whole = [manifest.exports, manifest.main ?? 'index.js'];
  const all = typeof manifest.exports === 'object' && listed.length > 0 ? listed : [['.', whole]];
  const isTest = (/** @type {string[]} */ files) => files.every((file) => TEST.test(file));
  /** @type {Entry[]} */
  const entries = all
    .filter(([key, files]) => !NOT_PUBLIC.test(String(key)) && !isTest(leaves(files)))
    .sort(([one], [other]) => one.length - other.length)
    .map(([key, files]) => ({ name: name + key.slice(1), files: leaves(files) }));
  const patterns = listed.filter(([key, files]) => files && key.includes('*'));
  return { entries, patterns: patterns.map(([key]) => name + key.slice(1)) };
}

/**
 * Whether `import` gets the source, while `require` gets a copy that was built from it.
 * @param {string} folder @param {Entry} entry
 */
function isSourceImported(folder, { name, files }) {
  const isSource = (/** @type {string} */ file) => /\.m?js$/.test(file) && !GENERATED.test(file);
  const exists = (/** @type {string} */ file) => fs.existsSync(`${folder}/${file}`);
  return (
    GENERATED.test(require.resolve(name).slice(folder.length)) &&
    files.filter(isSource).some(exists)
  );
}

/** @param {string} folder @param {Entry} entry */
async function loadModule(folder, entry) {
  const { name } = entry;
  try {
    if (!isSourceImported(folder, entry)) {
      const value = require(name);
      if (!isModuleNamespaceObject(value)) return { name, value, isImported: false };
    }
  } catch (error) {
    const isForImport = /^ERR_(REQUIRE_|PACKAGE_PATH)/.test(/** @type {any} */ (error)?.code);
    if (!isForImport) return { name, error, isImported: false };
  }
  return import(name).then(
    (value) => ({ name, value, isImported: true }),
    (error) => ({ name, error, isImported: true }),
  );
}

module.exports = { entryPoints, loadModule };
