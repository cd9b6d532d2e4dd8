// Gathers hints about the form of the target's inputs: example calls, regular expressions and
// option names.
'use strict';

const fs = require('node:fs');
const { framesOf } = require('./blame.cjs');
const { label } = require('./cases.cjs');
const { catalogue, engine, maps, ownFile, request, send } = require('./channel.cjs');
const { Reader } = require('./examples.cjs');
const { load } = require('./modules.cjs');
const { packageFiles, walk } = require('./sources.cjs');

const ts = engine('typescript');

/** @typedef {{file: string, line: number, text: string}} Spelled */

const LARGEST_FILE = 500_000;
const MOST_FILES = 300;
const PROSE = /\.(md|markdown)$/i;
const EXAMPLES = /(^|[/.])(tests?|__tests__|specs?|examples?|demos?)[/.-]/;
const OPTIONS = /(^o|opts?|options?|config|settings|params)$/i;

/** The regular expressions that the modules build from parts as they load. */
async function builtOnLoad() {
  /** @type {Spelled[]} */
  const found = [];
  const original = RegExp;
  globalThis.RegExp = new Proxy(original, {
    construct(target, given) {
      const made = Reflect.construct(target, given);
      const frame = framesOf(new Error())[1];
      const caller = frame && maps.nearest(frame.path, frame.line, frame.column);
      const file = ownFile(caller?.path ?? '');
      if (file) found.push({ file, line: caller.line, text: made.source.toWellFormed() });
      return made;
    },
  });
  await load([catalogue.functions, catalogue.classes]).catch(() => {});
  globalThis.RegExp = original;
  return found;
}

/**
 * The name of the option that a syntax node reads, if it reads one.
 * @param {any} node
 * @returns {string | undefined}
 */
function optionIn(node) {
  const isOptions = (/** @type {any} */ one) => OPTIONS.test((one?.name ?? one)?.text ?? '');
  if (ts.isPropertyAccessExpression(node) && isOptions(node.expression)) return node.name.text;
  if (!ts.isBindingElement(node) || !ts.isObjectBindingPattern(node.parent)) return undefined;
  const owner = node.parent.parent;
  const isOption = ts.isParameter(owner) || isOptions(owner.initializer);
  return isOption ? (node.propertyName ?? node.name).text : undefined;
}

/** The code in a manual's blocks, or in the examples of doc comments. @param {string} text */
function blocks(text) {
  const plain = text.replace(/^[ \t]*\*(?!\/) ?/gm, '');
  const marked =
    /```.*\n([^]*?)```|@example(?!\s*```)([^]*?)(?=\n@|\*\/)|((?:^(?: {4}|\t).*\n+)+)/gm;
  return [...plain.matchAll(marked)].map((parts) => parts[1] ?? parts[2] ?? parts[3]);
}

/** @param {string} text */
function parse(text) {
  return ts.createSourceFile('example.ts', text, ts.ScriptTarget.Latest, true);
}

/** @param {string} file @param {string} text */
function sendSpelled(file, text) {
  const tree = parse(text);
  walk(tree, (node) => {
    const isPattern = ts.isRegularExpressionLiteral(node);
    const found = isPattern ? node.text.replace(/^\/|\/\w*$/g, '') : optionIn(node);
    if (!found) return;
    const line = tree.getLineAndCharacterOfPosition(node.getStart()).line + 1;
    send(isPattern ? 'pattern' : 'option', { file, line, text: found });
  });
}

async function serve() {
  for (const pattern of await builtOnLoad()) send('pattern', pattern);
  const methods = new Set(
    catalogue.classes.flatMap((/** @type {any} */ one) => one.methods.map(label)),
  );
  const isShipped = (/** @type {string} */ file) => Object.hasOwn(catalogue.lines, file);
  const isProgram = (/** @type {string} */ file) =>
    EXAMPLES.test(file) && /\.[cm]?[jt]s$/.test(file);
  const files = packageFiles()
    .filter(
      (file) => isShipped(file) || isProgram(file) || PROSE.test(file) || file.endsWith('.d.ts'),
    )
    .sort((one, other) => Number(PROSE.test(other)) - Number(PROSE.test(one)));
  for (const file of files.slice(0, MOST_FILES)) {
    if (fs.statSync(`${request.root}/${file}`).size > LARGEST_FILE) continue;
    const text = fs.readFileSync(`${request.root}/${file}`, 'utf8');
    if (isShipped(file)) sendSpelled(file, text);
    const prose = PROSE.test(file) ? [text] : (text.match(/\/\*\*[^]*?\*\//g) ?? []);
    const reader = new Reader();
    for (const code of isProgram(file) && !isShipped(file) ? [text] : prose.flatMap(blocks)) {
      try {
        reader.visit(parse(code));
      } catch {
        // A code block may be in any language, and its syntax tree may then be incomplete.
      }
    }
    for (const calls of reader.found) {
      if (calls[0].name.module || methods.has(label(calls[0]))) send('example', calls);
    }
  }
}

module.exports = { serve };
