//! Who voted on a finding, and which of the votes are independent.

use std::collections::BTreeSet;

use serde::Serialize;

use crate::record::{OutsideContext, Provenance, VoteRecord};

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Voters {
    pub contexts: usize,
    /// How many of the contexts stakeout did not start, and so cannot know to be independent.
    pub outside_contexts: usize,
    /// The number of distinct model names.
    pub models: usize,
    pub votes_without_model: usize,
    /// The seats whose context had hunted the finding, or had voted in an earlier seat.
    pub uncounted_seats: Vec<u32>,
}

impl Voters {
    /// `votes` are in the order of their seats.
    pub fn of(votes: &[&VoteRecord], hunter: &Provenance) -> Self {
        let hunter = OutsideContext::of(hunter);
        let (mut voters, mut seen) = (Self::default(), Vec::new());
        for vote in votes {
            let Some(context) = OutsideContext::of(&vote.provenance) else {
                voters.contexts += 1;
                continue;
            };
            let has_voted = seen.iter().any(|other| context.may_be(other));
            if has_voted || hunter.is_some_and(|hunter| context.may_be(&hunter)) {
                voters.uncounted_seats.push(vote.seat);
            }
            seen.extend((!has_voted).then_some(context));
        }
        let models = || votes.iter().map(|vote| vote.provenance.model.as_ref());
        Self {
            contexts: voters.contexts + seen.len(),
            outside_contexts: seen.len(),
            models: BTreeSet::from_iter(models().flatten()).len(),
            votes_without_model: models().filter(Option::is_none).count(),
            ..voters
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::{Vote, VoteClass};

    /// Builds a provenance from the words `agent host model`.
    fn by(words: &str) -> Provenance {
        let mut words = words.split(' ').map(String::from);
        let (agent, host) = (words.next().unwrap(), words.next().unwrap());
        let worker = if agent.starts_with("outside") { "outside-1" } else { "1" }.to_owned();
        Provenance {
            worker,
            agent: Some(agent),
            host,
            model: words.next(),
            ..Provenance::default()
        }
    }

    fn count(hunter: &str, voters: &[&str]) -> Voters {
        let vote = Vote {
            class: VoteClass::Production,
            reachable: true,
            attacker_cost: None,
            damage: None,
            why: String::new(),
            duplicate_of: None,
        };
        let record = |(voter, seat): (&&str, u32)| VoteRecord {
            vote: vote.clone(),
            panel: String::new(),
            seat,
            provenance: by(voter),
        };
        let votes: Vec<VoteRecord> = voters.iter().zip(0..).map(record).collect();
        Voters::of(&Vec::from_iter(&votes), &by(hunter))
    }

    #[test]
    fn a_context_counts_once_and_its_hunter_not_at_all() {
        for (hunter, voters, contexts, uncounted) in [
            ("claude a", &["claude a", "claude a"][..], 2, &[][..]),
            ("fuzz a", &["outside a", "outside a", "outside b"], 2, &[1]),
            ("outside a", &["outside a", "outside a"], 1, &[0, 1]),
            ("outside a", &["outside@1 a", "outside:x a"], 2, &[0]),
            ("fuzz a", &["outside@1 a", "outside@2 a", "outside@1 a"], 2, &[2]),
            ("outside:x a", &["outside:y a", "outside:x b", "outside:y b"], 2, &[1, 2]),
        ] {
            let found = count(hunter, voters);
            assert_eq!(
                (found.contexts, &found.uncounted_seats[..]),
                (contexts, uncounted),
                "{voters:?}"
            );
        }
    }

    #[test]
    fn a_vote_that_names_no_model_adds_none() {
        let found = count("fuzz a", &["claude a m", "outside:x a m", "codex a n", "command a"]);
        assert_eq!((found.models, found.votes_without_model, found.outside_contexts), (2, 1, 1));
    }
}
