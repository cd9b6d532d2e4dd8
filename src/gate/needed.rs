//! Finds which of the target's files a bundle needs, by watching it run.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use walkdir::WalkDir;

use super::Case;
use crate::base::files;
use crate::base::linux::OpenedFiles;
use crate::sandbox::{End, Job};
use crate::target::{self, Role};

const TRIAL_TIME: Duration = Duration::from_mins(40);
/// The status of `run.sh` when it does not build, or its control fails.
const CANNOT_TELL: End = End::Exited(2);

pub struct Trimmed {
    /// The key and credential files that were left out.
    pub secrets: Vec<PathBuf>,
    /// The end of what `run.sh` printed, if it could not tell whether the bug is there.
    pub trouble: Option<String>,
}

/// Removes from a bundle's `target/` each secret, and each file that `run.sh` can do without.
pub fn trim(case: Case, bundle: &Path) -> Result<Trimmed> {
    let (root, project) = (bundle.join("target"), case.project.id());
    let (secrets, all): (Vec<_>, Vec<_>) =
        files_in(&root).into_iter().partition(|file| target::is_secret(&root, file));
    secrets.iter().try_for_each(|file| std::fs::remove_file(root.join(file)))?;

    let scratch = case.sandbox.scratch()?;
    let [trial, home] = ["bundle", "home"].map(|name| scratch.path().join(name));
    files::copy_tree(bundle, &trial)?;
    files::create_dir(&home)?;
    let job = Job::new("sh", &trial, TRIAL_TIME).arg("run.sh").write(&trial).write(&home);
    let job = case.project.equip(case.sandbox, job.env("HOME", &home), &home)?;
    // The build tools' settings for an agent would otherwise take the place of the bundle's own.
    let job =
        crate::lang::tool_homes().fold(job, |job, one| job.env(one.variable, home.join("empty")));
    let watch = OpenedFiles::watch(&trial.join("target"))?;
    let whole = case.sandbox.run(&job)?;
    let opened = watch.finish()?;

    let role = |file: &PathBuf| match target::role_of(
        &file.strip_prefix(&project.folder).unwrap_or(file).to_string_lossy(),
        project.toolchain,
        |_| false,
    ) {
        Role::NotShipped(_) => Role::NotShipped(""),
        Role::Source | Role::Extension | Role::Vendored => Role::Source,
        Role::Manifest => Role::Manifest,
        Role::Data | Role::Aside => Role::Data,
    };
    // A fix may need modules that were not loaded, so all source in the same top-level folders is kept.
    let loaded = opened.iter().filter(|file| role(file) == Role::Source);
    let packages: BTreeSet<_> = loaded.filter_map(|file| file.parent()?.iter().next()).collect();
    let is_read = |file: &PathBuf| {
        let is_beside = || file.iter().next().is_some_and(|top| packages.contains(top));
        let name = file.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        let is_licence =
            ["license", "licence", "copying", "notice"].iter().any(|one| name.starts_with(one));
        // Opening a symlink is reported only for the file that it points to, so all symlinks are kept.
        opened.contains(file)
            || root.join(file).is_symlink()
            || role(file) == Role::Manifest
            || (role(file) == Role::Source && is_beside())
            || (is_licence && file.components().count() == 1)
    };
    // A build may only check that a file is there, as cargo does for a manifest's tests.
    let is_code = |file: &PathBuf| is_read(file) || target::is_source(file);
    let mut kept = &is_code as &dyn Fn(&PathBuf) -> bool;
    if whole.end != CANNOT_TELL {
        for choice in [&is_read as &dyn Fn(&PathBuf) -> bool, &is_code, &|_| true] {
            kept = choice;
            let (needed, spare): (Vec<_>, Vec<_>) = all.iter().partition(|file| choice(file));
            spare
                .iter()
                .for_each(|file| drop(std::fs::remove_file(trial.join("target").join(file))));
            let gone: BTreeSet<&Path> = needed
                .iter()
                .filter(|file| !is_read(file))
                .flat_map(|file| file.ancestors())
                .collect();
            files::copy_tree_where(&root, &trial.join("target"), |file| gone.contains(file))?;
            if spare.is_empty() || case.sandbox.run(&job)?.end != CANNOT_TELL {
                break;
            }
        }
    }
    let spare: Vec<&PathBuf> = all.iter().filter(|file| !kept(file)).collect();
    spare.iter().try_for_each(|file| std::fs::remove_file(root.join(file)))?;
    // Folder names may be private too, so empty folders go. `remove_dir` fails harmlessly on the others.
    for folder in WalkDir::new(&root).min_depth(1).contents_first(true).into_iter().flatten() {
        std::fs::remove_dir(folder.path()).ok();
    }
    Ok(Trimmed { secrets, trouble: (whole.end == CANNOT_TELL).then_some(whole.stderr) })
}

fn files_in(root: &Path) -> Vec<PathBuf> {
    let entries =
        WalkDir::new(root).into_iter().flatten().filter(|entry| !entry.file_type().is_dir());
    entries.filter_map(|entry| Some(entry.path().strip_prefix(root).ok()?.to_owned())).collect()
}
