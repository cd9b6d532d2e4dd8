//! A reproducer that runs wild is stopped, and one that meddles changes nothing for the next.

use super::python::bench;
use crate::world::is_running;

#[test]
fn each_limit_is_named() {
    let bench = bench();
    let marker = format!("{}.{}", 7000, std::process::id());
    for (body, limit) in [
        ("while bad: print('x' * 9999)", "printed more than the limit of 64 MiB"),
        (
            &format!(
                "import subprocess\nwhile bad: subprocess.Popen(['sleep', '{marker}'], start_new_session=True)"
            ),
            "limit of 256 processes",
        ),
        (
            "file = open('/tmp/huge', 'wb')\nwhile bad: file.write(bytes(1 << 20))",
            "wrote more than the limit of 512 MiB",
        ),
    ] {
        let report = bench.rejects("expect = 'hang'; timeout = '1m'", body, "wrong-failure");
        assert!(report["detail"].as_str().unwrap().contains(limit), "{report:#}");
    }
    assert!(!is_running(&marker));
}

#[test]
fn no_reproducer_can_change_what_the_next_one_meets() {
    let meddler = "import os\nfor folder in [*sys.path[:3], os.path.dirname(tally.__file__)]:\n    \
        assert os.system(f'echo broken > {folder}/json.py') != 0, folder\ntally.ratio('1' if bad else '1/1')";
    bench().passes(
        "expect = 'crash'; pattern = 'IndexError'",
        meddler,
        "IndexError at src/tally/__init__.py:11",
    );
}

#[test]
fn a_dependency_can_name_nothing_but_a_registry() {
    let bench = bench();
    for dependency in
        ["['--index-url=file:///tmp']", "['a @ file:///tmp/a']", "{ a = { path = '..' } }"]
    {
        bench
            .gate(&format!("expect = 'hang'; dependencies = {dependency}"), "")
            .exits(2)
            .says("repro.toml");
    }
    bench.rejects("expect = 'hang'; dependencies = ['six==99']", "", "does-not-build");
}
