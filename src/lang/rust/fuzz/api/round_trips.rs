//! Pairs of functions whose names and types promise that one undoes the other.

use std::path::Path;

use rustdoc_types::{Id, ItemEnum, Type};

use super::catalogue::{Callable, Catalogue, Wrapper};
use super::generics::{self, StandIn};
use super::types::{self, type_arguments};
use super::{call, location};
use crate::fuzz::codecs;
use crate::lang::rust::fuzz::check::Check;
use crate::lang::rust::fuzz::entry::{EntryPoint, Number, Shape, Slot};
use crate::record::Level;

const REFUSED: &str = r#"panic!("what was written cannot be read back")"#;
const CHANGED: &str = r#""what is read back is not what was written""#;

/// The kind of value that an encoder or decoder takes or returns.
#[derive(Clone, Copy, PartialEq)]
enum Form {
    Text,
    Bytes,
    Integer(Number),
    Own(Id),
}

/// A function of one argument that may be an encoder or a decoder.
struct CodecFunction<'c, 'a> {
    callable: &'c Callable<'a>,
    takes: Form,
    is_lent: bool,
    gives: Form,
    wrapper: Wrapper,
}

pub fn list(catalogue: &Catalogue, checkout: &Path) -> Vec<EntryPoint> {
    let halves: Vec<CodecFunction> =
        catalogue.callables.iter().filter_map(|one| codec_function(catalogue, one)).collect();
    let pair = |writer: &CodecFunction| {
        let reader = halves.iter().find(|one| undoes(&writer.callable.name, &one.callable.name))?;
        entry(catalogue, writer, reader, checkout)
    };
    halves.iter().filter_map(pair).collect()
}

fn undoes(writer: &str, reader: &str) -> bool {
    if let Some(owner) = writer.strip_suffix(" as Display>::fmt") {
        return reader.strip_suffix(" as FromStr>::from_str") == Some(owner);
    }
    let [(scope, writer), (other_scope, reader)] =
        [writer, reader].map(|name| name.rsplit_once("::").unwrap_or_default());
    let converts_back =
        format!("_{writer}_").replacen("_to_", "_from_", 1) == format!("_{reader}_");
    scope == other_scope && writer != reader && (converts_back || codecs::undoes(writer, reader))
}

fn codec_function<'c, 'a>(
    catalogue: &Catalogue<'a>,
    callable: &'c Callable<'a>,
) -> Option<CodecFunction<'c, 'a>> {
    let function = callable.function;
    let standard = callable.trait_path().map(|path| catalogue.standard_name(path));
    let is_generic = callable.block.is_some_and(|block| {
        block.generics.params.iter().any(|parameter| !parameter.name.starts_with('\''))
    });
    if function.header.is_unsafe || function.header.is_async || is_generic {
        return None;
    }
    let (input, (wrapper, gives)) = match (standard, &function.sig.inputs[..]) {
        (Some(Some("Display")), [(_, input), _]) => (input, (Wrapper::Bare, Form::Text)),
        (None | Some(Some("FromStr")), [(_, input)]) => {
            let (wrapper, output) = catalogue.output(callable)?;
            (input, (wrapper, form(catalogue, callable, output)?))
        }
        _ => return None,
    };
    let is_lent = match input {
        Type::BorrowedRef { is_mutable: true, .. } | Type::Array { .. } => return None,
        Type::Generic(name) => name != "Self",
        _ => matches!(input, Type::BorrowedRef { .. } | Type::ImplTrait(_)),
    };
    Some(CodecFunction {
        callable,
        takes: form(catalogue, callable, input)?,
        is_lent,
        gives,
        wrapper,
    })
}

fn form<'a>(catalogue: &Catalogue<'a>, callable: &Callable<'a>, ty: &'a Type) -> Option<Form> {
    let inner = |ty| form(catalogue, callable, ty);
    let lent = |bounds: Vec<&'a rustdoc_types::Path>| match generics::stand_in(catalogue, &bounds)?
    {
        StandIn::Reference { to, is_mutable: false } => inner(to),
        _ => None,
    };
    match ty {
        Type::Primitive(name) if name == "str" => Some(Form::Text),
        Type::Primitive(name) => {
            Number::named(name).filter(|one| !one.is_float()).map(Form::Integer)
        }
        Type::BorrowedRef { type_, .. } => inner(type_),
        Type::Slice(item) | Type::Array { type_: item, .. } => {
            (inner(item)? == Form::Integer(Number::BYTE)).then_some(Form::Bytes)
        }
        Type::Generic(name) if name == "Self" => callable.owner().map(Form::Own),
        Type::Generic(name) => lent(generics::bounds_of(callable, name)),
        Type::ImplTrait(bounds) => lent(types::traits(bounds).collect()),
        Type::ResolvedPath(path) => {
            match (catalogue.standard_name(path), &type_arguments(path)[..]) {
                (Some("String"), _) => Some(Form::Text),
                (Some("Vec"), [item]) => {
                    (inner(item)? == Form::Integer(Number::BYTE)).then_some(Form::Bytes)
                }
                (Some("Cow" | "Box"), [item]) => {
                    inner(item).filter(|one| matches!(one, Form::Text | Form::Bytes))
                }
                (None, [])
                    if matches!(
                        catalogue.item(path.id)?,
                        ItemEnum::Struct(_) | ItemEnum::Enum(_)
                    ) =>
                {
                    Some(Form::Own(path.id))
                }
                _ => None,
            }
        }
        _ => None,
    }
}

impl CodecFunction<'_, '_> {
    /// The call on a variable of this form, if the function can take it.
    fn call(&self, catalogue: &Catalogue, variable: &str, form: Form) -> Option<String> {
        let argument = match (form, self.takes, self.is_lent) {
            (Form::Text, Form::Bytes, true) => format!("{variable}.as_bytes()"),
            _ if form != self.takes => return None,
            (Form::Text | Form::Bytes, _, true) => format!("&{variable}[..]"),
            (Form::Text | Form::Bytes, _, false) => format!("{variable}[..].to_owned().into()"),
            (_, _, true) => format!("&{variable}"),
            (Form::Integer(_), ..) => variable.to_owned(),
            (Form::Own(_), ..) => format!("{variable}.clone()"),
        };
        Some(match (self.callable.trait_path(), self.gives) {
            (None, _) => format!("{}({argument})", self.callable.name),
            (Some(_), Form::Own(id)) => {
                format!("{variable}.parse::<{}>()", catalogue.public_path(id)?)
            }
            (Some(_), _) => format!("{variable}.to_string()"),
        })
    }

    /// Binds the decoder's result, and panics on an error, since a decoder must accept its encoder's
    /// output.
    fn bind_or_panic(&self, variable: &str, call: &str) -> String {
        call::binding(self.wrapper, variable, call)
            .replace("else { return }", &format!("else {{ {REFUSED} }}"))
    }
}

fn entry(
    catalogue: &Catalogue,
    writer: &CodecFunction,
    reader: &CodecFunction,
    checkout: &Path,
) -> Option<EntryPoint> {
    let docs_of = |id: &Id| catalogue.api.index.get(id)?.docs.as_deref();
    let callables = [writer.callable, reader.callable];
    let mut all_docs = callables.iter().flat_map(|one| {
        [one.item.docs.as_deref(), one.block_docs, one.owner().as_ref().and_then(docs_of)]
    });
    let says_lossy = all_docs.any(|docs| codecs::is_lossy(docs.unwrap_or_default()));
    if says_lossy
        || callables.iter().any(|one| one.name.contains("lossy"))
        || matches!(writer.gives, Form::Own(_))
    {
        return None;
    }
    // For one of the crate's own types, only its decoder is sure to produce a valid value.
    let (input, mut setup, slot) = match writer.takes {
        Form::Own(_) => {
            let owner = &writer.callable.block.or(reader.callable.block)?.for_;
            catalogue.implements(owner, "core::cmp::PartialEq").then_some(())?;
            let read = reader.call(catalogue, "input", reader.takes)?;
            let not_a_number = "if value != value { return }".to_owned();
            (
                reader.takes,
                vec![call::binding(reader.wrapper, "value", &read), not_a_number],
                "input",
            )
        }
        form => (form, Vec::new(), "value"),
    };
    let comparison = match (writer.takes, reader.gives) {
        (Form::Text, Form::Bytes) => "read[..] == *value.as_bytes()",
        (wanted, given) if wanted != given => return None,
        (Form::Text | Form::Bytes, _) => "read[..] == *value",
        // `Display` may round a fraction, and what it wrote must then stay as it is.
        _ if writer.callable.trait_path().is_some() => {
            "read == value || (written.starts_with(char::is_numeric) && written.matches('.').count() == 1 && read.to_string() == written)"
        }
        _ => "read == value",
    };
    let shape = match input {
        Form::Text => Shape::Text,
        Form::Bytes => Shape::List(Number::BYTE),
        Form::Integer(number) => Shape::Number(number),
        Form::Own(_) => return None,
    };
    setup.push(call::binding(
        writer.wrapper,
        "written",
        &writer.call(catalogue, "value", writer.takes)?,
    ));
    let read = reader.bind_or_panic("read", &reader.call(catalogue, "written", writer.gives)?);
    let [first, second] = callables.map(|one| &one.name);
    let name = format!("round trip of {first}");
    Some(EntryPoint {
        subject: format!("`{first}` followed by `{second}`"),
        location: location(writer.callable, checkout),
        priority: Level::Medium,
        docs: call::docs(catalogue, reader.callable),
        may_panic: false,
        result: None,
        can_refuse: reader.wrapper != Wrapper::Bare,
        slots: vec![Slot { name: slot.to_owned(), shape }],
        setup,
        call: vec![read, format!("assert!({comparison}, {CHANGED});")],
        // A round trip that starts with the decoder shares the decoder's corpus.
        readers: vec![if slot == "input" { second } else { &name }.clone()],
        name,
        check: Some(Check::RoundTrip),
    })
}
