//! Builds a harness with `go test -c`, and runs it.
//!
//! The harness's files reach the build through an overlay, so the target's folder is not changed. All but the
//! standard library gets the counters of `go test -fuzz`, which leaves the shared build of that usable.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::case::Case;
use super::listing::{Entry, PackageListing, Target};
use super::source;
use crate::base::files::{self, Scratch};
use crate::base::text;
use crate::lang::go::build::{Build, compile_standard};
use crate::lang::go::project::Project;
use crate::sandbox::{Finished, Job, MIB, Sandbox};
use crate::toolchain::frame::Roots;
use crate::toolchain::{Refusal, built};

pub const ANSWER: &str = include_str!("../support/harness/answer.go");
const SUPPORT: [(&str, &str); 4] = [
    ("answer.go", ANSWER),
    ("harness.go", include_str!("../support/harness/harness.go")),
    ("input.go", include_str!("../support/harness/input.go")),
    ("sift.go", include_str!("../support/harness/sift.go")),
];
const SUPPORT_FOLDER: &str = "stakeout_harness";
const PROGRAM: &str = "harness";
const RESULT: &str = "result.json";

pub struct Binary<'a> {
    pub project: &'a Project,
    pub sandbox: &'a Sandbox,
    pub package: &'a PackageListing,
    pub entry: &'a Entry,
    path: PathBuf,
    /// The folder of each covered package, from the target's root, by its import path.
    pub folders: BTreeMap<String, String>,
    /// Holds the program if it is not cached.
    _scratch: Option<Scratch>,
}

#[derive(Default, Serialize, Deserialize)]
struct Built {
    folders: BTreeMap<String, String>,
    /// The compiler's complaint about each entry point that was left out.
    errors: BTreeMap<String, String>,
}

/// A line of the harness's `records`.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Record {
    pub event: String,
    pub case: Case,
    pub is_reached: bool,
    pub message: String,
    pub texts: Vec<String>,
    pub microseconds: u64,
}

/// What one run of the harness left behind.
pub struct Ran {
    pub finished: Finished,
    pub records: Vec<Record>,
    pub executions: u64,
    /// How many cases got as far as the call of the entry point.
    pub reached: u64,
    /// The last case, and whether it was in the call when the process ended.
    pub last: Option<(Case, bool)>,
    pub scratch: Scratch,
}

/// Compiles the standard packages that every harness needs.
pub fn prepare(project: &Project, sandbox: &Sandbox) -> Result<()> {
    let names = ["testing/internal/testdeps", "runtime/coverage", "internal/coverage/cfile", "log"];
    compile_standard(&project.go, sandbox, names)
}

/// Why an entry point has no harness, from the compiler's errors.
pub fn summary(errors: &str) -> String {
    format!("its harness does not compile: {}", first_error(errors))
}

pub fn first_error(errors: &str) -> String {
    let mut lines =
        errors.lines().filter(|line| !line.starts_with('#') && !line.starts_with("FAIL"));
    text::one_line(lines.next().unwrap_or_default(), 300)
}

impl<'a> Binary<'a> {
    /// A cached harness. All calls of a package share one. The inner error is the compiler's complaint.
    pub fn shared(
        project: &'a Project,
        sandbox: &'a Sandbox,
        package: &'a PackageListing,
        entry: &'a Entry,
    ) -> Result<Result<Self, String>> {
        let is_call = |one: &&Entry| matches!(one.target, Target::Call(_));
        let entries = match is_call(&entry) {
            true => package.entries.iter().filter(is_call).collect(),
            false => vec![entry],
        };
        let inputs = format!("{:?}{SUPPORT:?}", source::harness(&entries, ""));
        let key = [&*project.key(), &package.package, &inputs];
        let folder = built::cached("go-harness", &key, sandbox, |folder| {
            // The project's harnesses share what they compile. No code runs in their builds.
            let shared = built::cached("go-fuzzing", &[&project.key()], sandbox, |_| Ok(()))?;
            let build = project.build_in(sandbox, &shared)?;
            files::write(
                &folder.join(RESULT),
                serde_json::to_vec(&compile(build, package, entries, folder)?)?,
            )
        })?;
        let built = serde_json::from_slice(&std::fs::read(folder.join(RESULT))?)?;
        Ok(Self::new((project, sandbox, package, entry), built, &folder, None))
    }

    /// A harness that is not cached, for a suite, a mutant or the code before a change.
    pub fn alone(
        project: &'a Project,
        sandbox: &'a Sandbox,
        package: &'a PackageListing,
        entry: &'a Entry,
    ) -> Result<Result<Self, String>> {
        let scratch = sandbox.scratch()?;
        let folder = scratch.path().to_owned();
        let shared = built::cached("go-fuzzing", &[&project.key()], sandbox, |_| Ok(()))?;
        let build = project.build_in(sandbox, &folder.join("build"))?.over(&shared);
        let built = compile(build, package, vec![entry], &folder)?;
        Ok(Self::new((project, sandbox, package, entry), built, &folder, Some(scratch)))
    }

    fn new(
        (project, sandbox, package, entry): (
            &'a Project,
            &'a Sandbox,
            &'a PackageListing,
            &'a Entry,
        ),
        Built { folders, mut errors }: Built,
        folder: &Path,
        _scratch: Option<Scratch>,
    ) -> Result<Self, String> {
        let binary = Self {
            project,
            sandbox,
            package,
            entry,
            path: folder.join(PROGRAM),
            folders,
            _scratch,
        };
        errors.remove(&entry.name).map_or(Ok(binary), Err)
    }

    pub fn roots(&self) -> Roots {
        Roots::new(&self.project.root, &self.path.with_file_name("source"))
    }

    /// The folder of a fuzz test's own package.
    pub fn test_folder(&self) -> Option<PathBuf> {
        let folder =
            self.package.folder.as_ref().filter(|_| matches!(self.entry.target, Target::Test(_)));
        Some(self.project.root.join(folder?))
    }

    /// Runs the harness on a plan, whose fields are those of `plan` in `support/harness/harness.go`.
    pub fn run(
        &self,
        mut plan: serde_json::Value,
        time: Duration,
        finish: impl FnOnce(Job) -> Job,
    ) -> Result<Ran> {
        let scratch = self.sandbox.scratch()?;
        let (folder, work) = (scratch.path(), scratch.path().join("work"));
        plan["Entry"] = json!(self.entry.name);
        files::write(&folder.join("plan.json"), plan.to_string())?;
        files::create_dir(&work.join("testdata"))?;
        if let Some(own) = self.test_folder() {
            link_test_data(&own, &work);
        }
        let job = Job::new(&self.path, &work, time).read(&self.path).read(&self.project.root);
        let job =
            job.write(folder).write(&work).env("STAKEOUT_FUZZ", folder).env("GOMAXPROCS", "1");
        let job = job.env("GOTRACEBACK", "crash").memory(crate::toolchain::SEARCH_MEMORY).counted();
        let finished = self.sandbox.run(&finish(job.arg("-test.run=^TestStakeout$")))?;

        let read = |name| files::read_inside(folder, name, 256 * MIB).unwrap_or_default();
        let (records, current) = (read("records"), read("current"));
        let records = records
            .split(|byte| *byte == b'\n')
            .filter_map(|line| serde_json::from_slice(line).ok());
        let number = |at: usize| {
            current
                .get(at..)
                .and_then(|rest| rest.first_chunk())
                .map_or(0, |bytes| u64::from_le_bytes(*bytes))
        };
        let (executions, last) = (number(0), current.get(24..).and_then(Case::from_bytes));
        let last = last.filter(|_| executions > 0).map(|case| (case, number(16) != 1));
        Ok(Ran {
            finished,
            records: records.collect(),
            executions,
            reached: number(8),
            last,
            scratch,
        })
    }
}

/// Shows a fuzz test the files of its package. `testdata/fuzz` stays apart, since the engine writes there.
fn link_test_data(package: &Path, work: &Path) {
    for part in ["", "testdata"] {
        for entry in std::fs::read_dir(package.join(part)).into_iter().flatten().flatten() {
            if entry.file_name() != "fuzz" {
                std::os::unix::fs::symlink(entry.path(), work.join(part).join(entry.file_name()))
                    .ok();
            }
        }
    }
}

/// Builds the harness into `output`. A call that does not compile is left out, and the others are kept.
fn compile(
    mut build: Build,
    package: &PackageListing,
    mut entries: Vec<&Entry>,
    output: &Path,
) -> Result<Built> {
    let (project, mut built) = (build.project, Built::default());
    prepare(project, build.sandbox)?;
    build.inputs.push(output.to_owned());
    let support = format!("{}/{SUPPORT_FOLDER}", package.module);
    while !entries.is_empty() {
        let (overlay, packages) = write_sources(project, package, &entries, &support, output)?;
        let listed = build.load_with_tests(&[overlay.clone(), "-test".to_owned()], &packages)?;
        let covered = listed
            .iter()
            .filter(|one| !one.standard && one.has_code() && one.import_path != support);
        let covered = covered.filter_map(|one| {
            let folder = one.dir.strip_prefix(&project.root).ok()?;
            let is_own = !one.import_path.ends_with(".test") && !one.import_path.contains(' ');
            (is_own && folder.iter().all(|part| part != "vendor"))
                .then(|| (one.import_path.clone(), folder.display().to_string()))
        });
        built.folders = covered.collect();
        let flags = [
            "-c -vet=off -ldflags=-w -covermode=set -gcflags=all=-d=libfuzzer -gcflags=std=",
            &format!("-gcflags=command-line-arguments=-e -gcflags={support}="),
        ];
        let names = Vec::from_iter(built.folders.keys().map(String::as_str)).join(",");
        let job = build.job("test").write(output).args(flags.join(" ").split(' ')).arg(overlay);
        let job = job.arg(format!("-coverpkg={names}")).arg("-o").arg(output.join(PROGRAM));
        let go = build.sandbox.run(&job.args(packages))?;
        if go.succeeded() {
            break;
        }
        let errors =
            text::pattern(r"\S*/(stakeout_\w+\.go)").replace_all(&go.output(), "$1").into_owned();
        let errors = errors.replace(&format!("{}/", project.root.display()), "");
        Refusal::does_not_build(&errors).unless_machine_failed()?;
        let about =
            |index: usize| errors.lines().find(|line| line.starts_with(&source::file_name(index)));
        let is_general =
            entries.len() == 1 || (0..entries.len()).all(|index| about(index).is_none());
        for (index, entry) in entries.iter().enumerate() {
            let error = if is_general { Some(&*errors) } else { about(index) };
            built.errors.extend(error.map(|error| (entry.name.clone(), text::clip(error, 4000))));
        }
        entries.retain(|entry| !built.errors.contains_key(&entry.name));
    }
    Ok(built)
}

/// Writes a harness's files, and returns the flag for their overlay and what `go test` is to build.
fn write_sources(
    project: &Project,
    package: &PackageListing,
    entries: &[&Entry],
    support: &str,
    output: &Path,
) -> Result<(String, Vec<String>)> {
    let module = project.packages.iter().find(|one| one.name == package.module);
    let module = project.root.join(module.map_or(&project.folder, |one| &one.path));
    let (mut replaced, mut packages) = (BTreeMap::new(), Vec::new());
    for (name, text) in SUPPORT {
        let path = output.join("support").join(name);
        files::write(&path, text)?;
        replaced.insert(module.join(SUPPORT_FOLDER).join(name), path);
    }
    // A fuzz test is built in its own package, in place of the other tests and their dependencies.
    let mut inside = None;
    if let (Target::Test(test), Some(folder)) = (&entries[0].target, &package.folder) {
        let exports = |name: &&String| test.package.ends_with("_test") && name.contains("export");
        let folder = inside.insert(project.root.join(folder));
        let present = std::fs::read_dir(&folder).into_iter().flatten().flatten();
        let present =
            Vec::from_iter(present.filter_map(|file| file.file_name().into_string().ok()));
        let hidden = present.iter().filter(|name| name.ends_with("_test.go") && !exports(name));
        replaced.extend(hidden.map(|name| (folder.join(name), PathBuf::new())));
        packages.push(package.package.clone());
    }
    for (name, text) in source::harness(entries, support) {
        let path = output.join("source").join(&name);
        files::write(&path, text)?;
        match &inside {
            Some(folder) => drop(replaced.insert(folder.join(name), path)),
            None => packages.push(path.display().to_string()),
        }
    }
    let overlay = output.join("overlay.json");
    files::write(&overlay, serde_json::to_vec(&BTreeMap::from([("Replace", replaced)]))?)?;
    Ok((format!("-overlay={}", overlay.display()), packages))
}
