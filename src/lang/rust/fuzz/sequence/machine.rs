//! A type, and the calls that a sequence may make on it.

use crate::lang::rust::fuzz::api::Wrapper;
use crate::lang::rust::fuzz::entry::{Shape, Slot};
use crate::lang::rust::fuzz::grammar::{Function, Parameter, SMALL_OTHERS, SMALL_USIZE};
use crate::record::{Level, Location, Note};

/// The prefix of each slot's and handle's name in a step's code.
pub const MARK: &str = "__arg_";

#[derive(Clone, Debug)]
pub struct Machine {
    pub name: String,
    pub path: String,
    pub location: Location,
    pub priority: Level,
    /// The type with its generic arguments.
    pub spelled: String,
    pub variable: String,
    pub pools: Vec<Pool>,
    /// The constructors come first.
    pub steps: Vec<Step>,
    pub left_out: Vec<Note>,
}

/// The results of one type, which later calls may be given.
#[derive(Clone, Debug)]
pub struct Pool {
    /// The base name of these results' variables in a reproducer.
    pub variable: String,
    /// The name of the type, if it is an integer.
    pub integer: Option<&'static str>,
}

#[derive(Clone, Debug)]
pub struct Step {
    pub name: String,
    pub location: Location,
    pub docs: String,
    pub role: Role,
    pub effect: Effect,
    /// Whether the call returns an `Option`, a `Result` or a `bool`, and so can reject its arguments.
    pub may_refuse: bool,
    /// Whether literals need a type suffix, because the compiler may not infer the type of a bare `1`.
    pub needs_typed_literals: bool,
    pub slots: Vec<Slot>,
    pub handles: Vec<Handle>,
    /// Statements that build the arguments.
    pub setup: Vec<String>,
    /// The call, as an expression.
    pub call: String,
    pub wrapper: Wrapper,
    pub yields: Option<Yield>,
    /// Statements that make the call when nothing needs its result.
    pub usage: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    Constructs,
    Reads,
    Changes,
    /// The method consumes `self` and returns a new value of the same type.
    Replaces,
    /// The method consumes `self`, which ends the sequence.
    Ends,
}

/// What a call does to handles, guessed from its name.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Effect {
    Keeps,
    /// The handles that are passed to the call become stale.
    Retires,
    /// Any handle may become stale.
    Clears,
}

/// A parameter that takes what an earlier call returned.
#[derive(Clone, Debug)]
pub struct Handle {
    pub name: String,
    pub pool: usize,
    pub passing: Passing,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Passing {
    Copied,
    Cloned,
    Moved,
    Lent,
}

#[derive(Clone, Debug)]
pub struct Yield {
    pub pool: usize,
    /// The accessor of the field that is kept, such as `.id`. It is empty if the whole result is kept.
    pub part: String,
}

impl Machine {
    pub fn constructors(&self) -> usize {
        self.steps.iter().filter(|step| step.role == Role::Constructs).count()
    }

    pub fn is_workable(&self) -> bool {
        self.constructors() > 0 && self.steps.iter().any(|step| step.role == Role::Changes)
    }

    pub fn is_filled(&self, pool: usize) -> bool {
        self.steps.iter().any(|step| step.yields.as_ref().is_some_and(|one| one.pool == pool))
    }

    pub fn drop_what_lacks_a_handle(&mut self) {
        let lacks = |machine: &Self| {
            machine
                .steps
                .iter()
                .position(|step| step.handles.iter().any(|one| !machine.is_filled(one.pool)))
        };
        while let Some(index) = lacks(self) {
            let why = "no sequence calls it: no call gives it a handle";
            self.left_out.push(Note::new(self.steps.remove(index).name, why));
        }
    }

    /// A step's parameters: its slots, and then its handles.
    pub fn parameters(&self, step: &Step) -> Vec<Parameter> {
        let slots = step.slots.iter().map(|slot| match &slot.shape {
            Shape::Number(number) if number.is_float() => Parameter::Scalar(1),
            Shape::Number(number) => {
                let pool = self.pools.iter().position(|pool| pool.integer == Some(number.name));
                let small = match number.name {
                    "usize" => SMALL_USIZE,
                    _ if slot.shape.may_be_size() => SMALL_OTHERS,
                    _ => 0,
                };
                let pool =
                    pool.filter(|pool| step.role != Role::Constructs && self.is_filled(*pool));
                Parameter::Integer { width: number.width, small, pool }
            }
            Shape::Text | Shape::List(_) | Shape::Array(_) => Parameter::Bytes,
            shape => Parameter::Scalar(shape.width()),
        });
        let handles = step.handles.iter().map(|handle| Parameter::Handle {
            pool: handle.pool,
            // Only a lookup or a removal gets a stale handle. A call that adds something may assume valid
            // ones.
            may_be_stale: step.may_refuse
                && (step.role == Role::Reads || step.effect == Effect::Retires),
            retires: step.effect == Effect::Retires,
            moves: handle.passing == Passing::Moved,
        });
        slots.chain(handles).collect()
    }

    /// The two tables of a `Grammar`.
    pub fn tables(&self) -> (Vec<Function>, Vec<Parameter>) {
        let mut parameters = Vec::new();
        let function = |step: &Step| {
            let start = parameters.len();
            parameters.extend(self.parameters(step));
            Function {
                parameters: (start, parameters.len()),
                fills: step.yields.as_ref().map(|one| one.pool),
                clears: step.effect == Effect::Clears,
                ends: step.role == Role::Ends,
            }
        };
        (self.steps.iter().map(function).collect(), parameters)
    }
}
