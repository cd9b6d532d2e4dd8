//! The standard metadata of a built package: its name, version, requirements and commands.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;

use crate::base::{files, text};

const LARGEST_FILE: u64 = 32 << 20;

#[derive(Default)]
pub struct Metadata {
    pub name: String,
    pub version: String,
    pub requirements: Vec<String>,
    /// Each command, and the `module:function` that it calls.
    pub scripts: BTreeMap<String, String>,
}

/// Normalises a package name, as installers do before they compare names.
pub fn plain_name(name: &str) -> String {
    let words = name.split(|one: char| !one.is_ascii_alphanumeric()).filter(|one| !one.is_empty());
    Vec::from_iter(words).join("-").to_lowercase()
}

/// The text of a file under `root`, which is empty if there is no such file.
pub fn read(root: &Path, name: &str) -> Result<String> {
    match root.join(name).is_file() {
        true => text::decode(&files::read_inside(root, name, LARGEST_FILE)?, name),
        false => Ok(String::new()),
    }
}

pub fn names_in(folder: &Path) -> Vec<String> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let mut names: Vec<String> =
        entries.flat_map(|entry| entry.file_name().into_string()).collect();
    names.sort();
    names
}

/// The name of the metadata's folder in an unpacked wheel.
pub fn folder_in(wheel: &Path) -> Option<String> {
    names_in(wheel).into_iter().find(|name| name.ends_with(".dist-info"))
}

impl Metadata {
    /// `None` if the folder is not an unpacked wheel.
    pub fn of_wheel(wheel: &Path) -> Result<Option<Self>> {
        let Some(about) = folder_in(wheel) else { return Ok(None) };
        let entry_points = read(wheel, &format!("{about}/entry_points.txt"))?;
        let section =
            entry_points.lines().skip_while(|line| line.trim() != "[console_scripts]").skip(1);
        let lines = section.take_while(|line| !line.starts_with('['));
        let first_word = |text: &str| text.split_whitespace().next().unwrap_or_default().to_owned();
        let scripts = lines.filter_map(|line| line.split_once('='));
        let scripts = scripts.map(|(name, function)| (first_word(name), first_word(function)));
        let headers = Self::parse(&read(wheel, &format!("{about}/METADATA"))?);
        Ok(Some(Self { scripts: scripts.collect(), ..headers }))
    }

    /// Reads the headers of a `METADATA` or a `PKG-INFO` file.
    pub fn parse(text: &str) -> Self {
        let mut metadata = Self::default();
        let headers = text.lines().take_while(|line| !line.is_empty());
        for (key, value) in headers.filter_map(|line| line.split_once(": ")) {
            match key {
                "Name" => metadata.name = value.to_owned(),
                "Version" => metadata.version = value.to_owned(),
                "Requires-Dist" if !value.contains("extra ==") => {
                    metadata.requirements.push(value.to_owned())
                }
                _ => {}
            }
        }
        metadata
    }
}
