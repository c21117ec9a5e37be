"""Resolves `--device` to a device, and falls back from an unavailable GPU where `auto` allows that.

Commands import this module before NumPy, so the devices themselves are imported only when they are opened.
"""

import os
import re
import threading
from typing import TYPE_CHECKING, cast

from cudatool.core import diagnostics
from cudatool.core.errors import DeviceUnavailableError, UsageError

if TYPE_CHECKING:
    from cudatool.backends.protocol import Device, Gpu

_open_lock = threading.Lock()
_open_devices: dict[str, "Device"] = {}


def parse_device(value: str | None) -> str:
    """Return the normalized `--device` value, or its default. Raises `UsageError` for an unknown name."""
    name = (value or os.environ.get("CUDATOOL_DEVICE") or "auto").strip().lower()
    if not re.fullmatch(r"auto|cpu|sim|cuda(:[0-9]{1,9})?", name):
        origin = "--device" if value else "CUDATOOL_DEVICE"
        raise UsageError(f"{origin} is {name!r}; choose auto, cuda, cuda:N, cpu or sim")
    return name


def parse_gpu_index(name: str) -> int:
    """Return N for `cuda:N`, and 0 for any other device name."""
    return int(name.partition(":")[2] or 0)


def open_device(name: str) -> "Device":
    """Return the simulator for `sim`, and otherwise a GPU. Raises `DeviceUnavailableError` if it cannot be used.

    Each device is opened once per process, so that its context and loaded kernels serve every job.
    """
    return _open_once("sim") if name == "sim" else open_gpu(parse_gpu_index(name))


def open_gpu(index: int) -> "Device":
    """Return the GPU with this index, like `open_device`."""
    return _open_once(f"cuda:{index}")


def get_open_gpus() -> list["Gpu"]:
    """Return the GPUs that this process has opened."""
    return [cast("Gpu", device) for device in _open_devices.values() if not device.is_simulated]


def _open_once(selector: str) -> "Device":
    if device := _open_devices.get(selector):
        return device
    with _open_lock:
        if selector not in _open_devices:
            _open_devices[selector] = _create_device(selector)
        return _open_devices[selector]


def _create_device(selector: str) -> "Device":
    if selector == "sim":
        from cudatool.simulator.device import SimDevice

        return SimDevice()
    from cudatool.backends.cuda.device import CudaDevice

    return CudaDevice(parse_gpu_index(selector))


def open_device_for_source(name: str) -> "Device":
    """Open a device that can run a user's CUDA. For `auto` without a GPU, that is the simulator."""
    try:
        device = open_device("cuda" if name == "auto" else name)
        if not device.is_simulated:  # once the source is being parsed, it is too late to fall back
            cast("Gpu", device).probe_compiler()
    except DeviceUnavailableError as error:
        return fall_back_to_simulator(name, error)
    return device


def fall_back_to_simulator(name: str, error: DeviceUnavailableError) -> "Device":
    """Return the simulator, with a warning, if the device `name` that failed is `auto`. Otherwise raise `error`."""
    if name != "auto":
        raise error if name == "sim" else DeviceUnavailableError(f"{error}. --device sim works without a GPU")
    diagnostics.warn(f"running on the simulator: {str(error).splitlines()[0]}")
    return open_device("sim")


class DeviceSelector:
    """Opens the device of a command's jobs on first use. None stands for the CPU, which runs no kernels."""

    def __init__(self, name: str, has_user_kernel: bool, has_launch_options: bool) -> None:
        self._name, self._has_user_kernel = name, has_user_kernel
        self._ignored_options_note = "; launch options were checked but had no effect" * has_launch_options
        self._lock, self._is_open = threading.Lock(), False
        self._device: Device | None = None

    @property
    def device(self) -> "Device | None":
        with self._lock:
            if not self._is_open:
                self._device, self._is_open = self._open_device(), True
            return self._device

    def fall_back(self, device: "Device", error: DeviceUnavailableError) -> None:
        """Replace `device`, whose toolkit failed at its first use. Raises `error` if there is no substitute."""
        if device.is_simulated:
            raise error
        with self._lock:
            if self._device is device:  # another job of the batch may have replaced it already
                self._device = self._open_substitute(error)

    def _open_device(self) -> "Device | None":
        if self._name == "cpu":
            if self._ignored_options_note:
                diagnostics.warn(f"--device cpu runs NumPy{self._ignored_options_note}")
            return None
        if self._has_user_kernel:
            return open_device_for_source(self._name)
        try:
            return open_device("cuda" if self._name == "auto" else self._name)
        except DeviceUnavailableError as error:
            return self._open_substitute(error)

    def _open_substitute(self, error: DeviceUnavailableError) -> "Device | None":
        if self._name == "sim" or self._has_user_kernel:
            return fall_back_to_simulator(self._name, error)
        if self._name != "auto":
            raise DeviceUnavailableError(f"{error}. --device cpu and --device sim work without a GPU")
        reason = str(error).splitlines()[0] + self._ignored_options_note
        diagnostics.warn(f"running on the CPU: {reason}. CUDATOOL_DEVICE=cpu chooses it without this warning")
        return None
