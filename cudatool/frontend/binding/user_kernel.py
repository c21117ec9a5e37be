"""Defines the interface through which jobs, `bench` and `check` use a user kernel."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

from cudatool.backends.plan import Plan
from cudatool.core.arrays import ArraySpec, DType
from cudatool.core.geometry import Dim3, Shape
from cudatool.frontend.binding.layout import InputLayout
from cudatool.frontend.binding.request import UserKernelOptions
from cudatool.frontend.indexing.trace import Trace
from cudatool.ops.operation import Operation
from cudatool.ops.pixels import JobTraits
from cudatool.ops.problem import Problem


class UserKernel(ABC):
    """Runs a kernel from the user's source as `operation`."""

    operation: Operation
    request: UserKernelOptions
    name: str
    """The name that reports show."""
    replaced_variant: str = "naive"
    """The built-in kernel variant whose plan it uses."""
    binding: Mapping[str, str] = {}
    """The role of each parameter. It is empty for a fixed signature."""
    layout: InputLayout
    in_place_input_index: int | None = None
    needs_zeroed_output: bool = False
    """Whether the output must be zeroed before each launch."""

    @property
    @abstractmethod
    def trace(self) -> Trace:
        """The result of the index analysis."""

    @property
    @abstractmethod
    def blocks(self) -> Sequence[Dim3]:
        """The blocks with which it should give correct results. The first is the default."""

    @abstractmethod
    def create_plan(self, builtin_plan: Plan, problem: Problem, block: Dim3 | None) -> Plan:
        """Return `builtin_plan` with this kernel as its main launch."""

    def report_binding(self, block: Dim3 | None) -> None:  # noqa: B027
        """Print a note with everything that was inferred. `block` is the value of `--block`."""

    @property
    def hard_coded_options(self) -> Mapping[str, Any]:
        """The options of the operation that are hard-coded in its source."""
        return {}

    def accepts_option(self, option: str) -> bool:
        """Return whether it receives the value of the operation's `option`."""
        return True

    def resolve_dtype(self, requested: DType | None) -> DType | None:
        """Return the dtype of the inputs. Raise `UsageError` if it conflicts with `requested`, from `--dtype`."""
        return requested

    def resolve_size(self, requested: Shape | None, default: Shape) -> Shape:
        """Return the shape of generated input. `requested` is the value of `--size`."""
        return requested or default

    def compute_block_coverage(self, block: Dim3) -> int:
        """Return the side length of the square of elements that one block covers."""
        return max(block)

    def create_problem(self, inputs: Sequence[ArraySpec], traits: JobTraits, options: Mapping[str, Any]) -> Problem:
        """Create the problem for `inputs`. Raise `InputError` if this kernel cannot solve it."""
        return self.operation.problem_class(inputs, traits, **options)
