//! Handles a module that fails to load. Under `--diff` that is a finding if it loaded before the change.

use anyhow::Result;

use super::catalogue::{Catalogue, Unloaded};
use super::change::Focus;
use super::change::base::Before;
use super::driver::Oracle;
use super::shape::Signature;
use super::value::{How, Name};
use super::verdicts::Verdicts;
use super::write_up::WriteUp;
use crate::record::{BugClass, Effort, Note};
use crate::work::Work;

impl Unloaded {
    pub fn note(&self) -> Note {
        let Self { module, failure, .. } = self;
        Note::new(module, format!("it cannot be loaded: {}: {}", failure.name, failure.message))
    }

    /// Whether the change reaches the module's own file, or the one in which it fails.
    fn is_in_reach(&self, focus: &Focus) -> bool {
        let mut files = self.files.iter().chain([&self.failure.file]);
        files.any(|file| focus.change.reach.contains_key(file))
    }

    pub fn hunt(
        &self,
        focus: &Focus,
        catalogue: &Catalogue,
        mut verdicts: Verdicts,
    ) -> Result<Work> {
        let name = Name { module: self.module.clone(), path: Vec::new() };
        let case = vec![Signature::bare(name, How::Get).call(Vec::new())];
        if focus.before(&[(case, self.failure.clone())], &Oracle::None)? == [Before::Handles] {
            let runtime = verdicts.driver.project.runtime();
            verdicts.submit(WriteUp::of_loading(self, &catalogue.imported, runtime))?;
        } else if self.is_in_reach(focus) {
            verdicts.results.note_missing(self.note().why);
        }
        let effort =
            Effort { engine: verdicts.driver.engine(), executions: 1, ..Effort::default() };
        Ok(verdicts.results.into_work(effort, vec![BugClass::Crash], Vec::new()))
    }
}
