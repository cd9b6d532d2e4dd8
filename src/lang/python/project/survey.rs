//! Pins a project: builds it, resolves its dependencies, and names its package from what was installed.

use std::path::Path;

use anyhow::Result;
use percent_encoding::percent_decode_str;
use reqwest::Url;

use super::interpreter::Python;
use super::lockfile::{Build, Lockfile};
use super::metadata::{Metadata, plain_name};
use super::source::{self, REQUIREMENTS, Source};
use super::uv::{self, Uv, Wanted};
use super::{Project, wheel, without_dots};
use crate::base::files;
use crate::campaign::Recipe;
use crate::lang::Site;
use crate::record::{Package, ProjectPin, Toolchain};
use crate::toolchain::Blocked;

/// What `build_wheel.py` writes in a wheel's metadata for the target's root.
const ROOT_URL: &str = "file:///stakeout-target";

/// The last releases that have `pkg_resources`. Python used to come with them, so few projects declare it.
const OLD_SETUPTOOLS: (&str, &str) = ("setuptools", "<81");

pub fn survey(site: &Site) -> Result<ProjectPin> {
    let pin = as_declared(site)?;
    let (name, version) = OLD_SETUPTOOLS;
    let needs_it = |package: &Package| {
        source::imports_pkg_resources(&site.checkout.join(&package.path), &package.library)
    };
    if !pin.packages.iter().any(needs_it) || site.recipe.dependencies.names().any(|one| one == name)
    {
        return Ok(pin);
    }
    let dependencies = site.recipe.dependencies.with(name, version);
    let recipe = &Recipe { dependencies, ..site.recipe.clone() };
    Ok(Blocked::unless_unbuildable(as_declared(&Site { recipe, ..*site }))?.unwrap_or(pin))
}

fn as_declared(site: &Site) -> Result<ProjectPin> {
    let (python, source) = (Python::locate()?, Source::open(site.checkout, site.folder)?);
    let mut pin = ProjectPin {
        folder: site.folder.to_owned(),
        toolchain: Toolchain::Python,
        versions: python.versions(),
        packages: Vec::new(),
        lockfile: String::new(),
    };
    let found = match source.is_package()? {
        true => as_wheel(site, &source, &python, &pin)?,
        false => None,
    };
    if let Some((package, lockfile)) =
        found.map_or_else(|| as_it_is(site, &source, &python), |found| Ok(Some(found)))?
    {
        (pin.packages, pin.lockfile) = (vec![package], lockfile.text());
    }
    Ok(pin)
}

/// Builds and installs the project. `None` if its modules are to be imported from the folder instead.
fn as_wheel(
    site: &Site,
    source: &Source,
    python: &Python,
    pin: &ProjectPin,
) -> Result<Option<(Package, Lockfile)>> {
    let sandbox = site.sandbox()?;
    let uv = Uv { python, sandbox: &sandbox };
    let build = Build::pin(uv, site.checkout, site.folder);
    let is_optional = site.recipe.build.is_some() || !source.names_its_build();
    let Some(build) =
        (if is_optional { Blocked::unless_unbuildable(build)? } else { Some(build?) })
    else {
        return Ok(None);
    };
    let wheel = build.result(uv, site.checkout)?.join(wheel::UNPACKED);
    let metadata = Metadata::of_wheel(&wheel)?.unwrap_or_default();
    let mut lockfile = None;
    if metadata.requirements.is_empty()
        && !source.has_project_table()
        && source.has_file(REQUIREMENTS)
    {
        // This file may have the dependencies that `setup.py` leaves out, or only tools that do not install.
        let listed = resolve(site, source, uv, &metadata, Some(REQUIREMENTS));
        lockfile = Blocked::unless_unbuildable(
            listed.and_then(|one| uv.packages(&one.pins).map(|_| one)),
        )?;
    }
    let mut lockfile = lockfile.map_or_else(|| resolve(site, source, uv, &metadata, None), Ok)?;
    lockfile.builds.insert(0, build);

    let mut pin = ProjectPin { lockfile: lockfile.text(), ..pin.clone() };
    pin.packages.push(Package { name: metadata.name.clone(), ..Package::default() });
    let project = Project::with(python.clone(), &pin, site.checkout, site.recipe)?;
    let layout = project.installed(&sandbox, None)?.layout;
    let Some(library) = main_module(layout.modules.keys(), &metadata.name) else { return Ok(None) };
    // The package's folder must hold all of its source, and that of a compiled module may be anywhere.
    let holds_all =
        |root: &&String| layout.modules.values().all(|one| Path::new(one).starts_with(root));
    let is_within =
        |root: &&String| !layout.is_compiled && Path::new(root).starts_with(site.folder);
    let path =
        layout.roots.iter().filter(is_within).find(holds_all).map_or(site.folder, String::as_str);
    Ok(Some((package(metadata, library, path.to_owned()), lockfile)))
}

/// Pins a folder of modules that is not built. `None` if it has none.
fn as_it_is(site: &Site, source: &Source, python: &Python) -> Result<Option<(Package, Lockfile)>> {
    let path = source::join(site.folder, source::import_root(&site.checkout.join(site.folder)));
    let mut metadata = source.metadata()?;
    let file =
        (metadata.requirements.is_empty() && source.has_file(REQUIREMENTS)).then_some(REQUIREMENTS);
    if metadata.name.is_empty() {
        site.name.clone_into(&mut metadata.name);
    }
    let library =
        main_module(source::modules_in(&site.checkout.join(&path)).keys(), &metadata.name);
    let is_published = super::metadata::folder_in(&site.checkout.join(site.folder)).is_some();
    if library.is_none() && site.recipe.build.is_none() && !is_published {
        return Ok(None);
    }
    if site.recipe.build.is_some() {
        metadata.requirements.extend(source.backend().requires);
    }
    let mut lockfile = Lockfile::default();
    if file.is_some() || !metadata.requirements.is_empty() || !site.recipe.dependencies.is_empty() {
        let sandbox = site.sandbox()?;
        lockfile = resolve(site, source, Uv { python, sandbox: &sandbox }, &metadata, file)?;
    }
    Ok(Some((package(metadata, library.unwrap_or_default(), path), lockfile)))
}

fn package(metadata: Metadata, library: String, path: String) -> Package {
    let Metadata { name, version, scripts, .. } = metadata;
    Package { name, version, library, path, programs: scripts.into_keys().collect() }
}

/// The module that is named after the package, or else the first public one.
fn main_module<'a>(modules: impl Iterator<Item = &'a String>, package: &str) -> Option<String> {
    modules
        .min_by_key(|one| (one.starts_with('_'), plain_name(one) != plain_name(package)))
        .cloned()
}

/// Pins the project's dependencies, and builds those that are folders of the target.
fn resolve(
    site: &Site,
    source: &Source,
    uv: Uv,
    metadata: &Metadata,
    file: Option<&str>,
) -> Result<Lockfile> {
    let (scratch, more) = (uv.sandbox.scratch()?, &site.recipe.dependencies);
    let copy = scratch.path();
    let locked = source.folder_of_uv_lock().filter(|_| file.is_none());
    let lines = if locked.is_some() {
        uv.export(site.checkout, site.folder)?
    } else {
        let root = Url::from_file_path(copy).map(String::from).unwrap_or_default();
        let mut requirements =
            Vec::from_iter(metadata.requirements.iter().map(|line| line.replace(ROOT_URL, &root)));
        let file = file.or(source.has_uv_sources().then_some("pyproject.toml"));
        let needs_tree = file.is_some() || requirements.iter().any(|line| line.contains('@'));
        if needs_tree {
            files::copy_tree(site.checkout, copy)?;
        }
        requirements.extend(uv::requirements(more));
        let (constraints, preferences) = source.locked()?;
        let (excluded, tree) = (&*metadata.name, needs_tree.then_some((copy, site.folder)));
        uv.resolve(&Wanted { requirements, file, constraints, preferences, excluded, tree })?
    };
    let mut lockfile = Lockfile::default();
    for line in lines {
        match local_path(&line, copy, locked.unwrap_or(site.folder)) {
            None => lockfile.pins.push(line),
            Some(Some(folder)) if folder == site.folder => {}
            Some(Some(folder)) => lockfile.builds.push(Build::pin(uv, site.checkout, &folder)?),
            Some(None) => {
                return Err(Blocked::does_not_build(format!(
                    "the dependency `{line}` is outside the target; audit a folder that holds both"
                )));
            }
        }
    }
    if locked.is_some() {
        lockfile.pins.extend(uv.resolve_more(&lockfile.pins, more, &metadata.name)?);
    }
    Ok(lockfile)
}

/// If a line of uv's output names a path, returns that path from `root`, or `Some(None)` if it leads out.
/// A relative path starts at `folder`.
fn local_path(line: &str, root: &Path, folder: &str) -> Option<Option<String>> {
    let place = line.split(" ; ").next()?;
    let place = place
        .strip_prefix("-e ")
        .or(place.split_once(" @ ").map(|(_, place)| place))
        .unwrap_or(place);
    let path = match place.strip_prefix("file://") {
        Some(path) => percent_decode_str(path).decode_utf8_lossy(),
        None if place.contains("://") || place.contains("==") => return None,
        None => place.into(),
    };
    let plain = without_dots(&root.join(folder).join(&*path));
    Some(plain.strip_prefix(root).ok().map(|inside| inside.to_string_lossy().into_owned()))
}

#[test]
fn path_dependencies_are_told_from_pins_and_must_stay_in_the_target() {
    for (line, expected) in [
        ("six==1.17.0 ; os_name == 'nt'", None),
        ("kit @ https://files.test/kit.whl", None),
        ("-e ./core", Some(Some("libs/core"))),
        (
            "../vendor/kit-1-py3-none-any.whl ; os_name == 'posix'",
            Some(Some("vendor/kit-1-py3-none-any.whl")),
        ),
        ("core @ file:///copy/my%20libs/core", Some(Some("my libs/core"))),
        ("-e file:///copy", Some(Some(""))),
        ("../../beside", Some(None)),
        ("core @ file:///copy/../etc", Some(None)),
    ] {
        let found = local_path(line, Path::new("/copy"), "libs");
        assert_eq!(found.as_ref().map(Option::as_deref), expected, "{line}");
    }
}
