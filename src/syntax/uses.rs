//! Where a function goes on to use what one of its statements sets.
//!
//! A wrong value does its harm where it is used, so running the statement that sets it is not enough.

use std::collections::HashSet;

use super::File;
use super::language::{BLOCK, BRANCH, CHOICE, FUNCTION, lists};

/// How many statements to search, which keeps the cost linear in a very long generated function.
const FURTHEST_STATEMENT: usize = 1000;
const ASSIGNING: &str = "= := += -= *= /= //= %= |= &= ^= <<= >>= >>>= **= ??= ||= &&=";
const LOOPS: &str = "for_statement for_in_statement while_statement do_statement do_while_statement \
    for_expression while_expression loop_expression for_range_loop";

impl<'a> File<'a> {
    /// The identifiers to the left of a statement's first assignment operator.
    pub(super) fn names_set(&self, statement: usize) -> HashSet<&'a str> {
        let tree = &self.tree;
        let own = &self.statements[statement].own;
        let assigns =
            |node: &usize| tree.nodes[*node].is_token && lists(ASSIGNING, tree.text(*node));
        let before = &own[..own.iter().position(assigns).unwrap_or_default()];
        let names = before.iter().filter(|node| tree.is_identifier(**node));
        names.map(|node| tree.text(*node)).filter(|name| !lists("self this", name)).collect()
    }

    /// The last statement after `from` that uses one of `names` and is not inside a later branch. A loop's
    /// body counts. Branches do not, since a rarely taken one would keep a harmless change from passing.
    pub(super) fn last_use(&self, from: usize, names: &HashSet<&str>) -> Option<usize> {
        let (all, tree) = (&self.statements, &self.tree);
        let outward = |start: usize| {
            std::iter::successors(Some(start), |at| (*at > 0).then(|| all[*at].parent))
                .take(FURTHEST_STATEMENT)
        };
        let function =
            outward(from).find(|at| all[*at].is(FUNCTION)).filter(|_| !names.is_empty())?;
        let end = tree.nodes[all[function].node].end;
        let is_block = |at: usize| all[at].roles & (BLOCK | BRANCH | CHOICE) == BLOCK;
        let is_loop = |at: usize| {
            lists(LOOPS, tree.nodes[all[at].main].kind)
                || all[at].own.get(1).is_some_and(|node| lists(LOOPS, tree.nodes[*node].kind))
        };
        let is_on_the_way = |at: usize| {
            let mut around = outward(all[at].parent);
            around
                .find(|outer| *outer <= from || !(is_block(*outer) || is_loop(*outer)))
                .is_some_and(|outer| {
                    outer <= from && (is_block(outer) || (outer == from && is_loop(outer)))
                })
        };
        let uses = |at: &usize| {
            let is_named =
                |node: &usize| tree.is_identifier(*node) && names.contains(tree.text(*node));
            !all[*at].is(BRANCH) && !all[*at].is_silent(tree) && all[*at].own.iter().any(is_named)
        };
        let later = (from + 1..all.len()).take_while(|at| all[*at].start < end);
        let later: Vec<usize> = later.take(FURTHEST_STATEMENT).collect();
        later.into_iter().rev().filter(uses).find(|at| is_on_the_way(*at))
    }
}
