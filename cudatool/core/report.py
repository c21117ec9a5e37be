"""Defines the report of one job. The attribute names are the JSON keys."""

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from typing import Any, Literal

from cudatool.core.errors import KernelFault, format_error
from cudatool.core.faults import Fault
from cudatool.core.version import __version__

SCHEMA_VERSION = 1


def get_timestamp() -> str:
    """Return the current UTC time in ISO 8601 format."""
    return datetime.now(UTC).isoformat(timespec="milliseconds")


@dataclass
class ArrayInfo:
    """An input or output. `shape` and `dtype` are None if the job failed before they were known."""

    path: str | None = None
    shape: list[int] | None = None
    dtype: str | None = None


@dataclass
class StageTimings:
    """The duration of each stage of a job, in milliseconds."""

    startup: float = 0.0
    read: float = 0.0
    compile: float = 0.0
    upload: float = 0.0
    kernel: float = 0.0
    download: float = 0.0
    write: float = 0.0
    total: float = 0.0

    @contextmanager
    def time_stage(self, stage: str) -> Iterator[None]:
        """Add the time spent in the `with` block to `stage`."""
        start = time.perf_counter()
        try:
            yield
        finally:
            self.add(stage, (time.perf_counter() - start) * 1e3)

    def add(self, stage: str, ms: float) -> None:
        setattr(self, stage, getattr(self, stage) + ms)


@dataclass(kw_only=True)
class Report:
    """The settings, timings and outcome of one job."""

    schema: int = SCHEMA_VERSION
    version: str = __version__
    time: str = field(default_factory=get_timestamp)
    op: str
    status: Literal["done", "failed", "skipped"] = "done"
    error: str | None = None
    device: str | None = None
    device_name: str | None = None
    kernel: str | None = None
    route: str | None = None
    launches: int = 0
    block: list[int] | None = None
    grid: list[int] | None = None
    options: dict[str, Any] = field(default_factory=dict)
    inputs: list[ArrayInfo] = field(default_factory=list)
    output: ArrayInfo = field(default_factory=ArrayInfo)
    ms: StageTimings = field(default_factory=StageTimings)
    gb_per_s: float | None = None
    gflop_per_s: float | None = None
    verified: bool | None = None
    faults: list[Fault] = field(default_factory=list)

    @property
    def is_simulated(self) -> bool:
        """Whether the job ran on the simulator, so that `ms.kernel` does not measure a GPU."""
        return self.device == "sim"

    def mark_failed(self, error: BaseException) -> None:
        self.status, self.error = "failed", format_error(error)
        self.faults = error.faults if isinstance(error, KernelFault) else []

    def add_clipped(self, sample_count: int) -> None:
        """Add to `options.clipped`, which only a job that saturates has."""
        self.options["clipped"] = self.options.get("clipped", 0) + sample_count

    def to_dict(self) -> dict[str, Any]:
        record = asdict(self)
        record["ms"] = {stage: round(ms, 6) for stage, ms in record["ms"].items()}
        return record

    def to_json(self) -> str:
        return json.dumps(self.to_dict())
