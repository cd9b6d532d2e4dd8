//! Any other language, built and run by shell commands that the user gives.

mod project;

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;

use super::{BuildSystem, Conventions, Detection, Language, Project, RegressionTest, Site};
use crate::base::cancel::Cancel;
use crate::campaign::{PromptWords, Recipe};
use crate::record::{Package, ProjectPin, Toolchain};

pub static LANGUAGE: Language = Language {
    build_system: Some(&ShellCommands),
    compiled_extensions: "zig vy",
    ..Language::EMPTY
};

static CONVENTIONS: Conventions = Conventions {
    sources: "*",
    vendored: "vendor",
    prints_errors: false,
    ..Conventions::usual(Toolchain::Command)
};

struct ShellCommands;

impl BuildSystem for ShellCommands {
    fn conventions(&self) -> &'static Conventions {
        &CONVENTIONS
    }

    fn detect(&self, _: &Path, recipe: &Recipe) -> Option<Detection> {
        if recipe.run.is_some() || recipe.compile.is_some() {
            return Some(Detection::RunLine);
        }
        recipe.build.is_some().then_some(Detection::BuildLine)
    }

    fn version(&self) -> Option<Result<String>> {
        None
    }

    fn survey(&self, site: &Site) -> Result<ProjectPin> {
        Ok(ProjectPin {
            folder: String::new(),
            toolchain: Toolchain::Command,
            versions: Default::default(),
            packages: vec![Package { name: site.name.to_owned(), ..Package::default() }],
            lockfile: String::new(),
        })
    }

    fn open(
        &self,
        _: &ProjectPin,
        checkout: &Path,
        recipe: &Recipe,
        _: &Cancel,
    ) -> Result<Arc<dyn Project>> {
        Ok(Arc::new(project::Project::open(checkout, recipe)?))
    }

    fn prompt_words(&self, recipe: &Recipe) -> PromptWords {
        let entry = format!(
            "The entry is built and run by these lines, in which `$TARGET` is the built target: {}",
            serde_json::to_string(recipe).unwrap_or_default()
        );
        PromptWords::of_program("EXT", true, &entry)
    }

    fn regression_test(&self, _: &str, _: &Package) -> Option<RegressionTest> {
        None
    }
}
