"""Describes how a user kernel that transposes a matrix or an image is bound and verified."""

from collections.abc import Sequence
from typing import Any

from cudatool.core.arrays import ArraySpec
from cudatool.core.errors import InputError
from cudatool.core.geometry import format_shape
from cudatool.ops.pixels import ARRAY_TRAITS, IMAGE_TRAITS, JobTraits
from cudatool.ops.roles import ParameterRoles
from cudatool.ops.transpose.problem import Transpose


class UserTranspose(Transpose):
    """A user kernel's transpose, which can only swap the first two axes."""

    def __init__(self, inputs: Sequence[ArraySpec], traits: JobTraits = ARRAY_TRAITS, **options: Any) -> None:
        shape = inputs[0].shape
        super().__init__(inputs, IMAGE_TRAITS if len(shape) == 3 and shape[2] <= 4 else traits, **options)
        if self.axes not in ((0,), (1, 0), (1, 0, 2)):
            order = ",".join(map(str, self.axes))
            raise InputError(
                f"a --source kernel swaps two axes; it cannot put {format_shape(shape)} in the order {order}"
            )


ROLES = ParameterRoles(
    extents=("rows", "cols"),
    output_axes=("cols", "rows"),
    min_extent_count=2,
    is_elementwise=False,
    pitches={"a": "cols", "out": "rows"},
    name_patterns={"(out(put)?|dst)(width|cols)": "rows", "(out(put)?|dst)(height|rows)": "cols"},
    problem_class=UserTranspose,
)
