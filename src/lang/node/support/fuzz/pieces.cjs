// The characters, numbers and separators that inputs are made of.
'use strict';

const { request } = require('./channel.cjs');

const INTEGERS = [0, 1, -1, 2, 255, 256, 1000, 2 ** 31, -(2 ** 31) - 1, 2 ** 32, 2 ** 53];
const ASCII = Array.from({ length: 95 }, (_, at) => String.fromCharCode(at + 32));
const CHARACTERS = [...ASCII, ...'\n\t\r\0\x7féßİ²٣€\u0301\u2028中😀'];
const SEPARATORS = [...'.,:-/= '];
const FIELDS = ['0', '1', '2', '12', '-1', '2000'];

/** @type {string[]} */
const marks = request.near_words.filter((/** @type {string} */ one) => /^\W{1,2}$/.test(one));
const ownSeparators = marks.length > 0 ? marks : SEPARATORS;

module.exports = { CHARACTERS, FIELDS, INTEGERS, SEPARATORS, ownSeparators };
