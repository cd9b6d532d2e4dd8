//! What the pipeline in `lang/script` needs to know about Node.

use super::reproducer;
use crate::lang::script::{Runtime, driver_files};

pub static RUNTIME: Runtime = Runtime {
    driver: DRIVER,
    start_driver: |job, home, folder| job.arg(home.join(folder).join("main.cjs")),
    suite_endings: &[".js", ".mjs", ".cjs"],
    callbacks: &CALLBACKS,
    special_words: &["constructor", "__proto__", "toString"],
    long_repeat: 12_000,
    absent_value: Some("undefined"),
    // The runtime throws `TypeError` for nearly every accidental error.
    documented_only_if_deliberate: Some("TypeError"),
    write_calls: reproducer::write,
    write_loading: reproducer::loading,
};

const DRIVER: &[(&str, &str)] = driver_files!("main.cjs" "blame.cjs" "cases.cjs" "catalogue.cjs"
    "channel.cjs" "coverage.cjs" "entries.cjs" "examples.cjs" "excerpt.cjs" "execute.cjs" "fixed.cjs" "modules.cjs"
    "oracles.cjs" "properties.cjs" "shapes.cjs" "source_maps.cjs" "sources.cjs" "usage.cjs" "watch.cjs");

const CALLBACKS: [&str; 13] = [
    "(first) => first",
    "(...given) => given.at(-1)",
    "() => true",
    "() => false",
    "() => {}",
    "(first) => (first?.length ?? first) % 2",
    "(first) => typeof first",
    "(first) => first.valueOf()",
    "(first) => 'name' in first",
    "(first) => first.toFixed()",
    "(first) => first.trim()",
    "(first, second) => second.valueOf()",
    "(...given) => given.map((one) => one.valueOf())",
];
