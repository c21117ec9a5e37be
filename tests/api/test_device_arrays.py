"""These tests cover device arrays, `read` and `write`. test_array_interop.py covers the arrays of other libraries."""

import gc
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from support import assert_arrays_equal, generate_random_array, run_cli

import cudatool
from cudatool.backends import dlpack
from cudatool.backends.array import DeviceArray
from cudatool.core.arrays import ArraySpec, normalize_strides
from cudatool.execution.device_selection import open_device
from cudatool.ops.catalog import OPERATIONS

VIEWS = {
    "transposed": lambda array: array.T,
    "odd start": lambda array: array[1:, 1:],
    "full rows at an odd offset": lambda array: array[1:],
    "strided": lambda array: array[::2, ::-3],
    "one column": lambda array: array[:, 4],
    "broadcast": lambda array: np.broadcast_to(array[2], (5, array.shape[1])),
    "no axes": lambda array: array[3, 3, ...],
    "empty": lambda array: array[:0],
}


def create_device_view(device_array, array, view):
    start = device_array.address + view.ctypes.data - array.ctypes.data
    return DeviceArray(
        device_array.device,
        start,
        ArraySpec.from_array(view),
        device_array.owner,
        normalize_strides(ArraySpec.from_array(view), view.strides),
    )


@pytest.mark.parametrize("name", OPERATIONS)
@pytest.mark.parametrize("size", [19, 0])
def test_every_operation_leaves_its_result_on_the_device(device, name, size):
    arrays = [
        generate_random_array(shape, "i2", seed) // 256
        for seed, shape in enumerate(OPERATIONS[name].get_input_shapes((size,)))
    ]
    function = partial(getattr(cudatool, name), image=OPERATIONS[name].takes_images)  # so that the results are exact
    result = function(*(cudatool.to_device(array, device) for array in arrays), verify=True)
    assert (type(result.array), result.report.device, result.report.verified) == (DeviceArray, device, True)
    assert_arrays_equal(result.array.get(), function(*arrays, device="cpu").array)


def test_chained_calls_transfer_only_final_result(device, monkeypatch):
    a, backend, download_sizes = generate_random_array((40, 40), "f4"), open_device(device), []
    device_array, download = cudatool.to_device(a, device), backend.download
    monkeypatch.setattr(backend, "upload", None)
    monkeypatch.setattr(
        backend, "download", lambda buffer, array: (download_sizes.append(array.nbytes), download(buffer, array))
    )
    result = cudatool.add(cudatool.transpose(device_array), cudatool.increment(device_array))
    np.testing.assert_array_equal(np.asarray(result), a.T + (a + 1))
    assert download_sizes == [a.nbytes]


@pytest.mark.parametrize("dtype", ["u1", "f4", "c16"])
@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_views_are_copied_on_the_device(device, view, dtype):
    array = generate_random_array((9, 13), dtype)
    device_view = create_device_view(cudatool.to_device(array, device), array, view(array))
    assert_arrays_equal(cudatool.transpose(device_view).array.get(), view(array).T.copy(order="C"))


def test_elements_at_odd_addresses_are_converted(device):
    raw = generate_random_array(41, "u1")
    device_view = create_device_view(cudatool.to_device(raw, device), raw, raw[1:].view("i4"))
    assert_arrays_equal(cudatool.increment(device_view, dtype="f8").array.get(), raw[1:].view("i4") + 1.0)


@pytest.mark.parametrize("types", [("?", "i2"), ("f2", "f8"), ("i8", "c8"), ("u1", "f2")], ids=str)
def test_device_and_host_arrays_of_different_dtypes_are_added(device, types):
    a, b = (np.arange(6).reshape(2, 3).astype(dtype) for dtype in types)
    assert_arrays_equal(
        cudatool.add(cudatool.to_device(a, device), b).array.get(), cudatool.add(a, b, device="cpu").array
    )


@pytest.mark.parametrize(
    ("value", "dtype"), [(0.5, "i4"), (2.0**63, "i8"), (-1, "u1"), (2, "?"), (1j, "f4"), (np.nan, "i2")]
)
def test_dtype_rejects_unrepresentable_values(device, value, dtype):
    with pytest.raises(cudatool.InputError, match=r"at \[1\], which"):
        cudatool.transpose(cudatool.to_device([0, value], device), dtype=dtype)


def test_dtype_warns_on_float_overflow_and_preserves_max_integer(device):
    with pytest.warns(cudatool.CudatoolWarning, match="infinite"):
        assert np.asarray(cudatool.transpose(cudatool.to_device([1e9], device), dtype="f2")) == np.inf
    assert np.asarray(cudatool.transpose(cudatool.to_device(np.uint64([2**63 - 1]), device), dtype="i8")) == 2**63 - 1


def test_device_images_preserve_alpha_and_invalid_calls_raise(device):
    pixels = generate_random_array((7, 9, 4), "u1")
    device_array = cudatool.to_device(pixels, device)
    result = cudatool.add(device_array, device_array, image=True, verify=True)
    assert_arrays_equal(result.array.get(), cudatool.add(pixels, pixels, image=True, device="cpu").array)
    with pytest.raises(cudatool.ResultOverflowError):
        cudatool.add(device_array, device_array)
    with pytest.raises(cudatool.UsageError, match="conflicts with device='cpu'"):
        cudatool.transpose(device_array, device="cpu")
    with pytest.raises(cudatool.InputError, match="cannot hold <U1"):
        cudatool.to_device(["a"], device)


def test_result_does_not_alias_input(device):
    gray = cudatool.to_device(np.ones((3, 3), "u1"), device)
    assert cudatool.gray(gray).array.address != gray.address


def test_memory_is_freed_with_last_reference():
    memory = open_device("sim").memory
    gc.collect()
    allocation_count = len(memory)
    imported = np.from_dlpack(cudatool.increment(cudatool.to_device([1, 2], "sim")))
    assert (imported.tolist(), len(memory)) == ([2, 3], allocation_count + 1)
    del imported
    assert len(memory) == allocation_count


def test_dlpack_copy_does_not_alias_array():
    device_array = cudatool.to_device([1.0], "sim")
    np.from_dlpack(device_array, copy=True)[0] = 5
    np.from_dlpack(device_array)[0] += 1
    assert (device_array.get().tolist(), hasattr(device_array, "__cuda_array_interface__")) == ([2.0], False)


@pytest.mark.parametrize("version", [None, (1, 0)])
def test_capsule_layout_matches_exported_view(version):
    view = generate_random_array((5, 7), "c8")[1:, ::-2]
    assert dlpack.read_capsule_layout(view.__dlpack__(max_version=version)) == (
        view.ctypes.data,
        ArraySpec.from_array(view),
        view.strides,
    )


def test_host_result_supports_array_protocols():
    result = cudatool.transpose(cudatool.increment([[1, 2]], device="cpu"), device="cpu")
    assert np.asarray(result).tolist() == np.from_dlpack(result).tolist() == [[2], [3]]
    assert (result.shape, result.dtype, hasattr(result, "__cuda_array_interface__")) == ((2, 1), np.int64, False)


def test_concurrent_calls_return_correct_results(device):
    def compute_triple(i):
        device_array = cudatool.to_device(np.full(99, i), device)
        return np.asarray(cudatool.add(device_array, device_array))[-1] + cudatool.add([i], [0], device=device).array[0]

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(compute_triple, range(16))) == list(range(0, 48, 3))


def test_read_and_write_match_cli(working_directory):
    run_cli("gen in.png --size 9x7")
    run_cli("gray in.png cli.jpg --quality 50")
    cudatool.write(
        working_directory / "api.jpg", cudatool.gray(cudatool.to_device(cudatool.read("in.png"), "sim")), quality=50
    )
    assert Path("api.jpg").read_bytes() == Path("cli.jpg").read_bytes()
    Path("a.csv").write_text("1,5;NA\n")
    assert_arrays_equal(cudatool.read("a.csv", missing="nan", dtype="f4"), np.float32([[1.5, np.nan]]))
    with pytest.raises(cudatool.OutputError, match="exists"):
        cudatool.write("a.csv", [1], no_clobber=True)
    with pytest.raises(cudatool.UsageError, match="1 to 100"):
        cudatool.write("a.jpg", [[1]], quality=0)
