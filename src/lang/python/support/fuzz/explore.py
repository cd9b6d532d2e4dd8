"""Searches one text or bytes argument with Atheris, which makes far more calls in a second.

It only finds inputs, which stakeout then runs and judges like its own. libFuzzer ends its process,
so the search runs in a child.
"""

import builtins
import contextlib
import gc
import importlib
import itertools
import mmap
import os
import signal
import tempfile
import time
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from types import FunctionType
from typing import Any

from . import libfuzzer
from .cases import perform
from .channel import Channel
from .execute import MOST_ITEMS, loads
from .watch import Watch

LONGEST_INSTRUMENTING_S = 2
LONGEST_INPUT = 400
MOST_INPUTS = 2000
# The search ends after this many calls without a new input, or as many as it took to find the last.
QUIET_CALLS = 10_000
CALLS_TO_A_LOOK = 2000


def instrument(atheris: Any, files: set[str]) -> None:
    until = time.process_time() + LONGEST_INSTRUMENTING_S
    for one in gc.get_objects():
        is_own = type(one) is FunctionType and one.__code__.co_filename in files
        if is_own and time.process_time() < until:
            # Atheris cannot rewrite every function. Such a one still runs.
            with contextlib.suppress(Exception):
                atheris.instrument_func(one)


def harness(channel: Channel, corpus: Path, count: memoryview) -> Callable[[bytes], None]:
    call, is_text = channel.request["case"][0], channel.request["is_text"]
    watch = Watch(channel, forbids_effects=True)
    # libFuzzer times each call itself, and leaves another's handler in place.
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    errors: set[object] = set()
    most_files, grown_at = 0, 0

    def test(data: bytes) -> None:
        nonlocal most_files, grown_at
        count[0] += 1
        vars(builtins)[channel.request["variable"]] = (
            data.decode(errors="replace") if is_text else data
        )
        watch.is_on = True
        try:
            if isinstance(result := perform(call), Iterator):
                list(itertools.islice(result, MOST_ITEMS))
            watch.is_on = False
        except BaseException as error:  # noqa: BLE001 (stakeout judges it)
            watch.is_on = False
            *_, (frame, line) = traceback.walk_tb(error.__traceback__)
            # An error need not reach new code, so libFuzzer may not keep its input.
            if (key := (type(error), frame.f_code.co_filename, line)) not in errors:
                errors.add(key)
                (corpus / f"error-{len(errors)}").write_bytes(data)
        if count[0] % CALLS_TO_A_LOOK == 0:
            if (files := len(os.listdir(corpus))) > most_files:
                most_files, grown_at = files, count[0]
            elif count[0] > grown_at + max(grown_at, QUIET_CALLS):
                os._exit(0)

    return test


def flags(channel: Channel, folder: Path) -> list[str]:
    request = channel.request
    for name in ("corpus", "seeds"):
        (folder / name).mkdir()
    for number, seed in enumerate(request["seeds"]):
        (folder / "seeds" / str(number)).write_bytes(bytes(seed))
    words = ("".join(f"\\x{byte:02x}" for byte in word.encode()) for word in request["words"])
    (folder / "words").write_text("".join(f'"{word}"\n' for word in words))
    return [
        *(str(folder / name) for name in ("corpus", "seeds")),
        *([f"-dict={folder}/words"] if request["words"] else []),
        *libfuzzer.budget(request),
        f"-max_len={LONGEST_INPUT}",
        f"-artifact_prefix={folder}/corpus/error-",
        *("-timeout=1", "-reload=0", "-rss_limit_mb=0"),
    ]


def serve(channel: Channel) -> None:
    atheris: Any = importlib.import_module("atheris")
    folder, count = Path(tempfile.mkdtemp()), memoryview(mmap.mmap(-1, 8)).cast("Q")
    arguments = flags(channel, folder)
    if (child := os.fork()) == 0:
        try:
            if loads(channel.request["case"]):
                instrument(atheris, {channel.root + file for file in channel.request["files"]})
                atheris.Setup(["explore", *arguments], harness(channel, folder / "corpus", count))
                atheris.Fuzz()
        finally:
            os._exit(1)
    os.waitpid(child, 0)
    saved = sorted(
        (not one.name.startswith("error"), one.stat().st_size, one.read_bytes())
        for one in folder.glob("corpus/*")
    )
    inputs = [list(data) for *_, data in saved[:MOST_INPUTS]]
    channel.send("explored", {"inputs": inputs, "executions": count[0]})
