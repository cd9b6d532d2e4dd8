"""Describes each call of one function of the target: its documentation, and any mistyped argument.

The probe loads it for one more run of a reproducer that has failed. The last record is the call
that failed.
"""

from __future__ import annotations

import gc
import inspect
import itertools
import sys
import threading
import types
import typing
from collections import abc
from types import CodeType, FrameType
from typing import Any

MOST_ITEMS = 100
LONGEST_DOCS = 8000
# The types that a type checker accepts in place of each key.
PROMOTIONS: dict[type, tuple[type, ...]] = {
    float: (int,),
    complex: (int, float),
    bytes: (bytearray, memoryview),
}
UNIONS = (typing.Union, getattr(types, "UnionType", typing.Union))


def fits(value: object, hint: Any) -> bool:
    """Whether a value may have a type. False only if it certainly does not."""
    origin, given = typing.get_origin(hint), typing.get_args(hint)
    if hint is None:
        return value is None
    if hasattr(hint, "__supertype__"):
        return fits(value, hint.__supertype__)
    if origin in UNIONS:
        return any(fits(value, one) for one in given)
    if origin is typing.Literal:
        return value in given
    if origin is typing.Annotated:
        return fits(value, given[0])
    kind = origin or hint
    # `isinstance` is no use for `typing`'s classes: no file is an instance of `typing.IO`.
    if not isinstance(kind, type) or kind.__module__ == "typing":
        return True
    try:
        if not isinstance(value, (kind, *PROMOTIONS.get(kind, ()))):
            return False
    except TypeError:
        return True
    return kind.__module__ not in ("builtins", "collections.abc") or items_fit(value, given)


def items_fit(value: object, given: tuple[Any, ...]) -> bool:
    """Checks the items of built-in collections only, since reading those has no side effects."""
    if isinstance(value, dict) and len(given) == 2:
        items = itertools.islice(value.items(), MOST_ITEMS)
        return all(fits(key, given[0]) and fits(item, given[1]) for key, item in items)
    if isinstance(value, tuple) and len(given) > 1 and given[1] is not ...:
        return len(value) == len(given) and all(map(fits, value, given))
    if isinstance(value, (list, tuple, set, frozenset)) and given:
        return all(fits(item, given[0]) for item in itertools.islice(value, MOST_ITEMS))
    return True


def arguments_of(frame: FrameType) -> tuple[list[object], dict[str, object]]:
    names, rest, named_rest, values = inspect.getargvalues(frame)
    count = frame.f_code.co_argcount
    positional = [values[name] for name in names[:count]] + list(values[rest] if rest else ())
    named = {name: values[name] for name in names[count:]}
    return positional, {**named, **(values[named_rest] if named_rest else {})}


def mistyped(function: Any, frame: FrameType) -> str:
    """Describes the first argument that does not fit its annotation, if any.

    A decorator's wrapper is checked against the signature of the function that it wraps.
    """
    signature, scope = inspect.signature(function), inspect.unwrap(function).__globals__
    positional, named = arguments_of(frame)
    for name, bound in signature.bind(*positional, **named).arguments.items():
        parameter = signature.parameters[name]
        if parameter.annotation is parameter.empty or bound is parameter.default:
            continue
        try:
            holder = types.SimpleNamespace(__annotations__={name: parameter.annotation})
            hint = typing.get_type_hints(holder, scope)[name]
        except Exception:  # noqa: BLE001, S112 (it may name what only a type checker imports)
            continue
        values = bound if parameter.kind is parameter.VAR_POSITIONAL else [bound]
        for value in bound.values() if parameter.kind is parameter.VAR_KEYWORD else values:
            if not fits(value, hint):
                declared, got = inspect.formatannotation(hint), type(value).__name__
                return f"`{name}` is declared as `{declared}`, and the `{got}` given does not fit"
    return ""


def docs_of(function: Any, frame: FrameType) -> str:
    owners = [function]
    if function.__name__ in ("__init__", "__new__"):
        for first in arguments_of(frame)[0][:1]:
            owners.append(first if isinstance(first, type) else type(first))
    return "\n\n".join(inspect.getdoc(one) or "" for one in owners)[:LONGEST_DOCS]


def watch(target: str, entry: str, record: abc.Callable[..., None]) -> None:
    """Records the calls of `entry`, which is `file:function` from the target's root."""
    file, _, name = f"{target}/{entry}".rpartition(":")
    functions: dict[CodeType, list[Any]] = {}
    last: dict[str, dict[str, str]] = {}

    def function_of(frame: FrameType) -> Any:
        """Finds the function that a frame is running.

        All the wrappers that one decorator made share their code, so their closure cells are
        compared.
        """
        code = frame.f_code
        if code not in functions:
            functions[code] = [one for one in gc.get_referrers(code) if inspect.isfunction(one)]
        for function in functions[code]:
            cells = zip(code.co_freevars, function.__closure__ or ())  # noqa: B905 (not in 3.9)
            if all(cell.cell_contents is frame.f_locals[free] for free, cell in cells):
                return function
        raise LookupError

    def on_event(frame: FrameType, event: str, _: object) -> None:
        code, caller = frame.f_code, frame.f_back
        if event != "call" or (code.co_name, code.co_filename) != (name, file):
            return
        # Skip calls from within the target, since the reproducer did not choose their arguments.
        while caller and caller.f_code.co_filename.startswith(f"{target}/"):
            if caller.f_code.co_name == name or not is_wrapper(caller):
                return
            caller = caller.f_back
        # A generator or a coroutine is also "called" each time that it resumes.
        if frame.f_lineno > code.co_firstlineno:
            return
        try:
            function = function_of(frame)
            call = {"docs": docs_of(function, frame), "mistyped": mistyped(function, frame)}
        except Exception:  # noqa: BLE001 (nothing here may change the run)
            call = {}
        if call != last.get("call"):
            last["call"] = call
            record("call", **call)

    def is_wrapper(frame: FrameType) -> bool:
        try:
            return hasattr(function_of(frame), "__wrapped__")
        except (LookupError, ValueError):
            return False

    threading.setprofile(on_event)
    sys.setprofile(on_event)
