//! What the three build tools have in common: running their commands, and saying why one failed.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::Result;
use regex::Regex;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{cmake, make, meson};
use crate::base::text;
use crate::lang::c::paths;
use crate::lang::native::compilers::{self, RECORD, with_tools};
use crate::sandbox::{Finished, Job, Sandbox};
use crate::toolchain::own_tests::TestResults;
use crate::toolchain::{Blocked, built};

/// Line tables locate failures, and objects without LTO can be linked by any caller.
const FLAGS: &str = "-g1 -fno-lto";

/// How compilers, linkers, shells and build tools say that something is not installed.
static MISSING: LazyLock<Regex> = LazyLock::new(|| {
    text::pattern(concat!(
        r"fatal error: '?([^\s:']+)(?:: No such file|' file not found)|cannot find (-l[^\s:]+)",
        r#"|Could NOT find (\S+)|configuration file provided by\s+"([^"]+)""#,
        r#"|ERROR: (?:Dependency|Program|C(?:\+\+)? (?:shared or static )?library) ["']([^"']+)"#,
        r"|(?:No package|Package) '([^']+)'|([^\s:]+): (?:command )?not found",
        r"|make(?:\[\d+\])?: ([^\s:]+): No such file",
    ))
});
/// The names of the options that turn on parts of a project which an audit can do without.
pub static OPTIONAL_PART: LazyLock<Regex> = LazyLock::new(|| {
    text::pattern(r"(?i)(^|[_-])((unit)?test(s|ing)?|examples?|samples?|bench\w*|doc\w*|fuzz\w*)$")
});
pub static TESTS: LazyLock<Regex> =
    LazyLock::new(|| text::pattern(r"(?i)(^|[_-])(unit)?test(s|ing)?$"));

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Tool {
    CMake,
    Meson,
    Make,
}

/// What a build tool says about a project that it has built.
#[derive(Default)]
pub struct Answer {
    /// The shell lines that repeat the build, in the project's folder.
    pub steps: Vec<String>,
    /// The headers that it installs.
    pub headers: Vec<PathBuf>,
    /// The compiler flags that a caller of its libraries gets, if the tool knows them.
    pub caller_flags: Option<Vec<String>>,
    pub links: Vec<String>,
    /// A run that failed, although it may have built all that is needed.
    pub failure: Option<Finished>,
}

/// Runs commands in a writable copy of the target.
pub struct Shell<'a> {
    pub sandbox: &'a Sandbox,
    pub root: &'a Path,
    /// The project's folder in `root`.
    pub project: PathBuf,
    pub record: PathBuf,
    compilers: PathBuf,
}

impl Tool {
    /// The tools whose files are in a folder. Those that can say most about a project come first.
    pub fn all_in(folder: &Path) -> Vec<Self> {
        let files = [
            (Self::CMake, "CMakeLists.txt"),
            (Self::Meson, "meson.build"),
            (Self::Make, "Makefile makefile GNUmakefile configure configure.ac"),
        ];
        let has = |names: &str| names.split(' ').any(|name| folder.join(name).is_file());
        files.into_iter().filter(|(_, names)| has(names)).map(|(tool, _)| tool).collect()
    }

    pub fn build(self, shell: &Shell) -> Result<Answer> {
        match self {
            Self::CMake => cmake::build(shell),
            Self::Meson => meson::build(shell),
            Self::Make => make::build(shell),
        }
    }

    pub fn test(self, shell: &Shell) -> Result<TestResults> {
        match self {
            Self::CMake => cmake::test(shell),
            Self::Meson => meson::test(shell),
            Self::Make => make::test(shell),
        }
    }
}

impl<'a> Shell<'a> {
    pub fn new(sandbox: &'a Sandbox, root: &'a Path, folder: &str) -> Result<Self> {
        let (project, record) = (paths::resolve(root, folder), root.join(".stakeout-record"));
        Ok(Self { sandbox, root, project, record, compilers: compilers::wrappers(FLAGS, sandbox)? })
    }

    pub fn job(&self, line: &str) -> Job {
        let job = with_tools(built::shell(line, &self.project), self.sandbox.tools());
        let job = job.write(self.root).read(&self.compilers).search_first(&self.compilers);
        // A build may run its tests under a sanitizer, which reserves terabytes of address space.
        job.env("TARGET", self.root).env("ASAN_OPTIONS", "detect_leaks=0").memory(u64::MAX)
    }

    pub fn run(&self, line: &str) -> Result<Finished> {
        self.sandbox.run(&self.job(line))
    }

    /// Runs a line, and records the commands by which it compiles and links.
    pub fn run_recorded(&self, line: &str) -> Result<Finished> {
        self.sandbox.run(&self.job(line).env(RECORD, &self.record))
    }

    /// Reads a JSON file that the tool wrote to its build folder.
    pub fn json(&self, name: impl AsRef<Path>) -> Value {
        let file = self.project.join(paths::BUILD_FOLDER).join(name);
        serde_json::from_slice(&paths::read(self.root, &file)).unwrap_or_default()
    }

    /// Fails with the cause, unless the run succeeded.
    pub fn check(&self, what: &str, run: &Finished) -> Result<()> {
        if run.succeeded() { Ok(()) } else { Err(blocked(what, run, self.root)) }
    }
}

/// The error for a failed run. It names what is not installed, if the output shows that.
pub fn blocked(what: &str, run: &Finished, root: &Path) -> anyhow::Error {
    let output = run.output().replace(&format!("{}/", root.display()), "");
    let missing = MISSING.captures_iter(&output).last();
    let missing = missing.and_then(|found| found.iter().skip(1).flatten().next());
    let shown = text::clip(&output, 3000);
    Blocked::does_not_build(match missing {
        Some(name) => format!(
            "{what} needs `{}`, which was not found; install it, or give its folder with --tool:\n{shown}",
            name.as_str()
        ),
        None => format!("{what} {}:\n{shown}", run.end),
    })
}

/// The items of a JSON array, or none if the value is something else.
pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub fn string(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}
