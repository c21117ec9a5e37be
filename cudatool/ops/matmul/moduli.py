"""Defines coprime moduli whose residues fit in a byte, and their constants for the Chinese remainder theorem (CRT)."""

import math
from collections.abc import Iterable

# Each modulus is the largest remaining integer that is coprime to those before it.
MODULI = (
    *(256, 255, 253, 251, 247, 241, 239, 233, 229, 227, 223, 217),
    *(211, 199, 197, 193, 191, 181, 179, 173, 167, 163, 157, 151),
)
_FRACTION_BITS = 19


def compute_capacity(modulus_count: int) -> int:
    """Return the largest magnitude that the first `modulus_count` moduli reconstruct.

    Closer to half of their product, the rounding of `WEIGHT_FRACTIONS` could select the wrong multiple of it.
    """
    return math.prod(MODULI[:modulus_count]) * 49 // 100


def find_modulus_count(magnitude: int) -> int | None:
    """Return the fewest moduli that reconstruct values up to `magnitude`, or None if all of them do not suffice."""
    return next((count for count in range(2, len(MODULI) + 1) if magnitude <= compute_capacity(count)), None)


def format_initializers(values: Iterable[int]) -> str:
    """Format `values` as comma-separated unsigned C literals."""
    return ", ".join(f"{value}u" for value in values)


def compute_crt_constants(modulus_count: int, wraps: bool) -> dict[str, object]:
    """Return the constants of matmul/crt_reconstruct.cu. A result that `wraps` needs only its low 64 bits."""
    product = math.prod(moduli := MODULI[:modulus_count])
    word_count = 2 if wraps else max((product.bit_length() + 31) // 32, 2)
    weights = [product // modulus * pow(product // modulus, -1, modulus) for modulus in moduli]
    fractions = (((weight << _FRACTION_BITS) + product // 2) // product for weight in weights)

    def format_words(*numbers: int) -> str:
        return format_initializers(number >> 32 * i & 0xFFFFFFFF for number in numbers for i in range(word_count))

    return {
        "MODULI": format_initializers(MODULI),
        "MODULUS_COUNT": modulus_count,
        "NUMBER_WORDS": word_count,
        "WEIGHTS": format_words(*weights),
        "WEIGHT_FRACTIONS": format_initializers(fractions),
        "FRACTION_BITS": _FRACTION_BITS,
        "MINUS_P": format_words(-product),
    }
