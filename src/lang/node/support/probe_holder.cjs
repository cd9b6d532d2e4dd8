// Finds the variable that holds most of the heap, once a program has run out of memory.
// The heap is too large to walk, so the size of a collection is estimated from a few of its items.
'use strict';

const { Session } = require('node:inspector');
const { fileURLToPath } = require('node:url');
const { isOwn } = require('./fuzz/source_maps.cjs');
const { types } = require('node:util');

const ITEMS_SAMPLED = 16;
const MOST_FIELDS = 200;
const DEEPEST = 12;
const MOST_VISITS = 5000;
/** If less than this is held, the heap did not fill up: a single allocation was too large. */
const LEAST_HELD = 128 << 20;
const [WORD, HEADER] = [8, 24];
const COLLECTORS = ['from', 'map', 'flatMap'];
const HANDED = 'stakeoutHanded';

/**
 * A variable of a module, or `Class.field`. The name is empty for a local variable of a running
 * call.
 * @typedef {{file: string, name: string}} Holder
 * @typedef {{size: number, holder?: Holder}} Weight
 */

/** Inspects values through the debugger, which alone can see closures and private fields. */
class Inspector {
  session = new Session();
  /** @type {Map<string, string>} */
  files = new Map();
  /** @type {import('node:inspector').Debugger.CallFrame[]} */
  callFrames = [];

  constructor() {
    this.session.connect();
    this.session.on('Debugger.scriptParsed', ({ params: { scriptId, url } }) =>
      this.files.set(scriptId, url.startsWith('file:') ? fileURLToPath(url) : url),
    );
    // The probe has already paused the program, so a new session gets this event at once.
    this.session.on('Debugger.paused', ({ params }) => (this.callFrames = params.callFrames));
    this.ask('Debugger.enable');
  }

  /** @param {string} method @param {object} [given] @returns {any} */
  ask(method, given) {
    let answer;
    this.session.post(method, given, (_, result) => (answer = result));
    return answer ?? {};
  }

  /** @param {object} value */
  describe(value) {
    Object.assign(globalThis, { [HANDED]: value });
    const { objectId } = this.ask('Runtime.evaluate', { expression: HANDED }).result;
    const only = { ownProperties: true, nonIndexedPropertiesOnly: true };
    return this.ask('Runtime.getProperties', { objectId, ...only });
  }

  /** @param {{objectId?: string, value?: unknown} | undefined} remote @returns {any} */
  valueOf(remote) {
    if (!remote?.objectId) return remote?.value;
    const functionDeclaration = `function () { globalThis.${HANDED} = this; }`;
    this.ask('Runtime.callFunctionOn', { objectId: remote.objectId, functionDeclaration });
    return /** @type {any} */ (globalThis)[HANDED];
  }

  /** The file of a function, and the variables of each scope around it. @param {Function} value */
  closure(value) {
    const hidden = this.describe(value).internalProperties ?? [];
    /** @param {string} name */
    const get = (name) => hidden.find((/** @type {any} */ one) => one.name === name)?.value;
    const file = this.files.get(get('[[FunctionLocation]]')?.value.scriptId) ?? '';
    /** @returns {object[]} */
    const scopes = () =>
      Array.from(this.valueOf(get('[[Scopes]]')) ?? [])
        .filter((/** @type {any} */ scope) => scope.description !== 'Global')
        .map((/** @type {any} */ scope) => scope.object);
    return { file, scopes };
  }

  /** The scopes of each running function. @returns {{file: string, scope: object}[]} */
  running() {
    return this.callFrames.flatMap(({ location, scopeChain }) => {
      const file = this.files.get(location.scriptId) ?? '';
      const own = scopeChain.filter(({ type }) => type !== 'global');
      return own.map(({ object }) => ({ file, scope: this.valueOf(object) }));
    });
  }
}

/**
 * Some of a collection's items, evenly spaced.
 * @param {Iterable<unknown>} items
 * @param {number} count
 */
function sample(items, count) {
  const step = count > MOST_FIELDS ? Math.floor(count / ITEMS_SAMPLED) : 1;
  const length = Math.floor(count / step);
  if (Array.isArray(items))
    return Array.from({ length }, (_, at) => items[at * step + (step >> 1)]);
  const chosen = [];
  let at = 0;
  for (const item of items) if (at++ % step === step >> 1) chosen.push(item);
  return chosen;
}

class Heap {
  inspector = new Inspector();
  seen = new Set();
  visits = 0;
  /** @type {Map<Function, Holder | undefined>} */
  classes = new Map();
  /** The variables that the target's functions close over. @type {[Holder, unknown][]} */
  closed = [];

  /** @param {string} target */
  constructor(target) {
    this.isOwn = (/** @type {string} */ file) => isOwn(target, file);
  }

  /** @param {any} value @returns {Weight} */
  weigh(value, depth = 0) {
    if (typeof value === 'string') return { size: HEADER + value.length };
    const isSkipped = Object(value) !== value || types.isProxy(value) || value === globalThis;
    if (isSkipped || this.seen.has(value) || depth > DEEPEST) return { size: 0 };
    this.seen.add(value);
    if (ArrayBuffer.isView(value) || types.isAnyArrayBuffer(value)) {
      return { size: 4 * HEADER + value.byteLength };
    }
    if (this.visits++ > MOST_VISITS) return { size: HEADER };
    const holder = this.holderOf(value);
    const { parts, count, names = [] } = this.partsOf(value, Boolean(holder));
    const weights = parts.map((part) => this.weigh(part, depth + 1));
    const sampled = weights.reduce((sum, { size }) => sum + size, 0);
    const size = HEADER + count * (WORD + sampled / (parts.length || 1));
    // The holder is the innermost object of a target class that contains most of the size.
    const at = weights.findIndex((one) => one.size > size / 2);
    const field = holder && names[at] && { ...holder, name: `${holder.name}.${names[at]}` };
    return { size, holder: weights[at]?.holder ?? (field || holder) };
  }

  /**
   * @param {any} value
   * @param {boolean} isOfTarget
   * @returns {{parts: unknown[], count: number, names?: string[]}}
   */
  partsOf(value, isOfTarget) {
    if (Array.isArray(value)) return { parts: sample(value, value.length), count: value.length };
    if (types.isMap(value) || types.isSet(value)) {
      return { parts: sample(value, value.size), count: value.size };
    }
    if (typeof value === 'function') this.addClosure(value);
    const keys = Reflect.ownKeys(value);
    const fields = /** @type {PropertyKey[]} */ (sample(keys, keys.length));
    const parts = fields.map((key) => Object.getOwnPropertyDescriptor(value, key)?.value);
    if (keys.length > MOST_FIELDS) return { parts, count: keys.length };
    const hidden = (isOfTarget && this.inspector.describe(value).privateProperties) || [];
    parts.push(...hidden.map((/** @type {any} */ one) => this.inspector.valueOf(one.value)));
    const names = [...fields.map(String), ...hidden.map((/** @type {any} */ one) => one.name)];
    return { parts, count: parts.length, names };
  }

  /** @param {Function} value */
  addClosure(value) {
    const { file, scopes } = this.inspector.closure(value);
    for (const scope of this.isOwn(file) ? scopes() : []) {
      for (const [name, held] of Object.entries(scope)) this.closed.push([{ file, name }, held]);
    }
  }

  /** The target's class that a value is, or is an instance of, if any. @param {any} value */
  holderOf(value) {
    const kind = typeof value === 'function' ? value : Object.getPrototypeOf(value)?.constructor;
    if (typeof kind !== 'function') return undefined;
    if (!this.classes.has(kind)) {
      const { file } = this.inspector.closure(kind);
      this.classes.set(kind, this.isOwn(file) ? { file, name: kind.name } : undefined);
      if (kind !== value) this.addClosure(kind);
    }
    return this.classes.get(kind);
  }
}

/**
 * Finds the variable that holds most of the heap. Returns undefined if the stack locates the
 * failure better.
 * @param {string} target
 * @param {string} caller
 * @param {[string, string, ...unknown[]][]} stack
 */
function find(target, caller, stack) {
  const isCallers = (file = '') => file.startsWith(`${caller}/`);
  const heap = new Heap(target);
  /** @type {Map<string, Required<Weight>>} */
  const held = new Map();
  /** @param {Holder} owner @param {unknown} value */
  const add = (owner, value) => {
    heap.visits = 0;
    const { size, holder = owner } = heap.weigh(value);
    const key = `${holder.file}:${holder.name}`;
    held.set(key, { size: size + (held.get(key)?.size ?? 0), holder });
  };
  const addClosed = () => {
    for (let next; (next = heap.closed.pop());) add(...next);
  };
  // Weigh the target's variables first, so that memory shared with the caller counts as the
  // target's.
  for (const [file, loaded] of Object.entries(require.cache)) {
    if (heap.isOwn(file)) add({ file, name: 'exports' }, loaded?.exports);
  }
  const running = heap.inspector.running();
  const callers = running.filter(({ file }) => isCallers(file));
  for (const { file, scope } of [...running.filter(({ file }) => heap.isOwn(file)), ...callers]) {
    for (const [name, value] of Object.entries(scope)) {
      addClosed();
      if (name !== 'require' && name !== 'module') add({ file, name: '' }, value);
    }
  }
  addClosed();
  const [largest] = [...held.values()].sort((one, other) => other.size - one.size);
  if (!largest || largest.size < LEAST_HELD) {
    // An array that a built-in is still filling from the caller's callback is in no variable.
    const at = stack.findIndex(([file, name]) => !file && COLLECTORS.includes(name));
    const isCollecting = isCallers(stack[at - 1]?.[0]) && isCallers(stack[at + 1]?.[0]);
    return isCollecting ? { file: stack[at + 1][0], name: '' } : undefined;
  }
  return largest.holder.name || !heap.isOwn(largest.holder.file) ? largest.holder : undefined;
}

module.exports = { find };
