"""Implements `--codec gpu`, with which a JPEG's pixels stay on the device from decoding to encoding."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple, cast

import numpy as np

from cudatool.backends.array import ALIGNMENT, Arena, DeviceArray
from cudatool.backends.jpeg_codec import JpegCodec, JpegCodecProvider, JpegLayout, JpegSettings, UnsupportedJpegError
from cudatool.backends.protocol import Device
from cudatool.backends.strided_copy import make_kernel_compatible
from cudatool.core import diagnostics
from cudatool.core.arrays import Array, ArraySpec
from cudatool.core.errors import OutOfDeviceMemoryError
from cudatool.core.geometry import Shape, round_up
from cudatool.core.report import Report
from cudatool.execution.device_executor import fits_watchdog_timeout
from cudatool.execution.runner import Runner
from cudatool.execution.transfer import upload_array
from cudatool.io.document import WriteOptions
from cudatool.io.images.writer import get_chroma_subsampling
from cudatool.io.metadata import Metadata
from cudatool.ops.problem import Problem

_BYTES_PER_SAMPLE = 12  # the pixels, an oriented copy, the result, and nvJPEG's buffers for decoding and encoding
_MAX_STACK_SAMPLES = 64 << 20
_MAX_JPEG_EXTENT = 65500
_TOO_LARGE = "it is too large for its share of the GPU's memory"


class CodecContext(NamedTuple):
    """A device that has a codec."""

    device: Device
    codec: JpegCodec
    max_samples: int
    """The number of samples that fit in one job's share of the device's memory."""


class GpuCodec:
    """The codec of a command, which `job_count` concurrent jobs share."""

    def __init__(self, runner: Runner, job_count: int = 1) -> None:
        self._runner, self._job_count, self._open_lock = runner, job_count, threading.Lock()

    @cached_property
    def _context(self) -> CodecContext | None:
        if not (device := self._runner.device) or device.is_simulated:
            diagnostics.warn(f"--codec gpu has no effect on {device.kind if device else 'cpu'}")
            return None
        with device.activate():
            budget_bytes = min(device.get_free_bytes(), self._runner.settings.max_memory or 2**63) // self._job_count
        return CodecContext(device, cast(JpegCodecProvider, device).get_jpeg_codec(), budget_bytes // _BYTES_PER_SAMPLE)

    def _get_context(self, report: Report) -> CodecContext | None:
        with report.ms.time_stage("startup"), self._open_lock:
            return self._context

    def create_pipeline(self, report: Report) -> "ImagePipeline | None":
        """Return the pipeline for the job of `report`, or None, with a warning, if the device is not a GPU."""
        return ImagePipeline(self._runner, context, report) if (context := self._get_context(report)) else None

    @staticmethod
    def get_jpeg_settings(spec: ArraySpec, metadata: Metadata, options: WriteOptions) -> JpegSettings | None:
        """Return the settings that the CPU's encoder would use, or None if the samples need a conversion first."""
        is_image = len(spec.shape) > 1 and spec.shape[2:] in ((), (1,), (3,)) and not metadata.is_stack
        is_encodable = is_image and spec.size and max(spec.shape) <= _MAX_JPEG_EXTENT and spec.dtype == np.uint8
        if not is_encodable or options.rescale or metadata.white_level or metadata.is_inverted:
            return None
        return JpegSettings(options.quality, get_chroma_subsampling(metadata, options))

    def transcode_jpegs(
        self,
        problem: Problem,
        jpegs: Sequence[Array],
        operands: Sequence[Array],
        layout: JpegLayout,
        settings: JpegSettings,
        reports: Sequence[Report],
    ) -> Iterator[Array]:
        """Yield the encoded result of `problem` for each of `jpegs`. It is valid until the next one is requested.

        Each stage runs on a whole stack of images, so the threads of a batch exchange the locks and the GIL less
        often. Kernels still run once per image, which gives each report its own clip count. There is no CPU fallback:
        this yields nothing if the job needs one, and raises `UnsupportedJpegError` if the codec rejects an image.
        """
        if not (context := self._get_context(reports[0])):
            return
        device, spec = context.device, ArraySpec(layout.shape, np.dtype(np.uint8))
        sample_count = max(spec.size, problem.result.size)
        if sample_count > context.max_samples or not fits_watchdog_timeout(
            device, problem, self._runner.settings.kernel or ""
        ):
            return
        stack_size = max(min(context.max_samples, _MAX_STACK_SAMPLES) // sample_count, 1)
        for start in range(0, len(jpegs), stack_size):
            stack_reports = reports[start : start + stack_size]
            images = _allocate_images(device, spec, len(stack_reports))
            with context.codec.acquire_session() as session:
                for jpeg, image, report in zip(jpegs[start:], images, stack_reports, strict=False):
                    with report.ms.time_stage("read"):
                        session.decode(jpeg.data, image.address, _add_channel_axis(spec.shape))
            results = self._compute_stack(device, problem, images, operands, layout, stack_reports)
            with context.codec.acquire_session() as session:
                for result, report in zip(results, stack_reports, strict=True):
                    report.options["codec"] = "gpu"
                    with report.ms.time_stage("write"):
                        encoded = session.encode(result.address, _add_channel_axis(result.shape), settings)
                    yield encoded

    def _compute_stack(
        self,
        device: Device,
        problem: Problem,
        images: Sequence[DeviceArray],
        operands: Sequence[Array],
        layout: JpegLayout,
        reports: Sequence[Report],
    ) -> list[DeviceArray]:
        """Return the results in one allocation. A copy is cheaper than the driver's allocation for each of them."""
        results = _allocate_images(device, problem.result, len(images))
        with device.activate(), Arena(device) as arena:
            uploaded = [
                upload_array(arena.allocate_array("B", ArraySpec.from_array(array)), array, reports[0].ms)
                for array in operands
            ]
            try:
                for image, result, report in zip(images, results, reports, strict=True):
                    inputs = [_apply_orientation(image, layout), *uploaded]
                    output = self._runner.compute_on_device(device, problem, inputs, report)
                    device.copy(result.buffer, output.buffer)
            finally:
                _wait_for_default_stream(device)
        return results


class ImagePipeline:
    """Decodes, computes and encodes one image on the device, and falls back to the CPU for any step that it must.

    It sets `options.codec` in the report to `gpu`, `cpu` or `both`, according to where the job's JPEGs were coded.
    """

    def __init__(self, runner: Runner, context: CodecContext, report: Report) -> None:
        self._runner, self._report = runner, report
        self._device, self._codec, self._max_samples = context

    def _report_step(self, description: str, fallback_reason: str | None) -> None:
        options, codec_name = self._report.options, "cpu" if fallback_reason else "gpu"
        options["codec"] = codec_name if options.get("codec", codec_name) == codec_name else "both"
        if fallback_reason:
            diagnostics.emit_note(f"{description} on the CPU: {fallback_reason}")

    def decode_jpeg(
        self, content: bytes, shape: Shape | None, swaps_axes: bool, reversed_axes: tuple[int, ...], /
    ) -> DeviceArray | None:
        """Return the oriented pixels, or None, with a note, if the CPU has to decode `content`."""
        spec, pixels, reason = ArraySpec(shape or (), np.dtype(np.uint8)), None, None
        try:
            if not shape or spec.size > self._max_samples:
                raise UnsupportedJpegError(_TOO_LARGE if shape else "it is truncated, or its coding is not supported")
            (image,) = _allocate_images(self._device, spec, 1)
            with self._codec.acquire_session() as session:
                session.decode(content, image.address, _add_channel_axis(shape))
            pixels = _apply_orientation(image, JpegLayout(shape, swaps_axes, reversed_axes))
        except UnsupportedJpegError as error:
            reason = str(error)
        self._report_step(f"{self._report.inputs[0].path} is decoded", reason)
        return pixels

    def compute_pixels(self, problem: Problem, inputs: Sequence[Any], report: Report) -> Any:
        """Return the result on the device, or on the host if the first input is there or the job needs chunks."""
        runner = self._runner
        if isinstance(inputs[0], DeviceArray) and fits_watchdog_timeout(
            self._device, problem, runner.settings.kernel or ""
        ):
            with suppress(OutOfDeviceMemoryError), self._device.activate():
                return runner.compute_on_device(self._device, problem, inputs, report)
        return runner.compute_result(problem, [np.asanyarray(array) for array in inputs], report)

    def encode_jpeg(self, result: Array | DeviceArray, metadata: Metadata, options: WriteOptions) -> Array | None:
        """Return the JPEG bytes, or None, with a note, if the CPU has to encode `result`."""
        spec, encoded, reason = ArraySpec(result.shape, result.dtype), None, None
        try:
            settings = GpuCodec.get_jpeg_settings(spec, metadata, options)
            if not settings or spec.size > self._max_samples:
                raise UnsupportedJpegError(_TOO_LARGE if settings else "it needs a conversion to 8-bit gray or RGB")
            if not isinstance(result, DeviceArray):
                with self._device.activate():
                    result = upload_array(
                        Arena(self._device).allocate_array("the image", spec), result, self._report.ms
                    )
                    _wait_for_default_stream(self._device)
            with self._codec.acquire_session() as session:
                encoded = session.encode(result.address, _add_channel_axis(spec.shape), settings).copy()
        except UnsupportedJpegError as error:
            reason = str(error)
        self._report_step(f"{self._report.output.path} is encoded", reason)
        return encoded


def _allocate_images(device: Device, spec: ArraySpec, count: int) -> list[DeviceArray]:
    """Return `count` arrays in one allocation, each aligned for kernels."""
    stride = round_up(spec.nbytes, ALIGNMENT)
    with device.activate():
        stack = Arena(device).allocate_array(
            "the image stack", ArraySpec(((count - 1) * stride + spec.nbytes,), spec.dtype)
        )
    return [DeviceArray(device, stack.address + index * stride, spec, stack.owner) for index in range(count)]


def _wait_for_default_stream(device: Device) -> None:
    """The codec's streams do not wait for it, and `synchronize` would also wait for those of other threads."""
    device.get_elapsed_ms(device.record_event(), device.record_event())


def _apply_orientation(image: DeviceArray, layout: JpegLayout) -> DeviceArray:
    if not layout.swaps_axes and not layout.reversed_axes:
        return image
    with image.device.activate():
        return make_kernel_compatible(
            Arena(image.device), image.apply_orientation(layout.swaps_axes, layout.reversed_axes)
        )


def _add_channel_axis(shape: Shape) -> Shape:
    return (*shape, 1)[:3]
