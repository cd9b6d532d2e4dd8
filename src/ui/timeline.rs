//! The claim history: its events, and a lane of claims for each worker.

use std::collections::{BTreeMap, HashMap};

use anyhow::Result;
use gix::ObjectId;
use jiff::Timestamp;
use minijinja::value::Serde;
use minijinja::{Value, context};

use super::message::Address;
use crate::hub::{Hub, LogEntry};
use crate::record::{EventKind, Id};

const PAGE: usize = 150;

/// The hub's event history. It is kept between commits, and reads only the new ones.
#[derive(Default)]
pub struct Timeline {
    tip: Option<ObjectId>,
    /// All events but renewals, oldest first, each with the indices of the claims that it starts or ends.
    events: Vec<(LogEntry, Vec<usize>)>,
    claims: Vec<Claim>,
    held: HashMap<Id, usize>,
}

struct Claim {
    /// The index of the event that starts the claim.
    start: usize,
    end: Option<(Timestamp, &'static str)>,
}

impl Timeline {
    pub fn catch_up(&mut self, hub: &Hub) -> Result<()> {
        if self.tip != Some(hub.tip()) {
            let commits = hub.history(self.tip)?.collect::<Result<Vec<_>>>()?;
            commits.into_iter().flatten().for_each(|entry| self.add(entry));
            self.tip = Some(hub.tip());
        }
        Ok(())
    }

    fn add(&mut self, entry: LogEntry) {
        use EventKind::{Claim as Claimed, Fail, Finish, Release, Renew, TakeOver};
        let mut touched = Vec::new();
        match (entry.event.kind, entry.event.task) {
            (Renew, _) => return,
            (kind @ (Claimed | TakeOver | Finish | Fail | Release), Some((_, task))) => {
                if let Some(place) = self.held.remove(&task) {
                    let claim = &mut self.claims[place];
                    let is_owner = self.events[claim.start].0.worker == entry.worker;
                    let ending = match kind {
                        Finish => "finished",
                        Fail if is_owner => "failed",
                        Release => "released",
                        _ => "lost",
                    };
                    claim.end = Some((entry.at, ending));
                    touched.push(place);
                }
                if matches!(kind, Claimed | TakeOver) {
                    touched.push(self.claims.len());
                    self.held.insert(task, self.claims.len());
                    self.claims.push(Claim { start: self.events.len(), end: None });
                }
            }
            _ => {}
        }
        self.events.push((entry, touched));
    }

    pub fn latest(&self, most: usize) -> Vec<Value> {
        self.events.iter().rev().take(most).map(|(entry, _)| event(entry)).collect()
    }

    /// Returns one page of the history, newest events first.
    pub fn page(&self, address: &Address) -> Value {
        let (worker, kind, page) =
            (address.get("worker"), address.get("event"), address.page().unwrap_or(1));
        let is_wanted = |(entry, _): &&(LogEntry, Vec<usize>)| {
            entry.worker.starts_with(worker)
                && (kind.is_empty() || entry.event.kind.as_str() == kind)
        };
        let wanted =
            self.events.iter().rev().filter(is_wanted).skip((page - 1).saturating_mul(PAGE));
        let mut shown: Vec<_> = wanted.take(PAGE + 1).collect();
        let has_older = shown.len() > PAGE;
        shown.truncate(PAGE);
        let mut claims: Vec<usize> = shown.iter().flat_map(|(_, claims)| claims).copied().collect();
        claims.extend(
            self.held.values().filter(|_| page == 1 && worker.is_empty() && kind.is_empty()),
        );
        claims.sort_by_key(|place| (self.events[self.claims[*place].start].0.at, *place));
        claims.dedup();
        context! {
            events => Vec::from_iter(shown.iter().map(|(entry, _)| event(entry))),
            chart => self.chart(&claims),
            page,
            has_older,
            worker,
            kind,
            kinds => Serde(Vec::from_iter(EventKind::ALL.into_iter().filter(|kind| *kind != EventKind::Renew))),
            query => address.query(|name| ["worker", "event"].contains(&name)),
        }
    }

    /// Lays out the chart of `claims`, which must be sorted by start. Times become percentages of the width.
    fn chart(&self, claims: &[usize]) -> Option<Value> {
        let newest = self.events.last()?.0.at;
        let spans = claims.iter().map(|place| {
            let (claim, entry) = (&self.claims[*place], &self.events[self.claims[*place].start].0);
            let (end, ending) = claim.end.unwrap_or((newest, "held"));
            // Two machines' clocks may disagree.
            (entry, end.max(entry.at), ending)
        });
        let (from, to) = (spans.clone().next()?.0.at, spans.clone().map(|(_, end, _)| end).max()?);
        let width = (to.as_second() - from.as_second() + 1) as f64;
        let percent = |at: Timestamp| 100.0 * (at.as_second() - from.as_second()) as f64 / width;
        let mut lanes: BTreeMap<&str, (Vec<Timestamp>, Vec<Value>)> = BTreeMap::new();
        for (entry, end, ending) in spans {
            // A worker with several jobs has a track for each.
            let (tracks, bars) = lanes.entry(&entry.worker).or_default();
            let track = tracks.iter().position(|free| *free <= entry.at).unwrap_or(tracks.len());
            tracks.resize(tracks.len().max(track + 1), end);
            tracks[track] = end;
            let right = if ending == "held" { 100.0 } else { percent(end) };
            let (x, width) = (percent(entry.at), (right - percent(entry.at)).max(0.4));
            bars.push(context! { track, x, width, ending, start => event(entry), seconds => end.duration_since(entry.at).as_secs_f64() });
        }
        let lanes = lanes
            .into_iter()
            .map(|(worker, (tracks, bars))| context! { worker, tracks => tracks.len(), bars });
        Some(
            context! { lanes => Vec::from_iter(lanes), first => from.to_string(), last => to.to_string() },
        )
    }
}

fn event(LogEntry { commit, at, worker, event }: &LogEntry) -> Value {
    let (role, task) = event.task.unzip();
    context! {
        commit => commit.to_hex_with_len(8).to_string(),
        at => at.to_string(),
        worker => worker.as_str(),
        kind => event.kind.as_str(),
        role => Serde(role),
        task => Serde(task),
        about => event.about.as_str(),
    }
}
