//! Turns what the user names into a pinned snapshot.

mod absent;
mod areas;
mod bisect;
mod change;
mod checkout;
mod listing;
pub mod manifests;
mod reach;
mod roles;
mod secrets;
mod shipped;
mod source;
mod submodules;
#[cfg(test)]
mod tests;
pub mod undo;
mod work_tree;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;

pub use areas::is_source;
pub use bisect::{Bisection, Mark, Repository};
pub use change::{base_of, compare};
pub use checkout::from_hub;
pub use roles::{Role, is_own_file, of as role_of};
pub use secrets::is_secret;
pub use source::Source;
pub use work_tree::{check_untracked, keep_from_clean};

use crate::base::cache;
use crate::base::cancel::Cancel;
use crate::base::dirs;
use crate::base::error::bad_input;
use crate::base::files::{self, Scratch};
use crate::campaign::Recipe;
use crate::lang::{self, OpenSandbox, Project, Site};
use crate::record::{Id, Note, Pin, ProjectPin, Provenance, Toolchain};

/// A read-only copy of the target in the cache.
pub struct Snapshot {
    /// The source, as it is stored and shown.
    pub name: String,
    pub commit: Option<String>,
    pub revision: Id,
    pub checkout: PathBuf,
    /// What to call a target whose own files give no name.
    pub title: String,
    /// The toolchain, if something other than the files decides it, such as the package's registry.
    pub toolchain: Option<Toolchain>,
    /// A manifest above or below the root, to suggest to a user who has named the wrong folder.
    stray_manifest: Option<PathBuf>,
    is_published: bool,
    secrets: BTreeSet<PathBuf>,
}

/// The files that mark a project's root, in any language.
fn root_manifests() -> impl Iterator<Item = &'static str> {
    lang::build_systems().flat_map(|one| one.conventions().manifests.split_whitespace())
}

impl Snapshot {
    /// Copies the target, less the folder `hub` if that lies inside it.
    pub fn take(source: &Source, hub: Option<&Path>, scratch: &Path) -> Result<Self> {
        let download = Scratch::new_in(scratch)?;
        let fetched = source.fetch(download.path())?;
        let listing::Listing { files, secrets } = listing::list(&fetched, hub)?;
        let name = fetched.name;
        if files.is_empty() {
            return Err(bad_input!(
                "{name} is empty, or git ignores all its files; give the folder of a project"
            ));
        }
        let below =
            files.iter().filter(|file| root_manifests().any(|manifest| file.ends_with(manifest)));
        let mut above = fetched
            .folder
            .ancestors()
            .flat_map(|folder| root_manifests().map(|manifest| folder.join(manifest)));
        let stray_manifest = below
            .min_by_key(|file| file.components().count())
            .cloned()
            .or_else(|| above.find(|file| file.is_file()));
        let last_part = name
            .split(" at ")
            .next()
            .unwrap_or_default()
            .trim_end_matches('/')
            .rsplit(['/', ':'])
            .next();
        let title = last_part.unwrap_or_default().trim_end_matches(".git").to_owned();
        let (revision, checkout) = checkout::from_folder(&fetched.folder, &files)?;
        Ok(Self {
            name,
            commit: fetched.commit,
            revision,
            checkout,
            title,
            toolchain: source.toolchain(),
            stray_manifest,
            is_published: fetched.is_published,
            secrets,
        })
    }

    /// Treats this snapshot as another revision of `pin`, whose toolchain and name it keeps.
    pub fn following(self, pin: &Pin) -> Self {
        let title = pin.packages.first().map_or(self.title, |package| package.name.clone());
        Self { title, toolchain: self.toolchain.or(Some(pin.toolchain)), ..self }
    }

    /// Chooses `wanted` as the toolchain, if none is set yet and it could build the snapshot.
    pub fn preferring(self, wanted: Toolchain, recipe: &Recipe) -> Self {
        let fits = lang::conventions(wanted).manifests.is_empty()
            || lang::candidates(&self.checkout, recipe).contains(&wanted);
        Self { toolchain: self.toolchain.or(fits.then_some(wanted)), ..self }
    }

    /// Pins the snapshot: resolves its dependencies, records the toolchain and splits it into areas.
    pub fn pin(
        &self,
        recipe: &Recipe,
        provenance: Provenance,
        scratch: &Path,
        sandbox: OpenSandbox,
    ) -> Result<Pin> {
        let pin = self.pin_with(self.survey(recipe, scratch, sandbox)?, provenance);
        let areas = areas::split(&self.checkout, &pin.packages, pin.toolchain);
        Ok(Pin { areas, ..pin })
    }

    /// The files that the snapshot refers to but does not hold, and the secrets that were left out.
    pub fn absent(&self) -> Result<Vec<Note>> {
        // A published package is whole as it ships.
        if self.is_published { Ok(Vec::new()) } else { absent::find(&self.checkout, &self.secrets) }
    }

    /// Makes a temporary pin that no hub stores. Its dependencies are resolved once per machine.
    pub fn temporary_pin(
        &self,
        recipe: &Recipe,
        provenance: Provenance,
        scratch: &Path,
        sandbox: OpenSandbox,
    ) -> Result<Pin> {
        let key = format!(
            "{} {:?} {:?} {recipe:?} {}",
            self.revision,
            self.toolchain,
            self.title,
            env!("CARGO_PKG_VERSION")
        );
        let kept = dirs::cache()?.join("pins").join(Id::of(key).to_string());
        let file = kept.join("survey.json");
        cache::build_once(&kept, &Cancel::default(), || {
            files::write(&file, serde_json::to_vec(&self.survey(recipe, scratch, sandbox)?)?)
        })?;
        Ok(self.pin_with(serde_json::from_slice(&std::fs::read(file)?)?, provenance))
    }

    /// Opens the snapshot as a project to run reproducers against, with no hub.
    pub fn open(
        &self,
        recipe: &Recipe,
        scratch: &Path,
        sandbox: OpenSandbox,
    ) -> Result<Arc<dyn Project>> {
        let pin = self.temporary_pin(recipe, Provenance::default(), scratch, sandbox)?;
        lang::open(&pin.project(), &self.checkout, recipe, &Cancel::default())
    }

    fn survey(&self, recipe: &Recipe, scratch: &Path, sandbox: OpenSandbox) -> Result<ProjectPin> {
        let likeliest = || lang::candidates(&self.checkout, recipe).first().copied();
        let Some(toolchain) = recipe.toolchain.or(self.toolchain).or_else(likeliest) else {
            let hint = self
                .stray_manifest
                .iter()
                .map(|file| format!(" There is one at {}.", file.display()));
            return Err(bad_input!(
                "{} has no {} or importable module at its root.{} For any other language, give a build and a run line with --config",
                self.name,
                Vec::from_iter(root_manifests()).join(", "),
                hint.collect::<String>()
            ));
        };
        let scratch = Scratch::new_in(scratch)?;
        let site = Site {
            checkout: &self.checkout,
            folder: "",
            name: &self.title,
            recipe,
            scratch: scratch.path(),
            open_sandbox: sandbox,
        };
        lang::survey(toolchain, &site)
    }

    fn pin_with(&self, survey: ProjectPin, provenance: Provenance) -> Pin {
        let ProjectPin { toolchain, versions, packages, lockfile, .. } = survey;
        Pin {
            source: self.name.clone(),
            revision: self.revision,
            commit: self.commit.clone(),
            toolchain,
            versions,
            packages,
            areas: Vec::new(),
            absent: Vec::new(),
            lockfile,
            change: None,
            supersedes: Vec::new(),
            provenance,
        }
    }
}
