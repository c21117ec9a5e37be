"""Reduces the output of g++, nvcc or NVRTC to the errors in the user's source, in one format."""

import re
from contextlib import suppress
from pathlib import Path

from cudatool.core.errors import InputError
from cudatool.frontend.source.include_expansion import MISSING_HEADER_MESSAGE, read_text
from cudatool.frontend.source.program_sources import ProgramSources

_MAX_ERRORS = 5
_ERROR = re.compile(
    r"^(?P<file>\S.*?)(?:\((?P<line>\d+)\)|:(?P<gnu_line>\d+)(?::\d+)?): "
    r"(?:fatal |catastrophic )?error[^:\n]*: (?P<message>.*)",
    re.MULTILINE,
)
# These give the line that instantiated a template. g++ prints it before the error, and nvcc after it.
_REQUIRED_FROM = re.compile(r"^(?P<file>\S.*?):(?P<line>\d+):\d+: +required from", re.MULTILINE)
_INSTANTIATED_AT = re.compile(r"at line (?P<line>\d+) of (?P<file>.*?) *$", re.MULTILINE)


def format_diagnostics(output: str, text: str) -> str:
    """Format the compiler's `output` for the source `text`, whose `#line` directives name the user's files."""
    return _format_errors(output, set(re.findall(r'^#line \d+ "(.*)"', text, re.MULTILINE)))


def format_program_diagnostics(output: str, program: ProgramSources) -> str:
    """Format the `output` of the compiler or the linker for `program`."""
    if undefined := list(dict.fromkeys(re.findall(r"undefined reference to [`'](.*)'", output, re.IGNORECASE))):
        if {"main", "__real_main"} & set(undefined):
            return "error: the program has no main(); use `cudatool launch` to run a single kernel"
        return f"error: nothing defines {', '.join(undefined[:_MAX_ERRORS])}; is a file missing from the command?"
    directories = [Path(file).parent.resolve() for file in program.files]
    directories += [Path(directory).resolve() for directory in program.includes]
    patterns = (_ERROR, _REQUIRED_FROM, _INSTANTIATED_AT)
    files = {match["file"] for pattern in patterns for match in pattern.finditer(output)}
    user_files = {file for file in files if any(map(Path(file).resolve().is_relative_to, directories))}
    return _format_errors(output, user_files)


def _format_errors(output: str, user_files: set[str]) -> str:
    errors, messages = list(_ERROR.finditer(output)), dict[tuple[str, str], str]()
    for index, error in enumerate(errors):
        before = output[errors[index - 1].end() if index else 0 : error.start()]
        after = output[error.end() : errors[index + 1].start() if index + 1 < len(errors) else None]
        instantiations = [*_REQUIRED_FROM.finditer(before), *_INSTANTIATED_AT.finditer(after)]
        locations = [(error["file"], error["line"] or error["gnu_line"])]
        locations += [(match["file"], match["line"]) for match in instantiations]
        file, line = next((location for location in locations if location[0] in user_files), locations[0])
        if messages and not (file in user_files and Path(file).is_file()):
            break  # This is a follow-on error in the generated code around the user's.
        # Further errors on the same line follow from the first.
        messages.setdefault((file, line), _format_error(file, int(line), error["message"]))
    raw_lines = [line for line in output.splitlines() if MISSING_HEADER_MESSAGE not in line and line.strip(" ^~|")]
    lines = list(messages.values())[:_MAX_ERRORS] or raw_lines[-20:]
    if headers := ", ".join(dict.fromkeys(re.findall(rf"([\w./+-]+) {MISSING_HEADER_MESSAGE}", output))):
        lines.append(f"note: {headers} could not be found. If the kernel needs one, pass its directory with -I")
    return "\n".join(lines)


def _format_error(file: str, line: int, message: str) -> str:
    with suppress(InputError, IndexError):
        code = read_text(Path(file)).split("\n")[line - 1].strip()
        return f"{file}:{line}: error: {message}\n{line:>7} | {code[:200]}"
    return f"{file}: error: {message}"
