"""Hypothesis strategies for cases."""

import contextlib
import re
import sys
from collections.abc import Callable, Iterable

import hypothesis
from hypothesis import strategies as st

from .cases import Case, literal, node
from .channel import Json
from .pieces import CHARACTERS, FIELDS, INTEGERS, SEPARATORS, own_separators

LONGEST_LIST = 5
LONGEST_SEQUENCE = 12
MOST_PATTERNS = 4
NUMBERS = [0.0, -0.0, 0.5, -1.5, 1e-7, 999.999, 1e21, 1e308, 5e-324]
NUMBERS += [float("inf"), float("-inf"), float("nan")]


def leaf(value: object) -> Json:
    return literal(value) or node("null")


def fixed(value: Json) -> Json:
    return node("fixed", value)


class Strategies:
    def __init__(self, request: Json, files: set[str]) -> None:
        words = st.sampled_from(request["words"])
        characters = st.sampled_from(CHARACTERS)
        texts = [
            st.lists(characters, max_size=12).map("".join),
            st.sampled_from(request["near_words"]),
            words,
            st.lists(words | characters, max_size=4).map("".join),
            records(request["near_words"], words),
            *matching(files),
        ]
        text = st.one_of(texts)
        own = st.sampled_from(request["numbers"])
        integers = st.one_of(
            st.integers(-2, 9), st.sampled_from(INTEGERS), own, st.integers(-(2**70), 2**70)
        )
        numbers = st.one_of(st.sampled_from(NUMBERS), st.floats(), integers.map(float))
        self.leaves = {
            "text": text.map(leaf),
            "bytes": (st.binary(max_size=24) | text.map(str.encode)).map(leaf),
            "integer": integers.map(leaf),
            "number": numbers.map(leaf),
            "flag": st.booleans().map(leaf),
            # Values of one type can be compared and hashed, whatever the target does with them.
            "any": st.integers(0, 9).map(leaf),
        }

    def value(self, shape: Json) -> st.SearchStrategy[Json]:
        kind, of = shape["kind"], shape.get("of", ())
        if kind in self.leaves:
            return self.leaves[kind]
        if kind == "constant":
            return st.just(fixed(of))
        if kind == "range":
            return st.integers(*of).map(leaf).map(fixed)
        if kind == "choice":
            return st.one_of([self.value(one) for one in of])
        content: st.SearchStrategy[object]
        if kind == "made":
            kind, content = "call", self.call(of)
        elif kind == "record":
            content = self.arguments(of)
        elif kind == "tuple":
            content = st.tuples(*map(self.value, of))
        elif kind == "map":
            content = st.lists(st.tuples(*map(self.value, of)), max_size=LONGEST_LIST)
        else:
            content = st.lists(self.value(of or node("text")), max_size=LONGEST_LIST)
        return content.map(lambda made: node(kind, made))

    def argument(self, parameter: Json) -> st.SearchStrategy[Json | None]:
        place = {key: parameter[key] for key in ("name", "position", "optional")}
        given = self.value(parameter["shape"]).map(lambda value: {**place, "value": value})
        return st.none() | given if parameter["optional"] else given

    def arguments(self, parameters: Iterable[Json]) -> st.SearchStrategy[list[Json]]:
        drawn = st.tuples(*map(self.argument, parameters))
        return drawn.map(lambda given: [one for one in given if one])

    def call(self, signature: Json) -> st.SearchStrategy[Json]:
        head = {key: signature[key] for key in ("name", "how", "declared")}
        return self.arguments(signature["parameters"]).map(
            lambda given: {**head, "arguments": given}
        )

    def case(self, plan: Json) -> st.SearchStrategy[Case]:
        first = st.one_of([self.call(one) for one in plan["first"]])
        if not plan["then"]:
            return first.map(lambda call: [call])
        later = st.one_of([self.call(one) for one in plan["then"]])
        rest = st.lists(later, min_size=1, max_size=LONGEST_SEQUENCE)
        return st.tuples(first, rest).map(lambda parts: [parts[0], *parts[1]])


def draw(
    strategy: st.SearchStrategy[Case], seed: int, count: int, use: Callable[[Case], None]
) -> None:
    @hypothesis.seed(seed)
    @hypothesis.settings(
        max_examples=count,
        database=None,
        deadline=None,
        phases=[hypothesis.Phase.generate],
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    @hypothesis.given(strategy)
    def sample(case: Case) -> None:
        use(case)

    sample()


def records(near_words: list[str], words: st.SearchStrategy[str]) -> st.SearchStrategy[str]:
    """Fields between separators, as in dates and versions, which random mutations seldom build."""
    separators = st.sampled_from(own_separators(near_words)) | st.sampled_from(SEPARATORS)
    numbers = st.sampled_from(FIELDS)
    fields = st.lists(numbers, min_size=2, max_size=4) | st.lists(
        numbers | words, min_size=2, max_size=4
    )
    return st.builds(str.join, separators, fields)


def matching(files: set[str]) -> list[st.SearchStrategy[str]]:
    """Text that fits the regular expressions of the modules in these files."""
    modules = [one for one in list(sys.modules.values()) if getattr(one, "__file__", "") in files]
    values = [value for module in modules for value in vars(module).values()]
    patterns = [one for one in values if isinstance(one, re.Pattern)]
    found = []
    for pattern in [one for one in patterns if isinstance(one.pattern, str)][:MOST_PATTERNS]:
        # Not every pattern can be turned into a strategy.
        with contextlib.suppress(Exception):
            strategy = st.from_regex(pattern, fullmatch=True, alphabet=CHARACTERS)
            strategy.validate()
            found.append(strategy)
    return [st.one_of(found).map(lambda text: text[:200])] if found else []
