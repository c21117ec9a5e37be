"""This module reads and creates DLPack capsules."""

import ctypes
from functools import lru_cache
from types import SimpleNamespace
from typing import Any

import numpy as np

from cudatool.core.arrays import NUMBER_TYPES, ArraySpec, normalize_strides
from cudatool.core.errors import InputError
from cudatool.core.geometry import Shape

CPU, CUDA, CUDA_MANAGED = 1, 2, 13  # from DLDeviceType
_TYPE_CODES = {"i": 0, "u": 1, "f": 2, "c": 5, "b": 6}  # from DLDataTypeCode
_BFLOAT = 4
_DTYPES = {(_TYPE_CODES[dtype.kind], 8 * dtype.itemsize, 1): dtype for dtype in map(np.dtype, (*NUMBER_TYPES, "bool"))}
MAX_VERSION = (1, 0)
_READ_ONLY, _IS_COPIED = 1 << 0, 1 << 1  # DLPACK_FLAG_BITMASK_*

_get_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
_get_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_size_t),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


class _VersionedTensor(ctypes.Structure):
    _fields_ = (
        ("major", ctypes.c_uint32),
        ("minor", ctypes.c_uint32),
        ("manager_ctx", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
        ("tensor", _Tensor),
    )


def _get_versioned_tensor(capsule: Any) -> _VersionedTensor | None:
    """Return None for an unversioned capsule, which has no flags."""
    if (name := _get_capsule_name(capsule)) != b"dltensor_versioned":
        return None
    versioned = _VersionedTensor.from_address(_get_capsule_pointer(capsule, name))
    if versioned.major != MAX_VERSION[0]:  # another major version may have another layout
        raise InputError(f"the array uses DLPack {versioned.major}.{versioned.minor}; only version 1 is supported")
    return versioned


def _get_tensor(capsule: Any) -> _Tensor:
    versioned = _get_versioned_tensor(capsule)
    return (
        versioned.tensor
        if versioned
        else _Tensor.from_address(_get_capsule_pointer(capsule, _get_capsule_name(capsule)))
    )


def is_read_only(capsule: Any) -> bool:
    versioned = _get_versioned_tensor(capsule)
    return bool(versioned and versioned.flags & _READ_ONLY)


def set_copied_flag(capsule: Any) -> None:
    """Tell the consumer that it is the only owner of the data."""
    if versioned := _get_versioned_tensor(capsule):
        versioned.flags |= _IS_COPIED


def read_capsule_layout(capsule: Any) -> tuple[int, ArraySpec, Shape | None]:
    """Return the address, spec and byte strides. The capsule is not consumed, so it still owns the memory."""
    tensor = _get_tensor(capsule)
    rank, strides = tensor.ndim, tensor.strides
    spec, byte_strides = _decode_layout(
        tensor.code, tensor.bits, tensor.lanes, (*tensor.shape[:rank],), (*strides[:rank],) if strides else ()
    )
    return tensor.data + tensor.byte_offset, spec, byte_strides


@lru_cache(256)
def _decode_layout(code: int, bits: int, lanes: int, shape: Shape, strides: Shape) -> tuple[ArraySpec, Shape | None]:
    if (dtype := _DTYPES.get((code, bits, lanes))) is None:
        name = "bfloat16" if code == _BFLOAT else f"DLPack type {code} with {bits} bits"
        raise InputError(f"an array of {name} is not supported; convert it to one of NumPy's types, such as float32")
    spec = ArraySpec(shape, dtype)
    # CuPy divides a negative stride as if it were unsigned. The byte stride is still correct modulo 2^64.
    return spec, normalize_strides(spec, tuple(ctypes.c_int64(stride * dtype.itemsize).value for stride in strides))


def create_capsule(interface: dict[str, Any], owner: object, device: tuple[int, int], max_version: Any) -> Any:
    """Return a capsule for the array `interface` on the DLPack `device`, which keeps `owner` alive.

    NumPy creates it from an array that is never read, because NumPy's deleter is safe on any thread and at shutdown.
    """
    array = np.asarray(SimpleNamespace(__array_interface__=interface, owner=owner))
    capsule = array.__dlpack__(max_version=max_version)
    tensor = _get_tensor(capsule)
    tensor.device_type, tensor.device_id = device
    return capsule
