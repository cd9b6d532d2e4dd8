"""Runs stakeout on one change, in a fresh git repository with a fresh hub."""

import json
import shutil
import signal
import subprocess
import time
from dataclasses import asdict, dataclass
from pathlib import Path

from processes import CLEAN_ENV, PATIENCE_S, output

from .generate import Change, write_json

ARGUMENTS = ["run", ".", "--diff", "main", "--fail-on", "low", "--workers", "2", "--time", "60s"]
# `scripts/eval` sets these two for the measure's own modules.
ENV = {name: value for name, value in CLEAN_ENV.items() if name not in {"NODE_PATH", "PYTHONPATH"}}


@dataclass(frozen=True)
class Verdict:
    # None if the run did not end.
    status: int | None
    seconds: float


def commit_change(original: Path, change: Change, repository: Path) -> None:
    """Nothing in the repository tells which kind of change it holds."""
    shutil.copytree(original, repository)
    git = ["git", "-c", "user.name=Maintainer", "-c", "user.email=maintainer@example.com"]
    output([*git, "init", "--initial-branch=main"], repository)
    output([*git, "add", "--all", "--force"], repository)
    output([*git, "commit", "--message=Import the release"], repository)
    output([*git, "switch", "--create", "change"], repository)
    output([*git, "apply", "--index"], repository, stdin=change.patch)
    output([*git, "commit", f"--message=Edit {change.path}"], repository)


def judge(binary: Path, original: Path, change: Change, folder: Path) -> Verdict:
    """Keeps the repository, the log and the verdict in `folder`, and reuses a verdict there."""
    stored = folder / "verdict.json"
    if stored.exists():
        return Verdict(**json.loads(stored.read_text()))
    if folder.exists():
        shutil.rmtree(folder)
    repository = folder / original.name
    commit_change(original, change, repository)
    started = time.monotonic()
    with (folder / "log").open("wb") as log:
        try:
            status: int | None = subprocess.run(
                [binary, *ARGUMENTS],
                cwd=repository,
                env=ENV,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                timeout=PATIENCE_S,
                check=False,
            ).returncode
        except subprocess.TimeoutExpired:
            status = None
    if status in {130, 143, -signal.SIGINT, -signal.SIGTERM}:
        raise KeyboardInterrupt
    verdict = Verdict(status, round(time.monotonic() - started, 1))
    write_json(stored, asdict(verdict))
    return verdict
