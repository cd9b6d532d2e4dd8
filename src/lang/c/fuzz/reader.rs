//! A function of one text or bytes, as `--against` compares it with another. Only what it accepts is compared.

use std::time::Instant;

use anyhow::Result;

use super::entry::{Case, Entry, Form};
use super::harness::Catalogue;
use super::replay::{Bounds, Runner};
use super::search::{self, Plan};
use super::seeds::Seeds;
use super::source;
use crate::fuzz::against::{Answer, DISAGREES, Reader};
use crate::fuzz::{Listed, SHRINKING_TIMEOUT, SearchContext, WriteUp};
use crate::lang::c::build::Layout;
use crate::lang::c::project::Project;
use crate::record::{Effort, HarnessKind, Outcome};
use crate::work::Work;

struct Function<'a> {
    runner: Runner<'a>,
    layout: Layout,
    seeds: Seeds,
    context: &'a SearchContext<'a>,
}

pub fn list(project: &Project, context: &SearchContext) -> Result<Vec<Listed>> {
    let layout = project.layout(None, context.sandbox)?;
    let is_reader = |entry: &Entry| {
        entry.code.acceptance.is_some()
            && matches!(&entry.code.slots[..], [only] if only.form.width().is_none())
    };
    let listed = |Entry { name, location, priority, .. }| {
        let package = project.package.name.clone();
        Listed { kind: HarnessKind::Call, package, name, location, priority }
    };
    let entries = Catalogue::open(project, &layout, context.sandbox)?.entries;
    Ok(entries.into_iter().filter(is_reader).map(listed).collect())
}

pub fn with(
    project: &Project,
    listed: &Listed,
    context: &SearchContext,
    compare: &mut dyn FnMut(&dyn Reader) -> Result<Work>,
) -> Result<Work> {
    match super::open(project, &listed.name, context.sandbox)? {
        Ok((layout, catalogue, runner)) => {
            compare(&Function { runner, layout, seeds: catalogue.seeds()?, context })
        }
        Err(why) => Ok(Work::ended(Outcome::Unable, why)),
    }
}

impl Reader for Function<'_> {
    fn takes_text(&self) -> bool {
        false
    }

    fn answers_in_json(&self) -> bool {
        false
    }

    fn explore(&self, corpus: &[Vec<u8>], until: Instant) -> Result<(Vec<Vec<u8>>, Effort)> {
        let SearchContext { executions, seed, .. } = *self.context;
        let plan = Plan { until, executions, pass: 1, seed, seeds: &self.seeds, corpus };
        let searched = search::run(&self.runner, &plan)?;
        Ok((searched.corpus, searched.effort))
    }

    fn answers(&self, inputs: &[Vec<u8>]) -> Result<Vec<Answer>> {
        let is_text = self.runner.entry.code.slots[0].form == Form::Text;
        let bounds = Bounds { timeout: SHRINKING_TIMEOUT, ..Bounds::USUAL };
        let answers = inputs.iter().zip(self.runner.run(inputs, bounds)?.0);
        let answers = answers.map(|(input, answer)| match answer.is_accepted {
            // A C string ends at its first NUL, so the two sides would not read the same input.
            _ if !answer.has_passed() || (is_text && input.contains(&0)) => Answer::Unknown,
            true => Answer::Accepted(String::new()),
            false => Answer::Refused(String::new()),
        });
        Ok(answers.collect())
    }

    fn add_reproducer(&self, write_up: &mut WriteUp, expected: [(&[u8], &Answer); 2]) {
        let mut entry = self.runner.entry.clone();
        let [failing, control]: [Case; 2] = expected.map(|(input, _)| entry.code.case_of(input));
        let [theirs, agreed] =
            expected.map(|(_, answer)| u8::from(matches!(answer, Answer::Accepted(_))));
        let accepts = entry.code.acceptance.iter().map(|one| format!("is_accepted = {one};"));
        entry.code.call.extend(accepts);
        let mut before = source::declarations(&entry, &failing, Some(&control)).concat();
        before.push("int is_accepted = 0;".to_owned());
        let after = vec![
            format!("if (is_accepted != (control ? {agreed} : {theirs})) {{"),
            format!(
                r#"    fprintf(stderr, "it {DISAGREES}: it %s the input\n", is_accepted ? "accepts" : "refuses");"#
            ),
            "    return 1;".to_owned(),
            "}".to_owned(),
        ];
        source::add_program(write_up, &entry, source::program(&entry, before, after, &self.layout));
    }
}
