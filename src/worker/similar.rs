//! Picks, from a long list, the entries that are nearest to one statement.

use std::collections::{BTreeSet, HashMap};

use serde_json::Value;

use crate::record::{Id, Location, Statement};

/// Shorter words are too common to index.
const SHORTEST_WORD: usize = 3;

#[derive(Default)]
pub struct SimilarityIndex {
    entries: Vec<(Id, Value)>,
    /// The entries that have each word.
    by_word: HashMap<String, Vec<usize>>,
}

/// Returns the words to index. A location's file and symbol each count as one term too, besides their words.
pub fn words(location: Option<&Location>, texts: &[&str]) -> BTreeSet<String> {
    let places = location.into_iter().flat_map(|place| [&place.file, &place.symbol]).flatten();
    let texts = places.clone().map(String::as_str).chain(texts.iter().copied());
    let words = texts.flat_map(|text| text.split(|c: char| !c.is_alphanumeric() && c != '_'));
    let words = words.filter(|word| word.len() >= SHORTEST_WORD).map(str::to_lowercase);
    words.chain(places.map(|place| format!("at {place}"))).collect()
}

pub fn words_of(statement: &Statement) -> BTreeSet<String> {
    words(
        statement.location.as_ref(),
        &[&statement.dedup, &statement.invariant, &statement.mechanism],
    )
}

impl SimilarityIndex {
    pub fn add(&mut self, id: Id, words: BTreeSet<String>, shown: Value) {
        words
            .into_iter()
            .for_each(|word| self.by_word.entry(word).or_default().push(self.entries.len()));
        self.entries.push((id, shown));
    }

    /// Returns up to `most` entries, ranked by the rarity of the words shared with `wanted`, then
    /// by insertion order.
    pub fn nearest(&self, wanted: &BTreeSet<String>, most: usize) -> Vec<&(Id, Value)> {
        let mut scores = vec![0.0; self.entries.len()];
        for holders in wanted.iter().filter_map(|word| self.by_word.get(word)) {
            holders.iter().for_each(|at| scores[*at] += 1.0 / holders.len() as f64);
        }
        let mut order: Vec<usize> = (0..scores.len()).collect();
        order.sort_by(|one, other| f64::total_cmp(&scores[*other], &scores[*one]));
        order.into_iter().take(most).map(|at| &self.entries[at]).collect()
    }
}
