//! Which tasks a worker takes and with which agent, going by how its earlier ones ended.

use std::time::Duration;

use super::backoff::{BackoffChange, Backoffs, Readiness};
use super::picker::Eligibility;
use super::{Options, WorkerEvent};
use crate::agent::Agent;
use crate::base::text;
use crate::record::{Attempt, Outcome, Role, Task};

/// After this many blocked tasks of one role, the machine is clearly at fault, and no more of them are taken.
const MOST_BLOCKED: usize = 3;

pub struct TaskFilter<'a> {
    options: &'a Options,
    backoffs: Backoffs,
    /// Tasks that this machine could not run, each with its agent. Another machine may be able to.
    blocked: Vec<(Task, Option<String>)>,
}

impl<'a> TaskFilter<'a> {
    pub fn new(options: &'a Options) -> Self {
        Self { options, backoffs: Backoffs::default(), blocked: Vec::new() }
    }

    pub fn any_parked(&self) -> bool {
        self.backoffs.any_parked()
    }

    pub fn eligibility(&self, task: &Task, is_overtime: bool, now: Duration) -> Eligibility<'a> {
        if !self.options.has_role(task.role) {
            return Eligibility::Never;
        }
        if task.role == Role::Gate {
            return if self.is_blocked(task, None) {
                Eligibility::Never
            } else {
                Eligibility::Now(None, None)
            };
        }
        let mut eligibility = Eligibility::Never;
        for member in self.options.agent_set.able_to(task) {
            match self.backoffs.readiness(&member.name, !self.options.until_idle, now) {
                _ if is_overtime || self.is_blocked(task, Some(&member.name)) => {}
                Readiness::Ready => {
                    return Eligibility::Now(Some(&member.name), member.model.as_deref());
                }
                Readiness::BackingOff => eligibility = Eligibility::Later,
                Readiness::Parked => {}
            }
        }
        eligibility
    }

    fn is_blocked(&self, task: &Task, agent: Option<&String>) -> bool {
        let alike = self
            .blocked
            .iter()
            .filter(|(other, by)| other.role == task.role && by.as_ref() == agent);
        alike.clone().count() >= MOST_BLOCKED
            || alike.into_iter().any(|(other, _)| other.id == task.id)
    }

    pub fn note(&mut self, attempt: &Attempt, now: Duration) {
        let name = &attempt.provenance.agent;
        if attempt.outcome == Outcome::Blocked {
            self.blocked.push((attempt.task.clone(), name.clone()));
        }
        let Some(member) = name.as_ref().and_then(|name| self.options.agent_set.named(name)) else {
            return;
        };
        let (name, Agent::Model(agent)) = (&member.name, &member.agent) else { return };
        let (outcome, detail) = (attempt.outcome, text::one_line(&attempt.detail, 500));
        let change = self.backoffs.note(name, outcome, agent.profile.patience(), now);
        let agent = name.clone();
        (self.options.on_event)(match change {
            Some(BackoffChange::Parked) => WorkerEvent::Parked { agent, outcome, detail },
            Some(BackoffChange::Started(pause)) => {
                WorkerEvent::BackingOff { agent, outcome, pause }
            }
            Some(BackoffChange::Ended) => WorkerEvent::Resumed { agent },
            None => return,
        });
    }
}
