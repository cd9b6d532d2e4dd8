// The socket through which stakeout asks and the driver answers, one line of JSON at a time.
'use strict';

const { readFileSync, readSync, writeSync } = require('node:fs');
const { createRequire } = require('node:module');
const { fileURLToPath } = require('node:url');
const { SourceMaps, isOwn } = require('./source_maps.cjs');

const SOCKET = 3;
const NEWLINE = 10;

const folder = process.argv[2];
let unread = Buffer.alloc(0);
const request = receive();
const catalogue = request.catalogue && JSON.parse(readFileSync(request.catalogue, 'utf8'));
const maps = new SourceMaps(request.root);
/** @type {(name: string) => any} */
const engine = createRequire(`${process.env.STAKEOUT_ENGINE}/`);

/** The next message, or undefined once stakeout has no more. */
function receive() {
  while (!unread.includes(NEWLINE)) {
    const more = Buffer.allocUnsafe(1 << 16);
    const length = readSync(SOCKET, more);
    if (length === 0) return undefined;
    unread = Buffer.concat([unread, more.subarray(0, length)]);
  }
  const line = unread.subarray(0, unread.indexOf(NEWLINE));
  unread = unread.subarray(line.length + 1);
  return JSON.parse(line.toString());
}

/** @param {string} event @param {unknown} content */
function send(event, content) {
  const line = Buffer.from(`${JSON.stringify({ [event]: content })}\n`);
  for (let sent = 0; sent < line.length;) sent += writeSync(SOCKET, line, sent);
}

/** @param {string} url */
function pathOf(url) {
  return url.startsWith('file:') ? fileURLToPath(url) : url;
}

/**
 * A file's path from the target's root, or undefined if it is not the target's own.
 * @param {string} url
 */
function ownFile(url) {
  const path = pathOf(url);
  return isOwn(request.root, path) ? path.slice(request.root.length + 1) : undefined;
}

module.exports = { folder, request, catalogue, engine, maps, receive, send, pathOf, ownFile };
