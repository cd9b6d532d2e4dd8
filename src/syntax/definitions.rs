//! A file's definitions, with the names that each binds and refers to.
//!
//! Names are not resolved, so all definitions with the same name are treated as one.

use std::collections::BTreeSet;

use super::imports;
use super::language::{
    BINDER, BLOCK, BRANCH, FUNCTION, IMPORT, MODULE, STRING, TYPE, WRAPPER, lists,
};
use super::statements::Statement;
use super::tree::Tree;
use crate::base::text::identifiers;
use crate::record::LineSet;

/// Identifiers in an assignment's target that are not the name being defined.
const NOT_NAMES: &str = "module exports prototype self this cls _";
const NAME_FIELDS: &str = "name left declarator property key";
/// A string longer than this is taken to be prose, and not a name or a path.
const LONGEST_STRING: usize = 300;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Kind {
    Function,
    /// A class, struct, trait, impl or contract.
    Type,
    /// A namespace within a file.
    Module,
    /// A constant, variable, field, macro or type alias.
    Value,
    Import,
    /// All of a file that has no grammar, or does not parse.
    File,
    /// Anything else outside a function.
    #[default]
    Statement,
}

#[derive(Clone, Debug, Default)]
pub struct Definition {
    pub kind: Kind,
    /// The names by which other code uses the definition. The first, if any, is the one to show.
    pub names: Vec<String>,
    /// The type of a method that is defined outside that type's body.
    pub receiver: Option<String>,
    /// The index of the enclosing definition.
    pub parent: Option<usize>,
    /// Whether it runs implicitly when its type is used, like a constructor, an operator or a field's value.
    pub is_implicit: bool,
    /// Whether a base class or `getattr` could call it without its name being in the source.
    pub may_be_looked_up: bool,
    /// The first line, counting decorators and attributes but not documentation.
    pub first_line: u32,
    pub last_line: u32,
    /// The line of its name or first keyword.
    pub line: u32,
    /// The lines of a function's statements.
    pub body: LineSet,
    /// The names that it uses, except those in nested definitions.
    pub references: BTreeSet<String>,
    /// Its short string literals, without their quotes.
    pub strings: Vec<String>,
    /// For an import: each new name, and the name that it stands for.
    pub aliases: Vec<(String, String)>,
}

impl Definition {
    pub fn name(&self) -> Option<&str> {
        self.names.first().map(String::as_str).filter(|name| !imports::is_default_export(name))
    }

    /// A file that could not be parsed, as one definition that binds and uses every word in it.
    pub fn whole_file(source: &str) -> Self {
        let references: BTreeSet<String> = identifiers(source).map(String::from).collect();
        let quoted = source.split(['"', '\'']).filter(|text| text.len() <= LONGEST_STRING);
        Self {
            kind: Kind::File,
            names: references.iter().cloned().collect(),
            references,
            strings: quoted.map(String::from).collect(),
            first_line: 1,
            line: 1,
            last_line: source.lines().count().max(1) as u32,
            ..Self::default()
        }
    }
}

/// The definitions, and for each statement the innermost one that holds it.
pub fn find(path: &str, tree: &Tree, all: &[Statement]) -> (Vec<Definition>, Vec<Option<usize>>) {
    let mut found: Vec<Definition> = Vec::new();
    let mut holders: Vec<Option<usize>> = vec![None; all.len()];
    for (index, statement) in all.iter().enumerate().skip(1) {
        holders[index] = holders[statement.parent];
        let mut name_nodes = BTreeSet::new();
        if let Some(mut definition) = define(path, tree, statement, &mut name_nodes) {
            definition.parent = holders[index];
            definition.body = body_lines(tree, all, statement);
            holders[index] = Some(found.len());
            found.push(definition);
        }
        if let Some(holder) = holders[index] {
            let used = statement.tokens(tree).filter(|node| !name_nodes.contains(node));
            used.for_each(|node| note_use(tree, statement, node, &mut found[holder]));
        }
    }
    name_statements(&mut found);
    if tree.language.table.runs_on_load {
        let has_getattr = found.iter().any(|one| one.references.contains("getattr"));
        for index in 0..found.len() {
            let has_base =
                found[index].parent.is_some_and(|outer| !found[outer].references.is_empty());
            found[index].may_be_looked_up = has_getattr || has_base;
        }
    }
    (found, holders)
}

fn define(
    path: &str,
    tree: &Tree,
    statement: &Statement,
    name_nodes: &mut BTreeSet<usize>,
) -> Option<Definition> {
    let mut definition = Definition {
        first_line: statement.first_line(tree),
        last_line: statement.last_line(tree),
        line: tree.nodes[statement.main].first_line,
        ..Definition::default()
    };
    let is_declaration = !statement.is_in_function
        && !statement.is(BRANCH)
        && (tree.has(tree.nodes[statement.node].parent, BLOCK)
            || tree.nodes[statement.node].kind.ends_with("_statement"))
        && (!statement.is(BLOCK) || tree.nodes[statement.main].kind.starts_with("preproc"));
    if statement.is(FUNCTION | TYPE) {
        definition.kind = if statement.is(TYPE) { Kind::Type } else { Kind::Function };
        name_structure(path, tree, statement, &mut definition, name_nodes);
        if statement.is_in_function && definition.names.is_empty() && !statement.is(TYPE) {
            return None;
        }
    } else if !is_declaration {
        return None;
    } else if statement.is(MODULE) {
        definition.kind = Kind::Module;
    } else if imports::is_import(tree, statement) {
        definition.kind = Kind::Import;
        (definition.names, definition.aliases) = imports::bindings(path, tree, statement);
    } else {
        let binders = statement.own.iter().filter(|node| tree.has(**node, BINDER));
        let targets = binders.flat_map(|binder| tree.children(*binder));
        for target in targets.filter(|child| lists(NAME_FIELDS, tree.nodes[*child].field)) {
            definition.names.extend(bound_names(path, tree, &bound(tree, target)));
            name_nodes.insert(target);
        }
        definition.is_implicit = true;
    }
    if imports::exports_default(tree, statement) && definition.kind != Kind::Import {
        definition.names.extend(imports::default_exports(path));
    }
    if definition.kind == Kind::Statement && !definition.names.is_empty() {
        definition.kind = Kind::Value;
    }
    Some(definition)
}

/// The identifiers in the target of a declaration or an assignment.
pub fn bound(tree: &Tree, mut target: usize) -> Vec<usize> {
    while tree.nodes[target].kind.ends_with("_declarator") {
        let last = || tree.children(target).filter(|child| tree.nodes[*child].is_named).last();
        let Some(inner) = tree.child(target, "declarator").or_else(last) else { break };
        target = inner;
    }
    if tree.nodes[target].kind.starts_with("subscript") || tree.nodes[target].kind == "array_access"
    {
        target += 1;
    }
    if tree.has(target, STRING) { vec![target] } else { tree.identifiers(target).collect() }
}

/// The names that an assignment's target binds, last first: `parse`, then `Frame`, for `Frame.prototype.parse`.
fn bound_names(path: &str, tree: &Tree, identifiers: &[usize]) -> Vec<String> {
    let texts = || identifiers.iter().rev().map(|node| unquoted(tree.text(*node)));
    let mut names: Vec<String> =
        texts().filter(|name| !lists(NOT_NAMES, name)).map(String::from).collect();
    if texts().any(|name| name == "exports")
        && texts().all(|name| lists("module exports default", name))
    {
        names = imports::default_exports(path);
    }
    names
}

/// Gives a function or a type its own name, and the names of whatever it is assigned to.
fn name_structure(
    path: &str,
    tree: &Tree,
    statement: &Statement,
    definition: &mut Definition,
    name_nodes: &mut BTreeSet<usize>,
) {
    let (main, kind) = (statement.main, tree.nodes[statement.main].kind);
    let outward = |node: &usize| Some(tree.nodes[*node].parent).filter(|up| tree.has(*up, WRAPPER));
    for node in std::iter::successors(Some(main), outward) {
        let Some(target) = tree.child(node, NAME_FIELDS).filter(|_| kind != "lambda_expression")
        else {
            continue;
        };
        let identifiers = bound(tree, target);
        let mut names = bound_names(path, tree, &identifiers);
        if names.len() > 1 && !imports::is_default_export(&names[0]) {
            definition.receiver = names.drain(1..).next();
        }
        definition.names.extend(names);
        name_nodes.extend(identifiers.last());
    }
    let types_in = |field: &str| {
        let inner = tree.child(main, field).into_iter().flat_map(|child| tree.identifiers(child));
        inner.filter(|node| tree.nodes[*node].kind == "type_identifier").map(|node| tree.text(node))
    };
    match kind {
        "constructor_definition" | "fallback_receive_definition" => {
            definition.names.push(tree.text(main + 1).to_owned());
        }
        "method_declaration" => definition.receiver = types_in("receiver").next().map(String::from),
        "impl_item" => {
            let generic: Vec<&str> = types_in("type_parameters").collect();
            let named = types_in("type").chain(types_in("trait").skip(1));
            definition.names.extend(named.filter(|name| !generic.contains(name)).map(String::from));
            if definition.names.is_empty() {
                definition.names.extend(types_in("trait").map(String::from));
            }
        }
        _ => {}
    }
    let around = tree.parent(main).parent;
    let takes_self = || statement.own.iter().any(|node| tree.nodes[*node].kind == "self");
    let makes_self = || {
        let own = tree.child(around, "type").into_iter().flat_map(|node| tree.identifiers(node));
        let own: Vec<&str> = own.take(1).map(|node| tree.text(node)).chain(["Self"]).collect();
        !takes_self() && types_in("return_type").any(|name| own.contains(&name))
    };
    let is_implicit_in_rust = tree.nodes[around].kind == "impl_item"
        && (tree.child(around, "trait").is_some() || makes_self());
    definition.is_implicit = is_implicit_in_rust
        || definition.names.first().is_none_or(|name| lists(tree.language.table.implicit, name));
}

/// The lines from a function's first statement to its last, less those of its signature if that leaves any.
pub fn body_lines(tree: &Tree, all: &[Statement], function: &Statement) -> LineSet {
    let mut parts = function.children.iter().map(|child| &all[*child]);
    let body = parts.find(|part| tree.nodes[part.node].field == "body");
    let Some(body) = body.filter(|_| function.is(FUNCTION)) else { return LineSet::default() };
    let (first, last) = match (body.children.first(), body.children.last()) {
        _ if !body.is(BLOCK) => (body, body),
        (Some(first), Some(last)) => (&all[*first], &all[*last]),
        _ => return LineSet::default(),
    };
    let (first, last) = (first.first_line(tree), last.last_line(tree));
    let header = function.tokens(tree).filter(|node| *node < body.start).last();
    let after = header.map_or(0, |node| tree.nodes[node].last_line + 1);
    LineSet::of(vec![(if after <= last { first.max(after) } else { first }, last)])
}

pub fn unquoted(literal: &str) -> &str {
    let quotes = ['"', '\'', '`'];
    let inner = literal.find(quotes).map_or(literal, |start| &literal[start..]);
    inner.trim_end_matches('#').trim_matches(quotes)
}

fn note_use(tree: &Tree, statement: &Statement, node: usize, holder: &mut Definition) {
    let (text, kind) = (tree.text(node), tree.nodes[node].kind);
    let mut refer = |name: &str| {
        if !holder.references.contains(name) {
            holder.references.insert(name.to_owned());
        }
    };
    if tree.is_identifier(node) {
        refer(text);
        // A macro may define functions.
        if tree.nodes[node - 1].kind == "fn" && tree.parent(node).kind == "token_tree" {
            holder.names.push(text.to_owned());
        }
    } else if kind == "preproc_arg" {
        identifiers(text).for_each(refer);
    } else if kind == "comment" {
        holder.strings.extend(text.split_whitespace().map(String::from));
    } else if tree.has(node, STRING) {
        let text = unquoted(text);
        // A format string may name a constant, and `getattr` takes a name as a string.
        text.split('{').skip(1).filter_map(|rest| identifiers(rest).next()).for_each(&mut refer);
        if statement.is_in_function && identifiers(text).next() == Some(text) {
            refer(text);
        }
        if imports::is_required(tree, node) {
            refer(&imports::default_export_of(text));
            refer(imports::module_name(text));
        } else if statement.is(IMPORT) || tree.nodes[node].field == "source" {
            refer(imports::module_name(text));
        }
        if text.len() <= LONGEST_STRING {
            holder.strings.push(text.to_owned());
        }
    }
}

/// Gives each top-level statement the names of the file's values and types that it uses, since it
/// may alter them.
fn name_statements(found: &mut [Definition]) {
    let state = found.iter().filter(|one| matches!(one.kind, Kind::Value | Kind::Type));
    let state: BTreeSet<String> = state.flat_map(|one| one.names.clone()).collect();
    for one in found.iter_mut().filter(|one| one.kind == Kind::Statement) {
        one.names.extend(one.references.iter().filter(|name| state.contains(*name)).cloned());
    }
}
