"""Times on the GPU the commands that the speed tutorial profiles, and writes the times under each step."""

import json
import re
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import chdir
from pathlib import Path

from click.testing import CliRunner
from pages import DOCS_DIRECTORY, replace_section

from cudatool.cli.main import main as cudatool
from cudatool.tools.bench.output import format_markdown_table

PAGE = "tutorial-speed.md"
TEXT = (DOCS_DIRECTORY / PAGE).read_text(encoding="utf-8")
GPU_OPTIONS = ["--device", "cuda", "--repeat", "50", "--json"]


def parse_steps():
    """Map each table's name to the (command, documented output) pairs that precede the table."""
    parts = re.findall(r"(.*?)<!-- (?!end)(\w+) -->", TEXT, re.DOTALL)
    return {name: re.findall(r"^\$ cudatool profile (.*)\n((?:(?![$`]).*\n)*)", text, re.M) for text, name in parts}


def write_kernels():
    """Write the tutorial's two kernel files to the working directory."""
    (kernel,) = re.findall(r"```cuda\n(.*?)```", TEXT, re.DOTALL)
    Path("tile.cu").write_text(kernel)
    Path("padded.cu").write_text(kernel.replace("[32][32]", "[32][33]"))


def precompile_kernel(command):
    subprocess.run([sys.executable, "-m", "cudatool", *shlex.split(command), *GPU_OPTIONS], capture_output=True)


def run_for_record(command):
    result = CliRunner().invoke(cudatool, [*shlex.split(command), *GPU_OPTIONS], catch_exceptions=False)
    if result.exit_code:
        sys.exit(f"{command}: {result.stderr}")
    return json.loads(result.stdout)


def main():
    commands = {name: [command for command, _ in examples] for name, examples in parse_steps().items()}
    with tempfile.TemporaryDirectory() as directory, chdir(directory):
        write_kernels()
        with ThreadPoolExecutor() as pool:  # compile in parallel; the timed runs below are sequential
            pool.map(precompile_kernel, [command for step in commands.values() for command in step])
        for name, step in commands.items():
            records = [run_for_record(command) for command in step]
            times = [record["ms"]["kernel"] for record in records]
            table_rows = [
                [command, f"{ms:.3g}", f"{times[0] / ms:.2f}"] for command, ms in zip(step, times, strict=True)
            ]
            table = format_markdown_table([records[0]["device_name"], "ms", "× the first's speed"], table_rows)
            print(table)
            replace_section(name, table, PAGE)


if __name__ == "__main__":
    main()
