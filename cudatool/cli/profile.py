"""Defines the `profile` command, which runs another command on the simulator and reports its counters."""

import shlex
from collections.abc import Mapping
from contextlib import closing
from pathlib import PurePath
from typing import TYPE_CHECKING, Any

import click

from cudatool.cli.console import print_stderr, print_stdout
from cudatool.core.errors import InputError, UsageError
from cudatool.core.geometry import Shape, parse_size
from cudatool.execution.device_selection import parse_device
from cudatool.ops.catalog import OPERATIONS

if TYPE_CHECKING:
    from cudatool.core.report import Report
    from cudatool.tools.profile.profile import Profile

_NCU_HINT = "use Nsight Compute on a GPU, as in `ncu --set full cudatool COMMAND ... --device cuda`"


@click.command(context_settings={"allow_interspersed_args": False})
@click.option("--output", type=click.Path(), metavar="FILE", help="Also save the profile as .json or .html.")
@click.option(
    "--gpu", default="sm_90", metavar="NAME", help="Compute occupancy for this GPU, sm_75 to sm_121. Default: sm_90."
)
@click.argument("argv", nargs=-1, required=True, type=click.UNPROCESSED, metavar="COMMAND ...")
@click.pass_context
def profile(context: click.Context, output: str | None, gpu: str, argv: tuple[str, ...]) -> None:
    """Count a launch's memory accesses per source line. No GPU is needed.

    COMMAND is an operation, `launch` or `run`, followed by its arguments. It runs on the simulator.

    \b
    Examples:
      cudatool profile transpose --kernel naive --size 64
      cudatool profile --output gray.html gray --kernel naive --size 62x76 --block 8x32
    """
    from cudatool.backends.counters import collect_launch_counts
    from cudatool.frontend.source.program_sources import ProgramSources
    from cudatool.tools.profile.occupancy import parse_gpu
    from cudatool.tools.profile.profile import Profile
    from cudatool.tools.profile.registers import ResourceAnalyzer
    from cudatool.tools.profile.text import format_profile

    command_context, reports = _parse_command(context, argv), list["Report"]()
    name, params = argv[0], command_context.params
    _check_simulator_support(name, params)
    _check_output_path(output, params)
    params["device"] = "sim"
    program = ProgramSources(params["files"], params["includes"], params["defines"]) if name == "run" else None
    if not program:
        params["on_report"] = reports.append  # This suppresses the summary, whose times would include counting.
    may_sample_blocks = name in OPERATIONS and not _needs_all_blocks(params)
    with command_context, closing(ResourceAnalyzer(parse_gpu(gpu), program)) as analyzer:
        with collect_launch_counts(may_sample_blocks, analyzer.start_compilation) as launch_counts:
            exit_status = _invoke_command(command_context)
        result = Profile(launch_counts, analyzer)
    if output:
        _save_profile(result, output, shlex.join(argv), _get_candidate_shapes(params, reports))
    if not launch_counts:
        print_stderr("note: no kernel ran, so there is nothing to profile")
    elif _uses_stdout(name, params) or (program and output):
        print_stderr(format_profile(result))
    else:
        print_stdout(format_profile(result))
    context.exit(exit_status)


def _invoke_command(context: click.Context) -> int:
    """Run the profiled command. Return a user program's exit status, so that a nonzero one still gets a profile."""
    try:
        context.command.invoke(context)
    except click.exceptions.Exit as command_exit:
        if context.command.name != "run":
            raise
        return command_exit.exit_code
    except InputError as error:
        reason, gpu_hint, _ = str(error).partition("use a GPU, with --device cuda")
        raise InputError(reason + _NCU_HINT) if gpu_hint else error from None
    return 0


def _parse_command(context: click.Context, argv: tuple[str, ...]) -> click.Context:
    root, command_names = context.find_root(), (*OPERATIONS, "launch", "run")
    if argv[0] not in command_names:
        raise UsageError(f"profile goes in front of {', '.join(command_names[:-1])} or run, not {argv[0]!r}")
    assert isinstance(root.command, click.Group)
    name, command, command_args = root.command.resolve_command(root, list(argv))
    assert command
    try:
        return command.make_context(name, command_args, root)
    except click.NoSuchOption as error:
        if error.option_name in ("--output", "--gpu"):
            raise UsageError(f"{error.option_name} is an option of profile, so it goes before {name}") from None
        raise


def _check_simulator_support(name: str, params: Mapping[str, Any]) -> None:
    if params["device"] and (device_name := parse_device(params["device"])) not in ("auto", "sim"):
        raise UsageError(f"profile runs only on the simulator, not on --device {device_name}; {_NCU_HINT}")
    for kernel in OPERATIONS[name].kernels if name in OPERATIONS and params["kernel"] else ():
        if kernel.name == params["kernel"] and kernel.requirement and not kernel.requirement.is_simulated:
            feature = kernel.requirement.description
            raise UsageError(f"the {kernel.name} kernel needs {feature}, which the simulator lacks; {_NCU_HINT}")


def _check_output_path(output: str | None, params: Mapping[str, Any]) -> None:
    from cudatool.io.atomic import check_distinct_files, check_writable

    if output is None:
        return
    if PurePath(output).suffix.lower() not in (".json", ".html"):
        raise UsageError(f"--output {output}: the name must end in .json or .html")
    check_writable(output, no_clobber=False)
    values = (token.partition("=")[2] for key in ("values", "save", "expect") for token in params.get(key, ()))
    paths = (*params.get("files", ()), *values, *map(params.get, ("source", "timings", "report")))
    check_distinct_files({"profile's --output": output}, (("a file of the command", path) for path in paths))


def _needs_all_blocks(params: Mapping[str, Any]) -> bool:
    """Return whether the operation's result is used, so that the simulator cannot run only a sample of the blocks."""
    has_value = any(params.get(name) is not None for name in ("out_dir", "atol", "rtol"))
    return bool(params["files"] or params["prints"] or params["verify"]) or has_value


def _uses_stdout(name: str, params: Mapping[str, Any]) -> bool:
    if params.get("as_json") or params.get("prints"):
        return True
    if name in OPERATIONS and params["files"] and params.get("out_dir") is None:
        return params["files"][len(OPERATIONS[name].inputs) :] in ((), ("-",), ("/dev/stdout",))
    return any(token.endswith(("=-", "=/dev/stdout")) for token in params.get("save", ()))


def _get_candidate_shapes(params: Mapping[str, Any], reports: "list[Report]") -> list[Shape]:
    """Return the shapes that the grid may be intended to cover, the most likely first."""
    if "values" in params and params["size"] is not None:
        return [parse_size(params["size"])]
    arrays = [info for report in reports for info in (*report.inputs, report.output)]
    has_multiple_inputs = any(len(report.inputs) > 1 for report in reports)
    return [tuple(info.shape) for info in (reversed(arrays) if has_multiple_inputs else arrays) if info.shape]


def _save_profile(result: "Profile", path: str, command_line: str, shapes: list[Shape]) -> None:
    from cudatool.io.atomic import open_output
    from cudatool.tools.profile.page.document import render_page

    text = result.to_json() + "\n" if path.lower().endswith(".json") else render_page(result, command_line, shapes)
    with open_output(path) as stream:
        stream.write(text.encode())
