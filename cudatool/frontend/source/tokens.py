"""Splits C++ into tokens, and navigates them by their brackets.

No grammar is involved, so unknown macros, new syntax and invalid host code do not hide the declarations near them.
"""

import re
from collections.abc import Iterator

LITERAL = r"""(?:u8|[uUL])?R"(?P<tag>\w*)\((?s:.*?)\)(?P=tag)"|"(?:\\(?s:.)|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'"""
NUMBER_OR_IDENTIFIER = r"\.?\d(?:[eEpP][+-]|'?[\w.])*|\w+"
# In Shift JIS, GBK and Big5 a character may end in the byte of a backslash, which does not continue the line.
COMMENT = r"//(?:(?<=[\x00-\x7f])\\\n|[^\n])*|/\*(?s:.*?)\*/"
TOKEN = rf"{LITERAL}|{NUMBER_OR_IDENTIFIER}|::|->|<<<|\+\+|--|&&|\|\||<<=?|[-+*/%&|^=!<>]=|\.\.\.|\S"

CLASS_KEYS = frozenset({"struct", "class", "union"})
_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_ATTRIBUTES = frozenset(
    {"__attribute__", "__attribute", "__declspec", "alignas", "__align__"}
    | {"__launch_bounds__", "__cluster_dims__", "__maxnreg__"}
)
_KEYWORDS_WITH_OPERAND = _ATTRIBUTES.union(
    ("decltype", "__decltype", "typeof", "__typeof__", "noexcept", "throw", "asm", "__asm__", "static_assert")
)
_TYPE_KEYWORDS = frozenset({"void", "bool", "char", "short", "int", "long", "float", "double", "signed", "unsigned"})
_QUALIFIERS = CLASS_KEYS | {"const", "volatile", "__restrict__", "__restrict", "__grid_constant__", "typename", "enum"}


def tokenize_source(text: str) -> list[str]:
    """Return the tokens of `text`, without its comments. `>>` is two tokens."""
    return [match[0] for match in re.finditer(rf"(?P<comment>{COMMENT})|{TOKEN}", text) if not match["comment"]]


def format_tokens(tokens: list[str]) -> str:
    """Join the tokens of a type or a declarator with conventional spacing, as in `const float* a[3]`."""
    return re.sub(r" (?=[*&,\[\]()<>]|::)|(?<=[\[(<]) |(?<=::) |(?<=\( \*) ", "", " ".join(tokens))


class TokenList:
    """Holds tokens and their matching brackets. A span is a range of token indices.

    With `recovers_at_kernels`, `__global__` ends every open bracket except those of namespaces and linkage blocks, so
    that a missing brace does not hide the kernels after it.
    """

    def __init__(self, tokens: list[str], recovers_at_kernels: bool = False) -> None:
        self.tokens, self.span, self.is_balanced = tokens, range(len(tokens)), True
        self.partners: dict[int, int] = {}
        """The index of each bracket's match. An unclosed brace maps to the last token of its block."""
        stack: list[int] = []
        for index, token in enumerate(tokens):
            if token in _CLOSERS:
                stack.append(index)
            elif token in ")]}":
                while token == "}" and stack and tokens[stack[-1]] != "{":
                    self._pop_unclosed(stack, index)
                if stack and _CLOSERS[tokens[stack[-1]]] == token:
                    self.partners[index], self.partners[stack.pop()] = stack[-1], index
                else:
                    self.is_balanced = False
            elif token == "__global__" and recovers_at_kernels:
                while stack and not self.opens_scope(stack[-1]):
                    self._pop_unclosed(stack, self._find_statement_start(index) - 1)
        while stack:
            self._pop_unclosed(stack, len(tokens) - 1)

    def _pop_unclosed(self, stack: list[int], last_index: int) -> None:
        self.is_balanced = False
        if self.tokens[opening := stack.pop()] == "{":
            self.partners[opening] = last_index

    def _find_statement_start(self, index: int) -> int:
        return next((start for start in range(index, 0, -1) if self.tokens[start - 1] in ";{}"), 0)

    def get_token(self, index: int) -> str:
        """Return the token at `index`, or an empty string if `index` is out of range."""
        return self.tokens[index] if 0 <= index < len(self.tokens) else ""

    def get_tokens(self, span: range) -> list[str]:
        """Return the tokens in `span`."""
        return self.tokens[span.start : span.stop]

    def get_contents(self, opening: int) -> range:
        """Return the span between the bracket at `opening` and its match."""
        return range(opening + 1, self.partners[opening])

    def iter_outermost(self, span: range, skips_templates: bool = True) -> Iterator[int]:
        """Yield the indices in `span` that are outside brackets. A bracketed group yields only its opening bracket."""
        index = span.start
        while index < span.stop:
            yield index
            if skips_templates and self.tokens[index] == "<" and self.get_token(index - 1) != "operator":
                index = self.find_template_end(index, span.stop) or index
            else:
                index = max(index, self.partners.get(index, index))
            index += 1

    def iter_without_attributes(self, span: range) -> Iterator[int]:
        """Yield the indices in `span`, except those of attributes such as `__align__(16)` and `[[nodiscard]]`."""
        attribute_end = -1
        for index in span:
            token, next_token = self.tokens[index], self.get_token(index + 1)
            if (token in _ATTRIBUTES and next_token == "(") or token == next_token == "[":
                attribute_end = max(attribute_end, self.partners.get(index + (token != "["), index))
            if index > attribute_end:
                yield index

    def find_template_end(self, opening: int, stop: int) -> int | None:
        """Return the index of the `>` that closes the `<` at `opening`, or None if there is none before `stop`."""
        depth = 0
        for index in self.iter_outermost(range(opening, stop), skips_templates=False):
            depth += {"<": 1, ">": -1}.get(self.tokens[index], 0)
            if not depth or self.tokens[index] in ";)]}":
                return None if depth else index
        return None

    def split_at_commas(self, span: range) -> list[range]:
        """Split `span` at its outermost commas. An empty span gives one empty item."""
        commas = [index for index in self.iter_outermost(span) if self.tokens[index] == ","]
        return list(map(range, [span.start, *(comma + 1 for comma in commas)], [*commas, span.stop]))

    def strip_initializer(self, span: range) -> range:
        """Return the part of `span` before its outermost `=`."""
        equals = (index for index in self.iter_outermost(span) if self.tokens[index] == "=")
        return range(span.start, next((i for i in equals if self.get_token(i - 1) != "operator"), span.stop))

    def find_declared_name(self, span: range, has_type: bool = False) -> int | None:
        """Return the index of the name of a parameter or a variable.

        With `has_type`, the type precedes `span`, as it does for `*b` in `int a, *b`.
        """
        name_index = None
        for index in self.iter_outermost(self.strip_initializer(span)):
            token = self.tokens[index]
            if self.opens_pointer_declarator(index):
                return self.find_declared_name(self.get_contents(index), has_type=True)
            if token.isidentifier() and token not in _QUALIFIERS and token not in _ATTRIBUTES:
                is_qualified = "::" in (self.get_token(index - 1), self.get_token(index + 1))
                is_type = token in _TYPE_KEYWORDS or token in _KEYWORDS_WITH_OPERAND or is_qualified
                name_index, has_type = (index if has_type and not is_type else None), True
        return name_index

    def find_parameter_list(self, span: range) -> int | None:
        """Return the index of the `(` of the function that `span` declares. `int n(3);` also counts as a function."""
        for index in self.iter_outermost(span):
            token, previous = self.tokens[index], self.get_token(index - 1)
            if previous == "operator":
                continue
            if token in "={;" or (token == "(" and index not in self.partners):
                break
            if token == "(" and previous not in _KEYWORDS_WITH_OPERAND:
                is_pointer = self.opens_pointer_declarator(index)
                return self.find_parameter_list(self.get_contents(index)) if is_pointer else index
        return None

    def opens_pointer_declarator(self, index: int) -> bool:
        """Return whether the token at `index` is the `(` in a declarator such as `float (*rows)[4]`."""
        if self.tokens[index] != "(" or self.get_token(index + 1) not in ("*", "&"):
            return False
        has_suffix = self.get_token(self.partners.get(index, index) + 1) in ("(", "[")
        return has_suffix and self.get_token(index - 1) not in _KEYWORDS_WITH_OPERAND

    def opens_scope(self, index: int) -> bool:
        """Return whether the token at `index` is the `{` of a namespace or of an `extern "C"` block."""
        head = self.tokens[self._find_statement_start(index) : index]
        return self.tokens[index] == "{" and ("namespace" in head[:2] or self.get_token(index - 1).startswith('"'))

    def is_class_head(self, span: range) -> bool:
        """Return whether a `{` after `span` opens the body of a class."""
        tokens = {self.tokens[index] for index in self.iter_outermost(span)}
        return bool(tokens & CLASS_KEYS) and not tokens & {"enum", "="} and self.find_parameter_list(span) is None
