//! The events in a commit, which its message lists for people and for programs.

use std::fmt::Write;

use super::{Id, Role, Task, keyword_enum};
use crate::base::text::one_line;

const EVENT_TRAILER: &str = "Stakeout-Event: ";
const EVENTS_IN_SUBJECT: usize = 3;

keyword_enum! {
    EventKind {
        Init = "init",
        Add = "add",
        Campaign = "campaign",
        Retry = "retry",
Budget = "budget",
        CloseRound = "close-round",
        Pause = "pause",
        Resume = "resume",
        Stop = "stop",
        Merge = "merge",
        Decide = "decide",
        Import = "import",
        Retarget = "retarget",
        Claim = "claim",
        Renew = "renew",
        Finish = "finish",
        Fail = "fail",
        Release = "release",
        TakeOver = "take-over",
        Late = "late",
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    pub kind: EventKind,
    pub task: Option<(Role, Id)>,
    /// A description for people. It may quote a target or an agent.
    pub about: String,
}

impl Event {
    pub fn new(kind: EventKind, about: impl Into<String>) -> Self {
        Self { kind, task: None, about: about.into() }
    }

    pub fn on_task(kind: EventKind, task: &Task, remark: &str) -> Self {
        let about = match remark {
            "" => task.subject.to_string(),
            _ => format!("{} ({remark})", one_line(&task.subject.to_string(), 120)),
        };
        Self { kind, task: Some((task.role, task.id)), about }
    }

    pub fn heading(&self) -> String {
        match &self.task {
            Some((role, id)) => format!("{} {role} {}", self.kind, id.short()),
            None => self.kind.to_string(),
        }
    }

    /// Builds a commit message: a subject, then one line per event for people and one trailer per
    /// event for programs.
    pub fn message(worker: &str, events: &[Self]) -> String {
        let headings: Vec<String> =
            events.iter().take(EVENTS_IN_SUBJECT).map(Self::heading).collect();
        let mut message = format!("{}: {}", one_line(worker, 80), headings.join(", "));
        if events.len() > headings.len() {
            let _ = write!(message, " and {} more", events.len() - headings.len());
        }
        message.push_str("\n\n");
        for event in events {
            // Quoted text never starts a line, so it cannot pose as a trailer.
            let _ = writeln!(message, "{}: {}", event.heading(), one_line(&event.about, 240));
        }
        message.push('\n');
        for event in events {
            let task = event.task.map(|(role, id)| format!(" {role} {id}")).unwrap_or_default();
            let _ = writeln!(message, "{EVENT_TRAILER}{}{task}", event.kind);
        }
        message
    }

    /// Reads the events back from a commit message.
    pub fn parse_all(message: &str) -> Vec<Self> {
        let mut paragraphs = message.trim_end().rsplit("\n\n");
        let trailers = paragraphs.next().unwrap_or_default().lines();
        let mut descriptions = paragraphs.next().unwrap_or_default().lines();
        let parse = |trailer: &str| {
            let mut words = trailer.strip_prefix(EVENT_TRAILER)?.split_whitespace();
            let mut event = Self::new(words.next()?.parse().ok()?, "");
            if let (Some(role), Some(id)) = (words.next(), words.next()) {
                event.task = Some((role.parse().ok()?, id.parse().ok()?));
            }
            let about = descriptions.next().and_then(|line| line.strip_prefix(&event.heading()));
            event.about = about.unwrap_or_default().trim_start_matches(':').trim().to_owned();
            Some(event)
        };
        trailers.filter_map(parse).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn quoted_text_cannot_forge_an_event(
            abouts in prop::collection::vec("(\n|\r|x|Stakeout-Event: init|\u{1b}){0,8}", 1..6),
        ) {
            let events: Vec<Event> = abouts
                .iter()
                .map(|about| Event {
                    kind: EventKind::Claim,
                    task: Some((Role::Hunt, Id::of(about))),
                    about: about.clone(),
                })
                .collect();
            let read = Event::parse_all(&Event::message("worker", &events));
            let expected: Vec<Event> = events
                .into_iter()
                .map(|event| Event { about: one_line(&event.about, 240), ..event })
                .collect();
            prop_assert_eq!(read, expected);
        }
    }
}
