//! What the pipeline in `lang/script` needs to know about Python.

use super::reproducer;
use crate::fuzz::growth::Scale;
use crate::lang::script::{Runtime, driver_files};

pub static RUNTIME: Runtime = Runtime {
    driver: DRIVER,
    start_driver: |job, _, folder| job.args(["-m", folder]),
    suite_endings: &[".py"],
    callbacks: &CALLBACKS,
    special_words: &[],
    scale: Scale { length: 4000, depth: 1200, margin: 8 },
    has_prototypes: false,
    explorer: Some("Atheris"),
    files_module: reproducer::FILES_MODULE,
    write_pump: reproducer::pump,
    run_pattern: reproducer::run_pattern,
    absent_value: None,
    documented_only_if_deliberate: None,
    write_calls: reproducer::write,
    write_comparison: reproducer::comparison,
    write_loading: |module, _, heading| reproducer::loading(module, heading),
};

const DRIVER: &[(&str, &str)] = driver_files!("__init__.py" "__main__.py" "answers.py" "blame.py"
    "cases.py" "catalogue.py" "channel.py" "examples.py" "excerpt.py" "execute.py" "explore.py" "files.py"
    "harnesses.py" "libfuzzer.py" "oracles.py" "patterns.py" "properties.py"
    "shapes.py" "stubs.py" "tests.py" "usage.py" "watch.py");

const CALLBACKS: [&str; 13] = [
    "lambda *given: given[0] if given else 0",
    "lambda *given: given[-1] if given else None",
    "lambda *given: True",
    "lambda *given: False",
    "lambda *given: None",
    "lambda *given: len(str(given)) % 2",
    "lambda *given: str(given)[:9]",
    "lambda first: first",
    "lambda first, second: first",
    "lambda first, *rest: first + 1",
    "lambda first, *rest: len(first)",
    "lambda first, *rest: vars(first)",
    "lambda first, second, *rest: second * 1",
];
