"""Defines the `cudatool` command group, which loads subcommands lazily and maps errors and signals to exit statuses."""

import os
import signal
import sys
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache
from importlib import import_module
from typing import Any, NoReturn

import click

from cudatool.cli.console import print_stderr
from cudatool.core.errors import CudatoolError, format_error
from cudatool.core.ipc import FATAL_SIGNALS
from cudatool.core.version import __version__
from cudatool.ops.catalog import OPERATIONS

INTERRUPTED_STATUS = 130

# A command that is not an operation is the function NAME in the module `cudatool.cli.NAME`.
COMMAND_SUMMARIES = {name: operation.summary for name, operation in OPERATIONS.items()} | {
    "convert": "Convert a file to another format or data type.",
    "run": "Compile and run a CUDA program, with or without a GPU.",
    "launch": "Launch one user kernel, with arguments from files.",
    "check": "Test a user kernel on edge-case shapes.",
    "profile": "Count a launch's memory accesses per source line.",
    "bench": "Verify and benchmark an operation's kernel variants.",
    "grid": "Show how a grid of thread blocks covers an array.",
    "kernels": "List the built-in kernels, or print the source of one.",
    "gen": "Generate a random array or a test image.",
    "info": "Show each file's format, shape, data type and value range.",
    "diff": "Compare the values in two files of any format.",
    "server": "Keep Python and CUDA loaded, so that small jobs start faster.",
    "devices": "Show the GPUs, the CUDA software, and installation problems.",
    "setup": "Install PyCUDA and a CUDA compiler into this Python.",
}


@cache
def _load_command(name: str) -> click.Command:
    if name in OPERATIONS:
        from cudatool.cli.operations import create_command

        return create_command(OPERATIONS[name])
    command: click.Command = getattr(import_module(f"cudatool.cli.{name}"), name)
    return command


class _LazyCommandMap(Mapping[str, click.Command]):
    """Loads a subcommand on first access, so that one command does not pay for importing the others."""

    def __getitem__(self, name: str) -> click.Command:
        if name not in COMMAND_SUMMARIES:
            raise KeyError(name)
        return _load_command(name)

    def __iter__(self) -> Iterator[str]:
        return iter(COMMAND_SUMMARIES)

    def __len__(self) -> int:
        return len(COMMAND_SUMMARIES)


class _RootGroup(click.Group):
    def main(self, args: Sequence[str] | None = None, *extra_args: Any, **kwargs: Any) -> NoReturn:
        """Run the command, and report an expected error as a short message and an exit status."""
        kwargs["standalone_mode"] = False
        try:
            exit_status: int | None = super().main(args, *extra_args, **kwargs)
        except click.exceptions.NoArgsIsHelpError as error:
            error.show()
            exit_status = error.exit_code
        except click.UsageError as error:
            command_path = error.ctx.command_path if error.ctx else "cudatool"
            print_stderr(f"error: {error.format_message()}\nSee `{command_path} --help`.")
            exit_status = error.exit_code
        except (CudatoolError, MemoryError, OSError) as error:
            print_stderr(f"error: {format_error(error)}")
            exit_status = error.exit_status if isinstance(error, CudatoolError) else 1
        except (click.Abort, KeyboardInterrupt):
            print_stderr("interrupted")
            exit_status = INTERRUPTED_STATUS
        sys.exit(exit_status or 0)

    def invoke(self, ctx: click.Context) -> Any:
        with suppress(BrokenPipeError):  # A reader that closes stdout early, such as `head`, is not an error.
            return super().invoke(ctx)

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name, command, command_args = super().resolve_command(ctx, args)
        if command and not ctx.resilient_parsing:
            _warn_about_repeated_options(click.Context(command, ctx, resilient_parsing=True), command_args)
        return name, command, command_args

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMAND_SUMMARIES.items()))


def _warn_about_repeated_options(context: click.Context, argv: list[str]) -> None:
    """Warn if a single-valued option is repeated, because click silently uses its last value."""
    _, _, parsed_parameters = context.command.make_parser(context).parse_args(argv.copy())
    for option, count in Counter(parsed_parameters).items():
        if count > 1 and isinstance(option, click.Option) and not (option.multiple or option.is_flag):
            print_stderr(f"warning: {option.opts[-1]} is given {count} times; only the last value is used")


@click.group(cls=_RootGroup, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(__version__, prog_name="cudatool")
def main() -> None:
    """Run image and matrix operations on the GPU, with textbook or optimized CUDA kernels.

    \b
    Examples:
      cudatool gray in.png out.png
      cudatool matmul --tile 16
    """


main.commands = _LazyCommandMap()  # type: ignore[assignment]


def run_command(argv: Sequence[str] | None = None) -> int:
    """Run the command line `argv` (default: this process's), flush its output, and return its exit status."""
    try:
        main(argv, prog_name="cudatool")
    except SystemExit as system_exit:
        exit_status = system_exit.code if isinstance(system_exit.code, int) else 1
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError, AttributeError):
            stream.flush()
    return exit_status


def _install_signal_handlers() -> None:
    """Make fatal signals raise `SystemExit`, so that unwinding the stack removes a partially written output."""
    for signal_number in (signal.Signals[name] for name in FATAL_SIGNALS):
        if signal.getsignal(signal_number) == signal.SIG_DFL:  # An ignored signal, as under nohup, stays ignored.
            signal.signal(signal_number, lambda signal_number, frame: sys.exit(128 + signal_number))


def _reserve_closed_streams() -> None:
    """Keep other files from getting a closed standard descriptor. Reading stdin or writing stdout still fails."""
    for descriptor, (name, mode) in enumerate((("stdin", "r"), ("stdout", "w"), ("stderr", "w"))):
        if getattr(sys, name) is None:
            os.dup2(os.open(os.devnull, os.O_RDWR), descriptor)
            setattr(sys, name, os.fdopen(descriptor, mode, errors="backslashreplace", closefd=False))
            if name != "stderr":  # A directory cannot be opened for writing, even through /dev/stdout.
                os.dup2(os.open("/", os.O_PATH), descriptor)


def run_and_exit() -> NoReturn:
    """Run this process's command line, and exit with its status."""
    _install_signal_handlers()
    _reserve_closed_streams()
    # `os._exit` skips interpreter shutdown, in which PyCUDA prints errors if a kernel has faulted.
    os._exit(run_command())
