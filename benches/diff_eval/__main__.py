"""Judges `stakeout run --diff` on seeded changes that bring in a crash or change no behaviour."""

import argparse
import hashlib
import os
import shutil
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from processes import BenchError, say

from . import score
from .fetch import fetch
from .generate import Change, changes_of
from .judge import judge
from .packages import SETS, Package

EPILOG = """STAKEOUT_BIN names a binary to use in place of a fresh release build. STAKEOUT_EVAL names
a folder whose changes, and whose finished verdicts of the same binary, are kept.
Exit status: 0 the four thresholds hold, 1 one does not, 2 wrong usage, 3 the measure went wrong."""


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError("give a whole number of at least 1")
    return int(text)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="scripts/eval diff", description=__doc__, epilog=EPILOG, allow_abbrev=False
    )
    add = parser.add_argument
    add("--set", choices=SETS, default=next(iter(SETS)), help="the packages (%(default)s)")
    add("--seed", type=int, default=1, metavar="N", help="of the changes (%(default)s)")
    add("--only", metavar="PACKAGE", help="one package of the set")
    add("--count", type=positive, metavar="N", help="changes of each kind in each package")
    add("--change", metavar="NAME", help="one change in each package, such as crash-03")
    add("--jobs", type=positive, default=1, metavar="N", help="runs at a time (%(default)s)")
    add("--prepare", action="store_true", help="draw the changes, and judge none")
    options = parser.parse_args()

    chosen = SETS[options.set]
    options.count = options.count or chosen.changes_of_each_kind
    options.packages = [one for one in chosen.packages if options.only in {None, one.name}]
    if not options.packages:
        names = ", ".join(package.name for package in chosen.packages)
        parser.error(f"the {options.set} set has no package {options.only}; choose from {names}")
    kind, _, number = (options.change or "crash-01").partition("-")
    numbers = {f"{number:02}" for number in range(1, options.count + 1)}
    if kind not in score.RIGHT_STATUS or number not in numbers:
        parser.error(f"--change takes crash-NN or harmless-NN, from 01 to {options.count:02}")
    options.binary = shutil.which(os.environ.get("STAKEOUT_BIN", ""))
    if not options.binary and not options.prepare:
        parser.error("STAKEOUT_BIN does not name a program")
    return options


def evaluation_folder() -> Path:
    if named := os.environ.get("STAKEOUT_EVAL"):
        return Path(named).resolve()
    parent = Path(__file__).resolve().parents[2] / "target/eval"
    parent.mkdir(parents=True, exist_ok=True)
    return Path(tempfile.mkdtemp(prefix="diff-", dir=parent))


def main() -> int:
    options = parse_arguments()
    folder, seed = evaluation_folder(), f"seed-{options.seed}"
    work: list[tuple[Package, Change]] = []
    for package in options.packages:
        original = folder / "packages" / package.name
        fetch(package, original)
        store = folder / "changes" / seed / f"{package.name}.json"
        changes = changes_of(package, original, store, options.seed, options.count)
        work += [(package, change) for change in changes if options.change in {None, change.name}]
    say(f"The changes are in {folder / 'changes' / seed}")
    if options.prepare:
        return 0

    binary = Path(options.binary).resolve()
    verdicts = folder / "verdicts" / hashlib.sha256(binary.read_bytes()).hexdigest()[:12] / seed
    say(f"The runs and their logs go in {verdicts}")

    def run(job: tuple[Package, Change]) -> score.Result:
        package, change = job
        original = folder / "packages" / package.name
        verdict = judge(binary, original, change, verdicts / package.name / change.name)
        ending = "did not end" if verdict.status is None else f"exit {verdict.status}"
        say(f"{package.name} {change.name}: {ending}, {verdict.seconds:.0f} s")
        return score.Result(package.name, change.kind, verdict)

    with ThreadPoolExecutor(options.jobs) as pool:
        results = list(pool.map(run, work))
    checks = score.thresholds(results)
    print(score.table(results), end="\n\n")
    for holds, words in checks:
        print(f"{'Met' if holds else 'Missed'}: {words}")
    return int(not all(holds for holds, _ in checks))


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (BenchError, OSError) as error:
        say(str(error))
        sys.exit(3)
    except KeyboardInterrupt:
        sys.exit(130)
