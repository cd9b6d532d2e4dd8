//! Gets a value of one of the crate's own types, as an outside caller would.

use std::cmp::Reverse;

use rustdoc_types::{Id, ItemEnum, Path, StructKind, VariantKind};

use super::builder::{Builder, Site};
use super::call;
use super::catalogue::{Callable, Wrapper};
use super::paths::identifier;
use super::types::last_name;
use crate::lang::rust::fuzz::entry::Shape;
use crate::lang::rust::fuzz::style::Style;

/// How many constructors may be chained to reach one value.
const DEEPEST_CHAIN: usize = 3;
/// How many constructors are tried at each depth. Fewer are tried further down, which keeps the search
/// small.
const MAKERS_TRIED: [usize; DEEPEST_CHAIN] = [12, 4, 2];

impl<'a> Builder<'_, 'a> {
    /// Tries each way to get one of the crate's own types, and keeps the best, or in the other style the
    /// second best.
    pub fn own_type(
        &mut self,
        path: &Path,
        item: &'a ItemEnum,
        site: &Site<'_, 'a>,
    ) -> Option<String> {
        let catalogue = self.catalogue;
        let tried =
            *MAKERS_TRIED.get(self.chain.len()).filter(|_| !self.chain.contains(&path.id))?;
        let name =
            if site.name == "self" { snake_case(last_name(path)) } else { site.name.to_owned() };
        let site = &Site { name: &name, ..*site };
        if let Some(variants) = self.plain_variants(path.id, item) {
            return Some(self.slot(Shape::Choice(variants), site));
        }

        let mut makers: Vec<&Callable> =
            catalogue.makers(path.id).filter(|maker| maker.name != site.callable.name).collect();
        makers.sort_by_key(|maker| maker.rank_as_maker());
        let mut ways: Vec<(Self, String)> = Vec::new();
        let mut consider = |make: &dyn Fn(&mut Self) -> Option<String>| {
            let mut builder = self.clone();
            builder.chain.push(path.id);
            ways.extend(make(&mut builder).map(|value| (builder, value)));
        };
        for maker in makers.into_iter().take(tried) {
            consider(&|builder| {
                let call = call::expression(builder, maker, site.wants_input).ok()?;
                Some(builder.bind(catalogue.output(maker)?.0, &name, &call))
            });
        }
        let constants = catalogue.constants(path.id);
        consider(&|builder| {
            (!constants.is_empty()).then(|| {
                builder.slot(Shape::Choice(constants.iter().take(256).cloned().collect()), site)
            })
        });
        consider(&|builder| builder.struct_literal(path.id, item, site));
        if let ItemEnum::Enum(definition) = item {
            for variant in definition.variants.iter().take(tried) {
                consider(&|builder| builder.variant(path.id, *variant, site));
            }
        }

        let known = self.slots.len();
        ways.sort_by_key(|(way, _)| {
            let added = &way.slots[known..];
            let values = added.len() - (way.switches - self.switches);
            let lacks_input = (!added.iter().any(|slot| slot.shape.is_data()), values == 0);
            let lacks_input = site.wants_input.then_some(lacks_input);
            (lacks_input, values, Reverse(way.switches), way.steps.len())
        });
        let second =
            usize::from(catalogue.style == Style::Other && self.chain.is_empty() && ways.len() > 1);
        let (best, value) = ways.into_iter().nth(second)?;
        *self = best;
        let value = self.set_switches(path.id, value, site);
        self.chain.pop();
        Some(value)
    }

    /// The variants of an enum in which none has fields.
    pub fn plain_variants(&self, id: Id, item: &ItemEnum) -> Option<Vec<String>> {
        let ItemEnum::Enum(definition) = item else { return None };
        let path = self.catalogue.public_path(id)?;
        let plain = |id: &Id| {
            let variant = self.catalogue.api.index.get(id)?;
            let is_plain =
                matches!(&variant.inner, ItemEnum::Variant(one) if one.kind == VariantKind::Plain);
            Some(format!("{path}::{}", variant.name.as_ref().filter(|_| is_plain)?))
        };
        definition
            .variants
            .iter()
            .take(256)
            .map(plain)
            .collect::<Option<Vec<_>>>()
            .filter(|all| !all.is_empty())
    }

    /// Builds an enum variant that has no fields, or only unnamed ones.
    fn variant(&mut self, of: Id, id: Id, site: &Site<'_, 'a>) -> Option<String> {
        let catalogue = self.catalogue;
        let item = catalogue.api.index.get(&id)?;
        let ItemEnum::Variant(variant) = &item.inner else { return None };
        let path = format!("{}::{}", catalogue.public_path(of)?, item.name.as_ref()?);
        let fields = match &variant.kind {
            _ if item.attrs.contains(&rustdoc_types::Attribute::NonExhaustive)
                || catalogue.is_generic(of) =>
            {
                return None;
            }
            VariantKind::Plain => return Some(path),
            VariantKind::Tuple(fields) => fields,
            VariantKind::Struct { .. } => return None,
        };
        let site = &Site { is_converted: false, ..*site };
        let value = |field: &Option<Id>| match catalogue.item((*field)?)? {
            ItemEnum::StructField(ty) => self.value(ty, site).ok(),
            _ => None,
        };
        let values = fields.iter().map(value).collect::<Option<Vec<_>>>()?;
        Some(self.bind(Wrapper::Bare, site.name, &format!("{path}({})", values.join(", "))))
    }

    /// Builds a struct literal, if the struct's fields are all public.
    fn struct_literal(
        &mut self,
        id: Id,
        item: &'a ItemEnum,
        site: &Site<'_, 'a>,
    ) -> Option<String> {
        let catalogue = self.catalogue;
        let ItemEnum::Struct(definition) = item else { return None };
        let path = catalogue.public_path(id)?;
        if catalogue.is_generic(id)
            || catalogue
                .api
                .index
                .get(&id)?
                .attrs
                .contains(&rustdoc_types::Attribute::NonExhaustive)
        {
            return None;
        }
        let mut field = |id: &Id, is_named: bool| {
            let field = catalogue.api.index.get(id)?;
            let ItemEnum::StructField(ty) = &field.inner else { return None };
            let name = if is_named { field.name.as_deref()? } else { site.name };
            let value = self.value(ty, &Site { name, ..*site }).ok()?;
            Some(if is_named && value != name {
                format!("{}: {value}", identifier(name))
            } else {
                value
            })
        };
        let literal = match &definition.kind {
            StructKind::Unit => path.to_owned(),
            StructKind::Tuple(fields) => {
                format!(
                    "{path}({})",
                    fields
                        .iter()
                        .map(|id| field(id.as_ref()?, false))
                        .collect::<Option<Vec<_>>>()?
                        .join(", ")
                )
            }
            StructKind::Plain { fields, has_stripped_fields: false } => {
                format!(
                    "{path} {{ {} }}",
                    fields.iter().map(|id| field(id, true)).collect::<Option<Vec<_>>>()?.join(", ")
                )
            }
            StructKind::Plain { .. } => return None,
        };
        Some(self.bind(Wrapper::Bare, site.name, &literal))
    }
}

pub fn snake_case(name: &str) -> String {
    let mut snake = String::new();
    let mut previous = '_';
    for c in name.chars() {
        if c.is_uppercase() && previous.is_lowercase() {
            snake.push('_');
        }
        snake.push(c.to_ascii_lowercase());
        previous = c;
    }
    snake
}
