"""Tests that the examples in the manual and in `--help` run, and that the manual covers every command and option."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import click
import pytest
from click.shell_completion import ShellComplete
from support import COMMAND, ROOT, create_environment, load_array, run_cli

from cudatool.cli.main import main
from cudatool.io.timings import COLUMNS

PAGES = {page.name: page.read_text() for page in (ROOT / "README.md", *(ROOT / "docs").glob("*.md"))}
# These commands install software, or need a GPU or other machines.
SKIPPED_COMMANDS = re.compile(r"\b(make|pip|sbatch|cudatool bench|cudatool setup$)|--device cuda|bin/activate")


def run_shell(script, **variables):
    """Run `script` in bash with `cudatool` on the PATH."""
    command = Path("bin/cudatool").absolute()
    command.parent.mkdir(exist_ok=True)
    command.write_text(f'#!/bin/sh\nexec {shlex.join(COMMAND)} "$@"\n')
    command.chmod(0o755)
    variables = create_environment(CUDATOOL_DEVICE="auto", XDG_RUNTIME_DIR=str(Path.cwd()), **variables)
    variables["PATH"] = f"{command.parent}:{variables['PATH']}"
    return subprocess.run(["bash", "-o", "pipefail", "-c", script], capture_output=True, text=True, env=variables)


def find_shell_examples(page):
    blocks = re.findall(r"```sh\n(.*?)```", PAGES[page], re.DOTALL)
    return [line for block in blocks for line in block.replace("\\\n", "").splitlines() if line]


def write_sources():
    """Write each CUDA example of the manual to the file that its first comment names."""
    for text, name in re.findall(r"```cuda\n(// (\S+\.cu)\n.*?)```", "".join(PAGES.values()), re.DOTALL):
        Path(name).write_text(text)


def is_runnable(line):
    return not SKIPPED_COMMANDS.search(line.partition("  #")[0].strip()) and "parallel" not in line


@pytest.mark.parametrize("page", sorted(page for page in PAGES if any(map(is_runnable, find_shell_examples(page)))))
def test_shell_examples_run(working_directory, page):
    run_cli("gen in.png --size 62x76")
    write_sources()
    for line in filter(is_runnable, find_shell_examples(page)):
        result = run_shell(line)
        assert result.returncode == int(line.partition("# exits ")[2] or 0), f"{line}\n{result.stderr}"


def test_python_examples_run(working_directory):
    run_cli("gen in.png --size 62x76")
    write_sources()
    exec("\n".join(re.findall(r"```python\n(.*?)```", PAGES["python.md"], re.DOTALL)), namespace := {})
    assert (namespace["result"].report.verified, namespace["gram"].shape, load_array("out.png").shape) == (
        True,
        (3, 3),
        (62, 76),
    )


def test_grading_example_reports_each_failure(working_directory):
    (example,) = re.findall(r"```python\n(.*?)```", PAGES["kernels.md"], re.DOTALL)
    Path("test_grading.py").write_text(example)
    write_sources()
    add_source, matmul_source = Path("vector_add.cu").read_text(), run_cli("kernels matmul --show naive").stdout
    submissions = {
        "correct/add.cu": add_source,
        "correct/matmul.cu": matmul_source,
        "unchecked/add.cu": add_source.replace("if (i < n)", ""),
        "fixed size/add.cu": add_source.replace(", int n", "").replace("< n", "< 50"),
        "fixed size/matmul.cu": matmul_source + "}",
    }
    for name, text in submissions.items():
        Path("submissions", name).parent.mkdir(parents=True, exist_ok=True)
        Path("submissions", name).write_text(text)
    (command,) = re.findall("`(pytest .*?)`", PAGES["kernels.md"])
    result = run_shell(f"{shlex.quote(sys.executable)} -m {command}")
    cases = ElementTree.parse("grades.xml").iter("testcase")
    grades = {case.get("name").removeprefix("test_kernel"): case.findtext("failure") for case in cases}
    assert (grades["[correct-add.cu]"], grades["[correct-matmul.cu]"]) == (None, None), result.stdout
    assert "bounds check is missing" in grades["[unchecked-add.cu]"]
    assert "cannot read" in grades["[unchecked-matmul.cu]"]
    assert "one size only" in grades["[fixed size-add.cu]"]
    assert "cannot compile" in grades["[fixed size-matmul.cu]"]


@pytest.mark.skipif(not shutil.which("parallel"), reason="GNU parallel is not installed")
def test_gnu_parallel_example_skips_existing_outputs(working_directory):
    Path("photos").mkdir()
    for index in range(12):
        run_cli(f"gen photos/{index}.png --size 8x8")
    example = next(line for line in find_shell_examples("batches.md") if line.startswith("parallel"))
    cpu_example = example.replace("--device cuda:{}", "--device cpu")

    def run_and_count_files():
        result = run_shell(cpu_example, PARALLEL_HOME=str(working_directory))
        assert result.returncode == 0, result.stderr
        counts = re.findall(r"(\d+) done, (\d+) skipped", result.stderr)
        return [sum(map(int, column)) for column in zip(*counts, strict=True)]

    assert run_and_count_files() == [12, 0]
    Path("gray/3.png").unlink()
    assert run_and_count_files() == [1, 11]
    assert len(list(Path("gray").iterdir())) == 12


@pytest.mark.parametrize(
    "command", [pytest.param(name, marks=[pytest.mark.gpu] * (name == "bench")) for name in ("", *main.commands)]
)
def test_help_examples_run(working_directory, monkeypatch, command):
    for file in ("in.png --size 62x76", "a.npy --size 9x9", "b.npy --size 9x9"):
        run_cli(f"gen {file}")
    write_sources()
    lines = re.findall(r"^ +cudatool (.*?)(?: >.*)?$", run_cli(f"{command} --help").stdout, re.MULTILINE)
    assert lines
    monkeypatch.delenv("CUDATOOL_DEVICE")
    for line in lines:
        run_cli(line)


@pytest.mark.parametrize(
    ("command_line", "expected"),
    [
        ("matmul --kernel t", ["tiled"]),
        ("blur in.png --kernel s", ["separable", "stencil"]),
        ("bench gray --kernel v", ["vector"]),
        ("kernels matmul --show r", ["register", "residues"]),
        ("kernels t", ["transpose"]),
    ],
)
def test_shell_completes_kernel_names(command_line, expected):
    *arguments, prefix = command_line.split()
    assert [
        item.value for item in ShellComplete(main, {}, "cudatool", "").get_completions(arguments, prefix)
    ] == expected


def test_manual_documents_every_command_option_and_timings_column():
    manual = "".join(PAGES.values())
    options = [option for command in main.commands.values() for option in command.params]
    names = {*main.commands, *(option.opts[-1] for option in options if isinstance(option, click.Option))}
    assert [name for name in sorted(names) if not re.search(rf"[` ]{name}\b", manual)] == []
    assert ",".join(COLUMNS) in manual.replace(",\n", ",")


def test_relative_link_targets_exist():
    for name, text in PAGES.items():
        for target in re.findall(r"\]\((?!https://)([^)#]+)", text):
            assert (ROOT / ("" if name == "README.md" else "docs") / target).exists(), f"{name}: {target}"
