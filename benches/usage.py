"""What a process has used."""

import os
import re
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from processes import BenchError, Command


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def cost_of(command: Command, folder: Path, env: Mapping[str, str]) -> Cost:
    """Processor time and peak memory, with those of the programs that it starts."""
    # A child's own peak starts at its parent's, so a small program stands between.
    peak = folder / "peak"
    timed = ["/usr/bin/time", "--format=%M", f"--output={peak}", *command]
    with (folder / "log").open("w") as log:
        child = subprocess.Popen(timed, cwd=folder, env=env, stdout=log, stderr=log)
        _, child.returncode, used = os.wait4(child.pid, 0)
    if child.returncode != 0:
        raise BenchError((folder / "log").read_text()[-1000:])
    return Cost(used.ru_utime + used.ru_stime, int(peak.read_text()) * 1024 / 1e6)


def peak_rss_mb(pid: int) -> float:
    """0 once it has exited. wait4's figure would count its children and this interpreter."""
    found = re.search(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{pid}/status").read_text())
    return int(found[1]) * 1024 / 1e6 if found else 0.0


def cpu_seconds(pid: int) -> float:
    """Includes its descendants, both the running ones and those that have been waited for."""
    ticks: dict[int, int] = {}
    children: dict[int, list[int]] = {}
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(FileNotFoundError, ProcessLookupError):
            after_name = (folder / "stat").read_bytes().rpartition(b")")[2].split()
            parent, own_and_reaped_times = after_name[1], after_name[11:15]
            ticks[int(folder.name)] = sum(map(int, own_and_reaped_times))
            children.setdefault(int(parent), []).append(int(folder.name))

    def total(member: int) -> int:
        return ticks[member] + sum(map(total, children.get(member, [])))

    return total(pid) / os.sysconf("SC_CLK_TCK")
