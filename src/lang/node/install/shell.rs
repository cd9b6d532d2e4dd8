//! Runs a package manager and a project's scripts in the sandbox, in a copy of the target.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::{Map, Value, json};

use super::MODULES;
use super::manager::{Kind, Manager};
use super::registries::Registries;
use crate::base::files::{self, Scratch};
use crate::base::text::{self, shell_word};
use crate::lang::node::executable::Node;
use crate::sandbox::{Finished, Job, Sandbox};
use crate::toolchain::built;
use crate::toolchain::relay::Relay;

/// The folder in the copy where downloads are kept during an install. No snapshot has one of this name, and
/// pnpm can link files from it only if it is in the same mount as the project.
pub const DOWNLOADS: &str = ".stakeout";

/// Settings that npm, pnpm and classic yarn read, or else ignore.
const SETTINGS: &str = "audit=false fund=false update-notifier=false engine-strict=false \
    fetch-retries=2 fetch-retry-mintimeout=200 fetch-retry-maxtimeout=2000 package-lock=true \
    omit-lockfile-registry-resolved=true";
const PNPM_SETTINGS: &str = "manage-package-manager-versions=false package-manager-strict=false \
    pm-on-fail=ignore runtime-on-fail=ignore verify-deps-before-run=false strict-peer-dependencies=false \
    strict-dep-builds=false enable-global-virtual-store=false";

pub struct Shell<'a> {
    pub node: &'a Node,
    pub manager: &'a Manager,
    pub sandbox: &'a Sandbox,
    /// The root of the copy, which is all that a job can change.
    pub root: &'a Path,
    /// The relay and the address of the main registry. Without them, a job has no network.
    pub relay: Option<(Relay, String)>,
    home: Scratch,
}

/// The variables that a project's scripts run with, in the sandbox and in a bundle.
pub fn variables(kind: Kind) -> Vec<(String, String)> {
    let own = match kind {
        Kind::Npm | Kind::Pnpm => "",
        Kind::YarnClassic => "YARN_IGNORE_ENGINES=true",
        Kind::YarnBerry => {
            "YARN_NODE_LINKER=node-modules YARN_ENABLE_TELEMETRY=0 YARN_ENABLE_IMMUTABLE_INSTALLS=false \
             YARN_INSTALL_STATE_PATH=node_modules/.install-state.gz"
        }
    };
    let plain = pairs("CI=1 HUSKY=0 NO_COLOR=1").chain(pairs(own));
    let prefixes = if kind == Kind::Pnpm { &["npm", "pnpm"][..] } else { &["npm"] };
    let of_settings = prefixes.iter().flat_map(|prefix| {
        settings(kind).map(move |(name, value)| {
            (format!("{prefix}_config_{}", name.replace('-', "_")), value)
        })
    });
    plain.chain(of_settings).collect()
}

fn pairs(list: &'static str) -> impl Iterator<Item = (String, String)> {
    let all = list.split_whitespace().filter_map(|pair| pair.split_once('='));
    all.map(|(name, value)| (name.to_owned(), value.to_owned()))
}

fn settings(kind: Kind) -> impl Iterator<Item = (String, String)> {
    pairs(SETTINGS).chain(pairs(if kind == Kind::Pnpm { PNPM_SETTINGS } else { "" }))
}

impl<'a> Shell<'a> {
    pub fn new(
        node: &'a Node,
        manager: &'a Manager,
        sandbox: &'a Sandbox,
        root: &'a Path,
        registries: Option<&Registries>,
    ) -> Result<Self> {
        let home = sandbox.scratch()?;
        let addresses = registries.map(|all| all.settings.clone()).unwrap_or_default();
        let lines = settings(manager.kind).chain(addresses.clone());
        let lines: String = lines.map(|(name, value)| format!("{name}={value}\n")).collect();
        files::write(&home.path().join(".npmrc"), lines)?;
        let scopes = addresses.iter().filter_map(|(name, address)| {
            let scope = name.strip_prefix('@')?.strip_suffix(":registry")?;
            Some((scope.to_owned(), json!({"npmRegistryServer": address})))
        });
        let scopes: Map<String, Value> = scopes.collect();
        // JSON is also YAML. The relay decides which hosts can be reached.
        let for_yarn = json!({"npmScopes": scopes, "unsafeHttpWhitelist": ["*"]});
        files::write(&home.path().join(".yarnrc.yml"), for_yarn.to_string())?;
        let start = |all: &Registries| {
            anyhow::Ok((Relay::start(sandbox, all.upstreams())?, all.main().to_owned()))
        };
        Ok(Self { node, manager, sandbox, root, relay: registries.map(start).transpose()?, home })
    }

    /// A job that runs `line` in a folder of the copy.
    pub fn job(&self, folder: &str, line: &str) -> Job {
        // The job starts in the root, since a script may have replaced the folder with a link out of the copy.
        let line = format!("cd {}\n{line}", shell_word(&format!("./{folder}")));
        let job = built::shell(&line, self.root).write(self.home.path());
        let job = self.node.with_headers(self.node.equip(job.env("HOME", self.home.path())));
        let job = job.search_first(&self.root.join(folder).join(MODULES).join(".bin"));
        let job = self.manager.folder.iter().fold(job, |job, folder| {
            job.read(folder).search_first(&folder.join(MODULES).join(".bin"))
        });
        let all = variables(self.manager.kind).into_iter().chain(self.network_variables());
        let job = all.fold(job, |job, (name, value)| job.env(name, value));
        self.relay.iter().fold(job, |job, (relay, _)| relay.equip(job))
    }

    /// These are variables because a project's own settings must not override them.
    fn network_variables(&self) -> Vec<(String, String)> {
        let Some((relay, registry)) = &self.relay else {
            // Without this, `npx` would wait and try again for a minute.
            return pairs("npm_config_offline=true pnpm_config_offline=true").collect();
        };
        let store = PathBuf::from_iter([self.root, DOWNLOADS.as_ref()]).display().to_string();
        let certificate = relay.certificate().display().to_string();
        let mut all =
            vec![("npm_config_registry", registry.clone()), ("npm_config_cafile", certificate)];
        all.extend(match self.manager.kind {
            Kind::Npm => Vec::new(),
            Kind::Pnpm => vec![
                ("pnpm_config_registry", registry.clone()),
                ("npm_config_store_dir", store.clone()),
                ("pnpm_config_store_dir", store),
            ],
            Kind::YarnClassic => vec![("YARN_REGISTRY", registry.clone())],
            Kind::YarnBerry => vec![
                ("YARN_NPM_REGISTRY_SERVER", registry.clone()),
                ("YARN_HTTP_PROXY", relay.url()),
                ("YARN_HTTPS_PROXY", relay.url()),
            ],
        });
        all.into_iter().map(|(name, value)| (name.to_owned(), value)).collect()
    }

    pub fn run(&self, folder: &str, line: &str) -> Result<Finished> {
        self.sandbox.run(&self.job(folder, line))
    }

    /// Says how a line failed, without this machine's paths or npm's warnings about its settings.
    pub fn complaint(&self, line: &str, finished: &Finished) -> String {
        let output = finished.output().replace(&format!("{}/", self.root.display()), "");
        let output = output.replace(&*self.home.path().to_string_lossy(), "~");
        let is_noise = |line: &&str| {
            ["npm warn", "gyp info", "warning ", "Progress: "]
                .iter()
                .any(|start| line.starts_with(start))
        };
        let output = Vec::from_iter(output.lines().filter(|line| !is_noise(line))).join("\n");
        format!("`{line}` {}:\n{}", finished.end, text::clip(output.trim(), 3000))
    }
}
