// Distinguishes an accidental error in the target from its deliberate rejection of a bad argument.
'use strict';

const fs = require('node:fs');
const { maps, ownFile, pathOf } = require('./channel.cjs');

/** @typedef {{path: string, name: string, line: number, column: number}} Frame */

const ABSENT =
  /^Cannot (read|set) propert|^Cannot destructure|^Cannot convert undefined|^Reduce of empty/;
const MISTYPED = /is not (a function|iterable)/;
const SLIP = /^Assignment to constant|is not defined$|before initialization$/;
const LONGEST_LINE = 200;
const BUILT_IN = [TypeError, RangeError, ReferenceError, SyntaxError, URIError];

/** @type {WeakMap<object, Frame[]>} */
const stacks = new WeakMap();
/** @type {Map<string, string[]>} */
const files = new Map();

Error.stackTraceLimit = 30;
Error.prepareStackTrace = (error, sites) => {
  const frames = sites.map((site) => ({
    path: pathOf(site.getFileName() ?? ''),
    name: site.getFunctionName()?.split('.').pop() ?? '',
    line: site.getLineNumber() ?? 0,
    column: site.getColumnNumber() ?? 0,
  }));
  stacks.set(error, frames);
  return [Error.prototype.toString.call(error), ...sites].join('\n    at ');
};

/** The error's stack frames, innermost first. @param {any} error */
function framesOf(error) {
  // V8 calls `prepareStackTrace` only when `stack` is first read.
  void error?.stack;
  return stacks.get(error) ?? [];
}

/** @param {Frame | undefined} frame */
function lineAt(frame) {
  if (!frame?.path.startsWith('/')) return '';
  const lines = files.get(frame.path) ?? fs.readFileSync(frame.path, 'utf8').split('\n');
  files.set(frame.path, lines);
  return lines[frame.line - 1] ?? '';
}

/**
 * The source text just before a frame's column, and just after it.
 * @param {Frame | undefined} frame
 */
function codeAt(frame) {
  const [line, at] = [lineAt(frame), (frame?.column ?? 1) - 1];
  return [line.slice(Math.max(0, at - 60), at), line.slice(at, at + 60)];
}

/**
 * Whether the error came from a `throw` statement, and not from a failed operation.
 * @param {any} error
 */
function isThrown(error) {
  const [before, from] = codeAt(framesOf(error)[0]);
  return (
    !(error instanceof Error) ||
    /^(new\s+)?[\w$.]*(Error|Exception)\b/.test(from) ||
    /\bthrow\s+$/.test(before)
  );
}

/** Whether a `throw` of the target's own refused the input. @param {any} error */
function isDeliberate(error) {
  if (!(error instanceof Error)) return true;
  const [top] = framesOf(error);
  if (!ownFile(top?.path ?? '') || error.name === 'AssertionError') return false;
  // The runtime raises only its own types, so any other was made by the target's code.
  return isThrown(error) || !BUILT_IN.includes(Object.getPrototypeOf(error).constructor);
}

/** @param {any} error */
function nameOf(error) {
  return error instanceof Error ? String(error.name) : 'a value that is no error';
}

/** @param {any} error */
function describe(error) {
  const own = framesOf(error)
    .map((frame) => ({ ...frame, ...maps.nearest(frame.path, frame.line, frame.column) }))
    .filter((frame) => ownFile(frame.path));
  const name = own.find((frame) => frame.name)?.name ?? '';
  const message = String(error.message).slice(0, 300).toWellFormed();
  const place = { file: ownFile(own[0]?.path ?? '') ?? '', function: name, line: own[0]?.line };
  const text = lineAt(own[0]).trim().slice(0, LONGEST_LINE).replace(/\s+/g, ' ').toWellFormed();
  return { kind: 'exception', name: nameOf(error), message, text, ...place };
}

/**
 * Either an excuse for an error, or the kind of mistake that `excuses.rs` is to judge.
 * @param {any} error
 * @returns {{excuse?: string, mistake?: string, indexes?: string[], key?: string}}
 */
function classify(error) {
  const [name, message] = [nameOf(error), String(error?.message)];
  const isSuspect =
    ['TypeError', 'ReferenceError'].includes(name) &&
    [ABSENT, MISTYPED, SLIP].some((one) => one.test(message));
  if (!isSuspect || isThrown(error))
    return { excuse: 'it refuses some input with an ordinary error' };
  const place = framesOf(error).find((frame) => ownFile(frame.path));
  if (!place) return { excuse: `${name} is thrown outside the target` };
  if (SLIP.test(message)) {
    const needsBrowser = /^(window|document|navigator|self) /.test(message);
    return needsBrowser ? { excuse: 'it needs a browser' } : {};
  }
  const [[before], isNull] = [codeAt(place), /null/.test(message)];
  if (isNull && /this\.[#\w$]+\.?$/.test(before))
    return { excuse: 'TypeError comes of a field that has not been set yet' };
  const mistake = isNull ? 'null' : MISTYPED.test(message) ? 'wrong_type' : 'undefined';
  // A bad position gives no error, so any later use of its result may be the one that fails.
  return { mistake, indexes: [], key: /\[([\w$]+)\]\.?$/.exec(before)?.[1] };
}

module.exports = { classify, describe, framesOf, isDeliberate, isThrown, nameOf };
