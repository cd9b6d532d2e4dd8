//! What a bundle needs to run a reproducer with nothing but Python.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::{Project, interpreter, wheel};
use crate::base::files;
use crate::base::text::shell_word;
use crate::lang::Script;
use crate::record::ReproSpec;
use crate::sandbox::{MIB, Sandbox};

impl Project {
    pub(super) fn write_bundle(
        &self,
        sandbox: &Sandbox,
        spec: &ReproSpec,
        folder: &Path,
    ) -> Result<Script> {
        let installed = self.for_reproducer(sandbox, spec, None)?;
        for packages in &installed.packages {
            let is_wanted = |file: &Path| !file.starts_with("bin") && is_portable(file);
            files::copy_tree_where(packages, &folder.join("packages"), is_wanted)?;
        }
        // A fix to a compiled module shows only if the bundle builds it again.
        let mut build = if installed.layout.is_compiled && !self.lockfile.builds.is_empty() {
            self.bundle_builds(sandbox, folder)?
        } else {
            let added: BTreeSet<&Path> =
                installed.layout.generated.iter().flat_map(|file| file.ancestors()).collect();
            files::create_dir(&folder.join("installed"))?;
            files::copy_tree_where(&installed.root, &folder.join("installed"), |file| {
                added.contains(file)
            })?;
            "cp -R installed/. target\ncd target\n".to_owned()
        };
        if let Some(line) = &self.build_line {
            let [folder, line] = [&format!("./{}", self.folder), line].map(|text| shell_word(text));
            build += &format!("cd {folder}\nPYTHONPATH=\"$BUNDLE/packages\" sh -ec {line}\n");
        }
        let root =
            |root: &String| format!("\"$BUNDLE\"/{}:", shell_word(&format!("target/{root}")));
        let roots: String = installed.layout.roots.iter().map(root).collect();
        let python =
            format!("PYTHONHASHSEED=0 PYTHONPATH={roots}\"$BUNDLE/packages\" exec python3 -B");
        let own = spec
            .own_program()
            .map(|name| self.own_program(sandbox, name, &installed))
            .transpose()?;
        let own = own.map(|[_, what]| match what.split_once(':') {
            Some((module, function)) => {
                ["-c".to_owned(), format!("import sys, {module}; sys.exit({module}.{function}())")]
            }
            None => ["-m".to_owned(), what],
        });
        Ok(Script {
            build,
            caller: format!("{python} ./{} \"$@\"", shell_word(&spec.entry)),
            own_program: own
                .iter()
                .map(|[flag, what]| format!("{python} {flag} {} \"$@\"", shell_word(what)))
                .collect(),
            own_words: own.into_iter().flatten().collect(),
        })
    }

    /// Adds the build tools to a bundle, and returns the commands that build and install its wheels.
    fn bundle_builds(&self, sandbox: &Sandbox, folder: &Path) -> Result<String> {
        let uv = self.uv(sandbox);
        files::copy_tree(&interpreter::scripts(sandbox)?, &folder.join("install"))?;
        let (mut commands, mut wheels) = ("rm -rf wheels\ncd target\n".to_owned(), Vec::new());
        for (number, build) in self.lockfile.builds.iter().enumerate() {
            let (tools, wheel) =
                (format!("install/tools-{number}"), PathBuf::from(format!("../wheels/{number}")));
            copy_tools(&uv.packages(&build.tools)?, &folder.join(&tools))?;
            if build.has_rust() {
                // Cargo unpacks the crates again from their archives.
                let is_wanted = |file: &Path| {
                    !file.starts_with("registry/src") && !file.starts_with(".global-cache")
                };
                let crates = build.result(uv, &self.checkout)?.join(wheel::CRATES);
                files::copy_tree_where(
                    &crates,
                    &folder.join(format!("{tools}-crates")),
                    is_wanted,
                )?;
                commands +=
                    &format!("CARGO_NET_OFFLINE=true CARGO_HOME=\"$BUNDLE/{tools}-crates\" ");
            }
            let request = shell_word(&build.request(&self.checkout, &wheel, false)?.to_string());
            commands += &format!(
                "PYTHONPATH=\"$BUNDLE/{tools}\" python3 -B ../install/build_wheel.py {request}\n"
            );
            wheels.push(wheel);
        }
        let request = shell_word(&self.placing(&wheels)?.to_string());
        Ok(format!("{commands}python3 -B ../install/place_wheels.py {request}\n"))
    }
}

/// Bytecode holds this machine's paths.
fn is_portable(file: &Path) -> bool {
    !file.iter().any(|part| part == "__pycache__")
}

/// Copies installed packages, and has their commands find Python on the PATH.
fn copy_tools(from: &Path, to: &Path) -> Result<()> {
    files::copy_tree_where(from, to, is_portable)?;
    for name in super::metadata::names_in(&to.join("bin")) {
        let name = format!("bin/{name}");
        let script =
            files::read_inside(to, &name, MIB).ok().and_then(|bytes| String::from_utf8(bytes).ok());
        let parts = script.as_ref().and_then(|script| script.split_once('\n'));
        if let Some((_, rest)) =
            parts.filter(|(first, _)| first.starts_with("#!") && first.contains("python"))
        {
            std::fs::write(to.join(name), format!("#!/usr/bin/env python3\n{rest}"))?;
        }
    }
    Ok(())
}
