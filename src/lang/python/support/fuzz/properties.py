"""Runs Hypothesis tests, the target's own or a suite's, until they reach no new code."""

import ast
import importlib
import inspect
import itertools
import sys
import time
import unittest
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

import hypothesis
from hypothesis import stateful
from hypothesis.control import current_build_context
from hypothesis.errors import HypothesisException, Unsatisfiable
from hypothesis.strategies import DataObject
from hypothesis.vendor.pretty import RepresentationPrinter

from . import blame, excerpt
from .channel import Channel
from .tests import TestFiles, complaint, property_tests
from .watch import Arc, Overrun, Waiting, Watch

EXAMPLES = 200
SEQUENCES = 50
PATIENCE_S = 5
SHRINKING_S = 10


class Stop(BaseException):
    """Ends the search. Hypothesis does not catch it, since it is not an `Exception`."""


def printed(value: object) -> str:
    printer = RepresentationPrinter(context=current_build_context())
    printer.pretty(value)
    return printer.getvalue()


class Draws:
    """Records the values that a test draws as it runs."""

    def __init__(self, data: DataObject) -> None:
        self.data = data
        self.drawn: list[str] = []

    def draw(self, strategy: Any, label: Any = None) -> Any:
        value = self.data.draw(strategy, label)
        self.drawn.append(printed(value))
        return value

    def __str__(self) -> str:
        return f"Draws({', '.join(self.drawn)})"


class Session(TestFiles):
    def __init__(self, channel: Channel) -> None:
        super().__init__(channel)
        self.watch = Watch(channel, forbids_effects=False)
        self.arcs: set[Arc] = set()
        self.executions = self.passes = 0
        self.is_growing = False

    def load(self, file: str) -> ModuleType:
        """Imports a test file as pytest does: from the nearest parent that is not a package."""
        path = Path(self.request["folder"], file)
        top = next(folder for folder in path.parents if not (folder / "__init__.py").exists())
        sys.path += [str(top), self.request["folder"], str(self.channel.project)]
        return importlib.import_module(".".join(path.relative_to(top).with_suffix("").parts))


class Test:
    def __init__(self, session: Session, module: ModuleType, name: str, until: float) -> None:
        self.session, self.module, self.name, self.until = session, module, name, until
        self.arcs: set[Arc] = set()
        self.executions = self.passes = 0
        self.harmless: list[str] = []
        # The smallest failure so far, and its calls.
        self.failure: tuple[BaseException, list[str]] | None = None
        owner, _, self.method = name.partition(".")
        self.owner = getattr(module, owner)
        self.is_machine = inspect.isclass(self.owner) and not self.method
        self.function: Any = getattr(self.owner, self.method) if self.method else self.owner
        if self.is_machine:
            settings = self.settings(self.owner.TestCase.settings)
            self.function = stateful.get_state_machine_test(self.owner, settings=settings)
        else:
            settings = self.settings(self.function._hypothesis_internal_use_settings)
            self.function._hypothesis_internal_use_settings = settings
        self.body: Callable[..., object] = self.function.hypothesis.inner_test
        self.function.hypothesis.inner_test = self.watched()

    def settings(self, own: hypothesis.settings) -> hypothesis.settings:
        return hypothesis.settings(
            own,
            max_examples=SEQUENCES if self.is_machine else EXAMPLES,
            database=None,
            deadline=None,
            derandomize=False,
            report_multiple_bugs=False,
            # Only at this level does a state machine write down every run's steps.
            verbosity=hypothesis.Verbosity.debug if self.is_machine else hypothesis.Verbosity.quiet,
            phases=[hypothesis.Phase.generate, hypothesis.Phase.shrink],
            suppress_health_check=list(hypothesis.HealthCheck),
        )

    def set_up(self) -> list[str]:
        hooks = [one for one in ("setUp", "setup_method") if hasattr(self.owner, one)]
        return [
            one for one in hooks if len(inspect.signature(getattr(self.owner, one)).parameters) == 1
        ]

    def calls(self, shown: dict[str, object]) -> list[str]:
        if self.is_machine:
            return list(current_build_context().data._stateful_repr_parts or [])
        given = ", ".join(f"{key}={value}" for key, value in shown.items())
        if not self.method:
            return [f"{self.name}({given})"]
        hooks = [f"case.{hook}()" for hook in self.set_up()]
        return [f"case = {self.owner.__name__}()", *hooks, f"case.{self.method}({given})"]

    def watched(self) -> Callable[..., None]:
        signature = inspect.signature(self.body)

        def run(*listed: object, **named: object) -> None:
            is_spent = self.executions == self.session.request["executions"] and not self.failure
            if is_spent or time.monotonic() > self.until:
                raise Stop
            bound = signature.bind(*listed, **named)
            given = bound.arguments
            shown: dict[str, object] = {}
            for key, value in given.items() if not self.is_machine else ():
                given[key] = Draws(value) if isinstance(value, DataObject) else value
                shown[key] = given[key] if isinstance(value, DataObject) else printed(value)
            shown.pop("self", None)
            self.executions += 1
            self.session.executions += 1
            try:
                with self.session.watch.over(PATIENCE_S):
                    self.body(*bound.args, **bound.kwargs)
            except (Overrun, Waiting, HypothesisException, unittest.SkipTest):
                raise
            except BaseException as error:
                self.failed(error, self.calls(shown))
                raise
            finally:
                self.arcs |= self.session.watch.arcs
            self.passes += 1
            self.harmless = self.calls(shown)

        run.__signature__ = signature  # type: ignore[attr-defined]
        run.__name__ = self.body.__name__
        return run

    def failed(self, error: BaseException, calls: list[str]) -> None:
        if not isinstance(error, Exception) and type(error).__name__ != "Failed":
            return
        session = self.session
        if session.request["excuses"] and session.is_in_target(error) and blame.is_raised(error):
            why = f"{type(error).__name__} is raised on purpose"
            session.channel.send("aside", {"what": self.name, "why": why})
            hypothesis.reject()
        if not self.failure:
            self.until = time.monotonic() + SHRINKING_S
            if session.request["only_verdict"]:
                self.until = 0
        if not self.failure or len(str(calls)) <= len(str(self.failure[1])):
            self.failure = (error, calls)

    def search(self) -> None:
        own = [self.owner()] if self.method else []
        for hook in self.set_up() if own else []:
            getattr(own[0], hook)()
        quiet_rounds = 0
        for seed in itertools.count(self.session.request["seed"]):
            before = len(self.arcs)
            try:
                with hypothesis.reporting.with_reporter(lambda _: None):
                    hypothesis.seed(seed)(self.function)(*own)
            except Stop:
                self.session.is_growing |= not self.failure and len(self.arcs) > before
                return
            quiet_rounds = quiet_rounds + 1 if len(self.arcs) == before else 0
            if quiet_rounds >= self.session.request["quiet_rounds"]:
                return

    def run(self, file: str) -> None:
        channel, why = self.session.channel, ""
        try:
            self.search()
            why = "there was no time to run it"
        except Unsatisfiable:
            why = "all of its examples were rejected"
        except (Overrun, Waiting):
            channel.send("unfinished", f"{self.name} was stopped: one example ran for too long")
        except BaseException as error:  # noqa: BLE001 (pytest's failures are no Exception)
            if not self.failure:
                channel.send("broken", f"{self.name}: {complaint(error)}")
        if why and not self.passes and not self.failure:
            channel.send("unfinished", f"{self.name}: {why}")
        self.session.arcs |= self.arcs
        self.session.passes += self.passes
        if self.failure:
            self.report(file, *self.failure)

    def report(self, file: str, error: BaseException, calls: list[str]) -> None:
        session, channel = self.session, self.session.channel
        place = blame.place_of(error, channel) if session.is_in_target(error) else None
        if place:
            failure = blame.describe(error, place, channel)
        elif isinstance(error, AssertionError) or type(error).__name__ == "Failed":
            name, message = type(error).__name__, blame.message_of(error)
            failure = {"kind": "falsified", "name": name, "message": message}
        else:
            return channel.send("broken", f"{self.name}: {complaint(error)}")
        control = self.harmless
        if self.is_machine:
            checks = [
                f"state.{one.function.__name__}()" for one in self.owner.setup_state().invariants
            ]
            steps = [
                at for at, line in enumerate(calls) if line not in [*checks, "state.teardown()"]
            ]
            control = calls[: steps[-1]] if len(steps) > 1 else []
        found = {"file": file, "test": self.name, "failure": failure, "calls": calls}
        try:
            source = excerpt.program(self.module, self.name, calls, control or ["pass"])
        except SyntaxError:
            why = f"{self.name} fails on values that cannot be written as code: {calls[-1]}"
            return channel.send("unfinished", why)
        return channel.send("falsified", {**found, **excerpt.reproducer(source, session.helpers())})


def serve(channel: Channel) -> None:
    session, request = Session(channel), channel.request
    until = time.monotonic() + request["seconds"]
    tests = []
    for file in request["files"]:
        try:
            module = session.load(file)
            listed = property_tests(ast.parse(Path(request["folder"], file).read_bytes()))
            tests += [(file, module, name) for name, _ in listed if request["test"] in (None, name)]
        except BaseException as error:  # noqa: BLE001 (a module may skip itself, or exit)
            channel.send("broken", f"{file}: {complaint(error)}")
    for done, (file, module, name) in enumerate(tests):
        share = (until - time.monotonic()) / (len(tests) - done)
        try:
            test = Test(session, module, name, time.monotonic() + share)
        except Exception as error:  # noqa: BLE001 (another decorator may hide the test)
            channel.send("broken", f"{name}: {complaint(error)}")
            continue
        test.run(file)
        counts = {"executions": session.executions, "passes": session.passes}
        lines = session.watch.lines(session.arcs)
        progress = {"lines": lines, "edges": len(session.arcs), "growing": session.is_growing}
        channel.send("progress", {**counts, **progress})
        if test.failure and request["only_verdict"]:
            return
