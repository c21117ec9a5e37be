"""Runs one operation on its inputs, on the selected device, and fills in the report."""

import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import replace
from functools import cache, lru_cache
from typing import Any

import numpy as np

from cudatool.backends.array import Arena, DeviceArray
from cudatool.backends.protocol import Device
from cudatool.core import diagnostics
from cudatool.core.arrays import Array, ArraySpec, DType, cast_contiguous, validate_conversion
from cudatool.core.errors import DeviceUnavailableError, MismatchError, UnwrittenOutputError
from cudatool.core.report import ArrayInfo, Report
from cudatool.execution.cpu_executor import run_on_cpu
from cudatool.execution.device_executor import run_on_device
from cudatool.execution.device_resident import prepare_device_input, run_on_device_arrays
from cudatool.execution.device_selection import DeviceSelector
from cudatool.execution.kernel_launch import select_kernel
from cudatool.execution.progress import Progress
from cudatool.execution.settings import Settings
from cudatool.execution.transfer import upload_array
from cudatool.execution.verification import verify_result
from cudatool.io.resource_limits import check_result_fits
from cudatool.ops.inputs import get_input_specs
from cudatool.ops.kernel import DEFAULT_TILE
from cudatool.ops.operation import Operation
from cudatool.ops.pixels import JobTraits
from cudatool.ops.problem import Problem
from cudatool.ops.sample_format import SampleFormat
from cudatool.ops.stores import ArrayStore, SampleConverter, Store

_SCALAR_TYPES = {str, int, float, bool, type(None)}


class Runner:
    """Holds what stays the same from one job to the next: the operation, its options and the device.

    Each method fills in `report` as it proceeds, so that the report of a failed job has its completed stages.
    """

    def __init__(self, operation: Operation, options: Mapping[str, Any], settings: Settings) -> None:
        self.operation, self.options, self.settings = operation, options, settings
        self.is_stopped = False
        """Setting it interrupts the jobs of other threads, which SIGINT does not reach."""
        has_launch_options = bool(settings.kernel or settings.block or settings.max_memory)
        self._selector = DeviceSelector(settings.device, bool(settings.source), has_launch_options)
        self._source_lock = threading.Lock()

    @property
    def device(self) -> Device | None:
        return self._selector.device

    def load_user_kernel(self, device: Device | None = None) -> Settings:
        """Load the `--source` kernel, once for all jobs, and return the settings with that kernel and its type."""
        if (request := self.settings.source) and not self.settings.user_kernel:
            from cudatool.frontend.binding.loader import load_user_kernel

            with self._source_lock:
                if not (settings := self.settings).user_kernel:
                    user_kernel = load_user_kernel(
                        self.operation, request, settings.kernel, device or self._selector.device
                    )
                    self.settings = replace(
                        settings,
                        user_kernel=user_kernel,
                        kernel=user_kernel.replaced_variant,
                        dtype=user_kernel.resolve_dtype(settings.dtype),
                    )
                    user_kernel.report_binding(settings.block)
        return self.settings

    def create_problem(self, inputs: Sequence[Array | DeviceArray], report: Report, traits: JobTraits) -> Problem:
        """Return the problem for the inputs' shapes and types. Raises `InputError` if the operation rejects them."""
        settings = self.load_user_kernel()
        specs = get_input_specs(self.operation, inputs, None if traits.dtype_applies_to_result else settings.dtype)
        report.inputs = report.inputs or [ArrayInfo() for _ in inputs]
        for info, spec in zip(report.inputs, specs, strict=True):
            _record_spec(info, spec)
        if settings.user_kernel:
            problem = settings.user_kernel.create_problem(specs, traits, self.options)
        else:
            create = _create_cached_problem if are_scalars(self.options) else _create_cached_problem.__wrapped__
            problem = create(self.operation, specs, traits, **self.options)
        if problem.warning:
            diagnostics.warn(problem.warning)
        report.options = {**problem.options, "repeat": settings.repeat or 1, **report.options}
        if user_kernel := settings.user_kernel:
            report.options |= {"source": str(user_kernel.request.path)} | (
                {"binding": dict(user_kernel.binding)} if user_kernel.binding else {}
            )
        if settings.max_memory:
            report.options["max_memory"] = settings.max_memory
        return problem

    def compute_result(self, problem: Problem, inputs: Sequence[Array], report: Report) -> Array:
        """Return the result for host arrays. Raises `MismatchError` if verification fails."""
        inputs = check_convertible_inputs(self._get_input_dtype(problem), inputs, [info.path for info in report.inputs])
        sample_format = None if self.settings.verify else problem.sample_format  # verification needs the true values
        collected = ArraySpec(problem.output.shape, sample_format.dtype) if sample_format else problem.output
        check_result_fits(collected)
        views, output = problem.get_operand_views(inputs), ArrayStore(collected)
        try:
            self._run_and_convert(problem, views, output, sample_format, report)
        except UnwrittenOutputError as error:
            raise self._record_mismatch(error, report) from None
        if report.is_simulated and _was_sampled():
            report.options["sampled"] = True
            diagnostics.emit_note(
                "only a sample of the blocks ran, so the result is not verified; --verify runs them all"
            )
        elif self.settings.verify:
            self._verify_output(problem, views, output.array, report)
        _record_spec(report.output, result := problem.result)
        array = output.array if sample_format else _convert_samples(problem, output.array, report)
        if not problem.preserves_alpha:
            return array.reshape(result.shape)
        alpha = _convert_samples(problem, cast_contiguous(inputs[0][..., -1:], problem.output.dtype), report)
        return np.concatenate([array, alpha], axis=-1)

    def stream_result(
        self,
        problem: Problem,
        inputs: Sequence[Array],
        report: Report,
        open_store: Callable[[], AbstractContextManager[Store]],
    ) -> None:
        """Pass the result to the store a region at a time. It is not verified, and does not get an image's alpha."""
        inputs = check_convertible_inputs(self._get_input_dtype(problem), inputs, [info.path for info in report.inputs])
        with ExitStack() as output:
            with report.ms.time_stage("write"):
                store = output.enter_context(open_store())
            self._run_and_convert(problem, problem.get_operand_views(inputs), store, problem.sample_format, report)
            with report.ms.time_stage("write"):
                output.close()
        _record_spec(report.output, problem.result)

    def compute_on_device(
        self, device: Device, problem: Problem, inputs: Sequence[Array | DeviceArray], report: Report
    ) -> DeviceArray:
        """Return the result as an array on `device`, which must be activated. The job is never split into chunks."""
        settings = self.settings
        self._record_kernel(device, problem, report)
        with Arena(device, settings.max_memory) as arena:
            arrays = [
                prepare_device_input(arena, array, name, self._get_input_dtype(problem), report.ms)
                for array, name in zip(inputs, "AB", strict=False)
            ]
            try:
                result = run_on_device_arrays(arena, problem, arrays, settings, report)
            except UnwrittenOutputError as error:
                raise self._record_mismatch(error, report) from None
            if settings.verify:
                output = (result.get()[..., :-1] if problem.preserves_alpha else result.get()).reshape(
                    problem.output.shape
                )
                self._verify_output(
                    problem, problem.get_operand_views([array.get() for array in arrays]), output, report
                )
            if problem.counts_clipping_on_host:
                report.add_clipped(problem.count_clipped_on_host(arrays[0].get()))
            if problem.sample_format:
                samples = _convert_samples(problem, result.get(), report)
                result = arena.detach_array(
                    upload_array(arena.allocate_array("the result", problem.result), samples, report.ms)
                )
                device.synchronize()
        _record_spec(report.output, result.spec)
        record_rates(problem, report)
        return result

    def _get_input_dtype(self, problem: Problem) -> DType | None:
        return None if problem.dtype_applies_to_result else self.settings.dtype

    def _run_and_convert(
        self, problem: Problem, views: Sequence[Array], store: Store, sample_format: SampleFormat | None, report: Report
    ) -> None:
        report.options.pop("clipped", None)
        converter = sample_format and SampleConverter(store, sample_format)
        self._run_problem(problem, views, converter or store, report)
        if converter and sample_format and sample_format.saturates:
            report.add_clipped(converter.clipped_count)
        if problem.counts_clipping_on_host:
            report.add_clipped(problem.count_clipped_on_host(views[0]))

    def _verify_output(self, problem: Problem, views: Sequence[Array], output: Array, report: Report) -> None:
        expectations = problem.iter_expectations(*problem.load_operands(views))
        try:
            verify_result(problem, output, expectations, self.settings.atol, self.settings.rtol)
        except MismatchError as error:
            raise self._record_mismatch(error, report) from None
        report.verified = True

    def _record_mismatch(self, error: Exception, report: Report) -> Exception:
        if not self.settings.verify:
            return error
        report.verified = False
        return MismatchError(str(error))

    def _record_kernel(self, device: Device | None, problem: Problem, report: Report) -> None:
        report.device, report.device_name = (device.kind, device.name) if device else ("cpu", "NumPy")
        if not problem.kernels:
            return
        kernel = select_kernel(device, problem, self.settings.kernel, self.settings.block)
        if kernel.name == "tiled" and self.operation.has_tiles:
            report.options["tile"] = (self.settings.block or DEFAULT_TILE).x
        report.kernel = (self.settings.user_kernel or kernel).name if device else None

    def _run_problem(self, problem: Problem, views: Sequence[Array], store: Store, report: Report) -> None:
        with report.ms.time_stage("startup"):
            device = self._selector.device
        settings, progress = self.settings, Progress(problem.name, lambda: self.is_stopped)
        self._record_kernel(device, problem, report)
        if not device:
            report.route = report.block = report.grid = None
            report.ms.kernel = run_on_cpu(problem, views, store, settings.repeat or 0, report, progress)
        elif problem.is_identity or problem.output.nbytes == 0:
            diagnostics.emit_note("there is nothing to compute, so no kernel ran")
            run_on_cpu(problem, views, store, 0, report, progress)
        else:
            try:
                run_on_device(device, problem, views, store, settings, report, progress)
            except DeviceUnavailableError as error:
                self._selector.fall_back(device, error)
                self._run_problem(problem, views, store, report)
        record_rates(problem, report)


def are_scalars(options: Mapping[str, Any]) -> bool:
    """Return whether all values are scalars, so that `options` can be the key of a cache."""
    return _SCALAR_TYPES.issuperset(map(type, options.values()))


@lru_cache(256, typed=True)
def _create_cached_problem(
    operation: Operation, specs: tuple[ArraySpec, ...], traits: JobTraits, **options: Any
) -> Problem:
    """Equal calls get the same object, which is the key of the plan cache."""
    problem = operation.problem_class(specs, traits, **options)
    problem.set_sample_format(traits)
    return problem


def _convert_samples(problem: Problem, values: Array, report: Report) -> Array:
    if not problem.sample_format:
        return values
    samples, clipped_count = problem.sample_format.convert(values)
    if problem.sample_format.saturates:
        report.add_clipped(clipped_count)
    return samples


def _was_sampled() -> bool:
    from cudatool.backends.counters import was_sampled  # imported late, since only the simulator needs it

    return was_sampled()


def record_rates(problem: Problem, report: Report) -> None:
    """Set the bandwidth and the FLOP rate of `report` from its kernel time."""
    if report.ms.kernel > 0 and not report.is_simulated:
        report.gb_per_s = problem.pass_count * problem.bytes_moved / report.ms.kernel / 1e6
        report.gflop_per_s = problem.flops / report.ms.kernel / 1e6 if problem.flops else None


def check_convertible_inputs(
    dtype: DType | None, inputs: Sequence[Array], paths: Sequence[str | None]
) -> Sequence[Array]:
    """Return the arrays to cast to `dtype`. Raises `InputError` if that would change an integer value."""
    if dtype is None:
        return inputs
    return [
        validate_conversion(array, dtype, path or name) for array, path, name in zip(inputs, paths, "AB", strict=False)
    ]


@cache  # NumPy takes microseconds to format a dtype
def _format_dtype(dtype: DType) -> str:
    return str(dtype.newbyteorder("="))


def _record_spec(info: ArrayInfo, spec: ArraySpec) -> None:
    info.shape, info.dtype = list(spec.shape), _format_dtype(spec.dtype)
