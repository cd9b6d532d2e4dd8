//! C and C++. They are built by the user's own shell commands, as a `command` target.

mod access;
mod grammar;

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
    access: Some(AccessRules { read: access::read, built_by_folder: "c cc cpp" }),
    compiled_extensions: "c h cc cpp cxx hpp",
    build_system: Some(&Unbuilt),
    ..Language::EMPTY
};

static CONVENTIONS: Conventions =
    Conventions { sources: "c h cc cpp cxx hpp", ..Conventions::usual(Toolchain::C) };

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
        PromptWords { suite: "A suite is `none`.", ..PromptWords::of_program("c", true, "") }
    }

    fn regression_test(&self, _: &str, _: &Package) -> Option<RegressionTest> {
        None
    }
}
