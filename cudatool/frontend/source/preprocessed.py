"""Runs the host's C preprocessor on a user's source, and maps the tokens of its output back to files and lines."""

import os
import re
import subprocess
from collections.abc import Sequence
from typing import NamedTuple

from cudatool.core.errors import DeviceUnavailableError, InputError
from cudatool.frontend.source.declarations import Declaration, TranslationUnit
from cudatool.frontend.source.include_expansion import SourceFragment
from cudatool.frontend.source.tokens import TOKEN, TokenList

NVCC_MACROS = ("__CUDACC__", "__NVCC__", "__CUDA_ARCH__=800", "__CUDACC_VER_MAJOR__=12", "__CUDACC_VER_MINOR__=0")
# These only affect which declarations are found. The compiler receives the `#if` directives as they were written.
_VERSION_MACROS = ("CUDA_VERSION=12000", "CUDART_VERSION=12000")
_HEADER_GUARD_MACROS = ("__CUDA_RUNTIME_H__", "__DRIVER_TYPES_H__", "__cuda_cuda_h__")
_EVALUATED_DIRECTIVE = re.compile(r"define|undef|if\w*|el\w+|endif")
_TIMEOUT_SECONDS = 20
_LINE_MARKER = re.compile(r'^# (\d+) "(.*)"([ \d]*)\n', re.MULTILINE)
_SYSTEM_HEADER_FLAG = "3"
_DIRECTIVE_OR_TOKEN = re.compile(rf"(?P<directive>^#.*)|\n|{TOKEN}", re.MULTILINE)


class TokenLocation(NamedTuple):
    """Gives a token's offset in the preprocessed text, and the file and line that it came from."""

    offset: int
    file: str
    line: int


class PreprocessedSource(TokenList):
    """Holds the tokens and declarations of the output of `g++ -E`, except those from system headers.

    Unless `recovers_at_kernels` is set, a text with unbalanced brackets has no declarations.
    """

    def __init__(self, text: str, recovers_at_kernels: bool = False) -> None:
        self.text, self.system_text, self.locations = text, "", list[TokenLocation]()
        markers, tokens = list(_LINE_MARKER.finditer(text)), []
        for marker, end in zip(markers, [*(marker.start() for marker in markers[1:]), len(text)], strict=False):
            if _SYSTEM_HEADER_FLAG in marker[3]:
                self.system_text += text[marker.end() : end]
                continue
            file, line = re.sub(r"\\(.)", r"\1", marker[2]), int(marker[1])
            for match in _DIRECTIVE_OR_TOKEN.finditer(text, marker.end(), end):
                if match[0] != "\n" and not match["directive"]:
                    tokens.append(match[0])
                    self.locations.append(TokenLocation(match.start(), file, line))
                line += match[0].count("\n")
        super().__init__(tokens, recovers_at_kernels)
        self.unit = TranslationUnit(self, self.span if self.is_balanced or recovers_at_kernels else range(0))

    def get_end_offset(self, index: int) -> int:
        """Return the offset in `text` just past the token at `index`."""
        return self.locations[index].offset + len(self.tokens[index])

    def format_span(self, span: range) -> str:
        """Return the text of `span` on one line."""
        after_gap = {index for index in span[1:] if self.get_end_offset(index - 1) < self.locations[index].offset}
        return "".join(" " * (index in after_gap) + self.tokens[index] for index in span)

    def find_functions_at(self, file: str, line: int) -> list[Declaration]:
        """Return the function definitions that contain `line` of `file`."""
        return [
            function
            for function in self.unit.functions
            if (end := self.locations[function.body[-1]]).file == file
            and self.locations[function.head.start].line <= line <= end.line
        ]


def expand_macros(fragments: Sequence[SourceFragment]) -> PreprocessedSource:
    """Preprocess `fragments`. Each is passed as one line, so a token's line number is its fragment's index plus one.

    Raise `DeviceUnavailableError` if there is no host compiler, and `InputError` on a timeout.
    """
    lines = [
        fragment.text.replace("\\\n", "").replace("\n", " ")
        if not fragment.directive or _EVALUATED_DIRECTIVE.fullmatch(fragment.directive)
        else ""
        for fragment in fragments
    ]
    compiler = os.environ.get("CUDATOOL_CXX", "g++")
    defines = [f"-D{macro}" for macro in NVCC_MACROS + _VERSION_MACROS + _HEADER_GUARD_MACROS]
    command = [compiler, "-E", "-xc++", "-std=c++17", "-nostdinc", "-w", *defines, "-"]
    text = "\n".join(lines).encode(errors="replace")
    try:  # Errors are ignored here, because the compiler reports those in device code later.
        result = subprocess.run(command, input=text, capture_output=True, timeout=_TIMEOUT_SECONDS)
    except OSError:
        message = f"reading a kernel needs {compiler}, which was not found; install it, or set CUDATOOL_CXX"
        raise DeviceUnavailableError(message) from None
    except subprocess.TimeoutExpired:
        raise InputError(f"{fragments[-1].file}: its macros take over {_TIMEOUT_SECONDS} s to expand") from None
    return PreprocessedSource(result.stdout.decode(errors="replace"), recovers_at_kernels=True)
