//! The command line: the only code that talks to a person.

mod add;
mod args;
mod bisect;
mod budget;
mod campaign;
mod check;
mod config;
mod console;
mod context;
mod decide;
mod doctor;
mod dry_run;
mod eval;
mod export;
mod fsck;
mod gate;
mod history;
mod init;
mod known;
mod manual;
mod mcp;
mod merge;
mod notice;
mod outside;
mod progress;
mod read;
mod report;
mod retarget;
mod run;
mod steer;
mod ui;
mod work;
mod worker_args;

use std::process::ExitCode;

use anyhow::Result;
use clap::FromArgMatches;

use crate::base::error::is_bad_input;
use crate::record::Steer;
use args::{Cli, Command, KnownAction};
use context::Context;

/// The exit statuses. Scripts rely on these numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Exit {
    Done = 0,
    No = 1,
    BadInput = 2,
    CouldNot = 3,
    Interrupted = 130,
}

pub fn main() -> ExitCode {
    let cli = Cli::from_arg_matches(&manual::definition().get_matches())
        .unwrap_or_else(|error| error.exit());
    console::start_logging(matches!(&cli.command, Command::Work(work) if !work.quiet));
    let exit = dispatch(cli).unwrap_or_else(|error| {
        console::say(&format!("error: {error:#}"));
        if is_bad_input(&error) { Exit::BadInput } else { Exit::CouldNot }
    });
    ExitCode::from(exit as u8)
}

fn dispatch(cli: Cli) -> Result<Exit> {
    let context = Context::new(cli.hub, cli.sign_key, cli.json)?;
    match cli.command {
        Command::Run(args) => run::run(&context, &args),
        Command::Init(args) => init::init(&context, &args),
        Command::Work(args) => work::work(&context, &args),
        Command::Budget(args) => budget::budget(&context, &args),
        Command::Claim(args) => outside::claim(&context, &args),
        Command::Check(args) => check::check(&context, &args),
        Command::Renew(args) => outside::renew(&context, &args),
        Command::Submit(args) => outside::submit(&context, &args),
        Command::Release(args) => outside::release(&context, &args),
        Command::Mcp(sandbox) => mcp::serve(&context, &sandbox),
        Command::Doctor(args) => doctor::doctor(&context, &args),
        Command::Add { file } => add::add(&context, &file),
        Command::Status { at } => read::status(&context, at.as_deref()),
        Command::Tasks => read::tasks(&context),
        Command::Findings { state } => read::findings(&context, &state),
        Command::Show { id } => read::show(&context, &id),
        Command::Coverage => read::coverage(&context),
        Command::Ui(args) => ui::ui(&context, args),
        Command::Report(args) => report::report(&context, &args),
        Command::Eval(args) => eval::eval(&context, &args),
        Command::Log(args) => history::log(&context, &args),
        Command::Why { id } => history::why(&context, &id),
        Command::Fsck(args) => fsck::fsck(&context, &args),
        Command::Merge(args) => merge::merge(&context, &args),
        Command::Pause(args) => steer::steer(&context, Steer::Pause, args.why.as_deref()),
        Command::Resume(args) => steer::steer(&context, Steer::Resume, args.why.as_deref()),
        Command::Stop(args) => steer::steer(&context, Steer::Stop, args.why.as_deref()),
        Command::Gate(args) => gate::gate(&context, &args),
        Command::Reproduce(args) => gate::reproduce(&context, &args),
        Command::Export(args) => export::export(&context, &args),
        Command::Decide(args) => decide::decide(&context, args),
        Command::Known(KnownAction::Import { sources }) => known::import(&context, &sources),
        Command::Known(KnownAction::List) => known::list(&context),
        Command::Retarget(args) => retarget::retarget(&context, &args),
        Command::Bisect(args) => bisect::bisect(&context, &args),
        Command::Campaign(action) => campaign::campaign(&context, action),
        Command::Completions { shell } => manual::completions(shell),
        Command::Man { dir } => manual::man(&dir),
    }
}
