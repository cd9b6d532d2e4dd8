//! A project's root and the members of its workspace, as its package manager lists them.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::Result;
use serde_json::Value;

use super::manager::{Kind, Manager, PNPM_WORKSPACE};
use super::manifest::{MANIFEST, Manifest};
use super::shell::Shell;
use super::{Edits, joined};
use crate::base::files;
use crate::lang::node::executable::Node;
use crate::sandbox::{MIB, Sandbox};
use crate::toolchain::{Blocked, built};

const LIST: &str = "members.json";

#[derive(Clone)]
pub struct Workspace {
    pub root: Manifest,
    /// The other members. A project that is no workspace has none.
    pub members: Vec<Manifest>,
}

impl Workspace {
    pub fn is_root(checkout: &Path, manifest: &Manifest) -> bool {
        manifest.json.get("workspaces").is_some()
            || checkout.join(&manifest.path).join(PNPM_WORKSPACE).is_file()
    }

    pub fn alone(root: Manifest) -> Self {
        Self { root, members: Vec::new() }
    }

    /// Asks the package manager for the members, once per machine.
    pub fn list(
        checkout: &Path,
        root: Manifest,
        node: &Node,
        manager: &Manager,
        sandbox: &Sandbox,
    ) -> Result<Self> {
        let key = [&*checkout.to_string_lossy(), &root.path, &manager.name()];
        let folder = built::cached("node-members", &key, sandbox, |folder| {
            let copy = sandbox.scratch()?;
            files::copy_tree_where(checkout, copy.path(), |name| {
                [MANIFEST, PNPM_WORKSPACE, "yarn.lock"].iter().any(|own| name.ends_with(own))
                    || checkout.join(name).is_dir()
            })?;
            let shell = Shell::new(node, manager, sandbox, copy.path(), None)?;
            let mut edits = Edits::default();
            edits.lift_tool_rules(&root, manager);
            edits.lift_settings(copy.path(), &root.path);
            edits.apply(&shell)?;
            files::write(&folder.join(LIST), serde_json::to_vec(&ask(&shell, &root.path)?)?)
        })?;
        let paths: BTreeSet<String> =
            serde_json::from_slice(&files::read_inside(&folder, LIST, 16 * MIB)?)?;
        let paths = paths.iter().filter(|path| **path != root.path);
        // pnpm also allows a `package.yaml`, which Node cannot load a package from.
        let members = paths.filter_map(|path| Manifest::read(checkout, path).ok()).collect();
        Ok(Self { root, members })
    }

    pub fn all(&self) -> impl Iterator<Item = &Manifest> {
        [&self.root].into_iter().chain(&self.members)
    }

    /// The root, the members in these folders and those that they depend on. Each follows its dependencies.
    pub fn needed_by(&self, paths: &[&str], with_development: bool) -> Vec<&Manifest> {
        let wanted = self.all().filter(|one| paths.contains(&&*one.path)).chain([&self.root]);
        let mut waiting: Vec<(&Manifest, bool)> = wanted.map(|one| (one, false)).collect();
        waiting.reverse();
        let (mut seen, mut ordered) = (BTreeSet::new(), Vec::new());
        while let Some((member, is_ready)) = waiting.pop() {
            if is_ready {
                ordered.push(member);
            } else if seen.insert(&member.path) {
                waiting.push((member, true));
                let names = member.dependencies(with_development);
                let is_named = |one: &&Manifest| names.iter().any(|name| one.name() == Some(name));
                waiting.extend(self.all().filter(is_named).map(|one| (one, false)));
            }
        }
        ordered
    }
}

/// The members' folders, from the target's root.
fn ask(shell: &Shell, folder: &str) -> Result<Vec<String>> {
    let line = match shell.manager.kind {
        Kind::Npm => "npm exec --force --workspaces -c pwd",
        Kind::Pnpm => "pnpm list --recursive --depth -1 --parseable",
        Kind::YarnClassic => "yarn --silent workspaces info",
        Kind::YarnBerry => "touch yarn.lock && yarn workspaces list --json",
    };
    let listed = shell.sandbox.run(&shell.job(folder, line).keep_all_output())?;
    if listed.stderr.contains("No workspaces found") {
        return Ok(Vec::new());
    } else if !listed.succeeded() {
        let complaint = shell.complaint(line, &listed);
        return Err(Blocked::does_not_build(format!("cannot list the workspace: {complaint}")));
    }
    let location = |member: &Value| Some(joined(folder, member["location"].as_str()?));
    let values = serde_json::Deserializer::from_str(&listed.stdout).into_iter::<Value>();
    let values = values.map_while(Result::ok);
    let root = shell.root.canonicalize()?;
    Ok(match shell.manager.kind {
        Kind::Npm | Kind::Pnpm => (listed.stdout.lines())
            .filter_map(|line| Some(Path::new(line).strip_prefix(&root).ok()?.to_str()?.to_owned()))
            .collect(),
        Kind::YarnClassic => (values.filter_map(|all| all.as_object().cloned()).flatten())
            .filter_map(|(_, member)| location(&member))
            .collect(),
        Kind::YarnBerry => values.filter_map(|member| location(&member)).collect(),
    })
}

#[test]
fn each_needed_member_comes_once_and_after_those_that_it_depends_on() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..200 {
        // A member depends only on lower numbers, so there is no cycle.
        let mut members = Vec::from_iter((0..8).map(|number| {
            let lower = (0..number).filter(|_| random.u8(..4) == 0);
            let lower: Value = lower.map(|other: u8| (other.to_string(), "*")).collect();
            let json = serde_json::json!({"name": number.to_string(), "dependencies": lower});
            Manifest { path: number.to_string(), json }
        }));
        random.shuffle(&mut members);
        let root = Manifest { path: String::new(), json: Value::Null };
        let workspace = Workspace { root, members };
        let needed = workspace.needed_by(&["7", "4"], false);
        let paths = Vec::from_iter(needed.iter().map(|one| one.path.clone()));
        assert_eq!(BTreeSet::from_iter(&paths).len(), paths.len());
        assert!(["7", "4", ""].iter().all(|path| paths.contains(&(*path).to_owned())));
        for (at, member) in needed.iter().enumerate() {
            assert!(member.dependencies(false).iter().all(|name| paths[..at].contains(name)));
        }
    }
}
