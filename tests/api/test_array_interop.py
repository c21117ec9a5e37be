"""These tests exchange arrays with CuPy, PyTorch and JAX through DLPack and `__cuda_array_interface__`."""

import gc
import os
from types import SimpleNamespace

import numpy as np
import pytest
from support import assert_arrays_equal, assert_product, generate_random_array

import cudatool

pytestmark = pytest.mark.gpu

DELAY_CYCLES = 200_000_000
SPIN_KERNEL = 'extern "C" __global__ void spin(long long cycles) { for (auto t = clock64(); clock64() - t < cycles;); }'


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def cupy():
    return pytest.importorskip("cupy")


def wrap_cuda_array_interface(array):
    return SimpleNamespace(__cuda_array_interface__=array.__cuda_array_interface__, owner=array)


def test_matmul_result_is_shared_with_torch_and_cupy(torch, cupy):
    a, b = generate_random_array((300, 200), "f4"), generate_random_array((200, 100), "f4", 1)
    result = cudatool.matmul(torch.from_numpy(a).cuda(), cupy.asarray(b))
    tensors = [torch.from_dlpack(result), torch.as_tensor(result.array, device="cuda")]
    arrays = [cupy.from_dlpack(result), cupy.asarray(result)]
    assert {*(tensor.data_ptr() for tensor in tensors), *(array.data.ptr for array in arrays)} == {result.array.address}
    assert_arrays_equal(np.from_dlpack(result.array, device="cpu"), result.array.get())
    del result, tensors[1:], arrays
    gc.collect()
    cudatool.to_device(np.zeros((300, 100), "f4"))  # it would get the same memory, if that had been freed
    assert_product(tensors[0].cpu().numpy(), a, b)


def test_jax_array_round_trip():
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    jnp = pytest.importorskip("jax.numpy")
    result = cudatool.transpose(jnp.arange(6.0).reshape(2, 3) + 1)
    assert (type(result.array), jnp.from_dlpack(result).tolist()) == (cudatool.DeviceArray, [[1, 4], [2, 5], [3, 6]])


@pytest.mark.parametrize("dtype", ["u1", "f2", "f4", "c8", "?"])
@pytest.mark.parametrize(
    "index", [np.s_[...], np.s_[1:], np.s_[1:, 3:], np.s_[::2, ::3], np.s_[:0], np.s_[2, 1:]], ids=str
)
def test_strided_views_are_imported(torch, cupy, dtype, index):
    array = generate_random_array((37, 41), "u1").astype(dtype)
    tensor, on_gpu = torch.from_numpy(array).cuda()[index], cupy.asarray(array)[index]
    for view in (tensor, on_gpu, wrap_cuda_array_interface(tensor), wrap_cuda_array_interface(on_gpu)):
        assert_arrays_equal(cudatool.transpose(view).array.get(), array[index].T.copy())
    assert_arrays_equal(cudatool.transpose(on_gpu.T[::-1]).array.get(), array[index].T[::-1].T.copy())


def test_lazy_conjugate_and_negation_are_resolved(torch):
    tensor = torch.tensor([1 + 2j], device="cuda").conj()
    assert [np.asarray(cudatool.transpose(view))[0] for view in (tensor, tensor.imag)] == [1 - 2j, -2]


@pytest.mark.parametrize("export", [lambda array: array, wrap_cuda_array_interface], ids=["dlpack", "interface"])
def test_import_waits_for_producer_stream(torch, cupy, export):
    tensor, array, spin = torch.zeros(999, device="cuda"), cupy.zeros(999, "f4"), cupy.RawKernel(SPIN_KERNEL, "spin")
    for value in (1, 2):  # the first round compiles, which would hide a race
        torch.cuda.synchronize()
        with torch.cuda.stream(torch.cuda.Stream()):
            torch.cuda._sleep(DELAY_CYCLES)
            assert (np.asarray(cudatool.increment(export(tensor.fill_(value)))) == value + 1).all()
        with cupy.cuda.Stream(non_blocking=True):
            spin((1,), (1,), (np.int64(DELAY_CYCLES),))
            array += 1
            assert (np.asarray(cudatool.increment(export(array))) == value + 1).all()


def test_exported_memory_waits_for_consumer_stream(torch):
    ones = cudatool.to_device(np.ones(777, "f4"))
    for _ in range(2):
        with torch.cuda.stream(torch.cuda.Stream()):
            imported, written = torch.from_dlpack(cudatool.increment(ones)), cudatool.increment(ones)
            tensor = torch.from_dlpack(written)
            torch.cuda._sleep(DELAY_CYCLES)
            copied = imported.clone()
            del imported
            cudatool.increment(ones, by=7)
            torch.cuda._sleep(DELAY_CYCLES)
            tensor.fill_(5)
            assert ((np.asarray(cudatool.increment(written)) == 6).all(), bool((copied == 2).all())) == (True, True)


def test_unsupported_arrays_are_rejected(torch):
    tensor = torch.ones(3, device="cuda")
    for unsupported, message in [
        (tensor.clone().requires_grad_(), "detach"),
        (tensor.cpu().requires_grad_(), "detach"),
        (tensor.bfloat16(), "bfloat16"),
        (tensor.cpu().bfloat16(), "BFloat16"),
        (tensor.to_sparse(), "cannot be shared"),
        (cudatool.to_device([1.0, 2, 3], "sim"), "two devices, cuda:0 and sim"),
        (SimpleNamespace(__cuda_array_interface__=np.ones(3).__array_interface__), "memory of a GPU"),
    ]:
        with pytest.raises(cudatool.InputError, match=message):
            cudatool.add(tensor, unsupported)


def test_large_result_is_released_when_deleted(torch):
    column = torch.ones(2**15, 1, device="cuda")
    result = cudatool.matmul(column.expand(-1, 2).double(), column.T.expand(2, -1).double())
    memory_pool = result.array.device._memory_pool
    del result
    assert memory_pool.cached_bytes < 2**33
    assert float((column * 2).sum()) == 2**16  # PyTorch's context still works
