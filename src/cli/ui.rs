//! `ui`: the dashboard.

use std::net::{Ipv4Addr, TcpListener};
use std::time::Duration;

use anyhow::{Context as _, Result};
use clap::Args;
use serde_json::json;

use super::args::SandboxArgs;
use super::context::Context;
use super::{Exit, console, decide};
use crate::base::text::parse_duration;
use crate::ui::{self, Guard, Rerun, User};

/// The port that is tried first, so that links still work after a restart.
const USUAL_PORT: u16 = 7825;
const SHORTEST_POLL: Duration = Duration::from_millis(50);

#[derive(Args)]
pub struct UiArgs {
    /// The port on 127.0.0.1; 0 takes any that is free [default: 7825, or else any]
    #[arg(long)]
    port: Option<u16>,
    /// How often to look for new commits [default: 1s, or 5s for a remote hub]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    poll: Option<Duration>,
    #[command(flatten)]
    sandbox: SandboxArgs,
}

pub fn ui(context: &Context, args: UiArgs) -> Result<Exit> {
    context.check_sign_key()?;
    let hub = context.open_hub()?;
    let bind = |port: u16| TcpListener::bind((Ipv4Addr::LOCALHOST, port));
    let listener = match args.port {
        Some(port) => bind(port)
            .with_context(|| format!("cannot listen on port {port}; give another --port"))?,
        None => bind(USUAL_PORT).or_else(|_| bind(0)).context("cannot listen on 127.0.0.1")?,
    };
    let guard = Guard::new(listener.local_addr()?.port())?;
    let (url, token) = (guard.url(), guard.token().to_owned());
    let poll = args.poll.unwrap_or(Duration::from_secs(if hub.is_remote() { 5 } else { 1 }));
    let user =
        User { name: decide::decider(), campaign_folder: context.campaign_folder(hub.address()) };
    let own = context.clone();
    let rerun =
        Rerun::new(hub.access().clone(), move |workspace| own.sandbox(&args.sandbox, workspace));
    let announce = || {
        context.answer(&json!({"url": url, "token": token}), || format!("{url}\n"))?;
        console::say(
            "Open that in a browser. Whoever has its token can read and decide findings. Ctrl-C ends it.",
        );
        Ok(())
    };
    ui::serve(
        hub,
        listener,
        ui::Setup { guard, poll: poll.max(SHORTEST_POLL), user, rerun },
        announce,
    )?;
    Ok(Exit::Done)
}
