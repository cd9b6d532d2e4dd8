// Fuzzes a change: runs the given cases, and mutates those that get closest to the changed lines.
'use strict';

const { label } = require('./cases.cjs');
const { catalogue, request, send } = require('./channel.cjs');
const { below, learn, pick } = require('./mutate.cjs');
const { cause, prepare } = require('./replay.cjs');
const { Search } = require('./search.cjs');
const { cpuMilliseconds, startGuard } = require('./watch.cjs');

/** @typedef {import('./cases.cjs').Call} Call */
/** @typedef {import('./coverage.cjs').Point} Point */

const FRESH_CASES = 150;
const CHANGED_CASES = 450;
/**
 * How many rounds without new coverage end a search that has: not entered a changed definition,
 * entered one, or run a changed line.
 */
const QUIET_ROUNDS = [3, 60, 25];
const MOST_NEAR_CASES = 400;
/** Limits on rerunning cases singly. Reading one case's coverage costs as much as running many. */
const [FIRST_RERUNS, CASES_TO_A_RERUN] = [300, 25];
/** After this many failures at one place, only a shrinking random sample of them is reported. */
const FAILURES_AT_A_PLACE = 30;
const { focus } = request;

/** @param {Record<string, number[]>} lines @returns {Set<Point>} */
function pointsOn(lines) {
  const inFile = (/** @type {[string, number[]]} */ [file, listed]) => {
    const wanted = new Set(listed);
    return (catalogue.points[file] ?? []).filter((/** @type {Point} */ [, line]) =>
      wanted.has(line),
    );
  };
  return new Set(Object.entries(lines).flatMap(inFile));
}

class FocusedSearch extends Search {
  edited = pointsOn(focus.edited);
  near = pointsOn(focus.near);
  paths = new Set();
  /** One case for each path through the changed definitions. @type {Call[][]} */
  nearCases = [];
  /** The cases that run a changed line. @type {Call[][]} */
  hits = [];
  failures = new Map();
  messages = new Set();
  /** How many cases were run again, one by one. */
  reruns = 0;
  budget = Infinity;
  /** The limit is high because the search must continue past a hang that predates the change. */
  mostSlowCases = 24;

  isStopped() {
    return super.isStopped() || cpuMilliseconds() > this.budget;
  }

  /**
   * Reports a failure. Many inputs are reported for one place, since an old bug may fail at the
   * same place as a new one.
   * @param {Call[]} calls @param {Record<string, any>} failure
   */
  suspect(calls, failure) {
    const place = cause(failure) + label(calls[calls.length - 1]);
    this.failures.set(place, (this.failures.get(place) ?? 0) + 1);
    // A message that is new at this place is more likely to come from a different bug.
    const share = FAILURES_AT_A_PLACE * (this.messages.has(place + failure.message) ? 1 : 5);
    this.messages.add(place + failure.message);
    if (below(this.failures.get(place)) < share) send('suspect', { case: calls, failure });
  }

  /**
   * Whether to rerun a batch case by case, which is the only way to see a new path through code
   * that is already covered.
   * @param {Point[]} points
   */
  isPromising(points) {
    const isWorthIt = this.reruns < FIRST_RERUNS + this.executions / CASES_TO_A_RERUN;
    return super.isPromising(points) || (isWorthIt && points.some((one) => this.near.has(one)));
  }

  /** @param {Call[]} calls @param {Point[]} points */
  weigh(calls, points) {
    const known = this.reached.size;
    super.weigh(calls, points);
    const near = points.filter((point) => this.near.has(point));
    const path = near.map(([offset]) => offset).join();
    this.reruns++;
    if (near.length === 0 || this.paths.has(path)) return;
    this.paths.add(path);
    const isHit = near.some((point) => this.edited.has(point));
    for (const cases of isHit ? [this.nearCases, this.hits] : [this.nearCases]) {
      if (cases.length < MOST_NEAR_CASES || this.reached.size > known) cases.push(calls);
    }
  }

  choose() {
    const { hits, nearCases, corpus } = this;
    const liked = [pick([hits, hits, nearCases, corpus]), nearCases, corpus];
    return liked.find((cases) => cases.length > 0) ?? focus.cases;
  }

  isDry() {
    const nearness = Number(this.nearCases.length > 0) + Number(this.hits.length > 0);
    return this.quietRounds >= QUIET_ROUNDS[nearness];
  }
}

async function serve() {
  const search = new FocusedSearch();
  startGuard();
  await prepare([request.plan, request.corpus, focus.cases]);
  search.budget = cpuMilliseconds() + 1000 * focus.cpu_seconds;
  const fresh = [...focus.cases];
  [...request.corpus, ...fresh].forEach(learn);
  await search.attemptAll(request.corpus);
  while (!search.isDry() && !search.isStopped()) {
    search.quietRounds++;
    await search.attemptAll(fresh.splice(0, FRESH_CASES));
    await search.attemptChanged(CHANGED_CASES, () => search.choose());
    search.report(false);
  }
  const { nearCases, hits, quietRounds } = search;
  if (search.isStuck()) {
    send('unfinished', 'the search was cut short, as many calls did not return');
  } else if (focus.stretches) {
    search.budget = cpuMilliseconds() + (1000 * focus.cpu_seconds) / 8;
    await search.stretch(hits);
  }
  search.report(nearCases.length > 0 && (hits.length === 0 || quietRounds <= 1));
}

module.exports = { serve };
