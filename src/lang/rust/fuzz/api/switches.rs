//! Lets the fuzzer set the options of a builder or a configuration.

use rustdoc_types::{Id, Type};

use super::builder::{Builder, Site};
use super::catalogue::{Callable, Wrapper};

/// The limit on options set for one call, which leaves slots for its other arguments.
const MOST_SWITCHES: usize = 12;

enum Setter {
    InPlace,
    Consuming,
}

impl<'a> Builder<'_, 'a> {
    /// Calls each setter that takes a `bool` or a plain enum. Sizes and limits keep their defaults.
    pub fn set_switches(&mut self, id: Id, mut value: String, site: &Site<'_, 'a>) -> String {
        if self.slots.iter().any(|slot| slot.name == value) {
            return value;
        }
        let methods = self.catalogue.callables.iter().filter(|one| one.owner() == Some(id));
        for method in methods.filter(|one| one.name != site.callable.name) {
            let Some(setter) = self.setter(method).filter(|_| self.switches < MOST_SWITCHES) else {
                continue;
            };
            let name = method.method();
            let option = Site { callable: method, name: name.trim_start_matches("set_"), ..*site };
            let Ok(choice) = self.value(&method.function.sig.inputs[1].1, &option) else {
                continue;
            };
            self.switches += 1;
            value = self.variable(value, site.name, matches!(setter, Setter::InPlace));
            let call = format!("{value}.{name}({choice})");
            match setter {
                Setter::InPlace => self.steps.push(format!("{call};")),
                Setter::Consuming => value = self.bind(Wrapper::Bare, site.name, &call),
            }
        }
        value
    }

    fn setter(&self, method: &Callable<'a>) -> Option<Setter> {
        let (function, block) = (method.function, method.block?);
        let [(_, receiver), (_, option)] = &function.sig.inputs[..] else { return None };
        let is_switch = match option {
            Type::Primitive(name) => name == "bool",
            Type::ResolvedPath(path) => {
                self.plain_variants(path.id, self.catalogue.item(path.id)?).is_some()
            }
            _ => false,
        };
        let is_plain = method.takes_self()
            && block.trait_.is_none()
            && !(function.header.is_unsafe || function.header.is_async)
            && !self.catalogue.is_generic(method.owner()?)
            && function.generics.params.is_empty()
            // A setter with a documented panic would end runs before they reached the entry point.
            && !method.item.docs.as_ref().is_some_and(|docs| docs.to_lowercase().contains("panic"));
        let is_own = |ty: &Type| match ty {
            Type::ResolvedPath(path) => Some(path.id) == method.owner(),
            _ => *ty == Type::Generic("Self".to_owned()),
        };
        match (receiver, &function.sig.output) {
            _ if !(is_switch && is_plain) => None,
            (Type::BorrowedRef { is_mutable: true, .. }, None) => {
                method.method().starts_with("set_").then_some(Setter::InPlace)
            }
            (Type::BorrowedRef { is_mutable: true, .. }, Some(Type::BorrowedRef { type_, .. })) => {
                is_own(type_).then_some(Setter::InPlace)
            }
            (_, Some(made)) if is_own(receiver) && is_own(made) => Some(Setter::Consuming),
            _ => None,
        }
    }
}
