//! Starts one of the target's programs on a private loopback, and watches it while a client runs.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::subject::{RunOptions, Subject};
use crate::base::cancel::Cancel;
use crate::record::{Expect, Input, Reason};
use crate::sandbox::{End, Finished, Job, Network};
use crate::toolchain::{Failure, FailureKind, Launch, Program, Refusal, Run};

const STARTING_TIME: Duration = Duration::from_secs(30);
/// A service may answer first and die afterwards.
const CRASH_WAIT: Duration = Duration::from_secs(1);
const SAMPLING_TIME: Duration = Duration::from_secs(1);
const POLL: Duration = Duration::from_millis(5);

/// The private loopback network and port of one run.
struct Loopback<'a> {
    subject: &'a Subject<'a>,
    network: Arc<Network>,
    port: u16,
}

impl<'a> Loopback<'a> {
    fn new(subject: &'a Subject) -> Result<Self> {
        let network = subject.case.sandbox.network()?;
        let port = subject.case.reproducer.spec.port.map_or_else(|| network.free_port(), Ok)?;
        Ok(Self { subject, network, port })
    }

    fn with_port(&self, input: &Input) -> Input {
        let args = input.args.iter().map(|arg| arg.replace("{port}", &self.port.to_string()));
        Input { args: args.collect(), stdin: input.stdin.clone() }
    }

    fn job(&self, program: &dyn Program, launch: &Launch) -> Result<Job> {
        Ok(program.job(launch)?.network(&self.network).env("PORT", self.port.to_string()))
    }

    fn request(&self, client: &dyn Program, options: RunOptions) -> Result<Run> {
        let (sandbox, input) = (self.subject.case.sandbox, self.with_port(options.input));
        let traces = sandbox.scratch()?;
        let launch = self.subject.launch(RunOptions { input: &input, ..options }, traces.path());
        client.observe(sandbox.run(&self.job(client, &launch)?)?, traces.path())
    }
}

/// What the client saw during a run.
enum ClientOutcome {
    NeverListened,
    Made(Run),
    /// After the request, the service no longer answers the control request.
    Unresponsive(Run),
}

/// Runs the client against the service.
/// Returns the service's run if the service failed, or else the client's.
pub fn run(
    subject: &Subject,
    service: &dyn Program,
    client: &dyn Program,
    options: RunOptions,
) -> Result<Run> {
    let (site, sandbox) = (Loopback::new(subject)?, subject.case.sandbox);
    let args = subject.case.reproducer.spec.service_args.clone();
    let (input, traces) = (site.with_port(&Input { args, ..Input::default() }), sandbox.scratch()?);
    let mut launch = subject.launch(RunOptions { input: &input, ..options }, traces.path());
    // Sampling starts late, since samples taken while the service waits for the request would
    // mislocate its hang.
    launch.patience = launch.patience.map(|_| options.time + SAMPLING_TIME);
    launch.time = STARTING_TIME + 3 * options.time + 5 * SAMPLING_TIME;
    let stop_signal = Cancel::default();
    let job = site.job(service, &launch)?.until(&stop_signal);

    let (visit, has_ended, finished) = std::thread::scope(|threads| {
        let serving = threads.spawn(|| sandbox.run(&job));
        let visit = visit(&site, client, options, &|| serving.is_finished());
        let has_ended = serving.is_finished();
        stop_signal.cancel();
        (visit, has_ended, serving.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    });
    let mut served = Run { is_own_program: true, ..service.observe(finished?, traces.path())? };
    let request = match visit? {
        ClientOutcome::NeverListened => {
            let how = if has_ended { served.describe() } else { "is still running".to_owned() };
            let detail = format!(
                "the service {how}, and never listened on port {}; see `service_args` and `port`",
                site.port
            );
            return Err(served
                .refusal
                .clone()
                .unwrap_or(Refusal::new(Reason::ControlFailed, detail, served.output()))
                .into());
        }
        // A service that exits with status 0 was told to stop, and has not crashed.
        ClientOutcome::Made(request) if !has_ended || served.passed() => return Ok(request),
        ClientOutcome::Made(request) | ClientOutcome::Unresponsive(request) => request,
    };
    if let (None, End::Exited(_)) = (&served.failure, served.finished.end) {
        served.failure = Some(Failure::new(FailureKind::Exit, "", served.finished.end.to_string()));
    }
    served.finished = Finished { elapsed: request.finished.elapsed, ..served.finished };
    Ok(served)
}

fn visit(
    site: &Loopback,
    client: &dyn Program,
    options: RunOptions,
    has_ended: &dyn Fn() -> bool,
) -> Result<ClientOutcome> {
    let (reproducer, started) = (site.subject.case.reproducer, Instant::now());
    let wait = |time: Duration, is_over: &dyn Fn() -> bool| {
        let until = Instant::now() + time;
        while !has_ended() && !is_over() && Instant::now() < until {
            std::thread::sleep(POLL);
        }
    };
    let listens = || site.network.has_listener(site.port);
    wait(STARTING_TIME, &listens);
    if !listens() {
        return Ok(ClientOutcome::NeverListened);
    }
    let request = site.request(client, options)?;
    if reproducer.spec.expect == Expect::Hang && !options.is_control {
        let harmless =
            site.request(client, RunOptions::of_control(&reproducer.control(), options.time))?;
        if !harmless.passed() && listens() {
            wait((options.time + 2 * SAMPLING_TIME).saturating_sub(started.elapsed()), &|| false);
            return Ok(ClientOutcome::Unresponsive(request));
        }
    }
    let is_meant_to_die = !options.is_control
        && !matches!(reproducer.spec.expect, Expect::WrongResult | Expect::Holds);
    wait(if is_meant_to_die || !listens() { CRASH_WAIT } else { CRASH_WAIT / 20 }, &|| false);
    Ok(ClientOutcome::Made(request))
}

/// Whether the client's failure depends on the service.
/// It does not if the client fails as stated without one.
pub fn is_needed(subject: &Subject, client: &dyn Program, options: RunOptions) -> Result<bool> {
    Ok(!subject.fails_as_stated(&Loopback::new(subject)?.request(client, options)?))
}
