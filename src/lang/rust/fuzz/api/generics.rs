//! Picks a concrete type for a type parameter, from its bounds.

use rustdoc_types::{
    GenericArgs, GenericParamDef, GenericParamDefKind, Generics, ItemEnum, Path, Trait, Type,
    WherePredicate,
};

use super::catalogue::{Callable, Catalogue};
use super::types::{self, item_type, mentions, type_arguments};
use crate::lang::rust::fuzz::style::Style;

/// Common traits that do not affect the choice of type. The compiler catches the rare mismatch.
const ORDINARY: [&str; 16] = [
    "Sized",
    "Send",
    "Sync",
    "Unpin",
    "Clone",
    "Copy",
    "Debug",
    "Display",
    "Default",
    "PartialEq",
    "Eq",
    "PartialOrd",
    "Ord",
    "Hash",
    "ToString",
    "FromStr",
];

/// The value of a const parameter, which is most often a capacity.
pub const PLAIN_CONSTANT: usize = 4;

/// The type to deserialize into if the crate has no `Value` of its own. It is not recursive.
const DOCUMENT: &str = "std::collections::BTreeMap<String, Vec<Option<(i64, String, f64, char, bool, Result<u8, ()>)>>>";

pub enum StandIn<'a> {
    /// A `Cursor` over fuzzed bytes.
    Reader,
    IoWriter,
    TextWriter,
    /// Fuzzed bytes, as a slice or a vector.
    Bytes {
        is_owned: bool,
    },
    /// The parameter is `Into` this type, so a value of the type will do.
    Value(&'a Type),
    /// The parameter is `AsRef`, `Borrow` or `AsMut` of this type, so a reference will do.
    Reference {
        to: &'a Type,
        is_mutable: bool,
    },
    /// An iterator over this type.
    Items(&'a Type),
    /// An array of the style's items, or of bytes, for one of the crate's own traits that arrays implement.
    Array {
        item: &'static str,
    },
    /// The crate's types that implement one of the crate's own traits.
    OneOf(Vec<&'a Type>),
    Closure {
        inputs: usize,
        output: Option<&'a Type>,
        /// Whether the closure is an `FnMut`.
        has_state: bool,
    },
    /// A value that implements `Serialize`.
    Serialized,
    /// A type that implements `Deserialize`.
    Deserialized,
    /// The style's type of item.
    Plain,
    /// A `u8`, in any style.
    Byte,
}

impl StandIn<'_> {
    /// The type, if it needs nothing of the crate's.
    pub fn spelled(&self, style: Style) -> Option<String> {
        Some(match self {
            Self::Plain => style.item_type().to_owned(),
            Self::Byte => "u8".to_owned(),
            Self::Array { item } => format!("[{item}; {PLAIN_CONSTANT}]"),
            _ => return None,
        })
    }
}

pub fn stand_in<'a>(catalogue: &Catalogue<'a>, bounds: &[&'a Path]) -> Option<StandIn<'a>> {
    let own = bounds.iter().find_map(|bound| match catalogue.item(bound.id)? {
        ItemEnum::Trait(own) => Some((*bound, own)),
        _ => None,
    });
    if let Some((bound, own)) = own {
        return Some(implementor(catalogue, bound, own));
    }
    let mut chosen = StandIn::Plain;
    for bound in bounds {
        if let Some(holder) = catalogue.foreign.stand_in(bound.id) {
            chosen = holder;
            continue;
        }
        let argument = || type_arguments(bound).first().copied();
        let is_serde = catalogue.full_path(bound).starts_with("serde");
        let name = catalogue.standard_name(bound).or(is_serde.then(|| types::last_name(bound)));
        chosen = match name? {
            "Serialize" => StandIn::Serialized,
            "Deserialize" | "DeserializeOwned" => StandIn::Deserialized,
            "Copy" | "FromStr"
                if matches!(chosen, StandIn::Plain) && catalogue.style == Style::Owned =>
            {
                StandIn::Byte
            }
            name if ORDINARY.contains(&name) => continue,
            "ExactSizeIterator" | "DoubleEndedIterator" if item_type(bound).is_none() => continue,
            "Read" | "BufRead" => StandIn::Reader,
            "Seek" | "Write" if matches!(chosen, StandIn::Reader) => continue,
            "Write" if catalogue.full_path(bound).contains("fmt") => StandIn::TextWriter,
            "Seek" | "Write" => StandIn::IoWriter,
            name @ ("AsRef" | "Borrow" | "AsMut") => {
                StandIn::Reference { to: argument()?, is_mutable: name == "AsMut" }
            }
            "Into" => StandIn::Value(argument()?),
            "Iterator" | "IntoIterator" | "ExactSizeIterator" | "DoubleEndedIterator" => {
                StandIn::Items(item_type(bound)?)
            }
            name @ ("Fn" | "FnMut" | "FnOnce") => {
                let GenericArgs::Parenthesized { inputs, output } = bound.args.as_deref()? else {
                    return None;
                };
                let has_state = name == "FnMut";
                StandIn::Closure { inputs: inputs.len(), output: output.as_ref(), has_state }
            }
            _ => return None,
        };
    }
    Some(chosen)
}

/// What stands in for a parameter that is bound by one of the crate's own traits.
fn implementor<'a>(catalogue: &Catalogue<'a>, bound: &Path, own: &'a Trait) -> StandIn<'a> {
    let blocks = own.implementations.iter().filter_map(|id| match catalogue.item(*id)? {
        ItemEnum::Impl(block) if block.blanket_impl.is_none() => Some(block),
        _ => None,
    });
    let (mut named, mut blanket, mut has_array) = (Vec::new(), None, false);
    let is_foreign = |bound: &Path| catalogue.item(bound.id).is_none();
    for block in blocks {
        let is_concrete = block.generics.params.iter().all(|one| one.name.starts_with('\''));
        match &block.for_ {
            Type::Array { type_, len } if let Type::Generic(item) = &**type_ => {
                let is_free = bounds_in(&block.generics, item).into_iter().all(is_foreign);
                has_array |=
                    is_free && len.parse().ok().is_none_or(|len: usize| len == PLAIN_CONSTANT);
            }
            Type::Generic(name) => {
                let bounds = bounds_in(&block.generics, name);
                if bounds.iter().copied().all(is_foreign) {
                    blanket = blanket.or(stand_in(catalogue, &bounds));
                }
            }
            Type::ResolvedPath(path) if catalogue.item(path.id).is_some() => {
                named.push(&block.for_)
            }
            ty if is_concrete => named.push(ty),
            _ => {}
        }
    }
    let second = usize::from(catalogue.style == Style::Other && named.len() > 1);
    named.rotate_left(second);
    let item = match item_type(bound) {
        None | Some(Type::Generic(_)) => Some(catalogue.style.item_type()),
        Some(Type::Primitive(name)) if name == "u8" => Some("u8"),
        Some(_) => None,
    };
    if let Some(item) = item.filter(|_| has_array && named.is_empty()) {
        return StandIn::Array { item };
    }
    match blanket {
        Some(blanket) if named.is_empty() || matches!(blanket, StandIn::Reader) => blanket,
        _ => StandIn::OneOf(named),
    }
}

fn scopes<'a>(callable: &Callable<'a>) -> impl Iterator<Item = &'a Generics> + use<'a> {
    [Some(&callable.function.generics), callable.block.map(|block| &block.generics)]
        .into_iter()
        .flatten()
}

pub fn is_parameter(callable: &Callable, name: &str) -> bool {
    scopes(callable).flat_map(|generics| &generics.params).any(|parameter| parameter.name == name)
}

/// Every bound on a parameter, in angle brackets or in a `where` clause.
pub fn bounds_of<'a>(callable: &Callable<'a>, name: &str) -> Vec<&'a Path> {
    scopes(callable).flat_map(|generics| bounds_in(generics, name)).collect()
}

fn bounds_in<'a>(generics: &'a Generics, name: &str) -> Vec<&'a Path> {
    let mut all = Vec::new();
    for parameter in generics.params.iter().filter(|parameter| parameter.name == name) {
        if let GenericParamDefKind::Type { bounds, .. } = &parameter.kind {
            all.extend(types::traits(bounds));
        }
    }
    for predicate in &generics.where_predicates {
        if let WherePredicate::BoundPredicate { type_: Type::Generic(of), bounds, .. } = predicate
            && of == name
        {
            all.extend(types::traits(bounds));
        }
    }
    all
}

/// The bounds in `where I::Item: …`.
pub fn bounds_of_items<'a>(callable: &Callable<'a>, iterator: &str) -> Vec<&'a Path> {
    let predicates = scopes(callable).flat_map(|generics| &generics.where_predicates);
    let bounds = predicates.filter_map(|predicate| match predicate {
        WherePredicate::BoundPredicate {
            type_: Type::QualifiedPath { name, self_type, .. },
            bounds,
            ..
        } if name == "Item" && mentions(self_type, iterator) => Some(bounds),
        _ => None,
    });
    bounds.flat_map(|bounds| types::traits(bounds)).collect()
}

/// The parameters in `generics` that the compiler cannot learn from the arguments.
pub fn undetermined<'a>(callable: &Callable<'a>, generics: &'a Generics) -> Vec<&'a str> {
    let is_in_arguments =
        |name: &str| callable.function.sig.inputs.iter().any(|(_, ty)| mentions(ty, name));
    let is_in_a_bound = |name: &str| {
        let others = scopes(callable)
            .flat_map(|generics| &generics.params)
            .filter(|other| is_in_arguments(&other.name));
        let mut bounds = others.flat_map(|other| {
            [bounds_of(callable, &other.name), bounds_of_items(callable, &other.name)].concat()
        });
        bounds.any(|bound| mentions(&Type::ResolvedPath(bound.clone()), name))
    };
    let open = generics.params.iter().filter(|parameter| match parameter.kind {
        GenericParamDefKind::Lifetime { .. }
        | GenericParamDefKind::Type { is_synthetic: true, .. } => false,
        _ => !is_in_arguments(&parameter.name) && !is_in_a_bound(&parameter.name),
    });
    open.map(|parameter| parameter.name.as_str()).collect()
}

/// `::<_, u8>` for the function's own parameters, or nothing if the arguments settle them all.
pub fn turbofish<'a>(catalogue: &Catalogue<'a>, callable: &Callable<'a>) -> Option<String> {
    let generics = &callable.function.generics;
    let open = undetermined(callable, generics);
    if open.is_empty() {
        return Some(String::new());
    }
    let arguments = generics.params.iter().filter_map(|parameter| match parameter.kind {
        GenericParamDefKind::Lifetime { .. }
        | GenericParamDefKind::Type { is_synthetic: true, .. } => None,
        _ if !open.contains(&parameter.name.as_str()) => Some(Some("_".to_owned())),
        _ => Some(choose(catalogue, callable, parameter)),
    });
    Some(format!("::<{}>", arguments.collect::<Option<Vec<_>>>()?.join(", ")))
}

/// A type for a parameter that no argument settles.
pub fn choose<'a>(
    catalogue: &Catalogue<'a>,
    callable: &Callable<'a>,
    parameter: &GenericParamDef,
) -> Option<String> {
    if let GenericParamDefKind::Const { type_, .. } = &parameter.kind {
        return Some(constant(type_));
    }
    match stand_in(catalogue, &bounds_of(callable, &parameter.name))? {
        StandIn::OneOf(types) => types.into_iter().find_map(|ty| catalogue.spell(ty)),
        StandIn::Deserialized => Some(match catalogue.serde {
            Some(serde) => format!("{serde}::de::IgnoredAny"),
            None => catalogue.any_document().unwrap_or(DOCUMENT).to_owned(),
        }),
        other => other.spelled(catalogue.style),
    }
}

/// The value for a const parameter of this type.
pub fn constant(ty: &Type) -> String {
    match ty {
        Type::Primitive(name) if name == "bool" => "true".to_owned(),
        Type::Primitive(name) if name == "char" => "'a'".to_owned(),
        _ => PLAIN_CONSTANT.to_string(),
    }
}

/// The type for a parameter that has only common bounds, or for the items of one that is an array.
pub fn plain_type<'a>(
    catalogue: &Catalogue<'a>,
    callable: &Callable<'a>,
    ty: &Type,
) -> Option<&'static str> {
    let of = |ty: &Type| match ty {
        Type::Generic(name) if name != "Self" => stand_in(catalogue, &bounds_of(callable, name)),
        _ => None,
    };
    match ty {
        Type::QualifiedPath { self_type, .. } => match of(self_type)? {
            StandIn::Array { item } => Some(item),
            _ => None,
        },
        _ => match of(ty)? {
            StandIn::Plain => Some(catalogue.style.item_type()),
            StandIn::Byte => Some("u8"),
            _ => None,
        },
    }
}
