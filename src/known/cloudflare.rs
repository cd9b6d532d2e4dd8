//! The `findings.json` of Cloudflare's security-audit skill.

use serde_json::Value;

use super::items;
use super::rows::Fields;
use crate::record::{Known, KnownStatus, Location};

/// Reads one finding. `None` if the value is not in this format.
pub fn read(finding: &Value) -> Option<Known> {
    let text = |key: &str| finding[key].as_str();
    let (status, remark) = match text("verdict")? {
        "confirmed" => (KnownStatus::Open, None),
        "needs_validation" => (KnownStatus::Open, Some("It has not been validated.")),
        "rejected" => (KnownStatus::Rejected, text("reason")),
        _ => return None,
    };
    let cause = text("root_cause").or(text("claimed_root_cause"));
    let observed = finding["execution"]["observed_result"].as_str();
    let detail = [remark, text("description"), cause, observed].into_iter().flatten();

    let sink = items(&finding["trace"]).filter(|step| step["kind"] == "sink").last();
    let step = sink.or(items(&finding["trace"]).last()).or(items(&finding["evidence"]).next());
    let place = |step: &Value| {
        // A scope may be a description and not a symbol.
        let scope = step["scope"].as_str().filter(|scope| !scope.contains(' '));
        let place = Fields::of(step).ok()?.location().ok()??;
        Some(Location { symbol: scope.map(String::from), ..place })
    };
    Some(Known {
        reference: text("fingerprint").map(String::from),
        detail: detail.collect::<Vec<_>>().join("\n\n"),
        location: step.and_then(place),
        ..Known::new(text("title")?, status)
    })
}
