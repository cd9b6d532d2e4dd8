"""Counts exit statuses, and holds them to the four thresholds."""

from dataclasses import dataclass

from .generate import KINDS
from .judge import Verdict

RIGHT_STATUS = {"crash": 1, "harmless": 0}


@dataclass(frozen=True)
class Result:
    package: str
    kind: str
    verdict: Verdict


def row(label: str, kind: str, results: list[Result]) -> str:
    statuses = [result.verdict.status for result in results]
    passed, failed = statuses.count(0), statuses.count(1)
    seconds = sum(result.verdict.seconds for result in results)
    other = len(statuses) - passed - failed
    return f"| {label} | {kind} | {passed} | {failed} | {other} | {seconds:.0f} |"


def table(results: list[Result]) -> str:
    lines = [
        "| Package | Changes | Exit 0 | Exit 1 | Other | Seconds |",
        "|---|---|---|---|---|---|",
    ]
    for package, kind in dict.fromkeys((result.package, result.kind) for result in results):
        chosen = [one for one in results if (one.package, one.kind) == (package, kind)]
        lines.append(row(package, kind, chosen))
    lines += [row("Total", kind, [one for one in results if one.kind == kind]) for kind in KINDS]
    return "\n".join(lines)


def thresholds(results: list[Result]) -> list[tuple[bool, str]]:
    """For each kind: no wrong verdict, and the right one for 5 changes in 6, which is 50 of 60."""
    checks = []
    for kind, status in RIGHT_STATUS.items():
        statuses = [result.verdict.status for result in results if result.kind == kind]
        wrong, right = statuses.count(1 - status), statuses.count(status)
        needed = -(-5 * len(statuses) // 6)
        of_all = f"of {len(statuses)} {kind} changes"
        if statuses:
            checks += [
                (wrong == 0, f"exit {1 - status} on {wrong} {of_all}; none may"),
                (right >= needed, f"exit {status} on {right} {of_all}; at least {needed} must"),
            ]
    return checks
