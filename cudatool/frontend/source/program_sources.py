"""Describes the source files and compiler options of a user's program that has a `main` function."""

import codecs
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from cudatool.core.errors import InputError, UsageError
from cudatool.frontend.source.include_expansion import format_line_directive, read_text

_SUFFIXES = (".cu", ".cpp", ".cc", ".cxx", ".c")


@dataclass(frozen=True)
class ProgramSources:
    """Holds a program's source files, and the values of `-I` and `-D`."""

    files: Sequence[str]
    includes: Sequence[str] = ()
    defines: Sequence[str] = ()

    def check_arguments(self) -> None:
        """Raise `UsageError` or `InputError` if a file, an include directory or a define is invalid."""
        for file in self.files:
            if Path(file).suffix not in _SUFFIXES:
                raise UsageError(f"{file} is not a {', '.join(_SUFFIXES)} file; the program's arguments go after --")
            read_text(Path(file))
        for directory in self.includes:
            if not Path(directory).is_dir():
                raise InputError(f"-I {directory}: there is no such directory")
        self.format_defines()

    def format_defines(self) -> str:
        """Return a `#define` directive for each of `defines`."""
        return "".join(map(format_define, self.defines))

    @property
    def name(self) -> str:
        """The value of `argv[0]`, which programs use to find the files in their directory."""
        return str(Path(self.files[0]).with_suffix(""))


def format_define(define: str) -> str:
    """Convert `NAME[=VALUE]` to a `#define` directive. Raise `UsageError` if it is malformed."""
    name, equals, value = define.partition("=")
    if not re.fullmatch(r"[A-Za-z_]\w*(\([\w ,.]*\))?", name) or re.search(r"[\r\n\0]|\\$", value):
        raise UsageError(f"-D takes NAME or NAME=VALUE on one line, not {define!r}")
    return f"#define {name} {value if equals else 1}\n"


def is_utf16(file: str) -> bool:
    """Return whether `file` starts with a UTF-16 byte order mark."""
    with Path(file).open("rb") as stream:
        return stream.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)


def read_with_line_directive(file: str) -> bytes:
    """Return the content of `file` after a `#line` directive with its name. Only UTF-16 is transcoded."""
    content = read_text(Path(file)).encode() if is_utf16(file) else Path(file).read_bytes()
    return f"{format_line_directive(1, file)}\n".encode() + content.removeprefix(codecs.BOM_UTF8)
