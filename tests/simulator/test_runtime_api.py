"""Tests that the simulator reports a failed runtime API call, unless the program handles the error."""

import json

import pytest
from support import ROOT, run_cli_subprocess

PROGRAM = ROOT / "tests" / "programs" / "wrong_calls.cu"
LINES = {line.rpartition("// ")[2]: number for number, line in enumerate(PROGRAM.read_text().splitlines(), 1)}


def run_case(directory, name):
    result = run_cli_subprocess(f"run {PROGRAM} --device sim --report {directory}/report.json -- {name}")
    return result, json.loads((directory / "report.json").read_text())


def assert_single_fault(faults, name, kind, message):
    assert [(fault["kind"], fault["file"], fault["line"]) for fault in faults] == [(kind, str(PROGRAM), LINES[name])]
    assert message in faults[0]["message"]


@pytest.mark.parametrize(
    ("name", "kind", "message"),
    [
        ("large_block", "launch", "64x32x1 has 2048 threads"),
        ("empty_grid", "launch", "the grid is 0x1x1"),  # The resulting copy of unwritten memory is not reported.
        ("shared", "launch", "49153 bytes"),
        ("bounds", "launch", "__launch_bounds__ allows 2"),
        ("cooperative", "launch", "all 9999 blocks"),
        ("swapped", "host_pointer", "the destination should be device memory"),
        ("address_of_pointer", "host_pointer", "cudaMemset"),
        ("address_of_symbol", "host_pointer", "cudaErrorInvalidSymbol"),
        ("variable", "host_pointer", "is a device variable"),
        ("host_freed", "host_pointer", "cudaFree"),
        ("device_freed", "device_pointer", "cudaFreeHost"),
        ("no_texture", "use_after_free", "does not exist"),
    ],
)
def test_unchecked_launch_or_pointer_error_is_fault(tmp_path, name, kind, message):
    result, report = run_case(tmp_path, name)
    assert result.returncode == 1
    assert_single_fault(report["faults"], name, kind, message)


@pytest.mark.parametrize(
    ("name", "status", "kind", "message"),
    [
        ("no_device", 0, "api", "cudaSetDevice failed with cudaErrorInvalidDevice"),
        ("pitch", 0, "api", "wider than the destination's pitch"),
        ("direction", 0, "device_pointer", "its source is host memory"),
        ("huge", 0, "api", "MiB free of"),
        ("not_waited", 0, "api", "cudaErrorNotReady"),
        ("reset", 0, "api", "freed already"),
        ("gives_up", 7, "launch", "2048 threads"),
    ],
)
def test_other_api_error_is_warning(tmp_path, name, status, kind, message):
    result, report = run_case(tmp_path, name)
    assert (result.returncode, report["faults"]) == (status, [])
    assert_single_fault(report["warnings"], name, kind, message)


@pytest.mark.parametrize("name", ["peeked", "compared", "named"])
def test_handled_api_error_is_not_reported(tmp_path, name):
    result, report = run_case(tmp_path, name)
    assert (result.returncode, result.stdout, result.stderr) == (0, "refused\n", "")
    assert report["faults"] == report["warnings"] == []


def test_event_timing_prints_one_note(tmp_path):
    assert run_case(tmp_path, "not_waited")[0].stderr.count("say nothing of a GPU's speed") == 1
