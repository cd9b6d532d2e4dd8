//! Which packages a reproducer may have fetched. A name goes to the registry, so an agent must not make one up.

use anyhow::Result;

use super::Blocked;
use crate::record::Toolchain;
use crate::sandbox::Sandbox;

/// Runtimes, encodings and test libraries, with which a program commonly calls a target.
pub fn usual(toolchain: Toolchain) -> &'static str {
    match toolchain {
        Toolchain::Cargo => {
            "anyhow arbitrary async-std base64 bytes futures hex libc proptest quickcheck rand serde serde_json tempfile tokio"
        }
        Toolchain::Python => {
            "anyio attrs hypothesis iniconfig numpy packaging pluggy pygments pytest pyyaml requests six sortedcontainers typing-extensions"
        }
        Toolchain::Node => "chai fast-check pure-rand typescript ws",
        Toolchain::Foundry | Toolchain::Command => "",
    }
}

/// `pinned` are the target's own packages and dependencies.
pub fn check<'a>(
    wanted: impl IntoIterator<Item = &'a String>,
    pinned: &[&str],
    toolchain: Toolchain,
    sandbox: &Sandbox,
) -> Result<()> {
    // Only pip makes every spelling of a name into one request.
    let plain = |name: &str| match toolchain {
        Toolchain::Python => name.to_lowercase().replace(['_', '.'], "-"),
        _ => name.to_owned(),
    };
    let given = sandbox.packages().iter().map(String::as_str);
    let allowed = usual(toolchain).split(' ').chain(pinned.iter().copied()).chain(given);
    let allowed: Vec<String> = allowed.map(plain).collect();
    match wanted.into_iter().find(|name| !allowed.contains(&plain(name))) {
        None => Ok(()),
        Some(name) => Err(Blocked::toolchain_missing(format!(
            "the package `{name}` was not fetched. A reproducer may have the target's own dependencies, and {}. \
             Do without it, or have the user add `--allow-package {name}`",
            usual(toolchain).replace(' ', ", ")
        ))),
    }
}
