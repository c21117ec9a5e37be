"""Writes the `--timings` log, to which many processes may append concurrently."""

import csv
import fcntl
import io
import json
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path

from cudatool.core.errors import OutputError, UsageError
from cudatool.core.geometry import format_shape
from cudatool.core.report import ArrayInfo, Report, StageTimings

_REPORT_COLUMNS = ("schema", "version", "time", "op", "status", "error", "device", "device_name", "kernel", "route")
_ARRAY_ROLES = ("input", "input2", "output")
COLUMNS = (
    *_REPORT_COLUMNS,
    *("launches", "block", "grid", "options"),
    *(f"{array}_{part}" for array in _ARRAY_ROLES for part in ("path", "shape", "dtype")),
    *(f"ms_{stage.name}" for stage in fields(StageTimings)),
    *("gb_per_s", "gflop_per_s", "verified", "faults"),
)
_COLUMNS_BY_HEADER = {",".join(columns): columns for columns in (COLUMNS, COLUMNS[: COLUMNS.index("faults")])}
"""A log that an earlier release wrote without the `faults` column keeps its columns."""


class TimingsLog:
    """Appends reports to a CSV or JSON Lines file under a file lock."""

    def __init__(self, path: str) -> None:
        """Raise `UsageError` or `OutputError` before the job runs if `path` cannot be used as a log."""
        self.path, suffix = Path(path), Path(path).suffix.lower()
        if suffix not in (".csv", ".jsonl"):
            raise UsageError(f"--timings {path}: the name must end in .csv or .jsonl")
        self._is_csv = suffix == ".csv"
        self._columns: tuple[str, ...] = COLUMNS
        with self._open_locked():
            pass

    def append(self, report: Report) -> None:
        """Append one complete record, or raise `OutputError` and leave the log unchanged."""
        with self._open_locked() as descriptor:
            line = format_csv_line(_build_row(report, self._columns)) if self._is_csv else report.to_json() + "\n"
            size = os.fstat(descriptor).st_size
            if size == 0 and self._is_csv:
                line = format_csv_line(COLUMNS) + line
            elif size and os.pread(descriptor, 1, size - 1) != b"\n":
                line = "\n" + line
            remaining = line.encode(errors="backslashreplace")
            try:
                while remaining:
                    remaining = remaining[os.write(descriptor, remaining) :]
            except OSError:
                os.ftruncate(descriptor, size)  # a partial record would corrupt the log
                raise

    @contextmanager
    def _open_locked(self) -> Iterator[int]:
        try:
            with self.path.open("a+b", buffering=0) as stream:
                fcntl.flock(stream, fcntl.LOCK_EX)
                self._check_existing_format(os.pread(stream.fileno(), 4096, 0).decode("utf-8-sig", "replace"))
                yield stream.fileno()
        except OSError as error:
            raise OutputError(f"{self.path}: cannot write timings: {error.strerror}") from None

    def _check_existing_format(self, head: str) -> None:
        if self._is_csv:
            if not (columns := _COLUMNS_BY_HEADER.get(head.splitlines()[0].replace('"', "")) if head else COLUMNS):
                raise OutputError(f"{self.path} has other columns than a timings log; give --timings a new file")
            self._columns = columns
        elif head.strip()[:1] not in ("{", ""):
            raise OutputError(f"{self.path} is not a JSON Lines log; give --timings a new file")


def format_csv_line(cells: Iterable[object]) -> str:
    """Return `cells` as one CSV line, with text that resembles a spreadsheet formula escaped."""
    line = io.StringIO()
    csv.writer(line).writerow(map(_format_cell, cells))  # the default line terminator makes it quote both CR and LF
    return line.getvalue().removesuffix("\r\n") + "\n"


def _format_cell(value: object) -> object:
    if isinstance(value, bool | dict):
        return json.dumps(value)
    if isinstance(value, list):
        return format_shape(value)
    if isinstance(value, str) and value != "-" and value.startswith(("=", "+", "-", "@", "\t", "\r", "'")):
        return "'" + value
    return value


def _build_row(report: Report, columns: tuple[str, ...]) -> list[object]:
    record = report.to_dict()
    inputs = (*report.inputs, ArrayInfo(), ArrayInfo())[:2]
    for name, info in zip(_ARRAY_ROLES, (*inputs, report.output), strict=True):
        record |= {f"{name}_{part}": value for part, value in vars(info).items()}
    record |= {f"ms_{stage}": ms for stage, ms in record["ms"].items()}
    record["faults"] = json.dumps(record["faults"]) if report.faults else None
    return [record[column] for column in columns]
