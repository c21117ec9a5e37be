"""Tests `cudatool bench`. On the simulator, the timings are meaningless, but all other fields are valid."""

import csv
import json
from pathlib import Path
from xml.etree import ElementTree

import pytest
from support import ROOT, patch_bench_gpu, run_cli, run_cli_subprocess

from cudatool.ops.catalog import OPERATIONS
from cudatool.tools.bench import baselines, timer


@pytest.fixture
def bench_device(working_directory, device, monkeypatch):
    monkeypatch.setenv("CUDATOOL_DEVICE", "auto")
    if device == "sim":
        patch_bench_gpu(monkeypatch)
    return device


def run_bench(arguments, status=0):
    return [json.loads(text) for text in run_cli(f"bench {arguments} --repeat 3 --json", status).stdout.splitlines()]


def get_launch_summaries(rows):
    return sorted((row["kernel"], *row["block"], row["status"]) for row in rows)


@pytest.mark.parametrize("name", OPERATIONS)
def test_default_sweep_verifies_and_sorts_all_kernel_variants(bench_device, name):
    rows = run_bench(f"{name} --size 40")
    assert {row["verified"] for row in rows} == {True}
    assert len({row["kernel"] for row in rows}) >= 2
    assert (len(set(get_launch_summaries(rows))), sum(row["default"] for row in rows)) == (len(rows), 1)
    assert [row["median_ms"] for row in rows] == sorted(row["median_ms"] for row in rows)
    for row in rows:
        rate = row["tflop_per_s"] or row["gb_per_s"]
        assert row["percent_of_ceiling"] == pytest.approx(100 * rate / row["ceiling_rate"])
        assert 0 < row["min_ms"] <= row["median_ms"]
        assert (row["speedup"] > 0, 0 < row["occupancy"] <= 1, "driver" in row["versions"]) == (True, True, True)


def test_repeated_options_form_sweep_and_invalid_rows_report_reason(bench_device):
    rows = run_bench("gray --kernel naive --kernel vector --block 64 --block 8x8 --block 33x32 --size 9 --size 10x11")
    assert [row["input"] for row in rows] == ["9x9x3"] * 6 + ["10x11x3"] * 6
    statuses = [launch[-1] for launch in get_launch_summaries(rows[:6])]
    assert statuses == ["done", "refused", "done", "refused", "refused", "done"]
    assert {"1024" in row["reason"] for row in rows if row["block"] == [33, 32, 1]} == {True}
    tile_rows = run_bench("matmul --tile 4 --tile 33 --size 8 --dtype int32")
    assert get_launch_summaries(tile_rows) == [("tiled", 4, 4, 1, "done"), ("tiled", 33, 33, 1, "refused")]


def test_user_kernel_is_timed_only_if_verified(bench_device):
    source = run_cli("kernels matmul --show tiled").stdout
    Path("my.cu").write_text(source)
    assert get_launch_summaries(run_bench("matmul --tile 4 --size 8 --source my.cu")) == [
        ("my.cu", 4, 4, 1, "done"),
        ("tiled", 4, 4, 1, "done"),
    ]
    Path("my.cu").write_text(source.replace("i < TILE", "i < TILE - 1"))
    incorrect_row = run_bench("matmul --tile 4 --size 8 --source my.cu", status=3)[-1]
    assert (incorrect_row["kernel"], incorrect_row["status"], incorrect_row["median_ms"]) == ("my.cu", "wrong", None)


def test_user_kernel_with_custom_signature_is_timed(bench_device):
    Path("my.cu").write_text((ROOT / "tests/exercises/matmul.cu").read_text())
    rows = run_bench("matmul --source my.cu:accumulates --zero-output --kernel naive --block 8x8 --size 9")
    assert get_launch_summaries(rows) == [("my.cu:accumulates", 8, 8, 1, "done"), ("naive", 8, 8, 1, "done")]


def test_table_csv_markdown_and_chart_escape_file_names(bench_device):
    run_cli("gen in.png --size 20x30")
    name = "=$a$|<b>.cu"
    Path(name).write_text(run_cli("kernels blur --show naive").stdout)
    arguments = f"bench blur in.png --radius 2 --kernel naive --block 8x8 --source '{name}' --repeat 3"
    table = run_cli(f"{arguments} --output rows.csv --plot chart.svg").stdout
    assert all(text in table for text in ("blur 20x30x3 uint8, radius 2", "of ceiling", "driver", name))
    with Path("rows.csv").open(newline="") as stream:
        assert {row["kernel"] for row in csv.DictReader(stream)} == {"naive", f"'{name}"}
    assert f"{name} 8x8x1" in "".join(ElementTree.parse("chart.svg").getroot().itertext())
    run_cli(f"{arguments} --output rows.md")
    assert r"| =$a$\|\<b\>.cu | 8x8x1 |" in Path("rows.md").read_text()


@pytest.mark.gpu
@pytest.mark.parametrize(
    "arguments",
    [
        *OPERATIONS,
        "matmul --dtype float16",
        "matmul --transpose-a",
        "matmul --transpose-b --size 3x9x10x11",
        "convolve --window 4x3 --steps 2",
        "convolve --border zero --dtype float64",
        "blur --sigma 2 --dtype float32",
    ],
)
def test_baseline_libraries_match_reference(working_directory, arguments, monkeypatch):
    # torch.compile is slow to start.
    libraries = [library for library in baselines.BASELINE_LIBRARIES if library.name != "torch.compile"]
    monkeypatch.setattr(baselines, "BASELINE_LIBRARIES", libraries)
    if not baselines.find_installed_libraries():
        pytest.skip("no baseline library is installed")
    size = "64x48x40" if "matmul" in arguments else "64x48"
    rows = run_bench(f"{arguments} --size {size} --kernel naive --peers --device cuda")
    baseline_rows = [row for row in rows if row["kind"] == "peer"]
    assert baseline_rows
    assert [(row["kernel"], row["reason"]) for row in baseline_rows if not row["median_ms"]] == []
    # CuPy reflects borders.
    assert all(row["verified"] for row in baseline_rows if (arguments, row["kernel"]) != ("blur", "CuPy"))


@pytest.mark.gpu
def test_occupancy_reports_limiting_resource(working_directory):
    def get_limiting_resources(arguments):
        return {row["limited_by"] for row in run_bench(f"{arguments} --size 512 --device cuda")}

    assert get_limiting_resources("add --kernel naive --block 32") == {"blocks"}
    assert get_limiting_resources("add --kernel naive --block 256") == {"threads"}
    assert get_limiting_resources("matmul --kernel register --dtype float64") == {"registers"}
    assert get_limiting_resources("transpose --kernel shared --block 32x4 --dtype float64") == {"shared memory"}


def test_timer_rotates_calls_and_flushes_cache_before_each():
    log = []

    class RecordingDevice:
        def fill_zeros(self, buffer):
            log.append("flush")

        def record_event(self):
            return len(log)

        def get_elapsed_ms(self, start, end):
            return 1e6 * (end - start)

    timings = timer.time_interleaved(
        RecordingDevice(), None, [lambda: log.append("a"), lambda: log.extend("bb")], round_count=3
    )
    assert "".join(entry[0] for entry in log).endswith("ffaffbbffbbffaffaffbb")
    assert [timing.median_ms for timing in timings] == [1e6, 2e6]
    assert timer.Timing.from_samples([1, 1, 1, 1, 9]).spread == 0
    assert timer.Timing.from_samples([1, 1, 1, 2, 2]).spread > timer.NOISY_SPREAD


def test_bench_without_gpu_reports_requirement():
    result = run_cli_subprocess("bench gray", CUDA_VISIBLE_DEVICES="")
    assert (result.returncode, "needs an NVIDIA GPU" in result.stderr) == (1, True)


@pytest.mark.parametrize(
    "arguments",
    ["nothing", "gray --tile 4", "gray --radius 2", "add a.npy", "gray --output rows.xls", "gray --device cpu"],
)
def test_invalid_arguments_are_usage_errors(arguments):
    assert run_cli(f"bench {arguments}", status=2).stderr.startswith("error: ")
