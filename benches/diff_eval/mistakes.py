"""Operators that make the mistakes that people make. Each yields the edits that it can make at a node."""

from collections.abc import Callable, Iterator
from itertools import pairwise

from tree_sitter import Node

from . import syntax
from .syntax import Edit, Source, branches, operands, parts, replace, text, unwrap

Edits = Iterator[list[Edit]]
Operator = Callable[[Source, Node], Edits]

EXITS = ("return", "raise", "throw", "revert", "break", "continue")


def delete(source: Source, statement: Node) -> Edit:
    """Removes a statement, with its lines if it has them to itself."""
    indent = source.indent(statement)
    ends_line = source.content[statement.end_byte :].startswith(b"\n")
    if indent is None or not ends_line:
        return replace(statement, "")
    return Edit(statement.start_byte - len(indent), statement.end_byte + 1, "")


def inner(statement: Node) -> Node:
    node = unwrap(statement)
    return unwrap(parts(node)[0]) if node.type == "expression_statement" else node


def guard_removed(source: Source, node: Node) -> Edits:
    if syntax.is_statement(node):
        if found := branches(inner(node)):
            _, body, others = found
            last = parts(body)[-1] if body.type in syntax.BLOCKS and parts(body) else body
            if not others and text(last).startswith(EXITS):
                yield [delete(source, node)]
        elif text(node).startswith("require("):
            yield [delete(source, node)]
    if (found_sides := operands(node)) and text(found_sides[1]) in {"&&", "and", "||", "or"}:
        yield [replace(node, text(found_sides[2]))]


def guard_inverted(source: Source, node: Node) -> Edits:
    if not (found := branches(node)):
        return
    condition = found[0]
    opposites = {"==": "!=", "!=": "==", "===": "!==", "!==": "===", "is": "is not"}
    opposites |= {"is not": "is", "<": ">=", ">=": "<", ">": "<=", "<=": ">"}
    sides = operands(unwrap(condition))
    if sides and text(sides[1]) in opposites:
        yield [replace(sides[1], opposites[text(sides[1])])]
    else:
        yield [replace(condition, source.negate(condition))]


def bound_off_by_one(source: Source, node: Node) -> Edits:
    if sides := operands(node, syntax.BINARY | {"range_expression"}):
        left, operator, right = sides
        if other := {"<": "<=", "<=": "<", ">": ">=", ">=": ">", "..": "..="}.get(text(operator)):
            yield [replace(operator, other)]
        elif text(operator) in {"+", "-"} and text(right) == "1":
            yield [replace(node, text(left))]


def index_off_by_one(source: Source, node: Node) -> Edits:
    if node.type not in syntax.INDEXES or len(parts(node)) != 2:
        return
    index = unwrap(parts(node)[1])
    if text(index).isdecimal():
        yield [replace(index, str(int(text(index)) + 1))]
    elif index.type == "identifier" or index.type in syntax.BINARY:
        for step in ("+ 1", "- 1"):
            yield [replace(index, f"{text(index)} {step}")]


def misspelt_name(source: Source, node: Node) -> Edits:
    """The compilers of Rust and Solidity would refuse it."""
    name = text(node)
    is_name = node.type in {"identifier", "property_identifier"}
    if source.language in {"python", "node"} and is_name and len(name) > 3:
        yield [replace(node, name[:-2] + name[-1] + name[-2])]
        yield [replace(node, name[:-1])]


def wrong_variable(source: Source, node: Node) -> Edits:
    function = syntax.enclosing(node, syntax.FUNCTIONS)
    if not function or not syntax.is_variable(node) or syntax.declares_variable(node):
        return
    earlier = [
        text(other)
        for other in syntax.walk(function)
        if other.start_byte < node.start_byte and syntax.declares_variable(other)
    ]
    if text(node) in earlier:
        for name in [name for name in dict.fromkeys(earlier) if name != text(node)][-3:]:
            yield [replace(node, name)]


def wrong_constant(source: Source, node: Node) -> Edits:
    if node.type in syntax.NUMBERS and text(node).isdecimal():
        value = int(text(node))
        for other in sorted({0, value - 1, value + 1, value * 10} - {value, -1}):
            yield [replace(node, str(other))]


def wrong_key(source: Source, node: Node) -> Edits:
    if node.type != "string" or node.parent is None:
        return
    is_key = node.parent.type in syntax.INDEXES or syntax.is_field(node, "key")
    quote, key = text(node)[0], text(node)[1:-1]
    if is_key and key.isidentifier():
        other = key[:-1] if key.endswith("s") else f"{key}s"
        yield [replace(node, f"{quote}{other}{quote}")]


def wrong_operator(source: Source, node: Node) -> Edits:
    others = {"+": "-", "-": "+", "*": "/", "/": "*", "%": "/", "+=": "-=", "-=": "+="}
    others |= {"&&": "||", "||": "&&", "and": "or", "or": "and", "++": "--", "--": "++"}
    if node.type in syntax.BINARY | syntax.COMPOUND_ASSIGNMENTS | {"update_expression"}:
        for token in node.children:
            if not token.is_named and text(token) in others:
                yield [replace(token, others[text(token)])]


def swapped_arguments(source: Source, node: Node) -> Edits:
    if node.type in syntax.CALLS:
        given = syntax.arguments(node)
        for first, second in pairwise(given):
            yield [replace(first, text(second)), replace(second, text(first))]


def step_left_out(source: Source, node: Node) -> Edits:
    steps = syntax.CALLS | syntax.COMPOUND_ASSIGNMENTS | {"assignment", "assignment_expression"}
    if syntax.is_statement(node) and inner(node).type in steps:
        yield [delete(source, node)]


def narrowed_catch(source: Source, node: Node) -> Edits:
    if node.type == "except_clause":
        caught = parts(node)[0]
        if caught.type == "as_pattern":
            caught = parts(caught)[0]
        if caught.type == "block":
            yield [replace(node.children[0], "except ValueError")]
        elif caught.type == "tuple":
            for one in parts(caught):
                yield [replace(caught, text(one))]
        else:
            yield [replace(caught, "TypeError" if text(caught) == "ValueError" else "ValueError")]
    elif node.type == "try_statement" and source.language == "node":
        yield [replace(node, text(parts(node)[0]))]


def made_strict(source: Source, node: Node) -> Edits:
    """A lenient call, a default or an unchecked block gives way to a form that can fail."""
    if node.type == "try_expression":
        yield [replace(node.children[-1], ".unwrap()")]
    elif node.type == "optional_chain":
        yield [replace(node, ".")]
    elif node.type == "block_statement" and text(node.children[0]) == "unchecked":
        yield [Edit(node.start_byte, node.children[1].start_byte, "")]
    elif (sides := operands(node)) and text(sides[1]) in {"or", "||", "??"}:
        yield [replace(node, text(sides[0]))]
    elif node.type in syntax.CALLS and (callee := node.child_by_field_name("function")):
        receiver, _, method = text(callee).rpartition(".")
        given = syntax.arguments(node)
        if method == "get" and given and source.language == "python":
            yield [replace(node, f"{receiver}[{text(given[0])}]")]
        elif method in {"find", "rfind"} and source.language == "python":
            yield [replace(callee, f"{receiver}.{method.replace('find', 'index')}")]
        elif method == "getattr" and len(given) == 3:
            yield [Edit(given[1].end_byte, given[2].end_byte, "")]
        elif method.startswith("unwrap_or"):
            yield [replace(node, f"{receiver}.unwrap()")]


OPERATORS: list[Operator] = [
    guard_removed,
    guard_inverted,
    bound_off_by_one,
    index_off_by_one,
    misspelt_name,
    wrong_variable,
    wrong_constant,
    wrong_key,
    wrong_operator,
    swapped_arguments,
    step_left_out,
    narrowed_catch,
    made_strict,
]
