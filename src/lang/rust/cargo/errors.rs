//! Turns cargo's complaints into errors that name the cause and the way out.

use std::path::Path;
use std::sync::LazyLock;

use anyhow::Result;
use regex::Regex;

use crate::base::error::bad_input;
use crate::base::text;
use crate::record::Reason;
use crate::sandbox::Finished;
use crate::toolchain::Blocked;
use crate::toolchain::frame::TARGET_ROOT;

/// How pkg-config, C compilers, linkers, rustc and common build scripts name what the system lacks.
static MISSING: LazyLock<Regex> = LazyLock::new(|| {
    let phrases = [
        r"system library `([^`]+)` required by crate",
        r"Package '?([\w.+-]+)'? was not found in the pkg-config",
        r"Package '([\w.+-]+)', required by '[^']*', not found",
        r"fatal error: '?([\w./+-]+\.h\w*)'?(?:: No such file| file not found)",
        r"(?:cannot find|unable to find library) -l([\w.+-]+)",
        r"could not find native static library `([^`]+)`",
        r"Could not find directory of (OpenSSL) installation",
        r"Unable to find (libclang)",
        r"(?:is|Is) `([\w.+-]+)` (?:not )?installed\?",
        r"Could not find `(protoc)`",
        r"The (pkg-config) command could not be found",
    ];
    text::pattern(&phrases.join("|"))
});
static NETWORK_FAILURE: LazyLock<Regex> = LazyLock::new(|| {
    text::pattern(
        r"(?i)network (?:failure|error)|failed to download|failed to get successful HTTP|failed to (?:connect|resolve address)|could(?:n't| not) (?:connect|resolve)|download of \S+ failed",
    )
});
static ORIGIN: LazyLock<Regex> =
    LazyLock::new(|| text::pattern(r"\b(?:https?|ssh|git)://(?:[^/@\s]*@)?([\w.:\[\]-]*[\w\]])"));

/// The name of the system library or tool for want of which a build failed.
pub fn missing_from_system(complaint: &str) -> Option<&str> {
    Some(MISSING.captures(complaint)?.iter().skip(1).flatten().next()?.as_str())
}

pub fn does_not_build(what: &str, tool: &Finished, checkout: &Path) -> anyhow::Error {
    from_complaint(what, &format!("{}\n(It {}.)", tool.stderr.trim(), tool.end), checkout)
}

pub fn from_complaint(what: &str, complaint: &str, checkout: &Path) -> anyhow::Error {
    let shown = without_path(complaint, checkout).replace(&format!(" {TARGET_ROOT}/"), " ");
    let shown = text::clip(&shown, 4000);
    match missing_from_system(complaint) {
        Some(name) => Blocked::toolchain_missing(format!(
            "{what}, since this machine lacks `{name}`; install the system package that has it, \
             with its development files:\n{shown}"
        )),
        None => Blocked::does_not_build(format!("{what}:\n{shown}")),
    }
}

/// The text of an error that is about one part of the target. Any other error is passed on.
pub fn why_not(built: Result<()>) -> Result<Option<String>> {
    let Err(error) = built else { return Ok(None) };
    match Blocked::behind(&error) {
        Some(Blocked { reason: Reason::TargetDoesNotBuild | Reason::ToolchainMissing, detail }) => {
            Ok(Some(detail))
        }
        _ => Err(error),
    }
}

/// The gist of a failed build, on one line.
pub fn summary(complaint: &str, checkout: &Path) -> String {
    let first = complaint.lines().find(|line| line.starts_with("error")).unwrap_or(complaint);
    match missing_from_system(complaint) {
        Some(name) => format!("this machine lacks `{name}`"),
        None => text::one_line(&without_path(first, checkout), 200),
    }
}

pub fn cannot_read(cause: &anyhow::Error, checkout: &Path) -> anyhow::Error {
    let complaint = without_path(&cause.to_string(), checkout);
    if complaint.contains("failed to find a workspace root") {
        return bad_input!(
            "the target is a member of a workspace; give the workspace's root folder, and name the member with --package"
        );
    }
    let hint = match complaint.contains("registry index was not found") {
        true => {
            "\nName the registry in your own cargo settings; the target's are not used for that."
        }
        false => "",
    };
    Blocked::does_not_build(format!(
        "cargo cannot read the target's Cargo.toml:\n{complaint}{hint}"
    ))
}

/// A host that is out of reach says nothing about the target, so that error has another reason.
pub fn cannot_fetch(cause: &anyhow::Error, checkout: &Path) -> anyhow::Error {
    let complaint = without_path(&cause.to_string(), checkout);
    if !NETWORK_FAILURE.is_match(&complaint) {
        return Blocked::does_not_build(format!(
            "cargo cannot fetch the target's dependencies:\n{complaint}"
        ));
    }
    let host = ORIGIN.captures_iter(&complaint).last().map(|found| found[1].to_owned());
    Blocked::toolchain_missing(format!(
        "cargo cannot reach {}; check the network and your cargo settings, and try again:\n{complaint}",
        host.as_deref().unwrap_or("the registry")
    ))
}

/// Strips the checkout's path from cargo's message, so that it names the target's files and not the cached
/// copy.
fn without_path(message: &str, checkout: &Path) -> String {
    let checkout = checkout.to_string_lossy();
    let relative = checkout.trim_start_matches('/');
    let message = message.replace(&format!("{checkout}/"), "").replace(&format!("{relative}/"), "");
    message.replace(&format!(" ({checkout})"), "")
}

#[test]
fn what_the_system_lacks_is_named() {
    for (complaint, name) in [
        ("The system library `alsa` required by crate `alsa-sys` was not found.", Some("alsa")),
        ("Package dbus-1 was not found in the pkg-config search path.", Some("dbus-1")),
        ("a.c:1:10: fatal error: pcap/pcap.h: No such file or directory", Some("pcap/pcap.h")),
        ("/usr/bin/ld: cannot find -lpq: No such file or directory", Some("pq")),
        ("rust-lld: error: unable to find library -lpq", Some("pq")),
        ("error[E0425]: cannot find value `x` in this scope", None),
    ] {
        assert_eq!(missing_from_system(complaint), name, "{complaint}");
    }
}
