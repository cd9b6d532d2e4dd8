#!/usr/bin/env node
// Stands in for a native `solc` so that forge can compile with solc-js (npm: solc).
//
//   forge test --offline --use path/to/solc.cjs
//
// Supports the two calls forge makes: `--version` and `--standard-json`.
// Set SOLC_JS to the folder of the solc package (…/node_modules/solc); without it,
// Node's usual lookup from this file applies. The working directory is never searched:
// it is the audited project, and loading a package from there would run its code.
//
// There is no import callback, because forge inlines every source in its request.
// Never call process.exit() here: it drops whatever a pipe has not yet accepted.
'use strict';

const crypto = require('crypto');
const fs = require('fs');
const path = require('path');

/** @param {string} file */
function load(file) {
  const name = process.env.SOLC_JS ? path.resolve(process.env.SOLC_JS) : 'solc';
  try {
    return require(`${name}/${file}`);
  } catch (error) {
    const reason = String(error).split('\n')[0];
    throw new Error(`cannot load solc-js (${reason}); npm install solc, then set SOLC_JS`, {
      cause: error,
    });
  }
}

async function readStdin() {
  const chunks = [];
  for await (const chunk of process.stdin) chunks.push(chunk);
  // Decode once, so a character split across chunks survives.
  return Buffer.concat(chunks).toString('utf8');
}

/**
 * Compiles a request. `forge coverage` recompiles on every run, so results are cached in the folder
 * SOLC_ANSWERS.
 * @param {string} request
 */
function compile(request) {
  const folder = process.env.SOLC_ANSWERS;
  const kept = folder && path.join(folder, crypto.createHash('sha256').update(request).digest('hex'));
  if (kept && fs.existsSync(kept)) return fs.readFileSync(kept, 'utf8');
  const answer = load('index.js').compile(request);
  if (kept) fs.writeFileSync(kept, answer);
  return answer;
}

/** @param {string[]} args */
async function respond(args) {
  if (args.includes('--version')) {
    // Forge asks on every run, and the compiler itself takes seconds to load.
    const [version] = load('package.json').version.split('-');
    return `solc, the solidity compiler commandline interface\nVersion: ${version}`;
  }
  if (args.includes('--standard-json')) {
    // As with native solc, compile errors are reported in the JSON, with exit status 0.
    return compile(await readStdin());
  }
  throw new Error('only --version and --standard-json are supported');
}

respond(process.argv.slice(2)).then(
  (output) => process.stdout.write(`${output}\n`),
  (error) => {
    process.stderr.write(`solc.cjs: ${error.message ?? error}\n`);
    process.exitCode = 1;
  },
);
