//! The text that a pin keeps of what was resolved. It is a requirements file, with a comment for each of the
//! target's own folders that is built into a wheel.

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::is_inside;
use crate::base::error::bad_input;

const BUILD_MARK: &str = "# build ";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Lockfile {
    /// The packages that come from an index.
    pub pins: Vec<String>,
    /// The project, unless it is imported from its folder as it is, and then its path dependencies.
    pub builds: Vec<Build>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Build {
    /// The project's folder or a wheel's file, from the target's root.
    pub folder: String,
    /// The pins of its build back end.
    pub tools: Vec<String>,
}

impl Lockfile {
    pub fn parse(text: &str) -> Result<Self> {
        let mut lockfile = Self::default();
        for line in text.lines() {
            let Some(build) = line.strip_prefix(BUILD_MARK) else {
                lockfile.pins.push(line.to_owned());
                continue;
            };
            let build: Build =
                serde_json::from_str(build).context("cannot read the pinned builds")?;
            if !is_inside(&build.folder) {
                return Err(bad_input!("the pinned folder {} is outside the target", build.folder));
            }
            lockfile.builds.push(build);
        }
        Ok(lockfile)
    }

    pub fn text(&self) -> String {
        let builds =
            self.builds.iter().map(|one| format!("{BUILD_MARK}{}", serde_json::json!(one)));
        self.pins.iter().cloned().chain(builds).map(|line| line + "\n").collect()
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.pins.iter().filter_map(|pin| pin.split(['=', ' ', '[']).next())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn a_lockfile_reads_back_as_it_was_written(
            pins in prop::collection::vec("[a-z]{1,5}==[0-9]( ; os_name == 'nt')?", 0..4),
            folders in prop::collection::vec("([a-z \n#\"]{1,4}/){0,2}[a-z]?", 0..3),
        ) {
            let builds = folders.into_iter().map(|folder| Build { folder, tools: pins.clone() });
            let lockfile = Lockfile { builds: builds.collect(), pins };
            prop_assert_eq!(Lockfile::parse(&lockfile.text()).unwrap(), lockfile);
        }
    }

    #[test]
    fn a_build_outside_the_target_is_refused() {
        for folder in ["../up", "/etc", "a/../../b"] {
            let text = format!(r#"# build {{"folder": "{folder}", "tools": []}}"#);
            assert!(Lockfile::parse(&text).is_err(), "{folder}");
        }
    }
}
