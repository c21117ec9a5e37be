"""Collects a command's launches and their findings, and serializes them as JSON."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from functools import cache
from typing import Any, NamedTuple

from cudatool.backends.counters import LaunchCounts
from cudatool.tools.profile.divergence import find_divergent_branches
from cudatool.tools.profile.launch import Finding, ProfiledLaunch
from cudatool.tools.profile.launch_configuration import find_idle_threads, find_low_occupancy
from cudatool.tools.profile.memory_access import find_bank_conflicts, find_uncoalesced_accesses
from cudatool.tools.profile.registers import ResourceAnalyzer
from cudatool.tools.profile.source_file import SourceFile
from cudatool.tools.profile.totals import sum_counters

SCHEMA_VERSION = 1
_MAX_SECTIONS_PER_KERNEL = 6
_RULES = find_uncoalesced_accesses, find_bank_conflicts, find_divergent_branches, find_idle_threads, find_low_occupancy


def analyze_launch(launch: ProfiledLaunch) -> list[Finding]:
    """Return the findings of all rules, the most severe first."""
    findings = (finding for rule in _RULES for finding in rule(launch))
    return sorted(findings, key=lambda finding: (-finding.severity, finding.location))


class ProfileSection(NamedTuple):
    """A launch that the text and the HTML page display. `group_note` describes other launches that it represents."""

    launch: ProfiledLaunch
    findings: list[Finding]
    group_note: str


class Profile:
    """All launches of a command, in order. Equal launches share one `ProfiledLaunch`, which is analyzed once."""

    def __init__(self, launch_counts: Sequence[LaunchCounts], analyzer: ResourceAnalyzer) -> None:
        read_source = cache(SourceFile)
        distinct: dict[object, ProfiledLaunch] = {}
        self.gpu, self.launches = analyzer.gpu, list[ProfiledLaunch]()
        for counts in launch_counts:
            if (key := (replace(counts, program=None), repr(counts.program))) not in distinct:
                usage = analyzer.get_resource_usage(counts.kernel, counts.program)
                distinct[key] = ProfiledLaunch(counts, self.gpu, usage, read_source)
            self.launches.append(distinct[key])
        self._findings = {launch: analyze_launch(launch) for launch in distinct.values()}

    def create_sections(self) -> list[ProfileSection]:
        """Return a section per distinct launch or, if a kernel has many, the costliest for each set of findings."""
        by_kernel: dict[str, Counter[ProfiledLaunch]] = {}
        for launch in self.launches:
            by_kernel.setdefault(launch.counts.kernel, Counter())[launch] += 1
        return [section for launches in by_kernel.values() for section in self._iter_kernel_sections(launches)]

    def _iter_kernel_sections(self, launches: Counter[ProfiledLaunch]) -> Iterator[ProfileSection]:
        if len(launches) <= _MAX_SECTIONS_PER_KERNEL:
            for launch, count in launches.items():
                yield ProfileSection(launch, self._findings[launch], f"each of {count:,} equal launches" * (count > 1))
            return
        groups: dict[frozenset[object], list[ProfiledLaunch]] = {}
        for launch in sorted(launches.elements(), key=lambda launch: -launch.totals.traffic):
            key = frozenset((finding.kind, finding.location) for finding in self._findings[launch])
            groups.setdefault(key, []).append(launch)
        for group in list(groups.values())[:_MAX_SECTIONS_PER_KERNEL]:
            subset = f"{len(group):,} with these findings, out of " * (len(groups) > 1)
            note = f"the costliest of {subset}{launches.total():,} launches"
            yield ProfileSection(group[0], self._findings[group[0]], note)

    def to_json(self) -> str:
        records = {launch: self._serialize_launch(launch) for launch in self._findings}
        launches = [records[launch] for launch in self.launches]
        return json.dumps({"schema": SCHEMA_VERSION, "gpu": str(self.gpu), "launches": launches})

    def _serialize_launch(self, launch: ProfiledLaunch) -> dict[str, Any]:
        counts, lines = launch.counts, launch.sites_by_location.items()
        return {
            "kernel": counts.kernel,
            "grid": list(counts.grid),
            "block": list(counts.block),
            "sampled": counts.sampled,
            **asdict(launch.totals),
            "occupancy": launch.occupancy.fraction,
            "limited_by": launch.occupancy.limited_by,
            "registers": launch.resource_usage.registers,
            "shared_bytes": launch.shared_bytes,
            "idle_threads": counts.idle_threads,
            "lines": [location._asdict() | asdict(sum_counters(sites)) for location, sites in lines],
            "findings": [
                {"kind": finding.kind, **finding.location._asdict(), "message": finding.message}
                for finding in self._findings[launch]
            ],
        }
