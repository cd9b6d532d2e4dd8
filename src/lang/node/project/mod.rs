//! Node packages. A program finds the target in a `node_modules` beside its folder, as it would
//! once the target is installed.

mod engine;
mod manifest;
pub mod npm;
mod own_tests;

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use serde_json::{Map, Value};

pub use npm::download;

use manifest::{build_line, programs, read_manifest};

use crate::base::error::bad_input;
use crate::base::files;
use crate::base::text::shell_word;
use crate::campaign::Recipe;
use crate::lang::Script;
use crate::lang::script::Interpreted;
use crate::record::{
    Dependencies, Dependency, Expect, Package, ProjectPin, ReproSpec, Reproducer, Toolchain,
};
use crate::sandbox::{Job, MIB, Sandbox};
use crate::toolchain::frame::Roots;
use crate::toolchain::own_tests::TestResults;
use crate::toolchain::{Launch, Profile, Program, Programs, Refusal, Request, built, tool};

const PROBE: [(&str, &str); 3] = [
    ("probe.cjs", include_str!("../support/probe.cjs")),
    ("probe_entry.cjs", include_str!("../support/probe_entry.cjs")),
    ("probe_holder.cjs", include_str!("../support/probe_holder.cjs")),
];
const MODULES: &str = "node_modules";
/// The memory that Node itself uses before a program has allocated anything.
const OWN_MEMORY: u64 = 96 * MIB;

#[derive(Clone)]
pub struct Node {
    executable: PathBuf,
    pub version: String,
}

impl Node {
    pub fn locate() -> Result<Self> {
        let question = "process.version + ' ' + fs.realpathSync(process.execPath)";
        let answer = tool::ask("node", &["-p", question], "install Node.js")?;
        let (version, executable) = answer.split_once(' ').unwrap_or_default();
        Ok(Self {
            executable: executable.into(),
            version: version.trim_start_matches('v').to_owned(),
        })
    }

    fn versions(&self) -> BTreeMap<String, String> {
        BTreeMap::from([("node".to_owned(), self.version.clone())])
    }

    fn equip(&self, job: Job) -> Job {
        let programs = self.executable.parent().unwrap_or(&self.executable);
        // The `lib` folder holds npm, and the libraries that some builds of Node link to.
        let libraries =
            Some(programs.with_file_name("lib")).filter(|folder| folder.join(MODULES).exists());
        let folders = libraries.iter().map(PathBuf::as_path).chain([programs]);
        let outside_system = folders
            .filter(|folder| !["/usr/bin", "/usr/lib"].iter().any(|own| folder == &Path::new(own)));
        outside_system.fold(job, Job::read).search_first(programs)
    }
}

fn ranges(dependencies: &Dependencies) -> impl Iterator<Item = (String, Value)> {
    dependencies.iter().map(|(name, one)| {
        (name.clone(), if one.version.is_empty() { "*" } else { &one.version }.into())
    })
}

pub fn survey(checkout: &Path, name: &str, recipe: &Recipe, scratch: &Path) -> Result<ProjectPin> {
    let (node, manifest) = (Node::locate()?, read_manifest(checkout)?);
    let name = manifest["name"].as_str().unwrap_or(name);
    let tools = build_line(checkout, &manifest, recipe).map(|_| "devDependencies");
    let sections = tools.into_iter().chain(["peerDependencies", "dependencies"]);
    let mut wanted: Map<String, Value> =
        sections.filter_map(|section| manifest[section].as_object().cloned()).flatten().collect();
    wanted.retain(|other, _| {
        other != name && manifest["peerDependenciesMeta"][other]["optional"] != true
    });
    wanted.extend(ranges(&recipe.dependencies));
    let theirs = files::read_inside(checkout, npm::LOCKFILE, 64 * MIB).unwrap_or_default();
    let lockfile = npm::resolve(&wanted, &String::from_utf8_lossy(&theirs), scratch)
        .map_err(npm::cannot_fetch)?;
    let package = Package {
        name: name.to_owned(),
        version: manifest["version"].as_str().unwrap_or_default().to_owned(),
        library: name.to_owned(),
        path: String::new(),
        programs: programs(&manifest, name).into_keys().collect(),
    };
    Ok(ProjectPin {
        folder: String::new(),
        toolchain: Toolchain::Node,
        versions: node.versions(),
        packages: vec![package],
        lockfile,
    })
}

#[derive(Clone)]
pub struct Project {
    node: Node,
    checkout: PathBuf,
    package: Package,
    lockfile: String,
    build_line: Option<String>,
}

impl Project {
    pub fn open(pin: &ProjectPin, checkout: &Path, recipe: &Recipe) -> Result<Self> {
        let package = pin.packages.first().cloned().unwrap_or_default();
        // The name is used as a path, so it must be a plain package name.
        if !Dependency::is_plain(&package.name, "") {
            return Err(bad_input!(
                "`{}` is no package name; set `name` in package.json",
                package.name
            ));
        }
        let build_line = build_line(checkout, &read_manifest(checkout)?, recipe);
        let (checkout, lockfile) = (checkout.to_owned(), pin.lockfile.clone());
        Ok(Self { node: Node::locate()?, checkout, package, lockfile, build_line })
    }

    /// Returns an npm project with the pinned packages installed, plus any that the reproducer asks for.
    fn packages(&self, sandbox: &Sandbox, spec: Option<&ReproSpec>) -> Result<PathBuf> {
        let mut wanted: Map<String, Value> =
            spec.iter().flat_map(|spec| ranges(&spec.dependencies)).collect();
        wanted.remove(&self.package.name);
        if !wanted.is_empty() {
            let lock: Value = serde_json::from_str(&self.lockfile).unwrap_or_default();
            let paths = lock["packages"].as_object().into_iter().flat_map(Map::keys);
            let pinned: Vec<&str> =
                paths.filter_map(|path| path.rsplit("node_modules/").next()).collect();
            crate::toolchain::allowed::check(
                wanted.keys(),
                &pinned,
                super::ALLOWED_PACKAGES,
                str::to_owned,
                sandbox,
            )?;
        }
        wanted.extend(npm::locked(&self.lockfile));
        built::cached(
            "node",
            &[&self.lockfile, &serde_json::to_string(&wanted)?],
            sandbox,
            |folder| npm::install(&wanted, &self.lockfile, folder).map_err(npm::cannot_fetch),
        )
    }

    /// Returns a folder that holds the built `target/`, next to a link to its dependencies.
    fn build_target(&self, sandbox: &Sandbox, request: Option<&Request>) -> Result<PathBuf> {
        let packages = self.packages(sandbox, None)?.join(MODULES);
        let key = [self.build_line.as_deref().unwrap_or_default(), &packages.to_string_lossy()];
        built::target(&self.checkout, request, &key, sandbox, |source, folder| {
            let target = folder.join("target");
            files::copy_tree_where(source, &target, |name| !name.starts_with(MODULES))?;
            symlink(&packages, folder.join(MODULES))?;
            let Some(line) = &self.build_line else { return Ok(()) };
            let job = self.node.equip(built::shell(line, &target).read(folder).read(&packages));
            built::run_build_line(sandbox, &job.search_first(&packages.join(".bin")), &target)
        })
    }

    /// Makes a `node_modules` in `folder`, of links to the target and to each package.
    fn link_modules(&self, folder: &Path, target: &Path, packages: &Path) -> Result<()> {
        let link = |name: &Path, real: &Path| {
            let link = folder.join(MODULES).join(name);
            files::create_dir(link.parent().unwrap_or(folder))?;
            anyhow::Ok((!link.is_symlink()).then(|| symlink(real, link)).transpose()?)
        };
        link(self.package.name.as_ref(), target)?;
        for entry in fs::read_dir(packages)? {
            let path = entry?.path();
            let is_scope =
                path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"@"));
            let members = if is_scope {
                fs::read_dir(&path)?.flatten().map(|one| one.path()).collect()
            } else {
                vec![path]
            };
            members
                .iter()
                .try_for_each(|member| link(member.strip_prefix(packages)?, member).map(drop))?;
        }
        Ok(())
    }

    /// The path, from the target's root, of the file that implements one of its commands.
    fn own_program(&self, name: &str) -> Result<String> {
        let file = programs(&read_manifest(&self.checkout)?, &self.package.name).remove(name);
        let file = file.or_else(|| self.checkout.join(name).is_file().then(|| name.to_owned()));
        Ok(file
            .ok_or_else(|| Refusal::no_such_program(name, std::slice::from_ref(&self.package)))?)
    }
}

impl crate::lang::Project for Project {
    fn toolchain(&self) -> Toolchain {
        Toolchain::Node
    }

    fn checkout(&self) -> &Path {
        &self.checkout
    }

    fn versions(&self) -> BTreeMap<String, String> {
        self.node.versions()
    }

    fn prepare(&self, sandbox: &Sandbox) -> Result<()> {
        self.build_target(sandbox, None).map(drop)
    }

    fn equip(&self, sandbox: &Sandbox, job: Job, home: &Path) -> Result<Job> {
        let (built, packages) = (self.build_target(sandbox, None)?, self.packages(sandbox, None)?);
        self.link_modules(home, &built.join("target"), &packages.join(MODULES))?;
        let job = match engine::if_cached() {
            Some(engine) => engine::link(&engine, home, job)?,
            None => job,
        };
        Ok(self.node.equip(job.read(&built).read(&packages)).env("NODE_PATH", home.join(MODULES)))
    }

    fn engine(&self) -> Option<&dyn crate::fuzz::Engine> {
        Some(self)
    }

    fn has_profile(&self, profile: Profile) -> bool {
        matches!(profile, Profile::Release | Profile::Debug)
    }

    fn build(&self, sandbox: &Sandbox, request: &Request) -> Result<Programs> {
        let spec = &request.reproducer.spec;
        let built = self.build_target(sandbox, Some(request))?;
        let target = built.join("target");
        let packages = match self.packages(sandbox, Some(spec)) {
            Err(error) if tool::is_unknown_package(&error.to_string()) => {
                return Err(Refusal::does_not_build(error.to_string()).into());
            }
            packages => packages?,
        };
        self.link_modules(request.scratch, &target, &packages.join(MODULES))?;
        let probe = built::sources("probe", &PROBE, sandbox)?;
        // The loader goes beside `node_modules`, so that it can import the target by name.
        let loader = request.scratch.join("loader.mjs");
        files::write(&loader, loader_source(&self.package.name))?;

        let job = self.node.equip(Job::new(&self.node.executable, request.folder, Duration::ZERO));
        let shown = [
            request.scratch.join(MODULES),
            loader.clone(),
            built,
            packages,
            self.packages(sandbox, None)?,
            probe.clone(),
        ];
        let job = shown
            .iter()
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
        let own = own.map(|file| program(target.join(file)));
        Ok(Programs { caller: spec.caller().map(|entry| program(request.folder.join(entry))), own })
    }

    fn run_own_tests(&self, sandbox: &Sandbox, request: &Request) -> Result<TestResults> {
        self.run_tests(sandbox, request)
    }

    fn bundle(&self, sandbox: &Sandbox, reproducer: &Reproducer, folder: &Path) -> Result<Script> {
        let spec = &reproducer.spec;
        files::copy_tree(&self.packages(sandbox, Some(spec))?, folder)?;
        let link = folder.join(MODULES).join(&self.package.name);
        files::remove_tree(&link)?;
        files::create_dir(link.parent().unwrap_or(folder))?;
        symlink(format!("{}target", "../".repeat(self.package.name.split('/').count())), link)?;
        let build = self.build_line.iter().map(|line| {
            format!(
                "cd target\nPATH=\"$BUNDLE/{MODULES}/.bin:$PATH\" sh -ec {}\n",
                shell_word(line)
            )
        });
        let run = |path: String| {
            format!("NODE_ENV=production exec node \"$BUNDLE\"/{} \"$@\"", shell_word(&path))
        };
        let own = spec.own_program().map(|name| self.own_program(name)).transpose()?;
        Ok(Script {
            build: build.collect(),
            caller: run(format!("repro/{}", spec.entry)),
            own_program: own.iter().map(|file| run(format!("target/{file}"))).collect(),
            own_words: own.into_iter().collect(),
        })
    }
}

/// A script that loads the target with both `import` and `require`, so that the code that runs on loading
/// is not mistaken for a call by the reproducer.
fn loader_source(name: &str) -> String {
    format!(
        "import {{ createRequire }} from 'node:module';\n\
         try {{ await import({name:?}); }} catch {{}}\n\
         try {{ createRequire(import.meta.url)({name:?}); }} catch {{}}\n\
         globalThis[Symbol.for('stakeout.loaded')]?.();\n"
    )
}
