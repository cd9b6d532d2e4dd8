//! The help's examples, shell completions and man pages, all from the one definition of the commands.

use std::path::Path;

use anyhow::{Context, Result};
use clap::CommandFactory;
use clap_complete::Shell;

use super::args::Cli;
use super::{Exit, console};
use crate::base::files;

const EXIT_STATUSES: &str =
    "Exit status: 0 done, 1 the answer is no, 2 wrong usage or input, 3 could not do the job.";

/// Example commands. Each is shown in its command's help, and those marked `*` in the top-level help too.
const EXAMPLES: &str = "\
*run .                            # Fuzz the project in this folder
*run crate:NAME@VERSION --time 10m
*run . --agent claude --max-cost 20
run . --campaign fuzzing --agent claude --max-cost 100
*run . --diff main                # Only what your branch has changed
*run                              # Resume, after Ctrl-C or a crash
*doctor                           # See what this machine lacks
doctor --agent codex
*findings                         # List what was found
findings --state rejected,duplicate
show 3f2a
*ui                               # Judge it in a browser
*report -o ../audit.html
report --finding 3f2a             # Draft a disclosure
*reproduce 3f2a                   # Run one finding again
reproduce 3f2a --target .         # Does your fix cure it?
*decide 3f2a accept               # Record your decision
decide 3f2a dismiss --why 'callers check this'
decide 3f2a duplicate --of 85df
*retarget .                       # See what your changes have fixed
init .                            # Edit .stakeout/ before any work starts
init . --hub URL                  # For many machines: an empty, private repository
*work --hub URL                   # Join an audit from another machine
work -j 4 --until-idle
*log                              # Who claimed what, and when
log --event take-over --since 2h
*merge ../other                   # Take in another audit's findings
budget
budget --max-cost 50
claim --as me --json
check TOKEN
renew TOKEN
submit TOKEN
release TOKEN
mcp --hub .stakeout/hub.git
add ideas.jsonl
status --json
tasks
coverage
eval --truth bugs.csv run-1 run-2
why 3f2a
fsck --hub URL
pause --why 'editing the scope'
resume
stop
gate my-reproducer --target .
export 3f2a ../bundle
known import issues.json
bisect 3f2a --repo .
campaign apply
completions bash > ~/.local/share/bash-completion/completions/stakeout
man ~/.local/share/man/man1";

/// The commands, with their examples.
pub fn definition() -> clap::Command {
    let first_page = listed(EXAMPLES.lines().filter_map(|line| line.strip_prefix('*')));
    Cli::command().after_help(format!("{first_page}\n{EXIT_STATUSES}")).mut_subcommands(|command| {
        let own = listed(examples_of(command.get_name()));
        command.after_help(own)
    })
}

fn examples_of(command: &str) -> impl Iterator<Item = &'static str> {
    let examples = EXAMPLES.lines().map(|line| line.trim_start_matches('*'));
    examples.filter(move |line| line.split(' ').next() == Some(command))
}

fn listed(examples: impl Iterator<Item = &'static str>) -> String {
    let lines = examples.map(|line| match line.split_once(" # ") {
        Some((command, about)) => format!("  stakeout {:<28} # {about}\n", command.trim_end()),
        None => format!("  stakeout {line}\n"),
    });
    format!("Examples:\n{}", String::from_iter(lines))
}

pub fn completions(shell: Shell) -> Result<Exit> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut definition(), "stakeout", &mut script);
    console::print(&String::from_utf8_lossy(&script))?;
    Ok(Exit::Done)
}

pub fn man(folder: &Path) -> Result<Exit> {
    files::create_dir(folder)?;
    clap_mangen::generate_to(definition(), folder)
        .with_context(|| format!("cannot write in {}", folder.display()))?;
    console::say(&format!(
        "Wrote stakeout.1, and a page for each command, in {}",
        folder.display()
    ));
    Ok(Exit::Done)
}

#[test]
fn every_command_has_examples_that_it_accepts() {
    let mut shown = 0;
    for command in definition().get_subcommands() {
        let examples = Vec::from_iter(examples_of(command.get_name()));
        assert!(!examples.is_empty(), "{}", command.get_name());
        for example in &examples {
            let words = shlex::split(&format!("stakeout {example}")).unwrap();
            let words = words.into_iter().take_while(|word| word != ">");
            definition()
                .try_get_matches_from(words)
                .unwrap_or_else(|error| panic!("{example}: {error}"));
        }
        shown += examples.len();
    }
    assert_eq!(shown, EXAMPLES.lines().count());
}
