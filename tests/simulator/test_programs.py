"""Tests complete programs: correct ones print the same output on every device, and injected faults are detected."""

import json
import re
import shutil
import subprocess

import pytest
from support import ROOT, run_cli_subprocess

PROGRAMS = ROOT / "tests" / "programs"
FAULTS = PROGRAMS / "faults.cu"
INJECTED_FAULTS = {
    match[1]: (number, bool(match[2]), match[3])
    for number, line in enumerate(FAULTS.read_text().splitlines(), 1)
    if (match := re.search(r"  // (\w+): (warns )?(\w+)$", line))
}


def run_with_report(directory, arguments):
    result = run_cli_subprocess(f"run --report {directory}/report.json {arguments}")
    return result, json.loads((directory / "report.json").read_text())


@pytest.mark.parametrize("program", sorted((PROGRAMS / "right").glob("*.cu")), ids=lambda path: path.stem)
def test_correct_program_prints_expected_output_without_faults(tmp_path, program, device):
    result, report = run_with_report(tmp_path, f"{program} --device {device} --timeout 60")
    assert (result.returncode, report["device"], report["faults"]) == (0, device, []), result.stderr
    assert result.stdout == program.with_suffix(".out").read_text()
    assert [warning for warning in report["warnings"] if warning["kind"] != "api"] == []


@pytest.mark.parametrize("name", INJECTED_FAULTS)
def test_injected_fault_is_reported_at_its_line(tmp_path, name):
    line, is_warning, kind = INJECTED_FAULTS[name]
    result, report = run_with_report(
        tmp_path, f"{FAULTS} --device sim --timeout {1 if kind == 'timeout' else 60} -- {name}"
    )
    assert result.returncode == report["exit"] == (not is_warning), result.stderr
    faults = report["warnings" if is_warning else "faults"]
    locations = [(fault["kind"], fault["file"], fault["line"]) for fault in faults]
    assert locations == [(kind, str(FAULTS), line)], result.stderr
    assert f"// {name}:" in result.stderr


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["misaligned", "null", "asserts", "endless", "too_large", "host_crash"])
def test_gpu_reports_same_fault_kind_as_simulator(tmp_path, name):
    result, report = run_with_report(
        tmp_path, f"{FAULTS} --device cuda --timeout {5 if name == 'endless' else 60} -- {name}"
    )
    assert (result.returncode, [fault["kind"] for fault in report["faults"]]) == (1, [INJECTED_FAULTS[name][2]]), (
        result.stderr
    )


@pytest.fixture(scope="module")
def nvcc_executable(tmp_path_factory):
    if not shutil.which("compute-sanitizer"):
        pytest.skip("compute-sanitizer is not installed")
    program = tmp_path_factory.mktemp("faults") / "faults"
    subprocess.run(["nvcc", "-arch=native", "-lineinfo", FAULTS, "-o", program], check=True)
    return program


def has_sanitizer_errors(program, name, tools):
    commands = (["compute-sanitizer", "--error-exitcode=9", f"--tool={tool}", program, name] for tool in tools)
    return any(subprocess.run(command, capture_output=True, timeout=60).returncode == 9 for command in commands)


@pytest.mark.gpu
def test_compute_sanitizer_finds_no_error_where_the_simulator_only_warns(nvcc_executable):
    assert has_sanitizer_errors(nvcc_executable, "null", ["memcheck"])
    warning_cases = [name for name, (_, is_warning, _) in INJECTED_FAULTS.items() if is_warning]
    assert [
        name for name in warning_cases if has_sanitizer_errors(nvcc_executable, name, ["memcheck", "initcheck"])
    ] == []
