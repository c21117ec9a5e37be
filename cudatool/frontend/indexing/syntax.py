"""Parses the tokens of a declaration with tree-sitter, and provides accessors for nodes that may be absent."""

import itertools
import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence

import tree_sitter_cuda
from tree_sitter import Language, Node, Parser

_LANGUAGE = Language(tree_sitter_cuda.language())


class SyntaxTree:
    """Holds the syntax tree of `tokens`."""

    def __init__(self, tokens: Sequence[str]) -> None:
        pairs = itertools.pairwise([*tokens, ""])
        parts = [token.encode() + b" " * (token != ">" or next_token[:1] != ">") for token, next_token in pairs]
        self._offsets = [0, *itertools.accumulate(map(len, parts[:-1]))]
        self.root = Parser(_LANGUAGE).parse(b"".join(parts)).root_node

    def get_token_index(self, node: Node) -> int:
        """Return the index of the token at which `node` starts."""
        return bisect_right(self._offsets, node.start_byte) - 1


def get_text(node: Node | None) -> str:
    """Return the text of `node` without spaces."""
    return node.text.decode().replace(" ", "") if node and node.text else ""


def get_field(node: Node | None, field: str) -> Node | None:
    """Return the child of `node` that the grammar calls `field`."""
    return node.child_by_field_name(field) if node else None


def get_children(node: Node | None) -> list[Node]:
    """Return the children of `node`, except punctuation and keywords."""
    return node.named_children if node else []


def iter_descendants(node: Node, node_type: str) -> Iterator[Node]:
    """Yield the nodes of type `node_type` in the subtree of `node`, in source order."""
    stack = [node]
    while stack:
        if (node := stack.pop()).type == node_type:
            yield node
        stack += reversed(node.named_children)


def parse_number(literal: str) -> float | None:
    """Return the value of a C++ numeric literal, or None if `literal` is not one."""
    digits = literal.replace("'", "").lower()
    if match := re.fullmatch(r"([-+]?(?:0x[\da-f]{1,16}|0|[1-9]\d{0,19}))[ul]*", digits):
        return int(match[1], 0)
    match = re.fullmatch(r"([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)[fl]?", digits)
    return float(match[1]) if match else None
