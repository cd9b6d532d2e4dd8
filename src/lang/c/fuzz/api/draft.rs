//! Writes the statements that make a function's arguments, call it, and free what the harness owns.

use super::Api;
use super::ast::{Function, Kind, Parameter};
use super::names::{self, COPIES, CREATES, READS, has};
use super::roles::{self, Role};
use super::types::{Base, Record};
use crate::lang::c::fuzz::entry::{Code, Form, LONGEST_INPUT, Number, Slot};

/// The size of an output buffer. Few functions make an input more than eight times as long.
const CAPACITY: usize = 8 * LONGEST_INPUT + 1024;

#[derive(Clone)]
pub struct Draft<'a> {
    pub api: &'a Api,
    pub code: Code,
    variables: usize,
}

/// Why a function is called.
#[derive(Clone, Copy, PartialEq)]
pub enum Purpose<'a> {
    Search,
    /// To make an object. Its numbers are ordinary ones, and the text is its first argument if that is given.
    Setup(Option<&'a str>),
}

impl<'a> Draft<'a> {
    /// The code of a search of one function. The error says why there can be none.
    pub fn of(api: &'a Api, function: &Function) -> Result<Code, String> {
        let mut draft = Self { api, code: Code::default(), variables: 0 };
        let (Function { scope, name, returns, .. }, class) =
            (function, function.scope.trim_end_matches("::"));
        let arguments = draft.arguments(function, Purpose::Search)?;
        let call = match function.kind {
            Kind::Method if !api.can_construct(class) => {
                return Err("its class has no default constructor".to_owned());
            }
            Kind::Method => {
                draft.code.setup.push(format!("{class} object{{}};"));
                format!("object.{name}({arguments})")
            }
            Kind::Constructor => format!("{class}({arguments})"),
            _ => format!("{scope}{name}({arguments})"),
        };
        if draft.code.slots.is_empty() {
            return Err("it takes no input".to_owned());
        }
        if function.kind != Kind::Constructor && returns.base == Base::Void && returns.pointers == 0
        {
            draft.code.call.push(format!("{call};"));
            return Ok(draft.code);
        }
        let deduced = if api.is_cpp { "auto &&" } else { "__auto_type " };
        draft
            .code
            .call
            .extend([format!("{deduced}outcome = {call};"), "KEEP(&outcome);".to_owned()]);
        let can_refuse = returns.pointers > 0 || returns.base == Base::Bool;
        draft.code.acceptance = can_refuse.then(|| "outcome != 0".to_owned());
        // A function that is given an object may return a part of it, which is not the caller's to free.
        let takes_object = function.kind == Kind::Method
            || function
                .parameters
                .iter()
                .any(|one| one.ty.record(1).is_some() && !names::is(&one.name, &names::REPORT));
        let is_owned =
            has(name, COPIES) || (!takes_object && has(name, &[READS, CREATES].join(" ")));
        let owned = returns.record(1).filter(|_| is_owned && !returns.is_const);
        if let Some(free) = owned.and_then(|record| api.free(record, "outcome")) {
            draft.code.after.push(format!("if (outcome) {free}"));
        }
        Ok(draft.code)
    }

    /// A name that no other variable has.
    pub fn variable(&mut self, parameter: &str) -> String {
        self.variables += 1;
        format!("{}_{}", if parameter.is_empty() { "value" } else { parameter }, self.variables)
    }

    fn slot(&mut self, parameter: &Parameter, form: Form) -> String {
        let name = self.variable(&parameter.name);
        self.code.slots.push(Slot { name: name.clone(), parameter: parameter.name.clone(), form });
        name
    }

    /// The initialiser of a variable that starts as zero or as its default.
    pub fn zero(&self) -> &'static str {
        if self.api.is_cpp { "{}" } else { " = {0}" }
    }

    /// Adds what a function's arguments need, and returns them.
    pub fn arguments(&mut self, function: &Function, purpose: Purpose) -> Result<String, String> {
        let roles = roles::of(function)?;
        let objects =
            roles.iter().zip(&function.parameters).filter(|(role, _)| **role == Role::Object);
        if objects.clone().count() > 1 && objects.clone().any(|(_, one)| !one.ty.is_const) {
            return Err("it takes several objects, and one may come to own another".to_owned());
        }
        // Buffers come first, since a length may stand before its buffer.
        let mut buffer = |(role, parameter): (&Role, &Parameter)| match role {
            Role::Input { is_terminated: false } => self.slot(parameter, Form::Bytes),
            Role::Input { .. } => self.slot(parameter, Form::Terminated),
            Role::Text => self.slot(parameter, Form::Text),
            Role::Output => self.output(parameter),
            _ => String::new(),
        };
        let buffers = Vec::from_iter(roles.iter().zip(&function.parameters).map(&mut buffer));

        let mut arguments = Vec::new();
        for (at, (role, parameter)) in roles.iter().zip(&function.parameters).enumerate() {
            let (ty, name) = (&parameter.ty, &parameter.ty.name);
            // The exact type selects among overloads.
            let pointer = |value: &str| match (self.api.is_cpp, name.as_str()) {
                (false, "char" | "void") => value.to_owned(),
                _ => format!("({}{name} *){value}", if ty.is_const { "const " } else { "" }),
            };
            arguments.push(match (role, purpose) {
                (_, Purpose::Setup(Some(first))) if at == 0 => first.to_owned(),
                (Role::Input { .. } | Role::Text | Role::Output, _) => pointer(&buffers[at]),
                (Role::Length(of), _) => format!("({name}){}_size", buffers[*of]),
                (Role::End(of), _) => pointer(&format!("({0} + {0}_size)", buffers[*of])),
                (Role::LengthPointer(of), _) => {
                    self.declare(parameter, &format!(" = ({name}){}_size", buffers[*of]))
                }
                (Role::Fixed(value), _) if ty.pointers > 0 => (*value).to_owned(),
                (Role::Fixed(value), _) => format!("({name}){value}"),
                (Role::Number, Purpose::Setup(_)) => format!("({name})1"),
                (Role::Number, _) => {
                    let number = match ty.base {
                        Base::Number(number) => number,
                        _ => Number { bytes: 1, is_signed: true, is_float: false },
                    };
                    self.slot(parameter, Form::Number(name.clone(), number))
                }
                (Role::Choice(values), Purpose::Setup(_)) => format!("({name}){}", values[0]),
                (Role::Choice(values), _) => {
                    self.slot(parameter, Form::Choice(name.clone(), values.clone()))
                }
                (Role::Wrapped | Role::Sink, _) => self.wrapped(parameter, *role == Role::Wrapped),
                // The cast through a plain function pointer keeps compilers from warning.
                (Role::Listener, _) => {
                    format!("({})(void (*)(void))ignore_call", parameter.written)
                }
                (Role::Variable, Purpose::Search)
                    if let Some(made) = self.empty_object(parameter, function) =>
                {
                    made
                }
                (Role::Variable, _) => self.declare(parameter, self.zero()),
                (Role::Optional, _) if at > 0 || purpose != Purpose::Search => "0".to_owned(),
                (Role::Object | Role::Optional, Purpose::Search) => {
                    let has_data = roles.iter().any(Role::is_data);
                    let made = ty.record(ty.pointers).ok_or("has a type that no harness makes");
                    let made =
                        made.and_then(|record| self.object(record, parameter, function, has_data));
                    let is_result = has_data && has(&function.name, READS) && !ty.is_const;
                    let made = made.or_else(|why| {
                        is_result
                            .then(|| self.zeroed_object(parameter, function))
                            .flatten()
                            .ok_or(why)
                    });
                    let made =
                        made.map_err(|why| format!("{} {why}", roles::describe(parameter)))?;
                    if ty.is_reference { format!("*{made}") } else { made }
                }
                (Role::Object | Role::Optional, _) => {
                    return Err("it needs another object".to_owned());
                }
            });
        }
        Ok(arguments.join(", "))
    }

    /// Declares a variable that a parameter refers to, and returns the argument.
    fn declare(&mut self, parameter: &Parameter, initialiser: &str) -> String {
        let (ty, name) = (&parameter.ty, self.variable(&parameter.name));
        let declared = match ty.pointers {
            2 => format!("{}{} *{name} = 0;", if ty.is_const { "const " } else { "" }, ty.name),
            _ => format!("{} {name}{initialiser};", ty.name),
        };
        self.code.setup.push(declared);
        if ty.pointers > 0 { format!("&{name}") } else { name }
    }

    fn output(&mut self, parameter: &Parameter) -> String {
        let name = self.variable(&parameter.name);
        self.code.setup.extend([
            format!("size_t {name}_size = {CAPACITY};"),
            format!("char *{name} = (char *)calloc({name}_size, 1);"),
        ]);
        self.code.cleanup.push(format!("free({name});"));
        self.code.has_output = true;
        name
    }

    /// Declares a container or a stream. It holds fuzzed bytes if it is an input.
    fn wrapped(&mut self, parameter: &Parameter, is_input: bool) -> String {
        let bytes = if is_input { self.slot(parameter, Form::Bytes) } else { String::new() };
        let (ty, name) = (&parameter.ty.name, self.variable(&parameter.name));
        self.code.setup.push(match parameter.ty.base {
            Base::File if is_input => {
                format!("FILE *{name} = fmemopen({bytes}, {bytes}_size, \"r\");")
            }
            Base::File => format!("FILE *{name} = fopen(\"/dev/null\", \"w\");"),
            Base::InputStream => {
                format!("std::istringstream {name}(std::string({bytes}, {bytes}_size));")
            }
            Base::OutputStream => format!("std::ostringstream {name};"),
            Base::StringView => format!("{ty} {name}({bytes}, {bytes}_size);"),
            _ => format!("{ty} {name}({bytes}, {bytes} + {bytes}_size);"),
        });
        if parameter.ty.base == Base::File {
            self.code.cleanup.push(format!("if ({name}) fclose({name});"));
            self.code.guards.push(name.clone());
        }
        name
    }

    /// Declares a struct for a parser's result, if no function of the library makes one.
    fn zeroed_object(&mut self, parameter: &Parameter, user: &Function) -> Option<String> {
        let record = parameter.ty.record(1)?;
        (record.is_complete && self.api.makers(record, user).is_empty()).then(|| {
            self.code.has_zeroed_object = true;
            self.declare(parameter, self.zero())
        })
    }

    /// Makes a struct that `user` fills in, if the library has a function for that, since zeros may not do.
    /// It is not freed, because a call that fails may leave it in any state.
    fn empty_object(&mut self, parameter: &Parameter, user: &Function) -> Option<String> {
        let record = parameter.ty.record(1).filter(|record| !record.has_constructor)?;
        let (mut draft, pointer) = self.api.makers(record, user).into_iter().find_map(|maker| {
            let mut draft = self.clone();
            let pointer = draft.make(record, parameter, maker).ok()?;
            (draft.code.slots == self.code.slots).then_some((draft, pointer))
        })?;
        draft.code.cleanup.clone_from(&self.code.cleanup);
        *self = draft;
        Some(pointer)
    }

    /// Adds the statements that make an object for `user`, and returns a pointer to it.
    fn object(
        &mut self,
        record: &Record,
        parameter: &Parameter,
        user: &Function,
        has_data: bool,
    ) -> Result<String, &'static str> {
        if !self.api.suits_every_variant(record, user) {
            return Err("has several variants, and the function may take only some");
        }
        let tries = self.api.makers(record, user).into_iter().filter_map(|maker| {
            let mut draft = self.clone();
            let pointer = draft.make(record, parameter, maker).ok()?;
            let is_fed = draft.code.slots.len() > self.code.slots.len();
            if !is_fed && !has_data {
                draft.feed(record, &pointer, user);
            }
            Some((draft, pointer))
        });
        // An object that is made from input has more states to explore than an empty one.
        let best = tries.min_by_key(|(draft, _)| draft.code.slots.len() == self.code.slots.len());
        let (draft, pointer) =
            best.ok_or("cannot be made and freed by the library's own functions")?;
        *self = draft;
        Ok(pointer)
    }

    fn make(
        &mut self,
        record: &Record,
        parameter: &Parameter,
        maker: &Function,
    ) -> Result<String, String> {
        let (name, ty) = (self.variable(&parameter.name), &parameter.ty.name);
        let (callee, slots) = (format!("{}{}", maker.scope, maker.name), self.code.slots.len());
        let free = |pointer: &str| self.api.free(record, pointer);
        self.code.makers.push(maker.symbol.clone());
        if maker.returns.record(1) == Some(record) {
            let free = free(&name).ok_or("nothing frees it")?;
            let arguments = self.arguments(maker, Purpose::Setup(None))?;
            self.code.setup.push(format!("{ty} *{name} = {callee}({arguments});"));
            self.code.cleanup.push(format!("if (IS_LIVE({name})) {free}"));
            self.code.guards.push(name.clone());
            return Ok(name);
        }
        let (address, is_in_place) = (format!("&{name}"), maker.parameters[0].ty.pointers == 1);
        let free = free(if is_in_place { &address } else { &name });
        let arguments = self.arguments(maker, Purpose::Setup(Some(&address)))?;
        // Libraries differ on which status means success, so only a call that input cannot spoil is trusted.
        if self.code.slots.len() > slots && maker.returns.base != Base::Void {
            return Err("it may fail".to_owned());
        }
        let declared = match is_in_place {
            true => format!("{ty} {name}{};", self.zero()),
            false => format!("{ty} *{name} = 0;"),
        };
        self.code.setup.extend([declared, format!("{callee}({arguments});")]);
        if is_in_place {
            // If the library also allocates such objects, its function that frees them would free this one.
            self.code.cleanup.extend(free.filter(|_| !self.api.allocates(record)));
            return Ok(address);
        }
        self.code.cleanup.push(format!("if (IS_LIVE({name})) {}", free.ok_or("nothing frees it")?));
        self.code.guards.push(name.clone());
        Ok(name)
    }

    /// Gives an object its input, if the library has a function for that, as a parser's `set_input` is.
    fn feed(&mut self, record: &Record, pointer: &str, user: &Function) {
        for feeder in self.api.feeders(record).filter(|_| has(&user.name, READS)) {
            let mut draft = self.clone();
            let Ok(arguments) = draft.arguments(feeder, Purpose::Setup(Some(pointer))) else {
                continue;
            };
            if draft.code.slots.len() > self.code.slots.len() {
                draft.code.makers.push(feeder.symbol.clone());
                let guard = if pointer.starts_with('&') {
                    String::new()
                } else {
                    format!("if ({pointer}) ")
                };
                draft
                    .code
                    .setup
                    .push(format!("{guard}{}{}({arguments});", feeder.scope, feeder.name));
                return *self = draft;
            }
        }
    }
}
