"""Calls cuBLAS through ctypes, so that this baseline library needs neither PyTorch nor CuPy."""

import ctypes
from collections.abc import Sequence
from contextlib import suppress
from ctypes import c_void_p
from functools import cache

import numpy as np

from cudatool.backends.discovery import iter_wheel_libraries
from cudatool.core.arrays import DType
from cudatool.core.errors import DeviceError

_TYPE_PREFIXES = {"float32": "S", "float64": "D", "complex64": "C", "complex128": "Z"}
_CUBLAS_OP_N, _CUBLAS_OP_T = 0, 1
_CUDA_R_16F, _CUBLAS_COMPUTE_32F, _CUBLAS_GEMM_DEFAULT = 2, 68, -1


@cache
def _load_library() -> ctypes.CDLL:
    wheel_paths = map(str, iter_wheel_libraries("cublas"))
    for name in (*wheel_paths, "libcublas.so.13", "libcublas.so.12", "libcublas.so"):
        with suppress(OSError):
            return ctypes.CDLL(name)
    raise ImportError("cuBLAS")


def _call_cublas(name: str, *arguments: object) -> None:
    if status := getattr(_load_library(), name)(*arguments):
        raise DeviceError(f"{name} failed with status {status}")


@cache
def _get_handle() -> c_void_p:
    handle = c_void_p()
    _call_cublas("cublasCreate_v2", ctypes.byref(handle))
    return handle


def get_version() -> str:
    parts = [ctypes.c_int() for _ in range(3)]
    for property_type, part in enumerate(parts):
        _call_cublas("cublasGetProperty", property_type, ctypes.byref(part))
    return ".".join(str(part.value) for part in parts)


class Blas:
    """Calls column-major cuBLAS routines for one dtype. Matrices are passed as device addresses."""

    def __init__(self, dtype: DType) -> None:
        self._type_prefix, self._is_half = _TYPE_PREFIXES.get(dtype.name), dtype == np.float16
        self._scalars = [np.array(value, np.promote_types(dtype, np.float32)).tobytes() for value in (0, 1)]

    def supports_dtype(self, is_gemm: bool) -> bool:
        return bool(self._type_prefix) or (is_gemm and self._is_half)

    def gemm(
        self, m: int, n: int, k: int, a: int, b: int, c: int, is_transposed: Sequence[bool], batch: Sequence[int]
    ) -> None:
        """Enqueue C = AB. `batch` holds the number of products and the batch strides of A and B, in matrices."""
        (zero, one), (batch_count, a_step, b_step) = self._scalars, batch
        is_batched = batch_count > 1

        def describe_matrix(address: int, pitch: int, stride: int) -> tuple[object, ...]:
            return c_void_p(address), *[_CUDA_R_16F] * self._is_half, pitch, *[ctypes.c_longlong(stride)] * is_batched

        transpositions = [_CUBLAS_OP_T if flag else _CUBLAS_OP_N for flag in is_transposed]
        left = describe_matrix(a, k if is_transposed[0] else m, a_step * m * k)
        right = describe_matrix(b, n if is_transposed[1] else k, b_step * k * n)
        operands = (one, *left, *right, zero, *describe_matrix(c, m, m * n), *[batch_count] * is_batched)
        compute_options = (_CUBLAS_COMPUTE_32F, _CUBLAS_GEMM_DEFAULT) if self._is_half else ()
        suffix = "StridedBatched" * is_batched
        name = f"Gemm{suffix}Ex" if self._is_half else f"{self._type_prefix}gemm{suffix or '_v2'}"
        _call_cublas(f"cublas{name}", _get_handle(), *transpositions, m, n, k, *operands, *compute_options)

    def geam(self, transposes_a: bool, m: int, n: int, a: int, a_pitch: int, beta: int, b: int, c: int) -> None:
        """Enqueue C = A + beta B, where `beta` is 0 or 1."""
        operands = (self._scalars[1], c_void_p(a), a_pitch, self._scalars[beta], c_void_p(b), m, c_void_p(c), m)
        transposition = _CUBLAS_OP_T if transposes_a else _CUBLAS_OP_N
        _call_cublas(f"cublas{self._type_prefix}geam", _get_handle(), transposition, _CUBLAS_OP_N, m, n, *operands)
