// fast-check arbitraries for cases.
'use strict';

const { numberNode } = require('./cases.cjs');
const { engine, request } = require('./channel.cjs');
const { CHARACTERS, FIELDS, INTEGERS, SEPARATORS, ownSeparators } = require('./pieces.cjs');

const fc = engine('fast-check');

/** @typedef {import('./cases.cjs').Node} Node */

const LONGEST_LIST = 5;
const LONGEST_SEQUENCE = 12;
const NUMBERS = [-0, 0.5, 2.5, -1.5, 1e-7, 999.999, 1e21, 1e308, 5e-324, Infinity, -Infinity, NaN];
/** Property names that every object inherits. */
const INHERITED = ['constructor', '__proto__', 'toString'];

/** @param {string} kind @param {any} content */
function node(kind, content) {
  return content.map((/** @type {unknown} */ of) => ({ kind, of }));
}

/** @param {any} piece @param {number} maxLength */
function joined(piece, maxLength) {
  return fc.array(piece, { maxLength }).map((/** @type {string[]} */ all) => all.join(''));
}

const words = fc.constantFrom(...request.words, ...INHERITED);
const characters = fc.constantFrom(...CHARACTERS);
const separators = fc.oneof(fc.constantFrom(...ownSeparators), fc.constantFrom(...SEPARATORS));
const fields = [fc.constantFrom(...FIELDS), fc.oneof(fc.constantFrom(...FIELDS), words)].map(
  (field) => fc.array(field, { minLength: 2, maxLength: 4 }),
);
/** Fields between separators, as in dates and versions, which random mutations seldom build. */
const records = fc
  .tuple(fc.oneof(...fields), separators)
  .map((/** @type {[string[], string]} */ [all, separator]) => all.join(separator));
const text = fc.oneof(
  ...[joined(characters, 12), fc.constantFrom(...request.near_words)],
  ...[words, joined(fc.oneof(words, characters), 4), records],
);
const integers = fc.oneof(
  ...[
    fc.integer({ min: -2, max: 9 }),
    fc.integer({ min: 1, max: 9 }),
    fc.constantFrom(...INTEGERS),
  ],
  ...[fc.constantFrom(...request.numbers), fc.integer()],
);
const bytes = fc.oneof(fc.uint8Array({ maxLength: 24 }), text.map(Buffer.from));
/** @type {Record<string, any>} */
const LEAVES = {
  text: node('text', text),
  bytes: node('bytes', bytes.map(Array.from)),
  integer: node('integer', integers.map(String)),
  number: fc.oneof(integers, integers, fc.constantFrom(...NUMBERS), fc.double()).map(numberNode),
  flag: node('flag', fc.boolean()),
  any: node('integer', fc.nat(9).map(String)),
};

/** @param {Node} shape @returns {any} */
function value({ kind, of }) {
  const listOf = (/** @type {any} */ item) =>
    node(kind, fc.array(item, { maxLength: LONGEST_LIST }));
  switch (kind) {
    case 'constant':
      return fc.constant({ kind: 'fixed', of });
    case 'range':
      return node('fixed', node('integer', fc.integer({ min: of[0], max: of[1] }).map(String)));
    case 'choice':
      return fc.oneof(...of.map(value));
    case 'made':
      return node('call', call(of));
    case 'tuple':
      return node(kind, fc.tuple(...of.map(value)));
    case 'record':
      return node(kind, given(of));
    case 'map':
      return listOf(fc.tuple(...of.map(value)));
    default:
      return LEAVES[kind] ?? listOf(value(of));
  }
}

/**
 * Generates arguments. Only a few optional ones are set at once, since most combinations are
 * rejected.
 * @param {any[]} parameters
 */
function given(parameters) {
  const weight = Math.ceil(parameters.filter((one) => one.optional).length / 3);
  const each = parameters.map(({ name, position, optional, shape }) => {
    const one = value(shape).map((/** @type {Node} */ made) => ({
      name,
      position,
      optional,
      value: made,
    }));
    return optional ? fc.oneof({ weight, arbitrary: fc.constant(null) }, one) : one;
  });
  return fc.tuple(...each).map((/** @type {unknown[]} */ all) => all.filter(Boolean));
}

/** @param {any} signature */
function call({ name, how, declared, parameters }) {
  return given(parameters).map((/** @type {unknown} */ all) => ({
    name,
    how,
    declared,
    arguments: all,
  }));
}

/** @param {{first: any[], then: any[]}} plan */
function cases({ first, then }) {
  const start = fc.oneof(...first.map(call));
  if (then.length === 0) return fc.tuple(start);
  const rest = fc.array(fc.oneof(...then.map(call)), { minLength: 1, maxLength: LONGEST_SEQUENCE });
  return fc.tuple(start, rest).map((/** @type {unknown[]} */ parts) => parts.flat());
}

module.exports = { cases };
