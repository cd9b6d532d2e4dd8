//! The target's public interface, as rustdoc sees it after macros and `cfg`.

use anyhow::Result;

use super::Project;
use super::build::does_not_build;
use crate::base::files;
use crate::record::{Id, Package};
use crate::sandbox::{MIB, Sandbox};
use crate::toolchain::Blocked;

const LARGEST_API: u64 = 512 * MIB;

impl Project {
    pub fn api(&self, sandbox: &Sandbox, package: &Package) -> Result<rustdoc_types::Crate> {
        let key = Id::of_fields([&self.rust.version, &package.name]).short();
        let folder = self.folder.join(format!("api-{key}"));
        files::build_once(&folder, sandbox.cancel(), || {
            let job = self
                .cargo("rustdoc", &folder)?
                .args(["--lib", &format!("--package={}@{}", package.name, package.version)])
                .args(["--", "-Zunstable-options", "--output-format=json", "--cap-lints=allow"])
                .env("RUSTFLAGS", "--cap-lints=allow")
                // JSON output is unstable; this lets a stable toolchain give it.
                .env("RUSTC_BOOTSTRAP", "1");
            let cargo = sandbox.run(&job)?;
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
