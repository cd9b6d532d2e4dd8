//! A run's progress: live on a terminal, plain lines in a pipe. It comes from the hub and the workers' events.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use anyhow::Result;
use gix::ObjectId;
use indicatif::{ProgressBar, ProgressStyle};
use jiff::Timestamp;

use super::console;
use crate::base::text::{one_line, printable, show_duration};
use crate::hub::Hub;
use crate::plan;
use crate::record::{AgentKind, EventKind, Id, Outcome};
use crate::report::{Status, order_text};
use crate::worker::WorkerEvent;

const MOST_CLAIMS_SHOWN: usize = 8;
const LINE_WIDTH: usize = 200;
const REPEAT_WINDOW: Duration = Duration::from_mins(1);

pub struct Progress {
    /// The live panel, which is hidden unless standard error is a terminal.
    live: ProgressBar,
    kind: AgentKind,
    started: Instant,
    limit: Option<Duration>,
    shown_up_to: ObjectId,
    announced: BTreeSet<Id>,
    /// The causes of failed tasks that have been shown.
    causes: BTreeSet<(EventKind, String)>,
    /// When each of the workers' messages was last shown.
    relayed: BTreeMap<String, Instant>,
    /// Each parked agent, and why it was parked.
    parked: BTreeSet<(String, Outcome)>,
    /// When to refresh next.
    /// A large hub is refreshed less often, so that watching takes little time from the workers.
    next_look: Instant,
    status: Status,
}

impl Progress {
    pub fn new(hub: &Hub, kind: AgentKind, limit: Option<Duration>) -> Self {
        let plan = hub.view().plan();
        let style =
            ProgressStyle::with_template("{spinner} {msg}").expect("the template is a constant");
        Self {
            live: ProgressBar::new_spinner().with_style(style),
            kind,
            started: Instant::now(),
            limit,
            shown_up_to: hub.tip(),
            announced: plan
                .findings
                .values()
                .filter(|one| one.state.counts())
                .map(|one| one.id)
                .collect(),
            causes: BTreeSet::new(),
            relayed: BTreeMap::new(),
            parked: BTreeSet::new(),
            next_look: Instant::now(),
            status: Status::now(hub, &plan, Some(kind)),
        }
    }

    pub fn say(&self, message: &str) {
        let line = format!("{:>6}  {message}", format!("{}s", self.started.elapsed().as_secs()));
        if self.live.is_hidden() {
            console::say(&line)
        } else {
            self.live.println(printable(&line))
        }
    }

    /// Switches to plain lines.
    /// The terminal's echo of Ctrl-C has moved the cursor, so the panel cannot be redrawn.
    pub fn freeze(&mut self) {
        if !self.live.is_hidden() {
            self.live.set_draw_target(indicatif::ProgressDrawTarget::hidden());
            console::say("");
        }
    }

    /// Shows a worker's message, unless the same message was shown recently.
    pub fn relay(&mut self, message: String) {
        if self.relayed.get(&message).is_none_or(|at| at.elapsed() > REPEAT_WINDOW) {
            self.say(&message);
            self.relayed.insert(message, Instant::now());
        }
    }

    pub fn show_event(&mut self, event: WorkerEvent) {
        // The detail is not compared, since a provider's message may include a request id.
        let is_repeat = matches!(&event, WorkerEvent::Parked { agent, outcome, .. }
            if !self.parked.insert((agent.clone(), *outcome)));
        if !is_repeat {
            self.relay(event.to_string());
        }
    }

    pub fn is_parked_with_work_left(&self) -> bool {
        !self.parked.is_empty() && self.status.tasks.open + self.status.tasks.retriable > 0
    }

    pub fn update(&mut self, hub: &mut Hub) -> Result<()> {
        let now = Instant::now();
        if now >= self.next_look && hub.refresh()? {
            self.report_new_events(hub)?;
            self.next_look = now + 10 * now.elapsed();
        }
        self.live.set_message(self.panel());
        self.live.tick();
        Ok(())
    }

    pub fn finish(&mut self, hub: &mut Hub) -> Result<()> {
        self.next_look = Instant::now();
        self.update(hub)?;
        self.live.finish_and_clear();
        Ok(())
    }

    fn report_new_events(&mut self, hub: &Hub) -> Result<()> {
        // After a rewind the whole history would look new, so none of it is shown.
        let news =
            if hub.check_not_rewound().is_ok() { hub.news(self.shown_up_to)? } else { Vec::new() };
        for entry in news {
            let event = entry.event;
            let is_trouble =
                matches!(event.kind, EventKind::Fail | EventKind::TakeOver | EventKind::Late);
            let is_routine = matches!(
                event.kind,
                EventKind::Finish | EventKind::CloseRound | EventKind::Release
            );
            let is_steering = matches!(
                event.kind,
                EventKind::Pause
                    | EventKind::Resume
                    | EventKind::Stop
                    | EventKind::Budget
                    | EventKind::Merge
                    | EventKind::Retarget
            );
            let (ledger, task) = (&hub.view().ledger, event.task.filter(|_| is_trouble));
            let is_new_trouble = task.is_some_and(|(_, task)| {
                let outcome = plan::Progress::last_failure(ledger, task).map(|last| last.outcome);
                // The worker reports these itself, as it parks the agent.
                let parks = matches!(outcome, Some(Outcome::NotLoggedIn | Outcome::OutOfQuota));
                // One cause often fails many tasks, each several times.
                !parks && self.causes.insert((event.kind, plan::Progress::obstacle(ledger, task)))
            });
            if is_new_trouble || is_steering || (is_routine && self.live.is_hidden()) {
                self.say(&one_line(
                    format!("{}: {}", event.heading(), event.about).trim_end_matches(": "),
                    2 * LINE_WIDTH,
                ));
            }
        }
        self.shown_up_to = hub.tip();

        let plan = hub.view().plan();
        for finding in plan.findings.values().filter(|one| one.state.counts()) {
            if self.announced.insert(finding.id) {
                let seen = finding.gate.map_or("", |gate| &gate.report.detail);
                self.say(&one_line(
                    &format!("reproduced {}: {seen}", finding.id.short()),
                    LINE_WIDTH,
                ));
            }
        }
        self.status = Status::now(hub, &plan, Some(self.kind));
        Ok(())
    }

    fn panel(&self) -> String {
        let elapsed = show_duration(Duration::from_secs(self.started.elapsed().as_secs().max(1)));
        let limit =
            self.limit.map(|limit| format!(" of {}", show_duration(limit))).unwrap_or_default();
        let mut lines = vec![
            format!("{elapsed}{limit}  tasks: {}", self.status.tasks_text()),
            format!("  findings: {}", self.status.findings_text()),
        ];
        if !self.status.spent.total.is_nothing() {
            lines.push(format!("  spent: {}", self.status.spent.total.dollars_text()));
        }
        lines
            .extend(self.status.budget.iter().map(|budget| format!("  budget: {}", budget.text())));
        lines.extend(self.status.order.iter().map(|order| format!("  {}", order_text(order))));
        let claims: Vec<_> = self.status.workers.iter().flat_map(|worker| &worker.claims).collect();
        for claim in claims.iter().take(MOST_CLAIMS_SHOWN) {
            let seconds = Timestamp::now().duration_since(claim.claimed_at).as_secs().max(0);
            lines.push(format!(
                "  {seconds:>4}s {:<8} {}",
                claim.task.role,
                one_line(&claim.task.subject.to_string(), 62)
            ));
        }
        if claims.len() > MOST_CLAIMS_SHOWN {
            lines.push(format!("  and {} more", claims.len() - MOST_CLAIMS_SHOWN));
        }
        lines.join("\n")
    }
}
