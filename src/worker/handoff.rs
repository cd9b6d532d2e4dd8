//! What one task gets from those before it: artifacts, the earlier attempts of its series, or a corpus.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use crate::agent::{self, HANDED_OVER, OUT, PromptBrief};
use crate::base::text;
use crate::campaign::{LoopMode, Node};
use crate::fuzz::corpus;
use crate::hub::Hub;
use crate::record::{Attempt, Files, Id, Subject, Task};

/// Of each handoff, this much is quoted in the prompt. All of it is on disk.
const MOST_QUOTED: usize = 32 * 1024;
const MOST_BYTES: usize = 64 << 20;
const MOST_LISTED: usize = 200;

/// Adds earlier tasks' artifacts to the brief.
/// Returns the text of each `{{artifact_handoff:NAME}}`, and the text to append to the prompt.
pub fn gather(
    hub: &Hub,
    node: &Node,
    task: &Task,
    brief: &mut PromptBrief,
) -> Result<(BTreeMap<String, String>, String)> {
    let view = hub.view();
    let wanted = view.campaign.handoffs(node);
    let is_sequel = node.loop_mode == LoopMode::Series && task.attempt > 0;
    if wanted.is_empty() && !is_sequel {
        return Ok(Default::default());
    }
    let plan = view.plan();
    let of_node = |id: &str| -> Vec<&Task> {
        plan.tasks.iter().filter(|other| other.node == id && other.kind == task.kind).collect()
    };
    let mut texts = BTreeMap::new();
    for (name, givers) in wanted {
        let mut builder = HandoffBuilder::default();
        for giver in givers {
            let mut tasks = of_node(&giver.id);
            // If both nodes run once per area or hypothesis, only the artifacts for the same
            // subject are handed over.
            let is_paired =
                giver.for_each == node.for_each && !matches!(task.subject, Subject::Round(_));
            tasks.retain(|other| !is_paired || other.subject.is_same(&task.subject));
            for (number, other) in (1..).zip(&tasks) {
                let folder = if tasks.len() == 1 {
                    giver.id.clone()
                } else {
                    format!("{}/{number}", giver.id)
                };
                builder.add(hub, other, &folder, &mut brief.handed_over)?;
            }
        }
        texts.insert(name.to_owned(), builder.finish(&format!("`{name}`")));
    }
    if !is_sequel {
        return Ok((texts, String::new()));
    }
    let mut builder = HandoffBuilder::default();
    for other in of_node(&node.id) {
        if other.attempt < task.attempt
            && other.subject == task.subject
            && other.profile == task.profile
        {
            builder.add(
                hub,
                other,
                &format!("{}/{}", node.id, other.attempt + 1),
                &mut brief.handed_over,
            )?;
        }
    }
    let earlier = builder.finish("an earlier attempt");
    Ok((
        texts,
        format!(
            "\n## Earlier attempts at this task\n\nGo on from where they stopped.\n\n{earlier}\n"
        ),
    ))
}

#[derive(Default)]
struct HandoffBuilder {
    parts: Vec<String>,
    quoted: usize,
}

impl HandoffBuilder {
    fn add(&mut self, hub: &Hub, task: &Task, folder: &str, files: &mut Files) -> Result<()> {
        let Some((id, attempt)) = finished(hub, task.id) else { return Ok(()) };
        if files.values().map(Vec::len).sum::<usize>() > MOST_BYTES {
            self.parts.push(format!(
                "{folder} is left out, being over the limit of {} MiB in all.",
                MOST_BYTES >> 20
            ));
            return Ok(());
        }
        if !attempt.notes.summary.is_empty() {
            self.parts.push(format!(
                "From {}: {}",
                task.title(),
                text::one_line(&attempt.notes.summary, 1000)
            ));
        }
        for (name, bytes) in hub.artifacts(id, &attempt, &format!("{OUT}/"))? {
            let path = format!("{folder}{}", &name[OUT.len()..]);
            let place = format!("`$STAKEOUT_OUT/../{}/{HANDED_OVER}/{path}`", agent::GIVEN);
            self.parts.push(match str::from_utf8(&bytes) {
                Ok(contents) if self.quoted + contents.len() <= MOST_QUOTED => {
                    self.quoted += contents.len();
                    // The fence is longer than any run of backticks in the file, so the file cannot close it.
                    let longest = contents.split(|c| c != '`').map(str::len).max().unwrap_or(0);
                    let fence = "`".repeat(longest.max(2) + 1);
                    format!("{place}:\n\n{fence}\n{}\n{fence}", contents.trim_end())
                }
                _ => format!("{place} ({} bytes): read it there.", bytes.len()),
            });
            files.insert(path, bytes);
        }
        Ok(())
    }

    fn finish(mut self, giver: &str) -> String {
        if self.parts.len() > MOST_LISTED {
            self.parts.truncate(MOST_LISTED);
            self.parts.push("There are more in the same folder.".to_owned());
        } else if self.parts.is_empty() {
            self.parts.push(format!("Nothing was handed over by {giver}."));
        }
        self.parts.join("\n\n")
    }
}

fn finished(hub: &Hub, task: Id) -> Option<(Id, Attempt)> {
    hub.view().ledger.attempts_at(task).into_iter().find(|(_, attempt)| attempt.finishes_task())
}

/// Returns the corpus for a hunt: the inputs left by the last pass over its entry point, at each
/// pinned revision.
pub fn corpus(hub: &Hub, task: &Task) -> Vec<Vec<u8>> {
    let Subject::Hypothesis(key) = &task.subject else { return Vec::new() };
    let at = |revision: Id| {
        crate::fuzz::keys_of_passes(key).find_map(|key| {
            let earlier = Task::derive_id(
                &task.node,
                task.kind,
                &Subject::Hypothesis(key),
                revision,
                0,
                None,
            );
            let (id, attempt) = finished(hub, earlier)?;
            hub.artifacts(id, &attempt, corpus::ARTIFACT).ok()?.remove(corpus::ARTIFACT)
        })
    };
    let revisions: BTreeSet<Id> = hub.view().ledger.pins.values().map(|pin| pin.revision).collect();
    let mut inputs: Vec<Vec<u8>> =
        revisions.into_iter().filter_map(at).flat_map(|packed| corpus::unpack(&packed)).collect();
    inputs.sort();
    inputs.dedup();
    inputs
}
