"""The gate with warm caches, beside the same builds and runs typed into a shell."""

import os
import shutil
import statistics
import sys
from dataclasses import dataclass, field
from pathlib import Path

from figure import Figure, Target
from processes import CLEAN_ENV, say, seconds_to_run
from settings import Settings

TARGETS = Path(__file__).resolve().parent.parent / "tests" / "targets"
# The gate runs the control and the failing input three times each.
BARE_RUNS = "for _ in 1 2 3; do {run} {control}; if {run} {bad}; then exit 1; fi; done"


@dataclass(frozen=True)
class Case:
    toolchain: str
    entry: str
    program: str
    pattern: str
    run: str
    # Not timed, like the gate's first build of the target.
    prepare: str = ":"
    build: str = ":"
    bad: str = ""
    control: str = "control"
    files: dict[str, str] = field(default_factory=dict)


CASES = {
    "cargo": Case(
        "cargo",
        "repro.rs",
        'fn main() { depot::port(if std::env::args().len() == 1 { "a" } else { "1" }); }',
        "ParseIntError",
        build="touch repro.rs; cargo build --quiet --release --offline",
        run="target/release/repro",
        files={
            "Cargo.toml": '[package]\nname = "repro"\nedition = "2021"\n[workspace]\n'
            '[[bin]]\nname = "repro"\npath = "repro.rs"\n'
            '[dependencies]\ndepot = { path = "../target/depot" }\n'
        },
    ),
    "python": Case(
        "python",
        "repro.py",
        "import sys, tally\ntally.ratio('1' if len(sys.argv) == 1 else '1/1')\n",
        "IndexError",
        prepare="cp -R ../target/src/tally .",
        # As in the gate: no version manager, and none of the packages that are installed.
        run=f"{os.path.realpath(sys.executable)} -S repro.py",
    ),
    "node": Case(
        "node",
        "repro.mjs",
        "import slugs from '@shop/slugs';\nslugs.extension(process.argv[2] ? 'a.b' : 'a');\n",
        "TypeError",
        prepare="mkdir -p node_modules/@shop; cp -R ../target node_modules/@shop/slugs",
        run="node repro.mjs",
    ),
    "c": Case(
        "command",
        "repro.c",
        '#include "notes.h"\n'
        'int main(int count, char **args) { return notes_value_length(args[1] ? "a=" : "a"); }\n',
        "SIGSEGV",
        prepare="cp -R ../target built; make -C built",
        build="cc -O2 -Ibuilt -o program repro.c built/libnotes.a",
        run="./program",
    ),
    "go": Case(
        "command",
        "repro.go",
        'package main\nimport ("os"; "example.invalid/pairs")\n'
        'func main() { pairs.Value([]string{"a", "a=b"}[len(os.Args)-1]) }\n',
        "out of range",
        build='rm -f program; echo "// $$" >>repro.go; go build -o program .',
        run="./program",
        files={
            "go.mod": "module repro\ngo 1.19\nrequire example.invalid/pairs v0.0.0\n"
            "replace example.invalid/pairs => ../target\n"
        },
    ),
    "foundry": Case(
        "foundry",
        "Repro.t.sol",
        'pragma solidity ^0.8.0;\nimport {Vault} from "../src/Vault.sol";\n'
        "contract Repro {\n Vault vault = new Vault();\n"
        " function test_bug() public { vault.leave(); vault.share(1); }\n"
        " function test_control() public view { vault.share(1); }\n}\n",
        "division",
        prepare="cp -R ../target/. .; mkdir test; mv Repro.t.sol test",
        build='echo "// $$" >>test/Repro.t.sol; "$FORGE" build --quiet',
        run='"$FORGE" test --match-test',
        bad="test_bug",
        control="test_control",
    ),
}


def foundry_variables(folder: Path) -> dict[str, str]:
    """npm's forge and solc, started as the gate starts them."""
    solc = shutil.copy(TARGETS.parent.parent / "src/lang/solidity/support/solc.cjs", folder)
    os.chmod(solc, 0o755)
    launcher, solcjs = (Path(shutil.which(name) or name).resolve() for name in ("forge", "solcjs"))
    forge = next(launcher.parent.parent.glob("forge-linux-*/bin/forge"), launcher)
    return {
        "FORGE": str(forge),
        "FOUNDRY_OFFLINE": "true",
        "FOUNDRY_SOLC": str(solc),
        "SOLC_JS": str(solcjs.parent),
    }


def measure(settings: Settings, name: str, case: Case) -> Figure:
    say(f"gate: {name}")
    folder = settings.new_folder(f"gate-{name}")
    shutil.copytree(TARGETS / name, folder / "target")
    spec = (
        f"toolchain = {case.toolchain!r}\nentry = {case.entry!r}\nargs = {case.bad.split()}\n"
        f"control_args = [{case.control!r}]\nexpect = 'crash'\npattern = {case.pattern!r}\n"
    )
    for side, more in (("repro", {"repro.toml": spec}), ("bare", case.files)):
        (folder / side).mkdir()
        for file, text in (more | {case.entry: case.program}).items():
            (folder / side / file).write_text(text)

    # A sandbox passes on no variable, and these would slow only the bare runs.
    env = {key: text for key, text in CLEAN_ENV.items() if not key.startswith(("NODE_", "PYTHON"))}
    env |= {"XDG_CACHE_HOME": str(folder / "cache"), "XDG_STATE_HOME": str(folder)}
    env |= foundry_variables(folder) if name == "foundry" else {}
    gated = [str(settings.binary), "gate", "repro", "--target", "target"]
    gated += ["--config", "target/config.toml"] if case.toolchain == "command" else []
    runs = BARE_RUNS.format(run=case.run, control=case.control, bad=case.bad)
    bare = ["sh", "-ec", f"exec 2>stderr; {case.build}; {runs}"]
    seconds_to_run(["sh", "-ec", case.prepare], folder / "bare", env)

    pairs = [
        (seconds_to_run(gated, folder, env), seconds_to_run(bare, folder / "bare", env))
        for _ in range(1 + settings.sizes.gate_rounds)
    ]
    # The first round has warmed the caches.
    ours, theirs = (1000 * statistics.median(side) for side in zip(*pairs[1:], strict=True))
    return Figure(name, "ms", ours, theirs, Target("at most", 1.5))


def gate(settings: Settings) -> list[Figure]:
    return [measure(settings, name, case) for name, case in CASES.items()]
