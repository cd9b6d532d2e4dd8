//! The findings in reading order, filtered and cut into pages.

use std::collections::BTreeMap;

use anyhow::Result;
use minijinja::value::Serde;
use minijinja::{Value, context};
use regex::Regex;

use super::message::Address;
use crate::base::error::bad_input;
use crate::plan::{Plan, Standing, State};
use crate::record::{BugClass, Id, Level};
use crate::report;

const PAGE: usize = 50;
const MOST_WORDS: usize = 12;
const FILTERS: [&str; 4] = ["state", "severity", "class", "q"];

pub struct Queue<'a> {
    entries: Vec<QueuedFinding<'a>>,
    /// Every entry's words in lower case. One long text is far quicker to search than many short ones.
    words: String,
    pub to_judge: usize,
}

/// A finding with copies of the fields that filters read, so that a filter scans one contiguous array.
struct QueuedFinding<'a> {
    standing: &'a Standing<'a>,
    state: State,
    severity: Option<Level>,
    class: BugClass,
    /// The offset at which this finding's text ends in [`Queue::words`].
    end: usize,
}

fn needs_decision(state: State) -> bool {
    state.counts() && state != State::Accepted
}

impl<'a> Queue<'a> {
    pub fn of(plan: &'a Plan<'a>) -> Self {
        let mut words = String::new();
        let entry = |standing: &'a Standing<'a>| {
            let (statement, by) = (&standing.finding.statement, &standing.finding.provenance);
            let own = [
                &standing.id.short(),
                &report::place(standing),
                &statement.invariant,
                &statement.mechanism,
                &statement.success,
                &statement.dedup,
            ];
            for text in own.into_iter().chain([&by.node, &by.model].into_iter().flatten()) {
                words.extend([&text.to_lowercase(), "\n"]);
            }
            QueuedFinding {
                standing,
                state: standing.state,
                severity: standing.severity,
                class: standing.class(),
                end: words.len(),
            }
        };
        let entries: Vec<QueuedFinding> =
            report::in_reading_order(plan).into_iter().map(entry).collect();
        Self {
            to_judge: entries.iter().filter(|one| needs_decision(one.state)).count(),
            entries,
            words,
        }
    }

    fn matching(&self, address: &Address) -> Result<Vec<&'a Standing<'a>>> {
        let has_state: Box<dyn Fn(State) -> bool> = match address.get("state") {
            "" => Box::new(needs_decision),
            "all" => Box::new(|_| true),
            name => {
                let wanted: State = name.parse().map_err(|why| bad_input!("{why}"))?;
                Box::new(move |state| state == wanted)
            }
        };
        let severity = match address.get("severity") {
            "" => None,
            "unrated" => Some(None),
            name => Some(Some(name.parse::<Level>().map_err(|why| bad_input!("{why}"))?)),
        };
        let class =
            Some(address.get("class")).filter(|name| !name.is_empty()).map(str::parse::<BugClass>);
        let class = class.transpose().map_err(|why| bad_input!("{why}"))?;
        let fits = |one: &QueuedFinding| {
            has_state(one.state)
                && severity.is_none_or(|own| own == one.severity)
                && class.is_none_or(|own| own == one.class)
        };
        let mut kept: Vec<usize> =
            (0..self.entries.len()).filter(|place| fits(&self.entries[*place])).collect();
        let search = address.get("q").to_lowercase();
        if search.split_whitespace().count() > MOST_WORDS {
            return Err(bad_input!("a search may have at most {MOST_WORDS} words"));
        }
        for word in search.split_whitespace() {
            self.keep_with(&Regex::new(&regex::escape(word))?, &mut kept);
        }
        Ok(kept.into_iter().map(|place| self.entries[place].standing).collect())
    }

    fn keep_with(&self, word: &Regex, kept: &mut Vec<usize>) {
        // The offset of the next match. Entries that end before it need no search of their own.
        let mut next = None;
        kept.retain(|place| {
            let start = place.checked_sub(1).map_or(0, |before| self.entries[before].end);
            if next.is_none_or(|next| next < start) {
                next = Some(
                    word.find_at(&self.words, start).map_or(usize::MAX, |found| found.start()),
                );
            }
            next < Some(self.entries[*place].end)
        });
    }

    pub fn first_to_judge(&self, most: usize) -> Vec<Value> {
        self.entries
            .iter()
            .filter(|one| needs_decision(one.state))
            .take(most)
            .map(|one| row(one.standing))
            .collect()
    }

    /// Returns the page that has the chosen finding, or else the requested page, and the finding to show.
    pub fn page(&self, address: &Address, chosen: Option<Id>) -> Result<(Value, Option<Id>)> {
        let matching = self.matching(address)?;
        let pages = matching.len().div_ceil(PAGE).max(1);
        let asked = (address.page().unwrap_or(1).min(pages) - 1) * PAGE;
        let place = match chosen {
            Some(id) => matching.iter().position(|one| one.id == id),
            None => Some(asked).filter(|place| *place < matching.len()),
        };
        let first = place.map_or(asked, |place| place - place % PAGE);
        let id_at = |place: Option<usize>| Some(matching.get(place?)?.id);
        let page = context! {
            rows => Vec::from_iter(matching.iter().skip(first).take(PAGE).map(|one| row(one))),
            matching => matching.len(),
            all => self.entries.len(),
            page => first / PAGE + 1,
            pages,
            previous => Serde(id_at(place.and_then(|place| place.checked_sub(1)))),
            next => Serde(id_at(Some(place.map_or(first, |place| place + 1)))),
            query => address.query(|name| FILTERS.contains(&name)),
            filter => Serde(BTreeMap::from(FILTERS.map(|name| (name, address.get(name))))),
            states => Serde(State::ALL),
            classes => Serde(BugClass::ALL),
        };
        Ok((page, chosen.or(id_at(place))))
    }
}

fn row(standing: &Standing) -> Value {
    context! {
        id => standing.id.to_string(),
        state => standing.state.as_str(),
        severity => report::severity(standing),
        place => report::place(standing),
        success => standing.finding.statement.success.as_str(),
        seen => 1 + standing.twins.len(),
    }
}
