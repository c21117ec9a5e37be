"""Lists the public interface, one entry per line.

At a release, save the output as `compatibility/COMMIT/surface.txt`.
"""

import dataclasses
import inspect
import json
import tempfile
import typing
from contextlib import chdir
from pathlib import Path

import click
from click.testing import CliRunner

import cudatool
from cudatool.cli.main import main
from cudatool.tools.bench.row import Row

JSON_COMMANDS = {
    "record": [
        "gray --size 4 --device sim --max-memory 1G",
        "transpose --size 4",
        "add --size 4",
        "increment --size 4",
        "blur --size 4",
        "matmul --size 4 --tile 2",
        "convolve --size 4",
        "subtract --size 4",
        "multiply --size 4",
        "divide --size 4",
        "convert a.npy b.npy",
        "add --size 4 --device sim --source add.cu",
    ],
    "launch": ["launch add.cu a=a.npy b=a.npy c=zeros:2x2 n=4 --size 4 --device sim"],
    "fault": ["launch add.cu a=a.npy b=a.npy c=zeros:2x2 n=9 --size 9 --device sim"],
    "check": ["check add add.cu", "check add unchecked.cu", "check add missing.cu"],
    "server": ["server status"],
    "grid": ["grid --size 62x76 --at 16,0"],
    "kernels": ["kernels"],
    "info": ["info a.npy missing.npy"],
    "diff": ["diff a.npy a.npy"],
    "devices": ["devices"],
}
# These write their JSON to report.json.
REPORT_COMMANDS = {
    "profile": ["profile --output report.json transpose --kernel naive --size 64"],
    "run": ["run program.cu --device sim --report report.json"],
}
ADD_KERNEL = """
__global__ void add(const float* a, const float* b, float* c, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) c[i] = a[i] + b[i];
}
"""
# The rejected launch gives a warning, and the last one a fault.
MAIN_FUNCTION = """
int main() {
    float* data;
    cudaMalloc(&data, 4 * sizeof(float));
    cudaMemset(data, 0, 4 * sizeof(float));
    add<<<1, 4>>>(data, data, data, 4);
    add<<<1, 2048>>>(data, data, data, 4);
    add<<<1, 8>>>(data, data, data, 8);
    cudaDeviceSynchronize();
}
"""
SOURCE_FILES = {
    "add.cu": ADD_KERNEL,
    "unchecked.cu": ADD_KERNEL.replace("if (i < n) ", ""),
    "program.cu": ADD_KERNEL + MAIN_FUNCTION,
}


def _read_report(command_line):
    Path("report.json").unlink(missing_ok=True)
    CliRunner().invoke(main, command_line)
    return json.loads(Path("report.json").read_text())


def _read_json_stdout(command_line):
    output = CliRunner(env={"CUDATOOL_DEVICE": "cpu"}).invoke(main, [*command_line.split(), "--json"]).stdout
    return [json.loads(record) for record in output.splitlines()]


def _iter_key_paths(value, path):
    for item in value if isinstance(value, list) else [value]:
        for key, child in item.items() if isinstance(item, dict) else ():
            yield f"{path}.{key}"
            if key == "schema":
                yield f"{path}.schema = {child}"
            if key not in ("gpus", "problems"):  # their contents depend on the machine
                yield from _iter_key_paths(child, f"{path}.{key}")


def _iter_command_entries(group=main, prefix=""):
    context = click.Context(group)
    for command_name in group.list_commands(context):
        name, command = prefix + command_name, group.get_command(context, command_name)
        yield f"command {name}"
        if command_name == "server":
            yield from _iter_command_entries(command, "server ")
        for option in command.params:
            if isinstance(option, click.Option):
                value_suffix = "" if option.is_flag else " VALUE..." if option.multiple else " VALUE"
                yield from (f"option {name} {flag}{value_suffix}" for flag in (*option.opts, *option.secondary_opts))
                yield from (
                    f"choice {name} {option.opts[-1]} {choice}" for choice in getattr(option.type, "choices", ())
                )


def _iter_json_entries():
    with tempfile.TemporaryDirectory() as directory, chdir(directory):
        CliRunner().invoke(main, "gen a.npy --size 2x2")
        for file_name, source in SOURCE_FILES.items():
            Path(file_name).write_text(source)
        for commands, read_json in ((JSON_COMMANDS, _read_json_stdout), (REPORT_COMMANDS, _read_report)):
            for name, command_lines in commands.items():
                yield from (
                    f"json {key}"
                    for command_line in command_lines
                    for key in _iter_key_paths(read_json(command_line), name)
                )
    yield from (f"json bench.{field.name}, column {i}" for i, field in enumerate(dataclasses.fields(Row)))
    yield from (f"kernel {row['op']} {row['kernel']}" for row in _read_json_stdout("kernels"))


def _iter_parameter_entries(function):
    for position, parameter in enumerate(inspect.signature(function).parameters.values()):
        if parameter.kind is parameter.VAR_KEYWORD:
            (options,) = typing.get_args(parameter.annotation)
            yield from (f"keyword {name}" for name in options.__annotations__)
        elif parameter.kind is parameter.KEYWORD_ONLY:
            yield f"keyword {parameter.name} = {parameter.default!r}"
        else:
            yield f"argument {position} {parameter.name}"


def _iter_python_entries():
    for name in cudatool.__all__:
        value = getattr(cudatool, name)
        yield f"python {name}"
        if inspect.isfunction(value) or dataclasses.is_dataclass(value):
            yield from (f"python {name}: {parameter}" for parameter in _iter_parameter_entries(value))
        elif inspect.isclass(value):
            yield from (f"python {name}: is a {base.__name__}" for base in value.__mro__[1:-1])
            if hasattr(value, "exit_status"):
                yield f"python {name}: exits {value.exit_status}"


def collect_public_surface():
    return sorted({*_iter_command_entries(), *_iter_json_entries(), *_iter_python_entries()})


if __name__ == "__main__":
    print(*collect_public_surface(), sep="\n")
