//! Chooses the toolchain that the target's `rust-toolchain.toml` asks for, among those that are installed.

use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;

use anyhow::Result;
use regex::Regex;
use serde::{Deserialize, Serialize};

use super::Rust;
use crate::base::{files, host, text};

/// The oldest release, 1.N, that compiles stakeout's probe and harnesses.
const OLDEST_MINOR: u32 = 82;
/// In rustup's order of precedence.
const FILES: [&str; 2] = ["rust-toolchain", "rust-toolchain.toml"];

/// rustup would also take a path in place of a name, and then the target would choose a program.
static NAME: LazyLock<Regex> = LazyLock::new(|| text::pattern(r"^(?-u:\w[\w.-]*)$"));

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Wanted {
    Channel(String),
    Path(String),
}

impl Wanted {
    /// Reads the nearest toolchain file in or above `folder`.
    pub fn read(checkout: &Path, folder: &str) -> Result<Option<Self>> {
        let mut names = Path::new(folder).ancestors().flat_map(|up| FILES.map(|one| up.join(one)));
        let Some(name) = names.find(|name| checkout.join(name).is_file()) else { return Ok(None) };
        let name = name.to_string_lossy();
        let source = text::decode(&files::read_inside(checkout, &name, 64 << 10)?, &name)?;
        if !source.contains(['=', '[']) {
            return Ok(source.split_whitespace().next().map(|one| Self::Channel(one.to_owned())));
        }
        let file: toml::Table = text::parse_toml(&source, &name)?;
        let value = |key| Some(file.get("toolchain")?.get(key)?.as_str()?.to_owned());
        Ok(value("path").map(Self::Path).or(value("channel").map(Self::Channel)))
    }

    /// The installed toolchain that this names, or else why there is none to use.
    fn find(&self, default: &Rust) -> Result<Rust, String> {
        let name = match self {
            Self::Channel(name) if NAME.is_match(name) => name,
            _ => return Err("stakeout runs no toolchain that a target supplies".to_owned()),
        };
        let is_stable = !default.release().contains('-');
        let is_default =
            is_stable && format!("{}.", default.release()).starts_with(&format!("{name}."));
        if is_default {
            return Ok(default.clone());
        }
        if std::env::var_os("RUSTUP_TOOLCHAIN").is_some_and(|set| !set.is_empty()) {
            let is_it = installed(name).is_some_and(|one| one.version == default.version);
            return is_it
                .then(|| default.clone())
                .ok_or("RUSTUP_TOOLCHAIN overrides it".to_owned());
        }
        match installed(name) {
            Some(rust) if rust.minor() >= OLDEST_MINOR => Ok(rust),
            Some(_) => Err(format!("stakeout needs Rust 1.{OLDEST_MINOR} or later")),
            None if name == "stable" && is_stable => Ok(default.clone()),
            None => Err(format!("it is not installed; run `rustup toolchain install {name}`")),
        }
    }
}

fn installed(name: &str) -> Option<Rust> {
    let mut rustup = Command::new("rustup");
    rustup.args(["which", "--toolchain", name, "rustc"]);
    let rustc = host::output(rustup.current_dir("/").env("RUSTUP_AUTO_INSTALL", "0")).ok()?;
    Rust::of(Path::new(String::from_utf8(rustc).ok()?.trim())).ok()
}

impl Rust {
    /// The toolchain to build with. If it is not the `wanted` one, the text says so and why.
    pub fn choose(wanted: Option<&Wanted>) -> Result<(Self, Option<String>)> {
        let default = Self::locate()?;
        let Some(wanted @ (Wanted::Channel(name) | Wanted::Path(name))) = wanted else {
            return Ok((default, None));
        };
        Ok(match wanted.find(&default) {
            Ok(rust) => (rust, None),
            Err(why) => {
                let (name, release) = (text::one_line(name, 100), default.release());
                let warning = format!(
                    "the target asks for the Rust toolchain `{name}` and is built with {release}, since {why}"
                );
                (default, Some(warning))
            }
        })
    }
}

#[test]
fn the_nearest_file_counts_in_either_format() {
    let root = tempfile::tempdir().unwrap();
    let write = |name: &str, text: &str| files::write(&root.path().join(name), text).unwrap();
    let read = |folder| Wanted::read(root.path(), folder).unwrap();
    assert_eq!(read("a/b"), None);
    write("rust-toolchain.toml", "[toolchain]\nchannel = '1.90'\ncomponents = ['clippy']\n");
    write("a/rust-toolchain", "nightly\n");
    write("c/rust-toolchain.toml", "[toolchain]\npath = '/opt/rust'\n");
    write("d/rust-toolchain.toml", "[toolchain]\ncomponents = ['clippy']\n");
    assert_eq!(read("b"), Some(Wanted::Channel("1.90".to_owned())));
    assert_eq!(read("a/b"), Some(Wanted::Channel("nightly".to_owned())));
    assert_eq!(read("c"), Some(Wanted::Path("/opt/rust".to_owned())));
    assert_eq!(read("d"), None);
}
