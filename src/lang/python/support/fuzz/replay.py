"""Runs a case, and says how it ended."""

import copy
import itertools
import os
import pickle
import signal
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from . import blame
from .cases import Case, build, find, label, large_numbers, perform
from .channel import Channel, Json
from .watch import Arc, Effect, Overrun, Waiting, Watch

MOST_ITEMS = 100
IDS = 8
SHORTEST_ID = 16
SIZE = "the time or memory is what the caller asks for, so large numbers were left out"
WAITS = "it waits"


@dataclass
class Outcome:
    # The calls that were made, without any that were refused and passed over.
    case: Case = field(default_factory=list)
    # For each call, `drain` if it gave an iterator.
    uses: list[str] = field(default_factory=list)
    failure: Json | None = None
    # The label of each call that was refused, and the reason.
    refusals: list[tuple[str, str]] = field(default_factory=list)
    # Whether the target itself refused the last of those, on purpose.
    is_deliberate: bool = False
    # Each exception that the case continued past, with the calls that led to it.
    passed_over: list[tuple[Case, Json]] = field(default_factory=list)
    arcs: set[Arc] = field(default_factory=set)

    def is_slow(self) -> bool:
        is_costly = self.failure and self.failure["kind"] in ("hang", "memory")
        return bool(is_costly) or any(why in (SIZE, WAITS) for _, why in self.refusals)


class Runner:
    def __init__(self, channel: Channel) -> None:
        self.channel = channel
        self.watch = Watch(channel, forbids_effects=True)
        self.oracle: Json = channel.request["oracle"]
        self.patience: float = channel.request["patience"]
        self.traces: bool = channel.request["traces"]
        # Under `--diff` the comparison with the base revision decides, so an excused exception is a
        # failure too.
        self.compares: bool = channel.request["compares"]
        self.goes_on = False
        self.stops_at_refusal = channel.request["mode"] == "replay"

    def load(self, calls: Case) -> None:
        """Imports the modules first, so that this does not count against the first call's time."""
        for name in {call["name"]["module"] for call in calls} - {""}:
            find({"module": name, "path": []})

    def run(self, case: Case) -> Outcome:
        self.channel.announce(case)
        outcome = self.run_apart(case) if self.oracle["kind"] == "state" else self.run_here(case)
        is_costly = outcome.failure and outcome.failure["kind"] in ("hang", "memory", "overflow")
        if is_costly and self.is_asked_for(outcome.case):
            outcome.refusals.append((label(outcome.case.pop()), SIZE))
            outcome.failure = None
        return outcome

    def is_asked_for(self, case: Case) -> bool:
        """Whether the failure is just the cost of a large number that the caller passed.

        It is not if the case also fails with small numbers, or fails only with infinity.
        """

        def fails_with(change: Callable[[str], str]) -> bool:
            changed = copy.deepcopy(case)
            for one in large_numbers(changed):
                one["of"] = change(one["of"])
            return bool(self.run_here(changed).failure)

        large = large_numbers(case)
        if not large or fails_with(lambda _: "2"):
            return False
        is_finite = any("inf" not in one["of"] for one in large)
        return is_finite or fails_with(lambda number: number.replace("inf", "1e18"))

    def run_apart(self, case: Case) -> Outcome:
        """Runs the case in a forked child, so that each case starts from the same module state."""
        reader, writer = os.pipe()
        if (child := os.fork()) == 0:
            try:
                with open(writer, "wb") as pipe:
                    pickle.dump(self.run_here(case), pipe)
            finally:
                os._exit(0)
        os.close(writer)
        with open(reader, "rb") as answer:
            written = answer.read()
        status = os.waitpid(child, 0)[1]
        if os.WIFSIGNALED(status):
            signal.raise_signal(os.WTERMSIG(status))
        outcome: Outcome = pickle.loads(written)
        return outcome

    def run_here(self, case: Case) -> Outcome:
        outcome = Outcome()
        subject = result = None
        for call in case:
            outcome.case.append(call)
            outcome.uses.append("plain")
            try:
                with self.watch.over(self.patience, self.traces):
                    result = perform(call, subject)
                    is_subject = call is case[0] and not case[-1]["name"]["module"]
                    subject = result if is_subject else subject
                    if isinstance(result, Iterator) and not is_subject:
                        outcome.uses[-1] = "drain"
                        list(itertools.islice(result, MOST_ITEMS))
            except BaseException as error:  # noqa: BLE001 (any failure is to be judged)
                self.judge(error, outcome)
            outcome.arcs |= self.watch.arcs
            is_over = outcome.refusals and (self.stops_at_refusal or outcome.is_slow())
            if outcome.failure or is_over or not outcome.case:
                return outcome
        if self.oracle["kind"] != "none":
            self.consult_oracle(outcome, result)
        return outcome

    def judge(self, error: BaseException, outcome: Outcome) -> None:
        place = blame.place_of(error, self.channel)
        failure: Json = {}
        if isinstance(error, Waiting):
            why = WAITS
        elif isinstance(error, Effect):
            why = "it writes files, starts programs or uses the network, which was stopped"
        elif isinstance(error, (Overrun, MemoryError)):
            kind = "hang" if isinstance(error, Overrun) else "memory"
            outcome.failure = {"kind": kind, "function": label(outcome.case[-1])}
            return
        elif place is None:
            why = f"{type(error).__name__} is raised outside the target's Python code"
            # The change may have removed the method that is called on a result.
            if self.compares and isinstance(error, AttributeError):
                failure = {"name": "AttributeError", "message": blame.message_of(error)}
                failure |= {"kind": "exception", "function": label(outcome.case[-1]), "excuse": why}
        elif blame.is_own_recursion(error, self.channel):
            outcome.failure = {"kind": "overflow", "function": label(outcome.case[-1])}
            outcome.failure["name"] = "RecursionError"
            return
        elif blame.is_deliberate(error, place):
            why, outcome.is_deliberate = blame.REFUSES, True
        elif not (why := blame.excuse(error, place, outcome.case) or "") or self.compares:
            failure = blame.describe("exception", error, place, self.channel)
            failure["excuse"] = why or None
        if failure:
            if not self.goes_on:
                outcome.failure = failure
                return
            outcome.passed_over.append((outcome.case[:], failure))
            why = ""
        outcome.uses.pop()
        outcome.refusals.append((label(outcome.case.pop()), why))

    def consult_oracle(self, outcome: Outcome, result: Any) -> None:
        check = self.round_trip if self.oracle["kind"] == "round_trip" else self.distinct
        try:
            with self.watch.over(self.patience, self.traces):
                check(outcome, result)
        except BaseException as error:  # noqa: BLE001 (each function has a search of its own)
            outcome.refusals.append(("", f"the check ended in {type(error).__name__}"))
        outcome.arcs |= self.watch.arcs

    def round_trip(self, outcome: Outcome, encoded: Any) -> None:
        call = outcome.case[0]
        value = build(call["arguments"][0]["value"])
        if not encoded or not isinstance(encoded, (str, bytes, bytearray)):
            return outcome.refusals.append(("", "it gives no text or bytes to decode"))
        failure = {"kind": "round_trip", "function": label(call)}
        try:
            decoded = find(self.oracle["of"])(encoded)
        except Exception:  # noqa: BLE001 (whatever it is, the encoder's output is refused)
            outcome.failure = failure
            return None
        if decoded == value:
            return None
        if type(decoded) is not type(value):
            outcome.refusals.append(("", "the value comes back as another type"))
        elif encoded != value and find(call["name"])(decoded) == encoded:
            outcome.refusals.append(("", "the value comes back in a form that encodes the same"))
        else:
            outcome.failure = failure
        return None

    def distinct(self, outcome: Outcome, _result: Any) -> None:
        for name in self.oracle["of"]:
            ids = [find(name)() for _ in range(IDS)]
            if not all(isinstance(one, str) and len(one) >= SHORTEST_ID for one in ids):
                outcome.refusals.append(("", "it gives no ids"))
            elif len(set(ids)) < IDS:
                outcome.failure = {"kind": "repeats", "function": label({"name": name})}


def serve(channel: Channel) -> None:
    """Replays the requested cases, up to the first that fails in the same way as `wanted`."""
    runner, wanted = Runner(channel), channel.request["wanted"]
    for case in channel.request["cases"]:
        runner.load(case)
        outcome = runner.run(case)
        answer = {"failure": outcome.failure, "uses": outcome.uses, "reach": len(outcome.arcs)}
        refusal = {"refused": bool(outcome.refusals), "deliberate": outcome.is_deliberate}
        channel.send("replayed", {**answer, **refusal})
        if wanted and not outcome.refusals and cause(outcome.failure) == cause(wanted):
            return


def cause(failure: Json | None) -> list[object]:
    return [
        (failure or {}).get(key) or None for key in ("kind", "name", "file", "function", "text")
    ]
