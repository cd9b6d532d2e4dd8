//! Works out how a project is built: its layout, settings, compilers and npm packages. The pin holds the
//! result, so that every machine builds it in the same way.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use semver::Version;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::config::{self, RESTRICTIONS, Settings};
use super::imports::{Graph, Import};
use super::layout::{Layout, MODULES};
use super::outline::items;
use super::packages::{self, Origin};
use super::paths::{self, join};
use super::registry::{self, Wanted};
use super::versions::{self, HARNESS, Requirement};
use super::{CONFIG, Forge, REMAPPINGS, copy, hardhat, lockfiles, solc};
use crate::base::text;
use crate::lang::solidity::declarations;
use crate::sandbox::Sandbox;
use crate::toolchain::Blocked;

/// Each round finds the packages that those of the last round import.
const MOST_ROUNDS: usize = 8;
const MOST_NAMED: usize = 8;

#[derive(Clone, Default, Deserialize, Serialize)]
pub struct Setup {
    pub layout: Layout,
    pub settings: Settings,
    /// It is empty if the project has no contracts.
    pub compilers: Vec<Version>,
    /// The lockfile of the npm packages that the contracts import.
    pub packages: String,
}

/// A project whose set-up is to be worked out.
pub struct Inquiry<'a> {
    pub forge: &'a Forge,
    pub sandbox: &'a Sandbox,
    pub checkout: &'a Path,
    pub folder: &'a str,
}

/// What is known of a project with the packages that have been found so far.
struct Round {
    setup: Setup,
    /// The version that the settings name.
    solc: Option<Version>,
    graph: Graph,
    shipped: Vec<String>,
    tests: Vec<String>,
}

impl Inquiry<'_> {
    /// `packages` is the lockfile to start from, which may be empty.
    pub fn run(&self, packages: &str) -> Result<Setup> {
        let project = self.checkout.join(self.folder);
        let config = hardhat::config_in(&project);
        if project.join(CONFIG).is_file() || config.is_none() {
            let setup = self.of_tool(packages, None)?;
            if !setup.compilers.is_empty() {
                return Ok(setup);
            }
        }
        let Some(file) = config else { return Ok(Setup::default()) };
        let hardhat = hardhat::evaluate(self.sandbox, self.checkout, self.folder, &file)?;
        self.of_tool(packages, Some(&hardhat))
    }

    fn of_tool(&self, packages: &str, hardhat: Option<&hardhat::Config>) -> Result<Setup> {
        let (mut wanted, mut members) = (Wanted::new(), BTreeMap::new());
        let mut round = self.look(
            Setup { packages: packages.to_owned(), ..Setup::default() },
            &members,
            hardhat,
        )?;
        let earlier = lockfiles::read_text(self.checkout, &join(self.folder, lockfiles::OF_NPM));
        for _ in 0..MOST_ROUNDS {
            let known = members.len();
            let needed = self.unmet(&round, &round.shipped, &wanted, &mut members);
            let for_tests = self.unmet(&round, &round.tests, &wanted, &mut members);
            let mut setup = round.setup.clone();
            // An earlier release pinned the packages and nothing else.
            if packages.is_empty() && needed.len() + for_tests.len() > 0 {
                wanted.extend(needed);
                let all = for_tests.into_iter().chain(wanted.clone()).collect();
                setup.packages = match registry::resolve(self.sandbox, &all, &earlier) {
                    Ok(lockfile) => {
                        wanted = all;
                        lockfile
                    }
                    // A test whose package is missing is reported when it is run.
                    Err(_) if all != wanted => registry::resolve(self.sandbox, &wanted, &earlier)?,
                    Err(error) => return Err(error),
                };
            }
            if setup.packages == round.setup.packages && members.len() == known {
                break;
            }
            round = self.look(setup, &members, hardhat)?;
        }
        self.refuse_missing(&round)?;
        round.choose_compilers(hardhat)
    }

    /// Asks forge for the settings, in a copy that has the packages of `earlier`, and follows the imports.
    fn look(
        &self,
        earlier: Setup,
        members: &BTreeMap<String, String>,
        hardhat: Option<&hardhat::Config>,
    ) -> Result<Round> {
        let scratch = self.sandbox.scratch()?;
        let (root, folder) = (scratch.path(), self.folder);
        let places = Layout { folder: folder.to_owned(), ..earlier.layout };
        let provided = packages::provide(self.sandbox, &earlier.packages, &places, root)?;
        copy::tree(self.checkout, root, &[], |path| {
            copy::is_solidity(path)
                || path.ends_with(REMAPPINGS)
                || path.extension().is_some_and(|it| it == "toml")
        })?;
        let mut job = self.forge.job(&root.join(folder)).read(root).keep_all_output();
        if hardhat.is_some() {
            job = job.env("FOUNDRY_AUTO_DETECT_REMAPPINGS", "false");
        }
        let finished = self.sandbox.run(&job.args(["config", "--json", "--root", "."]))?;
        let answer: Value = serde_json::from_str(&finished.stdout).map_err(|_| {
            let complaint = finished.stderr.replace(&format!("{}/", root.display()), "");
            Blocked::does_not_build(format!(
                "forge cannot read the project's settings:\n{}",
                text::clip(&complaint, 4000)
            ))
        })?;
        let (mut layout, settings) = config::read(&answer, root, folder);
        if let Some(hardhat) = hardhat {
            layout.sources = hardhat.sources.iter().map(|path| join(folder, path)).collect();
            layout.tests = join(folder, &hardhat.tests);
        }
        members.iter().for_each(|(name, at)| packages::link(&mut layout, name, at));
        let declared =
            paths::ancestors(folder).flat_map(|at| packages::declared(self.checkout, at));
        for name in provided.into_iter().chain(declared.map(|(name, _)| name)) {
            let mut places =
                paths::ancestors(folder).map(|at| join(at, &format!("{MODULES}/{name}")));
            places.find(|place| root.join(place).is_dir()).inspect(|at| layout.remap(&name, at));
        }
        layout.remap_roots(root);
        let own = layout.own_files(root);
        let graph = Graph::new(root, &layout, &own);
        let is_tool = |file: &&String| {
            declarations::is_tool(paths::strip(file, folder).unwrap_or(file), &graph.0[*file].text)
        };
        let others: Vec<String> =
            own.iter().filter(|file| !layout.is_test(file)).cloned().collect();
        layout.tools = graph.importers(&others, &others.iter().filter(is_tool).cloned().collect());
        let shipped = own.iter().filter(|file| layout.ships(file)).cloned().collect();
        let tests =
            own.into_iter().filter(|it| layout.is_test(it) && !layout.is_skipped(it)).collect();
        // A path names a program of the target's choice, so only a version is taken.
        let solc = answer["solc"].as_str().and_then(solc::release).filter(|_| hardhat.is_none());
        let setup = Setup { layout, settings, compilers: Vec::new(), packages: earlier.packages };
        Ok(Round { setup, solc, graph, shipped, tests })
    }

    fn origin(&self, import: &Import, name: &str) -> Option<Origin> {
        let near = Some(paths::parent(&import.importer)).filter(|it| !it.contains(MODULES));
        packages::origin(self.checkout, &[near.unwrap_or(self.folder), self.folder], name)
    }

    /// The registry's packages that `files` import and that are not `wanted` yet. Packages in the repository
    /// are added to `members`.
    fn unmet(
        &self,
        round: &Round,
        files: &[String],
        wanted: &Wanted,
        members: &mut BTreeMap<String, String>,
    ) -> Wanted {
        let imports =
            round.graph.imports_of(files).filter(|one| !self.checkout.join(&one.file).is_file());
        let mut suppliers: BTreeMap<String, &Import> =
            imports.filter_map(|one| Some((packages::supplier(one)?, one))).collect();
        suppliers.retain(|name, _| !wanted.contains_key(name));
        let mut unmet = Wanted::new();
        for (name, import) in suppliers {
            match self.origin(import, &name) {
                Some(Origin::Registry(range)) => drop(unmet.insert(name, range.into())),
                Some(Origin::Workspace(folder)) => drop(members.insert(name, folder)),
                Some(Origin::Elsewhere(_)) | None => {}
            }
        }
        unmet
    }

    /// Fails if the contracts that ship import a file that is not there. What only tests import may be missing.
    fn refuse_missing(&self, round: &Round) -> Result<()> {
        let missing = round.graph.imports_of(&round.shipped).filter(|import| import.is_missing);
        let one_each: BTreeMap<String, &Import> =
            missing.map(|import| (packages::package_of(&import.written), import)).collect();
        let describe = |import: &&Import| {
            let Import { importer, written, .. } = import;
            format!("{importer} imports {written}, which is missing: {}", self.way_out(import))
        };
        let lines: Vec<String> = one_each.values().take(MOST_NAMED).map(describe).collect();
        if lines.is_empty() { Ok(()) } else { Err(Blocked::does_not_build(lines.join("\n"))) }
    }

    fn way_out(&self, import: &Import) -> String {
        let (file, read) = (&import.file, |at: &str, name: &str| {
            lockfiles::read_text(self.checkout, &join(at, name))
        });
        let package =
            packages::supplier(import).and_then(|name| Some((self.origin(import, &name)?, name)));
        let path = text::pattern(r"(?m)^\s*path\s*=\s*(.*\S)");
        let mut absent = Vec::new();
        for above in paths::ancestors(paths::parent(file)).chain(paths::ancestors(self.folder)) {
            let listed = read(above, ".gitmodules");
            absent.extend(path.captures_iter(&listed).map(|found| join(above, &found[1])));
        }
        absent.retain(|folder| !self.checkout.join(folder).exists());
        // Forge works out the remapping for a submodule only once that is checked out.
        let is_unmapped = *file == import.written;
        let mut holders = absent.iter().filter(|folder| paths::is_in(file, folder));
        let has_soldeer = !read(self.folder, "soldeer.lock").is_empty()
            || read(self.folder, CONFIG).contains("[dependencies]");
        let submodules =
            "run `git submodule update --init --recursive`, or for a URL add --recurse-submodules";
        match (package, holders.next()) {
            _ if file.starts_with("../") => {
                format!("{file} is outside the target; give a folder that holds both")
            }
            (_, Some(folder)) => format!("the submodule {folder} is not checked out; {submodules}"),
            (Some((Origin::Elsewhere(address), name)), _) => format!(
                "the package {name} comes from {address}, which stakeout does not contact; run `npm install` or your package manager's like, and give that folder"
            ),
            (Some((_, name)), _) => {
                format!("the package {name} has no such file; check its version")
            }
            _ if has_soldeer && (is_unmapped || file.contains("dependencies/")) => {
                "run `forge soldeer install`, and give that folder".to_owned()
            }
            _ if is_unmapped && !absent.is_empty() => {
                format!("some submodules are not checked out; {submodules}")
            }
            _ => format!(
                "the snapshot has no {file}; install the dependency that has it, or if git ignores that file, `git add --force` it"
            ),
        }
    }
}

impl Round {
    fn choose_compilers(self, hardhat: Option<&hardhat::Config>) -> Result<Setup> {
        let Self { mut setup, solc, graph, shipped, tests } = self;
        if shipped.is_empty() {
            return Ok(setup);
        }
        let installed: Vec<Version> = solc::installed().into_keys().collect();
        let mut restrictions =
            setup.settings.get(RESTRICTIONS).map(items).unwrap_or_default().to_vec();
        if let Some(hardhat) = hardhat.filter(|config| !config.compilers.is_empty()) {
            (setup.compilers, setup.settings) =
                hardhat.translate(&setup.layout.folder, &shipped, &graph)?;
        } else if let Some(version) = solc {
            if version < HARNESS {
                // The harness brings a second compiler, which forge would otherwise prefer.
                let hold = |file: &String| json!({"paths": globset::escape(file), "version": format!("={version}")});
                restrictions.extend(shipped.iter().map(hold));
                setup.settings.insert(RESTRICTIONS.to_owned(), restrictions.into());
            }
            setup.compilers = vec![version];
        } else {
            let limits = restrictions.iter().filter_map(|one| {
                Some((one["paths"].as_str()?, Requirement::parse(one["version"].as_str()?)?))
            });
            let limits: Vec<_> = limits.collect();
            let needs = |file: &String| {
                let nodes = graph.closure(std::slice::from_ref(file));
                let applied = limits
                    .iter()
                    .filter(|(glob, _)| nodes.keys().any(|it| paths::matches(glob, it)));
                let pragmas = nodes.values().flat_map(|node| &node.pragmas);
                pragmas.chain(applied.map(|(_, range)| range)).cloned().collect()
            };
            let builds = |file: &&String| {
                !graph.imports_of(std::slice::from_ref(file)).any(|it| it.is_missing)
            };
            let files: Vec<_> =
                shipped.iter().chain(tests.iter().filter(builds)).map(needs).collect();
            setup.compilers = versions::choose(&files, &installed);
        }
        if setup.compilers.iter().all(|version| *version < HARNESS) {
            setup.compilers.extend(versions::for_harness(&installed));
        }
        Ok(setup)
    }
}
