// The files through which stakeout asks and the driver answers.
'use strict';

const { openSync, readFileSync, writeSync } = require('node:fs');
const { createRequire } = require('node:module');
const { fileURLToPath } = require('node:url');

const folder = process.argv[2];
const request = JSON.parse(readFileSync(`${folder}/request.json`, 'utf8'));
const catalogue = request.catalogue && JSON.parse(readFileSync(request.catalogue, 'utf8'));
const events = openSync(`${folder}/events.jsonl`, 'a');
const current = openSync(`${folder}/current.json`, 'w');
/** @type {(name: string) => any} */
const engine = createRequire(`${process.env.STAKEOUT_ENGINE}/`);

/** @param {string} event @param {unknown} content */
function send(event, content) {
  writeSync(events, `${JSON.stringify({ [event]: content })}\n`);
}

/**
 * Saves the case that is about to run, so that stakeout can find it if the process dies. Only the
 * file's first line is read.
 * @param {unknown} calls
 */
function announce(calls) {
  writeSync(current, `${JSON.stringify(calls)}\n`, 0);
}

/** @param {string} url */
function pathOf(url) {
  return url.startsWith('file:') ? fileURLToPath(url) : url;
}

/**
 * A file's path from the target's root, or undefined if it is outside the target.
 * @param {string} url
 */
function ownFile(url) {
  const path = pathOf(url);
  return path.startsWith(`${request.root}/`) ? path.slice(request.root.length + 1) : undefined;
}

module.exports = { folder, request, catalogue, engine, send, announce, pathOf, ownFile };
