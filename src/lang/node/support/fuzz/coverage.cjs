// Which of the catalogue's statements and branches have run, from V8's counts of blocks.
'use strict';

const { Session } = require('node:inspector');
const { catalogue, ownFile } = require('./channel.cjs');

/**
 * An offset in a file that runs, and its place in the source. Code that a build added has no file.
 * @typedef {[offset: number, line: number, file?: string]} Point
 */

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
  const wanted = new Map(Object.entries(lines).map(([file, all]) => [file, new Set(all)]));
  /** @type {Point[]} */
  const points = Object.values(catalogue.points).flat();
  return new Set(points.filter(([, line, file]) => wanted.get(file ?? '')?.has(line)));
}

/** The lines of these points, in order, by their source files. @param {Iterable<Point>} points */
function lines(points) {
  /** @type {Map<string, Set<number>>} */
  const files = new Map();
  for (const [, line, file] of points) {
    if (file) files.set(file, (files.get(file) ?? new Set()).add(line));
  }
  return Object.fromEntries(
    [...files].map(([file, all]) => [file, [...all].sort((a, b) => a - b)]),
  );
}

module.exports = { start, take, pointsOn, lines };
