//! Python packages. The target is imported from a read-only copy, beside wheels of its dependencies.

mod engine;
mod manifest;
mod own_tests;
mod pip;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::Result;
use regex::Regex;

pub use manifest::{has_manifest, modules};
pub use pip::download;

use crate::base::files;
use crate::base::text::{pattern, shell_word};
use crate::campaign::Recipe;
use crate::lang::Script;
use crate::lang::script::{Event, Interpreted};
use crate::record::{Expect, Package, ProjectPin, ReproSpec, Reproducer, Toolchain};
use crate::sandbox::{Job, MIB, Sandbox};
use crate::toolchain::frame::Roots;
use crate::toolchain::own_tests::TestResults;
use crate::toolchain::program::TRACE;
use crate::toolchain::{
    Blocked, Launch, Profile, Program, Programs, Refusal, Request, built, tool,
};
use manifest::Manifest;

const PROBE: [(&str, &str); 3] = [
    ("probe.py", include_str!("../support/probe.py")),
    ("probe_entry.py", include_str!("../support/probe_entry.py")),
    ("probe_holder.py", include_str!("../support/probe_holder.py")),
];
const BUILD_EXTENSIONS: &str = "python3 setup.py --quiet build_ext --inplace";

static DUMPED_FRAME: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"File "(.*)", line (\d+) in (.*)"#));

#[derive(Clone)]
pub struct Python {
    executable: PathBuf,
    prefix: PathBuf,
    pub version: String,
}

impl Python {
    pub fn locate() -> Result<Self> {
        // In a virtual environment, the interpreter that it was made from runs the target.
        let question = "import os, sys; print(os.path.realpath(sys._base_executable), \
            os.path.realpath(sys.base_prefix), sys.version.split()[0], sep='\\n')";
        let answer = tool::ask("python3", &["-I", "-S", "-c", question], "install Python 3")?;
        let [executable, prefix, version] = answer.lines().collect::<Vec<_>>()[..] else {
            return Err(Blocked::toolchain_missing("`python3` does not answer as Python does"));
        };
        Ok(Self { executable: executable.into(), prefix: prefix.into(), version: version.into() })
    }

    fn versions(&self) -> BTreeMap<String, String> {
        BTreeMap::from([("python".to_owned(), self.version.clone())])
    }

    fn equip(&self, job: Job, path: &[PathBuf]) -> Result<Job> {
        // The prefix may be a folder such as ~/.local, so the sandbox sees only the interpreter's parts of
        // it.
        let parts = ["bin", "lib", "include"].map(|part| self.prefix.join(part));
        let parts = parts.iter().filter(|part| part.exists() && self.prefix != Path::new("/usr"));
        let job = parts.chain(path).fold(job, |job, folder| job.read(folder));
        let job = job.search_first(self.executable.parent().unwrap_or(&self.prefix));
        Ok(job.env("PYTHONPATH", std::env::join_paths(path)?).env("PYTHONHASHSEED", "0"))
    }
}

pub fn survey(checkout: &Path, name: &str, recipe: &Recipe) -> Result<ProjectPin> {
    let python = Python::locate()?;
    let manifest = Manifest::read(checkout)?;
    let mut wanted = manifest.requirements.clone();
    wanted.extend(pip::requirements(&recipe.dependencies));
    if manifest.has_extensions || recipe.build.is_some() {
        wanted.extend(manifest.build_requirements.clone());
    }
    let own_modules = modules(checkout);
    let name = manifest.name.unwrap_or(name.to_owned());
    let importable = name.to_lowercase().replace('-', "_");
    let library =
        own_modules.iter().find(|one| one.to_lowercase() == importable).or(own_modules.first());
    let package = Package {
        library: library.cloned().unwrap_or_default(),
        version: manifest.version.unwrap_or_default(),
        path: manifest::import_root(checkout).to_owned(),
        programs: manifest.scripts.into_keys().collect(),
        name,
    };
    let lockfile = pip::resolve(&wanted, "", &package.name).map_err(pip::cannot_fetch)?;
    Ok(ProjectPin {
        folder: String::new(),
        toolchain: Toolchain::Python,
        versions: python.versions(),
        packages: vec![package],
        lockfile,
    })
}

#[derive(Clone)]
pub struct Project {
    python: Python,
    checkout: PathBuf,
    package: Package,
    lockfile: String,
    scripts: BTreeMap<String, String>,
    build_line: Option<String>,
}

impl Project {
    pub fn open(pin: &ProjectPin, checkout: &Path, recipe: &Recipe) -> Result<Self> {
        let manifest = Manifest::read(checkout)?;
        Ok(Self {
            python: Python::locate()?,
            checkout: checkout.to_owned(),
            package: pin.packages.first().cloned().unwrap_or_default(),
            lockfile: pin.lockfile.clone(),
            build_line: recipe
                .build
                .clone()
                .or(manifest.has_extensions.then(|| BUILD_EXTENSIONS.into())),
            scripts: manifest.scripts,
        })
    }

    /// The folder of the pinned packages, with any that the reproducer asks for.
    fn packages(&self, sandbox: &Sandbox, spec: Option<&ReproSpec>) -> Result<PathBuf> {
        let more = spec.map(|spec| pip::requirements(&spec.dependencies)).unwrap_or_default();
        let Package { name, version, .. } = &self.package;
        let pinned = self.lockfile.lines().filter_map(|line| line.split("==").next());
        let pinned: Vec<&str> = pinned.chain([name.as_str()]).collect();
        let wanted = spec.iter().flat_map(|spec| spec.dependencies.names());
        crate::toolchain::allowed::check(
            wanted,
            &pinned,
            super::ALLOWED_PACKAGES,
            pip::plain_name,
            sandbox,
        )?;
        let key = [&self.python.version, &self.lockfile, &more.join("\n"), name, version];
        built::cached("python", &key.map(String::as_str), sandbox, |folder| {
            let lockfile = match more.is_empty() {
                true => self.lockfile.clone(),
                false => pip::resolve(&more, &self.lockfile, name).map_err(pip::cannot_fetch)?,
            };
            pip::install(&lockfile, folder).map_err(pip::cannot_fetch)?;
            files::write(&folder.join("requirements.txt"), lockfile)?;
            // Write metadata for the target, since many packages look up their own version on import.
            let plain = name.replace(|c: char| !c.is_alphanumeric(), "_");
            let metadata = format!(
                "Metadata-Version: 2.1\nName: {name}\nVersion: {}\n",
                if version.is_empty() { "0" } else { version }
            );
            files::write(&folder.join(format!("{plain}-0.dist-info/METADATA")), metadata)
        })
    }

    fn build_target(&self, sandbox: &Sandbox, request: Option<&Request>) -> Result<PathBuf> {
        let packages = self.packages(sandbox, None)?;
        let line = self.build_line.as_deref().unwrap_or_default();
        let key = [line, &packages.to_string_lossy()];
        built::target(&self.checkout, request, &key, sandbox, |source, folder| {
            files::copy_tree(source, folder)?;
            // Precompile to save time on each run. Errors are ignored, since a file that does not compile
            // may never be imported. Hash-based invalidation keeps the bytecode valid when the source is
            // copied or shared.
            let python = shell_word(&self.python.executable.to_string_lossy());
            let line = format!(
                "{line}\n{python} -I -S -m compileall -qq --invalidation-mode checked-hash . || true"
            );
            let job =
                self.python.equip(built::shell(&line, folder), std::slice::from_ref(&packages))?;
            built::run_build_line(sandbox, &job, folder)
        })
    }

    /// The probe's arguments that start one of the target's programs.
    fn own_program(&self, name: &str) -> Result<[String; 2], Refusal> {
        let module = self.checkout.join(&self.package.path).join(name.replace('.', "/"));
        match self.scripts.get(name) {
            Some(function) => Ok(["entry".to_owned(), function.clone()]),
            None if module.with_added_extension("py").is_file()
                || module.join("__main__.py").is_file() =>
            {
                Ok(["module".to_owned(), name.to_owned()])
            }
            None => Err(Refusal::no_such_program(name, std::slice::from_ref(&self.package))),
        }
    }
}

impl crate::lang::Project for Project {
    fn toolchain(&self) -> Toolchain {
        Toolchain::Python
    }

    fn checkout(&self) -> &Path {
        &self.checkout
    }

    fn versions(&self) -> BTreeMap<String, String> {
        self.python.versions()
    }

    fn prepare(&self, sandbox: &Sandbox) -> Result<()> {
        self.build_target(sandbox, None).map(drop)
    }

    fn equip(&self, sandbox: &Sandbox, job: Job, _: &Path) -> Result<Job> {
        let target = self.build_target(sandbox, None)?;
        let mut path = vec![target.join(&self.package.path), self.packages(sandbox, None)?];
        path.extend(self.cached_engine());
        self.python.equip(job, &path)
    }

    fn engine(&self) -> Option<&dyn crate::fuzz::Engine> {
        Some(self)
    }

    fn has_profile(&self, profile: Profile) -> bool {
        matches!(profile, Profile::Release | Profile::WithoutAsserts)
    }

    fn build(&self, sandbox: &Sandbox, request: &Request) -> Result<Programs> {
        let spec = &request.reproducer.spec;
        let target = self.build_target(sandbox, Some(request))?;
        let packages = match self.packages(sandbox, Some(spec)) {
            Err(error) if tool::is_unknown_package(&error.to_string()) => {
                return Err(Refusal::does_not_build(error.to_string()).into());
            }
            packages => packages?,
        };
        let probe = built::sources("probe", &PROBE, sandbox)?;
        let path = [target.join(&self.package.path), packages];
        let job = Job::new(&self.python.executable, request.folder, std::time::Duration::ZERO);
        let job =
            self.python.equip(job, &path)?.read(&target).read(&probe).args(["-S", "-s", "-B"]);
        let job = job.args((request.profile == Profile::WithoutAsserts).then_some("-O"));
        let job = job.env("STAKEOUT_PROBE_TARGET", &target);
        let job =
            job.env("STAKEOUT_PROBE_HEAP", if spec.expect == Expect::Memory { "1" } else { "" });
        let program = |start: [String; 2]| -> Box<dyn Program> {
            let job = job.clone().arg(probe.join("probe.py")).args(start);
            Box::new(Interpreted {
                roots: Roots::new(&target, request.folder),
                start: Box::new(move |launch: &Launch| launch.apply(job.clone())),
                more_events: dumped_stacks,
                runtime: &super::fuzz::RUNTIME,
                equip_for_types: Box::new(|_, job, _| Ok(Some(job))),
            })
        };
        let own = spec.own_program().map(|name| self.own_program(name)).transpose()?.map(program);
        let entry =
            spec.caller().map(|entry| request.folder.join(entry).to_string_lossy().into_owned());
        Ok(Programs { caller: entry.map(|entry| program(["file".to_owned(), entry])), own })
    }

    fn run_own_tests(&self, sandbox: &Sandbox, request: &Request) -> Result<TestResults> {
        self.run_tests(sandbox, request)
    }

    fn bundle(&self, sandbox: &Sandbox, reproducer: &Reproducer, folder: &Path) -> Result<Script> {
        let spec = &reproducer.spec;
        // The scripts and the bytecode that pip writes hold this machine's paths.
        let is_portable = |file: &Path| {
            !file.starts_with("bin") && !file.iter().any(|part| part == "__pycache__")
        };
        let packages = self.packages(sandbox, Some(spec))?;
        files::copy_tree_where(&packages, &folder.join("packages"), is_portable)?;
        let root = shell_word(&format!("target/{}", self.package.path));
        let python = format!(
            "PYTHONHASHSEED=0 PYTHONPATH=\"$BUNDLE\"/{root}:\"$BUNDLE/packages\" exec python3 -B"
        );
        let build = self.build_line.iter().map(|line| {
            format!("cd target\nPYTHONPATH=\"$BUNDLE/packages\" sh -ec {}\n", shell_word(line))
        });
        let own = spec.own_program().map(|name| self.own_program(name)).transpose()?;
        let own = own.map(|[_, what]| match what.split_once(':') {
            Some((module, function)) => {
                ["-c".to_owned(), format!("import sys, {module}; sys.exit({module}.{function}())")]
            }
            None => ["-m".to_owned(), what],
        });
        Ok(Script {
            build: build.collect(),
            caller: format!("{python} ./{} \"$@\"", shell_word(&spec.entry)),
            own_program: own
                .iter()
                .map(|[flag, what]| format!("{python} {flag} {} \"$@\"", shell_word(what)))
                .collect(),
            own_words: own.into_iter().flatten().collect(),
        })
    }
}

/// The stacks that `faulthandler` wrote on a fault, and on each sample.
fn dumped_stacks(traces: &Path) -> Vec<Event> {
    let mut events = Vec::new();
    for event in ["signal", "sample"] {
        let bytes = files::read_inside(traces, &format!("{TRACE}.{event}"), 16 * MIB);
        for dump in String::from_utf8_lossy(&bytes.unwrap_or_default())
            .split("(most recent call first)")
            .skip(1)
        {
            let frames = DUMPED_FRAME
                .captures_iter(dump)
                .map(|frame| (unescaped(&frame[1]), unescaped(&frame[3]), frame[2].parse().ok()));
            events.push(Event {
                event: event.to_owned(),
                frames: frames.collect(),
                ..Event::default()
            });
        }
    }
    events
}

/// Undoes the escapes that `faulthandler` uses for non-ASCII characters.
fn unescaped(text: &str) -> String {
    static ESCAPE: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"\\(?:x[0-9a-f]{2}|u[0-9a-f]{4}|U[0-9a-f]{8})"));
    let character = |escape: &regex::Captures| {
        let code = u32::from_str_radix(&escape[0][2..], 16).ok().and_then(char::from_u32);
        code.map(String::from).unwrap_or_default()
    };
    ESCAPE.replace_all(text, character).into_owned()
}
