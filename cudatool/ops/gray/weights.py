"""Parses `--weights` into exact fractions."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction

from cudatool.core.errors import UsageError

_MAX_TERM = 10**18  # the weighted sum of three 64-bit channels still fits in 128 bits


@dataclass(frozen=True)
class Weights:
    """The channel weights. The gray value of an integer pixel is floor((dot(terms, pixel) + bias) / divisor)."""

    name: str
    terms: tuple[int, ...]
    divisor: int
    bias: int

    @property
    def fractions(self) -> tuple[float, ...]:
        return tuple(term / self.divisor for term in self.terms)

    def may_saturate(self, lowest: int, highest: int) -> bool:
        """Return whether channels from `lowest` to `highest` can give a gray value outside that range."""
        low, high = self.compute_sum_range(lowest, highest)
        return low // self.divisor < lowest or high // self.divisor > highest

    def compute_sum_range(self, lowest: int, highest: int) -> tuple[int, int]:
        """Return the minimum and maximum numerator for channel values from `lowest` to `highest`."""
        extremes = [sorted((term * lowest, term * highest)) for term in self.terms]
        return sum(low for low, _ in extremes) + self.bias, sum(high for _, high in extremes) + self.bias


NAMED_WEIGHTS = {
    "pmpp": Weights("pmpp", (21, 72, 7), 100, 0),
    "bt601": Weights("bt601", (19595, 38470, 7471), 65536, 32768),
    "bt709": Weights("bt709", (1063, 3576, 361), 5000, 2500),
}


def parse_weights(value: str | Sequence[float]) -> Weights:
    """Return the weights for a name or three numbers, or raise `UsageError`."""
    name = value if isinstance(value, str) else ",".join(map(str, value))
    if name.lower() in NAMED_WEIGHTS:
        return NAMED_WEIGHTS[name.lower()]
    try:
        _, _, _ = parts = [Fraction(part) for part in name.split(",")]
    except (ValueError, ZeroDivisionError):
        raise UsageError(f"--weights is {name!r}; choose {', '.join(NAMED_WEIGHTS)}, or three numbers R,G,B") from None
    divisor = math.lcm(*(part.denominator for part in parts))
    terms = tuple(int(part * divisor) for part in parts)
    if max(divisor, *map(abs, terms)) > _MAX_TERM:
        raise UsageError(f"--weights {name} has too many digits; 18 is the limit")
    return Weights(name, terms, divisor, divisor // 2)
