"""Runs a problem with NumPy, in chunks that keep its temporary arrays small."""

import statistics
import time
from collections.abc import Sequence

from cudatool.core.arrays import Array
from cudatool.core.regions import get_full_region
from cudatool.core.report import Report
from cudatool.execution.progress import Progress
from cudatool.ops.chunks import ChunkPartition
from cudatool.ops.problem import Problem
from cudatool.ops.stores import Store

MAX_CHUNK_BYTES = 640 << 20


def run_on_cpu(
    problem: Problem, operands: Sequence[Array], store: Store, repeat: int, report: Report, progress: Progress
) -> float:
    """Pass the result to `store`, and return the milliseconds of the computation: the median of `repeat` runs."""
    medians, ms = [], report.ms

    def run_chunk(chunk: Problem, parts: Sequence[Array], store: Store) -> None:
        with ms.time_stage("read"):
            arrays, times = chunk.load_operands(parts), []
        for _ in range(1 + repeat):
            start = time.perf_counter()
            result, clipped_count = chunk.compute_on_cpu(*arrays)
            times.append((time.perf_counter() - start) * 1e3)
        medians.append(statistics.median(times[1:] or times))
        if problem.counts_clipping:
            report.add_clipped(clipped_count)
        with ms.time_stage("write"):
            store(get_full_region(result.shape), result)
        progress.add_work(1)

    chunks = ChunkPartition(problem).split_until(lambda chunk: chunk.host_bytes <= MAX_CHUNK_BYTES)
    progress.start_chunks(chunks.count)
    if clip_correction := chunks.run_chunks(operands, run_chunk, store):
        report.add_clipped(clip_correction)
    return sum(medians)
