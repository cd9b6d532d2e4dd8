//! Node packages. A program finds the target in a `node_modules` beside its folder, as it would
//! once the target is installed.

mod engine;
mod members;
pub mod npm;
mod own_tests;
mod survey;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::Result;
use serde_json::{Map, Value};

pub use npm::download;
pub use survey::survey;

use super::executable::Node;
use super::install::lock::{DEPENDENCIES_ONLY, Lock};
use super::install::manager::{Choice, Manager};
use super::install::manifest::Manifest;
use super::install::workspace::Workspace;
use super::install::{MODULES, Plan, joined, modules, shell};
use crate::base::files;
use crate::base::text::shell_word;
use crate::campaign::Recipe;
use crate::lang::Script;
use crate::lang::script::Interpreted;
use crate::record::{
    Dependencies, Expect, Files, Note, Package, ProjectPin, ReproSpec, Reproducer, Toolchain,
};
use crate::sandbox::{Job, MIB, Sandbox};
use crate::toolchain::frame::Roots;
use crate::toolchain::own_tests::TestResults;
use crate::toolchain::{Launch, Profile, Program, Programs, Refusal, Request, built, tool};
use members::Members;

const PROBE: [(&str, &str); 4] = [
    ("probe.cjs", include_str!("../support/probe.cjs")),
    ("probe_entry.cjs", include_str!("../support/probe_entry.cjs")),
    ("probe_holder.cjs", include_str!("../support/probe_holder.cjs")),
    ("fuzz/source_maps.cjs", include_str!("../support/fuzz/source_maps.cjs")),
];
const WAY_OUT: &str = "Install what it lacks on this machine, or give the `build` line or the `dependencies` \
    that it needs with --config.";
/// The memory that Node itself uses before a program has allocated anything.
const OWN_MEMORY: u64 = 96 * MIB;

fn ranges(dependencies: &Dependencies) -> impl Iterator<Item = (String, Value)> {
    dependencies.iter().map(|(name, one)| {
        (name.clone(), if one.version.is_empty() { "*" } else { &one.version }.into())
    })
}

/// Whether the project has to be built, as far as its files show.
fn is_unbuilt(
    checkout: &Path,
    workspace: &Workspace,
    packages: &[Package],
    recipe: &Recipe,
) -> bool {
    let paths = Vec::from_iter(packages.iter().map(|package| &*package.path));
    let can_build = |one: &Manifest| !one.build_scripts().is_empty();
    let needs_build =
        |one: &Manifest| one.is_unbuilt(checkout) && (can_build(one) || can_build(&workspace.root));
    recipe.build.is_some() || workspace.needed_by(&paths, false).into_iter().any(needs_build)
}

/// Whether any of these files names the package, or one of its modules, in quotes.
fn imports(files: &Files, package: &Package) -> bool {
    let pattern = format!(r#"["'`]{}["'`/]"#, regex::escape(&package.name));
    let pattern = regex::bytes::Regex::new(&pattern);
    pattern.is_ok_and(|pattern| files.values().any(|text| pattern.is_match(text)))
}

#[derive(Clone)]
pub struct Project {
    node: Node,
    checkout: PathBuf,
    pin: Arc<ProjectPin>,
    recipe: Recipe,
    /// The package that the fuzzer searches, which `members` sets in its own copies of the project.
    package: Package,
    members: OnceLock<Arc<Members>>,
}

impl Project {
    pub fn open(pin: &ProjectPin, checkout: &Path, recipe: &Recipe) -> Result<Self> {
        pin.packages.iter().try_for_each(survey::check_name)?;
        Ok(Self {
            node: Node::locate()?,
            checkout: checkout.to_owned(),
            pin: Arc::new(pin.clone()),
            recipe: recipe.clone(),
            package: pin.packages.first().cloned().unwrap_or_default(),
            members: OnceLock::new(),
        })
    }

    fn plan(&self, sandbox: &Sandbox) -> Result<Plan> {
        let Self { node, checkout, pin, recipe, .. } = self;
        let root = Manifest::read(checkout, &pin.folder)?;
        let mut workspace = Workspace::alone(root.clone());
        let is_unbuilt = is_unbuilt(checkout, &workspace, &pin.packages, recipe);
        let lock = Lock::read(&pin.lockfile, is_unbuilt);
        let manager = match Choice::parse(&lock.manager) {
            Some(choice) => choice.get(node, sandbox)?,
            None => Manager::NPM,
        };
        let has_members = !["", DEPENDENCIES_ONLY].contains(&&*lock.manager);
        if has_members && Workspace::is_root(checkout, &root) {
            workspace = Workspace::list(checkout, root, node, &manager, sandbox)?;
        }
        Ok(Plan {
            node: node.clone(),
            manager,
            checkout: checkout.clone(),
            workspace,
            packages: pin.packages.clone(),
            build_line: recipe.build.clone(),
            extras: ranges(&recipe.dependencies).collect(),
            lock,
            is_for_tests: false,
        })
    }

    /// Returns an npm project with the packages that a reproducer asks for and the target at `root` lacks, if
    /// there are any.
    fn extras(&self, sandbox: &Sandbox, spec: &ReproSpec, root: &Path) -> Result<Option<PathBuf>> {
        let mut wanted: Map<String, Value> = ranges(&spec.dependencies).collect();
        for package in &self.pin.packages {
            wanted.remove(&package.name);
            for (name, _) in modules::visible(root, &package.path) {
                wanted.remove(&name);
            }
        }
        if wanted.is_empty() {
            return Ok(None);
        }
        let installed = modules::installed(root, &self.plan(sandbox)?.needed(), false);
        crate::toolchain::allowed::check(
            wanted.keys(),
            &Vec::from_iter(installed.iter().filter_map(Manifest::name)),
            super::ALLOWED_PACKAGES,
            str::to_owned,
            sandbox,
        )?;
        let install = |folder: &Path| npm::install(&wanted, "", folder).map_err(npm::cannot_fetch);
        built::cached("node", &[&serde_json::to_string(&wanted)?], sandbox, install).map(Some)
    }

    /// The package that has a command, and the path from that package's folder of the file that implements it.
    fn own_program(&self, name: &str) -> Result<(&Package, String)> {
        let named = |package: &Package| {
            Manifest::read(&self.checkout, &package.path).ok()?.programs(&package.name).remove(name)
        };
        let file = |package: &Package| {
            let inside = Path::new(name).strip_prefix(&package.path).unwrap_or(name.as_ref());
            let exists = self.checkout.join(&package.path).join(inside).is_file();
            exists.then(|| inside.to_string_lossy().into_owned())
        };
        let all = || self.pin.packages.iter();
        let found = all().find_map(|package| Some((package, named(package)?)));
        let found = found.or_else(|| all().find_map(|package| Some((package, file(package)?))));
        Ok(found.ok_or_else(|| Refusal::no_such_program(name, &self.pin.packages))?)
    }

    /// The packages in the order in which their dependencies are offered to a program. Those that it imports
    /// come first, since two packages may depend on different versions of a third.
    fn packages_for(&self, files: &Files) -> Vec<Package> {
        let mut packages = self.pin.packages.clone();
        packages.sort_by_cached_key(|package| !imports(files, package));
        packages
    }
}

impl crate::lang::Project for Project {
    fn toolchain(&self) -> Toolchain {
        Toolchain::Node
    }

    fn checkout(&self) -> &Path {
        &self.checkout
    }

    fn folder(&self) -> &str {
        &self.pin.folder
    }

    fn versions(&self) -> BTreeMap<String, String> {
        self.node.versions()
    }

    fn prepare(&self, sandbox: &Sandbox) -> Result<()> {
        self.plan(sandbox)?.build(sandbox).map(drop)
    }

    fn prove(&self, sandbox: &Sandbox) -> Result<Vec<Note>> {
        let plan = self.plan(sandbox)?;
        let failures = plan.build(sandbox)?.record.failures.into_iter().chain(plan.lock.left_out);
        let cause =
            plan.lock.install_error.map(|why| format!("\nIts build may lack a tool: {why}"));
        let cause = cause.unwrap_or_default();
        let note = |(name, error)| Note::new(name, format!("{error}{cause}\n{WAY_OUT}"));
        Ok(failures.map(note).collect())
    }

    fn equip(&self, sandbox: &Sandbox, job: Job, home: &Path) -> Result<Job> {
        let root = self.plan(sandbox)?.build(sandbox)?.root;
        modules::link_packages(home, &self.pin.packages, &root)?;
        let job = match engine::if_cached() {
            Some(engine) => engine::link(&engine, home, job)?,
            None => job,
        };
        Ok(self.node.equip(job.read(&root)).env("NODE_PATH", home.join(MODULES)))
    }

    fn engine(&self) -> Option<&dyn crate::fuzz::Engine> {
        let alone = || Self { members: OnceLock::new(), ..self.clone() };
        Some(&**self.members.get_or_init(|| Arc::new(Members(alone()))))
    }

    fn has_profile(&self, profile: Profile) -> bool {
        matches!(profile, Profile::Release | Profile::Debug)
    }

    fn build(&self, sandbox: &Sandbox, request: &Request) -> Result<Programs> {
        let spec = &request.reproducer.spec;
        let plan = self.plan(sandbox)?;
        let built = plan.build(sandbox)?;
        let mut target = built.root.clone();
        if let Some(patched) = request.patched {
            target = request.scratch.join("built");
            files::copy_tree(patched, &target)?;
            plan.rebuild(&built, &target, sandbox)?;
        }
        let extras = match self.extras(sandbox, spec, &built.root) {
            Err(error) if tool::is_unknown_package(&error.to_string()) => {
                return Err(Refusal::does_not_build(error.to_string()).into());
            }
            extras => extras?,
        };
        let packages = self.packages_for(&request.reproducer.files);
        modules::link_packages(request.scratch, &packages, &target)?;
        modules::link(request.scratch, extras.iter().flat_map(|one| modules::visible(one, "")))?;
        let probe = built::sources("probe", &PROBE, sandbox)?;
        // The loader goes beside `node_modules`, so that it can import the target by name.
        let loader = request.scratch.join("loader.mjs");
        files::write(&loader, loader_source(&packages, &request.reproducer.files))?;

        let job = self.node.equip(Job::new(&self.node.executable, request.folder, Duration::ZERO));
        let shown = [
            request.scratch.join(MODULES),
            loader.clone(),
            built.root,
            target.clone(),
            probe.clone(),
        ];
        let job = shown
            .iter()
            .chain(&extras)
            .fold(job, |job, path| job.read(path))
            .arg("--require")
            .arg(probe.join("probe.cjs"));
        let job = job.env(
            "NODE_ENV",
            if request.profile == Profile::Debug { "development" } else { "production" },
        );
        let job = job.env("STAKEOUT_PROBE_TARGET", &target);
        let watches_memory = spec.expect == Expect::Memory;
        let program = |file: PathBuf| -> Box<dyn Program> {
            let (job, loader) = (job.clone(), loader.clone());
            let start = move |launch: &Launch| {
                // V8 would abort at the kernel's limit and leave no stack, so the probe enforces the limit.
                let job = launch.apply(job.clone()).memory(launch.memory + 2048 * MIB);
                let limit = if watches_memory { launch.memory + OWN_MEMORY } else { 0 };
                let job = job.env("STAKEOUT_PROBE_MEMORY", limit.to_string());
                let job = if launch.is_only_to_see_reach {
                    job.arg("--import").arg(&loader)
                } else {
                    job
                };
                job.arg("--max-old-space-size=2048").arg(&file)
            };
            let roots = Roots::new(&target, request.folder);
            let (project, root) = (self.clone(), target.clone());
            Box::new(Interpreted {
                roots,
                start: Box::new(start),
                more_events: |_| Vec::new(),
                runtime: &super::fuzz::RUNTIME,
                equip_for_types: Box::new(move |sandbox, job, entry| {
                    project.with_typescript(sandbox, job, &root, entry)
                }),
            })
        };
        let own = spec.own_program().map(|name| self.own_program(name)).transpose()?;
        let own = own.map(|(package, file)| program(target.join(&package.path).join(file)));
        Ok(Programs { caller: spec.caller().map(|entry| program(request.folder.join(entry))), own })
    }

    fn run_own_tests(&self, sandbox: &Sandbox, request: &Request) -> Result<TestResults> {
        self.run_tests(sandbox, request)
    }

    fn bundle(&self, sandbox: &Sandbox, reproducer: &Reproducer, folder: &Path) -> Result<Script> {
        let (spec, plan, target) = (&reproducer.spec, self.plan(sandbox)?, folder.join("target"));
        let built = plan.build(sandbox)?;
        plan.furnish(&built, &plan.shell(sandbox, &target)?, false)?;
        modules::link_packages(folder, &self.packages_for(&reproducer.files), &target)?;
        if let Some(extras) = self.extras(sandbox, spec, &built.root)? {
            files::copy_tree(&extras, &folder.join("extras"))?;
            modules::link(folder, modules::visible(&folder.join("extras"), ""))?;
        }
        let mut build = String::new();
        if !built.record.steps.is_empty() {
            plan.manager
                .folder
                .iter()
                .try_for_each(|own| files::copy_tree(own, &folder.join("tools")))?;
            let all = shell::variables(plan.manager.kind).into_iter();
            build
                .extend(all.map(|(name, value)| format!("export {name}={}\n", shell_word(&value))));
        }
        for step in &built.record.steps {
            build += &format!(
                "(cd {} && PATH=\"$BUNDLE/tools/{MODULES}/.bin:$PWD/{MODULES}/.bin:$PATH\" sh -ec {}){}\n",
                shell_word(&joined("target", &step.folder)),
                shell_word(&step.line),
                if step.has_passed { " || exit" } else { " || true" },
            );
        }
        let run = |path: String| {
            format!("NODE_ENV=production exec node \"$BUNDLE\"/{} \"$@\"", shell_word(&path))
        };
        let own = spec.own_program().map(|name| self.own_program(name)).transpose()?;
        Ok(Script {
            build,
            caller: run(format!("repro/{}", spec.entry)),
            own_program: (own.iter().map(|(package, file)| joined(&package.path, file)))
                .map(|file| run(format!("target/{file}")))
                .collect(),
            own_words: own.into_iter().map(|(_, file)| file).collect(),
        })
    }
}

/// A script that loads the target with both `import` and `require`, so that the code that runs on loading
/// is not mistaken for a call by the reproducer.
fn loader_source(packages: &[Package], files: &Files) -> String {
    let is_any_imported = packages.iter().any(|package| imports(files, package));
    let loaded = packages.iter().filter(|package| !is_any_imported || imports(files, package));
    let load = |Package { name, .. }: &Package| {
        format!(
            "try {{ await import({name:?}); }} catch {{}}\n\
             try {{ createRequire(import.meta.url)({name:?}); }} catch {{}}\n"
        )
    };
    format!(
        "import {{ createRequire }} from 'node:module';\n{}globalThis[Symbol.for('stakeout.loaded')]?.();\n",
        loaded.map(load).collect::<String>()
    )
}
