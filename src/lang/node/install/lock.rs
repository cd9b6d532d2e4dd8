//! What a pin's `lockfile` holds for a Node project.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Lock {
    /// The package manager, such as `npm` or `pnpm@10.1.0`. It is empty if the project needs none.
    pub manager: String,
    /// Whether the project is built, and so has its development dependencies.
    pub is_built: bool,
    /// The packages whose dependencies cannot be installed, each with the error.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub left_out: BTreeMap<String, String>,
    /// The development dependencies that cannot be installed. The build may well not need them.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub missing_tools: BTreeSet<String>,
    /// The error of an install that was given up, which may be why a package does not load.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub install_error: Option<String>,
    /// The package manager's own lockfile. It is `None` until the project's has been brought up to date.
    pub text: Option<String>,
}

/// The manager's name for the lockfile in an earlier release's pin, which npm made from the dependencies alone.
pub const DEPENDENCIES_ONLY: &str = "npm, without the project";

impl Lock {
    /// Reads a pin. One that is empty or from an earlier release does not say whether the project is built,
    /// so `is_unbuilt` does.
    pub fn read(pinned: &str, is_unbuilt: bool) -> Self {
        serde_json::from_str(pinned).unwrap_or_else(|_| Self {
            manager: if pinned.is_empty() { "" } else { DEPENDENCIES_ONLY }.to_owned(),
            is_built: is_unbuilt,
            text: Some(pinned.to_owned()),
            ..Self::default()
        })
    }

    /// The text for a pin, which is empty if there is nothing to say.
    pub fn write(&self, is_unbuilt: bool) -> String {
        match *self == Self::read("", is_unbuilt) {
            true => String::new(),
            false => serde_json::json!(self).to_string(),
        }
    }
}

#[test]
fn a_pin_reads_back_and_so_does_one_of_an_earlier_release() {
    let earlier = r#"{"name": "stakeout-driver", "lockfileVersion": 3, "packages": {}}"#;
    let read = Lock::read(earlier, true);
    assert_eq!((&*read.manager, read.is_built), (DEPENDENCIES_ONLY, true));
    assert_eq!(read.text.as_deref(), Some(earlier));
    for manager in ["", "npm", "pnpm@10.1.0"] {
        for [is_built, is_unbuilt] in [[true; 2], [false; 2], [true, false], [false, true]] {
            let (manager, text) = (manager.to_owned(), Some(String::new()));
            let lock = Lock { manager, is_built, text, ..Lock::default() };
            assert_eq!(Lock::read(&lock.write(is_unbuilt), is_unbuilt), lock);
        }
    }
}
