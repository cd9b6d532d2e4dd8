//! The hub: a bare git repository that is the whole truth of an audit.

mod branch;
mod create;
mod history;
pub mod lease;
mod objects;
mod snapshot;
mod transact;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use gix::ObjectId;

pub use history::Entry;
pub use transact::Batch;

use crate::base::error::bad_input;
use crate::campaign::Campaign;
use crate::record::layout::{self, Place};
use crate::record::{Files, Id, Ledger, Manifest, Pin};

/// One process's view of a hub. Reading takes no lock.
pub struct Hub {
    repo: gix::Repository,
    path: PathBuf,
    manifest: Manifest,
    tip: ObjectId,
    tree: ObjectId,
    view: View,
}

/// What the tip says.
pub struct View {
    pub ledger: Ledger,
    pub campaign: Arc<Campaign>,
    pub pin: Arc<Pin>,
    pub pin_id: Id,
}

impl View {
    pub fn plan(&self) -> crate::plan::Plan<'_> {
        crate::plan::Plan::derive(&self.ledger, &self.campaign, &self.pin)
    }
}

impl Hub {
    /// Whether `path` is a hub that `init` has finished.
    pub fn exists(path: &Path) -> bool {
        open_repo(path).is_ok_and(|repo| matches!(branch::tip(&repo, branch::SHARED), Ok(Some(_))))
    }

    pub fn open(path: &Path) -> Result<Self> {
        let not_a_hub = |why: &str| {
            bad_input!(
                "{} is not a stakeout hub: {why}. Check --hub, or make one with `stakeout init TARGET`",
                path.display()
            )
        };
        let path = path.canonicalize().map_err(|_| not_a_hub("it does not exist"))?;
        let repo = open_repo(&path).map_err(|_| not_a_hub("it is not a bare git repository"))?;
        let tip = branch::tip(&repo, branch::SHARED)?;
        let tip = tip.ok_or_else(|| not_a_hub("it has no branch `stakeout`"))?;
        let tree = objects::tree_of(&repo, tip)?;

        let manifest = objects::read_file(&repo, tree, layout::MANIFEST)?;
        let manifest =
            read_manifest(&manifest.ok_or_else(|| not_a_hub("it has no stakeout.json"))?)?;
        let mut ledger = Ledger::default();
        read_changes(&repo, repo.empty_tree().id, tree, &mut ledger)?;
        let (pin_id, pin) = current_pin(&ledger)?;
        let view = View { campaign: parse_campaign(&ledger)?, pin, pin_id, ledger };
        Ok(Self { repo, path, manifest, tip, tree, view })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn id(&self) -> &str {
        &self.manifest.hub
    }

    /// Names this hub among those that a machine has worked on.
    pub fn key(&self) -> String {
        Id::of_fields([self.path.as_os_str().as_encoded_bytes(), self.manifest.hub.as_bytes()])
            .short()
    }

    pub fn tip(&self) -> ObjectId {
        self.tip
    }

    pub fn view(&self) -> &View {
        &self.view
    }

    /// Brings the view up to the tip by reading only what changed. Returns whether anything did.
    pub fn refresh(&mut self) -> Result<bool> {
        let tip = branch::tip(&self.repo, branch::SHARED)?;
        let tip = tip.with_context(|| format!("the hub at {} has gone", self.path.display()))?;
        if tip == self.tip {
            return Ok(false);
        }
        let tree = objects::tree_of(&self.repo, tip)?;
        let ledger = &mut self.view.ledger;
        let (campaign_generation, pins) = (ledger.campaign_generation, ledger.pins.len());
        read_changes(&self.repo, self.tree, tree, ledger)?;
        if ledger.campaign_generation != campaign_generation {
            self.view.campaign = parse_campaign(ledger)?;
        }
        if ledger.pins.len() != pins {
            (self.view.pin_id, self.view.pin) = current_pin(ledger)?;
        }
        (self.tip, self.tree) = (tip, tree);
        Ok(true)
    }

    /// A finding's reproducer, checked against the hashes that its id covers.
    pub fn reproducer(&self, id: Id) -> Result<Files> {
        let finding = self.view.ledger.finding(id).with_context(|| format!("no finding {id}"))?;
        let folder = layout::reproducer_folder(id);
        let read = |(name, hash): (&String, &Id)| {
            let path = format!("{folder}/{name}");
            let bytes = objects::read_file(&self.repo, self.tree, &path)?;
            let bytes = bytes.filter(|bytes| Id::of(bytes) == *hash && layout::is_storable(name));
            Ok((name.clone(), bytes.with_context(|| format!("{path} is damaged in the hub"))?))
        };
        finding.reproducer.iter().map(read).collect()
    }
}

/// Opens the repository with none of the user's git configuration, so that it reads the same everywhere.
fn open_repo(path: &Path) -> Result<gix::Repository> {
    let repo = gix::open_opts(path, gix::open::Options::isolated().open_path_as_is(true))?;
    anyhow::ensure!(repo.is_bare(), "{} is not a bare repository", path.display());
    Ok(repo)
}

/// Checks the format version before anything else is decoded.
fn read_manifest(bytes: &[u8]) -> Result<Manifest> {
    let damaged = "the hub's stakeout.json is damaged";
    let manifest: serde_json::Value = serde_json::from_slice(bytes).context(damaged)?;
    let format = manifest["format"].as_u64().context(damaged)?;
    anyhow::ensure!(
        format <= Manifest::FORMAT.into(),
        "the hub has format {format}, and this stakeout reads up to {}; upgrade stakeout",
        Manifest::FORMAT
    );
    serde_json::from_value(manifest).context(damaged)
}

fn read_changes(
    repo: &gix::Repository,
    old: ObjectId,
    new: ObjectId,
    ledger: &mut Ledger,
) -> Result<()> {
    for change in objects::changed_files(repo, old, new)? {
        let path = change.path.to_string();
        if let (layout::MANIFEST, Some(blob)) = (path.as_str(), change.blob) {
            // A newer stakeout may upgrade the hub while this one is at work on it.
            read_manifest(&repo.find_blob(blob)?.data)?;
        } else if let Some(place) = Place::of(&path) {
            let blob = change.blob.map(|id| repo.find_blob(id)).transpose();
            let blob = blob.with_context(|| format!("cannot read {path} from the hub"))?;
            ledger.apply(&path, place, blob.as_ref().map(|blob| blob.data.as_slice()));
        }
    }
    Ok(())
}

fn parse_campaign(ledger: &Ledger) -> Result<Arc<Campaign>> {
    Ok(Arc::new(Campaign::parse(&ledger.campaign).context("the hub's campaign cannot be read")?))
}

fn current_pin(ledger: &Ledger) -> Result<(Id, Arc<Pin>)> {
    let (id, pin) = ledger.pin().context("the hub has no readable pin of a target")?;
    Ok((*id, Arc::new(pin.clone())))
}
