"""Loads the HTML page in Chromium."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright
from profile_support import create_launch_counts, create_site

from cudatool.backends.counters import SiteCounts, WarpRequest
from cudatool.core.geometry import Dim3
from cudatool.tools.profile.occupancy import parse_gpu
from cudatool.tools.profile.page.document import render_page
from cudatool.tools.profile.profile import Profile
from cudatool.tools.profile.registers import ResourceAnalyzer

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")

MARKUP = '</script><img src="none.png"><b>&amp;'
SOURCE = f"""__global__ void transpose(float* in, float* out) {{
    __shared__ float tile[32][32];  // größer: {MARKUP}
    tile[y][x] = in[y * 64 + x];
    if (x < 12) __syncthreads();
    out[x * 64 + y] = tile[x][y];
}}"""


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture(scope="module")
def html(tmp_path_factory):
    directory, block = tmp_path_factory.mktemp("page"), Dim3(32, 32)
    (source := directory / "a <i> & b.cu").write_text(SOURCE, encoding="utf-8-sig", newline="\r\n")
    branch_request = WarpRequest((1, 0, 0), 0, tuple(int(lane < 12) for lane in range(32)))
    load = create_site("load", lambda x, y: x, block, 3, array="in", file=str(source))
    sites = (
        create_site("shared_store", lambda x, y: x, block, 3, array="tile", file=str(source)),
        SiteCounts("branch", str(source), 4, 128, 4096, 64, worst_request=branch_request),
        create_site("shared_load", lambda x, y: 32 * x, block, 5, array="tile", file=str(source)),
        create_site("store", lambda x, y: 64 * x, block, 5, array=MARKUP, file=str(source)),
    )
    launches = [
        create_launch_counts(load, *sites, block=block, kernel="transpose"),
        create_launch_counts(load, block=block, kernel=MARKUP),
    ]
    (directory / "page.html").write_text(
        render_page(Profile(launches, ResourceAnalyzer(parse_gpu("sm_90"))), MARKUP, [(62, 44)]), "utf-8"
    )
    return directory / "page.html"


@pytest.fixture
def page(browser, html):
    page, requested_urls, errors = browser.new_page(offline=True), [], []
    page.on("request", lambda request: requested_urls.append(request.url))
    page.on("console", errors.append)
    page.on("pageerror", errors.append)
    page.goto(html.as_uri())
    yield page
    page.close()
    assert (requested_urls, errors) == ([html.as_uri()], [])


def get_diagram_labels(page):
    return [diagram.get_attribute("aria-label") for diagram in page.locator(".detail [role=img]:visible").all()]


def test_page_selects_worst_line_and_shows_padded_access(page):
    assert get_diagram_labels(page) == [
        "32 lanes in 32 wavefronts",
        "32 lanes in 1 wavefront",
        "32 lanes in 32 sectors",
    ]
    unpadded, padded = page.locator(".detail [role=img]:visible").all()[:2]
    for diagram, bank_count in ((unpadded, 1), (padded, 32)):
        cells = diagram.locator(".used, .conflict").evaluate_all("all => all.map(cell => cell.getAttribute('x'))")
        assert (len(cells), len(set(cells))) == (32, bank_count)


def test_keyboard_navigates_lines_findings_and_launches(page):
    page.keyboard.press("ArrowUp")
    assert get_diagram_labels(page) == ["32 lanes take 2 paths"]
    page.keyboard.press("ArrowUp")
    assert sorted(get_diagram_labels(page)) == ["32 lanes in 1 wavefront", "32 lanes in 4 sectors"]
    page.keyboard.press("Shift+Tab")
    page.keyboard.press("Enter")
    expect(page.locator(".detail h2:visible")).to_contain_text("Line 5")
    for key in ("Shift+Tab", "Shift+Tab", "Shift+Tab", "ArrowRight"):
        page.keyboard.press(key)
    expect(page.locator(".empty-state:visible")).to_contain_text("No findings")


def test_click_selects_line(page):
    page.get_by_role("tab", name="__syncthreads").click()
    expect(page.get_by_role("tab", name="__syncthreads")).to_have_attribute("aria-selected", "true")
    assert get_diagram_labels(page) == ["32 lanes take 2 paths"]


def test_source_and_names_are_escaped(page):
    assert page.locator("#k0 .line code").all_text_contents() == SOURCE.split("\n")
    assert page.locator("img, script, .file i").count() == 1
    assert page.title().endswith(MARKUP)
    for selector in ("header code", "#k1 h1", "#k0 .findings", "#k0 .detail"):
        expect(page.locator(selector)).to_contain_text(MARKUP)


def test_theme_follows_color_scheme_and_toggle(page):
    def is_dark():
        color = page.evaluate("getComputedStyle(document.body).backgroundColor")
        return int(color.removeprefix("rgb(").split(",")[0]) < 128

    assert not is_dark()
    page.emulate_media(color_scheme="dark")
    assert is_dark()
    page.get_by_role("button", name="Light or dark").click()
    assert not is_dark()


def test_page_draws_coverage_and_fits_narrow_viewport(page):
    expect(page.locator("#k0 .coverage")).to_contain_text("62 rows (y) × 44 columns (x)")
    expect(page.locator("#k0 .coverage path.conflict")).to_be_visible()
    page.set_viewport_size({"width": 380, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 380
