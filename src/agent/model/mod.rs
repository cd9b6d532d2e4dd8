//! The `claude` and `codex` agents: those CLIs in the sandbox, behind a relay that holds the key.

mod claude;
mod codex;
mod login;
mod meter;
mod prices;
mod profile;
mod program;
mod provider;
mod relay;
mod transcript;
mod wire;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;

pub use login::private_paths;
pub use profile::{Cli, Profile};

use super::AgentContext;
use super::redact::Redactor;
use super::session::{self, AttemptFailure, Grants, Reply, Session};
use crate::base::text;
use crate::record::Outcome;
use crate::sandbox::{End, Finished, Job, Sandbox};
use crate::work::Work;
use login::Login;
use program::Program;
use provider::Provider;
use relay::Relay;
use transcript::Transcript;

#[derive(Clone, Debug)]
pub struct ModelAgent {
    pub cli: Cli,
    pub profile: Profile,
    pub grants: Grants,
    /// How long the provider may stay silent before the attempt counts as stalled.
    pub stall_time: Duration,
}

/// How a CLI reaches its relay.
struct RelayEndpoint<'a> {
    port: u16,
    /// A key that is valid only for this attempt's relay.
    key: &'a str,
    is_subscription: bool,
    /// The CLI's request timeout. It is long enough that the relay always gives up first.
    timeout: Duration,
}

impl ModelAgent {
    /// Returns the CLI's version. The CLI runs in the sandbox, as it will for a task.
    pub fn version(&self, sandbox: &Sandbox) -> Result<String> {
        let (program, folder) = (Program::find(self.cli, &self.profile)?, sandbox.scratch()?);
        let job = program.run(Job::new("", folder.path(), Duration::from_secs(60)));
        let run = sandbox.run(&job.arg("--version"))?;
        let said = text::one_line(&run.output(), 300);
        anyhow::ensure!(run.succeeded(), "{} {} in the sandbox: {said}", self.cli, run.end);
        Ok(text::one_line(&run.stdout, 60))
    }

    /// Describes where the agent's key or login comes from. It is not verified with the provider.
    pub fn login(&self) -> Result<String> {
        Program::find(self.cli, &self.profile)?;
        provider::extra_authorities(self.cli)?;
        Ok(Login::find(self.cli, &self.profile)?.to_string())
    }

    pub(super) fn work(&self, mut session: Session, context: &AgentContext) -> Result<Work> {
        let program = match Program::find(self.cli, &self.profile) {
            Ok(program) => program,
            Err(missing) => return Ok(Work::free(Outcome::Blocked, missing.to_string())),
        };
        let login = match Login::find(self.cli, &self.profile) {
            Ok(login) => login,
            Err(missing) => return Ok(Work::free(Outcome::NotLoggedIn, missing.to_string())),
        };
        let is_subscription = login.is_subscription();
        let network = context.sandbox.network()?;
        let provider = Arc::new(Provider::new(self, login, context.allowance)?);
        let relay = Relay::start(network.listen()?, provider.clone())?;
        let endpoint = RelayEndpoint {
            port: relay.port,
            key: &relay.key,
            is_subscription,
            timeout: context.time + Duration::from_mins(1),
        };
        let (home, workdir) = (session.home(), session.workdir());
        let job = program.run(session.job).network(&network).until(&provider.stop_signal);
        session.job = match self.cli {
            Cli::Claude => claude::configure(job, &self.profile, &endpoint),
            Cli::Codex => codex::configure(job, &self.profile, &endpoint, &home, &workdir)?,
        }
        .keep_all_output();

        let work = session.run_agent(&Redactor::new(&self.grants.variables), |job| {
            let run = context.sandbox.run(job)?;
            Ok(self.reply(&run, &provider, context))
        });
        drop(relay);
        // The cost is recorded even if the attempt failed.
        let mut work = work.unwrap_or_else(|error| Work::of_error(&error));
        provider.bill(&mut work);
        Ok(work)
    }

    fn reply(&self, run: &Finished, provider: &Provider, context: &AgentContext) -> Reply {
        let mut transcript = Transcript::default();
        for event in run.stdout.lines().filter_map(|line| serde_json::from_str(line).ok()) {
            match self.cli {
                Cli::Claude => claude::read(&event, &mut transcript),
                Cli::Codex => codex::read(&event, &mut transcript),
            }
        }
        let cli = self.cli;
        let failure = provider.failure().or_else(|| match (run.end, &transcript.failure) {
            (End::TimedOut, _) => Some(session::timed_out(context)),
            (_, Some(failure)) => {
                let detail = format!("{cli} gave up: {}", text::one_line(failure, 400));
                // A first request that is turned down shows a fault in the profile, not in the task.
                let outcome = if provider.is_unanswered() {
                    Outcome::Blocked
                } else {
                    Outcome::ProviderError
                };
                Some(AttemptFailure::new(outcome, detail))
            }
            (End::Exited(0), _) => None,
            (end, _) => {
                let outcome = if transcript.has_begun { Outcome::Error } else { Outcome::Blocked };
                let said = text::one_line(&text::clip(&run.stderr, 400), 500);
                Some(AttemptFailure::new(
                    outcome,
                    format!("{cli} {end}: {said}; see `stakeout doctor`"),
                ))
            }
        });
        Reply {
            end: run.end,
            account: format!("said: {}", text::one_line(&transcript.last_message, 300)),
            log: format!("{}{}", transcript.text, run.stderr),
            failure,
            has_looked: Some(transcript.has_looked),
        }
    }
}
