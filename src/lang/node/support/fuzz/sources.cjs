// Reads the target's source files for coverage points, module-level state and property tests.
'use strict';

const fs = require('node:fs');
const path = require('node:path');
const { engine, maps, ownFile, request } = require('./channel.cjs');
const { filesIn } = require('./source_maps.cjs');

const ts = engine('typescript');

const USES_ENGINE = /(from|require\()\s*['"](fast-check|@fast-check\/\w+)['"]/;
const OTHER_RUNNER = /['"](vitest|@jest\/globals|ava|tap|tape|@fast-check\/\w+)['"]|\bexpect\(/;

/** @param {any} node @param {(node: any, isInFunction: boolean) => void} visit */
function walk(node, visit, isInFunction = false) {
  visit(node, isInFunction);
  const isInner = isInFunction || ts.isFunctionLike(node);
  ts.forEachChild(node, (/** @type {any} */ child) => walk(child, visit, isInner));
}

/** @param {string} code @returns {string[]} */
function wordsOf(code) {
  return code.match(/(?<![.\w$])[\w$]+/g) ?? [];
}

class Source {
  /** @param {string} file */
  constructor(file) {
    this.path = `${request.root}/${file}`;
    const text = fs.readFileSync(this.path, 'utf8');
    this.tree = ts.createSourceFile(file, text, ts.ScriptTarget.Latest, true, ts.ScriptKind.JS);
    this.state = this.findState();
  }

  /**
   * Each statement and branch in a function. The rest run on import.
   * @returns {import('./coverage.cjs').Point[]}
   */
  points() {
    const { AmpersandAmpersandToken, BarBarToken, QuestionQuestionToken } = ts.SyntaxKind;
    const lazy = [AmpersandAmpersandToken, BarBarToken, QuestionQuestionToken];
    /** @type {Set<number>} */
    const offsets = new Set();
    walk(this.tree, (node, isInFunction) => {
      const { parent } = node;
      if (!isInFunction || ts.isBlock(node) || ts.isFunctionDeclaration(node)) return;
      const isBranch =
        [parent.body, parent.whenTrue, parent.whenFalse].includes(node) ||
        (parent.right === node && lazy.includes(parent.operatorToken?.kind));
      if (isBranch || ts.isStatement(node)) offsets.add(node.getStart());
    });
    return [...offsets]
      .sort((a, b) => a - b)
      .map((at) => {
        const { line, character } = this.tree.getLineAndCharacterOfPosition(at);
        const place = maps.find(this.path, line + 1, character + 1);
        const file = ownFile(place?.path ?? '');
        return place && file ? [at, place.line, file] : [at, 0];
      });
  }

  /**
   * Finds the top-level names that hold state (functions assign to them, or they start empty), and
   * the declarations that use those names.
   */
  findState() {
    const assigned = new Set();
    walk(this.tree, (node, isInFunction) => {
      const isAssignment =
        ts.isBinaryExpression(node) && /^[^=!<>]*=$/.test(node.operatorToken.getText());
      const isStep = node.operand && /^(\+\+|--)|(\+\+|--)$/.test(node.getText());
      if (isInFunction && (isAssignment || isStep)) assigned.add((node.left ?? node.operand).text);
    });
    /** @type {any[]} */
    const declared = this.tree.statements
      .flatMap((/** @type {any} */ one) => one.declarationList?.declarations ?? [one])
      .filter((/** @type {any} */ one) => one.name?.text);
    const isEmpty = /^(\[\]|\{\}|new (Map|Set)\(\)|Object\.create\(null\))$/;
    /** @param {any} one */
    const holdsState = (one) =>
      ts.isVariableDeclaration(one) &&
      (isEmpty.test(one.initializer?.getText()) ||
        (assigned.has(one.name.text) && !(one.parent.flags & ts.NodeFlags.Const)));
    const state = new Set(declared.filter(holdsState).map((one) => one.name.text));
    const words = declared.map((one) => wordsOf(one.getText()));
    for (let before = 0; before < state.size;) {
      before = state.size;
      const users = declared.filter((_, at) => words[at].some((word) => state.has(word)));
      for (const one of users) state.add(one.name.text);
    }
    return state;
  }

  /** @param {Function} member */
  usesState(member) {
    return wordsOf(String(member)).some((word) => this.state.has(word));
  }
}

/** The files of the package that is searched, by their paths from the target's root. */
function packageFiles() {
  const folder = path.relative(request.root, request.import_root);
  return filesIn(request.import_root).map((file) => path.join(folder, file));
}

/** The files that use fast-check, each with the reason if it cannot be run. */
function propertyTests() {
  return packageFiles().flatMap((file) => {
    if (!/\.[cm]?[jt]sx?$/.test(file)) return [];
    const text = fs.readFileSync(`${request.root}/${file}`, 'utf8');
    if (!USES_ENGINE.test(text) || !/\b(assert|prop)\(/.test(text)) return [];
    if (!/js$/.test(file)) return [{ file, why: 'it is a test that must be compiled first' }];
    const needsRunner = OTHER_RUNNER.test(text);
    return [
      { file, why: needsRunner ? 'it needs a test runner other than node:test or Mocha' : '' },
    ];
  });
}

module.exports = { Source, packageFiles, propertyTests, walk };
