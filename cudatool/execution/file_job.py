"""Runs one job from its input files, or from generated input, to its output."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from cudatool.core import diagnostics
from cudatool.core.arrays import Array, ArraySpec, DType
from cudatool.core.errors import InputError
from cudatool.core.geometry import Shape
from cudatool.core.report import ArrayInfo, Report
from cudatool.execution.classification import classify_inputs, classify_job, derive_metadata
from cudatool.execution.hyperstack import VolumeLayout, compute_volumes, find_volume_layout
from cudatool.execution.runner import Runner
from cudatool.execution.undeclared_alpha import resolve_undeclared_alpha
from cudatool.io.atomic import is_written_as_new_file, open_output
from cudatool.io.document import Document, JpegDecoder, ReadOptions, WriteOptions
from cudatool.io.formats import STDIO
from cudatool.io.metadata import Metadata
from cudatool.io.overwrite import prepare_overwrite
from cudatool.io.reader import read_file
from cudatool.io.text.alignment import align_tables, derive_result_labels
from cudatool.io.text.writer import print_array
from cudatool.io.writer import check_output, open_npy_region_writer, write_file, write_jpeg
from cudatool.ops.generate import generate_inputs
from cudatool.ops.inputs import create_scalar_operand, parse_number
from cudatool.ops.operation import Operation
from cudatool.ops.problem import Problem

if TYPE_CHECKING:
    from cudatool.execution.gpu_codec import GpuCodec, ImagePipeline


class PreparedJob(NamedTuple):
    """The inputs of a job, and everything about its output that is known before the computation."""

    arrays: list[Array]
    """If a `JpegDecoder` took the first input, the first element is whatever that returned."""
    problem: Problem
    volume_layout: VolumeLayout | None
    format: str
    metadata: Metadata
    write_options: WriteOptions
    may_have_undeclared_alpha: bool


@dataclass(frozen=True)
class FileJob:
    """The files and I/O options of one job. A `Runner` holds the operation and the device."""

    inputs: tuple[str, ...] = ()
    """If there are none, `size` and `seed` generate them."""
    output: str | None = None
    format: str | None = None
    """None stands for the first input's format."""
    size: Shape | None = None
    seed: int = 0
    should_print: bool = False
    force: bool = False
    image: bool | None = None
    """Whether the inputs are images. With None, their formats decide."""
    read_options: ReadOptions = ReadOptions()
    write_options: WriteOptions = WriteOptions()
    shared_input: Document | None = None
    """The second input, if a batch has read it once for all jobs."""
    codec: "GpuCodec | None" = None

    def create_report(self, operation: str) -> Report:
        """Return a report that holds only the operation's name and the paths."""
        return Report(op=operation, inputs=[ArrayInfo(path) for path in self.inputs], output=ArrayInfo(self.output))

    def run(self, runner: Runner, report: Report) -> None:
        """Read the inputs, compute the result and write it, and fill in `report` along the way."""
        pipeline = self.codec.create_pipeline(report) if self.codec else None
        prepared = self.prepare_inputs(runner, report, pipeline.decode_jpeg if pipeline else None)
        problem, arrays = prepared.problem, prepared.arrays
        needs_full_result = problem.preserves_alpha or prepared.volume_layout or runner.settings.verify
        if prepared.format == "npy" and not needs_full_result and self._can_stream(arrays):
            path, options = self.output or "", prepared.write_options
            open_store = partial(open_npy_region_writer, path, problem.result, problem.output.shape, options)
            runner.stream_result(problem, arrays, report, open_store)
            return
        compute = pipeline.compute_pixels if pipeline else runner.compute_result
        result = compute_volumes(compute, problem, arrays, prepared.volume_layout, report)
        self.write_result(prepared, result, report, pipeline)

    def prepare_inputs(self, runner: Runner, report: Report, decoder: JpegDecoder | None) -> PreparedJob:
        """Read or generate the inputs, and create the problem. Raises `OutputError` if an input would lose content."""
        if self.output:
            check_output(self.output, self.format, self.write_options)
        with report.ms.time_stage("startup"):
            runner.load_user_kernel()
        operation, settings = runner.operation, runner.settings
        with report.ms.time_stage("read"):
            if self.inputs:
                documents = self.read_inputs(
                    operation, settings.dtype, None if self.read_options.frame == "all" else decoder
                )
            else:
                documents = self._generate_inputs(runner, report)
        format = self.format or documents[0].format
        dtypes = [str(document.array.dtype) for document in documents if document.is_image]
        if len(set(dtypes)) > 1 and settings.dtype is None:
            diagnostics.warn(f"the images are {' and '.join(dtypes)}; their values are used as they are, not scaled")
        if axis_pairs := operation.get_paired_axes(runner.options):
            documents[1] = align_tables(documents[0], documents[1], axis_pairs)
        arrays = [document.array for document in documents]
        if self.inputs:
            rescale = self.write_options.rescale
            traits = classify_job(operation, runner.options, settings, documents, self.image, format, rescale)
        else:  # random input exercises the kernel in the type that was requested
            traits = classify_inputs(documents, self.image)
        problem = runner.create_problem(arrays, report, traits)
        metadata = derive_metadata(operation, settings, problem, traits, documents)
        write_options = self._get_write_options(documents, problem, format, metadata)
        volume_layout = find_volume_layout(problem, documents[0].metadata)
        is_undeclared = self.image is None and not documents[0].is_image
        return PreparedJob(arrays, problem, volume_layout, format, metadata, write_options, is_undeclared)

    def _get_write_options(
        self, documents: Sequence[Document], problem: Problem, format: str, metadata: Metadata
    ) -> WriteOptions:
        options = self.write_options
        if self.read_options.labels:
            labels = derive_result_labels(
                [document.labels for document in documents], problem.label_sources, problem.result.shape
            )
            if not labels.rows and not labels.columns:
                diagnostics.warn("--labels found no header or row labels that the result keeps")
            options = replace(options, table_labels=labels)
        if not self.output:
            return options
        sources = dict(zip(self.inputs, documents, strict=False))
        return prepare_overwrite(self.output, format, sources, problem.result, metadata, options, self.force)

    def read_inputs(
        self, operation: Operation, dtype: DType | None, decoder: JpegDecoder | None = None
    ) -> list[Document]:
        """Read the inputs. A number is typed to suit `dtype`, or the first input if that is None."""
        first_path, *other_paths = self.inputs
        documents = [read_file(first_path, replace(self.read_options, use_mmap=True, jpeg_decoder=decoder))]
        for path in other_paths:
            if (number := parse_scalar_operand(operation, path)) is None:
                documents.append(self.shared_input or self.read_second_input(operation, path))
            else:
                array_dtype = documents[0].array.dtype if dtype is None else dtype
                documents.append(Document(create_scalar_operand(number, array_dtype), "npy"))
        return documents

    def read_second_input(self, operation: Operation, path: str) -> Document:
        """Read `path`. A stack of one frame becomes an image, so that it applies to every frame of the first input."""
        if operation.accepts_scalar and re.fullmatch(r"[-+ ]*\d+[,/]\d+", path) and not os.path.lexists(path):
            raise InputError(f"{path.strip()}: No such file or directory; a number is written like 0.5 or 1e-3")
        may_label_result = any(index == 1 for axis in operation.problem_class.label_sources for index, _ in axis)
        document = read_file(
            path, replace(self.read_options, use_mmap=True, labels=self.read_options.labels and may_label_result)
        )
        if document.metadata.is_stack and len(document.array) == 1:
            return replace(document, array=document.array[0], metadata=replace(document.metadata, is_stack=False))
        return document

    def _can_stream(self, arrays: Sequence[Array]) -> bool:
        if not isinstance(arrays[0], np.ndarray):
            return False
        has_fields = arrays[0].dtype.names  # their names may need a later version of the .npy header
        return bool(self.output and is_written_as_new_file(self.output) and not self.should_print and not has_fields)

    def _generate_inputs(self, runner: Runner, report: Report) -> list[Document]:
        operation, settings, user_kernel = runner.operation, runner.settings, runner.settings.user_kernel
        size = user_kernel.resolve_size(self.size, operation.default_size) if user_kernel else self.size
        kernel_options = user_kernel.hard_coded_options if user_kernel else {}
        arrays = generate_inputs(operation, size, settings.dtype, self.seed, **{**kernel_options, **runner.options})
        report.options["seed"] = self.seed
        specs = " and ".join(str(ArraySpec.from_array(array)) for array in arrays)
        diagnostics.emit_note(f"no files given, so the input is random: {specs}, seed {self.seed}")
        return [Document(array, "npy") for array in arrays]

    def write_result(
        self, prepared: PreparedJob, result: Array, report: Report, pipeline: "ImagePipeline | None" = None
    ) -> None:
        """Write `result` to the output, and print it if requested. With `pipeline`, it may be on the device."""
        format, metadata, options = prepared.format, prepared.metadata, prepared.write_options
        if prepared.may_have_undeclared_alpha and self.output:
            metadata = resolve_undeclared_alpha(result, format, metadata, options.rescale)
        with report.ms.time_stage("write"):
            can_encode = self.output and format == "jpeg"
            encoded = pipeline.encode_jpeg(result, metadata, options) if pipeline and can_encode else None
            if self.output and encoded is None:
                write_file(self.output, format, np.asarray(result), metadata, options)
        if encoded is not None:
            self.write_encoded(prepared, encoded, report)
        if self.should_print and self.output != STDIO:
            with report.ms.time_stage("write"), open_output(STDIO) as stream:
                print_array(stream, np.asarray(result), options.table_labels)

    def write_encoded(self, prepared: PreparedJob, encoded: Array, report: Report) -> None:
        """Add the metadata to the JPEG bytes `encoded`, and write them to the output."""
        channel_count = (*prepared.problem.result.shape, 1)[2]
        with report.ms.time_stage("write"):
            write_jpeg(self.output or "", encoded.data, channel_count, prepared.metadata, prepared.write_options)


def parse_scalar_operand(operation: Operation, argument: str) -> complex | None:
    """Return `argument` as a number, or None if it is not one, a file has that name, or `operation` takes none."""
    return parse_number(argument) if operation.accepts_scalar and not os.path.lexists(argument) else None
