"""Kernel faults and simulator times in JSON records, timing logs and summaries."""

import csv
import json
import shutil
from pathlib import Path

import pytest
from support import ROOT, run_cli, run_cli_json

from cudatool.core.errors import KernelFault
from cudatool.core.faults import Fault
from cudatool.simulator.device import SimDevice

pytestmark = pytest.mark.usefixtures("working_directory")

FAULT = Fault("out_of_bounds", 'reads "a[9]"', "sum", "my.cu", 3, [1, 0, 0], [2, 0, 0])
COMMAND_LINE = "add --size 9 --device sim"


@pytest.fixture
def faulting_simulator(monkeypatch):
    def raise_fault(*arguments):
        raise KernelFault(FAULT)

    monkeypatch.setattr(SimDevice, "launch", raise_fault)


def read_csv_rows(path):
    with Path(path).open(newline="") as stream:
        return list(csv.DictReader(stream))


def test_failed_job_lists_faults_in_json_log_and_batch_records(faulting_simulator):
    assert run_cli_json(f"{COMMAND_LINE} --timings log.csv", status=1)["faults"] == [FAULT.to_dict()]
    assert run_cli_json("add --size 9 --timings log.csv")["faults"] == []
    assert [row["faults"] for row in read_csv_rows("log.csv")] == [json.dumps([FAULT.to_dict()]), ""]
    run_cli("gen a.npy --size 9")
    assert run_cli_json("increment a.npy --out-dir out --device sim", status=1)["faults"] == [FAULT.to_dict()]


def test_log_without_faults_column_keeps_its_columns(faulting_simulator):
    old_rows = read_csv_rows(shutil.copy(ROOT / "tests/compatibility/133649c/timings.csv", "log.csv"))
    run_cli(f"{COMMAND_LINE} --timings log.csv", status=1)
    new_row = read_csv_rows("log.csv")[-1]
    assert (list(new_row), new_row["error"]) == (list(old_rows[0]), str(FAULT))


def test_summary_omits_speed_on_simulator():
    assert "speed   not measured" in run_cli(COMMAND_LINE).stderr
    assert "GB/s" in run_cli("add --size 9").stderr
