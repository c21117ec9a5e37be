"""Tests that released interfaces and file formats still work. `compatibility/COMMIT` is never edited."""

import csv
import json
import shutil
from pathlib import Path

import pytest
from support import patch_bench_gpu, run_cli, run_cli_json
from surface import collect_public_surface

RELEASES_DIRECTORY = Path(__file__).parent / "compatibility"

# Maps each released entry that was changed intentionally to the entry that replaces it.
INTENDED_CHANGES = {
    f"python {function}: keyword image = {default}": f"python {function}: keyword image = None"
    for default, functions in {
        False: ("add", "subtract", "multiply", "divide", "increment", "convolve", "transpose"),
        True: ("blur", "gray", "write"),
    }.items()
    for function in functions
}

pytestmark = pytest.mark.usefixtures("working_directory")


def parametrize_release_files(pattern):
    return pytest.mark.parametrize(
        "file", sorted(RELEASES_DIRECTORY.glob(f"*/{pattern}")), ids=lambda file: f"{file.parent.name}/{file.name}"
    )


@parametrize_release_files("surface.txt")
def test_public_surface_contains_every_released_entry(file):
    expected = {INTENDED_CHANGES.get(line, line) for line in file.read_text().splitlines()}
    assert expected - set(collect_public_surface()) == set()


def test_intended_changes_refer_to_released_entries():
    released = {line for file in RELEASES_DIRECTORY.glob("*/surface.txt") for line in file.read_text().splitlines()}
    assert INTENDED_CHANGES.keys() - released == set()


def read_rows(file):
    with file.open(newline="") as stream:
        return list(csv.DictReader(stream) if file.suffix == ".csv" else map(json.loads, stream))


@parametrize_release_files("bench.*")
def test_bench_rows_keep_their_columns_and_types(file, monkeypatch):
    """The released rows were timed on the simulator too, so their times are meaningless."""
    patch_bench_gpu(monkeypatch)
    run_cli(f"bench transpose --kernel naive --size 8 --repeat 3 --device cuda --output {file.name}")
    released, current = (min(read_rows(path), key=lambda row: row["block"]) for path in (file, Path(file.name)))
    assert [(key, type(value)) for key, value in current.items()][: len(released)] == [
        (key, type(value)) for key, value in released.items()
    ]
    stable_keys = ("schema", "op", "input", "dtype", "kernel", "kind", "block", "grid", "status", "verified")
    assert [current[key] for key in stable_keys] == [released[key] for key in stable_keys]


@parametrize_release_files("timings.*")
def test_timings_append_to_released_log(file):
    log_path = Path(shutil.copy(file, "."))
    run_cli(f"add --size 7 --timings {log_path}")
    assert log_path.read_bytes().startswith(file.read_bytes())
    *old_rows, new_row = read_rows(log_path)
    assert [(row["op"], row["status"]) for row in old_rows] == [("matmul", "done"), ("gray", "failed"), ("add", "done")]
    assert (new_row["op"], new_row["schema"], list(new_row)[: len(old_rows[0])]) == (
        "add",
        old_rows[0]["schema"],
        list(old_rows[0]),
    )


@parametrize_release_files("*.cu")
@pytest.mark.parametrize("dtype", ["uint8", "float32"])
def test_released_kernel_source_runs(file, device, dtype):
    op, kernel = file.stem.split("_")
    line = f"{op} --kernel {kernel} --source {file} --size 37 --dtype {dtype} --device {device}"
    if op in ("subtract", "multiply"):  # random uint8 operands overflow
        line += " --overflow saturate"
    if (op, dtype) == ("divide", "uint8"):  # the quotient is a float, and the released kernel has one element type
        assert "--source replaces divide_naive" in run_cli(line, status=2).stderr
    else:
        assert run_cli_json(line)["verified"]


@pytest.mark.parametrize(
    ("line", "status"),
    [
        ("diff a.npy a.npy", 0),
        ("gray -h", 0),
        ("transpose missing.npy", 1),
        ("add --block 2048", 2),
        ("add --no-such-option", 2),
        ("diff a.npy b.npy", 3),
    ],
)
def test_exit_statuses_are_unchanged(line, status):
    run_cli("gen a.npy --size 3")
    run_cli("gen b.npy --size 3 --seed 1")
    run_cli(line, status)
