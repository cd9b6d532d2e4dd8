// Lists, searches and replays calls of a Node target. `src/agent/fuzz/script/` has the formats.
// Usage: node main.cjs FOLDER, which holds `request.json` and gets `events.jsonl`.
'use strict';

const fs = require('node:fs');
const { request } = require('./channel.cjs');

const exit = process.exit.bind(process);
process.argv.length = 2;
// What the target prints would soon pass the sandbox's limit.
process.stdout.write = process.stderr.write = () => true;
// A failure that comes after its call has returned cannot be tied to that call.
process.on('uncaughtException', () => {});
process.on('unhandledRejection', () => {});

// Node ends by itself if a promise is left that nothing can settle.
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
