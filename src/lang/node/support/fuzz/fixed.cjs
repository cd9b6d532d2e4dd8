// Stands in for the test runner and for fast-check, so that one property runs on fixed values.
'use strict';

/** @typedef {(context?: any) => unknown} Body */
/** @typedef {{title: string, before: Body[], after: Body[]}} Group */

/** @type {{title: string, body: Body, groups: Group[]}[]} */
const tests = [];
/** @type {Group[]} */
const groups = [{ title: '', before: [], after: [] }];
const skip = () => {};
const runner = {
  /** @param {string} title @param {any[]} rest */
  describe(title, ...rest) {
    groups.push({ title, before: [], after: [] });
    rest.at(-1).call({ timeout: skip });
    groups.pop();
  },
  /** @param {string} title @param {any[]} rest */
  it(title, ...rest) {
    const whole = [...groups.map((group) => group.title), title].join(' ').trim();
    tests.push({ title: whole, body: rest.at(-1), groups: [...groups] });
  },
  before: (/** @type {Body} */ hook) => groups[groups.length - 1].before.push(hook),
  after: (/** @type {Body} */ hook) => groups[groups.length - 1].after.push(hook),
};
const { describe, it, before, after } = runner;
const names = {
  describe,
  suite: describe,
  it,
  test: it,
  before,
  beforeEach: before,
  after,
  afterEach: after,
};

/**
 * Installs the stand-ins for the test runner and fast-check as `globalThis.standIns`.
 * @param {object} fc
 */
function install(fc) {
  Object.assign(describe, { skip, only: describe });
  Object.assign(it, { skip, todo: skip, only: it }, names);
  Object.assign(globalThis, names, { standIns: { fc, runner: it } });
}

/** @param {(typeof tests)[0]} test */
async function run(test) {
  const context = { timeout: skip, diagnostic: skip };
  for (const hook of test.groups.flatMap((group) => group.before)) await hook.call(context);
  await test.body.call(context, context);
  for (const hook of test.groups.flatMap((group) => group.after)) await hook.call(context);
}

/** @param {unknown} result */
function check(result) {
  if (result === false) throw new Error('the property returned false');
}

/**
 * Gives `values` to the property that is the `ordinal`th of the test `title`, counting from 0.
 * @param {() => Promise<unknown>} load
 * @param {string} title
 * @param {number} ordinal
 * @param {() => unknown[]} values
 */
async function replay(load, title, ordinal, values) {
  let [current, count] = ['', 0];
  /** @type {any} */
  const inert = new Proxy(class {}, { get: (_, key) => (key === 'then' ? undefined : anything) });
  /** @type {any} */
  const anything = new Proxy(() => inert, { get: (_, key) => inert[key] });
  const property = (/** @type {Body[]} */ ...parts) => ({ predicate: parts.at(-1) });
  /** @type {Record<string | symbol, unknown>} */
  const own = {
    property,
    asyncProperty: property,
    pre: (/** @type {boolean} */ holds) => holds || process.exit(0),
    assert(/** @type {any} */ { predicate }) {
      if (current !== title || count++ !== ordinal) return undefined;
      const result = predicate(...values());
      return result instanceof Promise ? result.then(check) : check(result);
    },
  };
  install(new Proxy(own, { get: (_, key) => own[key] ?? anything }));
  await load();
  current = title;
  for (const test of tests.filter((one) => one.title === title).slice(0, 1)) await run(test);
}

module.exports = { check, install, replay, run, tests };
