// Runs a Hardhat 2 or 3 configuration, and writes down its compiler settings.
//
//   node hardhat.cjs REQUEST ANSWER_FILE
//
// Hardhat and its plugins are large, and Hardhat refuses a configuration whose keys are unset.
// So a module that is not installed gets an inert stand-in. The answer names each package whose
// stand-in was used, and stakeout installs those and asks again.
'use strict';

const fs = require('fs');
const { createRequire, isBuiltin } = require('module');
const path = require('path');
const { pathToFileURL } = require('url');
const vm = require('vm');

/** @type {{file: string, modules?: string, hardhat: ?string, members: Record<string, string>}} */
const request = JSON.parse(process.argv[2]);
const folder = path.dirname(request.file);
const { exit } = process;
const { readFileSync } = fs;

const TRANSLATOR = 'stakeout-typescript';
/** What a stand-in becomes as text, before the name of its module. */
const MARK = 'stakeout-missing:';
const ENDINGS = ['', '.ts', '.js', '.cjs', '.mjs', '.cts', '.mts', '.json'];
const PARAMETERS = ['exports', 'require', 'module', '__filename', '__dirname', '__meta'];
const GLOBALS =
  'task subtask internalTask scope types extendEnvironment extendConfig extendProvider';
/** The names of variables that hold credentials or addresses, on which no compiler setting depends. */
const CREDENTIAL = /KEY|MNEMONIC|SEED|SECRET|TOKEN|PASS|URL|RPC|ADDRESS|ACCOUNT|API|_ID$|^PK|_PK/i;

/** @type {Set<string>} */
const used = new Set();
/** @type {Map<string, {exports: any, done?: unknown}>} */
const loaded = new Map();
let isHardhat3 = /^\D*[3-9]\./.test(request.hardhat ?? '');

/**
 * A value that allows every operation. Importing it does not count as using it.
 * @param {string} name
 * @param {Record<string | symbol, unknown>} known The members that have real values.
 * @returns {any}
 */
function standIn(name, known = {}) {
  const use = (/** @type {any} */ result) => (used.add(name), result);
  const asText = () => use(MARK + name);
  /** @type {any} */
  const proxy = new Proxy(function () {}.bind(null), {
    get(_, key) {
      if (Object.hasOwn(known, key)) return known[key];
      if (key === '__esModule') return true;
      if (key === 'then') return undefined;
      if (key === 'default') return proxy;
      if (key === Symbol.toPrimitive || key === 'toJSON') return asText;
      if (key === Symbol.iterator) return () => use([proxy].values());
      return use(proxy);
    },
    set: () => true,
    apply: () => use(proxy),
    construct: () => use(proxy),
    ownKeys: () => [asText()],
    getOwnPropertyDescriptor: () => ({ value: proxy, enumerable: true, configurable: true }),
  });
  return proxy;
}

/** @param {string} name */
function placeholder(name) {
  if (/MNEMONIC|SEED/i.test(name)) return `${'test '.repeat(11)}junk`;
  if (/URL|RPC/i.test(name)) return 'http://unset.invalid';
  return `0x${'11'.repeat(/ADDRESS/i.test(name) ? 20 : 32)}`;
}

const vars = {
  has: () => false,
  get: (/** @type {string} */ name, /** @type {unknown} */ usual) =>
    usual ?? (CREDENTIAL.test(name) ? placeholder(name) : `${MARK}the variable ${name}`),
};
const hardhat = standIn('hardhat', {
  vars,
  defineConfig: (/** @type {unknown} */ config) => ((isHardhat3 = true), config),
});

/** @param {string} name */
const packageOf = (name) => name.split('/', name.startsWith('@') ? 2 : 1).join('/');

/**
 * @param {string} name
 * @param {string} importer
 * @returns {string | undefined}
 */
function resolve(name, importer) {
  const member = request.members[packageOf(name)];
  if (member) name = member + name.slice(packageOf(name).length);
  if (name.startsWith('.') || path.isAbsolute(name)) {
    const start = path.resolve(path.dirname(importer), name);
    // TypeScript's imports name a file by the ending that it has once it is compiled.
    const stems = [start, start.replace(/\.[cm]?js$/, ''), path.join(start, 'index')];
    const files = stems.flatMap((stem) => ENDINGS.map((ending) => stem + ending));
    const found = files.find((file) => fs.existsSync(file) && fs.statSync(file).isFile());
    if (found) return found;
  }
  for (const from of [importer, request.modules ?? importer]) {
    try {
      return createRequire(from).resolve(name);
    } catch {
      continue;
    }
  }
  return undefined;
}

/**
 * @param {string} source
 * @param {string} fileName
 * @returns {string}
 */
function translate(source, fileName) {
  const translator = resolve(TRANSLATOR, request.modules ?? __filename);
  if (!translator) {
    used.add(TRANSLATOR);
    throw new Error('TypeScript is not installed');
  }
  const compilerOptions = { module: 'commonjs', target: 'es2022', esModuleInterop: true };
  const options = { fileName: fileName.replace(/\.m([jt]s)$/, '.$1'), compilerOptions };
  const plain = source.replace(/^#!.*/, '').replaceAll('import.meta', '__meta');
  // An ES module may declare these names itself, and only `var` can redeclare a parameter.
  const code = require(translator).transpileModule(plain, options).outputText;
  return code.replace(/^(?:const|let) (require|__filename|__dirname) =/gm, 'var $1 =');
}

/**
 * @param {string} file
 * @returns {Function}
 */
function compile(file) {
  const source = readFileSync(file, 'utf8');
  const asFunction = (/** @type {string} */ code) =>
    vm.compileFunction(code, PARAMETERS, { filename: file });
  try {
    if (!/\.[cm]?ts$/.test(file)) return asFunction(source);
  } catch (error) {
    if (!(error instanceof SyntaxError)) throw error;
  }
  const code = translate(source, file);
  // Only the configuration itself is awaited, so only it may use `await` at its top level.
  return asFunction(
    file === request.file ? `return (async (${PARAMETERS}) => {${code}\n})(...arguments)` : code,
  );
}

/** @param {string} file */
function load(file) {
  const known = loaded.get(file);
  if (known) return known;
  /** @type {{exports: any, done?: unknown}} */
  const module = { exports: {} };
  loaded.set(file, module);
  if (file.endsWith('.json')) {
    module.exports = JSON.parse(readFileSync(file, 'utf8'));
    return module;
  }
  const own = (/** @type {string} */ name) => {
    if (isBuiltin(name)) return require(name);
    if (packageOf(name) === 'hardhat') return hardhat;
    const found = resolve(name, file);
    return found ? load(found).exports : standIn(/^[./]/.test(name) ? name : packageOf(name));
  };
  const [dirname, url] = [path.dirname(file), pathToFileURL(file).href];
  const given = [module.exports, Object.assign(own, createRequire(file)), module, file, dirname];
  module.done = compile(file).call(module.exports, ...given, { url, dirname, filename: file });
  return module;
}

/**
 * One compiler, with its settings under forge's names.
 * @param {any} compiler
 */
function describe(compiler) {
  const { version, settings = {} } =
    typeof compiler === 'string' ? { version: compiler } : compiler;
  const { optimizer = {}, viaIR, evmVersion, debug } = settings;
  const [, minor, patch] = String(version).split('.').map(Number);
  const usualEvm = !isHardhat3 && minor === 8 && patch >= 20 ? 'paris' : undefined;
  return {
    version: String(version).replace(/\+.*/, ''),
    settings: {
      optimizer: Boolean(optimizer.enabled),
      optimizer_runs: optimizer.enabled ? Number(optimizer.runs ?? 200) : 0,
      optimizer_details: optimizer.details,
      via_ir: Boolean(viaIR),
      evm_version: evmVersion ?? usualEvm,
      revert_strings: debug?.revertStrings,
    },
  };
}

async function evaluate() {
  loaded.clear();
  const module = load(request.file);
  await module.done;
  const whole = module.exports.default ?? module.exports;
  const { sources = 'contracts', tests = 'test' } = whole.paths ?? {};
  // Without `solidity`, anything that was spread into the configuration may have held it.
  const keys = whole.solidity ? [] : Object.keys(whole);
  const text = JSON.stringify([whole.solidity, sources, tests, keys]);
  const [, missing] = text.match(`${MARK}([^"]*)`) ?? [];
  if (missing)
    throw new Error(`its compiler settings come from ${missing}, which is not available`);

  const { profiles } = whole.solidity ?? {};
  if (profiles) isHardhat3 = true;
  const solidity = profiles?.production ?? profiles?.default ?? whole.solidity ?? [];
  const overrides = Object.entries(solidity.overrides ?? {});
  const inProject = (/** @type {string} */ name) =>
    path.relative(folder, path.resolve(folder, whole.paths?.root ?? '.', name));
  return {
    compilers: [solidity.compilers ?? solidity].flat().map(describe),
    overrides: Object.fromEntries(overrides.map(([name, one]) => [name, describe(one)])),
    sources: [sources.solidity ?? sources].flat().map(inProject),
    tests: inProject(typeof tests === 'string' ? tests : (tests.solidity ?? 'test')),
  };
}

/** Makes up the keys that a configuration insists on. The snapshot and the sandbox have none. */
function supplyCredentials() {
  process.env = new Proxy(process.env, {
    get: (all, name) =>
      Reflect.get(all, name) ??
      (typeof name === 'string' && CREDENTIAL.test(name) ? placeholder(name) : undefined),
  });
  /** @type {any} */ (fs).readFileSync = (/** @type {any} */ file, /** @type {any} */ options) => {
    const name = path.basename(String(file));
    if (fs.existsSync(file) || !CREDENTIAL.test(name)) return readFileSync(file, options);
    const text = name.endsWith('.json') ? '{}' : placeholder(name);
    return options ? text : Buffer.from(text);
  };
}

async function main() {
  for (const name of GLOBALS.split(' ')) Object.assign(globalThis, { [name]: hardhat });
  Object.assign(globalThis, { vars });
  process.exit = (status) => {
    throw new Error(`it exited with status ${status}`);
  };
  // Work that the configuration starts and does not wait for has no bearing on its settings.
  process.on('unhandledRejection', () => {});
  const answer = await evaluate()
    .catch(() => (supplyCredentials(), evaluate()))
    .then(
      (config) => ({ config }),
      (error) => ({ error: String(error) }),
    );
  // A plugin is installed only if the configuration does not run without it.
  const isNeeded = (/** @type {string} */ name) =>
    name !== 'hardhat' && !/^[./]/.test(name) && ('error' in answer || !name.includes('hardhat'));
  fs.writeFileSync(
    process.argv[3],
    JSON.stringify({ ...answer, needs: [...used].filter(isNeeded) }),
  );
  exit(0);
}

main();
