//! The names that imports and exports bind, and what those stand for.

use super::definitions::unquoted;
use super::language::{IMPORT, STRING, lists};
use super::statements::Statement;
use super::tree::Tree;
use crate::lang;

/// The prefix of the name given to a JavaScript default export. Its spaces keep it apart from identifiers.
const DEFAULT: &str = "default of ";

/// The module name for a path: `codec` for `./lib/codec.js`.
pub fn module_name(path: &str) -> &str {
    let file = path.rsplit('/').next().unwrap_or_default();
    let stem = file.rsplit_once('.').map_or(file, |(stem, _)| stem);
    if stem.trim_matches('.').is_empty() { "index" } else { stem }
}

/// The names by which a file may be imported.
pub fn module_names(path: &str) -> impl Iterator<Item = &str> {
    let own = module_name(path);
    let folder = path.rsplit('/').nth(1).filter(|_| lang::any_lists(|one| one.folder_module, own));
    [own].into_iter().chain(folder)
}

/// A name that stands for all that a module defines.
pub fn whole_module(name: &str) -> String {
    format!("all of {name}")
}

pub fn default_export_of(specifier: &str) -> String {
    format!("{DEFAULT}{}", module_name(specifier))
}

/// The names of a file's default export. In `./a.b`, `.b` may or may not be an extension.
pub fn default_exports(path: &str) -> Vec<String> {
    let names = module_names(path).flat_map(|name| [name, module_name(name)]);
    let mut names: Vec<String> = names.map(|name| format!("{DEFAULT}{name}")).collect();
    names.dedup();
    names
}

pub fn is_default_export(name: &str) -> bool {
    name.starts_with(DEFAULT)
}

pub fn is_import(tree: &Tree, statement: &Statement) -> bool {
    let marks = |node: &usize| tree.has(*node, IMPORT) || tree.nodes[*node].field == "source";
    statement.is(IMPORT) || (is_export(tree, statement) && statement.own.iter().any(marks))
}

fn is_export(tree: &Tree, statement: &Statement) -> bool {
    tree.nodes[statement.node].kind == "export_statement"
}

/// `export default`, or TypeScript's `export =`.
pub fn exports_default(tree: &Tree, statement: &Statement) -> bool {
    is_export(tree, statement)
        && tree.children(statement.node).any(|child| lists("default =", tree.nodes[child].kind))
}

/// Whether a string is the argument of `require` or of `import()`.
pub fn is_required(tree: &Tree, string: usize) -> bool {
    let arguments = tree.parent(string);
    arguments.kind == "arguments" && lists("require import", tree.text(arguments.parent + 1))
}

/// The names that an import binds, and each alias with the name that it stands for.
pub fn bindings(
    path: &str,
    tree: &Tree,
    import: &Statement,
) -> (Vec<String>, Vec<(String, String)>) {
    let tokens: Vec<usize> = import.tokens(tree).filter(|node| *node > import.node).collect();
    let source = tokens.iter().find(|node| tree.has(**node, STRING));
    let default = source.map(|node| default_export_of(unquoted(tree.text(*node))));
    let text = |at: Option<usize>| at.and_then(|at| tokens.get(at)).map(|node| tree.text(*node));
    let (mut names, mut aliases, mut path_end) = (Vec::new(), Vec::new(), 0);
    for (at, &node) in tokens.iter().enumerate() {
        let from = if at == 0 { import.node } else { tokens[at - 1] + 1 };
        for outer in tree.nodes[from..=node].iter() {
            if lists("path module_name", outer.field) {
                path_end = path_end.max(outer.end);
            }
        }
        let name = tree.text(node);
        let is_name = tree.is_identifier(node) || name == "default";
        if !is_name || node < path_end || text(Some(at + 1)) == Some("as") {
            continue;
        }
        let is_renamed = text(at.checked_sub(1)) == Some("as");
        let original = if is_renamed { text(at.checked_sub(2)).unwrap_or(name) } else { name };
        let is_default = matches!(original, "default" | "*")
            || lists("import_clause import_require_clause", tree.parent(node).kind);
        let original = default.clone().filter(|_| is_default).unwrap_or(original.to_owned());
        let locals = if name == "default" { default_exports(path) } else { vec![name.to_owned()] };
        for local in locals {
            aliases.extend((local != original).then(|| (local.clone(), original.clone())));
            names.push(local);
        }
    }
    (names, aliases)
}
