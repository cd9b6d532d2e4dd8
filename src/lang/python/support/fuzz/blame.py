"""Distinguishes an accidental error in the target from its rejection of a bad argument."""

import dis
import linecache
import re
from types import TracebackType

from .cases import Case, build, nodes, numbers
from .channel import Channel, Json

ACCIDENTS = (
    *(IndexError, KeyError, AttributeError, TypeError, ZeroDivisionError, NameError),
    *(UnboundLocalError, StopIteration, RuntimeError, SystemError),
)
LONGEST_LINE = 200
REFUSES = "it refuses some input, on purpose or with an ordinary error"
# Names of methods that, as in Python's own collections, raise when an item is missing.
LOOK_UP = re.compile(
    r"(?i)(?:^|[._])(get|del|set|pop|peek|remove|first|last|top|next|nth|dequeue)(item|left|right|min|max)?(_|$)"
)
POSITION = re.compile(r"(?i)^[ijkn]$|index|idx|pos|offset|start|stop|^end$|axis|col|row")


def trail_of(error: BaseException) -> list[TracebackType]:
    trail, link = [], error.__traceback__
    while link:
        trail.append(link)
        link = link.tb_next
    return trail


def place_of(error: BaseException, channel: Channel) -> TracebackType | None:
    """The target's innermost frame."""
    own = (one for one in reversed(trail_of(error)) if file_of(one, channel))
    return next(own, None)


def file_of(link: TracebackType, channel: Channel) -> str | None:
    return channel.own_file(link.tb_frame.f_code.co_filename)


def message_of(error: BaseException) -> str:
    try:
        return str(error)[:300]
    except Exception:  # noqa: BLE001 (`__str__` is the target's)
        return ""


def describe(kind: str, error: BaseException, place: TracebackType, channel: Channel) -> Json:
    names = [one.tb_frame.f_code.co_name for one in trail_of(error) if file_of(one, channel)]
    line = linecache.getline(place.tb_frame.f_code.co_filename, place.tb_lineno)
    return {
        "kind": kind,
        "name": type(error).__name__,
        "message": message_of(error),
        "file": file_of(place, channel),
        "function": next((name for name in reversed(names) if not name.startswith("<")), ""),
        "line": place.tb_lineno,
        "text": " ".join(line.split())[:LONGEST_LINE],
    }


def is_raised(error: BaseException) -> bool:
    """Whether the error came from a `raise` or an `assert`, and not from a failed operation."""
    last = trail_of(error)[-1]
    return dis.opname[last.tb_frame.f_code.co_code[last.tb_lasti]] == "RAISE_VARARGS"


def is_deliberate(error: BaseException, place: TracebackType) -> bool:
    """Whether a `raise` of the target's own refused the input."""
    return not place.tb_next and is_raised(error) and not isinstance(error, AssertionError)


def is_own_recursion(error: BaseException, channel: Channel) -> bool:
    """Whether the target's own code recursed too deeply, and not compiled code or a dependency."""
    own = [link for link in trail_of(error) if file_of(link, channel)]
    return isinstance(error, RecursionError) and not is_raised(error) and len(own) > 50


def excuse(error: BaseException, place: TracebackType, case: Case) -> str | None:
    """Why the exception from the last call of `case` is not a bug, or None if it may be one."""
    kind, message = type(error), message_of(error)
    name = kind.__name__
    if is_raised(error) or kind not in ACCIDENTS:
        return REFUSES
    call = case[-1]
    line = linecache.getline(place.tb_frame.f_code.co_filename, place.tb_lineno)
    if kind in (TypeError, AttributeError):
        return type_excuse(error, place, line, case)
    if kind is ZeroDivisionError and any(abs(float(one["of"])) < 1e-9 for one in numbers(case)):
        return "ZeroDivisionError comes of a zero that the caller gave"
    if kind is RuntimeError and not re.search("during iteration|StopIteration", message):
        return REFUSES
    if kind in (IndexError, KeyError, StopIteration):
        if re.search(r"\.format(_map)?\(", line) and kind is not StopIteration:
            return f"{name} comes of a format that the caller gave"
        if kind is KeyError and error.args and is_given(error.args[0], [call]):
            return "KeyError names a key that the caller gave"
        if is_look_up(call, line, kind):
            return f"{name} says that there is no such item"
    return None


def type_excuse(error: BaseException, place: TracebackType, line: str, case: Case) -> str | None:
    name = type(error).__name__
    if "NoneType" not in message_of(error):
        if isinstance(error, TypeError):
            return REFUSES
        is_declared = all(call["declared"] for call in case)
        return None if is_declared else f"{name} comes of a type that it does not claim to take"
    state = getattr(place.tb_frame.f_locals.get("self"), "__dict__", {})
    if any(state.get(field, 0) is None for field in re.findall(r"self\.(\w+)", line)):
        return f"{name} comes of a field that has not been set yet"
    code, values = place.tb_frame.f_code, place.tb_frame.f_locals
    parameters = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    is_left_out = any(
        values.get(word, 0) is None for word in re.findall(r"\w+", line) if word in parameters
    )
    if is_left_out or any(one.get("of") == {"kind": "null"} for one in nodes(case)):
        return f"{name} comes of an argument that is None"
    return None


def is_given(key: object, case: Case) -> bool:
    text = (key.decode("latin-1") if isinstance(key, bytes) else str(key)).strip().casefold()
    for one in nodes(case):
        given = one["of"] if one["kind"] == "fixed" else one
        if given["kind"] == "bytes" and (key in given["of"] or isinstance(key, bytes)):
            return True
        written = build(given) if given["kind"] == "repeat" else given.get("of")
        if text in str(written).casefold() and given["kind"] != "call":
            return True
    return False


def is_look_up(call: Json, line: str, kind: type) -> bool:
    numeric = [one["name"] for one in call["arguments"] if numbers([{"arguments": [one]}])]
    subscripts = " ".join(re.findall(r"\w\[([^\]]*)\]", line))
    if any(POSITION.search(one) or one in re.findall(r"\w+", subscripts) for one in numeric):
        return kind is not StopIteration
    return bool(LOOK_UP.search(call["name"]["path"][-1]))
