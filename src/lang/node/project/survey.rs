//! Finds a project's packages, and pins its dependencies by installing them.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::Result;

use super::{is_unbuilt, ranges};
use crate::base::error::bad_input;
use crate::base::text;
use crate::lang::node::executable::Node;
use crate::lang::node::install::lock::Lock;
use crate::lang::node::install::manager::{Choice, Manager};
use crate::lang::node::install::manifest::Manifest;
use crate::lang::node::install::workspace::Workspace;
use crate::lang::node::install::{Built, Plan};
use crate::lang::{self, Site};
use crate::record::{Dependency, Package, ProjectPin, Reason, Toolchain};
use crate::sandbox::Sandbox;
use crate::syntax::lists;
use crate::toolchain::Blocked;

/// Each one that is found costs another install.
const MOST_MISSING_TOOLS: usize = 8;

pub fn survey(site: &Site) -> Result<ProjectPin> {
    let Site { checkout, recipe, .. } = *site;
    let (node, root) = (Node::locate()?, Manifest::read(checkout, site.folder)?);
    let mut pin = ProjectPin {
        folder: site.folder.to_owned(),
        toolchain: Toolchain::Node,
        versions: node.versions(),
        packages: Vec::new(),
        lockfile: String::new(),
    };
    if is_member_above(site, &node)? {
        return Ok(pin);
    }
    let choice = Choice::of(checkout, &root);
    let workspace = workspace(site, root, &node)?;
    pin.packages = packages(site, &workspace)?;
    if pin.packages.is_empty() {
        return Ok(pin);
    }
    let is_unbuilt = is_unbuilt(checkout, &workspace, &pin.packages, recipe);
    let plan = Plan {
        node,
        manager: Manager::NPM,
        checkout: checkout.to_owned(),
        workspace,
        packages: pin.packages.clone(),
        build_line: recipe.build.clone(),
        extras: ranges(&recipe.dependencies).collect(),
        lock: Lock { is_built: is_unbuilt, ..Lock::default() },
        is_for_tests: false,
    };
    let can_build = plan.workspace.all().any(|one| !one.build_scripts().is_empty());
    if plan.has_dependencies() || can_build {
        let can_choose = can_build && recipe.build.is_none();
        pin.lockfile = resolve(plan, &choice, can_choose, &site.sandbox()?)?.write(is_unbuilt);
    }
    Ok(pin)
}

fn workspace(site: &Site, root: Manifest, node: &Node) -> Result<Workspace> {
    if !Workspace::is_root(site.checkout, &root) {
        return Ok(Workspace::alone(root));
    }
    let sandbox = site.sandbox()?;
    let manager = Choice::of(site.checkout, &root).get(node, &sandbox)?;
    Workspace::list(site.checkout, root, node, &manager, &sandbox)
}

/// Whether the folder belongs to a workspace above it, whose own survey decides whether it is a package.
fn is_member_above(site: &Site, node: &Node) -> Result<bool> {
    let above = Path::new(site.folder).ancestors().skip(1).filter_map(Path::to_str);
    for root in above.filter_map(|folder| Manifest::read(site.checkout, folder).ok()) {
        let listed = Blocked::unless_unbuildable(workspace(site, root, node))?;
        if listed.is_some_and(|all| all.members.iter().any(|one| one.path == site.folder)) {
            return Ok(true);
        }
    }
    Ok(false)
}

fn packages(site: &Site, workspace: &Workspace) -> Result<Vec<Package>> {
    let Site { checkout, recipe, .. } = *site;
    let (root, is_alone) = (&workspace.root, workspace.members.is_empty());
    // A nested manifest with no name only sets the module type, or points at a part of its parent.
    let named = workspace.all().filter(|one| one.name().is_some() || one.path.is_empty());
    let mut all: Vec<(&Manifest, Package)> =
        named.map(|one| (one, one.package(checkout, site.name))).collect();
    if !recipe.packages.is_empty() {
        all.retain(|(_, package)| recipe.packages.contains(&package.name));
    } else if !is_alone || !is_application(site, root) {
        all.retain(|(_, package)| !package.library.is_empty() || !package.programs.is_empty());
        // A workspace that publishes nothing is audited for its private members.
        if all.iter().any(|(one, _)| !one.is_private()) {
            all.retain(|(one, _)| !one.is_private());
        } else if all.len() > 1 {
            all.retain(|(one, _)| one.path != root.path);
        }
    }
    let packages: Vec<Package> = all.into_iter().map(|(_, package)| package).collect();
    packages.iter().try_for_each(check_name).map(|()| packages)
}

/// A package's name is used as a path, so it must be a plain one.
pub fn check_name(package: &Package) -> Result<()> {
    match Dependency::is_plain(&package.name, "") {
        true => Ok(()),
        false => {
            Err(bad_input!("`{}` is no package name; set `name` in package.json", package.name))
        }
    }
}

/// Whether a project has code of its own to audit, even if its manifest names no entry point.
fn is_application(site: &Site, root: &Manifest) -> bool {
    let folder = site.checkout.join(site.folder);
    let is_started = root.script("start").is_some_and(|line| line.starts_with("node "));
    let others = lang::build_systems().map(|system| system.conventions());
    let others = others.filter(|one| one.toolchain != Toolchain::Node);
    let mut manifests = others.flat_map(|one| one.manifests.split_whitespace());
    let is_beside_another = manifests.any(|name| folder.join(name).exists());
    let is_code = |name: &str| {
        let parts: Vec<&str> = name.split('.').collect();
        matches!(parts[..], [stem, end] if !stem.is_empty() && lists("js mjs cjs", end))
            && !lists(super::super::LANGUAGE.test_files, &name.to_lowercase())
    };
    let files = ["", "lib", "src"].into_iter().flat_map(|name| folder.join(name).read_dir());
    let has_code =
        files.flatten().flatten().any(|file| is_code(&file.file_name().to_string_lossy()));
    let is_chosen = site.recipe.toolchain == Some(Toolchain::Node) && site.folder.is_empty();
    is_chosen || is_started || (has_code && !root.is_private() && !is_beside_another)
}

/// Installs the project, and returns what to pin. Whether it has to be built is a guess from its files, so if a
/// package does not load and `can_choose` is set, the other way is tried too.
fn resolve(plan: Plan, choice: &Choice, can_choose: bool, sandbox: &Sandbox) -> Result<Lock> {
    let failures =
        |(lock, built): &(Lock, Built)| built.record.failures.len() + lock.left_out.len();
    let first = attempt(plan.clone(), choice, sandbox);
    let chosen = match &first {
        Ok(done) if done.1.record.failures.is_empty() => first,
        Err(error) if !is_projects_fault(error) => first,
        _ if !can_choose => first,
        _ => {
            let to_beat = first.as_ref().map_or(plan.packages.len(), failures);
            let lock = Lock { is_built: !plan.lock.is_built, ..Lock::default() };
            match attempt(Plan { lock, ..plan }, choice, sandbox) {
                Ok(second) if failures(&second) < to_beat => {
                    let install_error = first.err().map(|error| error.to_string());
                    Ok((Lock { install_error, ..second.0 }, second.1))
                }
                Err(error) if !is_projects_fault(&error) => Err(error),
                _ => first,
            }
        }
    };
    chosen.map(|(lock, built)| Lock { text: Some(built.record.lockfile), ..lock })
}

/// Installs and builds. If the install fails on a development dependency, or on one that only some packages have,
/// it goes on without those.
fn attempt(mut plan: Plan, choice: &Choice, sandbox: &Sandbox) -> Result<(Lock, Built)> {
    if plan.has_dependencies() || (plan.lock.is_built && *choice != Choice::NPM) {
        plan.manager = choice.get(&plan.node, sandbox)?;
        plan.lock.manager = plan.manager.name();
    }
    loop {
        let error = match plan.build(sandbox) {
            Ok(built) => return Ok((plan.lock, built)),
            Err(error) if is_projects_fault(&error) => error,
            Err(error) => return Err(error),
        };
        let complaint = error.to_string();
        let named = named_dependencies(&plan, &complaint);
        let is_shipped =
            |name: &String| plan.needed().iter().any(|one| one.dependencies(false).contains(name));
        let is_new_tool =
            |name: &&String| !is_shipped(name) && !plan.lock.missing_tools.contains(*name);
        let tools = Vec::from_iter(named.iter().filter(is_new_tool).cloned());
        if !tools.is_empty() && plan.lock.missing_tools.len() < MOST_MISSING_TOOLS {
            let names = text::one_line(&tools.join(", "), 200);
            tracing::warn!(
                "warning: going on without the development dependency {names}, which cannot be installed"
            );
            plan.lock.missing_tools.extend(tools);
            plan.lock.install_error.get_or_insert(complaint);
            continue;
        }
        let blamed = blamed(&plan, &named);
        if blamed.is_empty() || plan.lock.left_out.len() + blamed.len() == plan.packages.len() {
            return Err(error);
        }
        plan.lock.left_out.extend(blamed.into_iter().map(|name| (name, complaint.clone())));
    }
}

fn is_projects_fault(error: &anyhow::Error) -> bool {
    Blocked::behind(error).is_some_and(|blocked| blocked.reason == Reason::TargetDoesNotBuild)
}

/// The direct dependencies that a failed install complains about.
fn named_dependencies(plan: &Plan, complaint: &str) -> BTreeSet<String> {
    let output = complaint.strip_prefix("cannot install").and_then(|rest| rest.split_once('\n'));
    let output = output.unwrap_or_default().1.replace("%2f", "/").replace("%2F", "/");
    let is_named = |name: &String| {
        let is_member = plan.workspace.all().any(|one| one.name() == Some(name));
        let name = regex::escape(name);
        let mention = format!(r#"(?m)(^|[\s'"]){name}["@]|//[^\s@]+/{name}(:|\s|/-/|$)"#);
        !is_member && regex::Regex::new(&mention).is_ok_and(|mention| mention.is_match(&output))
    };
    let all = plan.needed().into_iter().flat_map(|one| one.dependencies(plan.lock.is_built));
    all.filter(is_named).collect()
}

/// The members, of those still installed, that need one of these dependencies to run.
fn blamed(plan: &Plan, named: &BTreeSet<String>) -> Vec<String> {
    let is_blamed = |package: &&Package| {
        let own = plan.workspace.members.iter().filter(|one| one.path == package.path);
        !plan.lock.left_out.contains_key(&package.name)
            && own.flat_map(|one| one.dependencies(false)).any(|name| named.contains(&name))
    };
    plan.packages.iter().filter(is_blamed).map(|package| package.name.clone()).collect()
}
