"""Gathers hints about the form of the target's inputs: example calls, patterns and option names."""

import ast
import contextlib
import importlib
import json
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from . import examples
from .cases import label
from .channel import Channel, Json

LARGEST_FILE = 500_000
MOST_FILES = 300
PROSE = (".md", ".rst", ".txt", "METADATA")
OPTIONS = re.compile(r"(?i)(kw|kwargs|kwds|opts|options|config|settings|params)$")


def compiled_on_import(channel: Channel, modules: set[str]) -> list[Json]:
    """The regular expressions that the modules compile, many of which are built from parts."""
    found: list[Json] = []
    original = re.compile

    def compile_and_note(pattern: Any, flags: Any = 0) -> Any:
        compiled, caller = original(pattern, flags), sys._getframe(1)
        file = channel.own_file(caller.f_code.co_filename)
        if file and isinstance(compiled.pattern, str):
            text = ("(?x)" if compiled.flags & re.VERBOSE else "") + compiled.pattern
            found.append({"file": file, "line": caller.f_lineno, "text": text})
        return compiled

    re.compile = compile_and_note
    for name in sorted(modules):
        with contextlib.suppress(BaseException):
            importlib.import_module(name)
    re.compile = original
    return found


def spelled_out(tree: ast.AST) -> Iterator[tuple[str, ast.Constant]]:
    """The strings that are given to `re`, and the keys that are looked up in a table of options."""
    for one in ast.walk(tree):
        if isinstance(one, ast.Call) and isinstance(one.func, ast.Attribute) and one.args:
            owner, text = one.func.value, one.args[0]
        elif isinstance(one, ast.Subscript):
            owner, text = one.value, one.slice
        else:
            continue
        name = getattr(owner, "id", None) or getattr(owner, "attr", "")
        is_text = isinstance(text, ast.Constant) and isinstance(text.value, str)
        if isinstance(text, ast.Constant) and is_text and (name == "re" or OPTIONS.search(name)):
            yield "pattern" if name == "re" else "option", text


def docstrings(tree: ast.AST) -> Iterator[str]:
    for one in ast.walk(tree):
        if isinstance(one, (ast.Module, ast.ClassDef, ast.FunctionDef)):
            yield ast.get_docstring(one) or ""


def serve(channel: Channel) -> None:
    catalogue = json.loads(Path(channel.request["catalogue"]).read_bytes())
    signatures = catalogue["functions"] + [one["makers"][0] for one in catalogue["classes"]]
    callables: dict[str, list[Json]] = {}
    for one in signatures:
        callables.setdefault(one["name"]["path"][-1], []).append(one["name"])
    modules = {one["name"]["module"] for one in signatures}
    methods = {label(one) for kind in catalogue["classes"] for one in kind["methods"]}
    for pattern in compiled_on_import(channel, modules):
        channel.send("pattern", pattern)
    root = Path(channel.root)
    paths = [
        one for one in sorted(channel.project.rglob("*")) if one.name.endswith((".py", *PROSE))
    ]
    paths = [one for one in paths if one.is_file() and one.stat().st_size <= LARGEST_FILE]
    for path in paths[:MOST_FILES]:
        file, text = str(path.relative_to(root)), path.read_text(errors="replace")
        reader = examples.Reader(callables, {name.split(".")[0] for name in modules})
        # A file may be for another version of Python, and looking up a name may run any code.
        with contextlib.suppress(Exception):
            if file in catalogue["lines"]:
                tree = ast.parse(text)
                for kind, one in spelled_out(tree):
                    channel.send(kind, {"file": file, "line": one.lineno, "text": one.value})
                text = "\n".join(docstrings(tree))
            is_program = path.suffix == ".py" and file not in catalogue["lines"]
            for statement in [ast.parse(text)] if is_program else examples.statements(text):
                reader.visit(statement)
        for case in reader.found:
            module = case[0]["name"]["module"]
            if module in modules if module else label(case[-1]) in methods:
                channel.send("example", case)
