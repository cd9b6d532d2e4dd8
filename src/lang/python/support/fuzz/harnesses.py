"""Runs one of the project's Atheris harnesses, and writes up the input on which it fails.

libFuzzer ends its process, so the search runs in a child. This process then replays what the child
saved, to see the lines that it reached and how it failed.
"""

import ast
import ctypes
import importlib
import os
import re
import runpy
import signal
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from . import blame, excerpt, libfuzzer
from .channel import Channel, Json
from .tests import TestFiles, complaint, is_call_of, is_name_of
from .watch import Arc, Overrun, Waiting, Watch

PATIENCE_S = 5
MOST_REPLAYED = 500
INSTRUMENTS = r"instrument_\w+|enabled_hooks\.add"
REPLAY = """def replay(test):
    if "control" not in sys.argv:
        test({failing!r})
"""
CONTROL = """    else:
        test({harmless!r})
"""


class Ready(BaseException):
    """The harness has called `atheris.Fuzz`."""


class Plain(ast.NodeTransformer):
    """Removes the instrumentation from a harness, and has it replay one input instead of fuzzing."""

    def visit_With(self, node: ast.With) -> Any:
        self.generic_visit(node)
        node.items = [one for one in node.items if not is_call_of(one.context_expr, INSTRUMENTS)]
        return node if node.items else node.body

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        marks = node.decorator_list
        node.decorator_list = [one for one in marks if not is_name_of(one, INSTRUMENTS)]
        return self.generic_visit(node)

    def visit_Expr(self, node: ast.Expr) -> ast.AST:
        is_spare = is_call_of(node.value, f"Fuzz|{INSTRUMENTS}")
        return ast.Pass() if is_spare else self.generic_visit(node)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        if is_call_of(node, "instrument_func") and node.args:
            return node.args[0]
        if not is_call_of(node, "Setup"):
            return node
        named = [one.value for one in node.keywords if one.arg == "test_one_input"]
        return ast.Call(ast.Name("replay"), node.args[1:2] or named, [])


def program(path: Path, failing: bytes, harmless: bytes | None) -> str:
    tree = Plain().visit(ast.parse(path.read_bytes()))
    body = [ast.unparse(ast.fix_missing_locations(one)) for one in tree.body]
    if "atheris" not in excerpt.used(tree):
        body = [one for one in body if one != "import atheris"]
    replay = REPLAY if harmless is None else REPLAY + CONTROL
    first = [one for one in body if one.startswith("from __future__")]
    rest = [one for one in body if one not in (*first, "import sys", "pass")]
    added = ["import sys\n\n", replay.format(failing=failing, harmless=harmless)]
    return "\n".join([*first, *added, *rest]) + "\n"


class Harness(TestFiles):
    def __init__(self, channel: Channel, file: str) -> None:
        super().__init__(channel)
        self.file, self.path = file, Path(channel.root, file)
        self.folder = Path(tempfile.mkdtemp())
        self.arcs: set[Arc] = set()
        self.test: Callable[[bytes], object]
        self.fuzz: Callable[[list[str]], None]

    def load(self) -> None:
        """Runs the harness as a script, up to the point where it would start to fuzz."""
        atheris: Any = importlib.import_module("atheris")
        set_up, start = atheris.Setup, atheris.Fuzz

        def keep(argv: list[str], test_one_input: Any, *rest: object, **options: object) -> object:
            def fuzz(flags: list[str]) -> None:
                set_up([self.file, *flags], test_one_input, *rest, **options)
                start()

            self.test, self.fuzz = test_one_input, fuzz
            return argv

        def stop() -> None:
            raise Ready

        atheris.Setup, atheris.Fuzz = keep, stop
        sys.path += [str(self.path.parent), str(self.channel.project)]
        os.chdir(self.folder)
        try:
            runpy.run_path(str(self.path), run_name="__main__")
        except Ready:
            return
        raise RuntimeError("it ends without calling atheris.Fuzz")

    def flags(self) -> list[str]:
        request, stem = self.request, self.path.stem
        (self.folder / "corpus").mkdir()
        names = (f"{stem}_seed_corpus", f"{stem}_corpus", f"corpus/{stem}", f"corpora/{stem}")
        seeds = [one for name in names if (one := self.path.parent / name).is_dir()]
        words = self.path.with_suffix(".dict")
        return [
            *map(str, [self.folder / "corpus", *seeds]),
            *([f"-dict={words}"] if words.is_file() else []),
            *libfuzzer.budget(request),
            f"-timeout={PATIENCE_S}",
            f"-artifact_prefix={self.folder}/failed-",
            "-print_final_stats=1",
        ]

    def search(self) -> str:
        """Returns what libFuzzer printed."""
        flags, log = self.flags(), self.folder / "log"
        if (child := os.fork()) == 0:
            try:
                os.dup2(os.open(log, os.O_WRONLY | os.O_CREAT), 2)
                self.fuzz(flags)
            finally:
                # libFuzzer saves the failing input from one of C's exit handlers.
                ctypes.CDLL(None).exit(1)
        os.waitpid(child, 0)
        return log.read_text(errors="replace")

    def replay(self, watch: Watch, data: bytes) -> BaseException | None:
        try:
            with watch.over(PATIENCE_S):
                self.test(data)
        except BaseException as error:  # noqa: BLE001 (any failure is to be judged)
            return error
        finally:
            self.arcs |= watch.arcs
        return None

    def signal_of(self, data: bytes) -> int:
        """The signal that ends a process on this input, or 0."""
        if (child := os.fork()) == 0:
            self.replay(Watch(self.channel, forbids_effects=False), data)
            os._exit(0)
        status = os.waitpid(child, 0)[1]
        return os.WTERMSIG(status) if os.WIFSIGNALED(status) else 0

    def failure_of(self, watch: Watch, data: bytes) -> Json | None:
        if number := self.signal_of(data):
            name = signal.Signals(number).name
            return {"kind": "hang"} if name == "SIGVTALRM" else {"kind": "signal", "name": name}
        error = self.replay(watch, data)
        if error is None:
            return None
        if isinstance(error, (Overrun, Waiting, MemoryError)):
            return {"kind": "memory" if isinstance(error, MemoryError) else "hang"}
        if blame.is_own_recursion(error, self.channel):
            return {"kind": "overflow", "name": type(error).__name__}
        if self.is_in_target(error) and (place := blame.place_of(error, self.channel)):
            return blame.describe(error, place, self.channel)
        kind = "falsified" if blame.is_raised(error) else "exception"
        return {"kind": kind, "name": type(error).__name__, "message": blame.message_of(error)}

    def run(self) -> None:
        log = self.search()
        counts = re.findall(r"number_of_executed_units: *(\d+)", log) or re.findall(r"#(\d+)", log)
        executions, news = int([0, *counts][-1]), re.findall(r"#(\d+)\s+NEW", log)
        watch, harmless = Watch(self.channel, forbids_effects=False), None
        saved = sorted((one.read_bytes() for one in self.folder.glob("corpus/*")), key=len)
        failed = [one for one in self.folder.glob("failed-*") if "slow-unit" not in one.name]
        failing = failed[0].read_bytes() if failed else None
        # libFuzzer saves no input if the harness has no instrumentation, but it starts with these.
        for data in [*saved[-MOST_REPLAYED:], *[b"", b"\n"][: max(0, executions - len(failed))]]:
            if data != failing and not self.replay(watch, data) and harmless is None:
                harmless = data
        if failing is not None:
            self.report(self.failure_of(watch, failing), failing, harmless)
        elif "DONE" not in log:
            self.channel.send("broken", f"{self.file}: {log[-300:]}")
        progress = {
            "executions": executions,
            "passes": executions - len(failed),
            "edges": len(self.arcs),
            "lines": watch.lines(self.arcs),
            "growing": not failed and 2 * int([0, *news][-1]) > executions,
        }
        self.channel.send("progress", progress)

    def report(self, failure: Json | None, failing: bytes, harmless: bytes | None) -> None:
        if not failure:
            why = f"{self.file} failed on an input that passes when it is run alone"
            return self.channel.send("unfinished", why)
        test = getattr(self.test, "__name__", "the harness")
        found = {"file": self.file, "test": test, "failure": failure}
        files = excerpt.reproducer(program(self.path, failing, harmless), self.helpers())
        return self.channel.send("falsified", {**found, "calls": [f"{test}({failing!r})"], **files})


def serve(channel: Channel) -> None:
    harness = Harness(channel, channel.request["files"][0])
    try:
        harness.load()
    except BaseException as error:  # noqa: BLE001 (a harness may even exit)
        return channel.send("broken", f"{harness.file}: {complaint(error)}")
    return harness.run()
