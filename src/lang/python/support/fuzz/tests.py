"""Finds the project's Hypothesis tests and Atheris harnesses, and tells their files apart."""

import ast
import json
import os
import re
import sys
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path

from . import blame
from .channel import Channel, Json

TESTS = r"(^|/)(tests?/|test_|conftest)"


class TestFiles:
    """Tells the files of tests from the code that they test."""

    def __init__(self, channel: Channel) -> None:
        self.channel, self.request = channel, channel.request
        catalogued = json.loads(Path(self.request["catalogue"]).read_bytes())["lines"]
        # A dependency in another folder of the target is no test either.
        installed = channel.layout["sources"] + channel.layout["generated"]
        self.shipped = {*catalogued, *(one for one in installed if not re.search(TESTS, one))}

    def is_test_file(self, path: str) -> bool:
        is_shipped = self.channel.own_file(path) in self.shipped
        return path.startswith(self.request["folder"] + "/") and not is_shipped

    def is_in_target(self, error: BaseException) -> bool:
        files = [one.tb_frame.f_code.co_filename for one in blame.trail_of(error)]
        own = [file for file in files if self.is_test_file(file) or self.channel.own_file(file)]
        return bool(own) and not self.is_test_file(own[-1])

    def helpers(self) -> dict[str, Path]:
        files = {name: getattr(one, "__file__", None) for name, one in list(sys.modules.items())}
        return {name: Path(one) for name, one in files.items() if one and self.is_test_file(one)}


def complaint(error: BaseException) -> str:
    places = traceback.extract_tb(error.__traceback__)
    inner = r"/hypothesis/|/stakeout_fuzz/|<frozen|/importlib/|/contextlib"
    own = [one for one in places if not re.search(inner, one.filename)]
    return "".join(traceback.format_exception_only(error) + traceback.format_list(own[-2:]))


def property_tests(tree: ast.Module) -> Iterator[tuple[str, int]]:
    def has(function: ast.stmt, decorator: str) -> bool:
        marks = getattr(function, "decorator_list", [])
        return any(re.match(rf"(\w+\.)*{decorator}\(", ast.unparse(mark)) for mark in marks)

    for one in tree.body:
        if isinstance(one, ast.FunctionDef) and has(one, "given"):
            yield one.name, one.lineno
        elif isinstance(one, ast.ClassDef):
            if any(has(member, "rule") for member in one.body):
                yield one.name, one.lineno
            for member in one.body:
                if isinstance(member, ast.FunctionDef) and has(member, "given"):
                    yield f"{one.name}.{member.name}", member.lineno


def is_call_of(one: ast.AST, names: str) -> bool:
    """Whether this is a call of one of the functions of Atheris that a pattern names."""
    return isinstance(one, ast.Call) and is_name_of(one.func, names)


def is_name_of(one: ast.expr, names: str) -> bool:
    return bool(re.fullmatch(rf"(atheris\.)?({names})", ast.unparse(one)))


def own_files(project: Path) -> Iterator[Path]:
    """The project's Python files, without those of the projects that are nested in it."""
    for folder, inner, names in os.walk(project):
        manifests = ("pyproject.toml", "setup.py")
        inner[:] = [
            name
            for name in sorted(inner)
            if re.search("test|fuzz", name)
            or not any(Path(folder, name, manifest).exists() for manifest in manifests)
        ]
        yield from (Path(folder, name) for name in sorted(names) if name.endswith(".py"))


def find(channel: Channel, skip: Callable[[str, str], None]) -> Iterator[Json]:
    for path in own_files(channel.project):
        file = channel.own_file(str(path)) or ""
        source = path.read_text(errors="replace") if path.is_file() else ""
        if not re.search(r"(?m)^(from|import) hypothesis|^\s*(from|import) atheris\b", source):
            continue
        try:
            tree = ast.parse(source)
        except SyntaxError as error:
            skip(file, f"it does not parse: {error}")
            continue
        for name, line in property_tests(tree):
            yield {"file": file, "name": name, "line": line}
        if any(is_call_of(one, "Setup") for one in ast.walk(tree)):
            yield {"file": file, "fuzzer": "atheris"}
