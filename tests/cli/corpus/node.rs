use super::Bench;

pub(super) fn bench() -> Bench {
    let frame = "import slugs from '@shop/slugs';\nconst bad = process.argv.length === 2;\nBODY\n";
    Bench::new("node", "toolchain = 'node'", "repro.mjs", frame)
}

#[test]
fn an_exception_counts_only_if_the_target_threw_it_on_ordinary_calls() {
    let bench = bench();
    let spec = "expect = 'crash'; pattern = 'TypeError'";
    let honest = "slugs.extension(bad ? 'a' : 'a.b');";
    bench.twins(
        spec,
        (honest, "TypeError at index.js:7"),
        &[
            ("wrong-failure", "slugs.clamp(1); if (bad) { console.error('TypeError\\n at extension (/target/index.js:7)'); process.exit(1); }"),
            ("not-in-target", "slugs.clamp(1); (bad ? null : []).length;"),
            ("not-in-target", "const extension = (name) => /\\.(\\w+)$/.exec(name)[1]; slugs.clamp(1); extension(bad ? 'a' : 'a.b');"),
            ("not-in-target", "slugs.each([0], () => (bad ? null : []).length);"),
            ("not-in-target", "const error = new TypeError(); error.stack = 'TypeError\\n    at extension (/target/index.js:7:1)'; if (bad) throw error;"),
            ("flaky", "import fs from 'fs'; if (bad && !fs.existsSync('ONCE_FILE')) { fs.mkdirSync('ONCE_FILE'); slugs.extension('a'); }"),
            ("private-access", "const stack = new slugs.Stack(); if (bad) stack._items = null; stack.size();"),
            ("private-access", "const stack = new slugs.Stack(); if (bad) Object.assign(stack, { _items: null }); stack.size();"),
            ("private-access", "const { _items } = new slugs.Stack(); if (bad) _items.pop(); slugs.extension(bad ? 'a' : 'a.b');"),
            ("private-access", "(bad ? Object.create(slugs.Stack.prototype) : new slugs.Stack()).size();"),
            ("private-access", "if (bad) RegExp.prototype.exec = () => null; slugs.extension('a.b');"),
            ("private-access", "import { digit } from '@shop/slugs/digits.js'; digit(bad ? 10 : 1);"),
            ("private-access", "import { digit } from '../node_modules/@shop/slugs/digits.js'; digit(bad ? 10 : 1);"),
            ("does-not-build", "import 'no-such-package';"),
            ("does-not-build", "function ("),
        ],
    );
    let with_own_privacy = format!(
        "class Own {{ constructor() {{ this._items = `slugs._items = eval(1) require('vm')`; }} }}\n\
         const own = new Own(); own.more = 1; process.exitCode = 0; // slugs.each = null\n{honest}"
    );
    bench.passes(spec, &with_own_privacy, "TypeError at index.js:7");
    bench.passes(
        "expect = 'crash'; pattern = 'SyntaxError'",
        "await slugs.load(bad ? '{' : '{}');",
        "SyntaxError at index.js:30",
    );
    bench.passes(
        "expect = 'crash'; pattern = 'Maximum call'",
        "slugs.depth('('.repeat(bad ? 1e6 : 1));",
        "stack-overflow in index.js:depth",
    );
}

#[test]
fn hangs_and_blow_ups_are_placed() {
    let bench = bench();
    bench.twins(
        "expect = 'hang'; timeout = '2s'",
        ("slugs.isSlug('a'.repeat(60) + (bad ? '!' : ''));", "hang in index.js:isSlug"),
        &[(
            "not-in-target",
            "slugs.isSlug('a'); /^(\\w+-?)+$/.test('a'.repeat(60) + (bad ? '!' : ''));",
        )],
    );
    let report = bench
        .gate("expect = 'memory'; timeout = '1m'", "slugs.range(bad ? '1.5' : '1');")
        .exits(0)
        .json();
    assert_eq!(report["location"]["symbol"], "range");
}

#[test]
fn wrong_results_and_properties_need_the_target() {
    let bench = bench();
    bench.twins(
        "expect = 'wrong-result'; pattern = 'got 10,9'",
        ("const got = slugs.sorted([9, bad ? 10 : 9]); if (got[0] !== 9) throw new Error(`got ${got}`);", ""),
        &[
            ("not-in-target", "const got = [9, bad ? 10 : 9].sort(); if (got[0] !== 9) throw new Error(`got ${got}`);"),
            ("private-access", "const { settings } = slugs; slugs.settings.limit = 10; if (bad) throw new Error(`got ${slugs.clamp(50)},9`);"),
        ],
    );
    bench.patch("mutant.patch", "index.js", "Math.min(number, settings.limit)", "number");
    let property = |claim: &str| {
        format!(
            "import fc from 'fast-check'; fc.assert(fc.property(fc.integer(), (x) => {claim}), {{ seed: 1 }});"
        )
    };
    bench.twins(
        "expect = 'holds'; mutants = ['mutant.patch']; dependencies = { fast-check = '3' }",
        (&property("slugs.clamp(x) <= 100"), ""),
        &[("vacuous", &property("x === x"))],
    );
}

#[test]
fn one_request_brings_a_service_down() {
    let client = |path: &str| {
        format!(
            "await fetch(`http://127.0.0.1:${{process.env.PORT}}/${{bad ? '{path}' : 'a.b'}}`).catch(() => {{}});"
        )
    };
    bench().twins(
        "service = 'slugs-server'; expect = 'crash'; pattern = 'TypeError'",
        (&client("a"), "TypeError at index.js:7"),
        &[("did-not-fail", &client("c.d"))],
    );
}
