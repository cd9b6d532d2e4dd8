//! The `command` agent: any program that keeps the contract in `docs/agents.md`.

use anyhow::Result;

use super::redact::Redactor;
use super::session::{Grants, Reply, Session};
use crate::sandbox::{End, Finished, Sandbox};
use crate::work::Work;

#[derive(Clone, Debug)]
pub struct CommandAgent {
    pub shell_text: String,
    pub grants: Grants,
}

impl CommandAgent {
    pub(super) fn work(&self, mut session: Session, sandbox: &Sandbox) -> Result<Work> {
        session.job = session.job.program("sh").args(["-c", &self.shell_text]);
        session.run_agent(&Redactor::new(&self.grants.variables), |job| {
            let run = sandbox.run(job)?;
            let (log, account) = (run.output(), account(&run));
            Ok(Reply { end: run.end, log, account, failure: None, has_looked: None })
        })
    }
}

fn account(run: &Finished) -> String {
    let last_words = run.stderr.lines().rfind(|line| !line.trim().is_empty());
    let last_words = last_words.map(|line| format!(": {line}")).unwrap_or_default();
    let cannot_see =
        matches!(run.end, End::Exited(126 | 127)) || last_words.contains("No such file");
    let hint =
        if cannot_see { " (the sandbox shows an agent only what --mount names)" } else { "" };
    format!("{}{last_words}{hint}", run.end)
}
