//! What every command needs: where the hub is, and how to answer.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result};
use serde::Serialize;

use super::args::SandboxArgs;
use super::config::{Config, MachineLimits};
use super::console;
use crate::agent;
use crate::base::error::bad_input;
use crate::base::owned::Workspace;
use crate::base::{cache, dirs, host, text, url};
use crate::campaign::WorkingCopy;
use crate::hub::{self, Access, Address, Hub};
use crate::report::BudgetView;
use crate::sandbox::Sandbox;

const HUB_FOLDER: &str = "hub.git";
const DAMAGE_SHOWN: usize = 20;

#[derive(Clone)]
pub struct Context {
    /// The value of `--hub`, as it was typed.
    given_hub: Option<OsString>,
    sign_key: Option<PathBuf>,
    here: PathBuf,
    pub json: bool,
}

impl Context {
    pub fn new(hub: Option<OsString>, sign_key: Option<OsString>, json: bool) -> Result<Self> {
        let here = std::env::current_dir().context("the working folder is gone")?;
        let sign_key = sign_key.filter(|key| !key.is_empty()).map(|key| here.join(key));
        Ok(Self { given_hub: hub.filter(|hub| !hub.is_empty()), sign_key, here, json })
    }

    /// Returns a copy of this context, as if `--hub` had named `hub`.
    pub fn at(&self, hub: impl Into<OsString>) -> Self {
        Self { given_hub: Some(hub.into()), ..self.clone() }
    }

    /// Returns the environment for a child stakeout process. These are not passed as flags, since
    /// other users can read a command line and an address may hold a password.
    pub fn variables(&self) -> impl Iterator<Item = (&'static str, OsString)> {
        let key = self.sign_key.clone().map(|key| ("STAKEOUT_SIGN_KEY", key.into()));
        self.given_hub.clone().map(|hub| ("STAKEOUT_HUB", hub)).into_iter().chain(key)
    }

    pub fn names_hub(&self) -> bool {
        self.given_hub.is_some()
    }

    /// Parses a hub's address. A project's folder, or its `.stakeout/`, stands for the hub in it.
    pub fn address_of(&self, typed: &OsStr) -> Address {
        let address = Address::parse(typed, &self.here);
        let Address::Local(path) = &address else { return address };
        let folder =
            if path.ends_with(dirs::PROJECT) { path.clone() } else { path.join(dirs::PROJECT) };
        Some(folder.join(HUB_FOLDER)).filter(|hub| hub.exists()).map_or(address, Address::Local)
    }

    /// Where `init` puts a hub.
    pub fn new_hub(&self) -> Access {
        let address = match &self.given_hub {
            Some(typed) => self.address_of(typed),
            None => Address::Local(self.here.join(dirs::PROJECT).join(HUB_FOLDER)),
        };
        Access { address, sign_key: self.sign_key.clone() }
    }

    /// The given hub, or the nearest one from the working folder upward.
    pub fn hub(&self) -> Access {
        let mut above =
            self.here.ancestors().map(|folder| folder.join(dirs::PROJECT).join(HUB_FOLDER));
        match above.find(|hub| hub.exists()).filter(|_| self.given_hub.is_none()) {
            Some(nearest) => Access { address: Address::Local(nearest), ..self.new_hub() },
            None => self.new_hub(),
        }
    }

    /// The `.stakeout/` that the hub is in, or else the working folder's.
    pub fn campaign_folder(&self, hub: &Address) -> PathBuf {
        let beside =
            hub.folder().and_then(Path::parent).filter(|folder| folder.ends_with(dirs::PROJECT));
        beside.map_or_else(|| self.here.join(dirs::PROJECT), Path::to_owned)
    }

    pub fn existing_hub(&self) -> Result<Access> {
        let access = self.hub();
        if self.given_hub.is_none() {
            if !access.address.folder().is_some_and(Path::exists) {
                return Err(bad_input!(
                    "there is no hub in this folder or above it; start an audit with `stakeout run TARGET`, or give --hub"
                ));
            }
            crate::target::check_untracked(&self.campaign_folder(&access.address))?;
        }
        Ok(access)
    }

    /// Keeps `git clean` from deleting the hub and the campaign files.
    pub fn protect(&self, hub: &Address) {
        let campaign = self.campaign_folder(hub);
        let apart = hub.folder().filter(|folder| !folder.starts_with(&campaign));
        for folder in apart.into_iter().chain([&*campaign]).filter(|folder| folder.is_dir()) {
            // A failure is only logged, since a reader of someone else's audit may have no write access.
            if let Err(error) = crate::target::keep_from_clean(folder) {
                tracing::debug!("{} is not safe from git clean: {error:#}", folder.display());
            }
        }
    }

    /// The user's copy of this hub's campaign.
    pub fn working_copy(&self, hub: &Hub) -> Result<WorkingCopy> {
        let folder = self.campaign_folder(hub.address());
        let is_beside = hub.address().folder().is_some_and(|path| path.starts_with(&folder));
        WorkingCopy::read(&folder, hub.id(), is_beside.then_some(&hub.view().ledger.campaign))
    }

    pub fn open_hub_even_if_rewound(&self) -> Result<Hub> {
        let hub = Hub::open(&self.existing_hub()?)?;
        self.protect(hub.address());
        let damaged = &hub.view().ledger.damaged;
        for (file, why) in damaged.iter().take(DAMAGE_SHOWN) {
            console::say(&format!("warning: passing over {file} in the hub: {why}"));
        }
        if let more @ 1.. = damaged.len().saturating_sub(DAMAGE_SHOWN) {
            console::say(&format!("warning: and over {more} more; see `{}`", self.suggest("fsck")));
        }
        Ok(hub)
    }

    /// Opens the hub for a command that only reads. A rewound branch gives a warning, not an error.
    pub fn open_hub(&self) -> Result<Hub> {
        let hub = self.open_hub_even_if_rewound()?;
        if let Err(rewound) = hub.check_not_rewound() {
            console::say(&format!("warning: {rewound}"));
        }
        Ok(hub)
    }

    pub fn open_hub_to_write(&self) -> Result<Hub> {
        self.check_sign_key()?;
        let hub = self.open_hub_even_if_rewound()?;
        hub.check_not_rewound()?;
        Ok(hub)
    }

    /// Tests the signing key, so that a wrong one is found before any work depends on it.
    pub fn check_sign_key(&self) -> Result<()> {
        match self.sign_key.as_ref().map(|key| hub::sign(key, b"")) {
            Some(Err(error)) if !error.is::<host::MissingTool>() => {
                Err(bad_input!("--sign-key: {error:#}"))
            }
            signed => signed.transpose().map(drop),
        }
    }

    pub fn answer<T: Serialize>(&self, data: &T, text: impl FnOnce() -> String) -> Result<()> {
        if self.json {
            console::stream(true, |out| {
                serde_json::to_writer_pretty(&mut *out, data).map_err(std::io::Error::from)?;
                Ok(out.write_all(b"\n")?)
            })
        } else {
            console::print(&text())
        }
    }

    /// A command that the user can paste, and that finds the same hub.
    pub fn suggest(&self, arguments: &str) -> String {
        let hub =
            self.given_hub.as_ref().map(|hub| url::without_credentials(&hub.to_string_lossy()));
        let hub = hub.map(|hub| format!(" --hub {}", text::shell_word(&hub)));
        format!("stakeout {arguments}{}", hub.unwrap_or_default())
    }

    pub fn sandbox(&self, args: &SandboxArgs, workspace: &Workspace) -> Result<Sandbox> {
        self.sandbox_within(args, workspace, &Config::read()?.limits)
    }

    pub fn sandbox_within(
        &self,
        args: &SandboxArgs,
        workspace: &Workspace,
        limits: &MachineLimits,
    ) -> Result<Sandbox> {
        let hub = self.hub().address;
        let mut private = vec![self.campaign_folder(&hub), dirs::state()?, dirs::cache()?];
        private.extend(agent::private_paths());
        private.extend(dirs::config_file().and_then(|file| Some(file.parent()?.to_owned())));
        private.extend(hub.folder().map(Path::to_owned));
        let tools = args.tool.iter().map(|path| {
            path.canonicalize().map_err(|cause| bad_input!("--tool {}: {cause}", path.display()))
        });
        let tools = tools.collect::<Result<_>>()?;
        let hidden = private.iter().filter_map(|path| path.canonicalize().ok()).collect();
        cache::set_limit(limits.cache());
        let sandbox =
            Sandbox::new(args.sandbox, workspace.path(), hidden)?.with_totals(limits.totals());
        Ok(sandbox.with_tools(tools).with_packages(args.allow_package.clone()))
    }
}

pub fn budget(hub: &Hub) -> Option<BudgetView> {
    let view = hub.view();
    BudgetView::of(view, || view.plan().seats_due(&view.ledger, &view.campaign))
}
