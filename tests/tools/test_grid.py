"""Tests the counts and the figure of `cudatool grid`."""

from collections import Counter
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from support import run_cli, run_cli_json

from cudatool.core.geometry import Dim3
from cudatool.tools.grid import figure
from cudatool.tools.grid.coverage import Coverage


def test_2d_grid_counts_and_element_location():
    record = run_cli_json("grid --size 62x76 --block 16x16 --at 16,0")
    assert [record[key] for key in ("grid", "blocks", "threads", "active", "idle")] == [[5, 4, 1], 20, 5120, 4712, 408]
    block_kinds = [(kind["count"], kind["active"]) for kind in record["block_kinds"]]
    assert block_kinds == [(12, 256), (4, 224), (3, 192), (1, 168)]
    keys = ("block", "thread", "global_thread_id", "row_major", "column_major", "rgb_offset")
    assert [record["at"][key] for key in keys] == [[0, 1, 0], [0, 0, 0], 1280, 1216, 16, 3648]
    assert "grid     x=5, y=4" in run_cli("grid --size 62x76 --block 16x16").stdout


def test_3d_grid_offsets_match_numpy():
    record = run_cli_json("grid --size 64x128x256 --block 4x4x4 --at 5,6,7")
    assert (record["grid"], record["idle"]) == ([64, 32, 16], 0)
    assert record["at"]["row_major"] == np.ravel_multi_index((5, 6, 7), (64, 128, 256))
    assert record["at"]["column_major"] == np.ravel_multi_index((5, 6, 7), (64, 128, 256), order="F")


@given(st.lists(st.integers(1, 40), min_size=1, max_size=3), st.builds(Dim3, *[st.integers(1, 9)] * 3))
def test_counts_match_brute_force_enumeration(size, block):
    coverage = Coverage(tuple(size), block)
    grid, extent = coverage.grid, coverage.extent
    active = np.zeros((grid.z * block.z, grid.y * block.y, grid.x * block.x), bool)
    active[: extent.z, : extent.y, : extent.x] = True
    blocks = active.reshape(grid.z, block.z, grid.y, block.y, grid.x, block.x).transpose(0, 2, 4, 1, 3, 5)
    blocks = blocks.reshape(-1, block.volume)
    warps = np.split(blocks, range(32, block.volume, 32), axis=1)

    record = coverage.to_dict()
    assert {kind["active"]: kind["count"] for kind in record["block_kinds"]} == Counter(blocks.sum(axis=1).tolist())
    assert record["divergent_warps"] == sum((warp.any(axis=1) & ~warp.all(axis=1)).sum() for warp in warps)
    assert record["idle_warps"] == sum((~warp.any(axis=1)).sum() for warp in warps)


@pytest.mark.parametrize(
    "launch", ["--size 62x76 --at 61,75", "--size 1000 --block 48", "--size 999999999999x99999999999x77 --block 8x8x16"]
)
def test_svg_plot_has_all_thread_colors(working_directory, launch):
    run_cli(f"grid {launch} --plot grid.svg")
    fills = {
        element.get("fill") for element in ElementTree.parse("grid.svg").iter() if float(element.get("y", 0)) < 800
    }
    assert fills >= {figure.ACTIVE_COLOR, figure.DIVERGENT_COLOR, figure.IDLE_COLOR}
    assert (figure.MARKER_COLOR in fills) == ("--at" in launch)


def test_png_plot_has_expected_size(working_directory):
    run_cli("grid --size 62x76 --plot grid.PNG")
    with Image.open("grid.PNG") as image:
        assert (image.format, image.size) == ("PNG", (3200, 1800))


@pytest.mark.parametrize(
    "options", ["--size 0", "--size 1x2x3x4", "--size 9 --at 9", "--size 9 --at 1,1", "--size 9 --plot a.pdf"]
)
def test_invalid_options_are_usage_errors(options):
    assert run_cli(f"grid {options}", status=2).stderr.startswith("error: --")
