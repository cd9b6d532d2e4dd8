//! Follows imports from a project's files, to learn which packages and compilers they need.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

use super::layout::Layout;
use super::paths;
use super::versions::Requirement;
use crate::base::{files, text};
use crate::sandbox::MIB;

/// A comment, an import with its path as group 1, or a version pragma with its range as group 2.
static DIRECTIVE: LazyLock<Regex> = LazyLock::new(|| {
    text::pattern(
        r#"//.*|/\*(?s:.*?)\*/|\bimport\b[^;"']*["']([^"'\n]+\.sol)["']|\bpragma\s+solidity\b([^;]*);"#,
    )
});

/// The paths that a source imports.
pub fn imports(source: &str) -> impl Iterator<Item = &str> {
    DIRECTIVE.captures_iter(source).filter_map(|found| Some(found.get(1)?.as_str()))
}

/// A source in which each imported path is replaced by what `new_path` gives for it, if anything.
pub fn rewrite_imports(source: &str, new_path: impl Fn(&str) -> Option<String>) -> String {
    let paths: Vec<_> = DIRECTIVE.captures_iter(source).filter_map(|found| found.get(1)).collect();
    let mut rewritten = source.to_owned();
    for path in paths.iter().rev() {
        if let Some(new) = new_path(path.as_str()) {
            rewritten.replace_range(path.range(), &new);
        }
    }
    rewritten
}

/// Some files and all that they import, by their paths.
pub struct Graph(pub BTreeMap<String, Node>);

#[derive(Default)]
pub struct Node {
    pub text: String,
    pub pragmas: Vec<Requirement>,
    pub imports: Vec<Import>,
}

pub struct Import {
    pub importer: String,
    /// The path as the source has it.
    pub written: String,
    pub file: String,
    pub is_missing: bool,
}

impl Graph {
    pub fn new(root: &Path, layout: &Layout, starts: &[String]) -> Self {
        let (mut nodes, mut pending) = (BTreeMap::new(), starts.to_vec());
        let exists = |file: &String| !file.starts_with("../") && root.join(file).is_file();
        while let Some(importer) = pending.pop() {
            if nodes.contains_key(&importer) {
                continue;
            }
            let bytes = files::read_inside(root, &importer, 64 * MIB).unwrap_or_default();
            let text = String::from_utf8_lossy(&bytes).into_owned();
            let follow = |written: &str| {
                let named = layout.resolve(&importer, written);
                // Forge also looks in each library folder, and above the importing file.
                let folders = layout.libs.iter().map(String::as_str);
                let folders = folders.chain(paths::ancestors(paths::parent(&importer)));
                let folders = folders.filter(|_| !written.starts_with('.'));
                let others = folders.map(|folder| paths::join(folder, written));
                let found = std::iter::once(named.clone()).chain(others).find(exists);
                let (importer, written) = (importer.clone(), written.to_owned());
                Import {
                    importer,
                    written,
                    is_missing: found.is_none(),
                    file: found.unwrap_or(named),
                }
            };
            let imports: Vec<Import> = imports(&text).map(follow).collect();
            pending
                .extend(imports.iter().filter(|one| !one.is_missing).map(|one| one.file.clone()));
            let ranges = DIRECTIVE.captures_iter(&text).filter_map(|found| found.get(2));
            let pragmas = ranges.filter_map(|range| Requirement::parse(range.as_str())).collect();
            nodes.insert(importer, Node { text, pragmas, imports });
        }
        Self(nodes)
    }

    /// These files and all that they import, however indirectly.
    pub fn closure<'a>(&'a self, starts: &[String]) -> BTreeMap<&'a str, &'a Node> {
        let mut reached = BTreeMap::new();
        let mut pending: Vec<&str> = starts.iter().map(String::as_str).collect();
        while let Some(file) = pending.pop() {
            if let Some((file, node)) = self.0.get_key_value(file)
                && reached.insert(file.as_str(), node).is_none()
            {
                pending.extend(node.imports.iter().map(|import| &*import.file));
            }
        }
        reached
    }

    /// The imports of [`Self::closure`].
    pub fn imports_of<'a>(
        &'a self,
        starts: &[String],
    ) -> impl Iterator<Item = &'a Import> + use<'a> {
        self.closure(starts).into_values().flat_map(|node| &node.imports)
    }

    /// Those of `files` that are among `imported` or import one of them, however indirectly.
    pub fn importers(&self, files: &[String], imported: &BTreeSet<String>) -> BTreeSet<String> {
        let reaches = |file: &&String| {
            self.closure(std::slice::from_ref(file)).keys().any(|one| imported.contains(*one))
        };
        files.iter().filter(|_| !imported.is_empty()).filter(reaches).cloned().collect()
    }
}

#[test]
fn imports_are_found_in_each_form_but_not_in_comments() {
    let source =
        "import 'a/A.sol';\n// import \"b/B.sol\";\nimport {\n C,\n D\n} from \"@c/d/C.sol\";";
    assert_eq!(Vec::from_iter(imports(source)), ["a/A.sol", "@c/d/C.sol"]);
}
