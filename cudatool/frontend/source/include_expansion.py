"""Inlines a file's local headers, and splits the result into fragments that can be removed individually."""

import codecs
import hashlib
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from cudatool.core.errors import InputError
from cudatool.frontend.source.tokens import COMMENT, LITERAL, NUMBER_OR_IDENTIFIER

MISSING_HEADER_MESSAGE = "is a missing header"
"""The text that a generated `#pragma message` prints after the name of a header that does not exist."""
_MAX_SOURCE_BYTES = 8 << 20
_MAX_INCLUDE_DEPTH = 200
_LEXEME = re.compile(rf"(?P<comment>{COMMENT})|{LITERAL}|{NUMBER_OR_IDENTIFIER}|\\\n|(?s:.)")
_INCLUDE = re.compile(r'\s*#\s*include\s*("[^"]+"|<[^>]+>)')
# This matches a quoted name, unless it belongs to the toolkit or the C library, whose headers are often quoted too.
_USER_HEADER = re.compile(
    r'"(?!cu[a-z]|device_|vector_|math|mma\.|cooperative_|thrust/|std|(assert|float|limits|string|time)\.h).*\.\w+"'
)
_INCLUDE_GUARD = re.compile(r"\s*#\s*(?:ifndef\s|if\s*!\s*defined\W)\s*(\w+)[\s)]*#\s*define\s+\1\b")


class SourceFragment(NamedTuple):
    """Holds a directive, or code up to the next `;`, brace or line end. Comments are replaced with spaces."""

    text: str
    file: Path
    line: int

    @property
    def directive(self) -> str | None:
        """The name of the directive, such as `include`, or None for code."""
        match = re.match(r"\s*#\s*(\w*)", self.text)
        return match[1] if match else None

    @property
    def header(self) -> str | None:
        """The header that it includes, with its quotes or angle brackets."""
        match = _INCLUDE.match(self.text)
        return match[1] if match else None


def format_line_directive(number: int, name: object) -> str:
    """Return a `#line` directive for line `number` of the file `name`."""
    return '#line {} "{}"'.format(number, re.sub(r'["\\\x00-\x1f\ud800-\udfff]', "_", str(name)))


def compute_include_guard(text: str) -> str:
    """Return the name of the guard macro that replaces `#pragma once` in the header whose content is `text`."""
    return f"INCLUDED_{hashlib.sha256(text.encode()).hexdigest()[:16]}"


def read_text(path: Path) -> str:
    """Decode a source file, with LF line ends. Raise `InputError` if it is unreadable, too large or binary."""
    try:
        with path.open("rb") as stream:
            content = stream.read(_MAX_SOURCE_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path}: cannot read the kernel's source: {error.strerror}") from None
    if len(content) > _MAX_SOURCE_BYTES:
        raise InputError(f"{path}: a source file may have at most {_MAX_SOURCE_BYTES >> 20} MiB")
    is_utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = content.decode("utf-16" if is_utf16 else "utf-8-sig", "replace")
    if "\0" in text:
        raise InputError(f"{path} is not a text file: it contains NUL bytes; pass a CUDA source file")
    return re.sub(r"\r\n?", "\n", text)


def _split_fragments(text: str, file: Path) -> Iterator[SourceFragment]:
    lexemes, line, is_directive, is_line_start = list[str](), 1, False, True
    for match in _LEXEME.finditer(text.removesuffix("\n") + "\n"):
        lexeme = match[0]
        is_directive = is_directive or (is_line_start and lexeme == "#")
        if match["comment"]:
            lexeme = ("\\\n" if is_directive else "\n").join(" " * len(part) for part in lexeme.split("\n"))
        is_line_start = lexeme == "\n" or (is_line_start and lexeme.isspace())
        lexemes.append(lexeme)
        if lexeme == "\n" or (lexeme in ";{}" and not is_directive):
            yield (fragment := SourceFragment("".join(lexemes), file, line))
            lexemes, line, is_directive = [], line + fragment.text.count("\n"), False


class IncludeExpansion:
    """Reads `path` into `fragments`, and inlines the headers that are beside it or in `include_directories`."""

    def __init__(self, path: Path, include_directories: Sequence[Path]) -> None:
        self.fragments: list[SourceFragment] = []
        self.missing_headers: list[str] = []
        """The user's headers that were not found."""
        # The compiler finds the toolkit's headers itself.
        self._directories = [entry for entry in include_directories if not (entry / "cuda_runtime.h").is_file()]
        self._open_branches: list[int] = []
        """For each open `#if`, the index of the fragment that begins its current branch."""
        self._guarded_headers: dict[Path, list[int]] = {}
        """For each header with an include guard, the branches that were open when it was inlined."""
        self._total_bytes = 0
        self._expand_file(path, ())

    def _expand_file(self, path: Path, parents: tuple[Path, ...]) -> None:
        real_path = path.resolve()
        branches = self._guarded_headers.get(real_path)
        if real_path in parents or (branches is not None and self._open_branches[: len(branches)] == branches):
            return
        text = read_text(path)
        self._total_bytes += len(text)
        if self._total_bytes > _MAX_SOURCE_BYTES or len(parents) > _MAX_INCLUDE_DEPTH:
            raise InputError(f"{parents[0]}: a source and its headers may have at most {_MAX_SOURCE_BYTES >> 20} MiB")
        fragments = list(_split_fragments(text, path))
        once_pragmas = {fragment for fragment in fragments if re.match(r"\s*#\s*pragma\s+once\b", fragment.text)}
        has_guard = bool(_INCLUDE_GUARD.match("".join(fragment.text for fragment in fragments)))
        nonblank = [fragment for fragment in fragments if fragment.text.strip()]
        if once_pragmas or (has_guard and nonblank[-1].directive == "endif"):
            self._guarded_headers[real_path] = self._open_branches.copy()
        if once_pragmas:
            guard = compute_include_guard(text)
            self._add_directives(path, 1, f"#ifndef {guard}", f"#define {guard}")
        self._add_directives(path, 1, format_line_directive(1, path))
        depth = 0
        for fragment in fragments:
            if header_path := self._find_header(fragment):
                self._expand_file(header_path, (*parents, real_path))
            elif fragment not in once_pragmas:
                self.fragments.append(fragment)
                if fragment.header and _USER_HEADER.fullmatch(fragment.header):
                    self.missing_headers.append(fragment.header[1:-1])
            directive = fragment.directive or ""
            if ends_branch := directive.startswith(("el", "endif")):
                depth -= 1
                del self._open_branches[len(self._open_branches) - (depth >= has_guard) :]
            if directive.startswith(("el", "if")):
                self._open_branches += [len(self.fragments)] * (depth >= has_guard)
                depth += 1
            # A `#line` in a skipped branch has no effect, so the line number is restored after every branch.
            if fragment.header or fragment in once_pragmas or ends_branch:
                next_line = fragment.line + fragment.text.count("\n")
                self._add_directives(path, fragment.line, format_line_directive(next_line, path))
        if once_pragmas:
            self._add_directives(path, 1, "#endif")

    def _add_directives(self, path: Path, line: int, *directives: str) -> None:
        self.fragments += [SourceFragment(f"{directive}\n", path, line) for directive in directives]

    def _find_header(self, fragment: SourceFragment) -> Path | None:
        if not (header := fragment.header):
            return None
        directories = [fragment.file.parent, *self._directories] if header[0] == '"' else self._directories
        candidates = (directory / header[1:-1].replace("\\", "/") for directory in directories)
        return next(filter(Path.is_file, candidates), None)
