//! Recording a person's decision on a finding.

use anyhow::Result;
use serde::Deserialize;

use super::{Hub, View};
use crate::base::error::bad_input;
use crate::base::text::one_line;
use crate::plan::{Decisions, InForce, Standing};
use crate::record::{Decision, DecisionKind, Event, EventKind, Id, Provenance, resolve};

const LONGEST_REASON: usize = 8000;

/// A decision as the person typed it, so its ids may be prefixes.
#[derive(Deserialize)]
pub struct DecisionRequest {
    pub id: String,
    pub call: DecisionKind,
    pub of: Option<String>,
    pub why: Option<String>,
    /// The earlier decisions that the person has been shown, and wants replaced.
    #[serde(default)]
    pub replaces: Vec<Id>,
}

pub struct Decided {
    pub finding: Id,
    pub effect: Effect,
    /// The earlier decisions that the new one contradicts.
    pub contradicted: Vec<Contradicted>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Effect {
    Recorded,
    /// The same decision is already in force, or there was none to withdraw.
    Needless,
    /// Nothing was recorded, since the person has not agreed to replace the contradicted decisions.
    Unconfirmed,
}

pub struct Contradicted {
    pub id: Id,
    /// A description of the earlier decision, for people.
    pub about: String,
    /// Both decisions are on the same finding or pair, so the new one is plainly meant to undo this one.
    pub is_direct: bool,
}

impl Hub {
    pub fn decide(
        &mut self,
        judgment: &DecisionRequest,
        by: &str,
        person: &Provenance,
    ) -> Result<Decided> {
        let (finding, of) = subjects(judgment, self.view())?;
        let (call, why) = (judgment.call, judgment.why.as_deref().unwrap_or_default().trim());
        if why.len() > LONGEST_REASON {
            return Err(bad_input!(
                "the reason is longer than the limit of {LONGEST_REASON} bytes"
            ));
        }
        self.transact(by, |view, batch| {
            let (revision, pin) = (Some(view.pin.revision), Some(view.pin_id));
            let mut decision = Decision {
                call,
                of,
                why: why.to_owned(),
                by: by.to_owned(),
                supersedes: Vec::new(),
                provenance: Provenance { revision, pin, ..person.clone() },
            };
            let decisions = Decisions::of(&view.ledger);
            let restated = decisions.restated_by(finding, &decision);
            let contradicted = decisions.contradicted_by(finding, call, of);
            let says_the_same = |earlier: &InForce| {
                let Decision { provenance, why: reason, .. } = earlier.decision;
                (earlier.finding, earlier.decision.call, provenance.pin) == (finding, call, pin)
                    && (why.is_empty() || why == reason)
            };
            let is_needless = match call {
                DecisionKind::Reopen => {
                    restated.iter().all(|earlier| earlier.decision.call == call)
                }
                _ => contradicted.is_empty() && restated.iter().any(says_the_same),
            };
            let effect = if is_needless {
                Effect::Needless
            } else if contradicted.iter().any(|earlier| !judgment.replaces.contains(&earlier.id)) {
                Effect::Unconfirmed
            } else {
                decision.supersedes =
                    restated.iter().chain(&contradicted).map(|one| one.id).collect();
                batch.edits.add_decision(finding, &decision);
                let about = format!("finding {}: {decision}", finding.short());
                batch.events.push(Event::new(EventKind::Decide, about));
                Effect::Recorded
            };
            let contradicted = contradicted.iter().map(|earlier| Contradicted {
                id: earlier.id,
                about: one_line(&format!("{}: {}", earlier.finding.short(), earlier.decision), 300),
                is_direct: earlier.is_about(finding, of),
            });
            Decided { finding, effect, contradicted: contradicted.collect() }
        })
    }
}

/// Resolves the finding's id, and that of the finding or known entry that the decision links it to.
fn subjects(judgment: &DecisionRequest, view: &View) -> Result<(Id, Option<Id>)> {
    let findings = crate::plan::standings(&view.ledger, &view.pin, view.campaign.settings.triage);
    let id = resolve(&judgment.id, "finding", findings.keys().copied())?;
    let ids = findings.keys().chain(view.ledger.known_in_force().map(|(id, _)| id)).copied();
    let named = judgment.of.as_ref().map(|prefix| resolve(prefix, "finding or known entry", ids));
    Ok((id, other(judgment.call, &findings[&id], named.transpose()?)?))
}

fn other(call: DecisionKind, standing: &Standing, named: Option<Id>) -> Result<Option<Id>> {
    let linked = standing.duplicate_of.or(standing.known_as.map(|known| known.id));
    match (call, named) {
        (_, Some(other)) if other == standing.id => {
            Err(bad_input!("that id names the finding itself; name another"))
        }
        (DecisionKind::Duplicate | DecisionKind::Distinct, Some(_)) => Ok(named),
        (DecisionKind::Distinct, None) if linked.is_some() => Ok(linked),
        (DecisionKind::Duplicate | DecisionKind::Distinct, None) => Err(bad_input!(
            "`{call}` needs --of ID: the other finding, or an entry of `stakeout known list`"
        )),
        (_, Some(_)) => Err(bad_input!("--of goes with `duplicate` or `distinct`, not `{call}`")),
        (_, None) => Ok(None),
    }
}
