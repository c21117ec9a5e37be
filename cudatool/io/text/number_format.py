"""Recognizes numbers with any decimal and thousands separator, and detects which separators a table uses."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from cudatool.core.errors import InputError

_GROUP_SEPARATORS = "'\u2019\u00a0\u202f\u2009 "  # thousands separators other than a point or a comma
_AMBIGUOUS_GROUPING = re.compile(r"[-+\u2212]?[1-9]\d{0,2}[.,]\d{3}")


@dataclass(frozen=True)
class NumberFormat:
    """Describes the decimal and thousands separators of a table."""

    decimal: str = "."
    allows_grouping: bool = False
    """Whether the point or comma that is not `decimal` may be a thousands separator."""

    @cached_property
    def _group_separators(self) -> str:
        return _GROUP_SEPARATORS + ({".": ",", ",": "."}[self.decimal] if self.allows_grouping else "")

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        point = "," if self.decimal == "," else r"\."
        integer = rf"(?:[1-9]\d{{0,2}}(?:[{self._group_separators}]\d{{3}})++|\d++)"
        fraction = r"\d++" if self.decimal == "," else r"\d*+"
        real = rf"(?:(?:{integer}(?:{point}{fraction})?|{point}\d++)(?:[ed][-+]?\d++)?|inf(?:inity)?|nan)"
        imaginary = rf"(?:[-+]?{real}\s*(?=[-+]))?[-+]?\s*{real}[ij]"
        return re.compile(rf"[-+]?{real}|{imaginary}|\({imaginary}\)", re.IGNORECASE | re.ASCII)

    @cached_property
    def _translation_table(self) -> dict[int, int | None]:
        return str.maketrans(f"{self.decimal}dDJ", ".eej", self._group_separators + "()\t")

    def normalize_cell(self, cell: str) -> str | None:
        """Return the number in `cell` in the form that NumPy parses, or None if it is not a number."""
        cell = cell.replace("\u2212", "-")
        if not self._pattern.fullmatch(cell):
            return None
        cell = cell.translate(self._translation_table)
        return cell[:-1] + "j" if cell[-1] in "iI" else cell


_POINT_FORMAT, _COMMA_FORMAT = NumberFormat(".", allows_grouping=True), NumberFormat(",", allows_grouping=True)


def is_number(cell: str) -> bool:
    """Return whether `cell` is a number in any format."""
    has_only_digits = cell.isdigit() and cell.isascii()
    return has_only_digits or bool(_POINT_FORMAT.normalize_cell(cell) or _COMMA_FORMAT.normalize_cell(cell))


def detect_number_format(cells: Iterable[tuple[int, str]], delimiter: str, has_integers: bool) -> NumberFormat:
    """Infer the format from (line number, cell) pairs that have a point or a comma, or raise `InputError`."""
    ambiguous_cells: dict[str, tuple[int, str]] = {}
    detected_format = None
    for line, cell in cells:
        point_value, comma_value = _POINT_FORMAT.normalize_cell(cell), _COMMA_FORMAT.normalize_cell(cell)
        if point_value and comma_value and _AMBIGUOUS_GROUPING.fullmatch(cell):
            ambiguous_cells.setdefault("," if "," in cell else ".", (line, cell))
        elif point_value or comma_value:
            number_format = _POINT_FORMAT if point_value else _COMMA_FORMAT
            if ("." in cell and "," in cell) or (cell.count(".") + cell.count(",") > 1 and cell[-1] not in "ij)"):
                return number_format  # a second mark can only be a thousands separator
            detected_format = detected_format or NumberFormat(number_format.decimal)
    if detected_format or not ambiguous_cells:
        return detected_format or NumberFormat()
    if list(ambiguous_cells) == [","] and delimiter == ";":
        return NumberFormat(",")
    if list(ambiguous_cells) == ["."] and not (delimiter == ";" and has_integers):
        return NumberFormat()
    line, cell = ambiguous_cells.get(",") or ambiguous_cells["."]
    raise InputError(f"line {line}: {cell} is a fraction or has a thousands separator; use --decimal . or --decimal ,")
