//! Which reproduced findings are one bug. The links are computed, so nothing is ever deleted.

use std::collections::{BTreeMap, HashMap};

use crate::record::{Id, Vote};

/// A finding that passed the gate.
pub struct Sighting<'a> {
    pub id: Id,
    pub key: String,
    pub signature: Option<&'a str>,
    pub votes: Vec<&'a Vote>,
}

/// Maps each duplicate to the first sighting of its bug.
///
/// An observed failure outranks the dedup key: one key with two signatures stays two findings
/// until a quorum of voters says otherwise.
pub fn link(sightings: &[Sighting], quorum: u32) -> BTreeMap<Id, Id> {
    let mut first_by_evidence = HashMap::new();
    let mut earlier: Vec<usize> = Vec::new();
    for (index, sighting) in sightings.iter().enumerate() {
        let evidence = sighting.signature.ok_or(sighting.key.as_str());
        earlier.push(*first_by_evidence.entry(evidence).or_insert(index));
    }
    let first = |earlier: &[usize], mut index: usize| {
        while earlier[index] != index {
            index = earlier[index];
        }
        index
    };

    for (index, sighting) in sightings.iter().enumerate() {
        let names = sighting.votes.iter().filter_map(|vote| vote.duplicate_of.as_deref());
        let named: Vec<Id> = names.filter_map(|name| name.parse().ok()).collect();
        let has_quorum =
            |id: &&Id| named.iter().filter(|other| other == id).count() as u32 >= quorum;
        let Some(twin) = named.iter().find(has_quorum) else { continue };
        if let Some(twin) = sightings.iter().position(|other| other.id == *twin) {
            let (one, other) = (first(&earlier, index), first(&earlier, twin));
            earlier[one.max(other)] = one.min(other);
        }
    }

    let links = sightings
        .iter()
        .enumerate()
        .map(|(index, sighting)| (sighting.id, sightings[first(&earlier, index)].id));
    links.filter(|(id, original)| id != original).collect()
}
