//! The data that a harness needs to run a contract beside the code before the change. `Comparison.sol` runs
//! the two.

use std::collections::{BTreeMap, BTreeSet};

use alloy_primitives::U256;
use anyhow::Result;
use serde_json::Value;

use super::abi::Function;
use super::changed::Affected;
use super::contract::Contract;
use super::uncounted::Uncounted;
use super::units::{self, Uses};
use super::wrapper::{self, Wrapper};
use crate::fuzz::Before;
use crate::lang::solidity::foundry::{
    Compiled, Definition, Outline, Project, descendants, imports, rewrite_imports,
};
use crate::record::Files;
use crate::sandbox::Sandbox;

/// The folder in `test/` for the base's sources. They are compiled with the harness, and this keeps their
/// lines apart from the target's.
const BASE: &str = "before";
const MOST_LITERALS: usize = 48;
/// The longest string literal that is used as input, in hex digits. Longer strings are messages.
const LONGEST_TEXT: usize = 16;

pub struct Comparison {
    /// The contract before the change, or `None` if the change adds it.
    pub base: Option<Base>,
    /// The positions of the methods that run changed code.
    pub near: Vec<usize>,
    /// The number and string literals in that code, from either revision. Strings are in hex.
    pub numbers: BTreeSet<U256>,
    pub texts: BTreeSet<String>,
    pub uncounted: Uncounted,
}

pub struct Base {
    /// The base's sources, by their paths in `test/`.
    pub files: Files,
    /// The file that has the contract, and the contract's name there.
    pub file: String,
    pub name: String,
    /// The signatures of the contract's methods.
    pub signatures: BTreeSet<String>,
}

/// Compiles those of `files` that exist in the base, with their syntax trees.
pub fn outline_base(before: Before, sandbox: &Sandbox, files: &[String]) -> Result<Compiled> {
    let mut files = files.to_vec();
    files.retain(|file| before.checkout.join(file).is_file());
    if files.is_empty() {
        return Ok(Compiled::default());
    }
    Project::open(before.checkout, before.project)?.outline(sandbox, &files)
}

impl Comparison {
    pub fn new(
        contract: &Contract,
        affected: &Affected,
        outline: &Outline,
        uses: &Uses,
        base: &Compiled,
    ) -> Self {
        let is_near =
            |index: &usize| contract.is_near(&contract.methods[*index], affected, outline);
        let mut comparison = Self {
            base: Base::new(contract, base),
            near: (0..contract.methods.len()).filter(is_near).collect(),
            numbers: BTreeSet::new(),
            texts: BTreeSet::new(),
            uncounted: Uncounted::new(&affected.unit, outline),
        };
        let changed: Vec<&Definition> =
            affected.changed.iter().filter_map(|id| outline.definitions.get(id)).collect();
        let names: BTreeSet<String> =
            changed.iter().map(|one| outline.qualified_name(one)).collect();
        let earlier = base.outline.definitions.values();
        let earlier = earlier.filter(|one| names.contains(&base.outline.qualified_name(one)));
        let around =
            affected.changed.iter().flat_map(|id| uses.of(*id)).chain(affected.near.keys());
        let around = around.filter_map(|id| outline.definitions.get(id));
        for definition in changed.iter().copied().chain(earlier).chain(around) {
            descendants(&definition.node).for_each(|node| comparison.add_literal(node));
        }
        comparison
    }

    fn add_literal(&mut self, node: &Value) {
        let described = node["typeDescriptions"]["typeIdentifier"].as_str().unwrap_or_default();
        let constant =
            described.strip_prefix("t_rational_").and_then(|it| it.strip_suffix("_by_1"));
        let in_assembly = node["value"].as_str().filter(|_| node["nodeType"] == "YulLiteral");
        let number = constant.or(in_assembly.filter(|_| node["kind"] == "number"));
        let number =
            number.and_then(|number| number.trim_start_matches("minus_").parse::<U256>().ok());
        self.numbers.extend(number.filter(|_| self.numbers.len() < MOST_LITERALS));
        let text = node["hexValue"]
            .as_str()
            .filter(|_| node["kind"] != "number" && node["kind"] != "bool");
        let text = text.filter(|hex| hex.len() <= LONGEST_TEXT && self.texts.len() < MOST_LITERALS);
        self.texts.extend(text.map(String::from));
    }
}

impl Base {
    fn new(contract: &Contract, compiled: &Compiled) -> Option<Self> {
        let outline = &compiled.outline;
        let units = units::list(outline).into_iter();
        // A file may have been renamed.
        let unit = units
            .filter(|one| one.name == contract.name)
            .max_by_key(|one| one.file == contract.file)?;
        let sources: BTreeMap<&str, _> =
            outline.sources.iter().map(|(number, one)| (&*one.file, (number, one))).collect();
        let name_of = |file: &str| {
            sources.get(file).map(|(number, _)| format!("Source{number}.sol")).unwrap_or_default()
        };
        let (mut files, mut pending) = (Files::new(), vec![unit.file]);
        while let Some(file) = pending.pop() {
            let (place, (_, source)) = (format!("{BASE}/{}", name_of(file)), sources.get(file)?);
            if files.contains_key(&place) {
                continue;
            }
            let beside = |path: &str| Some(format!("./{}", name_of(source.imports.get(path)?)));
            let imported = imports(&source.text).filter_map(|path| source.imports.get(path));
            pending.extend(imported.map(String::as_str));
            files.insert(place, rewrite_imports(&source.text, beside).into_bytes());
        }
        let mut signatures: BTreeSet<String> =
            unit.abi(compiled).iter().map(Function::signature).collect();
        let (mut file, mut name) = (format!("{BASE}/{}", name_of(unit.file)), unit.name);
        if !unit.is_deployable() {
            let wrapper = Wrapper::new(outline, &unit)?;
            let wanted: Vec<&Function> = contract.methods.iter().collect();
            signatures.extend(wrapper.forwarders.iter().map(|one| one.function.signature()));
            (file, name) = (format!("{BASE}/{}", wrapper::FILE), wrapper::NAME);
            let source = wrapper.source(|file| format!("./{}", name_of(file)), &wanted);
            files.insert(file.clone(), source.into_bytes());
        }
        Some(Self { files, file, name: name.to_owned(), signatures })
    }
}
