//! What a pin's `lockfile` holds for a Cargo project: a `Cargo.lock`, and then the choices that were made.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::toolchain_file::Wanted;
use crate::base::text;

const SEPARATOR: &str = "\n# What follows is stakeout's, and is no part of Cargo.lock.\n";

/// Features, each as `PACKAGE/NAME`.
pub type Features = BTreeSet<String>;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Pinned {
    /// The driver's `Cargo.lock`.
    #[serde(skip)]
    pub lockfile: String,
    /// The workspace's root, if that is not the project's own folder.
    pub workspace: Option<String>,
    pub toolchain: Option<Wanted>,
    /// The values of the `--cfg` flags in the target's cargo configuration.
    pub cfg: Vec<String>,
    /// The features that the user chose. They are on in every build.
    pub chosen: Features,
    /// The features to audit in a second build, as far as they build together.
    pub optional: Features,
    /// The features that are not audited, and why.
    pub left_out: BTreeMap<String, String>,
    /// The `Cargo.lock` with the `optional` features on, if that differs.
    pub optional_lockfile: Option<String>,
}

impl Pinned {
    pub fn read(text: &str) -> Result<Self> {
        let (lockfile, choices) = text.split_once(SEPARATOR).unwrap_or((text, ""));
        Ok(Self { lockfile: lockfile.to_owned(), ..text::parse_toml(choices, "the pin")? })
    }

    pub fn to_text(&self) -> Result<String> {
        // Cargo keeps the comments at the top of the target's own lockfile, which could hold the separator.
        let lockfile = self.lockfile.replace(SEPARATOR.trim(), "#");
        if *self == (Self { lockfile: self.lockfile.clone(), ..Self::default() }) {
            return Ok(lockfile);
        }
        Ok([&lockfile, SEPARATOR, &toml::to_string(self)?].concat())
    }

    /// The lockfile that also pins what optional features depend on.
    pub fn widest_lockfile(&self) -> &str {
        self.optional_lockfile.as_ref().unwrap_or(&self.lockfile)
    }

    pub fn package_names(&self) -> Vec<&str> {
        let names = self.widest_lockfile().lines().filter_map(|line| line.strip_prefix("name = "));
        names.map(|name| name.trim_matches('"')).collect()
    }

    pub fn cfg_flags(&self) -> impl Iterator<Item = String> {
        self.cfg.iter().map(|value| format!("--cfg={value}"))
    }
}

/// The names of one package's features.
pub fn features_of<'a>(all: &'a Features, package: &'a str) -> impl Iterator<Item = &'a str> {
    all.iter().filter_map(move |one| one.strip_prefix(package)?.strip_prefix('/'))
}

#[test]
fn the_choices_are_read_back_and_a_bare_lockfile_has_none() {
    let bare = Pinned { lockfile: "version = 4\n".to_owned(), ..Pinned::default() };
    assert_eq!(bare.to_text().unwrap(), bare.lockfile);
    assert_eq!(Pinned::read(&bare.lockfile).unwrap(), bare);
    let full = Pinned {
        toolchain: Some(Wanted::Channel("nightly".to_owned())),
        cfg: vec!["a=\"b\"".to_owned()],
        left_out: [("a/b".to_owned(), "why".to_owned())].into(),
        optional_lockfile: Some(format!("# more{SEPARATOR}version = 4\n")),
        ..bare
    };
    assert_eq!(Pinned::read(&full.to_text().unwrap()).unwrap(), full);
    let forged = Pinned { lockfile: format!("#{SEPARATOR}cfg = ['a']\n"), ..Pinned::default() };
    assert!(Pinned::read(&forged.to_text().unwrap()).unwrap().cfg.is_empty());
}
