// Finds where a place in a built file is in the source that people edit. The probe uses it too.
'use strict';

const fs = require('node:fs');
const { SourceMap } = require('node:module');
const path = require('node:path');

/** @typedef {{path: string, line: number}} Place */
/** @typedef {{map: SourceMap, sources: Map<string, string | undefined>}} Loaded */

/** A build may pass through several tools, each of which writes a map. */
const MOST_MAPS = 4;
const LINK = /^\/\/[#@] sourceMappingURL=(\S+)\s*$/gm;

/** @param {string} file */
function read(file) {
  return fs.readFileSync(file, 'utf8').replaceAll('\r\n', '\n');
}

/** The files under a folder, by their paths from it, without dependencies. @param {string} root */
function filesIn(root) {
  /** @type {string[]} */
  const files = [];
  const folders = [''];
  for (const folder of folders) {
    for (const entry of fs.readdirSync(`${root}/${folder}`, { withFileTypes: true })) {
      if (entry.isFile()) files.push(folder + entry.name);
      if (entry.isDirectory() && entry.name !== 'node_modules')
        folders.push(`${folder}${entry.name}/`);
    }
  }
  return files.sort();
}

/** Whether a file is the target's own, and no dependency. @param {string} root @param {string} file */
function isOwn(root, file) {
  return file.startsWith(`${root}/`) && !file.includes('/node_modules/', root.length);
}

class SourceMaps {
  /** @type {Map<string, Loaded | undefined>} */
  loaded = new Map();

  /** @param {string} root The target's folder. Only the maps of its own files are read. */
  constructor(root) {
    this.root = root;
  }

  /** @param {string} file */
  mapOf(file) {
    if (!this.loaded.has(file)) {
      try {
        this.loaded.set(file, isOwn(this.root, file) ? this.load(file) : undefined);
      } catch {
        // The file has no map, or a broken one.
        this.loaded.set(file, undefined);
      }
    }
    return this.loaded.get(file);
  }

  /** @param {string} file @returns {Loaded | undefined} */
  load(file) {
    const link = [...read(file).matchAll(LINK)].at(-1)?.[1] ?? `${path.basename(file)}.map`;
    const inline = /^data:.*?;base64,(.*)/.exec(link)?.[1];
    const place = inline ? file : path.resolve(path.dirname(file), decodeURIComponent(link));
    const payload = JSON.parse(inline ? Buffer.from(inline, 'base64').toString() : read(place));
    /** @type {Loaded['sources']} */
    const sources = new Map();
    for (const [at, name] of payload.sources.entries()) {
      const text = payload.sourcesContent?.[at]?.replaceAll('\r\n', '\n');
      // A map that was made from other text than the file now has would give wrong lines.
      const isIt = (/** @type {string} */ one) =>
        one !== file &&
        one.startsWith(`${this.root}/`) &&
        fs.existsSync(one) &&
        fs.statSync(one).isFile() &&
        (text === undefined || read(one) === text);
      sources.set(name, this.candidates(place, payload.sourceRoot ?? '', String(name)).find(isIt));
    }
    return [...sources.values()].some(Boolean)
      ? { map: new SourceMap(payload), sources }
      : undefined;
  }

  /**
   * The files that a map may mean by a name. Some bundlers start from the package's folder, and put
   * a scheme first.
   * @param {string} map @param {string} sourceRoot @param {string} name
   */
  candidates(map, sourceRoot, name) {
    const all = [path.resolve(path.dirname(map), sourceRoot, name)];
    for (let at = path.dirname(map); at.startsWith(this.root); at = path.dirname(at)) {
      all.push(path.resolve(at, name.replace(/^\w+:\/\/[^/]*\/(?=\.)|^\w+:\/\/\/?/, '')));
    }
    return all;
  }

  /**
   * The place in the source, or undefined for code that the build added. A file with no map is its
   * own source. Lines and columns start at 1.
   * @param {string} file @param {number} line @param {number} column
   * @returns {Place | undefined}
   */
  find(file, line, column, left = MOST_MAPS) {
    const loaded = left > 0 && this.mapOf(file);
    if (!loaded) return { path: file, line };
    // `findEntry` gives the nearest entry before the place, which may be on an earlier line.
    const entry = [column - 1, Number.MAX_SAFE_INTEGER]
      .map((at) => /** @type {any} */ (loaded.map.findEntry(line - 1, at)))
      .find((one) => one.generatedLine === line - 1);
    const source = loaded.sources.get(entry?.originalSource);
    if (!source) return undefined;
    return this.find(source, entry.originalLine + 1, entry.originalColumn + 1, left - 1);
  }

  /**
   * Like `find`, but code that the build added keeps its place in the built file.
   * @param {string} file @param {number} line @param {number} column
   */
  nearest(file, line, column) {
    return this.find(file, line, column) ?? { path: file, line };
  }

  /** The source file that declares a name of a built file. @param {string} file @param {string} name */
  declaring(file, name) {
    if (!this.mapOf(file)) return file;
    const word = name.replace(/\W/g, (sign) => (sign === '$' ? '\\$' : '.'));
    const declaration = new RegExp(`(?<=\\b(?:class|function|const|let|var) )${word}\\b`);
    for (const [at, text] of read(file).split('\n').entries()) {
      const found = declaration.exec(text);
      if (found) return this.nearest(file, at + 1, found.index + 1).path;
    }
    return file;
  }

  /** Whether a file was built from a source file. @param {string} file @param {string} source @returns {boolean} */
  comesFrom(file, source, left = MOST_MAPS) {
    const sources = [...((left > 0 && this.mapOf(file)?.sources.values()) || [])];
    return sources.some((one) => one === source || (one && this.comesFrom(one, source, left - 1)));
  }
}

module.exports = { SourceMaps, filesIn, isOwn };
