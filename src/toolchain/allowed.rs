//! Which packages a reproducer may have fetched. A name goes to the registry, so an agent must not make one up.

use anyhow::Result;

use super::Blocked;
use crate::sandbox::Sandbox;

/// `pinned` are the target's own packages and dependencies, and `usual` the language's fixed list of runtimes,
/// encodings and test libraries. `plain` gives one spelling to names that the registry treats alike.
pub fn check<'a>(
    wanted: impl IntoIterator<Item = &'a String>,
    pinned: &[&str],
    usual: &str,
    plain: fn(&str) -> String,
    sandbox: &Sandbox,
) -> Result<()> {
    let given = sandbox.packages().iter().map(String::as_str);
    let allowed = usual.split(' ').chain(pinned.iter().copied()).chain(given);
    let allowed: Vec<String> = allowed.map(plain).collect();
    match wanted.into_iter().find(|name| !allowed.contains(&plain(name))) {
        None => Ok(()),
        Some(name) => Err(Blocked::toolchain_missing(format!(
            "the package `{name}` was not fetched. A reproducer may have the target's own dependencies, and {}. \
             Do without it, or have the user add `--allow-package {name}`",
            usual.replace(' ', ", ")
        ))),
    }
}
