//! What can be fuzzed in a project, as `support/lister` reports it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::base::{files, text};
use crate::lang::go::build::{compile_standard, standard_library, trusted_job};
use crate::lang::go::project::Project;
use crate::lang::go::survey::ships;
use crate::lang::go::tool::GoPackage;
use crate::record::{Level, Location, Note};
use crate::sandbox::{Job, MachineFailure, Sandbox};
use crate::toolchain::built;

const LISTER: [(&str, &str); 6] = [
    ("main.go", include_str!("../support/lister/main.go")),
    ("calls.go", include_str!("../support/lister/calls.go")),
    ("catalogue.go", include_str!("../support/lister/catalogue.go")),
    ("fuzztests.go", include_str!("../support/lister/fuzztests.go")),
    ("seeds.go", include_str!("../support/lister/seeds.go")),
    ("values.go", include_str!("../support/lister/values.go")),
];
const LISTING_TIME: Duration = Duration::from_mins(5);
const RESULT: &str = "listing.json";

/// The entry points of one Go package.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct PackageListing {
    /// The import path.
    pub package: String,
    pub module: String,
    /// The folder from the target's root. It is `None` for a suite.
    pub folder: Option<String>,
    pub entries: Vec<Entry>,
    pub notes: Vec<Note>,
    /// Whole inputs and short words from the package's literals and test data, in Base64.
    pub seeds: Vec<String>,
    pub words: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Entry {
    pub name: String,
    /// The name of the function alone.
    pub symbol: String,
    pub file: String,
    pub line: u32,
    #[serde(flatten)]
    pub target: Target,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Target {
    Call(Call),
    Test(FuzzTest),
}

/// The fields are described in `support/lister/calls.go`.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Call {
    pub parameters: Vec<Parameter>,
    pub imports: BTreeMap<String, String>,
    pub setup: Vec<String>,
    pub call: String,
    pub answer: String,
    pub docs: String,
    pub can_refuse: bool,
    pub has_guessed_type: bool,
    pub has_unset_fields: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Parameter {
    pub name: String,
    pub r#type: String,
}

/// The fields are described in `support/lister/fuzztests.go`.
#[derive(Serialize, Deserialize)]
pub struct FuzzTest {
    pub package: String,
    pub files: Vec<TestFile>,
    pub private_name: String,
}

#[derive(Serialize, Deserialize)]
pub struct TestFile {
    pub path: String,
    pub text: String,
    pub uses_package: bool,
}

/// A package as the lister takes it.
#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Question<'a> {
    #[serde(flatten)]
    package: &'a GoPackage,
    is_own: bool,
    is_called: bool,
}

impl Parameter {
    pub fn is_text(&self) -> bool {
        ["string", "[]byte"].contains(&&*self.r#type)
    }
}

impl Entry {
    pub fn location(&self) -> Location {
        let (file, symbol) = (Some(self.file.clone()), Some(self.symbol.clone()));
        Location { file, symbol, line: Some(self.line) }
    }

    /// Fuzz tests and parsers go first, and functions that take only numbers go last.
    pub fn priority(&self) -> Level {
        let Target::Call(call) = &self.target else { return Level::High };
        let has_text = call.parameters.iter().any(Parameter::is_text);
        let verbs = ["Parse", "Decode", "Unmarshal", "Read", "Load", "Valid"];
        match verbs.iter().any(|verb| self.symbol.contains(verb)) {
            _ if !has_text || self.symbol.starts_with("Must") => Level::Low,
            true if !self.symbol.starts_with("New") => Level::High,
            _ => Level::Medium,
        }
    }
}

impl FuzzTest {
    /// Whether the test can fail by a check of its own.
    pub fn judges_results(&self) -> bool {
        let check = text::pattern(r"\bt\.(?:Error|Fatal|Fail)|\b(?:assert|require)\.|\bpanic\(");
        self.files.iter().any(|file| check.is_match(&file.text))
    }
}

/// Lists a project's packages, once per machine.
pub fn of(project: &Project, sandbox: &Sandbox) -> Result<Vec<PackageListing>> {
    let lister = lister(project, sandbox)?;
    let key = [&project.key(), &*lister.to_string_lossy()];
    let folder = built::cached("go-listing", &key, sandbox, |folder| {
        let (scratch, unloadable) = (sandbox.scratch()?, project.unloadable(sandbox)?);
        let mut own = project.prepared(sandbox)?.packages;
        own.retain(|one| unloadable.iter().all(|note| note.what != one.import_path));
        // The lister needs the types of the values that it makes for readers and writers.
        let wanted = own.iter().map(|one| one.import_path.clone()).chain(["bufio".to_owned()]);
        let build = project.build_in(sandbox, scratch.path())?;
        let packages = build.export(&Vec::from_iter(wanted))?.0;
        let questions = packages.iter().map(|package| {
            let is_own = package.module.main;
            let is_called = is_own && package.is_public() && ships(package, &package.module.dir);
            Question { package, is_own, is_called }
        });
        let job = build.equip(Job::new(&lister, &project.root, LISTING_TIME));
        let mut listings = ask(job.read(&lister), sandbox, questions.collect())?;
        for listing in &mut listings {
            let package = packages.iter().find(|one| one.import_path == listing.package);
            package.into_iter().for_each(|package| listing.place(package, &project.root));
        }
        files::write(&folder.join(RESULT), serde_json::to_vec(&listings)?)
    })?;
    Ok(serde_json::from_slice(&std::fs::read(folder.join(RESULT))?)?)
}

/// A module's entry point of this name, with its package.
pub fn find<'a>(
    packages: &'a [PackageListing],
    module: &str,
    name: &str,
) -> Option<(&'a PackageListing, &'a Entry)> {
    packages.iter().filter(|one| one.module == module).find_map(|package| {
        Some((package, package.entries.iter().find(|entry| entry.name == name)?))
    })
}

/// Lists the fuzz tests in some files of `folder`, which is outside the target.
pub fn of_suite(
    project: &Project,
    sandbox: &Sandbox,
    folder: &Path,
    names: Vec<String>,
) -> Result<PackageListing> {
    let (lister, own) = (lister(project, sandbox)?, project.prepared(sandbox)?.packages);
    let suite =
        GoPackage { dir: folder.to_owned(), x_test_go_files: names, ..GoPackage::default() };
    let known = own.iter().map(|package| Question { package, is_own: false, is_called: false });
    let questions = known.chain([Question { package: &suite, is_own: true, is_called: false }]);
    let job = Job::new(&lister, folder, LISTING_TIME).read(&lister);
    let mut listing = ask(job, sandbox, questions.collect())?.pop().unwrap_or_default();
    listing.shorten_paths(folder);
    listing.module = project.packages.first().map(|one| one.name.clone()).unwrap_or_default();
    let packages = of(project, sandbox)?.into_iter().max_by_key(|one| one.entries.len());
    listing.words = packages.map(|one| one.words).unwrap_or_default();
    Ok(listing)
}

impl PackageListing {
    /// Makes the names unique in the module, and the paths relative to the target's root.
    fn place(&mut self, package: &GoPackage, root: &Path) {
        let inside = package.dir.strip_prefix(&package.module.dir).unwrap_or(Path::new(""));
        let prefix = inside.to_str().filter(|path| !path.is_empty()).unwrap_or(&package.name);
        let names = self.entries.iter_mut().map(|entry| &mut entry.name);
        for name in names.chain(self.notes.iter_mut().map(|note| &mut note.what)) {
            *name = format!("{prefix}.{name}");
        }
        if package.is_public() && !ships(package, &package.module.dir) {
            self.notes.push(Note::new(prefix, "its folder's name marks it as tests or examples"));
        }
        if !package.cgo_files.is_empty() {
            let why = "it runs, but does not guide the search, and a memory error in it is seen only if it faults";
            self.notes.push(Note::new(format!("the C code in {prefix}"), why));
        }
        self.module.clone_from(&package.module.path);
        self.folder = package.dir.strip_prefix(root).ok().map(|path| path.display().to_string());
        self.shorten_paths(root);
    }

    fn shorten_paths(&mut self, root: &Path) {
        let shorten = |path: &mut String| {
            *path =
                Path::new(path).strip_prefix(root).unwrap_or(path.as_ref()).display().to_string();
        };
        for entry in &mut self.entries {
            shorten(&mut entry.file);
            if let Target::Test(test) = &mut entry.target {
                test.files.iter_mut().for_each(|file| shorten(&mut file.path));
            }
        }
    }
}

fn ask(job: Job, sandbox: &Sandbox, questions: Vec<Question>) -> Result<Vec<PackageListing>> {
    let lister = sandbox.run(&job.stdin(serde_json::to_vec(&questions)?).keep_all_output())?;
    if !lister.succeeded() {
        let complaint = text::clip(&lister.stderr, 2000);
        Err(MachineFailure(format!("the lister of Go functions {}:\n{complaint}", lister.end)))?;
    }
    Ok(serde_json::from_str(&lister.stdout)?)
}

/// Builds the lister with the user's Go, since it must read that version's compiled packages.
fn lister(project: &Project, sandbox: &Sandbox) -> Result<PathBuf> {
    let (go, sources) = (&project.go, built::sources("go-lister-source", &LISTER, sandbox)?);
    let shared = standard_library(go, sandbox)?;
    let key = [&*shared.to_string_lossy(), &sources.to_string_lossy()];
    let folder = built::cached("go-lister", &key, sandbox, |folder| {
        compile_standard(go, sandbox, ["go/importer", "encoding/json"])?;
        let job =
            trusted_job(go, &shared, &sources).write(folder).args(["build", "-ldflags=-w", "-o"]);
        let build =
            sandbox.run(&job.arg(folder.join("lister")).args(LISTER.map(|(name, _)| name)))?;
        if !build.succeeded() {
            let complaint = text::clip(&build.stderr, 2000);
            Err(MachineFailure(format!(
                "the lister of Go functions does not build:\n{complaint}"
            )))?;
        }
        Ok(())
    })?;
    Ok(folder.join("lister"))
}
