//! Finds a CLI's native program, which runs in the sandbox with no Node.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::{Cli, Profile};
use crate::base::host;
use crate::sandbox::Job;

pub struct Program(PathBuf);

impl Program {
    pub fn find(cli: Cli, profile: &Profile) -> Result<Self> {
        let package = match cli {
            Cli::Claude => "@anthropic-ai/claude-code",
            Cli::Codex => "@openai/codex",
        };
        let found = match &profile.program {
            Some(path) => path.canonicalize().ok().with_context(|| {
                format!("the profile's `program`, {}, does not exist", path.display())
            })?,
            None => host::find(cli.as_str())
                .with_context(|| format!("{cli} is not on PATH; run `npm install -g {package}`"))?,
        };
        // npm puts a script on PATH, and the program in a package of its own.
        let arch = std::env::consts::ARCH;
        let platform =
            format!("{package}-linux-{}", if arch == "x86_64" { "x64" } else { "arm64" });
        let inside = match cli {
            Cli::Claude => "claude".to_owned(),
            Cli::Codex => format!("vendor/{arch}-unknown-linux-musl/bin/codex"),
        };
        let beside = |folder: &Path| folder.join("node_modules").join(&platform).join(&inside);
        let in_npm = found.iter().any(|part| part == "node_modules");
        let packaged = found.ancestors().filter(|_| in_npm).map(beside);
        let native = std::iter::once(found.clone()).chain(packaged).find(|path| is_native(path));
        let native = native.with_context(|| {
            format!(
                "{} is a script, which cannot run in the sandbox; set the profile's `program` to the program that it starts",
                found.display()
            )
        })?;
        Ok(Self(native.canonicalize()?))
    }

    pub fn run(&self, job: Job) -> Job {
        // Codex starts helper programs from its package, so the whole package is mounted.
        let package =
            self.0.ancestors().take(3).find(|folder| folder.join("codex-package.json").exists());
        job.read(package.unwrap_or(&self.0)).program(&self.0)
    }
}

fn is_native(path: &Path) -> bool {
    let mut magic = [0; 4];
    File::open(path).and_then(|mut file| file.read_exact(&mut magic)).is_ok()
        && magic == *b"\x7fELF"
}
