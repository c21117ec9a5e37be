"""Tests that a job gives the same result with and without chunking."""

from dataclasses import replace

import numpy as np
import pytest
from support import assert_arrays_equal, assert_product, generate_random_array

import cudatool
from cudatool.core.arrays import ArraySpec
from cudatool.core.errors import OutOfDeviceMemoryError
from cudatool.execution import cpu_executor, device_executor, transfer
from cudatool.execution.device_selection import open_device
from cudatool.ops.catalog import OPERATIONS
from cudatool.ops.chunks import ChunkPartition

CASES = {
    "gray": ("gray", [generate_random_array((37, 53, 3), "u1")], {}),
    "gray with alpha, one long row": ("gray", [generate_random_array((1, 900, 4), "u2")], {"image": True}),
    "add": ("add", [generate_random_array((5, 7, 41), "i2", seed) for seed in (0, 1)], {"overflow": "wrap"}),
    "add of two types, a row and a column": (
        "add",
        [generate_random_array((1, 900), "i1"), generate_random_array((900, 1), ">f4")],
        {},
    ),
    "add of images": ("add", [generate_random_array((30, 40, 4), "u1", seed) for seed in (0, 1)], {"image": True}),
    "increment": ("increment", [np.asfortranarray(generate_random_array((30, 41), "u1"))], {"dtype": "f4", "by": 0.5}),
    "transpose": ("transpose", [generate_random_array((37, 53), "f4")], {}),
    "permutation": ("transpose", [generate_random_array((9, 10, 23), "u2")], {"axes": (2, 0, 1)}),
    "blur": ("blur", [generate_random_array((37, 53, 3), "u1")], {"radius": 3}),
    "blur with alpha": (
        "blur",
        [generate_random_array((23, 30, 4), "u1")],
        {"radius": 2, "kernel": "naive", "image": True},
    ),
    "matmul": ("matmul", [generate_random_array((37, 20), "i1"), generate_random_array((20, 33), "i1", 1)], {}),
    "matmul by tiles": (
        "matmul",
        [generate_random_array((37, 20), "u1"), generate_random_array((20, 33), "u1", 1)],
        {"tile": 8},
    ),
    "matmul of a long K": (
        "matmul",
        [generate_random_array((3, 900), "i4"), generate_random_array((900, 2), "i4", 1)],
        {"overflow": "wrap"},
    ),
    "matmul of vectors": (
        "matmul",
        [generate_random_array(3000, "i2") >> 6, generate_random_array(3000, "i2", 1) >> 6],
        {},
    ),
}


@pytest.mark.parametrize(("name", "inputs", "options"), CASES.values(), ids=CASES)
def test_chunked_result_equals_unchunked_result(device, monkeypatch, name, inputs, options):
    operation, cpu_options = (
        getattr(cudatool, name),
        {key: value for key, value in options.items() if key not in ("kernel", "tile")},
    )
    expected = operation(*inputs, device="cpu", **cpu_options).array
    result = operation(*inputs, device=device, max_memory="3K", **options)
    assert_arrays_equal(result.array, expected)
    assert result.report.launches >= result.report.options["pieces"] > 1

    monkeypatch.setattr(cpu_executor, "MAX_CHUNK_BYTES", 4000)
    assert_arrays_equal(operation(*inputs, device="cpu", **cpu_options).array, expected)


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "c8"])
@pytest.mark.parametrize("size", [(21, 30, 19), (2, 2000, 3)], ids=str)
def test_chunked_float_matmul_preserves_accuracy(device, dtype, size):
    a, b = generate_random_array(size[:2], dtype), generate_random_array(size[1:], dtype, 1)
    assert_product(cudatool.matmul(a, b, device=device, max_memory=3000 * a.itemsize // 4).array, a, b)


@pytest.mark.parametrize(("dtype", "large"), [("f2", 60000), ("i4", 2**31 - 1), ("i8", 2**63 - 1)])
def test_partial_sum_may_exceed_result_range(device, dtype, large):
    a, b = np.repeat(np.array([large, -large], dtype), 500), np.ones(1000, dtype)
    b[0] = 2
    assert cudatool.matmul(a, b, device=device, max_memory="4K").array == large
    if dtype != "f2":
        b[1] = 2
        with pytest.raises(cudatool.ResultOverflowError, match=np.dtype(dtype).name):
            cudatool.matmul(a, b, device=device, max_memory="4K")


def test_overflow_in_last_chunk_is_detected(device):
    values = np.zeros(5000, "u1")
    values[-1] = 255
    with pytest.raises(cudatool.ResultOverflowError):
        cudatool.increment(values, device=device, max_memory="2K")


@pytest.mark.parametrize("limit", ["option", "device", "overcommitted"])
def test_memory_stays_under_the_limit(device, monkeypatch, limit):
    backend, allocations, peaks = open_device(device), {}, []
    allocate, free = backend.allocate, backend.free

    def track_allocation(name, nbytes, *arguments, **keywords):
        if limit == "device" and sum(allocations.values()) + nbytes > 20_000:
            raise OutOfDeviceMemoryError("full")
        buffer = allocate(name, nbytes, *arguments, **keywords)
        allocations[buffer] = nbytes
        peaks.append(sum(allocations.values()))
        return buffer

    def track_free(buffer, *arguments, **keywords):
        allocations.pop(buffer, 0)
        free(buffer, *arguments, **keywords)

    monkeypatch.setattr(backend, "allocate", track_allocation)
    monkeypatch.setattr(backend, "free", track_free)
    if limit == "overcommitted":  # the driver would allocate more memory than it has
        monkeypatch.setattr(device_executor, "_MIN_CHECKED_BYTES", 0)
        monkeypatch.setattr(backend, "get_free_bytes", lambda: 20_000)
    run_options = {"max_memory": 20_000} if limit == "option" else {}
    result = cudatool.blur(
        generate_random_array((60, 70), "f4"), radius=2, device=device, verify=True, **run_options
    )  # uses a workspace
    assert (10_000 < max(peaks) <= 20_000, allocations, result.report.verified) == (True, {}, True)


def test_watchdog_splits_job_into_short_launches(device, monkeypatch):
    backend, (_, (a, b), _) = open_device(device), CASES["matmul"]
    monkeypatch.setattr(backend, "limits", replace(backend.limits, has_watchdog=True, multiprocessors=1))
    monkeypatch.setattr(device_executor, "_WATCHDOG_STEPS_PER_SM", 37 * 20 * 33 // 2)
    result = cudatool.matmul(a, b, device=device)
    assert_product(result.array, a, b)
    assert result.report.options["pieces"] > 4


@pytest.mark.parametrize(
    ("name", "size", "options", "largest"),
    [
        ("add", (8192, 8192), {}, (128, 8192)),
        ("transpose", (8192, 8192), {}, (1024, 1024)),
        ("blur", (8192, 8192, 1), {"radius": 8}, (128 + 16, 8192, 1)),
        ("matmul", (8192, 256, 8192), {}, (512, 256)),
        ("matmul", (16, 2**22, 16), {}, (16, 2**16)),
    ],
)
def test_chunk_shape_minimizes_transfer_cost(name, size, options, largest):
    specs = [ArraySpec(shape, np.dtype("f4")) for shape in OPERATIONS[name].get_input_shapes(size)]
    chunks = ChunkPartition(OPERATIONS[name].problem_class(specs, **options))
    for _ in range(6):
        chunks = chunks.halve_chunks()
    assert (chunks.count, chunks.largest_chunk.operands[0].shape) == (64, largest)


def test_memory_limit_below_smallest_chunk_is_rejected(device):
    with pytest.raises(cudatool.DeviceError, match=r"smallest chunk.*--max-memory allows 1 KiB"):
        cudatool.blur(generate_random_array((60, 70), "u1"), radius=20, device=device, max_memory="1k")


@pytest.mark.parametrize("case", ["gray", "add of images", "increment", "permutation", "blur", "matmul"])
def test_staging_ring_transfers_match_cpu(device, monkeypatch, case):
    monkeypatch.setattr(transfer, "MAX_DIRECT_BYTES", 0)
    monkeypatch.setattr(transfer, "STAGING_BYTES", 200)
    name, inputs, options = CASES[case]
    expected = getattr(cudatool, name)(*inputs, device="cpu", **options).array
    for limit in (None, "3K"):
        assert_arrays_equal(
            getattr(cudatool, name)(*inputs, device=device, max_memory=limit, **options).array, expected
        )


@pytest.mark.gpu
@pytest.mark.parametrize("max_exponent", [0, 20])
def test_chunked_tensor_core_matmul_verifies(max_exponent):
    scales = 10 ** np.linspace(-max_exponent, max_exponent, 700)
    a, b = (
        (generate_random_array((2500, 700), "f8") * scales).astype("f4"),
        (generate_random_array((700, 2300), "f8") / scales[:, None]).astype("f4"),
    )
    report = cudatool.matmul(a, b, device="cuda", max_memory="30M", verify=True).report
    assert (report.options["pieces"] > 1, report.verified) == (True, True)
