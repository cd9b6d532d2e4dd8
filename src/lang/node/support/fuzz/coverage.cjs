// Which of the catalogue's statements and branches have run, from V8's counts of blocks.
'use strict';

const { Session } = require('node:inspector');
const { catalogue, ownFile } = require('./channel.cjs');

/** @typedef {[offset: number, line: number]} Point */

const session = new Session();

/** Starts collecting coverage. Call this before the target is loaded. */
function start() {
  session.connect();
  session.post('Profiler.enable');
  session.post('Profiler.startPreciseCoverage', { callCount: true, detailed: true });
}

/** @param {Point[]} points @param {number} offset */
function firstFrom(points, offset) {
  let [low, high] = [0, points.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (points[middle][0] < offset) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** Returns the points that have run since the previous call. */
function take() {
  /** @type {Point[]} */
  const run = [];
  session.post('Profiler.takePreciseCoverage', (_, coverage) => {
    for (const script of coverage?.result ?? []) {
      /** @type {Point[]} */
      const points = catalogue.points[ownFile(script.url) ?? ''] ?? [];
      const hasRun = new Uint8Array(points.length);
      // V8 lists a range before the ranges nested in it, so the inner counts win.
      for (const range of points.length > 0 ? script.functions.flatMap((one) => one.ranges) : []) {
        const [first, end] = [range.startOffset, range.endOffset].map((at) =>
          firstFrom(points, at),
        );
        hasRun.fill(Math.min(range.count, 1), first, end);
      }
      hasRun.forEach((ran, at) => ran && run.push(points[at]));
    }
  });
  return run;
}

/** @param {Record<string, number[]>} lines @returns {Set<Point>} */
function pointsOn(lines) {
  const inFile = (/** @type {[string, number[]]} */ [file, listed]) => {
    const wanted = new Set(listed);
    return (catalogue.points[file] ?? []).filter((/** @type {Point} */ one) => wanted.has(one[1]));
  };
  return new Set(Object.entries(lines).flatMap(inFile));
}

/** @param {Set<Point>} run */
function lines(run) {
  const files = Object.entries(catalogue.points).map(([file, points]) => {
    const own = points.filter((/** @type {Point} */ point) => run.has(point));
    return [file, [...new Set(own.map((/** @type {Point} */ point) => point[1]))]];
  });
  return Object.fromEntries(files.filter(([, own]) => own.length > 0));
}

module.exports = { start, take, pointsOn, lines };
