//! The checks made so far, and the report in which they end.

use anyhow::Result;

use crate::base::text;
use crate::record::{Check, CheckStatus, GateReport, Verdict};
use crate::toolchain::Refusal;

const KEPT_OUTPUT: usize = 4000;

#[derive(Default)]
pub struct Checks {
    made: Vec<Check>,
    /// The name of the check in progress.
    current: &'static str,
}

impl Checks {
    pub fn start(&mut self, name: &'static str) {
        self.current = name;
    }

    pub fn pass(&mut self, detail: impl Into<String>) {
        self.add(CheckStatus::Passed, detail.into());
    }

    pub fn note(&mut self, detail: impl Into<String>) {
        self.add(CheckStatus::Noted, detail.into());
    }

    fn add(&mut self, status: CheckStatus, detail: String) {
        self.made.push(Check { name: self.current.to_owned(), status, detail });
    }

    /// Builds the report.
    /// A [`Refusal`] fails the current check. Any other error is not the reproducer's fault, and is returned.
    pub fn conclude(mut self, outcome: Result<GateReport>) -> Result<GateReport> {
        let report = match outcome {
            Ok(report) => report,
            Err(error) => {
                let Refusal { reason, detail, output, failure } = error.downcast()?;
                if reason.verdict() == Verdict::Rejected {
                    self.add(CheckStatus::Failed, detail.clone());
                }
                GateReport {
                    output,
                    failure: failure.map(|one| *one),
                    ..GateReport::refusal(reason, detail)
                }
            }
        };
        let output = text::clip(report.output.trim_end(), KEPT_OUTPUT);
        Ok(GateReport { checks: self.made, output, ..report })
    }
}
