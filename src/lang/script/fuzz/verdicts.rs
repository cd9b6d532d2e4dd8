//! Collects a hunt's results. A failure becomes a candidate only if the gate reproduces it here.

use anyhow::Result;

use super::driver::{Driver, Event};
use super::write_up::WriteUp;
use crate::fuzz::{Results, SearchContext};
use crate::gate::{self, Revision};
use crate::record::{Files, GateReport, Note, Reason, Reproducer, Verdict};
use crate::target::undo;

pub struct Verdicts<'a> {
    pub driver: &'a Driver<'a>,
    pub context: &'a SearchContext<'a>,
    pub results: Results,
}

impl<'a> Verdicts<'a> {
    pub fn new(name: String, driver: &'a Driver<'a>, context: &'a SearchContext<'a>) -> Self {
        Self { driver, context, results: Results::new(name, context) }
    }

    pub fn handle_event(&mut self, event: Event) {
        match event {
            Event::Aside(Note { what, why }) => {
                self.results.set_aside.insert(self.results.note(&what, &why));
            }
            Event::Unfinished(why) | Event::Broken(why) => self.results.note_unfinished(why),
            _ => {}
        }
    }

    pub fn note_gap(&mut self, Note { what, why }: Note) {
        self.results.not_examined.insert(self.results.note(&what, &why));
    }

    /// Runs the gate on a write-up's reproducer. Returns `None` if no valid reproducer can be written.
    fn judge(&self, write_up: &WriteUp) -> Result<Option<(Files, GateReport)>> {
        let Driver { project, sandbox, .. } = self.driver;
        let files = write_up.reproducer(*project)?;
        let parsed =
            gate::check_contents(&files).and_then(|()| Reproducer::parse(files.clone(), "it"));
        let Ok(reproducer) = parsed else { return Ok(None) };
        let open = || Ok(((*sandbox).clone(), project.shared()));
        Ok(Some((files, gate::run(&reproducer, Revision::Own, open)?)))
    }

    /// Retries the gate with patches that undo the change. The caller's code may crash on what the target
    /// returned, and such a patch then shows that the fault is the target's.
    fn judge_with_undo(&self, write_up: &mut WriteUp) -> Result<Option<(Files, GateReport)>> {
        let Some(before) = &self.context.before else { return Ok(None) };
        let checkouts = [before.checkout, self.context.checkout];
        let near = (&*write_up.failure.file, write_up.failure.line.unwrap_or_default());
        for patch in undo::patches(before.change, checkouts, before.change.base.toolchain, near) {
            write_up.fix = Some(patch);
            let judged = self.judge(write_up)?;
            if judged.as_ref().is_some_and(|(_, report)| report.verdict == Verdict::Reproduced) {
                return Ok(judged);
            }
        }
        Ok(None)
    }

    pub fn submit(&mut self, mut write_up: WriteUp) -> Result<()> {
        let mut judged = self.judge(&write_up)?;
        if judged.as_ref().is_some_and(|(_, report)| report.reason == Some(Reason::NotInTarget)) {
            judged = self.judge_with_undo(&mut write_up)?.or(judged);
        }
        let Some((files, report)) = judged else {
            self.results
                .note_missing(format!("no reproducer can be written for {}", write_up.failure));
            return Ok(());
        };
        if report.verdict != Verdict::Reproduced {
            let (failure, why) = (&write_up.failure, report.detail);
            tracing::debug!("not reproduced: {why}\n{}\n{:#?}", report.output, write_up.files);
            self.results.note_missing(format!("the gate does not take {failure}: {why}"));
            return Ok(());
        }
        let statement = write_up.statement(report.location, self.context.checkout);
        // A wrong result has no failure and so no known key. Its dedup key is used.
        let key = report.failure.and_then(|one| one.known_key()).unwrap_or(statement.key());
        self.results.add(key, statement, files);
        Ok(())
    }
}
