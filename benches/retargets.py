"""The case that measures what small edits to a large target add to the hub and the cache."""

import random
from pathlib import Path

from figure import Figure, Target
from processes import CLEAN_ENV, output
from settings import Settings

TARGET_BYTES = 10_000_000
EDITS = 5


def megabytes(folder: Path) -> float:
    return int(output(["du", "--summarize", "--block-size=1", folder], folder).split()[0]) / 1e6


def retargets(settings: Settings) -> list[Figure]:
    folder = settings.new_folder("retargets")
    target = settings.new_folder("retargets/target")
    env = CLEAN_ENV | {"XDG_CACHE_HOME": str(folder / "cache")}
    places = {"The hub": folder / ".stakeout", "The cache": folder / "cache"}
    (target / "data.bin").write_bytes(random.Random(0).randbytes(TARGET_BYTES))
    (target / "shop.py").write_text("PRICE = 0\n")
    output([settings.binary, "init", "target"], folder, env)
    before = {name: megabytes(place) for name, place in places.items()}
    for edit in range(1, EDITS + 1):
        (target / "shop.py").write_text(f"PRICE = {edit}\n")
        output([settings.binary, "retarget", "target"], folder, env)
    what = f"after {EDITS} one-line retargets of {TARGET_BYTES // 10**6} MB, against before them"
    return [
        Figure(f"{name} {what}", "MB", megabytes(place), before[name], Target("at most", 1.2))
        for name, place in places.items()
    ]
