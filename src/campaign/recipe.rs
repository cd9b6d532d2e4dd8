//! `[target]`: how to build and run a target whose own files do not say.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::{SETTINGS_FILE, Settings};
use crate::base::error::bad_input;
use crate::base::{files, text};
use crate::record::{Dependencies, Id, Toolchain};

const LARGEST_FILE: u64 = 256 * 1024;

/// The `[target]` settings. Their command lines run in the sandbox.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Recipe {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub toolchain: Option<Toolchain>,
    /// The members of a Cargo workspace to audit, if not its default ones.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub packages: BTreeSet<String>,
    /// The build command, which runs once in a copy of the target.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub build: Option<String>,
    /// The command that compiles a reproducer, which runs in a copy of its folder.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub compile: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run: Option<String>,
    /// The programs that these commands need.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub needs: Vec<String>,
    /// Packages to pin, besides those that a Python or Node target names.
    #[serde(skip_serializing_if = "Dependencies::is_empty")]
    pub dependencies: Dependencies,
}

impl Recipe {
    /// Reads a `stakeout.toml`, or a file that has only the keys of its `[target]`.
    pub fn read(path: &Path) -> Result<Self> {
        let name = path.display().to_string();
        let source = text::decode(&files::read_input(path, LARGEST_FILE)?, &name)?;
        let keys: toml::Table = text::parse_toml(&source, &name)?;
        match keys.iter().any(|(key, value)| value.is_table() && key != "dependencies") {
            true => Ok(text::parse_toml::<Settings>(&source, &name)?.target),
            false => text::parse_toml(&source, &name),
        }
    }

    /// Takes the recipe from the flags (`given`) or from an existing campaign folder. They must not disagree.
    pub fn for_new_hub(given: Option<Self>, folder: &Path) -> Result<Self> {
        let settings = folder.join(SETTINGS_FILE);
        let there = if settings.is_file() { Self::read(&settings)? } else { Self::default() };
        match given {
            Some(given) if there != Self::default() && there != given => Err(bad_input!(
                "the flags and {} say different things under [target]; remove one of them",
                settings.display()
            )),
            given => Ok(given.unwrap_or(there)),
        }
    }

    /// Adds the recipe to a campaign folder's settings, unless they already have it.
    pub fn write_into(&self, folder: &Path) -> Result<()> {
        let settings = folder.join(SETTINGS_FILE);
        if Self::read(&settings)? == *self {
            return Ok(());
        }
        let before = text::decode(&files::read_input(&settings, LARGEST_FILE)?, SETTINGS_FILE)?;
        let before: Vec<&str> = before.lines().filter(|line| line.trim() != "[target]").collect();
        let table = toml::Table::from_iter([("target".to_owned(), toml::Value::try_from(self)?)]);
        files::write_durably(
            folder,
            SETTINGS_FILE,
            format!("{}\n\n{table}", before.join("\n")).as_bytes(),
        )
    }

    /// A hash of the commands, so that the gate judges again after an edit. `None` if there are no commands.
    pub fn lines_hash(&self) -> Option<Id> {
        let lines = [&self.build, &self.compile, &self.run];
        let hash = Id::of_fields(lines.map(|line| line.as_deref().unwrap_or_default()));
        lines.iter().any(|line| line.is_some()).then_some(hash)
    }
}
