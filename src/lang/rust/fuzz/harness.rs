//! The program that calls one entry point.

use std::time::Duration;

use anyhow::Result;

use super::binary::{Answer, Binary, MAIN_FILE, Replayed, ResourceLimits};
use super::entry::{EntryPoint, Number, Shape};
use super::value::{self, Value};
use crate::lang::rust::cargo::Project;
use crate::record::Files;
use crate::sandbox::Sandbox;

pub struct Harness<'a> {
    pub entry: &'a EntryPoint,
    pub binary: Binary<'a>,
}

impl<'a> Harness<'a> {
    /// Compiles the harness for an entry point. The inner error is the compiler's output.
    pub fn build(
        sandbox: &'a Sandbox,
        project: &Project,
        entry: &'a EntryPoint,
    ) -> Result<Result<Self, String>> {
        let corpus_key = format!("{:?} {:?}", entry.readers, entry.widths());
        let binary = Binary::build(sandbox, project, &sources(entry), &corpus_key)?;
        Ok(binary.map(|binary| Self { entry, binary }))
    }

    /// There may be fewer answers than inputs: see [`Binary::replay`].
    pub fn replay(&self, inputs: &[Vec<Value>], replay_timeout: Duration) -> Result<Vec<Replayed>> {
        self.replay_within(inputs, replay_timeout, ResourceLimits::default())
    }

    pub fn replay_within(
        &self,
        inputs: &[Vec<Value>],
        replay_timeout: Duration,
        resource_limits: ResourceLimits,
    ) -> Result<Vec<Replayed>> {
        let encode = |values: &Vec<Value>| value::encode(&self.entry.slots, values);
        let answers = self.binary.replay_within(
            &inputs.iter().map(encode).collect::<Vec<_>>(),
            replay_timeout,
            resource_limits,
        )?;
        Ok(answers.into_iter().map(|answer| self.place(answer)).collect())
    }

    pub fn replay_one(&self, values: &[Value], replay_timeout: Duration) -> Result<Replayed> {
        Ok(self.replay(&[values.to_vec()], replay_timeout)?.remove(0))
    }

    fn place(&self, mut answer: Answer) -> Replayed {
        if let Replayed::Failed(failure) = &mut answer.replayed
            && failure.frames.is_empty()
        {
            let origin = match &self.entry.check {
                Some(check) => answer.panicked_at.and_then(|(file, line)| check.place(&file, line)),
                // The harness runs only the target, so a stack with no target frame lost it to a tail call.
                None => Some(self.entry.location.clone()),
            };
            failure.frames.extend(origin.map(Into::into));
        }
        answer.replayed
    }
}

pub fn sources(entry: &EntryPoint) -> Files {
    let bindings = entry
        .slots
        .iter()
        .enumerate()
        .map(|(field, slot)| slot.binding(&read_field(&slot.shape, field)));
    let marker = ["stakeout_fuzz::setup_is_done();".to_owned()];
    let body: Vec<String> =
        bindings.chain(entry.setup.iter().chain(&marker).chain(&entry.call).cloned()).collect();
    // A test's code goes first, so that its lines keep their numbers.
    let (code, mut files) = entry.own_code();
    let main = format!(
        "{code}fn main() {{\n    stakeout_fuzz::run(__call);\n}}\n\n\
         fn __call(__bytes: &[u8], __small: u64) {{\n    use std::hint::black_box;\n    \
         let __input = stakeout_fuzz::Input::new(__bytes, &{:?}, __small);\n    {}\n}}\n",
        entry.widths(),
        body.join("\n    ")
    );
    files.insert(MAIN_FILE.to_owned(), main.into_bytes());
    files
}

/// The expression with which a harness reads a field. It must agree with `Value::from_field`.
pub fn read_field(shape: &Shape, field: usize) -> String {
    let cast = |number: &Number, bits: &str| match number.is_float() {
        true => format!("{}::from_bits({bits} as _)", number.name),
        false => format!("{bits} as {}", number.name),
    };
    let number = format!("__input.number({field})");
    match shape {
        Shape::Number(kind) => cast(kind, &number),
        Shape::Bool => format!("{number} % 2 == 1"),
        Shape::Char => format!("__input.character({field})"),
        Shape::Choice(options) => {
            let arms: Vec<String> = options
                .iter()
                .enumerate()
                .map(|(index, option)| format!("{index} => {option}"))
                .collect();
            format!("match {number} % {} {{ {}, _ => return }}", options.len(), arms.join(", "))
        }
        Shape::Text => format!("&__input.text({field})"),
        Shape::List(Number::BYTE) => format!("__input.bytes({field})"),
        Shape::List(kind) => {
            format!(
                "&__input.numbers({field}, {}).into_iter().map(|bits| {}).collect::<Vec<_>>()",
                kind.width,
                cast(kind, "bits")
            )
        }
        Shape::Array(_) => format!(
            "std::array::from_fn(|at| __input.bytes({field}).get(at).copied().unwrap_or(0))"
        ),
    }
}
