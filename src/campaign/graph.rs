//! The dependencies between a campaign's nodes.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use super::topology::{ForEach, Node, refusal};
use crate::record::Role;

/// The node with this id, or else the nodes of this group.
pub fn named<'a>(nodes: impl Iterator<Item = &'a Node> + Clone, name: &str) -> Vec<&'a Node> {
    match nodes.clone().find(|node| node.id == name) {
        Some(node) => vec![node],
        None => nodes.filter(|node| node.group.as_deref() == Some(name)).collect(),
    }
}

/// The ids of all nodes that `node` depends on, directly or not. `nodes` must be in dependency order.
pub fn upstream<'a>(nodes: &'a [Node], node: &'a Node) -> BTreeSet<&'a String> {
    let mut found: BTreeSet<&String> = node.depends_on.iter().collect();
    for earlier in nodes.iter().rev() {
        if found.contains(&earlier.id) {
            found.extend(&earlier.depends_on);
        }
    }
    found
}

/// Expands groups in `depends_on`, and sorts the nodes in dependency order. Each comes with its line number.
pub fn sort(mut waiting: Vec<(u64, Node)>) -> Result<Vec<Node>> {
    let written: Vec<Node> = waiting.iter().map(|(_, node)| node.clone()).collect();
    for (line, node) in &mut waiting {
        let mut ids = BTreeSet::new();
        for name in &node.depends_on {
            let found = named(written.iter(), name);
            if found.is_empty() {
                let why = format!("depends on `{name}`, which is no node or group");
                return Err(refusal(*line, &node.id, &why));
            }
            ids.extend(found.into_iter().map(|other| other.id.clone()));
        }
        node.depends_on = ids.into_iter().collect();
    }
    let mut sorted = in_order(waiting)?;
    wait_for_sources(&mut sorted);
    Ok(in_order(sorted)?.into_iter().map(|(_, node)| node).collect())
}

/// Makes each node that depends on a per-hypothesis or per-finding node also depend on the nodes
/// that produce hypotheses or findings. Otherwise it would start as soon as that node had no work
/// yet. `nodes` must be in dependency order.
fn wait_for_sources(nodes: &mut [(u64, Node)]) {
    let mut subjects: BTreeMap<String, ForEach> = BTreeMap::new();
    // No source depends on a per-hypothesis or per-finding node, so the new edges make no cycle.
    let mut sources: BTreeMap<String, Role> = BTreeMap::new();
    for (_, node) in &*nodes {
        let is_free = |id: &String| sources.contains_key(id) && !subjects.contains_key(id);
        if node.depends_on.iter().all(is_free) && node.for_each != Some(ForEach::Round) {
            sources.insert(node.id.clone(), node.role);
        }
        if let Some(each @ (ForEach::Hypothesis | ForEach::Finding)) = node.for_each {
            subjects.insert(node.id.clone(), each);
        }
    }
    for (_, node) in nodes {
        let awaits = |each| node.depends_on.iter().any(|id| subjects.get(id) == Some(&each));
        let roles: &[Role] = match (awaits(ForEach::Finding), awaits(ForEach::Hypothesis)) {
            (true, _) => &[Role::Recon, Role::Hunt, Role::Gate],
            (_, true) => &[Role::Recon],
            _ => continue,
        };
        let more = sources.iter().filter(|(_, role)| roles.contains(role));
        node.depends_on.extend(more.map(|(id, _)| id.clone()));
        node.depends_on.sort();
        node.depends_on.dedup();
    }
}

fn in_order(mut waiting: Vec<(u64, Node)>) -> Result<Vec<(u64, Node)>> {
    let (mut sorted, mut placed) = (Vec::new(), BTreeSet::new());
    while let Some((line, first)) = waiting.first() {
        let is_ready = |node: &Node| node.depends_on.iter().all(|id| placed.contains(id));
        let Some(ready) = waiting.iter().position(|(_, node)| is_ready(node)) else {
            let stuck: Vec<&str> = waiting.iter().map(|(_, node)| node.id.as_str()).collect();
            let why =
                format!("can never start: `depends_on` has a cycle among {}", stuck.join(", "));
            return Err(refusal(*line, &first.id, &why));
        };
        placed.insert(waiting[ready].1.id.clone());
        sorted.push(waiting.remove(ready));
    }
    Ok(sorted)
}
