//! What the gate has said about one finding, over the revisions that the hub has been on.

use crate::record::{Failure, FindingRecords, GateRecord, Id, Ledger, Origin, Pin, Verdict};

/// The id and revision of each pin, newest first.
pub type Pins = [(Id, Id)];

#[derive(Clone, Copy, Debug)]
pub struct VerdictHistory<'a> {
    /// The verdict at the pinned revision.
    pub gate: Option<&'a GateRecord>,
    /// The verdict at the latest revision that had the bug.
    pub witness: Option<&'a GateRecord>,
    /// How many pins ago the reproducer last ran cleanly, if it had failed before that.
    pub fixed_at: Option<usize>,
}

impl<'a> VerdictHistory<'a> {
    pub fn of(records: &'a FindingRecords, pins: &Pins) -> Self {
        let gate_at = |(_, revision): &(Id, Id)| {
            let gates = records
                .gates
                .values()
                .map(Box::as_ref)
                .filter(|gate| gate.provenance.revision == Some(*revision));
            // One machine's missing toolchain does not undo another's verdict.
            gates.max_by_key(|gate| {
                (gate.report.verdict != Verdict::Blocked, gate.report.version, gate.provenance.at)
            })
        };
        let gates: Vec<Option<&GateRecord>> = pins.iter().map(gate_at).collect();
        let has_bug = |gate: &&GateRecord| gate.report.verdict == Verdict::Reproduced;
        let oldest_with_bug = gates.iter().rposition(|gate| gate.as_ref().is_some_and(has_bug));
        let since = &gates[..oldest_with_bug.unwrap_or_default()];
        Self {
            gate: gates.first().copied().flatten(),
            witness: gates.iter().flatten().copied().find(has_bug),
            fixed_at: since.iter().position(|gate| gate.is_some_and(|gate| gate.report.is_clean())),
        }
    }
}

/// How a finding failed at the latest revision that had the bug.
pub fn last_failure<'a>(ledger: &'a Ledger, pin: &Pin, finding: Id) -> Option<&'a Failure> {
    let verdict_history =
        VerdictHistory::of(ledger.findings.get(&finding)?, &ledger.pins_back_from(pin));
    verdict_history.witness?.report.failure.as_ref()
}

/// Whether the pinned change introduced the bug. Verdicts against any other base are ignored.
pub fn origin(records: &FindingRecords, ledger: &Ledger, pin: &Pin) -> Option<Origin> {
    let base = pin.base()?;
    let gates = records.gates.values().map(Box::as_ref).filter(|gate| {
        gate.provenance.revision == Some(pin.revision)
            && ledger.base_of(&gate.provenance) == Some(base)
    });
    gates
        .filter_map(|gate| Some(((gate.report.version, gate.provenance.at), gate.report.origin?)))
        .max()
        .map(|last| last.1)
}
