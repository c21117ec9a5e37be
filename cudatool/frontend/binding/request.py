"""Parses `--source` and the options that describe a user kernel."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cudatool.core.errors import UsageError
from cudatool.core.geometry import Extents, parse_integer
from cudatool.frontend.source.kernels import split_kernel_name

StrPath = str | os.PathLike[str]


@dataclass(frozen=True)
class UserKernelOptions:
    """Holds the options that describe a user kernel. Each field is named after its keyword in the Python API."""

    source: str
    """The value of `--source`, `FILE.cu[:KERNEL]`."""
    includes: tuple[str, ...] = ()
    defines: tuple[str, ...] = ()
    args: tuple[str, ...] = ()
    """The values of `--arg`, each `NAME=ROLE`."""
    zero_output: bool = False
    grid: str | None = None
    shared: int | None = None

    @classmethod
    def parse_options(
        cls,
        source: StrPath | None,
        includes: Iterable[StrPath] | StrPath | None = None,
        defines: Mapping[str, Any] | Iterable[str] | None = None,
        args: Mapping[str, Any] | Iterable[str] | None = None,
        zero_output: bool | None = None,
        grid: Extents | None = None,
        shared: int | None = None,
    ) -> "UserKernelOptions | None":
        """Return the parsed options, or None if `source` is None. Raise `UsageError` if an option is invalid."""
        request = cls(
            os.fspath(source or ""),
            convert_to_strings(includes),
            convert_to_strings(defines),
            convert_to_strings(args),
            bool(zero_output),
            None if grid is None else ",".join(convert_to_strings(grid)),
            None if shared is None else parse_integer(shared, "--shared"),
        )
        if source is None and (argv := request.format_flags()):
            raise UsageError(f"{argv[0]} describes a user kernel, and needs --source")
        if invalid_arg := next((arg for arg in request.args if not re.fullmatch(r"\w+=\S+", arg)), None):
            raise UsageError(f"--arg takes NAME=ROLE, such as width=cols, not {invalid_arg!r}")
        if (request.shared or 0) < 0:
            raise UsageError(f"--shared is {shared}; it cannot be negative")
        return None if source is None else request

    @property
    def path(self) -> Path:
        """The file in `source`."""
        return split_kernel_name(self.source)[0]

    @property
    def kernel_name(self) -> str | None:
        """The kernel in `source`, if it names one."""
        return split_kernel_name(self.source)[1]

    def __str__(self) -> str:
        return ":".join(str(part) for part in split_kernel_name(self.source) if part)

    @property
    def roles(self) -> dict[str, str]:
        """The role that `--arg` gives each parameter."""
        return dict(arg.split("=", 1) for arg in self.args)

    def format_flags(self) -> list[str]:
        """Return the command-line arguments for every option except `--source`."""
        lists = {"-I": self.includes, "-D": self.defines, "--arg": self.args}
        argv = [token for flag, values in lists.items() for value in values for token in (flag, value)]
        argv += ["--zero-output"] if self.zero_output else []
        argv += [] if self.grid is None else ["--grid", self.grid]
        argv += [] if self.shared is None else ["--shared", str(self.shared)]
        return argv


def convert_to_strings(value: Any) -> tuple[str, ...]:
    """Convert None, a single value or an iterable to a tuple of strings. A mapping gives `NAME=VALUE` items."""
    if isinstance(value, Mapping):
        c_values = {name: int(item) if isinstance(item, bool) else item for name, item in value.items()}
        return tuple(name if item is None else f"{name}={item}" for name, item in c_values.items())
    items = value if isinstance(value, Iterable) and not isinstance(value, str) else [value] * (value is not None)
    return tuple(map(str, items))
