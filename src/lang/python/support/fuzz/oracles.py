"""Checks the results of a case whose calls did not crash."""

from typing import Any

from .cases import Case, build, find, label
from .channel import Json

IDS = 8
SHORTEST_ID = 16
PASSED = {"returned": "plain"}


def check(oracle: Json, case: Case, result: Any) -> Json:
    match oracle["kind"]:
        case "round_trip":
            return round_trip(oracle["of"], case[0], result)
        case "state":
            return distinct(oracle["of"])
    raise NotImplementedError(oracle["kind"])


def round_trip(decoder: Json, call: Json, encoded: Any) -> Json:
    value, failed = build(call["arguments"][0]["value"]), {"failed": {"kind": "round_trip"}}
    if not encoded or not isinstance(encoded, (str, bytes, bytearray)):
        return {"stopped": "it gives no text or bytes to decode"}
    try:
        decoded = find(decoder)(encoded)
    except Exception:  # noqa: BLE001 (whatever it is, the encoder's output is refused)
        return failed
    if decoded == value:
        return PASSED
    if type(decoded) is not type(value):
        return {"stopped": "the value comes back as another type"}
    if encoded != value and find(call["name"])(decoded) == encoded:
        return {"stopped": "the value comes back in a form that encodes the same"}
    return failed


def distinct(generators: list[Json]) -> Json:
    for name in generators:
        ids = [find(name)() for _ in range(IDS)]
        if not all(isinstance(one, str) and len(one) >= SHORTEST_ID for one in ids):
            return {"stopped": "it gives no ids"}
        if len(set(ids)) < IDS:
            return {"failed": {"kind": "repeats", "function": label({"name": name})}}
    return PASSED
