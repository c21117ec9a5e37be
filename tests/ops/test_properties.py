"""Tests every kernel variant against the CPU device, on random shapes, types and blocks."""

import math

import pytest
from hypothesis import assume, given, reject, settings
from hypothesis import strategies as st
from support import generate_random_array

import cudatool
from cudatool.core.arrays import NUMBER_TYPES
from cudatool.core.geometry import Dim3
from cudatool.execution.device_selection import open_device
from cudatool.ops.catalog import OPERATIONS
from cudatool.ops.inputs import get_input_specs

EXTENT = st.sampled_from([1, 2, 3, 4, 15, 16, 17, 31, 32, 33, 48, 64, 65]) | st.integers(1, 140)

BLOCKS = [
    Dim3(x, y, z)
    for x in (1, 3, 4, 8, 16, 21, 32, 64, 100, 256, 1024)
    for y in (1, 3, 4, 8, 16, 21, 32)
    for z in (1, 2, 5)
    if x * y * z <= 1024
]


@st.composite
def draw_sample_variation(draw, operation):
    """Vary one of the operation's samples. Short axes are unchanged, since they are channels or make a shape thin."""
    size, dtype, options = draw(st.sampled_from(operation.sample_inputs))
    size = tuple(draw(EXTENT) if extent > 4 else extent for extent in size)
    assume(math.prod(size) < 200_000)
    choices = {option.name: draw(st.sampled_from(option.choices)) for option in operation.options if option.choices}
    return size, draw(st.just(dtype) | st.sampled_from(NUMBER_TYPES)), draw(st.sampled_from([choices, {}])) | options


@pytest.mark.parametrize(
    ("name", "kernel"),
    [
        pytest.param(name, kernel, id=f"{name}-{kernel.name}")
        for name, operation in OPERATIONS.items()
        for kernel in operation.kernels
    ],
)
@settings(max_examples=15)
@given(data=st.data())
def test_kernels_agree_with_the_reference(device, name, kernel, data):
    if kernel.requirement and (reason := kernel.requirement.get_unsupported_reason(open_device(device).limits)):
        pytest.skip(reason)
    size, dtype, options = data.draw(draw_sample_variation(OPERATIONS[name]))
    arrays = [
        generate_random_array(shape, dtype, seed)
        for seed, shape in enumerate(OPERATIONS[name].get_input_shapes(size, **options))
    ]
    arrays = [abs(array) if OPERATIONS[name].takes_images and array.dtype.kind == "f" else array for array in arrays]
    try:
        assume(
            not kernel.check_problem(
                OPERATIONS[name].problem_class(get_input_specs(OPERATIONS[name], arrays), **options)
            )
        )
    except (cudatool.InputError, cudatool.UsageError, cudatool.ResultOverflowError):
        reject()
    block = data.draw(st.sampled_from([None, *filter(kernel.block_constraint.accepts, BLOCKS)]))

    run_options = {"device": device, "kernel": kernel.name, "block": block, "verify": True}
    options = {**options, "image": OPERATIONS[name].takes_images}
    try:
        report = getattr(cudatool, name)(*arrays, **options, **run_options).report
    except cudatool.ResultOverflowError:
        with pytest.raises(cudatool.ResultOverflowError):
            getattr(cudatool, name)(*arrays, **options, device="cpu")
    else:
        assert (report.verified, report.kernel) == (True, kernel.name)
