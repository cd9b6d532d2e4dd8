//! libFuzzer, compiled once per machine from the sources in the `libfuzzer-sys` crate.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};

use super::{Rust, download};
use crate::base::cache;
use crate::base::{dirs, files, text};
use crate::sandbox::{Job, Sandbox};
use crate::toolchain::Blocked;
use crate::toolchain::tool::require_system_tool;

const VERSION: &str = "0.4.13";
/// These files define names that clash with the other files', so they are compiled separately.
const SEPARATE: [&str; 2] = ["FuzzerFork.cpp", "FuzzerInterceptors.cpp"];
/// This file is left out, since a harness has its own `main`.
const UNUSED: &str = "FuzzerMain.cpp";

/// Compiling the rest as one unit takes less than half as long as the crate's own build script.
const BUILD_SCRIPT: &str = r#"
    compile="c++ -std=c++17 -fPIC -fno-omit-frame-pointer -w -c"
    $compile -O2 -I "$0" engine.cpp & engine=$!
    $compile -O1 -fno-builtin "$@" && wait $engine && ld -r -o libfuzzer.o engine.o Fuzzer*.o
"#;

impl Rust {
    /// Returns the object file to link into a harness.
    pub fn libfuzzer(&self, sandbox: &Sandbox) -> Result<PathBuf> {
        let folder = dirs::cache()?.join(format!("libfuzzer/{VERSION}-{}", self.host));
        cache::build_once(&folder, sandbox.cancel(), || {
            require_system_tool("c++", "g++")?;
            let scratch = sandbox.scratch()?;
            let fetched = download(self, "libfuzzer-sys", Some(VERSION), scratch.path());
            let (package, _) =
                fetched.map_err(|cause| Blocked::toolchain_missing(format!("{cause:#}")))?;
            compile(sandbox, &package.join("libfuzzer"), &folder)
        })?;
        Ok(folder.join("libfuzzer.o"))
    }
}

fn compile(sandbox: &Sandbox, sources: &Path, folder: &Path) -> Result<()> {
    let entries = fs::read_dir(sources).context("libfuzzer-sys has no sources")?;
    let mut names: Vec<String> =
        entries.flatten().map(|file| file.file_name().to_string_lossy().into_owned()).collect();
    names.retain(|name| {
        name.ends_with(".cpp") && name != UNUSED && !SEPARATE.contains(&name.as_str())
    });
    names.sort();
    let includes: Vec<String> = names.iter().map(|name| format!("#include \"{name}\"\n")).collect();
    files::write(&folder.join("engine.cpp"), includes.concat())?;

    let job = Job::new("sh", folder, Duration::from_mins(15)).write(folder).read(sources);
    let job =
        job.args(["-c", BUILD_SCRIPT]).arg(sources).args(SEPARATE.map(|name| sources.join(name)));
    let compiler = sandbox.run(&job)?;
    if !compiler.succeeded() {
        let complaint = text::clip(&compiler.stderr, 2000);
        return Err(Blocked::toolchain_missing(format!(
            "libFuzzer needs a C++17 compiler, and c++ failed:\n{complaint}"
        )));
    }
    Ok(())
}
