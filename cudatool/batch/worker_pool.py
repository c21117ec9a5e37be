"""Runs a long batch in forked worker processes, because threads that decode and encode would contend for the GIL.

Each thread of the pool sends a chunk of items to an idle worker, and serves that worker's device requests until the
chunk is complete. So only the parent has a CUDA context: a context does not survive `fork`, each new one costs time and
memory, and only one runs on a GPU at a time. The thread itself runs any job that the worker could not complete.
"""

import ctypes
import itertools
import os
import signal
import socket
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from queue import SimpleQueue

from cudatool.batch.job_runner import JobResult, JobRunner
from cudatool.batch.plan import BatchItem
from cudatool.batch.protocol import Channel, ChunkResult, DeviceRequest, SharedBuffer, SharedBuffers
from cudatool.batch.request_handler import RequestHandler
from cudatool.batch.worker import ABORT_SIGNAL, Worker
from cudatool.core import diagnostics
from cudatool.core.errors import CudatoolError
from cudatool.core.threads import map_in_threads
from cudatool.io.resource_limits import can_map

_MAX_DEVICE_WORKERS = 64
_MAX_GPU_CODEC_WORKERS = 16  # more would only wait for the codec's sessions
# Every chunk costs the parent some time, but large chunks leave workers idle at the end of the batch.
_MAX_CHUNK_SIZE = 8
_MIN_CHUNKS_PER_WORKER = 24
_MIN_GPU_CODEC_CHUNKS_PER_WORKER = 4  # here the parent is the bottleneck
_M_ARENA_MAX = -8  # from glibc's malloc.h
_SMALL_STACK_BYTES = 256 << 10


class _WorkerProcess:
    """Forks a worker, and holds the parent's end of its channel."""

    def __init__(self, jobs: JobRunner, uses_device: bool) -> None:
        buffers = SharedBuffers(SharedBuffer(), SharedBuffer()) if uses_device else None
        self.handler = RequestHandler(jobs, buffers) if buffers else None
        self.channel, worker_channel = map(Channel, socket.socketpair())
        parent_pid = os.getpid()
        # Python warns about other threads. Those belong to the driver and to BLAS, whose locks a worker never takes.
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            self.pid = os.fork()
        if not self.pid:
            Worker(jobs, worker_channel, buffers).serve_chunks(parent_pid)
        worker_channel.close()

    def run_chunk(self, chunk: Sequence[BatchItem]) -> ChunkResult | None:
        """Send `chunk`, and serve the worker's requests until its result arrives. Return None if the worker died."""
        try:
            self.channel.send(chunk)
            while isinstance(message := self.channel.receive(), DeviceRequest) and self.handler:
                self.channel.send(self.handler.handle_request(message))
        except (EOFError, OSError):
            return None
        if not isinstance(message, ChunkResult):
            raise message
        return message


class _WorkerPool:
    def __init__(self, jobs: JobRunner) -> None:
        self._jobs, self._workers, self._idle_workers = jobs, list[_WorkerProcess](), SimpleQueue[_WorkerProcess]()

    def start_workers(self, worker_count: int, uses_device: bool) -> None:
        for _ in range(worker_count):
            self._workers.append(worker := _WorkerProcess(self._jobs, uses_device))
            self._idle_workers.put(worker)
        self._jobs.cancellation.add_callback(lambda: self.signal_workers(signal.SIGTERM))

    def run_chunk(self, chunk: Sequence[BatchItem]) -> ChunkResult:
        worker = self._idle_workers.get()
        try:
            result = worker.run_chunk(chunk)
        finally:
            self._idle_workers.put(worker)
        if not result:
            error = CudatoolError("a worker was killed, possibly because memory ran out; use a smaller --jobs")
            self._jobs.cancellation.cancel(error)
            return ChunkResult({}, [])
        for index, item in enumerate(chunk):
            if index not in result.results:
                result.results[index] = self._jobs.run_job(item)
        return result

    def signal_workers(self, number: int) -> None:
        for worker in self._workers:
            os.kill(worker.pid, number)

    def close(self) -> None:
        workers, self._workers = self._workers, []  # a process ID must not be signaled after `waitpid`
        for worker in workers:
            worker.channel.shutdown()
        for worker in workers:
            if worker.handler:
                worker.handler.close()
            worker.channel.close()
            os.waitpid(worker.pid, 0)


@contextmanager
def map_in_workers(
    jobs: JobRunner, items: Sequence[BatchItem], worker_count: int, uses_device: bool
) -> Iterator[Iterator[JobResult]]:
    """Yield an iterator over the results of `items`, in order. An exception in the `with` block aborts the workers.

    Without `uses_device`, the workers compute on the CPU and send no requests.
    """
    min_chunk_count = _MIN_CHUNKS_PER_WORKER
    if uses_device:
        worker_count = min(worker_count, _MAX_GPU_CODEC_WORKERS if jobs.template.codec else _MAX_DEVICE_WORKERS)
        if jobs.template.codec and items[0].formats == {"jpeg"}:
            min_chunk_count = _MIN_GPU_CODEC_CHUNKS_PER_WORKER
    chunk_size = min(max(len(items) // (min_chunk_count * worker_count), 1), _MAX_CHUNK_SIZE)
    chunks = jobs.cancellation.take_until_requested(itertools.batched(items, chunk_size))
    with closing(_WorkerPool(jobs)) as pool:
        pool.start_workers(worker_count, uses_device)  # before any thread starts, so that no fork copies a held lock
        with _limit_thread_memory(), map_in_threads(pool.run_chunk, chunks, worker_count) as chunk_results:
            try:
                yield _iter_job_results(chunk_results)
            except BaseException:
                pool.signal_workers(ABORT_SIGNAL)
                raise


@contextmanager
def _limit_thread_memory() -> Iterator[None]:
    """Under `ulimit -v`, keep each thread from reserving 72 MiB of address space for its malloc arena and stack."""
    if can_map(2**40):
        yield
        return
    ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)
    previous_stack_bytes = threading.stack_size(_SMALL_STACK_BYTES)
    try:
        yield
    finally:
        threading.stack_size(previous_stack_bytes)


def _iter_job_results(chunk_results: Iterator[ChunkResult]) -> Iterator[JobResult]:
    for results, messages in chunk_results:
        for level, message in messages:
            diagnostics.emit_diagnostic(level, message)
        yield from (results[index] for index in sorted(results))
