//! Mutation testing of the lines that a suite ran. A suite that fails on no mutant checks nothing.

use std::path::Path;
use std::time::Instant;

use anyhow::Result;

use crate::base::files;
use crate::record::{BugClass, Lines, Note, Notes};
use crate::syntax;

const LARGEST_SOURCE: u64 = 4 << 20;
const MOST_TRIED: usize = 12;
/// If time runs out with fewer surviving mutants than this, the result is inconclusive.
const FEWEST_SURVIVORS: usize = 4;

/// Each operator and its replacement. The mutations that a suite is likeliest to catch come first.
const SWAPS: [(&str, &str); 16] = [
    ("+=", "-="),
    ("-=", "+="),
    ("+", "-"),
    ("-", "+"),
    ("*", "+"),
    ("/", "*"),
    ("^", "|"),
    ("<<", ">>"),
    ("===", "!=="),
    ("!==", "==="),
    ("==", "!="),
    ("!=", "=="),
    ("<=", ">"),
    (">=", "<"),
    ("<", ">="),
    (">", "<="),
];

#[derive(Debug)]
pub struct Mutant {
    /// The mutated file's path from the target's root.
    pub file: String,
    pub contents: String,
    /// A description, such as ``src/lib.rs:7, `+` to `-` ``.
    pub name: String,
}

/// The outcome of running a suite on one mutant. The most informative outcome comes first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub enum Trial {
    /// One of the suite's own checks failed.
    Killed,
    /// The target itself failed, which says nothing of the checks.
    Crashed,
    Survived,
    /// The mutant does not build, or the suite could not be run on it.
    Unviable,
}

#[derive(Debug, PartialEq)]
pub enum MutationResult {
    /// The suite failed on this mutant.
    Shown(String),
    /// The suite is vacuous, for this reason.
    Vacuous(String),
    /// The suite has only been shown to detect crashes, for this reason.
    Inconclusive(&'static str),
}

impl MutationResult {
    /// Records the result in `notes`, which belong to the suite called `what`.
    pub fn record(self, what: &str, notes: &mut Notes) {
        let effort = notes.effort.get_or_insert_default();
        match self {
            Self::Shown(mutant) => effort.mutant = Some(mutant),
            Self::Vacuous(why) => (effort.vacuous, effort.still_growing) = (Some(why), false),
            Self::Inconclusive(why) => {
                notes.classes = vec![BugClass::Crash, BugClass::Resources];
                notes.not_examined.push(Note::new(
                    what,
                    format!("{why}, so it counts only as a search for crashes"),
                ));
            }
        }
    }
}

/// Tries mutants of the lines that a passing suite ran, until the suite fails on one of them.
pub fn test(
    checkout: &Path,
    lines: &Lines,
    until: Instant,
    mut run: impl FnMut(&Mutant) -> Result<Trial>,
) -> Result<MutationResult> {
    let (mut survivors, mut has_crashed) = (0, false);
    for mutant in generate_mutants(checkout, lines) {
        if Instant::now() >= until {
            survivors = if survivors < FEWEST_SURVIVORS { 0 } else { survivors };
            break;
        }
        match run(&mutant)? {
            Trial::Killed => return Ok(MutationResult::Shown(mutant.name)),
            Trial::Crashed => has_crashed = true,
            Trial::Survived => survivors += 1,
            Trial::Unviable => {}
        }
    }
    Ok(match survivors {
        _ if has_crashed => MutationResult::Inconclusive("it fails only on mutants that crash"),
        0 => {
            MutationResult::Inconclusive("too few mutants could be tried to show that it can fail")
        }
        _ => MutationResult::Vacuous(format!(
            "it fails on no mutant of the lines that it runs ({survivors} tried)"
        )),
    })
}

/// Generates the mutants. Each kind of operator swap is used once before any is used twice.
fn generate_mutants(checkout: &Path, lines: &Lines) -> Vec<Mutant> {
    let read = |file: &str| {
        String::from_utf8(files::read_inside(checkout, file, LARGEST_SOURCE).ok()?).ok()
    };
    let sources: Vec<_> =
        lines.iter().filter_map(|(file, lines)| Some((file, lines, read(file)?))).collect();
    let mut sites: [Vec<(usize, u32, usize)>; SWAPS.len()] = Default::default();
    for (index, (file, lines, source)) in sources.iter().enumerate() {
        for (line, bytes) in syntax::operators(file, source) {
            let swap = SWAPS.iter().position(|(from, _)| *from == &source[bytes.clone()]);
            if let Some(swap) = swap.filter(|_| lines.run.contains(line)) {
                sites[swap].push((index, line, bytes.start));
            }
        }
    }
    sites.iter_mut().for_each(|sites| fastrand::Rng::with_seed(1).shuffle(sites));
    let in_turn = (0..MOST_TRIED).flat_map(|turn| {
        sites.iter().zip(SWAPS).filter_map(move |(sites, swap)| Some((*sites.get(turn)?, swap)))
    });
    let mutant = |((index, number, at), (from, to)): ((usize, u32, usize), (&str, &str))| {
        let (file, _, source) = &sources[index];
        let rest = &source[at + from.len()..];
        // Without a space, `a+-b` would become a decrement.
        let space = if rest.starts_with(char::is_whitespace) { "" } else { " " };
        Mutant {
            file: (*file).clone(),
            contents: [&source[..at], to, space, rest].concat(),
            name: format!("{file}:{number}, `{from}` to `{to}`"),
        }
    };
    in_turn.take(MOST_TRIED).map(mutant).collect()
}

#[test]
fn only_code_that_ran_is_changed() {
    let folder = tempfile::tempdir().unwrap();
    let source = "fn f() { a+=1; // x + y\nb = \"p - q\" + c;\nd = e * f; }\n";
    std::fs::write(folder.path().join("a.rs"), source).unwrap();
    let lines = Lines::of([("a.rs".to_owned(), vec![(1, true), (2, true), (3, false)])]);
    let planted = generate_mutants(folder.path(), &lines);
    let names: Vec<&str> = planted.iter().map(|mutant| mutant.name.as_str()).collect();
    assert_eq!(names, ["a.rs:1, `+=` to `-=`", "a.rs:2, `+` to `-`"]);
    assert_eq!(planted[1].contents, source.replace("+ c", "- c"));

    let later = Instant::now() + std::time::Duration::from_hours(1);
    let mutation =
        |trial: fn() -> Trial| test(folder.path(), &lines, later, |_| Ok(trial())).unwrap();
    assert_eq!(mutation(|| Trial::Killed), MutationResult::Shown(names[0].to_owned()));
    assert!(
        matches!(mutation(|| Trial::Survived), MutationResult::Vacuous(why) if why.contains("2 tried"))
    );
    assert!(
        matches!(mutation(|| Trial::Unviable), MutationResult::Inconclusive(why) if why.contains("too few"))
    );
    assert!(
        matches!(mutation(|| Trial::Crashed), MutationResult::Inconclusive(why) if why.contains("crash"))
    );
}
