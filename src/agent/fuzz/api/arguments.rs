//! Builds a value of a parameter's type from fuzzed slots and the crate's own constructors.

use rustdoc_types::{Id, ItemEnum, Path, StructKind, Type, VariantKind};

use super::call;
use super::catalogue::{Callable, Catalogue, Wrapper, identifier};
use super::generics::{self, StandIn};
use super::types::{self, last_name, type_arguments};
use crate::agent::fuzz::entry::{Number, Shape, Slot};

/// How many constructors may be chained to reach one value.
const DEEPEST_CHAIN: usize = 3;
/// Fewer are tried further down a chain, which keeps the search small.
const MAKERS_TRIED: [usize; DEEPEST_CHAIN] = [12, 4, 2];
const LONGEST_ARRAY: usize = 256;
const RESERVED: [&str; 3] = ["control", "black_box", "item"];

#[derive(Clone)]
pub struct Builder<'c, 'a> {
    pub catalogue: &'c Catalogue<'a>,
    pub slots: Vec<Slot>,
    pub steps: Vec<String>,
    pub readers: Vec<String>,
    /// The entry point itself, and not only a constructor, is handed text or bytes.
    pub reads_data_directly: bool,
    names: Vec<String>,
    /// The types being built, outermost first.
    chain: Vec<Id>,
}

/// The parameter that a value is for.
#[derive(Clone, Copy)]
pub struct Site<'s, 'a> {
    pub callable: &'s Callable<'a>,
    pub name: &'s str,
    /// Prefer a constructor that takes data to one that takes nothing.
    pub wants_input: bool,
}

/// An expression, or why there is none.
type Built = Result<String, String>;

impl<'c, 'a> Builder<'c, 'a> {
    pub fn new(catalogue: &'c Catalogue<'a>) -> Self {
        Self {
            catalogue,
            slots: Vec::new(),
            steps: Vec::new(),
            readers: Vec::new(),
            reads_data_directly: false,
            names: RESERVED.map(String::from).to_vec(),
            chain: Vec::new(),
        }
    }

    pub fn value(&mut self, ty: &'a Type, site: &Site<'_, 'a>) -> Built {
        let cannot = || format!("no harness can build its `{}`", types::describe(ty));
        match ty {
            Type::Primitive(name) => {
                let other = [("bool", Shape::Bool), ("char", Shape::Char)]
                    .into_iter()
                    .find(|(known, _)| known == name);
                let shape =
                    Number::named(name).map(Shape::Number).or(other.map(|(_, shape)| shape));
                Ok(self.slot(shape.ok_or_else(cannot)?, site))
            }
            // Such text is written by the programmer, so it is no input.
            Type::BorrowedRef { lifetime: Some(lifetime), is_mutable: false, type_ }
                if lifetime == "'static" =>
            {
                match &**type_ {
                    Type::Primitive(name) if name == "str" => Ok(r#""a""#.to_owned()),
                    Type::Slice(item) if self.number(item) == Some(Number::BYTE) => {
                        Ok(r#"b"a".as_slice()"#.to_owned())
                    }
                    _ => Err(cannot()),
                }
            }
            Type::BorrowedRef { is_mutable, type_, .. } => self.reference(type_, *is_mutable, site),
            Type::Array { type_, len } => {
                match (self.number(type_), len.parse().map_err(|_| cannot())?) {
                    (Some(Number::BYTE), length @ 1..=LONGEST_ARRAY) => {
                        Ok(self.slot(Shape::Array(length), site))
                    }
                    (_, length @ 0..=8) => {
                        Ok(format!("[{}]", self.values(vec![type_; length], site)?))
                    }
                    _ => Err(cannot()),
                }
            }
            Type::Tuple(types) if types.len() != 1 => {
                Ok(format!("({})", self.values(types.iter().collect(), site)?))
            }
            Type::Generic(name) if name == "Self" => {
                self.value(&site.callable.block.ok_or_else(cannot)?.for_, site)
            }
            Type::Generic(name) => {
                self.stand_in(&generics::bounds_of(site.callable, name), site).ok_or_else(cannot)
            }
            Type::ImplTrait(bounds) => {
                self.stand_in(&types::traits(bounds).collect::<Vec<_>>(), site).ok_or_else(cannot)
            }
            Type::ResolvedPath(path) => match self.catalogue.item(path.id) {
                Some(ItemEnum::TypeAlias(alias)) => self.value(&alias.type_, site),
                Some(item) => self.own_type(path, item, site).ok_or_else(cannot),
                None => self.standard_type(path, site).ok_or_else(cannot),
            },
            _ => Err(cannot()),
        }
    }

    fn values(&mut self, types: Vec<&'a Type>, site: &Site<'_, 'a>) -> Built {
        Ok(types
            .into_iter()
            .map(|ty| self.value(ty, site))
            .collect::<Result<Vec<_>, _>>()?
            .join(", "))
    }

    /// A number of which a slice can be fuzzed whole.
    fn number(&self, ty: &Type) -> Option<Number> {
        let Type::Primitive(name) = ty else { return None };
        Number::named(name).filter(|number| number.width <= 8)
    }

    fn reference(&mut self, ty: &'a Type, is_mutable: bool, site: &Site<'_, 'a>) -> Built {
        let standard = if let Type::ResolvedPath(path) = ty {
            self.catalogue.standard_name(path)
        } else {
            None
        };
        let owned = match (ty, is_mutable) {
            (Type::Generic(name), _) if name == "Self" && site.callable.block.is_some() => {
                return self.reference(
                    site.callable.block.map_or(ty, |block| &block.for_),
                    is_mutable,
                    site,
                );
            }
            (Type::Primitive(name), false) if name == "str" => {
                return Ok(self.slot(Shape::Text, site));
            }
            (Type::Slice(item), false) if self.number(item).is_some() => {
                return self.slice(item, site);
            }
            (Type::Slice(item), _) => self.vector(item, site)?,
            // Something that the function writes into.
            (_, true) if matches!(standard, Some("Vec" | "String")) => {
                format!("{}::new()", standard.unwrap_or_default())
            }
            (Type::DynTrait(object), _) => {
                let bounds: Vec<&Path> = object.traits.iter().map(|one| &one.trait_).collect();
                self.stand_in(&bounds, site)
                    .ok_or_else(|| format!("no harness can build its `{}`", types::describe(ty)))?
            }
            _ => self.value(ty, site)?,
        };
        // A variable, and not a temporary, so that the result may borrow from it.
        let variable = self.variable(owned, site.name, is_mutable);
        let as_slice = if matches!(ty, Type::Slice(_)) { "[..]" } else { "" };
        Ok(format!("&{}{variable}{as_slice}", if is_mutable { "mut " } else { "" }))
    }

    fn slice(&mut self, item: &Type, site: &Site) -> Built {
        Ok(self.slot(Shape::List(self.number(item).ok_or("not a number")?), site))
    }

    fn vector(&mut self, item: &'a Type, site: &Site<'_, 'a>) -> Built {
        match self.slice(item, site) {
            Ok(slice) => Ok(format!("{slice}.to_vec()")),
            Err(_) => Ok(format!("vec![{}]", self.values(vec![item; 2], site)?)),
        }
    }

    fn stand_in(&mut self, bounds: &[&'a Path], site: &Site<'_, 'a>) -> Option<String> {
        match generics::stand_in(self.catalogue, bounds)? {
            StandIn::Reader => Some(format!(
                "std::io::Cursor::new({}.to_vec())",
                self.slot(Shape::List(Number::BYTE), site)
            )),
            StandIn::IoWriter => Some("std::io::Cursor::new(Vec::new())".to_owned()),
            StandIn::TextWriter => Some("String::new()".to_owned()),
            StandIn::Value(ty) => self.value(ty, site).ok(),
            StandIn::Reference(ty) => self.reference(ty, false, site).ok(),
            StandIn::Items(Type::Primitive(name)) if name == "char" => {
                Some(format!("{}.chars()", self.slot(Shape::Text, site)))
            }
            StandIn::Items(ty) => Some(format!("{}.into_iter()", self.vector(ty, site).ok()?)),
            StandIn::OneOf(types) => types
                .into_iter()
                .take(MAKERS_TRIED[0])
                .find_map(|ty| self.attempt(|builder| builder.value(ty, site).ok())),
            StandIn::Plain => Some(self.slot(Shape::Number(Number::BYTE), site)),
        }
    }

    fn standard_type(&mut self, path: &'a Path, site: &Site<'_, 'a>) -> Option<String> {
        let inner = type_arguments(path).first().copied();
        let is_unsized =
            |ty: &Type| matches!(ty, Type::Slice(_)) || *ty == Type::Primitive("str".to_owned());
        Some(match (self.catalogue.standard_name(path)?, inner) {
            ("String", _) => format!("{}.to_string()", self.slot(Shape::Text, site)),
            ("Vec", Some(item)) => self.vector(item, site).ok()?,
            ("Option", Some(inner)) => self
                .attempt(|builder| builder.value(inner, site).ok())
                .map_or("None".to_owned(), |value| format!("Some({value})")),
            ("Cow", Some(inner)) => {
                format!("std::borrow::Cow::Borrowed({})", self.reference(inner, false, site).ok()?)
            }
            ("Box", Some(inner)) if is_unsized(inner) => {
                format!(
                    "Box::<{}>::from({})",
                    self.catalogue.spell(inner, None)?,
                    self.reference(inner, false, site).ok()?
                )
            }
            ("Box", Some(inner)) => format!("Box::new({})", self.value(inner, site).ok()?),
            ("Cursor", Some(inner)) => {
                format!("std::io::Cursor::new({})", self.value(inner, site).ok()?)
            }
            ("BufReader", Some(inner)) => {
                format!("std::io::BufReader::new({})", self.value(inner, site).ok()?)
            }
            ("Range", Some(inner)) => {
                format!("{}..{}", self.value(inner, site).ok()?, self.value(inner, site).ok()?)
            }
            ("Duration", _) => self.duration(site)?,
            ("SystemTime", _) => {
                let time = format!("std::time::UNIX_EPOCH.checked_add({})", self.duration(site)?);
                self.bind(Wrapper::Option, site.name, &time)
            }
            _ => return None,
        })
    }

    fn duration(&mut self, site: &Site) -> Option<String> {
        let mut part =
            |name, ty| Some(self.slot(Shape::Number(Number::named(ty)?), &Site { name, ..*site }));
        let (seconds, nanos) = (part("seconds", "u64")?, part("nanos", "u32")?);
        Some(format!("std::time::Duration::new({seconds}, {nanos} % 1_000_000_000)"))
    }

    /// Tries each way to get one of the crate's own types, and keeps the best.
    fn own_type(&mut self, path: &Path, item: &'a ItemEnum, site: &Site<'_, 'a>) -> Option<String> {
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
        makers.sort_by_key(|maker| (maker.takes_self(), maker.function.sig.inputs.len()));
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

        let known = self.slots.len();
        let (best, value) = ways.into_iter().min_by_key(|(way, _)| {
            let added = &way.slots[known..];
            let lacks_input = (!added.iter().any(|slot| slot.shape.is_data()), added.is_empty());
            (site.wants_input.then_some(lacks_input), added.len(), way.steps.len())
        })?;
        *self = best;
        self.chain.pop();
        Some(value)
    }

    /// The variants of an enum in which none has fields.
    fn plain_variants(&self, id: Id, item: &ItemEnum) -> Option<Vec<String>> {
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

    /// For a struct whose fields are all public.
    fn struct_literal(
        &mut self,
        id: Id,
        item: &'a ItemEnum,
        site: &Site<'_, 'a>,
    ) -> Option<String> {
        let catalogue = self.catalogue;
        let ItemEnum::Struct(definition) = item else { return None };
        let path = catalogue.public_path(id)?;
        let is_generic = definition.generics.params.iter().any(|one| !one.name.starts_with('\''));
        if is_generic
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

    /// Leaves no trace if it fails.
    fn attempt(&mut self, build: impl FnOnce(&mut Self) -> Option<String>) -> Option<String> {
        let mut trial = self.clone();
        let value = build(&mut trial)?;
        *self = trial;
        Some(value)
    }

    fn slot(&mut self, shape: Shape, site: &Site) -> String {
        if self.readers.last() != Some(&site.callable.name) {
            self.readers.push(site.callable.name.clone());
        }
        self.reads_data_directly |= self.chain.is_empty() && shape.is_data();
        let name = self.fresh_name(site.name);
        self.slots.push(Slot { name: name.clone(), shape });
        name
    }

    fn bind(&mut self, wrapper: Wrapper, name: &str, value: &str) -> String {
        let name = self.fresh_name(name);
        self.steps.push(call::binding(wrapper, &name, value));
        name
    }

    /// A variable that holds `value`, which may already be one.
    fn variable(&mut self, value: String, name: &str, is_mutable: bool) -> String {
        let is_slot = self.slots.iter().any(|slot| slot.name == value);
        let name = match self.names.contains(&value) {
            true if is_slot && is_mutable => {
                self.steps.push(format!("let mut {value} = {value};"));
                return value;
            }
            true => value,
            false => self.bind(Wrapper::Bare, name, &value),
        };
        for start in ["let ", "let Ok(", "let Some("].into_iter().filter(|_| is_mutable) {
            let binds_it = |step: &&mut String| {
                [' ', ')'].iter().any(|end| step.starts_with(&format!("{start}{name}{end}")))
            };
            self.steps
                .iter_mut()
                .filter(binds_it)
                .for_each(|step| step.insert_str(start.len(), "mut "));
        }
        name
    }

    pub fn fresh_name(&mut self, wanted: &str) -> String {
        let wanted = wanted.trim_start_matches('_');
        let is_usable = wanted.starts_with(|c: char| c.is_ascii_lowercase())
            && wanted.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
            && wanted != "self"
            && identifier(wanted) == wanted;
        let base = if is_usable { wanted } else { "input" };
        let mut name = base.to_owned();
        for number in 2.. {
            if !self.names.contains(&name) {
                break;
            }
            name = format!("{base}_{number}");
        }
        self.names.push(name.clone());
        name
    }
}

fn snake_case(name: &str) -> String {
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
