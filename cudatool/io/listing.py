"""Collects what `info` reports about a file: its array, the table of contents of a container, or both."""

from dataclasses import dataclass

from cudatool.io.arrays.container import ArrayEntry
from cudatool.io.document import Document, ReadOptions
from cudatool.io.reader import decode_stream, detect_format, open_input, read_file, split_input_argument
from cudatool.io.resource_limits import measure_stream


@dataclass(frozen=True)
class FileContents:
    format: str
    document: Document | None
    """None for a container that does not have exactly one readable array."""
    entries: list[ArrayEntry] | None = None
    """None unless the argument names an entire container."""


def inspect_file(argument: str, options: ReadOptions) -> FileContents:
    """Return the contents of the file `argument`. For a container with several arrays, read only the headers."""
    path, name = split_input_argument(argument)
    if name is not None:
        document = read_file(argument, options)
        return FileContents(document.format, document)
    with open_input(path, name) as file:
        stream, format, _ = detect_format(file, path)
        length, is_sparse_matrix = measure_stream(stream), False
        entries: list[ArrayEntry] | None = None
        if format == "npz":
            from cudatool.io.arrays.npz import list_npz

            entries, is_sparse_matrix = list_npz(stream, length)
        elif format == "safetensors":
            from cudatool.io.arrays.safetensors import list_safetensors

            entries = list_safetensors(stream, length)
        elif format == "mat":
            from cudatool.io.arrays.matlab import list_mat

            entries = list_mat(stream, length)
        if format and entries is not None and not is_sparse_matrix:
            readable_count = sum(entry.is_readable for entry in entries)
            if readable_count != 1 or (len(entries) > 1 and format != "mat"):  # only `read_mat` skips other entries
                return FileContents(format, None, entries)
        document = decode_stream(stream, format, None, options)
        return FileContents(document.format, document, entries)
