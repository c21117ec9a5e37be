"""Generates small test cases that expose indexing, bounds check and synchronization bugs."""

import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from cudatool.core.geometry import Dim3, Shape
from cudatool.frontend.binding.user_kernel import UserKernel


@dataclass(frozen=True)
class CheckCase:
    extents: Shape
    channels: Shape
    """The channel axis, or an empty tuple."""
    block: Dim3
    span: int
    """The number of elements that one block covers along each axis."""
    options: Mapping[str, Any]

    @property
    def size(self) -> Shape:
        return self.extents + self.channels

    @property
    def is_square(self) -> bool:
        return len(set(self.extents)) == 1

    @property
    def has_only_full_blocks(self) -> bool:
        return all(extent % self.span == 0 for extent in self.extents)

    @property
    def is_single_block(self) -> bool:
        return max(self.extents) <= min(extent for extent in (self.span, *self.block) if extent > 1 or self.span == 1)


def generate_cases(kernel: UserKernel, block: Dim3 | None, options: Mapping[str, Any]) -> list[CheckCase]:
    """Return the cases, the smallest first. `block` and `options` come from the command line, and are not varied."""
    blocks, variants = [block] if block else kernel.blocks, _generate_variants(kernel, options)
    cases, layout = [], kernel.layout
    for index in range(max(len(blocks), len(variants))):
        block, (channels, case_options) = blocks[index % len(blocks)], variants[index % len(variants)]
        span, rank = kernel.compute_block_coverage(block), len(layout.extents)
        sizes = [layout.fixed_size] if layout.fixed_size else _generate_sizes(rank, span, layout.is_square)
        for extents in dict.fromkeys(sizes):
            last_axis = (channels,) if channels else kernel.resolve_size(extents, extents)[len(extents) :]
            cases.append(CheckCase(extents, last_axis, block, span, case_options))
    return sorted(cases, key=lambda case: (math.prod(case.size), case.block.volume))


def _generate_variants(kernel: UserKernel, user_options: Mapping[str, Any]) -> list[tuple[int | None, dict[str, Any]]]:
    """Return the combinations of channel count and options, for a kernel that takes them as parameters."""
    roles = kernel.operation.roles
    names = [name for name in roles.check_values if name not in user_options and kernel.accepts_option(name)]
    channel_counts = [None] if kernel.layout.channels else sorted(roles.channels, key=lambda count: count != 3)[:2]
    return [
        (count, {**user_options, **dict(zip(names, values, strict=True))})
        for count, *values in itertools.product(channel_counts, *(roles.check_values[name] for name in names))
    ]


def _find_next_prime(number: int) -> int:
    return next(n for n in itertools.count(number + 1) if all(n % factor for factor in range(2, math.isqrt(n) + 1)))


def _generate_sizes(rank: int, span: int, is_square: bool) -> Iterator[Shape]:
    prime, large_prime = _find_next_prime(span), _find_next_prime(2 * span + 2)
    for side in (1, 3, span, span + 1, 2 * span, large_prime):
        yield (side,) * rank
    if rank == 1:
        yield from ((3 * span,), (_find_next_prime(max(5 * span, 4096)),))
    elif is_square:
        yield (3 * span,) * rank
    else:
        for sides in ((2, 3, 5), (span, 3 * span, 2 * span), (prime, large_prime, span + 2), (1, large_prime, 2)):
            yield from (sides[:rank], sides[:rank][::-1])
        yield (large_prime, 1, prime)[:rank]
