"""Splits a problem into chunks, using only the problem's mapping from output regions to input regions."""

import math
import operator
from collections.abc import Callable, Iterator, Sequence

from cudatool.core.arrays import Array, ArraySpec
from cudatool.core.geometry import Shape, ceil_div
from cudatool.core.regions import Region, get_region_shape, halve_axis, iter_tiles, make_region_relative
from cudatool.ops.problem import ChunkRunner, Problem
from cudatool.ops.stores import Store, crop_store, offset_store

_RUN_COST_BYTES = 4096  # the cost of starting another contiguous run of a file
_PARTIAL_SUM_COST = 32  # per byte: the host must add partial sums, but only forwards a final result
_MAX_HOST_SUMS = 1 << 21


class ChunkPartition:
    """A partition of `problem` into chunks of `extents`. The default is a single chunk."""

    def __init__(self, problem: Problem, extents: Shape | None = None) -> None:
        self._problem, self._extents = problem, extents or problem.extents
        self.count = math.prod(map(_count_chunks, problem.extents, extents)) if extents else 1

    def _get_center_region(self) -> Region:
        """Return the central chunk, which has a halo on every side and therefore reads the most input."""
        starts = ((total - extent) // 2 for total, extent in zip(self._problem.extents, self._extents, strict=True))
        return tuple(slice(start, start + extent) for start, extent in zip(starts, self._extents, strict=True))

    def _create_chunk(self, input_regions: Sequence[Region]) -> Problem:
        pairs = zip(input_regions, self._problem.operands, strict=True)
        specs = [ArraySpec(get_region_shape(region), spec.dtype) for region, spec in pairs]
        return self._problem.copy_with_operands(specs)

    @property
    def largest_chunk(self) -> Problem:
        """The problem of the chunk that reads the most input."""
        if self.count == 1:
            return self._problem
        return self._create_chunk(self._problem.get_input_regions(self._get_center_region()))

    @property
    def _splits_reduction(self) -> bool:
        rank = len(self._problem.output.shape)
        return self._extents[rank:] != self._problem.extents[rank:]

    def _estimate_cost(self) -> float:
        """Return the cost of transferring all chunks, in bytes."""
        problem, chunk = self._problem, self.largest_chunk
        if self._splits_reduction and chunk.output.size > _MAX_HOST_SUMS:
            return math.inf
        inputs = map(_estimate_transfer_cost, chunk.operands, problem.operands)
        output = _estimate_transfer_cost(chunk.output, problem.output)
        return self.count * (sum(inputs) + output + _PARTIAL_SUM_COST * chunk.output.nbytes * self._splits_reduction)

    def halve_chunks(self) -> "ChunkPartition | None":
        """Return these chunks halved along the cheapest axis, or None if no axis can be halved."""
        halved_extents = (halve_axis(self._extents, axis) for axis in range(len(self._extents)))
        candidates = [ChunkPartition(self._problem, extents) for extents in halved_extents if extents]
        reduced = [chunks for chunks in candidates if chunks.largest_chunk.bytes_moved < self.largest_chunk.bytes_moved]
        return min(reduced or candidates, key=ChunkPartition._estimate_cost, default=None)

    def split_until(self, predicate: Callable[[Problem], bool]) -> "ChunkPartition":
        """Halve the chunks until the largest satisfies `predicate`. Return `self` if no size does."""
        chunks: ChunkPartition | None = self
        while chunks and not predicate(chunks.largest_chunk):
            chunks = chunks.halve_chunks()
        return chunks or self

    def _iter_output_regions(self) -> Iterator[Region]:
        """Iterate in C order, or in Fortran order if consecutive chunks then share an input region."""
        problem, center, shape = self._problem, self._get_center_region(), self._problem.output.shape
        extents, shifted = self._extents[: len(shape)], (slice(center[0].start + 1, center[0].stop), *center[1:])
        if any(map(operator.eq, problem.get_input_regions(center), problem.get_input_regions(shifted))):
            return (region[::-1] for region in iter_tiles(shape[::-1], extents[::-1]))
        return iter_tiles(shape, extents)

    def run_chunks(self, operands: Sequence[Array], run: ChunkRunner, store: Store) -> int:
        """Run every chunk, and return the correction for clipped samples that `run` counted in the halos."""
        problem, rank, correction = self._problem, len(self._problem.output.shape), 0
        if self.count == 1:
            run(problem, operands, store)
            return 0
        for region in self._iter_output_regions():
            reduction_regions = iter_tiles(problem.extents[rank:], self._extents[rank:])
            term_regions = [problem.get_input_regions(region + span) for span in reduction_regions]
            chunk_operands = [problem.slice_operands(operands, input_regions) for input_regions in term_regions]
            if self._splits_reduction:
                store(region, problem.sum_chunks(chunk_operands, run))
            elif (chunk := self._create_chunk(term_regions[0])).output.shape == get_region_shape(region):
                run(chunk, chunk_operands[0], offset_store(store, region))
            else:  # the chunk's output includes its halo
                halo_region = term_regions[0][0]
                run(chunk, chunk_operands[0], offset_store(crop_store(store, region), halo_region))
                correction += chunk.correct_clip_count(chunk_operands[0], make_region_relative(region, halo_region))
        return correction


def _estimate_transfer_cost(chunk: ArraySpec, full: ArraySpec) -> int:
    split_axes = [axis for axis, extent in enumerate(chunk.shape) if extent != full.shape[axis]]
    return chunk.nbytes + _RUN_COST_BYTES * math.prod(chunk.shape[: split_axes[-1] if split_axes else 0])


def _count_chunks(extent: int, chunk_extent: int) -> int:
    return ceil_div(extent or 1, chunk_extent or 1)
