//! Copies sources for forge, without the comments by which a test could change its own permissions.

use std::borrow::Cow;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::sync::LazyLock;

use anyhow::Result;
use regex::bytes::Regex;
use walkdir::{DirEntry, WalkDir};

use crate::base::files;
use crate::sandbox::MIB;

/// Forge takes a comment with this word for a setting, even `fs_permissions`.
const IN_FORCE: &str = "forge-config:";
/// A word of the same length, so that offsets in the source stay as they are.
const IGNORED: &str = "forge-ignore:";
/// The rest of a line that only tunes a test. Both the regex crate and `sed -E` read this pattern.
const HARMLESS: &str = "([ ]*[a-z_-]+[.]((fuzz|invariant)[.](runs|depth|timeout|seed|fail.on.revert|\
    max.test.rejects|max.assume.rejects|dictionary.weight)|isolate|evm.version|\
    allow.internal.expect.revert)[ ]*=[ \"a-zA-Z0-9_]+([*]/)?[[:space:]]*)$";

static SETTING: LazyLock<Regex> = LazyLock::new(|| Regex::new(IN_FORCE).expect("a constant"));
static ALLOWED: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(&format!("(?m){IGNORED}{HARMLESS}")).expect("a constant"));

fn without_inline_settings(source: &[u8]) -> Cow<'_, [u8]> {
    match SETTING.replace_all(source, IGNORED.as_bytes()) {
        Cow::Owned(source) => {
            ALLOWED.replace_all(&source, format!("{IN_FORCE}$1").as_bytes()).into_owned().into()
        }
        unchanged => unchanged,
    }
}

/// The shell line with which a bundle does to the files in `folder` what [`write`] does.
pub fn shell_line(folder: &str) -> String {
    format!(
        "find {folder} -type f -exec sed -i -E \
         's#{IN_FORCE}#{IGNORED}#g; s#{IGNORED}{HARMLESS}#{IN_FORCE}\\1#' {{}} +\n"
    )
}

pub fn write(path: &Path, source: &[u8]) -> Result<()> {
    files::write(path, without_inline_settings(source))
}

pub fn is_solidity(path: &Path) -> bool {
    path.extension().is_some_and(|ending| ending == "sol")
}

/// Copies the links under `from`, and the files that `is_wanted` accepts, except for what is at the paths
/// `left_out`. Whatever `to` has already is kept, so nothing is written through a link.
pub fn tree(from: &Path, to: &Path, left_out: &[&str], is_wanted: fn(&Path) -> bool) -> Result<()> {
    let is_taken = |entry: &DirEntry| {
        let name = entry.path().strip_prefix(from).unwrap_or(entry.path());
        let there = to.join(name).symlink_metadata();
        !left_out.iter().any(|path| name == Path::new(path))
            && there.ok().is_none_or(|there| there.is_dir() && entry.file_type().is_dir())
    };
    for entry in WalkDir::new(from).into_iter().filter_entry(is_taken) {
        let entry = entry?;
        let copy = to.join(entry.path().strip_prefix(from)?);
        if entry.file_type().is_dir() {
            files::create_dir(&copy)?;
        } else if entry.path_is_symlink() {
            symlink(fs::read_link(entry.path())?, copy)?;
        } else if entry.file_type().is_file() && is_wanted(entry.path()) {
            write(&copy, &files::read_input(entry.path(), 64 * MIB)?)?;
        }
    }
    Ok(())
}

#[test]
fn only_comments_that_tune_a_test_stay_in_force_here_and_in_a_bundle() {
    let source = "/// forge-config: default.invariant.fail-on-revert = true\r\n\
        /** forge-config: ci.fuzz.runs = 10 */\n\
        /// forge-config: default.fs_permissions = [{access = true, path = \"/\"}]\n\
        /// forge-config: default.gas_limit = 1 # forge-config: default.fuzz.failure_persist_dir = \"a\"\n";
    let cleaned = without_inline_settings(source.as_bytes());
    let lines = std::str::from_utf8(&cleaned).unwrap().lines();
    assert_eq!(
        Vec::from_iter(lines.map(|line| line.contains(IN_FORCE))),
        [true, true, false, false]
    );

    let folder = tempfile::tempdir().unwrap();
    files::write(&folder.path().join("A.sol"), source).unwrap();
    let mut shell = std::process::Command::new("sh");
    assert!(shell.args(["-c", &shell_line(".")]).current_dir(&folder).status().unwrap().success());
    assert_eq!(fs::read(folder.path().join("A.sol")).unwrap(), *cleaned);
}
