"""Draws changes by a seeded rule, and keeps those that the calls show to be of their kind."""

import difflib
import json
import random
import shutil
import tempfile
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from itertools import islice
from pathlib import Path

from tree_sitter import Node

from processes import BenchError, say

from . import mistakes, refactorings, syntax
from .mistakes import Operator
from .packages import Package
from .places import places_run
from .syntax import Edit, Source
from .witness import NoAnswer, Outcome, Witness, start_witness

KINDS = {"crash": mistakes.OPERATORS, "harmless": refactorings.OPERATORS}


@dataclass(frozen=True)
class Change:
    name: str
    kind: str
    operator: str
    path: str
    line: int
    evidence: str
    patch: str


@dataclass(frozen=True)
class Candidate:
    source: Source
    line: int
    edits: list[Edit]


def new_crash(before: list[Outcome], after: list[Outcome]) -> str | None:
    for number, (old, new) in enumerate(zip(before, after, strict=True), 1):
        # Whoever catches a Python package's refusals is likely to catch the runtime's ValueError.
        still_refuses = old.kind == "refused" and new.detail.startswith("ValueError")
        if old.kind in {"returned", "refused"} and new.kind == "crashed" and not still_refuses:
            return f"Call {number} {old.kind} before, and crashes with {new.detail}"
    return None


def same_answers(before: list[Outcome], after: list[Outcome]) -> str | None:
    return f"All {len(before)} calls answer as before" if before == after else None


def may_use(operator: Operator, used: Counter[Operator]) -> bool:
    """An operator makes up to 3 changes in each 10, and comments and layout up to 1 in 5."""
    layout = sum(used[other] for other in refactorings.LAYOUT)
    if operator in refactorings.LAYOUT and layout >= (used.total() + 1) // 5:
        return False
    return used[operator] < 3 * (used.total() // 10 + 1)


def patch(source: Source, changed: bytes) -> str:
    old, new = (content.decode().splitlines(keepends=True) for content in (source.content, changed))
    lines = difflib.unified_diff(old, new, f"a/{source.path}", f"b/{source.path}")
    unended = "\n\\ No newline at end of file\n"
    return "".join(line if line.endswith("\n") else line + unended for line in lines)


@dataclass(frozen=True)
class Subject:
    """A package's copy, with what its calls answer and run while it is unchanged."""

    copy: Path
    witness: Witness
    outcomes: list[Outcome]
    places: list[tuple[Source, Node]]

    def evidence(self, kind: str, source: Source, changed: bytes) -> str | None:
        (self.copy / source.path).write_bytes(changed)
        try:
            after = self.witness().outcomes
        except NoAnswer:
            return None
        finally:
            (self.copy / source.path).write_bytes(source.content)
        return (new_crash if kind == "crash" else same_answers)(self.outcomes, after)

    def draw(self, kind: str, rng: random.Random) -> Iterator[Change]:
        """Draws an operator, and then one of its places. No line is changed twice."""
        untried = {
            operator: [
                Candidate(source, source.line(node), edits)
                for source, node in self.places
                for edits in operator(source, node)
            ]
            for operator in KINDS[kind]
        }
        used: Counter[Operator] = Counter()
        lines: set[tuple[str, int]] = set()
        while allowed := [one for one, left in untried.items() if left and may_use(one, used)]:
            operator = rng.choice(allowed)
            candidate = untried[operator].pop(rng.randrange(len(untried[operator])))
            source, line = candidate.source, candidate.line
            changed = syntax.apply(source.content, candidate.edits)
            if (source.path, line) in lines or changed == source.content:
                continue
            if evidence := self.evidence(kind, source, changed):
                used[operator] += 1
                lines.add((source.path, line))
                name, diff = f"{kind}-{used.total():02}", patch(source, changed)
                yield Change(name, kind, operator.__name__, source.path, line, evidence, diff)


def examine(package: Package, copy: Path, witness: Witness) -> Subject:
    globs = ["**/*.sol"] if package.language == "solidity" else package.sources
    paths = sorted(path for glob in globs for path in copy.glob(glob))
    sources = [
        Source(package.language, str(path.relative_to(copy)), path.read_bytes()) for path in paths
    ]
    try:
        outcomes = witness().outcomes
        if witness().outcomes != outcomes:
            raise BenchError(f"{package.name}: the calls answer differently on each run")
        places = places_run(sources, copy, witness)
    except NoAnswer as error:
        raise BenchError(f"{package.name}: the calls do not run: {error}") from None
    for number, outcome in enumerate(outcomes, 1):
        if outcome.kind == "failed":
            raise BenchError(f"{package.name}: call {number} is wrong: {outcome.detail}")
    return Subject(copy, witness, outcomes, places)


def generate(package: Package, original: Path, seed: int, count: int) -> list[Change]:
    changes: list[Change] = []
    with tempfile.TemporaryDirectory(prefix="stakeout-eval-") as scratch:
        copy = Path(scratch).resolve() / "package"
        shutil.copytree(original, copy)
        with start_witness(package, copy) as witness:
            subject = examine(package, copy, witness)
            for kind in KINDS:
                say(f"Drawing {count} {kind} changes to {package.name}")
                rng = random.Random(f"{seed} {package.name} {kind}")
                drawn = list(islice(subject.draw(kind, rng), count))
                if len(drawn) < count:
                    raise BenchError(
                        f"{package.name} has only {len(drawn)} {kind} changes with this seed; "
                        "give a lower --count or another --seed"
                    )
                changes += drawn
    return changes


def changes_of(
    package: Package, original: Path, store: Path, seed: int, count: int
) -> list[Change]:
    """The first `count` changes of each kind. They are drawn only if `store` has too few."""
    changes = [Change(**one) for one in json.loads(store.read_text())] if store.exists() else []
    if len(changes) < count * len(KINDS):
        changes = generate(package, original, seed, count)
        write_json(store, [asdict(change) for change in changes])
    return [
        change for kind in KINDS for change in [one for one in changes if one.kind == kind][:count]
    ]


def write_json(path: Path, value: object) -> None:
    """An interrupted write leaves no partial file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_suffix(".partial")
    partial.write_text(json.dumps(value, indent=2) + "\n")
    partial.replace(path)
