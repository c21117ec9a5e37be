"""Infers the block dimensions that a user kernel is written for."""

import math
from collections.abc import Callable, Iterator, Sequence

from cudatool.core.geometry import WARP_SIZE, DeviceLimits, Dim3
from cudatool.frontend.indexing.terms import AXES, LOOP_PREFIX, SymbolValues, Term
from cudatool.frontend.indexing.trace import Trace

Probe = Callable[[Dim3], SymbolValues]
"""Returns the symbol values of an interior thread of a large job, given the block dimensions."""

# The first block of each rank is the default. The others expose a confusion of x with y, or of blockDim with gridDim.
BLOCKS_BY_RANK = (
    ((),),
    ((256,), (32,), (96,)),
    ((16, 16), (8, 4), (4, 8)),
    ((8, 8, 4), (2, 2, 2), (2, 4, 8)),
)
SQUARE_BLOCKS = ((16, 16), (8, 8), (4, 4))
_WARP_FUNCTIONS = ("__shfl", "__ballot", "__reduce", "__syncwarp", "warpSize", "tiled_partition")


def get_candidate_blocks(trace: Trace) -> list[Dim3]:
    """Return the blocks to use for a kernel that does not require a particular one. The first is the default."""
    axes = _get_thread_axes(trace)
    is_tiled = trace.has_dynamic_shared and len(axes) == 2
    return [_make_block(axes, extents) for extents in (SQUARE_BLOCKS if is_tiled else BLOCKS_BY_RANK[len(axes)])]


def infer_required_block(trace: Trace, output: str, probe: Probe, host_block: Dim3 | None) -> Dim3 | None:
    """Return the block that the kernel requires, or None if any works.

    `output` names the output parameter, and `host_block` is the block of a launch in the file's host code.
    """
    axes, values = _get_thread_axes(trace), probe(Dim3(16, 16, 16))
    indices = trace.get_indices(output, is_write=True) or [guard.position for guard in trace.guards]
    fixed_extents = {axis: extent for axis in axes if (extent := _find_fixed_extent(indices, axis, probe))}
    needs_warps = len(axes) > 1 and any(name.startswith(_WARP_FUNCTIONS) for name in trace.names)
    if not (fixed_extents or trace.shared_arrays or needs_warps) or not axes:
        return None
    if host_block:
        return host_block
    extents = dict(zip(axes, BLOCKS_BY_RANK[len(axes)][0], strict=True)) | ({"x": WARP_SIZE} if needs_warps else {})
    extents |= _compute_shared_array_limits(trace, axes, values) | fixed_extents
    writes = list(_iter_shared_subscripts(trace, values, is_write=True))
    if all(index.symbols == {f"threadIdx.{axis}"} and not index.evaluate({}) for axis, index, _ in writes):
        for axis, _, length in writes:
            if (extent := fixed_extents.get(axis, 0)) < length < 2 * extent and (length - extent) % 2 == 0:
                extents[axis] = length  # The tile has a halo, and each thread loads one of its elements.
    block = _make_block(axes, [extents[axis] for axis in axes])
    return block if block.volume <= DeviceLimits().threads or fixed_extents else get_candidate_blocks(trace)[0]


def _get_thread_axes(trace: Trace) -> str:
    axes = trace.get_used_axes("threadIdx") + trace.get_used_axes("blockDim") + "x" * ("thread_rank" in trace.names)
    return "".join(sorted(set(axes)))


def _make_block(axes: str, extents: Sequence[int]) -> Dim3:
    return Dim3(*(dict(zip(axes, extents, strict=True)).get(axis, 1) for axis in AXES))


def _find_fixed_extent(indices: Sequence[Term], axis: str, probe: Probe) -> int | None:
    """Return the first `threadIdx` along `axis` that repeats another thread's work, unless `blockDim` affects it."""
    thread = f"threadIdx.{axis}"
    index = max((term for term in indices if thread in term.symbols), key=lambda term: len(term.symbols), default=None)
    if index is None:
        return None
    other_symbols = {name for name in index.symbols if name.startswith(("blockIdx.", "threadIdx.", LOOP_PREFIX))}
    extents = set()
    for block, grid_extent in ((Dim3(5, 5, 5), 2003), (Dim3(7, 7, 7), 3001)):
        values = {**probe(block), **{f"gridDim.{grid_axis}": grid_extent for grid_axis in AXES}}
        neighbors = {index.evaluate({**values, name: values.get(name, 0) + 1}) for name in other_symbols - {thread}}
        neighbors = (neighbors | {term.evaluate(values) for term in indices}) - {index.evaluate(values), None}
        thread_ids = range(1, DeviceLimits().threads + 1 if neighbors else 0)
        extents.add(next((i for i in thread_ids if index.evaluate({**values, thread: i}) in neighbors), 1))
    return max(extents) if len(extents) == 1 and max(extents) > 1 else None


def _iter_shared_subscripts(trace: Trace, values: SymbolValues, is_write: bool) -> Iterator[tuple[str, Term, int]]:
    """Yield the axis, subscript and array extent for each shared array subscript that varies along one thread axis."""
    for access in trace.accesses:
        if access.is_write == is_write:
            for subscript, extent in zip(access.subscripts, trace.shared_arrays.get(access.array, ()), strict=False):
                axes = [axis for axis in AXES if subscript.compute_stride(f"threadIdx.{axis}", values)]
                if len(axes) == 1 and (length := extent.evaluate({})):
                    yield axes[0], subscript, int(length)


def _compute_shared_array_limits(trace: Trace, axes: str, values: SymbolValues) -> dict[str, int]:
    """Return the maximum number of threads along each axis whose reads stay inside the shared arrays."""
    lengths = [extents[0].evaluate({}) or 0 for extents in trace.shared_arrays.values() if len(extents) == 1]
    if lengths and len(axes) == 2 and len(lengths) == len(trace.shared_arrays):
        return dict.fromkeys(axes, max(math.isqrt(int(min(lengths))), 1))
    last_iteration = {**values, **{loop: count - 1 for loop, count in trace.count_loop_iterations(values).items()}}
    limits: dict[str, int] = {}
    for axis, subscript, length in _iter_shared_subscripts(trace, values, is_write=False):
        if subscript.depends_on(LOOP_PREFIX) and subscript.depends_on("blockDim."):  # The loop adapts to any block.
            continue
        thread_stride = subscript.compute_stride(f"threadIdx.{axis}", values)
        block_stride = subscript.compute_stride(f"blockDim.{axis}", values)
        offset = subscript.evaluate({**last_iteration, f"blockDim.{axis}": 0}) or 0
        if (thread_count := int((length - 1 - offset + thread_stride) // (thread_stride + block_stride))) > 0:
            limits[axis] = min(thread_count, limits.get(axis, thread_count))
    is_padded = len(limits) == 2 and max(limits.values()) - min(limits.values()) == 1
    return dict.fromkeys(limits, min(limits.values())) if is_padded else limits
