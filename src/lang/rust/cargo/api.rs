//! The target's public interface, as rustdoc sees it after macros and `cfg`.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::build::spec;
use super::compile::{COMPILE_TIME, Diagnostic};
use super::linking::Messages;
use super::{Project, Rust, errors};
use crate::base::cache;
use crate::base::files;
use crate::record::{Id, Package};
use crate::sandbox::{Job, MIB, Sandbox};
use crate::toolchain::Blocked;

const LARGEST_API: u64 = 512 * MIB;
/// The oldest release, 1.N, whose rustdoc writes a format that stakeout reads. Later formats, as far as 61,
/// only add fields.
const OLDEST_MINOR: u32 = 93;
/// What cargo printed as it ran rustdoc.
const MESSAGES: &str = "messages.json";

impl Project {
    /// The project with a toolchain that can list its API. An old one leaves that to the user's default.
    fn lister(&self) -> Result<Self> {
        let rust =
            if self.rust.minor() < OLDEST_MINOR { Rust::locate()? } else { self.rust.clone() };
        Ok(Self { rust, ..self.clone() })
    }

    /// Runs rustdoc, once per machine. Returns the build's folder, and cargo's messages.
    fn document(&self, sandbox: &Sandbox, package: &Package) -> Result<(PathBuf, Messages)> {
        let name = format!("api-{}", Id::of_fields([&self.rust.version, &package.name]).short());
        let (entry, folder) = (self.folder.join(&name), self.folder.join(&name).join("cargo"));
        cache::build_once(&entry, sandbox.cancel(), || {
            // JSON output is unstable; the variable lets a stable toolchain give it.
            let job = |subcommand, folder: &Path| {
                let job = self.with_path_flags(sandbox, self.cargo(subcommand, folder, &[])?)?;
                Ok(job.env("RUSTC_BOOTSTRAP", "1"))
            };
            // rustdoc needs its dependencies only checked, and all packages share that work.
            let checked = format!("check-{}", Id::of(&self.rust.version).short());
            self.copy_dependencies(sandbox, &checked, &folder, |folder| job("check", folder))?;
            let rustdoc = job("rustdoc", &folder)?
                .args(["--lib", &spec(package), "-Zunstable-options", "--output-format=json"])
                .args(["--", "--cap-lints=allow"]);
            let cargo = sandbox.run(&rustdoc.args(self.choices.cfg_flags()))?;
            if !cargo.succeeded() {
                let what = "rustdoc cannot list the target's API";
                return Err(errors::does_not_build(what, &cargo, &self.checkout));
            }
            files::write(&entry.join(MESSAGES), cargo.stdout)
        })?;
        Ok((folder, Messages::read(&fs::read_to_string(entry.join(MESSAGES))?)))
    }

    /// Asks the compiler, for each pair of a type and a trait, whether the type implements the trait. In a
    /// path, `crate_N` is the external crate with that id in `api`, and private modules are allowed.
    pub fn have_traits(
        &self,
        sandbox: &Sandbox,
        package: &Package,
        api: &rustdoc_types::Crate,
        mut questions: Vec<(&str, &str)>,
    ) -> Result<Vec<bool>> {
        if questions.is_empty() {
            return Ok(Vec::new());
        }
        // This last check must fail. If it does not, the compiler gave up before it checked any types.
        questions.push(("fn()", "Default"));
        let ask = |(ty, bound): &(&str, &str)| {
            format!("const _: () = {{ fn has<T: {bound}>() {{}} fn ask() {{ has::<{ty}>() }} }};\n")
        };
        let source: String = questions.iter().map(ask).collect();
        let lister = self.lister()?;
        let (built, messages) = lister.document(sandbox, package)?;
        let folder = built.with_added_extension(Id::of(&source).short());
        cache::build_once(&folder, sandbox.cancel(), || {
            files::write(&folder.join("lib.rs"), &source)?;
            let named = api
                .external_crates
                .iter()
                .filter(|(id, _)| source.contains(&format!("crate_{id}::")));
            let externs =
                named.map(|(id, one)| format!("--extern=crate_{id}={}", one.path.display()));
            let rustc = Job::new(lister.rust.tool("rustc"), &folder, COMPILE_TIME)
                .args([
                    "--edition=2021",
                    "--crate-type=lib",
                    "--emit=metadata",
                    "--error-format=json",
                ])
                .args(externs.chain(messages.search_flags()))
                .arg("lib.rs");
            let rustc = lister.rust.equip(rustc).read(&built).write(&folder).keep_all_output();
            let errors = Diagnostic::errors_of(&sandbox.run(&rustc)?);
            let refusals = errors.iter().filter(|error| error.code() != "E0603");
            let lines: BTreeSet<usize> = refusals.flat_map(Diagnostic::lines).collect();
            files::write(&folder.join("refused.json"), serde_json::to_vec(&lines)?)
        })?;
        let refused: BTreeSet<usize> =
            serde_json::from_slice(&fs::read(folder.join("refused.json"))?)?;
        let was_checked = refused.contains(&questions.len());
        Ok((1..questions.len()).map(|line| was_checked && !refused.contains(&line)).collect())
    }

    pub fn api(&self, sandbox: &Sandbox, package: &Package) -> Result<rustdoc_types::Crate> {
        let lister = self.lister()?;
        let (folder, messages) = lister.document(sandbox, package)?;
        let written = messages.artifacts.iter().flat_map(|one| &one.filenames);
        let mut listings = written.filter(|file| file.extension().is_some_and(|end| end == "json"));
        let name = listings.next_back().and_then(|file| file.strip_prefix(&folder).ok()?.to_str());
        let json =
            files::read_inside(&folder, name.context("rustdoc listed nothing")?, LARGEST_API)?;
        serde_json::from_slice(&json).map_err(|cause| {
            Blocked::toolchain_missing(format!(
                "the API listing of rustc {} cannot be read ({cause}). This stakeout reads rustdoc's \
                 format {}; run it with RUSTUP_TOOLCHAIN={}",
                lister.rust.version,
                rustdoc_types::FORMAT_VERSION,
                env!("CARGO_PKG_RUST_VERSION"),
            ))
        })
    }
}
