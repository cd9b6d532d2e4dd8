//! How far the audit has come, who is working, and what is left.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;

use super::WIDTH;
use super::finding::{count_by_state, counts_text};
use crate::base::text::{self, one_line};
use crate::hub::View;
use crate::plan::{Plan, Progress, State};
use crate::record::{AgentKind, Claim, Id, Ledger, Outcome, Role, Subject, Task};
use crate::worker::is_stale;

#[derive(Serialize)]
pub struct Status {
    pub target: String,
    pub revision: Id,
    pub tasks: TaskCounts,
    pub findings: BTreeMap<State, usize>,
    /// Those that hold a live claim.
    pub workers: Vec<WorkerView>,
    pub spent: Spent,
    /// The open and failed tasks, and those that wait for a kind of agent that has not joined.
    pub left: Vec<Left>,
    /// Why each unreadable file in the hub was passed over.
    pub damaged: BTreeMap<String, String>,
    /// The kinds of agent that take part.
    #[serde(skip)]
    pub kinds: BTreeSet<AgentKind>,
}

#[derive(Default, Serialize)]
pub struct TaskCounts {
    pub open: usize,
    pub claimed: usize,
    pub done: usize,
    pub failed: usize,
    /// The failed tasks that another try could change.
    #[serde(skip)]
    pub retriable: usize,
}

#[derive(Serialize)]
pub struct WorkerView {
    pub worker: String,
    pub host: String,
    pub claims: Vec<Claim>,
}

#[derive(Default, Serialize)]
pub struct Spent {
    /// The sum of the costs that are known.
    pub usd: f64,
    pub attempts_of_unknown_cost: usize,
    pub seconds: f64,
}

#[derive(Serialize)]
pub struct Left {
    pub role: Role,
    pub tasks: usize,
    pub why: String,
}

impl Status {
    /// `dead` names workers that are known to have died. `running` is the kind of agent that the caller runs.
    pub fn new(
        view: &View,
        plan: &Plan,
        dead: &BTreeSet<String>,
        running: Option<AgentKind>,
    ) -> Self {
        let ledger = &view.ledger;
        let now = Timestamp::now();
        let live: Vec<&Claim> =
            ledger.claims.values().filter(|claim| !is_stale(claim, dead, now)).collect();
        let mut workers: BTreeMap<&str, WorkerView> = BTreeMap::new();
        for claim in &live {
            let new = || WorkerView {
                worker: claim.worker.clone(),
                host: claim.host.clone(),
                claims: Vec::new(),
            };
            workers.entry(&claim.worker).or_insert_with(new).claims.push((*claim).clone());
        }
        let done = ledger
            .attempts
            .keys()
            .filter(|task| Progress::of(ledger, **task) == Progress::Done)
            .count();
        let mut status = Self {
            target: view.pin.source.clone(),
            revision: view.pin.revision,
            tasks: TaskCounts { claimed: live.len(), done, ..TaskCounts::default() },
            findings: count_by_state(plan.findings.values()),
            workers: workers.into_values().collect(),
            spent: spent(ledger),
            left: Vec::new(),
            damaged: ledger.damaged.clone(),
            kinds: kinds_taking_part(view, running),
        };
        let mut left: BTreeMap<(Role, String), usize> = BTreeMap::new();
        for task in
            plan.tasks.iter().filter(|task| !live.iter().any(|claim| claim.task.id == task.id))
        {
            if let Some(why) = status.count(ledger, task, running) {
                *left.entry((task.role, why)).or_default() += 1;
            }
        }
        let has_seat = |id: Id| {
            plan.tasks.iter().any(|task| {
                task.role == Role::Validate
                    && task.subject == Subject::Finding(id)
                    && Progress::of(ledger, task.id) != Progress::Done
            })
        };
        let has_panel = view.campaign.nodes.iter().any(|node| node.role == Role::Validate);
        for finding in plan
            .findings
            .values()
            .filter(|one| has_panel && one.state == State::Reproduced && !has_seat(one.id))
        {
            let why =
                format!("the panel on {} handed in too few votes to decide", finding.id.short());
            left.insert((Role::Validate, why), 0);
        }
        status.left =
            left.into_iter().map(|((role, why), tasks)| Left { role, tasks, why }).collect();
        status
    }

    /// Counts a task that has no live claim, and says why it is left, if it is.
    fn count(
        &mut self,
        ledger: &Ledger,
        task: &Task,
        running: Option<AgentKind>,
    ) -> Option<String> {
        let takes_part = task.kind.is_none_or(|kind| self.kinds.contains(&kind));
        let setback = || {
            Progress::last_setback(ledger, task.id)
                .map_or("a record of it is damaged", |last| &last.detail)
        };
        let why = match Progress::of(ledger, task.id) {
            Progress::Done => return None,
            Progress::Failed => {
                self.tasks.failed += 1;
                let is_beyond_agent = Progress::setbacks(ledger, task.id)
                    .any(|(_, one)| one.outcome == Outcome::Unable);
                self.tasks.retriable += usize::from(!is_beyond_agent);
                return Some(format!("failed: {}", setback()));
            }
            _ if !takes_part && task.role != Role::Validate => return None,
            Progress::Blocked => format!("blocked: {}", setback()),
            Progress::Claimed => "its worker is gone; the next one takes it over".to_owned(),
            Progress::Open => match task
                .kind
                .filter(|kind| !takes_part || running.is_some_and(|own| own != *kind))
            {
                Some(AgentKind::Reasoner) => {
                    "waiting for a reasoning agent (--agent-cmd)".to_owned()
                }
                Some(AgentKind::Engine) => "waiting for the fuzz agent (--agent fuzz)".to_owned(),
                None => "open".to_owned(),
            },
        };
        self.tasks.open += usize::from(takes_part);
        Some(why)
    }

    pub fn tasks_text(&self) -> String {
        let TaskCounts { open, claimed, done, failed, .. } = self.tasks;
        format!("{done} done, {claimed} claimed, {open} open, {failed} failed")
    }

    pub fn findings_text(&self) -> String {
        Some(counts_text(&self.findings))
            .filter(|text| !text.is_empty())
            .unwrap_or("none".to_owned())
    }

    pub fn left_text(&self) -> String {
        let line = |left: &Left| {
            let tasks = format!(" ({})", text::count(left.tasks, "task", "tasks"));
            let tasks = if left.tasks > 0 { &tasks } else { "" };
            format!("  {}{tasks}: {}\n", left.role, one_line(&left.why, 2 * WIDTH))
        };
        let more =
            (self.left.len() > 10).then(|| "  and more; see `stakeout status --json`\n".to_owned());
        self.left.iter().take(10).map(line).chain(more).collect()
    }

    pub fn text(&self) -> String {
        let mut text = format!(
            "Target    {} (revision {})\n",
            one_line(&self.target, WIDTH),
            self.revision.short()
        );
        text += &format!("Tasks     {}\nFindings  {}\n", self.tasks_text(), self.findings_text());
        let time = text::show_duration(
            Duration::try_from_secs_f64(self.spent.seconds).unwrap_or_default(),
        );
        let cost = match self.spent.attempts_of_unknown_cost {
            0 => format!("${:.2}", self.spent.usd),
            unknown => {
                format!("an unknown cost for {}", text::count(unknown, "attempt", "attempts"))
            }
        };
        text += &format!("Spent     {time} of task time, and {cost}\n");
        text += &format!("Workers   {} at work\n", self.workers.len());
        for claim in self.workers.iter().flat_map(|worker| &worker.claims) {
            let task = &claim.task;
            text += &format!(
                "  {}\n",
                one_line(
                    &format!(
                        "{}: {} {} {}",
                        claim.worker,
                        task.role,
                        task.id.short(),
                        task.subject
                    ),
                    WIDTH
                )
            );
        }
        if !self.left.is_empty() {
            text += &format!("Left\n{}", self.left_text());
        }
        text
    }
}

fn kinds_taking_part(view: &View, running: Option<AgentKind>) -> BTreeSet<AgentKind> {
    let ledger = &view.ledger;
    let tasks = ledger
        .claims
        .values()
        .map(|claim| &claim.task)
        .chain(ledger.all_attempts().map(|(_, one)| &one.task));
    let mut kinds: BTreeSet<AgentKind> =
        tasks.filter_map(|task| task.kind).chain(running).collect();
    kinds.extend(ledger.keys.keys().map(|(kind, _)| kind));
    if kinds.is_empty() {
        let is_fuzz = view.campaign.settings.backend.default.eq_ignore_ascii_case("fuzz");
        kinds.insert(if is_fuzz { AgentKind::Engine } else { AgentKind::Reasoner });
    }
    kinds
}

fn spent(ledger: &Ledger) -> Spent {
    let mut spent = Spent::default();
    for (_, attempt) in ledger.all_attempts() {
        spent.seconds += attempt.seconds;
        spent.usd += attempt.cost_usd.unwrap_or_default();
        let is_free = attempt.task.kind != Some(AgentKind::Reasoner);
        spent.attempts_of_unknown_cost += usize::from(attempt.cost_usd.is_none() && !is_free);
    }
    spent.seconds = (spent.seconds * 1000.0).round() / 1000.0;
    spent
}
