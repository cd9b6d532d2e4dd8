"""The files through which stakeout asks and the driver answers."""

import json
import os
from typing import Any

Json = dict[str, Any]


class Channel:
    def __init__(self, folder: str) -> None:
        self.folder = folder
        with open(f"{folder}/request.json", encoding="utf-8") as request:
            self.request: Json = json.load(request)
        self.root: str = self.request["root"] + os.sep
        flags = os.O_WRONLY | os.O_CREAT
        self._events = os.open(f"{folder}/events.jsonl", flags | os.O_APPEND)
        self._current = os.open(f"{folder}/current.json", flags)

    def send(self, event: str, content: object) -> None:
        line = json.dumps({event: content}, ensure_ascii=False) + "\n"
        os.write(self._events, line.encode("utf-8", "replace"))

    def announce(self, case: list[Json]) -> None:
        """Saves the case that is about to run, so that stakeout can find it if the process dies.

        Only the file's first line is read.
        """
        os.pwrite(self._current, json.dumps(case).encode() + b"\n", 0)

    def own_file(self, path: str) -> str | None:
        """A file's path from the target's root, or None if it is outside the target."""
        return path[len(self.root) :] if path.startswith(self.root) else None
