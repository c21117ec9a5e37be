"""Parses the tab-separated records that `runtime/reports.cpp` writes, and resolves their code addresses to lines."""

import os
import re
import subprocess
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple, cast

from cudatool.backends.counters import LaunchCounts, SiteCounts, SiteKind, WarpRequest
from cudatool.backends.program import CUDA_SRC
from cudatool.backends.subprocess_runner import create_memory_file
from cudatool.core.errors import InputError
from cudatool.core.faults import Fault
from cudatool.core.geometry import Dim3
from cudatool.frontend.source.include_expansion import read_text
from cudatool.simulator.toolchain import NATIVE_DIRECTORY, find_binutils_tool, find_host_compiler

_FAULT_FIELD_COUNT = 7
_ADDRESS_IN_MESSAGE = re.compile(r"@(?:0x([0-9a-f]+)|\(nil\))@")
_CONDITION = re.compile(r"\b(if|while)\s*\(|^\s*(&&|\|\|)")


class SourceLine(NamedTuple):
    """Identifies a line of a source file."""

    file: str
    number: int

    @property
    def is_system(self) -> bool:
        """Whether it is in the simulator's or the system's headers."""
        path = Path(self.file)
        return path.is_relative_to(NATIVE_DIRECTORY) or bool(re.match(r"/usr/.*include|.*/include/c\+\+/", self.file))

    @property
    def is_builtin(self) -> bool:
        """Whether it is in a built-in kernel or header."""
        return not Path(self.file).is_absolute() and (CUDA_SRC / self.file).is_file()

    def read_code(self) -> str | None:
        """Return the text of the line, or None if it cannot be read."""
        with suppress(InputError, IndexError):
            path = CUDA_SRC / self.file if self.is_builtin else Path(self.file)
            return read_text(path).split("\n")[self.number - 1].strip()
        return None


@dataclass
class SimulationResult:
    """Holds what one simulated process reported."""

    faults: list[Fault] = field(default_factory=list)
    warnings: list[Fault] = field(default_factory=list)
    launches: list[LaunchCounts] = field(default_factory=list)
    """The launches. They have sites only if counters were enabled."""


def parse_records(text: str, executable: bytes) -> SimulationResult:
    """Parse the records in `text`. `executable` is the program that wrote them, for its debug information."""
    records = [line.split("\t") for line in text.split("\n") if line]
    addresses = {int(record[2], 16) for record in records if record[0] == "site"}
    for tag, *fields in records:
        if tag.startswith(("fault", "warning", "unless_tested")) and len(fields) == _FAULT_FIELD_COUNT:
            hex_addresses = (*tag.split()[1:], *fields[-1].split(), *_ADDRESS_IN_MESSAGE.findall(fields[4]))
            addresses |= {int(address or "0", 16) for address in hex_addresses}
    addresses.discard(0)
    parser = _RecordParser(_resolve_addresses(executable, addresses) if addresses else {})
    for tag, *fields in records:
        parser.add_record(tag, fields)
    return parser.result


def _resolve_addresses(executable: bytes, return_addresses: Iterable[int]) -> dict[int, list[SourceLine]]:
    """Return the inlined frames of each address, innermost first. A return address lies just past its call."""
    frames: dict[int, list[SourceLine]] = {}
    with suppress(OSError), create_memory_file(executable) as (fd, path):
        command = [find_binutils_tool(find_host_compiler(), "addr2line"), "--addresses", "--inlines", "-e", path]
        stdin = "".join(f"{address - 1:x}\n" for address in return_addresses).encode()
        output = os.fsdecode(subprocess.run(command, input=stdin, pass_fds=[fd], capture_output=True).stdout)
        for address, lines in re.findall(r"^0x([0-9a-f]+)\n((?:(?!0x).*\n)*)", output, re.MULTILINE):
            locations = re.findall(r"^(?:\./)?(.+):([1-9]\d*)", lines, re.MULTILINE)
            frames[int(address, 16) + 1] = [SourceLine(file, int(number)) for file, number in locations]
    return frames


class _RecordParser:
    def __init__(self, frames_by_address: dict[int, list[SourceLine]]) -> None:
        self.result, self._frames_by_address = SimulationResult(), frames_by_address
        self._sites, self._idle_threads = list[SiteCounts](), 0

    def add_record(self, tag: str, fields: list[str]) -> None:
        if tag == "site":
            self._add_site(*fields)
        elif tag == "idle":
            self._idle_threads = int(fields[0])
        elif tag == "launch":
            kernel, signature, grid, block, static_bytes, dynamic_bytes, is_sampled = fields
            # Besides the template arguments, g++ lists typedefs, whose names conventionally end in `_t`.
            if arguments := re.findall(r"(?:\[with|;) [^=;]*(?<!_t) = ([^;]*?)(?=;|\]$)", signature):
                kernel += f"<{', '.join(arguments)}>"
            config = Dim3(*_parse_integers(grid)), Dim3(*_parse_integers(block)), int(static_bytes), int(dynamic_bytes)
            launch = LaunchCounts(kernel, *config, tuple(self._sites), self._idle_threads, is_sampled == "1")
            self.result.launches.append(launch)
            self._sites = []
        elif len(fields) == _FAULT_FIELD_COUNT:
            self._add_fault(tag, *fields)

    def _get_frames(self, addresses: Iterable[str]) -> list[SourceLine]:
        """Return the frames outside the simulator's and the system's headers, innermost first."""
        frames = (frame for address in addresses for frame in self._frames_by_address.get(int(address or "0", 16), ()))
        return [frame for frame in frames if not frame.is_system]

    def _find_line(self, addresses: Iterable[str]) -> SourceLine | None:
        """Return the line to report. The kernel's file is preferred to built-in headers that were inlined into it."""
        frames = self._get_frames(addresses)
        return min(frames, key=lambda frame: frame.file.endswith(".cuh") and frame.is_builtin, default=None)

    def _add_fault(
        self, level: str, kind: str, kernel: str, block: str, thread: str, message: str, hint: str, addresses: str
    ) -> None:
        line = self._find_line(addresses.split())

        def format_address(match: re.Match[str]) -> str:
            if not (other := self._find_line([match[1]])):
                return "an earlier call"
            return f"line {other.number}" if line and other.file == line.file else f"{other.file}:{other.number}"

        if level.startswith("unless_tested"):  # This race is only a warning if its read is in a condition.
            read_line = self._find_line(level.split()[1:])
            level = "warning" if read_line and _CONDITION.search(read_line.read_code() or "") else "fault"
            if level == "warning":
                hint = "every such write stores the same value, and the read only tests for it, which may be intended"
        if level == "warning" and any(frame.is_builtin for frame in self._get_frames(addresses.split())[:1]):
            return  # The threads of a built-in kernel set a flag by writing the same value.
        fault = Fault(kind, _ADDRESS_IN_MESSAGE.sub(format_address, message), kernel or None, hint=hint or None)
        fault = replace(fault, block=_parse_integers(block) or None, thread=_parse_integers(thread) or None)
        if line:
            fault = replace(fault, file=line.file, line=line.number, source=line.read_code())
        (self.result.faults if level == "fault" else self.result.warnings).append(fault)

    def _add_site(self, kind: str, address: str, array: str, counters: str, lanes: str) -> None:
        line = self._find_line([address])
        # A branch in a system header emulates an operation for which the GPU has one instruction.
        if not line or (kind == "branch" and self._frames_by_address[int(address, 16)][0].is_system):
            return
        requests, active_lanes, cost, ideal_cost, width, x, y, z, warp = _parse_integers(counters)
        values = [None if lane == "-" else int(lane) for lane in lanes.split()]
        if kind == "branch":
            branch_paths = list(dict.fromkeys(value for value in values if value is not None))
            values = [None if value is None else branch_paths.index(value) for value in values]
        counts = requests, active_lanes, cost, ideal_cost
        worst_request = WarpRequest((x, y, z), warp, tuple(values))
        self._sites.append(SiteCounts(cast(SiteKind, kind), *line, *counts, array, width, worst_request))


def _parse_integers(text: str) -> list[int]:
    return [int(token) for token in text.split()]
