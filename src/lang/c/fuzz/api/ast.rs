//! Reads the functions and types of the public headers from clang's syntax tree.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use serde::de::{Deserialize, Deserializer, IgnoredAny, MapAccess, Visitor};
use serde_json::Value;

use super::types::{Base, Record, Type, Types};
use crate::base::text;
use crate::lang::c::build::Layout;
use crate::lang::c::build::tool::string;
use crate::lang::c::paths;
use crate::syntax::lists;

/// The kinds of node whose children are read. Those of the others, such as function bodies, are skipped.
const READ: &str = "TranslationUnitDecl NamespaceDecl LinkageSpecDecl RecordDecl CXXRecordDecl EnumDecl \
    TypedefDecl FunctionDecl CXXMethodDecl CXXConstructorDecl";

#[derive(Default)]
pub struct Node {
    fields: Value,
    inner: Vec<Node>,
}

#[derive(Clone, Debug, Default)]
pub struct Function {
    pub name: String,
    /// The namespaces and classes around it, each followed by `::`.
    pub scope: String,
    pub kind: Kind,
    pub symbol: String,
    pub written_return: String,
    pub returns: Type,
    pub parameters: Vec<Parameter>,
    pub is_variadic: bool,
    pub has_body: bool,
    pub docs: String,
    pub file: PathBuf,
    pub line: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Kind {
    /// A function or a static method.
    #[default]
    Free,
    Method,
    Constructor,
    Template,
}

#[derive(Clone, Debug, Default)]
pub struct Parameter {
    pub name: String,
    pub written: String,
    pub ty: Type,
    pub has_default: bool,
    /// Whether it is declared as an array, whose length the type no longer shows.
    pub is_array: bool,
}

struct Reader<'a> {
    layout: &'a Layout,
    types: Types,
    functions: Vec<Function>,
    /// The file of the last location. The dump names a file only where it changes.
    file: PathBuf,
    sources: HashMap<PathBuf, Vec<u8>>,
    /// The last struct or enum that had no name, which the next typedef may name.
    unnamed: Base,
}

impl<'de> Deserialize<'de> for Node {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for Node {
    type Value = Self;

    fn expecting(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("a node of a syntax tree")
    }

    fn visit_map<M: MapAccess<'de>>(mut self, mut map: M) -> Result<Self, M::Error> {
        while let Some(key) = map.next_key::<String>()? {
            match key.as_str() {
                "inner" if lists(READ, self.kind()) => self.inner = map.next_value()?,
                "inner" => drop(map.next_value::<IgnoredAny>()?),
                _ => self.fields[key] = map.next_value()?,
            }
        }
        Ok(self)
    }
}

impl Node {
    fn kind(&self) -> &str {
        string(&self.fields["kind"])
    }

    fn name(&self) -> &str {
        string(&self.fields["name"])
    }

    fn written_type(&self) -> &str {
        string(&self.fields["type"]["qualType"])
    }

    fn is(&self, flag: &str) -> bool {
        self.fields[flag] == true
    }

    /// The node's text. A comment's goes on to the end of its line.
    fn text(&self, source: &[u8]) -> String {
        let [start, end] = ["begin", "end"].map(|side| offset(&self.fields["range"][side]));
        let rest = source.get(end..).unwrap_or_default();
        let more = match self.kind() {
            "FullComment" => rest.iter().take_while(|byte| **byte != b'\n').count(),
            _ => 0,
        };
        String::from_utf8_lossy(source.get(start..end + more).unwrap_or_default()).into_owned()
    }
}

fn offset(place: &Value) -> usize {
    place.get("expansionLoc").unwrap_or(place)["offset"].as_u64().unwrap_or_default() as usize
}

/// The public functions that the project's headers declare, each once.
pub fn read(tree: &Node, layout: &Layout) -> Vec<Function> {
    let (types, functions, file, sources, unnamed) = Default::default();
    let mut reader = Reader { layout, types, functions, file, sources, unnamed };
    reader.visit(tree, "", true);
    let Reader { types, mut functions, .. } = reader;
    // A record may be completed after a function has named it.
    for function in &mut functions {
        function.returns = types.resolve(&function.written_return, &function.scope);
        for parameter in &mut function.parameters {
            parameter.ty = types.resolve(&parameter.written, &function.scope);
        }
    }
    functions
}

impl Reader<'_> {
    fn follow(&mut self, place: &Value) {
        for place in [&place["spellingLoc"], &place["expansionLoc"], place] {
            if let Some(file) = place["file"].as_str() {
                self.file = paths::resolve(Path::new(""), file);
            }
        }
    }

    fn visit(&mut self, node: &Node, scope: &str, is_public: bool) {
        self.follow(&node.fields["loc"]);
        let file = self.file.clone();
        ["begin", "end"].iter().for_each(|side| self.follow(&node.fields["range"][side]));

        let (name, kind) = (node.name(), node.kind());
        let is_scope = lists("NamespaceDecl CXXRecordDecl", kind) && !name.is_empty();
        let inner_scope = if is_scope { format!("{scope}{name}::") } else { scope.to_owned() };
        let mut is_open = node.fields["tagUsed"] != "class";
        for child in &node.inner {
            if child.kind() == "AccessSpecDecl" {
                is_open = child.fields["access"] == "public";
            }
            self.visit(child, &inner_scope, is_public && is_open);
        }
        match kind {
            _ if node.is("isImplicit") => {}
            "RecordDecl" | "CXXRecordDecl" | "EnumDecl" => self.add_tag(node, scope),
            "TypedefDecl" | "TypeAliasDecl" => self.add_typedef(node, scope),
            "FunctionDecl"
            | "CXXMethodDecl"
            | "CXXConstructorDecl"
            | "FunctionTemplateDecl"
            | "ClassTemplateDecl"
                if is_public && self.layout.headers.visible.contains(&file) =>
            {
                self.add_function(node, scope, file)
            }
            _ => {}
        }
    }

    fn add_tag(&mut self, node: &Node, scope: &str) {
        let (tag, data) = (format!("{scope}{}", node.name()), &node.fields["definitionData"]);
        let base = if node.kind() == "EnumDecl" {
            let is_scoped = node.fields.get("scopedEnumTag").is_some();
            let prefix = if is_scoped { format!("{tag}::") } else { scope.to_owned() };
            let values = node.inner.iter().filter(|one| one.kind() == "EnumConstantDecl");
            Base::Enum(values.map(|one| format!("{prefix}{}", one.name())).collect())
        } else {
            let constructor = &data["defaultCtor"];
            Base::Record(Record {
                tag: tag.clone(),
                is_complete: node.is("completeDefinition"),
                has_constructor: constructor["exists"] == true
                    && constructor["trivial"] != true
                    && data["isAbstract"] != true,
            })
        };
        if node.name().is_empty() {
            self.unnamed = base;
        } else if !node.inner.is_empty() || !self.types.tags.contains_key(&tag) {
            self.types.tags.insert(tag, base);
        }
    }

    fn add_typedef(&mut self, node: &Node, scope: &str) {
        let name = format!("{scope}{}", node.name());
        if node.inner.first().is_some_and(|ty| ty.fields["ownedTagDecl"]["name"] == "") {
            let base = match self.unnamed.clone() {
                Base::Record(record) => Base::Record(Record { tag: name.clone(), ..record }),
                base => base,
            };
            self.types.tags.insert(name, base);
        } else {
            self.types.typedefs.insert(name, node.written_type().to_owned());
        }
    }

    fn add_function(&mut self, node: &Node, scope: &str, file: PathBuf) {
        let has_body = node.inner.iter().any(|one| lists("CompoundStmt CXXTryStmt", one.kind()));
        let symbol = string(&node.fields["mangledName"]);
        if node.fields.get("previousDecl").is_some() {
            let earlier = self.functions.iter_mut().filter(|one| one.symbol == symbol);
            if earlier.map(|one| one.has_body |= has_body).count() > 0
                || node.kind() != "FunctionDecl"
            {
                return;
            }
        }
        if node.is("explicitlyDeleted") || node.name().starts_with("operator") {
            return;
        }
        let read = || paths::read(&self.layout.root, &file);
        let source = self.sources.entry(file.clone()).or_insert_with(read);
        let children = |kind: &'static str| node.inner.iter().filter(move |one| one.kind() == kind);
        let parameter = |one: &Node| Parameter {
            name: one.name().to_owned(),
            written: one.written_type().to_owned(),
            ty: Type::default(),
            has_default: one.fields.get("init").is_some(),
            is_array: one.text(source).contains('[')
                || (one.written_type().ends_with('*')
                    && one.fields["type"]["desugaredQualType"] == one.written_type()),
        };
        let before = source.get(..offset(&node.fields["loc"])).unwrap_or_default();
        let returns = node.written_type().split('(').next().unwrap_or_default();
        self.functions.push(Function {
            name: node.name().to_owned(),
            scope: scope.to_owned(),
            kind: match node.kind() {
                "CXXMethodDecl" if node.fields["storageClass"] != "static" => Kind::Method,
                "CXXConstructorDecl" => Kind::Constructor,
                "FunctionTemplateDecl" | "ClassTemplateDecl" => Kind::Template,
                _ => Kind::Free,
            },
            symbol: symbol.to_owned(),
            written_return: returns.trim().to_owned(),
            returns: Type::default(),
            parameters: children("ParmVarDecl").map(parameter).collect(),
            is_variadic: node.is("variadic"),
            has_body,
            docs: children("FullComment").map(|one| one.text(source)).collect(),
            line: text::line_at(&String::from_utf8_lossy(before), before.len()) as u32,
            file,
        });
    }
}
