"""These tests cover DLPack's versions and flags."""

import ctypes

import numpy as np
import pytest
from support import assert_arrays_equal, generate_random_array

import cudatool
from cudatool.backends import dlpack
from cudatool.execution import array_interop

# Offsets and flag values of DLManagedTensorVersioned in dlpack.h.
MAJOR_VERSION_OFFSET, FLAGS_OFFSET = 0, 24
IS_COPIED = 2

OVERWRITING_KERNEL = """
__global__ void add(float* a, const float* b, float* c, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) c[i] = a[i] += b[i];
}
"""


def get_field(capsule, offset, field_type):
    get_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )
    return field_type.from_address(get_pointer(capsule, b"dltensor_versioned") + offset)


class Producer:
    """A DLPack producer that exports through NumPy, which rejects an unversioned capsule of read-only data."""

    def __init__(self, array, is_read_only=False):
        self.array, self.is_read_only = array, is_read_only

    def __dlpack_device__(self):
        return dlpack.CUDA, 0

    def __dlpack__(self, *, stream=None, max_version=None):
        array = self.array
        interface = {"shape": array.shape, "typestr": array.dtype.str, "data": (array.address, self.is_read_only)}
        return dlpack.create_capsule(interface | {"version": 3}, array, self.__dlpack_device__(), max_version)


class UnversionedProducer(Producer):
    def __dlpack__(self, *, stream=None):
        return super().__dlpack__()


class Version2Producer(Producer):
    def __dlpack__(self, **options):
        get_field(capsule := super().__dlpack__(**options), MAJOR_VERSION_OFFSET, ctypes.c_uint32).value = 2
        return capsule


@pytest.fixture
def device_array(device, monkeypatch):
    array = cudatool.to_device(generate_random_array(300, "f4"), device)
    monkeypatch.setattr(array_interop, "open_gpu", lambda index: array.device)
    return array


def test_read_only_array_is_accepted(device_array):
    result = cudatool.add(Producer(device_array, is_read_only=True), device_array)
    assert_arrays_equal(result.array.get(), 2 * device_array.get())


def test_user_kernel_cannot_write_to_a_read_only_array(device_array, tmp_path):
    (source := tmp_path / "add.cu").write_text(OVERWRITING_KERNEL)
    expected, ones = device_array.get(), np.ones(300, "f4")
    roles = {"a": "a", "b": "b", "c": "out"}
    result = cudatool.add(Producer(device_array, is_read_only=True), ones, source=source, args=roles)
    assert_arrays_equal(result.array.get(), expected + 1)
    assert_arrays_equal(device_array.get(), expected)


def test_producer_without_max_version_is_accepted(device_array):
    assert_arrays_equal(cudatool.to_device(UnversionedProducer(device_array)).get(), device_array.get())


def test_unsupported_major_version_is_rejected(device_array):
    with pytest.raises(cudatool.InputError, match="DLPack 2"):
        cudatool.transpose(Version2Producer(device_array))


@pytest.mark.parametrize(("copy", "expected_flags"), [(True, IS_COPIED), (False, 0), (None, 0)])
def test_only_a_copy_has_the_is_copied_flag(device_array, copy, expected_flags):
    capsule = device_array.__dlpack__(max_version=(1, 0), copy=copy)
    assert get_field(capsule, FLAGS_OFFSET, ctypes.c_uint64).value == expected_flags


@pytest.mark.gpu
def test_download_has_the_is_copied_flag():
    capsule = cudatool.to_device([1.0], "cuda").__dlpack__(max_version=(1, 0), dl_device=(dlpack.CPU, 0))
    assert get_field(capsule, FLAGS_OFFSET, ctypes.c_uint64).value == IS_COPIED
