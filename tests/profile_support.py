"""These helpers build synthetic counters, in which all warps make the same request, and run real profiles."""

import json
from pathlib import Path

from support import run_cli_subprocess

from cudatool.backends.counters import LaunchCounts, SiteCounts, WarpRequest
from cudatool.core.geometry import Dim3


def create_site(kind, get_element, block, line=3, width=4, array="a", requests=32, file="k.cu"):
    """Create a site's counters. `get_element` maps threadIdx.x and y to an element index, or None if inactive."""
    elements = [get_element(lane % block.x, lane // block.x) for lane in range(32)]
    lanes = tuple(None if element is None else element * width for element in elements)
    byte_offsets = {byte for offset in lanes if offset is not None for byte in range(offset, offset + width)}
    if kind.startswith("shared"):
        words = {byte // 4 for byte in byte_offsets}
        cost, ideal = max(sum(word % 32 == bank for word in words) for bank in range(32)), -(-len(words) // 32)
    else:
        cost, ideal = len({byte // 32 for byte in byte_offsets}), -(-len(byte_offsets) // 32)
    active_count = sum(offset is not None for offset in lanes)
    totals = (requests * count for count in (1, active_count, cost, ideal))
    return SiteCounts(kind, file, line, *totals, array, width, WarpRequest((0, 0, 0), 0, lanes))


def create_launch_counts(*sites, block, grid=(2, 2), kernel="k", idle=0, shared=0):
    return LaunchCounts(kernel, Dim3(*grid), block, shared, 0, sites, idle)


def run_profile(arguments, status=0):
    """Return the launches in the JSON. Use a subprocess, because a user program writes to the real stdout."""
    result = run_cli_subprocess(f"profile --output profile.json {arguments}")
    assert result.returncode == status, result.stderr
    return json.loads(Path("profile.json").read_text())["launches"]


def get_finding_kinds(launch):
    return {finding["kind"] for finding in launch["findings"]}
