//! What a merge brought: what was new, what was the same and what conflicts.

use std::collections::BTreeSet;

use serde::Serialize;

use super::{WIDTH, some_of};
use crate::base::text::{count, one_line};
use crate::hub::View;
use crate::hub::merge::{Merged, Source};
use crate::plan::{Plan, Standing, State};
use crate::record::layout::Place;
use crate::record::{Id, Ledger, Verdict, keyword_enum};

#[derive(Serialize)]
pub struct MergeReport {
    source: String,
    /// The merge commit. Null if there was nothing to add.
    commit: Option<String>,
    new: Records,
    same: Records,
    /// Bugs that this hub did not have.
    new_bugs: Vec<Id>,
    /// Bugs that both hubs found, each of which is now one finding with several witnesses.
    same_bugs: Vec<Id>,
    /// New findings that the gate has not judged at this hub's revision.
    to_judge: Vec<Id>,
    conflicts: Vec<Conflict>,
}

#[derive(Clone, Copy, Default, Serialize)]
struct Records {
    hypotheses: usize,
    results: usize,
    findings: usize,
    verdicts: usize,
    votes: usize,
    decisions: usize,
    known: usize,
}

keyword_enum! {
    About { Pin = "pin", Campaign = "campaign", Panels = "panels", Decisions = "decisions", Verdicts = "verdicts", Record = "record" }
}

#[derive(Serialize)]
struct Conflict {
    about: About,
    finding: Option<Id>,
    detail: String,
}

impl Records {
    fn among(places: &[Place]) -> Self {
        let count = |is: fn(&Place) -> bool| places.iter().filter(|place| is(place)).count();
        Self {
            hypotheses: count(|place| matches!(place, Place::Hypothesis(_))),
            results: count(|place| matches!(place, Place::Attempt { .. })),
            findings: count(|place| matches!(place, Place::Finding(_))),
            verdicts: count(|place| matches!(place, Place::Gate { .. })),
            votes: count(|place| matches!(place, Place::Vote { .. })),
            decisions: count(|place| matches!(place, Place::Decision { .. })),
            known: count(|place| matches!(place, Place::Known(_))),
        }
    }

    fn in_ledger_but_not(ledger: &Ledger, new: Self) -> Self {
        let findings = || ledger.findings.values();
        Self {
            hypotheses: ledger.all_hypotheses().count().saturating_sub(new.hypotheses),
            results: ledger.all_results().count().saturating_sub(new.results),
            findings: findings().count().saturating_sub(new.findings),
            verdicts: findings().flat_map(|one| &one.gates).count().saturating_sub(new.verdicts),
            votes: findings().flat_map(|one| &one.votes).count().saturating_sub(new.votes),
            decisions: findings()
                .flat_map(|one| &one.decisions)
                .count()
                .saturating_sub(new.decisions),
            known: ledger.known.len().saturating_sub(new.known),
        }
    }

    fn text(self) -> String {
        let kinds = [
            (self.hypotheses, "hypothesis", "hypotheses"),
            (self.results, "result", "results"),
            (self.findings, "finding", "findings"),
            (self.verdicts, "verdict", "verdicts"),
            (self.votes, "vote", "votes"),
            (self.decisions, "decision", "decisions"),
            (self.known, "known entry", "known entries"),
        ];
        let some = kinds.iter().filter(|(number, ..)| *number > 0);
        let parts: Vec<String> =
            some.map(|(number, one, many)| count(*number, one, many)).collect();
        if parts.is_empty() { "nothing".to_owned() } else { parts.join(", ") }
    }
}

impl MergeReport {
    /// Describes a merge. `view` is this hub after the merge.
    pub fn new(view: &View, source: &Source, merged: &Merged) -> Self {
        let plan = view.plan();
        let arrived = merged.added.iter().filter_map(|place| match place {
            Place::Finding(id) => Some(*id),
            _ => None,
        });
        let arrived: BTreeSet<Id> = arrived.collect();
        let new = Records::among(&merged.added);
        let mut report = Self {
            source: source.name.clone(),
            commit: merged.commit.map(|id| id.to_string()),
            new,
            same: Records::in_ledger_but_not(&source.view.ledger, new),
            new_bugs: Vec::new(),
            same_bugs: Vec::new(),
            to_judge: Vec::new(),
            conflicts: settings_conflicts(view, &source.view),
        };
        for standing in plan.findings.values() {
            let witnesses = || standing.twins.iter().chain([&standing.id]);
            match (standing.state, witnesses().filter(|id| arrived.contains(id)).count()) {
                (_, 0) => {}
                (State::Candidate | State::Blocked, _) => report.to_judge.push(standing.id),
                _ if standing.duplicate_of.is_some() => {}
                (_, new) if new < witnesses().count() => report.same_bugs.push(standing.id),
                (state, _) if state.counts() => report.new_bugs.push(standing.id),
                _ => {}
            }
            if witnesses().any(|id| source.view.ledger.findings.contains_key(id)) {
                report.conflicts.extend(judgment_conflict(standing, &plan, &view.ledger));
            }
        }
        report.conflicts.extend(merged.differing.iter().map(|path| Conflict {
            about: About::Record,
            finding: None,
            detail: format!("one of the two copies of {path} is damaged; this hub keeps its own"),
        }));
        report
    }

    pub fn has_work(&self) -> bool {
        !self.to_judge.is_empty()
    }

    pub fn text(&self) -> String {
        let source = one_line(&self.source, WIDTH);
        let mut text = match &self.commit {
            Some(commit) => format!("Merged {source} in commit {commit:.12}\n"),
            None => format!("{source} has nothing new\n"),
        };
        text += &format!("  New        {}\n  Same       {}\n", self.new.text(), self.same.text());
        for (label, ids, remark) in [
            ("New bugs", &self.new_bugs, ""),
            ("Same bugs", &self.same_bugs, " (found by both)"),
            ("To judge", &self.to_judge, " (the gate has not run them at this hub's revision)"),
        ] {
            let ids: Vec<String> = ids.iter().map(Id::short).collect();
            if !ids.is_empty() {
                text += &format!(
                    "  {label:<11}{}{remark}\n",
                    some_of(ids.iter().map(String::as_str), 6)
                );
            }
        }
        for conflict in &self.conflicts {
            text += &format!("  Conflict   {}\n", one_line(&conflict.detail, 2 * WIDTH));
        }
        text + if self.conflicts.is_empty() { "  Conflicts  none\n" } else { "" }
    }
}

fn settings_conflicts(ours: &View, theirs: &View) -> Vec<Conflict> {
    let (own, other) = (ours.pin.revision, theirs.pin.revision);
    let pin = if own != other {
        Some(format!("it audits snapshot {}; this hub stays on {}", other.short(), own.short()))
    } else {
        (!ours.pin.projects().iter().map(|one| &one.lockfile).eq(theirs
            .pin
            .projects()
            .iter()
            .map(|one| &one.lockfile)))
        .then(|| "it pins other dependencies; this hub keeps its own".to_owned())
    };
    let files = crate::campaign::differences(&ours.ledger.campaign, &theirs.ledger.campaign);
    let campaign = (!files.is_empty())
        .then(|| format!("its campaign differs in {}; this hub keeps its own", files.join(", ")));
    let conflict =
        |about, detail: Option<String>| Some(Conflict { about, finding: None, detail: detail? });
    conflict(About::Pin, pin).into_iter().chain(conflict(About::Campaign, campaign)).collect()
}

fn judgment_conflict(standing: &Standing, plan: &Plan, ledger: &Ledger) -> Option<Conflict> {
    let id = standing.id.short();
    let gates = ledger.findings.get(&standing.id)?.gates.values();
    let gates = gates.filter(|gate| gate.provenance.revision == Some(plan.revision));
    let verdicts: BTreeSet<Verdict> = gates.map(|gate| gate.report.verdict).collect();
    let (about, detail) = if standing.has_conflicting_decisions() {
        (About::Decisions, format!("one person accepted {id} and one dismissed it; decide again"))
    } else if standing.has_opposite_panels {
        (About::Panels, format!("the panels on {id} disagree, so it is {}", standing.state))
    } else if verdicts.contains(&Verdict::Reproduced) && verdicts.contains(&Verdict::Rejected) {
        (About::Verdicts, format!("one gate reproduced {id} and one rejected it; the later stands"))
    } else {
        return None;
    };
    Some(Conflict { about, finding: Some(standing.id), detail })
}
