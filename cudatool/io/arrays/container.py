"""Defines what the formats with named arrays share: .npz, .mat and .safetensors."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import IO, NamedTuple, Protocol

from cudatool.core.arrays import Array
from cudatool.core.errors import InputError
from cudatool.core.geometry import Shape
from cudatool.io.document import WriteOptions

_COPY_BLOCK_BYTES = 1 << 20
_MAX_LISTED_NAMES = 30


@dataclass(frozen=True)
class ArrayEntry:
    """Describes one array in a container's table of contents."""

    name: str
    shape: Shape | None
    """None where the header has no shape, as for a MATLAB object."""
    dtype: str
    """NumPy's name for the type where it has one, otherwise a name such as bfloat16 or struct."""
    is_readable: bool = True


class NewArray(NamedTuple):
    """Holds an array to add to a container, or to substitute in it."""

    array: Array
    options: WriteOptions


class ContainerEditor(Protocol):
    """Holds the validated index of an existing or empty container, and writes an updated copy."""

    @property
    def names(self) -> Collection[str]: ...

    def write(self, stream: IO[bytes], arrays: Mapping[str, NewArray]) -> None:
        """Copy the container to `stream`, with `arrays` added or substituted."""


def copy_range(source: IO[bytes], start: int, end: int, stream: IO[bytes]) -> None:
    """Copy the bytes from `start` to `end` of `source` to `stream`, in blocks."""
    source.seek(start)
    while start < end:
        if not (block := source.read(min(end - start, _COPY_BLOCK_BYTES))):
            raise InputError("the existing file was truncated while it was being copied")
        stream.write(block)
        start += len(block)


def select_array(names: Sequence[str], name: str | None) -> tuple[str, tuple[str, ...]]:
    """Return `name` or the only one of `names`, and the entry for `Document.dropped_content`, or raise `InputError`."""
    if not names:
        raise InputError("it holds no arrays")
    if name is None and len(names) == 1:
        name = names[0]
    if name is None or name not in names:
        reason = "it holds several arrays" if name is None else f"it has no array {name!r}"
        listed_names = ", ".join(names[:_MAX_LISTED_NAMES]) + ", ..." * (len(names) > _MAX_LISTED_NAMES)
        raise InputError(f"{reason}; pick one of {listed_names} as FILE:NAME")
    return name, ("other arrays",) if len(names) > 1 else ()
