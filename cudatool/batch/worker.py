"""The code of a worker process, which reads and writes files, and never uses a device itself."""

import ctypes
import os
import pickle
import signal
import sys
import time
import traceback
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache, partial
from typing import NamedTuple, NoReturn

import numpy as np

from cudatool.backends.jpeg_codec import JpegLayout
from cudatool.batch.cancellation import STOP_SIGNALS
from cudatool.batch.job_runner import JobResult, JobRunner
from cudatool.batch.plan import BatchItem
from cudatool.batch.protocol import Channel, ChunkResult, DeviceRequest, DeviceResponse, DeviceTask, SharedBuffers
from cudatool.core import diagnostics
from cudatool.core.arrays import Array, ArraySpec
from cudatool.core.geometry import Shape
from cudatool.core.report import Report
from cudatool.execution.file_job import FileJob, PreparedJob

ABORT_SIGNAL = signal.SIGRTMIN
"""Makes a worker exit. A stop signal only cancels its jobs, so that it still returns the finished ones' results."""
_PR_SET_PDEATHSIG = 1  # from linux/prctl.h
_ABORT_TIMEOUT_SECONDS = 5
_pickle_problem = lru_cache(256)(pickle.dumps)


class _OffloadUnsupportedError(BaseException):
    """A `DeviceRequest` cannot express the job. It is no `Exception`, which a reader would report as a corrupt file."""


class _PendingJob(NamedTuple):
    """A job that has read its input, and waits for the device."""

    item: BatchItem
    job: FileJob
    report: Report
    prepared: PreparedJob
    input: Array
    """The pixels, or the JPEG bytes."""


class Worker:
    """Runs chunks of jobs. With `buffers`, it sends the computations to the parent; without, it runs them in NumPy."""

    def __init__(self, jobs: JobRunner, channel: Channel, buffers: SharedBuffers | None) -> None:
        self._jobs, self._channel, self._buffers = jobs, channel, buffers
        self._stacks: dict[DeviceTask, dict[int, _PendingJob]] = {}
        """The pending jobs of each task, by index in the chunk."""

    def serve_chunks(self, parent_pid: int) -> NoReturn:
        """Run chunks until the channel is shut down or the parent exits, and then exit the process."""
        try:
            self._install_signal_handlers()
            while os.getppid() == parent_pid:
                chunk, result = self._channel.receive(), ChunkResult({}, [])
                with diagnostics.redirect_diagnostics(lambda *message, result=result: result.messages.append(message)):
                    self._run_chunk(chunk, result.results)
                self._channel.send(result)
        except Exception as error:  # the parent raises it, unless the error is that the channel is closed
            error.add_note(traceback.format_exc())
            self._channel.send(error)
        finally:
            os._exit(0)

    def _install_signal_handlers(self) -> None:
        def abort_worker(number: int, frame: object) -> None:
            signal.signal(ABORT_SIGNAL, signal.SIG_IGN)  # so that the job can remove its partial output
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(_ABORT_TIMEOUT_SECONDS)
            sys.exit(1)

        for number in STOP_SIGNALS:
            if number == signal.SIGTERM or signal.getsignal(number) != signal.SIG_IGN:  # nohup ignores SIGHUP
                signal.signal(number, self._jobs.cancellation.handle_worker_signal)
        signal.signal(ABORT_SIGNAL, abort_worker)
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ABORT_SIGNAL)

    def _run_chunk(self, chunk: Sequence[BatchItem], results: dict[int, JobResult]) -> None:
        has_codec = bool(self._jobs.template.codec)
        for index, item in enumerate(chunk):
            if not self._buffers:
                results[index] = self._jobs.run_job(item)
            # The parent streams an .npy file, which may be larger than the memory.
            elif item.formats == {"jpeg"} or not (has_codec or "npy" in item.formats):
                with suppress(_OffloadUnsupportedError):
                    results[index] = self._jobs.run_job(item, partial(self._prepare_job, index, item))
            # JPEG bytes are small, and wait for the end of the chunk. Pixels do not, so that memory stays bounded.
            while self._buffers and self._stacks and (not has_codec or index == len(chunk) - 1):
                self._run_stack(*self._stacks.popitem(), self._buffers, results)

    def _prepare_job(self, index: int, item: BatchItem, job: FileJob, report: Report) -> None:
        jpegs: list[tuple[Array, JpegLayout]] = []

        def defer_decoding(
            content: bytes, shape: Shape | None, swaps_axes: bool, reversed_axes: tuple[int, ...], /
        ) -> ArraySpec:
            if not shape:
                raise _OffloadUnsupportedError
            jpegs.append((np.frombuffer(content, np.uint8), JpegLayout(shape, swaps_axes, reversed_axes)))
            return ArraySpec((*shape[1::-1], *shape[2:]) if swaps_axes else shape, np.dtype(np.uint8))

        prepared = job.prepare_inputs(self._jobs.runner, report, defer_decoding if job.codec else None)
        input, jpeg_format = prepared.arrays[0], None
        if job.codec:
            settings = job.codec.get_jpeg_settings(prepared.problem.result, prepared.metadata, prepared.write_options)
            if not jpegs or not settings:
                raise _OffloadUnsupportedError
            input, jpeg_format = jpegs[0][0], (jpegs[0][1], settings)
        task = DeviceTask(_pickle_problem(prepared.problem), prepared.volume_layout, jpeg_format)
        self._stacks.setdefault(task, {})[index] = _PendingJob(item, job, report, prepared, input)

    def _run_stack(
        self, task: DeviceTask, stack: dict[int, _PendingJob], buffers: SharedBuffers, results: dict[int, JobResult]
    ) -> None:
        """Send one request, and write its outputs. Jobs that get no response lose their entry in `results`."""
        start_time, first = time.perf_counter(), next(iter(stack.values()))
        request = DeviceRequest(task, [], [] if first.job.shared_input else first.prepared.arrays[1:], [])
        buffers.request.clear()
        for pending in stack.values():
            if not buffers.request.can_write(pending.input):
                break
            request.inputs.append(buffers.request.write_array(pending.input))
            request.reports.append(pending.report)
        self._channel.send(request)
        response: DeviceResponse = self._channel.receive()
        request_ms = (time.perf_counter() - start_time) * 1e3
        for index in stack:
            del results[index]
        for (index, pending), (location, report) in zip(stack.items(), response, strict=False):
            report.ms.total += request_ms
            output, job = buffers.response.get_array(location), pending.job
            write = job.write_encoded if task.jpeg_format else job.write_result
            results[index] = self._jobs.run_step(pending.item, report, partial(write, pending.prepared, output, report))
