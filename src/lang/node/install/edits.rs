//! The changes that a copy of the target gets before it is installed or built.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::joined;
use super::manager::{Kind, Manager, PNPM_WORKSPACE};
use super::manifest::{MANIFEST, Manifest};
use super::shell::Shell;
use crate::base::{files, text};
use crate::sandbox::MIB;
use crate::toolchain::Blocked;

/// The request that `support/edit.cjs` takes. Files are named from the target's root.
#[derive(Default, Serialize, Deserialize)]
pub struct Edits {
    /// The new value of each field of a manifest. `null` removes the field.
    manifests: BTreeMap<String, Map<String, Value>>,
    pub files: BTreeMap<String, String>,
}

impl Edits {
    fn of(&mut self, manifest: &Manifest) -> &mut Map<String, Value> {
        self.manifests.entry(joined(&manifest.path, MANIFEST)).or_default()
    }

    pub fn set(&mut self, manifest: &Manifest, field: &str, value: Value) {
        if manifest.json[field] != value {
            self.of(manifest).insert(field.to_owned(), value);
        }
    }

    /// Keeps only some of the dependencies in a section.
    pub fn retain(
        &mut self,
        manifest: &Manifest,
        section: &str,
        keep: impl Fn(&str, &str) -> bool,
    ) {
        let mut kept = manifest.section(section);
        kept.retain(|name, range| keep(name, range.as_str().unwrap_or_default()));
        if kept != manifest.section(section) {
            self.set(manifest, section, kept.into());
        }
    }

    /// Gives a manifest the entry points of its `publishConfig`, as every edit does.
    pub fn publish(&mut self, manifest: &Manifest) {
        if manifest.is_changed_when_published() {
            self.of(manifest);
        }
    }

    /// Removes what would make a tool refuse this Node or this package manager, or download another.
    pub fn lift_tool_rules(&mut self, manifest: &Manifest, manager: &Manager) {
        self.set(manifest, "devEngines", Value::Null);
        self.retain(manifest, "engines", |name, _| name == "node");
        if manifest.json.get("packageManager").is_some() && manager.kind != Kind::Npm {
            self.set(manifest, "packageManager", manager.name().into());
        }
    }

    /// Removes a project's settings that would download another Node, or that need a secret from its CI.
    pub fn lift_settings(&mut self, checkout: &Path, folder: &str) {
        let unwanted =
            text::pattern(r"(?m)^(use-node-version|useNodeVersion|\S*(_auth|npmAuth).*\$\{).*$");
        for file in [".npmrc", ".yarnrc.yml", PNPM_WORKSPACE].map(|name| joined(folder, name)) {
            let bytes = files::read_inside(checkout, &file, MIB).unwrap_or_default();
            if let Cow::Owned(kept) = unwanted.replace_all(&String::from_utf8_lossy(&bytes), "") {
                self.files.insert(file, kept);
            }
        }
    }

    pub fn apply(&self, shell: &Shell) -> Result<()> {
        if self.manifests.is_empty() && self.files.is_empty() {
            return Ok(());
        }
        let job = shell.job("", "node -e \"$1\"").args(["sh", include_str!("../support/edit.cjs")]);
        let edited = shell.sandbox.run(&job.stdin(serde_json::to_vec(self)?))?;
        match edited.succeeded() {
            true => Ok(()),
            false => {
                Err(Blocked::does_not_build(shell.complaint("the edit of a manifest", &edited)))
            }
        }
    }
}
