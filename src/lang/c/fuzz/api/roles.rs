//! Decides what each parameter of a function is for. If that is in doubt, the function is not called.

use super::ast::{Function, Parameter};
use super::names::{self, READS, WRITES, has, is};
use super::types::Base;
use crate::base::text::pattern;

#[derive(Clone, Debug, PartialEq)]
pub enum Role {
    /// Fuzzed bytes, whose length another parameter gives.
    Input {
        is_terminated: bool,
    },
    /// A fuzzed C string.
    Text,
    /// An empty buffer, whose length another parameter gives.
    Output,
    /// The length of the buffer at this index, a pointer to that length, or a pointer to its end.
    Length(usize),
    LengthPointer(usize),
    End(usize),
    /// A standard container or a stream with fuzzed bytes.
    Wrapped,
    /// A callback that ignores what it is told.
    Listener,
    /// A stream that the function writes to.
    Sink,
    Number,
    /// One of these expressions.
    Choice(Vec<String>),
    Fixed(&'static str),
    /// A variable that starts as zero, or as its default, and that the function may fill in.
    Variable,
    /// A value that other functions of the library make and free.
    Object,
    /// A pointer that the documentation lets be null. It is an object if one can be made.
    Optional,
}

impl Role {
    pub fn is_data(&self) -> bool {
        matches!(self, Self::Input { .. } | Self::Text | Self::Wrapped)
    }
}

/// The role of each parameter, up to the first that is left to its default. The error says what is in doubt.
pub fn of(function: &Function) -> Result<Vec<Role>, String> {
    if function.is_variadic {
        return Err("it takes a variable number of arguments".to_owned());
    }
    let parameters = &function.parameters;
    let mut roles: Vec<Option<Role>> = vec![None; parameters.len()];
    for at in 0..parameters.len() {
        if roles[at].is_none() && is_buffer(&parameters[at]) {
            pair(function, at, &mut roles);
        }
    }
    let mut all = Vec::new();
    for (at, (parameter, role)) in parameters.iter().zip(&roles).enumerate() {
        let role = role.clone().map_or_else(|| alone(function, at, &roles), Ok);
        let is_needed = |role: &Role| role.is_data() || matches!(role, Role::Length(_));
        if parameter.has_default && !role.as_ref().is_ok_and(is_needed) {
            break;
        }
        all.push(role.or_else(|why| match may_be_null(function, parameter) {
            true => Ok(Role::Fixed("0")),
            false => Err(format!("{} {why}", describe(parameter))),
        })?);
    }
    Ok(all)
}

pub fn describe(parameter: &Parameter) -> String {
    format!("its parameter `{}`", format!("{} {}", parameter.written, parameter.name).trim())
}

fn is_buffer(Parameter { ty, name, is_array, .. }: &Parameter) -> bool {
    let is_plain = ty.is_const || is(name, &names::BUFFER);
    let has_bytes = (ty.is_byte() && (is_plain || !ty.is_handle))
        || (ty.base == Base::Void && is_plain && !ty.is_handle);
    ty.pointers == 1 && !ty.is_reference && !is_array && has_bytes
}

fn is_length(length: &Parameter, buffer: &Parameter) -> bool {
    let Base::Number(number) = length.ty.base else { return false };
    let is_named = is(&length.name, &names::LENGTH)
        || (buffer.ty.is_byte() && is(&length.name, &names::COUNT))
        || (length.name.is_empty() && length.ty.name.ends_with("size_t"));
    is_named && !number.is_float && (number.bytes >= 4 || !number.is_signed) && !length.is_array
}

/// Gives roles to the buffer at `at` and to the parameter beside it that bounds it, if there is one.
fn pair(function: &Function, at: usize, roles: &mut [Option<Role>]) {
    let (parameters, buffer) = (&function.parameters, &function.parameters[at]);
    let bound = |other: usize| {
        let parameter = parameters.get(other).filter(|_| roles[other].is_none())?;
        let (ty, is_after) = (&parameter.ty, other > at);
        let role = match ty.pointers + usize::from(ty.is_reference) {
            0 if is_length(parameter, buffer) => Role::Length(at),
            1 if is_after
                && !buffer.ty.is_const
                && !ty.is_const
                && is_length(parameter, buffer) =>
            {
                Role::LengthPointer(at)
            }
            1 if is_after && *ty == buffer.ty && is(&parameter.name, &names::END) => Role::End(at),
            _ => return None,
        };
        Some((other, role))
    };
    let Some((other, role)) = bound(at + 1).or_else(|| bound(at.checked_sub(1)?)) else { return };
    // As in `strncmp(a, b, n)`, one length may bound two buffers.
    let follows_buffer = at > 0 && roles[at - 1].is_none() && is_buffer(&parameters[at - 1]);
    if follows_buffer && (buffer.name.is_empty() || !parameters[other].name.contains(&buffer.name))
    {
        return;
    }
    let is_other_source = |(index, one): (usize, &Parameter)| {
        index != at
            && one.ty.is_const
            && (is_buffer(one) || (one.ty.record(1).is_some() && !has(&function.name, READS)))
    };
    let is_output = !buffer.ty.is_const
        && (is(&buffer.name, &names::OUTPUT)
            || has(&function.name, WRITES)
            || matches!(role, Role::LengthPointer(_))
            || parameters.iter().enumerate().any(is_other_source));
    // A parser that works in place may write a terminator after the text.
    let is_terminated = !buffer.ty.is_const || needs_terminator(&function.docs);
    roles[at] = Some(if is_output { Role::Output } else { Role::Input { is_terminated } });
    roles[other] = Some(role);
}

fn needs_terminator(docs: &str) -> bool {
    let terminator = r"(null?|zero|0)\W{0,3}terminat";
    let denied = format!(
        r"(?i)\b(not|no|non|without|unless|if)\b[^.]*{terminator}|{terminator}[^.]*\bnot\b"
    );
    docs.contains("erminat")
        && pattern(&format!("(?i){terminator}")).is_match(docs)
        && !pattern(&denied).is_match(docs)
}

fn may_be_null(function: &Function, parameter: &Parameter) -> bool {
    let allows = |part: &str| {
        let allowed = r"(?i)\b(may|can|could)\s+be\s+\W?null|\b(pass|or|if|use)\s+\W?null|nullable|\boptional\b";
        part.to_lowercase().contains("null") && pattern(allowed).is_match(part)
    };
    parameter.ty.pointers > 0 && names::about(&function.docs, &parameter.name).any(allows)
}

/// The role of a parameter that is neither a buffer with a length nor such a length.
fn alone(function: &Function, at: usize, paired: &[Option<Role>]) -> Result<Role, &'static str> {
    let Parameter { name, ty, is_array, .. } = &function.parameters[at];
    let is_switch =
        ty.base == Base::Bool || (ty.is_integer() && ty.name.to_lowercase().contains("bool"));
    let depth = ty.pointers + usize::from(ty.is_reference);
    match &ty.base {
        _ if *is_array => Err("is an array, which no harness makes"),
        _ if is_switch && ty.is_value() => match is(name, &names::DUTY) {
            true => Err("may leave a check or the ownership of memory to the caller"),
            false => Ok(Role::Choice(vec!["0".to_owned(), "1".to_owned()])),
        },
        Base::Enum(values) if ty.is_value() => {
            let is_marker = |value: &&String| {
                is(value.rsplit("::").next().unwrap_or(value), &names::SPECIAL_VALUE)
            };
            let values =
                Vec::from_iter(values.iter().filter(|one| !is_marker(one)).take(256).cloned());
            if values.is_empty() { Err("has no known values") } else { Ok(Role::Choice(values)) }
        }
        Base::Char if ty.is_value() => Ok(Role::Number),
        Base::Number(_) if ty.is_value() => number(function, at),
        Base::Char if ty.pointers == 1 && !ty.is_reference => text(function, at, paired),
        Base::Container | Base::StringView if ty.is_value() => {
            match is(name, &names::NOT_PLAIN_TEXT) {
                true => Err("is not plain text"),
                false => Ok(Role::Wrapped),
            }
        }
        Base::InputStream if ty.is_reference => Ok(Role::Wrapped),
        Base::OutputStream if ty.is_reference => Ok(Role::Sink),
        Base::File if ty.pointers == 1 && has(&function.name, WRITES) => Ok(Role::Sink),
        Base::File if ty.pointers == 1 && has(&function.name, READS) => Ok(Role::Wrapped),
        Base::File if ty.pointers == 1 && has(&function.name, "input") => Ok(Role::Wrapped),
        Base::File => Err("may be read or written"),
        Base::Container if depth == 1 && !ty.is_const => Ok(Role::Variable),
        Base::Record(record) if record.has_constructor && depth <= 1 => Ok(Role::Variable),
        Base::Record(record) if depth == 1 => {
            let is_filled = is(name, &names::REPORT) || (at > 0 && has(&function.name, READS));
            let has_object = function.parameters[..at].iter().any(|one| one.ty.record(1).is_some());
            match () {
                () if record.is_complete
                    && !ty.is_const
                    && is_filled
                    && (has_object || is(name, &names::REPORT)) =>
                {
                    Ok(Role::Variable)
                }
                () if may_be_null(function, &function.parameters[at]) => Ok(Role::Optional),
                () => Ok(Role::Object),
            }
        }
        Base::Listener
            if ty.pointers == 1 && !has(name, "free destroy destructor cmp compare read") =>
        {
            Ok(Role::Listener)
        }
        Base::Void
            if ty.pointers == 1
                && is(name, &names::USER_DATA)
                && function.parameters.iter().any(|one| one.ty.base == Base::Listener) =>
        {
            Ok(Role::Fixed("0"))
        }
        Base::Number(_)
            if ty.is_byte() && ty.is_const && ty.pointers == 1 && has(name, "str string text") =>
        {
            text(function, at, paired)
        }
        Base::Other | Base::Listener => Err("has a type that no harness makes"),
        _ if ty.pointers == 2 && !ty.is_reference => {
            let is_result =
                is(name, &names::OUTPUT) || is(name, &names::END) || has(name, "endptr");
            let is_made =
                ty.record(2).is_some() && has(&function.name, &[READS, names::CREATES].join(" "));
            if is_result || is_made { Ok(Role::Variable) } else { Err("may be an input or a list") }
        }
        Base::Void | Base::Record(_) => Err("has a type that no harness makes"),
        _ if depth == 1 && !ty.is_const && ty.is_reference => Ok(Role::Variable),
        _ if depth == 1 && !ty.is_const && !ty.is_byte() => {
            let is_single =
                is(name, &names::SINGLE) || is_switch || matches!(ty.base, Base::Enum(_));
            if is_single { Ok(Role::Variable) } else { Err("may point to an array") }
        }
        _ => Err("is a buffer of unknown length"),
    }
}

fn number(function: &Function, at: usize) -> Result<Role, &'static str> {
    let Parameter { name, ty, .. } = &function.parameters[at];
    let is_size = is(name, &names::LENGTH) || is(name, &names::COUNT);
    let has_pointer = function.parameters.iter().any(|one| !one.ty.is_value());
    match () {
        () if !ty.is_integer() => Ok(Role::Number),
        () if is(name, &names::SELECTOR) || is(&ty.name, &names::SELECTOR) => Ok(Role::Fixed("0")),
        () if is_size && !has_pointer && has(&function.name, names::CREATES) => {
            Ok(Role::Fixed("16"))
        }
        () if is_size || is(name, &names::POSITION) => {
            Err("may be a size or a position, whose valid range is unknown")
        }
        () => Ok(Role::Number),
    }
}

fn text(function: &Function, at: usize, paired: &[Option<Role>]) -> Result<Role, &'static str> {
    let Parameter { name, ty, .. } = &function.parameters[at];
    let is_file = has(&function.name, "file")
        && function.parameters.iter().all(|one| one.ty.base != Base::File);
    // A writable string is an input only if nothing else could be the input.
    let is_only_input = at == 0
        && !name.is_empty()
        && !is(name, &names::OUTPUT)
        && !has(name, "buf buffer")
        && (1..paired.len()).all(|other| {
            matches!(paired[other], Some(Role::Output | Role::Length(_)))
                || (has(&function.name, READS) && !is_buffer(&function.parameters[other]))
        });
    match () {
        () if is_file || is(name, &names::NOT_PLAIN_TEXT) => Err("is not plain text"),
        () if ty.is_const || (is_only_input && !ty.is_handle) => Ok(Role::Text),
        () => Err("is a buffer of unknown length"),
    }
}

#[test]
fn a_function_whose_contract_is_in_doubt_is_not_called() {
    let roles = |signature: &str| {
        let (name, parameters) = signature.trim_end_matches(')').split_once('(').unwrap();
        let parameter = |text: &str| {
            let (written, name) = text.split_at(text.rfind([' ', '*']).unwrap() + 1);
            let ty = super::types::Types::default().resolve(written.trim(), "");
            Parameter { name: name.into(), written: written.into(), ty, ..Parameter::default() }
        };
        let parameters = parameters.split(", ").map(parameter).collect();
        of(&Function { name: name.into(), parameters, ..Function::default() })
    };
    let input = Role::Input { is_terminated: false };
    assert_eq!(
        roles("unpack(const void *in, size_t in_len, char *out, size_t *out_len)").unwrap(),
        [input.clone(), Role::Length(0), Role::Output, Role::LengthPointer(2)]
    );
    assert_eq!(roles("parse(const char *begin, const char *end)").unwrap(), [input, Role::End(0)]);
    assert_eq!(roles("parse(char *json, int flags)").unwrap(), [Role::Text, Role::Fixed("0")]);
    for doubtful in [
        "compare(const char *a, const char *b, size_t n)",
        "decode(const char *text, char *out)",
        "copy(char *dst, const char *src, size_t size)",
        "hash(const unsigned char *key)",
        "sum(const void *items, size_t count)",
        "at(const char *data, size_t size, size_t index)",
        "decode(const char *text, uint32_t *points)",
        "load(const char *path)",
        "next(char **cursor)",
        "name(char *buffer)",
    ] {
        assert!(roles(doubtful).is_err(), "{doubtful}");
    }
}
