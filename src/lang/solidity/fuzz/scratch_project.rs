//! A copy of the target with tests in it, which `forge coverage` runs and measures.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use walkdir::WalkDir;

use crate::base::files::{self, Scratch};
use crate::base::text;
use crate::fuzz::mutants::Mutant;
use crate::lang::solidity::foundry::results::{self, Test};
use crate::lang::solidity::foundry::{Layout, Optimiser, Outline, Project, make_measurable};
use crate::record::{Files, Lines};
use crate::sandbox::{End, Finished, Job, MIB, Sandbox};

const NO_TEST: &str =
    "it has no test; a test is a public function whose name starts with `test` or `invariant`";
const GZIP_MAGIC: &[u8] = b"\x1f\x8b";
/// The number of calls in one run of an invariant.
const DEPTH: u32 = 50;
/// A fuzz test gets this many inputs for each run of an invariant.
const INPUTS_PER_RUN: u32 = 8;

/// The forge commands to try in turn. Coverage needs the optimiser off, and some code then fails with
/// "stack too deep".
const COMMANDS: [&[&str]; 3] =
    [&["coverage", "--report=lcov"], &["coverage", "--report=lcov", "--ir-minimum"], &["test"]];

pub struct ScratchProject<'a> {
    sandbox: &'a Sandbox,
    layout: Layout,
    /// The project's folder, which forge can only read.
    root: PathBuf,
    /// Forge with the settings for coverage, and with those that ship.
    measuring: Job,
    plain: Job,
    command: usize,
    _scratch: Scratch,
}

/// What one run of forge is to do.
#[derive(Clone, Default)]
pub struct RunOptions {
    pub args: Vec<String>,
    pub env: Vec<(&'static str, String)>,
    pub runs: u32,
    pub seed: u32,
    /// Each entry is `CONTRACT/TEST`, a newline, and one of forge's corpus files. With `None`, calls are
    /// generated afresh.
    pub corpus: Option<Vec<Vec<u8>>>,
}

pub struct Report {
    pub tests: Vec<Test>,
    pub lines: Lines,
    /// Whether any of the target's functions ran, other than a constructor. `None` if it was not measured.
    pub ran_target: Option<bool>,
    /// The sequences that reached new code.
    pub corpus: Vec<Vec<u8>>,
}

/// A run's report, or why forge ran no test.
pub type Ran = Result<Report, String>;

impl<'a> ScratchProject<'a> {
    pub fn new(project: &Project, sandbox: &'a Sandbox, tests: &Files) -> Result<Self> {
        let scratch = sandbox.scratch()?;
        let (root, kept) = (scratch.path().join("project"), scratch.path().join("kept"));
        project.copy_with_tests(sandbox, tests, &root)?;
        let forge = |optimiser| {
            let job = project.forge(sandbox, &root, &kept, optimiser)?.env("SOLC_ANSWERS", &kept);
            anyhow::Ok(job.keep_all_output().counted())
        };
        let (measuring, plain) = (forge(Optimiser::Off)?, forge(Optimiser::AsShipped)?);
        let layout = project.layout(sandbox)?.clone();
        Ok(Self { sandbox, layout, root, measuring, plain, command: 0, _scratch: scratch })
    }

    /// Makes coverage also measure the lines of the free functions in `outline`.
    pub fn measure_free_functions(&self, outline: &Outline) -> Result<()> {
        make_measurable(outline, &self.root)
    }

    pub fn run(&mut self, options: &RunOptions, time: Duration) -> Result<Ran> {
        loop {
            match self.run_once(options, time)? {
                Err(why) if why.contains("too deep") && self.command + 1 < COMMANDS.len() => {
                    self.command += 1;
                }
                // Coverage parses the sources again, and does not know the syntax of old compilers.
                Err(why)
                    if why.contains("solar run failed") && self.command + 1 < COMMANDS.len() =>
                {
                    self.command = COMMANDS.len() - 1;
                }
                ended => return Ok(ended),
            }
        }
    }

    /// Runs the tests with a mutant's file in place, and then restores the file. Only this copy is changed.
    pub fn run_on(&self, mutant: &Mutant, options: &RunOptions, time: Duration) -> Result<Ran> {
        let original = files::read_inside(&self.root, &mutant.file, 64 * MIB)?;
        let path = self.root.join(&mutant.file);
        let replace = |contents: &[u8]| {
            std::fs::remove_file(&path)?;
            files::write(&path, contents)
        };
        replace(mutant.contents.as_bytes())?;
        let ended = self.run_once(options, time);
        replace(&original).and(ended)
    }

    fn run_once(&self, options: &RunOptions, time: Duration) -> Result<Ran> {
        let scratch = self.sandbox.scratch()?;
        let out = scratch.path();
        let is_measured = COMMANDS[self.command][0] == "coverage";
        let forge = if is_measured { &self.measuring } else { &self.plain };
        let mut job = forge.clone().time(time).write(out).args(COMMANDS[self.command]);
        if is_measured {
            job = job.arg("--report-file").arg(out.join("lcov"));
        }
        job = job
            .args(["--json", "-vv", &format!("--fuzz-seed={}", options.seed)])
            .args(&options.args)
            .env("FOUNDRY_INVARIANT_RUNS", options.runs.to_string())
            .env("FOUNDRY_INVARIANT_DEPTH", DEPTH.to_string())
            .env("FOUNDRY_FUZZ_RUNS", (options.runs * INPUTS_PER_RUN).to_string())
            .env("FOUNDRY_FUZZ_MAX_TEST_REJECTS", (options.runs * INPUTS_PER_RUN * 20).to_string())
            .env("FOUNDRY_FUZZ_FAILURE_PERSIST_DIR", out.join("fuzz"))
            .env("FOUNDRY_INVARIANT_FAILURE_PERSIST_DIR", out.join("invariant"));
        job = options.env.iter().fold(job, |job, (name, value)| job.env(name, value));
        if let Some(corpus) = &options.corpus {
            write_corpus(corpus, &out.join("corpus"))?;
            job = job.env("FOUNDRY_INVARIANT_CORPUS_DIR", out.join("corpus"));
        }
        let finished = self.sandbox.run(&job)?;
        let tests = results::parse(&finished.stdout);
        if tests.is_empty() {
            return Ok(Err(self.why_no_test_ran(&finished)));
        }
        let lcov = files::read_inside(out, "lcov", 256 * MIB).ok();
        let lcov = lcov.map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        let locate = |file: &str| self.layout.ships(file).then(|| file.to_owned());
        Ok(Ok(Report {
            tests,
            lines: Lines::from_lcov(lcov.as_deref().unwrap_or_default(), locate),
            ran_target: lcov.map(|lcov| self.ran_function(&lcov)),
            corpus: read_corpus(&out.join("corpus")),
        }))
    }

    fn why_no_test_ran(&self, finished: &Finished) -> String {
        let complaint = finished.stderr.replace(&format!("{}/", self.root.display()), "");
        let errors = text::clip(complaint[complaint.find("Error").unwrap_or(0)..].trim(), 4000);
        match (finished.end, text::pattern(r#"Source "([^"]*)" not found"#).captures(&errors)) {
            (End::Exited(0), _) => NO_TEST.to_owned(),
            (End::Exited(_), Some(file)) => {
                format!("it imports {}, which the target lacks", &file[1])
            }
            (End::Exited(_), None) => format!("it does not build:\n{errors}"),
            (end, _) => format!("forge {end}"),
        }
    }

    fn ran_function(&self, lcov: &str) -> bool {
        let mut ships = false;
        lcov.lines().any(|line| {
            ships = line.strip_prefix("SF:").map_or(ships, |file| self.layout.ships(file));
            let ran = line.starts_with("FNDA:") && !line.starts_with("FNDA:0,");
            ships && ran && !line.contains(".constructor")
        })
    }
}

/// Writes a corpus where forge reads it: in each test's folder, under the names that forge requires.
fn write_corpus(corpus: &[Vec<u8>], folder: &Path) -> Result<()> {
    let heading = regex::bytes::Regex::new(r"^([A-Za-z0-9_$]{1,200}/[A-Za-z0-9_$]{1,200})\n")?;
    for (number, entry) in corpus.iter().enumerate() {
        let Some(found) = heading.captures(entry) else { continue };
        let content = &entry[found[0].len()..];
        // Forge compresses only long sequences, and tells which by the file's name.
        let ending = if content.starts_with(GZIP_MAGIC) { "json.gz" } else { "json" };
        let name = format!("00000000-0000-4000-8000-{number:012x}-1.{ending}");
        let test = folder.join(&*String::from_utf8_lossy(&found[1]));
        files::write(&test.join(name), content)?;
    }
    Ok(())
}

/// Reads the new corpus entries, which forge writes in `CONTRACT/TEST/WORKER/corpus/`.
fn read_corpus(folder: &Path) -> Vec<Vec<u8>> {
    let entries = WalkDir::new(folder).follow_root_links(false).min_depth(5).max_depth(5);
    let read = |entry: walkdir::DirEntry| {
        let name = entry.path().strip_prefix(folder).ok()?.to_str()?;
        let test = name.splitn(3, '/').take(2).collect::<Vec<_>>().join("/");
        Some([test.into_bytes(), vec![b'\n'], files::read_inside(folder, name, MIB).ok()?].concat())
    };
    entries.into_iter().flatten().filter_map(read).collect::<BTreeSet<_>>().into_iter().collect()
}

#[test]
fn a_corpus_goes_back_to_forge_under_the_endings_that_forge_gave_it() {
    let folder = tempfile::tempdir().unwrap();
    files::write(&folder.path().join("old/Search/test/worker0/corpus/a-1.json"), b"[]").unwrap();
    files::write(&folder.path().join("old/Search/test/worker0/corpus/b-1.json.gz"), GZIP_MAGIC)
        .unwrap();
    write_corpus(&read_corpus(&folder.path().join("old")), &folder.path().join("new")).unwrap();
    let written = WalkDir::new(folder.path().join("new/Search/test")).min_depth(1).into_iter();
    let endings = written.map(|entry| {
        let path = entry.unwrap().into_path();
        (path.extension().unwrap().to_owned(), std::fs::read(path).unwrap())
    });
    let expected = [("gz".into(), GZIP_MAGIC.to_vec()), ("json".into(), b"[]".to_vec())];
    assert_eq!(BTreeSet::from_iter(endings), expected.into());
}
