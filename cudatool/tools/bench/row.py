"""Defines a row of benchmark results. Its attribute names are the JSON keys and CSV columns."""

from dataclasses import dataclass, field
from typing import Any, Literal

from cudatool.core.report import get_timestamp
from cudatool.core.version import __version__
from cudatool.ops.catalog import OPERATIONS

SCHEMA_VERSION = 1


@dataclass(kw_only=True)
class Row:
    """The result of one kernel configuration or baseline library on one case."""

    schema: int = SCHEMA_VERSION
    version: str = __version__
    time: str = field(default_factory=get_timestamp)
    device_name: str
    versions: dict[str, str]
    op: str
    input: str
    dtype: str
    options: dict[str, Any]

    kernel: str
    kind: Literal["kernel", "source", "peer"] = "kernel"
    default: bool = False
    route: str | None = None
    block: list[int] | None = None
    grid: list[int] | None = None
    status: Literal["done", "refused", "wrong"] = "done"
    reason: str | None = None
    verified: bool | None = None

    median_ms: float | None = None
    min_ms: float | None = None
    spread: float | None = None
    noisy: bool | None = None
    gb_per_s: float | None = None
    tflop_per_s: float | None = None
    ceiling: str | None = None
    ceiling_rate: float | None = None
    percent_of_ceiling: float | None = None
    speedup: float | None = None

    registers: int | None = None
    shared_bytes: int | None = None
    occupancy: float | None = None
    limited_by: str | None = None

    @property
    def rate(self) -> float | None:
        return self.tflop_per_s or self.gb_per_s

    @property
    def unit(self) -> str:
        return "TFLOP/s" if OPERATIONS[self.op].is_compute_bound and self.gb_per_s is None else "GB/s"

    @property
    def case(self) -> str:
        options = "".join(f", {name} {value}" for name, value in self.options.items())
        return f"{self.op} {self.input} {self.dtype}{options}"
