//! What a bundle needs to run a reproducer with forge alone.

use std::path::Path;

use anyhow::Result;

use super::config::{self, Optimiser};
use super::{CONFIG, Project, copy, packages, solc};
use crate::base::files;
use crate::base::text::shell_word;
use crate::lang::Script;
use crate::record::Reproducer;
use crate::sandbox::Sandbox;

/// Starts forge in the bundle's copy of the project, with the bundle's compilers as its own.
const FORGE: &str = "cd \"$BUNDLE/project\"\n\
    USER_HOME=$HOME HOME=$BUNDLE/compilers FOUNDRY_CONFIG=$BUNDLE/project/foundry.toml forge";

pub fn write(
    project: &Project,
    sandbox: &Sandbox,
    reproducer: &Reproducer,
    folder: &Path,
) -> Result<Script> {
    let setup = project.setup(sandbox)?;
    let layout = &setup.layout;
    packages::provide(sandbox, &setup.packages, layout, &folder.join("packages"))?;
    files::write(
        &folder.join(CONFIG),
        config::write(layout, &setup.settings, Optimiser::AsShipped)?,
    )?;
    solc::bundle(sandbox, &setup.compilers, folder)?;
    let tests = shell_word(&format!("project/{}", layout.callers()));
    let entry = shell_word(&layout.caller(&reproducer.spec.entry));
    Ok(Script {
        build: format!(
            "rm -rf project\nmkdir project\n\
             [ ! -d packages ] || cp -R packages/. project\n\
             (cd target && find . \\( -name '*.sol' -o -type l \\) ! -type d \
             -exec cp -P --remove-destination --parents -t ../project {{}} +)\n\
             rm -rf {tests} project/{CONFIG} project/.env project/remappings.txt\n\
             mkdir -p {tests}\ncp -R repro/. {tests}\n{}cp {CONFIG} project\n{FORGE} build --quiet\n",
            copy::shell_line("project"),
        ),
        // npm's launcher of forge exits 0 whatever happens.
        caller: format!(
            "{FORGE} test --fuzz-seed 1 --match-path {entry} --match-test \"^${{1%()}}\\(\" | tee result.txt\n\
             grep -q '^\\[PASS' result.txt && ! grep -q '^\\[FAIL' result.txt"
        ),
        ..Script::default()
    })
}
