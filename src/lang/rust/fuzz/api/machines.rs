//! Finds the types that have mutating methods, and the calls that a sequence on each type can make.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;
use rustdoc_types::{GenericParamDefKind, Generics, Id, ItemEnum, StructKind, Type};

use super::builder::{Builder, Context};
use super::catalogue::{Callable, Catalogue, Wrapper};
use super::constructors::snake_case;
use super::generics;
use super::paths::identifier;
use super::types::type_arguments;
use super::{call, location};
use crate::base::text::pattern;
use crate::lang::rust::fuzz::grammar::MOST_POOLS;
use crate::lang::rust::fuzz::sequence::{Effect, Machine, Passing, Pool, Role, Step, Yield};
use crate::lang::rust::fuzz::style::Style;
use crate::lang::rust::fuzz::wire::MOST_FIELDS;
use crate::record::{Level, Location, Note};

const MOST_CONSTRUCTORS: usize = 12;
/// The limit on methods, since one input byte picks the method.
const MOST_METHODS: usize = 200;
const MOST_ITEMS: &str = "100";
/// This many types, those with the most mutating methods, get a high priority.
const HIGH_PRIORITY_TYPES: usize = 4;
const KEY_TYPES: [&str; 4] = ["usize", "u64", "u32", "u16"];

static MAY_BLOCK: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?:^|_)(?:wait|recv|lock|sleep|park|blocking|acquire)(?:_|$)"));
/// Matches a function that leaves a check to its caller. Calling it at random would break the value.
static TRUSTS_CALLER: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i)unchecked|from_raw|logic error|unspecified (?:beh|res)|caller must|must ensure|responsib|must (?:already )?be sorted|\bassumes\b",
    )
});
static REMOVES: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?:^|_)(?:remove|delete|free|dealloc\w*|release|close|cancel|destroy|despawn|erase|take|pop|unlink|unregister|clear|drain|reset|retain|truncate|compact|rearrange|split|shrink)(?:_|$)",
    )
});

pub fn list(catalogue: &Catalogue, checkout: &Path) -> Vec<Machine> {
    // A sequence has all of its type's constructors already.
    if catalogue.style == Style::Other {
        return Vec::new();
    }
    let mut seen = BTreeSet::new();
    let owners =
        catalogue.callables.iter().filter_map(Callable::owner).filter(|id| seen.insert(*id));
    let mut machines: Vec<Machine> =
        owners.filter_map(|id| machine(catalogue, id, checkout)).collect();
    let changes =
        |machine: &Machine| machine.steps.iter().filter(|step| step.role == Role::Changes).count();
    machines.sort_by_key(|machine| std::cmp::Reverse(changes(machine)));
    for machine in
        machines.iter_mut().take(HIGH_PRIORITY_TYPES).filter(|machine| changes(machine) > 1)
    {
        machine.priority = Level::High;
    }
    machines
}

fn machine(catalogue: &Catalogue, id: Id, checkout: &Path) -> Option<Machine> {
    let path = catalogue.public_path(id)?;
    let generics = match catalogue.item(id)? {
        ItemEnum::Struct(definition) => &definition.generics,
        ItemEnum::Enum(definition) => &definition.generics,
        _ => return None,
    };
    let is_owned = catalogue.style == Style::Owned;
    // A search for memory errors catches panics, so it can use operators. A drop takes the value.
    let operators = catalogue.conventional.iter().filter(|one| is_owned && one.method() != "drop");
    let own = catalogue
        .callables
        .iter()
        .chain(operators)
        .filter(|one| one.owner() == Some(id) && one.takes_self());
    let mut methods: Vec<(&Callable, Role)> =
        own.filter_map(|one| Some((one, role(catalogue, one)?))).collect();
    // An arena or a cell changes through `&self`.
    if is_owned && methods.iter().all(|(_, role)| *role != Role::Changes) {
        for (method, role) in &mut methods {
            let has_arguments = method.function.sig.inputs.len() > 1;
            if *role == Role::Reads && has_arguments && method.trait_path().is_none() {
                *role = Role::Changes;
            }
        }
    }
    let changers =
        || methods.iter().filter(|(_, role)| *role == Role::Changes).map(|(one, _)| *one);
    changers().next()?;

    let made: Vec<(&Type, String)> =
        changers().flat_map(|one| parts_of_result(catalogue, one)).collect();
    let name = path.rsplit("::").next().unwrap_or_default();
    let context = Context {
        id,
        spelled: format!("{path}{}", arguments(catalogue, generics, &methods)),
        variable: Some(snake_case(name))
            .filter(|name| *name == identifier(name) && name != "control")
            .unwrap_or("value".to_owned()),
        handle_types: handle_types(catalogue, id, &made, &methods),
    };
    let mut pools: Vec<Pool> = context
        .handle_types
        .iter()
        .map(|(id, _)| {
            let name = catalogue.api.index.get(id).and_then(|item| item.name.as_deref());
            Pool { variable: snake_case(name.unwrap_or("handle")), integer: None }
        })
        .collect();
    let is_made =
        |name: &&str| made.iter().any(|(ty, _)| *ty == &Type::Primitive((*name).to_owned()));
    pools.extend(
        KEY_TYPES
            .into_iter()
            .filter(is_made)
            .map(|name| Pool { variable: "number".to_owned(), integer: Some(name) }),
    );

    let mut makers: Vec<&Callable> =
        catalogue.makers(id).filter(|one| !(one.takes_self() && one.owner() == Some(id))).collect();
    makers.sort_by_key(|maker| maker.rank_as_maker());
    let (mut steps, mut left_out) = (Vec::<Step>::new(), Vec::new());
    let surplus = methods.iter().skip(MOST_METHODS).map(|(method, _)| method);
    left_out.extend(makers.iter().skip(MOST_CONSTRUCTORS).chain(surplus).map(|one| {
        let most = format!("{MOST_CONSTRUCTORS} constructors and {MOST_METHODS} methods");
        Note::new(&one.name, format!("no sequence calls it: a search takes at most {most}"))
    }));
    let constructors =
        makers.into_iter().take(MOST_CONSTRUCTORS).map(|maker| (maker, Role::Constructs));
    // Recon already reports unsafe functions as not fuzzed.
    let is_safe = |(one, _): &(&Callable, Role)| !one.function.header.is_unsafe;
    for (callable, role) in
        constructors.chain(methods.iter().copied().take(MOST_METHODS)).filter(is_safe)
    {
        match step(catalogue, &context, &pools, callable, role, location(callable, checkout)) {
            Ok(step) if steps.iter().any(|other| other.name == step.name) => {}
            Ok(step) => steps.push(step),
            Err(why) => {
                left_out.push(Note::new(&callable.name, format!("no sequence calls it: {why}")))
            }
        }
    }
    let changer = steps.iter().find(|step| step.role == Role::Changes)?.clone();
    if is_owned {
        let callable = changers().next()?;
        for (what, role, call) in [
            ("formatting", Role::Reads, format!("&{}", context.variable)),
            ("dropping", Role::Ends, format!("drop({})", context.variable)),
        ] {
            let mut builder = Builder::in_sequence(catalogue, &context);
            let usage = vec![call::attempt(&mut builder, callable, &call, None)];
            let (name, slots) = (format!("{what} a {path}"), builder.slots);
            let (handles, setup) = Default::default();
            steps.push(Step {
                name,
                role,
                effect: Effect::Keeps,
                slots,
                handles,
                setup,
                call,
                yields: None,
                usage,
                ..changer.clone()
            });
        }
    }
    let mut machine = Machine {
        name: format!("call sequences on {path}{}", catalogue.style.suffix()),
        path: path.to_owned(),
        location: Location { symbol: Some(name.to_owned()), ..changer.location.clone() },
        priority: Level::Medium,
        spelled: context.spelled,
        variable: context.variable,
        pools,
        steps,
        left_out,
    };
    machine.drop_what_lacks_a_handle();
    machine.is_workable().then_some(machine)
}

fn role(catalogue: &Catalogue, method: &Callable) -> Option<Role> {
    let gives_itself = matches!(catalogue.output(method), Some((_, Type::ResolvedPath(path))) if Some(path.id) == method.owner());
    match &method.function.sig.inputs.first()?.1 {
        Type::BorrowedRef { is_mutable: true, .. } => Some(Role::Changes),
        Type::BorrowedRef { .. } => Some(Role::Reads),
        Type::Generic(_) => Some(if gives_itself { Role::Replaces } else { Role::Ends }),
        _ => None,
    }
}

/// The type's generic arguments, such as `::<u8, _>`. A parameter is the style's type of item if most
/// methods allow that, and is otherwise inferred from the constructor.
fn arguments(catalogue: &Catalogue, generics: &Generics, methods: &[(&Callable, Role)]) -> String {
    let own = generics.params.iter().filter(|one| !one.name.starts_with('\''));
    let arguments = own.enumerate().map_while(|(index, parameter)| match &parameter.kind {
        GenericParamDefKind::Const { default: None, type_ } => Some(generics::constant(type_)),
        GenericParamDefKind::Type { default: None, .. } => {
            let plain = |method: &Callable| {
                let Type::ResolvedPath(path) = &method.block?.for_ else { return None };
                let Type::Generic(name) = type_arguments(path).get(index)? else { return None };
                generics::stand_in(catalogue, &generics::bounds_of(method, name))?
                    .spelled(catalogue.style)
            };
            let all = Vec::from_iter(methods.iter().filter_map(|(method, _)| plain(method)));
            let is_most =
                |name: &&String| 2 * all.iter().filter(|one| one == name).count() > methods.len();
            Some(all.iter().find(is_most).map_or("_", String::as_str).to_owned())
        }
        _ => None,
    });
    let arguments: Vec<String> = arguments.collect();
    if arguments.is_empty() { String::new() } else { format!("::<{}>", arguments.join(", ")) }
}

/// The type that a call returns and the type of each of its fields, each with its accessor, such as `.0`.
fn parts_of_result<'a>(
    catalogue: &Catalogue<'a>,
    callable: &Callable<'a>,
) -> Vec<(&'a Type, String)> {
    let Some((_, ty)) = catalogue.output(callable) else { return Vec::new() };
    let mut parts = vec![(ty, String::new())];
    match ty {
        Type::Tuple(types) => {
            parts.extend(types.iter().enumerate().map(|(at, ty)| (ty, format!(".{at}"))))
        }
        Type::ResolvedPath(path) => {
            if let Some(ItemEnum::Struct(definition)) = catalogue.item(path.id)
                && let StructKind::Plain { fields, .. } = &definition.kind
            {
                parts.extend(fields.iter().filter_map(|id| {
                    let field = catalogue.api.index.get(id)?;
                    let ItemEnum::StructField(ty) = &field.inner else { return None };
                    Some((ty, format!(".{}", identifier(field.name.as_ref()?))))
                }));
            }
        }
        _ => {}
    }
    parts
}

/// The crate's own structs that one method returns, that another takes, and that borrow nothing.
fn handle_types(
    catalogue: &Catalogue,
    own: Id,
    made: &[(&Type, String)],
    methods: &[(&Callable, Role)],
) -> Vec<(Id, Passing)> {
    fn names(ty: &Type, id: Id) -> bool {
        match ty {
            Type::ResolvedPath(path) => {
                path.id == id || type_arguments(path).iter().any(|ty| names(ty, id))
            }
            Type::BorrowedRef { type_, .. } | Type::Slice(type_) => names(type_, id),
            _ => false,
        }
    }
    let mut seen = BTreeSet::from([own]);
    let handle = |(ty, _): &(&Type, String)| {
        let Type::ResolvedPath(path) = ty else { return None };
        let ItemEnum::Struct(definition) = catalogue.item(path.id)? else { return None };
        let is_record =
            matches!(definition.kind, StructKind::Plain { has_stripped_fields: false, .. });
        let borrows = definition.generics.params.iter().any(|one| one.name.starts_with('\''));
        let mut inputs = methods.iter().flat_map(|(method, _)| &method.function.sig.inputs);
        let passing = match ["core::marker::Copy", "core::clone::Clone"]
            .map(|name| catalogue.implements(ty, name))
        {
            [true, _] => Passing::Copied,
            [_, true] => Passing::Cloned,
            _ => Passing::Moved,
        };
        let is_handle = !is_record && !borrows && inputs.any(|(_, input)| names(input, path.id));
        (is_handle && seen.insert(path.id)).then_some((path.id, passing))
    };
    made.iter().filter_map(handle).take(MOST_POOLS - KEY_TYPES.len()).collect()
}

/// Makes a sequence step for a function, or says why no sequence can call it.
fn step<'a>(
    catalogue: &Catalogue<'a>,
    context: &Context,
    pools: &[Pool],
    callable: &Callable<'a>,
    role: Role,
    location: Location,
) -> Result<Step, String> {
    let method = callable.method();
    if MAY_BLOCK.is_match(&method) {
        return Err("it may wait for another thread".to_owned());
    }
    let own_docs = callable.item.docs.as_deref().unwrap_or_default();
    let prose = own_docs.split("```").next().unwrap_or_default();
    // No safe function may leave memory safety to its caller.
    let is_owned = catalogue.style == Style::Owned;
    if role != Role::Reads
        && !is_owned
        && (TRUSTS_CALLER.is_match(&method) || TRUSTS_CALLER.is_match(prose))
    {
        return Err("it leaves a check to its caller".to_owned());
    }
    let mut builder = Builder::in_sequence(catalogue, context);
    let call = call::expression(&mut builder, callable, false)?;
    if builder.slots.len() + builder.handles.len() + 2 > MOST_FIELDS {
        return Err(format!("it needs more than {MOST_FIELDS} values"));
    }
    if role == Role::Constructs && !builder.handles.is_empty() {
        return Err("it needs a handle".to_owned());
    }
    let pool_of = |ty: &Type| match ty {
        Type::ResolvedPath(path) => context.handle_types.iter().position(|(id, _)| *id == path.id),
        // A getter's result, such as a capacity, is not pooled: feeding it back would grow it without
        // bound.
        Type::Primitive(name) if role == Role::Changes => {
            pools.iter().position(|pool| pool.integer == Some(name))
        }
        _ => None,
    };
    let parts = parts_of_result(catalogue, callable).into_iter();
    let yields = parts
        .filter_map(|(ty, part)| Some(Yield { pool: pool_of(ty)?, part }))
        .min_by_key(|one| one.pool)
        // Keeping a number is not worth the chance to make a callback panic.
        .filter(|one| !is_owned || pools[one.pool].integer.is_none());
    let output = catalogue.output(callable);
    let wrapper = output.map_or(Wrapper::Bare, |(wrapper, _)| wrapper);
    let may_refuse = wrapper != Wrapper::Bare
        || output.is_some_and(|(_, ty)| *ty == Type::Primitive("bool".to_owned()));
    let usage = match output {
        None if !is_owned => vec![format!("{call};")],
        _ if is_owned && matches!(role, Role::Constructs | Role::Replaces) => Vec::new(),
        _ => call::use_result(&mut builder, callable, &call, MOST_ITEMS).1,
    };
    let effect = match role == Role::Changes && REMOVES.is_match(&method) {
        false => Effect::Keeps,
        true if builder.handles.is_empty() => Effect::Clears,
        true => Effect::Retires,
    };
    let has_type_parameters =
        callable.function.generics.params.iter().any(|one| !one.name.starts_with('\''));
    Ok(Step {
        name: callable.name.clone(),
        location,
        docs: call::docs(catalogue, callable),
        role,
        effect,
        may_refuse,
        needs_typed_literals: has_type_parameters
            || callable.trait_path().is_some()
            || context.spelled.contains("<_")
            || context.spelled.contains(" _"),
        slots: builder.slots,
        handles: builder.handles,
        setup: builder.steps,
        call,
        wrapper,
        yields: yields.filter(|_| matches!(role, Role::Changes | Role::Reads)),
        usage,
    })
}
