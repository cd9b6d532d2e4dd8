//! Python projects. A `survey` has the project's back end build a `wheel` and has `uv` resolve its
//! dependencies. Reproducers then import it from a read-only copy of the target, where it is `installed`.

mod bundle;
mod compiled;
mod engine;
mod indexes;
mod installed;
mod interpreter;
mod lockfile;
mod metadata;
mod own_tests;
mod source;
mod survey;
mod uv;
mod wheel;

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};
use std::sync::LazyLock;

use anyhow::Result;
use regex::Regex;

pub use interpreter::Python;
pub use source::{has_manifest, import_root, modules_in};
pub use survey::survey;
pub use uv::download;

use crate::base::files;
use crate::base::text::{self, pattern};
use crate::campaign::Recipe;
use crate::lang::Script;
use crate::lang::native::Watch;
use crate::lang::script::{Event, Interpreted};
use crate::record::{Expect, Note, Package, ProjectPin, ReproSpec, Reproducer, Toolchain};
use crate::sandbox::{Finished, Job, MIB, Sandbox};
use crate::toolchain::frame::Roots;
use crate::toolchain::own_tests::TestResults;
use crate::toolchain::program::TRACE;
use crate::toolchain::relay::Relay;
use crate::toolchain::{
    Blocked, Launch, Profile, Program, Programs, Refusal, Request, built, tool,
};
use compiled::WithCompiledModules;
use installed::Installed;
use lockfile::{Build, Lockfile};
use metadata::Metadata;
use source::Source;
use uv::Uv;

const PROBE: [(&str, &str); 3] = [
    ("probe.py", include_str!("../support/probe.py")),
    ("probe_entry.py", include_str!("../support/probe_entry.py")),
    ("probe_holder.py", include_str!("../support/probe_holder.py")),
];
const BUILD_EXTENSIONS: &str = "python3 setup.py --quiet build_ext --inplace";

static DUMPED_FRAME: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"File "(.*)", line (\d+) in (.*)"#));
/// How compilers, linkers, pkg-config and back ends name something of the system's that is missing.
static MISSING: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"fatal error: '?([\w./+-]+)(?:: No such file|' file not found)|cannot find (-l[\w.+-]+)",
        r"|Package '?([\w.+-]+)'?,? (?:was not found|required by .* not found)",
        r"|command '([\w./+-]+)' failed: No such file",
    ))
});

#[derive(Clone)]
pub struct Project {
    python: Python,
    checkout: PathBuf,
    folder: String,
    package: Package,
    lockfile: Lockfile,
    build_line: Option<String>,
}

impl Project {
    pub fn open(pin: &ProjectPin, checkout: &Path, recipe: &Recipe) -> Result<Self> {
        Self::with(Python::locate()?, pin, checkout, recipe)
    }

    fn with(python: Python, pin: &ProjectPin, checkout: &Path, recipe: &Recipe) -> Result<Self> {
        let lockfile = Lockfile::parse(&pin.lockfile)?;
        // An older hub's pin names no build. It has setuptools among its packages if there are extensions.
        let has_extensions = lockfile.builds.is_empty()
            && lockfile.names().any(|name| name == "setuptools")
            && metadata::read(checkout, &source::join(&pin.folder, "setup.py"))?
                .contains("ext_modules");
        Ok(Self {
            python,
            checkout: checkout.to_owned(),
            folder: pin.folder.clone(),
            package: pin.packages.first().cloned().unwrap_or_default(),
            lockfile,
            build_line: recipe.build.clone().or(has_extensions.then(|| BUILD_EXTENSIONS.into())),
        })
    }

    fn uv<'a>(&'a self, sandbox: &'a Sandbox) -> Uv<'a> {
        Uv { python: &self.python, sandbox }
    }

    /// `None` if the project is imported from its folder as it is.
    fn own_build(&self) -> Option<&Build> {
        self.lockfile.builds.iter().find(|build| build.folder == self.folder)
    }

    /// The built target, with any more packages that a reproducer asks for.
    fn for_reproducer(
        &self,
        sandbox: &Sandbox,
        spec: &ReproSpec,
        request: Option<&Request>,
    ) -> Result<Installed> {
        let (uv, name, pins) = (self.uv(sandbox), &self.package.name, &self.lockfile.pins);
        let pinned: Vec<&str> = self.lockfile.names().chain([name.as_str()]).collect();
        let (wanted, usual) = (spec.dependencies.names(), super::ALLOWED_PACKAGES);
        crate::toolchain::allowed::check(wanted, &pinned, usual, metadata::plain_name, sandbox)?;
        let mut installed = self.installed(sandbox, request)?;
        if spec.dependencies.is_empty() {
            return Ok(installed);
        }
        let more = uv::requirements(&spec.dependencies).join("\n");
        let key = [&*self.python.version, &pins.join("\n"), &more, name];
        let resolved = built::cached("python-resolved", &key, sandbox, |folder| {
            let more = uv.resolve_more(pins, &spec.dependencies, name)?;
            files::write(&folder.join("pins.txt"), more.join("\n"))
        });
        let resolved = resolved.map_err(|error| match error.to_string() {
            complaint if complaint.contains(uv::NO_SOLUTION) => {
                Refusal::does_not_build(complaint).into()
            }
            _ => error,
        })?;
        let more = Lockfile::parse(&metadata::read(&resolved, "pins.txt")?)?.pins;
        installed.packages.push(uv.packages(&more)?);
        Ok(installed)
    }

    /// The probe's arguments that start one of the target's programs.
    fn own_program(
        &self,
        sandbox: &Sandbox,
        name: &str,
        installed: &Installed,
    ) -> Result<[String; 2]> {
        let metadata = match self.own_build() {
            Some(build) => {
                let wheel = build.result(self.uv(sandbox), &self.checkout)?.join(wheel::UNPACKED);
                Metadata::of_wheel(&wheel)?.unwrap_or_default()
            }
            None => Source::open(&self.checkout, &self.folder)?.metadata()?,
        };
        let has_module = |root: &String| {
            let module = installed.root.join(root).join(name.replace('.', "/"));
            module.with_added_extension("py").is_file() || module.join("__main__.py").is_file()
        };
        match metadata.scripts.get(name) {
            Some(function) => Ok(["entry".to_owned(), function.clone()]),
            None if installed.layout.roots.iter().any(has_module) => {
                Ok(["module".to_owned(), name.to_owned()])
            }
            None => Err(Refusal::no_such_program(name, std::slice::from_ref(&self.package)).into()),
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

    fn folder(&self) -> &str {
        &self.folder
    }

    fn versions(&self) -> BTreeMap<String, String> {
        self.python.versions()
    }

    fn prepare(&self, sandbox: &Sandbox) -> Result<()> {
        self.installed(sandbox, None).map(drop)
    }

    fn prove(&self, sandbox: &Sandbox) -> Result<Vec<Note>> {
        Ok(Vec::from_iter(self.try_import(sandbox)?))
    }

    fn equip(&self, sandbox: &Sandbox, job: Job, _: &Path) -> Result<Job> {
        let mut installed = self.installed(sandbox, None)?;
        installed.packages.extend(self.cached_engine());
        let has_rust =
            installed.layout.is_compiled && self.lockfile.builds.iter().any(Build::has_rust);
        self.importing(if has_rust { wheel::with_rust(job)? } else { job }, &installed)
    }

    fn engine(&self) -> Option<&dyn crate::fuzz::Engine> {
        Some(self)
    }

    fn has_profile(&self, profile: Profile) -> bool {
        matches!(profile, Profile::Release | Profile::WithoutAsserts)
    }

    fn build(&self, sandbox: &Sandbox, request: &Request) -> Result<Programs> {
        let spec = &request.reproducer.spec;
        let installed = self.for_reproducer(sandbox, spec, Some(request))?;
        let probe = built::sources("probe", &PROBE, sandbox)?;
        let job = Job::new(&self.python.executable, request.folder, std::time::Duration::ZERO);
        let job = self.importing(job, &installed)?.read(&probe).args(["-S", "-s", "-B"]);
        let job = job.args((request.profile == Profile::WithoutAsserts).then_some("-O"));
        let job = job.env("STAKEOUT_PROBE_TARGET", &installed.root);
        let job =
            job.env("STAKEOUT_PROBE_HEAP", if spec.expect == Expect::Memory { "1" } else { "" });
        // A published wheel can be audited on a machine that has no compiler for the native probe.
        let may_fault = installed.layout.is_compiled && spec.expect == Expect::Crash;
        let watch = may_fault && tool::require_system_tool("cc", "gcc").is_ok();
        let watch = watch.then(|| Watch::preloaded(sandbox, spec.expect)).transpose()?;
        let program = |start: [String; 2]| -> Box<dyn Program> {
            let job = job.clone().arg(probe.join("probe.py")).args(start);
            let python = Interpreted {
                roots: Roots::new(&installed.root, request.folder),
                start: Box::new(move |launch: &Launch| launch.apply(job.clone())),
                more_events: dumped_stacks,
                runtime: &super::fuzz::RUNTIME,
                equip_for_types: Box::new(|_, job, _| Ok(Some(job))),
            };
            match &watch {
                Some(watch) => Box::new(WithCompiledModules::new(python, watch.clone())),
                None => Box::new(python),
            }
        };
        let own = spec.own_program().map(|name| self.own_program(sandbox, name, &installed));
        let own = own.transpose()?.map(program);
        let entry =
            spec.caller().map(|entry| request.folder.join(entry).to_string_lossy().into_owned());
        Ok(Programs { caller: entry.map(|entry| program(["file".to_owned(), entry])), own })
    }

    fn run_own_tests(&self, sandbox: &Sandbox, request: &Request) -> Result<TestResults> {
        self.run_tests(sandbox, request)
    }

    fn bundle(&self, sandbox: &Sandbox, reproducer: &Reproducer, folder: &Path) -> Result<Script> {
        self.write_bundle(sandbox, &reproducer.spec, folder)
    }
}

/// Whether a relative path stays inside the folder that it starts from.
fn is_inside(path: &str) -> bool {
    Path::new(path)
        .components()
        .all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
}

fn without_dots(path: &Path) -> PathBuf {
    path.components().fold(PathBuf::new(), |mut plain, part| {
        match part {
            Component::ParentDir => drop(plain.pop()),
            part => plain.push(part),
        }
        plain
    })
}

/// The error for a step of the install that failed. It names the registry or the part of the system that is
/// to blame, if one is.
fn failed_build(what: &str, finished: &Finished, relay: Option<&Relay>) -> anyhow::Error {
    if let Some(outage) = relay.and_then(Relay::outage) {
        return outage;
    }
    let output = finished.output();
    let missing = MISSING.captures(&output).map(|found| found.extract::<1>().1[0]);
    let output = format!("{what} {}:\n{}", finished.end, text::clip(&output, 4000));
    match (missing, relay.and_then(Relay::trouble)) {
        (Some(name), _) => Blocked::toolchain_missing(format!(
            "the build needs `{name}`, which this machine lacks; install the system package that has it, \
             such as a -dev package.\n{output}"
        )),
        (None, Some(refusal)) => Blocked::does_not_build(format!("{refusal}.\n{output}")),
        (None, None) => Blocked::does_not_build(output),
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
