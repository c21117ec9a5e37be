"""Holds the device arrays of a benchmark case, which all kernels and baseline libraries share."""

from collections.abc import Sequence

from cudatool.backends.array import Arena
from cudatool.backends.pipeline import Pipeline, PipelineRun
from cudatool.backends.plan import OUT, Plan, get_input_name
from cudatool.core.arrays import Array
from cudatool.core.report import StageTimings
from cudatool.execution.kernel_launch import get_named_buffers, initialize_output
from cudatool.execution.transfer import upload_array
from cudatool.frontend.binding.user_kernel import UserKernel
from cudatool.ops.problem import Problem


class BenchmarkFixture:
    """The uploaded operands and the output buffer of one problem."""

    def __init__(self, arena: Arena, problem: Problem, operands: Sequence[Array]) -> None:
        self.arena, self.problem = arena, problem
        self.operands = [
            upload_array(arena.allocate_array(get_input_name(index), spec), operands[index], StageTimings())
            for index, spec in enumerate(problem.operands)
        ]
        self.output = arena.allocate_array(OUT.buffer, problem.output)
        self.buffers = get_named_buffers(self.operands, self.output)

    def run_plan(self, plan: Plan, user_kernel: UserKernel | None = None) -> PipelineRun:
        """Run `plan` once, reusing the workspace of earlier plans. Raise the problem's error if a kernel flags one."""
        initialize_output(self.output, self.operands, user_kernel)
        run = Pipeline(self.arena.device, plan).run(self.arena, dict(self.buffers))
        self.buffers |= run.buffers
        if run.is_flagged:
            raise self.problem.create_flag_error()
        return run

    def download_result(self) -> Array:
        """Download the output. Raise UnwrittenOutputError if the device detects unwritten elements."""
        self.arena.device.check_written(self.output.buffer, self.output.spec)
        return self.output.get()
