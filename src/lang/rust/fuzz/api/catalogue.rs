//! Indexes the functions that an outside crate can call, and the values that it can construct.

use std::collections::HashMap;

use rustdoc_types::{Attribute, Crate, Function, Id, Impl, Item, ItemEnum, Path, Type};

use super::foreign::{self, Foreign};
use super::paths::{identifier, public_paths};
use super::types::{self, last_name, type_arguments};
use crate::lang::rust::fuzz::style::Style;
use crate::record::Note;

/// The standard library's trait methods that take input, or that a value built from input runs.
/// Operators and indexing are left out: by convention they may panic.
const STANDARD_METHODS: [(&str, &str); 10] = [
    ("core::str::traits::FromStr", "from_str"),
    ("core::convert::TryFrom", "try_from"),
    ("core::convert::From", "from"),
    ("core::convert::Into", "into"),
    ("core::default::Default", "default"),
    ("core::fmt::Display", "fmt"),
    ("core::hash::Hasher", "write"),
    ("core::iter::traits::collect::Extend", "extend"),
    ("core::iter::traits::collect::FromIterator", "from_iter"),
    ("std::io::Write", "write"),
];

pub struct Catalogue<'a> {
    pub api: &'a Crate,
    pub foreign: Foreign,
    pub style: Style,
    /// The name under which a program can use serde, if the style needs it and the target depends on it.
    pub serde: Option<&'static str>,
    /// The impls of other crates' traits, whose methods a harness cannot name.
    pub foreign_impls: Vec<Note>,
    /// The shortest public path of each item.
    paths: HashMap<Id, String>,
    pub callables: Vec<Callable<'a>>,
    /// The hand-written methods of the other standard traits, such as operators, which may panic by
    /// convention.
    pub conventional: Vec<Callable<'a>>,
    /// For each type, the indices of the callables that return it.
    makers: HashMap<Id, Vec<usize>>,
    /// By type, its public constants.
    constants: HashMap<Id, Vec<String>>,
    /// By type, its public constants that are references.
    references: HashMap<Id, Vec<String>>,
    /// By type, the full paths of the traits that it implements.
    implemented: HashMap<Id, Vec<String>>,
}

pub struct Callable<'a> {
    pub name: String,
    pub item: &'a Item,
    pub function: &'a Function,
    pub block: Option<&'a Impl>,
    pub block_docs: Option<&'a str>,
}

/// What a function's return value is wrapped in.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Wrapper {
    Bare,
    Option,
    Result,
}

impl Callable<'_> {
    pub fn trait_path(&self) -> Option<&Path> {
        self.block?.trait_.as_ref()
    }

    /// The type whose `impl` block the function is in.
    pub fn owner(&self) -> Option<Id> {
        if let Type::ResolvedPath(path) = &self.block?.for_ { Some(path.id) } else { None }
    }

    pub fn method(&self) -> String {
        identifier(self.item.name.as_deref().unwrap_or_default())
    }

    pub fn takes_self(&self) -> bool {
        self.function.sig.inputs.first().is_some_and(|(name, _)| name == "self")
    }

    /// A key by which the most ordinary constructor sorts first.
    pub fn rank_as_maker(&self) -> impl Ord + use<> {
        let name = self.item.name.as_deref().unwrap_or_default();
        let is_special = ["uninit", "unchecked", "raw"].iter().any(|word| name.contains(word));
        (self.takes_self(), is_special, self.function.sig.inputs.len(), name != "new")
    }

    /// A function with no parameters has no input to get wrong.
    pub fn is_worth_fuzzing(&self) -> bool {
        !self.function.sig.inputs.is_empty()
    }
}

impl<'a> Catalogue<'a> {
    pub fn new(api: &'a Crate, library: &str, foreign: Foreign, style: Style) -> Self {
        let mut catalogue = Self {
            api,
            foreign,
            style,
            serde: None,
            foreign_impls: Vec::new(),
            references: HashMap::new(),
            paths: public_paths(api, library),
            callables: Vec::new(),
            conventional: Vec::new(),
            makers: HashMap::new(),
            constants: HashMap::new(),
            implemented: HashMap::new(),
        };
        // In the order of the source, so that every worker derives the same harness.
        let mut items: Vec<&Item> = api.index.values().filter(|item| item.crate_id == 0).collect();
        items.sort_by_key(|item| {
            (item.span.as_ref().map(|span| (&span.filename, span.begin)), item.id)
        });
        items.into_iter().for_each(|item| catalogue.add(item));
        for (index, callable) in catalogue.callables.iter().enumerate() {
            if let Some((_, Type::ResolvedPath(made))) = catalogue.output(callable) {
                catalogue.makers.entry(made.id).or_default().push(index);
            }
        }
        catalogue
    }

    fn add(&mut self, item: &'a Item) {
        match (&item.inner, self.paths.get(&item.id).cloned()) {
            (ItemEnum::Function(function), Some(name)) => self.callables.push(Callable {
                name,
                item,
                function,
                block: None,
                block_docs: None,
            }),
            (ItemEnum::Constant { type_: Type::ResolvedPath(of), .. }, Some(path)) => {
                self.constants.entry(of.id).or_default().push(path);
            }
            (ItemEnum::Constant { type_: Type::BorrowedRef { type_, .. }, .. }, Some(path)) => {
                if let Type::ResolvedPath(of) = &**type_ {
                    self.references.entry(of.id).or_default().push(path);
                }
            }
            (ItemEnum::Impl(block), _)
                if !block.is_synthetic && !block.is_negative && block.blanket_impl.is_none() =>
            {
                self.add_block(block, item);
            }
            _ => {}
        }
    }

    fn add_block(&mut self, block: &'a Impl, whole: &'a Item) {
        let block_docs = whole.docs.as_deref();
        let items = |ids: &'a [Id]| ids.iter().filter_map(|id| self.api.index.get(id));
        let mut members: Vec<&Item> = items(&block.items).collect();
        let owner = match &block.for_ {
            Type::ResolvedPath(path)
                if type_arguments(path).iter().all(|ty| matches!(ty, Type::Generic(_))) =>
            {
                self.paths.get(&path.id).cloned()
            }
            _ => None,
        };
        let owner = owner
            .or_else(|| self.spell(&block.for_))
            .unwrap_or_else(|| types::describe(&block.for_));
        let mut qualifier = owner.clone();
        if let Some(path) = &block.trait_ {
            let full = self.full_path(path);
            if let Type::ResolvedPath(of) = &block.for_ {
                self.implemented.entry(of.id).or_default().push(full.clone());
            }
            qualifier = format!("<{owner} as {}>", types::describe_trait(path));
            let is_foreign = self.item(path.id).is_none() && self.standard_name(path).is_none();
            if is_foreign && members.iter().any(|item| matches!(item.inner, ItemEnum::Function(_)))
            {
                let why = "it is another crate's trait, whose methods no harness calls";
                self.foreign_impls.push(Note::new(&qualifier, why));
            }
            match self.item(path.id).filter(|_| self.paths.contains_key(&path.id)) {
                Some(ItemEnum::Trait(own)) => {
                    let is_inherited = |item: &&Item| {
                        item.name
                            .as_ref()
                            .is_some_and(|name| block.provided_trait_methods.contains(name))
                    };
                    members.extend(items(&own.items).filter(is_inherited));
                }
                _ => {
                    let is_searched = |item: &&Item| {
                        STANDARD_METHODS
                            .contains(&(&full, item.name.as_deref().unwrap_or_default()))
                    };
                    let others: Vec<&Item>;
                    (members, others) = members.into_iter().partition(is_searched);
                    let is_derived = whole.attrs.contains(&Attribute::AutomaticallyDerived);
                    if !is_derived && self.standard_name(path).is_some() {
                        self.conventional.extend(others.into_iter().filter_map(|item| {
                            let ItemEnum::Function(function) = &item.inner else { return None };
                            let name = format!("{qualifier}::{}", item.name.as_ref()?);
                            Some(Callable { name, item, function, block: Some(block), block_docs })
                        }));
                    }
                }
            }
        }
        let is_self = |ty: &Type| *ty == block.for_ || *ty == Type::Generic("Self".to_owned());
        for item in members {
            let name = format!("{qualifier}::{}", item.name.as_deref().unwrap_or_default());
            match (&item.inner, &block.for_) {
                (ItemEnum::Function(function), _) => self.callables.push(Callable {
                    name,
                    item,
                    function,
                    block: Some(block),
                    block_docs,
                }),
                (ItemEnum::AssocConst { type_, .. }, Type::ResolvedPath(of))
                    if block.trait_.is_none()
                        && self.paths.contains_key(&of.id)
                        && is_self(type_) =>
                {
                    self.constants.entry(of.id).or_default().push(name);
                }
                _ => {}
            }
        }
    }

    pub fn is_conventional(&self, callable: &Callable) -> bool {
        self.conventional.iter().any(|one| one.item.id == callable.item.id)
    }

    pub fn item(&self, id: Id) -> Option<&'a ItemEnum> {
        Some(&self.api.index.get(&id)?.inner)
    }

    pub fn public_path(&self, id: Id) -> Option<&str> {
        self.paths.get(&id).map(String::as_str)
    }

    /// Where a type or trait is defined, such as `alloc::vec::Vec`.
    pub fn full_path(&self, path: &Path) -> String {
        self.api.paths.get(&path.id).map_or(path.path.clone(), |summary| summary.path.join("::"))
    }

    /// The name of one of the standard library's types or traits.
    pub fn standard_name(&self, path: &Path) -> Option<&'a str> {
        let defined = &self.api.paths.get(&path.id)?.path;
        matches!(defined.first()?.as_str(), "core" | "alloc" | "std")
            .then(|| defined.last())?
            .map(String::as_str)
    }

    pub fn makers(&self, id: Id) -> impl Iterator<Item = &Callable<'a>> {
        self.makers.get(&id).into_iter().flatten().map(|index| &self.callables[*index])
    }

    pub fn constants(&self, id: Id) -> &[String] {
        self.constants.get(&id).map_or(&[], Vec::as_slice)
    }

    /// Expressions for `&'static` references to a type's constants.
    pub fn static_references(&self, id: Id) -> Vec<String> {
        let lent = self.constants(id).iter().map(|constant| format!("const {{ &{constant} }}"));
        self.references.get(&id).into_iter().flatten().cloned().chain(lent).take(256).collect()
    }

    /// The crate's own type for any document in its format, such as `serde_json::Value`.
    pub fn any_document(&self) -> Option<&str> {
        let readable = self
            .implemented
            .iter()
            .filter(|(_, all)| all.iter().any(|one| one.ends_with("::Deserialize")));
        readable
            .filter_map(|(id, _)| self.public_path(*id))
            .filter(|path| path.ends_with("::Value"))
            .min()
    }

    /// Whether a method is not worth listing as unfuzzed: it is a trait method of an error type, or its
    /// type has no public path and no outside way to construct it.
    pub fn is_incidental(&self, callable: &Callable) -> bool {
        let (Some(block), Some(id)) = (callable.block, callable.owner()) else { return false };
        let is_hidden = self.item(id).is_some()
            && self.public_path(id).is_none()
            && self.makers(id).all(|maker| maker.owner() == Some(id));
        is_hidden
            || (callable.trait_path().is_some()
                && self.implements(&block.for_, "core::error::Error"))
    }

    /// A public name for a generic type with its parameters filled in.
    pub fn alias_of(&self, id: Id) -> Option<&str> {
        let fills_it = |alias: &Id| {
            matches!(self.item(*alias), Some(ItemEnum::TypeAlias(alias))
                if alias.generics.params.is_empty() && matches!(&alias.type_, Type::ResolvedPath(path) if path.id == id))
        };
        self.paths.iter().filter(|(alias, _)| fills_it(alias)).map(|(_, path)| path.as_str()).min()
    }

    pub fn is_generic(&self, id: Id) -> bool {
        let generics = match self.item(id) {
            Some(ItemEnum::Struct(definition)) => &definition.generics,
            Some(ItemEnum::Enum(definition)) => &definition.generics,
            _ => return false,
        };
        generics.params.iter().any(|one| !one.name.starts_with('\''))
    }

    pub fn implements(&self, ty: &Type, full_path: &str) -> bool {
        match ty {
            Type::ResolvedPath(path) => self
                .implemented
                .get(&path.id)
                .is_some_and(|all| all.iter().any(|one| one == full_path)),
            Type::ImplTrait(bounds) => {
                types::traits(bounds).any(|path| self.full_path(path) == full_path)
            }
            _ => false,
        }
    }

    /// A type as an outside crate would write it, if it has no type parameters.
    pub fn spell(&self, ty: &Type) -> Option<String> {
        self.spell_with(ty, &|_| None)
    }

    pub fn spell_with(
        &self,
        ty: &Type,
        parameter: &dyn Fn(&str) -> Option<String>,
    ) -> Option<String> {
        types::spell(ty, &|ty| match ty {
            Type::ResolvedPath(path) => {
                let in_prelude = self
                    .standard_name(path)
                    .filter(|name| ["Vec", "String", "Box", "Option"].contains(name));
                let own = self.public_path(path.id).or(in_prelude).map(str::to_owned);
                own.or_else(|| foreign::standard_path(self.api, path.id))
            }
            Type::Generic(name) => parameter(name),
            _ => None,
        })
    }

    /// What a callable returns, inside any `Result` or `Option`.
    pub fn output(&self, callable: &Callable<'a>) -> Option<(Wrapper, &'a Type)> {
        let (wrapper, inner) = self.unwrap(callable.function.sig.output.as_ref()?);
        match (inner, callable.block) {
            (Type::Generic(name), Some(block)) if name == "Self" => Some((wrapper, &block.for_)),
            _ => Some((wrapper, inner)),
        }
    }

    fn unwrap(&self, ty: &'a Type) -> (Wrapper, &'a Type) {
        let Type::ResolvedPath(path) = ty else { return (Wrapper::Bare, ty) };
        let first = type_arguments(path).first().copied();
        match (self.item(path.id), first) {
            (Some(ItemEnum::TypeAlias(alias)), _) => match (self.unwrap(&alias.type_), first) {
                ((wrapper, Type::Generic(_)), Some(first)) => (wrapper, first),
                (resolved, _) => resolved,
            },
            (None, Some(first)) if last_name(path) == "Result" => (Wrapper::Result, first),
            (None, Some(first)) if last_name(path) == "Option" => (Wrapper::Option, first),
            _ => (Wrapper::Bare, ty),
        }
    }
}
