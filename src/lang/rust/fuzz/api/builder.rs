//! The slots and statements of a harness while it is being written.

use rustdoc_types::Id;

use super::call;
use super::catalogue::{Callable, Catalogue, Wrapper};
use super::paths::identifier;
use crate::lang::rust::fuzz::entry::{Shape, Slot};
use crate::lang::rust::fuzz::sequence::{Handle, MARK, Passing};

const RESERVED: [&str; 3] = ["control", "black_box", "item"];

#[derive(Clone)]
pub struct Builder<'c, 'a> {
    pub catalogue: &'c Catalogue<'a>,
    pub slots: Vec<Slot>,
    pub steps: Vec<String>,
    pub readers: Vec<String>,
    /// Whether the entry point itself, and not only a constructor, is given text or bytes.
    pub reads_data_directly: bool,
    /// How many of the slots set an option.
    pub switches: usize,
    names: Vec<String>,
    /// The types being built, outermost first.
    pub chain: Vec<Id>,
    /// Set when the call is one of a sequence.
    pub sequence: Option<&'c Context>,
    /// The parameters that take what earlier calls of the sequence returned.
    pub handles: Vec<Handle>,
}

/// What the calls of one sequence share.
pub struct Context {
    pub id: Id,
    /// The type, as a path in an expression.
    pub spelled: String,
    pub variable: String,
    /// The types whose values come only from earlier calls. Each one's index is the number of its pool.
    pub handle_types: Vec<(Id, Passing)>,
}

/// The parameter that a value is for.
#[derive(Clone, Copy)]
pub struct Site<'s, 'a> {
    pub callable: &'s Callable<'a>,
    pub name: &'s str,
    /// Prefer a constructor that takes data to one that takes nothing.
    pub wants_input: bool,
    /// Whether the value goes through a trait such as `Into`, so that its type cannot be inferred from the
    /// call.
    pub is_converted: bool,
}

impl<'c, 'a> Builder<'c, 'a> {
    pub fn new(catalogue: &'c Catalogue<'a>) -> Self {
        Self {
            catalogue,
            slots: Vec::new(),
            steps: Vec::new(),
            readers: Vec::new(),
            reads_data_directly: false,
            switches: 0,
            names: RESERVED.map(String::from).to_vec(),
            chain: Vec::new(),
            sequence: None,
            handles: Vec::new(),
        }
    }

    pub fn in_sequence(catalogue: &'c Catalogue<'a>, context: &'c Context) -> Self {
        let mut builder = Self { sequence: Some(context), ..Self::new(catalogue) };
        builder.names.push(context.variable.clone());
        builder
    }

    /// A placeholder for an earlier call's result, if values of this type come from earlier calls.
    pub fn handle(&mut self, id: Id, is_lent: bool, site: &Site) -> Option<String> {
        let types = &self.sequence?.handle_types;
        let pool = types.iter().position(|(handle, _)| *handle == id)?;
        let passing = if is_lent { Passing::Lent } else { types[pool].1 };
        let name = self.placeholder(site);
        self.handles.push(Handle { name: name.clone(), pool, passing });
        Some(name)
    }

    /// A fresh name for an argument. In a sequence it starts with `MARK`, so that a reproducer can
    /// substitute the value.
    fn placeholder(&mut self, site: &Site) -> String {
        let name = self.fresh_name(site.name);
        if self.sequence.is_none() {
            return name;
        }
        let marked = format!("{MARK}{name}");
        self.names.push(marked.clone());
        marked
    }

    /// Runs `build`, and rolls the builder back if it fails.
    pub fn attempt(&mut self, build: impl FnOnce(&mut Self) -> Option<String>) -> Option<String> {
        let mut trial = self.clone();
        let value = build(&mut trial)?;
        *self = trial;
        Some(value)
    }

    pub fn slot(&mut self, shape: Shape, site: &Site) -> String {
        if self.readers.last() != Some(&site.callable.name) {
            self.readers.push(site.callable.name.clone());
        }
        self.reads_data_directly |= self.chain.is_empty() && shape.is_data();
        let name = self.placeholder(site);
        self.slots.push(Slot { name: name.clone(), shape });
        name
    }

    pub fn bind(&mut self, wrapper: Wrapper, name: &str, value: &str) -> String {
        let name = self.fresh_name(name);
        self.steps.push(call::binding(wrapper, &name, value));
        name
    }

    /// Returns a variable that holds `value`, and binds one unless `value` is already a variable.
    pub fn variable(&mut self, value: String, name: &str, is_mutable: bool) -> String {
        let is_slot = self.slots.iter().any(|slot| slot.name == value);
        let name = match self.names.contains(&value) {
            true if is_slot && is_mutable => {
                self.steps.push(format!("let mut {value} = {value};"));
                return value;
            }
            true => value,
            false => self.bind(Wrapper::Bare, name, &value),
        };
        for start in ["let ", "let Ok(", "let Some("].into_iter().filter(|_| is_mutable) {
            let binds_it = |step: &&mut String| {
                [' ', ')'].iter().any(|end| step.starts_with(&format!("{start}{name}{end}")))
            };
            self.steps
                .iter_mut()
                .filter(binds_it)
                .for_each(|step| step.insert_str(start.len(), "mut "));
        }
        name
    }

    pub fn fresh_name(&mut self, wanted: &str) -> String {
        let wanted = wanted.trim_start_matches('_');
        let is_usable = wanted.starts_with(|c: char| c.is_ascii_lowercase())
            && wanted.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
            && wanted != "self"
            && identifier(wanted) == wanted;
        let base = if is_usable { wanted } else { "input" };
        let mut name = base.to_owned();
        for number in 2.. {
            if !self.names.contains(&name) {
                break;
            }
            name = format!("{base}_{number}");
        }
        self.names.push(name.clone());
        name
    }
}
