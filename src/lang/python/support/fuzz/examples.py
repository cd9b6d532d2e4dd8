"""Reads the calls that tests and docs make of the target, with their literal arguments."""

import ast
import builtins
import contextlib
import re
import textwrap
from collections.abc import Iterator

from .cases import Case, find, literal, node
from .channel import Json

MOST_VALUES = 60
MOST_ITEMS = 40
LONGEST_SOURCE = 200
LONGEST_TEXT = 2000
LONGEST_HISTORY = 8
LONGEST_STATEMENT = 25
# Modules that an example may use, since their functions only build values.
PURE_MODULES = {
    *("datetime", "decimal", "fractions", "collections", "itertools", "operator"),
    *("math", "string", "uuid", "ipaddress", "re", "pathlib", "io"),
}
PURE_BUILTINS = {
    *("abs", "all", "any", "bool", "bytearray", "bytes", "chr", "complex", "dict", "enumerate"),
    *("filter", "float", "frozenset", "int", "isinstance", "iter", "len", "list", "map", "max"),
    *("min", "object", "ord", "range", "repr", "reversed", "set", "slice", "sorted", "str", "sum"),
    *("tuple", "type", "zip"),
}
STATEMENT = re.compile(r"\s*(?:(?:import|from|for|with|assert) |[\w.\[\]'\", ]+ = |[\w.]+[(\[])")
COLLECTIONS = {ast.List: "list", ast.Tuple: "tuple", ast.Set: "set"}


def statements(text: str) -> Iterator[ast.AST]:
    """The Python statements found in prose, with or without the interpreter's prompts."""
    lines = [re.sub(r"^\s*(>>>|\.\.\.) ", "", line) for line in text.splitlines()]
    at = 0
    while at < len(lines):
        start, at = at, at + 1
        for end in range(at, at + LONGEST_STATEMENT) if STATEMENT.match(lines[start]) else ():
            with contextlib.suppress(SyntaxError, ValueError):
                yield ast.parse(textwrap.dedent("\n".join(lines[start:end])))
                at = end
                break


def rows(columns: list[list[Json]]) -> list[list[Json]]:
    """Zips columns into rows, so that values from one row of a test table stay together."""
    if not all(columns):
        return []
    count = max(map(len, columns), default=1)
    return [[column[at % len(column)] for column in columns] for at in range(count)]


def items_of(values: list[Json]) -> list[Json]:
    lists = [one["of"] for one in values if one["kind"] in COLLECTIONS.values()]
    return [item for items in lists for item in items][:MOST_VALUES]


def is_closed(expression: ast.expr) -> bool:
    """Whether an expression uses only its own variables and harmless built-ins."""
    parts = list(ast.walk(expression))
    names = [one for one in parts if isinstance(one, ast.Name)]
    own = {one.arg for one in parts if isinstance(one, ast.arg)}
    own |= {one.id for one in names if isinstance(one.ctx, ast.Store)}
    return all(one.id in own or one.id in PURE_BUILTINS for one in names)


class Reader(ast.NodeVisitor):
    """Reads one file from top to bottom, and evaluates each expression to its possible values."""

    def __init__(self, callables: dict[str, list[Json]], modules: set[str]) -> None:
        self.callables, self.modules = callables, modules
        self.imports: dict[str, str] = {}
        self.variables: dict[str, list[Json]] = {}
        self.histories: dict[str, Case] = {}
        self.found: list[Case] = []

    def dotted(self, expression: ast.expr) -> list[str]:
        if isinstance(expression, ast.Attribute):
            owner = self.dotted(expression.value)
            return [*owner, expression.attr] if owner else []
        if isinstance(expression, ast.Name) and expression.id not in self.variables:
            return self.imports.get(expression.id, expression.id).split(".")
        return []

    def own_callable(self, expression: ast.expr) -> Json | None:
        parts = self.dotted(expression)
        is_builtin = len(parts) == 1 and hasattr(builtins, parts[0])
        if not parts or is_builtin or parts[0] in PURE_MODULES - self.modules:
            return None

        def likeness(name: Json) -> tuple[bool, int]:
            whole = [*name["module"].split("."), *name["path"]]
            return parts[-len(name["path"]) :] == name["path"], len(set(whole) & set(parts))

        return max(self.callables.get(parts[-1], []), key=likeness, default=None)

    def name(self, expression: ast.expr) -> Json | None:
        parts = self.dotted(expression)
        if own := self.own_callable(expression):
            return own
        if parts and parts[0] in PURE_BUILTINS:
            return {"module": "builtins", "path": parts}
        if len(parts) < 2 or parts[0] not in PURE_MODULES | self.modules:
            return None
        name = {"module": parts[0], "path": parts[1:]}
        with contextlib.suppress(Exception):
            find(name)
            return None if any(part.startswith("_") for part in parts) else name
        return None

    def calls(self, name: Json, call: ast.Call, is_whole: bool) -> list[Json]:
        """Reads a call's arguments.

        One that cannot be read is left out, or discards the whole call if `is_whole` is set.
        """
        given: list[tuple[str, int | None, ast.expr]]
        given = [("", at, one) for at, one in enumerate(call.args[:MOST_ITEMS])]
        given += [(one.arg or "", None, one.value) for one in call.keywords if one.arg]
        read = [(key, at, self.values(one)) for key, at, one in given]
        read = [one for one in read if is_whole or one[2]]
        made = []
        for row in rows([values for _, _, values in read]):
            arguments = [
                {"name": key, "position": at, "optional": False, "value": value}
                for (key, at, _), value in zip(read, row, strict=True)
            ]
            made.append({"name": name, "how": "call", "declared": False, "arguments": arguments})
        return made

    def values(self, expression: ast.expr) -> list[Json]:
        if isinstance(expression, (ast.Name, ast.Attribute)):
            known = self.variables.get(ast.unparse(expression))
            if known is not None:
                return known
            name = self.name(expression)
            return [node("name", name)] if name else []
        if isinstance(expression, (ast.List, ast.Tuple, ast.Set)):
            items = [self.values(one) for one in expression.elts[:MOST_VALUES]]
            kind = COLLECTIONS[type(expression)]
            return [node(kind, row) for row in rows([one for one in items if one])]
        if isinstance(expression, ast.Dict):
            pairs = zip(expression.keys[:MOST_ITEMS], expression.values, strict=False)
            read = [(self.values(key), self.values(item)) for key, item in pairs if key]
            return [node("map", [[keys[0], items[0]] for keys, items in read if keys and items])]
        if isinstance(expression, ast.Call) and (name := self.name(expression.func)):
            return [node("call", call) for call in self.calls(name, expression, is_whole=True)]
        with contextlib.suppress(ValueError, TypeError):
            value = literal(ast.literal_eval(expression))
            return [value] if value and len(str(value)) < LONGEST_TEXT else []
        source = ast.unparse(expression)
        is_value = not isinstance(expression, (ast.Starred, ast.Slice, ast.NamedExpr))
        if is_value and len(source) <= LONGEST_SOURCE and is_closed(expression):
            return [node("source", source)]
        return []

    def cases(self, expression: ast.expr) -> list[Case]:
        """The call sequences that produce an expression.

        A method chain is treated as calls on one object.
        """
        if not isinstance(expression, ast.Call):
            made = [one["of"] for one in self.values(expression) if one["kind"] == "call"]
            history = self.histories.get(ast.unparse(expression), [])[-LONGEST_HISTORY:]
            return [[call, *history] for call in made]
        callee = expression.func
        if name := self.own_callable(callee):
            return [[call] for call in self.calls(name, expression, is_whole=False)]
        owner, word = (
            (callee.value, callee.attr)
            if isinstance(callee, ast.Attribute)
            else (callee, "__call__")
        )
        if word.startswith("_") and not word.endswith("__"):
            return []
        before = self.cases(owner) or [[]]
        calls = self.calls({"module": "", "path": [word]}, expression, is_whole=False)
        count = max(len(before), len(calls))
        return [[*before[at % len(before)], calls[at % len(calls)]] for at in range(count)]

    def bind(self, target: ast.expr, values: list[Json]) -> None:
        if isinstance(target, (ast.Tuple, ast.List)):
            table = [items_of([one]) for one in values]
            for at, part in enumerate(target.elts):
                self.bind(part, [row[at] for row in table if len(row) == len(target.elts)])
        else:
            self.variables[ast.unparse(target)] = values
            self.histories.pop(ast.unparse(target), None)

    def visit_Import(self, node: ast.Import) -> None:
        self.imports |= {one.asname: one.name for one in node.names if one.asname}

    def visit_ImportFrom(self, node: ast.ImportFrom) -> None:
        for one in node.names:
            self.imports[one.asname or one.name] = f"{node.module}.{one.name}"
            self.variables.pop(one.asname or one.name, None)

    def visit_Assign(self, node: ast.Assign) -> None:
        self.visit(node.value)
        target = node.targets[0]
        if isinstance(target, ast.Subscript):
            self.operator(target.value, "__setitem__", target.slice, node.value)
        else:
            self.bind(target, self.values(node.value))

    def visit_Subscript(self, node: ast.Subscript) -> None:
        self.generic_visit(node)
        self.operator(node.value, "__getitem__", node.slice)

    def operator(self, owner: ast.expr, word: str, *operands: ast.expr) -> None:
        self.record(ast.Call(ast.Attribute(owner, word, ast.Load()), list(operands), []))

    def visit_withitem(self, node: ast.withitem) -> None:
        self.visit(node.context_expr)
        if node.optional_vars:
            self.bind(node.optional_vars, self.values(node.context_expr))

    def visit_For(self, node: ast.For) -> None:
        self.bind(node.target, items_of(self.values(node.iter)))
        self.generic_visit(node)

    def visit_FunctionDef(self, node: ast.FunctionDef) -> None:
        for mark in node.decorator_list:
            if isinstance(mark, ast.Call) and self.dotted(mark.func)[-1:] == ["parametrize"]:
                with contextlib.suppress(SyntaxError, ValueError, TypeError):
                    listed, table = mark.args[:2]
                    names = ast.literal_eval(listed)
                    names = names if isinstance(names, str) else ",".join(names)
                    target = ast.parse(names.strip(), mode="eval").body
                    self.bind(target, items_of(self.values(table)))
        outer = dict(self.variables)
        self.generic_visit(node)
        fields = {key: one for key, one in self.variables.items() if key.startswith("self.")}
        self.variables = outer | fields

    def visit_Call(self, node: ast.Call) -> None:
        self.generic_visit(node)
        self.record(node)

    def record(self, call: ast.Call) -> None:
        cases = self.cases(call)
        self.found += cases
        if cases and len(cases[0]) > 1 and isinstance(call.func, ast.Attribute):
            self.histories.setdefault(ast.unparse(call.func.value), []).append(cases[0][-1])
