//! Draws the cases from which the search of a change starts.
//!
//! A parameter with no declared type sometimes gets a value of any type, since the code before the change
//! decides which values are valid.

use fastrand::Rng;

use super::Focus;
use crate::fuzz::spread;
use crate::lang::script::Runtime;
use crate::lang::script::fuzz::plan::{Plan, hint};
use crate::lang::script::fuzz::shape::{Parameter, Shape, Signature};
use crate::lang::script::fuzz::value::{Argument, Call, Case, Value};

const MOST_EXAMPLES: usize = 300;
const CALLS: usize = 1500;
const DEEPEST: usize = 3;
const EDGE_TEXTS: [&str; 10] = ["", "", " ", "a", "0", "-1", "a b", "\n", "é", "Aa"];
const LARGE: [i64; 8] = [100, 255, 256, 1000, 1024, 65536, 1 << 31, 1 << 53];
const FRACTIONS: [&str; 10] =
    ["0.5", "-1.5", "2.25", "0.001", "1e-7", "999.999", "1e21", "inf", "-inf", "nan"];

pub struct CaseGenerator<'a> {
    pub random: Rng,
    pub focus: &'a Focus<'a>,
    pub plan: &'a Plan,
    /// The language's own types, such as dates.
    pub guesses: &'a [Shape],
    /// Lists of strings to draw from. Each list is equally likely, however long it is.
    pub texts: Vec<&'a Vec<String>>,
    pub numbers: &'a [Vec<i64>],
    pub options: Vec<&'a str>,
    /// The source of the changed definitions. An option that it names is set more often.
    pub code: &'a str,
}

impl<'a> CaseGenerator<'a> {
    /// The target's own examples of the plan's calls, with any missing argument filled in.
    pub fn examples(&mut self) -> Vec<Case> {
        let (plan, all) = (self.plan, &self.focus.usage.examples);
        let named =
            |all: &'a [Signature], call: &Call| all.iter().find(|one| one.name == call.name);
        let is_relevant = |case: &&Case| {
            case.first().is_some_and(|first| match first.name.is_method() {
                true => named(&plan.then, first).is_some(),
                false => named(&plan.first, first).is_some(),
            })
        };
        let is_changed = |case: &&Case| {
            let last = case.last().and_then(|last| named(&plan.then, last));
            last.is_some_and(|one| self.focus.is_changed(one))
        };
        let (near, far): (Vec<_>, Vec<_>) = all.iter().filter(is_relevant).partition(is_changed);
        let mut cases = Vec::new();
        for example in [near, far].into_iter().flat_map(|some| spread(some, MOST_EXAMPLES)) {
            let (mut case, rest) = match named(&plan.first, &example[0]) {
                Some(first) => (vec![self.bind(first, &example[0])], &example[1..]),
                None => (vec![self.one_of(&plan.first)], &example[..]),
            };
            let later = rest.iter().filter_map(|call| Some((named(&plan.then, call)?, call)));
            case.extend(later.map(|(signature, call)| self.bind(signature, call)));
            cases.push(case);
        }
        cases
    }

    pub fn cases(&mut self, examples: &[Case]) -> Vec<Case> {
        let (plan, mut cases, mut calls) = (self.plan, Vec::new(), 0);
        while calls < CALLS {
            let example = self.random.choice(examples).filter(|_| !plan.then.is_empty());
            let example = example.filter(|_| self.random.bool()).cloned();
            let mut case = example.unwrap_or_else(|| vec![self.one_of(&plan.first)]);
            let more = if plan.then.is_empty() { 0 } else { self.random.usize(..5) };
            case.extend((0..more).map(|_| self.one_of(&plan.then)));
            calls += 1 + more;
            cases.push(case);
        }
        cases
    }

    /// Draws a call of one of `all`, favouring those near the change. `all` must not be empty.
    fn one_of(&mut self, all: &[Signature]) -> Call {
        let furthest = [Some(0), Some(usize::MAX), None][self.random.usize(..3)];
        let is_near = |one: &&Signature| {
            furthest.zip(self.focus.distance(one)).is_some_and(|(most, own)| own <= most)
        };
        let near: Vec<&Signature> = all.iter().filter(is_near).collect();
        let any = &all[self.random.usize(..all.len())];
        let signature = self.random.choice(near).unwrap_or(any);
        self.call(signature, 0)
    }

    fn bind(&mut self, signature: &Signature, example: &Call) -> Call {
        let mut arguments = Vec::new();
        for (at, one) in signature.parameters.iter().enumerate() {
            let mut given = example.arguments.iter();
            let given = given.find(|given| signature.parameter_for(given) == Some(at));
            let value = match given.and_then(|given| one.accept(&given.value)) {
                None if one.optional => continue,
                // Where the language allows it, callers often omit an argument that has no declared type.
                None if one.guessed
                    && self.runtime().absent_value.is_some()
                    && self.random.u8(..4) > 0 =>
                {
                    self.absent()
                }
                value => value.unwrap_or_else(|| self.argument(one, 0)),
            };
            arguments.push(one.given(value));
        }
        signature.call(arguments)
    }

    fn runtime(&self) -> &'static Runtime {
        self.focus.base.project.runtime()
    }

    fn absent(&self) -> Value {
        self.runtime().absent_value.map_or(Value::Null, |source| Value::Source(source.to_owned()))
    }

    fn call(&mut self, signature: &Signature, depth: usize) -> Call {
        let mut arguments = self.arguments(&signature.parameters, depth);
        if signature.takes_any_keyword && self.random.bool() {
            let is_free =
                |option: &Argument| signature.parameters.iter().all(|one| one.name != option.name);
            arguments.extend(self.options(depth).into_iter().filter(is_free));
        }
        signature.call(arguments)
    }

    fn arguments(&mut self, parameters: &[Parameter], depth: usize) -> Vec<Argument> {
        let optional = parameters.iter().filter(|one| one.optional).count();
        let mut given = Vec::new();
        for one in parameters {
            if !one.optional || self.sets(&one.name, optional) {
                given.push(one.given(self.argument(one, depth)));
            }
        }
        given
    }

    /// Whether to set an option. Only a few of many are set at once, since most combinations are rejected.
    fn sets(&mut self, name: &str, of: usize) -> bool {
        self.random.usize(..of.max(4)) < 2 || (self.random.u8(..4) == 0 && self.code.contains(name))
    }

    fn options(&mut self, depth: usize) -> Vec<Argument> {
        let mut given = Vec::new();
        for name in self.options.clone() {
            if self.sets(name, self.options.len()) {
                let value = self.untyped(name, depth + 1);
                given.push(Argument {
                    name: name.to_owned(),
                    position: None,
                    optional: true,
                    value,
                });
            }
        }
        given
    }

    fn argument(&mut self, one: &Parameter, depth: usize) -> Value {
        let roll = self.random.u8(..10);
        let has_shape = one.shape != Shape::NONE;
        match self.random.choice(&one.examples) {
            Some(example) if roll < 4 || (!has_shape && (roll < 7 || !one.guessed)) => {
                example.clone()
            }
            _ if has_shape && (roll < 7 || !one.guessed) => self.value(&one.shape, depth),
            _ => self.untyped(&one.name, depth),
        }
    }

    fn untyped(&mut self, name: &str, depth: usize) -> Value {
        let name = name.to_lowercase();
        let is = |words: &[&str]| words.iter().any(|word| name.contains(word));
        match hint(&name) {
            _ if self.random.bool() => self.any(depth),
            _ if is(&["opt", "conf", "setting"]) && depth < DEEPEST => {
                Value::Record(self.options(depth))
            }
            _ if is(&["func", "fn", "pred", "callback"])
                || (name == "key" && self.random.bool()) =>
            {
                self.value(&Shape::Callback, depth)
            }
            Some(shape) => self.value(shape, depth),
            None if self.random.u8(..3) == 0 => Value::Flag(true),
            None => self.any(depth),
        }
    }

    fn any(&mut self, depth: usize) -> Value {
        let inner = |generator: &mut Self| generator.any(depth + 2);
        match self.random.u8(..if depth < DEEPEST { 24 } else { 10 }) {
            0..3 => self.value(&Shape::Text, depth),
            3..6 => self.value(&Shape::Integer, depth),
            6 => self.value(&Shape::Number, depth),
            7 => Value::Flag(self.random.bool()),
            8 => self.absent(),
            9 => Value::Null,
            10 | 11 => {
                Value::List(self.several(|generator| generator.value(&Shape::Integer, depth)))
            }
            12 | 13 => Value::List(self.several(|generator| generator.value(&Shape::Text, depth))),
            14 => Value::List(self.several(inner)),
            15 => Value::Tuple(self.several(inner)),
            16 => Value::List(
                self.several(|generator| Value::Tuple(vec![inner(generator), inner(generator)])),
            ),
            17 | 18 => Value::Map(
                self.several(|generator| (Value::Text(generator.text()), inner(generator))),
            ),
            19 => self.value(&Shape::Bytes, depth),
            20 => self.value(&Shape::Callback, depth),
            21 if !self.guesses.is_empty() => {
                let shape = &self.guesses[self.random.usize(..self.guesses.len())];
                self.value(shape, depth)
            }
            // A method may take another object of its class.
            _ if depth == 0 && self.plan.then.iter().any(|one| one.name.is_method()) => {
                Value::Call(self.call(&self.plan.first[0], depth + 1).into())
            }
            _ => Value::Record(self.options(depth)),
        }
    }

    fn several<T>(&mut self, mut one: impl FnMut(&mut Self) -> T) -> Vec<T> {
        let count = [0, 1, 1, 2, 2, 3, 4, 6][self.random.usize(..8)];
        (0..count).map(|_| one(self)).collect()
    }

    fn text(&mut self) -> String {
        let count = [1, 1, 1, 1, 1, 2, 2, 3][self.random.usize(..8)];
        let piece = |_| match self.texts.get(self.random.usize(..=self.texts.len())) {
            Some(texts) => texts[self.random.usize(..texts.len())].as_str(),
            None => EDGE_TEXTS[self.random.usize(..EDGE_TEXTS.len())],
        };
        (0..count).map(piece).collect()
    }

    fn integer(&mut self) -> i64 {
        let own = self.random.choice(self.numbers).and_then(|some| self.random.choice(some));
        match (self.random.u8(..20), own) {
            (0, _) => LARGE[self.random.usize(..LARGE.len())] * [1, 1, -1][self.random.usize(..3)],
            (1..7, Some(own)) => *own,
            (..14, _) => self.random.i64(-1..4),
            _ => self.random.i64(-3..13),
        }
    }

    fn value(&mut self, shape: &Shape, depth: usize) -> Value {
        let fixed = |value: Value| Value::Fixed(value.into());
        match shape {
            Shape::Flag => Value::Flag(self.random.bool()),
            Shape::Any if self.random.u8(..3) == 0 => self.any(depth + 1),
            Shape::Integer | Shape::Any => Value::Integer(self.integer().to_string()),
            Shape::Number if self.random.bool() => Value::Number(self.integer().to_string()),
            Shape::Number => Value::Number(FRACTIONS[self.random.usize(..FRACTIONS.len())].into()),
            Shape::Text => Value::Text(self.text()),
            Shape::Bytes if self.random.bool() => Value::Bytes(self.text().into_bytes()),
            Shape::Bytes => Value::Bytes(self.several(|generator| generator.random.u8(..))),
            Shape::Range(low, high) => {
                fixed(Value::Integer(self.random.i64(*low..=*high.max(low)).to_string()))
            }
            Shape::Constant(value) => fixed(value.clone()),
            Shape::Choice(all) => match self.random.choice(all) {
                Some(one) => self.value(one, depth),
                None => self.any(depth),
            },
            Shape::List(item) => {
                Value::List(self.several(|generator| generator.value(item, depth + 1)))
            }
            Shape::Set(item) => {
                Value::Set(self.several(|generator| generator.value(item, depth + 1)))
            }
            Shape::Tuple(all) => {
                Value::Tuple(all.iter().map(|one| self.value(one, depth + 1)).collect())
            }
            Shape::Map(key, item) => Value::Map(self.several(|generator| {
                (generator.value(key, DEEPEST), generator.value(item, depth + 1))
            })),
            // An empty record is all that TypeScript infers from a default of `{}`, so treat it as options.
            Shape::Record(fields) if fields.is_empty() => Value::Record(self.options(depth)),
            Shape::Record(fields) => Value::Record(self.arguments(fields, depth + 1)),
            Shape::Archive => {
                Value::Archive(self.several(|generator| Value::Text(generator.text())))
            }
            Shape::Made(maker) => Value::Call(self.call(maker, depth + 1).into()),
            Shape::Callback => {
                let all = self.runtime().callbacks;
                Value::Source(all[self.random.usize(..all.len())].to_owned())
            }
            Shape::Program(_) | Shape::Instance(_) | Shape::Unknown | Shape::Unsupported(_) => {
                Value::Null
            }
        }
    }
}
