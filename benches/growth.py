"""How processor time and memory grow when an input is ten times as large."""

import json
from collections.abc import Callable
from pathlib import Path

from audit import hypothesis
from figure import Figure, Target
from processes import CLEAN_ENV, output
from settings import Settings
from usage import Cost, cost_of

FACTOR = 10
# Sorting and hashing cost a little more than in proportion.
IN_LINE = Target("at most", 1.5 * FACTOR)


def hypotheses(folder: Path, count: int) -> list[str]:
    lines = (json.dumps(hypothesis(number) | {"location": None}) + "\n" for number in range(count))
    (folder / "ideas.jsonl").write_text("".join(lines))
    return ["add", "ideas.jsonl"]


def known_entries(folder: Path, count: int) -> list[str]:
    rows = (f"bug {number},shop.py,{number + 1}\n" for number in range(count))
    (folder / "known.csv").write_text("title,file,line\n" + "".join(rows))
    return ["known", "import", "known.csv"]


def target_files(folder: Path, count: int) -> list[str]:
    for number in range(count):
        file = folder / "shop" / f"part{number // 100}" / f"m{number}.py"
        file.parent.mkdir(exist_ok=True)
        file.write_text(f"def f{number}():\n    return {number}\n")
    return ["retarget", "shop"]


def nodes(folder: Path, count: int) -> list[str]:
    chain = "".join(
        f"- {{id: n{number}, role: hunt, prompt: plain.md, depends_on: [n{number - 1}]}}\n"
        for number in range(1, count)
    )
    (folder / ".stakeout/prompts/plain.md").write_text("Hunt.\n")
    first = "nodes:\n- {id: gate, role: gate}\n- {id: n0, role: hunt, prompt: plain.md}\n"
    (folder / ".stakeout/topology.yml").write_text(first + chain)
    return ["campaign", "check"]


INPUTS: list[tuple[str, int, Callable[[Path, int], list[str]]]] = [
    ("hypotheses", 2000, hypotheses),
    ("known entries", 4000, known_entries),
    ("target files", 2000, target_files),
    ("campaign nodes", 45, nodes),
]


def cost(settings: Settings, count: int, write: Callable[[Path, int], list[str]]) -> Cost:
    folder = settings.new_folder(f"growth-{write.__name__}-{count}")
    env = CLEAN_ENV | {"XDG_CACHE_HOME": str(folder / "cache")}
    (folder / "shop").mkdir()
    (folder / "shop/shop.py").write_text("def share(name):\n    return name\n")
    output([settings.binary, "init", "shop"], folder, env)
    return cost_of([settings.binary, *write(folder, count)], folder, env)


def growth(settings: Settings) -> list[Figure]:
    figures = []
    for name, count, write in INPUTS:
        small, large = (cost(settings, size, write) for size in (count, FACTOR * count))
        what = f"{FACTOR * count:,} {name}, against {count:,}"
        figures.append(Figure(f"Processor time for {what}", "s", large[0], small[0], IN_LINE))
        figures.append(Figure(f"Peak memory for {what}", "MB", large[1], small[1], IN_LINE))
    return figures
