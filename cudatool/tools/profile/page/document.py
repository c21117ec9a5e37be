"""Assembles the HTML page: a tab per launch, with its totals, findings, source listing and figures."""

from collections.abc import Iterator, Sequence
from importlib.resources import files
from xml.etree.ElementTree import Element, tostring

from cudatool.core.geometry import Shape
from cudatool.tools.grid.messages import format_count
from cudatool.tools.profile.launch import ProfiledLaunch, SourceLocation
from cudatool.tools.profile.messages import SAMPLING_NOTE, annotate_line, format_configuration, format_kind, format_mean
from cudatool.tools.profile.page.coverage import render_coverage
from cudatool.tools.profile.page.line_details import render_line_details
from cudatool.tools.profile.page.markup import Content, create_tag
from cudatool.tools.profile.profile import Profile, ProfileSection
from cudatool.tools.profile.totals import sum_counters

_CONTENT_SECURITY_POLICY = "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'"

PanelIds = dict[SourceLocation, str]


def render_page(profile: Profile, command: str, array_shapes: Sequence[Shape] = ()) -> str:
    """Return the HTML for the profile of `command`. `array_shapes` are the shapes that the grid may cover."""
    sections, assets = profile.create_sections(), files(__package__)
    head = create_tag(
        "head",
        create_tag("meta", charset="utf-8"),
        create_tag("meta", http_equiv="Content-Security-Policy", content=_CONTENT_SECURITY_POLICY),
        create_tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        create_tag("title", f"profile of {command}"),
        create_tag("style", assets.joinpath("page.css").read_text(encoding="utf-8")),
    )
    theme_button = create_tag("button", "Light or dark", id="theme", type="button")
    body = create_tag(
        "body",
        create_tag("svg.patterns", create_tag("defs", *_create_stripe_patterns()), aria_hidden="true"),
        create_tag("header", create_tag("b", "cudatool profile"), create_tag("code", command), theme_button),
        _render_launch_tabs(sections) if len(sections) > 1 else None,
        create_tag("main", *(_render_section(index, section, array_shapes) for index, section in enumerate(sections))),
        None if sections else create_tag("p.empty-state", "No kernel ran."),
        create_tag("script", assets.joinpath("page.js").read_text(encoding="utf-8")),
    )
    return f"<!doctype html>\n{tostring(create_tag('html', head, body, lang='en'), 'unicode', 'html')}\n"


def _create_stripe_patterns() -> Iterator[Element]:
    """Yield the fills for conflicts and divergence, which make them recognizable without color."""
    attributes = {"patternUnits": "userSpaceOnUse", "patternTransform": "rotate(45)"}
    for name, size in (("stripes", 5), ("wide-stripes", 10)):
        boxes = create_tag("rect", width=size, height=size), create_tag("rect.stripe", width=size / 4, height=size)
        yield create_tag(f"pattern.{name}", *boxes, id=name, width=size, height=size, **attributes)


def _create_tab(selector: str, panel_id: str, is_selected: bool, *content: Content, **attributes: object) -> Element:
    """Create a tab. `page.js` displays the panel `panel_id` while the tab is selected."""
    attributes |= {"aria_selected": str(is_selected).lower(), "tabindex": 0 if is_selected else -1}
    return create_tag(selector, *content, role="tab", id=f"{panel_id}-tab", aria_controls=panel_id, **attributes)


def _create_panel(selector: str, panel_id: str, is_visible: bool, *content: Content) -> Element:
    attributes = {"aria_labelledby": f"{panel_id}-tab", "hidden": not is_visible}
    return create_tag(selector, *content, id=panel_id, role="tabpanel", **attributes)


def _render_launch_tabs(sections: Sequence[ProfileSection]) -> Element:
    tabs = create_tag("nav", role="tablist", aria_label="Launches")
    for index, (launch, findings, _) in enumerate(sections):
        count, title = len(findings), format_configuration(launch)
        badge = create_tag("span.badge", f"! {count}", aria_label=format_count(count, "finding")) if count else None
        tabs.append(_create_tab("button", f"k{index}", index == 0, launch.counts.kernel, badge, title=title))
    return tabs


def _render_section(section_index: int, section: ProfileSection, array_shapes: Sequence[Shape]) -> Element:
    launch, findings, group_note = section
    locations = [SourceLocation(file, line) for file, lines in launch.listing_lines.items() for line in lines]
    panel_ids = {
        location: f"k{section_index}-{index}"
        for index, location in enumerate(locations)
        if location in launch.sites_by_location or location == launch.signature_location
    }
    costliest = max(panel_ids, key=lambda location: _compute_line_traffic(launch, location), default=None)
    selected = findings[0].location if findings else costliest
    notes = (format_configuration(launch), group_note, f"sampled: {SAMPLING_NOTE}" * launch.counts.sampled)
    panels = (
        _create_panel("div", panel_id, location == selected, *render_line_details(launch, location))
        for location, panel_id in panel_ids.items()
    )
    listing = create_tag("div.card.source", *_render_listing(section, panel_ids, selected))
    content = (
        create_tag("h1", launch.counts.kernel, create_tag("small", " · ".join(filter(None, notes)))),
        create_tag("dl.tiles", *_render_totals(launch)),
        _render_findings(section, panel_ids) if findings else create_tag("p.empty-state", "✓ No findings."),
        create_tag("div.workspace", listing, create_tag("div.card.detail", *panels, tabindex=0)),
        create_tag("div.card.coverage", *render_coverage(launch, array_shapes)),
    )
    return _create_panel("section", f"k{section_index}", section_index == 0, *content)


def _render_totals(launch: ProfiledLaunch) -> Iterator[Element]:
    totals, occupancy, registers = launch.totals, launch.occupancy, launch.resource_usage.registers
    for label, cost, requests, unit in (
        ("Global loads", totals.load_sectors, totals.load_requests, "sector"),
        ("Global stores", totals.store_sectors, totals.store_requests, "sector"),
        ("Shared memory", totals.shared_wavefronts, totals.shared_loads + totals.shared_stores, "wavefront"),
    ):
        note = f"{format_count(requests, 'request')}, {format_mean(cost, requests)} each" if requests else "no requests"
        yield _render_metric(label, f"{cost:,}", unit + "s" * (cost != 1), note)
    note = f"{format_count(totals.barriers, 'barrier')}, {format_count(totals.atomics, 'atomic')}"
    yield _render_metric("Branches", f"{totals.divergent_branches:,}", f"of {totals.branches:,} diverge", note)
    note = f"limited by {occupancy.limited_by}; {registers or 'unknown'} registers"
    yield _render_metric("Occupancy", f"{'' if registers else '≤ '}{occupancy.fraction:.0%}", f"on {launch.gpu}", note)


def _render_metric(label: str, value: str, unit: str, note: str) -> Element:
    quantity = create_tag("dd", create_tag("b", value), f" {unit}")
    return create_tag("div.card", create_tag("dt", label), quantity, create_tag("dd.note", note))


def _render_findings(section: ProfileSection, panel_ids: PanelIds) -> Element:
    items = create_tag("ol.findings", aria_label="Findings, the worst first")
    for finding in section.findings:
        cost, _, fix = finding.message.partition(". ")
        badge = create_tag("span.badge", f"! {format_kind(finding.kind)}")
        message = create_tag("span", create_tag("b", f"Line {finding.location.line}: {cost}. "), f"{fix}.")
        button = create_tag("button", badge, message, type="button", data_panel=panel_ids.get(finding.location))
        items.append(create_tag("li", button))
    return items


def _compute_line_traffic(launch: ProfiledLaunch, location: SourceLocation) -> int:
    return sum_counters(launch.sites_by_location.get(location, ())).traffic


def _render_listing(section: ProfileSection, panel_ids: PanelIds, selected: SourceLocation | None) -> Iterator[Element]:
    launch, finding_locations = section.launch, {finding.location for finding in section.findings}
    rows = create_tag("div", role="tablist", aria_orientation="vertical", aria_label="Source lines")
    for file, lines in launch.listing_lines.items():
        rows.append(create_tag("div.file", file))
        for previous_line, line in zip([lines[0] - 1, *lines], lines, strict=False):
            location, selector = SourceLocation(file, line), "div.line" + ".after-gap" * (line > previous_line + 1)
            share = _compute_line_traffic(launch, location) / max(launch.totals.traffic, 1)
            cells = _render_line(launch, location, share, location in finding_locations)
            if panel_id := panel_ids.get(location):
                rows.append(_create_tab(selector, panel_id, location == selected, *cells, style=f"--share:{share:.3f}"))
            else:
                rows.append(create_tag(selector, *cells))
    yield rows
    text = "Each line is shaded by its share of all sectors, wavefronts and atomics. Select one with a click, or "
    yield create_tag("p.legend", text, create_tag("kbd", "↑"), " ", create_tag("kbd", "↓"), ".")


def _render_line(launch: ProfiledLaunch, location: SourceLocation, share: float, is_flagged: bool) -> Iterator[Element]:
    source, sites = launch.get_source(location.file), launch.sites_by_location.get(location, ())
    text, tokens = source.get_line(location.line), source.tokenize_line(location.line)
    code = create_tag("code", *(create_tag(f"span.{kind}", token) if kind else token for kind, token in tokens))
    counts = [create_tag("span", str(annotation)) for annotation in annotate_line(sites)]
    yield create_tag("span.share", "" if not share else "<1%" if share < 0.01 else f"{share:.0%}")
    yield create_tag("span.number", create_tag("b", "! ") if is_flagged else None, str(location.line))
    indent = f"--indent:{min(len(text) - len(text.lstrip()), 24)}ch"
    yield create_tag("div", code, create_tag("div.counts", *counts) if counts else None, style=indent)
