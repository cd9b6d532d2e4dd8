"""Runs a package's list of public calls against a copy of its source.

Each program in `runners/` prints `loaded` once the package is built and loaded, and then one line
for each call: `returned`, `refused` (an error that the package raises on purpose), `crashed`, or
`failed` (an error in the call's own code), followed by the value or the error.
"""

import re
import resource
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from processes import CLEAN_ENV, BenchError, Command

from .packages import Package

CALLS = Path(__file__).parent / "calls"
RUNNERS = Path(__file__).parent / "runners"
ENV = CLEAN_ENV | {"PYTHONHASHSEED": "0", "TZ": "UTC", "NODE_ENV": "production"}
# A limit on processor time, unlike one on elapsed time, gives the same changes on a busy machine.
CPU_LIMIT_S = 3
MEMORY_LIMIT = 1 << 30


class NoAnswer(Exception):
    """The package does not build or load, or the calls did not end."""


@dataclass(frozen=True)
class Outcome:
    kind: str
    detail: str


@dataclass(frozen=True)
class Run:
    outcomes: list[Outcome]
    # The numbers of the markers that were passed during the calls. See `places.py`.
    markers: set[int]


Witness = Callable[[], Run]


def parse(printed: str) -> Run:
    lines = printed.split("\n")[:-1]
    if "loaded" not in lines:
        raise NoAnswer(printed[-1000:])
    run = Run([], set())
    for line in lines[lines.index("loaded") + 1 :]:
        kind, _, detail = line.partition(" ")
        if kind == "ran":
            run.markers.add(int(detail))
        else:
            run.outcomes.append(Outcome(kind, detail))
    return run


def set_limits(limits_memory: bool) -> None:
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_LIMIT_S, CPU_LIMIT_S))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if limits_memory:
        resource.setrlimit(resource.RLIMIT_AS, (MEMORY_LIMIT, MEMORY_LIMIT))


def execute(command: Command, folder: Path, limits: Callable[[], None] | None = None) -> str:
    done = subprocess.run(
        command,
        cwd=folder,
        env=ENV,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        preexec_fn=limits,
        check=False,
    )
    if done.returncode != 0:
        raise NoAnswer(done.stderr[-1000:].decode(errors="replace"))
    return done.stdout.decode(errors="replace")


def run_python(calls: Path, copy: Path) -> Run:
    command: Command = [sys.executable, "-B", "-S", RUNNERS / "run_python.py", copy, calls]
    return parse(execute(command, copy, partial(set_limits, True)))


def run_node(calls: Path, copy: Path) -> Run:
    # Node reserves far more address space than it uses, so its own option limits its memory.
    command: Command = ["node", "--max-old-space-size=256", RUNNERS / "node.cjs", copy, calls]
    return parse(execute(command, copy, partial(set_limits, False)))


def run_rust(name: str, calls: Path, copy: Path) -> Run:
    """Without optimisation, debug assertions or overflow checks, it panics as a release does."""
    build = copy.parent
    lines = [line for line in calls.read_text().splitlines() if line]
    body = [line if line.startswith("use ") else f"call(|| {line});" for line in lines]
    (build / "calls.rs").write_text("\n".join(["{", *body, "}"]))
    (build / "main.rs").write_bytes((RUNNERS / "rust.rs").read_bytes())
    edition = re.search(r'^edition = "(\d+)"', (copy / "Cargo.toml").read_text(), re.MULTILINE)
    rustc = ["rustc", "-Awarnings", "-Cdebug-assertions=off", "-Coverflow-checks=off"]
    library = ["--crate-type=rlib", "--crate-name", name, str(copy / "src/lib.rs")]
    execute([*rustc, "--edition", edition[1] if edition else "2015", *library], build)
    execute([*rustc, "--edition=2021", f"--extern={name}=lib{name}.rlib", "main.rs"], build)
    return parse(execute([build / "main"], build, partial(set_limits, True)))


@contextmanager
def solidity_witness(calls: Path, copy: Path) -> Iterator[Witness]:
    """One process serves every run, since the compiler takes seconds to load."""
    command: Command = ["node", RUNNERS / "solidity.cjs", copy, calls]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, env=ENV, stdin=pipe, stdout=pipe, text=True) as process:

        def run() -> Run:
            assert process.stdin and process.stdout
            print(file=process.stdin, flush=True)
            printed = ""
            while (line := process.stdout.readline()) != "end\n":
                if not line:
                    raise BenchError("the Solidity runner stopped; its error is above")
                printed += line
            return parse(printed)

        yield run


@contextmanager
def start_witness(package: Package, copy: Path) -> Iterator[Witness]:
    """Each run reads the copy as it then is. Builds go in the copy's parent folder."""
    calls = CALLS / f"{package.name}.txt"
    if package.language == "solidity":
        with solidity_witness(calls.with_suffix(".sol"), copy) as witness:
            yield witness
    elif package.language == "rust":
        yield partial(run_rust, package.name, calls, copy)
    else:
        yield partial(run_python if package.language == "python" else run_node, calls, copy)
