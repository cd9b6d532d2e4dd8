//! Infers coverage for the lines that forge does not count, from the lines that it does.
//!
//! Forge counts a statement on its first line only. It has no count for `delete`, for a modifier's `_`, for
//! a variable's initial value or for some statements in assembly.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::units::Unit;
use crate::lang::solidity::foundry::{Definition, Outline, descendants, items};
use crate::record::Lines;

/// The nodes that run as a whole, however many lines they take.
const SIMPLE: &str = "ExpressionStatement VariableDeclarationStatement Return EmitStatement \
    RevertStatement YulAssignment YulVariableDeclaration YulExpressionStatement";

/// A first and a last line.
type Span = (u32, u32);

/// The inference rules, by file.
pub struct Uncounted(BTreeMap<String, Vec<Rule>>);

struct Rule {
    /// If any of these lines ran, then all of `ran` did.
    evidence: Span,
    ran: Span,
}

impl Uncounted {
    pub fn new(unit: &Unit, outline: &Outline) -> Self {
        let mut all: BTreeMap<String, Vec<Rule>> = BTreeMap::new();
        for definition in outline.definitions.values() {
            let of_file = all.entry(outline.source_of(definition).file.clone()).or_default();
            of_file.extend(rules(definition, outline));
        }
        let variables = unit.members.iter().filter(|one| one.is("VariableDeclaration"));
        for variable in variables.filter(|one| unit.is_set_up(one)) {
            let rule = Rule { evidence: (1, u32::MAX), ran: outline.lines(&variable.node) };
            all.entry(outline.source_of(variable).file.clone()).or_default().push(rule);
        }
        Self(all)
    }

    pub fn add_to(&self, counted: &Lines) -> Lines {
        let mut lines = counted.clone();
        lines.add(&Lines::of(counted.iter().map(|(file, of_file)| {
            let rules = self.0.get(file).into_iter().flatten();
            let rules = rules.filter(|rule| of_file.run.meets(rule.evidence.0, rule.evidence.1));
            let run: BTreeSet<u32> = rules.flat_map(|rule| rule.ran.0..=rule.ran.1).collect();
            (file.clone(), run.into_iter().map(|line| (line, true)).collect())
        })));
        lines
    }
}

fn is_simple(node: &Value) -> bool {
    SIMPLE.split(' ').any(|kind| node["nodeType"] == kind)
}

/// The lines that run whenever a statement is entered.
fn head(statement: &Value, outline: &Outline) -> Span {
    let (first, last) = outline.lines(statement);
    match is_simple(statement) {
        true => (first, last),
        false => (first, outline.lines(&statement["condition"]).1.max(first)),
    }
}

fn rules(definition: &Definition, outline: &Outline) -> Vec<Rule> {
    let body = &definition.node["body"];
    if body.is_null() {
        return Vec::new();
    }
    let header = (outline.lines(&definition.node).0, outline.lines(body).0);
    let mut rules = vec![Rule { evidence: header, ran: header }];
    for node in descendants(body) {
        if is_simple(node)
            || node["condition"].is_object() && node["nodeType"] != "DoWhileStatement"
        {
            rules.push(Rule { evidence: head(node, outline), ran: head(node, outline) });
        }
        let statements = items(&node["statements"]);
        let end = statements.last().map_or(0, |last| outline.lines(last).1);
        // The line from which control goes straight on to the next statement.
        let mut before = std::ptr::eq(node, body).then_some(header.0);
        for statement in statements.iter().filter(|one| one["nodeType"] != "DoWhileStatement") {
            let ran = head(statement, outline);
            let has_no_count = statement["nodeType"] == "PlaceholderStatement"
                || statement["expression"]["operator"] == "delete";
            let start = before.filter(|_| has_no_count).unwrap_or(ran.0);
            rules.push(Rule { evidence: (start, end), ran });
            before = is_simple(statement).then_some(start);
        }
    }
    rules
}
