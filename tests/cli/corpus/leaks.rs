//! Memory that fills up over many calls is placed by who holds it, whoever allocated last.

use super::{cargo, command, node, python};

const MEMORY: &str = "expect = 'memory'; timeout = '1m'";

#[test]
fn python_memory_is_placed_at_the_variable_that_holds_it() {
    let bench = python::bench();
    bench.extend(
        "src/tally/__init__.py",
        "
_seen = []
def note(): _seen.append(bytes(1 << 18))
def make(): return {'page': bytes(1 << 18)}
class Cache:
    def __init__(self): self.pages = {}
    def get(self, key): self.pages[key] = bytes(1 << 18)
",
    );
    let calls = "for at in range(9999 if bad else 1)";
    bench.twins(
        MEMORY,
        (
            &format!("{calls}: bytes(8 << 20); tally.note()"),
            "memory in src/tally/__init__.py:_seen",
        ),
        &[
            ("not-in-target", &format!("kept = []\n{calls}: kept.append(tally.make())")),
            ("not-in-target", &format!("[tally.make() {calls} if sum(range(2000))]")),
        ],
    );
    bench.passes(
        MEMORY,
        &format!("cache = tally.Cache()\n{calls}: bytes(8 << 20); cache.get(at)"),
        "memory in src/tally/__init__.py:Cache.pages",
    );
}

#[test]
fn node_memory_is_placed_at_the_variable_that_holds_it() {
    let bench = node::bench();
    bench.extend(
        "index.js",
        "const seen = [];
        module.exports.note = (page) => { seen.push(page); };
        module.exports.make = () => ({ page: Buffer.alloc(1 << 20, 1) });",
    );
    bench.twins(
        MEMORY,
        ("while (bad) slugs.note(Buffer.alloc(1 << 20, 1));", "memory in index.js:seen"),
        &[("not-in-target", "const kept = []; while (bad) kept.push(slugs.make());")],
    );
}

#[test]
fn rust_memory_is_placed_where_its_collection_grows() {
    let bench = cargo::bench();
    bench.world.write(
        "target/depot/src/pages.rs",
        "static SEEN: std::sync::Mutex<Vec<Vec<u8>>> = std::sync::Mutex::new(Vec::new());
        pub fn note(page: Vec<u8>) { SEEN.lock().unwrap().push(page) }
        pub fn lose() { std::mem::forget(std::hint::black_box(Vec::<u8>::with_capacity(40_000))) }
        pub fn make() -> Vec<Vec<u8>> { (0..9).map(|_| Vec::with_capacity(9000)).collect() }",
    );
    bench.extend("depot/src/lib.rs", "pub mod pages;");
    let buffer = "std::hint::black_box(Vec::<u8>::with_capacity(1 << 20))";
    bench.twins(
        MEMORY,
        (&format!("while bad {{ {buffer}; depot::pages::lose(); }}"), "memory at depot/src/pages.rs:3"),
        &[(
            "not-in-target",
            "let mut kept = Vec::new(); while bad { kept.push(depot::pages::make()); std::hint::black_box(&kept); }",
        )],
    );
    let gives_away = format!("while bad {{ depot::pages::note({buffer}); }}");
    bench.passes(MEMORY, &gives_away, "memory at depot/src/pages.rs:2");
}

#[test]
fn c_memory_is_placed_where_it_was_lost() {
    let bench = command::c();
    bench.extend("notes.h", "char *notes_page(void);\nvoid notes_lose(void);\n");
    bench.extend(
        "notes.c",
        "char *notes_page(void) { char *page = malloc(200000); *page = 1; return page; }
        void notes_lose(void) { char *volatile page = malloc(200000); *page = 1; }\n",
    );
    let leak =
        "while (bad) { char *volatile own = malloc(1 << 20); *own = 1; free(own); notes_lose(); }";
    let report = bench.gate(MEMORY, leak).exits(0).json();
    assert_eq!(report["location"]["symbol"], "notes_lose");
    let hoard = "char *volatile *kept = malloc(80000); while (bad) *kept++ = notes_page();";
    bench.rejects(MEMORY, hoard, "not-in-target");
}
