// Stands in for a native `solc` so that forge can compile with solc-js (npm: solc).
//
// Supports the one call that forge makes to a compiler whose version it knows: `--standard-json`.
// Set SOLC_VERSION to the version that the package must hold.
// Set SOLC_JS to the folder of the solc package (…/node_modules/solc); without it,
// Node's usual lookup from this file applies. The working directory is never searched:
// it is the audited project, and loading a package from there would run its code.
//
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
 * Reads an import that is not in the request under that name, from the folders that forge names.
 * @param {string} name
 * @param {string[]} args
 */
function findImport(name, args) {
  const folders = args.filter((_, at) => ['--base-path', '--include-path'].includes(args[at - 1]));
  for (const folder of folders) {
    const file = path.resolve(folder, name);
    if (file.startsWith(path.resolve(folder) + path.sep) && fs.existsSync(file)) {
      return { contents: fs.readFileSync(file, 'utf8') };
    }
  }
  return { error: 'File not found' };
}

/**
 * @param {string} request
 * @param {string[]} args
 * @returns {string}
 */
function compile(request, args) {
  const solc = load('index.js');
  const [held] = solc.version().split(/[+-]/);
  if (held !== process.env.SOLC_VERSION) {
    throw new Error(`this npm package holds solc ${held}, and not ${process.env.SOLC_VERSION}`);
  }
  const read = (/** @type {string} */ name) => findImport(name, args);
  // Before 0.6 the callback was passed by itself, and before 0.5 `compile` took another format.
  return /^0\.[45]\./.test(held)
    ? solc.compileStandardWrapper(request, read)
    : solc.compile(request, { import: read });
}

/**
 * As with native solc, compile errors are reported in the JSON, with exit status 0.
 * `forge coverage` recompiles on every run, so results are cached in the folder SOLC_ANSWERS.
 * @param {string[]} args
 */
async function respond(args) {
  if (!args.includes('--standard-json')) throw new Error('only --standard-json is supported');
  const request = await readStdin();
  const folder = process.env.SOLC_ANSWERS;
  const hash = crypto.createHash('sha256').update(`${process.env.SOLC_VERSION} ${request}`);
  const kept = folder && path.join(folder, hash.digest('hex'));
  if (kept && fs.existsSync(kept)) return fs.readFileSync(kept, 'utf8');
  const answer = compile(request, args);
  if (kept) fs.writeFileSync(kept, answer);
  return answer;
}

respond(process.argv.slice(2)).then(
  (output) => process.stdout.write(`${output}\n`),
  (error) => {
    process.stderr.write(`solc.cjs: ${error.message ?? error}\n`);
    process.exitCode = 1;
  },
);
