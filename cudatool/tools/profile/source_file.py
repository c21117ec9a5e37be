"""Parses a CUDA file, to find its functions, loops and branches and to highlight its syntax."""

import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

import tree_sitter_cuda
from tree_sitter import Language, Node, Parser

from cudatool.core.errors import InputError
from cudatool.frontend.source.include_expansion import read_text

_LOOP_TYPES = {"for_statement", "for_range_loop", "while_statement", "do_statement"}
_MIN_LONG_PATH_STATEMENTS = 6
_SINGLE_INSTRUCTION_CALL = re.compile(r"(std::)?f?(abs|min|max|ma)f?\b|\w+_cast\b|make_|(float|double|int)\b")


class SourceFile:
    """A parsed file. Line numbers start at 1, and an unreadable file is treated as empty."""

    def __init__(self, path: Path) -> None:
        try:
            text = read_text(path)
        except InputError:
            text = ""
        self._lines = [line.expandtabs(4) for line in text.split("\n")]
        self._root = Parser(Language(tree_sitter_cuda.language())).parse("\n".join(self._lines).encode()).root_node

    def get_line(self, line: int) -> str:
        return self._lines[line - 1].rstrip() if 0 < line <= len(self._lines) else ""

    @cached_property
    def _functions(self) -> list[Node]:
        nodes = (node for node in _iter_nodes(self._root) if node.type == "function_definition")
        return [node.parent if node.parent and node.parent.type == "template_declaration" else node for node in nodes]

    def find_function_lines(self, line: int) -> range:
        """Return the line numbers of the function that contains `line`, or else only `line`."""
        return next((lines for lines in map(_get_line_range, self._functions) if line in lines), range(line, line + 1))

    def find_kernel_lines(self, name: str) -> range | None:
        signature = re.compile(rf"__global__[^{{]*\b{re.escape(name)}\s*[(<]")
        return next((_get_line_range(node) for node in self._functions if signature.search(_get_text(node))), None)

    def has_register_limit(self, kernel_lines: range) -> bool:
        return any(re.search("__launch_bounds__|__maxnreg__", self.get_line(line)) for line in kernel_lines)

    def is_in_loop(self, line: int) -> bool:
        return any(node.type in _LOOP_TYPES for node in _iter_nodes(self._root, line))

    def has_else(self, line: int) -> bool:
        return any(branch.child_by_field_name("alternative") for branch in self._iter_branches(line))

    def has_long_paths(self, line: int) -> bool:
        """Return whether a branch on `line` is too long for the compiler to replace with predicated instructions."""
        for branch in self._iter_branches(line):
            paths = filter(None, map(branch.child_by_field_name, ("consequence", "alternative", "body")))
            nodes = [node for path in paths for node in _iter_nodes(path)]
            statement_count = sum(node.type in ("expression_statement", "declaration") for node in nodes)
            is_long = statement_count >= _MIN_LONG_PATH_STATEMENTS or any(node.type in _LOOP_TYPES for node in nodes)
            has_alternative = branch.type == "switch_statement" or branch.child_by_field_name("alternative")
            if is_long or (has_alternative and any(map(_is_expensive_call, nodes))):
                return True
        return False

    def _iter_branches(self, line: int) -> Iterator[Node]:
        for node in _iter_nodes(self._root, line):
            condition = node.child_by_field_name("condition")
            if node.type in ("if_statement", "switch_statement") and condition and line in _get_line_range(condition):
                yield node

    def tokenize_line(self, line: int) -> list[tuple[str, str]]:
        """Split `line` into pairs of a kind (`comment`, `keyword`, `literal` or empty) and text."""
        encoded, offset, tokens = self.get_line(line).encode(), 0, []
        for node in _iter_nodes(self._root, line):
            start = node.start_point.column if node.start_point.row == line - 1 else 0
            end = node.end_point.column if node.end_point.row == line - 1 else len(encoded)
            if start >= offset and (kind := _classify_token(node)):
                tokens += [("", encoded[offset:start]), (kind, encoded[start:end])]
                offset = end
        return [(kind, text.decode(errors="replace")) for kind, text in (*tokens, ("", encoded[offset:])) if text]


def _is_expensive_call(node: Node) -> bool:
    is_index = node.parent and node.parent.type == "subscript_argument_list"
    return node.type == "call_expression" and not is_index and not _SINGLE_INSTRUCTION_CALL.match(_get_text(node))


def _iter_nodes(root: Node, line: int | None = None) -> Iterator[Node]:
    """Yield the nodes in preorder. With `line`, yield only those that overlap it."""
    stack = [root]
    while stack:
        yield (node := stack.pop())
        stack += [child for child in reversed(node.children) if line is None or line in _get_line_range(child)]


def _get_line_range(node: Node) -> range:
    return range(node.start_point.row + 1, node.end_point.row + 2)


def _get_text(node: Node) -> str:
    return (node.text or b"").decode(errors="replace")


def _classify_token(node: Node) -> str | None:
    if node.type == "comment":
        return "comment"
    if node.type in ("number_literal", "string_literal", "char_literal"):
        return "literal"
    is_keyword = not node.is_named and node.type.lstrip("#").isidentifier()
    return "keyword" if is_keyword or node.type in ("primitive_type", "auto") else None
