//! `[target]`: how to build and run a target whose own files do not say.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::{SETTINGS_FILE, Settings};
use crate::base::error::bad_input;
use crate::base::{files, text};
use crate::record::{Dependencies, Files, Id, Scope, Toolchain};

const LARGEST_FILE: u64 = 256 * 1024;

/// The `[target]` settings. Their command lines run in the sandbox.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Recipe {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub toolchain: Option<Toolchain>,
    /// The members of a Cargo workspace to audit, if not all of them.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub packages: BTreeSet<String>,
    /// The Cargo features to turn on in every build. If there are none, all optional ones are audited too.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub features: BTreeSet<String>,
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
    /// The patterns of `--include`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub include: Vec<String>,
    /// The patterns of `--exclude`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub exclude: Vec<String>,
    /// Whether the commands are still to be written, by a set-up task. No other task is due until then.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub set_up: bool,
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
        let settings = self.put_in_settings(&files::read_input(&settings, LARGEST_FILE)?)?;
        files::write_durably(folder, SETTINGS_FILE, &settings)
    }

    /// A campaign's files, with this recipe in place of their own.
    pub fn put_in(&self, campaign: &Files) -> Result<Files> {
        let settings =
            self.put_in_settings(campaign.get(SETTINGS_FILE).map_or(&[], Vec::as_slice))?;
        Ok(campaign.clone().into_iter().chain([(SETTINGS_FILE.to_owned(), settings)]).collect())
    }

    /// Replaces the `[target]` table, and keeps the other lines and all comments.
    fn put_in_settings(&self, settings: &[u8]) -> Result<Vec<u8>> {
        let (settings, mut is_inside) = (text::decode(settings, SETTINGS_FILE)?, false);
        let kept = settings.lines().filter(|line| {
            if let Some(header) = line.trim().strip_prefix('[') {
                is_inside = header.trim_start().starts_with("target");
            }
            !is_inside || line.trim().starts_with('#')
        });
        let table = toml::Table::from_iter([("target".to_owned(), toml::Value::try_from(self)?)]);
        Ok(format!("{}\n\n{table}", Vec::from_iter(kept).join("\n")).into_bytes())
    }

    /// This recipe with the commands of another, which end the wait for a set-up task.
    pub fn with_commands_of(&self, other: &Self) -> Self {
        let Self { build, compile, run, needs, .. } = other.clone();
        Self { build, compile, run, needs, set_up: false, ..self.clone() }
    }

    pub fn scope(&self) -> Scope {
        Scope { include: self.include.clone(), exclude: self.exclude.clone() }
    }

    pub fn without_scope(&self) -> Self {
        Self { include: Vec::new(), exclude: Vec::new(), ..self.clone() }
    }

    /// Whether it has commands or members, which describe a single project at the root.
    pub fn is_for_one_project(&self) -> bool {
        self.lines_hash().is_some() || !self.packages.is_empty()
    }

    /// Whether a toolchain that needs no commands may be detected. The user's own commands make a `command`
    /// target, unless the settings name that toolchain.
    pub fn allows(&self, toolchain: Toolchain) -> bool {
        self.lines_hash().is_none() || self.toolchain == Some(toolchain)
    }

    /// The settings that apply to the project in `folder`. Commands and added packages are for the root only.
    pub fn for_folder(&self, folder: &str) -> Self {
        match folder {
            "" => self.clone(),
            _ => Self {
                build: None,
                compile: None,
                run: None,
                dependencies: Dependencies::default(),
                ..self.clone()
            },
        }
    }

    /// A hash of the commands, so that the gate judges again after an edit. `None` if there are no commands.
    pub fn lines_hash(&self) -> Option<Id> {
        let lines = [&self.build, &self.compile, &self.run];
        let hash = Id::of_fields(lines.map(|line| line.as_deref().unwrap_or_default()));
        lines.iter().any(|line| line.is_some()).then_some(hash)
    }
}
