"""Operators that preserve behaviour. Each yields the edits that it can make at a node."""

from tree_sitter import Node

from . import syntax
from .mistakes import Edits, Operator, inner
from .syntax import Source, branches, insert_before, operands, parts, replace, text, unwrap

MIRRORS = {"<": ">", ">": "<", "<=": ">=", ">=": "<=", "==": "==", "!=": "!="}
MIRRORS |= {"===": "===", "!==": "!=="}
EFFECTS = syntax.CALLS | syntax.COMPOUND_ASSIGNMENTS
EFFECTS |= {"assignment_expression", "named_expression", "update_expression", "try_expression"}


def unused_name(source: Source, name: str) -> str:
    taken = {text(node) for node in syntax.walk(source.root) if node.child_count == 0}
    while name in taken:
        name += "2"
    return name


def local_renamed(source: Source, node: Node) -> Edits:
    function = syntax.enclosing(node, syntax.FUNCTIONS)
    if not function or not node.parent or not syntax.declares_variable(node):
        return
    name = text(node)
    named = [other for other in syntax.walk(function) if text(other) == name]
    uses = [other for other in named if syntax.is_variable(other)]
    is_function_wide = source.language == "python" or text(node.parent.parent or node)[:4] == "var "
    scope = (
        function if is_function_wide else syntax.enclosing(node, syntax.BLOCKS | {"for_statement"})
    )
    # Every use must mean this variable, and none may also name a field or a parameter.
    if not scope or uses[0] != node or uses[-1].end_byte > scope.end_byte:
        return
    if any(use.start_byte < node.parent.end_byte for use in uses[1:]):
        return
    if any("shorthand" in other.type for other in named):
        return
    if any(syntax.enclosing(use, {"parameters", "lambda_parameters"}) for use in uses):
        return
    is_camel_case = source.language in {"node", "solidity"}
    new = unused_name(source, f"{name}Value" if is_camel_case else f"{name}_value")
    yield [replace(use, new) for use in uses]


def temporary_added(source: Source, node: Node) -> Edits:
    indent = source.indent(node)
    if not syntax.is_statement(node) or indent is None:
        return
    statement = inner(node)
    is_return = statement.type in {"return_statement", "return_expression"}
    if found := branches(statement):
        value, name = found[0], unused_name(source, "condition")
    elif is_return and parts(statement) and source.language != "solidity":
        value, name = parts(statement)[0], unused_name(source, "outcome")
    else:
        return
    form = {
        "python": "{} = {}",
        "node": "const {} = {};",
        "rust": "let {} = {};",
        "solidity": "bool {} = {};",
    }[source.language]
    yield [insert_before(node, f"{form.format(name, text(value))}\n{indent}"), replace(value, name)]


def branches_swapped(source: Source, node: Node) -> Edits:
    if not (found := branches(node)):
        return
    condition, first, others = found
    if len(others) == 1 and {first.type, others[0].type} <= syntax.BLOCKS:
        yield [
            replace(condition, source.negate(condition)),
            replace(first, text(others[0])),
            replace(others[0], text(first)),
        ]


def comparison_mirrored(source: Source, node: Node) -> Edits:
    if not (sides := operands(node)) or text(sides[1]) not in MIRRORS:
        return
    left, operator, right = sides
    inside = [*syntax.walk(left), *syntax.walk(right)]
    if any((nested := operands(part)) and text(nested[1]) in MIRRORS for part in inside):
        return
    # The sides are evaluated in the other order, which must not matter.
    has_literal = any(unwrap(side).type in syntax.NUMBERS | {"string"} for side in (left, right))
    if has_literal or not any(part.type in EFFECTS for part in inside):
        yield [replace(node, f"{text(right)} {MIRRORS[text(operator)]} {text(left)}")]


def assignment_spelt_out(source: Source, node: Node) -> Edits:
    """Only with a number: on a Python list, `+=` changes the list in place."""
    if sides := operands(node, syntax.COMPOUND_ASSIGNMENTS):
        left, operator, right = sides
        if unwrap(left).type == "identifier" and unwrap(right).type in syntax.NUMBERS:
            yield [
                replace(node, f"{text(left)} = {text(left)} {text(operator)[:-1]} {text(right)}")
            ]


def parentheses_added(source: Source, node: Node) -> Edits:
    if node.type in syntax.BINARY:
        yield [replace(node, f"({text(node)})")]


def comment_added(source: Source, node: Node) -> Edits:
    indent = source.indent(node)
    if syntax.is_statement(node) and indent is not None:
        mark = "#" if source.language == "python" else "//"
        yield [insert_before(node, f"{mark} The order of these steps matters.\n{indent}")]


LAYOUT: list[Operator] = [parentheses_added, comment_added]
OPERATORS: list[Operator] = [
    local_renamed,
    temporary_added,
    branches_swapped,
    comparison_mirrored,
    assignment_spelt_out,
    *LAYOUT,
]
