//! Handles a module that fails to load. Under `--diff` that is a finding if it loaded before the change.

use anyhow::Result;

use super::catalogue::{Catalogue, Unloaded};
use super::driver::Driver;
use super::focus::Focus;
use super::runner::{Execution, Oracle, Runner, Traced};
use super::shape::Signature;
use super::value::{How, Name};
use super::{compare, hunt, write_up};
use crate::fuzz::{Results, SearchContext};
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
        driver: &Driver,
        catalogue: &Catalogue,
        focus: &Focus,
        context: &SearchContext,
    ) -> Result<Work> {
        let mut results = Results::new(format!("loading {}", self.module), context);
        let name = Name { module: self.module.clone(), path: Vec::new() };
        let case = vec![Signature::bare(name, How::Get).call(Vec::new())];
        let mut base = Runner::new(&focus.base, &Oracle::None, Traced::None, None);
        if compare::run_on_base(&mut base, &[case])?.iter().any(Execution::is_handled) {
            let is_imported = catalogue.imported.contains(&self.module);
            let written = write_up::of_loading(self, is_imported, driver.project);
            write_up::submit(written, &self.failure, driver.project, context, &mut results)?;
        } else if self.is_in_reach(focus) {
            results.note_missing(self.note().why);
        }
        let effort = Effort { engine: hunt::ENGINE.to_owned(), executions: 1, ..Effort::default() };
        Ok(results.into_work(effort, vec![BugClass::Crash], Vec::new()))
    }
}
