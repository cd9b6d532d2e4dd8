"""Evaluates a file of calls, one a line, against a Python package. `witness.py` gives the output."""

import dis
import re
import sys
from pathlib import Path


def describe(error: Exception, package: Path) -> str:
    frames = []
    frame = error.__traceback__
    while frame:
        frames.append(frame)
        frame = frame.tb_next
    is_inside = [Path(one.tb_frame.f_code.co_filename).is_relative_to(package) for one in frames]
    instruction = dis.opname[frames[-1].tb_frame.f_code.co_code[frames[-1].tb_lasti]]
    if not any(is_inside):
        kind = "failed"
    elif is_inside[-1] and instruction == "RAISE_VARARGS":
        kind = "refused"
    else:
        kind = "crashed"
    return f"{kind} {type(error).__name__}: {str(error)!r}"


def main() -> None:
    package, calls = map(Path, sys.argv[1:])
    sys.path[:0] = [str(package / "src"), str(package)]
    lines = [line for line in calls.read_text(encoding="utf-8").splitlines() if line]
    imports = [line for line in lines if line.startswith("from ")]
    names: dict[str, object] = {}
    exec("\n".join(imports), names)  # noqa: S102
    print("loaded")
    for line in lines[len(imports) :]:
        try:
            # An object's address differs from run to run.
            print("returned", re.sub(r" at 0x\w+", "", ascii(eval(line, names))))
        except Exception as error:  # noqa: BLE001
            print(describe(error, package))


if __name__ == "__main__":
    main()
