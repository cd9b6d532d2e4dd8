"""Searches in rounds of generated cases and then mutated ones, until no new code is reached."""

import itertools
import json
import time

from .cases import MODEST_SIZE, Case, label, large_numbers
from .channel import Channel, Json
from .mutate import Mutator, copied, stretched
from .replay import SIZE, WAITS, Outcome, Runner, cause
from .watch import Arc

FRESH_CASES = 100
CHANGED_CASES = 1000
MOST_STRETCHED = 100


class Stop(BaseException):
    """Ends the search. Hypothesis does not catch it, since it is not an `Exception`."""


class Search:
    most_slow_cases = 8

    def __init__(self, channel: Channel) -> None:
        self.channel, self.request = channel, channel.request
        self.until = time.monotonic() + self.request["seconds"]
        self.runner = Runner(channel)
        self.mutator = Mutator(self.request)
        self.corpus: list[Case] = []
        self.arcs: set[Arc] = set()
        self.returned: set[str] = set()
        self.refusals: set[tuple[str, str]] = set()
        self.shortest: dict[str, int] = {}
        self.executions = self.passes = self.slow_cases = self.quiet_rounds = 0
        self.large_sizes = 2 if self.request["modest"] else 0

    def attempt(self, case: Case) -> Outcome:
        is_spent = time.monotonic() > self.until or self.executions == self.request["executions"]
        if is_spent or self.slow_cases >= self.most_slow_cases:
            raise Stop
        if self.large_sizes >= 2 and large_numbers(case):
            case = copied(case)
            for number in large_numbers(case):
                number["of"] = str(len(number["of"]) % MODEST_SIZE)
        outcome = self.runner.run(case)
        self.executions += 1
        self.passes += not outcome.failure and not outcome.refusals
        for what, why in outcome.refusals:
            self.large_sizes += why == SIZE
            self.slow_cases += why == WAITS
            if why and (what, why) not in self.refusals:
                self.refusals.add((what, why))
                self.channel.send("aside", {"what": what, "why": why})
        is_new = not outcome.arcs <= self.arcs
        self.arcs |= outcome.arcs
        for calls, failure in outcome.passed_over:
            self.suspect(calls, failure)
        if outcome.failure:
            self.slow_cases += outcome.failure["kind"] in ("hang", "memory")
            self.suspect(outcome.case, outcome.failure)
            return outcome
        for end, call in enumerate(outcome.case, 1):
            if label(call) not in self.returned and not any(not one for one, _ in outcome.refusals):
                self.returned.add(label(call))
                self.channel.send("harmless", outcome.case[:end])
                is_new = True
        if is_new and not outcome.is_slow():
            self.quiet_rounds = 0
            self.corpus.append(case)
            self.channel.send("kept", case)
        return outcome

    def suspect(self, case: Case, failure: Json) -> None:
        key, size = str((cause(failure), label(case[-1]))), len(json.dumps(case))
        if size < self.shortest.get(key, size + 1):
            self.shortest[key] = size
            self.channel.send("suspect", {"case": case, "failure": failure})

    def attempt_fresh(self, case: Case) -> None:
        self.mutator.learn(case)
        self.attempt(case)

    def run(self) -> None:
        # This is imported late because Hypothesis is slow to load, and `focus.py` does not need it.
        from .generate import Strategies, draw

        plan = self.request["plan"]
        signatures = plan["first"] + plan["then"]
        self.runner.load(signatures)
        files = {self.channel.root + (one["file"] or "") for one in signatures}
        strategy = Strategies(self.request, files).case(plan)
        # Rounds are smaller for the state oracle, since forking for each case is slow.
        changes = FRESH_CASES if self.request["oracle"]["kind"] == "state" else CHANGED_CASES
        for case in self.request["corpus"]:
            self.attempt(case)
        for seed in itertools.count(self.request["seed"]):
            self.quiet_rounds += 1
            draw(strategy, seed, FRESH_CASES, self.attempt_fresh)
            for _ in range(changes if self.corpus else 0):
                self.attempt(self.mutator.change(self.mutator.random.choice(self.corpus)))
            self.report()
            if self.quiet_rounds >= self.request["quiet_rounds"]:
                break
        self.stretch(self.corpus[:])

    def stretch(self, cases: list[Case]) -> None:
        if self.request["oracle"]["kind"] == "none":
            self.slow_cases = max(self.slow_cases, self.most_slow_cases - 3)
            for case in itertools.islice(stretched(cases), MOST_STRETCHED):
                self.corpus.clear()
                self.attempt(case)

    def report(self, is_growing: bool = False) -> None:
        counts = {"executions": self.executions, "passes": self.passes, "edges": len(self.arcs)}
        lines = self.runner.watch.lines(self.arcs)
        self.channel.send("progress", {**counts, "lines": lines, "growing": is_growing})


def serve(channel: Channel) -> None:
    search = Search(channel)
    try:
        search.run()
        search.report()
    except Stop:
        is_done = search.quiet_rounds >= channel.request["quiet_rounds"] or not search.corpus
        is_stuck = search.slow_cases >= search.most_slow_cases
        if is_stuck and not is_done:
            channel.send("unfinished", "the search was cut short, as many calls did not return")
        search.report(is_growing=not is_stuck and search.quiet_rounds <= 1)
