// Loads a package as the fuzzer will. If none of its modules loads, prints why and exits with 1.
// Usage: node load.cjs FOLDER NAME
'use strict';

const { writeSync } = require('node:fs');
const { entryPoints, loadModule } = require('./fuzz/entries.cjs');

const [folder, name] = process.argv.splice(2);
const exit = process.exit.bind(process);

async function main() {
  const errors = [];
  for (const entry of entryPoints(folder, name).entries) {
    const tried = await loadModule(folder, entry);
    if ('error' in tried) errors.push(tried.error);
    else exit(0);
  }
  if (errors.length === 0) exit(0);
  writeSync(2, `${String(errors[0]).split('\nRequire stack:')[0]}\n`);
  exit(1);
}

// Node exits by itself if it awaits a promise that nothing can settle. That counts as a failure.
process.exitCode = 1;
void main();
