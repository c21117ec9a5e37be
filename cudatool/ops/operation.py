"""Describes an operation to the rest of the tool. This module does not import NumPy, so `--help` stays fast."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from typing import TYPE_CHECKING, Any, NamedTuple

from cudatool.core.geometry import Shape

if TYPE_CHECKING:
    from cudatool.ops.kernel import KernelVariant
    from cudatool.ops.problem import Problem
    from cudatool.ops.roles import ParameterRoles


class Option(NamedTuple):
    """A keyword argument of the problem, exposed as an option of the command and of `bench`.

    The problem's constructor defines the default value.
    """

    name: str
    help: str
    metavar: str | None = None
    type: type = str
    """`bool` makes it a flag."""
    choices: tuple[str, ...] = ()

    @property
    def flag(self) -> str:
        return f"--{self.name.replace('_', '-')}"


class SampleInput(NamedTuple):
    """A test input for the tests that all operations share. Together, the samples cover every kernel file."""

    size: Shape
    dtype: str
    options: Mapping[str, Any] = {}


@dataclass(frozen=True, eq=False, kw_only=True)
class Operation:
    """The descriptor of an operation, defined in the `__init__.py` of its directory.

    The directory's other modules are imported on first use: `problem.py` (a class with the capitalized name),
    `registry.py` (`KERNELS`), `roles.py` (`ROLES`) and `baselines.py`.
    """

    name: str
    directory: str | None = None
    """The name of the operation's directory under `ops/`. The default is `name`."""
    summary: str
    examples: tuple[str, ...]
    inputs: tuple[str, ...] = ("IN",)
    options: tuple[Option, ...] = ()

    get_input_shapes: Callable[..., tuple[Shape, ...]]
    """Returns the input shapes for a `--size` value. The options are passed as keywords."""
    default_size: Shape
    bench_size: Shape
    """The default size for `bench`, much larger than the L2 cache."""
    sample_inputs: tuple[SampleInput, ...]

    takes_images: bool = False
    """Whether generated inputs are images, and a batch selects only image files."""
    combines_channels: bool = False
    """Whether the channels of a pixel must be on the last axis."""
    accepts_scalar: bool = False
    """Whether the second input may be a scalar."""
    compile_time_inputs: tuple[int, ...] = ()
    """The indices of the inputs whose values are passed to the problem, because its plans depend on them."""
    infers_image_from_output: bool = False
    get_paired_axes: Callable[[Mapping[str, Any]], tuple[tuple[int, int], ...]] = lambda options: ()
    """Returns, for the options, the (axis of A, axis of B) pairs whose labels must match if both are tables."""
    preserves_metadata: bool = True
    has_tiles: bool = False
    is_compute_bound: bool = False
    """Whether throughput is reported in FLOP/s, and the NumPy reference uses all BLAS threads."""

    def _import_module(self, name: str) -> Any:
        return import_module(f"cudatool.ops.{self.directory or self.name}.{name}")

    @cached_property
    def problem_class(self) -> "type[Problem]":
        self._import_module("registry")  # now, while the GPU context starts and before workers fork
        problem_class: type[Problem] = getattr(self._import_module("problem"), self.name.capitalize())
        return problem_class

    @cached_property
    def roles(self) -> "ParameterRoles":
        """The roles that the parameters of a user kernel can have."""
        roles: ParameterRoles = self._import_module("roles").ROLES
        return roles

    @property
    def kernels(self) -> "Sequence[KernelVariant[Any]]":
        """The kernel variants, from the naive one to the fastest."""
        kernels: Sequence[KernelVariant[Any]] = self._import_module("registry").KERNELS
        return kernels

    def get_baseline_factory(self, library: str) -> Callable[..., Any] | None:
        """Return the factory of this operation's baseline in `library` (torch, cupy or cublas), or None."""
        return getattr(self._import_module("baselines"), f"create_{library}_baseline", None)


BORDER = Option(
    "border",
    "How to extend the input past its edges, as in scipy.ndimage. Default: reflect.",
    choices=("reflect", "nearest", "mirror", "wrap", "zero"),
)
SUM_OVERFLOW = Option(
    "overflow",
    "How to handle integer overflow. With this option, an image keeps its type.",
    choices=("error", "wrap", "saturate"),
)
OUTPUT_OVERFLOW = Option(
    "overflow",
    "Round and clamp the result to the integer --dtype, or to the image format's samples.",
    choices=("saturate",),
)
