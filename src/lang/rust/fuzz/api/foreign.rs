//! How to make a value of another crate's type. rustdoc does not list its impls, so the compiler is asked.

use std::collections::{BTreeSet, HashMap};

use anyhow::Result;
use rustdoc_types::{Crate, Id, ItemEnum, ItemKind, Type};

use super::builder::{Builder, Site};
use super::catalogue::Wrapper;
use super::types;
use crate::lang::rust::cargo::Project;
use crate::lang::rust::fuzz::entry::{Number, Shape};
use crate::record::Package;
use crate::sandbox::Sandbox;

/// Standard modules whose types are never built, since they would have the target open files or start
/// programs.
const IO_MODULES: [&str; 4] = ["path", "fs", "process", "os"];

#[derive(Clone, Copy)]
enum Conversion {
    Vector,
    Slice,
    Text,
    Integer,
    Default,
}

/// Each way to build a value, with the trait bound that it needs, the best first.
const CONVERSIONS: [(Conversion, &str); 5] = [
    (Conversion::Vector, "TryFrom<Vec<u8>>"),
    (Conversion::Slice, "TryFrom<&'static [u8]>"),
    (Conversion::Text, "std::str::FromStr"),
    (Conversion::Integer, "TryFrom<usize>"),
    (Conversion::Default, "Default"),
];

#[derive(Default)]
pub struct Foreign(HashMap<Id, Conversion>);

impl Foreign {
    pub fn probe(
        api: &Crate,
        package: &Package,
        project: &Project,
        sandbox: &Sandbox,
    ) -> Result<Self> {
        let wanted: Vec<(Id, String)> = taken_types(api)
            .into_iter()
            .filter_map(|id| Some((id, probe_path(api, id)?)))
            .collect();
        let questions = wanted
            .iter()
            .flat_map(|(_, path)| CONVERSIONS.map(|(_, bound)| (path.as_str(), bound)));
        let answers = project.have_traits(sandbox, package, api, questions.collect())?;
        let ways = wanted.iter().zip(answers.chunks(CONVERSIONS.len())).filter_map(
            |((id, _), answers)| Some((*id, CONVERSIONS[answers.iter().position(|has| *has)?].0)),
        );
        Ok(Self(ways.collect()))
    }
}

/// The types without type arguments that a function's parameters, or its bounds, name.
fn taken_types(api: &Crate) -> BTreeSet<Id> {
    let mut found = BTreeSet::new();
    let mut visit = |ty: &Type| {
        types::walk(ty, &mut |inner| {
            if let Type::ResolvedPath(path) = inner
                && types::type_arguments(path).is_empty()
            {
                found.insert(path.id);
            }
        });
    };
    for item in api.index.values().filter(|item| item.crate_id == 0) {
        match &item.inner {
            ItemEnum::Function(function) => {
                function.sig.inputs.iter().for_each(|(_, ty)| visit(ty));
            }
            ItemEnum::StructField(ty) => visit(ty),
            ItemEnum::TypeAlias(alias) => visit(&alias.type_),
            _ => {}
        }
    }
    found
}

fn probe_path(api: &Crate, id: Id) -> Option<String> {
    let summary = api.paths.get(&id).filter(|summary| summary.crate_id != 0)?;
    matches!(summary.kind, ItemKind::Struct | ItemKind::Enum | ItemKind::TypeAlias).then_some(())?;
    match standard_path(api, id) {
        Some(_) if IO_MODULES.contains(&summary.path.get(1)?.as_str()) => None,
        Some(path) => Some(path),
        None => Some(format!("crate_{}::{}", summary.crate_id, summary.path[1..].join("::"))),
    }
}

/// A standard type's public path, such as `std::net::IpAddr` for `core::net::ip_addr::IpAddr`.
fn standard_path(api: &Crate, id: Id) -> Option<String> {
    match &api.paths.get(&id)?.path[..] {
        [root, module, .., name] if ["core", "alloc", "std"].contains(&root.as_str()) => {
            Some(format!("std::{module}::{name}"))
        }
        _ => None,
    }
}

impl Builder<'_, '_> {
    /// Builds a value of another crate's type. A reproducer depends only on the target, so it often cannot
    /// name the type and relies on inference.
    pub fn foreign_type(&mut self, id: Id, site: &Site) -> Option<String> {
        let catalogue = self.catalogue;
        let way = *catalogue.foreign.0.get(&id)?;
        let named =
            catalogue.public_path(id).map(str::to_owned).or(standard_path(catalogue.api, id));
        let ty = named.or((!site.is_converted).then(|| "_".to_owned()))?;
        let source = match way {
            Conversion::Vector => {
                format!("{}.to_vec()", self.slot(Shape::List(Number::BYTE), site))
            }
            Conversion::Slice => self.slot(Shape::List(Number::BYTE), site),
            Conversion::Integer => self.slot(Shape::Number(Number::named("usize")?), site),
            Conversion::Text => {
                let parsed = format!("{}.parse::<{ty}>()", self.slot(Shape::Text, site));
                return Some(self.bind(Wrapper::Result, site.name, &parsed));
            }
            Conversion::Default => return Some(format!("<{ty} as Default>::default()")),
        };
        let converted = format!("<{ty} as TryFrom<_>>::try_from({source})");
        Some(self.bind(Wrapper::Result, site.name, &converted))
    }
}
