"""One view of the four languages' syntax trees, and edits to their source."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import tree_sitter_javascript
import tree_sitter_python
import tree_sitter_rust
import tree_sitter_solidity
from tree_sitter import Language, Node, Parser

GRAMMARS = {
    "python": tree_sitter_python.language,
    "node": tree_sitter_javascript.language,
    "rust": tree_sitter_rust.language,
    "solidity": tree_sitter_solidity.language,
}

# Each set has the four grammars' names for one construct.
FUNCTIONS = {
    "function_definition",
    "function_declaration",
    "function_expression",
    "arrow_function",
    "method_definition",
    "function_item",
    "constructor_definition",
    "modifier_definition",
}
BLOCKS = {"block", "statement_block", "function_body", "block_statement"}
IFS = {"if_statement", "if_expression"}
BINARY = {"binary_expression", "binary_operator", "boolean_operator", "comparison_operator"}
COMPOUND_ASSIGNMENTS = {
    "augmented_assignment",
    "augmented_assignment_expression",
    "compound_assignment_expr",
}
NUMBERS = {"integer", "number", "integer_literal", "number_literal"}
INDEXES = {"subscript", "subscript_expression", "index_expression", "array_access"}
CALLS = {"call", "call_expression"}
COMMENTS = {"comment", "line_comment", "block_comment"}
WRAPPERS = {"statement", "expression", "else_clause", "call_argument"}


@dataclass(frozen=True)
class Edit:
    """Replaces a range of bytes."""

    start: int
    end: int
    text: str


def replace(node: Node, new: str) -> Edit:
    return Edit(node.start_byte, node.end_byte, new)


def insert_before(node: Node, new: str) -> Edit:
    return Edit(node.start_byte, node.start_byte, new)


def apply(source: bytes, edits: Iterable[Edit]) -> bytes:
    """The edits must not overlap."""
    pieces, done = [], 0
    for edit in sorted(edits, key=lambda edit: (edit.start, edit.end)):
        pieces += [source[done : edit.start], edit.text.encode()]
        done = edit.end
    return b"".join([*pieces, source[done:]])


class Source:
    def __init__(self, language: str, path: str, content: bytes) -> None:
        self.language = language
        self.path = path
        self.content = content
        self.root = Parser(Language(GRAMMARS[language]())).parse(content).root_node

    def indent(self, node: Node) -> str | None:
        """The white space before a node that starts its line."""
        line_start = self.content.rfind(b"\n", 0, node.start_byte) + 1
        before = self.content[line_start : node.start_byte].decode()
        return None if before.strip() else before

    def line(self, node: Node) -> int:
        return self.content.count(b"\n", 0, node.start_byte) + 1

    def negate(self, condition: Node) -> str:
        return f"{'not ' if self.language == 'python' else '!'}({text(condition)})"


def text(node: Node) -> str:
    return (node.text or b"").decode()


def walk(node: Node) -> Iterator[Node]:
    yield node
    for child in parts(node):
        yield from walk(child)


def parts(node: Node) -> list[Node]:
    return [child for child in node.named_children if child.type not in COMMENTS]


def unwrap(node: Node) -> Node:
    while node.type in WRAPPERS and len(parts(node)) == 1:
        node = parts(node)[0]
    return node


def ancestors(node: Node) -> Iterator[Node]:
    while node.parent:
        node = node.parent
        yield node


def enclosing(node: Node, types: set[str]) -> Node | None:
    return next((outer for outer in ancestors(node) if outer.type in types), None)


def is_field(node: Node, *names: str) -> bool:
    parent = node.parent
    return parent is not None and any(parent.child_by_field_name(name) == node for name in names)


def is_statement(node: Node) -> bool:
    if node.parent is None or node.type in {"unchecked", "attribute_item", "label"}:
        return False
    if node.parent.type in {"switch_case", "switch_default"}:
        return not is_field(node, "value")
    return node.parent.type in BLOCKS


def is_variable(node: Node) -> bool:
    """Whether it is a name that stands alone, unlike a member's or a keyword argument's."""
    if node.type != "identifier" or is_field(node, "attribute", "property"):
        return False
    is_keyword = node.parent is not None and node.parent.type == "keyword_argument"
    return not (is_keyword and is_field(node, "name"))


def declares_variable(node: Node) -> bool:
    if node.type != "identifier" or node.parent is None:
        return False
    field = {
        "assignment": "left",
        "variable_declarator": "name",
        "let_declaration": "pattern",
        "variable_declaration": "name",
    }.get(node.parent.type)
    return field is not None and is_field(node, field)


def operands(node: Node, types: set[str] = BINARY) -> tuple[Node, Node, Node] | None:
    """The left side, the operator and the right side."""
    if node.type not in types or node.child_count != 3:
        return None
    left, operator, right = node.children
    return left, operator, right


def branches(node: Node) -> tuple[Node, Node, list[Node]] | None:
    """The condition of an `if`, its first branch and its other branches."""
    if node.type not in IFS:
        return None
    condition, first, *others = parts(node)
    if condition.type in {"let_condition", "let_chain"}:
        return None
    if condition.type == "parenthesized_expression":
        condition = parts(condition)[0]
    return condition, unwrap(first), [unwrap(other) for other in others]


def arguments(call: Node) -> list[Node]:
    if listed := call.child_by_field_name("arguments"):
        return parts(listed) if listed.type in {"arguments", "argument_list"} else []
    return [part for part in parts(call) if part.type == "call_argument"]
