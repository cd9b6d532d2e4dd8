//! Tells outside agents apart. A task that stakeout runs itself always has a context of its own.

use super::{Claim, Id, Provenance};

/// What the `worker` and the `agent` of an outside agent's records start with.
pub const OUTSIDE: &str = "outside";

/// The agent is `outside:NAME` where it gave a name, and else `outside@` and a hash of its machine
/// and user. A bare `outside` is some user of the host who gave no name.
#[derive(Clone, Copy, Debug)]
pub struct OutsideContext<'a> {
    agent: &'a str,
    host: &'a str,
}

impl<'a> OutsideContext<'a> {
    /// What a context's records have as their `agent`.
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

    /// A user may call a profile `outside`, so the worker's name must agree.
    fn read(worker: &str, agent: &'a str, host: &'a str) -> Option<Self> {
        let is_outside =
            worker.starts_with(OUTSIDE) && agent.split([':', '@']).next() == Some(OUTSIDE);
        is_outside.then_some(Self { agent, host })
    }

    /// Whether nothing shows the two to be separate.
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
