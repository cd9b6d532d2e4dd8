//! The user's registries. The relay gets their credentials, and an installer only their addresses.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::Deserialize;

use crate::lang::node::executable::Node;
use crate::lang::node::project::npm;
use crate::toolchain::relay::Upstream;
use crate::toolchain::tool;

/// The addresses by which lockfiles name the public registry. A pin uses the first.
const PUBLIC: [&str; 3] =
    ["https://registry.npmjs.org/", "https://registry.yarnpkg.com/", "http://registry.npmjs.org/"];

#[derive(Deserialize)]
pub struct Registries {
    /// npm's settings `registry` and `@scope:registry`. Each address ends in a slash.
    pub settings: BTreeMap<String, String>,
    /// Each address, with the value of its `Authorization` header.
    upstreams: Vec<(String, Option<String>)>,
}

impl Registries {
    pub fn ask(node: &Node) -> Result<Self> {
        // A version manager may put a program of its own on the PATH. npm is then beside Node.
        let program = npm::locate()?;
        let beside_node = node.executable.with_file_name("../lib/node_modules/npm");
        let folder = program.ancestors().nth(2).filter(|one| one.join("bin/npm-cli.js").exists());
        let folder = folder.unwrap_or(&beside_node).to_string_lossy();
        let question = ["-e", include_str!("../support/registries.cjs"), &folder];
        let answer = tool::ask(&node.executable, &question, "check your npm settings")?;
        Ok(serde_json::from_str(&answer)?)
    }

    pub fn upstreams(&self) -> Vec<Upstream> {
        let all = self.upstreams.iter().cloned();
        all.map(|(url, authorization)| Upstream { url, authorization }).collect()
    }

    pub fn main(&self) -> &str {
        self.settings.get("registry").map_or(PUBLIC[0], String::as_str)
    }

    /// Points a lockfile's downloads from the public registry at the user's own, as npm does by itself.
    pub fn for_this_machine(&self, lockfile: &str) -> String {
        PUBLIC.iter().fold(lockfile.to_owned(), |text, public| text.replace(public, self.main()))
    }

    /// The reverse, so that a machine with another mirror can install from the pin.
    pub fn for_any_machine(&self, lockfile: &str) -> String {
        lockfile.replace(self.main(), PUBLIC[0])
    }
}
