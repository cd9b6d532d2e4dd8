"""The socket through which stakeout asks and the driver answers, one line of JSON at a time."""

import json
import os
from pathlib import Path
from typing import Any

Json = dict[str, Any]
SOCKET = 3


class Channel:
    def __init__(self) -> None:
        os.set_inheritable(SOCKET, False)
        self._reader, self._writer = os.fdopen(SOCKET, "rb"), os.fdopen(os.dup(SOCKET), "wb")
        self.request = self.receive()
        self.root: str = self.request["root"] + os.sep
        # How the project is installed. `place_wheels.py` writes this.
        self.layout: Json = json.loads(Path(self.root, ".stakeout-site/layout.json").read_bytes())
        self.project = Path(self.root, self.layout["folder"])

    def receive(self) -> Json:
        """The next message, which is empty once stakeout has no more."""
        message: Json = json.loads(self._reader.readline() or "{}")
        return message

    def send(self, event: str, content: object) -> None:
        line = json.dumps({event: content}, ensure_ascii=False) + "\n"
        self._writer.write(line.encode("utf-8", "replace"))
        self._writer.flush()

    def own_file(self, path: str) -> str | None:
        """A file's path from the target's root, or None if it is outside the target."""
        return path[len(self.root) :] if path.startswith(self.root) else None
