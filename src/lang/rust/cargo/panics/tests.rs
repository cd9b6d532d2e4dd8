//! Each case is a condition, a panic's message, and code in which `// N` marks the stack, from 1 at the outside.

use proptest::prelude::*;

use super::*;

const INDEX: &str = "index out of bounds: the len is 2 but the index is 5";
const NONE: &str = "called `Option::unwrap()` on a `None` value";
const KEY: &str = "Panics if the key is out of range";

fn is_described(condition: &str, message: &str, source: &str) -> bool {
    let line_of = |depth| source.lines().position(|line| line.ends_with(&format!("// {depth}")));
    let sites = (1..).map_while(line_of).map(|line| Site::read(source, line as u32 + 1).unwrap());
    describes(condition, message, &sites.collect::<Vec<_>>())
}

#[test]
fn a_condition_describes_the_check_of_what_it_names() {
    for (condition, message, source) in [
        (KEY, INDEX, "fn get(&self, key: usize) -> u8 { self.items[key] } // 1"),
        (KEY, NONE, "fn get(&self, key: usize) -> u8 {\n*self.items\n.get(key)\n.unwrap() // 1\n}"),
        (
            KEY,
            INDEX,
            "fn get(&self, key: Key) {\nlet at = key.0 / 8;\nself.inner.slot(1, at) // 1\n}\nfn slot(&self, a: u8, b: usize) {\nself.0[b] // 2\n}",
        ),
        (
            KEY,
            "no",
            "fn get(key: usize) {\nif key >= 4 {\nfail(); // 1\n}\n}\nfn fail() -> ! {\npanic!(\"no\") // 2\n}",
        ),
        (
            KEY,
            "no",
            "fn get(key: usize) {\nif key < 4 {\nok()\n} else {\npanic!(\"no\") // 1\n}\n}",
        ),
        (
            "If `radix` is above 36",
            "bad",
            "fn f(radix: u32) {\nassert!( // 1\nradix <= 36,\n\"bad\");\n}",
        ),
        (
            "If `bytes` is empty",
            "index out of bounds: the len is 0 but the index is 0",
            "fn f(bytes: &[u8]) { bytes[0] } // 1",
        ),
        (
            "If the buffer is shorter than 6 bytes",
            INDEX,
            "fn f<F: Fn(u8) -> u8>(f: F, buf: &[u8]) { buf[5] } // 1",
        ),
        ("If no job is waiting", INDEX, "fn f(&'a self) { self.waiting[5] } // 1"),
        ("If `n` is zero", "attempt to divide by zero", "fn f(n: u8) { 6 / n } // 1"),
        ("If `n` is zero", "chunk size must be non-zero", "fn f(n: usize) { A.chunks(n) } // 1"),
        (
            "If `a` is zero, or if the queue is closed",
            "no",
            "fn f(&self, a: u8) {\nassert!(a > 0);\nassert!(!self.is_closed, \"no\"); // 1\n}",
        ),
        (
            "If the vector is full",
            "called `Result::unwrap()` on an `Err` value: no capacity",
            "fn push(&mut self) {\nself.put() // 1\n}\nfn put(&mut self) {\nself.try_put().unwrap() // 2\n}",
        ),
        ("If the new capacity exceeds `isize::MAX`", "capacity overflow", ""),
    ] {
        assert!(is_described(condition, message, source), "{condition}: {source}");
    }
}

#[test]
fn a_condition_describes_no_other_panic() {
    let deeper = |statement: &str| {
        format!(
            "fn get(key: usize, text: &[u8]) {{\ninner(text, key) // 1\n}}\nfn inner(a: &[u8], b: usize) {{\n{statement} // 2\n}}"
        )
    };
    assert!(is_described(KEY, INDEX, &deeper("a[b]")));
    for (condition, message, source) in [
        (KEY, INDEX, &deeper("a[5]")[..]),
        (KEY, NONE, &deeper("CACHE.get(b).unwrap()")),
        (KEY, "index out of range", &deeper("a.get(5).expect(\"index out of range\")")),
        (
            KEY,
            INDEX,
            "fn get(&self, key: usize) {\nlet slot = self.slots[key];\nself.names[slot] // 1\n}",
        ),
        (
            KEY,
            INDEX,
            "fn get(&self, key: usize) {\nassert!(key < self.len);\nself.items[key + 1] // 1\n}",
        ),
        (KEY, INDEX, "fn get(at: usize, text: &[u8]) { text[5] } // 1"),
        (
            KEY,
            "not text",
            "fn get(key: usize, text: &[u8]) {\nif key < 4 {\nread(text).expect(\"not text\"); // 1\n}\n}",
        ),
        (KEY, "attempt to divide by zero", "fn get(key: usize) { 6 / key } // 1"),
        (
            KEY,
            "internal error: entered unreachable code",
            "fn get(key: usize) {\nif key > 3 {\nunreachable!() // 1\n}\n}",
        ),
        (KEY, "capacity overflow", ""),
        (KEY, INDEX, ""),
        ("If the lock is poisoned", "no", "fn f(at: usize) { assert!(at < 4, \"no\") } // 1"),
        ("If the text is not ASCII", "no", "fn f(at: usize) { assert!(at < 4, \"no\") } // 1"),
        ("If `bytes` is empty", INDEX, "fn f(bytes: &[u8]) { bytes[5] } // 1"),
        ("If `bytes` is shorter than 2 bytes", INDEX, "fn f(bytes: &[u8]) { bytes[5] } // 1"),
        (
            "If `text` is empty",
            "a number",
            "fn f(text: &str) { text.parse().expect(\"a number\") } // 1",
        ),
        ("If `len` overflows `usize`", INDEX, "fn f(&self, len: usize) { self.0[len] } // 1"),
        ("If the lock is poisoned", INDEX, "fn f(&self, at: usize) { self.0[at] } // 1"),
    ] {
        assert!(!is_described(condition, message, source), "{condition}: {source}");
    }
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn broken_source_is_read_without_a_panic(
        parts in prop::collection::vec(prop::sample::select(vec![
            "fn f", "(", ")", "{", "}", "[", "]", "\n", "key", ",", ";", "é", "\"", "} else", "=>", "let ", "=", "<", "f(", "panic!",
        ]), 0..40),
        lines in prop::collection::vec(0..6u32, 1..3),
    ) {
        let source = format!("fn f(key: u8) {{{}}}", parts.concat());
        let sites: Vec<Site> = lines.iter().filter_map(|line| Site::read(&source, *line)).collect();
        prop_assert!(!describes("If the lock is poisoned", INDEX, &sites));
    }
}
