"""The functions and classes that `import cudatool` exports."""

from cudatool.api.files import read, write
from cudatool.api.kernel_launch import LaunchResult, launch
from cudatool.api.operations import (
    add,
    blur,
    convert,
    convolve,
    divide,
    gray,
    increment,
    matmul,
    multiply,
    subtract,
    transpose,
)
from cudatool.api.placement import to_device
from cudatool.api.result import Result
from cudatool.backends.array import DeviceArray

__all__ = [
    "DeviceArray",
    "LaunchResult",
    "Result",
    "add",
    "blur",
    "convert",
    "convolve",
    "divide",
    "gray",
    "increment",
    "launch",
    "matmul",
    "multiply",
    "read",
    "subtract",
    "to_device",
    "transpose",
    "write",
]
