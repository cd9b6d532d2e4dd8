//! The build recipe that a set-up task hands in. It counts only once the gate has seen a program that was built
//! with it pass on the target and fail on a mutant, which shows that the recipe builds and calls the target's source.

use anyhow::Result;

use super::OUT;
use crate::base::error::{bad_input, is_bad_input};
use crate::base::text;
use crate::campaign::{RECIPE_FOLDER, Recipe};
use crate::gate::{self, Revision};
use crate::lang::Projects;
use crate::record::{Expect, Files, GateReport, Outcome, Reason, Reproducer, Verdict};
use crate::sandbox::Sandbox;
use crate::work::Work;

const RECIPE_FILE: &str = "target.toml";

/// The files of the recipe's folder among a task's artifacts. It is empty if there is no such folder.
pub fn files(artifacts: &Files) -> Files {
    let prefix = format!("{OUT}/{RECIPE_FOLDER}/");
    let inside = |(name, bytes): (&String, &Vec<u8>)| {
        Some((name.strip_prefix(&prefix)?.to_owned(), bytes.clone()))
    };
    artifacts.iter().filter_map(inside).collect()
}

/// Reads the recipe. An agent may write commands only, since other settings choose what is fetched or audited.
pub fn recipe(files: &Files) -> Result<Recipe> {
    let name = format!("{RECIPE_FOLDER}/{RECIPE_FILE}");
    let bytes = files.get(RECIPE_FILE).ok_or_else(|| bad_input!("{name} is missing"))?;
    let written: Recipe = text::parse_toml(&text::decode(bytes, &name)?, &name)?;
    if Recipe::default().with_commands_of(&written) != written
        || written.compile.as_ref().or(written.run.as_ref()).is_none()
    {
        return Err(bad_input!(
            "{name} must have `compile` or `run`, and besides them only `build` and `needs`"
        ));
    }
    Ok(written)
}

/// Builds the target with the recipe, and judges the program beside it. The recipe works if the verdict is `holds`.
pub fn judge(files: Files, sandbox: &Sandbox, projects: &Projects) -> Result<GateReport> {
    let judge = || {
        let recipe = recipe(&files)?;
        gate::check_contents(&files)?;
        let reproducer = Reproducer::parse(files, RECIPE_FOLDER)?;
        if reproducer.spec.expect != Expect::Holds {
            return Err(bad_input!(
                "{RECIPE_FOLDER}/{}: set `expect = \"holds\"`",
                Reproducer::SPEC_FILE
            ));
        }
        gate::run(&reproducer, Revision::Own, || {
            Ok((sandbox.clone(), projects.open_with(&recipe, sandbox.cancel())?))
        })
    };
    match judge() {
        Err(error) if is_bad_input(&error) => {
            Ok(GateReport::refusal(Reason::DoesNotBuild, format!("{error:#}")))
        }
        report => report,
    }
}

/// Refuses the work of a set-up task unless its recipe works.
pub fn settle(work: &mut Work, sandbox: &Sandbox, projects: &Projects) -> Result<()> {
    if projects.awaits_recipe() && work.outcome == Outcome::Done {
        let report = judge(files(&work.artifacts), sandbox, projects)?;
        if report.verdict != Verdict::Holds {
            let why = text::clip(&format!("{}\n{}", report.detail, report.output), 1000);
            (work.outcome, work.detail) =
                (Outcome::InvalidOutput, format!("its recipe does not work: {}", why.trim()));
        }
    }
    Ok(())
}
