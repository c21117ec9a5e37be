"""Normalizes and escapes labels, and matches them along one axis of two operands."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from cudatool.core.errors import InputError

_MAX_LISTED_LABELS = 5
# The prefix and first number of the labels that pandas, R, MATLAB and Polars generate.
_DEFAULT_SEQUENCES = (("", 0), ("", 1), ("V", 1), ("X", 1), ("Var", 1), ("column_", 0), ("column_", 1))
_ESCAPE = re.compile(r"'(?=[-=+@\d])")


class AxisLabels(NamedTuple):
    """Holds the labels along one axis of an operand."""

    description: str
    """The operand and axis, for error messages: "A's rows"."""
    labels: Sequence[str]
    is_named: bool = False
    """Whether the axis has a name, such as `id`, so that the labels 1, 2, 3 are identifiers and not defaults."""

    @property
    def is_default(self) -> bool:
        """Whether the labels are a generated sequence, such as 0, 1, 2 or V1, V2."""
        return not self.is_named and any(
            all(label == f"{prefix}{number}" for number, label in enumerate(self.labels, start))
            for prefix, start in _DEFAULT_SEQUENCES
        )


def normalize_label(label: str) -> str:
    """Remove differences in whitespace and Unicode composition, and the apostrophe that the writer adds."""
    return " ".join(unicodedata.normalize("NFC", label[1:] if _ESCAPE.match(label) else label).split())


def find_permutation(first: AxisLabels, second: AxisLabels, hint: str) -> list[int] | None:
    """Return the index in `second` of each label of `first`, or None if the axes pair by position.

    A single label is not matched against several, because its axis is broadcast.
    Raises `InputError`, ending in `hint`, if the labels do not correspond one to one.
    """
    is_broadcast = (len(first.labels) == 1) != (len(second.labels) == 1)
    if is_broadcast or first.labels == second.labels:
        return None
    first_keys, second_keys = (list(map(normalize_label, axis.labels)) for axis in (first, second))
    if first_keys == second_keys or not any(first_keys) or not any(second_keys):
        return None
    indices = {key: index for index, key in enumerate(second_keys)}
    first_set = set(first_keys)
    if first_set != indices.keys():
        if first_set.isdisjoint(indices) and _is_positional(first, second):
            return None
        differences = [
            f"only {axis.description} have {format_labels(extra_keys)}"
            for axis, keys, other_keys in ((first, first_keys, indices), (second, second_keys, first_set))
            if (extra_keys := [key for key in keys if key not in other_keys])
        ]
        raise InputError(f"the labels differ: {', and '.join(differences)}; {hint}")
    for axis, keys in ((first, first_keys), (second, second_keys)):
        if len(keys) > len(indices):
            duplicates = format_labels(key for key, count in Counter(keys).items() if count > 1)
            raise InputError(
                f"cannot align {first.description} with {second.description}: their labels are in a different order, "
                f"and {axis.description} have duplicates of {duplicates}; {hint}"
            )
    return [indices[key] for key in first_keys]


def _is_positional(first: AxisLabels, second: AxisLabels) -> bool:
    """Pair default labels by position, except with other integers, which may be a filtered or shuffled index."""
    return any(
        axis.is_default and (other.is_default or not all(map(str.isdigit, other.labels)))
        for axis, other in ((first, second), (second, first))
    )


def format_labels(labels: Iterable[str]) -> str:
    """Return the first few distinct `labels`, quoted for an error message."""
    distinct = list(dict.fromkeys(labels))
    text = ", ".join(repr(label[:40]) for label in distinct[:_MAX_LISTED_LABELS])
    return text + f" and {len(distinct) - _MAX_LISTED_LABELS} more" * (len(distinct) > _MAX_LISTED_LABELS)


def escape_label(label: str) -> str:
    """Prefix an apostrophe if a spreadsheet would evaluate `label` as a formula, or read it as a decimal number."""
    is_formula = label.startswith(("=", "+", "-", "@", "\t", "\r")) and not re.fullmatch(r"[-+]\d+(\.\d+)?", label)
    has_decimal_comma = "," in label and re.fullmatch(r"[\d.,]*\d", label)  # quotes alone do not mark it as text
    return f"'{label}" if is_formula or has_decimal_comma else label
