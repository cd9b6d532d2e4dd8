"""Gives a compiled function the signature that the project's `.pyi` files have for it."""

import ast
import contextlib
import inspect
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from . import shapes
from .channel import Json

LAZY_ANNOTATIONS = "from __future__ import annotations\n"


def is_compiled(member: Any) -> bool:
    if inspect.isclass(member):
        makers = (getattr(member, name) for name in ("__init__", "__new__"))
        # A class that Python code defines has a dictionary or slots, or one of these methods.
        is_in_python = any(name in vars(member) for name in ("__dict__", "__slots__"))
        return not is_in_python and not any(map(inspect.isfunction, makers))
    return inspect.isbuiltin(member) or inspect.ismethoddescriptor(member)


def lenient(parameters: list[Json]) -> list[Json]:
    """Stubs often name types that exist only for a type checker, so values are guessed for those."""
    guess = {"shape": shapes.UNKNOWN, "guessed": True}
    return [one | guess if one["shape"]["kind"] == "unsupported" else one for one in parameters]


def statements(body: list[ast.stmt]) -> Iterator[ast.stmt]:
    for one in body:
        yield from statements(one.body + one.orelse) if isinstance(one, ast.If) else [one]


def takes_one(value, /):  # type: ignore[no-untyped-def]
    """Stands for a function of which nothing is known."""


class Stubs:
    def __init__(self, reader: shapes.Reader) -> None:
        self.reader = reader

    def typed(self, member: Any, name: Json, is_bound: bool) -> tuple[Any, bool]:
        """Something that has the member's signature, and whether it first takes `self`."""
        owner = getattr(member, "__objclass__", member)
        path = member.__qualname__.split(".")
        for module in (name["module"], owner.__module__ or ""):
            for inner in (["__init__"], ["__new__"]) if inspect.isclass(member) else ([],):
                with contextlib.suppress(OSError, SyntaxError, ValueError):
                    if function := self.declared(module, path + inner):
                        return function, is_bound or bool(inner)
        with contextlib.suppress(ValueError, TypeError):
            inspect.signature(member)
            return member, is_bound
        return takes_one, False

    def declared(self, module: str, path: list[str]) -> Any:
        file = Path(getattr(sys.modules.get(module), "__file__", None) or "/missing")
        stem = file.name.partition(".")[0]
        folder = file.parent.parent if stem == "__init__" else file.parent
        places = [file.with_name(f"{stem}.pyi"), folder / f"{module}-stubs/__init__.pyi"]
        stub = next((place for place in places if place.is_file()), None)
        whole = list(statements(ast.parse(stub.read_bytes()).body)) if stub else []
        body, found = whole, None
        for part in path:
            found = next((one for one in body if getattr(one, "name", None) == part), None)
            body = list(statements(getattr(found, "body", [])))
        if not isinstance(found, ast.FunctionDef):
            return None
        # The reader looks up the names in annotations under the function's `__module__`.
        if str(stub) not in self.reader.scopes:
            scope = self.reader.scopes[str(stub)] = dict(self.reader.scope(module))
            for one in whole:
                if isinstance(one, (ast.Import, ast.ImportFrom, ast.Assign, ast.AnnAssign)):
                    with contextlib.suppress(Exception):
                        exec(LAZY_ANNOTATIONS + ast.unparse(one), scope)  # noqa: S102
        found.decorator_list, made = [], dict(self.reader.scopes[str(stub)], __name__=str(stub))
        with contextlib.suppress(Exception):
            exec(LAZY_ANNOTATIONS + ast.unparse(found), made)  # noqa: S102
            return made[found.name]
        return None
