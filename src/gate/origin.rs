//! Decides whether a change introduced a bug, by how its reproducer behaves on the code before the change.

use crate::base::text;
use crate::record::{
    Change, Check, CheckStatus, Failure, GateReport, Origin, Reason, SourceFrame, Verdict,
};

pub fn mark_origin(report: &mut GateReport, earlier: &GateReport, change: &Change) {
    let frames = report.failure.iter().flat_map(|failure| &failure.frames);
    let mut places = frames.map(SourceFrame::location).chain(report.location.clone());
    let is_on_new_line = places.any(|place| {
        let lines = place.file.as_ref().and_then(|file| change.lines.get(file));
        lines.zip(place.line).is_some_and(|(lines, line)| lines.contains(line))
    });
    let cannot_be_run = matches!(
        earlier.reason,
        Some(Reason::DoesNotBuild | Reason::ControlFailed | Reason::PrivateAccess)
    );
    let obstacle = text::one_line(&earlier.detail, 120);
    let failures = report.failure.as_ref().zip(earlier.failure.as_ref());
    let is_alike = failures.map(|(now, before)| now.is_like(before));
    // The change may have renamed something that the message quotes, so that the old message misses
    // the pattern.
    let is_reworded = earlier.reason == Some(Reason::WrongFailure)
        && failures.is_some_and(|(now, before)| {
            let function = |failure: &Failure| Some(failure.frames.first()?.function.clone());
            now.is_like(before) && function(now).is_some() && function(now) == function(before)
        });
    let (origin, there) = match earlier.verdict {
        Verdict::Reproduced if is_alike == Some(false) => {
            (Origin::Unclear, format!("it fails in another way ({obstacle})"))
        }
        verdict if verdict == Verdict::Reproduced || is_reworded => {
            (Origin::AlreadyThere, "it fails too".to_owned())
        }
        _ if earlier.failure.is_some() && earlier.reason == Some(Reason::DidNotFail) => {
            (Origin::BroughtIn, "the input is refused on purpose".to_owned())
        }
        _ if earlier.is_clean() => (Origin::BroughtIn, "it passes".to_owned()),
        // The reproducer may call code that did not exist before the change.
        _ if is_on_new_line && cannot_be_run => (
            Origin::BroughtIn,
            format!("it cannot be run ({obstacle}), and its stack has a changed line"),
        ),
        _ => (Origin::Unclear, format!("it neither passes nor fails as stated ({obstacle})")),
    };
    report.origin = Some(origin);
    report.checks.push(Check {
        name: "before".to_owned(),
        status: CheckStatus::Noted,
        detail: format!("{origin}: at {} {there}", change.since),
    });
}
