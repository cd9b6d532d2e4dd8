// Runs a case, and says how it ended.
'use strict';

const { isDeepStrictEqual } = require('node:util');
const blame = require('./blame.cjs');
const { build, callWith, copied, label, largeNumbers, perform } = require('./cases.cjs');
const { announce, request, send } = require('./channel.cjs');
const coverage = require('./coverage.cjs');
const { load, reload } = require('./modules.cjs');
const { Effect, Overrun, Waiting, drive, forbidEffects, startGuard } = require('./watch.cjs');

/** @typedef {import('./cases.cjs').Call} Call */
/**
 * @typedef {object} Outcome
 * @property {Call[]} calls Those that were made, without any that were refused and passed over.
 * @property {string[]} uses What was done with each call's result.
 * @property {{what: string, why: string}[]} refusals
 * @property {boolean} [deliberate] Whether the target itself refused the last of those, on purpose.
 * @property {{calls: Call[], failure: Record<string, any>}[]} passedOver The errors that it went on
 *   after.
 * @property {Record<string, any>} [failure]
 */

const MOST_ITEMS = 100;
const IDS = 8;
const SHORTEST_ID = 16;
const SIZE = 'the time or memory is what the caller asks for, so large numbers were left out';
const WAITS = 'it waits';
const { oracle } = request;

/** @param {Outcome} outcome @param {string} why */
function refuse(outcome, why) {
  const call = outcome.calls.pop();
  outcome.uses.length = outcome.calls.length;
  outcome.refusals.push({ what: call ? label(call) : '', why });
}

/** @param {any} error @param {Outcome} outcome */
function judge(error, outcome) {
  const called = label(outcome.calls[outcome.calls.length - 1]);
  if (error instanceof Waiting) return refuse(outcome, WAITS);
  if (error instanceof Effect) {
    return refuse(
      outcome,
      'it writes files, starts programs or uses the network, which was stopped',
    );
  }
  if (/^Maximum call stack size/.test(error?.message)) {
    outcome.failure = { kind: 'overflow', name: 'RangeError', function: called };
    return undefined;
  }
  outcome.deliberate = blame.isDeliberate(error);
  if (outcome.deliberate) return refuse(outcome, blame.REFUSES);
  const excuse = blame.excuse(error, outcome.calls);
  const failure = { ...blame.describe(error), excuse };
  // Under `--diff` the comparison with the base revision decides, so an excused error is a failure
  // too. So is an error in calling a result's method, which the change may have removed.
  const isMethod = !outcome.calls[outcome.calls.length - 1].name.module;
  const isCompared = request.compares && (failure.file || (isMethod && error instanceof TypeError));
  if (excuse && !isCompared) return refuse(outcome, excuse);
  if (!failure.file) failure.function = called;
  if (request.mode === 'focus') {
    outcome.passedOver.push({ calls: [...outcome.calls], failure });
    return refuse(outcome, '');
  }
  outcome.failure = failure;
  return undefined;
}

/**
 * @param {Call[]} calls
 * @param {Outcome} outcome
 * @returns {Generator<Promise<unknown>, void, any>}
 */
function* steps(calls, outcome) {
  let subject, result;
  for (const [at, call] of calls.entries()) {
    const last = outcome.calls.push(call) - 1;
    const isSubject = at === 0 && !calls[calls.length - 1].name.module;
    outcome.uses.push('plain');
    try {
      result = perform(call, subject);
      if (result instanceof Promise) {
        outcome.uses[last] = 'await';
        result = yield result;
      } else if (!isSubject && typeof result?.next === 'function' && result[Symbol.iterator]) {
        outcome.uses[last] = 'drain';
        for (let left = MOST_ITEMS; left > 0 && !result.next().done; left--);
      }
      if (isSubject) subject = result;
    } catch (error) {
      judge(error, outcome);
    }
    const refusal = outcome.refusals.at(-1);
    const isOver = refusal && (request.mode === 'replay' || refusal.why === WAITS);
    if (outcome.failure || outcome.calls.length === 0 || isOver) return;
  }
  try {
    const why = oracle.kind === 'round_trip' ? roundTrip(outcome, result) : distinct(outcome);
    if (why) outcome.refusals.push({ what: '', why });
  } catch (error) {
    outcome.refusals.push({ what: '', why: `the check ended in ${blame.nameOf(error)}` });
  }
}

/** @param {unknown} value */
function comparable(value) {
  return value instanceof Uint8Array ? Buffer.from(value) : value;
}

/**
 * Checks that the value survives encoding and decoding. Returns the reason if the check is
 * inconclusive.
 * @param {Outcome} outcome
 * @param {any} encoded
 */
function roundTrip(outcome, encoded) {
  const [call] = outcome.calls;
  const value = build(call.arguments[0].value);
  const isData = typeof encoded === 'string' || encoded instanceof Uint8Array;
  if (!isData || encoded.length === 0 || outcome.uses[0] !== 'plain')
    return 'it gives no text or bytes to decode';
  const failure = { kind: 'round_trip', function: label(call) };
  let decoded;
  try {
    decoded = comparable(callWith(oracle.of, encoded));
  } catch {
    outcome.failure = failure;
    return undefined;
  }
  if (isDeepStrictEqual(decoded, value)) return undefined;
  if (typeof decoded !== typeof value || Buffer.isBuffer(decoded) !== Buffer.isBuffer(value)) {
    return 'the value comes back as another type';
  }
  if (
    encoded !== value &&
    isDeepStrictEqual(comparable(callWith(call.name, decoded)), comparable(encoded))
  ) {
    return 'the value comes back in a form that encodes the same';
  }
  outcome.failure = failure;
  return undefined;
}

/** @param {Outcome} outcome */
function distinct(outcome) {
  for (const name of oracle.of ?? []) {
    const ids = Array.from({ length: IDS }, () => callWith(name));
    if (!ids.every((id) => typeof id === 'string' && id.length >= SHORTEST_ID))
      return 'it gives no ids';
    if (new Set(ids).size < IDS) outcome.failure = { kind: 'repeats', function: label({ name }) };
  }
  return undefined;
}

/**
 * Runs a case with a time limit. V8's limit is wall-clock time, so a case that got too little CPU
 * time is retried with a longer one.
 * @param {Call[]} calls
 */
async function attempt(calls) {
  const patience = request.patience * 1000;
  for (let [limit, tries] = [patience * 1.2, 1]; ; tries++) {
    if (oracle.kind === 'state') await reload();
    /** @type {Outcome} */
    const outcome = { calls: [], uses: [], refusals: [], passedOver: [] };
    const before = process.cpuUsage();
    try {
      await drive(steps(calls, outcome), limit);
      return outcome;
    } catch (error) {
      if (!(error instanceof Overrun)) throw error;
    }
    const { user, system } = process.cpuUsage(before);
    const used = (user + system) / 1000;
    if (outcome.calls.length > 0 && used >= (tries > 1 ? patience / 2 : patience)) {
      outcome.failure = { kind: 'hang', function: label(outcome.calls[outcome.calls.length - 1]) };
      return outcome;
    }
    if (tries === 3) {
      refuse(outcome, WAITS);
      return outcome;
    }
    limit *= Math.min(4, (1.3 * patience) / used);
  }
}

/**
 * Whether the failure is just the cost of a large number that the caller passed. It is not if the
 * case also fails with small numbers, or fails only with infinity.
 * @param {Call[]} calls
 */
async function isAskedFor(calls) {
  const failsWith = async (/** @type {(number: string) => string} */ change) => {
    const changed = copied(calls);
    for (const one of largeNumbers(changed)) one.of = change(one.of);
    return Boolean((await attempt(changed)).failure);
  };
  const large = largeNumbers(calls);
  if (large.length === 0 || (await failsWith(() => '2'))) return false;
  const isFinite = large.some((one) => !one.of.includes('inf'));
  return isFinite || failsWith((number) => number.replace('inf', '1e15'));
}

/** @param {Call[]} calls */
async function run(calls) {
  announce(calls);
  const outcome = await attempt(calls);
  if (['hang', 'overflow'].includes(outcome.failure?.kind) && (await isAskedFor(outcome.calls))) {
    refuse(outcome, SIZE);
    outcome.failure = undefined;
  }
  return outcome;
}

/** @param {Record<string, any> | undefined} failure */
function cause(failure) {
  const keys = ['kind', 'name', 'file', 'function', 'text'];
  return JSON.stringify(keys.map((key) => failure?.[key] || null));
}

/** @param {unknown} named Holds the names of all that will be called. */
async function prepare(named) {
  if (request.traces) coverage.start();
  await load([named, oracle]);
  forbidEffects();
  if (request.traces) coverage.take();
}

/**
 * Replays the requested cases, and stops after the first that fails in the same way as `wanted`.
 */
async function serve() {
  if (request.compares) startGuard();
  await prepare(request.cases);
  for (const calls of request.cases) {
    const { failure, uses, refusals, deliberate = false } = await run(calls);
    const refused = refusals.length > 0;
    send('replayed', {
      failure,
      uses,
      refused,
      deliberate,
      reach: request.traces ? coverage.take().length : 0,
    });
    if (request.wanted && !refused && cause(failure) === cause(request.wanted)) return;
  }
}

module.exports = { SIZE, WAITS, cause, prepare, run, serve };
