"""Moves arrays between the host and a device, and checks that a call's inputs are on one device."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from cudatool.api.provenance import find_provenance
from cudatool.api.result import Result
from cudatool.backends.array import Arena, DeviceArray
from cudatool.backends.protocol import Device
from cudatool.backends.strided_copy import copy_strided
from cudatool.core import diagnostics
from cudatool.core.arrays import Array, ArraySpec
from cudatool.core.errors import DeviceUnavailableError, InputError, UsageError
from cudatool.core.report import StageTimings
from cudatool.execution.array_interop import find_array_device, import_device_array
from cudatool.execution.device_selection import open_device, parse_device
from cudatool.execution.transfer import upload_array


def unwrap_result(value: Any) -> Any:
    """Return the array of a `Result`, and any other value as it is."""
    return value.array if isinstance(value, Result) else value


def find_common_device(devices: Iterable[Device | None], requested: str | None) -> Device | None:
    """Return the device that holds some of the inputs, or None. Raises if there are two, or `requested` is another."""
    if not (distinct_devices := list(dict.fromkeys(filter(None, devices)))):
        return None
    common, *others = distinct_devices
    if others:
        raise InputError(
            f"the inputs are on two devices, {common.selector} and {others[0].selector}; move one with to_device"
        )
    if requested and parse_device(requested) not in ("auto", common.kind, common.selector):
        raise UsageError(
            f"an input is on {common.selector}, which conflicts with device={requested!r}; move it, or omit `device`"
        )
    return common


def to_device(array: Any, device: str | None = None) -> DeviceArray:
    """Return a copy of `array` on `cuda`, `cuda:N` or `sim`. By default, an array on a device is copied there.

    Raises `InputError` for a type that kernels do not support, and `DeviceError` if the device is unavailable.
    """
    array = unwrap_result(array)
    source_device = find_array_device(array)
    target = source_device if source_device and device in (None, "auto") else _open_array_device(parse_device(device))
    if source_device is not target:
        array = convert_to_host_array(array)
        if array.dtype.kind not in "biufc" or array.dtype.char in "gG":
            raise InputError(f"a device cannot hold {array.dtype}; convert the array to a standard numeric type")
    with target.activate(), Arena(target) as arena:
        if source_device is target:
            source = import_device_array(array, target)
            copy_strided(arena, result := arena.allocate_array("the array", source.spec), source)
        else:
            result = upload_array(arena.allocate_array("the array", ArraySpec.from_array(array)), array, StageTimings())
            target.synchronize()
        return arena.detach_array(result)


def _open_array_device(name: str) -> Device:
    if name == "cpu":
        raise UsageError("to_device takes cuda, cuda:N or sim; for cpu, use the NumPy array as it is")
    try:
        return open_device("cuda" if name == "auto" else name)
    except DeviceUnavailableError as error:
        if name != "auto":
            raise
        diagnostics.warn(f"using the simulator: {str(error).splitlines()[0]}")
        return open_device("sim")


def convert_to_host_array(value: Any) -> Array:
    """Return `value` as a NumPy array, downloading it if necessary. Raises `InputError` if it is not an array."""
    value = unwrap_result(value)
    if type(value) is np.ndarray:
        return value
    if find_array_device(value):
        return (value if isinstance(value, DeviceArray) else to_device(value)).get()
    if provenance := find_provenance(value):
        return provenance.document.array
    if np.ma.is_masked(value):
        raise InputError("a masked array would lose its mask; pass array.filled(value)")
    try:
        return np.asarray(value)
    except ValueError as error:
        raise InputError(f"the input is not an array, as when its rows differ in length: {error}") from None
    except (TypeError, RuntimeError) as error:
        raise InputError(f"NumPy cannot convert this {type(value).__name__}: {error}") from None
