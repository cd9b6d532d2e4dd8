//! Tells apart the agents that run outside stakeout. Tasks that stakeout runs itself never share a context.

use super::{Claim, Id, Provenance};

/// What the `worker` and the `agent` of an outside agent's records start with.
pub const OUTSIDE: &str = "outside";

/// The identity of an outside agent. `agent` is `outside:NAME` if it gave a name, and otherwise
/// `outside@` and a hash of its machine and user. A bare `outside` is any unnamed user of the host.
#[derive(Clone, Copy, Debug)]
pub struct OutsideContext<'a> {
    agent: &'a str,
    host: &'a str,
}

impl<'a> OutsideContext<'a> {
    /// The value of the `agent` field in an outside agent's records.
    pub fn agent(name: Option<&str>, host: &str, user: u32) -> String {
        match name {
            Some(name) => format!("{OUTSIDE}:{name}"),
            None => format!("{OUTSIDE}@{}", Id::of_fields([host, &user.to_string()]).short()),
        }
    }

    pub fn new(agent: &'a str, host: &'a str) -> Self {
        Self { agent, host }
    }

    pub fn of(provenance: &'a Provenance) -> Option<Self> {
        Self::read(&provenance.worker, provenance.agent.as_ref()?, &provenance.host)
    }

    pub fn holding(claim: &'a Claim) -> Option<Self> {
        Self::read(&claim.worker, claim.agent.as_ref()?, &claim.host)
    }

    /// A user may name a profile `outside`, so the worker's name is checked too.
    fn read(worker: &str, agent: &'a str, host: &'a str) -> Option<Self> {
        let is_outside =
            worker.starts_with(OUTSIDE) && agent.split([':', '@']).next() == Some(OUTSIDE);
        is_outside.then_some(Self { agent, host })
    }

    /// Whether the two may be the same agent, because nothing shows them to be different.
    pub fn may_be(&self, other: &Self) -> bool {
        let agents = [self.agent, other.agent];
        match agents.contains(&OUTSIDE) {
            true => self.host == other.host && agents.iter().all(|agent| !agent.contains(':')),
            false => self.agent == other.agent,
        }
    }
}

#[test]
fn each_machine_and_user_is_one_context_and_is_not_named() {
    let [one, again, other_user, other_host] = [("desk", 1), ("desk", 1), ("desk", 2), ("lab", 1)]
        .map(|(host, user)| OutsideContext::agent(None, host, user));
    assert!(one == again && one != other_user && one != other_host && !one.contains("desk"));
}
