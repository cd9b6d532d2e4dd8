// Loaded before a reproducer, or one of the target's programs, to record how it fails.
'use strict';

const fs = require('node:fs');
const { fileURLToPath } = require('node:url');
const { Worker, isMainThread, workerData } = require('node:worker_threads');
const { SourceMaps, isOwn } = require('./fuzz/source_maps.cjs');

const DEEPEST_STACK = 256;
const LONGEST_MESSAGE = 2000;
const MOST_SAMPLES = 100;
const WATCH_INTERVAL_MS = 10;
/** @type {Function[]} The types of the errors that V8 itself throws. */
const RUNTIME_ERRORS = [TypeError, RangeError, ReferenceError, SyntaxError, URIError];
const FRAMES_KEY = 'stakeout.frames';
const HOLDER_KEY = 'stakeout.holder';

const settings = workerData?.probe ?? {
  trace: process.env.STAKEOUT_PROBE,
  patience: Number(process.env.STAKEOUT_PROBE_SAMPLE_MS),
  memory: Number(process.env.STAKEOUT_PROBE_MEMORY),
  target: process.env.STAKEOUT_PROBE_TARGET,
  watchesReach: Boolean(process.env.STAKEOUT_PROBE_REACH),
  entry: process.env.STAKEOUT_PROBE_ENTRY,
  caller: process.cwd(),
};

/** @typedef {[file: string, name: string, line: number | null, column?: number]} Frame */

const maps = new SourceMaps(settings.target);

/** A frame's place in the source that people edit. @param {Frame} frame */
function inSource([file, name, line, column]) {
  if (line === null) return [maps.declaring(file, name), name, null];
  const place = maps.nearest(file, line, column ?? 1);
  return [place.path, name, place.line];
}

/** @param {string} event @param {string} name @param {Frame[]} frames @param {object} more */
function record(event, name = '', frames = [], more = {}) {
  const line = JSON.stringify({ event, name, frames: frames.map(inSource), ...more });
  fs.appendFileSync(settings.trace, `${line}\n`);
}

/** @param {string} url */
function pathOf(url) {
  return url.startsWith('file:') ? fileURLToPath(url) : url;
}

/**
 * The stacks as V8 captured them. `error.stack` is not trusted, since the program can rewrite it.
 * @type {WeakMap<object, Frame[]>}
 */
const stacks = new WeakMap();

/** @param {any} error @returns {Frame[]} */
function framesOf(error) {
  // V8 calls `prepareStackTrace` only when `stack` is first read.
  void error?.stack;
  return stacks.get(error) ?? [];
}

/**
 * Whether the code threw the error on purpose, and not through a failed operation.
 * @param {any} error
 */
function isThrown(error) {
  if (!(error instanceof Error)) return true;
  const [file, , line, column] = framesOf(error)[0] ?? [];
  if (!file?.startsWith('/') || !line || !fs.existsSync(file)) return false;
  const code = fs.readFileSync(file, 'utf8').split('\n')[line - 1] ?? '';
  const from = code.slice((column ?? 1) - 1);
  const isOwnType = !RUNTIME_ERRORS.includes(error.constructor);
  return isOwnType || /^(new\s+)?[\w$.]*(Error|Exception)\s*\(/.test(from);
}

function keepStacks() {
  Error.stackTraceLimit = DEEPEST_STACK;
  Error.prepareStackTrace = (error, sites) => {
    stacks.set(
      error,
      sites.map((site) => [
        pathOf(site.getFileName() ?? ''),
        site.getFunctionName()?.split('.').pop() ?? '',
        site.getLineNumber(),
        site.getColumnNumber() ?? 1,
      ]),
    );
    return [Error.prototype.toString.call(error), ...sites.slice(0, 10)].join('\n    at ');
  };
  Object.defineProperty(globalThis, Symbol.for(FRAMES_KEY), {
    value: () => framesOf(new Error()),
  });
  Object.defineProperty(globalThis, Symbol.for(HOLDER_KEY), {
    value: () => holderOr(framesOf(new Error())),
  });
}

/**
 * The variable that holds most of the heap, as a stack of one frame, or else `frames`.
 * @param {Frame[]} frames
 * @returns {Frame[]}
 */
function holderOr(frames) {
  try {
    const holder = require('./probe_holder.cjs').find(settings.target, settings.caller, frames);
    return holder ? [[holder.file, holder.name, null]] : frames;
  } catch {
    // There may be too little memory left for the search.
    return frames;
  }
}

/**
 * Whether the stack is a timer callback of the reproducer's, with no target code on it.
 * @param {Frame[]} frames
 */
function isOwnTimer(frames) {
  const isTimer = frames.some(([file]) => file === 'node:internal/timers');
  const isImmediate = frames.some(([, name]) => name === 'processImmediate');
  return isTimer && !isImmediate && !frames.some(([file]) => isOwn(settings.target, file));
}

/** The names of an error's class and its ancestors, most derived first. @param {any} error */
function typesOf(error) {
  const names = [String(error?.name)];
  for (let link = Object(error); (link = Object.getPrototypeOf(link));) {
    if (link instanceof Error) names.push(String(link.constructor.name));
  }
  return names;
}

/**
 * The file that could not be loaded, or that asked for one that is missing.
 * @param {any} error @param {Frame[]} frames @returns {string | undefined}
 */
function loadFailure(error, frames) {
  const code = String(error?.code);
  if (/MODULE_NOT_FOUND|NOT_EXPORTED|REQUIRE_ESM|DIR_IMPORT|FILE_EXTENSION/.test(code)) {
    const asker = frames.find(([file]) => file.startsWith('/'))?.[0];
    return /imported from (.*)/.exec(error.message)?.[1] ?? asker ?? process.argv[1];
  }
  if (error instanceof SyntaxError && /^node:(internal\/(modules|vm)|vm)/.test(frames[0]?.[0])) {
    return /^(\/.*):\d+\n/.exec(error.stack ?? '')?.[1] ?? process.argv[1];
  }
  return undefined;
}

/** @param {any} error */
function recordFailure(error) {
  const frames = framesOf(error);
  const unloaded = loadFailure(error, frames);
  const isError = error instanceof Error || typeof error?.message === 'string';
  const said = isError ? String(error.message) : require('node:util').format('%s', error);
  const message = Buffer.from(said.slice(0, LONGEST_MESSAGE)).toString();
  const name = String(error?.name ?? typeof error);
  // A class that sets no `name` inherits its parent's, and Node prints both.
  const type = isError && error.constructor?.name !== name ? `${error.constructor?.name} ` : '';
  const code = typeof error?.code === 'string' ? ` [${error.code}]` : '';
  const text = isError
    ? `${type}${name}: ${message}\n${code && `${name}${code}: ${message}`}`
    : message;
  if (unloaded) {
    record(error.code === 'ERR_PACKAGE_PATH_NOT_EXPORTED' ? 'unexported' : 'load', unloaded);
    // A syntax error's stack has only the loader's frames, so add one for the file itself.
    const line = /^\/.*:(\d+)\n/.exec(error.stack ?? '')?.[1];
    frames.unshift([
      unloaded,
      '',
      Number(line ?? frames.find(([file]) => file === unloaded)?.[2] ?? 1),
    ]);
  }
  if (isOwnTimer(frames)) record('timer');
  let event = 'exception';
  if (message.startsWith('Maximum call stack size')) event = 'overflow';
  if (message.startsWith('Array buffer allocation failed')) event = 'memory';
  record(event, name, frames, {
    types: typesOf(error),
    message,
    text: text.trimEnd(),
    is_raised: !unloaded && isThrown(error),
  });
}

/**
 * Watches the main thread's memory and samples its stack. It runs on a second thread, since a busy
 * main thread runs no timers.
 */
function watchMainThread() {
  const session = new (require('node:inspector').Session)();
  session.connectToMainThread();
  let samples = 0;
  let isAsking = false;
  /** @param {string} key @param {(frames: Frame[]) => void} take */
  const ask = (key, take) => {
    const expression = `globalThis[Symbol.for('${key}')]()`;
    session.post('Runtime.evaluate', { expression, returnByValue: true }, (_, answer) =>
      take(answer?.result.value),
    );
  };
  const endAtLimit = () =>
    ask(HOLDER_KEY, (frames) => {
      record('memory', '', frames);
      fs.writeSync(2, 'JavaScript heap out of memory\n');
      process.kill(process.pid, 'SIGKILL');
    });
  setInterval(() => {
    if (isAsking) return;
    const isDue = settings.patience > 0 && process.uptime() * 1000 > settings.patience;
    if (settings.memory > 0 && process.memoryUsage.rss() > settings.memory) {
      isAsking = true;
      // Local variables can be read only while the main thread is paused.
      session.once('Debugger.paused', endAtLimit);
      session.post('Debugger.enable');
      session.post('Debugger.pause');
    } else if (isDue && samples++ < MOST_SAMPLES) {
      isAsking = true;
      ask(FRAMES_KEY, (frames) => {
        isAsking = false;
        record('sample', '', frames);
      });
    }
  }, WATCH_INTERVAL_MS);
}

/**
 * Records whether any of the target's functions is called after the target has loaded.
 * @param {string} target
 */
function watchCalls(target) {
  const session = new (require('node:inspector').Session)();
  session.connect();
  session.post('Profiler.enable');
  session.post('Profiler.startPreciseCoverage', { callCount: true, detailed: false });
  const forget = () => session.post('Profiler.takePreciseCoverage');
  Object.defineProperty(globalThis, Symbol.for('stakeout.loaded'), { value: forget });
  process.on('exit', () =>
    session.post('Profiler.takePreciseCoverage', (_, coverage) => {
      const own = coverage.result.filter(({ url }) => isOwn(target, pathOf(url)));
      const calls = own.flatMap((script) => script.functions);
      const isFunction = (/** @type {(typeof calls)[0]} */ one) =>
        one.functionName !== '' || one.ranges[0].startOffset > 0;
      if (calls.some((one) => isFunction(one) && one.ranges[0].count > 0)) record('reached');
    }),
  );
}

if (workerData?.probe) {
  watchMainThread();
} else if (isMainThread && settings.trace) {
  keepStacks();
  process.on('uncaughtExceptionMonitor', (error) => {
    // A program with its own handler survives the exception.
    if (process.listenerCount('uncaughtException') === 0) recordFailure(error);
  });
  process.on('exit', (status) => {
    if (status !== 0 && isOwnTimer(framesOf(new Error()))) record('timer');
  });
  if (settings.entry) {
    const recordCall = (/** @type {object} */ call) => record('call', '', [], call);
    require('./probe_entry.cjs').watch(settings.target, settings.entry, recordCall);
  }
  if (settings.watchesReach) watchCalls(settings.target);
  if (settings.patience > 0 || settings.memory > 0) {
    new Worker(__filename, { execArgv: [], workerData: { probe: settings } }).unref();
  }
}
