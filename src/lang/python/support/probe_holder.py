"""Finds the variable that holds most of the heap, once a program has run out of memory.

The heap is too large to walk, so the size of a collection is estimated from a few of its items.
"""

from __future__ import annotations

import atexit
import gc
import itertools
import resource
import signal
import sys
import types
from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

ITEMS_SAMPLED = 16
MOST_FIELDS = 200
DEEPEST = 12
MOST_VISITS = 20_000
# If less than this is held, the heap did not fill up: a single allocation was too large.
LEAST_HELD = 256 << 20
TICK_S = 0.01
SHARED = (types.ModuleType, types.CodeType, types.FrameType)


class Holder(NamedTuple):
    file: str
    # A variable of a module, or `Class.field`. Empty for a local variable of a running call.
    name: str


class Weight(NamedTuple):
    size: float
    # The innermost object of a target class that contains most of the size.
    holder: Holder | None = None


class Heap:
    def __init__(self, target: str) -> None:
        self.target = f"{target}/"
        self.seen: set[int] = set()
        self.visits = 0

    def weigh(self, value: Any, depth: int = 0) -> Weight:
        if id(value) in self.seen or isinstance(value, SHARED) or depth > DEEPEST:
            return Weight(0)
        if isinstance(value, type) and not self.holder_of(value):
            return Weight(0)
        self.seen.add(id(value))
        self.visits += 1
        parts, scale = parts_of(value) if self.visits < MOST_VISITS else ([], 0)
        if self.holder_of(value if isinstance(value, type) else type(value)):
            parts = [*fields_of(value).values(), *parts] if scale == 1 else parts
        weights = [self.weigh(part, depth + 1) for part in parts]
        try:
            size = sys.getsizeof(value) + scale * sum(one.size for one in weights)
        except Exception:  # noqa: BLE001 (`__sizeof__` is the target's)
            return Weight(0)
        holder = self.holder_of(value if isinstance(value, type) else type(value))
        for part, weight in zip(parts, weights):  # noqa: B905 (not in 3.9)
            if weight.size > size / 2:
                field = holder and holder._replace(name=holder.name + field_with(value, part))
                return Weight(size, weight.holder or field)
        return Weight(size, holder)

    def holder_of(self, kind: type) -> Holder | None:
        file = getattr(sys.modules.get(kind.__module__), "__file__", None) or ""
        return Holder(file, kind.__name__) if file.startswith(self.target) else None


def fields_of(value: Any) -> dict[str, Any]:
    try:
        return dict(vars(value))
    except TypeError:
        return {}


def field_with(value: Any, part: Any) -> str:
    return next((f".{name}" for name, one in fields_of(value).items() if one is part), "")


def parts_of(value: Any) -> tuple[list[Any], float]:
    """A sample of the objects that a value refers to, and the factor to scale their size by."""
    if isinstance(value, types.FunctionType):
        return [value.__closure__, value.__defaults__, value.__kwdefaults__, value.__dict__], 1
    for kind in (dict, list, tuple, set, frozenset, deque):
        if isinstance(value, kind) and (count := kind.__len__(value)) > MOST_FIELDS:  # type: ignore[arg-type]
            items: Iterable[Any] = dict.items(value) if kind is dict else kind.__iter__(value)  # type: ignore[arg-type]
            step = count // ITEMS_SAMPLED
            chosen = list(itertools.islice(items, step // 2, step * ITEMS_SAMPLED, step))
            parts = [part for pair in chosen for part in pair] if kind is dict else chosen
            return parts, count / ITEMS_SAMPLED
    referents = gc.get_referents(value)
    # An odd step samples both keys and values, which alternate in the list.
    step = len(referents) // MOST_FIELDS | 1
    return referents[::step], step


def variables(target: str, frames: list[types.FrameType]) -> Iterator[tuple[Holder, Any]]:
    """Yields each variable and its value.

    The target's come first, so that memory shared with the caller counts as the target's.
    """
    for module in list(sys.modules.values()):
        file = getattr(module, "__dict__", {}).get("__file__") or ""
        if file.startswith(f"{target}/"):
            own = [item for item in vars(module).items() if not item[0].startswith("__")]
            yield from ((Holder(file, name), value) for name, value in own)
    for frame in sorted(frames, key=lambda one: not is_in(target, one)):
        values = [*frame.f_locals.values(), *frame.f_globals.values()]
        yield from ((Holder(frame.f_code.co_filename, ""), value) for value in values)


def is_in(folder: str, frame: types.FrameType) -> bool:
    return frame.f_code.co_filename.startswith(f"{folder}/")


def heap_size() -> int:
    """The size of the process's data, as the kernel's limit counts it."""
    with open("/proc/self/statm", "rb", buffering=0) as pages:
        return int(pages.read().split()[5]) * resource.getpagesize()


def was_freed() -> bool:
    """Whether memory is available again. It is not if an extension leaked it."""
    try:
        return bool([bytes(1 << 16) for _ in range(LEAST_HELD >> 16)])
    except MemoryError:
        return False


class Watcher:
    """Follows how much the heap grows within each call of the target."""

    def __init__(self, target: str, caller: str) -> None:
        self.target, self.caller = target, caller
        self.call: types.FrameType | None = None
        self.before_call = self.at_last_tick = 0
        signal.signal(signal.SIGVTALRM, self.tick)
        signal.setitimer(signal.ITIMER_VIRTUAL, TICK_S, TICK_S)
        atexit.register(signal.setitimer, signal.ITIMER_VIRTUAL, 0)

    def tick(self, _signal: int, frame: types.FrameType | None) -> None:
        call = None
        while frame:
            call = frame if is_in(self.target, frame) else call
            frame = frame.f_back
        if call is not self.call or not call:
            self.call, self.before_call = call, self.at_last_tick
        self.at_last_tick = heap_size()

    def holder(self, trail: types.TracebackType | None) -> Holder | None:
        """Finds the variable that holds most of the heap.

        Returns None if the stack locates the failure better.
        """
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        frames = []
        while trail:
            if is_in(self.target, trail.tb_frame) or is_in(self.caller, trail.tb_frame):
                frames.append(trail.tb_frame)
            trail = trail.tb_next
        heap = Heap(self.target)
        held: dict[Holder, float] = {}
        for holder, value in variables(self.target, frames):
            heap.visits = 0
            size, inner = heap.weigh(value)
            held[inner or holder] = held.get(inner or holder, 0) + size
        largest = max(held, key=lambda holder: held[holder], default=None)
        if largest and held[largest] >= LEAST_HELD:
            return largest if largest.name or largest.file.startswith(f"{self.caller}/") else None
        # A list that is still being built is in no variable, and the error has freed it. If it grew
        # over many calls of the target, it was the caller's.
        before_call = self.before_call if self.call in frames else self.at_last_tick
        limit = resource.getrlimit(resource.RLIMIT_DATA)[0]
        if before_call > limit / 2 and frames and not is_in(self.target, frames[0]):
            return Holder(frames[0].f_code.co_filename, "") if was_freed() else None
        return None
