// Runs batches of cases, and says how each call ended. `runner.rs` defines the formats.
'use strict';

const answers = require('./answers.cjs');
const blame = require('./blame.cjs');
const { perform } = require('./cases.cjs');
const { receive, request, send } = require('./channel.cjs');
const coverage = require('./coverage.cjs');
const { load, reload } = require('./modules.cjs');
const oracles = require('./oracles.cjs');
const watch = require('./watch.cjs');

/** @typedef {import('./cases.cjs').Call} Call */
/** @typedef {import('./coverage.cjs').Point} Point */
/** @typedef {{steps: any[], check?: any, [more: string]: unknown}} Execution */

const MOST_ITEMS = 100;
/** A batch ends early after this long, so that stakeout can decide whether to go on. */
const LONGEST_BATCH_MS = 90;
/** Limits on rerunning cases singly. Reading one case's coverage costs as much as running many. */
const [FIRST_RERUNS, CASES_TO_A_RERUN] = [300, 25];

/** @type {Execution} */
const UNLOADED = { steps: [{ stopped: 'its module cannot be loaded' }] };

const { oracle, traced, focus } = request;
const [edited, near] = [focus.edited, focus.near].map(coverage.pointsOn);
/** @type {Set<Point>} */
const reached = new Set();
const paths = new Set(['']);
const isCovered = traced === 'each' || traced === 'new';
let [executions, reruns] = [0, 0];
/** What the last call returned or threw. @type {unknown} */
let lastResult;
/** The regular expressions that the running case has used, if they are wanted. */
const patterns = new Map();
let isInTarget = false;
/** The regular expression that has not returned. @type {unknown} */
let running;

/** Every way to use a regular expression goes through `exec`, once that has been replaced. */
function tracePatterns() {
  const { exec } = RegExp.prototype;
  RegExp.prototype.exec = function (text) {
    const [key, flags] = [String(this), this.flags.replaceAll('y', '')];
    if (!isInTarget) return exec.call(this, text);
    patterns.set(key, (running = { text: this.source.toWellFormed(), flags }));
    const match = exec.call(this, text);
    running = undefined;
    return match;
  };
}

/** @param {any} error @param {Call} call @param {string} used */
function stepOf(error, call, used) {
  if (error instanceof watch.Waiting) return 'waited';
  if (error instanceof watch.Effect)
    return { stopped: 'it writes files, starts programs or uses the network, which was stopped' };
  if (/^Maximum call stack size/.test(error?.message)) {
    if (!blame.describe(error).file) return { stopped: 'the stack overflows outside the target' };
    return { failed: { kind: 'overflow', name: 'RangeError', used } };
  }
  if (blame.isDeliberate(error)) return 'refused';
  const failure = { ...blame.describe(error), ...blame.classify(error), used };
  // A change may have removed the method that is called on a result.
  const mayBeRemoved = !call.name.module && error instanceof TypeError;
  return failure.file || mayBeRemoved ? { failed: failure } : { stopped: failure.excuse };
}

/**
 * @param {Call[]} calls
 * @param {Execution & {used: string}} execution Gets each step as it ends.
 * @returns {Generator<Promise<unknown>, void, any>}
 */
function* steps(calls, execution) {
  let subject, result;
  for (const [at, call] of calls.entries()) {
    const isSubject = at === 0 && !calls[calls.length - 1].name.module;
    execution.used = 'plain';
    try {
      isInTarget = true;
      result = perform(call, subject);
      if (result instanceof Promise) {
        execution.used = 'await';
        result = yield result;
      } else if (!isSubject && typeof result?.next === 'function' && result[Symbol.iterator]) {
        execution.used = 'drain';
        for (let left = MOST_ITEMS; left > 0 && !result.next().done; left--);
      }
      if (isSubject) subject = result;
      [lastResult, isInTarget] = [result, false];
      execution.steps.push({ returned: execution.used });
    } catch (error) {
      [lastResult, isInTarget] = [error, false];
      execution.steps.push(stepOf(error, call, execution.used));
      if (at === 0 || error instanceof watch.Waiting) return;
    }
  }
  if (oracle.kind === 'none') return;
  try {
    execution.check = oracles.check(oracle, calls, execution.used === 'plain' ? result : undefined);
  } catch (error) {
    execution.check = { stopped: `the check ended in ${blame.nameOf(error)}` };
  }
}

/**
 * Runs a case with a time limit. V8's limit is wall-clock time, so a case that got too little CPU
 * time is retried with a longer one.
 * @param {Call[]} calls
 * @param {number} timeout In milliseconds.
 * @returns {Promise<Execution>}
 */
async function run(calls, timeout) {
  for (let [limit, tries] = [timeout * 1.2, 1]; ; tries++) {
    if (oracle.kind === 'state') await watch.withEffects(reload);
    const execution = { steps: /** @type {any[]} */ ([]), used: 'plain' };
    const before = watch.cpuMilliseconds();
    try {
      await watch.drive(steps(calls, execution), limit);
      return execution;
    } catch (error) {
      if (!(error instanceof watch.Overrun)) throw error;
    }
    const spent = watch.cpuMilliseconds() - before;
    const hangs = spent >= (tries > 1 ? timeout / 2 : timeout);
    if (hangs || tries === 3) {
      const step = hangs ? { failed: { kind: 'hang', used: execution.used } } : 'waited';
      if (execution.steps.length === calls.length) return { ...execution, check: step };
      execution.steps.push(step);
      return execution;
    }
    limit *= Math.min(4, (1.3 * timeout) / spent);
  }
}

/**
 * Runs a case, and adds what the request asks for and what the case did to the prototypes or the
 * canary.
 * @param {Call[]} calls
 * @param {number} timeout
 */
async function observe(calls, timeout) {
  const effectOf = oracles.watchEffects(calls);
  const [started, cpu] = [performance.now(), traced === 'time' ? watch.cpuMilliseconds() : 0];
  lastResult = running = undefined;
  patterns.clear();
  const execution = await run(calls, timeout);
  isInTarget = false;
  // The processor time includes other threads' and the clock's includes waiting, so take the less.
  if (traced === 'time')
    execution.seconds = Math.min(performance.now() - started, watch.cpuMilliseconds() - cpu) / 1000;
  if (traced === 'patterns')
    Object.assign(execution, { patterns: [...patterns.values()], running });
  const [kind, hasReturned] = [effectOf(lastResult), execution.steps.every((one) => one.returned)];
  if (traced === 'answer') return { ...execution, ...answerOf(hasReturned) };
  return kind && hasReturned ? { ...execution, check: { failed: { kind } } } : execution;
}

/** @param {boolean} hasReturned */
function answerOf(hasReturned) {
  try {
    if (hasReturned) return { answer: JSON.stringify(answers.plain(lastResult)) };
    return { error: String(lastResult).slice(0, 300).toWellFormed() };
  } catch {
    // Reading a result runs the target's code.
    return {};
  }
}

/** Reports the coverage of the case that has just run. @param {number} index */
function cover(index) {
  const points = coverage.take();
  const own = points.filter((point) => near.has(point));
  const path = own.map(([offset]) => offset).join();
  const [isNew, isNear] = [points.some((point) => !reached.has(point)), !paths.has(path)];
  for (const point of points) reached.add(point);
  paths.add(path);
  const isHit = isNear && own.some((point) => edited.has(point));
  send('covered', [
    index,
    { points: points.length, is_new: isNew, is_near: isNear, is_hit: isHit },
  ]);
}

/**
 * Reads the coverage of a whole batch, since V8's counts take longer to read than a case takes to
 * run. If it reached new code or code near a change, its cases are run again to see which did.
 * @param {Map<number, Call[]>} quick The cases that are worth running again, by their indexes.
 * @param {number} timeout
 */
async function coverBatch(quick, timeout) {
  const points = coverage.take();
  const isNear = points.some((point) => near.has(point));
  for (const [index, calls] of quick) {
    const mayRerun = isNear && reruns < FIRST_RERUNS + executions / CASES_TO_A_RERUN;
    if (!mayRerun && points.every((point) => reached.has(point))) break;
    send('rerun', index);
    await observe(calls, timeout);
    cover(index);
    reruns++;
  }
  for (const point of points) reached.add(point);
}

/** Loads the modules that `tree` names, and says whether all of them do load. @param {unknown} tree */
async function loads(tree) {
  try {
    // The code that runs as a module loads is no case's coverage.
    if ((await watch.withEffects(() => load(tree))) && isCovered) coverage.take();
    return true;
  } catch {
    return false;
  }
}

async function serve() {
  if (isCovered) coverage.start();
  if (traced === 'patterns') tracePatterns();
  watch.startGuard();
  watch.forbidEffects();
  for (let batch = receive(); batch; batch = receive()) {
    const areAllLoaded = await loads([batch.cases, oracle]);
    const [timeout, quick] = [batch.timeout * 1000, new Map()];
    const [started, cpu, known] = [Date.now(), watch.cpuMilliseconds(), reached.size];
    for (const [index, calls] of batch.cases.entries()) {
      const isLoaded = areAllLoaded || (await loads([calls, oracle]));
      const execution = isLoaded ? await observe(calls, timeout) : UNLOADED;
      send('ran', execution);
      executions++;
      if (traced === 'each') cover(index);
      const last = execution.check ?? execution.steps.at(-1);
      if (isLoaded && last !== 'waited' && last?.failed?.kind !== 'hang') quick.set(index, calls);
      if (Date.now() - started > LONGEST_BATCH_MS) break;
    }
    if (traced === 'new') await coverBatch(quick, timeout);
    const lines = reached.size > known ? coverage.lines(reached) : null;
    send('done', {
      cpu_seconds: (watch.cpuMilliseconds() - cpu) / 1000,
      edges: reached.size,
      lines,
    });
  }
}

module.exports = { serve };
