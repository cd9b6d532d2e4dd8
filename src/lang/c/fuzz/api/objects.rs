//! Finds the functions that make, feed and free a library's objects.

use super::Api;
use super::ast::{Function, Kind};
use super::names::{COPIES, CREATES, DESTROYS, INITIALISES, READS, WRITES, has, words};
use super::types::{Base, Record};
use crate::syntax::lists;

/// A type with this many constructors that read no input has several variants, as a JSON value has.
const FEWEST_VARIANTS: usize = 3;

fn takes_first(function: &Function, record: &Record, pointers: usize) -> bool {
    function.parameters.first().is_some_and(|first| first.ty.record(pointers) == Some(record))
}

fn returns_new(function: &Function, record: &Record) -> bool {
    let is_made = function.returns.record(1) == Some(record) && !function.returns.is_const;
    is_made && (has(&function.name, READS) || has(&function.name, CREATES))
}

impl Api {
    fn free_functions(&self) -> impl Iterator<Item = &Function> {
        self.functions.iter().filter(|function| function.kind == Kind::Free)
    }

    pub fn can_construct(&self, class: &str) -> bool {
        let is_its = |one: &&Function| {
            one.kind == Kind::Constructor && one.scope.strip_suffix("::") == Some(class)
        };
        let mut constructors = self.functions.iter().filter(is_its).peekable();
        constructors.peek().is_none()
            || constructors.any(|one| one.parameters.iter().all(|one| one.has_default))
    }

    /// Whether the library returns such objects on the heap.
    pub fn allocates(&self, record: &Record) -> bool {
        self.free_functions().any(|function| returns_new(function, record))
    }

    /// The functions that could make an object for `user`, the simplest first.
    pub fn makers(&self, record: &Record, user: &Function) -> Vec<&Function> {
        let makes = |function: &&Function| {
            let initialises = record.is_complete && has(&function.name, INITIALISES);
            returns_new(function, record)
                || (initialises && takes_first(function, record, 1))
                || (has(&function.name, CREATES) && takes_first(function, record, 2))
        };
        let mut makers = Vec::from_iter(self.free_functions().filter(makes));
        // A second initialisation may be forbidden, and a function that fills an object may expect none.
        if has(&user.name, INITIALISES) {
            makers.clear();
        }
        makers.sort_by_key(|one| (!has(&one.name, READS), one.parameters.len(), one.name.len()));
        makers
    }

    pub fn feeders(&self, record: &Record) -> impl Iterator<Item = &Function> {
        self.free_functions().filter(move |function| {
            let is_setter =
                has(&function.name, "set") && has(&function.name, "input source buffer");
            is_setter && takes_first(function, record, 1)
        })
    }

    /// The statement that frees an object.
    pub fn free(&self, record: &Record, pointer: &str) -> Option<String> {
        let frees = |function: &&Function| {
            function.parameters.len() == 1
                && has(&function.name, DESTROYS)
                && (takes_first(function, record, 1)
                    || (takes_first(function, record, 2) && !pointer.starts_with('&')))
        };
        // Longer names free only a part, and `close` may leave the object itself.
        let rank = |one: &&Function| (words(&one.name).len(), has(&one.name, "close cleanup"));
        let function = self.free_functions().filter(frees).min_by_key(rank)?;
        let address = if takes_first(function, record, 2) { "&" } else { "" };
        Some(format!("{}{}({address}{pointer});", function.scope, function.name))
    }

    /// Whether a function can be given any value of a type. One such as `array_size` may take only arrays,
    /// so if the type has variants, only a function that writes, copies or compares a whole value can.
    pub fn suits_every_variant(&self, record: &Record, user: &Function) -> bool {
        let builds = |one: &&Function| returns_new(one, record) && !has(&one.name, READS);
        let tests = |one: &&Function| {
            let tells_type = matches!(one.returns.base, Base::Enum(_) | Base::Number(_))
                && has(&one.name, "type typeof kind");
            one.parameters.len() == 1
                && takes_first(one, record, 1)
                && (tells_type || has(&one.name, "is isa"))
        };
        let builders = Vec::from_iter(self.free_functions().filter(builds));
        let testers = Vec::from_iter(self.free_functions().filter(tests));
        let has_type = testers.iter().any(|one| !has(&one.name, "is isa"));
        if builders.len() < FEWEST_VARIANTS && testers.len() < FEWEST_VARIANTS && !has_type {
            return true;
        }
        // The words after `new` or `is` name the variants.
        let variants = builders.iter().chain(&testers).flat_map(|one| {
            let is_verb = |word: &String| lists(CREATES, word) || lists("is isa", word);
            words(&one.name).into_iter().skip_while(move |word| !is_verb(word)).skip(1)
        });
        let variants = Vec::from_iter(variants);
        let own = words(&user.name);
        let is_whole =
            [WRITES, COPIES, "compare equal equals hash"].iter().any(|list| has(&user.name, list));
        is_whole && !own.iter().take_while(|word| *word != "to").any(|word| variants.contains(word))
    }
}
