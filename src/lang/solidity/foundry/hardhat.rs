//! A Hardhat project's compiler settings, from running its configuration in the sandbox.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use semver::Version;
use serde::Deserialize;
use serde_json::{Value, json};

use super::config::{PROFILES, RESTRICTIONS, Settings};
use super::imports::Graph;
use super::packages::{self, Origin};
use super::paths::join;
use super::registry::{self, Wanted};
use crate::base::{files, host, text};
use crate::sandbox::{Job, MIB, Sandbox};
use crate::toolchain::{Blocked, built};

const ENDINGS: [&str; 6] = ["ts", "js", "cjs", "mjs", "cts", "mts"];
const LOADER: (&str, &str) = ("hardhat.cjs", include_str!("../support/hardhat.cjs"));
/// The package that translates TypeScript and ES modules, under the name by which the loader asks for it.
const TRANSLATOR: (&str, &str) = ("stakeout-typescript", "npm:typescript@5.9.3");
const MOST_ROUNDS: usize = 6;
/// The versions of the EVM that later ones have added instructions to, oldest first.
const OLDER_EVMS: &str = "homestead tangerineWhistle spuriousDragon byzantium constantinople \
    petersburg istanbul berlin london paris shanghai cancun prague";

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Config {
    pub compilers: Vec<Compiler>,
    /// The compilers of single files, by their paths from the project's folder.
    overrides: BTreeMap<String, Compiler>,
    pub sources: Vec<String>,
    pub tests: String,
}

#[derive(Clone, Deserialize, PartialEq)]
pub struct Compiler {
    pub version: Version,
    /// The settings by forge's names for them.
    settings: Settings,
}

#[derive(Deserialize)]
struct Answer {
    config: Option<Config>,
    #[serde(default)]
    error: String,
    /// The packages to install before the answer can be trusted.
    needs: BTreeSet<String>,
}

pub fn is_config(name: &str) -> bool {
    name.strip_prefix("hardhat.config.").is_some_and(|ending| ENDINGS.contains(&ending))
}

/// The name of the configuration in a folder.
pub fn config_in(folder: &Path) -> Option<String> {
    let mut names = ENDINGS.iter().map(|ending| format!("hardhat.config.{ending}"));
    names.find(|name| folder.join(name).is_file())
}

/// Runs the configuration `file` of the project in `folder`, and installs the packages that it uses.
pub fn evaluate(sandbox: &Sandbox, checkout: &Path, folder: &str, file: &str) -> Result<Config> {
    let file = join(folder, file);
    let node = host::find("node").ok_or_else(|| {
        Blocked::toolchain_missing(format!("Node.js is needed to run {file}; install it"))
    })?;
    let loader = built::sources("probe", &[LOADER], sandbox)?;
    let cannot_run = |why: &str| {
        Blocked::does_not_build(format!(
            "{file} does not run; correct it, or put the compiler settings in a foundry.toml beside it:\n{}",
            text::clip(&why.replace(&format!("{}/", checkout.display()), ""), 2000)
        ))
    };
    let hardhat = packages::declared(checkout, folder).remove("hardhat");
    let (mut wanted, mut members) = (Wanted::new(), BTreeMap::new());
    for _ in 0..MOST_ROUNDS {
        let scratch = sandbox.scratch()?;
        let mut job = Job::new(&node, &checkout.join(folder), Duration::from_mins(5));
        let mut request =
            json!({"file": checkout.join(&file), "members": members, "hardhat": hardhat});
        if !wanted.is_empty() {
            let modules = registry::modules(sandbox, &registry::resolve(sandbox, &wanted, "")?)?;
            (job, request["modules"]) = (job.read(&modules), json!(modules));
        }
        let job = job.read(&node).read(&loader).read(checkout).write(scratch.path());
        let job = job.arg(loader.join(LOADER.0)).arg(request.to_string());
        let finished = sandbox.run(&job.arg(scratch.path().join("answer")))?;
        let answer = files::read_inside(scratch.path(), "answer", 16 * MIB)
            .map_err(|_| cannot_run(&format!("it {}\n{}", finished.end, finished.stderr)))?;
        let Answer { config, error, needs } =
            serde_json::from_slice(&answer).map_err(|cause| cannot_run(&cause.to_string()))?;
        let known = wanted.len() + members.len();
        for name in needs {
            let own = (name == TRANSLATOR.0).then(|| Origin::Registry(TRANSLATOR.1.to_owned()));
            match own.or_else(|| packages::origin(checkout, &[folder], &name)) {
                Some(Origin::Registry(range)) => drop(wanted.insert(name, range.into())),
                Some(Origin::Workspace(at)) => drop(members.insert(name, checkout.join(at))),
                Some(Origin::Elsewhere(_)) | None => {}
            }
        }
        if wanted.len() + members.len() == known {
            return config.ok_or_else(|| cannot_run(&error));
        }
    }
    Err(cannot_run("it keeps asking for more packages"))
}

impl Config {
    /// The compiler that Hardhat gives a file: its override, or else the newest that its pragmas allow.
    fn compiler_of(&self, folder: &str, file: &String, graph: &Graph) -> Result<&Compiler> {
        let nodes = graph.closure(std::slice::from_ref(file));
        let pragmas = || nodes.values().flat_map(|node| &node.pragmas);
        let own = self.overrides.iter().find(|(name, _)| join(folder, name) == *file);
        let fitting =
            self.compilers.iter().rev().filter(|it| pragmas().all(|one| one.allows(&it.version)));
        own.map(|(_, compiler)| compiler).or(fitting.max_by_key(|one| &one.version)).ok_or_else(|| {
            Blocked::does_not_build(format!(
                "Hardhat's configuration has no compiler that the pragmas of {file} and its imports allow"
            ))
        })
    }

    /// The compilers and settings with which forge builds `files` as Hardhat does.
    pub fn translate(
        &self,
        folder: &str,
        files: &[String],
        graph: &Graph,
    ) -> Result<(Vec<Version>, Settings)> {
        let chosen = files.iter().map(|file| Ok((&**file, self.compiler_of(folder, file, graph)?)));
        let chosen: BTreeMap<&str, &Compiler> = chosen.collect::<Result<_>>()?;
        // Tests run on the default profile's EVM, so that has to be the newest.
        let rank = |one: &&&Compiler| {
            let evm = one.settings.get("evm_version").and_then(Value::as_str);
            let age = OLDER_EVMS.split_whitespace().position(|name| Some(name) == evm);
            (age.unwrap_or(usize::MAX), chosen.values().filter(|other| other == one).count())
        };
        let Some(usual) = chosen.values().max_by_key(rank) else { return Ok(Default::default()) };
        // Forge applies a restriction to every importer too, where Hardhat lets each importer decide.
        let mut shared = BTreeSet::new();
        for (file, compiler) in &chosen {
            let imported = graph.closure(&[file.to_string()]).into_keys();
            shared.extend(
                imported.filter(|other| chosen.get(other).is_some_and(|it| it != compiler)),
            );
        }
        let versions: BTreeSet<Version> = chosen.values().map(|one| one.version.clone()).collect();
        let is_one_compiler = versions.len() == 1 && usual.version >= super::versions::HARNESS;
        let (mut profiles, mut restrictions) = (Vec::new(), Vec::new());
        for (file, compiler) in chosen.iter().filter(|(file, _)| !shared.contains(*file)) {
            let mut own = Settings::new();
            if compiler.settings != usual.settings {
                own = compiler.settings.clone();
                own.retain(|key, _| !matches!(&**key, "optimizer_details" | "revert_strings"));
                if !profiles.contains(&own) {
                    profiles.push(own.clone());
                }
                // A restriction tells that the optimiser is off by its having no runs.
                own.remove("optimizer");
            } else if is_one_compiler {
                continue;
            }
            own.insert("paths".to_owned(), globset::escape(file).into());
            own.insert("version".to_owned(), format!("={}", compiler.version).into());
            restrictions.push(own);
        }
        for (number, profile) in profiles.iter_mut().enumerate() {
            profile.insert("name".to_owned(), format!("hardhat{number}").into());
        }
        let mut settings = usual.settings.clone();
        settings.extend([
            (PROFILES.to_owned(), profiles.into()),
            (RESTRICTIONS.to_owned(), restrictions.into()),
        ]);
        Ok((versions.into_iter().collect(), settings))
    }
}
