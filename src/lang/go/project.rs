//! A pinned Go module or workspace. It is built where it is, since `go` writes nothing beside the source.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::build::Build;
use super::modules::{Modules, Scope};
use super::survey::{WORKSPACE, ships};
use super::tool::{Go, GoPackage};
use super::{own_tests, program};
use crate::base::text::shell_word;
use crate::base::{files, text};
use crate::lang::Script;
use crate::record::{Note, Package, ProjectPin, Reproducer, Toolchain};
use crate::sandbox::{Job, Sandbox};
use crate::toolchain::own_tests::TestResults;
use crate::toolchain::{Blocked, Profile, Programs, Refusal, Request, built};

const RESULT: &str = "result.json";
const LOADING_TIME: std::time::Duration = std::time::Duration::from_mins(2);

#[derive(Clone)]
pub struct Project {
    pub go: Go,
    checkout: PathBuf,
    /// The files to build: the checkout, or a changed copy of it.
    pub root: PathBuf,
    pub folder: String,
    /// One for each module.
    pub packages: Vec<Package>,
    pub is_workspace: bool,
}

/// The build of the unchanged project.
#[derive(Serialize, Deserialize)]
pub struct Prepared {
    #[serde(skip)]
    pub folder: PathBuf,
    /// The packages of the project's modules that compile.
    pub packages: Vec<GoPackage>,
    /// The import path of each one that does not, with the error.
    pub broken: Vec<Note>,
}

impl Project {
    pub fn open(pin: &ProjectPin, checkout: &Path) -> Result<Self> {
        Ok(Self {
            go: Go::locate()?,
            checkout: checkout.to_owned(),
            root: checkout.to_owned(),
            folder: pin.folder.clone(),
            packages: pin.packages.clone(),
            is_workspace: pin.lockfile == WORKSPACE,
        })
    }

    pub fn patched(&self, copy: Option<&Path>) -> Self {
        Self { root: copy.unwrap_or(&self.checkout).to_owned(), ..self.clone() }
    }

    pub fn unpatched(&self) -> Self {
        self.patched(None)
    }

    /// All that a cached build of the unchanged project depends on.
    pub fn key(&self) -> String {
        format!("{} {:?}", self.key_of_sources(), self.go.system_changed)
    }

    pub fn key_of_sources(&self) -> String {
        let Self { go, checkout, folder, is_workspace, .. } = self;
        let paths = Vec::from_iter(self.packages.iter().map(|one| &one.path));
        format!("{:?}", (&go.version, &go.root, go.has_cgo, checkout, folder, paths, is_workspace))
    }

    /// A `go` command in the project's folder.
    pub fn job(&self) -> Job {
        let folder = self.root.join(&self.folder);
        let job = self.go.job(&folder).read(&self.root);
        if self.is_workspace { job.env("GOWORK", folder.join(WORKSPACE)) } else { job }
    }

    /// The patterns that match all packages of the project's modules.
    pub fn patterns(&self) -> Vec<String> {
        let pattern = |one: &Package| self.root.join(&one.path).join("...").display().to_string();
        self.packages.iter().map(pattern).collect()
    }

    pub fn refusal(&self, complaint: &str) -> anyhow::Error {
        self.go.refusal(complaint, &self.root)
    }

    /// Compiles the project once per machine. It is an error only if no package compiles.
    pub fn prepared(&self, sandbox: &Sandbox) -> Result<Prepared> {
        let folder = built::cached("go-built", &[&self.key()], sandbox, |folder| {
            let project = self.unpatched();
            let (all, printed) =
                Build::new(&project, sandbox, folder)?.export(&project.patterns())?;
            let errors = all.iter().filter_map(|one| Some(&*one.error.as_ref()?.message));
            let complaint = Vec::from_iter(errors.chain([&*printed])).join("\n");
            // What a full disk or a killed compiler caused must not be cached.
            Refusal::does_not_build(format!("go: {complaint}")).unless_machine_failed()?;
            let own = all.iter().filter(|one| one.module.main);
            let (packages, broken): (Vec<_>, Vec<_>) = own.cloned().partition(|one| {
                one.error.is_none() && (!one.export.is_empty() || !one.has_code())
            });
            if !packages.iter().any(GoPackage::has_code) {
                return Err(project.refusal(&complaint));
            }
            let note = |one: &GoPackage| {
                let error = one.error.as_ref().map_or(&complaint, |error| &error.message);
                Note::new(&one.import_path, project.refusal(error).to_string())
            };
            let broken =
                broken.iter().filter(|one| ships(one, &one.module.dir)).map(note).collect();
            let prepared = Prepared { folder: PathBuf::new(), packages, broken };
            files::write(&folder.join(RESULT), serde_json::to_vec(&prepared)?)
        })?;
        let prepared = serde_json::from_slice(&std::fs::read(folder.join(RESULT))?)?;
        Ok(Prepared { folder, ..prepared })
    }

    /// A build in `folder` that starts from the prepared one.
    pub fn build_in<'a>(&'a self, sandbox: &'a Sandbox, folder: &Path) -> Result<Build<'a>> {
        Ok(Build::new(self, sandbox, folder)?.over(&self.prepared(sandbox)?.folder))
    }

    /// The import path of the program that a reproducer's `bin` or `service` names.
    pub fn program(&self, sandbox: &Sandbox, name: &str) -> Result<String> {
        let Prepared { packages, broken, .. } = self.prepared(sandbox)?;
        let named = packages.iter().filter(|one| one.program() == Some(name));
        if let Some(found) = named.min_by_key(|one| !ships(one, &one.module.dir)) {
            return Ok(found.import_path.clone());
        }
        Err(match broken.into_iter().find(|one| Path::new(&one.what).ends_with(name)) {
            Some(note) => Blocked::does_not_build(note.why),
            None => Refusal::no_such_program(name, &self.packages).into(),
        })
    }

    /// The public packages that compile, but that a caller cannot link or start with.
    pub fn unloadable(&self, sandbox: &Sandbox) -> Result<Vec<Note>> {
        let folder = built::cached("go-loaded", &[&self.key()], sandbox, |folder| {
            let mut packages = self.prepared(sandbox)?.packages;
            packages.retain(|one| one.is_public() && ships(one, &one.module.dir));
            let mut notes = Vec::new();
            if !packages.is_empty() && self.load(sandbox, &packages)?.is_some() {
                for one in packages.chunks(1) {
                    notes.extend(
                        self.load(sandbox, one)?.map(|why| Note::new(&one[0].import_path, why)),
                    );
                }
            }
            files::write(&folder.join(RESULT), serde_json::to_vec(&notes)?)
        })?;
        Ok(serde_json::from_slice(&std::fs::read(folder.join(RESULT))?)?)
    }

    /// Links and runs a program that only imports some packages. Returns the error, if there is one.
    fn load(&self, sandbox: &Sandbox, packages: &[GoPackage]) -> Result<Option<String>> {
        let scratch = sandbox.scratch()?;
        let (source, caller) = (scratch.path().join("main.go"), scratch.path().join("caller"));
        let imports = packages.iter().map(|one| format!("import _ {:?}\n", one.import_path));
        files::write(
            &source,
            format!("package main\n{}func main() {{}}\n", String::from_iter(imports)),
        )?;
        let build = self.build_in(sandbox, scratch.path())?;
        build.link_layers()?;
        let job = build.job("build").args(["-ldflags=-s -w", "-o"]).args([&caller, &source]);
        let mut last = sandbox.run(&job)?;
        if last.succeeded() {
            last = sandbox.run(&Job::new(caller, scratch.path(), LOADING_TIME).counted())?;
        }
        if last.succeeded() {
            return Ok(None);
        }
        let output = format!("a program that only imports it {}:\n{}", last.end, last.output());
        Refusal::does_not_build(&output).unless_machine_failed()?;
        Ok(Some(self.refusal(&text::clip(&output, 1000)).to_string()))
    }
}

impl crate::lang::Project for Project {
    fn toolchain(&self) -> Toolchain {
        Toolchain::Go
    }

    fn checkout(&self) -> &Path {
        &self.checkout
    }

    fn folder(&self) -> &str {
        &self.folder
    }

    fn versions(&self) -> BTreeMap<String, String> {
        [("go".to_owned(), self.go.version.clone())].into()
    }

    fn prepare(&self, sandbox: &Sandbox) -> Result<()> {
        self.prepared(sandbox).map(drop)
    }

    fn prove(&self, sandbox: &Sandbox) -> Result<Vec<Note>> {
        let Prepared { packages, broken, .. } = self.prepared(sandbox)?;
        let mut notes = [broken, self.unloadable(sandbox)?].concat();
        // A note with a module's name takes the whole module out of the audit.
        for module in &self.packages {
            let is_usable = |one: &GoPackage| {
                (one.is_public() || one.program().is_some())
                    && one.module.path == module.name
                    && notes.iter().all(|note| note.what != one.import_path)
            };
            let has_usable = packages.iter().any(is_usable);
            let is_its = |note: &&mut Note| Path::new(&note.what).starts_with(&module.name);
            match notes.iter_mut().filter(is_its).min_by_key(|note| note.what.len()) {
                Some(note) if !has_usable => note.what.clone_from(&module.name),
                Some(note) if note.what == module.name => note.what.push_str("/."),
                _ => {}
            }
        }
        Ok(notes)
    }

    fn equip(&self, sandbox: &Sandbox, job: Job, home: &Path) -> Result<Job> {
        let build = self.build_in(sandbox, &home.join(".go"))?;
        // An agent may have left links in its home, which must not be written through.
        files::remove_tree(&build.folder)?;
        build.link_layers()?;
        let flags = build.modules.flags().map(|flag| format!("-buildvcs=false '{flag}'"));
        let job = build.equip(self.go.equip(job));
        Ok(flags.into_iter().fold(job, |job, flags| job.env("GOFLAGS", flags)))
    }

    fn has_profile(&self, profile: Profile) -> bool {
        matches!(profile, Profile::Release | Profile::Debug)
    }

    fn build(&self, sandbox: &Sandbox, request: &Request) -> Result<Programs> {
        program::build(&self.patched(request.patched), sandbox, request)
    }

    fn run_own_tests(&self, sandbox: &Sandbox, request: &Request) -> Result<TestResults> {
        own_tests::run(self, sandbox, request.patched)
    }

    fn bundle(&self, sandbox: &Sandbox, reproducer: &Reproducer, folder: &Path) -> Result<Script> {
        let (spec, modules) = (&reproducer.spec, Modules::of(self, sandbox, Scope::Shipped)?);
        let target = Path::new("target").join(&self.folder);
        if modules.downloads().is_dir() {
            files::copy_tree(&modules.downloads(), &folder.join("modules"))?;
        }
        if let Some(trimmed) = modules.trimmed_manifest() {
            // The copy may be a link, which must not be written through.
            std::fs::remove_file(folder.join(&target).join("go.mod"))?;
            std::fs::copy(trimmed, folder.join(&target).join("go.mod"))?;
        }
        let mut script = Script {
            build: format!(
                "export GOPROXY=\"file://$BUNDLE/modules,${{GOPROXY:-$(go env GOPROXY)}}\" GOFLAGS=-buildvcs=false\n\
                 export GOWORK={}\ncd {}\n",
                if self.is_workspace { "" } else { "off" },
                shell_word(&target.to_string_lossy())
            ),
            ..Script::default()
        };
        if spec.caller().is_some() {
            let sources = program::sources(reproducer);
            let sources = sources.map(|name| format!(" \"$BUNDLE\"/repro/{}", shell_word(name)));
            script.build +=
                &format!("go build -o \"$BUNDLE/caller\"{}\n", String::from_iter(sources));
            script.caller = "exec \"$BUNDLE/caller\" \"$@\"".to_owned();
        }
        if let Some(name) = spec.own_program() {
            let package = self.program(sandbox, name)?;
            script.build += &format!("go build -o \"$BUNDLE/program\" {}\n", shell_word(&package));
            script.own_program = "exec \"$BUNDLE/program\" \"$@\"".to_owned();
            script.own_words = vec![package];
        }
        Ok(script)
    }

    fn engine(&self) -> Option<&dyn crate::fuzz::Engine> {
        Some(self)
    }
}
