// Describes each call of one function of the target: its documentation, and any mistyped argument.
// The probe loads it for one more run of a reproducer that has failed. The last record is the call
// that failed.
'use strict';

const { Session } = require('node:inspector');
const { createRequire } = require('node:module');
const { pathToFileURL } = require('node:url');
const { SourceMaps, filesIn, isOwn } = require('./fuzz/source_maps.cjs');

const ts = createRequire(`${process.env.STAKEOUT_ENGINE}/`)('typescript');

const DEEPEST = 3;
const MOST_ITEMS = 100;
const LONGEST_DOCS = 8000;
const CHECK_KEY = 'stakeout.check';
/** What `typeof` says of the values of each of TypeScript's primitive types. */
const PRIMITIVES = {
  StringLike: 'string',
  NumberLike: 'number',
  BooleanLike: 'boolean',
  BigIntLike: 'bigint',
  ESSymbolLike: 'symbol',
  VoidLike: 'undefined',
};

/**
 * Whether a value may have a type. False only if it certainly does not.
 * @param {any} checker
 * @param {any} value
 * @param {any} type
 * @returns {boolean}
 */
function fits(checker, value, type, depth = 0) {
  const has = (/** @type {string} */ flag) => (type.flags & ts.TypeFlags[flag]) !== 0;
  if (type.isUnion()) {
    return type.types.some((/** @type {any} */ one) => fits(checker, value, one, depth));
  }
  if (has('Null')) return value === null;
  if (has('StringLiteral') || has('NumberLiteral')) return value === type.value;
  const primitive = Object.entries(PRIMITIVES).find(([flag]) => has(flag));
  if (primitive) return typeof value === primitive[1];
  if (!has('Object') || depth >= DEEPEST) return true;
  if (value === null || value === undefined) return false;
  /** @param {unknown} part @param {any} partType */
  const inner = (part, partType) => fits(checker, part, partType, depth + 1);
  if (checker.isTupleType(type)) return Array.isArray(value);
  if (checker.isArrayType(type)) {
    const [item] = checker.getTypeArguments(type);
    return Array.isArray(value) && value.slice(0, MOST_ITEMS).every((one) => inner(one, item));
  }
  if (type.getCallSignatures().length > 0) return typeof value === 'function';
  return type.getProperties().every((/** @type {any} */ field) => {
    // Symbols and private fields have no name to look up, and the newest methods may be missing.
    if (/^__[@#]|^#/.test(field.escapedName) || field.flags & ts.SymbolFlags.Method) return true;
    if (!(field.name in Object(value))) return (field.flags & ts.SymbolFlags.Optional) !== 0;
    const own = Object.getOwnPropertyDescriptor(value, field.name);
    return !own || !('value' in own) || inner(own.value, checker.getTypeOfSymbol(field));
  });
}

/**
 * The functions in a file that have this name. A constructor goes by its class's name.
 * @param {any} file
 * @param {string} name
 */
function functionsNamed(file, name) {
  /** @type {any[]} */
  const found = [];
  /** @param {any} node */
  const visit = (node) => {
    const owner = node.name ? node : node.parent;
    const named = owner?.name ?? owner?.left?.name;
    if (ts.isFunctionLike(node) && named?.text === name) found.push(node);
    ts.forEachChild(node, visit);
  };
  visit(file);
  return found;
}

/** @param {any} checker @param {any} node */
function docsOf(checker, node) {
  const signature = checker.getSignatureFromDeclaration(node);
  const tags = signature
    .getJsDocTags()
    .map((/** @type {any} */ tag) => `@${tag.name} ${ts.displayPartsToString(tag.text)}`);
  return [ts.displayPartsToString(signature.getDocumentationComment(checker)), ...tags].join('\n');
}

/** @param {any} checker @param {any} node @param {Map<number, unknown>} values by position */
function mistyped(checker, node, values) {
  const parameters = node.parameters.filter((/** @type {any} */ one) => one.name.text !== 'this');
  for (const [at, parameter] of parameters.entries()) {
    const written = parameter.type ?? ts.getJSDocType(parameter);
    const value = values.get(at);
    const isLeftOut = value === undefined && checker.isOptionalParameter(parameter);
    if (!written || !values.has(at) || parameter.dotDotDotToken || isLeftOut) continue;
    if (!fits(checker, value, checker.getTypeAtLocation(parameter))) {
      const got = value === null ? 'null' : Array.isArray(value) ? 'array' : typeof value;
      const [name, declared] = [parameter.name.getText(), written.getText()];
      return `\`${name}\` is declared as \`${declared}\`, and the \`${got}\` given does not fit`;
    }
  }
  return '';
}

/**
 * @param {string} target
 * @param {string} entry `file:function`, from the target's root
 * @param {(call: object) => void} record
 */
function watch(target, entry, record) {
  const split = entry.lastIndexOf(':');
  const [path, name] = [`${target}/${entry.slice(0, split)}`, entry.slice(split + 1)];
  const [maps, files] = [new SourceMaps(target), filesIn(target).map((one) => `${target}/${one}`)];
  const declarationFiles = files.filter((file) => /\.d\.[cm]?ts$/.test(file));
  const built = files.filter((file) => /\.[cm]?js$/.test(file) && maps.comesFrom(file, path));
  const program = ts.createProgram([path, ...built, ...declarationFiles], {
    ...{ allowJs: true, strictNullChecks: true, types: [], module: ts.ModuleKind.NodeNext },
    ...{ target: ts.ScriptTarget.ES2022, lib: ['lib.es2022.d.ts'] },
  });
  const [checker, source] = [program.getTypeChecker(), program.getSourceFile(path)];
  if (!source) return;
  const inSource = built.length > 0 ? functionsNamed(source, name) : [];
  // A bundle may have functions of the same name from other source files.
  const isFromSource = (/** @type {any} */ node) => {
    const file = node.getSourceFile();
    const { line, character } = file.getLineAndCharacterOfPosition(node.getStart());
    return maps.find(file.fileName, line + 1, character + 1)?.path === path;
  };
  const defined = [path, ...built]
    .flatMap((file) => functionsNamed(program.getSourceFile(file), name))
    .filter((node) => node.body && (built.length === 0 || isFromSource(node)));
  const declared = declarationFiles.flatMap((file) =>
    functionsNamed(program.getSourceFile(file), name),
  );

  let last = '';
  /** @param {number} which @param {[number, unknown][]} values */
  const check = (which, values) => {
    const stack = /** @type {any} */ (globalThis)[Symbol.for('stakeout.frames')];
    const callers = stack().filter((/** @type {string[]} */ [file]) => isOwn(target, file));
    // Skip calls from within the target, since the reproducer did not choose their arguments.
    if (callers.length > 1) return false;
    const node = defined[which];
    const owner = (/** @type {any} */ one) => one.parent.name?.text;
    const ofSameClass = declared.filter((one) => owner(one) === owner(node));
    const overloads = [ofSameClass, declared, inSource, [node]].find((all) => all.length > 0) ?? [];
    const complaints = overloads.map((one) => mistyped(checker, one, new Map(values)));
    const docs = [...new Set([...overloads, node])].map((one) => docsOf(checker, one));
    const call = {
      docs: Buffer.from(docs.join('\n\n').slice(0, LONGEST_DOCS)).toString(),
      mistyped: complaints.every(Boolean) ? complaints[0] : '',
    };
    if (JSON.stringify(call) !== last) record(call);
    last = JSON.stringify(call);
    return false;
  };
  Object.defineProperty(globalThis, Symbol.for(CHECK_KEY), { value: check });

  // A breakpoint's condition sees the arguments before the function can change them.
  const session = new Session();
  session.connect();
  session.post('Debugger.enable');
  for (const [which, node] of defined.entries()) {
    const values = node.parameters.flatMap((/** @type {any} */ one, /** @type {number} */ at) => {
      if (!ts.isArrowFunction(node))
        return one.initializer && !one.name.text ? [] : `[${at}, arguments[${at}]]`;
      return one.name.text && !one.dotDotDotToken ? `[${at}, ${one.name.text}]` : [];
    });
    const file = node.getSourceFile();
    const { line, character } = file.getLineAndCharacterOfPosition(node.body.getStart());
    session.post('Debugger.setBreakpointByUrl', {
      url: pathToFileURL(file.fileName).href,
      lineNumber: line,
      columnNumber: character,
      condition: `globalThis[Symbol.for('${CHECK_KEY}')](${which}, [${values}])`,
    });
  }
}

module.exports = { watch };
