//! `fsck`, for a person and as a server's hook.

use std::path::Path;

use anyhow::Result;

use super::args::FsckArgs;
use super::context::Context;
use super::{Exit, console};
use crate::base::error::bad_input;
use crate::base::{files, text};
use crate::hub::fsck;
use crate::report::damage_text;
use crate::sandbox::MIB;

const PROBLEMS_SHOWN: usize = 100;

pub fn fsck(context: &Context, args: &FsckArgs) -> Result<Exit> {
    let signers = args.allowed_signers.as_deref().map(clean_copy).transpose()?;
    let signers = signers.as_ref().map(tempfile::NamedTempFile::path);
    let report = if args.pre_receive {
        let updates = files::read_limited(std::io::stdin(), "stdin", MIB)?;
        fsck::check_push(&text::decode(&updates, "stdin")?, signers)?
    } else {
        let access = context.existing_hub()?;
        if args.accept_rewind && fsck::accept_rewind(&access)? > 0 {
            console::say("The rewind is accepted on this machine.");
        }
        fsck::check(&access, signers)?
    };
    let is_sound = report.problems.is_empty();
    if !(args.pre_receive && is_sound) {
        context.answer(&report, || damage_text(&report, PROBLEMS_SHOWN))?;
    }
    Ok(if is_sound { Exit::Done } else { Exit::No })
}

/// Validates and normalises an allowed-signers file. ssh-keygen skips a line that it cannot read,
/// which would make every commit of that signer look forged.
fn clean_copy(allowed_signers: &Path) -> Result<tempfile::NamedTempFile> {
    let name = allowed_signers.display().to_string();
    let source = text::decode(&files::read_input(allowed_signers, MIB)?, &name)?;
    let is_key_type =
        |word: &str| ["ssh-", "ecdsa-", "sk-"].iter().any(|start| word.starts_with(start));
    let mut signers = String::new();
    for (index, line) in source.lines().map(str::trim).enumerate() {
        let words: Vec<&str> = line.split_whitespace().collect();
        match words.windows(2).position(|pair| is_key_type(pair[0]) && pair[1].starts_with("AAAA"))
        {
            _ if line.is_empty() || line.starts_with('#') => {}
            // A line from a `.pub` file has no principal, so one is added.
            Some(0) => signers += &format!("signer {line}\n"),
            Some(_) => signers += &format!("{line}\n"),
            None => {
                return Err(bad_input!(
                    "{name}:{}: there is no public key here; write a line like `NAME ssh-ed25519 AAAA…`",
                    index + 1
                ));
            }
        }
    }
    if signers.is_empty() {
        return Err(bad_input!(
            "{name} names no signer; write a line like `NAME ssh-ed25519 AAAA…`"
        ));
    }
    let copy = tempfile::NamedTempFile::new()?;
    files::write(copy.path(), signers)?;
    Ok(copy)
}
