//! The target's public interface, as rustdoc sees it after macros and `cfg`.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::Project;
use super::build::does_not_build;
use super::compile::{COMPILE_TIME, Diagnostic};
use crate::base::cache;
use crate::base::files;
use crate::record::{Id, Package};
use crate::sandbox::{Job, MIB, Sandbox};
use crate::toolchain::Blocked;

const LARGEST_API: u64 = 512 * MIB;

impl Project {
    fn api_name(&self, package: &Package) -> String {
        format!("api-{}", Id::of_fields([&self.rust.version, &package.name]).short())
    }

    fn api_folder(&self, package: &Package) -> PathBuf {
        self.folder.join(self.api_name(package))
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
        let built = self.api_folder(package);
        let folder = built.with_added_extension(Id::of(&source).short());
        cache::build_once(&folder, sandbox.cancel(), || {
            files::write(&folder.join("lib.rs"), &source)?;
            let named = api
                .external_crates
                .iter()
                .filter(|(id, _)| source.contains(&format!("crate_{id}::")));
            let externs =
                named.map(|(id, one)| format!("--extern=crate_{id}={}", one.path.display()));
            let search = [built.join(&self.rust.host), built.clone()]
                .map(|root| format!("-Ldependency={}", root.join("debug/deps").display()));
            let rustc = Job::new(self.rust.tool("rustc"), &folder, COMPILE_TIME)
                .args([
                    "--edition=2021",
                    "--crate-type=lib",
                    "--emit=metadata",
                    "--error-format=json",
                ])
                .args(externs.chain(search))
                .arg("lib.rs");
            let rustc = self.rust.equip(rustc).read(&built).write(&folder).keep_all_output();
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
        let folder = self.api_folder(package);
        cache::build_once(&folder, sandbox.cancel(), || {
            let job_in = |folder: &Path| {
                let job = self
                    .with_path_flags(sandbox, self.cargo("rustdoc", folder)?)?
                    .args(["--lib", "--keep-going"])
                    .arg(format!("--package={}@{}", package.name, package.version))
                    .args(["--", "-Zunstable-options", "--output-format=json", "--cap-lints=allow"])
                    .env("RUSTFLAGS", "--cap-lints=allow");
                // JSON output is unstable; this lets a stable toolchain give it.
                Ok(job.env("RUSTC_BOOTSTRAP", "1"))
            };
            self.copy_dependencies(sandbox, &self.api_name(package), &folder, job_in)?;
            let cargo = sandbox.run(&job_in(&folder)?)?;
            if !cargo.succeeded() {
                return Err(does_not_build(
                    "rustdoc cannot list the target's API",
                    &cargo,
                    &self.checkout,
                ));
            }
            Ok(())
        })?;

        let name = format!("{}/doc/{}.json", self.rust.host, package.library);
        let json = files::read_inside(&folder, &name, LARGEST_API)?;
        serde_json::from_slice(&json).map_err(|cause| {
            Blocked::toolchain_missing(format!(
                "the API listing of rustc {} cannot be read ({cause}). This stakeout reads rustdoc's \
                 format {}; run it with RUSTUP_TOOLCHAIN={}",
                self.rust.version,
                rustdoc_types::FORMAT_VERSION,
                env!("CARGO_PKG_RUST_VERSION"),
            ))
        })
    }
}
