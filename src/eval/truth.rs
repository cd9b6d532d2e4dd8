//! The truth file: one known bug a row.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::Result;
use regex::Regex;
use serde_json::Value;

use crate::base::error::bad_input;
use crate::base::{files, text};
use crate::known::rows::{self, Columns, Fields, plain};
use crate::lang;
use crate::record::{Location, Pin};
use crate::syntax::lists;
use crate::target::Source;

const LARGEST_FILE: u64 = 8 << 20;
const MOST_BUGS: usize = 1000;

// The column names accepted for each field, in order of preference.
const ID: &[&str] = &["id", "advisory", "cve", "reference", "name"];
const TITLE: &[&str] = &["title", "summary", "invariant", "bug"];
const PACKAGE: &[&str] = &["package", "crate"];
const BUGGY: &[&str] = &["buggy", "buggyversion", "version"];
const FIXED: &[&str] = &["fixed", "fixedin", "fixedversion"];
const PATCH: &[&str] = &["fix", "patch"];
const DEDUP: &[&str] = &["dedup", "dedupkey"];
const OTHERS: &[&str] =
    &["ecosystem", "rev", "pattern", "location", "file", "path", "line", "symbol", "function"];

const COLUMNS: Columns = Columns {
    is_naming: |name| [ID, TITLE, PACKAGE].concat().contains(&plain(name).as_str()),
    is_known: |name| {
        [ID, TITLE, PACKAGE, BUGGY, FIXED, PATCH, DEDUP, OTHERS]
            .concat()
            .contains(&plain(name).as_str())
    },
    wanted: "an `id` or `title`",
};

pub struct Bug {
    pub id: String,
    pub title: String,
    package: Option<String>,
    buggy: Option<String>,
    pub fix: Option<Fix>,
    pub place: Location,
    /// What the failure prints.
    pub pattern: Option<Regex>,
    pub dedup: Option<String>,
}

pub enum Fix {
    /// A version of the target that has the fix.
    Target(Source),
    Patch(Vec<u8>),
}

impl Bug {
    /// Whether the pinned target has this bug. A bug that names no package is taken to be in every target.
    pub fn is_in(&self, pin: &Pin) -> bool {
        let Some(package) = &self.package else { return true };
        pin.version_of(package)
            .is_some_and(|version| self.buggy.as_ref().is_none_or(|buggy| buggy == version))
    }
}

pub fn read_truth(path: &Path) -> Result<Vec<Bug>> {
    let name = path.display().to_string();
    let source = text::decode(&files::read_input(path, LARGEST_FILE)?, &name)?;
    let folder = path.parent().unwrap_or(Path::new(""));
    let (mut bugs, mut ids) = (Vec::new(), BTreeSet::new());
    let read = rows::read(&source, &COLUMNS, &mut |entry| {
        let bug = read_bug(entry, folder)?;
        if !ids.insert(bug.id.clone()) {
            return Err(format!("`{}` names two bugs; give each an `id` of its own", bug.id));
        }
        if ids.len() > MOST_BUGS {
            return Err(format!("this is over the limit of {MOST_BUGS} bugs; split the file"));
        }
        bugs.push(bug);
        Ok(())
    });
    read.map_err(|(line, why)| bad_input!("{name}:{line}: {why}"))?;
    if bugs.is_empty() {
        return Err(bad_input!(
            "{name} lists no bug; give each a row with an `id` and its `fixed` target"
        ));
    }
    Ok(bugs)
}

fn read_bug(entry: &Value, folder: &Path) -> Result<Bug, String> {
    let fields = Fields::of(entry)?;
    let (title, package) = (fields.text(TITLE), fields.text(PACKAGE));
    let id = fields.text(ID).or(package.clone()).or(title.clone());
    let pattern = fields.text(&["pattern"]).map(|pattern| Regex::new(&pattern)).transpose();
    let bug = Bug {
        id: text::one_line(&id.ok_or("it has no `id` or `title`; give one")?, 200),
        title: text::one_line(&title.unwrap_or_default(), 500),
        fix: read_fix(&fields, folder).map_err(|cause| format!("{cause:#}"))?,
        package,
        buggy: fields.text(BUGGY),
        place: fields.location()?.unwrap_or_default(),
        pattern: pattern.map_err(|cause| format!("`pattern` is no regular expression: {cause}"))?,
        dedup: fields.text(DEDUP),
    };
    if bug.fix.is_none()
        && bug.dedup.is_none()
        && bug.place.file.is_none()
        && bug.place.symbol.is_none()
    {
        return Err("no finding could match it; give `fixed`, `fix`, `file`, `symbol` or `dedup`"
            .to_owned());
    }
    Ok(bug)
}

/// Reads a bug's fix. Paths are relative to the truth file's folder.
fn read_fix(fields: &Fields, folder: &Path) -> Result<Option<Fix>> {
    let beside = |path: &str| folder.join(path.replace('\\', "/"));
    if let Some(patch) = fields.text(PATCH) {
        return Ok(Some(Fix::Patch(files::read_input(&beside(&patch), LARGEST_FILE)?)));
    }
    let Some(fixed) = fields.text(FIXED) else { return Ok(None) };
    let is_version = fixed.starts_with(|c: char| c.is_ascii_digit());
    let target = match (fields.text(PACKAGE), fields.text(&["ecosystem"]).map(|name| plain(&name)))
    {
        _ if fixed.contains(':') => fixed,
        _ if beside(&fixed).exists() || !is_version => beside(&fixed).display().to_string(),
        (Some(package), Some(ecosystem)) => {
            let mut registries = lang::registries().map(|(_, registry)| registry);
            let Some(registry) = registries.find(|one| lists(one.aliases, &ecosystem)) else {
                return Err(bad_input!("`ecosystem` is cargo, pypi or npm, not `{ecosystem}`"));
            };
            format!("{}:{package}@{fixed}", registry.scheme)
        }
        _ => return Err(bad_input!("`fixed` is a version, so give `package` and `ecosystem` too")),
    };
    Ok(Some(Fix::Target(Source::parse(&target, fields.text(&["rev"]).as_deref())?)))
}
