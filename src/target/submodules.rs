//! Submodules that are already on this machine.

use std::path::Path;

use anyhow::Result;

use super::source::git_in;
use crate::base::host;

/// The name and path of each submodule in a `.gitmodules` file. Empty if git cannot read it.
pub fn listed(list: &Path) -> Vec<(String, String)> {
    let mut git = host::git();
    git.args(["config", "--null", "--file"])
        .arg(list)
        .args(["--get-regexp", r"^submodule\..*\.path$"]);
    let settings = host::output(&mut git).unwrap_or_default();
    let settings = String::from_utf8_lossy(&settings);
    let pairs = settings.split('\0').filter_map(|setting| {
        let (key, path) = setting.split_once('\n')?;
        Some((key.strip_prefix("submodule.")?.strip_suffix(".path")?, path))
    });
    let stays_inside = |part: &str| !part.contains("..") && !part.starts_with('/');
    let safe = pairs.filter(|(name, path)| stays_inside(name) && stays_inside(path));
    safe.map(|(name, path)| (name.to_owned(), path.to_owned())).collect()
}

/// Fills the submodules of `clone` from those of `original`, the local repository that it was cloned from. A
/// submodule that is missing there, or lacks the commit, stays empty. No URL is contacted.
pub fn copy(original: &Path, clone: &Path) -> Result<()> {
    let ask = |folder: &Path, args: &[&str]| {
        Some(String::from_utf8(git_in(folder, args).ok()?).ok()?.trim_end().to_owned())
    };
    for (name, path) in listed(&clone.join(".gitmodules")) {
        let entry = ask(clone, &["--literal-pathspecs", "ls-tree", "HEAD", "--", &path]);
        let commit = entry.as_deref().and_then(|line| line.strip_prefix("160000 commit "));
        let Some((commit, _)) = commit.and_then(|rest| rest.split_once('\t')) else { continue };
        // Git keeps the repository of a submodule that has since been moved or removed.
        let kept = ask(original, &["rev-parse", "--git-path", &format!("modules/{name}")]);
        let checked_out = Some(original.join(&path)).filter(|folder| folder.join(".git").exists());
        let folder = clone.join(&path);
        for source in checked_out.into_iter().chain(kept.map(|kept| original.join(kept))) {
            let from = source.to_string_lossy();
            let copied = git_in(&folder, &["clone", "--quiet", "--no-checkout", "--", &from, "."])
                .and_then(|_| git_in(&folder, &["checkout", "--quiet", "--force", commit, "--"]));
            if copied.is_ok() {
                // Git lists the files only of a submodule that is active.
                git_in(clone, &["config", &format!("submodule.{name}.active"), "true"])?;
                copy(&source, &folder)?;
                break;
            }
            crate::base::files::remove_tree(&folder.join(".git"))?;
        }
    }
    Ok(())
}
