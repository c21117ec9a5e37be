"""Counts the blocks, warps and threads of a launch with one thread per element, in constant time."""

import itertools
import math
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

from cudatool.core import geometry
from cudatool.core.errors import UsageError
from cudatool.core.geometry import WARP_SIZE, DeviceLimits, Dim3, Shape, format_shape

WarpState = Literal["full", "divergent", "idle"]

_EDGE_NAMES = ("right", "bottom", "back")


@dataclass(frozen=True)
class BlockKind:
    """The blocks that cross the same edges of the array."""

    name: str
    count: int
    active_extent: Dim3
    """The extent of the active threads in each of these blocks."""
    active_masks: tuple[tuple[bool, ...], ...]
    """For each warp, which of its threads are active."""

    @cached_property
    def warp_states(self) -> list[WarpState]:
        return ["full" if all(warp) else "divergent" if any(warp) else "idle" for warp in self.active_masks]

    def find_warps(self, state: WarpState) -> list[int]:
        return [warp for warp, warp_state in enumerate(self.warp_states) if warp_state == state]


class Coverage:
    """The grid that covers an array of shape `size`. If `block` is None, a default is used."""

    def __init__(self, size: Shape, block: Dim3 | None) -> None:
        self.block, self.grid = geometry.compute_launch_geometry(size, block)
        self.size, self.extent = size, Dim3(*reversed(size))
        self.thread_count = self.grid.volume * self.block.volume
        self.active_count = self.extent.volume
        self.idle_count = self.thread_count - self.active_count
        self.is_within_limits = geometry.is_grid_within_limits(self.grid, DeviceLimits())
        self.block_kinds = self._classify_blocks()

    def _classify_blocks(self) -> list[BlockKind]:
        # Along each axis there are full blocks, and at most one partial block.
        options_by_axis = [
            [(count, active) for count, active in ((length // side, side), (1, length % side)) if count and active]
            for length, side in zip(self.extent, self.block, strict=True)
        ]
        threads = [(x, y, z) for z, y, x in itertools.product(*map(range, reversed(self.block)))]
        kinds = []
        for combination in itertools.product(*options_by_axis):
            active_extent = Dim3(*(length for _, length in combination))
            active = [x < active_extent.x and y < active_extent.y and z < active_extent.z for x, y, z in threads]
            masks = tuple(tuple(active[start : start + WARP_SIZE]) for start in range(0, len(active), WARP_SIZE))
            block_count = math.prod(count for count, _ in combination)
            kinds.append(BlockKind(self._format_kind_name(active_extent), block_count, active_extent, masks))
        return sorted(kinds, key=lambda kind: -kind.active_extent.volume)

    def _format_kind_name(self, active_extent: Dim3) -> str:
        axes = zip(_EDGE_NAMES, active_extent, self.block, strict=True)
        edges = [name for name, length, side in axes if length < side]
        return f"{'-'.join(reversed(edges))} {'edge' if len(edges) == 1 else 'corner'}" if edges else "interior"

    def get_block_kind(self, block: Dim3) -> BlockKind:
        axes = zip(block, self.block, self.extent, strict=True)
        active_extent = tuple(min(side, length - index * side) for index, side, length in axes)
        return next(kind for kind in self.block_kinds if kind.active_extent == active_extent)

    def count_warps(self, state: WarpState | None = None) -> int:
        return sum(kind.count * len(kind.find_warps(state) if state else kind.warp_states) for kind in self.block_kinds)

    def locate_element(self, index: Shape) -> dict[str, Any]:
        """Describe the thread of the element at `index`, in NumPy's axis order. Raise `UsageError` if out of range."""
        if len(index) != len(self.size) or not all(0 <= i < n for i, n in zip(index, self.size, strict=True)):
            syntax = ",".join(("PLANE", "ROW", "COL")[-len(self.size) :])
            value = ",".join(map(str, index))
            raise UsageError(f"--at is {value}; use {syntax}, counted from 0 and within {format_shape(self.size)}")
        element = Dim3(*(*reversed(index), 0, 0)[:3])
        block = Dim3(*(i // side for i, side in zip(element, self.block, strict=True)))
        thread = Dim3(*(i % side for i, side in zip(element, self.block, strict=True)))
        thread_id = compute_linear_index(thread, self.block)
        return {
            "index": list(index),
            "block": list(block),
            "thread": list(thread),
            "warp": thread_id // WARP_SIZE,
            "lane": thread_id % WARP_SIZE,
            "global_thread_id": compute_linear_index(block, self.grid) * self.block.volume + thread_id,
            "row_major": compute_linear_index(element, self.extent),
            "column_major": compute_linear_index(Dim3(*reversed(element)), Dim3(*reversed(self.extent))),
            "rgb_offset": 3 * compute_linear_index(element, self.extent),
        }

    def to_dict(self) -> dict[str, Any]:
        counts_by_active: Counter[int] = Counter()
        for kind in self.block_kinds:
            counts_by_active[kind.active_extent.volume] += kind.count
        return {
            "size": list(self.size),
            "block": list(self.block),
            "grid": list(self.grid),
            "within_limits": self.is_within_limits,
            "blocks": self.grid.volume,
            "threads": self.thread_count,
            "active": self.active_count,
            "idle": self.idle_count,
            "block_kinds": [{"count": count, "active": active} for active, count in counts_by_active.items()],
            "warps": self.count_warps(),
            "divergent_warps": self.count_warps("divergent"),
            "idle_warps": self.count_warps("idle"),
            "regions": [
                {
                    "name": kind.name,
                    "count": kind.count,
                    "inside": list(kind.active_extent),
                    "divergent_warps": kind.find_warps("divergent"),
                    "idle_warps": kind.find_warps("idle"),
                }
                for kind in self.block_kinds
            ],
        }


def compute_linear_index(index: Dim3, extent: Dim3) -> int:
    """Flatten `index`, with x as the fastest axis."""
    return (index.z * extent.y + index.y) * extent.x + index.x


def select_visible_blocks(count: int, max_count: int) -> list[int | None]:
    """Return the indices to display out of `count` blocks. None marks the omitted range."""
    return list(range(count)) if count <= max_count else [*range(max_count - 3), None, count - 2, count - 1]
