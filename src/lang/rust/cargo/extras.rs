//! The features and dependencies that a reproducer asks for.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;
use toml::{Table, Value};

use super::Project;
use super::metadata::{CargoPackage, Metadata};
use super::pinned::Features;
use crate::record::ReproSpec;
use crate::sandbox::Sandbox;
use crate::toolchain::{Blocked, Profile, Refusal, allowed, tool};

/// What is added to the driver.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Extras {
    pub features: Features,
    /// Members of the target's workspace that are not audited, and their folders.
    pub members: BTreeMap<String, PathBuf>,
    pub from_registry: Table,
}

impl Extras {
    pub fn of_features(features: Features) -> Self {
        Self { features, ..Self::default() }
    }

    fn of(spec: &ReproSpec, project: &Project) -> Result<Self> {
        let members =
            Metadata::of_workspace(&project.rust, &project.checkout, &project.workspace)?.packages;
        let is_pinned = |name: &str| project.packages.iter().any(|package| package.name == name);
        let mut extras = Self::default();
        for (name, dependency) in spec.dependencies.iter() {
            let Some(member) = members.iter().find(|member| member.name == *name) else {
                let mut dependency = dependency.clone();
                dependency.version =
                    Some(dependency.version).filter(|one| !one.is_empty()).unwrap_or("*".into());
                extras.from_registry.insert(name.clone(), Value::try_from(dependency)?);
                continue;
            };
            extras.features.extend(dependency.features.iter().map(|one| format!("{name}/{one}")));
            if !is_pinned(name) {
                let folder = member.folder().strip_prefix(&project.checkout)?;
                extras.members.insert(name.clone(), folder.to_owned());
            }
        }
        let is_built =
            |one: &&CargoPackage| is_pinned(&one.name) || extras.members.contains_key(&one.name);
        let members: Vec<&CargoPackage> = members.iter().filter(is_built).collect();
        let has_any = spec.features.iter().any(|wanted| !named(wanted, &members).is_empty());
        for wanted in &spec.features {
            let found = named(wanted, &members);
            // The fuzzer names every optional feature, and another revision may lack some of them.
            if found.is_empty() && !(has_any && wanted.contains('/')) {
                Err(Refusal::does_not_build(format!("the target has no feature `{wanted}`")))?;
            }
            extras.features.extend(found);
        }
        extras.features.retain(|feature| !project.choices.chosen.contains(feature));
        Ok(extras)
    }
}

/// The features that `NAME` or `PACKAGE/NAME` means.
pub fn named(wanted: &str, packages: &[&CargoPackage]) -> Features {
    let (package, feature) = wanted.split_once('/').unwrap_or(("", wanted));
    let owners = packages.iter().filter(|one| {
        (package.is_empty() || package == one.name) && one.features.contains_key(feature)
    });
    owners.map(|owner| format!("{}/{feature}", owner.name)).collect()
}

impl Project {
    /// The same target with what a reproducer asks for. That is this very build, if it has all of it.
    pub(super) fn for_reproducer(&self, spec: &ReproSpec, sandbox: &Sandbox) -> Result<Self> {
        if spec.features.is_empty() && spec.dependencies.is_empty() {
            return Ok(self.clone());
        }
        let extras = Extras::of(spec, self)?;
        let (names, pinned) = (|| extras.from_registry.keys(), self.choices.package_names());
        let usual = crate::lang::rust::ALLOWED_PACKAGES;
        allowed::check(names(), &pinned, usual, str::to_owned, sandbox)?;
        let with = |extras| match self.with(extras, sandbox.cancel()) {
            Err(error)
                if Blocked::behind(&error)
                    .is_some_and(|one| tool::is_unknown_package(&one.detail)) =>
            {
                Err(Refusal::does_not_build(error.to_string()).into())
            }
            fetched => fetched,
        };
        if names().len() > 0 && names().all(|name| pinned.contains(&name.as_str())) {
            let plain = with(Extras { from_registry: Table::new(), ..extras.clone() })?;
            let libraries = plain.build_as(sandbox, Profile::Release)?.linking.libraries;
            let mut wanted = spec
                .dependencies
                .iter()
                .filter(|(name, _)| extras.from_registry.contains_key(*name));
            if wanted.all(|(name, wanted)| libraries.iter().any(|one| one.satisfies(name, wanted)))
            {
                return Ok(plain);
            }
        }
        with(extras)
    }
}
