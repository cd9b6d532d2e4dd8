//! Writes the call of one function.

use std::collections::HashMap;

use rustdoc_types::{ItemEnum, Type};

use super::builder::{Builder, Site};
use super::catalogue::{Callable, Catalogue, Wrapper};
use super::types::{self, type_arguments};
use super::{generics, standard_traits};
use crate::lang::rust::fuzz::check::{self, Check};
use crate::lang::rust::fuzz::entry::{EntryPoint, Number, Shape, Slot};
use crate::lang::rust::fuzz::style::{SOURCE, Style};
use crate::lang::rust::fuzz::wire::MOST_FIELDS;
use crate::record::{Level, Location};

const MOST_ITEMS: &str = "10_000";
const ITERATOR: &str = "core::iter::traits::iterator::Iterator";
const READER: &str = "std::io::Read";

/// Makes a function's entry point, or says why it cannot be fuzzed. A function that a change reaches is
/// called even if it takes no input.
pub fn entry<'a>(
    catalogue: &Catalogue<'a>,
    callable: &Callable<'a>,
    location: Location,
    is_in_change: bool,
) -> Result<EntryPoint, String> {
    let mut builder = Builder::new(catalogue);
    let call = expression(&mut builder, callable, true)?;
    let is_choice = |slot: &Slot| matches!(slot.shape, Shape::Bool | Shape::Choice(_));
    if !is_in_change && builder.slots.iter().all(is_choice) {
        return Err("it takes no bytes, text, reader or number".to_owned());
    }
    // The use of the result may take two more.
    if builder.slots.len() + 2 > MOST_FIELDS {
        return Err(format!("it needs more than {MOST_FIELDS} values"));
    }
    let reads_input = builder.readers.last() == Some(&callable.name);
    let has_data = builder.slots.iter().any(|slot| slot.shape.is_data());
    // A function that can refuse its input is most likely a parser.
    let may_refuse =
        catalogue.output(callable).is_some_and(|(wrapper, _)| wrapper != Wrapper::Bare);
    let is_main_entry = callable.block.is_none()
        || (may_refuse && !callable.trait_path().is_some_and(|_| callable.takes_self()));
    let priority = match (builder.reads_data_directly, reads_input, has_data) {
        (true, ..) if is_main_entry => Level::High,
        (true, ..) => Level::Medium,
        (_, true, _) if is_main_entry => Level::Medium,
        // A method that consumes or changes a value made from data, such as a decoder.
        (_, _, true)
            if !matches!(
                callable.function.sig.inputs[0].1,
                Type::BorrowedRef { is_mutable: false, .. }
            ) =>
        {
            Level::Medium
        }
        _ => Level::Low,
    };
    let result = catalogue.output(callable).map(|(wrapper, _)| match wrapper {
        Wrapper::Bare => format!("Some({call})"),
        Wrapper::Option => call.clone(),
        Wrapper::Result => format!("{call}.ok()"),
    });
    let has_source = builder.steps.iter().chain([&call]).any(|code| code.contains(SOURCE));
    let (subject, mut call) = use_result(&mut builder, callable, &call, MOST_ITEMS);
    call.extend(has_source.then(|| check::INITIALISED.to_owned()));
    let Builder { slots, steps: setup, readers, .. } = builder;
    Ok(EntryPoint {
        name: callable.name.clone() + catalogue.style.suffix(),
        subject,
        location,
        priority,
        docs: docs(catalogue, callable),
        may_panic: catalogue.is_conventional(callable),
        can_refuse: may_refuse,
        result,
        slots,
        setup,
        call,
        readers,
        check: has_source.then_some(Check::Initialised),
    })
}

/// Builds the arguments and returns the call. With `wants_input`, a receiver is made from fuzzed
/// data if nothing else is.
pub fn expression<'a>(
    builder: &mut Builder<'_, 'a>,
    callable: &Callable<'a>,
    wants_input: bool,
) -> Result<String, String> {
    if callable.function.header.is_unsafe {
        return Err("it is unsafe to call".to_owned());
    }
    let call = plain_expression(builder, callable, wants_input)?;
    // The arguments are all in memory, so a future that is not ready at once waits for something else.
    Ok(match callable.function.header.is_async {
        true => format!(
            "(match std::future::Future::poll(std::pin::pin!({call}), &mut std::task::Context::from_waker(std::task::Waker::noop())) \
             {{ std::task::Poll::Ready(value) => value, _ => return }})"
        ),
        false => call,
    })
}

fn plain_expression<'a>(
    builder: &mut Builder<'_, 'a>,
    callable: &Callable<'a>,
    wants_input: bool,
) -> Result<String, String> {
    let function = callable.function;
    let catalogue = builder.catalogue;
    let turbofish =
        generics::turbofish(catalogue, callable).ok_or("its caller must choose a type for it")?;
    let standard_trait = callable.trait_path().and_then(|path| catalogue.standard_name(path));
    let is_alone = standard_trait.is_some_and(standard_traits::takes_only_receiver);
    let inputs = &function.sig.inputs[..];
    let inputs = if is_alone { &inputs[..inputs.len().min(1)] } else { inputs };

    // The receiver goes last, once it is known whether the other arguments carry data.
    let mut arguments = vec![String::new(); inputs.len()];
    let slots_before = builder.slots.len();
    let order = (usize::from(callable.takes_self())..inputs.len())
        .chain(callable.takes_self().then_some(0));
    for index in order {
        let has_data = builder.slots[slots_before..].iter().any(|slot| slot.shape.is_data());
        let (name, ty) = &inputs[index];
        if let Some(context) = builder.sequence
            && name == "self"
            && builder.chain.is_empty()
            && callable.owner() == Some(context.id)
        {
            let borrow = match ty {
                Type::BorrowedRef { is_mutable: true, .. } => "&mut ",
                Type::BorrowedRef { .. } => "&",
                _ => "",
            };
            arguments[index] = format!("{borrow}{}", context.variable);
            continue;
        }
        let wants_input = wants_input && !has_data;
        arguments[index] =
            builder.value(ty, &Site { callable, name, wants_input, is_converted: false })?;
    }

    let method = callable.method() + &turbofish;
    let receiver =
        arguments.first().map(|first| first.trim_start_matches("&mut ").trim_start_matches('&'));
    let all = arguments.join(", ");
    Ok(match (callable.trait_path(), standard_trait, receiver.filter(|_| callable.takes_self())) {
        _ if callable.block.is_none() => format!("{}{turbofish}({all})", callable.name),
        (Some(path), Some(name), receiver)
            if name == "Into" || catalogue.is_conventional(callable) =>
        {
            receiver
                .and_then(|_| standard_traits::call(catalogue, path, &method, &all))
                .ok_or("no harness calls this method of a standard trait")?
        }
        (None, _, Some(receiver)) | (_, Some("Extend"), Some(receiver)) => {
            format!("{receiver}.{method}({})", arguments[1..].join(", "))
        }
        (_, Some("Display"), Some(receiver)) => {
            // Unlike `to_string`, this does not panic when the target returns an error.
            format!(r#"std::fmt::write(&mut String::new(), format_args!("{{}}", {receiver}))"#)
        }
        (_, Some("FromStr"), _) => format!("{all}.parse::<{}>()", owner(builder, callable)?),
        (_, Some("Write"), _) => format!("std::io::Write::write({all})"),
        (_, Some("Hasher"), _) => format!("std::hash::Hasher::write({all})"),
        (Some(own), None, receiver) => {
            let path = catalogue.public_path(own.id).ok_or("its trait is private")?;
            match receiver {
                Some(_) => format!("{path}::{method}({all})"),
                None => format!("<{} as {path}>::{method}({all})", owner(builder, callable)?),
            }
        }
        _ => {
            let owner = owner(builder, callable)?;
            let path = owner.split("::<").next().unwrap_or_default();
            let is_path = path.chars().all(|c| c.is_alphanumeric() || "_:#".contains(c));
            if is_path {
                format!("{owner}::{method}({all})")
            } else {
                format!("<{owner}>::{method}({all})")
            }
        }
    })
}

/// The type before the `::` of an associated function.
fn owner<'a>(builder: &Builder<'_, 'a>, callable: &Callable<'a>) -> Result<String, String> {
    let catalogue = builder.catalogue;
    if let Some(context) = builder.sequence.filter(|one| callable.owner() == Some(one.id)) {
        return Ok(context.spelled.clone());
    }
    let block = callable.block.ok_or("it is a free function")?;
    let open = generics::undetermined(callable, &block.generics);
    if let Type::ResolvedPath(path) = &block.for_
        && open.is_empty()
        && type_arguments(path).iter().all(|ty| matches!(ty, Type::Generic(_)))
        && let (Some(name), None) = (catalogue.public_path(path.id), callable.trait_path())
    {
        return Ok(name.to_owned());
    }
    let open = block.generics.params.iter().filter(|one| open.contains(&one.name.as_str()));
    let chosen =
        open.map(|one| Some((one.name.as_str(), generics::choose(catalogue, callable, one)?)));
    let Some(chosen) = chosen.collect::<Option<HashMap<&str, String>>>() else {
        let alias = callable.owner().and_then(|id| catalogue.alias_of(id));
        return Ok(alias.ok_or("its caller must choose a type for it")?.to_owned());
    };
    let parameter = |name: &str| Some(chosen.get(name).map_or("_", String::as_str).to_owned());
    let spelled = catalogue.spell_with(&block.for_, &parameter).filter(|name| name != "_");
    spelled.ok_or_else(|| format!("no harness can name `{}`", types::describe(&block.for_)))
}

/// The statements that make the call and drain any iterator or reader that it returns, since those are
/// lazy. Also returns the [`EntryPoint::subject`].
pub fn use_result<'a>(
    builder: &mut Builder<'_, 'a>,
    callable: &Callable<'a>,
    call: &str,
    most_items: &str,
) -> (String, Vec<String>) {
    let catalogue = builder.catalogue;
    let output = catalogue.output(callable).filter(|_| !catalogue.is_conventional(callable));
    if catalogue.style == Style::Owned {
        let items = output.filter(|(_, ty)| catalogue.implements(ty, ITERATOR));
        let items = items.map(|(wrapper, _)| wrapper);
        let items = items.or((callable.method() == "into_iter").then_some(Wrapper::Bare));
        return (format!("`{}`", callable.name), vec![attempt(builder, callable, call, items)]);
    }
    let (wrapper, name, drain) = match output {
        Some((wrapper, ty)) if catalogue.implements(ty, ITERATOR) => {
            let name = builder.fresh_name("items");
            (
                wrapper,
                name.clone(),
                format!(
                    "Iterator::take({name}, {most_items}).for_each(|item| _ = black_box(item));"
                ),
            )
        }
        Some((wrapper, ty)) if catalogue.implements(ty, READER) => {
            let name = builder.fresh_name("reader");
            (
                wrapper,
                name.clone(),
                format!(
                    "_ = std::io::copy(&mut std::io::Read::take({name}, 1 << 24), &mut std::io::sink());"
                ),
            )
        }
        _ => return (format!("`{}`", callable.name), vec![format!("_ = black_box({call});")]),
    };
    (
        format!("`{}`, with its result read to the end,", callable.name),
        vec![binding(wrapper, &name, call), drain],
    )
}

/// A statement that makes a call in which a callback may panic, and reads its result. `items` says that the
/// result is an iterator, and what that is wrapped in.
pub fn attempt<'a>(
    builder: &mut Builder<'_, 'a>,
    callable: &Callable<'a>,
    call: &str,
    items: Option<Wrapper>,
) -> String {
    let mut slot = |name| {
        builder.slot(
            Shape::Number(Number::BYTE),
            &Site { callable, name, wants_input: false, is_converted: false },
        )
    };
    let body = match items {
        Some(wrapper) => format!(
            "{{ {} owned::consume!(items, {}) }}",
            binding(wrapper, "items", call),
            slot("how")
        ),
        None => format!("owned::read!({call})"),
    };
    format!("owned::attempt({}, || {body});", slot("panic_at"))
}

/// Binds a value, or ends the run quietly if the target refuses to make it.
pub fn binding(wrapper: Wrapper, pattern: &str, value: &str) -> String {
    match wrapper {
        Wrapper::Bare => format!("let {pattern} = {value};"),
        Wrapper::Option => format!("let Some({pattern}) = {value} else {{ return }};"),
        Wrapper::Result => format!("let Ok({pattern}) = {value} else {{ return }};"),
    }
}

/// All that the crate says about this function's panics: its own docs, its trait's and its type's.
pub fn docs(catalogue: &Catalogue, callable: &Callable) -> String {
    let index = &catalogue.api.index;
    let declared = callable.trait_path().and_then(|path| match catalogue.item(path.id)? {
        ItemEnum::Trait(own) => own
            .items
            .iter()
            .filter_map(|id| index.get(id))
            .find(|item| item.name == callable.item.name),
        _ => None,
    });
    let of_type = match callable.block.map(|block| &block.for_) {
        Some(Type::ResolvedPath(path)) => index.get(&path.id).and_then(|item| item.docs.as_deref()),
        _ => None,
    };
    let sources = [
        callable.item.docs.as_deref(),
        callable.block_docs,
        declared.and_then(|item| item.docs.as_deref()),
        of_type.filter(|docs| docs.to_lowercase().contains("# panic")),
    ];
    sources.into_iter().flatten().collect::<Vec<_>>().join("\n\n# \n\n")
}
