//! Which findings are one bug. The links are computed, so each can be undone and nothing is deleted.

use std::collections::{BTreeMap, HashMap};

use crate::record::{Id, keyword_enum};

keyword_enum! {
    /// The evidence that two reports are of one bug, the strongest first.
    Basis {
        Person = "person",
        /// The witness patch of one finding fixes the other.
        Patch = "patch",
        Signature = "signature",
        Key = "key",
        /// An entry of the known list names both the failure's location and its error.
        Line = "line",
        /// A quorum of the panel.
        Judge = "judge",
    }
}

pub struct DuplicateEvidence<'a> {
    pub id: Id,
    /// The revision at which the finding last failed, with its signature there or else its dedup key.
    pub evidence: Option<(Id, Basis, &'a str)>,
}

/// Evidence that two findings are, or are not, one bug.
pub struct Link {
    pub pair: [Id; 2],
    pub basis: Basis,
    pub is_one_bug: bool,
}

/// Maps each duplicate to the first sighting of its bug, and says what links it.
///
/// Two findings are never joined if equal or stronger evidence says that they are distinct.
pub fn link(findings: &[DuplicateEvidence], links: &[Link]) -> BTreeMap<Id, (Id, Basis)> {
    let position: HashMap<Id, usize> =
        findings.iter().zip(0..).map(|(one, at)| (one.id, at)).collect();
    let mut bugs = Bugs::new(findings.len());
    let follow = |bugs: &mut Bugs, basis: Basis| {
        let of_basis = links.iter().filter(|link| link.basis == basis);
        let placed = of_basis.filter_map(|link| {
            Some((link.is_one_bug, *position.get(&link.pair[0])?, *position.get(&link.pair[1])?))
        });
        let mut placed: Vec<_> = placed.collect();
        placed.sort();
        for (is_one_bug, one, other) in placed {
            match is_one_bug {
                true => drop(bugs.join(one, other, basis)),
                false => bugs.hold_apart(one, other),
            }
        }
    };
    follow(&mut bugs, Basis::Person);
    follow(&mut bugs, Basis::Patch);
    let mut firsts: HashMap<_, Vec<usize>> = HashMap::new();
    for (at, finding) in findings.iter().enumerate() {
        let Some(evidence @ (_, basis, _)) = finding.evidence else { continue };
        let firsts = firsts.entry(evidence).or_default();
        if !firsts.iter().any(|first| bugs.join(at, *first, basis)) {
            firsts.push(at);
        }
    }
    follow(&mut bugs, Basis::Judge);

    let linked = findings.iter().enumerate().filter_map(|(at, finding)| {
        let first = bugs.first(at);
        Some((finding.id, (findings[first].id, bugs.basis[at].filter(|_| first != at)?)))
    });
    linked.collect()
}

/// A union-find over findings. The root of each set is its earliest finding.
struct Bugs {
    earlier: Vec<usize>,
    /// The first evidence that linked each finding to another.
    basis: Vec<Option<Basis>>,
    /// For the root of each set, the findings that may not join the set.
    barred: Vec<Vec<usize>>,
}

impl Bugs {
    fn new(count: usize) -> Self {
        Self {
            earlier: (0..count).collect(),
            basis: vec![None; count],
            barred: vec![Vec::new(); count],
        }
    }

    fn first(&self, mut at: usize) -> usize {
        while self.earlier[at] != at {
            at = self.earlier[at];
        }
        at
    }

    fn hold_apart(&mut self, one: usize, other: usize) {
        for (set, excluded) in [(self.first(one), other), (self.first(other), one)] {
            self.barred[set].push(excluded);
        }
    }

    /// Joins the sets of two findings unless they are held apart. Returns whether they are now in one set.
    fn join(&mut self, one: usize, other: usize, basis: Basis) -> bool {
        let sets = [self.first(one), self.first(other)];
        let (first, later) = (sets[0].min(sets[1]), sets[0].max(sets[1]));
        if first == later {
            return true;
        } else if self.barred[later].iter().any(|excluded| self.first(*excluded) == first) {
            return false;
        }
        self.earlier[later] = first;
        let barred = std::mem::take(&mut self.barred[later]);
        self.barred[first].extend(barred);
        for at in [one, other] {
            self.basis[at].get_or_insert(basis);
        }
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn what_a_person_holds_apart_stays_apart_in_any_order_of_links(
            signatures in prop::collection::vec("[abc]", 6),
            words in prop::collection::vec((0..6usize, 0..6usize, 0..3usize, any::<bool>()), 0..10),
        ) {
            let id = |at: usize| Id::of([at as u8]);
            let evidence = |at: usize| DuplicateEvidence { id: id(at), evidence: Some((id(9), Basis::Signature, signatures[at].as_str())) };
            let findings: Vec<DuplicateEvidence> = (0..6).map(evidence).collect();
            let words = words.iter().filter(|(one, other, ..)| one != other);
            let mut links: Vec<Link> = words.map(|&(one, other, basis, is_one_bug)| Link {
                pair: [id(one), id(other)],
                basis: [Basis::Person, Basis::Patch, Basis::Judge][basis],
                is_one_bug,
            }).collect();

            let linked = link(&findings, &links);
            let original = |id: Id| linked.get(&id).map_or(id, |(original, _)| *original);
            for apart in links.iter().filter(|link| link.basis == Basis::Person && !link.is_one_bug) {
                prop_assert_ne!(original(apart.pair[0]), original(apart.pair[1]));
            }
            prop_assert!(linked.values().all(|(first, _)| !linked.contains_key(first)));
            links.reverse();
            prop_assert_eq!(link(&findings, &links), linked);
        }
    }
}
