//! Generates the harness, which can run any sequence, and a reproducer, which runs one fixed sequence.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::calls::{Argument, Call, Codec};
use super::{MARK, Machine, Passing, Role, Step};
use crate::base::text;
use crate::lang::rust::fuzz::api::{Wrapper, binding};
use crate::lang::rust::fuzz::code::read_field;
use crate::lang::rust::fuzz::entry::{Shape, Slot};
use crate::lang::rust::fuzz::grammar::{self, Parameter};
use crate::lang::rust::fuzz::value::Value;

static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| text::pattern(&format!(r"\b{MARK}(\w+)")));

static BORROW: LazyLock<Regex> =
    LazyLock::new(|| text::pattern(r"(&(?:mut )?)(\w+)(\[\.\.\]|[,)])"));

/// Returns the harness's source, and each step's line number in it. Each step takes one line.
pub fn harness(machine: &Machine) -> (String, Vec<usize>) {
    let Machine { variable, spelled, .. } = machine;
    let grammar = format!("{:?}", Codec::new(machine).grammar()).replace(": [", ": &[");
    let mut lines = vec![
        "use stakeout_fuzz::grammar::{Function, Grammar, Parameter::*};".to_owned(),
        "use std::hint::black_box;".to_owned(),
        format!("static GRAMMAR: Grammar = {grammar};"),
        "fn main() { stakeout_fuzz::run(__call); }".to_owned(),
        "fn __call(__bytes: &[u8], __small: u64) {".to_owned(),
        "let mut __input = stakeout_fuzz::Calls::new(__bytes, GRAMMAR, __small);".to_owned(),
    ];
    let constructors = &machine.steps[..machine.constructors()];
    for (index, step) in constructors.iter().enumerate() {
        lines.extend(lent(step).map(|name| format!("let mut __kept_{index}_{name} = None;")));
    }
    lines.push(format!("let mut {variable}: {spelled} = match __input.advance() {{"));
    let mut numbers = Vec::new();
    for (index, step) in machine.steps.iter().enumerate() {
        if index == machine.constructors() {
            lines.push("_ => return };".to_owned());
            let pools = (0..machine.pools.len()).filter(|pool| machine.is_filled(*pool));
            lines
                .extend(pools.map(|pool| {
                    format!("let mut __pool_{pool} = stakeout_fuzz::Kept::default();")
                }));
            lines.push("loop { match __input.advance() {".to_owned());
        }
        lines.push(format!("Some({index}) => {{ {} }}", arm(machine, index, step).join(" ")));
        numbers.push(lines.len());
    }
    lines.push("_ => return } } }\n".to_owned());
    (lines.join("\n"), numbers)
}

/// The variables from a step's setup that its call borrows.
fn lent(step: &Step) -> impl Iterator<Item = &str> {
    let names = BORROW.captures_iter(&step.call).filter_map(|found| Some(found.get(2)?.as_str()));
    names.filter(|name| !name.starts_with(MARK))
}

fn arm(machine: &Machine, index: usize, step: &Step) -> Vec<String> {
    let mut code = Vec::new();
    for (field, (slot, parameter)) in step.slots.iter().zip(machine.parameters(step)).enumerate() {
        let fresh = read_field(&slot.shape, field);
        code.push(slot.binding(&match (&slot.shape, parameter) {
            (Shape::Number(number), _) if number.is_float() => format!("__input.fraction({field}).into()"),
            (_, Parameter::Integer { pool: Some(pool), .. }) => format!(
                "match __input.earlier({field}) {{ None => {fresh}, \
                 earlier => match __pool_{pool}.lend(earlier) {{ Some(kept) => *kept, None => return }} }}"
            ),
            _ => fresh,
        }));
    }
    for (field, handle) in (step.slots.len()..).zip(&step.handles) {
        let earlier = format!("__input.earlier({field})");
        let get = match handle.passing {
            Passing::Copied | Passing::Cloned => format!("lend({earlier}).cloned()"),
            Passing::Moved => format!("take({earlier})"),
            Passing::Lent => format!("lend({earlier})"),
        };
        code.push(binding(Wrapper::Option, &handle.name, &format!("__pool_{}.{get}", handle.pool)));
    }
    code.extend(step.setup.iter().cloned());
    code.push("__input.setup_is_done();".to_owned());
    let call = &step.call;
    match (step.role, &step.yields) {
        (Role::Constructs, _) => {
            // The value may borrow its arguments, so they must outlive this arm.
            let call = BORROW.replace_all(call, |found: &Captures| match &found[2] {
                name if name.starts_with(MARK) => found[0].to_owned(),
                name => {
                    format!("{}(*__kept_{index}_{name}.insert({name})){}", &found[1], &found[3])
                }
            });
            code.extend([binding(step.wrapper, "__made", &call), "__made".to_owned()])
        }
        (_, Some(yields)) => {
            let result = match step.wrapper {
                Wrapper::Bare => format!("Some({call})"),
                Wrapper::Option => call.clone(),
                Wrapper::Result => format!("{call}.ok()"),
            };
            code.push(format!("let __made = {result}.map(|made| made{});", yields.part));
            code.push(format!("__pool_{}.keep(__input.position(), __made);", yields.pool));
        }
        (Role::Ends, _) => code.extend(step.usage.iter().cloned().chain(["return;".to_owned()])),
        _ => code.extend(usage(machine, step)),
    }
    code
}

fn usage(machine: &Machine, step: &Step) -> Vec<String> {
    let variable = &machine.variable;
    match (step.role, step.wrapper) {
        (Role::Replaces, Wrapper::Bare) => vec![format!("{variable} = {};", step.call)],
        (Role::Replaces, wrapper) => {
            vec![binding(wrapper, "replaced", &step.call), format!("{variable} = replaced;")]
        }
        _ => step.usage.clone(),
    }
}

/// The statements of a reproducer. Its control leaves out the call at `omitted`. Unless `is_opaque` is set,
/// the optimiser may drop unused results.
pub fn statements(
    machine: &Machine,
    calls: &[Call],
    omitted: Option<usize>,
    is_opaque: bool,
) -> Vec<String> {
    let mut kept: BTreeMap<usize, String> = BTreeMap::new();
    let mut body = Vec::new();
    for (position, call) in calls.iter().enumerate() {
        let step = &machine.steps[call.step];
        let is_needed =
            calls.iter().any(|later| later.arguments.contains(&Argument::Earlier(position)));
        let mut statements = step.setup.clone();
        match &step.yields {
            _ if step.role == Role::Constructs => {
                let names_type =
                    step.call.contains(&machine.spelled) || !machine.spelled.contains('<');
                let pattern = format!("mut {}", machine.variable);
                statements.push(binding(step.wrapper, &pattern, &step.call));
                statements.extend(
                    (!names_type)
                        .then(|| format!("let _: &{} = &{};", machine.spelled, machine.variable)),
                );
            }
            Some(yields) if is_needed => {
                let name =
                    format!("{}_{}", machine.pools[yields.pool].variable, letters(kept.len()));
                statements.push(binding(step.wrapper, &name, &step.call));
                kept.insert(position, format!("{name}{}", yields.part));
            }
            _ if !is_opaque
                && step.usage == [format!("_ = black_box({});", step.call)]
                && step.role != Role::Replaces =>
            {
                statements.push(format!("_ = {};", step.call));
            }
            _ => statements.extend(usage(machine, step)),
        }
        let statements = fill_in(step, call, &kept, statements);
        match Some(position) == omitted {
            true => body
                .push(format!("if !control {{\n        {}\n    }}", statements.join("\n        "))),
            false => body.extend(statements),
        }
    }
    body
}

/// `a` to `z`, then `aa`, `bb` and so on. Digits could clash with the names of arguments.
fn letters(index: usize) -> String {
    char::from(b'a' + (index % 26) as u8).to_string().repeat(1 + index / 26)
}

/// Substitutes each argument into the statements, or binds it to a variable if it would not read well or
/// keep its type inline.
fn fill_in(
    step: &Step,
    call: &Call,
    kept: &BTreeMap<usize, String>,
    statements: Vec<String>,
) -> Vec<String> {
    let earlier = |argument: &Argument| match argument {
        Argument::Earlier(position) => kept.get(position).cloned(),
        _ => None,
    };
    let mut values: BTreeMap<&str, String> = BTreeMap::new();
    let mut bindings = Vec::new();
    for (slot, argument) in step.slots.iter().zip(&call.arguments) {
        let value = earlier(argument).unwrap_or_else(|| literal(&slot.shape, argument));
        let is_bound =
            statements.iter().any(|one| one.starts_with(&format!("let mut {} ", slot.name)));
        let is_bare_number =
            value.ends_with(|c: char| c.is_ascii_digit()) && earlier(argument).is_none();
        match &slot.shape {
            shape
                if is_bound
                    || value.starts_with('&')
                    || matches!(shape, Shape::List(_) | Shape::Array(_)) =>
            {
                let name = slot.name.trim_start_matches(MARK).to_owned();
                bindings.push(Slot { name, shape: shape.clone() }.binding(&value));
            }
            Shape::Number(number)
                if is_bare_number && (step.needs_typed_literals || !step.setup.is_empty()) =>
            {
                values.insert(&slot.name, format!("{value}_{}", number.name));
            }
            _ => _ = values.insert(&slot.name, value),
        }
    }
    for (handle, argument) in step.handles.iter().zip(&call.arguments[step.slots.len()..]) {
        let name = earlier(argument).unwrap_or_default();
        values.insert(
            &handle.name,
            match handle.passing {
                Passing::Copied | Passing::Moved => name,
                Passing::Cloned => format!("{name}.clone()"),
                Passing::Lent => format!("&{name}"),
            },
        );
    }
    let value =
        |found: &Captures| values.get(&found[0]).cloned().unwrap_or_else(|| found[1].to_owned());
    bindings.extend(
        statements.iter().map(|statement| PLACEHOLDER.replace_all(statement, value).into_owned()),
    );
    bindings
}

/// An argument as a Rust literal. It must agree with how the code from `arm` reads that argument.
fn literal(shape: &Shape, argument: &Argument) -> String {
    match (shape, argument) {
        (Shape::Number(number), Argument::Scalar(byte)) if number.is_float() => {
            format!("{:?}", grammar::fraction(*byte))
        }
        (Shape::Text, Argument::Bytes(bytes)) => Value::text(grammar::text(bytes)).literal(shape),
        (_, Argument::Bytes(bytes)) => Value::from_field(shape, bytes, false).literal(shape),
        (_, Argument::Scalar(bits)) => {
            Value::from_field(shape, &bits.to_le_bytes(), false).literal(shape)
        }
        (_, Argument::Earlier(_)) => Value::plain(shape).literal(shape),
    }
}
