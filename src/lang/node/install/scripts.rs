//! Builds a project with its own scripts, and checks that each package loads. Nothing here has a network.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::manifest::Manifest;
use super::shell::Shell;
use super::{Plan, modules};
use crate::base::files;
use crate::base::text;
use crate::record::Package;
use crate::sandbox::{Finished, Job};
use crate::toolchain::{Blocked, built};

const LOAD: [(&str, &str); 2] = [
    ("load.cjs", include_str!("../support/load.cjs")),
    ("fuzz/entries.cjs", include_str!("../support/fuzz/entries.cjs")),
];
const ASK_FOR_MAPS: (&str, &str) = ("maps.cjs", include_str!("../support/ask_for_maps.cjs"));
const LOADING_TIME: Duration = Duration::from_mins(2);

/// A shell line that was run to build the project. A changed copy is built by running each again.
#[derive(Serialize, Deserialize)]
pub struct Step {
    pub folder: String,
    pub line: String,
    asks_for_maps: bool,
    /// A step that failed may still have made what is needed, as when only its linter fails.
    pub has_passed: bool,
}

impl Step {
    fn new(folder: &str, line: String, asks_for_maps: bool) -> Self {
        Self { folder: folder.to_owned(), line, asks_for_maps, has_passed: false }
    }

    fn job(&self, shell: &Shell) -> Result<Job> {
        let job = shell.job(&self.folder, &self.line);
        if !self.asks_for_maps {
            return Ok(job);
        }
        let folder = built::sources("probe", &[ASK_FOR_MAPS], shell.sandbox)?;
        let option = format!("--require {}", serde_json::json!(folder.join(ASK_FOR_MAPS.0)));
        Ok(job.read(&folder).env("NODE_OPTIONS", option))
    }

    pub fn repeat(&self, shell: &Shell) -> Result<()> {
        let finished = shell.sandbox.run(&self.job(shell)?)?;
        match self.has_passed && !finished.succeeded() {
            true => Err(Blocked::does_not_build(shell.complaint(&self.line, &finished))),
            false => Ok(()),
        }
    }
}

pub struct Builder<'a> {
    plan: &'a Plan,
    shell: &'a Shell<'a>,
    pub steps: Vec<Step>,
    /// The first complaint about each folder's scripts.
    complaints: BTreeMap<String, String>,
}

impl<'a> Builder<'a> {
    pub fn new(plan: &'a Plan, shell: &'a Shell<'a>) -> Self {
        Self { plan, shell, steps: Vec::new(), complaints: BTreeMap::new() }
    }

    fn run(&mut self, step: Step) -> Result<Finished> {
        let finished = self.shell.sandbox.run(&step.job(self.shell)?)?;
        self.steps.push(Step { has_passed: finished.succeeded(), ..step });
        Ok(finished)
    }

    fn note(&mut self, folder: &str, line: &str, finished: &Finished) {
        if !finished.succeeded() {
            let complaint = self.shell.complaint(line, finished);
            self.complaints.entry(folder.to_owned()).or_insert(complaint);
        }
    }

    /// Runs the members' install scripts and their builds. Returns why each package that does not load fails.
    pub fn build(&mut self, needed: &[&Manifest]) -> Result<BTreeMap<String, String>> {
        let (plan, root) = (self.plan, &self.plan.workspace.root);
        let mut install_failures = BTreeMap::new();
        for member in needed {
            // A project's own `preinstall` only checks which package manager was started.
            let lines = member.install_lines(self.shell.root).into_iter();
            for line in lines.filter(|line| !line.ends_with("preinstall")) {
                let finished = self.run(Step::new(&member.path, line.clone(), true))?;
                self.note(&member.path, &line, &finished);
            }
            install_failures.append(&mut self.complaints);
        }
        if let Some(line) = &plan.build_line {
            let step = Step { has_passed: true, ..Step::new(&root.path, line.clone(), true) };
            built::run_build_line(self.shell.sandbox, &step.job(self.shell)?, self.shell.root)?;
            self.steps.push(step);
        } else if plan.lock.is_built {
            for member in needed {
                self.build_member(member)?;
            }
        }
        let mut failures = self.failures()?;
        // Some workspaces have one build for all of their members.
        let is_root_tried = plan.packages.iter().any(|package| package.path == root.path);
        if plan.lock.is_built && plan.build_line.is_none() && !is_root_tried {
            for script in root.build_scripts().iter().take(2) {
                if !failures.is_empty() {
                    self.run_script(root, script, |_| Ok(false))?;
                    failures = self.failures()?;
                }
            }
        }
        let explain = |(package, error): (&Package, String)| {
            let folders = [&package.path, &root.path].into_iter();
            let mut known = folders
                .flat_map(|path| [&self.complaints, &install_failures].map(|all| all.get(path)));
            let complaint = known.find_map(|one| one).map(|one| format!("\nBefore that, {one}"));
            (package.name.clone(), error + &complaint.unwrap_or_default())
        };
        Ok(failures.into_iter().map(explain).collect())
    }

    /// Tries a member's scripts in turn, until it loads.
    fn build_member(&mut self, member: &Manifest) -> Result<()> {
        let package = self.plan.packages.iter().find(|package| package.path == member.path);
        let is_ready = |builder: &Self| match package {
            Some(package) => Ok(builder.load(package)?.is_none()),
            None => Ok(!member.is_unbuilt(builder.shell.root)),
        };
        let scripts = member.build_scripts();
        if scripts.is_empty() || (!member.is_unbuilt(&self.plan.checkout) && is_ready(self)?) {
            return Ok(());
        }
        for script in scripts {
            self.run_script(member, &script, is_ready)?;
            if is_ready(self)? {
                break;
            }
        }
        Ok(())
    }

    /// Runs a script with source maps. If a tool may have refused the added arguments, and what `is_ready` asks
    /// for has not been made, runs it again as it is.
    fn run_script(
        &mut self,
        member: &Manifest,
        script: &str,
        is_ready: impl Fn(&Self) -> Result<bool>,
    ) -> Result<()> {
        let line = self.plan.manager.run(script);
        let mut finished = self.run(Step::new(&member.path, line.clone(), true))?;
        let names_maps =
            text::pattern("(?i)source-?map|devtool|argument|option").is_match(&finished.output());
        if !finished.succeeded() && names_maps && !is_ready(self)? {
            self.steps.pop();
            finished = self.run(Step::new(&member.path, line.clone(), false))?;
        }
        self.note(&member.path, &line, &finished);
        Ok(())
    }

    fn failures(&self) -> Result<Vec<(&'a Package, String)>> {
        let load = |package| Ok(self.load(package)?.map(|error| (package, error)));
        self.plan.installed_packages().map(load).filter_map(Result::transpose).collect()
    }

    /// Imports a package by its name, or checks that its programs are there. Returns the error, if there is one.
    fn load(&self, package: &Package) -> Result<Option<String>> {
        let Shell { node, sandbox, root, .. } = self.shell;
        let folder = root.join(&package.path);
        if package.library.is_empty() {
            let member = self.plan.workspace.all().find(|one| one.path == package.path);
            let programs = member.map(|one| one.programs(&package.name)).unwrap_or_default();
            let is_any_there = programs.values().any(|file| folder.join(file).is_file());
            let first = programs.values().next().filter(|_| !is_any_there);
            return Ok(first.map(|file| format!("its program {file} does not exist")));
        }
        let scratch = sandbox.scratch()?;
        LOAD.iter().try_for_each(|(name, text)| files::write(&scratch.path().join(name), text))?;
        modules::link(scratch.path(), [(package.name.clone(), folder.clone())])?;
        let job = node.equip(Job::new(&node.executable, scratch.path(), LOADING_TIME)).read(root);
        let job = job.arg(LOAD[0].0).arg(folder.components().as_path()).arg(&package.name);
        let loaded = sandbox.run(&job.env("NODE_ENV", "production"))?;
        let error = [*root, scratch.path()].iter().fold(loaded.stderr.clone(), |error, folder| {
            error.replace(&format!("{}/", folder.display()), "")
        });
        Ok((!loaded.succeeded()).then(|| match error.trim() {
            "" => format!("loading it {}", loaded.end),
            error => text::clip(error, 1000),
        }))
    }
}
