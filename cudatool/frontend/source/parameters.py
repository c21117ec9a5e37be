"""Parses the names and types of function parameters and of variables."""

import re
from dataclasses import dataclass

from cudatool.frontend.source.tokens import TokenList, format_tokens

MEMORY_SPACES = frozenset({"__device__", "__constant__", "__managed__"})
_NON_TYPE_TOKENS = MEMORY_SPACES | {"__restrict__", "__restrict", "__grid_constant__", "register", "static", "inline"}


@dataclass(frozen=True)
class Parameter:
    """Describes a parameter or a variable as it is written. A typedef can hide that it is a pointer or `const`."""

    name: str
    type: str
    declaration: str
    default: str | None = None
    """The default argument, or a variable's initializer."""

    @property
    def is_pointer(self) -> bool:
        """Whether it is a pointer or an array."""
        return "*" in self.type or "[" in self.type

    @property
    def is_const(self) -> bool:
        """Whether the value, or the target of a pointer, is `const`."""
        return bool(re.search(r"\bconst\b", self.type.partition("*")[0]))

    def __str__(self) -> str:
        return self.declaration


def parse_parameters(source: TokenList, span: range) -> tuple[Parameter, ...]:
    """Parse the parameter list in `span`. An unnamed parameter is named after its position, as in `_1`."""
    items = [] if source.get_tokens(span) == ["void"] else filter(None, source.split_at_commas(span))
    return tuple(_parse_declarator(source, item, f"_{position}", []) for position, item in enumerate(items, 1))


def parse_variables(source: TokenList, span: range) -> list[Parameter]:
    """Parse a declaration such as `__constant__ float a[3], b`."""
    first_item, *other_items = source.split_at_commas(span)
    variables = [_parse_declarator(source, first_item, "", [])]
    base_type = re.split(r"[*\[(]", variables[0].type)[0].split()
    variables += [_parse_declarator(source, item, "", base_type) for item in other_items]
    return [variable for variable in variables if variable.name]


def _parse_declarator(source: TokenList, span: range, default_name: str, base_type: list[str]) -> Parameter:
    declarator = source.strip_initializer(span)
    initializer = range(declarator.stop + 1, span.stop)
    if source.get_token(last := declarator.stop - 1) == "}" and last in source.partners:
        declarator, initializer = range(span.start, source.partners[last]), range(source.partners[last], last + 1)
    name_index = source.find_declared_name(declarator, has_type=bool(base_type))
    indices = [i for i in source.iter_without_attributes(declarator) if source.tokens[i] not in _NON_TYPE_TOKENS]
    return Parameter(
        default_name if name_index is None else source.tokens[name_index],
        format_tokens(base_type + [source.tokens[index] for index in indices if index != name_index]),
        format_tokens(base_type + [source.tokens[index] for index in indices]),
        "".join(source.get_tokens(initializer)) or None,
    )
