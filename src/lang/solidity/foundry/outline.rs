//! The definitions in a set of sources, from the compiler's syntax trees.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::path::Path;

use serde_json::Value;

use super::layout::Layout;
use crate::base::files;
use crate::record::Location;
use crate::sandbox::MIB;
use crate::toolchain::frame::Owner;

/// The fields by which a node names a declaration. `function` is that of a user-defined operator.
const REFERENCES: [&str; 3] = ["referencedDeclaration", "declaration", "function"];

/// The sources and definitions from one run of the compiler. Its ids mean nothing outside that run.
#[derive(Default)]
pub struct Outline {
    /// The sources, by the number that source maps use.
    pub sources: BTreeMap<usize, Source>,
    pub definitions: BTreeMap<u64, Definition>,
}

pub struct Source {
    /// The file's path from the repository's root.
    pub file: String,
    pub owner: Owner,
    pub text: String,
    /// The file that each import path resolves to.
    pub imports: BTreeMap<String, String>,
    line_starts: Vec<usize>,
    /// The ids of its definitions other than contracts, by the offset at which each starts.
    members: BTreeMap<usize, u64>,
}

/// A contract, or anything that is declared directly in a contract or a file.
pub struct Definition {
    pub id: u64,
    pub source: usize,
    pub span: Range<usize>,
    /// The id of the contract or library that contains this definition.
    pub parent: Option<u64>,
    /// The syntax tree. A contract's members have been removed from it, and are definitions of their own.
    pub node: Value,
}

/// The bytes that a node covers, and the number of its source.
pub(super) fn place_of(node: &Value) -> Option<(Range<usize>, usize)> {
    let mut numbers = node["src"].as_str()?.split(':').map(|number| number.parse::<usize>().ok());
    let (start, length, source) = (numbers.next()??, numbers.next()??, numbers.next()??);
    Some((start..start.checked_add(length)?, source))
}

fn take_members(node: &mut Value) -> Vec<Value> {
    match node.get_mut("nodes").map(Value::take) {
        Some(Value::Array(members)) => members,
        _ => Vec::new(),
    }
}

/// The items of a JSON list, or none.
pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// A node and every node below it.
pub fn descendants(node: &Value) -> impl Iterator<Item = &Value> {
    let mut pending = vec![node];
    std::iter::from_fn(move || {
        loop {
            match pending.pop()? {
                Value::Array(list) => pending.extend(list),
                object @ Value::Object(fields) => {
                    pending.extend(fields.values());
                    return Some(object);
                }
                _ => {}
            }
        }
    })
}

impl Outline {
    /// Adds the syntax tree of one of the files under `root`, unless it is there already.
    pub fn add(&mut self, root: &Path, mut tree: Value, layout: &Layout) {
        let Some((_, number)) = place_of(&tree) else { return };
        if self.sources.contains_key(&number) {
            return;
        }
        let file = tree["absolutePath"].as_str().unwrap_or_default().to_owned();
        let bytes = files::read_inside(root, &file, 64 * MIB).unwrap_or_default();
        // Forge gives the compiler Unix line endings, so the offsets refer to that text.
        let text = String::from_utf8_lossy(&bytes).replace("\r\n", "\n");
        let line_ends = text.match_indices('\n').map(|(at, _)| at + 1);
        let line_starts = std::iter::once(0).chain(line_ends).collect();
        let mut source = Source {
            owner: layout.owner_of(&file),
            file,
            text,
            line_starts,
            imports: BTreeMap::new(),
            members: BTreeMap::new(),
        };
        let mut pending: Vec<(Option<u64>, Value)> =
            take_members(&mut tree).into_iter().map(|node| (None, node)).collect();
        while let Some((parent, mut node)) = pending.pop() {
            let (Some(id), Some((span, _))) = (node["id"].as_u64(), place_of(&node)) else {
                continue;
            };
            if let Some((path, file)) = node["file"].as_str().zip(node["absolutePath"].as_str()) {
                source.imports.insert(path.to_owned(), file.to_owned());
                continue;
            } else if node["nodeType"] == "ContractDefinition" {
                pending.extend(take_members(&mut node).into_iter().map(|one| (Some(id), one)));
            } else {
                source.members.insert(span.start, id);
            }
            self.definitions.insert(id, Definition { id, source: number, span, parent, node });
        }
        self.sources.insert(number, source);
    }

    /// The function, modifier or variable that holds all of these bytes.
    pub fn member_at(&self, source: usize, span: &Range<usize>) -> Option<&Definition> {
        let (_, id) = self.sources.get(&source)?.members.range(..=span.start).next_back()?;
        self.definitions.get(id).filter(|member| span.end <= member.span.end)
    }

    pub fn source_of(&self, definition: &Definition) -> &Source {
        &self.sources[&definition.source]
    }

    /// The definition whose id is this JSON number.
    pub fn get(&self, id: &Value) -> Option<&Definition> {
        self.definitions.get(&id.as_u64()?)
    }

    /// The source text of a node.
    pub fn text(&self, node: &Value) -> &str {
        let text = |(span, source)| self.sources.get(&source)?.text.get::<Range<usize>>(span);
        place_of(node).and_then(text).unwrap_or_default()
    }

    /// The first and last line of a node.
    pub fn lines(&self, node: &Value) -> (u32, u32) {
        let lines = |(span, source): (Range<usize>, usize)| {
            let source = self.sources.get(&source)?;
            Some((source.line_at(span.start), source.line_at(span.end.saturating_sub(1))))
        };
        place_of(node).and_then(lines).unwrap_or_default()
    }

    /// Such as `Vault.share`, or the name alone for a free function.
    pub fn qualified_name(&self, definition: &Definition) -> String {
        match definition.parent.and_then(|id| self.definitions.get(&id)) {
            Some(contract) => format!("{}.{}", contract.name(), definition.name()),
            None => definition.name().to_owned(),
        }
    }

    /// A line of a definition.
    pub fn location(&self, definition: &Definition, line: u32) -> Location {
        let file = Some(self.source_of(definition).file.clone());
        Location { file, symbol: Some(self.qualified_name(definition)), line: Some(line) }
    }

    /// A definition's NatSpec comment. If it has none or uses `@inheritdoc`, those of the functions that it
    /// overrides are added.
    pub fn natspec(&self, definition: &Definition) -> String {
        let mut all = String::new();
        let mut next = Some(definition);
        while let Some(one) = next {
            let own = one.node["documentation"]["text"].as_str().unwrap_or_default();
            all += &format!("{own}\n\n");
            let inherits = own.is_empty() || own.contains("@inheritdoc");
            next = self.get(&one.node["baseFunctions"][0]).filter(|_| inherits);
        }
        all
    }
}

impl Source {
    /// The line at a byte offset, counting from 1.
    pub fn line_at(&self, offset: usize) -> u32 {
        self.line_starts.partition_point(|start| *start <= offset) as u32
    }

    pub fn line_text(&self, line: u32) -> &str {
        let start = self.line_starts.get((line as usize).wrapping_sub(1));
        start.and_then(|start| self.text[*start..].lines().next()).unwrap_or_default().trim()
    }
}

impl Definition {
    /// The definition's name. For a constructor, `fallback` or `receive`, it is that keyword.
    pub fn name(&self) -> &str {
        let name = self.node["name"].as_str().filter(|name| !name.is_empty());
        name.or(self.node["kind"].as_str()).unwrap_or_default()
    }

    /// Whether the definition has this `nodeType`.
    pub fn is(&self, node_type: &str) -> bool {
        self.node["nodeType"] == node_type
    }

    /// The ids of all the declarations that this definition refers to.
    pub fn references(&self) -> BTreeSet<u64> {
        let named = |node: &Value| REFERENCES.map(|field| node[field].as_u64());
        descendants(&self.node).flat_map(named).flatten().collect()
    }
}
