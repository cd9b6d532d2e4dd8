//! What every command needs: where the hub is, and how to answer.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result};
use jiff::Timestamp;
use serde::Serialize;

use super::console;
use crate::base::error::bad_input;
use crate::base::owned::Workspace;
use crate::base::{dirs, host};
use crate::hub::Hub;
use crate::plan::Plan;
use crate::record::{AgentKind, Id, Provenance};
use crate::report::Status;
use crate::sandbox::{Sandbox, SandboxKind};
use crate::worker::Neighbours;

const HUB_FOLDER: &str = "hub.git";

pub struct Context {
    given_hub: Option<PathBuf>,
    here: PathBuf,
    pub json: bool,
}

impl Context {
    pub fn new(hub: Option<OsString>, json: bool) -> Result<Self> {
        let here = std::env::current_dir().context("the working folder is gone")?;
        let given_hub = hub.filter(|hub| !hub.is_empty()).map(PathBuf::from);
        let given_hub = given_hub.map(|path| {
            path.strip_prefix("file://").map_or(path.clone(), |rest| Path::new("/").join(rest))
        });
        if given_hub.as_ref().is_some_and(|hub| crate::target::is_url(&hub.to_string_lossy())) {
            return Err(bad_input!("this stakeout works on local hubs only; give --hub a path"));
        }
        Ok(Self { given_hub, here, json })
    }

    /// Where `init` puts a hub.
    pub fn new_hub_path(&self) -> PathBuf {
        match &self.given_hub {
            Some(path) => self.here.join(path),
            None => self.here.join(dirs::PROJECT).join(HUB_FOLDER),
        }
    }

    /// The given hub, or the nearest one from the working folder upward.
    pub fn hub_path(&self) -> PathBuf {
        let mut above =
            self.here.ancestors().map(|folder| folder.join(dirs::PROJECT).join(HUB_FOLDER));
        let nearest = above.find(|hub| hub.exists()).filter(|_| self.given_hub.is_none());
        nearest.unwrap_or_else(|| self.new_hub_path())
    }

    /// The `.stakeout/` that the hub is in, or else the working folder's.
    pub fn campaign_folder(&self, hub: &Path) -> PathBuf {
        let beside = hub.parent().filter(|folder| folder.ends_with(dirs::PROJECT));
        beside.map_or_else(|| self.here.join(dirs::PROJECT), Path::to_owned)
    }

    pub fn open_hub(&self) -> Result<Hub> {
        let path = self.hub_path();
        if self.given_hub.is_none() && !path.exists() {
            return Err(bad_input!(
                "there is no hub in this folder or above it; start an audit with `stakeout run TARGET`, or give --hub"
            ));
        }
        if self.given_hub.is_none() {
            crate::target::check_untracked(&self.campaign_folder(&path))?;
        }
        let hub = Hub::open(&path)?;
        for (file, why) in &hub.view().ledger.damaged {
            console::say(&format!("warning: passing over {file} in the hub: {why}"));
        }
        Ok(hub)
    }

    pub fn answer<T: Serialize>(&self, data: &T, text: impl FnOnce() -> String) -> Result<()> {
        if self.json {
            console::print_json(serde_json::to_string_pretty(data)?)
        } else {
            console::print(&text())
        }
    }

    /// A command that the user can paste, and that finds the same hub.
    pub fn suggest(&self, arguments: &str) -> String {
        let hub =
            self.given_hub.as_ref().map(|hub| format!(" --hub {}", quote(&hub.to_string_lossy())));
        format!("stakeout {arguments}{}", hub.unwrap_or_default())
    }

    pub fn sandbox(&self, kind: SandboxKind, workspace: &Workspace) -> Result<Sandbox> {
        let hub = self.hub_path();
        let private = [self.campaign_folder(&hub), hub, dirs::state()?, dirs::cache()?];
        Sandbox::new(
            kind,
            workspace.path(),
            private.iter().filter_map(|path| path.canonicalize().ok()).collect(),
        )
    }
}

/// Quotes a word for a POSIX shell.
pub fn quote(word: &str) -> String {
    let is_plain = !word.is_empty()
        && word.chars().all(|c| c.is_ascii_alphanumeric() || "/._-:@=+,".contains(c));
    if is_plain { word.to_owned() } else { format!("'{}'", word.replace('\'', r"'\''")) }
}

/// For records that a person's command writes.
pub fn person() -> Provenance {
    let host = host::name();
    let user = std::env::var("USER").unwrap_or("user".to_owned());
    Provenance::new(&format!("{user}@{host}"), &host, Timestamp::now())
}

pub fn status(hub: &Hub, plan: &Plan, running: Option<AgentKind>) -> Status {
    // With no state folder, only leases say who is alive.
    let dead = Neighbours::of(hub).map(|neighbours| neighbours.dead_owners(&hub.view().ledger));
    Status::new(hub.view(), plan, &dead.unwrap_or_default(), running)
}

/// The one id among `ids` that starts with `prefix`.
pub fn resolve(prefix: &str, what: &str, ids: impl IntoIterator<Item = Id>) -> Result<Id> {
    let prefix = prefix.trim();
    let mut matching: Vec<Id> =
        ids.into_iter().filter(|id| !prefix.is_empty() && id.starts_with(prefix)).collect();
    matching.sort();
    matching.dedup();
    match matching[..] {
        [id] => Ok(id),
        [] => Err(bad_input!(
            "no {what} has an id that starts with `{prefix}`; `stakeout findings` and `stakeout log` list ids"
        )),
        [one, other, ..] => Err(bad_input!(
            "`{prefix}` fits {} ids, such as {} and {}; give more of it",
            matching.len(),
            one.short(),
            other.short()
        )),
    }
}
