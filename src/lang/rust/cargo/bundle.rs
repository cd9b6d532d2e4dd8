//! Adds the driver and its dependencies to a bundle, which cargo then builds with no stakeout.

use std::fs;
use std::path::Path;

use anyhow::Result;
use toml::{Table, Value};

use super::Project;
use super::driver::{self, Driver, LOCKFILE};
use super::project::CARGO_CONFIG;
use super::toolchain_file::Wanted;
use crate::base::files;
use crate::base::text::{self, shell_word};
use crate::lang::Script;
use crate::record::{Expect, Reproducer};
use crate::sandbox::Sandbox;
use crate::toolchain::Profile;

impl Project {
    pub(super) fn write_bundle(
        &self,
        sandbox: &Sandbox,
        reproducer: &Reproducer,
        folder: &Path,
    ) -> Result<Script> {
        let (spec, to) = (&reproducer.spec, folder.join("driver"));
        driver::write(&to, self.bundled_manifest(sandbox, reproducer)?)?;
        fs::copy(self.driver().join(LOCKFILE), to.join(LOCKFILE))?;
        if self.vendor().exists() {
            files::copy_tree(&self.vendor(), &to.join("vendor"))?;
        }
        let config = fs::read_to_string(self.fetched().join(CARGO_CONFIG))?;
        let config = config.replace(&format!("{}/", self.fetched().display()), "");
        files::write(&to.join(".cargo").join(CARGO_CONFIG), config)?;
        if let (Some(Wanted::Channel(name)), None) =
            (self.choices.toolchain.clone(), &self.toolchain_warning)
        {
            // A version is written in full, since `1.90` and `1.90.0` are two toolchains to rustup.
            let is_version = format!("{}.", self.rust.release()).starts_with(&format!("{name}."));
            let name = if is_version { self.rust.release().to_owned() } else { name };
            let file = toml::toml! { [toolchain] channel = name };
            files::write(&to.join("rust-toolchain.toml"), file.to_string())?;
        }

        let mut script = Script::default();
        script.build += "cd driver\nhost=$(rustc -vV | sed -n 's/^host: //p')\n";
        let mut cargo =
            "cargo build --quiet --release --offline --target \"$host\" --target-dir ../build"
                .to_owned();
        let mut flags: Vec<String> = self.choices.cfg_flags().collect();
        if spec.expect == Expect::Unsound {
            script.build += "export RUSTC_BOOTSTRAP=1\n";
            flags.push("-Zsanitizer=address".to_owned());
        }
        if !flags.is_empty() {
            // Flags under this key are added to the user's own, and only the variables override them.
            let setting = format!("--config=target.'cfg(all())'.rustflags={}", Value::from(flags));
            script.build += "unset RUSTFLAGS CARGO_ENCODED_RUSTFLAGS\n";
            cargo += &format!(" {}", shell_word(&setting));
            script.own_words.push(setting);
        }
        let features = Vec::from_iter(&self.choices.chosen | &self.extras.features);
        if !features.is_empty() {
            script.own_words.push("--workspace".to_owned());
            script.own_words.push(format!("--features={}", features.join(",")));
        }
        script.build += &format!("{cargo}\n");
        let run =
            |name: &str| format!("exec \"$BUNDLE\"/build/*/release/{} \"$@\"", shell_word(name));
        script.caller = run("repro");
        if let Some(name) = spec.own_program() {
            let package = shell_word(&self.package_with(name)?.name);
            script.build += &format!("{cargo} --package {package} --bin {}\n", shell_word(name));
            script.own_program = run(name);
        }
        Ok(script)
    }

    /// The driver's manifest, with the reproducer as its program and the crates that the reproducer names.
    fn bundled_manifest(&self, sandbox: &Sandbox, reproducer: &Reproducer) -> Result<Table> {
        let (build, root) = (self.build_as(sandbox, Profile::Release)?, Path::new("../target"));
        let mut sections = Driver { packages: &build.packages(), ..self.plan() }.sections(root)?;
        let Some(entry) = reproducer.spec.caller() else { return Ok(sections) };
        let path = format!("../repro/{entry}");
        sections.extend(toml::toml! { [[bin]] name = "repro" path = path });
        let sources = reproducer.files.values().flat_map(|bytes| str::from_utf8(bytes));
        let is_named =
            |name: &str| sources.clone().flat_map(text::identifiers).any(|one| one == name);
        let used =
            build.linking.libraries.iter().filter(|one| !one.is_in_driver && is_named(&one.name));
        if let Some(Value::Table(dependencies)) = sections.get_mut("dependencies") {
            for (key, value) in used.map(|library| library.as_dependency(&self.checkout, root)) {
                dependencies.entry(key).or_insert(value);
            }
        }
        Ok(sections)
    }
}
