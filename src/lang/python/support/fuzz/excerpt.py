"""Extracts a property test and what it needs from its file, to be called with fixed values."""

import ast
import builtins
import importlib.util
import re
import sys
from pathlib import Path
from types import ModuleType

from .channel import Json

# What stands in for Hypothesis in a test's body, and the names that its printer uses.
STAND_INS = {
    "assume": "def assume(condition):\n    if not condition:\n        raise SystemExit(0)",
    "note": "def note(value):\n    pass",
    "event": "def event(*values):\n    pass",
    "target": "def target(*values, **labels):\n    pass",
    "multiple": "def multiple(*values):\n    return values",
    "RuleBasedStateMachine": "class RuleBasedStateMachine:\n    def teardown(self):\n        pass",
}
PRINTED = {
    "inf": "from math import inf",
    "nan": "from math import nan",
    "Decimal": "from decimal import Decimal",
    "Fraction": "from fractions import Fraction",
    "UUID": "from uuid import UUID",
    "Draws": "class Draws:\n    def __init__(self, *values):\n        self.values = list(values)\n\n"
    "    def draw(self):\n        return self.values.pop(0)",
}
MARKS = r"(\w+\.)*(given|settings|example|seed|rule|initialize|invariant|precondition|mark\.\w+)\b"


def used(tree: ast.AST) -> set[str]:
    return {one.id for one in ast.walk(tree) if isinstance(one, ast.Name)}


def bound(statement: ast.stmt) -> set[str]:
    if isinstance(statement, (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)):
        return {statement.name}
    names = set()
    for one in ast.walk(statement):
        if isinstance(one, ast.alias):
            names.add((one.asname or one.name).split(".")[0])
        elif isinstance(one, ast.Name) and isinstance(one.ctx, ast.Store):
            names.add(one.id)
    return names


class Plain(ast.NodeTransformer):
    """Removes decorators, bundles, the strategies of draws, and a class's other tests."""

    def __init__(self, test: str) -> None:
        self.test = test.split(".")[-1]

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        marks = node.decorator_list
        node.decorator_list = [one for one in marks if not re.match(MARKS, ast.unparse(one))]
        for argument in node.args.args if node.decorator_list != marks else []:
            argument.annotation = None
        return self.generic_visit(node)

    def visit_ClassDef(self, node: ast.ClassDef) -> ast.AST:
        def is_needed(member: ast.stmt) -> bool:
            if isinstance(member, ast.FunctionDef):
                return member.name == self.test or not member.name.startswith("test")
            return "Bundle(" not in ast.unparse(member)

        node.body = [member for member in node.body if is_needed(member)] or [ast.Pass()]
        marks = node.decorator_list
        node.decorator_list = [one for one in marks if not re.match(MARKS, ast.unparse(one))]
        return self.generic_visit(node)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        if ast.unparse(node.func) == "data.draw":
            node.args, node.keywords = [], []
        return self.generic_visit(node)


def statements(module: ModuleType, test: str) -> list[ast.stmt]:
    """The module's statements, with one import per name, so that unused ones can be left out."""
    found: list[ast.stmt] = []
    for one in Plain(test).visit(ast.parse(Path(module.__file__ or "").read_bytes())).body:
        if isinstance(one, ast.ImportFrom):
            source = "." * one.level + (one.module or "")
            source = importlib.util.resolve_name(source, module.__package__)
            for alias in one.names:
                if source.startswith("hypothesis") and alias.name in STAND_INS and not alias.asname:
                    found += ast.parse(STAND_INS[alias.name]).body
                else:
                    found.append(ast.ImportFrom(source, [alias], 0))
        elif isinstance(one, ast.Import):
            found += [ast.Import([alias]) for alias in one.names]
        else:
            found.append(one)
    return found


def program(module: ModuleType, test: str, failing: list[str], control: list[str]) -> str:
    def indented(lines: list[str]) -> str:
        return "".join(f"    {line}\n" for text in lines for line in text.splitlines())

    calls = f'if "control" in sys.argv:\n{indented(control)}else:\n{indented(failing)}'
    whole = statements(module, test)
    needed = used(ast.parse(calls)) | {"*", "annotations"}
    while True:
        kept = [one for one in whole if bound(one) & needed]
        more = needed.union(*map(used, kept))
        if more == needed:
            break
        needed = more
    missing = used(ast.parse(calls)).difference(dir(builtins), *map(bound, kept))
    added = [PRINTED[name] for name in sorted(missing) if name in PRINTED]
    added += [f"import {name}" for name in sorted(missing) if name in sys.stdlib_module_names]
    parts = [ast.unparse(ast.fix_missing_locations(one)) for one in kept] + added
    imports = [part for part in parts if part.startswith(("import ", "from "))]
    return "\n\n\n".join(["\n".join(imports), *[one for one in parts if one not in imports], calls])


def reproducer(source: str, helpers: dict[str, Path]) -> Json:
    """The reproducer's files, with the test helpers that it imports, and the packages it needs."""
    files, waiting = {"repro.py": source}, [source]
    while waiting:
        imports = " ".join(re.findall(r"(?m)^\s*(?:from|import) .*", waiting.pop()))
        for name, path in helpers.items():
            file = name.replace(".", "/") + ("/__init__.py" if path.stem == "__init__" else ".py")
            if file not in files and name.split(".")[-1] in re.findall(r"\w+", imports):
                files[file] = path.read_text()
                waiting.append(files[file])
    text = "\n".join(files.values())
    needs = re.findall(r"(?m)^\s*(?:from|import) (atheris|hypothesis|pytest)\b", text)
    return {"entry": "repro.py", "files": files, "needs": sorted(set(needs))}
