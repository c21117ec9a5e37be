"""Reads the declarations of a translation unit from its tokens, for both the frontend and the simulator."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

from cudatool.frontend.source.tokens import CLASS_KEYS, TokenList

_TOKENS_AFTER_NAME = frozenset({";", ",", "=", "[", "{", "(", ":", "}", "final"})


@dataclass(eq=False)
class Declaration:
    """Describes a declaration at namespace scope, or the definition of a member function."""

    source: TokenList
    span: range
    head: range
    """The tokens before a function's body, or before the final `;`."""
    body: range
    """A function's body with its braces. It is empty unless this is a function definition."""
    namespaces: tuple[str, ...]
    """The enclosing namespaces that have names."""
    is_in_class: bool

    @cached_property
    def tokens(self) -> list[str]:
        return self.source.get_tokens(self.span)

    @cached_property
    def parameter_list(self) -> int | None:
        """The index of the `(` of a function's parameters, or None if this is not a function."""
        return self.source.find_parameter_list(self.head)

    @property
    def parameters(self) -> range:
        return range(0) if self.parameter_list is None else self.source.get_contents(self.parameter_list)

    @cached_property
    def template_parameters(self) -> range | None:
        """The span between the angle brackets of `template <...>`, or None if this is not a template."""
        start = self.head.start
        end = self.tokens[:2] == ["template", "<"] and self.source.find_template_end(start + 1, self.head.stop)
        return range(start + 2, end) if end else None

    @cached_property
    def name_index(self) -> int:
        """The index of a function's name. Every operator is named `operator`."""
        tokens, opening = self.source.tokens, self.parameter_list or 0
        indices = [index for index in self._outer_indices if index < opening and tokens[index].isidentifier()]
        indices += [opening - 1] * tokens[opening - 1].isidentifier()  # It may be nested, as in `int (*f())[3]`.
        return next((index for index in indices if tokens[index] == "operator"), max(indices, default=opening))

    @property
    def name(self) -> str:
        """A function's unqualified name."""
        return self.source.tokens[self.name_index]

    @property
    def has_qualified_name(self) -> bool:
        """Whether a function's name follows `::` or `~`, as that of a member defined outside its class does."""
        return self.source.get_token(self.name_index - 1) in ("::", "~")

    @cached_property
    def _outer_indices(self) -> list[int]:
        """The indices of the head's tokens that are outside brackets, attributes and initializers."""
        source, indices, is_initializer = self.source, [], False
        outside_attributes = set(source.iter_without_attributes(self.head))
        for index in source.iter_outermost(self.head):
            if not is_initializer and index in outside_attributes:
                indices.append(index)
            is_equals = source.tokens[index] == "=" and source.get_token(index - 1) != "operator"
            is_initializer = (is_initializer or is_equals) and source.tokens[index] != ","
        return indices

    @cached_property
    def specifiers(self) -> set[str]:
        """The outermost tokens of the head, such as `__global__`, `static` and `template`."""
        return {self.source.tokens[index] for index in self._outer_indices}

    @property
    def runs_on_device(self) -> bool:
        return bool(self.specifiers & {"__global__", "__device__"})

    @property
    def runs_on_host(self) -> bool:
        return "__host__" in self.specifiers or not self.runs_on_device

    @cached_property
    def names(self) -> set[str]:
        """The names that it declares. It may include other identifiers too, such as the name of a base class."""
        source = self.source
        if self.tokens[:2] == ["using", "namespace"] or self.tokens[0] == "static_assert":
            return set()
        if self.parameter_list is not None:
            return {self.name}
        indices = self.head if "enum" in self.specifiers else self._outer_indices
        terminators = _TOKENS_AFTER_NAME | ({"<"} if self.specifiers & CLASS_KEYS else set())
        pairs = pairwise([*(source.tokens[index] for index in indices), ";"])
        names = {token for token, next_token in pairs if next_token in terminators and token.isidentifier()}
        for index in filter(source.opens_pointer_declarator, indices):
            if name_index := source.find_declared_name(source.get_contents(index), has_type=True):
                names.add(source.tokens[name_index])
        return names - {"template"}


class TranslationUnit:
    """Splits `span` of `source` into declarations."""

    def __init__(self, source: TokenList, span: range) -> None:
        self._source = source
        self.declarations: list[Declaration] = []
        """The declarations at namespace scope."""
        self.functions: list[Declaration] = []
        """The function definitions, including those inside classes."""
        self.scope_indices: list[int] = []
        """The tokens that open and close namespaces and `extern "C"` blocks."""
        self._read_scope(span, (), is_class=False)

    def _read_scope(self, span: range, namespaces: tuple[str, ...], is_class: bool) -> None:
        source, start = self._source, span.start

        def add_declaration(head_stop: int, stop: int, is_function: bool = False) -> None:
            nonlocal start
            head, body = range(start, head_stop), range(head_stop, stop if is_function else head_stop)
            declaration = Declaration(source, range(start, stop), head, body, namespaces, is_class)
            self.functions += [declaration] * is_function
            self.declarations += [declaration] * (not is_class)
            start = stop

        for index in source.iter_outermost(span, skips_templates=False):
            token = source.tokens[index]
            if token == ";" and index == start and self.declarations and self.declarations[-1].span.stop == index:
                self.declarations[-1].span = range(self.declarations[-1].span.start, start := index + 1)
            elif token == ";":
                add_declaration(index, index + 1)
            elif token == "}" and index == start:  # A stray brace stays in the text, so that the compiler reports it.
                self.scope_indices.append(index)
                start += 1
            elif token == "{":
                head, end = range(start, index), source.partners[index]
                is_closed = source.tokens[end] == "}" and source.partners.get(end) == index
                contents = range(index + 1, end if is_closed else end + 1)
                if source.opens_scope(index):
                    self.scope_indices += [*head, index, *[end] * is_closed]
                    names = (name for name in source.get_tokens(head) if name not in ("inline", "namespace", "extern"))
                    self._read_scope(contents, (*namespaces, *filter(str.isidentifier, names)), is_class=False)
                    start = end + 1
                elif source.find_parameter_list(head) is not None:
                    if source.get_token(end + 1) not in (",", "{"):  # These follow a member initializer, `x{0}`.
                        add_declaration(index, end + 1, is_function=True)
                elif not is_closed:
                    add_declaration(end + 1, end + 1)
                elif source.is_class_head(head):
                    self._read_scope(contents, namespaces, is_class=True)
        if start < span.stop:
            add_declaration(span.stop, span.stop)
