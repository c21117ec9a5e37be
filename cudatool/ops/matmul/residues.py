"""Plans a product of wide integers as a stack of int8 products, one per modulus."""

from dataclasses import dataclass, replace

import numpy as np

from cudatool.backends.plan import FLAG, OUT, Launch, Plan, Pointer, create_builtin_program
from cudatool.core.arrays import ArraySpec, is_integer
from cudatool.core.geometry import DeviceLimits, Dim3, ceil_div, round_up
from cudatool.ops.matmul import costs, split
from cudatool.ops.matmul.main_loop import C_RESIDUES, MainLoop, TensorCoreProduct
from cudatool.ops.matmul.moduli import MODULI, compute_crt_constants, format_initializers
from cudatool.ops.matmul.problem import Matmul

NORM_EXPONENTS = Pointer("the norm exponents")
MAX_TWO_WORD_BITS, MAX_BITS = 62, 94  # of a scaled value in two 32-bit words, and in three
_MAX_K = 2**17 - 1  # A sum of this many products 128 x 128 stays below 2^31.
_BLOCK = Dim3(256)


def get_unsupported_reason(problem: Matmul) -> str | None:
    """Return why the shape of `problem` rules out residues, or None."""
    is_in_range = 0 < problem.k <= _MAX_K and max(problem.m, problem.n) * len(MODULI) <= 2**30
    return None if is_in_range and problem.product_count == 1 else f"takes one product, with K from 1 to {_MAX_K:,}"


@dataclass(frozen=True)
class ResidueProduct:
    """An integer or float64 product, computed modulo the first `modulus_count` moduli."""

    problem: Matmul
    modulus_count: int
    norm_bits: tuple[int, int] = (0, 0)
    """For float64, the k-vectors of A, and of B, are scaled to a 2-norm just below 2 to this power."""

    def _create_int8_product(self) -> TensorCoreProduct:
        problem, count = self.problem, self.modulus_count
        shapes = (count, problem.m, problem.k), (count, problem.k, problem.n)
        stack = Matmul([ArraySpec(shape, np.dtype(np.int8)) for shape in shapes])
        scheme = split.SplitScheme(f"int8x{count}", split.TermFormat.limbs, "uint8", 1, ("s8", "s8"))
        return TensorCoreProduct(stack, scheme, is_modular=True)

    @property
    def workspace(self) -> dict[str, int]:
        """The size in bytes of the residue buffers of A, B and C."""
        m, n, pitch = self.problem.m, self.problem.n, split.get_plane_pitch(self.problem)
        plane_bytes = {split.A_PLANES: m * pitch, split.B_PLANES: n * pitch, C_RESIDUES: m * round_up(n, 32)}
        return {pointer.buffer: self.modulus_count * nbytes for pointer, nbytes in plane_bytes.items()}

    @property
    def _scaling_arguments(self) -> tuple[Pointer, int, int]:
        """Integers are not scaled, so their pointer is a placeholder."""
        return FLAG if is_integer(self.problem.dtype) else NORM_EXPONENTS, *self.norm_bits

    def create_decomposition_launch(self) -> Launch:
        """Return the launch that converts A and B to residues."""
        problem, pitch = self.problem, split.get_plane_pitch(self.problem)
        a, b = split.get_operand_layouts(problem, in_place=not is_integer(problem.dtype))
        a_blocks, b_blocks = (layout.count_blocks(split.TILE) * (pitch // split.TILE) for layout in (a, b))
        code = create_builtin_program(
            "matmul/residues",
            {"Input": problem.dtype.name},
            MODULI=format_initializers(MODULI),
            MODULUS_COUNT=self.modulus_count,
            NUMBER_WORDS=2 if max(self.norm_bits) <= MAX_TWO_WORD_BITS else 3,
            TILE=split.TILE,
            A_IN_COLUMNS=a.in_columns,
            B_IN_COLUMNS=b.in_columns,
        )
        sizes = problem.m, problem.k, problem.n, pitch, a_blocks
        arguments = (a.pointer, b.pointer, split.A_PLANES, split.B_PLANES, *sizes, *self._scaling_arguments)
        return Launch(code, Dim3(a_blocks + b_blocks), _BLOCK, arguments)

    def create_reconstruction_launch(self) -> Launch:
        """Return the launch that reconstructs C from its residues."""
        problem, packs_per_row = self.problem, round_up(self.problem.n, 32) // 8
        wraps = is_integer(problem.dtype) and problem.overflow == "wrap"
        constants = compute_crt_constants(self.modulus_count, wraps) | {"DETECTS_OVERFLOW": not wraps}
        code = create_builtin_program("matmul/crt_reconstruct", {"Output": problem.output.dtype.name}, **constants)
        arguments = (C_RESIDUES, OUT, problem.m, problem.n, packs_per_row, *self._scaling_arguments, FLAG)
        return Launch(code, Dim3(ceil_div(problem.m * packs_per_row, _BLOCK.x)), _BLOCK, arguments)

    def create_plan(self, main_loop: MainLoop, limits: DeviceLimits) -> Plan:
        """Plan the decomposition, the int8 products and the reconstruction."""
        plan = main_loop.plan_product(self._create_int8_product(), limits)
        before, after = (self.create_decomposition_launch(),), (self.create_reconstruction_launch(),)
        return replace(plan, before=before, after=after, route=f"{plan.route} residues", workspace=self.workspace)

    def estimate_cycles(self, main_loop: MainLoop, limits: DeviceLimits) -> float:
        """Estimate the three launches of `create_plan`."""
        product, nbytes = self._create_int8_product(), self.problem.bytes_moved + sum(self.workspace.values())
        pass_cycles = costs.LAUNCH_CYCLES + costs.estimate_pass_cycles(1.2 * nbytes, limits)
        return pass_cycles + main_loop.get_cost_model(product, limits).estimate_cycles(product.problem, limits, 1)
