//! TARGET as it is typed: a folder, a git URL or a published package.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::{Context, Result};
use regex::Regex;

use crate::base::cache;
use crate::base::cancel::Cancel;
use crate::base::error::bad_input;
use crate::base::host::{self, MissingTool};
use crate::base::text::pattern;
use crate::base::url::{is_url, without_credentials};
use crate::base::{dirs, files};
use crate::lang::{self, Registry};
use crate::record::{Dependency, Toolchain};

static PACKAGE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^(@?[\w./-]+)(?:(?:@|==)v?(\d[\w.+!-]*))?$"));

#[derive(Clone, Debug, PartialEq)]
pub enum Source {
    Folder(PathBuf),
    Git { url: String, rev: Option<String>, clones_submodules: bool },
    Published { scheme: &'static str, name: String, version: Option<String> },
}

/// A source as files on this machine.
pub struct Fetched {
    pub name: String,
    pub folder: PathBuf,
    pub commit: Option<String>,
    /// Whether this is a published package, which ships all its files whatever its `.gitignore` says.
    pub is_published: bool,
}

impl Source {
    pub fn parse(target: &str, rev: Option<&str>) -> Result<Self> {
        if rev.is_some_and(|rev| rev.starts_with('-')) {
            return Err(bad_input!("--rev takes a branch, a tag or a commit"));
        }
        let git = |url: String| {
            Ok(Self::Git { url, rev: rev.map(str::to_owned), clones_submodules: false })
        };
        let (scheme, rest) = target.split_once(':').unwrap_or_default();
        match registry(&scheme.trim().to_lowercase()).map(|(_, registry)| registry.scheme) {
            Some(scheme) if rev.is_some() => {
                Err(bad_input!("--rev is for git; write {scheme}:NAME@VERSION"))
            }
            Some(scheme) => match PACKAGE
                .captures(rest)
                .filter(|parts| Dependency::is_plain(&parts[1], ""))
            {
                Some(parts) => Ok(Self::Published {
                    scheme,
                    name: parts[1].to_owned(),
                    version: parts.get(2).map(|version| version.as_str().to_owned()),
                }),
                None => Err(bad_input!("`{target}` is no package; write {scheme}:NAME@VERSION")),
            },
            _ if is_url(target) => git(target.to_owned()),
            _ => {
                let folder = existing_folder(target)?;
                let is_bare = folder.join("HEAD").is_file() && folder.join("objects").is_dir();
                if rev.is_some() || is_bare {
                    git(folder.to_string_lossy().into_owned())
                } else {
                    Ok(Self::Folder(folder))
                }
            }
        }
    }

    /// Sets whether a git source's submodules are cloned from the URLs that it names.
    pub fn cloning_submodules(self, clones_submodules: bool) -> Self {
        match self {
            Self::Git { url, rev, .. } => Self::Git { url, rev, clones_submodules },
            other => other,
        }
    }

    /// The source without any password in its URL.
    pub fn name(&self) -> String {
        match self {
            Self::Folder(folder) => folder.display().to_string(),
            Self::Git { url, rev: None, .. } => without_credentials(url),
            Self::Git { url, rev: Some(rev), .. } => {
                format!("{} at {rev}", without_credentials(url))
            }
            Self::Published { scheme, name, version: None } => format!("{scheme}:{name}"),
            Self::Published { scheme, name, version: Some(version) } => {
                format!("{scheme}:{name}@{version}")
            }
        }
    }

    pub fn toolchain(&self) -> Option<Toolchain> {
        let Self::Published { scheme, .. } = self else { return None };
        Some(registry(scheme)?.0)
    }

    /// The URLs or paths of the source's git remotes.
    pub fn remotes(&self) -> Vec<String> {
        let folder = match self {
            Self::Folder(folder) => folder.as_path(),
            Self::Git { url, .. } if is_url(url) => return vec![url.clone()],
            Self::Git { url, .. } => Path::new(url),
            Self::Published { .. } => return Vec::new(),
        };
        let mut git = host::git();
        git.current_dir(folder).args(["config", "--get-regexp", r"^remote\..*\.(push)?url$"]);
        // Outside a repository, and in one with no remote, git fails.
        let settings =
            String::from_utf8_lossy(&host::output(&mut git).unwrap_or_default()).into_owned();
        let urls = settings.lines().filter_map(|line| line.split_once(' ')).map(|(_, url)| {
            let path = folder.join(url).canonicalize();
            path.map_or(url.to_owned(), |path| path.to_string_lossy().into_owned())
        });
        urls.collect()
    }

    /// Makes the source available as local files. `scratch` is an empty folder for any download.
    pub fn fetch(&self, scratch: &Path) -> Result<Fetched> {
        let folder = match self {
            Self::Folder(folder) => folder.clone(),
            Self::Git { url, rev, clones_submodules } => {
                clone(url, rev.as_deref(), *clones_submodules, scratch)?
            }
            Self::Published { scheme, name, version } => {
                let (folder, version) = download_once(scheme, name, version.as_deref(), scratch)?;
                let name = format!("{scheme}:{name}@{version}");
                return Ok(Fetched { name, folder, commit: None, is_published: true });
            }
        };
        let head =
            host::output(host::git().current_dir(&folder).args(["rev-parse", "--verify", "HEAD"]));
        let commit = head.ok().map(|id| String::from_utf8_lossy(&id).trim().to_owned());
        Ok(Fetched { name: self.name(), folder, commit, is_published: false })
    }
}

fn registry(scheme: &str) -> Option<(Toolchain, &'static Registry)> {
    lang::registries().find(|(_, registry)| registry.scheme == scheme)
}

/// Downloads a package. An exact version is cached, since a published version never changes.
fn download_once(
    scheme: &str,
    name: &str,
    version: Option<&str>,
    scratch: &Path,
) -> Result<(PathBuf, String)> {
    let (_, registry) = registry(scheme).context("there is no such registry")?;
    let download = || (registry.download)(name, version, scratch);
    // A version with fewer than three parts may stand for a range.
    let Some(exact) = version.filter(|version| version.split('.').count() > 2) else {
        return download();
    };
    let kept = dirs::cache()?
        .join("published")
        .join(format!("{scheme}-{}@{exact}-files", name.replace('/', "+")));
    cache::build_once(&kept, &Cancel::default(), || {
        let (folder, version) = download()?;
        files::copy_tree(&folder, &kept.join("package"))?;
        files::write(&kept.join("version"), version)
    })?;
    Ok((kept.join("package"), std::fs::read_to_string(kept.join("version"))?))
}

fn existing_folder(target: &str) -> Result<PathBuf> {
    let kinds =
        "TARGET is a folder, a git URL, or a package such as crate:NAME@VERSION, pypi:… or npm:…";
    let path = Path::new(target)
        .canonicalize()
        .map_err(|cause| bad_input!("cannot open `{target}`: {cause}. {kinds}"))?;
    if !path.is_dir() {
        return Err(bad_input!("`{target}` is a file. {kinds}"));
    }
    Ok(path)
}

pub(super) fn git_in(folder: &Path, args: &[&str]) -> Result<Vec<u8>> {
    let mut git = host::git();
    // These settings give the same bytes on every machine, and no download from a server that the target picks.
    git.args(["-c", "core.autocrlf=false", "-c", "submodule.recurse=false"]);
    host::output(git.env("GIT_LFS_SKIP_SMUDGE", "1").arg("-C").arg(folder).args(args))
}

fn clone(url: &str, rev: Option<&str>, clones_submodules: bool, folder: &Path) -> Result<PathBuf> {
    let git = |args: &[&str]| git_in(folder, args);
    let explain = |what: &str, cause: anyhow::Error| {
        if cause.is::<MissingTool>() {
            return cause;
        }
        let message = without_credentials(&format!("{what} {url}:\n{cause}"));
        let is_absent = [
            "does not exist",
            "not found",
            "not appear to be a git repository",
            "invalid reference",
        ];
        if is_absent.iter().any(|phrase| message.contains(phrase)) {
            bad_input!("{message}")
        } else {
            anyhow::anyhow!(message)
        }
    };
    let extent = if rev.is_some() { "--no-checkout" } else { "--depth=1" };
    git(&["clone", "--quiet", extent, "--", url, "."])
        .map_err(|cause| explain("cannot clone", cause))?;
    if let Some(rev) = rev {
        let checkout = git(&["checkout", "--quiet", "--force", rev, "--"]);
        checkout.map_err(|cause| {
            bad_input!("--rev {rev} is not in {}: {cause}", without_credentials(url))
        })?;
    }
    if clones_submodules {
        git(&["submodule", "update", "--quiet", "--init", "--recursive"])
            .map_err(|cause| explain("cannot fetch the submodules of", cause))?;
    } else if !is_url(url) {
        super::submodules::copy(Path::new(url), folder)?;
    }
    Ok(folder.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_normalised_and_keep_no_password() {
        for (typed, name) in [
            ("Crate:semver@v1.0.0", "crate:semver@1.0.0"),
            ("PyPI:zipp==3.19.0", "pypi:zipp@3.19.0"),
            ("npm:@scope/name@1.2.3", "npm:@scope/name@1.2.3"),
            ("https://me:secret@example.invalid/a.git", "https://example.invalid/a.git"),
            ("git@example.invalid:a/b.git", "git@example.invalid:a/b.git"),
        ] {
            assert_eq!(Source::parse(typed, None).unwrap().name(), name);
        }
    }
}
