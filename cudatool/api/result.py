"""The return value of an operation."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from cudatool.core.arrays import Array, DType
from cudatool.core.geometry import Shape
from cudatool.core.report import Report


@dataclass(frozen=True)
class Result:
    """An array with the report of its job. It can be passed wherever the array can."""

    array: Any
    """A NumPy array, or a `DeviceArray` if an input was on a device."""
    report: Report

    @property
    def shape(self) -> Shape:
        return tuple(self.array.shape)

    @property
    def dtype(self) -> DType:
        dtype: DType = self.array.dtype
        return dtype

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.array, dtype, copy=copy)

    @property
    def __cuda_array_interface__(self) -> Any:
        return self.array.__cuda_array_interface__

    def __dlpack__(self, **options: Any) -> Any:
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self) -> Any:
        return self.array.__dlpack_device__()
