//! How often independent attempts found the same bugs, and what that says about the bugs not yet found.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::estimate::{self, Estimate};
use super::{Plan, State};
use crate::record::{AgentKind, Attempt, Id, Role};

#[derive(Clone, Debug, Default, Serialize)]
pub struct Remaining {
    /// The number of whole passes over the target that knew nothing of each other's findings.
    pub attempts: usize,
    /// How many bugs were found by just one of them, by two, and so on.
    pub found_by: Vec<usize>,
    /// The bound on the new bugs that a repeat would find. Null when there is too little data.
    pub estimate: Option<Estimate>,
    pub too_thin: Option<String>,
}

/// Identifies a pass by hub, loop index and profile. The first attempts of all strategies are one pass.
type Pass = (Option<String>, u32, Option<String>);

pub struct Overlap<'a> {
    plan: &'a Plan<'a>,
    independent: BTreeSet<&'a str>,
    /// For each pass, how many hunts it has finished and the bugs that they found.
    passes: BTreeMap<Pass, (usize, BTreeSet<Id>)>,
}

impl<'a> Overlap<'a> {
    pub fn new(plan: &'a Plan<'a>) -> Self {
        let nodes = plan.campaign.nodes.iter().filter(|node| node.role == Role::Hunt);
        let independent = nodes.filter(|node| plan.campaign.has_independent_attempts(node));
        Self {
            plan,
            independent: independent.map(|node| node.id.as_str()).collect(),
            passes: BTreeMap::new(),
        }
    }

    /// Counts a reasoning agent's finished hunt. The fuzzer's are left out, since it does not
    /// report known bugs.
    pub fn add(&mut self, attempt: &Attempt) {
        let task = &attempt.task;
        if (task.role, task.kind) != (Role::Hunt, Some(AgentKind::Reasoner))
            || !attempt.finishes_task()
        {
            return;
        }
        let pass = match self.independent.contains(task.node.as_str()) {
            true => (attempt.hub.clone(), task.attempt, task.profile.clone()),
            false => (attempt.hub.clone(), 0, None),
        };
        let findings = &self.plan.findings;
        let bug = |id: &Id| {
            let first = findings.get(&findings.get(id)?.duplicate_of.unwrap_or(*id))?;
            (first.state.counts() || first.state == State::Known).then_some(first.id)
        };
        let (hunts, bugs) = self.passes.entry(pass).or_default();
        *hunts += 1;
        bugs.extend(attempt.findings.iter().filter_map(bug));
    }

    /// The bugs found by each pass that has at least half as many hunts as its hub's largest. A
    /// smaller pass would make every bug look hard to find.
    fn whole_passes(&self) -> Vec<&BTreeSet<Id>> {
        let mut most: BTreeMap<&Option<String>, usize> = BTreeMap::new();
        for ((hub, ..), (hunts, _)) in &self.passes {
            most.entry(hub).and_modify(|most| *most = (*most).max(*hunts)).or_insert(*hunts);
        }
        let whole = self.passes.iter().filter(|((hub, ..), (hunts, _))| 2 * hunts >= most[hub]);
        whole.map(|(_, (_, bugs))| bugs).collect()
    }

    pub fn remaining(&self) -> Remaining {
        let mut times: BTreeMap<&Id, usize> = BTreeMap::new();
        let whole = self.whole_passes();
        whole.iter().copied().flatten().for_each(|bug| *times.entry(bug).or_default() += 1);
        let mut found_by = vec![0; whole.len()];
        times.into_values().for_each(|times| found_by[times - 1] += 1);
        let estimate = estimate::found_by_repeating(&found_by);
        Remaining {
            attempts: found_by.len(),
            found_by,
            estimate: estimate.ok(),
            too_thin: estimate.err().map(String::from),
        }
    }
}
