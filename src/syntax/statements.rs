//! Groups a tree's nodes into nested statements, and says which lines show that one ran.
//!
//! Here a statement is any part that may run separately from its parent, including a declaration, a block, a
//! branch and a function's body. Its "own" nodes are those in no nested statement: for an `if`, the header.

use super::language::{
    BLOCK, BRANCH, CHOICE, FUNCTION, IMPORT, MODULE, PREFIX, Roles, SILENT, STRING, TYPE, VARIABLE,
    WRAPPER, lists,
};
use super::tree::{Tree, hash};
use crate::record::LineSet;

/// The fields of a block that are not among its statements.
const HEADER_FIELDS: &str = "value condition name";
const BODY_FIELDS: &str = "body consequence alternative";
/// Line coverage does not report a line that has only these keywords.
const SILENT_WORDS: &str = "else try finally do loop unsafe unchecked assembly default async move";
const STRUCTURES: Roles = FUNCTION | TYPE | MODULE | BLOCK | BRANCH;

pub struct Statement {
    /// Its first node, which may be an attribute.
    pub start: usize,
    /// The node after its attributes.
    pub node: usize,
    /// The function, type or block that `node` wraps, or else `node`.
    pub main: usize,
    /// The roles of `main`.
    pub roles: Roles,
    /// The index of the enclosing statement. The first statement is the whole file, and is its own parent.
    pub parent: usize,
    pub children: Vec<usize>,
    pub own: Vec<usize>,
    /// A hash of the statement's own nodes, and of how they nest.
    pub own_hash: u64,
    /// A hash that also covers the nested statements.
    pub hash: u64,
    pub is_in_function: bool,
}

pub fn split(tree: &Tree) -> Vec<Statement> {
    let mut all: Vec<Statement> = Vec::new();
    let mut depths = vec![0; tree.nodes.len()];
    let mut current = 0;
    for (index, node) in tree.nodes.iter().enumerate() {
        depths[index] = depths[node.parent] + 1;
        while current > 0 && index >= tree.nodes[all[current].node].end {
            current = all[current].parent;
        }
        let is_taken = all
            .get(current)
            .is_some_and(|open| index <= open.node || (index <= open.main && node.end > open.main));
        if index == 0 || (!is_taken && starts_statement(tree, index)) {
            let (statement, inner) = (begin(tree, index, current, all.get(current)), all.len());
            if let Some(outer) = all.get_mut(current) {
                outer.children.push(inner);
                if !tree.has(node.parent, BLOCK) {
                    outer.own_hash = hash((outer.own_hash, node.field));
                }
            }
            all.push(statement);
            current = inner;
        }
        let open = &mut all[current];
        open.own.push(index);
        open.own_hash = hash((open.own_hash, node.hash, depths[index] - depths[open.start]));
    }
    for index in (0..all.len()).rev() {
        let inner: Vec<u64> = all[index].children.iter().map(|child| all[*child].hash).collect();
        all[index].hash = hash((all[index].own_hash, inner));
    }
    all
}

fn starts_statement(tree: &Tree, index: usize) -> bool {
    let (node, parent) = (&tree.nodes[index], tree.parent(index));
    let is_in_block = parent.roles & (BLOCK | CHOICE) != 0;
    let is_arm = node.field == "value" && parent.kind == "match_arm";
    // The blocks in a macro's arguments are not parsed, but may be branches.
    let is_macro_block = node.kind == "token_tree" && tree.text(index).starts_with('{');
    node.is_named
        && (node.roles & STRUCTURES != 0
            || (is_in_block && !lists(HEADER_FIELDS, node.field))
            || lists(BODY_FIELDS, node.field)
            || is_arm
            || is_macro_block)
}

fn begin(tree: &Tree, start: usize, parent: usize, outer: Option<&Statement>) -> Statement {
    let last = tree.parent(start).end;
    let mut node = start;
    while tree.has(node, PREFIX) && tree.nodes[node].end < last {
        node = tree.nodes[node].end;
    }
    let inmost = std::iter::successors(Some(node), |outer| wrapped(tree, *outer)).last();
    let main = inmost.filter(|inmost| tree.has(*inmost, STRUCTURES)).unwrap_or(node);
    let is_in_function = outer.is_some_and(|outer| {
        outer.roles & FUNCTION != 0
            || (outer.is_in_function && outer.roles & TYPE == 0)
            || (tree.nodes[node].kind == "token_tree" && ends_with_signature(tree, outer))
    });
    let mut roles = tree.nodes[main].roles;
    if roles & FUNCTION != 0 && !is_in_function && wraps_module(tree, main) {
        roles = BRANCH;
    }
    let (children, own) = (Vec::new(), Vec::new());
    Statement {
        start,
        node,
        main,
        roles,
        parent,
        children,
        own,
        own_hash: 0,
        hash: 0,
        is_in_function,
    }
}

/// Whether the tokens of a macro so far end with what may be a function's signature.
fn ends_with_signature(tree: &Tree, statement: &Statement) -> bool {
    const LONGEST_SIGNATURE: usize = 200;
    statement.own.iter().rev().take(LONGEST_SIGNATURE).any(|node| tree.nodes[*node].kind == "fn")
}

fn wrapped(tree: &Tree, outer: usize) -> Option<usize> {
    let named = || tree.children(outer).filter(|child| tree.nodes[*child].is_named);
    let last = tree.has(outer, WRAPPER).then(|| named().last())??;
    let alike = named().filter(|child| tree.nodes[*child].kind == tree.nodes[last].kind);
    (alike.count() == 1).then_some(last)
}

/// Whether a JavaScript function is invoked immediately, or is passed to a function that is.
fn wraps_module(tree: &Tree, function: usize) -> bool {
    let mut callee = function;
    while lists("parenthesized_expression member_expression", tree.parent(callee).kind) {
        callee = tree.nodes[callee].parent;
    }
    let around = tree.parent(callee);
    if around.kind != "arguments" {
        return around.kind == "call_expression" && tree.nodes[callee].field == "function";
    }
    let mut called = (around.parent + 1..function).skip_while(|node| {
        lists("parenthesized_expression member_expression (", tree.nodes[*node].kind)
    });
    tree.language.table.runs_on_load && called.next().is_some_and(|node| tree.has(node, FUNCTION))
}

impl Statement {
    pub fn is(&self, roles: Roles) -> bool {
        self.roles & roles != 0
    }

    pub fn first_line(&self, tree: &Tree) -> u32 {
        tree.nodes[self.start].first_line
    }

    pub fn last_line(&self, tree: &Tree) -> u32 {
        tree.nodes[self.node].last_line
    }

    pub fn tokens(&self, tree: &Tree) -> impl Iterator<Item = usize> {
        self.own.iter().copied().filter(|node| tree.nodes[*node].is_token)
    }

    pub fn has_token(&self, tree: &Tree, token: &str) -> bool {
        self.tokens(tree).any(|node| tree.nodes[node].kind == token)
    }

    /// The lines of its own tokens.
    pub fn lines(&self, tree: &Tree) -> LineSet {
        let nodes = self.tokens(tree).map(|node| &tree.nodes[node]);
        LineSet::of(nodes.map(|node| (node.first_line, node.last_line)).collect())
    }

    /// The statement's own lines that have more than brackets and keywords such as `else`.
    pub fn code_lines(&self, tree: &Tree) -> LineSet {
        let is_code = |node: &usize| {
            let text = tree.text(*node);
            tree.has(*node, STRING)
                || (text.contains(char::is_alphanumeric) && !lists(SILENT_WORDS, text))
        };
        let lines = self.tokens(tree).filter(is_code).map(|node| tree.nodes[node].first_line);
        LineSet::of(lines.map(|line| (line, line)).collect())
    }

    /// Whether line coverage never reports its own lines when it runs.
    pub fn is_silent(&self, tree: &Tree) -> bool {
        let is_variable = self.own.iter().any(|node| tree.has(*node, VARIABLE));
        self.is(SILENT | FUNCTION | TYPE | MODULE)
            || (self.is(IMPORT) && !tree.language.table.runs_on_load)
            || (is_variable && !self.has_token(tree, "="))
            || self.code_lines(tree).is_empty()
    }
}
