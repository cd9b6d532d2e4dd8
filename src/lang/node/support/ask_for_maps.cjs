// Loaded before each program of a build. If the program is a compiler or a bundler, this adds the
// arguments that make it write source maps.
'use strict';

const { realpathSync } = require('node:fs');

/** @type {[file: RegExp, asks: string[], subcommand?: string][]} */
const TOOLS = [
  [/\/bin\/(tsc|tsgo)(\.js)?$/, ['--sourceMap', 'true', '--inlineSourceMap', 'false']],
  [/\/(rollup|rolldown|tsup|tsdown|esbuild|unbuild|bunchee|pkgroll)\//, ['--sourcemap']],
  [/\/(vite)\/bin\//, ['--sourcemap'], 'build'],
  [/\/@(babel|swc)\/cli\//, ['--source-maps', 'true']],
  [/\/webpack(-cli)?\/bin\//, ['--devtool', 'source-map']],
];
/** Arguments with which a tool builds nothing, or has already been told what to do about maps. */
const SETTLED = /^--(.*source-?map|devtool|version|help|clean$|service|init)/i;

/** @param {string} program @param {string[]} given */
function asksOf(program, given) {
  const inPackage = program.slice(program.lastIndexOf('/node_modules/'));
  const tool = TOOLS.find(
    ([file, , first]) => file.test(inPackage) && (!first || given[0] === first),
  );
  return tool && !given.some((word) => SETTLED.test(word)) ? tool[1] : [];
}

try {
  // A tool's workers get its arguments from the tool itself.
  if (require('node:worker_threads').isMainThread && !process.send) {
    process.argv.push(...asksOf(realpathSync(process.argv[1]), process.argv.slice(2)));
  }
} catch {
  // The program is not a file, as with `node -e`.
}
