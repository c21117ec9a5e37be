"""Defines the record of an error in a user's kernel or program."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any


@dataclass(frozen=True)
class Fault:
    """An error or warning about a kernel. The attribute names are the JSON keys."""

    kind: str
    message: str
    kernel: str | None = None
    file: str | None = None
    line: int | None = None
    block: Sequence[int] | None = None
    thread: Sequence[int] | None = None
    hint: str | None = None
    source: str | None = None
    """The source text at `line`."""

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def __str__(self) -> str:
        location = f"{self.file}:{self.line}" if self.file and self.line else ""
        thread_prefix = f"block {tuple(self.block)}, thread {tuple(self.thread)} " if self.block and self.thread else ""
        heading = " at ".join(filter(None, (self.kernel, location)))
        lines = [f"{heading}{': ' * bool(heading)}{thread_prefix}{self.message}"]
        lines += [f"{self.line:>7} | {self.source}"] if self.source else []
        return "\n".join(lines + ([f"  hint: {self.hint}"] if self.hint else []))
