//! Groups code into units: a contract with all that it inherits, a library, or a file's free functions.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::path::Path;

use super::abi::{self, Function};
use crate::lang::solidity::foundry::{Compiled, Definition, Outline, items};

pub struct Unit<'a> {
    pub file: &'a str,
    /// The unit's name. Free functions are named after their file.
    pub name: &'a str,
    /// The contract or library, and then its bases. Empty for free functions.
    pub lineage: Vec<&'a Definition>,
    /// The unit's own and inherited members, except those that are overridden.
    pub members: Vec<&'a Definition>,
    /// By the id of an overridden member: those that override it.
    overriders: BTreeMap<u64, Vec<u64>>,
}

/// For each definition's id, the ids of the definitions that it refers to, other than contracts.
pub struct Uses(BTreeMap<u64, Vec<u64>>);

impl Uses {
    pub fn new(outline: &Outline) -> Self {
        let is_member =
            |id: &u64| outline.definitions.get(id).is_some_and(|one| !one.is("ContractDefinition"));
        let named = |one: &Definition| one.references().into_iter().filter(is_member).collect();
        Self(outline.definitions.values().map(|one| (one.id, named(one))).collect())
    }

    pub fn of(&self, id: u64) -> &[u64] {
        self.0.get(&id).map_or(&[], Vec::as_slice)
    }
}

pub fn list(outline: &Outline) -> Vec<Unit<'_>> {
    let mut children: BTreeMap<(usize, Option<u64>), Vec<&Definition>> = BTreeMap::new();
    for one in outline.definitions.values().filter(|one| !one.is("ContractDefinition")) {
        children.entry((one.source, one.parent)).or_default().push(one);
    }
    let mut units = Vec::new();
    for contract in outline.definitions.values().filter(|one| one.is("ContractDefinition")) {
        let bases = items(&contract.node["linearizedBaseContracts"]);
        let lineage: Vec<_> = bases.iter().filter_map(|id| outline.get(id)).collect();
        let members = lineage.iter().filter_map(|one| children.get(&(one.source, Some(one.id))));
        let mut members: Vec<&Definition> = members.flatten().copied().collect();
        let mut overriders: BTreeMap<u64, Vec<u64>> = BTreeMap::new();
        for member in &members {
            let bases = ["baseFunctions", "baseModifiers"].map(|key| items(&member.node[key]));
            for base in bases.into_iter().flatten().filter_map(|id| id.as_u64()) {
                overriders.entry(base).or_default().push(member.id);
            }
        }
        members.retain(|member| !overriders.contains_key(&member.id));
        if contract.node["contractKind"] != "interface" {
            let (file, name) = (&*outline.source_of(contract).file, contract.name());
            units.push(Unit { file, name, lineage, members, overriders });
        }
    }
    for (_, members) in children.into_iter().filter(|((_, parent), _)| parent.is_none()) {
        if let Some(function) = members.iter().find(|one| one.is("FunctionDefinition")) {
            let file = &*outline.source_of(function).file;
            let name = Path::new(file).file_name().and_then(|name| name.to_str()).unwrap_or(file);
            units.push(Unit {
                file,
                name,
                lineage: Vec::new(),
                members,
                overriders: BTreeMap::new(),
            });
        }
    }
    units
}

impl Unit<'_> {
    pub fn is_abstract(&self) -> bool {
        self.lineage.first().is_some_and(|own| own.node["abstract"] == true)
    }

    pub fn is_contract(&self) -> bool {
        self.lineage.first().is_some_and(|own| own.node["contractKind"] == "contract")
    }

    pub fn is_deployable(&self) -> bool {
        self.is_contract() && !self.is_abstract()
    }

    /// The files that hold the unit's lineage.
    pub fn files(&self, outline: &Outline) -> Vec<String> {
        self.lineage.iter().map(|one| outline.source_of(one).file.clone()).collect()
    }

    /// The unit's ABI, which is empty unless it is a contract.
    pub fn abi(&self, compiled: &Compiled) -> Vec<Function> {
        let mut artifacts = compiled.artifacts.iter().filter(|_| self.is_contract());
        let artifact = artifacts.find(|one| one.file == self.file && one.name == self.name);
        artifact.map(abi::of).unwrap_or_default()
    }

    /// Whether a transaction can call this member.
    pub fn is_in_abi(&self, member: &Definition) -> bool {
        self.is_contract()
            && (member.node["functionSelector"].is_string() || member.name() == "receive")
    }

    /// Whether a member is a function that can be called only through a wrapper contract.
    pub fn is_wrapped(&self, member: &Definition) -> bool {
        !self.is_deployable()
            && matches!(member.node["kind"].as_str(), Some("function" | "freeFunction"))
            && member.node["implemented"] == true
            && member.node["visibility"] != "private"
            && !self.is_in_abi(member)
    }

    /// Whether a member runs when the unit is deployed.
    pub fn is_set_up(&self, member: &Definition) -> bool {
        member.name() == "constructor"
            || member.is("VariableDeclaration") && member.node["constant"] == false
    }

    /// Every definition that a member uses, including itself, with its distance in references.
    pub fn used_by(&self, member: &Definition, uses: &Uses) -> BTreeMap<u64, u32> {
        let (mut used, mut seen) = (BTreeMap::new(), BTreeSet::from([member.id]));
        let mut pending = VecDeque::from([(member.id, 0)]);
        while let Some((id, distance)) = pending.pop_front() {
            used.insert(id, distance);
            let next = uses.of(id).iter().chain(self.overriders.get(&id).into_iter().flatten());
            pending.extend(next.filter(|id| seen.insert(**id)).map(|id| (*id, distance + 1)));
        }
        used
    }
}
