//! Tasks for an agent or a person that stakeout did not start, claimed one at a time.
//! No process runs between two commands, so a claim's whole state is kept in a folder.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::conflicts::{Conflict, barred_seats};
use super::execute::{Assignment, Executor};
use super::picker::{self, ClaimRequest, Eligibility, Picker};
use super::{AgentSet, BriefBuilder, Neighbours, delivery, presence};
use crate::agent::{self, RequiredOutput};
use crate::base::cancel::Cancel;
use crate::base::error::bad_input;
use crate::base::{dirs, files, host, text};
use crate::hub::lease::{self, Delivery};
use crate::hub::{Hub, View};
use crate::record::{AgentKind, Claim, Id, OUTSIDE, OutsideContext, Provenance, Role, Task};
use crate::sandbox::Sandbox;
use crate::target;
use crate::work::Work;

const RECORD: &str = "claim.json";
const PROMPT: &str = "prompt.md";

/// An agent or a person who asks for a task from outside.
pub struct OutsideWorker {
    /// The roles to take. Empty means all but the gate.
    pub roles: BTreeSet<Role>,
    pub lease: Duration,
    pub model: Option<String>,
    /// A profile whose tasks are also taken, where a node fans out over profiles.
    pub profile: Option<String>,
    /// The name of the context. All of this user's unnamed claims on this machine count as one context.
    pub name: Option<String>,
}

/// A claim that is being worked from outside.
#[derive(Serialize, Deserialize)]
pub struct OutsideClaim {
    pub claim: Claim,
    /// The hub's address, in full.
    pub hub: std::ffi::OsString,
    pub required: RequiredOutput,
    provenance: Provenance,
    related: Vec<Id>,
    follow_up_depth: usize,
    #[serde(skip)]
    folder: PathBuf,
}

fn index() -> Result<PathBuf> {
    Ok(dirs::state()?.join("claims"))
}

impl OutsideWorker {
    pub fn wants(&self, role: Role) -> bool {
        if self.roles.is_empty() { role != Role::Gate } else { self.roles.contains(&role) }
    }

    /// The agent name that is stored in this worker's records.
    fn agent(&self) -> String {
        OutsideContext::agent(self.name.as_deref(), &host::name(), host::user_id())
    }

    fn barred_seats(&self, view: &View) -> BTreeMap<Id, (Id, Conflict)> {
        match self.wants(Role::Validate) {
            true => barred_seats(view, OutsideContext::new(&self.agent(), &host::name())),
            false => BTreeMap::new(),
        }
    }

    /// Returns the findings on which this context may not vote, each with the reason.
    pub fn conflicts(&self, view: &View) -> BTreeMap<Id, Conflict> {
        self.barred_seats(view).into_values().collect()
    }

    fn takes(&self, task: &Task) -> bool {
        let is_for_others = task.kind == Some(AgentKind::Engine)
            || (task.profile.is_some() && task.profile != self.profile);
        !is_for_others && self.wants(task.role)
    }

    /// Claims one task. Returns `None` if there is nothing to claim.
    pub fn claim(&self, hub: &mut Hub) -> Result<Option<OutsideClaim>> {
        let (host, neighbours) = (host::name(), Neighbours::of(hub)?);
        let name = presence::unique_name(&format!("{OUTSIDE}-{host}"));
        // A single command cannot measure a silence, so another machine's lock gets an extra lease
        // for clock skew.
        let is_gone = |lock: &Claim| match neighbours.is_alive(&lock.worker) {
            Some(is_alive) => !is_alive && neighbours.undelivered(&lock.worker).next().is_none(),
            None if lock.host == host => lock.expires_at < Timestamp::now(),
            None => lock.expires_at < Timestamp::now() - lock.lease().min(Duration::from_hours(25)),
        };
        let agent = self.agent();
        loop {
            let (claim, has_written) = hub.transact(&name, |view, batch| {
                // This is computed inside the transaction, so that two concurrent claims cannot
                // both get a seat.
                let barred = self.barred_seats(view);
                let request = ClaimRequest {
                    slots: 1,
                    eligibility: &|task| match self.takes(task) && !barred.contains_key(&task.id) {
                        true => Eligibility::Now(Some(&agent), self.model.as_deref()),
                        false => Eligibility::Never,
                    },
                    ended: &[],
                    // With no model given, the picker never leaves a seat for another model, which
                    // would need a later retry.
                    model: None,
                    closes_rounds_of: self.wants(Role::GapFill).then_some(AgentKind::Reasoner),
                    is_gone: &is_gone,
                    new_nonce: &picker::new_nonce,
                    lease: self.lease,
                    task_time: &|_| self.lease,
                };
                let provenance = Provenance::new(&name, &host, Timestamp::now());
                let is_running = view.ledger.halt().is_none();
                let claims =
                    is_running.then(|| Picker::default().pick(view, batch, &request, &provenance));
                (claims.and_then(|mut claims| claims.pop()), !batch.events.is_empty())
            })?;
            let Some(claim) = claim else {
                // Closing a round, or clearing a lock, may have made a task due.
                if has_written { continue } else { return Ok(None) }
            };
            let folder = index()?.join(&claim.nonce);
            return self.write_claim_folder(hub, claim.clone(), &folder).map(Some).inspect_err(
                |_| {
                    // If the release fails, the lease simply runs out.
                    hub.transact(&name, |view, batch| lease::release(&view.ledger, batch, &claim))
                        .ok();
                    files::remove_tree(&folder).ok();
                },
            );
        }
    }

    fn write_claim_folder(
        &self,
        hub: &mut Hub,
        claim: Claim,
        folder: &Path,
    ) -> Result<OutsideClaim> {
        let task = &claim.task;
        let checkout = target::from_hub(hub.with_snapshot()?, task.revision, &Cancel::default())?;
        let brief = BriefBuilder::default().brief(hub, task)?.into_prompt();
        let provenance = Provenance {
            revision: Some(task.revision),
            task: Some(task.id),
            pin: Some(hub.view().pin_id),
            agent: claim.agent.clone(),
            model: self.model.clone(),
            prompt: Some(Id::of(&brief.prompt)),
            ..Provenance::new(&claim.worker, &claim.host, claim.claimed_at)
        };
        let outside_claim = OutsideClaim {
            hub: hub.address().in_full(),
            required: RequiredOutput {
                role: task.role,
                required_artifacts: brief.required_artifacts.clone(),
            },
            provenance,
            related: brief.related.clone(),
            follow_up_depth: brief.follow_up_depth,
            folder: folder.to_owned(),
            claim,
        };
        files::create_dir(&outside_claim.out())?;
        files::copy_tree(&checkout, &outside_claim.workdir())?;
        agent::describe_task(&folder.join(agent::GIVEN), &outside_claim.claim.task, &brief)?;
        files::write(&outside_claim.prompt(), brief.prompt + &outside_claim.directions())?;
        files::write_durably(folder, RECORD, &serde_json::to_vec(&outside_claim)?)?;
        Ok(outside_claim)
    }
}

impl OutsideClaim {
    /// Finds an open claim by its token or a prefix of it. With no token, it is the claim whose
    /// folder contains the working directory, or else the only open claim.
    pub fn find(token: Option<&str>) -> Result<Self> {
        let entries = std::fs::read_dir(index()?).into_iter().flatten().flatten();
        let mut folders: Vec<PathBuf> = entries
            .map(|entry| entry.path())
            .filter(|folder| folder.join(RECORD).exists())
            .collect();
        let token = token.map(|token| token.trim().to_lowercase());
        let here = std::env::current_dir()?;
        let is_meant = |folder: &PathBuf| match &token {
            Some(token) => {
                !token.is_empty()
                    && folder
                        .file_name()
                        .is_some_and(|name| name.to_string_lossy().starts_with(token))
            }
            None => folder.canonicalize().is_ok_and(|folder| here.starts_with(folder)),
        };
        if token.is_some() || folders.iter().any(is_meant) {
            folders.retain(is_meant);
        }
        match (&folders[..], token) {
            ([folder], _) => {
                let record = std::fs::read(folder.join(RECORD))?;
                let outside_claim = serde_json::from_slice(&record).with_context(|| {
                    format!("{} is damaged; remove it, and claim again", folder.display())
                })?;
                Ok(Self { folder: folder.clone(), ..outside_claim })
            }
            ([], Some(token)) => Err(bad_input!(
                "no open claim on this machine has the token `{token}`; it may have been submitted or released. `stakeout claim` gives a new one"
            )),
            ([], None) => {
                Err(bad_input!("no claim is open on this machine; start with `stakeout claim`"))
            }
            (several, _) => {
                Err(bad_input!("{} open claims fit; give the whole token", several.len()))
            }
        }
    }

    pub fn token(&self) -> &str {
        &self.claim.nonce
    }

    pub fn prompt(&self) -> PathBuf {
        self.folder.join(PROMPT)
    }

    pub fn workdir(&self) -> PathBuf {
        self.folder.join(agent::TARGET)
    }

    pub fn out(&self) -> PathBuf {
        self.folder.join(agent::OUT)
    }

    pub fn task_file(&self) -> PathBuf {
        self.folder.join(agent::GIVEN).join(agent::TASK_FILE)
    }

    /// Returns text for the prompt that gives the folders, which a sandboxed agent gets from its environment.
    fn directions(&self) -> String {
        let token = self.token();
        if self.claim.task.role == Role::Gate {
            return format!(
                "Nothing is needed from you: `stakeout submit {token}` runs the gate.\n"
            );
        }
        let [workdir, out] = [self.workdir(), self.out()].map(|path| path.display().to_string());
        format!(
            "\n## Where things are\n\n- Your working folder: {workdir}\n- `$STAKEOUT_OUT` is not set for you, and stands for {out}\n\
             \nCheck with `stakeout check {token}`, and hand in with `stakeout submit {token}`. \
             The task is yours for {}; `stakeout renew {token}` starts that time again.\n",
            text::show_duration(self.claim.lease())
        )
    }

    /// The target as it was pinned when the task was claimed.
    pub fn checkout(&self, hub: &mut Hub) -> Result<PathBuf> {
        target::from_hub(hub.with_snapshot()?, self.claim.task.revision, &Cancel::default())
    }

    /// Returns the new end of the lease, or `None` if the task has been taken over.
    pub fn renew(&self, hub: &mut Hub) -> Result<Option<Timestamp>> {
        hub.transact(&self.claim.worker, |view, batch| {
            let now = Timestamp::now();
            lease::renew(&view.ledger, batch, &self.claim, now);
            lease::is_held(&view.ledger, &self.claim).then(|| now + self.claim.lease())
        })
    }

    pub fn release(&self, hub: &mut Hub) -> Result<()> {
        hub.transact(&self.claim.worker, |view, batch| {
            lease::release(&view.ledger, batch, &self.claim)
        })?;
        files::remove_tree(&self.folder)
    }

    pub fn records_of(&self, hub: &Hub, mut work: Work) -> Delivery {
        delivery::tidy(&mut work, &self.related, self.follow_up_depth);
        let provenance = Provenance { at: Timestamp::now(), ..self.provenance.clone() };
        let took = provenance.at.duration_since(self.claim.claimed_at).unsigned_abs();
        delivery::into_records(&self.claim, work, None, took, hub.id(), &provenance)
    }

    /// Runs the claimed gate task here, since a verdict is never accepted from outside.
    pub fn run_gate(&self, hub: &mut Hub, sandbox: &Sandbox) -> Result<Delivery> {
        hub.with_snapshot()?;
        let (view, claim) = (hub.view(), &self.claim);
        ensure!(
            view.pin.revision == claim.task.revision,
            "the audit has moved to another revision; release this claim"
        );
        let worker = Provenance::new(&claim.worker, &claim.host, Timestamp::now());
        let assignment = Assignment {
            project: super::project_of(hub.view(), &self.claim.task),
            claim: Claim { agent: None, ..claim.clone() },
            pin: view.pin.clone(),
            pin_id: view.pin_id,
            campaign: view.campaign.clone(),
            brief: BriefBuilder::default().brief(hub, &claim.task),
            cancel: Cancel::default(),
        };
        Executor::new(hub, sandbox, &AgentSet::default(), None, worker)
            .execute(assignment)
            .context("the gate was stopped")
    }

    /// Delivers the result, and returns whether it came in time to end the task.
    pub fn submit(&self, hub: &mut Hub, delivery: &Delivery) -> Result<bool> {
        let is_in_time = hub.transact(&self.claim.worker, |view, batch| {
            lease::deliver(&view.ledger, batch, delivery, Timestamp::now());
            // No event means that an earlier `submit` succeeded, and died before it removed the folder.
            batch.events.is_empty() || lease::is_held(&view.ledger, &self.claim)
        })?;
        files::remove_tree(&self.folder)?;
        Ok(is_in_time)
    }
}
