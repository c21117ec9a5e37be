"""Runs the operation of a Python call, on host arrays or on the arrays of a device."""

import time
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import lru_cache
from typing import Any

from cudatool.api.dataframes import check_label_alignment
from cudatool.api.placement import convert_to_host_array, find_common_device, unwrap_result
from cudatool.api.provenance import Provenance, attach_provenance, find_provenance
from cudatool.api.result import Result
from cudatool.backends.array import DeviceArray
from cudatool.backends.protocol import Device
from cudatool.core.arrays import Array
from cudatool.core.report import Report
from cudatool.execution.array_interop import find_array_device, import_device_array
from cudatool.execution.classification import classify_job, derive_metadata, get_pixel_dtype
from cudatool.execution.device_selection import parse_device
from cudatool.execution.hyperstack import compute_volumes, find_volume_layout
from cudatool.execution.runner import Runner, are_scalars
from cudatool.execution.settings import Settings
from cudatool.io.document import Document
from cudatool.io.images.format_conversion import is_stack
from cudatool.io.text.alignment import align_tables, derive_result_labels
from cudatool.ops.inputs import create_scalar_operand
from cudatool.ops.operation import Operation
from cudatool.ops.pixels import JobTraits
from cudatool.ops.problem import Problem

_parse_cached_settings = lru_cache(256, typed=True)(Settings.parse_options)


def run_operation(
    operation: Operation, values: Sequence[Any], options: dict[str, Any], run_options: Any, image: bool | None = None
) -> Result:
    """Run `operation` on `values`. `options` are the operation's own, and `run_options` those of `Settings`."""
    start_time, report = time.perf_counter(), Report(op=operation.name)
    values = [unwrap_result(value) for value in values]
    devices = [find_array_device(value) for value in values]
    device = find_common_device(devices, run_options.get("device"))
    for index in operation.compile_time_inputs:
        values[index], devices[index] = convert_to_host_array(values[index]), None
    run_options = {**run_options, "device": device.kind if device else parse_device(run_options.get("device"))}
    parse_settings = _parse_cached_settings if are_scalars(run_options) else Settings.parse_options
    runner = Runner(operation, options, parse_settings(operation, **run_options))
    settings = runner.load_user_kernel(device)
    with device.activate() if device else nullcontext():
        provenances = [find_provenance(value, image) for value in values]
        documents = list(map(_create_document, values, devices, provenances))
        if operation.accepts_scalar and type(values[1]) in (int, float, complex) and documents[0].array.shape:
            dtype = documents[0].array.dtype if settings.dtype is None else settings.dtype
            documents[1] = Document(create_scalar_operand(values[1], dtype), "npy")
        if axis_pairs := operation.get_paired_axes(options):
            check_label_alignment(values[0], values[1], axis_pairs)
            if all(provenances):
                documents[1] = align_tables(documents[0], documents[1], axis_pairs)
        arrays = [document.array for document in documents]
        traits = classify_job(operation, options, settings, documents, image)
        problem = runner.create_problem(arrays, report, traits)
        array: Array | DeviceArray
        if device:
            array = runner.compute_on_device(device, problem, arrays, report)
        else:
            layout = find_volume_layout(problem, documents[0].metadata)
            array = compute_volumes(runner.compute_result, problem, arrays, layout, report)
            if any(provenances) or image:
                array = attach_provenance(_describe_result(array, runner, problem, traits, documents, provenances))
    report.ms.total = (time.perf_counter() - start_time) * 1e3
    return Result(array, report)


def _create_document(value: Any, device: Device | None, provenance: Provenance | None) -> Document:
    if provenance:
        return provenance.document
    array: Any = import_device_array(value, device) if device else convert_to_host_array(value)
    return Document(array, "npy")


def _describe_result(
    array: Array,
    runner: Runner,
    problem: Problem,
    traits: JobTraits,
    documents: Sequence[Document],
    provenances: Sequence[Provenance | None],
) -> Provenance:
    """Return the provenance that lets the next call, or `write`, treat `array` as a command would."""
    sources = {path: source for provenance in filter(None, provenances) for path, source in provenance.sources.items()}
    first, first_provenance = documents[0], provenances[0]
    if not (traits.is_image and problem.produces_pixels and array.ndim > 1):
        labels = derive_result_labels([document.labels for document in documents], problem.label_sources, array.shape)
        return Provenance(
            Document(array, "npy", labels=labels, stores_shape=first.stores_shape), array.dtype, True, sources
        )
    metadata = derive_metadata(runner.operation, runner.settings, problem, traits, documents)
    pixel_dtype = runner.settings.dtype
    if pixel_dtype is None:
        pixel_dtype = get_pixel_dtype(runner.operation, documents, None)
        if first_provenance and pixel_dtype == first.array.dtype:  # the input may be a widened result itself
            pixel_dtype = first_provenance.pixel_dtype
            metadata = replace(metadata, white_level=first.metadata.white_level)
    document = Document(array, "png", replace(metadata, is_stack=is_stack(array, metadata)))
    is_within_pixel_range = problem.preserves_range and (not first_provenance or first_provenance.is_within_pixel_range)
    return Provenance(document, pixel_dtype, is_within_pixel_range, sources)
