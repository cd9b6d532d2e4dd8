//! Model-checks the claim protocol: every order of two machines' steps and faults, on one task.
//!
//! What goes into each commit is decided by the worker's own [`Turn`], [`Picker`] and [`Watch`],
//! and judged by `fsck`'s own rules. Only the network, the clocks and the task are modelled.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use jiff::Timestamp;
use stateright::{Checker, Model, Property};

use super::picker::{ClaimRequest, Eligibility, Picker};
use super::turn::Turn;
use super::watch::{Now, Watch};
use crate::campaign::{Campaign, builtin};
use crate::hub::fsck::rules;
use crate::hub::lease::Delivery;
use crate::hub::{Batch, View};
use crate::plan::Progress;
use crate::record::layout::{self, Edits};
use crate::record::*;

const LEASE: Duration = Duration::from_secs(60);
/// How far each machine's wall clock is from the truth.
const SKEW: [i64; 2] = [-3600, 3600];

struct Protocol {
    is_fenced: bool,
    faults: u8,
    ticks: u8,
    campaign: Arc<Campaign>,
    pin: Arc<Pin>,
    hypothesis: Edits,
    /// Memoises `decide`, since many states differ only in the other machine.
    decisions: Mutex<HashMap<(Tip, usize, Machine), Machine>>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
struct Tip {
    /// The locks and results.
    files: Arc<Files>,
    /// The nonce of each result that is done, and whether it is late.
    done: Vec<(String, bool)>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
struct World {
    hub: Tip,
    machines: [Machine; 2],
    /// Pushes that nobody waits for any more, but that may still arrive.
    orphaned_pushes: Vec<Push>,
    /// The nonces of the results that the hub has confirmed.
    acknowledged: BTreeSet<String>,
    has_broken_a_rule: bool,
    faults: u8,
    ticks: u8,
}

/// Claims are held as they are stored, so that a state can be hashed.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
struct Machine {
    restarts: u8,
    leases_passed: u8,
    watch: Watch,
    running: Option<Vec<u8>>,
    is_renewal_due: bool,
    /// The claims whose tasks have ended. It survives a crash.
    outbox: Vec<Vec<u8>>,
    nonces_used: u8,
    awaited: Option<Push>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Push {
    /// The tip that this push would set. `None` once another push has won the race.
    tip: Option<Tip>,
    breaks_a_rule: bool,
    claim: Option<Vec<u8>>,
    deliveries: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Step {
    Decide(usize),
    Answer(usize),
    EndTask(usize),
    /// A lease passes on one machine's clocks alone, as when the other is frozen.
    Tick(usize),
    Crash(usize),
    /// The worker stops waiting for a push, which may still arrive or may have arrived.
    LoseAnswer(usize),
    OrphanedPushArrives(usize),
}

fn claim(stored: &[u8]) -> Claim {
    serde_json::from_slice(stored).unwrap()
}

fn ledger(files: &Files) -> Ledger {
    let mut ledger = Ledger::default();
    files.iter().for_each(|(path, bytes)| ledger.apply(path, Some(bytes)));
    ledger
}

impl Tip {
    fn of(files: Files) -> Self {
        let results = files.iter().filter(|(path, _)| path.starts_with("results/"));
        let results = results.map(|(_, bytes)| serde_json::from_slice::<Attempt>(bytes).unwrap());
        let done =
            results.filter(|one| one.outcome == Outcome::Done).map(|one| (one.nonce, one.late));
        Self { done: done.collect(), files: Arc::new(files) }
    }
}

impl World {
    fn finishes(&self) -> usize {
        self.hub.done.iter().filter(|(_, is_late)| !is_late).count()
    }

    /// Applies a push as a compare-and-swap of the tip. Returns whether the push won.
    fn land(&mut self, push: &Push) -> bool {
        let Some(tip) = &push.tip else { return false };
        self.hub = tip.clone();
        self.has_broken_a_rule |= push.breaks_a_rule;
        self.orphaned_pushes.clear();
        self.machines
            .iter_mut()
            .flat_map(|machine| &mut machine.awaited)
            .for_each(|other| other.tip = None);
        true
    }

    fn stop_waiting(&mut self, index: usize) {
        self.orphaned_pushes
            .extend(self.machines[index].awaited.take().filter(|push| push.tip.is_some()));
        self.faults += 1;
    }
}

impl Protocol {
    fn new(is_fenced: bool, faults: u8, ticks: u8) -> Self {
        let statement = Statement { dedup: "h".into(), ..Statement::default() };
        let mut hypothesis = Edits::default();
        let provenance = Provenance::default();
        hypothesis.add_hypothesis(&Hypothesis { statement, kind: AgentKind::Reasoner, provenance });
        let campaign = Arc::new(Campaign::parse(&builtin("audit").unwrap()).unwrap());
        let (pin, decisions) = (Arc::new(Pin::example()), Mutex::default());
        Self { is_fenced, faults, ticks, campaign, pin, hypothesis, decisions }
    }

    fn decide(&self, hub: &Files, index: usize, machine: &mut Machine) {
        let name = |restarts: u8| format!("{index}-{restarts}");
        let monotonic = LEASE * machine.leases_passed.into();
        let now = Now { wall: Timestamp::from_second(SKEW[index]).unwrap() + monotonic, monotonic };
        let provenance = Provenance::new(&name(machine.restarts), "", now.wall);
        let mut ledger = ledger(hub);
        ledger.apply_edits(&self.hypothesis);
        machine.watch.observe(&ledger.claims, now);

        let ended: Vec<Claim> = machine.outbox.iter().map(|stored| claim(stored)).collect();
        if !self.is_fenced {
            // Without fencing, the worker assumes that the lock is its own, whatever the nonce.
            ledger.claims.extend(ended.iter().map(|claim| (claim.task.id, claim.clone())));
        }
        let deliveries: Vec<Delivery> = ended.iter().map(Delivery::empty).collect();
        let running = machine.running.as_deref().map(claim);
        let turn = Turn {
            running: &Vec::from_iter(&running),
            renews: machine.is_renewal_due,
            request: ClaimRequest {
                slots: usize::from(running.is_none()),
                eligibility: &|task| {
                    if task.role == Role::Hunt {
                        Eligibility::Now(None, None)
                    } else {
                        Eligibility::Never
                    }
                },
                ended: &deliveries,
                model: None,
                closes_rounds_of: None,
                is_gone: &|lock| {
                    let is_dead = (0..machine.restarts).any(|earlier| lock.worker == name(earlier));
                    is_dead || machine.watch.is_silent(lock, now)
                },
                new_nonce: &|| format!("{index}-{}", machine.nonces_used),
                lease: LEASE,
                task_time: &|_| LEASE,
            },
        };
        let (campaign, pin) = (self.campaign.clone(), self.pin.clone());
        let view = View { ledger, campaign, pin_id: pin.revision, pin };
        let mut batch = Batch::default();
        let claim = turn.decide(&view, &mut Picker::default(), &mut batch, &provenance).pop();
        if batch.events.is_empty() && deliveries.is_empty() {
            return;
        }

        let mut tip = hub.clone();
        let edits = batch.edits.0.into_iter().map(|(path, new)| {
            let old = tip.remove(&path);
            tip.extend(new.clone().map(|bytes| (path.clone(), bytes)));
            rules::Edit { path, old, new }
        });
        let breaches = rules::check(&rules::Commit {
            author: &provenance.worker,
            events: &batch.events,
            edits: &edits.collect::<Vec<_>>(),
            was_finished: &|task| Progress::of(&view.ledger, task) == Progress::Done,
        });
        machine.nonces_used += u8::from(claim.is_some());
        machine.awaited = Some(Push {
            tip: Some(Tip::of(tip)),
            breaks_a_rule: !breaches.is_empty(),
            claim: claim.as_ref().map(layout::encode),
            deliveries: deliveries.len(),
        });
    }
}

impl Model for Protocol {
    type State = World;
    type Action = Step;

    fn init_states(&self) -> Vec<World> {
        vec![World::default()]
    }

    fn actions(&self, world: &World, steps: &mut Vec<Step>) {
        let (may_fail, may_tick) = (world.faults < self.faults, world.ticks < self.ticks);
        for (index, machine) in world.machines.iter().enumerate() {
            let waits = machine.awaited.is_some();
            steps.push(if waits { Step::Answer(index) } else { Step::Decide(index) });
            steps.extend(machine.running.is_some().then_some(Step::EndTask(index)));
            steps.extend(may_tick.then_some(Step::Tick(index)));
            steps.extend(may_fail.then_some(Step::Crash(index)));
            steps.extend((may_fail && waits).then_some(Step::LoseAnswer(index)));
        }
        steps.extend((0..world.orphaned_pushes.len()).map(Step::OrphanedPushArrives));
    }

    fn next_state(&self, before: &World, step: Step) -> Option<World> {
        let mut world = before.clone();
        match step {
            Step::Decide(index) => {
                let (machine, mut decisions) =
                    (&mut world.machines[index], self.decisions.lock().unwrap());
                let decided = decisions
                    .entry((before.hub.clone(), index, machine.clone()))
                    .or_insert_with(|| {
                        self.decide(&before.hub.files, index, machine);
                        machine.clone()
                    });
                machine.clone_from(decided);
            }
            Step::Answer(index) => {
                let push = world.machines[index].awaited.take()?;
                if world.land(&push) {
                    let machine = &mut world.machines[index];
                    let delivered = machine.outbox.drain(..push.deliveries);
                    world.acknowledged.extend(delivered.map(|stored| claim(&stored).nonce));
                    machine.running = machine.running.take().or(push.claim);
                    machine.is_renewal_due = false;
                }
            }
            Step::EndTask(index) => {
                let machine = &mut world.machines[index];
                machine.outbox.extend(machine.running.take());
            }
            Step::Tick(index) => {
                let machine = &mut world.machines[index];
                machine.leases_passed += 1;
                machine.is_renewal_due = machine.running.is_some();
                world.ticks += 1;
            }
            Step::Crash(index) => {
                world.stop_waiting(index);
                let machine = &mut world.machines[index];
                (machine.running, machine.watch) = (None, Watch::default());
                machine.restarts += 1;
            }
            Step::LoseAnswer(index) => world.stop_waiting(index),
            Step::OrphanedPushArrives(index) => drop(world.land(&before.orphaned_pushes[index])),
        }
        (world != *before).then_some(world)
    }

    fn properties(&self) -> Vec<Property<Self>> {
        vec![
            Property::always("finished at most once", |_, world: &World| world.finishes() <= 1),
            Property::always("fsck finds nothing", |_, world: &World| !world.has_broken_a_rule),
            Property::always("each acknowledged result is stored once", |_, world: &World| {
                let copies = |own| world.hub.done.iter().filter(|(nonce, _)| nonce == own).count();
                world.acknowledged.iter().all(|nonce| copies(nonce) == 1)
            }),
            Property::eventually("finished", |_, world: &World| world.finishes() > 0),
            Property::sometimes("a result comes late", |_, world: &World| {
                world.hub.done.iter().any(|(_, is_late)| *is_late)
            }),
            Property::sometimes("a claim arrives that nobody runs", |_, world: &World| {
                let is_unaware = |one: &Machine| {
                    one.running.is_none() && one.outbox.is_empty() && one.restarts == 0
                };
                world.hub.files.keys().any(|path| path.starts_with("claims/"))
                    && world.machines.iter().all(is_unaware)
            }),
        ]
    }
}

fn check(faults: u8, ticks: u8) {
    let checker = Protocol::new(true, faults, ticks).checker().spawn_bfs().join();
    checker.assert_properties();
    // Write to stderr directly, since the test runner captures `eprintln!`.
    let summary =
        format!("\n{faults} faults, {ticks} leases: {} states\n", checker.unique_state_count());
    std::io::Write::write_all(&mut std::io::stderr(), summary.as_bytes()).unwrap();
}

#[test]
fn the_protocol_holds_under_crashes_skewed_clocks_and_lost_answers() {
    check(1, 1);
}

#[test]
#[ignore = "a large state space: scripts/test --full"]
fn the_protocol_holds_under_more_faults() {
    check(2, 1);
    check(1, 2);
}

#[test]
fn without_fencing_a_task_is_finished_twice() {
    let checker = Protocol::new(false, 0, 1).checker().spawn_bfs().join();
    let steps = checker.assert_any_discovery("finished at most once").into_actions();
    assert!(steps.iter().any(|step| matches!(step, Step::Tick(_))), "{steps:?}");
    checker.assert_any_discovery("fsck finds nothing");
}
