//! What a hunt hands in. Only what the gate reproduces here becomes a candidate.

use std::collections::BTreeSet;

use anyhow::Result;

use super::driver::{Driver, Event};
use super::write_up::WriteUp;
use crate::agent::Work;
use crate::agent::fuzz::Rig;
use crate::base::text;
use crate::gate::{self, Revision};
use crate::record::{
    BugClass, Effort, Failure, Files, GateReport, Note, Notes, Outcome, Reason, Reproducer,
    Statement, Verdict,
};
use crate::target::undo;

pub struct Verdicts<'a> {
    pub driver: &'a Driver<'a>,
    pub rig: &'a Rig<'a>,
    /// What is being searched.
    name: String,
    pub candidates: Vec<(Statement, Files)>,
    pub already_known: usize,
    pub set_aside: BTreeSet<Note>,
    pub not_examined: BTreeSet<Note>,
    pub missing: BTreeSet<Note>,
    /// The known key of each candidate.
    handed_in: BTreeSet<String>,
}

impl<'a> Verdicts<'a> {
    pub fn new(name: String, driver: &'a Driver<'a>, rig: &'a Rig<'a>) -> Self {
        let (set_aside, not_examined) = Default::default();
        Self {
            driver,
            rig,
            name,
            candidates: Vec::new(),
            already_known: 0,
            set_aside,
            not_examined,
            missing: BTreeSet::new(),
            handed_in: BTreeSet::new(),
        }
    }

    pub fn take_in(&mut self, event: Event) {
        match event {
            Event::Aside(note) => _ = self.set_aside.insert(self.named(note)),
            Event::Unfinished(why) | Event::Broken(why) => self.leave_unfinished(why),
            _ => {}
        }
    }

    pub fn put_aside(&mut self, why: impl Into<String>) {
        self.set_aside.insert(self.named(Note::new("", why)));
    }

    pub fn leave_unfinished(&mut self, why: String) {
        self.take_in_gap(Note::new("", why));
    }

    /// A failure was seen, and could be neither confirmed nor cleared.
    pub fn leave_missing(&mut self, why: String) {
        self.missing.insert(self.named(Note::new("", why.clone())));
        self.leave_unfinished(why);
    }

    pub fn take_in_gap(&mut self, note: Note) {
        self.not_examined.insert(self.named(note));
    }

    /// A note on a part, such as a method, also names the whole.
    fn named(&self, Note { what, why }: Note) -> Note {
        let is_whole = what.is_empty() || self.name.ends_with(&what);
        let what = if is_whole { self.name.clone() } else { format!("{}: {what}", self.name) };
        Note::new(text::one_line(&what, 200), text::one_line(&why, 400))
    }

    pub fn knows(&self, failure: &Failure) -> bool {
        failure.known_key().is_some_and(|key| self.rig.known.contains(&key))
    }

    /// `None` if no reproducer can be written.
    fn judge(&self, write_up: &WriteUp) -> Result<Option<(Files, GateReport)>> {
        let Driver { project, sandbox, .. } = self.driver;
        let files = write_up.reproducer(*project)?;
        let parsed =
            gate::check_contents(&files).and_then(|()| Reproducer::parse(files.clone(), "it"));
        let Ok(reproducer) = parsed else { return Ok(None) };
        let open = || Ok(((*sandbox).clone(), project.shared()));
        Ok(Some((files, gate::run(&reproducer, Revision::Own, open)?)))
    }

    /// The caller's code may crash on what the target gave it. A patch that takes the change back
    /// then shows that the fault is the target's.
    fn judge_with_undo(&self, write_up: &mut WriteUp) -> Result<Option<(Files, GateReport)>> {
        let Some(before) = &self.rig.before else { return Ok(None) };
        let checkouts = [before.project.checkout(), self.rig.checkout];
        let near = (&*write_up.failure.file, write_up.failure.line.unwrap_or_default());
        for patch in undo::patches(before.change, checkouts, before.project.toolchain(), near) {
            write_up.fix = Some(patch);
            let judged = self.judge(write_up)?;
            if judged.as_ref().is_some_and(|(_, report)| report.verdict == Verdict::Reproduced) {
                return Ok(judged);
            }
        }
        Ok(None)
    }

    pub fn hand_in(&mut self, mut write_up: WriteUp) -> Result<()> {
        let mut judged = self.judge(&write_up)?;
        if judged.as_ref().is_some_and(|(_, report)| report.reason == Some(Reason::NotInTarget)) {
            judged = self.judge_with_undo(&mut write_up)?.or(judged);
        }
        let Some((files, report)) = judged else {
            self.leave_missing(format!("no reproducer can be written for {}", write_up.failure));
            return Ok(());
        };
        if report.verdict != Verdict::Reproduced {
            let (failure, why) = (&write_up.failure, report.detail);
            tracing::debug!("not reproduced: {why}\n{}\n{:#?}", report.output, write_up.files);
            self.leave_missing(format!("the gate does not take {failure}: {why}"));
            return Ok(());
        }
        let statement = write_up.statement(report.location, self.rig.checkout);
        // A wrong result has no failure to be known by.
        let key = report.failure.and_then(|one| one.known_key()).unwrap_or(statement.key());
        match self.rig.known.contains(&key) || !self.handed_in.insert(key) {
            true => self.already_known += 1,
            false => self.candidates.push((statement, files)),
        }
        Ok(())
    }

    pub fn into_unable(self, why: String) -> Work {
        let notes = Notes { missing: self.missing.into_iter().collect(), ..Notes::default() };
        Work { notes, ..Work::ended(Outcome::Unable, why) }
    }

    pub fn into_work(
        self,
        effort: Effort,
        classes: Vec<BugClass>,
        mut examined: Vec<String>,
    ) -> Work {
        examined.retain(|file| self.rig.checkout.join(file).is_file());
        let summary = format!(
            "{} runs covered {}: {}, and {} already known.",
            effort.executions,
            text::count(effort.lines.run() as usize, "line", "lines"),
            text::count(self.candidates.len(), "new failure", "new failures"),
            self.already_known,
        );
        let notes = Notes {
            summary,
            examined,
            set_aside: self.set_aside.into_iter().collect(),
            not_examined: self.not_examined.into_iter().collect(),
            missing: self.missing.into_iter().collect(),
            classes,
            effort: Some(effort),
            ..Notes::default()
        };
        Work { candidates: self.candidates, ..Work::done(notes) }
    }
}
