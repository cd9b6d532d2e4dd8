//! `eval`: how audits did against the bugs that are known.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::Result;
use clap::Args;

use super::args::SandboxArgs;
use super::context::Context;
use super::{Exit, console};
use crate::base::error::bad_input;
use crate::base::owned::Workspace;
use crate::eval::{Evaluation, Run, read_truth};

#[derive(Args)]
pub struct EvalArgs {
    /// The known bugs, as CSV, JSON or JSON Lines: each with an `id`, and a `fixed` target, a `fix` patch or a place
    #[arg(long, value_name = "FILE")]
    truth: PathBuf,
    /// Hubs, or folders that have a .stakeout/ [default: this audit's]
    #[arg(value_name = "HUB")]
    hubs: Vec<OsString>,
    #[command(flatten)]
    sandbox: SandboxArgs,
}

pub fn eval(context: &Context, args: &EvalArgs) -> Result<Exit> {
    let truth = read_truth(&args.truth)?;
    let mut audits: Vec<Context> = args.hubs.iter().map(|hub| context.at(hub)).collect();
    audits.extend(args.hubs.is_empty().then(|| context.clone()));
    let mut seen = BTreeSet::new();
    let workspace = Workspace::create()?;
    let judge = |audit: &Context| {
        let mut hub = audit.open_hub()?;
        if !seen.insert(hub.tip()) {
            return Err(bad_input!(
                "{} is named twice, or is a copy of another; name each audit once",
                hub.address()
            ));
        }
        hub.with_snapshot()?;
        console::say(&format!("Trying the fixes on the findings of {}", hub.address()));
        Ok(Run::judge(&hub, &truth, &audit.sandbox(&args.sandbox, &workspace)?, workspace.path()))
    };
    let mut runs = audits.iter().map(judge).collect::<Result<Vec<_>>>()?;
    Run::share_marks(&mut runs);
    let evaluation = Evaluation::of(&truth, &runs);
    context.answer(&evaluation, || console::wrap(&evaluation.text()))?;
    Ok(if evaluation.problems.is_empty() { Exit::Done } else { Exit::CouldNot })
}
