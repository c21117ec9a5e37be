"""Defines `convert`, a job that changes the file format or sample type and runs no kernel."""

from collections.abc import Sequence

from cudatool.core.arrays import Array, ArraySpec
from cudatool.ops.operation import OUTPUT_OVERFLOW, Operation, Option
from cudatool.ops.pixels import ARRAY_TRAITS, JobTraits
from cudatool.ops.problem import Problem, parse_overflow


class Convert(Problem):
    name = "convert"
    kernels = ()
    preserves_range = copies_values = True

    def __init__(
        self,
        inputs: Sequence[ArraySpec],
        traits: JobTraits = ARRAY_TRAITS,
        *,
        drop_alpha: bool = False,
        overflow: str | None = None,
    ) -> None:
        parse_overflow(overflow, True, allowed=("saturate",))
        shape, self.options = inputs[0].shape, {"drop_alpha": bool(drop_alpha)}
        self._drops_alpha = drop_alpha and traits.infer_stack(shape).has_alpha(shape)
        if self._drops_alpha:
            shape = (*shape[:-1], 3) if shape[-1] == 4 else shape[:-1]
        self._set_operands([ArraySpec(shape, inputs[0].dtype)])

    def get_operand_views(self, inputs: Sequence[Array]) -> list[Array]:
        return super().get_operand_views([inputs[0][..., :-1]] if self._drops_alpha else inputs)

    def compute_reference(self, *operands: Array) -> Array:
        return operands[0].view()  # a store copies views


class _ConvertOperation(Operation):
    problem_class = Convert
    kernels = ()


CONVERT = _ConvertOperation(
    name="convert",
    summary="",
    examples=(),
    options=(Option("drop_alpha", "", type=bool), OUTPUT_OVERFLOW),
    get_input_shapes=lambda size: (size,),
    default_size=(),
    bench_size=(),
    sample_inputs=(),
)
