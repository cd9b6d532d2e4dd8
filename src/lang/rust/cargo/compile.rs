//! Compiles small programs with rustc alone, against a build that they cannot alter.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use serde::Deserialize;

use super::build::Build;
use super::errors;
use crate::base::{files, text};
use crate::record::Package;
use crate::sandbox::{Finished, Job, Sandbox};
use crate::toolchain::frame::CALLER_ROOT;

pub(super) const COMPILE_TIME: Duration = Duration::from_mins(5);
/// The compiler's error codes for using `unsafe`, or an item or a field that is not public.
const PRIVACY_ERRORS: [&str; 8] =
    ["unsafe_code", "E0133", "E0451", "E0453", "E0603", "E0616", "E0624", "E0639"];

/// A single-file program that calls the target.
pub struct Source<'a> {
    pub folder: &'a Path,
    pub entry: &'a str,
    pub flags: &'a [String],
    /// Further folders that the compiler may read.
    pub reads: &'a [&'a Path],
}

pub enum Compiled {
    Binary(PathBuf),
    Refused { errors: String, for_private_access: bool },
}

impl Build {
    /// Compiles `program` with the probe linked in. The binary goes in `out`.
    pub fn compile(&self, sandbox: &Sandbox, program: &Source, out: &Path) -> Result<Compiled> {
        let sources = out.join("sources");
        files::copy_tree(program.folder, &sources)?;
        let entry = sources.join(program.entry);
        let source = text::decode(&fs::read(&entry)?, program.entry)?;
        files::write(
            &entry,
            source + "\n#[allow(unused_extern_crates)] extern crate stakeout_probe as _;\n",
        )?;

        let binary = out.join("program");
        let rust = &self.project.rust;
        let probe = rust.probe(sandbox)?;
        let mut job = rust
            .equip(Job::new(rust.tool("rustc"), &sources, COMPILE_TIME))
            .args(["--edition=2021".to_owned(), format!("-L{}", probe.display())])
            .read(&probe)
            .read(&self.folder)
            .read(&self.project.fetched())
            .write(out)
            .keep_all_output();
        job = program.reads.iter().fold(job, |job, folder| job.read(folder));
        job = self
            .allow_flags(job)
            .args(self.project.path_flags())
            .args(self.compiler_flags().into_iter().chain(self.link_flags()))
            .args(program.flags)
            .arg(format!("--remap-path-prefix={}={CALLER_ROOT}", sources.display()))
            .args([
                "--crate-name=repro",
                "--crate-type=bin",
                "-Cdebuginfo=line-tables-only",
                "--error-format=json",
            ])
            .arg("-o")
            .arg(&binary)
            .args(["--", program.entry]);
        let rustc = sandbox.run(&job).context("cannot run rustc")?;
        let compiled = self.read_diagnostics(&rustc, binary)?;
        if let Compiled::Refused { errors, .. } = &compiled {
            // A program is not at fault for naming a library that is missing from the build.
            let is_named = |one: &&Package| errors.contains(&format!("`{}`", one.library));
            for package in self.project.packages.iter().filter(is_named) {
                self.require(sandbox, package)?;
            }
        }
        Ok(compiled)
    }

    fn read_diagnostics(&self, rustc: &Finished, binary: PathBuf) -> Result<Compiled> {
        if rustc.succeeded() {
            return Ok(Compiled::Binary(binary));
        }
        let errors = Diagnostic::errors_of(rustc);
        let rendered: String =
            errors.iter().filter_map(|error| error.rendered.as_deref()).collect();
        // A killed compiler, a linker error or a full disk is the machine's fault, not the program's.
        let is_the_machine = |error: &Diagnostic| {
            error.message.starts_with("linking with") || error.message.contains("(os error 28)")
        };
        if errors.is_empty() || errors.iter().any(is_the_machine) {
            let complaint = if errors.is_empty() { &rustc.stderr } else { &rendered };
            if errors::missing_from_system(complaint).is_some() {
                let checkout = &self.project.checkout;
                return Err(errors::from_complaint(
                    "the target cannot be linked",
                    complaint,
                    checkout,
                ));
            }
            bail!("rustc {}: {}", rustc.end, text::clip(complaint, 2000));
        }
        let for_private_access = errors.iter().any(|error| PRIVACY_ERRORS.contains(&error.code()));
        Ok(Compiled::Refused { errors: rendered, for_private_access })
    }
}

#[derive(Deserialize)]
pub(super) struct Diagnostic {
    message: String,
    level: String,
    code: Option<DiagnosticCode>,
    rendered: Option<String>,
    spans: Vec<Span>,
}

#[derive(Deserialize)]
struct Span {
    line_start: usize,
    is_primary: bool,
}

#[derive(Deserialize)]
struct DiagnosticCode {
    code: String,
}

impl Diagnostic {
    pub fn errors_of(rustc: &Finished) -> Vec<Self> {
        let all = rustc.stderr.lines().filter_map(|line| serde_json::from_str::<Self>(line).ok());
        all.filter(|one| one.level == "error").collect()
    }

    pub fn lines(&self) -> impl Iterator<Item = usize> {
        self.spans.iter().filter(|span| span.is_primary).map(|span| span.line_start)
    }

    pub fn code(&self) -> &str {
        self.code.as_ref().map_or("", |code| &code.code)
    }
}
