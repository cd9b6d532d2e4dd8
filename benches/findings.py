"""The case that compares commands on a hub of many judged findings with one of a tenth as many."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from blake3 import blake3

import history
from audit import EMPTY_AGENT, Hub
from figure import Figure, Target
from processes import CLEAN_ENV, BenchError, output, say
from settings import Settings
from usage import Cost, cost_of

FACTOR = 10
ROUNDS = 3
FUNCTIONS_PER_FILE = 100
IN_LINE = Target("at most", 12)
SMALL_ENOUGH = Target("under", 300, of="value")
COMMANDS = {
    "`status`": ["status"],
    "`findings`": ["findings"],
    "`report`": ["report"],
    "`report` as HTML": ["report", "--format", "html"],
    "`report` as JSON": ["report", "--format", "json"],
    "`report` as SARIF": ["report", "--format", "sarif"],
    "a claim": ["work", "--until-idle", "--role", "hunt", "--agent-cmd", EMPTY_AGENT],
}
VOTE = {
    "class": "production",
    "reachable": True,
    "attacker_cost": "low",
    "damage": "medium",
    "why": "The function is public, and its documents say that it takes any line of text. " * 3,
}
AGENT = """case $(jq -r .role "$STAKEOUT_TASK") in
hunt) cp -RT "$0/hunt" "$STAKEOUT_OUT" ;;
validate) cp -RT "$0/validate" "$STAKEOUT_OUT" ;;
esac
"""


def module(number: int) -> str:
    return f"part_{number // FUNCTIONS_PER_FILE:05}"


def function(number: int) -> str:
    return f"field_{number:07}"


def source(number: int) -> str:
    return f'def {function(number)}(text):\n    return text.split(",")[1]\n'


def statement(name: str, number: int = 0) -> dict[str, object]:
    return {
        "location": {"file": f"{module(number)}.py", "symbol": function(number)},
        "invariant": f"{function(number)} answers or refuses any line of text",
        "mechanism": "the second field is taken with no check that the line has a comma",
        "success": "an IndexError on a line with no comma",
        "dedup": f"{function(number)}:{name}",
    }


def handed_in() -> dict[str, str]:
    before, call = source(0).splitlines(), f"{module(0)}.{function(0)}"
    return {
        "hunt/result.json": json.dumps({"candidates": [statement("first") | {"reproducer": "r"}]}),
        "hunt/r/repro.toml": 'toolchain = "python"\nentry = "repro.py"\nexpect = "crash"\n'
        'pattern = "IndexError"\ncontrol_args = ["control"]\nfix = "fix.patch"\n',
        "hunt/r/repro.py": f'import sys, {module(0)}\n{call}("a,b" if sys.argv[1:] else "")\n',
        "hunt/r/fix.patch": f"--- a/{module(0)}.py\n+++ b/{module(0)}.py\n@@ -1,3 +1,3 @@\n"
        f" {before[0]}\n-{before[1]}\n+{before[1].replace('[1]', '[-1]')}\n"
        f" {source(1).splitlines()[0]}\n",
        "validate/result.json": json.dumps({"vote": VOTE}),
    }


@dataclass(frozen=True)
class JudgedAudit:
    binary: Path
    folder: Path

    @property
    def hub(self) -> Hub:
        return Hub.local(self.folder / ".stakeout")

    @property
    def env(self) -> dict[str, str]:
        return CLEAN_ENV | {"XDG_CACHE_HOME": str(self.folder / "cache")}

    def run(self, *arguments: str, stdin: str = "") -> str:
        return output([self.binary, *arguments], self.folder, self.env, stdin)

    def add(self, name: str) -> None:
        self.run("add", "-", stdin=json.dumps(statement(name)))

    def cost(self, arguments: list[str], turn: int) -> Cost:
        if arguments[0] == "work":
            self.add(f"turn-{turn}")
        return cost_of([self.binary, *arguments], self.folder, self.env)


def copy_of(text: str, number: int) -> bytes:
    """A record of the first finding, moved to the function with this number."""
    line = 2 * (number % FUNCTIONS_PER_FILE) + 2
    text = text.replace(module(0), module(number)).replace(function(0), function(number))
    return re.sub(r'("line": |\.py:)2\b', rf"\g<1>{line}", text).encode()


def finding_commits(hub: Hub, numbers: range) -> Iterator[bytes]:
    """Copies of the first finding with its reproducer, patch, verdict and votes."""
    paths = hub.git("ls-tree", "-r", "--name-only", "stakeout", "findings").split()
    first = {path.split("/", 3)[3]: hub.git("show", f"stakeout:{path}") for path in paths}
    record = first.pop("finding.json")
    for start in numbers[:: history.TASKS_PER_COMMIT]:
        files: dict[str, bytes] = {}
        for number in range(start, min(start + history.TASKS_PER_COMMIT, numbers.stop)):
            finding, own = copy_of(record, number), {}
            for path, text in first.items():
                content = copy_of(text, number)
                digest = blake3(content).hexdigest()
                if path.startswith("repro/"):
                    own[path] = content
                    old = blake3(text.encode()).hexdigest()
                    finding = finding.replace(old.encode(), digest.encode())
                else:
                    own[f"{path.split('/')[0]}/{digest}.json"] = content
            name = blake3(finding).hexdigest()
            own["finding.json"] = finding
            files |= {f"findings/{name[:2]}/{name}/{path}": one for path, one in own.items()}
        yield from history.commit("bench", "add findings", ["add"], files)


def build(settings: Settings, count: int) -> JudgedAudit:
    say(f"Building a hub of {count:,} findings with patches and votes")
    audit = JudgedAudit(settings.binary, settings.new_folder(f"findings/{count}"))
    files = {f"agent/{name}": text for name, text in handed_in().items()}
    for first in range(0, count, FUNCTIONS_PER_FILE):
        numbers = range(first, first + FUNCTIONS_PER_FILE)
        files[f"target/{module(first)}.py"] = "".join(map(source, numbers))
    for name, text in files.items():
        (audit.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (audit.folder / name).write_text(text)
    audit.run("init", "target")
    audit.add("first")
    agent = audit.folder / "agent"
    command = ["--agent-cmd", AGENT.replace("$0", str(agent)), "--mount", str(agent)]
    audit.run("work", "--until-idle", "--role", "hunt,gate,validate", *command)
    history.fast_import(audit.hub, finding_commits(audit.hub, range(1, count)))
    status = json.loads(audit.run("status", "--json"))
    if status["damaged"] or status["findings"] != {"validated": count}:
        raise BenchError(f"of {count} findings, stakeout reads {status['findings']}")
    return audit


def findings(settings: Settings) -> list[Figure]:
    count = settings.sizes.large_hub_findings
    audits = [build(settings, count), build(settings, count // FACTOR)]
    figures = []
    for name, arguments in COMMANDS.items():
        # In turns, so that a busy moment slows both.
        turns = [[audit.cost(arguments, turn) for audit in audits] for turn in range(ROUNDS)]
        large, small = zip(*turns, strict=True)
        seconds = [median(one.seconds for one in costs) for costs in (large, small)]
        memory = [max(one.megabytes for one in costs) for costs in (large, small)]
        what = f"{name} at {count:,} findings, against {count // FACTOR:,}"
        figures.append(Figure(f"Processor time of {what}", "s", seconds[0], seconds[1], IN_LINE))
        figures.append(Figure(f"Peak memory of {what}", "MB", memory[0], memory[1], SMALL_ENOUGH))
    return figures
