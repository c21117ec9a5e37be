"""Defines the `info` command, which describes the arrays in files."""

import json
from typing import TYPE_CHECKING, Any

import click

from cudatool.cli import options
from cudatool.cli.console import print_diagnostics, print_stderr, print_stdout
from cudatool.core.diagnostics import escape_control_characters
from cudatool.core.errors import InputError
from cudatool.core.geometry import format_shape

if TYPE_CHECKING:
    from cudatool.io.document import Document
    from cudatool.io.listing import FileContents


@click.command()
@click.argument("files", nargs=-1, required=True, metavar="FILE...", type=click.Path(readable=False))
@options.IMAGE
@options.READING
@options.JSON
def info(files: tuple[str, ...], as_json: bool, **params: Any) -> None:
    """Show each file's format, shape, data type and value range, as cudatool reads it.

    For .npz, .mat and .safetensors, list every array. FILE:NAME shows the range of one array.

    \b
    Examples:
      cudatool info in.png a.npy
    """
    from cudatool.io.listing import inspect_file
    from cudatool.io.options import build_read_options

    read_options, has_errors = build_read_options(params), False
    with print_diagnostics(quiet=False):
        for path in files:
            try:
                record = _describe_file(inspect_file(path, read_options))
            except InputError as error:
                print_stderr(f"error: {error}")
                record, has_errors = {"error": str(error)}, True
            if as_json:
                print_stdout(json.dumps({"path": path, **record}))
            elif "error" not in record:
                summary = f"{click.format_filename(path)}: {_format_record(record)}"
                lines = [summary, *map(_format_entry, record.get("arrays", []))]
                print_stdout(escape_control_characters("\n".join(lines)))
    if has_errors:
        raise click.exceptions.Exit(1)


def _describe_file(contents: "FileContents") -> dict[str, Any]:
    if contents.document:
        record = _describe_document(contents.document)
    else:
        record = {"format": contents.format, **dict.fromkeys(("shape", "dtype", "min", "max", "nan", "inf"))}
        record["left_out"] = []
    if (entries := contents.entries) is not None:
        record["arrays"] = [{"name": entry.name, "shape": entry.shape, "dtype": entry.dtype} for entry in entries]
    return record


def _describe_document(document: "Document") -> dict[str, Any]:
    import numpy as np

    array = finite_values = document.array
    nan_count = infinity_count = 0
    if array.dtype.kind in "fc":
        is_finite = np.isfinite(array)
        nan_count = int(np.isnan(array).sum())
        infinity_count = array.size - int(is_finite.sum()) - nan_count
        finite_values = array if is_finite.all() else array[is_finite]
    has_range = finite_values.size > 0 and array.dtype.kind in "biuf"
    scalar_type = float if array.dtype.kind == "f" else int
    return {
        "format": document.format,
        "shape": list(array.shape),
        "dtype": str(array.dtype.newbyteorder("=")),
        "min": scalar_type(finite_values.min()) if has_range else None,
        "max": scalar_type(finite_values.max()) if has_range else None,
        "nan": nan_count,
        "inf": infinity_count,
        "left_out": list(document.dropped_content),
    }


def _format_entry(entry: dict[str, Any]) -> str:
    shape = "" if entry["shape"] is None else f"{format_shape(entry['shape'])} "
    return f"  {entry['name']}: {shape}{entry['dtype']}"


def _format_record(record: dict[str, Any]) -> str:
    if record["shape"] is None:
        count = len(record["arrays"])
        return f"{record['format']}, {count:,} {'array' if count == 1 else 'arrays'}"
    fields = [record["format"], f"{format_shape(record['shape'])} {record['dtype']}"]
    if record["min"] is not None:
        bounds = record["min"], record["max"]
        fields.append(" to ".join(f"{bound:.7g}" if isinstance(bound, float) else str(bound) for bound in bounds))
    fields += [f"{record[key]:,} {key}" for key in ("nan", "inf") if record[key]]
    return ", ".join(fields)
