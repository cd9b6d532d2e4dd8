//! What a person can ask for. Each operation returns a value and prints nothing, so that the
//! command line and the dashboard can share it.

mod bisect;
mod decide;
mod export;
mod pin;
mod reproduce;
mod retarget;
mod run;

use std::sync::Arc;

use anyhow::Result;
use jiff::Timestamp;

pub use bisect::{BisectRange, BisectStep, bisect};
pub use decide::{decide, git_identity};
pub use export::{Exported, export};
pub use pin::Pinned;
pub use reproduce::{gate, reproduce};
pub use retarget::{Retarget, judge_again, retarget};
pub use run::{Ending, RunOutcome, outcome, prepare, retry_failed};

use crate::base::cancel::Cancel;
use crate::base::host;
use crate::hub::Hub;
use crate::lang::Project;
use crate::record::{Note, Provenance};
use crate::worker;

/// What an operation reports while it is under way.
pub enum Notice<'a> {
    /// The snapshot lacks these files.
    Absent(&'a [Note]),
    /// The target of this name is about to be built.
    Building(&'a str),
    PreparingFuzzer,
    /// The gate is about to judge this many findings.
    Judging(usize),
    /// This machine's version of a tool differs from the one that the target was pinned with.
    OtherVersion {
        tool: &'a str,
        pinned: &'a str,
        here: &'a str,
    },
    Bisected(&'a BisectStep),
    TrimmingBundle,
}

pub type Notify = fn(Notice);

/// The provenance of a record that the user asks for now.
pub fn person() -> Provenance {
    let host = host::name();
    let user = std::env::var("USER").unwrap_or("user".to_owned());
    Provenance::new(&format!("{user}@{host}"), &host, Timestamp::now())
}

/// Opens the pinned target. The hub must have its snapshot.
pub fn project(hub: &Hub) -> Result<Arc<dyn Project>> {
    let view = hub.view();
    worker::open_project(hub.path(), &view.pin, &view.campaign.settings.target, &Cancel::default())
}
