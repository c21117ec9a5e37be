"""Combines one launch's counters, resource usage and source code, from which findings are derived."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from cudatool.backends.counters import LaunchCounts, SiteCounts
from cudatool.backends.program import CUDA_SRC
from cudatool.core.geometry import WARP_SIZE, ceil_div
from cudatool.tools.profile.occupancy import Multiprocessor, Occupancy, compute_occupancy
from cudatool.tools.profile.registers import ResourceUsage, get_base_name
from cudatool.tools.profile.source_file import SourceFile
from cudatool.tools.profile.totals import CounterTotals, group_sites, sum_counters
from cudatool.tools.profile.warp import WarpPattern


class SourceLocation(NamedTuple):
    """A source line. The field names are JSON keys."""

    file: str
    line: int


def get_location(site: SiteCounts) -> SourceLocation:
    return SourceLocation(site.file, site.line)


@dataclass(frozen=True)
class Finding:
    kind: str
    location: SourceLocation
    message: str
    """The first sentence states the cost, and the rest the cause and the suggested fix."""
    severity: float
    """A value from 0 to 1, which is used only to sort findings."""


@dataclass(frozen=True, eq=False)
class ProfiledLaunch:
    counts: LaunchCounts
    gpu: Multiprocessor
    resource_usage: ResourceUsage
    read_source: Callable[[Path], SourceFile] = SourceFile

    @cached_property
    def sites(self) -> list[SiteCounts]:
        return [site for site in self.counts.sites if site.requests]

    @cached_property
    def totals(self) -> CounterTotals:
        return sum_counters(self.sites)

    @cached_property
    def sites_by_location(self) -> dict[SourceLocation, list[SiteCounts]]:
        return dict(sorted(group_sites(self.sites, get_location).items()))

    @property
    def thread_count(self) -> int:
        return self.counts.grid.volume * self.counts.block.volume

    @property
    def active_thread_count(self) -> int:
        return self.thread_count - self.counts.idle_threads

    @property
    def warp_count(self) -> int:
        return self.counts.grid.volume * ceil_div(self.counts.block.volume, WARP_SIZE)

    @property
    def shared_bytes(self) -> int:
        static = self.resource_usage.static_shared_bytes
        return (self.counts.static_shared_bytes if static is None else static) + self.counts.dynamic_shared_bytes

    @property
    def occupancy(self) -> Occupancy:
        return compute_occupancy(self.gpu, self.counts.block.volume, self.shared_bytes, self.resource_usage.registers)

    def get_worst_warp(self, site: SiteCounts) -> WarpPattern:
        return WarpPattern.from_site(site, self.counts.block)

    def get_source(self, file: str) -> SourceFile:
        """Return the parsed `file`. The path of a built-in file is relative to `cuda_src`."""
        is_user_code = not self.counts.program or self.counts.program.is_user_kernel
        return self.read_source(Path(file) if is_user_code and Path(file).is_file() else CUDA_SRC / file)

    @cached_property
    def definition(self) -> tuple[str, range]:
        """The kernel's file and line numbers, or else those of the function that contains its first site."""
        files = [location.file for location in self.sites_by_location]
        if self.counts.program:
            path = self.counts.program.source
            files.append(str(path.relative_to(CUDA_SRC) if path.is_relative_to(CUDA_SRC) else path))
        for file in dict.fromkeys(files):
            if lines := self.get_source(file).find_kernel_lines(get_base_name(self.counts.kernel)):
                return file, lines
        file, line = next(iter(self.sites_by_location), SourceLocation("", 0))
        return file, self.get_source(file).find_function_lines(line) if file else range(0)

    @property
    def signature_location(self) -> SourceLocation:
        """The `__global__` line, where findings about the entire launch are reported."""
        file, lines = self.definition
        matches = (line for line in lines if "__global__" in self.get_source(file).get_line(line))
        return SourceLocation(file, next(matches, lines.start))

    @cached_property
    def listing_lines(self) -> dict[str, list[int]]:
        """For each file, the line numbers of the kernel and of every function that has counters."""
        file, lines = self.definition
        lines_by_file = {file: set(lines)} if lines else {}
        for file, line in self.sites_by_location:
            lines_by_file.setdefault(file, set()).update(self.get_source(file).find_function_lines(line))
        return {file: sorted(lines) for file, lines in lines_by_file.items()}
