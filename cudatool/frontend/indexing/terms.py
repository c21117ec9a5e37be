"""Represents symbolic expressions over a kernel's parameters, its built-in variables and its loop counters."""

import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

SymbolValues = Mapping[str, Any]
"""Maps parameters, loop counters and built-ins such as `blockIdx.x` to values. A missing symbol is 0."""

AXES = "xyz"
LOOP_PREFIX = "loop "
_UNKNOWN_SYMBOL = "?"


def _divide_like_c(a: Any, b: Any) -> Any:
    return a / b if isinstance(a, float) or isinstance(b, float) else abs(a) // abs(b) * (1 if a * b >= 0 else -1)


_BINARY_OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    **{"+": operator.add, "-": operator.sub, "*": operator.mul},
    **{"/": _divide_like_c, "%": lambda a, b: a - _divide_like_c(a, b) * b},
    **{"<<": lambda a, b: a * 2 ** min(b, 64), ">>": lambda a, b: _divide_like_c(a, 2 ** min(b, 64))},
    **{"&": lambda a, b: int(a) & int(b), "|": lambda a, b: int(a) | int(b), "^": lambda a, b: int(a) ^ int(b)},
    **{"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge, "==": operator.eq, "!=": operator.ne},
    **{"&&": lambda a, b: bool(a and b), "||": lambda a, b: bool(a or b), "min": min, "max": max},
}


@dataclass(frozen=True, eq=False)
class Term:
    """Represents one node of a symbolic expression."""

    function: Callable[..., Any] | None = None
    """The function that computes its value from the values of `operands`. It is None for a symbol."""
    operands: tuple["Term", ...] = ()
    symbols: frozenset[str] = frozenset()
    factors: frozenset[str] = frozenset()
    """The symbols that occur in a uniform factor of a product, as `cols` does in `row * cols + col`."""
    array: str | None = None
    """For a pointer, the array that it is an offset into."""
    extents: tuple["Term", ...] = ()
    """For a multidimensional array, the extents after the first."""

    @property
    def is_known(self) -> bool:
        """Whether the analysis could follow every part of it."""
        return _UNKNOWN_SYMBOL not in self.symbols

    def depends_on(self, *prefixes: str) -> bool:
        """Return whether it depends on a symbol that starts with one of `prefixes`."""
        return any(name.startswith(prefixes) for name in self.symbols)

    @property
    def is_uniform(self) -> bool:
        """Whether it has the same value for every thread, launch configuration and loop iteration."""
        return self.is_known and not self.depends_on("threadIdx.", "blockIdx.", "blockDim.", "gridDim.", LOOP_PREFIX)

    def evaluate(self, values: SymbolValues) -> Any:
        """Return its value, or None if that is unknown or undefined."""
        try:
            return self._evaluate_cached(values, {}) if self.is_known else None
        except (ArithmeticError, RecursionError, ValueError):
            return None

    def compute_stride(self, symbol: str, values: SymbolValues) -> float:
        """Return the absolute change in its value when `symbol` increases by one, or 0 if that is unknown."""
        before, after = self.evaluate(values), self.evaluate({**values, symbol: values.get(symbol, 0) + 1})
        return 0 if before is None or after is None else abs(after - before)

    def _evaluate_cached(self, values: SymbolValues, cache: dict["Term", Any]) -> Any:
        if self.function is None:
            return values.get(min(self.symbols), 0)
        if self not in cache:
            cache[self] = self.function(*[operand._evaluate_cached(values, cache) for operand in self.operands])
        return cache[self]


def make_symbol(name: str) -> Term:
    """Return a term whose value is that of the symbol `name`."""
    return Term(symbols=frozenset([name]))


def make_constant(value: float) -> Term:
    """Return a term whose value is always `value`."""
    return Term(lambda: value)


UNKNOWN, ZERO, ONE = make_symbol(_UNKNOWN_SYMBOL), make_constant(0), make_constant(1)


def _apply_function(function: Callable[..., Any], *operands: Term) -> Term:
    symbols = frozenset[str]().union(*(operand.symbols for operand in operands))
    return Term(function, operands, symbols, frozenset[str]().union(*(operand.factors for operand in operands)))


def make_binary(op: str, left: Term, right: Term) -> Term:
    """Return the term `left op right`, which is unknown if the operator `op` is not supported."""
    term = _apply_function(_BINARY_OPERATORS[op], left, right) if op in _BINARY_OPERATORS else UNKNOWN
    if op == "*":
        return replace(term, factors=term.factors.union(*(side.symbols for side in (left, right) if side.is_uniform)))
    if op in ("+", "-") and bool(left.array) != bool(right.array):
        pointer = left if left.array else right
        return replace(term, array=pointer.array, extents=pointer.extents)
    return term


def make_conditional(condition: Term, if_true: Term, if_false: Term) -> Term:
    """Return the term `condition ? if_true : if_false`."""
    term = _apply_function(lambda is_true, a, b: a if is_true else b, condition, if_true, if_false)
    return replace(term, array=if_true.array or if_false.array)
