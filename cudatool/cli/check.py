"""Defines the `check` command, which tests a user kernel against an operation's CPU reference."""

import json
from typing import Any

import click

from cudatool.cli import options
from cudatool.cli.console import print_diagnostics, print_stdout, show_progress
from cudatool.cli.options import SectionedCommand, create_section
from cudatool.cli.startup import configure_process
from cudatool.core.diagnostics import escape_control_characters
from cudatool.core.errors import CudatoolError, MismatchError
from cudatool.execution.device_selection import parse_device
from cudatool.ops.catalog import find_operation

_SETTING_NAMES = ("source", "block", "tile", "dtype", "atol", "rtol")


@click.command(cls=SectionedCommand)
@click.argument("op", shell_complete=options.complete_operation)
@click.argument("source", metavar="FILE.cu[:KERNEL]", type=click.Path(readable=False))
@create_section(
    "Test cases",
    click.option("--block", metavar="X[xY[xZ]]", help="Test only this block shape. Default: chosen for the kernel."),
    click.option("--tile", type=int, metavar="N", help="Test only a block of NxN threads."),
    click.option("--dtype", metavar="TYPE", help="Set the input type, for a kernel that uses the launcher's types."),
    options.TOLERANCES,
    click.option(
        "--device", metavar="NAME", help="Run on sim, cuda, cuda:N or auto. Default: sim, which finds the most faults."
    ),
    options.JSON,
    options.QUIET,
)
@create_section("User kernel", options.BINDING)
@options.ALL_OPERATIONS
def check(op: str, **params: Any) -> None:
    """Test a user kernel as the operation OP, on edge-case shapes.

    If a case fails, print the smallest failing case and its likely cause, and exit 3.

    \b
    Examples:
      cudatool check add vector_add.cu
    """
    operation, device_name = find_operation(op), parse_device(params["device"] or "sim")
    options.check_operation_options(operation, params)
    configure_process(device_name)
    from cudatool.core.report import SCHEMA_VERSION
    from cudatool.execution.settings import Settings
    from cudatool.tools.check.report import check_kernel

    setting_values = {name: params[name] for name in _SETTING_NAMES} | options.get_binding_options(params)
    if params["tile"] and not operation.has_tiles and not params["block"]:
        setting_values |= {"tile": None, "block": (params["tile"],) * 2}
    record = {"schema": SCHEMA_VERSION, "op": op, "source": params["source"]}
    try:
        with print_diagnostics(params["quiet"]):
            settings = Settings.parse_options(operation, device=device_name, verify=True, **setting_values)
            report = check_kernel(operation, options.get_operation_options(operation, params), settings)
    except CudatoolError as error:
        if params["as_json"]:
            print_stdout(json.dumps(record | {"passed": False, "error": str(error), "cases": []}))
        raise
    show_progress("")
    if params["as_json"]:
        print_stdout(json.dumps(record | {"error": None} | report.to_dict()))
    elif report.failures or not params["quiet"]:
        print_stdout(escape_control_characters(str(report)))
    if report.failures:
        raise click.exceptions.Exit(MismatchError.exit_status)
