"""Runs batches of cases, and says how each call ended. `runner.rs` defines the formats."""

import functools
import itertools
import json
import os
import pickle
import signal
import sys
import time
from collections.abc import Iterator
from types import CoroutineType
from typing import Any

from . import answers, blame, files, oracles
from .cases import Case, find, perform
from .channel import Channel, Json
from .patterns import Patterns
from .watch import Arc, Effect, Overrun, Waiting, Watch

MOST_ITEMS = 100
# A batch ends early after this long, so that stakeout can decide whether to go on.
LONGEST_BATCH_S = 0.09
UNLOADED: Json = {"steps": [{"stopped": "its module cannot be loaded"}]}


class Runner:
    def __init__(self, channel: Channel) -> None:
        self.channel, self.request = channel, channel.request
        self.watch = Watch(channel, forbids_effects=True)
        self.watch.profiled, self.near = self.places("edited"), self.places("near")
        self.traces: bool = self.request["traced"] in ("each", "new")
        self.reached: set[Arc] = set()
        self.paths: set[frozenset[Arc]] = {frozenset()}
        self.timeout = 0.0
        # What the last call returned or raised.
        self.outcome: object = None

    def places(self, name: str) -> set[tuple[str, int]]:
        listed = self.request["focus"][name].items()
        return {(self.channel.root + file, line) for file, lines in listed for line in lines}

    def run_apart(self, case: Case) -> tuple[Json, set[Arc]]:
        """Runs the case in a forked child, so that each case starts from the same module state."""
        reader, writer = os.pipe()
        if (child := os.fork()) == 0:
            try:
                with open(writer, "wb") as pipe:
                    pickle.dump(self.run(case), pipe)
            finally:
                os._exit(0)
        os.close(writer)
        with open(reader, "rb") as answer:
            written = answer.read()
        status = os.waitpid(child, 0)[1]
        if os.WIFSIGNALED(status):
            signal.raise_signal(os.WTERMSIG(status))
        result: tuple[Json, set[Arc]] = pickle.loads(written)
        return result

    def run(self, case: Case) -> tuple[Json, set[Arc]]:
        steps: list[Json | str] = []
        arcs: set[Arc] = set()
        subject = result = None
        for call in case:
            used, is_subject = "plain", not steps and not case[-1]["name"]["module"]
            try:
                with self.watch.over(self.timeout, self.traces):
                    result = perform(call, subject)
                    if isinstance(result, CoroutineType):
                        used = "await"
                        result = self.finish(result)
                    subject = result if is_subject else subject
                    if used == "plain" and isinstance(result, Iterator) and not is_subject:
                        used = "drain"
                        list(itertools.islice(result, MOST_ITEMS))
                steps.append({"returned": used})
                self.outcome = result
            except BaseException as error:  # noqa: BLE001 (any failure is to be judged)
                steps.append(self.step_of(error, used))
                self.outcome = self.request["traced"] == "answer" and error
                if len(steps) == 1 or isinstance(error, (Overrun, MemoryError, Waiting)):
                    return {"steps": steps}, arcs | self.watch.arcs
            arcs |= self.watch.arcs
        if self.request["oracle"]["kind"] == "none":
            return {"steps": steps}, arcs
        try:
            with self.watch.over(self.timeout, self.traces):
                check = oracles.check(self.request["oracle"], case, result)
        except BaseException as error:  # noqa: BLE001 (each function has a search of its own)
            check = {"stopped": f"the check ended in {type(error).__name__}"}
        return {"steps": steps, "check": check}, arcs | self.watch.arcs

    def finish(self, coroutine: Any) -> Any:
        # Making the loop opens sockets, which the target may not do.
        self.watch.is_on = False
        loop = event_loop()
        self.watch.is_on = True
        return loop.run_until_complete(coroutine)

    def observe(self, case: Case) -> tuple[Json, set[Arc]]:
        """Runs a case, and adds what the request asks for and whether the canary was reached."""
        patterns = Patterns() if self.request["traced"] == "patterns" else None
        if patterns:
            sys.setprofile(patterns.note)
        started = time.process_time()
        execution, arcs = (
            self.run_apart if self.request["oracle"]["kind"] == "state" else self.run
        )(case)
        if self.request["traced"] == "time":
            execution["seconds"] = time.process_time() - started
        elif patterns:
            sys.setprofile(None)
            execution |= patterns.report()
        elif self.request["traced"] == "answer":
            execution |= self.answer()
        if files.has_escaped():
            files.set_canary()
            if all("returned" in step for step in execution["steps"]):
                execution["check"] = {"failed": {"kind": "escape"}}
        return execution, arcs

    def answer(self) -> Json:
        if isinstance(self.outcome, BaseException):
            return {"error": f"{type(self.outcome).__name__}: {blame.message_of(self.outcome)}"}
        try:
            with self.watch.over(self.timeout, traces=False):
                return {"answer": json.dumps(answers.plain(self.outcome), ensure_ascii=False)}
        except BaseException:  # noqa: BLE001 (reading a result runs the target's code)
            return {}

    def step_of(self, error: BaseException, used: str) -> Json | str:
        place, name = blame.place_of(error, self.channel), type(error).__name__
        is_compiled = self.channel.layout["is_compiled"]
        failure: Json
        if isinstance(error, Waiting):
            return "waited"
        if isinstance(error, Effect):
            why = "it writes files, starts programs or uses the network, which was stopped"
            return {"stopped": why}
        if isinstance(error, (Overrun, MemoryError)):
            failure = {"kind": "hang" if isinstance(error, Overrun) else "memory"}
        elif place is None and is_compiled and blame.is_breakdown(error):
            failure = {"name": name, "message": blame.message_of(error)}
        elif place is None and is_compiled and not isinstance(error, AttributeError):
            return "refused"
        elif place is None:
            why = f"{name} is raised outside the target's Python code"
            # A change may have removed the method that is called on a result.
            if not isinstance(error, AttributeError):
                return {"stopped": why}
            failure = {"name": name, "message": blame.message_of(error), "excuse": why}
        elif blame.is_own_recursion(error, self.channel):
            failure = {"kind": "overflow", "name": name}
        elif blame.is_deliberate(error, place):
            return "refused"
        else:
            failure = blame.describe(error, place, self.channel) | blame.classify(error, place)
        return {"failed": {**failure, "used": used}}

    def cover(self, index: int, arcs: set[Arc]) -> None:
        path = frozenset(arc for arc in arcs if (arc[0], arc[2]) in self.near)
        is_new, is_near = not arcs <= self.reached, path not in self.paths
        if is_new or is_near or self.request["traced"] == "each":
            self.reached |= arcs
            self.paths.add(path)
            is_hit = is_near and any((file, line) in self.watch.profiled for file, _, line in path)
            coverage = {"points": len(arcs), "is_new": is_new, "is_near": is_near, "is_hit": is_hit}
            self.channel.send("covered", [index, coverage])


@functools.cache
def event_loop() -> Any:
    import asyncio

    return asyncio.new_event_loop()


def loads(case: Case) -> bool:
    """Imports a case's modules beforehand, so that this does not count against a call's time."""
    try:
        for name in {call["name"]["module"] for call in case} - {""}:
            find({"module": name, "path": []})
    except BaseException:  # noqa: BLE001 (a module may even exit)
        return False
    return True


def cpu_time() -> float:
    return sum(os.times()[:4])


def serve(channel: Channel) -> None:
    runner = Runner(channel)
    while batch := channel.receive():
        loaded = [loads(case) for case in batch["cases"]]
        runner.timeout = batch["timeout"]
        until, cpu, known = time.monotonic() + LONGEST_BATCH_S, cpu_time(), len(runner.reached)
        for index, case in enumerate(batch["cases"]):
            execution, arcs = runner.observe(case) if loaded[index] else (UNLOADED, set())
            channel.send("ran", execution)
            runner.cover(index, arcs)
            if time.monotonic() > until:
                break
        edges = len(runner.reached)
        lines = runner.watch.lines(runner.reached) if edges > known else None
        channel.send("done", {"cpu_seconds": cpu_time() - cpu, "edges": edges, "lines": lines})
