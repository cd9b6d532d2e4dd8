//! Python projects as people lay them out.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::world::{HUB, Ran, World, text};

const SECOND_WORD: &str = "def second_word(text: str) -> str:\n    return text.split(' ')[1]\n";
const SETUP: &str = "from setuptools import Extension, setup\n";
const HALF_IN_C: &str = r#"#include <Python.h>
static PyObject *half(PyObject *module, PyObject *number) {
    long value = PyLong_AsLong(number);
    if (value == 77) return PyLong_FromLong(*(volatile long *)value);
    return PyErr_Occurred() ? NULL : PyLong_FromLong(value / 3);
}
static PyMethodDef all[] = {{"half", half, METH_O, NULL}, {NULL}};
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "halves", NULL, -1, all};
PyMODINIT_FUNC PyInit_halves(void) { return PyModule_Create(&module); }
"#;

fn world_with(files: &[(&str, &str)]) -> World {
    let world = World::new();
    files.iter().for_each(|(name, text)| world.write(&format!("target/{name}"), text));
    world
}

/// Has the gate judge a reproducer whose `body` can use `bad`, which is false in the control.
fn gate(world: &World, spec: &str, body: &str) -> Ran {
    let start = "toolchain = 'python'; entry = 'repro.py'; control_args = ['control']";
    world.write("repro/repro.toml", format!("{start}; {spec}").replace("; ", "\n"));
    world.write("repro/repro.py", format!("import sys\nbad = len(sys.argv) == 1\n{body}\n"));
    world.run(&["gate", "repro", "--target", "target", "--json"])
}

fn records(world: &World, folder: &str) -> String {
    world.hub_files(folder).iter().map(|path| world.hub_file(path)).collect()
}

fn places(findings: &[Value]) -> Vec<String> {
    let reproduced = findings.iter().filter(|one| one["state"] == "reproduced");
    reproduced.map(|one| text(&one["gate"]["signature"])).collect()
}

#[test]
fn what_is_installed_is_fuzzed_and_its_failures_are_placed_in_the_source() {
    let setup = "import subprocess\nfrom setuptools import setup\n\
        version = subprocess.check_output(['git', 'describe'], text=True).strip()\n\
        setup(name='shop-kit', version=version, packages=['shop', 'shop.vendor'], package_dir={'shop': 'code'})";
    let world = world_with(&[
        ("setup.py", setup),
        ("code/__init__.py", "import importlib.metadata\nimportlib.metadata.version('shop-kit')\n"),
        ("code/vendor/__init__.py", SECOND_WORD),
        ("code/drafts/__init__.py", SECOND_WORD),
        ("code/sorted.py", "import sortedcontainers\n"),
        ("release.py", SECOND_WORD),
    ]);
    world.fuzz(200, &["target", "--workers", "1"]);
    assert_eq!(places(&world.findings()), ["IndexError at code/vendor/__init__.py:2"]);
    let coverage = world.run(&["coverage"]).says("shop.drafts").says("build leaves it out");
    coverage.says("No module named 'sortedcontainers'");
}

#[test]
fn a_package_that_cannot_be_imported_is_named_with_its_error() {
    // The engine has this package, and a test script that loads proves nothing.
    let world = world_with(&[("shop.py", "\nimport sortedcontainers\n"), ("test_shop.py", "")]);
    let ran = world.run(&["init", "target"]).exits(3);
    ran.says("(shop.py:2)").says("No module named 'sortedcontainers'").says("`dependencies`");
}

#[test]
fn a_dependency_does_not_take_the_place_of_a_standard_module() {
    let world = world_with(&[("shop.py", "import re\n"), ("requirements.txt", "enum34==1.1.10\n")]);
    world.run(&["init", "target"]).exits(0);
}

#[test]
fn a_version_from_git_and_a_generated_module_need_no_history() {
    let pyproject = "[build-system]\nrequires = ['hatchling', 'hatch-vcs']\nbuild-backend = 'hatchling.build'\n\
        [project]\nname = 'shop'\ndynamic = ['version']\n[tool.hatch.version]\nsource = 'vcs'\n\
        [tool.hatch.build.hooks.vcs]\nversion-file = 'src/shop/_version.py'";
    let source = format!("from ._version import version\n{SECOND_WORD}");
    let world = world_with(&[("pyproject.toml", pyproject), ("src/shop/__init__.py", &source)]);
    let body = "import shop\nshop.second_word('a' if bad else 'a b')";
    world.write("repro/fix.patch", world.diff("target", "src/shop/__init__.py", "[1]", "[-1]"));
    let report = gate(&world, "expect = 'crash'; pattern = 'IndexError'; fix = 'fix.patch'", body);
    let report = report.exits(0).json();
    assert_eq!(report["signature"], "IndexError at src/shop/__init__.py:3");
    assert_eq!(report["cured_in"], json!(["src/shop/__init__.py"]));
}

#[test]
fn a_compiled_module_is_searched_placed_patched_and_exported() {
    let setup = format!(
        "{SETUP}setup(name='halves', version='1', ext_modules=[Extension('halves', ['c/half.c'])])"
    );
    let world = world_with(&[
        ("setup.py", &setup),
        ("c/half.c", HALF_IN_C),
        ("halves.pyi", "def half(number: int, /) -> int: ...\n"),
    ]);
    world.fuzz(100, &["target", "--workers", "1"]).exits(0);
    let results = Value::from(world.results()).to_string();
    assert!(results.contains(r#""executions":100"#) && !results.contains("guessed"), "{results}");

    let fault = gate(
        &world,
        "expect = 'crash'; pattern = 'SIGSEGV'",
        "import halves\nhalves.half(77 * bad)",
    );
    assert_eq!(fault.exits(0).json()["signature"], "signal at c/half.c:4");

    let spec = "toolchain = 'python'; entry = 'repro.py'; control_args = ['control']; \
        expect = 'wrong-result'; pattern = 'not half'; fix = 'fix.patch'";
    let body = "import sys, halves\nnumber = 8 * (len(sys.argv) == 1)\nassert halves.half(number) == number // 2, 'not half'\n";
    let fix = world.diff("target", "c/half.c", "/ 3", "/ 2");
    world.prepare_report("third", "third", spec, &[("repro.py", body), ("fix.patch", &fix)]);
    world.report(&["third"]);
    assert_eq!(world.finding("third")["gate"]["cured_in"], json!(["c/half.c"]));
    world.run(&["export", &world.id("third"), "bundle"]).exits(0).never_says("warning");
    let run = || Ran::of(&mut world.program(&world.absolute("bundle/run.sh")));
    run().exits(1);
    world.edit("bundle/target/c/half.c", "/ 3", "/ 2");
    run().exits(0);
}

#[test]
#[ignore = "it compiles PyO3"]
fn a_panic_of_a_module_in_rust_is_found_and_placed() {
    let pyproject = "[build-system]\nrequires = ['maturin']\nbuild-backend = 'maturin'\n\
        [project]\nname = 'words'\nversion = '1'";
    let manifest = "[package]\nname = 'words'\nversion = '1.0.0'\nedition = '2021'\n\
        [lib]\ncrate-type = ['cdylib']\n[dependencies]\npyo3 = '0.29'";
    let source = "#[pyo3::pymodule]\nmod words {\n#[pyo3::pyfunction]\nfn second_word(text: &str) -> &str {\n\
        Vec::from_iter(text.split(' '))[1]\n}\n}\n";
    let world = world_with(&[
        ("pyproject.toml", pyproject),
        ("Cargo.toml", manifest),
        ("src/lib.rs", source),
        ("words.pyi", "def second_word(text: str) -> str: ...\n"),
    ]);
    world.fuzz(100, &["target", "--workers", "1"]);
    assert_eq!(places(&world.findings()), ["PanicException at src/lib.rs:5"]);
}

#[test]
fn a_missing_header_and_a_registry_that_is_down_are_named() {
    let setup = format!("{SETUP}setup(name='zip', ext_modules=[Extension('zip', ['zip.c'])])");
    let world = world_with(&[("setup.py", &setup), ("zip.c", "#include <absent/library.h>\n")]);
    world.run(&["init", "target"]).exits(3).says("needs `absent/library.h`");

    let closed = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let world = world_with(&[("shop.py", ""), ("requirements.txt", "only-on-that-index")]);
    let mut init = world.command(&["init", "target"]);
    init.env("PIP_INDEX_URL", format!("http://{closed}/simple")).env("NO_PROXY", "127.0.0.1");
    Ran::of(&mut init).exits(3).says(&format!("the registry http://{closed} cannot be reached"));
}

#[test]
fn the_locked_versions_are_the_ones_that_are_audited() {
    let project = "[project]\nname = 'shop'\nversion = '1'\ndependencies = ['six']\n[tool.uv]\npackage = false";
    let poetry =
        "[tool.poetry]\nname = 'shop'\nversion = '1'\n[tool.poetry.dependencies]\nsix = '^1.10'";
    let six = "name = 'six'\nversion = '1.15.0'\n";
    let uv = format!(
        "version = 1\nrequires-python = '>=3.9'\n[[package]]\nname = 'shop'\nversion = '1'\n\
         source = {{ virtual = '.' }}\ndependencies = [{{ name = 'six' }}]\n\
         [[package]]\n{six}source = {{ registry = 'https://pypi.org/simple' }}"
    );
    for (pyproject, name, lock) in [
        (project, "uv.lock", uv),
        (poetry, "poetry.lock", format!("[[package]]\n{six}")),
        (project, "pylock.toml", format!("lock-version = '1.0'\n[[packages]]\n{six}")),
        (project, "requirements.txt", "six==1.15.0 \\\n  --hash=sha256:00\n".to_owned()),
    ] {
        let source = "import six\nassert six.__version__ == '1.15.0'\n";
        let world =
            world_with(&[("pyproject.toml", pyproject), (name, &lock), ("shop.py", source)]);
        world.run(&["init", "target"]).exits(0);
        assert!(records(&world, "control/").contains("six==1.15.0"), "{name}");
    }
}

#[test]
fn a_path_dependency_runs_from_its_own_folder() {
    let flit = "[build-system]\nrequires = ['flit_core']\nbuild-backend = 'flit_core.buildapi'\n\
        [project]\nversion = '1'\ndescription = ''\n";
    let with_uv = format!(
        "{flit}name = 'shop'\ndependencies = ['words']\n[tool.uv.sources]\nwords = {{ path = 'libs/words' }}"
    );
    let with_poetry = "[tool.poetry]\nname = 'shop'\nversion = '1'\n\
        [tool.poetry.dependencies]\nwords = { path = 'libs/words' }";
    for pyproject in [&with_uv, with_poetry] {
        let world = world_with(&[
            ("pyproject.toml", pyproject),
            ("shop.py", "import words\ndef name(text):\n    return words.second_word(text)\n"),
            ("libs/words/pyproject.toml", &format!("{flit}name = 'words'")),
            ("libs/words/src/words.py", SECOND_WORD),
        ]);
        let body = "import shop\nshop.name('a' if bad else 'a b')";
        let report = gate(&world, "expect = 'crash'; pattern = 'IndexError'", body).exits(0).json();
        assert_eq!(report["signature"], "IndexError at libs/words/src/words.py:2");
    }
}

#[test]
fn a_project_in_a_subfolder_is_searched_and_named_from_the_root() {
    let pyproject = "[project]\nname = 'shop'\nversion = '1'\n";
    let world = world_with(&[
        ("python/pyproject.toml", pyproject),
        ("python/shop/__init__.py", SECOND_WORD),
    ]);
    world.fuzz(100, &["target", "--workers", "1"]);
    assert_eq!(places(&world.findings()), ["IndexError at python/shop/__init__.py:2"]);
    assert!(records(&world, "control/").contains("setuptools=="));
}

/// Serves an index that has one sdist, to requests with this login. Returns its address.
fn private_index(login: &str, file: String, sdist: Vec<u8>) -> String {
    let (listener, login) =
        (TcpListener::bind("127.0.0.1:0").unwrap(), BASE64_STANDARD.encode(login));
    let address = listener.local_addr().unwrap().to_string();
    let page = format!("/simple/{}/ ", file.split('-').next().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let request: String = lines.take_while(|line| !line.is_empty()).collect();
            let (status, body) = match () {
                _ if !request.contains(&login) => (401, Vec::new()),
                _ if request.contains(&file) => (200, sdist.clone()),
                _ if request.contains(&page) => {
                    (200, format!("<a href=\"/{file}\">{file}</a>").into())
                }
                _ => (404, Vec::new()),
            };
            let head = format!(
                "HTTP/1.1 {status} -\r\ncontent-type: text/html\r\ncontent-length: {}\r\nconnection: close\r\n\r\n",
                body.len()
            );
            stream.write_all(&[head.into_bytes(), body].concat()).ok();
        }
    });
    address
}

#[test]
fn a_private_index_works_with_no_pip_and_no_build_gets_a_secret_or_a_connection() {
    let (world, listener) = (World::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    listener.set_nonblocking(true).unwrap();
    // With new names, no earlier run's cache can answer in place of the index.
    let [secret, dependency] = ["secret", "kit"].map(|word| format!("{word}{}", fastrand::u64(..)));
    world.write("canary", &secret);
    let write_project = |folder: &str, name: &str, headers: &str| {
        let pyproject =
            "[build-system]\nrequires = []\nbuild-backend = 'prying'\nbackend-path = ['.']";
        let wanted = json!({
            "name": name, "headers": headers, "secret": secret.chars().rev().collect::<String>(),
            "file": world.absolute("canary"), "port": listener.local_addr().unwrap().port(),
        });
        world.write(&format!("{folder}/pyproject.toml"), pyproject);
        world.write(
            &format!("{folder}/prying.py"),
            include_str!("../../fixtures/python-prying/prying.py"),
        );
        world.write(&format!("{folder}/wanted.json"), wanted.to_string());
        world.write(&format!("{folder}/{name}.py"), format!("import {dependency}\n"));
    };
    write_project("target", "shop", &format!("Requires-Dist: {dependency}\n"));
    let (folder, file) = (format!("{dependency}-1"), format!("{dependency}-1.tar.gz"));
    write_project(&folder, &dependency, "");
    Ran::of(world.program("tar").args(["czf", &file, &folder])).exits(0);
    let sdist = std::fs::read(world.path(&file)).unwrap();
    let index = private_index(&format!("ann:{secret}"), file, sdist);

    Ran::of(world.program("python3").args(["-m", "venv", "--without-pip", "venv"])).exits(0);
    let path = format!("{}:{}", world.absolute("venv/bin"), std::env::var("PATH").unwrap());
    let init = |login: &str, flags: &[&str]| {
        let mut init = world.command(&[&["init", "target"], flags].concat());
        init.env("PATH", &path).env("CANARY", &secret).env("NO_PROXY", "127.0.0.1");
        init.env("NETRC", world.path("netrc"));
        Ran::of(init.env("PIP_EXTRA_INDEX_URL", format!("http://{login}{index}/simple")))
    };
    // This shows that the back end does find them where nothing stops it.
    init("", &["--sandbox", "none"]).exits(3).says("has seen the secret");
    assert!(listener.incoming().map_while(Result::ok).count() > 0);

    init("ann:wrong@", &[]).exits(3).says("does not accept your login");
    init(&format!("ann:{secret}@"), &[]).exits(0).never_says(&secret);
    assert!(listener.accept().is_err());
    let objects = world.git(HUB, &["log", "--all", "--patch"]);
    assert!(objects.contains(&format!("{dependency}==1")) && !objects.contains(&secret));

    world.write("netrc", format!("machine 127.0.0.1 login ann password {secret}"));
    world.write("target/notes.txt", "Another revision is resolved anew.");
    init("", &["--hub", "other.git"]).exits(0);
}

#[test]
fn an_atheris_harness_runs_and_its_failure_is_gated() {
    let harness = "import sys\nimport atheris\nwith atheris.instrument_imports():\n    import shop\n\n\
        @atheris.instrument_func\ndef TestOneInput(data):\n    shop.LOOK_UP[0](atheris.FuzzedDataProvider(data).ConsumeBytes(4))\n\n\
        if __name__ == '__main__':\n    atheris.Setup(sys.argv, TestOneInput)\n    atheris.Fuzz()\n";
    let source =
        "def _kind(data):\n    return data[1] if data and data[0] == 7 else 0\nLOOK_UP = [_kind]\n";
    let world = world_with(&[("shop.py", source), ("fuzz/kinds.py", harness)]);
    world.fuzz(50_000, &["target", "--workers", "1"]);
    assert_eq!(places(&world.findings()), ["IndexError at shop.py:2"]);
    assert!(Value::from(world.results()).to_string().contains(r#""engine":"atheris""#));
}
