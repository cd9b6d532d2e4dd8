"""Fuzzes a change: runs the given cases, and mutates those that get nearest to its lines."""

import contextlib
import itertools
import os
import re
from collections import Counter

from .cases import Case, label
from .channel import Channel, Json
from .replay import Outcome, cause
from .search import Search, Stop

FRESH_CASES = 150
CHANGED_CASES = 450
# How many rounds without new coverage end a search that has: not entered a changed definition,
# entered one, or run a changed line.
QUIET_ROUNDS = (3, 60, 25)
MOST_NEAR_CASES = 400
# After this many failures at one place, only a shrinking random sample of them is reported.
FAILURES_AT_A_PLACE = 20
# The first few failures with each wording are always reported, for this many wordings.
FAILURES_WITH_A_WORDING, MOST_WORDINGS = 3, 100
# The parts of an error's message that vary with the input.
VARYING = re.compile(r"'[^']*'|\d+")


def cpu_time() -> float:
    return sum(os.times()[:4])


class FocusedSearch(Search):
    # The limit is high because the search must continue past a hang that predates the change.
    most_slow_cases = 24

    def __init__(self, channel: Channel) -> None:
        super().__init__(channel)
        self.focus: Json = self.request["focus"]
        self.edited, self.near = self.places("edited"), self.places("near")
        self.runner.watch.profiled = self.edited
        self.runner.goes_on = True
        self.paths: set[int] = set()
        # One case for each path through the changed definitions, and those that run a changed line.
        self.near_cases: list[Case] = []
        self.hits: list[Case] = []
        self.failures: Counter[str] = Counter()
        self.failed_paths: set[tuple[str, int]] = set()
        self.wordings: Counter[tuple[str, str]] = Counter()
        self.pending: list[tuple[Case, Json]] = []
        self.budget = float("inf")

    def places(self, name: str) -> set[tuple[str, int]]:
        listed = self.focus[name].items()
        return {(self.channel.root + file, line) for file, lines in listed for line in lines}

    def suspect(self, case: Case, failure: Json) -> None:
        self.pending.append((case, failure))

    def attempt(self, case: Case) -> Outcome:
        if cpu_time() > self.budget:
            raise Stop
        known = len(self.arcs)
        outcome = super().attempt(case)
        near = frozenset(arc for arc in outcome.arcs if (arc[0], arc[2]) in self.near)
        path = hash(near)
        if near and path not in self.paths and not outcome.is_slow():
            self.paths.add(path)
            is_hit = any((file, line) in self.edited for file, _, line in near)
            for cases in [self.near_cases, self.hits][: 1 + is_hit]:
                if len(cases) < MOST_NEAR_CASES or len(self.arcs) > known:
                    cases.append(case)
        while self.pending:
            self.sample(*self.pending.pop(), path)
        return outcome

    def sample(self, case: Case, failure: Json, path: int) -> None:
        """Reports a sample of the failures at one place.

        Many are reported, since an old bug may fail at the same place as a new one.
        """
        place = str((cause(failure), label(case[-1])))
        self.failures[place] += 1
        # A path that has not failed here before is likelier to be another bug.
        share = FAILURES_AT_A_PLACE * (1 if (place, path) in self.failed_paths else 5)
        self.failed_paths.add((place, path))
        # One line can fail in several ways, and the common ones must not crowd out a rare one.
        wording = (place, VARYING.sub("", failure.get("message", "")))
        if wording in self.wordings or len(self.wordings) < MOST_WORDINGS:
            self.wordings[wording] += 1
        is_rare = 0 < self.wordings[wording] <= FAILURES_WITH_A_WORDING
        if self.mutator.random.randrange(self.failures[place]) < share or is_rare:
            self.channel.send("suspect", {"case": case, "failure": failure})

    def run(self) -> None:
        plan, random = self.request["plan"], self.mutator.random
        self.runner.load(plan["first"] + plan["then"])
        self.budget = cpu_time() + self.focus["cpu_seconds"]
        for case in self.focus["cases"]:
            self.mutator.learn(case)
        for case in self.request["corpus"]:
            self.attempt_fresh(case)
        fresh = iter(self.focus["cases"])
        while self.quiet_rounds < QUIET_ROUNDS[bool(self.near_cases) + bool(self.hits)]:
            self.quiet_rounds += 1
            for case in itertools.islice(fresh, FRESH_CASES):
                self.attempt(case)
            for _ in range(CHANGED_CASES):
                cases = random.choice((self.hits, self.hits, self.near_cases, self.corpus))
                cases = cases or self.near_cases or self.corpus or self.focus["cases"]
                self.attempt(self.mutator.change(random.choice(cases)))
            self.report()


def serve(channel: Channel) -> None:
    search = FocusedSearch(channel)
    with contextlib.suppress(Stop):
        search.run()
    is_stuck = search.slow_cases >= search.most_slow_cases
    is_growing = bool(search.near_cases) and (not search.hits or search.quiet_rounds <= 1)
    if is_stuck:
        channel.send("unfinished", "the search was cut short, as many calls did not return")
    elif search.focus["stretches"]:
        search.budget = cpu_time() + search.focus["cpu_seconds"] / 8
        with contextlib.suppress(Stop):
            search.stretch(search.hits[:])
    search.report(is_growing)
