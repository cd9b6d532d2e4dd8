//! `--include` and `--exclude`: the files of a target that are audited.

use anyhow::Result;
use ignore::gitignore::{Gitignore, GitignoreBuilder};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::base::error::bad_input;

/// Patterns as in a `.gitignore` at the target's root.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Scope {
    /// If there are any, only the files that they match are audited.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub include: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub exclude: Vec<String>,
}

pub struct ScopeMatcher {
    include: Gitignore,
    exclude: Gitignore,
}

impl Scope {
    pub fn is_everything(&self) -> bool {
        self.include.is_empty() && self.exclude.is_empty()
    }

    pub fn check(&self) -> Result<()> {
        compile(&self.include).and(compile(&self.exclude)).map(drop)
    }

    /// Patterns are checked before they are stored. If a stored list is faulty, it narrows nothing.
    pub fn matcher(&self) -> ScopeMatcher {
        let compile = |patterns| compile(patterns).unwrap_or_else(|_| Gitignore::empty());
        ScopeMatcher { include: compile(&self.include), exclude: compile(&self.exclude) }
    }
}

fn compile(patterns: &[String]) -> Result<Gitignore> {
    let mut builder = GitignoreBuilder::new(".");
    builder.allow_unclosed_class(false);
    for pattern in patterns {
        let line = pattern.trim().replace('\\', "/");
        // A shell completes a folder as `./name/`, which git would not match.
        let line = line.strip_prefix("./").map_or(line.clone(), |rest| format!("/{rest}"));
        builder.add_line(None, &line).map_err(|cause| {
            bad_input!("`{pattern}` is not a path or a pattern as in a .gitignore: {cause}")
        })?;
    }
    Ok(builder.build()?)
}

impl ScopeMatcher {
    /// Whether a file, given from the target's root, is audited.
    pub fn has(&self, file: &str) -> bool {
        (self.include.is_empty() || self.includes(file)) && !matches(&self.exclude, file)
    }

    /// Whether `--include` names a file, or a folder around it.
    pub fn includes(&self, file: &str) -> bool {
        matches(&self.include, file)
    }
}

fn matches(patterns: &Gitignore, file: &str) -> bool {
    // The matcher panics on an absolute path.
    patterns.matched_path_or_any_parents(file.trim_start_matches('/'), false).is_ignore()
}

#[test]
fn a_folder_can_be_typed_in_any_usual_way() {
    for pattern in
        ["libs/a", "libs/a/", "./libs/a/", "/libs/a", "libs\\a", " libs/a ", "libs/a/**", "a"]
    {
        let scope =
            Scope { include: vec![pattern.into()], exclude: vec!["*.gen.py".into()] }.matcher();
        let has = ["libs/a/x/m.py", "libs/ab/m.py", "libs/a/m.gen.py"].map(|file| scope.has(file));
        assert_eq!(has, [true, false, false], "{pattern}");
    }
    assert!(Scope { exclude: vec!["a[".into()], ..Scope::default() }.check().is_err());
}
