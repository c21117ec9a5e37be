"""Builds `ReadOptions` and `WriteOptions` from the options of a command or the keywords of a Python call."""

import io
from collections.abc import Mapping, Sequence
from dataclasses import fields
from numbers import Integral
from typing import Any, Literal

import numpy as np
from numpy.typing import DTypeLike

from cudatool.core import diagnostics
from cudatool.core.arrays import parse_dtype
from cudatool.core.errors import UsageError
from cudatool.io.document import ReadOptions, WriteOptions
from cudatool.io.formats import BYTE_ORDER_FORMATS, COMPRESSIONS, IMAGE_FORMATS, SEPARATORS

_DELIMITER_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}
_FORMATS_BY_OPTION = {"quality": ("jpeg", "webp"), "compression": ("png", *COMPRESSIONS), "rescale": IMAGE_FORMATS}
_ALLOWED_VALUES: dict[str, tuple[Sequence[object], str]] = {
    "decimal": ((".", ","), "'.' or ','"),
    "missing": (("nan",), "'nan'"),
    "frame": (range(1_000_000), "0 to 999999"),
    "quality": (range(1, 101), "1 to 100"),
    "compression": (range(10), "0 to 9"),
}


def _select_fields(options_class: type, arguments: Mapping[str, Any]) -> dict[str, Any]:
    values = {field.name: value for field in fields(options_class) if (value := arguments.get(field.name)) is not None}
    for name, (allowed, expected) in _ALLOWED_VALUES.items():
        if name in values and values[name] not in allowed and (name, values[name]) != ("frame", "all"):
            raise UsageError(f"--{name} is {values[name]!r}; it must be {expected}")
    return values


def build_read_options(arguments: Mapping[str, Any]) -> ReadOptions:
    """Return the reader options among `arguments`. Raises `UsageError` for an invalid value."""
    values = _select_fields(ReadOptions, arguments)
    if "delimiter" in values:
        delimiter = values["delimiter"] = _DELIMITER_NAMES.get(values["delimiter"], values["delimiter"])
        if len(delimiter) != 1 or delimiter.isalnum() or delimiter in '.+-"#\r\n':
            raise UsageError(
                f"--delimiter is {delimiter!r}; it must be tab, space, or one character that is not part of a number"
            )
    if "index_col" in values:
        index_col = values["index_col"]
        if isinstance(index_col, bool) or not isinstance(index_col, Integral) or int(index_col) < 0:
            raise UsageError(f"--index-col is {index_col!r}; it must be an integer that is 0 or greater")
        values["index_col"] = int(index_col)
    if "encoding" in values:
        try:
            io.TextIOWrapper(io.BytesIO(), values["encoding"])  # unlike codecs.lookup, it rejects binary codecs
        except (LookupError, ValueError):
            raise UsageError(
                f"--encoding is {values['encoding']!r}; it must be a name such as utf-8, cp1251 or shift-jis"
            ) from None
    allows_rounding = arguments.get("dtype") is not None and parse_dtype(arguments["dtype"]).kind in "fc"
    return ReadOptions(**values, allows_rounding=allows_rounding)


def build_write_options(arguments: Mapping[str, Any], format: str | None) -> WriteOptions:
    """Return the writer options among `arguments`, or raise `UsageError`. Warn of those that `format` ignores."""
    values = _select_fields(WriteOptions, arguments)
    for option, formats in _FORMATS_BY_OPTION.items():
        if format and values.get(option, False) is not False and not format.endswith(formats):
            diagnostics.warn(f"--{option} has no effect on {format}")
    if format and arguments.get("labels") and format.partition(".")[0] not in SEPARATORS:
        diagnostics.warn(f"--labels has no effect on {format}")
    dtype = arguments.get("dtype")
    byte_order = None if dtype is None else _parse_byte_order(dtype)
    if format and byte_order == ">" and format not in BYTE_ORDER_FORMATS:
        diagnostics.warn(f"the byte order of --dtype {dtype} has no effect on {format}")
    return WriteOptions(
        **values,
        is_quality_explicit="quality" in values,
        byte_order=byte_order,
        is_dtype_explicit=dtype is not None,
        is_batch=arguments.get("out_dir") is not None,
    )


def _parse_byte_order(dtype: DTypeLike) -> Literal["<", ">"] | None:
    """Return the byte order that `dtype` states, as `>f4` does, or None."""
    if parse_dtype(dtype).itemsize == 1:
        return None
    if np.dtype(dtype).byteorder == ">":
        return ">"
    return "<" if isinstance(dtype, str) and dtype.startswith(("<", "=")) else None
