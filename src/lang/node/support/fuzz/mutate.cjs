// Mutates the cases that reached new code, since fast-check itself is not coverage-guided.
'use strict';

const { copied, isNumber, label, nodes, numberOf } = require('./cases.cjs');
const { request } = require('./channel.cjs');
const { CHARACTERS, FIELDS, INTEGERS, ownSeparators } = require('./pieces.cjs');

/** @typedef {import('./cases.cjs').Call} Call */
/** @typedef {import('./cases.cjs').Node} Node */

const LONGEST_TEXT = 200;
const LONGEST_CASE = 24;
const PAIRS = ['()', '()', '[]', '{}', '<>', '""', "''"];
/** Enough repeats to overflow Node's stack, but too few for reasonable code to take seconds. */
const REPEATS = 12000;

/** Fresh calls from fast-check, to take arguments from. @type {Map<string, Call[]>} */
const donors = new Map();
/** @type {Call[]} */
const steps = [];
/** Set under `--diff`, where a mutated case need not keep to the types of its plan. */
const { focus } = request;
const pieces = [request.words, request.near_words, CHARACTERS];
if (focus) pieces.push(focus.words, focus.words);
let state = request.seed | 1;

/** @param {number} end */
function below(end) {
  state ^= state << 13;
  state ^= state >>> 17;
  state ^= state << 5;
  return (state >>> 0) % end;
}

/** @template T @param {T[]} items */
function pick(items) {
  return items[below(items.length)];
}

/** @param {Call[]} calls */
function learn(calls) {
  steps.push(...calls.slice(1));
  for (const call of calls) {
    if (!donors.get(label(call))?.push(call)) donors.set(label(call), [call]);
  }
}

/** @param {string} text @param {string} extra */
function edit(text, extra = '') {
  const own = [...text];
  const start = below(3) > 0 ? below(own.length + 1) : pick([0, own.length]);
  const cut = own.splice(start, pick([0, 0, 1, 1, 2, 5, LONGEST_TEXT])).join('');
  const piece = pick(pick(pieces));
  own.splice(
    start,
    0,
    ...pick([piece, piece, piece + piece, extra, cut + cut, `${pick(INTEGERS)}`]),
  );
  return own.slice(0, LONGEST_TEXT).join('');
}

/**
 * Splits the text at a separator, and inserts or swaps in numeric or empty fields.
 * @param {string} text
 */
function editFields(text) {
  const separator = pick(ownSeparators);
  const fields = text.split(separator);
  const kind = pick([FIELDS, FIELDS, ['']]);
  const fresh = Array.from({ length: 1 + below(3) }, () => pick(kind));
  fields.splice(below(fields.length), pick([0, 1, 1]), ...fresh);
  return [...fields.join(separator)].slice(0, LONGEST_TEXT).join('');
}

/**
 * Wraps part of the text in brackets or quotes, often with a word in front.
 * @param {string} text
 */
function enclose(text) {
  const own = [...text];
  const start = pick([0, below(own.length + 1)]);
  const end = pick([own.length, start + below(own.length - start + 1)]);
  const [open, close] = pick(PAIRS);
  own.splice(end, 0, close);
  own.splice(start, 0, ...(pick([pick(pick(pieces)), pick(pick(pieces)), '']) + open));
  return own.slice(0, LONGEST_TEXT).join('');
}

/** @param {Node} node @param {Node[]} others */
function changeNode(node, others) {
  const { kind, of } = node;
  if ((kind === 'text' || isNumber(node)) && below(5) === 0) {
    // Reuse a value from elsewhere in the case, so that one call can look up a key that another
    // stored.
    node.of = pick(others.filter((other) => other.kind === kind)).of;
  } else if (kind === 'text') {
    node.of = pick([editFields, editFields, enclose, edit, edit, edit, edit, edit])(of);
  } else if (kind === 'bytes') {
    const edited = edit(String.fromCharCode(...of), String.fromCharCode(below(256)));
    node.of = [...Buffer.from(edited, 'latin1')];
  } else if (isNumber(node) && Number.isSafeInteger(numberOf(node))) {
    node.of = String(numberOf(node) + pick([-1, 1]));
  } else if (focus && ['list', 'map', 'record'].includes(kind) && below(5) < 2) {
    const at = below(of.length + 1);
    if (kind !== 'record' || of[at]?.optional) of.splice(at, kind === 'list' ? of.length : 1);
  } else if (kind === 'list' && of.length > 0 && of.length < 8) {
    const at = below(of.length);
    of.splice(at, 1, ...copied(pick([[], [of[at], of[at]]])));
  }
}

/**
 * Crossover: adds an item of `other` to `own` if they are collections of the same kind, and
 * otherwise returns `other`.
 * @param {Node} own
 * @param {Node} other
 */
function crossed(own, other) {
  const { kind, of } = other;
  if (own.kind !== kind || !['list', 'map', 'record'].includes(kind) || of.length === 0)
    return other;
  const item = pick(of);
  if (kind === 'record') own.of = own.of.filter((/** @type {any} */ one) => one.name !== item.name);
  own.of.splice(below(own.of.length + 1), kind === 'list' ? below(2) : 0, item);
  return own;
}

/** @param {Call} call */
function changeArgument(call) {
  const spare = focus && below(7) === 0 && pick(call.arguments.filter((one) => one.optional));
  if (spare) {
    call.arguments = call.arguments.filter((one) => one !== spare);
    return;
  }
  const donor = pick(donors.get(label(call)) ?? [call]);
  if (donor.arguments.length === 0) return;
  const given = copied(pick(donor.arguments));
  const own = call.arguments.find((one) => one.position === given.position);
  if (focus && own && below(3) > 0) given.value = crossed(own.value, given.value);
  call.arguments = [...call.arguments.filter((one) => one.position !== given.position), given];
}

/** @param {Call[]} calls */
function changeSteps(calls) {
  const at = 1 + below(calls.length);
  const source = pick([steps, calls.slice(1)]);
  if (calls.length > 2 && (calls.length >= LONGEST_CASE || below(4) === 0)) {
    calls.splice(Math.min(at, calls.length - 1), 1);
  } else if (source.length > 0) {
    calls.splice(at, 0, copied(pick(source)));
  }
}

/** @param {Call[][]} corpus */
function changed(corpus) {
  const calls = copied(pick(corpus));
  for (let left = pick([1, 1, 2, 3]); left > 0; left--) {
    const [roll, found] = [below(100), nodes(calls)];
    if (steps.length > 0 && roll < 40) changeSteps(calls);
    else if (roll > (focus ? 65 : 75) || found.length === 0) changeArgument(pick(calls));
    else changeNode(pick(found), found);
  }
  return calls;
}

/**
 * Yields cases with one character of a text repeated many times, to find unbounded recursion and
 * backtracking.
 * @param {Call[][]} corpus
 */
function* stretched(corpus) {
  const tried = new Set();
  for (const calls of corpus) {
    for (const [index, { kind, of }] of nodes(calls).entries()) {
      for (const mark of kind === 'text' ? of.matchAll(/\W|\w(?!\w)/gu) : []) {
        const key = `${label(calls[calls.length - 1])} ${index} ${mark[0].replace(/[a-z]/i, 'a')}`;
        if (tried.has(key)) continue;
        tried.add(key);
        const parts = [
          of.slice(0, mark.index),
          mark[0],
          REPEATS,
          of.slice(mark.index + mark[0].length),
        ];
        const copy = copied(calls);
        Object.assign(nodes(copy)[index], { kind: 'repeat', of: parts });
        yield copy;
      }
    }
  }
}

module.exports = { below, changed, learn, pick, stretched };
