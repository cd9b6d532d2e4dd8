// Evaluates a file of calls, one a line, against a Node package, which they know as `lib`.
// `witness.py` gives the output.
'use strict';

const fs = require('fs');
const { inspect } = require('util');

const [folder, calls] = process.argv.slice(2);

// The engine makes its own errors without these globals, so those made with them are deliberate.
const deliberate = new WeakSet();
const remember = (error) => (deliberate.add(error), error);
for (const name of ['Error', 'TypeError', 'RangeError', 'SyntaxError']) {
  globalThis[name] = new Proxy(globalThis[name], {
    construct: (...given) => remember(Reflect.construct(...given)),
    apply: (...given) => remember(Reflect.apply(...given)),
  });
}

function describe(error) {
  let kind = 'refused';
  if (error instanceof Error && !deliberate.has(error)) {
    kind = error.stack.includes(folder) ? 'crashed' : 'failed';
  }
  return `${kind} ${JSON.stringify(String(error))}`;
}

const lib = require(folder);
console.log('loaded');
for (const line of fs.readFileSync(calls, 'utf8').split('\n').filter(Boolean)) {
  try {
    const value = new Function('lib', `return ${line}`)(lib);
    console.log(`returned ${JSON.stringify(inspect(value, { depth: null }))}`);
  } catch (error) {
    console.log(describe(error));
  }
}
