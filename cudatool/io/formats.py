"""Names the file formats, and selects the format of an output."""

import os
import re
from pathlib import PurePath

from cudatool.core.errors import UsageError

STDIO = "-"
COMPRESSIONS = ("gz", "bz2", "xz")

IMAGE_FORMATS = ("png", "jpeg", "tiff", "webp", "bmp", "gif", "pnm", "pgm", "ppm")
SEPARATORS = {"csv": ",", "tsv": "\t", "txt": " "}
TEXT_FORMATS = (*SEPARATORS, "mtx")
_COMPRESSED_FORMATS = tuple(f"{name}.{compression}" for compression in COMPRESSIONS for name in TEXT_FORMATS)
FORMATS = (*IMAGE_FORMATS, "npy", "npz", "safetensors", "mat", "bin", *TEXT_FORMATS, *_COMPRESSED_FORMATS)
BYTE_ORDER_FORMATS = ("bin", "npy", "npz")
"""The formats that are written in either byte order."""
CONTAINER_FORMATS = ("npz", "mat", "safetensors")
_CONTAINER_SUFFIX = re.compile(rf"\.({'|'.join(CONTAINER_FORMATS)}):", re.IGNORECASE)
_ALIASES = {"jpg": "jpeg", "jpe": "jpeg", "jfif": "jpeg", "tif": "tiff", "raw": "bin"}


def find_format(name: str) -> str | None:
    """Return the format for a name, alias or suffix in any letter case, or None if there is none."""
    name = name.lower().removeprefix(".")
    return name if name in FORMATS else _ALIASES.get(name)


def get_suffix(path: str) -> str:
    """Return the suffix of `path`, including the one before a compression suffix: `.png` or `.mtx.gz`."""
    suffix = PurePath(path).suffix
    return PurePath(PurePath(path).stem).suffix + suffix if suffix[1:].lower() in COMPRESSIONS else suffix


def parse_format(format_option: str) -> str:
    """Return the format that the value of `--format` names, or raise `UsageError`."""
    if format := find_format(format_option):
        return format
    raise UsageError(f"--format is {format_option!r}; choose {', '.join(FORMATS)}")


def split_output(argument: str) -> tuple[str, str | None]:
    """Split `FILE:NAME`, where FILE has a container's suffix, unless the colon is part of an existing path."""
    for suffix in _CONTAINER_SUFFIX.finditer(argument):
        path, name = argument[: suffix.end() - 1], argument[suffix.end() :]
        if not os.path.lexists(f"{path}:{name.partition('/')[0]}"):
            return path, name
    return argument, None


def resolve_output_format(argument: str, format_option: str | None) -> str:
    """Return the format from the suffix of `argument` or from `--format`. Raises `UsageError` if they conflict."""
    path, _ = split_output(argument)
    suffix_format = find_format(get_suffix(path))
    if format_option is not None:
        if suffix_format not in (None, parse_format(format_option)):
            raise UsageError(
                f"{path} is a {suffix_format} file by its suffix, which conflicts with --format {format_option}"
            )
        return parse_format(format_option)
    if path == STDIO:
        return "csv"
    if suffix_format is None and ":" in path and find_format(get_suffix(path.partition(":")[0])):
        raise UsageError(f"{path}: an output takes :NAME only after .npz, .mat or .safetensors; name only the file")
    if suffix_format is None:
        raise UsageError(f"{path}: its suffix names no format; use --format, or one of {', '.join(FORMATS)}")
    return suffix_format


def has_ome_suffix(path: str) -> bool:
    """Return whether the name `path` selects OME-TIFF."""
    return path.lower().endswith((".ome.tif", ".ome.tiff"))
