"""Formats a profile for a terminal: the totals, the source annotated with counters, and the findings."""

import textwrap
from collections.abc import Iterator

from cudatool.core.diagnostics import escape_control_characters
from cudatool.tools.grid.messages import format_count
from cudatool.tools.profile import messages
from cudatool.tools.profile.launch import ProfiledLaunch, SourceLocation
from cudatool.tools.profile.profile import Profile, ProfileSection

_LINE_WIDTH = 120


def format_profile(profile: Profile) -> str:
    """Format all sections. With more than two, an overview comes last, where it stays visible in a terminal."""
    sections = profile.create_sections()
    parts = [*map(_format_section, sections), *[_format_overview(sections)] * (len(sections) > 2)]
    return escape_control_characters("\n\n".join(map("\n".join, parts)))


def _format_overview(sections: list[ProfileSection]) -> Iterator[str]:
    names = [f"{launch.counts.kernel}, {messages.format_configuration(launch)}" for launch, _, _ in sections]
    width = max(map(len, names))
    yield f"{'launch':<{width}} {'sectors':>13} {'wavefronts':>13}  findings"
    for name, section in zip(names, sections, strict=True):
        totals, kinds = section.launch.totals, dict.fromkeys(finding.kind for finding in section.findings)
        yield f"{name:<{width}} {totals.sectors:>13,} {totals.shared_wavefronts:>13,}  {', '.join(kinds) or '-'}"


def _format_section(section: ProfileSection) -> Iterator[str]:
    launch, findings, note = section
    yield f"{launch.counts.kernel}: {messages.format_configuration(launch)}" + f" ({note})" * bool(note)
    yield from (f"  {label:<9}  {text}" for label, text in _format_totals(launch).items() if text)
    yield from _format_listing(section)
    yield ""
    first_label_by_fix: dict[str, str] = {}
    for finding in findings:
        (file, line), (cost, _, fix) = finding.location, finding.message.partition(". ")
        label = f"line {line}{f' of {file}' * (len(launch.listing_lines) > 1)}"
        message = f"{cost}, as on {first_label_by_fix[fix]}" if fix in first_label_by_fix else finding.message
        first_label_by_fix.setdefault(fix, label)
        text = f"{label}: {message}"
        yield textwrap.fill(text, _LINE_WIDTH, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False)
    if not findings:
        yield "no findings"


def _format_totals(launch: ProfiledLaunch) -> dict[str, str]:
    totals, idle_count = launch.totals, launch.counts.idle_threads
    loads = f"{format_count(totals.load_requests, 'load')} of {format_count(totals.load_sectors, 'sector')}"
    stores = f"{format_count(totals.store_requests, 'store')} of {format_count(totals.store_sectors, 'sector')}"
    shared = (
        f"{format_count(totals.shared_loads, 'load')} and {format_count(totals.shared_stores, 'store')} in "
        f"{format_count(totals.shared_wavefronts, 'wavefront')} (best {totals.shared_wavefronts_ideal:,})"
    )
    branches = f"{format_count(totals.branches, 'branch')}, {totals.divergent_branches:,} divergent"
    optional_counts = ((totals.barriers, "barrier"), (totals.atomics, "atomic"))
    return {
        "sampled": messages.SAMPLING_NOTE * launch.counts.sampled,
        "threads": f"{launch.thread_count:,} in {format_count(launch.warp_count, 'warp')}, {idle_count:,} idle",
        "global": f"{loads}, {stores}",
        "shared": shared * bool(totals.shared_wavefronts),
        "control": "; ".join([branches, *(format_count(count, noun) for count, noun in optional_counts if count)]),
        "occupancy": messages.format_occupancy(launch),
    }


def _format_listing(section: ProfileSection) -> Iterator[str]:
    launch, blank = section.launch, messages.LineAnnotation("", "", "")
    annotations = {location: messages.annotate_line(sites) for location, sites in launch.sites_by_location.items()}
    columns = zip(blank, *(row for rows in annotations.values() for row in rows), strict=True)
    count_width, kind_width, cost_width = (max(map(len, column)) for column in columns)
    finding_locations = {finding.location for finding in section.findings}

    def format_row(annotation: messages.LineAnnotation, label: str, text: str) -> str:
        count, kind, cost = annotation
        return f"  {count:>{count_width}} {kind:<{kind_width}} {cost:<{cost_width}} {label:>6} | {text}".rstrip()

    for file, lines in launch.listing_lines.items():
        yield ""
        yield format_row(blank, "", file).replace("|", " ", 1)
        for previous_line, line in zip([lines[0] - 1, *lines], lines, strict=False):
            if line > previous_line + 1:
                yield format_row(blank, "...", "")
            first, *remaining = annotations.get(location := SourceLocation(file, line), [blank])
            label = f"{'! ' * (location in finding_locations)}{line}"
            yield format_row(first, label, launch.get_source(file).get_line(line))
            yield from (format_row(annotation, "", "") for annotation in remaining)
