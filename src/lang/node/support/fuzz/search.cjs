// Searches in rounds of generated cases and then mutated ones, until no new code is reached.
'use strict';

const { MODEST_SIZE, copied, label, largeNumbers } = require('./cases.cjs');
const { engine, request, send } = require('./channel.cjs');
const coverage = require('./coverage.cjs');
const { changed, learn, stretched } = require('./mutate.cjs');
const { SIZE, WAITS, cause, prepare, run } = require('./replay.cjs');
const { startGuard } = require('./watch.cjs');

/** @typedef {import('./cases.cjs').Call} Call */
/** @typedef {import('./coverage.cjs').Point} Point */

/** Rounds are smaller for the state oracle, since reloading the modules for each case is slow. */
const [FRESH_CASES, CHANGED_CASES] = request.oracle.kind === 'state' ? [75, 50] : [300, 1000];
/** Coverage is read once per batch, since reading V8's counts takes longer than running a case. */
const BATCH = 25;
const MOST_STRETCHED = 100;

class Search {
  until = Date.now() + request.seconds * 1000;
  /** @type {Call[][]} */
  corpus = [];
  /** @type {Set<Point>} */
  reached = new Set();
  returned = new Set();
  refusals = new Set();
  shortest = new Map();
  executions = 0;
  passes = 0;
  slowCases = 0;
  mostSlowCases = 8;
  quietRounds = 0;
  largeSizes = request.modest ? 2 : 0;

  isStuck() {
    return this.slowCases >= this.mostSlowCases;
  }

  isStopped() {
    return Date.now() > this.until || this.executions === request.executions || this.isStuck();
  }

  /** @param {Call[]} calls */
  keep(calls) {
    this.quietRounds = 0;
    this.corpus.push(calls);
    send('kept', calls);
  }

  /** @param {Call[]} calls @param {Record<string, any>} failure */
  suspect(calls, failure) {
    const key = cause(failure) + label(calls[calls.length - 1]);
    const size = JSON.stringify(calls).length;
    if (size >= this.shortest.get(key)) return;
    this.shortest.set(key, size);
    send('suspect', { case: calls, failure });
  }

  /** Returns the case as it was run, if it is worth running again. @param {Call[]} drawn */
  async attempt(drawn) {
    const calls = this.largeSizes >= 2 ? copied(drawn) : drawn;
    for (const number of this.largeSizes >= 2 ? largeNumbers(calls) : [])
      number.of = String(number.of.length % MODEST_SIZE);
    const outcome = await run(calls);
    const { failure, refusals } = outcome;
    this.executions++;
    if (!failure && refusals.length === 0) this.passes++;
    for (const refusal of refusals) {
      if (refusal.why === SIZE) this.largeSizes++;
      if (refusal.why === WAITS) this.slowCases++;
      if (refusal.why && !this.refusals.has(JSON.stringify(refusal))) send('aside', refusal);
      this.refusals.add(JSON.stringify(refusal));
    }
    for (const one of outcome.passedOver) this.suspect(one.calls, one.failure);
    if (failure) {
      if (failure.kind === 'hang') this.slowCases++;
      this.suspect(outcome.calls, failure);
      return undefined;
    }
    for (const [at, call] of outcome.calls.entries()) {
      if (this.returned.has(label(call)) || refusals.some(({ what }) => !what)) continue;
      this.returned.add(label(call));
      send('harmless', outcome.calls.slice(0, at + 1));
      if (this.corpus.at(-1) !== calls) this.keep(calls);
    }
    return refusals.some(({ why }) => why === SIZE || why === WAITS) ? undefined : calls;
  }

  /** @param {Point[]} points */
  isNew(points) {
    const before = this.reached.size;
    for (const point of points) this.reached.add(point);
    return this.reached.size > before;
  }

  /**
   * Whether a batch that reached these points is worth running again, case by case.
   * @param {Point[]} points
   */
  isPromising(points) {
    return points.some((point) => !this.reached.has(point));
  }

  /** @param {Call[]} calls @param {Point[]} points What it ran. */
  weigh(calls, points) {
    if (this.isNew(points) && !this.corpus.includes(calls)) this.keep(calls);
  }

  /**
   * If a batch reaches new code, its cases are run again to see which did.
   * @param {Call[][]} all
   */
  async attemptAll(all) {
    for (let at = 0; at < all.length && !this.isStopped(); at += BATCH) {
      const sound = [];
      for (const calls of all.slice(at, at + BATCH)) {
        if (!this.isStopped()) sound.push(await this.attempt(calls));
      }
      const points = coverage.take();
      for (const calls of sound) {
        if (!calls || this.isStopped() || !this.isPromising(points)) continue;
        await run(calls);
        this.weigh(calls, coverage.take());
      }
      this.isNew(points);
    }
  }

  /** @param {number} count @param {() => Call[][]} choose The cases of which one is changed. */
  async attemptChanged(count, choose) {
    for (let done = 0; done < count && choose().length > 0; done += BATCH) {
      await this.attemptAll(Array.from({ length: BATCH }, () => changed(choose())));
    }
  }

  /** @param {Call[][]} cases */
  async stretch(cases) {
    if (request.oracle.kind !== 'none') return;
    this.slowCases = Math.max(this.slowCases, this.mostSlowCases - 3);
    for (const calls of [...stretched(cases)].slice(0, MOST_STRETCHED)) {
      if (!this.isStopped()) await this.attempt(calls);
    }
  }

  /** @param {boolean} growing */
  report(growing) {
    const { executions, passes, reached } = this;
    const lines = coverage.lines(reached);
    send('progress', { executions, passes, edges: reached.size, lines, growing });
  }
}

async function serve() {
  // This is required late because fast-check is slow to load, and `focus.cjs` does not need it.
  const arbitrary = require('./generate.cjs').cases(request.plan);
  const search = new Search();
  startGuard();
  await prepare(request.plan);
  await search.attemptAll(request.corpus);
  let { seed } = request;
  while (search.quietRounds < request.quiet_rounds && !search.isStopped()) {
    search.quietRounds++;
    const fresh = engine('fast-check').sample(arbitrary, { seed: seed++, numRuns: FRESH_CASES });
    fresh.forEach(learn);
    await search.attemptAll(fresh);
    await search.attemptChanged(CHANGED_CASES, () => search.corpus);
    search.report(false);
  }
  if (search.isStuck()) {
    send('unfinished', 'the search was cut short, as many calls did not return');
  } else if (search.isStopped()) {
    search.report(search.quietRounds <= 1);
  } else {
    await search.stretch(search.corpus);
    search.report(false);
  }
}

module.exports = { Search, serve };
