//! `init`, and the start of a first `run`.

use std::path::Path;

use anyhow::Result;
use serde_json::json;

use super::args::{InitArgs, PinArgs};
use super::context::{self, Context};
use super::{Exit, console};
use crate::base::cancel::Cancel;
use crate::base::error::bad_input;
use crate::base::files;
use crate::base::owned::Workspace;
use crate::campaign::{self, Campaign};
use crate::hub::Hub;
use crate::sandbox::{NoSandbox, Sandbox};
use crate::target::{Snapshot, Source};
use crate::toolchain::cargo::{Profile, Project};

pub fn init(context: &Context, args: &InitArgs) -> Result<Exit> {
    let source = Source::parse(&args.target, args.pin.rev.as_deref())?;
    let path = context.new_hub_path();
    let workspace = Workspace::create()?;
    let hub = if Hub::exists(&path) {
        let hub = Hub::open(&path)?;
        has_changed(&hub, &source, &workspace)?;
        console::say("The hub exists already, and is left as it is.");
        hub
    } else {
        // Workers may run elsewhere, so a hub can be made on a machine that cannot try the build.
        let sandbox = match context.sandbox(args.sandbox.sandbox, &workspace) {
            Err(error) if error.is::<NoSandbox>() => None,
            sandbox => Some(sandbox?),
        };
        create(context, &path, &source, &args.pin, sandbox.as_ref(), &workspace)?
    };

    let pin = &hub.view().pin;
    let folder = context.campaign_folder(&path);
    let data = json!({"hub": hub.path().to_string_lossy(), "target": pin.source, "revision": pin.revision});
    context.answer(&data, || {
        format!(
            "Pinned {} at revision {}.\nHub       {}\nCampaign  {}\n\nNext: {}\n",
            pin.source,
            pin.revision.short(),
            hub.path().display(),
            folder.display(),
            context.suggest("run")
        )
    })?;
    Ok(Exit::Done)
}

/// Nothing is written until the target is known to build, so a mended target can simply be tried again.
pub fn create(
    context: &Context,
    path: &Path,
    source: &Source,
    args: &PinArgs,
    sandbox: Option<&Sandbox>,
    workspace: &Workspace,
) -> Result<Hub> {
    let builtin = campaign::builtin(&args.campaign)?;
    Hub::check_place(path)?;
    let snapshot = Snapshot::take(source, Some(path), workspace.path())?;
    let pin = snapshot.pin(context::person(), workspace.path())?;
    match sandbox {
        Some(sandbox) => {
            console::say(&format!("Building {}", pin.source));
            Project::open(&pin, &snapshot.checkout, &Cancel::default())?
                .build(sandbox, Profile::Release)?;
        }
        None => {
            console::say("warning: there is no sandbox here, so the target's build was not tried")
        }
    }

    let folder = context.campaign_folder(path);
    if folder.is_symlink() {
        return Err(bad_input!(
            "{} is a link; remove it, and use --hub to keep the hub elsewhere",
            folder.display()
        ));
    }
    files::create_private_dir(&folder)?;
    files::write_durably(&folder, ".gitignore", b"*\n")?;
    campaign::write_missing(&folder, &builtin)?;
    let files = campaign::read_folder(&folder)?;
    Campaign::parse(&files)?;
    Hub::create(path, &snapshot.checkout, &pin, &files)
}

/// Refuses another target than the hub's, and warns if the same one has changed since it was pinned.
pub fn has_changed(hub: &Hub, source: &Source, workspace: &Workspace) -> Result<bool> {
    let pin = &hub.view().pin;
    if source.name() == pin.source && matches!(source, Source::Crate { .. }) {
        return Ok(false);
    }
    let snapshot = Snapshot::take(source, Some(hub.path()), workspace.path())?;
    if snapshot.revision == pin.revision {
        return Ok(false);
    }
    if snapshot.name != pin.source {
        return Err(bad_input!(
            "the hub at {} audits {}, not {}; work in another folder, or give --hub a new path",
            hub.path().display(),
            pin.source,
            snapshot.name
        ));
    }
    console::say(&format!(
        "warning: {} has changed since it was pinned, and this audit stays on the pinned copy.\n\
         Try a fix with `stakeout reproduce ID --target FOLDER`, or audit the new code with --hub NEW_PATH.",
        pin.source
    ));
    Ok(true)
}
