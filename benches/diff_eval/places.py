"""Finds the code that the calls run, by running a copy with a marker before each statement."""

from collections.abc import Iterator
from pathlib import Path

from tree_sitter import Node

from . import syntax
from .syntax import Source
from .witness import Witness

MARKERS = {
    "python": 'print("ran {}")',
    "node": 'console.log("ran {}");',
    "rust": 'println!("ran {}");',
    # A pure function cannot print, so the runner watches the stack for this prefix.
    "solidity": "uint256(0x5eed5eed5eed{:08x});",
}


def statements(source: Source) -> Iterator[Node]:
    for node in syntax.walk(source.root):
        previous = node.prev_named_sibling
        # A marker would take a Rust statement's attribute from it.
        has_attribute = previous is not None and previous.type == "attribute_item"
        is_own_line = syntax.is_statement(node) and source.indent(node) is not None
        if is_own_line and not has_attribute and syntax.enclosing(node, syntax.FUNCTIONS):
            yield node


def own_nodes(node: Node) -> Iterator[Node]:
    """A statement and its parts, without the statements inside it."""
    yield node
    for child in syntax.parts(node):
        if not syntax.is_statement(child):
            yield from own_nodes(child)


def places_run(sources: list[Source], copy: Path, witness: Witness) -> list[tuple[Source, Node]]:
    marked: list[tuple[Source, Node]] = []
    for source in sources:
        edits = []
        for node in statements(source):
            marker = MARKERS[source.language].format(len(marked))
            edits.append(syntax.insert_before(node, f"{marker}\n{source.indent(node)}"))
            marked.append((source, node))
        (copy / source.path).write_bytes(syntax.apply(source.content, edits))
    passed = [marked[number] for number in sorted(witness().markers)]
    for source in sources:
        (copy / source.path).write_bytes(source.content)
    return [(source, node) for source, statement in passed for node in own_nodes(statement)]
