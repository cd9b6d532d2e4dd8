//! Which of a folder's files belong in its snapshot.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::secrets::is_secret;
use super::source::Fetched;
use crate::base::error::bad_input;
use crate::base::{dirs, host};
use crate::lang;

const MOST_FILES: usize = 200_000;
const MOST_BYTES: u64 = 2 << 30;

/// The files of a folder, as paths from its root.
#[derive(Default)]
pub struct Listing {
    /// What git tracks, whatever else it does not ignore, and the installed dependencies that a language names.
    pub files: BTreeSet<PathBuf>,
    /// The key and credential files that git does not track. They are left out.
    pub secrets: BTreeSet<PathBuf>,
}

pub fn list(fetched: &Fetched, hub: Option<&Path>) -> Result<Listing> {
    let root = &fetched.folder;
    let tracked = if fetched.is_published { None } else { tracked_files(root, ".")? };
    refuse_tracked_audit(tracked.as_deref().unwrap_or_default())?;

    let honours_git = !fetched.is_published;
    let mut walk = ignore::WalkBuilder::new(root);
    walk.standard_filters(false)
        .git_ignore(honours_git)
        .git_exclude(honours_git)
        .git_global(honours_git);
    walk.parents(tracked.is_some()).require_git(tracked.is_some()).current_dir(root);
    let own = [hub.and_then(|hub| hub.canonicalize().ok()), dirs::cache().ok(), dirs::state().ok()];
    let avoided = own.clone();
    walk.filter_entry(move |entry| {
        !is_never_source(entry.path()) && !avoided.iter().flatten().any(|own| own == entry.path())
    });

    let walked = walk.build().map(|entry| -> Result<PathBuf> {
        let entry = entry.map_err(|cause| bad_input!("cannot read the target: {cause}"))?;
        Ok(entry.path().strip_prefix(root)?.to_owned())
    });
    let (mut listing, mut bytes) = (Listing::default(), 0);
    let shared = tracked.into_iter().flatten().map(|file| (Ok(file), true));
    for (file, is_shared) in shared.chain(walked.map(|file| (file, fetched.is_published))) {
        listing.add(root, file?, is_shared, &mut bytes)?;
    }
    for language in lang::ALL {
        let mut installed = (language.installed)(root, &listing.files);
        installed.retain(|file| {
            !file.iter().any(|part| part == ".git" || part == dirs::PROJECT)
                && !own.iter().flatten().any(|own| root.join(file).starts_with(own))
        });
        installed.into_iter().try_for_each(|file| listing.add(root, file, false, &mut bytes))?;
    }
    Ok(listing)
}

impl Listing {
    /// Adds a file, unless it is a secret. One that `is_shared`, through git or a registry, is none. `bytes` is the
    /// total size so far.
    fn add(&mut self, root: &Path, file: PathBuf, is_shared: bool, bytes: &mut u64) -> Result<()> {
        // A tracked file may have been deleted, or its folder replaced by a link to somewhere else.
        let path = root.join(&file);
        let Ok(metadata) = path.symlink_metadata() else { return Ok(()) };
        let is_in_place = || {
            path.parent()
                .is_some_and(|folder| folder.canonicalize().is_ok_and(|real| real == folder))
        };
        let is_file = metadata.is_file() || metadata.is_symlink();
        if !is_file || self.files.contains(&file) || !is_in_place() {
            return Ok(());
        } else if !is_shared && is_secret(root, &file) {
            self.secrets.insert(file);
            return Ok(());
        }
        self.files.insert(file);
        *bytes += metadata.len();
        if self.files.len() > MOST_FILES || *bytes > MOST_BYTES {
            return Err(bad_input!(
                "the target is over the limit of {MOST_FILES} files or {} GiB; \
                 list build output and data in its .gitignore",
                MOST_BYTES >> 30
            ));
        }
        Ok(())
    }
}

/// The files that git tracks in the folder `under`. `None` outside a git repository.
pub fn tracked_files(root: &Path, under: &str) -> Result<Option<Vec<PathBuf>>> {
    if !root.ancestors().any(|folder| folder.join(".git").exists()) {
        return Ok(None);
    }
    let names = match host::output(host::git().current_dir(root).args([
        "ls-files",
        "-z",
        "--recurse-submodules",
        "--",
        under,
    ])) {
        Err(cause) if cause.to_string().contains("not a git repository") => return Ok(None),
        // Carrying on without git could put ignored secrets in the hub.
        names => {
            names.with_context(|| format!("git cannot list the files in {}", root.display()))?
        }
    };
    let names = names.split(|byte| *byte == 0).filter(|name| !name.is_empty());
    Ok(Some(names.map(|name| PathBuf::from(OsStr::from_bytes(name))).collect()))
}

pub fn refuse_tracked_audit(tracked: &[PathBuf]) -> Result<()> {
    let Some(file) = tracked.iter().find(|file| file.iter().any(|part| part == dirs::PROJECT))
    else {
        return Ok(());
    };
    Err(bad_input!(
        "git tracks {}, where it could publish findings or pose as an audit; remove it with `git rm -r --cached {}`",
        file.display(),
        dirs::PROJECT
    ))
}

/// Whether a path is generated or internal. It is left out even if not ignored, unless git tracks it.
fn is_never_source(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let marks = lang::ALL.iter().flat_map(|language| language.generated_marks.split_whitespace());
    [".git", dirs::PROJECT].contains(&name.as_ref())
        || lang::any_lists(|language| language.generated, &name)
        || marks.chain(["CACHEDIR.TAG"]).any(|mark| path.join(mark).exists())
}
