"""Distinguishes an accidental error in the target from its rejection of a bad argument."""

import dis
import linecache
import re
from types import TracebackType

from .cases import literal, node
from .channel import Channel, Json

ACCIDENTS = (
    *(IndexError, KeyError, AttributeError, TypeError, ZeroDivisionError, NameError),
    *(UnboundLocalError, StopIteration, RuntimeError),
)
LONGEST_LINE = 200
ORDINARY = {"excuse": "it refuses some input with an ordinary error"}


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


def describe(error: BaseException, place: TracebackType, channel: Channel) -> Json:
    names = [one.tb_frame.f_code.co_name for one in trail_of(error) if file_of(one, channel)]
    line = linecache.getline(place.tb_frame.f_code.co_filename, place.tb_lineno)
    return {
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


def is_breakdown(error: BaseException) -> bool:
    """Whether compiled code panicked, or broke the interpreter's rules. Neither is a refusal."""
    is_such = isinstance(error, SystemError) or type(error).__name__ == "PanicException"
    return is_such and not is_raised(error)


def is_own_recursion(error: BaseException, channel: Channel) -> bool:
    """Whether the target's own code recursed too deeply, and not compiled code or a dependency."""
    own = [link for link in trail_of(error) if file_of(link, channel)]
    return isinstance(error, RecursionError) and not is_raised(error) and len(own) > 50


def classify(error: BaseException, place: TracebackType) -> Json:
    """Either an excuse for an exception, or the kind of mistake that `excuses.rs` is to judge."""
    kind, message = type(error), message_of(error)
    line = linecache.getline(place.tb_frame.f_code.co_filename, place.tb_lineno)
    if is_breakdown(error):
        return {}
    if is_raised(error) or kind not in ACCIDENTS:
        return ORDINARY
    if kind in (TypeError, AttributeError):
        if "NoneType" in message:
            return classify_none(kind.__name__, place, line)
        return ORDINARY if kind is TypeError else {"mistake": "wrong_type"}
    if kind is RuntimeError and not re.search("during iteration|StopIteration", message):
        return ORDINARY
    if kind not in (IndexError, KeyError):
        mistakes = {ZeroDivisionError: "zero_divisor", StopIteration: "exhausted"}
        return {"mistake": mistakes.get(kind)}
    if re.search(r"\.format(_map)?\(", line):
        return {"excuse": f"{kind.__name__} comes of a format that the caller gave"}
    indexes = re.findall(r"\w+", " ".join(re.findall(r"\w\[([^\]]*)\]", line)))
    if kind is KeyError and error.args:
        key = literal(error.args[0]) or node("text", message)
        return {"mistake": {"missing_key": key}, "indexes": indexes}
    return {"mistake": "missing_item", "indexes": indexes}


def classify_none(name: str, place: TracebackType, line: str) -> Json:
    code, values = place.tb_frame.f_code, place.tb_frame.f_locals
    state = getattr(values.get("self"), "__dict__", {})
    if any(state.get(field, 0) is None for field in re.findall(r"self\.(\w+)", line)):
        return {"excuse": f"{name} comes of a field that has not been set yet"}
    parameters = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    if any(values.get(word, 0) is None for word in re.findall(r"\w+", line) if word in parameters):
        return {"excuse": f"{name} comes of an argument that is None"}
    return {"mistake": "null"}
