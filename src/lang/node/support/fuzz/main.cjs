// Lists and calls the functions of a Node target. `src/lang/script/fuzz/` defines the formats.
// Usage: node main.cjs FOLDER, which it may write in. The request comes through descriptor 3.
'use strict';

const fs = require('node:fs');
const { request } = require('./channel.cjs');

const exit = process.exit.bind(process);
process.argv.length = 2;
// Discard the target's output, which would soon exceed the sandbox's limit.
process.stdout.write = process.stderr.write = () => true;
// A failure that comes after its call has returned cannot be tied to that call.
process.on('uncaughtException', () => {});
process.on('unhandledRejection', () => {});

// Node exits by itself if it awaits a promise that nothing can settle. That counts as a failure.
process.exitCode = 1;

require(`./${request.mode}.cjs`)
  .serve()
  .then(
    () => exit(0),
    (/** @type {any} */ error) => {
      fs.writeSync(2, `${error?.stack}\n${error}\n`);
      exit(1);
    },
  );
