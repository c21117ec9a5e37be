"""Runs the `launch` command: parses its arguments, runs the job, and prints, compares and saves the arrays."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from cudatool.cli.console import print_diagnostics
from cudatool.cli.diff import compare_arrays
from cudatool.cli.recorder import ReportRecorder
from cudatool.core.arrays import Array, ArraySpec
from cudatool.core.errors import KernelFault, MismatchError, UsageError
from cudatool.core.faults import Fault
from cudatool.core.report import ArrayInfo, Report
from cudatool.execution.launch.job import LaunchJob, LaunchOutputs
from cudatool.execution.launch.request import LaunchRequest
from cudatool.execution.settings import check_tolerances
from cudatool.io.atomic import check_distinct_files, open_output
from cudatool.io.document import Document
from cudatool.io.formats import STDIO, resolve_output_format
from cudatool.io.metadata import Metadata
from cudatool.io.options import build_read_options, build_write_options
from cudatool.io.overwrite import find_replaced_sources, prepare_overwrite
from cudatool.io.reader import read_file
from cudatool.io.text.writer import print_array
from cudatool.io.writer import Output, check_output, write_outputs

_REQUEST_PARAM_NAMES = ("includes", "defines", "device", "block", "grid", "size", "shared", "repeat", "seed")


def run_launch(params: Mapping[str, Any]) -> None:
    """Run `launch` with the click parameters `params`. Raise `MismatchError` if an `--expect` comparison fails."""
    with print_diagnostics(params["quiet"]):
        request = LaunchRequest.parse(params["source"], **{name: params[name] for name in _REQUEST_PARAM_NAMES})
        assignments = _parse_assignments(params["values"], "an argument must be NAME=VALUE")
        for name, count in Counter(name for name, _ in assignments).items():
            if count > 1:
                raise UsageError(f"{name} is given twice; pass one value per parameter")
        arguments, handler = dict(assignments), _ResultHandler(params)
        inputs = [*arguments.values(), *(path for _, path in handler.expectations)]
        if inputs.count(STDIO) > 1:
            raise UsageError("only one input can be - (stdin)")
        recorder = ReportRecorder({**params, "source": str(request.path)}, inputs, handler.output_paths)
        with recorder.track_job(report := Report(op="launch")):
            job = LaunchJob(request, arguments, handler.array_names, report)
            with report.ms.time_stage("read"):  # Unusable files are reported before the launch.
                handler.check_output_paths()
                expected = [read_file(path, build_read_options(params)) for _, path in handler.expectations]
            handler.process_results(job.run(build_read_options(params)), expected, report)


def _parse_assignments(tokens: Sequence[str], syntax_message: str) -> list[tuple[str, str]]:
    """Split each NAME=VALUE token. A malformed token raises `UsageError` with `syntax_message`."""
    assignments = []
    for token in tokens:
        name, separator, value = token.partition("=")
        if not (name and separator):
            raise UsageError(f"{syntax_message}, not {token!r}")
        assignments.append((name, value))
    return assignments


def _select_metadata(replaced_sources: Sequence[Document], spec: ArraySpec) -> Metadata:
    """Return the metadata of the replaced image that has the shape and type `spec`, if there is one."""
    for source in replaced_sources:
        if ArraySpec.from_array(source.array) == spec:
            return replace(source.metadata, white_level=None)  # The kernel may have exceeded the white level.
    return Metadata()


class _ResultHandler:
    """Implements `--save`, `--print` and `--expect`."""

    def __init__(self, params: Mapping[str, Any]) -> None:
        self._params, self._printed_names = params, params["prints"]
        saves = _parse_assignments(params["save"], "--save takes NAME=FILE")
        self.expectations = _parse_assignments(params["expect"], "--expect takes NAME=FILE")
        formats = [resolve_output_format(path, params["format"]) for _, path in saves]
        self._saves = [
            (name, path, format, build_write_options(params, format))
            for (name, path), format in zip(saves, formats, strict=True)
        ]
        self.array_names = list(dict.fromkeys([*dict(saves), *self._printed_names, *dict(self.expectations)]))
        self.output_paths = [path for _, path in saves] + [STDIO] * bool(self._printed_names)
        check_tolerances(params["atol"], params["rtol"])
        if not self.expectations and (params["atol"] is not None or params["rtol"] is not None):
            raise UsageError("--atol and --rtol require --expect")
        if sum(path in (STDIO, "/dev/stdout") for path in self.output_paths) + params["as_json"] > 1:
            raise UsageError("only one of --json, --print and --save can go to stdout; pass a file, or use --timings")
        check_distinct_files({f"--save {name}={path}": path for name, path in saves}, ())

    def check_output_paths(self) -> None:
        for _, path, format, options in self._saves:
            check_output(path, format, options)

    def process_results(self, outputs: LaunchOutputs, expected: Sequence[Document], report: Report) -> None:
        """Print, compare and then save the arrays. `expected` has a document for each of `expectations`."""
        arrays = {name: np.asarray(array) for name, array in outputs.arrays.items()}
        expected_names = dict(self.expectations)
        if messages := [message for name, message in outputs.unwritten_messages.items() if name not in expected_names]:
            hint = "check that the grid covers the array; to allow unwritten elements, use zeros: instead of empty:"
            file = report.options["source"]
            raise KernelFault(*(Fault("uninitialized", text, report.kernel, file, hint=hint) for text in messages))
        for name, path, *_ in self._saves[:1]:
            report.output = ArrayInfo(path, [*arrays[name].shape], arrays[name].dtype.name)
        with report.ms.time_stage("write"):
            self._print_arrays(arrays)
        if self.expectations:
            mismatches = [*outputs.unwritten_messages.values()] or list(self._iter_mismatches(arrays, expected))
            report.verified = not mismatches
            if mismatches:
                raise MismatchError("\n".join(mismatches))
        with report.ms.time_stage("write"):
            expected_sources = {path: document for (_, path), document in zip(self.expectations, expected, strict=True)}
            self._save_arrays(arrays, outputs.sources | expected_sources)

    def _save_arrays(self, arrays: Mapping[str, Array], sources: Mapping[str, Document]) -> None:
        outputs = []
        for name, path, format, options in self._saves:
            spec = ArraySpec.from_array(arrays[name])
            metadata = _select_metadata(find_replaced_sources(path, format, sources), spec)
            options = prepare_overwrite(path, format, sources, spec, metadata, options, self._params["force"])
            outputs.append(Output(path, format, arrays[name], metadata, options))
        write_outputs(outputs)

    def _print_arrays(self, arrays: Mapping[str, Array]) -> None:
        for name in self._printed_names:
            with open_output(STDIO) as stream:
                stream.write(f"# {name}\n".encode() * (len(self._printed_names) > 1))
                print_array(stream, arrays[name])

    def _iter_mismatches(self, arrays: Mapping[str, Array], documents: Sequence[Document]) -> Iterator[str]:
        for (name, path), document in zip(self.expectations, documents, strict=True):
            actual, expected = arrays[name], document.array
            # A kernel sees every array as flat, so a vector matches any shape of the same size.
            if actual.size == expected.size and min(actual.squeeze().ndim, expected.squeeze().ndim) < 2:
                actual = actual.reshape(expected.shape)
            comparison = compare_arrays(actual, expected, atol=self._params["atol"], rtol=self._params["rtol"])
            if not comparison["equal"]:
                yield f"{name} does not match {path}: {comparison['message']}"
