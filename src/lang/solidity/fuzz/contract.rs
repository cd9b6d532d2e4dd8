//! The target's contracts that can be deployed and called.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::Result;
use semver::Version;

use super::abi::{self, Function};
use super::changed::Affected;
use super::comparison::{Base, Comparison};
use super::deployment::Deployment;
use super::oracles::Oracles;
use super::source_file::{ABSTRACT, SourceFile};
use super::units;
use super::wrapper::{Forwarder, Wrapper};
use crate::lang::Project as _;
use crate::lang::solidity::foundry::{Compiled, Layout, Outline, Project, paths};
use crate::record::{Location, Note, layout};
use crate::sandbox::Sandbox;

pub struct Contract {
    pub file: String,
    pub name: String,
    /// The target's files that the contract is built from, its own first.
    pub files: Vec<String>,
    /// The folder of the tests that import the contract.
    callers: String,
    /// The contract's compiler, if that is too old for a harness to import the contract.
    pub old_compiler: Option<Version>,
    /// The callable methods. Those that change state come first.
    pub methods: Vec<Function>,
    pub deployment: Deployment,
    pub oracles: Oracles,
    /// The contract that is deployed in place of a library, an abstract contract or free functions.
    pub wrapper: Option<Wrapper>,
    /// Under `--diff`, a line that the change affects and that this contract runs. Its hunt is placed there.
    pub changed_at: Option<Location>,
    /// Under `--diff`, what the harness needs to run the contract beside its version before the change.
    pub comparison: Option<Comparison>,
}

#[derive(Default)]
pub struct Listing {
    pub contracts: Vec<Contract>,
    pub out_of_reach: Vec<Note>,
    /// The outline of the code in reach of a change, or else of the code that is called through wrappers.
    pub outline: Outline,
}

/// Lists the contracts that can be deployed, and the libraries and free functions that none of them uses.
/// Those are left out if `entry`, which is about to be searched, is one of the former.
pub fn list(project: &Project, sandbox: &Sandbox, entry: Option<&str>) -> Result<Listing> {
    let (checkout, mut listing) = (project.checkout(), Listing::default());
    let (layout, mut artifacts) = (project.layout(sandbox)?, project.artifacts(sandbox)?);
    artifacts.retain(|one| layout.ships(&one.file));
    // Several compilers may have built one contract.
    artifacts.sort_by_key(|one| (one.file.clone(), one.name.clone(), one.is_old()));
    artifacts.dedup_by_key(|one| (one.file.clone(), one.name.clone()));
    let mut parts = Vec::new();
    for artifact in &artifacts {
        let source = SourceFile::read(checkout, &artifact.file);
        let is = |kind: &str| source.declares(kind, &artifact.name);
        if is("library") || is(ABSTRACT) {
            parts.push((&artifact.name, &artifact.file));
        } else if !is("interface") {
            let (name, abi) = ([&*artifact.file, &artifact.name], abi::of(artifact));
            let old_compiler = artifact.compiler.clone().filter(|_| artifact.is_old());
            match Contract::new(name, &abi, &artifact.sources, layout, &mut listing.out_of_reach) {
                // Before Solidity 0.6, nothing marks a contract as abstract but its lack of code.
                Ok(_) if artifact.creation.object.len() <= 2 => {
                    parts.push((&artifact.name, &artifact.file))
                }
                Ok(contract) => listing.contracts.push(Contract { old_compiler, ..contract }),
                Err(why) => listing.out_of_reach.push(Note::new(&artifact.name, why)),
            }
        }
    }
    if listing.contracts.iter().any(|one| Some(&*one.entry()) == entry) {
        return Ok(listing);
    }
    let mut unused = layout.shipped_files(checkout);
    unused.retain(|file| !listing.contracts.iter().any(|one| one.files.contains(file)));
    parts.retain(|(_, file)| unused.contains(file));
    unused.retain(|file| {
        let is_old = artifacts.iter().any(|one| one.file == *file && one.is_old());
        !is_old && SourceFile::read(checkout, file).has_functions_outside_contracts()
    });
    if !unused.is_empty() {
        add_libraries(project.outline(sandbox, &unused)?, &unused, layout, &mut listing);
    }
    parts.retain(|(name, file)| {
        !listing.contracts.iter().any(|one| (&one.name, &one.file) == (name, file))
    });
    let why = "it cannot be deployed by itself, and no contract that can be uses it";
    listing.out_of_reach.extend(parts.into_iter().map(|(name, _)| Note::new(name, why)));
    Ok(listing)
}

/// Adds a wrapper for each library in `files`, and for the free functions of each.
fn add_libraries(compiled: Compiled, files: &[String], layout: &Layout, listing: &mut Listing) {
    let mut units = units::list(&compiled.outline);
    units.retain(|unit| !unit.is_contract() && files.iter().any(|file| file == unit.file));
    for unit in units {
        let near = unit.members.iter().map(|member| (member.id, 0)).collect();
        let whole = Affected { unit, near, changed: BTreeSet::new() };
        match Contract::of_unit(&whole, &compiled, layout, &mut listing.out_of_reach) {
            Ok(contract) => listing.contracts.push(contract),
            Err(why) => listing.out_of_reach.push(Note::new(whole.unit.name, why)),
        }
    }
    listing.outline = compiled.outline;
}

impl Contract {
    /// Describes a contract, or says why it cannot be fuzzed. `sources` are the files that it is built
    /// from.
    fn new(
        [file, name]: [&str; 2],
        abi: &[Function],
        sources: &[String],
        layout: &Layout,
        notes: &mut Vec<Note>,
    ) -> Result<Self, &'static str> {
        if !layout::is_storable(file) {
            return Err("its file's name cannot be written in an import");
        } else if name.starts_with("Mock") || name.ends_with("Mock") {
            return Err("by its name it is a stand-in for tests");
        } else if abi.iter().any(|one| matches!(&*one.name, "IS_TEST" | "IS_SCRIPT")) {
            return Err("it is a test or a deployment script");
        }
        let is_callable = |one: &&Function| matches!(&*one.kind, "function" | "receive");
        let (mut methods, odd): (Vec<_>, Vec<_>) =
            abi.iter().filter(is_callable).cloned().partition(|one| one.shape().is_some());
        notes.extend(odd.iter().map(|function| {
            let why = "it takes a function, or an array that is too long to make";
            Note::new(format!("{name}.{}", function.label()), why)
        }));
        if methods.is_empty() {
            return Err("it has no function to call");
        }
        methods.sort_by_key(|method| !method.changes_state());
        let others = sources.iter().filter(|other| *other != file && layout.ships(other));
        Ok(Self {
            file: file.to_owned(),
            name: name.to_owned(),
            callers: layout.callers(),
            old_compiler: None,
            files: std::iter::once(file.to_owned()).chain(others.cloned()).collect(),
            deployment: Deployment::new(abi)
                .ok_or("its constructor's arguments cannot be made up")?,
            oracles: Oracles::new(&methods),
            methods,
            wrapper: None,
            changed_at: None,
            comparison: None,
        })
    }

    /// Describes a unit. A library gets only the functions that are `near`.
    pub fn of_unit(
        affected: &Affected,
        compiled: &Compiled,
        layout: &Layout,
        notes: &mut Vec<Note>,
    ) -> Result<Self, &'static str> {
        let (unit, outline) = (&affected.unit, &compiled.outline);
        let (sources, mut abi) = (unit.files(outline), unit.abi(compiled));
        if unit.is_deployable() {
            return Self::new([unit.file, unit.name], &abi, &sources, layout, notes);
        }
        let mut wrapper =
            Wrapper::new(outline, unit).ok_or("its constructor's arguments cannot be made up")?;
        // For a library, keep only the functions that run changed code, and those that share storage with
        // them.
        let is_near = |one: &Forwarder| affected.near.contains_key(&one.calls);
        let near = wrapper.forwarders.iter().filter(|one| is_near(one));
        let state: BTreeSet<String> = near.flat_map(|one| one.variables.clone()).collect();
        wrapper.forwarders.retain(|one| {
            unit.is_abstract() || is_near(one) || one.variables.iter().any(|it| state.contains(it))
        });
        abi.retain(|function| function.kind != "constructor");
        abi.push(wrapper.constructor.clone());
        abi.extend(wrapper.forwarders.iter().map(|one| one.function.clone()));
        let mut contract = Self::new([unit.file, unit.name], &abi, &sources, layout, notes)?;
        // An internal function need not keep totals and balances consistent by itself.
        contract.oracles.sums.clear();
        Ok(Self { wrapper: Some(wrapper), ..contract })
    }

    /// Whether a method is one of those that run changed code.
    pub fn is_near(&self, method: &Function, affected: &Affected, outline: &Outline) -> bool {
        let mut forwarders = self.wrapper.iter().flat_map(|wrapper| &wrapper.forwarders);
        let calls = forwarders.find(|one| one.function.name == method.name).map(|one| one.calls);
        let selector = method.selector();
        affected
            .near
            .keys()
            .filter_map(|id| outline.definitions.get(id))
            .any(|member| calls == Some(member.id) || member.node["functionSelector"] == selector)
    }

    /// The contract before the change, if it is compared with one.
    pub fn base(&self) -> Option<&Base> {
        self.comparison.as_ref()?.base.as_ref()
    }

    /// Whether the code before the change has this method too.
    pub fn is_old(&self, method: &Function) -> bool {
        self.base().is_some_and(|base| base.signatures.contains(&method.signature()))
    }

    /// How a harness imports one of the target's files.
    pub fn import_of(&self, file: &str) -> String {
        paths::relative(&self.callers, file)
    }

    /// The contract's name in a hypothesis.
    pub fn entry(&self) -> String {
        format!("{}:{}", self.file, self.name)
    }

    pub fn location(&self, checkout: &Path) -> Location {
        let line = SourceFile::read(checkout, &self.file).line_of(&self.name);
        Location { file: Some(self.file.clone()), symbol: Some(self.name.clone()), line }
    }

    /// Where a method's body is, which may be in a contract that this one inherits.
    pub fn locate(&self, method: &Function, checkout: &Path) -> Location {
        if let Some(place) = &method.forwards_to {
            return place.clone();
        }
        let in_file = |file: &String| {
            let source = SourceFile::read(checkout, file);
            let (owner, line) =
                source.implementers(&method.name).min_by_key(|(owner, _)| *owner != self.name)?;
            let symbol = Some(format!("{owner}.{}", method.name));
            Some(Location { file: Some(file.clone()), symbol, line: Some(line) })
        };
        self.files.iter().find_map(in_file).unwrap_or_else(|| Location {
            symbol: Some(format!("{}.{}", self.name, method.label())),
            ..self.location(checkout)
        })
    }
}
