"""Defines the `kernels` command, which lists the built-in kernels and prints their source."""

import json
from typing import Any

import click

from cudatool.cli import options
from cudatool.cli.console import format_table, print_stdout
from cudatool.core.errors import UsageError


@click.command()
@click.argument("op", required=False, shell_complete=options.complete_operation)
@click.option(
    "--show", metavar="NAME", help="Print the source of this kernel variant.", shell_complete=options.complete_kernel
)
@options.JSON
def kernels(op: str | None, show: str | None, as_json: bool) -> None:
    """List the built-in kernels, from the textbook variant to the fastest, or print the source of one.

    \b
    Examples:
      cudatool kernels
      cudatool kernels matmul --show tiled > my.cu
    """
    from cudatool.frontend.binding.signatures import get_fixed_signature, read_kernel_source
    from cudatool.ops.catalog import OPERATIONS, find_operation
    from cudatool.ops.kernel import find_kernel

    if show is not None:
        if op is None or as_json:
            raise UsageError("--show needs an operation and conflicts with --json; try `kernels matmul --show tiled`")
        print_stdout(read_kernel_source(op, find_kernel(find_operation(op).kernels, show)), end="")
        return
    rows: list[dict[str, Any]] = [
        {
            "op": operation.name,
            "kernel": kernel.name,
            "idea": kernel.description,
            "blocks": kernel.block_constraint.description,
            "needs": kernel.requirement and kernel.requirement.description,
            "gpu_only": kernel.requirement is not None and not kernel.requirement.is_simulated,
            "signature": get_fixed_signature(operation.name, kernel),
        }
        for operation in ([find_operation(op)] if op else OPERATIONS.values())
        for kernel in operation.kernels
    ]
    if as_json:
        print_stdout("\n".join(map(json.dumps, rows)))
        return
    columns = ["op", "kernel", "idea", "blocks"]
    cells = [[*map(row.get, columns), "GPU only: " * row["gpu_only"] + (row["needs"] or "-")] for row in rows]
    lines = [format_table([*columns, "needs"], cells)]
    if op is not None:
        lines += ["", "--source accepts any signature. These signatures use the launcher's types:"]
        lines += [f"  {row['signature']}" for row in rows if row["signature"]]
    print_stdout("\n".join(lines))
