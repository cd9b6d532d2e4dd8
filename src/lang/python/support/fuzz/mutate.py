"""Mutates the cases that reached new code, since Hypothesis itself is not coverage-guided."""

import json
import random
import re
from collections.abc import Iterator

from .cases import Case, label, node, nodes
from .channel import Json
from .pieces import CHARACTERS, FIELDS, INTEGERS, own_separators

LONGEST_TEXT = 200
LONGEST_CASE = 24
PAIRS = [("(", ")"), ("(", ")"), ("[", "]"), ("{", "}"), ("<", ">"), ('"', '"'), ("'", "'")]
# Enough repeats to pass Python's recursion limit, but too few for reasonable code to take seconds.
REPEATS = 2000


def copied(case: Case) -> Case:
    copy: Case = json.loads(json.dumps(case))
    return copy


class Mutator:
    def __init__(self, request: Json) -> None:
        self.random = random.Random(request["seed"])
        self.pieces = [request["words"], request["near_words"], CHARACTERS]
        # Under `--diff` a case need not keep to the types of its plan.
        self.is_free = bool(request["focus"])
        self.pieces += [request["focus"]["words"]] * 2 if self.is_free else []
        self.separators = own_separators(request["near_words"])
        self.is_sequence = bool(request["plan"]["then"])
        # Fresh calls from Hypothesis, to take arguments and steps from.
        self.donors: dict[str, Case] = {}
        self.steps: Case = []

    def learn(self, case: Case) -> None:
        self.steps += case[1:]
        for call in case:
            self.donors.setdefault(label(call), []).append(call)

    def change(self, original: Case) -> Case:
        case = copied(original)
        for _ in range(self.random.choice((1, 1, 2, 3))):
            roll = self.random.random()
            if self.is_sequence and roll < 0.4:
                self.change_steps(case)
            elif roll > (0.65 if self.is_free else 0.75):
                self.change_argument(self.random.choice(case))
            elif found := list(nodes(case)):
                self.change_node(self.random.choice(found), found)
        return case

    def change_steps(self, case: Case) -> None:
        at = self.random.randint(1, len(case))
        if len(case) > 2 and (len(case) >= LONGEST_CASE or self.random.random() < 0.25):
            del case[min(at, len(case) - 1)]
        elif source := self.random.choice((self.steps, case[1:])):
            case[at:at] = copied([self.random.choice(source)])

    def change_argument(self, call: Json) -> None:
        [donor] = copied([self.random.choice(self.donors.get(label(call), [call]))])
        optional = [one for one in call["arguments"] if one["optional"]]
        if self.is_free and optional and self.random.random() < 0.15:
            call["arguments"].remove(self.random.choice(optional))
        elif donor["arguments"]:
            given = self.random.choice(donor["arguments"])
            kept = [one for one in call["arguments"] if one["name"] != given["name"]]
            if self.is_free and len(kept) < len(call["arguments"]) and self.random.random() < 0.5:
                own = next(one for one in call["arguments"] if one["name"] == given["name"])
                given["value"] = self.crossed(own["value"], given["value"])
            call["arguments"] = sorted([*kept, given], key=lambda one: one["position"] or 0)

    def crossed(self, own: Json, other: Json) -> Json:
        """Crossover: adds an item of `other` to `own` if they are collections of the same kind.

        Otherwise returns `other`.
        """
        if own["kind"] != other["kind"] or own["kind"] not in ("list", "map") or not other["of"]:
            return other
        at = self.random.randint(0, len(own["of"]))
        own["of"][at : at + self.random.randint(0, 1)] = [self.random.choice(other["of"])]
        return own

    def change_node(self, one: Json, others: list[Json]) -> None:
        kind = one["kind"]
        if kind in ("text", "bytes", "integer", "number") and self.random.random() < 0.2:
            # Reuse a value from the case, so that one call can look up a key that another stored.
            one["of"] = self.random.choice([other for other in others if other["kind"] == kind])[
                "of"
            ]
        elif kind == "text":
            edit = self.random.choice([self.edit_fields] * 2 + [self.enclose] + [self.edit] * 5)
            one["of"] = edit(one["of"])
        elif kind == "bytes":
            edited = self.edit(bytes(one["of"]).decode("latin-1"), chr(self.random.randrange(256)))
            one["of"] = [ord(character) % 256 for character in edited]
        elif kind == "integer":
            one["of"] = str(int(one["of"]) + self.random.choice((-1, 1)))
        elif self.is_free and kind in ("list", "map", "set") and self.random.random() < 0.4:
            del one["of"][self.random.randint(0, len(one["of"])) :]
        elif kind in ("list", "archive") and 0 < len(one["of"]) < 8:
            at = self.random.randrange(len(one["of"]))
            one["of"][at : at + 1] = copied([one["of"][at]] * self.random.choice((0, 2)))

    def edit_fields(self, text: str) -> str:
        """Splits the text at a separator, and inserts or swaps in numeric or empty fields."""
        separator = self.random.choice(self.separators)
        fields = text.split(separator)
        at = self.random.randrange(len(fields))
        kind = self.random.choice((FIELDS, FIELDS, [""]))
        new = self.random.choices(kind, k=self.random.randint(1, 3))
        fields[at : at + self.random.choice((0, 1, 1))] = new
        return separator.join(fields)[:LONGEST_TEXT]

    def enclose(self, text: str) -> str:
        """Wraps part of the text in brackets or quotes, often with a word in front."""
        start = self.random.choice((0, self.random.randint(0, len(text))))
        end = self.random.choice((len(text), self.random.randint(start, len(text))))
        opening, closing = self.random.choice(PAIRS)
        word = self.random.choice(self.random.choice(self.pieces)) * self.random.choice((0, 1, 1))
        return f"{text[:start]}{word}{opening}{text[start:end]}{closing}{text[end:]}"[:LONGEST_TEXT]

    def edit(self, text: str, extra: str = "") -> str:
        start = self.random.choice((0, len(text), *[self.random.randint(0, len(text))] * 3))
        end = min(len(text), start + self.random.choice((0, 0, 1, 1, 2, 5, LONGEST_TEXT)))
        piece = self.random.choice(self.random.choice(self.pieces))
        number = str(self.random.choice(INTEGERS[:10]))
        middle = self.random.choice((piece, piece, piece * 2, extra, text[start:end] * 2, number))
        return (text[:start] + middle + text[end:])[:LONGEST_TEXT]


def stretched(corpus: list[Case]) -> Iterator[Case]:
    """Yields cases with one character of a text repeated many times.

    They find unbounded recursion and backtracking.
    """
    tried = set()
    for case in corpus:
        for index, one in enumerate(nodes(case)):
            for mark in re.finditer(r"[^\w]|\w(?!\w)", one["of"] if one["kind"] == "text" else ""):
                key = (label(case[-1]), index, "a" if mark[0].isalnum() else mark[0])
                if key not in tried:
                    tried.add(key)
                    parts = [one["of"][: mark.start()], mark[0], REPEATS, one["of"][mark.end() :]]
                    copy = copied(case)
                    list(nodes(copy))[index].update(node("repeat", parts))
                    yield copy
