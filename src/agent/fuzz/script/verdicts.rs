//! What a hunt hands in. Only what the gate reproduces here becomes a candidate.

use std::collections::BTreeSet;

use anyhow::Result;

use super::driver::{Driver, Event, Failure};
use super::write_up::{self, WriteUp};
use crate::agent::Work;
use crate::agent::fuzz::Rig;
use crate::base::text;
use crate::gate::{self, Revision};
use crate::record::{BugClass, Effort, Files, Note, Notes, Reproducer, Statement, Verdict};

pub struct Verdicts<'a> {
    pub driver: &'a Driver<'a>,
    pub rig: &'a Rig<'a>,
    /// What is being searched.
    name: String,
    pub candidates: Vec<(Statement, Files)>,
    pub already_known: usize,
    pub set_aside: BTreeSet<Note>,
    pub not_examined: BTreeSet<Note>,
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
        let Failure { name, file, function, line, .. } = failure;
        let signature = format!("{name} at {file}:{}", line.unwrap_or_default());
        self.is_known(&signature) || self.is_known(&write_up::dedup(file, function, failure))
    }

    fn is_known(&self, key: &str) -> bool {
        let folded = Statement { dedup: key.to_owned(), ..Statement::default() }.key();
        self.rig.known.contains(key)
            || self.rig.known.contains(&folded)
            || self.candidates.iter().any(|(statement, _)| statement.key() == folded)
    }

    pub fn hand_in(&mut self, write_up: WriteUp) -> Result<()> {
        let Driver { project, sandbox, .. } = self.driver;
        let files = write_up.reproducer(*project)?;
        let parsed =
            gate::check_contents(&files).and_then(|()| Reproducer::parse(files.clone(), "it"));
        let Ok(reproducer) = parsed else {
            self.leave_unfinished(format!("no reproducer can be written for {}", write_up.failure));
            return Ok(());
        };
        let report =
            gate::run(&reproducer, Revision::Own, || Ok(((*sandbox).clone(), project.shared())))?;
        if report.verdict != Verdict::Reproduced {
            let (failure, why) = (&write_up.failure, report.detail);
            tracing::debug!("not reproduced: {why}\n{}\n{:#?}", report.output, write_up.files);
            self.leave_unfinished(format!("the gate does not take {failure}: {why}"));
            return Ok(());
        }
        let statement = write_up.statement(report.location, self.rig.checkout);
        let is_known =
            report.signature.iter().chain([&statement.dedup]).any(|key| self.is_known(key));
        match is_known {
            true => self.already_known += 1,
            false => self.candidates.push((statement, files)),
        }
        Ok(())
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
            classes,
            effort: Some(effort),
            ..Notes::default()
        };
        Work { candidates: self.candidates, ..Work::done(notes) }
    }
}
