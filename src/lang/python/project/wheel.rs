//! Builds one of the target's folders into a wheel with its own back end, in the sandbox.
//! The build has no network, unless it compiles Rust and has to fetch crates.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::{Value as Json, json};

use super::lockfile::Build;
use super::source::Source;
use super::uv::{Uv, Wanted};
use super::{failed_build, interpreter, metadata};
use crate::base::files;
use crate::sandbox::Job;
use crate::toolchain::relay::{Relay, Upstream};
use crate::toolchain::{Blocked, built, tool};

/// The subfolders of a build's result: the wheel's files, and cargo's home.
pub const UNPACKED: &str = "unpacked";
pub const CRATES: &str = "crates";
/// The name of the folder in which a copy of the target is built.
pub const COPY: &str = "stakeout-target";
const TOOLS_FOR_RUST: [&str; 2] = ["maturin==", "setuptools-rust=="];
const CRATES_IO: [&str; 2] = ["https://index.crates.io/", "https://static.crates.io/"];

/// The back end needs these requirements besides those that the project declares.
#[derive(Debug, thiserror::Error)]
#[error("the build needs more tools")]
struct NeedsMore(Vec<String>);

/// How much a build may still find out.
#[derive(Clone, Copy, PartialEq)]
enum Stage {
    /// It may ask for more tools.
    First,
    Pinned,
    /// It has only the crates that the pinned build fetched.
    Patched,
}

impl Build {
    /// Builds a folder for the first time, which shows what tools it needs.
    pub fn pin(uv: Uv, checkout: &Path, folder: &str) -> Result<Self> {
        let mut requires = Source::open(checkout, folder)?.backend().requires;
        let with = |requires: &[String]| {
            resolve_tools(uv, requires).map(|tools| Self { folder: folder.to_owned(), tools })
        };
        let build = with(&requires)?;
        match build.cached(uv, checkout, Stage::First).map_err(anyhow::Error::downcast) {
            Ok(_) => return Ok(build),
            Err(Ok(NeedsMore(more))) => requires.extend(more),
            Err(Err(error)) => return Err(error),
        }
        let build = with(&requires)?;
        build.result(uv, checkout).map(|_| build)
    }

    /// The folder of the build's result, which is made once per machine.
    pub fn result(&self, uv: Uv, checkout: &Path) -> Result<PathBuf> {
        self.cached(uv, checkout, Stage::Pinned)
    }

    /// Builds a patched copy of the target into `result`.
    pub fn again(&self, uv: Uv, checkout: &Path, patched: &Path, result: &Path) -> Result<()> {
        files::copy_tree(&self.result(uv, checkout)?.join(CRATES), &result.join(CRATES))?;
        self.run(uv, patched, result, Stage::Patched)
    }

    fn cached(&self, uv: Uv, checkout: &Path, stage: Stage) -> Result<PathBuf> {
        let key = json!([checkout, self, uv.python.version, interpreter::scripts(uv.sandbox)?]);
        let fill = |result: &Path| self.run(uv, checkout, result, stage);
        built::cached("python-wheel", &[&key.to_string()], uv.sandbox, fill)
    }

    pub fn has_rust(&self) -> bool {
        self.tools.iter().any(|pin| TOOLS_FOR_RUST.iter().any(|tool| pin.starts_with(tool)))
    }

    /// The argument of `build_wheel.py`.
    pub fn request(&self, tree: &Path, output: &Path, may_ask: bool) -> Result<Json> {
        let backend = Source::open(tree, &self.folder)?.backend();
        Ok(json!({
            "folder": self.folder, "backend": backend.name, "backend_path": backend.path,
            "output": output, "may_ask": may_ask,
        }))
    }

    fn run(&self, uv: Uv, tree: &Path, result: &Path, stage: Stage) -> Result<()> {
        let Uv { python, sandbox } = uv;
        let (tools, scratch) = (uv.packages(&self.tools)?, sandbox.scratch()?);
        let (copy, [unpacked, crates]) =
            (&scratch.path().join(COPY), [UNPACKED, CRATES].map(|one| result.join(one)));
        files::copy_tree(tree, copy)?;
        [&unpacked, &crates].into_iter().try_for_each(|folder| files::create_dir(folder))?;
        let request = self.request(tree, &unpacked, stage == Stage::First)?;
        let job = python.script(sandbox, "build_wheel.py", copy)?.arg(request.to_string());
        let mut job = job.write(copy).write(&unpacked).read(&tools).env("PYTHONPATH", &tools);
        // Some projects fall back to pure Python, so a missing compiler matters only if the build fails.
        let (mut relay, mut no_rust) = (None, None);
        if self.has_rust() {
            job = job.write(&crates).env("CARGO_HOME", &crates).env("MATURIN_NO_INSTALL_RUST", "1");
            // Line tables place a panic in the source.
            job = job
                .env("CARGO_PROFILE_RELEASE_DEBUG", "line-tables-only")
                .env("CARGO_PROFILE_RELEASE_STRIP", "false");
            match with_rust(job.clone()) {
                Ok(equipped) => job = equipped,
                Err(error) => no_rust = Some(error),
            }
            if stage == Stage::Patched {
                job = job.env("CARGO_NET_OFFLINE", "true");
            } else {
                let upstreams =
                    CRATES_IO.into_iter().map(Upstream::parse).collect::<Result<_>>()?;
                let relay = relay.insert(Relay::start(sandbox, upstreams)?);
                job = relay.equip(job).env("CARGO_HTTP_CAINFO", relay.certificate());
            }
        }
        let mut finished = sandbox.run(&job)?;
        if !finished.succeeded() {
            finished.stderr = finished.stderr.replace(&format!("{}/", copy.display()), "");
            let what =
                format!("building the wheel of `{}`", Path::new(".").join(&self.folder).display());
            return Err(no_rust.unwrap_or_else(|| failed_build(&what, &finished, relay.as_ref())));
        }
        match metadata::read(&unpacked, "more.txt")? {
            _ if metadata::folder_in(&unpacked).is_some() => Ok(()),
            more if more.is_empty() => {
                Err(Blocked::does_not_build("the build back end made no wheel"))
            }
            more => Err(NeedsMore(more.lines().map(String::from).collect()).into()),
        }
    }
}

/// Lets a job run the user's default Rust toolchain.
pub fn with_rust(job: Job) -> Result<Job> {
    let advice = "this package has a module in Rust, so install Rust from https://rustup.rs";
    let sysroot = PathBuf::from(tool::ask("rustc", &["--print", "sysroot"], advice)?);
    let job = job.search_first(&sysroot.join("bin"));
    Ok(if sysroot == Path::new("/usr") { job } else { job.read(&sysroot) })
}

/// Most projects ask for the same few back ends, so each list is resolved once a day.
fn resolve_tools(uv: Uv, requires: &[String]) -> Result<Vec<String>> {
    let today = jiff::Timestamp::now().strftime("%F").to_string();
    let key = [&*uv.python.version, &requires.join("\n"), &today];
    let folder = built::cached("python-tools", &key, uv.sandbox, |folder| {
        let pins = uv.resolve(&Wanted { requirements: requires.to_vec(), ..Wanted::default() })?;
        files::write(&folder.join("pins.txt"), pins.join("\n"))
    })?;
    Ok(metadata::read(&folder, "pins.txt")?.lines().map(String::from).collect())
}
