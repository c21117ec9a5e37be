"""Runs the requests of one worker process on the parent's device."""

import pickle
from collections.abc import Generator
from contextlib import ExitStack, closing, suppress
from functools import lru_cache
from typing import cast

from cudatool.backends.protocol import Gpu
from cudatool.batch.job_runner import JobRunner
from cudatool.batch.protocol import DeviceRequest, DeviceResponse, SharedBuffers
from cudatool.core.arrays import Array
from cudatool.execution.hyperstack import compute_volumes
from cudatool.execution.transfer import MAX_DIRECT_BYTES

_unpickle_problem = lru_cache(256)(pickle.loads)  # plans are cached by the identity of their problem


class RequestHandler:
    """Answers the requests that arrive in `buffers`. One thread at a time may use it."""

    def __init__(self, jobs: JobRunner, buffers: SharedBuffers) -> None:
        self._runner, self._template, self._buffers = jobs.runner, jobs.template, buffers
        self._pinned_region, self._max_input_bytes = ExitStack(), 0

    def handle_request(self, request: DeviceRequest) -> DeviceResponse:
        """Return the results up to the first error. The thread reruns the other jobs, and so reports that error."""
        response: DeviceResponse = []
        buffer = self._buffers.response
        buffer.clear()
        # A cancellation raises KeyboardInterrupt.
        with suppress(Exception, KeyboardInterrupt), closing(self._iter_results(request)) as results:
            for result, report in zip(results, request.reports, strict=True):
                if not buffer.can_write(result):
                    break
                response.append((buffer.write_array(result), report))
        return response

    def close(self) -> None:
        """Unpin the request buffer."""
        self._pinned_region.close()

    def _iter_results(self, request: DeviceRequest) -> Generator[Array, None, None]:
        task, template, reports = request.task, self._template, request.reports
        problem = _unpickle_problem(task.pickled_problem)
        inputs = [self._buffers.request.get_array(location) for location in request.inputs]
        operands = [template.shared_input.array] if template.shared_input else request.scalars
        if task.jpeg_format and template.codec:
            yield from template.codec.transcode_jpegs(problem, inputs, operands, *task.jpeg_format, reports)
            return
        for pixels, report in zip(inputs, reports, strict=True):
            with report.ms.time_stage("startup"):
                self._pin_request_buffer(pixels.nbytes)
            yield compute_volumes(self._runner.compute_result, problem, [pixels, *operands], task.volume_layout, report)

    def _pin_request_buffer(self, nbytes: int) -> None:
        """Pin all of the used part, or nothing: a larger image is uploaded through pinned staging buffers anyway."""
        if nbytes > self._max_input_bytes:
            self._pinned_region.close()
            self._max_input_bytes = 1 << (nbytes - 1).bit_length()
            if nbytes <= MAX_DIRECT_BYTES and (device := self._runner.device) and not device.is_simulated:
                region = self._buffers.request.memory[: self._max_input_bytes]
                self._pinned_region.enter_context(cast(Gpu, device).pin_host_memory(region))
