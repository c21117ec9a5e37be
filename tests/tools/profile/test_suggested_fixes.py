"""Checks the finding for each address pattern and launch configuration."""

import pytest
from profile_support import create_launch_counts, create_site

from cudatool.core.geometry import Dim3
from cudatool.tools.profile.launch import ProfiledLaunch
from cudatool.tools.profile.occupancy import parse_gpu
from cudatool.tools.profile.profile import analyze_launch
from cudatool.tools.profile.registers import ResourceUsage

ROW, SQUARE, SMALL, NARROW = Dim3(256), Dim3(32, 32), Dim3(16, 16), Dim3(4, 64)


def get_messages(*sites, block, registers=16, **overrides):
    launch = ProfiledLaunch(
        create_launch_counts(*sites, block=block, **overrides), parse_gpu("sm_90"), ResourceUsage(registers)
    )
    return [f"{finding.kind}: {finding.message}" for finding in analyze_launch(launch)]


@pytest.mark.parametrize(
    ("kind", "block", "element", "expected"),
    [
        ("store", SQUARE, lambda x, y: 64 * x + y, "32 sectors instead of 4. Adjacent threads write 256"),
        ("load", SMALL, lambda x, y: 16 * x + y, "read 64 bytes apart; use threadIdx.x as the column index"),
        ("load", ROW, lambda x, y: 2 * x, "read 8 bytes apart, and skip the bytes in between"),
        ("load", NARROW, lambda x, y: x + 64 * y, "4 threads wide, so a warp covers 8 rows of a, 16 bytes of each"),
        ("load", Dim3(8, 8), lambda x, y: x + 77 * y, "pad them to a multiple of 32 bytes"),
        ("load", ROW, lambda x, y: x * x * 37 % 1009, "read scattered elements of a"),
        ("load", ROW, lambda x, y: None if x % 4 else x, "Only 8 scattered lanes are active"),
        (
            "shared_load",
            SQUARE,
            lambda x, y: 32 * x + y,
            "all use the same bank; pad each row of a from 32 to 33 elements",
        ),
        ("shared_load", SMALL, lambda x, y: 16 * x + y, "4 of the 32 banks; pad each row of a from 16 to 18 elements"),
        ("shared_store", SMALL, lambda x, y: x + 32 * y, "one row, or pad each row of a from 32 to 48"),
        ("shared_load", ROW, lambda x, y: 2 * x, "to adjacent elements, or skip 1 element of a after every 32"),
    ],
)
def test_inefficient_pattern_gets_suggested_fix(kind, block, element, expected):
    (message,) = get_messages(create_site(kind, element, block), block=block)
    assert expected in message


@pytest.mark.parametrize(
    ("kind", "block", "element", "width"),
    [
        ("load", ROW, lambda x, y: 255 - x, 4),
        ("load", ROW, lambda x, y: x + 1, 4),
        ("load", ROW, lambda x, y: x + 1, 1),
        ("load", ROW, lambda x, y: 7, 4),
        ("store", ROW, lambda x, y: x if x in (1, 2, 9, 20, 27, 31) else None, 4),
        ("load", Dim3(8, 8), lambda x, y: 1000 * y, 4),
        ("store", SMALL, lambda x, y: None if x else 1000 * y, 4),
        ("shared_load", ROW, lambda x, y: 7, 4),
        ("shared_load", ROW, lambda x, y: 3 * x, 4),
        ("shared_load", ROW, lambda x, y: x, 1),
    ],
)
def test_efficient_pattern_has_no_finding(kind, block, element, width):
    assert get_messages(create_site(kind, element, block, width=width), block=block) == []


def test_vectorized_struct_load_has_no_finding():
    def get_struct_messages(width):
        sites = (create_site("load", lambda x, y, field=field: 3 * x + field, ROW, width=width) for field in range(3))
        return get_messages(*sites, block=ROW)

    assert ["a struct of arrays" in message for message in get_struct_messages(4)] == [True]
    assert get_struct_messages(16) == []
    assert len(get_messages(create_site("load", lambda x, y: 3 * x, ROW, width=16), block=ROW)) == 1


def test_halo_beside_vector_load_has_no_finding():
    halo = create_site("load", lambda x, y: 4 * x + 4, ROW, line=4)
    assert len(get_messages(halo, block=ROW)) == 1
    assert get_messages(create_site("load", lambda x, y: x, ROW, width=16), halo, block=ROW) == []


def test_padding_that_slows_more_frequent_access_is_not_suggested():
    column = create_site("shared_load", lambda x, y: 32 * x, SQUARE, requests=100)
    diagonal = create_site("shared_load", lambda x, y: 31 * x + 31, SQUARE, line=4, requests=1000)
    assert "from 32 to 33" in get_messages(column, block=SQUARE)[0]
    assert "from 32 to 33" not in get_messages(column, diagonal, block=SQUARE)[0]


def test_findings_are_sorted_by_severity_and_omit_negligible_cost():
    sites = [
        create_site("load", lambda x, y: 2 * x, ROW, array="a"),
        create_site("load", lambda x, y: 99 * x, ROW, array="b"),
        create_site("load", lambda x, y: 99 * x, ROW, array="c", requests=1),
    ]
    actual = get_messages(*sites, block=ROW)
    assert [("of a" in message, "of b" in message) for message in actual] == [(False, True), (True, False)]


@pytest.mark.parametrize(
    ("block", "overrides", "expected"),
    [
        (ROW, {"idle": 768}, ["idle_threads: 768 of 1,024 threads (75%)"]),
        (ROW, {"idle": 255, "grid": (2,)}, []),
        (ROW, {"idle": 1024}, []),
        (Dim3(40), {}, ["idle_threads: a block of 40 threads leaves 24 of its 64 lanes empty"]),
        (Dim3(32), {}, ["low_occupancy: an SM of sm_90 holds 32 of the 64 warps"]),
        (Dim3(32), {"grid": (1,)}, []),
        (Dim3(128), {"shared": 49152}, ["A block uses 49,152 bytes"]),
        (ROW, {"registers": 128}, ["__launch_bounds__(256, 3)"]),
        (Dim3(1024), {"registers": 128}, ["no block fits"]),
    ],
)
def test_launch_configuration_findings(block, overrides, expected):
    actual = get_messages(create_site("load", lambda x, y: x, block), block=block, **overrides)
    assert all(phrase in message for phrase, message in zip(expected, actual, strict=True))
