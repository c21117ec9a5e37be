"""This module detects a user kernel's out-of-bounds writes on a GPU, with a guard zone on each side of a buffer."""

from collections.abc import Mapping

import numpy as np

from cudatool.backends.array import ALIGNMENT, Arena
from cudatool.backends.program import Program
from cudatool.backends.protocol import Buffer
from cudatool.core.arrays import format_bytes
from cudatool.core.errors import KernelFault
from cudatool.core.faults import Fault
from cudatool.core.geometry import round_up

SIMULATOR_HINT = "--device sim reports the source line and the thread"

_MIN_ZONE_BYTES, _MAX_ZONE_BYTES = 4 << 10, 4 << 20
# As floats these have moderate magnitudes, so arithmetic changes them.
# Consecutive buffers get different bytes, so a copy from one zone to another is detected too.
_PATTERNS = range(0xBC, 0xC8)


def needs_guard_zones(arena: Arena) -> bool:
    """Return whether the arena's device misses out-of-bounds writes without guard zones."""
    return not arena.device.checks_memory


class GuardedAllocator:
    """An allocator that surrounds each buffer with guard zones and checks them after the launch."""

    def __init__(self, arena: Arena) -> None:
        self._arena = arena
        self._zones: list[tuple[str, Buffer, int, int]] = []
        """The name, buffer, zone size and fill byte of each allocation."""

    def allocate_buffer(self, name: str, nbytes: int) -> Buffer:
        """Allocate a buffer between two guard zones."""
        device, zone_bytes = self._arena.device, round_up(min(max(nbytes, _MIN_ZONE_BYTES), _MAX_ZONE_BYTES), ALIGNMENT)
        buffer = Buffer(self._arena.allocate_buffer(name, nbytes + 2 * zone_bytes).address + zone_bytes, nbytes)
        pattern = _PATTERNS[len(self._zones) % len(_PATTERNS)]
        for address in (buffer.address - zone_bytes, buffer.address + nbytes):
            device.upload(Buffer(address, zone_bytes), np.full(zone_bytes, pattern, np.uint8))
        self._zones.append((name, buffer, zone_bytes, pattern))
        return buffer

    def check_zones(self, program: Program, names: Mapping[str, str], element_bytes: Mapping[str, int]) -> None:
        """Raise `KernelFault` if a guard zone was modified.

        For the message, `names` maps buffer names to parameter names, and `element_bytes` maps them to element sizes.
        """
        faults = []
        for name, buffer, zone_bytes, pattern in self._zones:
            for start, side in ((buffer.nbytes, "past the end"), (-zone_bytes, "before the start")):
                content = np.empty(zone_bytes, np.uint8)
                self._arena.device.download(Buffer(buffer.address + start, zone_bytes), content)
                if (modified_offsets := start + np.flatnonzero(content != pattern)).size:
                    itemsize = element_bytes.get(name)
                    first, last = (int(offset) // (itemsize or 1) for offset in modified_offsets[[0, -1]])
                    extent = f"{buffer.nbytes // itemsize:,} elements" if itemsize else format_bytes(buffer.nbytes)
                    location = f"{'index' if itemsize else 'byte'} {first}" + f" through {last}" * (last > first)
                    message = f"wrote {side} of {names.get(name, name)}, which has {extent}, at {location}"
                    faults.append(
                        Fault("out_of_bounds", message, program.entry, str(program.source), hint=SIMULATOR_HINT)
                    )
        if faults:
            raise KernelFault(*faults)
