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
 * Leaves the case where it is found if it ends the process. Only the first line counts.
 * @param {unknown} calls
 */
function announce(calls) {
  writeSync(current, `${JSON.stringify(calls)}\n`, 0);
}

/** @param {string} url */
function pathOf(url) {
  return url.startsWith('file:') ? fileURLToPath(url) : url;
}

/** The path from the target's root, if it is the target's. @param {string} url */
function ownFile(url) {
  const path = pathOf(url);
  return path.startsWith(`${request.root}/`) ? path.slice(request.root.length + 1) : undefined;
}

module.exports = { folder, request, catalogue, engine, send, announce, pathOf, ownFile };
