"""Has a project's build back end make a wheel (PEP 517), and unpacks it.

Usage: build_wheel.py REQUEST, in the root of a copy of the target, with the build tools on
PYTHONPATH. The request is JSON: the project's `folder`, its `backend` and `backend_path`, the
`output` folder, and whether it `may_ask` for more tools. If it asks, nothing is built, and the
requirements are written to `more.txt` in the output folder.
"""

from __future__ import annotations

import importlib
import json
import os
import re
import shutil
import site
import subprocess
import sys
import tempfile
import traceback
import venv
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

# A snapshot has no history, so a back end that would ask git for the version is given this one.
VERSION = "0.0.0"
VERSION_VARIABLES = (
    "SETUPTOOLS_SCM_PRETEND_VERSION",
    "PDM_BUILD_SCM_VERSION",
    "POETRY_DYNAMIC_VERSIONING_BYPASS",
    "UV_DYNAMIC_VERSIONING_BYPASS",
    "PBR_VERSION",
)
# It stands for the target's root in the metadata, where path dependencies are absolute.
ROOT_URL = "file:///stakeout-target"
LAST_WITH_PKG_RESOURCES = "setuptools<81"


def in_child(hook: Callable[[], None]) -> int:
    """Runs a hook in a process of its own, as PEP 517 asks, with no second import of the back end."""
    if child := os.fork():
        return os.waitpid(child, 0)[1]
    status = 1
    try:
        hook()
        status = 0
    except SystemExit as error:
        print(error, file=sys.stderr)
    except BaseException:  # noqa: BLE001 (the child must not return into its parent's code)
        traceback.print_exc()
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(status)


def call_hooks(request: dict[str, Any], wheels: str) -> None:
    del sys.path[0], sys.argv[1:]
    for tools in os.environ["PYTHONPATH"].split(os.pathsep):
        site.addsitedir(tools)
    sys.path[:0] = [os.path.abspath(folder) for folder in request["backend_path"]]
    module, _, names = request["backend"].partition(":")
    backend: Any = importlib.import_module(module)
    for name in filter(None, names.split(".")):
        backend = getattr(backend, name)
    more = Path(request["output"], "more.txt")

    def ask() -> None:
        try:
            wanted = backend.get_requires_for_build_wheel()
        except ModuleNotFoundError as error:
            if error.name != "pkg_resources":
                raise
            wanted = [LAST_WITH_PKG_RESOURCES]
        if wanted:
            more.write_text("\n".join(wanted))

    if request["may_ask"] and hasattr(backend, "get_requires_for_build_wheel") and in_child(ask):
        sys.exit(1)
    if not more.exists():
        backend.build_wheel(wheels)


def commit_all() -> bool:
    """Gives the copy one tagged commit, for a back end that runs git itself."""
    git = ["git", "-c", "user.name=stakeout", "-c", "user.email=stakeout@example.invalid"]
    steps = ["init --quiet", "add --all", "commit --quiet -m Snapshot", f"tag -am Tag v{VERSION}"]
    return bool(shutil.which("git")) and all(
        subprocess.run(git + step.split(), capture_output=True, check=False).returncode == 0
        for step in steps
    )


def unpack(wheel: Path, output: Path) -> None:
    with zipfile.ZipFile(wheel) as archive:
        for member in archive.infolist():
            member.filename = re.sub(r"^[^/]+\.data/(pure|plat)lib/(?=.)", "", member.filename)
            if not re.match(r"[^/]+\.data/", member.filename):
                path = archive.extract(member, output)
                os.chmod(path, os.stat(path).st_mode | member.external_attr >> 16 & 0o111)
    for metadata in output.glob("*.dist-info/METADATA"):
        text = metadata.read_bytes()
        for root in (Path.cwd().as_uri(), f"file://{Path.cwd()}"):
            text = text.replace(root.encode(), ROOT_URL.encode())
        metadata.write_bytes(text)


def build(request: dict[str, Any], scratch: Path) -> None:
    # The virtual environment hides the packages that are installed in the interpreter itself.
    venv.create(scratch / "venv", symlinks=True)
    programs = [scratch / "venv/bin", Path(os.environ["PYTHONPATH"], "bin"), os.environ["PATH"]]
    os.environ["PATH"] = os.pathsep.join(map(str, programs))
    if not Path(request["folder"], "PKG-INFO").exists():
        os.environ.update(dict.fromkeys(VERSION_VARIABLES, VERSION))
    script = os.path.abspath(__file__)
    command = [str(scratch / "venv/bin/python"), script, json.dumps(request), str(scratch)]

    def attempt() -> subprocess.CompletedProcess[bytes]:
        folder, output = request["folder"] or ".", subprocess.PIPE
        return subprocess.run(command, cwd=folder, stdout=output, stderr=subprocess.STDOUT)  # noqa: PLW1510

    done = attempt()
    if done.returncode and re.search(rb"(?i)\b(git|vcs|scm)\b", done.stdout) and commit_all():
        done = attempt()
    if done.returncode:
        sys.stderr.buffer.write(done.stdout)
        sys.exit(1)
    for wheel in scratch.glob("*.whl"):
        unpack(wheel, Path(request["output"]))


def main() -> None:
    request = json.loads(sys.argv[1])
    request["output"] = os.path.abspath(request["output"])
    if sys.argv[2:]:
        call_hooks(request, sys.argv[2])
    elif os.path.isfile(request["folder"]):
        unpack(Path(request["folder"]), Path(request["output"]))
    else:
        with tempfile.TemporaryDirectory() as scratch:
            build(request, Path(scratch))


if __name__ == "__main__":
    main()
