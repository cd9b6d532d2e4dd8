//! Finds the Solidity compiler: the user's, or npm's build of the exact version that the target requires.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::{Map, Value};

use super::config::Layout;
use super::packages;
use crate::base::{files, host, text};
use crate::lang::node::project::npm;
use crate::sandbox::{Job, Sandbox};
use crate::toolchain::{built, tool};

const SOLC_FOR_NPM: &str = include_str!("../support/solc.cjs");

#[derive(Clone)]
pub enum Solc {
    Native(PathBuf),
    Npm {
        package: PathBuf,
        node: PathBuf,
    },
    /// An exact version from npm, which is fetched when it is first needed.
    Exact {
        version: String,
        node: PathBuf,
    },
}

impl Solc {
    pub fn find(checkout: &Path) -> Option<Self> {
        let from_npm = || {
            let package = host::find("solcjs")?.parent()?.to_owned();
            Some(Self::Npm { package, node: host::find("node")? })
        };
        let own = host::find("solc").map(Self::Native).or_else(from_npm);
        let other = exact_version(checkout)
            .filter(|wanted| !own.as_ref().is_some_and(|own| own.is(wanted)));
        other.and_then(|version| Some(Self::Exact { version, node: host::find("node")? })).or(own)
    }

    fn is(&self, wanted: &str) -> bool {
        match self {
            Self::Native(solc) => tool::ask(solc, &["--version"], "install solc")
                .is_ok_and(|about| about.contains(&format!("Version: {wanted}+"))),
            Self::Npm { package, .. } => {
                let manifest = fs::read(package.join("package.json")).unwrap_or_default();
                serde_json::from_slice::<Value>(&manifest)
                    .is_ok_and(|json| json["version"] == wanted)
            }
            Self::Exact { version, .. } => version == wanted,
        }
    }

    pub fn equip(&self, sandbox: &Sandbox, job: Job) -> Result<Job> {
        let (package, node) = match self {
            Self::Native(solc) => return Ok(job.read(solc).env("FOUNDRY_SOLC", solc)),
            Self::Npm { package, node } => (package.clone(), node),
            Self::Exact { version, node } => (fetch(sandbox, version)?.join("solc"), node),
        };
        let folder = built::cached("probe", &[SOLC_FOR_NPM], sandbox, write_wrapper)?;
        let job = job.read(&folder).read(package.parent().unwrap_or(&package));
        let job = job.read(node).search_first(node.parent().unwrap_or(node));
        Ok(job.env("FOUNDRY_SOLC", folder.join("solc.cjs")).env("SOLC_JS", package))
    }

    /// Adds what a bundle needs to compile, and returns the shell lines that point forge at the compiler.
    pub fn bundle(&self, sandbox: &Sandbox, folder: &Path) -> Result<String> {
        write_wrapper(folder)?;
        let lines = match self {
            Self::Exact { version, .. } => {
                files::copy_tree(&fetch(sandbox, version)?, &folder.join("compiler/node_modules"))?;
                "FOUNDRY_SOLC=$BUNDLE/solc.cjs SOLC_JS=$BUNDLE/compiler/node_modules/solc\n"
            }
            _ => {
                "FOUNDRY_SOLC=$(command -v solc) || FOUNDRY_SOLC=$BUNDLE/solc.cjs\n\
                 solcjs=$(command -v solcjs) && SOLC_JS=$(dirname \"$(readlink -f \"$solcjs\")\")\n"
            }
        };
        Ok(format!("{lines}export FOUNDRY_SOLC SOLC_JS\n"))
    }
}

/// Fetches a version of solc, and returns the `node_modules` that holds it.
fn fetch(sandbox: &Sandbox, version: &str) -> Result<PathBuf> {
    let wanted = Map::from_iter([("solc".to_owned(), version.into())]);
    let install = |folder: &Path| npm::install(&wanted, "", folder).map_err(npm::cannot_fetch);
    Ok(built::cached("node", &["solc", version], sandbox, install)?.join("node_modules"))
}

fn write_wrapper(folder: &Path) -> Result<()> {
    files::write(&folder.join("solc.cjs"), SOLC_FOR_NPM)?;
    Ok(fs::set_permissions(folder.join("solc.cjs"), fs::Permissions::from_mode(0o755))?)
}

/// The exact version that most `pragma`s in the sources require. A test's `pragma` counts only if the
/// settings name that version too.
fn exact_version(checkout: &Path) -> Option<String> {
    let layout =
        Layout::of(checkout).ok().filter(|layout| checkout.join(&layout.sources).is_dir())?;
    let exact = text::pattern(r"(?m)^\s*pragma\s+solidity\s*=?\s*(0\.[5-9]\.[0-9]{1,3})\s*;");
    let mut votes: BTreeMap<String, usize> = BTreeMap::new();
    for (file, source) in packages::own_sources(checkout) {
        let Some(found) = exact.captures(&source) else { continue };
        if Path::new(&file).starts_with(&layout.sources)
            || layout.solc.as_deref() == Some(&found[1])
        {
            *votes.entry(found[1].to_owned()).or_default() += 1;
        }
    }
    votes.into_iter().max_by_key(|(_, votes)| *votes).map(|(version, _)| version)
}
