//! Asks `go` for a project's modules and programs. This needs none of their dependencies.

use std::path::Path;

use anyhow::Result;

use super::tool::{FIELDS, Go, GoModule, GoPackage, objects};
use crate::base::files;
use crate::lang::Site;
use crate::record::source::may_ship;
use crate::record::{Package, ProjectPin, Toolchain};
use crate::sandbox::Sandbox;

/// A pin's `lockfile` is this name if the project is a workspace. The versions need no record of their own,
/// since `go.mod` and `go.sum` fix them.
pub const WORKSPACE: &str = "go.work";

pub fn survey(site: &Site) -> Result<ProjectPin> {
    let (go, sandbox, folder) = (Go::locate()?, site.sandbox()?, site.checkout.join(site.folder));
    let list_modules = |is_workspace: bool| {
        let job = go.job(&folder).read(site.checkout).args(["list", "-m", "-json"]);
        let workspace = if is_workspace { folder.join(WORKSPACE) } else { "off".into() };
        sandbox.run(&job.env("GOWORK", workspace))
    };
    let mut is_workspace = folder.join(WORKSPACE).is_file();
    let mut listed = list_modules(is_workspace)?;
    // A workspace may name folders that only its author has. The module then stands alone, as it ships.
    if is_workspace && !listed.succeeded() && folder.join("go.mod").is_file() {
        (is_workspace, listed) = (false, list_modules(false)?);
    }
    if !listed.succeeded() {
        return Err(go.refusal(&listed.stderr, site.checkout));
    }
    let mut packages = Vec::new();
    for module in objects::<GoModule>(&listed)? {
        let Ok(path) = module.dir.strip_prefix(site.checkout) else { continue };
        let own = packages_alone(&go, &sandbox, site.checkout, &module)?;
        let shipped = || own.iter().filter(|one| one.has_code() && ships(one, &module.dir));
        if shipped().next().is_none() {
            continue;
        }
        let has_library = shipped().any(|one| one.name != "main");
        packages.push(Package {
            library: if has_library { module.path.clone() } else { String::new() },
            path: path.to_string_lossy().into_owned(),
            programs: shipped().filter_map(GoPackage::program).map(String::from).collect(),
            name: module.path,
            version: String::new(),
        });
    }
    Ok(ProjectPin {
        folder: site.folder.to_owned(),
        toolchain: Toolchain::Go,
        versions: [("go".to_owned(), go.version)].into(),
        packages,
        lockfile: if is_workspace { WORKSPACE.to_owned() } else { String::new() },
    })
}

/// Whether a package is outside its module's folders of tests, examples and documentation.
pub fn ships(package: &GoPackage, module: &Path) -> bool {
    let inside = package.dir.strip_prefix(module).unwrap_or(Path::new(""));
    inside.iter().all(|name| may_ship(&name.to_string_lossy()))
}

/// Lists a module's own packages as if it required nothing, so that nothing has to be downloaded.
fn packages_alone(
    go: &Go,
    sandbox: &Sandbox,
    checkout: &Path,
    module: &GoModule,
) -> Result<Vec<GoPackage>> {
    let scratch = sandbox.scratch()?;
    let manifest = scratch.path().join("go.mod");
    files::write(&manifest, format!("module {:?}\ngo 1.19\n", module.path))?;
    let job = go.job(&module.dir).read(checkout).write(scratch.path());
    let job = job.args(["list", "-e", "-find", FIELDS, "-mod=readonly", "-modfile"]).arg(manifest);
    let listed = sandbox.run(&job.arg("./..."))?;
    if listed.succeeded() { objects(&listed) } else { Err(go.refusal(&listed.stderr, checkout)) }
}
