"""Imports other libraries' GPU arrays without a copy, through DLPack or `__cuda_array_interface__`."""

import sys
from typing import Any

import numpy as np

from cudatool.backends import dlpack
from cudatool.backends.array import DeviceArray
from cudatool.backends.cuda import libcuda
from cudatool.backends.protocol import Device
from cudatool.core.arrays import ArraySpec, normalize_strides
from cudatool.core.errors import InputError
from cudatool.execution.device_selection import open_gpu

_LEGACY_DEFAULT_STREAM = 1  # its number in both protocols


def find_array_device(value: Any) -> Device | None:
    """Return the device that holds `value`, or None for the host. Raises `InputError` for an unusable tensor."""
    if type(value) is np.ndarray:
        return None
    if isinstance(value, DeviceArray):
        return value.device
    if getattr(value, "requires_grad", False):
        raise InputError("the tensor requires gradients, which cudatool does not compute; pass tensor.detach()")
    if _is_torch_tensor(value) and value.is_cuda:
        return open_gpu(value.get_device())
    if hasattr(value, "__dlpack_device__"):
        try:
            kind, index = value.__dlpack_device__()
        except (BufferError, ValueError) as error:
            raise InputError(f"the array is not on one device that cudatool can use: {error}") from None
        return open_gpu(index) if kind in (dlpack.CUDA, dlpack.CUDA_MANAGED) else None
    if interface := getattr(value, "__cuda_array_interface__", None):
        return open_gpu(libcuda.get_pointer_device(address) if (address := interface["data"][0]) else 0)
    return None


def _is_torch_tensor(value: Any) -> bool:
    return type(value) is getattr(sys.modules.get("torch"), "Tensor", None)


def _export_capsule(value: Any, device: Device) -> Any:
    """PyTorch's `__dlpack__` takes some 30 µs to find out that a tensor on our stream needs no waiting."""
    if _is_torch_tensor(value):
        torch = sys.modules["torch"]
        if (get_current_stream := getattr(torch._C, "_cuda_getCurrentRawStream", None)) and not get_current_stream(
            device.index
        ):
            return torch.utils.dlpack.to_dlpack(value)
    try:
        return value.__dlpack__(stream=_LEGACY_DEFAULT_STREAM, max_version=dlpack.MAX_VERSION)
    except TypeError:  # the protocol's way to negotiate with a producer that has no `max_version`
        return value.__dlpack__(stream=_LEGACY_DEFAULT_STREAM)


def import_device_array(value: Any, device: Device) -> DeviceArray:
    """Return a view of `value` on the activated `device`, whose later work waits for the work of the producer."""
    if isinstance(value, DeviceArray):
        value.wait_for_consumers()
        return value
    if hasattr(value, "is_neg") and (value.is_neg() or value.is_conj()):  # PyTorch keeps these two pending
        value = value.resolve_conj().resolve_neg()
    if hasattr(value, "__dlpack__"):
        try:
            capsule = _export_capsule(value, device)
        except (BufferError, RuntimeError, TypeError, ValueError) as error:
            raise InputError(f"this {type(value).__name__} cannot be shared: {error}") from None
        address, spec, strides = dlpack.read_capsule_layout(capsule)
        return DeviceArray(device, address, spec, capsule, strides, dlpack.is_read_only(capsule))

    interface = value.__cuda_array_interface__
    dtype = np.dtype(interface["typestr"])
    if interface.get("mask") is not None or dtype.kind not in "biufc" or not dtype.isnative:
        raise InputError(f"a GPU array must hold plain numbers and have no mask, but its type is {dtype}")
    if interface.get("stream", "unspecified") not in (
        None,
        _LEGACY_DEFAULT_STREAM,
    ):  # before version 3, it may be any stream
        device.synchronize()
    spec = ArraySpec(tuple(interface["shape"]), dtype)
    address, is_read_only = interface["data"]
    return DeviceArray(device, address, spec, value, normalize_strides(spec, interface.get("strides")), is_read_only)
