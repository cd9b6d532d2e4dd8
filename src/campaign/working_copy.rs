//! Merges the user's copy of the campaign with the hub's, from the version at which they last agreed.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use similar::{MergeResolution, TextMerge};

use super::{differences, read_folder};
use crate::base::error::bad_input;
use crate::base::{files, text};
use crate::record::{Files, Id, keyword_enum, layout};

/// The folder of merge bases, with a file for each hub that the campaign has been used with.
const BASES: &str = ".applied";

keyword_enum! {
    Side { Mine = "mine", Theirs = "theirs" }
}

pub struct WorkingCopy {
    folder: PathBuf,
    hub: String,
    pub files: Files,
    /// The merge base. Without one, any difference from the hub is a conflict.
    base: Option<Files>,
}

fn base_name(hub: &str) -> String {
    format!("{}.json", Id::of(hub).short())
}

/// Records the hub's files as the merge base for the folder's later edits.
pub fn record_base(folder: &Path, hub: &str, base: &Files) -> Result<()> {
    let texts: BTreeMap<_, _> =
        base.iter().map(|(name, bytes)| (name, String::from_utf8_lossy(bytes))).collect();
    files::create_dir(&folder.join(BASES))?;
    files::write_durably(&folder.join(BASES), &base_name(hub), &serde_json::to_vec(&texts)?)
}

impl WorkingCopy {
    /// Reads the working copy. `presumed` is the merge base to use if the folder has recorded none.
    pub fn read(folder: &Path, hub: &str, presumed: Option<&Files>) -> Result<Self> {
        let recorded = std::fs::read(folder.join(BASES).join(base_name(hub))).ok();
        let texts: Option<BTreeMap<String, String>> =
            recorded.and_then(|bytes| serde_json::from_slice(&bytes).ok());
        let base =
            texts.map(|all| all.into_iter().map(|(name, text)| (name, text.into())).collect());
        Ok(Self {
            files: read_folder(folder)?,
            folder: folder.to_owned(),
            hub: hub.to_owned(),
            base: base.or(presumed.cloned()),
        })
    }

    /// Merges this folder's edits into the hub's files. `keep` picks the side that wins a conflict.
    pub fn merged_into(&self, theirs: &Files, keep: Option<Side>) -> Result<Files> {
        let (mut merged, mut conflicts) = (Files::new(), String::new());
        for name in self.files.keys().chain(theirs.keys()).collect::<BTreeSet<_>>() {
            let base = self.base.as_ref().map(|base| base.get(name));
            match merge_file(base, self.files.get(name), theirs.get(name), keep) {
                Ok(contents) => merged.extend(contents.map(|contents| (name.clone(), contents))),
                Err(conflict) => conflicts += &format!("{name}{}\n", text::clip(&conflict, 2000)),
            }
        }
        if conflicts.is_empty() {
            return Ok(merged);
        }
        let what = match self.base {
            Some(_) => "your edits conflict with some that the hub has had since",
            None => "your copy differs from the hub's, and has no record of which is the newer",
        };
        Err(bad_input!(
            "{what}. Nothing was applied.\n{conflicts}Settle it with `campaign apply --keep mine` or `--keep theirs`"
        ))
    }

    /// Writes `merged` to the folder, and records the hub's files, `base`, as the new merge base.
    pub fn update(&self, merged: &Files, base: &Files) -> Result<()> {
        // The names come from the hub, so they are not trusted.
        let is_safe = |name: &String| layout::is_storable(name) && super::folder::is_part(name);
        for name in differences(&self.files, merged).into_iter().filter(is_safe) {
            let path = self.folder.join(&name);
            match merged.get(&name) {
                Some(contents) => files::write(&path, contents)?,
                None => std::fs::remove_file(&path)
                    .with_context(|| format!("cannot remove {}", path.display()))?,
            }
        }
        let base = base.iter().filter(|(name, _)| is_safe(name));
        let base = base.map(|(name, contents)| (name.clone(), contents.clone())).collect();
        record_base(&self.folder, &self.hub, &base)
    }
}

type Version<'a> = Option<&'a Vec<u8>>;

/// A three-way merge of one file. The error describes the conflict.
fn merge_file(
    base: Option<Version>,
    mine: Version,
    theirs: Version,
    keep: Option<Side>,
) -> Result<Option<Vec<u8>>, String> {
    match (base, mine, theirs, keep) {
        _ if mine == theirs || base == Some(theirs) => Ok(mine.cloned()),
        _ if base == Some(mine) => Ok(theirs.cloned()),
        (Some(Some(base)), Some(mine), Some(theirs), _) => {
            let texts = [base, mine, theirs].map(|bytes| String::from_utf8_lossy(bytes));
            merge_lines(&texts[0], &texts[1], &texts[2], keep).map(|text| Some(text.into_bytes()))
        }
        (.., Some(Side::Mine)) => Ok(mine.cloned()),
        (.., Some(Side::Theirs)) => Ok(theirs.cloned()),
        (_, None, ..) => Err(" is only in the hub".to_owned()),
        (_, _, None, _) => Err(" is only in your copy".to_owned()),
        _ => Err(" differs".to_owned()),
    }
}

fn merge_lines(base: &str, mine: &str, theirs: &str, keep: Option<Side>) -> Result<String, String> {
    let merge = TextMerge::from_lines(base, mine, theirs);
    let (mut merged, mut conflicts) = (String::new(), String::new());
    for region in merge.regions() {
        let mine = || region.ours_range().filter_map(|at| merge.ours_line(at));
        let theirs = || region.theirs_range().filter_map(|at| merge.theirs_line(at));
        match (region.resolution(), keep) {
            (MergeResolution::Conflict, None) => {
                conflicts += &format!("\n  at line {}", region.ours_range().start + 1);
                conflicts.extend(mine().map(|line| format!("\n    mine:   {}", line.trim_end())));
                conflicts.extend(theirs().map(|line| format!("\n    theirs: {}", line.trim_end())));
            }
            (MergeResolution::Theirs, _) | (MergeResolution::Conflict, Some(Side::Theirs)) => {
                merged.extend(theirs());
            }
            _ => merged.extend(mine()),
        }
    }
    if conflicts.is_empty() { Ok(merged) } else { Err(conflicts) }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_merge_has_each_edit_or_is_refused(edits in prop::collection::vec((0..2u8, 0..2u8), 1..8)) {
            let text = |mark: &dyn Fn(u8, u8) -> u8| -> String {
                let lines = edits.iter().enumerate();
                lines.map(|(at, (mine, theirs))| format!("{at} {}\nunder {at}\n", mark(*mine, 2 * theirs))).collect()
            };
            let (base, mine, theirs) = (text(&|_, _| 0), text(&|mine, _| mine), text(&|_, theirs| theirs));
            let merged = |keep| merge_lines(&base, &mine, &theirs, keep).ok();
            let expected = (!edits.contains(&(1, 1))).then(|| text(&|mine, theirs| mine + theirs));
            prop_assert_eq!(merged(None), expected);
            prop_assert_eq!(merged(Some(Side::Theirs)), Some(text(&u8::max)));
        }
    }
}
