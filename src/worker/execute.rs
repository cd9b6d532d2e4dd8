//! Runs one claimed task and turns whatever happened into records.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use jiff::Timestamp;

use super::Crew;
use super::delivery::{self, Judgment};
use crate::agent::check::Checker;
use crate::agent::{Before, Bench, Brief, Desks, Work};
use crate::base::cache;
use crate::base::cancel::Cancel;
use crate::campaign::{Campaign, Recipe};
use crate::gate::{Case, Revision};
use crate::hub::Hub;
use crate::hub::lease::Delivery;
use crate::record::{
    AgentKind, Change, Claim, Id, Outcome, Pin, Provenance, Reason, Reproducer, Role, Verdict,
};
use crate::sandbox::Sandbox;
use crate::toolchain::{self, Project};
use crate::{gate, target};

pub struct Assignment {
    pub claim: Claim,
    pub pin: Arc<Pin>,
    pub pin_id: Id,
    pub campaign: Arc<Campaign>,
    pub brief: Result<Brief>,
    pub cancel: Cancel,
}

pub struct Executor {
    hub: PathBuf,
    hub_id: String,
    sandbox: Sandbox,
    crew: Crew,
    desks: Desks,
    checker: Checker,
    deadline: Option<Instant>,
    worker: Provenance,
    /// The target as it was last opened, since opening it starts the compiler to ask its version.
    project: Mutex<Option<Opened>>,
}

struct Opened {
    pin: Id,
    recipe: Recipe,
    project: Arc<dyn Project>,
}

/// The pinned target, from nothing but the hub.
pub fn open_project(
    hub: &Path,
    pin: &Pin,
    recipe: &Recipe,
    cancel: &Cancel,
) -> Result<Arc<dyn Project>> {
    toolchain::open(pin, &target::from_hub(hub, pin.revision, cancel)?, recipe, cancel)
}

impl Executor {
    pub fn new(
        hub: &Hub,
        sandbox: &Sandbox,
        crew: &Crew,
        deadline: Option<Instant>,
        worker: Provenance,
    ) -> Self {
        Self {
            hub: hub.path().to_owned(),
            hub_id: hub.id().to_owned(),
            sandbox: sandbox.clone(),
            crew: crew.clone(),
            desks: Desks::default(),
            checker: Checker::default(),
            deadline,
            worker,
            project: Mutex::default(),
        }
    }

    /// Lets the cache prune what earlier pins needed. No task may be running.
    pub fn move_on_to(&self, pin: Id) {
        let mut last = self.project.lock().unwrap_or_else(PoisonError::into_inner);
        if last.take_if(|opened| opened.pin != pin).is_some() {
            cache::release_all();
        }
    }

    /// `None` if the task was cancelled, and its claim is to be released.
    pub fn execute(&self, assignment: Assignment) -> Option<Delivery> {
        let Assignment { claim, pin, pin_id, campaign, brief, cancel } = assignment;
        let started = Instant::now();
        let sandbox = self.sandbox.cancelled_by(&cancel);
        let mut provenance = Provenance {
            revision: Some(claim.task.revision),
            task: Some(claim.task.id),
            agent: claim.agent.clone(),
            pin: Some(pin_id),
            sandbox: Some(sandbox.kind().to_string()),
            ..self.worker.clone()
        };
        let run = AssertUnwindSafe(|| {
            let project = self.project(pin_id, &pin, &campaign.settings.target, &cancel);
            provenance.toolchain =
                project.as_ref().map(|project| project.versions()).unwrap_or_default();
            let before = pin.change.as_deref().map(|change| {
                (change, || {
                    open_project(&self.hub, &change.base, &campaign.settings.target, &cancel)
                })
            });
            if claim.task.role == Role::Gate {
                return judge(&brief?, &sandbox, project, before);
            }
            let before = before.filter(|_| claim.task.kind == Some(AgentKind::Engine));
            let base = before.map(|(change, open)| anyhow::Ok((change, open()?))).transpose()?;
            let before = base.as_ref().map(|(change, base)| Before { change, project: &**base });
            Ok((self.attempt(&claim, project, before, &brief?, &sandbox, &mut provenance)?, None))
        });
        let (work, gate) = match catch_unwind(run)
            .unwrap_or_else(|_| Err(anyhow!("stakeout panicked; please report this")))
        {
            Ok(ended) => ended,
            // An agent that has started accounts for itself.
            Err(error) => {
                let Work { outcome, detail, .. } = Work::of_error(&error);
                (Work::free(outcome, detail), None)
            }
        };
        if let Some(served) =
            work.model.clone().filter(|served| Some(served) != provenance.model.as_ref())
        {
            provenance.model_alias = provenance.model.replace(served);
        }
        provenance.at = Timestamp::now();
        // A Ctrl-C also kills the user's own tools, and that is no failure of the task.
        let is_cut_off = cancel.is_cancelled() && work.outcome != Outcome::Done;
        let delivery = delivery::into_records(
            &claim,
            work,
            gate,
            started.elapsed(),
            &self.hub_id,
            &provenance,
        );
        if is_cut_off { delivery::interrupted(delivery) } else { Some(delivery) }
    }

    fn attempt(
        &self,
        claim: &Claim,
        project: Result<Arc<dyn Project>>,
        before: Option<Before>,
        brief: &Brief,
        sandbox: &Sandbox,
        provenance: &mut Provenance,
    ) -> Result<Work> {
        let seed = fastrand::u32(1..);
        let member = claim.agent.as_ref().and_then(|name| self.crew.named(name));
        let member = member.context("the claim names no agent of this worker")?;
        match member.agent.kind() {
            AgentKind::Engine => provenance.seed = Some(seed),
            AgentKind::Reasoner => {
                (provenance.prompt, provenance.model) =
                    (Some(Id::of(&brief.prompt)), member.model.clone())
            }
        }
        let checkout = target::from_hub(&self.hub, claim.task.revision, sandbox.cancel())?;
        let bench = Bench {
            sandbox,
            checkout: &checkout,
            before,
            desks: &self.desks,
            checker: &self.checker,
            time: Duration::from_secs(claim.reserved.seconds),
            allowance: claim.reserved,
            deadline: self.deadline,
            seed,
        };
        let mut work = member.agent.work(&claim.task, brief, &bench, project)?;
        delivery::tidy(&mut work, &brief.related, brief.follow_up_depth);
        Ok(work)
    }

    fn project(
        &self,
        pin_id: Id,
        pin: &Pin,
        recipe: &Recipe,
        cancel: &Cancel,
    ) -> Result<Arc<dyn Project>> {
        let mut last = self.project.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(opened) =
            last.as_ref().filter(|opened| (opened.pin, &opened.recipe) == (pin_id, recipe))
        {
            return Ok(opened.project.clone());
        }
        let project = open_project(&self.hub, pin, recipe, cancel)?;
        *last = Some(Opened { pin: pin_id, recipe: recipe.clone(), project: project.clone() });
        Ok(project)
    }
}

/// `before` is the change that the audit is confined to, and opens the code before it.
fn judge(
    brief: &Brief,
    sandbox: &Sandbox,
    project: Result<Arc<dyn Project>>,
    before: Option<(&Change, impl FnOnce() -> Result<Arc<dyn Project>>)>,
) -> Result<(Work, Option<Judgment>)> {
    let files = brief.reproducer.clone().context("the gate's subject is no finding")?;
    let reproducer = &Reproducer::parse(files, "repro")?;
    let done = Work::ended(Outcome::Done, "");
    if let Some(files) = brief.other_reproducer.clone() {
        let one = Case { sandbox, project: &*project?, reproducer };
        let comparison =
            gate::compare(one, Case { reproducer: &Reproducer::parse(files, "repro")?, ..one })?;
        return Ok((done, Some(Judgment::Comparison(comparison))));
    }
    let other = Revision::Other(brief.earlier_failure.as_ref());
    let revision = if brief.is_recheck { other } else { Revision::Own };
    let mut report = gate::run(reproducer, revision, || Ok((sandbox.clone(), project?)))?;
    if let Some((change, open)) = before.filter(|_| report.verdict == Verdict::Reproduced) {
        let base = Revision::Other(report.failure.as_ref());
        let earlier = gate::run(reproducer, base, || Ok((sandbox.clone(), open()?)))?;
        match earlier.reason {
            Some(Reason::MachineFailed) => report = earlier,
            _ => gate::mark_origin(&mut report, &earlier, change),
        }
    }
    let work = if report.verdict == Verdict::Blocked {
        Work::ended(Outcome::Blocked, &report.detail)
    } else {
        done
    };
    Ok((work, Some(Judgment::Report(Box::new(report)))))
}
