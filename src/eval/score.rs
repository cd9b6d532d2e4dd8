//! The figures: precision and recall, overlap, and what each strategy and model yielded.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::matching::{Basis, Judged, Run};
use super::truth::Bug;
use crate::plan::State;
use crate::record::{Id, Role, Spend};
use crate::report::{self, Cost, Curve, Expense};

#[derive(Serialize)]
pub struct Evaluation<'a> {
    /// The strict score, in which only a cure by the bug's own fix is a match.
    pub score: Score,
    pub with_weaker_matches: Score,
    pub bugs: Vec<BugView<'a>>,
    pub runs: Vec<RunView<'a>>,
    pub overlap: Vec<Overlap>,
    /// Known bugs found against spend, through the runs in the order given.
    pub curve: Curve,
    pub by_strategy: BTreeMap<&'a str, Yield>,
    pub by_model: BTreeMap<&'a str, Yield>,
    /// The fixes that could not be tried, which may hide matches.
    pub problems: Vec<&'a String>,
}

/// Precision and recall. A ratio whose denominator is zero is null.
#[derive(Debug, PartialEq, Serialize)]
pub struct Score {
    pub known: usize,
    pub found: usize,
    /// Findings that match a known bug, or that a person accepted.
    pub true_findings: usize,
    /// Findings that match no known bug, and that a person dismissed.
    pub false_findings: usize,
    pub unjudged: usize,
    pub recall: Option<f64>,
    /// The precision among the findings that are judged true or false.
    pub precision: Option<f64>,
    /// The precision if every unjudged finding were false.
    pub precision_at_least: Option<f64>,
    pub f1: Option<f64>,
}

#[derive(Serialize)]
pub struct BugView<'a> {
    pub id: &'a str,
    pub title: &'a str,
    /// The basis of the bug's strongest match. Null if the bug was missed.
    pub basis: Option<Basis>,
    /// The runs whose target has the bug, as indices into `runs`.
    pub audited_in: Vec<usize>,
    pub found_in: Vec<usize>,
    pub rejected_by_panel_in: Vec<usize>,
}

#[derive(Serialize)]
pub struct RunView<'a> {
    pub hub: &'a str,
    pub target: String,
    pub score: Score,
    pub spent: Cost,
    pub findings: &'a [Judged],
}

/// How many distinct findings, known or not, two runs on the same project share.
#[derive(Serialize)]
pub struct Overlap {
    pub runs: [usize; 2],
    pub both: usize,
    pub either: usize,
}

#[derive(Serialize)]
pub struct Yield {
    pub attempts: usize,
    pub findings: usize,
    pub known_bugs: usize,
    pub spent: Cost,
}

impl Score {
    fn of<'a>(known: usize, findings: impl Iterator<Item = &'a Judged>, weakest: Basis) -> Self {
        let (mut bugs, mut right, mut wrong, mut unjudged) = (BTreeSet::new(), 0, 0, 0);
        for finding in findings.filter(|finding| finding.is_reported()) {
            bugs.extend(finding.bug(weakest));
            match (finding.bug(weakest), finding.state) {
                (Some(_), _) | (_, State::Accepted) => right += 1,
                (_, State::Dismissed) => wrong += 1,
                _ => unjudged += 1,
            }
        }
        let ratio = |part: usize, whole: usize| (whole > 0).then(|| part as f64 / whole as f64);
        let (recall, precision) = (ratio(bugs.len(), known), ratio(right, right + wrong));
        let mean = |(a, b): (f64, f64)| if a + b > 0.0 { 2.0 * a * b / (a + b) } else { 0.0 };
        Self {
            known,
            found: bugs.len(),
            true_findings: right,
            false_findings: wrong,
            unjudged,
            recall,
            precision,
            precision_at_least: ratio(right, right + wrong + unjudged),
            f1: recall.zip(precision).map(mean).or(recall.filter(|recall| *recall == 0.0)),
        }
    }
}

impl<'a> Evaluation<'a> {
    pub fn of(truth: &'a [Bug], runs: &'a [Run]) -> Self {
        let findings = || runs.iter().flat_map(|run| &run.findings);
        let steps: Vec<Step> = runs.iter().flat_map(steps).collect();
        let bugs_of =
            |step: &Step<'a>| step.findings.iter().filter_map(|one| one.bug(Basis::Fix)).collect();
        Self {
            score: Score::of(truth.len(), findings(), Basis::Fix),
            with_weaker_matches: Score::of(truth.len(), findings(), Basis::Place),
            bugs: truth.iter().map(|bug| BugView::of(bug, runs)).collect(),
            runs: runs.iter().map(RunView::of).collect(),
            overlap: overlap(runs),
            curve: Curve::of(steps.iter().map(|step| (step.expense.spend, bugs_of(step)))),
            by_strategy: yields(&steps, |one| {
                (one.role == Role::Hunt).then_some(one.node.as_str())
            }),
            by_model: yields(&steps, |one| {
                one.spender.as_deref().filter(|_| one.role != Role::Gate)
            }),
            problems: runs.iter().flat_map(|run| &run.problems).collect(),
        }
    }
}

impl<'a> BugView<'a> {
    fn of(bug: &'a Bug, runs: &[Run]) -> Self {
        let is_it =
            |finding: &&Judged| finding.matched.as_ref().is_some_and(|one| one.bug == bug.id);
        let those = |is: &dyn Fn(&Run) -> bool| {
            Vec::from_iter((0..runs.len()).filter(|place| is(&runs[*place])))
        };
        let reported =
            runs.iter().flat_map(|run| &run.findings).filter(is_it).filter(|one| one.is_reported());
        Self {
            id: &bug.id,
            title: &bug.title,
            basis: reported.filter_map(|one| Some(one.matched.as_ref()?.basis)).min(),
            audited_in: those(&|run| run.known.contains(&bug.id)),
            found_in: those(&|run| run.findings.iter().filter(is_it).any(Judged::is_reported)),
            rejected_by_panel_in: those(&|run| {
                run.findings.iter().filter(is_it).any(|one| !one.is_reported())
            }),
        }
    }
}

impl<'a> RunView<'a> {
    fn of(run: &'a Run) -> Self {
        let mut spent = Spend::default();
        run.expenses.iter().for_each(|one| spent += one.spend);
        Self {
            hub: &run.name,
            target: report::title(&run.pin),
            score: Score::of(run.known.len(), run.findings.iter(), Basis::Fix),
            spent: spent.into(),
            findings: &run.findings,
        }
    }
}

/// An attempt, with the reported findings that it made or made again.
struct Step<'a> {
    expense: &'a Expense,
    findings: Vec<&'a Judged>,
}

fn steps(run: &Run) -> Vec<Step<'_>> {
    let reported = run.findings.iter().filter(|one| one.is_reported());
    let by_witness: BTreeMap<&Id, &Judged> =
        reported.flat_map(|one| one.witnesses.iter().map(move |id| (id, one))).collect();
    let findings = |expense: &Expense| {
        expense.findings.iter().filter_map(|id| by_witness.get(id).copied()).collect()
    };
    run.expenses.iter().map(|expense| Step { expense, findings: findings(expense) }).collect()
}

/// Returns the key by which findings count as one bug.
/// A release may fix several bugs, so a cure of a finding at another location does not count.
fn identity(finding: &Judged) -> &str {
    let is_elsewhere = finding.matched.as_ref().is_some_and(|one| one.in_place == Some(false));
    finding.bug(Basis::Fix).filter(|_| !is_elsewhere).unwrap_or(&finding.mark)
}

fn yields<'a>(
    steps: &[Step<'a>],
    name: impl Fn(&'a Expense) -> Option<&'a str>,
) -> BTreeMap<&'a str, Yield> {
    let mut groups: BTreeMap<&str, Vec<&Step>> = BTreeMap::new();
    for (name, step) in steps.iter().filter_map(|step| Some((name(step.expense)?, step))) {
        groups.entry(name).or_default().push(step);
    }
    let sum = |steps: Vec<&Step>| {
        let mut spent = Spend::default();
        steps.iter().for_each(|step| spent += step.expense.spend);
        let findings = steps.iter().flat_map(|step| step.findings.iter().copied());
        Yield {
            attempts: steps.len(),
            findings: BTreeSet::from_iter(findings.clone().map(identity)).len(),
            known_bugs: BTreeSet::from_iter(findings.filter_map(|one| one.bug(Basis::Fix))).len(),
            spent: spent.into(),
        }
    };
    groups.into_iter().map(|(name, steps)| (name, sum(steps))).collect()
}

fn overlap(runs: &[Run]) -> Vec<Overlap> {
    let found =
        runs.iter().map(|run| run.findings.iter().filter(|one| one.is_reported()).map(identity));
    let found: Vec<BTreeSet<&str>> = found.map(BTreeSet::from_iter).collect();
    let pairs =
        (0..runs.len()).flat_map(|one| (one + 1..runs.len()).map(move |other| [one, other]));
    let pairs = pairs.filter(|[one, other]| runs[*one].pin.is_same_project(&runs[*other].pin));
    let measure = |runs @ [one, other]: [usize; 2]| Overlap {
        runs,
        both: found[one].intersection(&found[other]).count(),
        either: found[one].union(&found[other]).count(),
    };
    pairs.map(measure).collect()
}

#[test]
fn an_unmatched_finding_is_unjudged_and_one_that_the_panel_rejected_is_no_hit() {
    let finding = |(state, matched): (State, Option<(&str, Basis)>)| Judged {
        id: Id::of(""),
        state,
        place: String::new(),
        matched: matched.map(|(bug, basis)| super::matching::Match {
            bug: bug.into(),
            basis,
            in_place: None,
        }),
        witnesses: Vec::new(),
        mark: String::new(),
        signature: String::new(),
    };
    let findings = [
        (State::Reproduced, Some(("a", Basis::Fix))),
        (State::Dismissed, Some(("a", Basis::Fix))),
        (State::Validated, Some(("b", Basis::Place))),
        (State::Rejected, Some(("c", Basis::Fix))),
        (State::Accepted, None),
        (State::Dismissed, None),
    ]
    .map(finding);
    let expected = Score {
        known: 4,
        found: 1,
        true_findings: 3,
        false_findings: 1,
        unjudged: 1,
        recall: Some(0.25),
        precision: Some(0.75),
        precision_at_least: Some(0.6),
        f1: Some(0.375),
    };
    assert_eq!(Score::of(4, findings.iter(), Basis::Fix), expected);
    let weak = Score::of(4, findings.iter(), Basis::Place);
    assert_eq!((weak.found, weak.unjudged), (2, 0));

    let [mut cured, ..] = findings;
    assert_eq!(identity(&cured), "a");
    cured.matched.as_mut().unwrap().in_place = Some(false);
    assert_eq!(identity(&cured), cured.mark);
}
