"""Analyzes the addresses or branch paths of the lanes in one warp request."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby, pairwise
from typing import NamedTuple

from cudatool.backends.counters import SiteCounts
from cudatool.core.geometry import WARP_SIZE, Dim3

SECTOR_BYTES, BANK_COUNT, BANK_BYTES = 32, 32, 4


class Lane(NamedTuple):
    lane_id: int
    thread_index: tuple[int, int, int]
    value: int
    """A byte offset, or the number of a branch path."""


class BankAccess(NamedTuple):
    """One bank in one wavefront. It serves one word to any number of lanes, which waited for it if `is_conflict`."""

    wavefront: int
    bank: int
    is_conflict: bool


@dataclass(frozen=True)
class WarpPattern:
    """The active lanes of one request, each of which accesses `width` bytes."""

    lanes: tuple[Lane, ...]
    width: int
    is_load: bool

    @classmethod
    def from_site(cls, site: SiteCounts, block: Dim3) -> "WarpPattern":
        """Return the pattern of the worst request of `site`."""
        assert site.worst_request
        lanes = []
        for lane_id, value in enumerate(site.worst_request.lanes):
            if value is not None:
                row, x = divmod(site.worst_request.warp * WARP_SIZE + lane_id, block.x)
                lanes.append(Lane(lane_id, (x, row % block.y, row // block.y), value))
        return cls(tuple(lanes), site.width, site.kind.endswith("load"))

    @cached_property
    def rows(self) -> list[list[Lane]]:
        """The groups of lanes that differ only in threadIdx.x."""
        return [list(row) for _, row in groupby(self.lanes, lambda lane: lane.thread_index[1:])]

    @cached_property
    def stride(self) -> int | None:
        """The distance in bytes between adjacent threads, if most of them have the same."""
        rows = self.rows if len(self.rows) < len(self.lanes) else [list(self.lanes)]
        pairs = (pair for row in rows for pair in pairwise(row))
        return _find_common_stride((right.value - left.value) / (right.lane_id - left.lane_id) for left, right in pairs)

    @cached_property
    def row_stride(self) -> int | None:
        """The distance in bytes between adjacent rows of the block."""
        pairs = pairwise(row[0] for row in self.rows)
        aligned_pairs = ((upper, lower) for upper, lower in pairs if lower.thread_index[0] == upper.thread_index[0])
        return _find_common_stride(lower.value - upper.value for upper, lower in aligned_pairs)

    @property
    def has_gaps(self) -> bool:
        """Whether a row has inactive lanes between its active ones."""
        return any(row[-1].lane_id - row[0].lane_id >= len(row) for row in self.rows)

    @cached_property
    def byte_ranges(self) -> list[range]:
        """The contiguous ranges of bytes that the request accesses."""
        ranges: list[range] = []
        for offset in sorted({lane.value for lane in self.lanes}):
            start = ranges.pop().start if ranges and ranges[-1].stop >= offset else offset
            ranges.append(range(start, offset + self.width))
        return ranges

    @property
    def sectors(self) -> list[int]:
        return sorted({offset // SECTOR_BYTES for byte_range in self.byte_ranges for offset in byte_range})

    @cached_property
    def bank_accesses(self) -> dict[BankAccess, list[int]]:
        """The lane IDs that each bank access serves, by the rules of the simulator's `runtime/counters.cpp`."""
        words_per_lane = max(self.width // BANK_BYTES, 1)
        has_paired_lanes = self.is_load and any(map(self._has_equal_pairs, (1, 2)))
        group_size = WARP_SIZE // words_per_lane * (2 if has_paired_lanes else 1)
        accesses: dict[BankAccess, list[int]] = {}
        for _, group in groupby(self.lanes, lambda lane: lane.lane_id // group_size):
            first_wavefront = max((access.wavefront + 1 for access in accesses), default=0)
            queues: list[list[int]] = [[] for _ in range(BANK_COUNT)]
            for lane in group:
                for word in range(lane.value // BANK_BYTES, lane.value // BANK_BYTES + words_per_lane):
                    queue = queues[bank := word % BANK_COUNT]
                    queue += [word] * (word not in queue)
                    index = queue.index(word)
                    access = BankAccess(first_wavefront + index, bank, index > 0)
                    accesses.setdefault(access, []).append(lane.lane_id)
        return accesses

    def _has_equal_pairs(self, lane_mask: int) -> bool:
        values = {lane.lane_id: lane.value for lane in self.lanes}
        return all(values.get(lane_id ^ lane_mask, value) == value for lane_id, value in values.items())

    @property
    def wavefront_count(self) -> int:
        return 1 + max(access.wavefront for access in self.bank_accesses)

    def pad_rows(self, row_bytes: int, pad_bytes: int) -> "WarpPattern":
        """Return the same request for an array that has `pad_bytes` of padding after each row."""
        lanes = (lane._replace(value=lane.value + lane.value // row_bytes * pad_bytes) for lane in self.lanes)
        return replace(self, lanes=tuple(lanes))


def find_period(by_lane: Mapping[int, object]) -> int | None:
    """Return the smallest number of lanes, at least 2, after which the values repeat."""
    for period in range(2, len(by_lane) // 2 + 1):
        pairs = [(value, by_lane[lane + period]) for lane, value in by_lane.items() if lane + period in by_lane]
        if 2 * len(pairs) >= len(by_lane) and all(value == next_value for value, next_value in pairs):
            return period
    return None


def _find_common_stride(strides: Iterable[float]) -> int | None:
    """Return the majority's stride. If two strides alternate, as they do in short rows, return the shorter."""
    counts = Counter(strides)
    min_count = (1 / 2 if len(counts) == 2 else 2 / 3) * counts.total()
    candidates = (int(stride) for stride, count in counts.items() if stride == int(stride) and count >= min_count)
    return min(candidates, key=abs, default=None)
