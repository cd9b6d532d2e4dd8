//! A failure that may be the caller's own doing is reproduced, with a noted check.

use super::{Bench, check, detail, node, python};
use crate::provider::TALLY_MODEL;
use crate::world::text;

/// Each body is reproduced, and its `misuse` note has these words. With none, it has no such note.
#[track_caller]
fn notes(bench: &Bench, spec: &str, cases: &[(&str, &str)]) {
    for (body, words) in cases {
        let report = bench.gate(spec, body).exits(0).json();
        let status = Some("noted").filter(|_| !words.is_empty());
        assert_eq!(check(&report, "misuse"), status, "{body}\n{report:#}");
        assert!(detail(&report, "misuse").contains(words), "{body}\n{report:#}");
    }
}

const CRASH: &str = "expect = 'crash'; pattern = 'Error|Refused'";
const WRONG_RESULT: &str = "expect = 'wrong-result'; pattern = '.*'; runs = 3";

#[test]
fn python_docstrings_and_annotations_say_what_is_misuse() {
    let bench = python::bench();
    bench.extend(
        "src/tally/__init__.py",
        r#"
import functools
class Refused(ValueError): pass
def logged(function):
    @functools.wraps(function)
    def wrapper(*args, **named): return function(*args, **named)
    return wrapper
def first(text: str, scale: float = 1):
    """Never raises IndexError.

    Raises:
        ValueError: If it is a question.
    """
    if text == "?": raise Refused(text)
    text = list(text)
    return text[0]
@logged
def joined(words: "list[str] | None"): return "".join(words)
def outer(count: int): return first(count or "a")
class Box:
    """Raises KeyError for an unknown size."""
    def __init__(self, size: str): self.size = {"s": 1}[size]
"#,
    );
    notes(
        &bench,
        CRASH,
        &[
            ("tally.first('?' if bad else 'a')", "\"Raises ValueError: If it is a question"),
            ("tally.Box('x' if bad else 's')", "Raises KeyError for an unknown size"),
            ("tally.first([] if bad else 'a')", "`text` is declared as `str`, and the `list`"),
            (
                "tally.joined(words=[1 if bad else 'a'])",
                "`words` is declared as `list[str] | None`",
            ),
            ("tally.first('' if bad else 'a', 2)", ""),
            ("tally.first(['a'])\ntally.first('' if bad else 'a')", ""),
            ("tally.joined(None if bad else [])", ""),
            ("tally.outer(int(bad))", ""),
        ],
    );
}

#[test]
fn jsdoc_and_declarations_say_what_is_misuse() {
    let bench = node::bench();
    bench.extend(
        "index.js",
        "/**
          * @param {string} text
          * @throws {TypeError} If it is a question.
          */
        function initial(text) {
          if (text === '?') throw new TypeError('a question');
          text = [...text];
          return text[0].toUpperCase();
        }
        module.exports.initial = initial;",
    );
    bench.extend("index.d.ts", "export function sorted(numbers: number[]): number[];");
    notes(
        &bench,
        CRASH,
        &[
            ("slugs.initial(bad ? '?' : 'a');", "@throws {TypeError} If it is a question"),
            ("slugs.initial(bad ? [] : 'a');", "`text` is declared as `string`, and the `array`"),
            ("slugs.sorted(bad ? 1 : []);", "`numbers` is declared as `number[]`"),
            ("slugs.initial(bad ? '' : 'a');", ""),
        ],
    );
}

#[test]
fn a_timer_of_the_reproducers_own_is_noted() {
    let alarm = |seconds: &str| {
        format!(
            "import signal\nsignal.signal(signal.SIGALRM, lambda *_: sys.exit('slow'))\n\
             tally.clamp(1)\nif bad: signal.setitimer(signal.ITIMER_REAL, {seconds})\n"
        )
    };
    notes(
        &python::bench(),
        WRONG_RESULT,
        &[
            (&(alarm("0.05") + "tally.skip_blanks('\\t' if bad else ' ')"), "timer"),
            (&(alarm("600") + "assert tally.larger(-5 * bad, 1) == 1"), ""),
        ],
    );
    notes(
        &node::bench(),
        WRONG_RESULT,
        &[
            ("slugs.clamp(1); if (bad) setTimeout(() => process.exit(1), 5);", "timer"),
            (
                "slugs.clamp(1); await new Promise((done) => setTimeout(done, 5)); if (bad) throw new Error('wrong');",
                "",
            ),
        ],
    );
}

#[test]
fn a_call_that_outlasts_only_a_short_timeout_is_noted() {
    let bench = python::bench();
    bench
        .extend("src/tally/__init__.py", "\nimport time\ndef wait(seconds): time.sleep(seconds)\n");
    // On a busy machine a run gets more time than it asked for, and may pass.
    let ran = bench.gate("expect = 'hang'; timeout = '1s'", "tally.wait(5 * bad)");
    let report = ran.json();
    let is_noted = detail(&report, "misuse").contains("outlasts only its own `timeout` of 1s");
    assert!(is_noted || report["verdict"] == "rejected", "{report:#}");
}

#[test]
fn a_note_reaches_the_panel_and_every_report() {
    let (bench, note) = (python::bench(), "Raises ZeroDivisionError for a zero");
    let (world, start) = (&bench.world, "def ratio(record):");
    world.edit("target/src/tally/__init__.py", start, &format!("{start}\n    '{note}'"));
    world.run(&["init", "target"]).exits(0);
    for role in ["recon", "hunt", "gate"] {
        world.run(&["work", "--until-idle", "--role", role, "--agent-cmd", TALLY_MODEL]).exits(0);
    }
    let vote = world.json(&["claim", "--role", "validate"]);
    assert!(std::fs::read_to_string(text(&vote["prompt"])).unwrap().contains(note));
    let id = text(&world.findings()[0]["id"]);
    world.run(&["show", &id]).exits(0).says(note);
    for format in ["md", "html", "json", "sarif"] {
        world.run(&["report", "--format", format]).exits(0).says(note);
    }
}
