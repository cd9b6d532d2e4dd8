"""Notes the regular expressions that a case runs."""

import re
from typing import Any

from .channel import Json

# A pattern's text, and whether it is tried at only one position.
Use = tuple[str, bool]
FLAGS = {"i": re.IGNORECASE, "m": re.MULTILINE, "s": re.DOTALL, "x": re.VERBOSE}


class Patterns:
    def __init__(self) -> None:
        self.used: set[Use] = set()
        # Those that have not returned, the innermost last.
        self.running: list[Use] = []

    def note(self, frame: Any, event: str, callee: Any) -> None:
        """A function for `sys.setprofile`."""
        pattern = getattr(callee, "__self__", None) if event in ("c_call", "c_return") else None
        if not isinstance(pattern, re.Pattern) or frame.f_globals.get("__package__") == __package__:
            return
        if event == "c_return":
            del self.running[-1:]
            return
        flags = "".join(letter for letter, flag in FLAGS.items() if pattern.flags & flag)
        text = pattern.pattern
        text = text if isinstance(text, str) else text.decode("latin-1")
        use = (f"(?{flags}){text}" if flags else text, callee.__name__.endswith("match"))
        self.used.add(use)
        self.running.append(use)

    def report(self) -> Json:
        def described(use: Use) -> Json:
            return {"text": use[0], "is_anchored": use[1]}

        running = described(self.running[-1]) if self.running else None
        return {"patterns": [described(use) for use in self.used], "running": running}
