// Reads the calls that tests and docs make of the target, with the arguments that they spell out.
'use strict';

const { numberNode } = require('./cases.cjs');
const { catalogue, engine, request } = require('./channel.cjs');

const ts = engine('typescript');

/** @typedef {import('./cases.cjs').Call} Call */
/** @typedef {import('./cases.cjs').Name} Name */
/** @typedef {import('./cases.cjs').Node} Node */

const MOST_VALUES = 60;
const MOST_ITEMS = 40;
const LONGEST_SOURCE = 200;
const LONGEST_TEXT = 2000;
const LONGEST_HISTORY = 8;
/** Globals that a copied expression may use, since they are harmless. */
const PURE =
  /^(undefined|NaN|Infinity|Array|BigInt|Boolean|Buffer|Date|JSON|Map|Math|Number|Object|Promise|RegExp|Set|String|Symbol|URL|URLSearchParams|WeakMap|\w*Error|\w+\d+Array|ArrayBuffer|console|parseInt|parseFloat)$/;

/** @type {{name: Name, how: string}[]} */
const callables = [
  ...catalogue.functions,
  ...catalogue.classes.map((/** @type {any} */ one) => one.makers[0]),
];

/** Normalises a name or path, so that `camelCase` matches `camel-case.js`. @param {string} name */
function stem(name) {
  const last = name.replace(/(\/index)?(\.[cm]?[jt]s)?\/?$/, '').replace(/.*\//, '');
  return last.replace(/\W|_/g, '').toLowerCase();
}

/**
 * Zips columns into rows, so that values from one row of a test table stay together.
 * @param {Node[][]} columns
 */
function rows(columns) {
  if (columns.some((column) => column.length === 0)) return [];
  const length = Math.max(1, ...columns.map((column) => column.length));
  return Array.from({ length }, (_, at) => columns.map((column) => column[at % column.length]));
}

/** @param {Node[]} values @returns {Node[]} */
function itemsOf(values) {
  return values.flatMap((one) => (one.kind === 'list' ? one.of : [])).slice(0, MOST_VALUES);
}

/** @param {Node[]} values @param {string | number} key @returns {Node[]} */
function partOf(values, key) {
  const field = (/** @type {any[]} */ all) => all.find((one) => one.name === key)?.value;
  return values.flatMap(
    ({ kind, of }) => (kind === 'record' ? field(of) : kind === 'list' ? of[key] : undefined) ?? [],
  );
}

/**
 * Whether an expression is plain JavaScript that uses only its own variables and harmless globals.
 * @param {any} whole
 */
function isClosed(whole) {
  const [own, used] = [new Set(), new Set()];
  /** @param {any} node @returns {boolean} Whether it cannot stand alone. */
  const visit = (node) => {
    const { parent } = node;
    if (ts.isIdentifier(node) && parent.name === node && !parent.objectAssignmentInitializer) {
      const isUse = ts.isShorthandPropertyAssignment(parent);
      if (!ts.isPropertyAccessExpression(parent)) (isUse ? used : own).add(node.text);
    } else if (ts.isIdentifier(node)) used.add(node.text);
    return ts.isTypeNode(node) || Boolean(ts.forEachChild(node, visit));
  };
  return !visit(whole) && [...used].every((name) => own.has(name) || PURE.test(name));
}

/**
 * Whether the source is a valid expression. Examples in docs may elide parts with `...`.
 * @param {string} source
 */
function parses(source) {
  try {
    return Boolean(new Function(`return (${source})`));
  } catch {
    return false;
  }
}

/**
 * Reads one file from top to bottom, and evaluates each expression to a list of possible values.
 */
class Reader {
  /**
   * Maps each imported name to its module, followed by its path in that module.
   * @type {Map<string, string[]>}
   */
  imports = new Map();
  /** @type {Map<string, Node[]>} */
  variables = new Map();
  /** @type {Map<string, Call[]>} */
  histories = new Map();
  /** @type {Call[][]} */
  found = [];

  /**
   * Resolves a dotted name to its module (empty if unknown), followed by its path in that module.
   * @param {any} node
   * @returns {string[] | undefined}
   */
  dotted(node) {
    if (ts.isPropertyAccessExpression(node))
      return this.dotted(node.expression)?.concat(node.name.text);
    if (ts.isCallExpression(node) && node.expression.text === 'require')
      return [node.arguments[0]?.text ?? ''];
    if (!ts.isIdentifier(node) || this.variables.has(node.text)) return undefined;
    return this.imports.get(node.text) ?? ['', node.text];
  }

  /** @param {any} node */
  ownCallable(node) {
    const [from, ...path] = this.dotted(node) ?? [];
    const isForeign = from && !from.startsWith('.') && !from.startsWith(request.package);
    if (from === undefined || isForeign || (!from && path[0] in globalThis)) return undefined;
    // A module's only export goes by the name of its variable, its file or its package.
    const words = path.length > 0 ? path.slice(-1) : [node.text ?? '', from, request.package];
    for (const word of words) {
      const isNamed = (/** @type {{name: Name}} */ { name }) => {
        const last = name.path.filter((part) => part !== 'default').at(-1);
        return last && path.length > 0 ? last === word : stem(last ?? name.module) === stem(word);
      };
      const named = callables.filter(isNamed);
      const best = named.find(({ name }) => name.module === from) ?? named[0];
      if (best) return best;
    }
    return undefined;
  }

  /**
   * Reads a call's arguments. One that cannot be read is left out, or discards the whole call if
   * `isWhole` is set.
   * @param {{name: Name, how: string}} callee
   * @param {any} node
   * @param {boolean} isWhole
   * @returns {Call[]}
   */
  calls({ name, how }, node, isWhole) {
    const read = [...(node.arguments ?? [])]
      .slice(0, MOST_ITEMS)
      .map((one, position) => ({ position, values: this.values(one) }))
      .filter(({ values }) => isWhole || values.length > 0);
    return rows(read.map(({ values }) => values)).map((row) => ({
      ...{ name, how, declared: false },
      arguments: row.map((value, at) => {
        return { name: '', position: read[at].position, optional: false, value };
      }),
    }));
  }

  /** @param {any} node @returns {Node[]} */
  values(node) {
    if (ts.isParenthesizedExpression(node) || ts.isAsExpression(node) || ts.isAwaitExpression(node))
      return this.values(node.expression);
    const source = node.getText();
    if (this.variables.has(source)) return this.variables.get(source) ?? [];
    if (ts.isStringLiteralLike(node)) {
      const isUsable = node.text.length < LONGEST_TEXT && node.text.isWellFormed();
      return isUsable ? [{ kind: 'text', of: node.text }] : [];
    }
    if (/^-?\.?\d[\w.]*$/.test(source) && !Number.isNaN(Number(source)))
      return [numberNode(Number(source))];
    if (source === 'true' || source === 'false') return [{ kind: 'flag', of: source === 'true' }];
    if (source === 'null') return [{ kind: 'null' }];
    if (ts.isArrayLiteralExpression(node)) {
      /** @type {Node[][]} */
      const items = node.elements.slice(0, MOST_VALUES).map(this.values, this);
      return rows(items.filter((one) => one.length > 0)).map((of) => ({ kind: 'list', of }));
    }
    if (ts.isObjectLiteralExpression(node)) return this.records(node);
    if (ts.isPropertyAccessExpression(node) || ts.isElementAccessExpression(node)) {
      const parts = partOf(
        this.values(node.expression),
        (node.name ?? node.argumentExpression).text,
      );
      if (parts.length > 0) return parts;
    }
    const callee = ts.isCallOrNewExpression(node) && this.ownCallable(node.expression);
    if (callee) return this.calls(callee, node, true).map((of) => ({ kind: 'call', of }));
    const isUsable = source.length <= LONGEST_SOURCE && isClosed(node) && parses(source);
    return isUsable ? [{ kind: 'source', of: source }] : [];
  }

  /** @param {any} node @returns {Node[]} */
  records(node) {
    const read = [...node.properties]
      .filter((one) => one.name?.text !== undefined && !ts.isMethodDeclaration(one))
      .slice(0, MOST_ITEMS)
      .map((one) => ({ name: one.name.text, values: this.values(one.initializer ?? one.name) }))
      .filter(({ values }) => values.length > 0);
    return rows(read.map(({ values }) => values)).map((row) => ({
      kind: 'record',
      of: row.map((value, at) => ({ name: read[at].name, position: null, optional: true, value })),
    }));
  }

  /**
   * The call sequences that produce a node. A method chain is treated as calls on one object.
   * @param {any} node
   * @returns {Call[][]}
   */
  cases(node) {
    if (!ts.isCallOrNewExpression(node)) {
      const history = this.histories.get(node.getText())?.slice(-LONGEST_HISTORY) ?? [];
      const made = this.values(node).filter(({ kind }) => kind === 'call');
      return made.map(({ of }) => [of, ...history]);
    }
    const callee = node.expression;
    const isMethod = ts.isPropertyAccessExpression(callee);
    const own = this.ownCallable(callee);
    if (own) return this.calls(own, node, false).map((call) => [call]);
    if (ts.isNewExpression(node) || (isMethod && /^[_#]/.test(callee.name.text))) return [];
    const before = this.cases(isMethod ? callee.expression : callee);
    const name = { module: '', path: isMethod ? [callee.name.text] : [] };
    const calls = this.calls({ name, how: 'call' }, node, false);
    return Array.from({ length: Math.max(before.length, calls.length) }, (_, at) => [
      ...(before[at % before.length] ?? []),
      calls[at % calls.length],
    ]);
  }

  /** @param {any} target @param {Node[]} values @param {string[]} [imported] */
  bind(target, values, imported) {
    if (ts.isObjectBindingPattern(target) || ts.isArrayBindingPattern(target)) {
      for (const [at, part] of target.elements.entries()) {
        const key = ts.isArrayBindingPattern(target) ? at : (part.propertyName ?? part.name).text;
        if (part.name) this.bind(part.name, partOf(values, key), imported?.concat(key));
      }
    } else if (imported) {
      this.imports.set(target.getText(), imported);
      this.variables.delete(target.getText());
    } else {
      this.variables.set(target.getText(), values);
      this.histories.delete(target.getText());
    }
  }

  /** @param {any} node */
  visitImport({ importClause, moduleSpecifier: { text: from } }) {
    const { name, namedBindings } = importClause ?? {};
    for (const whole of [name, namedBindings?.name].filter(Boolean)) this.bind(whole, [], [from]);
    for (const one of namedBindings?.elements ?? [])
      this.bind(one.name, [], [from, (one.propertyName ?? one.name).text]);
  }

  /** @param {any} node */
  visitCall(node) {
    const callee = node.expression;
    const parameters = [...(node.arguments ?? [])].find(ts.isFunctionLike)?.parameters ?? [];
    if (parameters[0] && /^(forEach|map)$/.test(callee.name?.text)) {
      this.bind(parameters[0].name, itemsOf(this.values(callee.expression)));
    } else if (callee.expression?.name?.text === 'each' && callee.arguments?.[0]) {
      const table = itemsOf(this.values(callee.arguments[0]));
      for (const [at, { name }] of parameters.entries())
        this.bind(name, table[0]?.kind === 'list' ? partOf(table, at) : table);
    }
    ts.forEachChild(node, (/** @type {any} */ child) => this.visit(child));
    const cases = this.cases(node);
    this.found.push(...cases);
    if (cases[0]?.length > 1 && callee.expression) {
      const owner = callee.expression.getText();
      this.histories.set(owner, [...(this.histories.get(owner) ?? []), ...cases[0].slice(-1)]);
    }
  }

  /** @param {any} node @returns {void} */
  visit(node) {
    if (ts.isImportDeclaration(node)) return this.visitImport(node);
    if (ts.isCallOrNewExpression(node)) return this.visitCall(node);
    const declared = ts.isForOfStatement(node) && node.initializer.declarations?.[0];
    if (declared) this.bind(declared.name, itemsOf(this.values(node.expression)));
    ts.forEachChild(node, (/** @type {any} */ child) => this.visit(child));
    const isAssignment = node.operatorToken?.kind === ts.SyntaxKind.EqualsToken;
    const given = isAssignment ? node.right : ts.isVariableDeclaration(node) && node.initializer;
    if (!given) return undefined;
    const dotted = this.dotted(given);
    return this.bind(node.left ?? node.name, this.values(given), dotted?.[0] ? dotted : undefined);
  }
}

module.exports = { Reader };
