//! What an agent is told, and what is kept from it.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use serde_json::{Map, Value, json};

use crate::agent::Brief;
use crate::base::text;
use crate::campaign::PromptContext;
use crate::hub::{Hub, View};
use crate::plan::{Coverage, Standing, State};
use crate::record::{Id, Ledger, Role, Subject, Task};

/// Lists in a prompt are cut to this length, so that a long audit does not outgrow a model's context.
const LONGEST_LIST: usize = 200;

pub fn brief(hub: &Hub, task: &Task) -> Result<Brief> {
    let view = hub.view();
    let mut brief = Brief::default();
    if let Subject::Finding(id) = task.subject {
        brief.reproducer = Some(hub.reproducer(id)?);
    }
    if task.role == Role::Gate {
        return Ok(brief);
    }

    let standings = Standing::of_all(&view.ledger, task.revision, view.campaign.settings.triage);
    let mut shown: Vec<&Standing> =
        standings.values().filter(|one| one.state != State::Duplicate).collect();
    shown.sort_by_key(|one| one.state);
    brief.subject = subject(view, task, &standings, &mut brief.hypothesis)?;
    if let Subject::Finding(id) = task.subject {
        // A validator sees what it might be a duplicate of, but no state, since that shows other votes.
        shown.retain(|other| {
            other.id != id && other.passed_gate() && may_share_cause(other, &standings[&id])
        });
        brief.related = shown.iter().map(|other| other.id).collect();
    }
    for standing in standings.values().filter(|one| one.passed_gate()) {
        brief.known.insert(standing.finding.statement.key());
        brief.known.extend(standing.gate.and_then(|gate| gate.report.signature.clone()));
    }
    brief.follow_up_depth = follow_up_depth(&view.ledger, task);
    if task.role == Role::GapFill {
        brief.coverage = Coverage::of(&view.ledger, &view.plan(), &BTreeSet::from_iter(task.kind));
    }

    let findings =
        shown.iter().take(LONGEST_LIST).map(|one| outline(one, task.role != Role::Validate));
    let packages: Vec<String> =
        view.pin.packages.iter().map(|one| format!("{} {}", one.name, one.version)).collect();
    let context = PromptContext {
        target: text::one_line(&packages.join(", "), 300),
        subject: serde_json::to_string_pretty(&brief.subject)?,
        findings: serde_json::to_string_pretty(&findings.collect::<Vec<_>>())?,
        coverage: serde_json::to_string_pretty(&coverage_outline(&brief.coverage))?,
    };
    let node = view.campaign.node(&task.node).context("the task's node has left the campaign")?;
    brief.prompt = view.campaign.render_prompt(node, &context)?;
    Ok(brief)
}

fn subject(
    view: &View,
    task: &Task,
    standings: &BTreeMap<Id, Standing>,
    hypothesis: &mut Option<crate::record::Statement>,
) -> Result<Map<String, Value>> {
    let (fields, more) = match &task.subject {
        Subject::Target => (json!({"packages": view.pin.packages}), json!({})),
        Subject::Area(name) => {
            (json!(view.pin.packages.iter().find(|package| package.name == *name)), json!({}))
        }
        Subject::Round(id) => (json!({"id": id}), json!({})),
        Subject::Hypothesis(key) => {
            let shared =
                view.ledger.hypotheses_with_key(task.kind.context("a hunt has a kind")?, key);
            let ((id, first), others) =
                shared.split_first().context("the hypothesis is missing from the hub")?;
            *hypothesis = Some(first.statement.clone());
            let mut more = json!({"id": id});
            let reworded = others
                .iter()
                .map(|(_, other)| &other.statement)
                .filter(|other| **other != first.statement);
            if let others @ [_, ..] = &reworded.take(5).collect::<Vec<_>>()[..] {
                more["also_stated_as"] = json!(others);
            }
            (json!(first.statement), more)
        }
        Subject::Finding(id) => {
            let standing = standings.get(id).context("the finding is missing from the hub")?;
            let gate = standing.gate.map(|gate| &gate.report);
            (
                json!(standing.finding.statement),
                json!({"id": id, "gate": gate, "reproducer": "reproducer/, beside $STAKEOUT_TASK"}),
            )
        }
    };
    Ok([fields, more].iter().filter_map(Value::as_object).flat_map(Map::clone).collect())
}

fn follow_up_depth(ledger: &Ledger, hunt: &Task) -> usize {
    let proposer = |task: &&Task| {
        let Subject::Hypothesis(key) = &task.subject else { return None };
        let proposer = ledger.hypotheses_with_key(task.kind?, key).first()?.1.provenance.task?;
        ledger
            .attempts_at(proposer)
            .map(|(_, attempt)| &attempt.task)
            .find(|task| task.role == Role::Hunt)
    };
    std::iter::successors(Some(hunt), proposer).skip(1).take(LONGEST_LIST).count()
}

fn may_share_cause(one: &Standing, other: &Standing) -> bool {
    let file = |standing: &Standing| standing.location().and_then(|location| location.file.clone());
    one.finding.statement.key() == other.finding.statement.key()
        || (file(one).is_some() && file(one) == file(other))
}

fn outline(standing: &Standing, with_state: bool) -> Value {
    let statement = &standing.finding.statement;
    let gate = standing.gate.map(|gate| &gate.report);
    let mut outline = json!({
        "id": standing.id,
        "dedup": statement.dedup,
        "mechanism": text::one_line(&statement.mechanism, 300),
        "gate": gate.map(|gate| &gate.detail),
    });
    if with_state {
        outline["state"] = json!(standing.state);
    }
    outline
}

fn coverage_outline(coverage: &Coverage) -> Value {
    let hunts = coverage.examined.iter().take(LONGEST_LIST).map(|hunt| {
        json!({"dedup": hunt.what, "candidates": hunt.candidates, "summary": text::one_line(&hunt.summary, 300)})
    });
    json!({
        "files_examined": coverage.files.iter().take(5 * LONGEST_LIST).collect::<Vec<_>>(),
        "hunts_in_all": coverage.examined.len(),
        "hunts": hunts.collect::<Vec<_>>(),
        "could_not_look": coverage.could_not_look.iter().take(LONGEST_LIST).collect::<Vec<_>>(),
    })
}
