// Lists the target's public functions and classes, its lines of code and its property tests.
'use strict';

const { Session } = require('node:inspector');
const path = require('node:path');
const blame = require('./blame.cjs');
const { label } = require('./cases.cjs');
const { engine, maps, ownFile, request, send } = require('./channel.cjs');
const coverage = require('./coverage.cjs');
const { entryPoints, loadModule } = require('./entries.cjs');
const { FILES, GUESSES, Reader, bareParameters } = require('./shapes.cjs');
const { Source, propertyTests } = require('./sources.cjs');

const ts = engine('typescript');

/** @typedef {import('./cases.cjs').Name} Name */
/** @typedef {{name: Name, value: any, symbol: any, type: any}} Member */

const MOST_MODULES = 40;
const LONGEST_DOC = 4000;
/** Names of exported objects whose functions are there for the package's own use. */
const HELPERS = /util|helper|internal|private|^lib$/i;
const OWN_KEYS = ['length', 'name', 'prototype', 'constructor', 'arguments', 'caller'];

/** @type {{what: string, why: string}[]} */
const outOfReach = [];
/**
 * Maps the inspector's id of each of the target's scripts to its file.
 * @type {Map<string, string>}
 */
const scripts = new Map();
/** @type {Map<string, InstanceType<typeof Source>>} */
const sources = new Map();
const session = new Session();

/** @param {string} method @param {object} [given] @returns {any} */
function ask(method, given) {
  let answer;
  session.post(method, given, (_, result) => (answer = result));
  return answer;
}

/** @param {unknown} member @returns {{file: string, line: number, column: number} | undefined} */
function placeOf(member) {
  Object.assign(globalThis, { stakeoutMember: member });
  const { objectId } = ask('Runtime.evaluate', { expression: 'stakeoutMember' }).result;
  const inner = objectId && ask('Runtime.getProperties', { objectId }).internalProperties;
  const place = inner?.find((/** @type {any} */ one) => one.name === '[[FunctionLocation]]');
  const file = scripts.get(place?.value.value.scriptId);
  const { lineNumber, columnNumber } = place?.value.value ?? {};
  return file ? { file, line: lineNumber + 1, column: columnNumber + 1 } : undefined;
}

/** @param {string} file */
function sourceOf(file) {
  const source = sources.get(file) ?? new Source(file);
  sources.set(file, source);
  return source;
}

/** Where a function is in the source. @param {ReturnType<typeof placeOf>} place */
function inSource(place) {
  if (!place) return undefined;
  const { path, line } = maps.nearest(`${request.root}/${place.file}`, place.line, place.column);
  const file = ownFile(path);
  return file ? { file, line } : { file: place.file, line: place.line };
}

/** @param {{name: string, isImported: boolean}[]} modules */
function readTypes(modules) {
  const texts = new Map(
    modules.map(({ name, isImported }, at) => [
      path.join(__dirname, `${at}.${isImported ? 'mts' : 'cts'}`),
      isImported
        ? `import * as m from ${JSON.stringify(name)}; m;`
        : `import m = require(${JSON.stringify(name)}); m;`,
    ]),
  );
  const options = {
    ...{ allowJs: true, maxNodeModuleJsDepth: 4, strictNullChecks: true, types: [] },
    ...{ module: ts.ModuleKind.NodeNext, target: ts.ScriptTarget.ES2022, lib: ['lib.es2022.d.ts'] },
  };
  const host = ts.createCompilerHost(options, true);
  host.readFile = (/** @type {string} */ file) => texts.get(file) ?? ts.sys.readFile(file);
  const program = ts.createProgram([...texts.keys()], options, host);
  const checker = program.getTypeChecker();
  const types = [...texts.keys()].map((file) => {
    const [imported, use] = program.getSourceFile(file).statements;
    const specifier = imported.moduleSpecifier ?? imported.moduleReference.expression;
    const declaration = checker.getSymbolAtLocation(specifier)?.declarations?.[0];
    const isDeclared = Boolean(declaration?.getSourceFile().isDeclarationFile);
    return { type: checker.getTypeAtLocation(use.expression), isDeclared };
  });
  return { checker, types };
}

class Lister {
  /** @param {any} checker */
  constructor(checker) {
    this.checker = checker;
    this.reader = new Reader(checker);
    this.seen = new Set();
    /** @type {(Member & {isDeclared: boolean})[]} */
    this.members = [];
  }

  /** @param {any} type @param {string} key @param {boolean} isDeclared */
  typed(type, key, isDeclared) {
    const isIterator = (/** @type {any} */ one) => one.name.startsWith('__@iterator');
    const symbol =
      key === 'Symbol.iterator' ? type?.getProperties().find(isIterator) : type?.getProperty(key);
    const declaration = symbol?.valueDeclaration;
    const isHidden =
      (declaration &&
        ts.getCombinedModifierFlags(declaration) &
          ts.ModifierFlags.NonPublicAccessibilityModifier) ||
      symbol
        ?.getJsDocTags()
        .some((/** @type {any} */ tag) => /^(private|internal)$/.test(tag.name));
    if (key.startsWith('_') || OWN_KEYS.includes(key) || isHidden || (isDeclared && !symbol))
      return undefined;
    return { symbol, type: symbol && this.checker.getTypeOfSymbol(symbol) };
  }

  /**
   * Collects the public functions, breadth first, so that each gets its shortest name.
   * @param {Member} top
   * @param {boolean} isDeclared
   */
  collect(top, isDeclared) {
    const waiting = [top];
    for (const member of waiting) {
      const { name, value, type } = member;
      if (this.seen.has(value) || Object(value) !== value || Array.isArray(value)) continue;
      this.seen.add(value);
      if (typeof value === 'function' && placeOf(value))
        this.members.push({ ...member, isDeclared });
      const own = name.path.slice(name.path[0] === 'default' ? 1 : 0);
      const isOpen = own.length < (isDeclared || !HELPERS.test(own[0] ?? '') ? 2 : 1);
      const keys = isOpen || typeof value === 'function' ? Object.getOwnPropertyNames(value) : [];
      const inner = Object.values(Object.getOwnPropertyDescriptors(value)).map((one) => one.value);
      if (keys.length === 0 && inner.some((one) => typeof one === 'function' && placeOf(one))) {
        outOfReach.push({
          what: label(member),
          why: 'its functions are not declared to be public',
        });
      }
      for (const key of name.path.length < 3 ? keys : []) {
        const typed = this.typed(type, key, isDeclared);
        try {
          if (typed)
            waiting.push({
              name: { ...name, path: [...name.path, key] },
              value: value[key],
              ...typed,
            });
        } catch {
          // A getter may throw.
        }
      }
    }
  }

  /**
   * Describes a function. Among overloads it prefers one that takes text, which is the likeliest to
   * be a parser.
   * @param {Member} member
   * @param {string} how
   */
  describe({ name, value, symbol, type }, how) {
    const own = type && this.checker.getNonNullableType(type);
    /** @type {any[]} */
    const all = (how === 'new' && own?.getConstructSignatures()) || own?.getCallSignatures() || [];
    const read = all.map((signature) => ({
      signature,
      parameters: this.reader.parameters(signature),
    }));
    const chosen = read.find(({ parameters }) => parameters[0]?.shape.kind === 'text') ?? read[0];
    const docs = [symbol, chosen?.signature].filter(Boolean).flatMap((one) => {
      const tags = one
        .getJsDocTags()
        .map((/** @type {any} */ tag) => `@${tag.name} ${ts.displayPartsToString(tag.text)}`);
      return [ts.displayPartsToString(one.getDocumentationComment(this.checker)), ...tags];
    });
    const place = placeOf(value);
    const described = {
      ...{
        name,
        how,
        ...inSource(place),
        doc: docs.join('\n').slice(0, LONGEST_DOC).toWellFormed(),
      },
      parameters: how === 'get' ? [] : (chosen?.parameters ?? bareParameters(value)),
      stateful: Boolean(place && sourceOf(place.file).usesState(value)),
    };
    return { described, returns: chosen?.signature.getReturnType() };
  }

  /** @param {any} value @param {any} instance @param {boolean} isDeclared */
  methods(value, instance, isDeclared) {
    const found = new Map();
    for (let owner = value.prototype; owner; owner = Object.getPrototypeOf(owner)) {
      for (const key of Reflect.ownKeys(owner)) {
        const word = key === Symbol.iterator ? 'Symbol.iterator' : key;
        const { get, value: method } = Object.getOwnPropertyDescriptor(owner, key) ?? {};
        const typed = typeof word === 'string' && this.typed(instance, word, isDeclared);
        if (
          !typed ||
          found.has(word) ||
          typeof (get ?? method) !== 'function' ||
          !placeOf(get ?? method)
        )
          continue;
        const member = { name: { module: '', path: [word] }, value: get ?? method, ...typed };
        found.set(word, this.describe(member, get ? 'get' : 'call').described);
      }
    }
    return [...found.values()];
  }

  list() {
    const instanceOf = (/** @type {Member} */ one) =>
      one.type?.getConstructSignatures()[0]?.getReturnType();
    /** @param {Member} member */
    const isClass = ({ value }) =>
      /^class\b/.test(Function.prototype.toString.call(value)) ||
      Object.getOwnPropertyNames(value.prototype ?? {}).length > 1;
    const members = this.members.filter(({ value }) => !(value.prototype instanceof Error));
    for (const member of members.filter(isClass)) {
      if (instanceOf(member)?.symbol)
        this.reader.classes.set(instanceOf(member).symbol, member.name);
    }
    const [functions, classes] = [/** @type {any[]} */ ([]), /** @type {any[]} */ ([])];
    for (const member of members) {
      const { described, returns } = this.describe(member, isClass(member) ? 'new' : 'call');
      if (isClass(member)) {
        classes.push({
          makers: [described],
          methods: this.methods(member.value, instanceOf(member), member.isDeclared),
        });
      } else if (returns?.getCallSignatures().length > 0) {
        const result = {
          ...member,
          name: { module: '', path: [] },
          symbol: undefined,
          type: returns,
        };
        classes.push({ makers: [described], methods: [this.describe(result, 'call').described] });
      } else {
        functions.push(described);
      }
    }
    return { functions, classes };
  }
}

async function serve() {
  session.connect();
  session.on('Debugger.scriptParsed', ({ params }) => {
    const file = ownFile(params.url);
    if (file) scripts.set(params.scriptId, file);
  });
  const folder = path.resolve(request.import_root);
  const { entries, patterns } = entryPoints(folder, request.package);
  outOfReach.push(...patterns.map((what) => ({ what, why: 'it is a pattern of modules' })));
  /** @type {any[]} */
  const tried = [];
  for (const [at, entry] of entries.entries()) {
    if (at < MOST_MODULES) tried.push({ ...entry, ...(await loadModule(folder, entry)) });
    else
      outOfReach.push({
        what: entry.name,
        why: `only the first ${MOST_MODULES} modules are listed`,
      });
  }
  const modules = tried.filter((one) => 'value' in one);
  const unloaded = tried
    .filter((one) => 'error' in one)
    .map(({ name, files, error }) => ({
      module: name,
      files: files.map((/** @type {string} */ file) =>
        path.relative(request.root, `${folder}/${file}`),
      ),
      failure: blame.describe(Object(error)),
    }));
  // Enabling the debugger reports every loaded script, which is all that it is needed for.
  ask('Debugger.enable');
  ask('Debugger.disable');
  const { checker, types } = readTypes(modules);
  const lister = new Lister(checker);
  for (const [at, { name, value }] of modules.entries()) {
    const { type, isDeclared } = types[at];
    lister.collect(
      { name: { module: name, path: [] }, value, symbol: type.symbol, type },
      isDeclared,
    );
  }
  const tests = propertyTests();
  outOfReach.push(...tests.filter(({ why }) => why).map(({ file, why }) => ({ what: file, why })));
  const loaded = [...new Set(scripts.values())];
  const isSource = (/** @type {string} */ file) => !maps.mapOf(`${request.root}/${file}`);
  const points = Object.fromEntries(loaded.map((file) => [file, sourceOf(file).points()]));
  send('catalogue', {
    ...lister.list(),
    tests: tests.filter(({ why }) => !why),
    out_of_reach: outOfReach,
    unloaded,
    lines: {
      ...Object.fromEntries(loaded.filter(isSource).map((file) => [file, []])),
      ...coverage.lines(Object.values(points).flat()),
    },
    points,
    guesses: GUESSES,
    ...FILES,
    imported: tried.filter((one) => one.isImported).map((one) => one.name),
    entries,
  });
}

module.exports = { serve };
