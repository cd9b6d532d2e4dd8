//! What an agent is told, and what is kept from it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::{Context, Result};
use serde_json::{Map, Value, json};

use super::outlines::{self, LONGEST_LIST, coverage_outline, hint, known_outline, outline};
use super::similar::{self, SimilarityIndex};
use super::{drafts, handoff};
use crate::agent::{Brief, EngineBrief, GateBrief, PromptBrief};
use crate::base::text;
use crate::campaign::{ForEach, Node, PromptContext, THREAT_MODEL};
use crate::fuzz;
use crate::hub::{Hub, View};
use crate::lang;
use crate::plan::{self, Coverage, Standing, State};
use crate::record::{
    AgentKind, Area, Change, Failure, Id, Known, Ledger, Package, ProjectId, Role, Statement,
    Subject, Task, Verdict,
};

/// How many of the entries nearest to its subject a hunt or a vote is shown.
const NEAREST: usize = 25;
/// How many findings in other files a voter may name as a duplicate.
const ALIKE: usize = 3;
const LONGEST_ADVISORY: usize = 8000;

/// Builds briefs. It caches the summaries of the findings, which are slow to compute when there are many.
#[derive(Default)]
pub struct BriefBuilder {
    /// The ledger's counts of invalidations and of changes to findings when the other fields were computed.
    as_of: Option<(u64, u64)>,
    known: Arc<BTreeSet<String>>,
    findings: SimilarityIndex,
    imported: SimilarityIndex,
}

impl BriefBuilder {
    pub fn brief(&mut self, hub: &Hub, task: &Task) -> Result<Brief> {
        let view = hub.view();
        match (task.role, &task.subject) {
            (Role::Gate, &Subject::Pair(one, other)) => {
                Ok(Brief::Comparison([hub.reproducer(one)?, hub.reproducer(other)?]))
            }
            (Role::Gate, &Subject::Finding(id)) => {
                let found_at = view.ledger.finding(id).map(|one| one.provenance.revision);
                Ok(Brief::Gate(GateBrief {
                    reproducer: hub.reproducer(id)?,
                    is_recheck: found_at.is_some_and(|revision| revision != Some(task.revision)),
                    earlier_failure: plan::last_failure(&view.ledger, &view.pin, id).cloned(),
                }))
            }
            (Role::Gate, _) => anyhow::bail!("the gate's subject is no finding"),
            _ if task.kind == Some(AgentKind::Engine) => {
                self.for_engine(hub, task).map(Brief::Engine)
            }
            _ => self.for_reasoner(hub, task).map(Brief::Prompt),
        }
    }

    fn for_engine(&mut self, hub: &Hub, task: &Task) -> Result<EngineBrief> {
        let view = hub.view();
        Ok(match task.role {
            Role::Recon => EngineBrief::Recon,
            Role::GapFill => EngineBrief::GapFill(Box::new(coverage(view, task))),
            _ if let Subject::Harness { written_in, .. } = task.subject => {
                self.catch_up(view);
                EngineBrief::Harness {
                    suite: handoff::harness(hub, written_in)?,
                    known: self.known.clone(),
                }
            }
            _ => {
                self.catch_up(view);
                let mut hypothesis = None;
                subject(view, task, None, &mut hypothesis)?;
                EngineBrief::Hunt {
                    hypothesis: hypothesis.map(Box::new),
                    known: self.known.clone(),
                    corpus: handoff::corpus(hub, task),
                }
            }
        })
    }

    fn for_reasoner(&mut self, hub: &Hub, task: &Task) -> Result<PromptBrief> {
        let view = hub.view();
        self.catch_up(view);
        let (mut brief, mut hypothesis) = (PromptBrief::default(), None);
        let mut related_outlines = None;
        let mut judged = None;
        if let Subject::Finding(id) = task.subject {
            brief.reproducer = Some(hub.reproducer(id)?);
            let standings = standings(view);
            let own = standings.get(&id).context("the finding is missing from the hub")?;
            // A validator sees possible duplicates of the finding, but not their states, which
            // would reveal other votes.
            if task.role == Role::Validate {
                // One cause can show in two files, so the findings in the most similar words count too.
                let words = similar::words_of(&own.finding.statement);
                let alike = self.findings.nearest(&words, 1 + ALIKE);
                let mut related = worth_showing(&standings);
                related.retain(|other| {
                    let is_alike = alike.iter().any(|(id, _)| *id == other.id);
                    other.id != id
                        && other.failed_at().is_some()
                        && (is_alike || may_share_cause(other, own))
                });
                brief.related = related.iter().map(|other| other.id).collect();
                related_outlines =
                    Some(related.iter().take(LONGEST_LIST).map(|one| outline(one)).collect());
            }
            judged = Some(own.clone());
        }
        brief.subject = subject(view, task, judged.as_ref(), &mut hypothesis)?;
        let statement = judged.as_ref().map(|one| &one.finding.statement).or(hypothesis.as_ref());
        let (words, most) = statement
            .map_or((BTreeSet::new(), LONGEST_LIST), |one| (similar::words_of(one), NEAREST));
        let imported = self.imported.nearest(&words, most);
        brief.related.extend(imported.iter().map(|(id, _)| id));
        let shown = |entries: Vec<&(Id, Value)>| -> Vec<Value> {
            entries.into_iter().map(|(_, entry)| entry.clone()).collect()
        };
        let findings =
            related_outlines.unwrap_or_else(|| shown(self.findings.nearest(&words, most)));
        brief.follow_up_depth = follow_up_depth(&view.ledger, task);
        let coverage =
            if task.role == Role::GapFill { coverage(view, task) } else { Coverage::default() };

        let node =
            view.campaign.node(&task.node).context("the task's node has left the campaign")?;
        let (handoffs, earlier) = handoff::gather(hub, node, task, &mut brief)?;
        let project = project_of(view, task);
        let mut setting = setting(view, &project)?;
        let shows = |variable| view.campaign.shows(node, variable);
        if node.for_each == Some(ForEach::Unreached) {
            let gaps =
                Coverage::of(&view.ledger, &view.plan(), &BTreeSet::from([AgentKind::Engine]))
                    .could_not_look;
            brief.subject.insert(
                "unreached".to_owned(),
                json!(Vec::from_iter(gaps.iter().take(LONGEST_LIST))),
            );
        }
        if shows("threat_model") && !node.provides(THREAT_MODEL) {
            setting.threat_model =
                handoff::threat_model(hub)?.map(|text| handoff::fenced(&text)).unwrap_or_default();
        }
        if shows("fixture") {
            setting.fixture = handoff::fixture(hub, &mut brief.handed_over)?;
        }
        if shows("notes") {
            setting.notes = handoff::notes(hub, task, &mut brief.handed_over)?;
        }
        if shows("example")
            && let Some(id) = self.nearest_reproduced(view, &words, task)
        {
            setting.example = handoff::example(hub, id, &mut brief.handed_over)?;
        }
        if shows("not_run") {
            setting.not_run = lines_not_run(view, task);
        }
        if shows("drafts") {
            brief.drafts = drafts::of(node, hypothesis.as_ref(), &setting);
            setting.drafts = drafts::listed(&brief.drafts);
        }
        let context = PromptContext {
            attempt: task.attempt,
            handoffs,
            subject: serde_json::to_string_pretty(&brief.subject)?,
            findings: serde_json::to_string_pretty(&findings)?,
            known: serde_json::to_string_pretty(&shown(imported))?,
            coverage: serde_json::to_string_pretty(&coverage_outline(&coverage, &view.pin.areas))?,
            ..setting
        };
        brief.prompt =
            view.campaign.render_prompt(node, &context)? + &earlier + &deliverables(node);
        brief.required_artifacts = node.required_artifacts.clone();
        Ok(brief)
    }

    /// The finding nearest to `words`, other than the task's subject, whose reproducer has passed the gate here.
    fn nearest_reproduced(&self, view: &View, words: &BTreeSet<String>, task: &Task) -> Option<Id> {
        let has_passed = |id: &Id| {
            let mut gates =
                view.ledger.findings.get(id).into_iter().flat_map(|one| one.gates.values());
            gates.any(|gate| {
                gate.report.verdict == Verdict::Reproduced
                    && gate.provenance.revision == Some(task.revision)
            })
        };
        let nearest = self.findings.nearest(words, NEAREST).into_iter().map(|(id, _)| *id);
        nearest.filter(|id| task.subject != Subject::Finding(*id)).find(has_passed)
    }

    /// The prompt of a node that has no task yet.
    pub fn blank(view: &View, node: &Node) -> Result<String> {
        let later = || "(filled in when there is a task)".to_owned();
        let context = PromptContext {
            subject: later(),
            findings: later(),
            known: later(),
            coverage: later(),
            handoffs: view
                .campaign
                .handoffs(node)
                .into_keys()
                .map(|name| (name.to_owned(), later()))
                .collect(),
            ..setting(view, &view.pin.project_ids()[0])?
        };
        Ok(view.campaign.render_prompt(node, &context)? + &deliverables(node))
    }

    fn catch_up(&mut self, view: &View) {
        let as_of = Some((view.ledger.changes.invalidations, view.ledger.changes.findings));
        if self.as_of != as_of {
            let standings = standings(view);
            // Under `--diff` no bug counts as known, since the change may make new inputs fail at
            // an old bug's location.
            let passed =
                standings.values().filter(|one| one.passed_gate() && view.pin.change.is_none());
            let known = passed.flat_map(|one| {
                [one.failure().and_then(Failure::known_key), Some(one.finding.statement.key())]
            });
            // A later pass may start before the gate has judged what the last one found.
            let waiting = standings.values().filter(|one| one.state == plan::State::Candidate);
            let waiting = waiting.map(|one| &one.finding.statement).flat_map(|statement| {
                // The gate has confirmed growth before it is handed in.
                let is_confirmed = statement.class.as_deref() == Some(fuzz::growth::CLASS);
                [Some(statement.claim_key()), is_confirmed.then(|| statement.key())]
            });
            let known = known.chain(waiting).flatten().collect();
            *self = Self { as_of, known: Arc::new(known), ..Self::default() };
            for one in worth_showing(&standings) {
                self.findings.add(one.id, similar::words_of(&one.finding.statement), hint(one));
            }
            for (id, record) in view.ledger.known_in_force() {
                let Known { title, detail, location, dedup, .. } = &record.entry;
                let words = similar::words(
                    location.as_ref(),
                    &[title, detail, dedup.as_deref().unwrap_or_default()],
                );
                self.imported.add(*id, words, known_outline(*id, &record.entry));
            }
        }
    }
}

fn coverage(view: &View, task: &Task) -> Coverage {
    Coverage::of(&view.ledger, &view.plan(), &BTreeSet::from_iter(task.kind))
}

/// The lines of a task's area or package that no search has run. It is empty if none has been measured.
fn lines_not_run(view: &View, task: &Task) -> String {
    if view.ledger.all_results().all(|result| result.role != Role::Hunt) {
        return String::new();
    }
    let is_subject = |area: &&Area| match &task.subject {
        Subject::Area(name) => [&area.name, &area.package].contains(&name),
        _ => true,
    };
    let areas = Vec::from_iter(view.pin.areas.iter().filter(is_subject));
    let coverage = Coverage::of(&view.ledger, &view.plan(), &BTreeSet::from(AgentKind::ALL));
    outlines::lines_not_run(&coverage.lines, |file| areas.iter().any(|area| area.has(file)))
}

/// The project that a task is about. If its subject does not say, that is the first.
pub fn project_of(view: &View, task: &Task) -> ProjectId {
    let mut all = view.pin.project_ids();
    let of_statement = |statement: &Statement| match &statement.harness {
        Some(harness) => harness.project.clone(),
        None => lang::owner(&all, statement.file()?).cloned(),
    };
    let own = match &task.subject {
        Subject::Area(name) | Subject::Harness { package: name, .. } => {
            let mut areas = view.pin.areas.iter();
            areas
                .find(|area| [&area.name, &area.package].contains(&name))
                .and_then(|area| area.project.clone())
        }
        Subject::Hypothesis(key) => task.kind.and_then(|kind| {
            of_statement(&view.ledger.hypotheses_with_key(kind, key).first()?.1.statement)
        }),
        Subject::Finding(id) => {
            view.ledger.finding(*id).and_then(|one| of_statement(&one.statement))
        }
        _ => None,
    };
    own.unwrap_or_else(|| all.swap_remove(0))
}

/// Returns the part of the prompt context that is the same for every task on a project.
fn setting(view: &View, project: &ProjectId) -> Result<PromptContext> {
    let name = |one: &Package| format!("{} {}", one.name, one.version).trim().to_owned();
    let packages: Vec<String> = view.pin.packages.iter().map(name).collect();
    let mut language =
        lang::build_system(project.toolchain).prompt_words(&view.campaign.settings.target);
    if !project.folder.is_empty() {
        language
            .settings
            .insert_str(0, &format!("project = {}\n", toml::Value::from(project.folder.as_str())));
    }
    let others = view.pin.projects.iter().filter(|other| other.id() != *project);
    let others = Vec::from_iter(
        others.map(|other| json!({"toolchain": other.toolchain, "project": other.folder})),
    );
    if !others.is_empty() {
        language.entry += &format!(
            " A reproducer for another project of this repository names that one instead: {}.",
            json!(others)
        );
    }
    Ok(PromptContext {
        target: text::one_line(&packages.join(", "), 300),
        toolchain: project.toolchain.to_string(),
        language,
        recipe: serde_json::to_string(&view.campaign.settings.target)?,
        diff_scope: view.pin.change.as_deref().map(diff_scope).unwrap_or_default(),
        ..PromptContext::default()
    })
}

fn deliverables(node: &Node) -> String {
    let paths = node.required_artifacts.iter().map(|path| format!("- `$STAKEOUT_OUT/{path}`\n"));
    match paths.collect::<String>() {
        paths if paths.is_empty() => paths,
        paths => format!(
            "\n## Required files\n\nYour task is not done without these, on which later tasks build:\n\n{paths}"
        ),
    }
}

fn diff_scope(change: &Change) -> String {
    let reach: BTreeMap<_, _> = change.reach.iter().take(LONGEST_LIST).collect();
    let patch: String = change.patch.lines().map(|line| format!("    {line}\n")).collect();
    format!(
        "\n\nThis audit is confined to one change: to what it edited, and to the code that uses that. By file, those are \
         the lines {}. Look for what the change may have broken. The change:\n\n{}",
        json!(reach),
        patch.trim_end()
    )
}

fn standings(view: &View) -> BTreeMap<Id, Standing<'_>> {
    plan::standings(&view.ledger, &view.pin, view.campaign.settings.triage)
}

fn worth_showing<'a, 'b>(standings: &'a BTreeMap<Id, Standing<'b>>) -> Vec<&'a Standing<'b>> {
    let mut shown: Vec<_> = standings
        .values()
        .filter(|one| one.duplicate_of.is_none() || one.state == State::Regressed)
        .collect();
    shown.sort_by_key(|one| one.state);
    shown
}

fn subject(
    view: &View,
    task: &Task,
    judged: Option<&Standing>,
    hypothesis: &mut Option<Statement>,
) -> Result<Map<String, Value>> {
    let (fields, more) = match &task.subject {
        Subject::Target => (json!({"packages": view.pin.packages}), json!({})),
        Subject::Area(name) => {
            let area = view.pin.areas.iter().find(|area| area.name == *name);
            let area = area.filter(|_| task.kind == Some(AgentKind::Reasoner));
            let name = area.map_or(name, |area| &area.package);
            (json!(view.pin.packages.iter().find(|package| package.name == *name)), json!(area))
        }
        Subject::Round(id) | Subject::Pair(id, _) => (json!({"id": id}), json!({})),
        Subject::Harness { package, .. } => (json!({"package": package}), json!({})),
        Subject::Advisory(id) => {
            let known =
                view.ledger.known.get(id).context("the advisory is missing from the hub")?;
            let detail = text::clip(&known.entry.detail, LONGEST_ADVISORY);
            (json!(Known { detail, ..known.entry.clone() }), json!({"id": id}))
        }
        Subject::Fix(commit) => {
            (json!(view.pin.past_fixes.iter().find(|fix| fix.commit == *commit)), json!({}))
        }
        Subject::Hypothesis(key) => {
            let shared =
                view.ledger.hypotheses_with_key(task.kind.context("a hunt has a kind")?, key);
            let ((id, first), others) =
                shared.split_first().context("the hypothesis is missing from the hub")?;
            *hypothesis = Some(first.statement.clone());
            let mut more = json!({"id": id});
            let reworded = others
                .iter()
                .map(|(_, other)| &other.statement)
                .filter(|other| **other != first.statement);
            if let others @ [_, ..] = &reworded.take(5).collect::<Vec<_>>()[..] {
                more["also_stated_as"] = json!(others);
            }
            (json!(first.statement), more)
        }
        Subject::Finding(id) => {
            let standing = judged.context("the finding is missing from the hub")?;
            let gate = standing.gate.map(|gate| &gate.report);
            (
                json!(standing.finding.statement),
                json!({"id": id, "gate": gate, "reproducer": "$STAKEOUT_OUT/../task/reproducer"}),
            )
        }
    };
    Ok([fields, more].iter().filter_map(Value::as_object).flat_map(Map::clone).collect())
}

fn follow_up_depth(ledger: &Ledger, hunt: &Task) -> usize {
    let proposer = |task: &Task| {
        let Subject::Hypothesis(key) = &task.subject else { return None };
        let proposer = ledger.hypotheses_with_key(task.kind?, key).first()?.1.provenance.task?;
        ledger
            .attempts_at(proposer)
            .into_iter()
            .map(|(_, attempt)| attempt.task)
            .find(|task| task.role == Role::Hunt)
    };
    std::iter::successors(Some(hunt.clone()), proposer).skip(1).take(LONGEST_LIST).count()
}

fn may_share_cause(one: &Standing, other: &Standing) -> bool {
    one.finding.statement.key() == other.finding.statement.key()
        || one.files().any(|file| other.files().any(|theirs| theirs == file))
        || [one, other].iter().any(|unplaced| unplaced.files().next().is_none())
}
