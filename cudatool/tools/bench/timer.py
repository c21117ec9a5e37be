"""Times calls with device events, with a cold L2 cache and without launch latency."""

import math
import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from cudatool.backends.protocol import Buffer, Gpu

Call = Callable[[], object]
NOISY_SPREAD = 0.05


@dataclass(frozen=True)
class Timing:
    """Summary statistics of the timed runs of one call."""

    median_ms: float
    min_ms: float
    spread: float
    """The interquartile range divided by the median."""

    @classmethod
    def from_samples(cls, samples_ms: Sequence[float]) -> "Timing":
        lower_quartile, median, upper_quartile = statistics.quantiles(samples_ms, method="inclusive")
        return cls(median, min(samples_ms), (upper_quartile - lower_quartile) / median)


def time_interleaved(device: Gpu, flush_buffer: Buffer, calls: Sequence[Call], round_count: int) -> list[Timing]:
    """Time every call once per round, rotating their order so that clock drift affects them equally.

    Filling `flush_buffer` before a call evicts L2. It also keeps the GPU busy until the call and both of its
    events are queued, so the measured interval excludes host latency.
    """

    def enqueue_timed(call: Call, fill_count: int) -> tuple[Any, Any]:
        for _ in range(fill_count):
            device.fill_zeros(flush_buffer)
        start_event = device.record_event()
        call()
        return start_event, device.record_event()

    fill_ms = min(device.get_elapsed_ms(*enqueue_timed(lambda: device.fill_zeros(flush_buffer), 1)) for _ in range(2))
    fill_counts = []
    for call in calls:  # warm up, and compute how many fills hide the host time of each call
        start_time = time.perf_counter()
        event_pair = enqueue_timed(call, 1)
        host_ms = (time.perf_counter() - start_time) * 1e3
        device.get_elapsed_ms(*event_pair)
        fill_counts.append(min(1 + math.ceil(2 * host_ms / fill_ms), 64))

    events: list[list[tuple[Any, Any]]] = [[] for _ in calls]
    for round_number in range(round_count):
        for step in range(len(calls)):
            index = (round_number + step) % len(calls)
            events[index].append(enqueue_timed(calls[index], fill_counts[index]))
    return [Timing.from_samples([device.get_elapsed_ms(*pair) for pair in event_pairs]) for event_pairs in events]
