//! Go. It is built by the user's own shell commands, as a `command` target.

mod access;
mod grammar;
pub(super) mod traceback;

use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, bail};

use super::{BuildSystem, Conventions, Detection, Language, Project, RegressionTest, Site};
use crate::base::cancel::Cancel;
use crate::campaign::{PromptWords, Recipe};
use crate::gate::access_check::AccessRules;
use crate::record::{Package, ProjectPin, Toolchain};

pub static LANGUAGE: Language = Language {
    dialects: grammar::DIALECTS,
    access: Some(AccessRules { read: access::read, built_by_folder: "go" }),
    manifests: "go.mod go.sum",
    compiled_extensions: "go",
    build_system: Some(&Unbuilt),
    ..Language::EMPTY
};

static CONVENTIONS: Conventions =
    Conventions { sources: "go", ..Conventions::usual(Toolchain::Go) };

struct Unbuilt;

impl BuildSystem for Unbuilt {
    fn conventions(&self) -> &'static Conventions {
        &CONVENTIONS
    }

    fn detect(&self, _: &Path, _: &Recipe) -> Option<Detection> {
        None
    }

    fn version(&self) -> Option<Result<String>> {
        None
    }

    fn survey(&self, _: &Site) -> Result<ProjectPin> {
        bail!("give a build and a run line with --config")
    }

    fn open(&self, _: &ProjectPin, _: &Path, _: &Recipe, _: &Cancel) -> Result<Arc<dyn Project>> {
        bail!("give a build and a run line with --config")
    }

    fn prompt_words(&self, _: &Recipe) -> PromptWords {
        PromptWords { suite: "A suite is `none`.", ..PromptWords::of_program("go", true, "") }
    }

    fn regression_test(&self, _: &str, _: &Package) -> Option<RegressionTest> {
        None
    }
}
