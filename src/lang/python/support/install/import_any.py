"""Imports the modules that are named, until one loads. If none does, it says why, and exits 1."""

import importlib
import os
import site
import sys
import traceback


def main() -> None:
    names, errors = sys.argv[1:], []
    del sys.path[0], sys.argv[1:]
    site.setquit()
    for name in names:
        try:
            importlib.import_module(name)
            # The target's threads and exit handlers are not waited for.
            os._exit(0)
        except BaseException as error:  # noqa: BLE001 (a module may even exit)
            frames = traceback.extract_tb(error.__traceback__)
            own = [one for one in frames if one.filename.startswith(os.getcwd() + os.sep)]
            place = f" ({os.path.relpath(own[-1].filename)}:{own[-1].lineno})" if own else ""
            errors.append(f"`import {name}` fails{place} with {type(error).__name__}: {error}")
    print("", *errors[:3], sep="\n", file=sys.stderr, flush=True)
    os._exit(1)


if __name__ == "__main__":
    main()
