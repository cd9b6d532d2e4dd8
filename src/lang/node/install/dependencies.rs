//! Installs a project's dependencies with its package manager, through the relay.

use std::path::Path;

use anyhow::Result;
use serde_json::{Map, Value};

use super::manager::{Kind, PNPM_WORKSPACE};
use super::manifest::{DEVELOPMENT, Manifest, SHIPPED};
use super::registries::Registries;
use super::shell::{DOWNLOADS, Shell};
use super::{Edits, MODULES, Plan, joined, modules};
use crate::base::files;
use crate::base::text::{pattern, shell_word};
use crate::lang::node::project::npm;
use crate::sandbox::{MIB, Sandbox};
use crate::toolchain::Blocked;

/// Installs what `needed` depend on, with no script run. Returns the edits that the copy got, and its lockfile
/// as a pin holds it.
pub fn install(
    plan: &Plan,
    needed: &[&Manifest],
    shell: &Shell,
    registries: &Registries,
) -> Result<(Edits, String)> {
    let (root, kind) = (&plan.workspace.root, plan.manager.kind);
    let file = joined(&root.path, kind.lockfile(&plan.checkout.join(&root.path)));
    let read = |folder: &Path| {
        let bytes = files::read_inside(folder, &file, 64 * MIB).unwrap_or_default();
        String::from_utf8_lossy(&bytes).into_owned()
    };
    let lockfile = plan.lock.text.clone().unwrap_or_else(|| read(&plan.checkout));
    let mut edits = edits(plan, needed, !read(&plan.checkout).is_empty());
    // Yarn takes a folder with no lockfile for a part of any project above it.
    if !lockfile.is_empty() || kind == Kind::YarnBerry {
        edits.files.insert(file.clone(), registries.for_this_machine(&lockfile));
    }
    edits.apply(shell)?;

    let mut line = install_line(plan, needed);
    let mut installed = shell.run(&root.path, &line)?;
    // A project whose peer dependencies conflict is installed by its authors with this flag.
    if kind == Kind::Npm && !installed.succeeded() && installed.stderr.contains("ERESOLVE") {
        line += " --legacy-peer-deps";
        installed = shell.run(&root.path, &line)?;
    }
    let downloads = shell.root.join(DOWNLOADS);
    std::fs::remove_file(&downloads).or_else(|_| files::remove_tree(&downloads))?;
    if !installed.succeeded() {
        let relay = shell.relay.as_ref().map(|(relay, _)| relay);
        if let Some(outage) = relay.and_then(|relay| relay.outage()) {
            return Err(outage);
        }
        let refused = relay.and_then(|relay| relay.trouble()).map(|hosts| format!("\n{hosts}"));
        let complaint = shell.complaint(&line, &installed) + &refused.unwrap_or_default();
        return Err(Blocked::does_not_build(format!(
            "cannot install the dependencies: {complaint}"
        )));
    }
    let resolved = registries.for_any_machine(&read(shell.root));
    edits.files.extend((!resolved.is_empty()).then(|| (file, resolved.clone())));
    Ok((edits, resolved))
}

/// Installs the lockfile of an earlier release's pin.
pub fn install_earlier(plan: &Plan, root: &Path, sandbox: &Sandbox) -> Result<()> {
    let (lockfile, scratch) = (plan.lock.text.as_deref().unwrap_or_default(), sandbox.scratch()?);
    npm::install(&npm::locked(lockfile), lockfile, scratch.path()).map_err(npm::cannot_fetch)?;
    modules::carry(scratch.path(), root, MODULES, false)
}

/// Leaves out of the manifests what is not to be installed, since not every package manager can be told to
/// skip it, and none skips resolving it.
fn edits(plan: &Plan, needed: &[&Manifest], has_lockfile: bool) -> Edits {
    let (root, mut edits) = (&plan.workspace.root, plan.edits());
    // pnpm has flags for this, and it is quickest when its lockfile stays up to date.
    let is_whole = plan.manager.kind == Kind::Pnpm && has_lockfile;
    let outside_registry =
        pattern(r"^(git|https?:|github:|gitlab:|bitbucket:|gist:|[\w-][\w.-]*/[\w.-]+(#|$))");
    let overrides = root.json["overrides"].to_string();
    for member in plan.workspace.all() {
        let is_needed = needed.iter().any(|one| one.path == member.path);
        let is_left_out = member.name().is_some_and(|name| plan.lock.left_out.contains_key(name));
        let is_kept = (is_needed || is_whole) && !is_left_out;
        for section in SHIPPED {
            edits.retain(member, section, |_, _| is_kept);
        }
        edits.retain(member, DEVELOPMENT, |name, range| {
            let is_wanted = is_whole
                || plan.has_development()
                || member.json["peerDependencies"].get(name).is_some()
                // npm's overrides can refer to the version of a dependency.
                || overrides.contains(&format!("\"${name}\""));
            let is_missing =
                outside_registry.is_match(range) || plan.lock.missing_tools.contains(name);
            is_kept && is_wanted && !is_missing
        });
    }
    edits.lift_settings(&plan.checkout, &root.path);
    if !plan.extras.is_empty() {
        let all: Map<String, Value> =
            root.section("dependencies").into_iter().chain(plan.extras.clone()).collect();
        edits.set(root, "dependencies", all.into());
    }
    edits
}

fn install_line(plan: &Plan, needed: &[&Manifest]) -> String {
    let root = &plan.workspace.root;
    match plan.manager.kind {
        Kind::Npm => {
            // npm installs the dependencies of a folder outside the project only if it copies that folder.
            let links = if has_linked_dependencies(plan) { " --install-links" } else { "" };
            let alone = if plan.workspace.members.is_empty() { " --prefix=." } else { "" };
            format!("npm install --ignore-scripts{links}{alone}")
        }
        Kind::Pnpm => {
            let mut line = "pnpm install --ignore-scripts --no-frozen-lockfile".to_owned();
            let has_peers = needed.iter().any(|one| !one.section("peerDependencies").is_empty());
            line.extend((!plan.has_development() && !has_peers).then_some(" --prod"));
            if !plan.checkout.join(&root.path).join(PNPM_WORKSPACE).is_file() {
                return line + " --ignore-workspace";
            }
            for member in needed.iter().filter(|_| !plan.workspace.members.is_empty()) {
                let path = member.path.strip_prefix(&root.path).unwrap_or_default();
                let filter = format!("./{}", path.trim_start_matches('/'));
                line += &format!(" --filter {}", shell_word(filter.trim_end_matches('/')));
            }
            line
        }
        Kind::YarnClassic => "yarn install --ignore-scripts --non-interactive".to_owned(),
        Kind::YarnBerry if plan.manager.version.starts_with("2.") => {
            "yarn install --skip-builds".to_owned()
        }
        Kind::YarnBerry => "yarn install --mode=skip-build".to_owned(),
    }
}

/// Whether the project depends on a folder beside it that has dependencies of its own.
fn has_linked_dependencies(plan: &Plan) -> bool {
    let root = &plan.workspace.root;
    let ranges = SHIPPED.into_iter().flat_map(|section| root.section(section));
    ranges.filter_map(|(_, range)| range.as_str().map(String::from)).any(|range| {
        let path = range.trim_start_matches("file:");
        let linked = || Manifest::read(&plan.checkout, &joined(&root.path, path));
        path.starts_with("../") && linked().is_ok_and(|one| !one.dependencies(false).is_empty())
    })
}

/// Runs the install scripts of some installed packages. Returns the complaint about each that fails.
///
/// A package manager would give up at the first failure, and many such scripts only download a browser or add
/// a git hook. So each runs alone, and whether the project then loads decides.
pub fn run_scripts(shell: &Shell, packages: &[Manifest]) -> Result<Vec<String>> {
    let mut complaints = Vec::new();
    for package in packages {
        for line in package.install_lines(shell.root) {
            let finished = shell.run(&package.path, &line)?;
            if !finished.succeeded() {
                let (name, complaint) = (package.name(), shell.complaint(&line, &finished));
                let name = name.unwrap_or(&package.path);
                complaints.push(format!("the install script of {name} failed: {complaint}"));
                break;
            }
        }
    }
    Ok(complaints)
}
