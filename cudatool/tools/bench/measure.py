"""Verifies and times every kernel configuration and baseline library on a benchmark case."""

import math
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from cudatool.backends.array import Arena
from cudatool.backends.pipeline import PipelineRun
from cudatool.backends.plan import Plan
from cudatool.backends.protocol import Gpu
from cudatool.core.errors import InputError, MismatchError, ResultOverflowError, UnwrittenOutputError, UsageError
from cudatool.core.geometry import check_block, format_shape
from cudatool.execution.kernel_launch import create_plan, select_kernel
from cudatool.execution.verification import verify_result
from cudatool.tools.bench.baselines import BaselineLibrary
from cudatool.tools.bench.ceiling import create_copy_ceiling, create_fma_ceiling
from cudatool.tools.bench.fixture import BenchmarkFixture
from cudatool.tools.bench.row import Row
from cudatool.tools.bench.sweep import Case, Configuration
from cudatool.tools.bench.timer import NOISY_SPREAD, Call, time_interleaved

DEFAULT_ROUND_COUNT = 15
_FLUSH_L2_MULTIPLE = 4
_MAX_NAIVE_STEPS = 4 * 10**12  # about a second of the naive kernel

_Entry = tuple[Row, Call | None]
"""A row and the call that is timed for it, if any."""


class BenchmarkRunner:
    """Measures benchmark cases on one GPU."""

    def __init__(
        self, device: Gpu, library_versions: Mapping[BaselineLibrary, str], round_count: int = DEFAULT_ROUND_COUNT
    ) -> None:
        self._device, self._libraries, self._round_count = device, library_versions, round_count
        self._versions = device.get_versions() | {library.name: version for library, version in self._libraries.items()}

    def measure_case(
        self, case: Case, configurations: Sequence[Configuration], include_naive: bool = True
    ) -> list[Row]:
        """Return a row for each configuration and baseline library, fastest first.

        With `include_naive`, also time the `naive` kernel at its default block, as the reference for `speedup`.
        """
        device, problem, is_compute_bound = self._device, case.problem, case.operation.is_compute_bound
        with device.activate(), Arena(device) as arena, ExitStack() as cleanup:
            fixture = BenchmarkFixture(arena, problem, case.operands)
            entries = self._prepare_kernels(case, configurations, fixture)
            entries += filter(None, (self._prepare_baseline(case, library, fixture) for library in self._libraries))
            for library in self._libraries:
                cleanup.callback(library.free_memory)
            calls = [call for _, call in entries if call]
            if include_naive := include_naive and problem.estimate_step_count("naive") <= _MAX_NAIVE_STEPS:
                calls.append(fixture.run_plan(self._create_plan(case, Configuration("naive"))).enqueue)
            ceiling = (create_fma_ceiling if is_compute_bound else create_copy_ceiling)(arena, problem)
            flush_buffer = arena.allocate_buffer("the cache flush", _FLUSH_L2_MULTIPLE * device.l2_bytes)
            calls.append(ceiling.enqueue)
            *timings, ceiling_timing = time_interleaved(device, flush_buffer, calls, self._round_count)

        scale = 1e9 if is_compute_bound else 1e6
        work_count = problem.flops if is_compute_bound else problem.pass_count * problem.bytes_moved
        for row, timing in zip((row for row, call in entries if call), timings, strict=False):
            row.median_ms, row.min_ms, row.spread = timing.median_ms, timing.min_ms, timing.spread
            row.noisy, rate = timing.spread > NOISY_SPREAD, work_count / timing.median_ms / scale
            row.tflop_per_s, row.gb_per_s = (rate, None) if is_compute_bound else (None, rate)
            row.ceiling, row.ceiling_rate = ceiling.name, ceiling.work_count / ceiling_timing.median_ms / scale
            row.percent_of_ceiling = 100 * rate / row.ceiling_rate
            row.speedup = timings[-1].median_ms / timing.median_ms if include_naive else None
        return sorted((row for row, _ in entries), key=lambda row: row.median_ms or math.inf)

    def _create_row(self, case: Case, **fields: Any) -> Row:
        problem = case.problem
        shapes = [format_shape(spec.shape) for spec in problem.operands]
        return Row(
            device_name=self._device.name,
            versions=self._versions,
            op=problem.name,
            input=" by ".join(shapes) if case.operation.is_compute_bound or len({*shapes}) > 1 else shapes[0],
            dtype=str(problem.operands[0].dtype),
            options=problem.options,
            **fields,
        )

    def _create_plan(self, case: Case, configuration: Configuration) -> Plan:
        if block := configuration.block:
            check_block(block, self._device.limits)
        return create_plan(self._device, case.problem, configuration.kernel, block, configuration.user_kernel)

    def _prepare_kernels(
        self, case: Case, configurations: Sequence[Configuration], fixture: BenchmarkFixture
    ) -> list[_Entry]:
        default_kernel = select_kernel(self._device, case.problem, None, None).name
        default_block = self._create_plan(case, Configuration(default_kernel)).main.block
        entries: dict[Configuration, _Entry] = {}
        for configuration in configurations:
            user_kernel, block, call = configuration.user_kernel, configuration.block, None
            name, kind = (str(user_kernel.request), "source") if user_kernel else (configuration.kernel, "kernel")
            row = self._create_row(case, kernel=name, kind=kind, block=block and list(block))
            try:
                plan = self._create_plan(case, configuration)
                configuration = replace(configuration, block=plan.main.block)
                if configuration in entries:  # the default block can also be in the sweep
                    continue
                call = self._verify_run(case, fixture.run_plan(plan, user_kernel), fixture, row)
            except (UsageError, InputError) as error:
                row.status, row.reason = "refused", str(error)
            except (MismatchError, UnwrittenOutputError, ResultOverflowError) as error:
                row.status, row.reason, row.verified = "wrong", str(error), False
            row.default = configuration == Configuration(default_kernel, default_block)
            entries[configuration] = row, call
        return list(entries.values())

    def _verify_run(self, case: Case, run: PipelineRun, fixture: BenchmarkFixture, row: Row) -> Call:
        launch, function = run.main, run.main.function
        row.route, row.block, row.grid = run.route, list(launch.block), list(launch.grid)
        row.registers, row.shared_bytes = function.registers, (function.shared_bytes or 0) + launch.shared_bytes
        occupancy = self._device.compute_occupancy(function, launch.block.volume, launch.shared_bytes)
        row.occupancy, row.limited_by = occupancy
        verify_result(case.problem, fixture.download_result(), case.expectations)
        row.verified = True
        return run.enqueue

    def _prepare_baseline(self, case: Case, library: BaselineLibrary, fixture: BenchmarkFixture) -> _Entry | None:
        row = self._create_row(case, kernel=library.name, kind="peer")
        try:
            if not (baseline := library.prepare(case.operation, fixture)):
                return None
            result = baseline.compute_result()
        except Exception as error:  # each library raises different exceptions for unsupported dtypes and sizes
            row.status, row.reason = "refused", (str(error) or type(error).__name__).strip().splitlines()[0]
            return row, None
        try:
            verify_result(case.problem, result, case.expectations)
            row.verified = True
        except MismatchError:  # time it anyway: the library may define borders or rounding differently
            row.verified, row.reason = False, "its result differs from the reference"
        return row, baseline.enqueue
