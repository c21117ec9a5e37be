"""Tests the selection of the default kernel for each architecture and toolkit. No GPU is needed."""

import numpy as np
import pytest

import cudatool
from cudatool.core.arrays import ArraySpec
from cudatool.core.errors import UsageError
from cudatool.core.geometry import DeviceLimits
from cudatool.execution.device_selection import open_device
from cudatool.ops.catalog import OPERATIONS
from cudatool.ops.kernel import choose_kernel
from cudatool.ops.matmul.problem import Matmul


def select_kernel_name(size, dtype, architecture, toolkit, name=None, **properties):
    problem = Matmul([ArraySpec(shape, np.dtype(dtype)) for shape in OPERATIONS["matmul"].get_input_shapes(size)])
    limits = DeviceLimits(multiprocessors=132, architecture=architecture, toolkit=toolkit, **properties)
    return choose_kernel(problem.kernels, problem, name, None, limits).name


@pytest.mark.parametrize(
    ("architecture", "toolkit", "float32_kernel", "int32_kernel"),
    [
        (90, (13, 0, 88), "wgmma", "wgmma"),
        (90, (12, 3, 52), "wgmma", "wgmma"),
        (90, (), "wgmma", "wgmma"),
        (90, (12, 2, 140), "mma", "mma"),
        (80, (12, 0, 76), "mma", "mma"),
        (75, (13, 0, 88), "register", "register"),
    ],
)
def test_default_is_fastest_kernel_supported_by_architecture_and_toolkit(
    architecture, toolkit, float32_kernel, int32_kernel
):
    assert [select_kernel_name((4096,), dtype, architecture, toolkit) for dtype in ("f4", "i4")] == [
        float32_kernel,
        int32_kernel,
    ]


def test_thin_product_selects_kernel_with_split_k():
    assert [select_kernel_name((64, 100_000, 64), "f2", 90, toolkit) for toolkit in ((13, 0), (12, 2))] == [
        "wgmma",
        "mma",
    ]


@pytest.mark.parametrize(
    ("size", "dtype", "kernel"),
    [
        ((300,), "f4", "slices"),
        ((150, 20_000, 7000), "f4", "fused"),
        ((9000, 70, 9000), "f4", "wgmma"),
        ((9000, 9000, 2), "f4", "vector"),
        ((30, 100_000, 9000), "f4", "register"),
        ((5000, 50, 50, 50), "f4", "small"),
        ((3000,), "c8", "wgmma"),
        ((1000,), "f8", "mma"),
        ((6000,), "f8", "wgmma"),
        ((6000, 140_000, 6000), "f8", "mma"),
    ],
)
def test_cost_model_selects_expected_kernel_on_hopper(size, dtype, kernel):
    assert select_kernel_name(size, dtype, 90, (13, 0)) == kernel


def test_geforce_uses_tensor_cores_for_float64_but_not_float32():
    assert [select_kernel_name((4096,), dtype, 89, (13, 0), is_geforce=True) for dtype in ("f8", "f4")] == [
        "mma",
        "register",
    ]
    assert select_kernel_name((4096,), "f4", 89, (13, 0)) == "mma"


def test_explicit_kernel_requires_supported_toolkit_version():
    with pytest.raises(UsageError, match=r"needs CUDA 12\.3 or later, and nvcc is 12\.2\.140"):
        select_kernel_name((4096,), "f4", 90, (12, 2, 140), "wgmma")


def test_default_kernel_falls_back_after_compile_error(monkeypatch):
    device = open_device("sim")
    compile = device.compile

    def compile_without_dp4a(program):
        if program.entry == "blur_stencil":
            raise program.create_compile_error("nvcc", "error: __dp4a is undefined")
        return compile(program)

    monkeypatch.setattr(device, "compile", compile_without_dp4a)
    monkeypatch.setattr("cudatool.execution.kernel_launch._not_compiling", set())
    with pytest.warns(cudatool.CudatoolWarning, match="leaving out the stencil kernel"):
        report = cudatool.blur(np.ones((9, 9), "u1"), device="sim", verify=True).report
    assert (report.device, report.kernel) == ("sim", "paired")


@pytest.mark.parametrize(("architecture", "kernel"), [(60, "paired"), (61, "stencil")])
def test_blur_selects_stencil_only_with_dp4a(architecture, kernel):
    problem = OPERATIONS["blur"].problem_class([ArraySpec((64, 64), np.dtype("u1"))])
    assert choose_kernel(problem.kernels, problem, None, None, DeviceLimits(architecture=architecture)).name == kernel
