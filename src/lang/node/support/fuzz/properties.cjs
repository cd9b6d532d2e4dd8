// Runs fast-check tests, the target's own or a suite's, until they reach no new code.
'use strict';

const fs = require('node:fs');
const path = require('node:path');
const { pathToFileURL } = require('node:url');
const blame = require('./blame.cjs');
const { engine, folder, ownFile, request, send } = require('./channel.cjs');
const coverage = require('./coverage.cjs');
const excerpt = require('./excerpt.cjs');
const fixed = require('./fixed.cjs');

const fc = engine('fast-check');

const EXAMPLES = 500;
const SHRINKING_MS = 10000;
const WRITABLE = [null, Object, Array, Map, Set, Date, Buffer, Uint8Array].map(
  (one) => one && one.prototype,
);

const until = Date.now() + request.seconds * 1000;
/** @type {Set<import('./coverage.cjs').Point>} */
const reached = new Set();
/** @type {Promise<unknown>[]} */
const pending = [];
let [executions, passes, growing, propertiesLeft] = [0, 0, false, 0];
/** The test that is running. */
let current = { file: '', name: '', files: {}, title: '', count: 0 };

/**
 * Whether fast-check prints the value as code that recreates it.
 * @param {any} value
 * @returns {boolean}
 */
function isWritable(value) {
  if (Object(value) !== value) return true;
  if (!WRITABLE.includes(Object.getPrototypeOf(value))) return false;
  return (value instanceof Map || value instanceof Set ? [...value] : Object.values(value)).every(
    isWritable,
  );
}

/** @param {any} error */
function isInTarget(error) {
  const own = blame.framesOf(error).find((one) => ownFile(one.path) || one.path.startsWith(folder));
  return Boolean(own && ownFile(own.path));
}

/** @param {string} what @param {any} error */
function complain(what, error) {
  send(
    'broken',
    `${what}: ${String(error?.stack ?? error)
      .split('\n')
      .slice(0, 4)
      .join('\n')}`.toWellFormed(),
  );
}

class Property {
  /** @param {any[]} parts @param {boolean} isAsync */
  constructor(parts, isAsync) {
    this.predicate = parts.pop();
    this.isAsync = isAsync;
    this.harmless = '';
    this.lastExcuse = '';
    this.hasPassed = false;
    /** @type {{error: any, values: string, isWritable: boolean} | undefined} */
    this.failure = undefined;
    this.until = until;
    this.executions = 0;
    this.test = { ...current };
    const watched = (/** @type {unknown[]} */ ...values) => this.call(values);
    this.inner = isAsync
      ? fc.asyncProperty(...parts, async (/** @type {unknown[]} */ ...values) => watched(...values))
      : fc.property(...parts, watched);
  }

  isSpent() {
    return Date.now() > this.until || (this.executions === request.executions && !this.failure);
  }

  /**
   * Runs the predicate. Once the budget is spent every value passes, which ends the search or the
   * shrinking.
   * @param {unknown[]} values
   */
  call(values) {
    if (this.isSpent()) return true;
    this.executions++;
    executions++;
    // Record the values first, since the test may mutate them.
    const seen = { values: fc.stringify(values), isWritable: isWritable(values) };
    const pass = (/** @type {unknown} */ result) => {
      fixed.check(result);
      passes++;
      this.hasPassed = true;
      if (seen.isWritable) this.harmless = seen.values;
    };
    const fail = (/** @type {any} */ error) => {
      if (fc.PreconditionFailure.isFailure(error)) throw error;
      if (request.excuses && isInTarget(error) && blame.isThrown(error)) return this.excuse(error);
      if (!this.failure) this.until = request.only_verdict ? 0 : Date.now() + SHRINKING_MS;
      this.failure = { error, ...seen };
      throw error;
    };
    if (this.isAsync) return (async () => pass(await this.predicate(...values)))().catch(fail);
    try {
      return pass(this.predicate(...values));
    } catch (error) {
      return fail(error);
    }
  }

  /** @param {any} error */
  excuse(error) {
    const why = `${blame.nameOf(error)} is thrown on purpose`;
    if (why !== this.lastExcuse) send('aside', { what: this.test.title, why });
    this.lastExcuse = why;
  }

  /** @param {number} seed @param {number} quietRounds @returns {unknown} */
  search(seed, quietRounds) {
    const next = () => {
      const before = reached.size;
      for (const point of coverage.take()) reached.add(point);
      const quiet = reached.size > before ? 0 : quietRounds + 1;
      const isLate = this.isSpent();
      growing ||= isLate && !this.failure && quiet === 0;
      if (!this.failure && !isLate && quiet < request.quiet_rounds)
        return this.search(seed + 1, quiet);
      send('progress', {
        executions,
        passes,
        growing,
        edges: reached.size,
        lines: coverage.lines(reached),
      });
      if (!this.hasPassed && !this.failure) {
        const why = isLate ? 'there was no time to run it' : 'all of its examples were rejected';
        send('unfinished', `${this.test.file} ${this.test.title}: ${why}`);
      }
      return this.report();
    };
    const details = fc.check(this.inner, { seed, numRuns: EXAMPLES, maxSkipsPerRun: 10 });
    return this.isAsync ? details.then(next) : next();
  }

  report() {
    if (!this.failure) return undefined;
    const [{ error, values, isWritable }, { file, name, files, title, count }] = [
      this.failure,
      this.test,
    ];
    const test = [title, (count > 0 || !title) && `#${count + 1}`].filter(Boolean).join(' ');
    const failure = blame.describe(error instanceof Error ? error : new Error(String(error)));
    if (!isInTarget(error)) {
      if (['TypeError', 'ReferenceError'].includes(failure.name)) return complain(test, error);
      failure.kind = 'falsified';
    }
    if (!isWritable && !request.only_verdict) {
      return send('broken', `${test} fails on values that cannot be written as code: ${values}`);
    }
    const own = {
      'repro.mjs': excerpt.program(name, title, count, values, this.harmless),
      'fixed.cjs': fs.readFileSync(path.join(__dirname, 'fixed.cjs'), 'utf8'),
    };
    return send('falsified', {
      file,
      test,
      failure,
      calls: [values],
      entry: 'repro.mjs',
      files: { ...files, ...own },
      needs: [],
    });
  }
}

/**
 * Replaces `fc.assert`. It never throws, so that the test goes on to its other properties.
 * @param {Property} property
 */
function assert(property) {
  property.test = { ...current };
  current.count++;
  property.until = Date.now() + (until - Date.now()) / Math.max(1, propertiesLeft--);
  coverage.take();
  const result = property.search(request.seed, 0);
  if (result instanceof Promise) pending.push(result);
  return result;
}

async function serve() {
  coverage.start();
  fs.symlinkSync(path.join(__dirname, '../node_modules'), path.join(folder, 'node_modules'));
  fixed.install({
    ...fc,
    assert,
    property: (/** @type {unknown[]} */ ...parts) => new Property(parts, false),
    asyncProperty: (/** @type {unknown[]} */ ...parts) => new Property(parts, true),
  });
  const copies = request.files.map((/** @type {string} */ file) => {
    /** @type {Record<string, string>} */
    const files = {};
    const name = excerpt.copy(path.join(request.folder, file), files);
    for (const [one, text] of Object.entries(files)) fs.writeFileSync(path.join(folder, one), text);
    propertiesLeft += files[name].split(/\b(?:asyncP|p)roperty\(/).length - 1;
    return { file, name, files };
  });
  for (const copy of copies) {
    current = { ...copy, title: '', count: 0 };
    await import(pathToFileURL(path.join(folder, copy.name)).href).catch((error) =>
      complain(copy.file, error),
    );
    for (const test of fixed.tests.splice(0)) {
      current = { ...copy, title: test.title, count: 0 };
      // Errors in a test that has no property are ignored.
      await fixed
        .run(test)
        .catch(
          (error) => /\bassert\(|roperty\(/.test(String(test.body)) && complain(test.title, error),
        );
    }
    await Promise.all(pending.splice(0));
  }
}

module.exports = { serve };
