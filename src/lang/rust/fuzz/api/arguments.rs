//! Builds a value of a parameter's type from fuzzed slots.

use rustdoc_types::{ItemEnum, Path, Type};

use super::builder::{Builder, Site};
use super::catalogue::Wrapper;
use super::generics::{self, StandIn};
use super::types::{self, type_arguments};
use crate::lang::rust::fuzz::entry::{Number, Shape};
use crate::lang::rust::fuzz::style::{SOURCE, Style};

const IMPLEMENTORS_TRIED: usize = 12;
const LONGEST_ARRAY: usize = 256;
/// The sequences of results that a generated predicate can cycle through.
const ANSWERS: [&str; 6] =
    ["true", "false", "true, false", "false, true", "true, true, false", "true, false, false"];

/// An expression, or why there is none.
type Built = Result<String, String>;

impl<'a> Builder<'_, 'a> {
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
            // A `&'static` value is written by the programmer, so it is not fuzzed input.
            Type::BorrowedRef { lifetime: Some(lifetime), is_mutable: false, type_ }
                if lifetime == "'static" =>
            {
                match &**type_ {
                    Type::Primitive(name) if name == "str" => Ok(r#""a""#.to_owned()),
                    Type::Slice(item) if self.number(item) == Some(Number::BYTE) => {
                        Ok(r#"b"a".as_slice()"#.to_owned())
                    }
                    Type::ResolvedPath(path) => {
                        let constants = self.catalogue.static_references(path.id);
                        (!constants.is_empty())
                            .then(|| self.slot(Shape::Choice(constants), site))
                            .ok_or_else(cannot)
                    }
                    _ => Err(cannot()),
                }
            }
            Type::BorrowedRef { is_mutable, type_, .. } => self.reference(type_, *is_mutable, site),
            Type::Array { type_, len } => {
                let is_parameter = generics::is_parameter(site.callable, len);
                let length = len.parse().ok().or(is_parameter.then_some(generics::PLAIN_CONSTANT));
                match (self.number(type_), length.ok_or_else(cannot)?) {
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
                let bounds = generics::bounds_of(site.callable, name);
                let of_items = generics::bounds_of_items(site.callable, name);
                let value = match of_items.is_empty() {
                    true => self.stand_in(&bounds, site),
                    false => self.items(&of_items, site),
                };
                value.ok_or_else(|| {
                    let bounds: Vec<String> =
                        bounds.into_iter().map(types::describe_trait).collect();
                    format!("no harness can build its `impl {}`", bounds.join(" + "))
                })
            }
            Type::ImplTrait(bounds) => {
                self.stand_in(&types::traits(bounds).collect::<Vec<_>>(), site).ok_or_else(cannot)
            }
            Type::ResolvedPath(path) => match self.catalogue.item(path.id) {
                Some(ItemEnum::TypeAlias(alias)) => self.value(&alias.type_, site),
                Some(item) => self
                    .handle(path.id, false, site)
                    .or_else(|| self.own_type(path, item, site))
                    .ok_or_else(cannot),
                None => self
                    .standard_type(path, site)
                    .or_else(|| self.foreign_type(path.id, site))
                    .ok_or_else(cannot),
            },
            _ => {
                let item = generics::plain_type(self.catalogue, site.callable, ty);
                Ok(self.item(item.ok_or_else(cannot)?, site))
            }
        }
    }

    fn values(&mut self, types: Vec<&'a Type>, site: &Site<'_, 'a>) -> Built {
        Ok(types
            .into_iter()
            .map(|ty| self.value(ty, site))
            .collect::<Result<Vec<_>, _>>()?
            .join(", "))
    }

    /// The type as a number of at most 8 bytes, which is what a fuzzed slice can hold.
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
        if let (Type::ResolvedPath(path), false) = (ty, is_mutable)
            && let Some(handle) = self.handle(path.id, true, site)
        {
            return Ok(handle);
        }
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
            (Type::ResolvedPath(_), false) if standard == Some("Path") => self.file(site),
            (Type::Slice(item), false) if self.number(item).is_some() => {
                return self.slice(item, site);
            }
            (Type::Slice(item), _) => self.vector(item, site)?,
            // A `&mut Vec` or `&mut String` is taken to be an output buffer.
            (_, true)
                if matches!(standard, Some("Vec" | "String"))
                    && self.catalogue.style != Style::Owned =>
            {
                format!("{}::new()", standard.unwrap_or_default())
            }
            (Type::DynTrait(object), _) => {
                let bounds: Vec<&Path> = object.traits.iter().map(|one| &one.trait_).collect();
                self.stand_in(&bounds, site)
                    .ok_or_else(|| format!("no harness can build its `{}`", types::describe(ty)))?
            }
            // This is most likely a key to look up. Guessing is safe, since a sequence drops a call that
            // does not compile.
            (Type::Generic(_), false) if self.sequence.is_some() => {
                let item = self.catalogue.style.item_type();
                self.value(ty, site).unwrap_or_else(|_| self.item(item, site))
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
        if let Some(plain) = generics::plain_type(self.catalogue, site.callable, item) {
            let bytes = self.slot(Shape::List(Number::BYTE), site);
            return Ok(match plain {
                "u8" => format!("{bytes}.to_vec()"),
                _ => format!("Vec::from_iter({bytes}.iter().copied().map({plain}::new))"),
            });
        }
        match self.slice(item, site) {
            Ok(slice) => Ok(format!("{slice}.to_vec()")),
            Err(_) => Ok(format!("vec![{}]", self.values(vec![item; 2], site)?)),
        }
    }

    /// A value of one of the styles' types of item.
    fn item(&mut self, ty: &str, site: &Site) -> String {
        let byte = self.slot(Shape::Number(Number::BYTE), site);
        if ty == "u8" { byte } else { format!("{ty}::new({byte})") }
    }

    /// The path of a temporary file that holds fuzzed bytes.
    fn file(&mut self, site: &Site) -> String {
        let bytes = self.slot(Shape::List(Number::BYTE), &Site { name: "contents", ..*site });
        let path = self.bind(Wrapper::Bare, site.name, r#"std::env::temp_dir().join("input")"#);
        self.steps.push(format!(
            "let Ok(()) = std::fs::write({path}.as_path(), {bytes}) else {{ return }};"
        ));
        path
    }

    /// An iterator whose items have these bounds.
    fn items(&mut self, bounds: &[&'a Path], site: &Site<'_, 'a>) -> Option<String> {
        let (first, second) = (self.stand_in(bounds, site)?, self.stand_in(bounds, site)?);
        Some(format!("[{first}, {second}].into_iter()"))
    }

    fn stand_in(&mut self, bounds: &[&'a Path], site: &Site<'_, 'a>) -> Option<String> {
        let converted = &Site { is_converted: true, ..*site };
        match generics::stand_in(self.catalogue, bounds)? {
            StandIn::Reader if self.catalogue.style == Style::Owned => {
                let bytes = self.slot(Shape::List(Number::BYTE), site);
                let lie = self.slot(Shape::Number(Number::BYTE), &Site { name: "lie", ..*site });
                Some(format!("{SOURCE}::new({bytes}, {lie})"))
            }
            StandIn::Reader => Some(format!(
                "std::io::Cursor::new({}.to_vec())",
                self.slot(Shape::List(Number::BYTE), site)
            )),
            StandIn::IoWriter => Some("std::io::Cursor::new(Vec::new())".to_owned()),
            StandIn::Bytes { is_owned } => {
                let bytes = self.slot(Shape::List(Number::BYTE), site);
                Some(if is_owned { format!("{bytes}.to_vec()") } else { format!("&{bytes}[..]") })
            }
            StandIn::TextWriter => Some("String::new()".to_owned()),
            StandIn::Value(ty) => self.value(ty, converted).ok(),
            StandIn::Reference { to, is_mutable } => self.reference(to, is_mutable, converted).ok(),
            StandIn::Serialized => {
                let shapes = [
                    Shape::Text,
                    Shape::Number(Number::named("i64")?),
                    Shape::Number(Number::named("f64")?),
                    Shape::List(Number::BYTE),
                ];
                let [key, integer, float, bytes] = shapes.map(|shape| self.slot(shape, site));
                Some(format!(
                    "std::collections::BTreeMap::from([({key}, ({integer}, {float}, {bytes}))])"
                ))
            }
            StandIn::Deserialized => None,
            StandIn::Items(Type::Primitive(name)) if name == "char" => {
                Some(format!("{}.chars()", self.slot(Shape::Text, site)))
            }
            StandIn::Items(ty) if self.catalogue.style == Style::Owned => {
                let items = self.vector(ty, site).ok()?;
                let lie = self.slot(Shape::Number(Number::BYTE), &Site { name: "lie", ..*site });
                Some(format!("owned::Items::new({items}, {lie})"))
            }
            StandIn::Items(ty) => Some(format!("{}.into_iter()", self.vector(ty, site).ok()?)),
            StandIn::OneOf(types) => types
                .into_iter()
                .take(IMPLEMENTORS_TRIED)
                .find_map(|ty| self.attempt(|builder| builder.value(ty, site).ok())),
            StandIn::Closure { inputs, output, has_state } => {
                let body =
                    output.map_or(Some("()".to_owned()), |ty| self.answer(ty, has_state, site))?;
                let is_counted = self.catalogue.style == Style::Owned;
                let body =
                    if is_counted { format!("{{ owned::callback(); {body} }}") } else { body };
                Some(format!("move |{}| {body}", vec!["_"; inputs].join(", ")))
            }
            StandIn::Plain => Some(self.item(self.catalogue.style.item_type(), site)),
            StandIn::Byte => Some(self.item("u8", site)),
            StandIn::Array { item } => {
                let items = [(); generics::PLAIN_CONSTANT].map(|()| self.item(item, site));
                Some(format!("[{}]", items.join(", ")))
            }
        }
    }

    /// The body of a generated closure. It ignores its arguments, so their types need not be known.
    fn answer(&mut self, ty: &'a Type, has_state: bool, site: &Site<'_, 'a>) -> Option<String> {
        match ty {
            Type::Primitive(name) if name == "bool" && has_state => {
                let turns = ANSWERS.map(|answers| format!("[{answers}].as_slice()"));
                let turns = self.slot(Shape::Choice(turns.into()), site);
                let answers = self.variable(format!("{turns}.iter().cycle()"), "answers", true);
                Some(format!("{answers}.next() == Some(&true)"))
            }
            Type::Primitive(_) => self.value(ty, site).ok(),
            Type::Tuple(types) if types.is_empty() => Some("()".to_owned()),
            Type::ResolvedPath(path) => {
                let variant = match self.catalogue.standard_name(path)? {
                    "Result" => "Ok",
                    "Option" => "Some",
                    "Ordering" => {
                        let all = ["Less", "Equal", "Greater"];
                        let all = all.map(|one| format!("std::cmp::Ordering::{one}"));
                        return Some(self.slot(Shape::Choice(all.into()), site));
                    }
                    _ => return None,
                };
                let inner = self.answer(type_arguments(path).first()?, has_state, site)?;
                Some(format!("{variant}({inner})"))
            }
            _ => {
                let item = generics::plain_type(self.catalogue, site.callable, ty)?;
                Some(self.item(item, site))
            }
        }
    }

    fn standard_type(&mut self, path: &'a Path, site: &Site<'_, 'a>) -> Option<String> {
        let inner = type_arguments(path).first().copied();
        Some(match (self.catalogue.standard_name(path)?, inner) {
            ("String", _) => format!("{}.to_string()", self.slot(Shape::Text, site)),
            ("PathBuf", _) => self.file(site),
            ("Vec", Some(item)) => self.vector(item, site).ok()?,
            ("Option", Some(inner)) => self
                .attempt(|builder| builder.value(inner, site).ok())
                .map_or("None".to_owned(), |value| format!("Some({value})")),
            ("Cow", Some(inner)) if types::has_static_lifetime(path) => {
                format!(
                    "std::borrow::Cow::Owned(ToOwned::to_owned({}))",
                    self.reference(inner, false, site).ok()?
                )
            }
            (name @ ("HashSet" | "BTreeSet" | "VecDeque" | "HashMap" | "BTreeMap"), Some(_)) => {
                let parts = type_arguments(path);
                let item = |builder: &mut Self| match name.ends_with("Map") {
                    true => {
                        Some(format!("({})", builder.values(parts.get(..2)?.to_vec(), site).ok()?))
                    }
                    false => builder.value(parts[0], site).ok(),
                };
                format!("std::collections::{name}::from([{}, {}])", item(self)?, item(self)?)
            }
            (name @ ("Arc" | "Rc" | "Mutex" | "RwLock" | "Cell" | "RefCell"), Some(inner)) => {
                let module = match name {
                    "Rc" => "rc",
                    "Cell" | "RefCell" => "cell",
                    _ => "sync",
                };
                format!("std::{module}::{name}::new({})", self.value(inner, site).ok()?)
            }
            ("Box", Some(Type::Slice(item))) => {
                format!("{}.into_boxed_slice()", self.vector(item, site).ok()?)
            }
            ("Cow", Some(inner)) => {
                format!("std::borrow::Cow::Borrowed({})", self.reference(inner, false, site).ok()?)
            }
            ("Box", Some(Type::Primitive(name))) if name == "str" => {
                format!("Box::<str>::from({})", self.slot(Shape::Text, site))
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
            ("MaybeUninit", _) => "std::mem::MaybeUninit::uninit()".to_owned(),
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
}
