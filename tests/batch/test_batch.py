import json
import os
from pathlib import Path

import pytest
from PIL import Image
from support import assert_arrays_equal, compute_pmpp_gray, generate_random_array, load_array, run_cli

from cudatool.execution import device_selection

NAMES = ["a.png", "with space.bmp", "sub/-dash.png", "sub/new\nline.png", "sub/deep/写真.PNG", os.fsdecode(b"\xff.png")]


@pytest.fixture(autouse=True)
def input_images(working_directory, execution_mode):
    for seed, name in enumerate(NAMES):
        Path("in", name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(generate_random_array((5, 7, 3), "u1", seed)).save(Path("in", name))
    Path("in/notes.txt").write_text("not an image")


def list_files(directory):
    return sorted(str(path.relative_to(directory)) for path in Path(directory).rglob("*") if path.is_file())


def get_summary(result):
    return result.stderr.splitlines()[-1]


def test_output_tree_mirrors_input_tree(any_device):
    result = run_cli(f"gray --out-dir out in --device {any_device} --jobs 3 --json")
    assert (get_summary(result), "\r" in result.stderr) == ("6 done, 0 skipped, 0 failed", False)
    assert [json.loads(line)["device"] for line in result.stdout.splitlines()] == [any_device] * 6
    assert list_files("out") == sorted(NAMES)
    for name in NAMES:
        assert_arrays_equal(load_array(Path("out", name)), compute_pmpp_gray(load_array(Path("in", name))))


def test_device_is_opened_once(monkeypatch):
    opened_names, original_open = [], device_selection.open_device
    monkeypatch.setattr(device_selection, "open_device", lambda name: opened_names.append(name) or original_open(name))
    run_cli("gray --out-dir out in --device sim --jobs 4")
    assert opened_names == ["sim"]


def test_named_files_keep_their_path_below_the_base():
    run_cli(["gray", "--out-dir", "one", "--format", "npy", "in/sub/-dash.png", "in/sub/deep/写真.PNG"])
    assert list_files("one") == ["-dash.npy", "deep/写真.npy"]
    run_cli("gray --out-dir two --base . in/a.png in/a.png")
    assert list_files("two") == ["in/a.png"]
    assert "not below" in run_cli("gray --out-dir three --base in/sub in/a.png", status=2).stderr


def test_files_from_accepts_nul_and_newline_separators():
    run_cli("gray --out-dir out --files-from -", stdin=b"".join(os.fsencode(f"in/{name}\0") for name in NAMES))
    assert list_files("out") == sorted(NAMES)
    Path("list").write_text("in/a.png\r\n\r\nin/with space.bmp\r\n")
    assert get_summary(run_cli("gray --out-dir lines --files-from list")).startswith("2 done")
    assert get_summary(run_cli("gray --out-dir none --files-from -", stdin="")).startswith("0 done")


def test_output_directory_is_excluded_from_inputs():
    for _ in range(2):
        assert get_summary(run_cli("transpose --out-dir in/out in")).startswith("6 done")


def test_failed_file_is_reported_and_batch_continues():
    Path("in/bad.png").write_bytes(Path("in/a.png").read_bytes()[:60])
    result = run_cli("gray --out-dir out in absent.png -q --timings log.jsonl", status=1)
    assert get_summary(result) == "6 done, 0 skipped, 2 failed"
    assert ("error: in/bad.png: it is" in result.stderr, "error: absent.png: No such" in result.stderr) == (True, True)
    assert Path("log.jsonl").read_text().count('"failed"') == 2


def test_output_conflicts_are_rejected_before_any_job():
    Image.new("L", (2, 2)).save("in/a.jpg")
    assert "both be written" in run_cli("gray --out-dir out in --format png", status=2).stderr
    assert not Path("out").exists()
    original_bytes = Path("in/a.png").read_bytes()
    assert "--force" in run_cli("gray --out-dir in in", status=2).stderr
    assert Path("in/a.png").read_bytes() == original_bytes
    run_cli("gray --out-dir in in --force")
    assert load_array("in/a.png").ndim == 2


def test_skip_existing_and_update_skip_completed_files():
    run_cli("gray --out-dir out in")
    Path("out/a.png").unlink()
    os.utime("out/with space.bmp", (1, 1))
    result = run_cli("gray --out-dir out in --skip-existing --json")
    assert (get_summary(result), result.stdout.count('"skipped"')) == ("1 done, 5 skipped, 0 failed", 5)
    result = run_cli("gray --out-dir out in --update")
    assert (get_summary(result), "replaced 1" in result.stderr) == ("1 done, 5 skipped, 0 failed", True)


def test_shards_partition_by_relative_path():
    Path("in").rename("moved")
    for index in range(3):
        run_cli(f"gray --out-dir out{index} moved --shard {index}/3")
    assert sorted(name for index in range(3) for name in list_files(f"out{index}")) == sorted(NAMES)
    assert "a.png" in list_files("out2")


@pytest.mark.parametrize(
    "command",
    [
        "gray --out-dir out",
        "gray --out-dir out -",
        "gray --out-dir out in --shard 3/3",
        "gray --out-dir out in --update --skip-existing",
        "gray --out-dir out in --weights 1",
        "gray in/a.png out.png --jobs 2",
        "add --out-dir out in",
    ],
)
def test_invalid_options_exit_with_status_2(command):
    assert run_cli(command, status=2).stderr.count("error:") == 1
