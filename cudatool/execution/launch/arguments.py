"""Binds named arguments to a kernel's parameters and to its `__constant__` and `__device__` variables."""

import difflib
import math
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from cudatool.core import diagnostics
from cudatool.core.errors import InputError, UsageError
from cudatool.core.geometry import Shape, format_shape
from cudatool.execution.launch.values import (
    ArgumentValue,
    check_element_shape,
    convert_argument,
    parse_numbers,
    reshape_to_declaration,
)
from cudatool.frontend.reflection import CType
from cudatool.frontend.source.kernels import KernelDeclaration, KernelSource
from cudatool.frontend.source.parameters import Parameter
from cudatool.io.document import ReadOptions
from cudatool.ops.generate import create_generator

_DIMENSION_PATTERN = re.compile(r"(?P<array>[A-Za-z_][\w:]*)\.(?P<dimension>rows|cols|depth|channels|size)")


class ArgumentBinder:
    """Checks argument names on construction. `bind_values` converts the values once the C types are known."""

    def __init__(
        self,
        source: KernelSource,
        kernel: KernelDeclaration,
        arguments: Mapping[str, Any],
        output_names: Collection[str],
    ) -> None:
        """Raise `UsageError` for an unknown or missing name. `output_names` are the arrays to read after the launch."""
        self._source, self._kernel, self._output_names = source, kernel, output_names
        defaults = {param.name: param.default for param in kernel.parameters if parse_numbers(param.default or "")}
        self._arguments = {**defaults, **arguments}
        parameter_names = [param.name for param in kernel.parameters]
        variables = {variable.name: variable for variable in source.variables if variable.name not in parameter_names}
        with self._append_signature_to_errors():
            for name in (*arguments, *output_names):
                if name not in parameter_names and name not in variables:
                    suggestion = _format_suggestion(str(name), [*parameter_names, *variables])
                    raise UsageError(f"{kernel.name} has no parameter or variable {name}{suggestion}")
            if missing_names := [name for name in parameter_names if name not in self._arguments]:
                raise UsageError(f"no value is given for {', '.join(missing_names)}")
            self.variables = [variables[name] for name in variables if name in arguments or name in output_names]
            for variable in self.variables:
                if variable.name not in arguments:
                    self._arguments[variable.name] = _get_initializer(variable)
        for name in source.find_uninitialized_constants(kernel):
            if name not in arguments:
                diagnostics.warn(f"{name} is __constant__ and has no value, so it is all 0; pass {name}=VALUE")

    @contextmanager
    def _append_signature_to_errors(self) -> Iterator[None]:
        try:
            yield
        except (UsageError, InputError) as error:
            listing = f"\n  kernel     {self._kernel}"
            listing += f"\n  variables  {', '.join(map(str, self._source.variables))}" * bool(self._source.variables)
            raise type(error)(f"{error}{listing}") from None

    def bind_values(self, types: Mapping[str, CType], seed: int, read_options: ReadOptions) -> dict[str, ArgumentValue]:
        """Convert each argument to its type in `types`. Raise `UsageError` or `InputError` if one does not fit.

        Random arrays are generated in the order of `types`, so they do not depend on the order of the arguments.
        """
        generator, arguments = create_generator(seed), self._arguments
        dimension_matches = {
            name: match
            for name, ctype in types.items()
            if isinstance(arguments[name], str)
            and not ctype.is_pointer
            and (match := _DIMENSION_PATTERN.fullmatch(arguments[name]))
        }
        with self._append_signature_to_errors():
            self._check_accessible(types)
            values = {
                name: convert_argument(name, arguments[name], ctype, generator, read_options)
                for name, ctype in types.items()
                if name not in dimension_matches
            }
            arrays = {name: value for name, value in values.items() if types[name].is_pointer or types[name].shape}
            for name in arrays:
                if types[name].is_pointer:
                    check_element_shape(name, values[name].array.shape, types[name])
            is_volume = any(match["dimension"] == "depth" for match in dimension_matches.values())
            for name, match in dimension_matches.items():
                if (array_name := match["array"]) not in arrays:
                    raise UsageError(
                        f"{name}={match[0]}: {array_name!r} is not an array argument; "
                        f"array arguments are: {', '.join(arrays) or 'none'}"
                    )
                size = _get_dimension(array_name, match["dimension"], arrays[array_name], types[array_name], is_volume)
                values[name] = convert_argument(name, str(size), types[name], generator, read_options)
            return {name: self._convert_to_declared_shape(name, values[name], ctype) for name, ctype in types.items()}

    def _check_accessible(self, types: Mapping[str, CType]) -> None:
        for variable in self.variables:
            if types[variable.name].is_pointer or types[variable.name].is_const or variable.is_const:
                raise UsageError(f"`{variable}` is a pointer or a constant, so a launch can neither set nor read it")
        for name in self._output_names:
            if not types[name].is_pointer and not self._is_variable(name):
                raise UsageError(f"{name} is passed by value, so it cannot be an output; name a pointer or a variable")

    def _is_variable(self, name: str) -> bool:
        return any(variable.name == name for variable in self.variables)

    def _convert_to_declared_shape(self, name: str, value: ArgumentValue, ctype: CType) -> ArgumentValue:
        """Return a pointer's value unchanged, and any other value as a host array of the declared shape and type."""
        if ctype.is_pointer:
            return value
        host_array = np.asarray(
            convert_argument(name, np.asarray(value.array), ctype, create_generator(0), ReadOptions()).array
        )
        return replace(value, array=reshape_to_declaration(name, host_array, ctype, self._is_variable(name)))


def _format_suggestion(unknown_name: str, names: Collection[str]) -> str:
    names_by_key = {name.rpartition("::")[2].lower(): name for name in names}
    matches = difflib.get_close_matches(unknown_name.lower(), names_by_key, 1)
    return f"; did you mean {names_by_key[matches[0]]}?" if matches else ""


def _get_initializer(variable: Parameter) -> str:
    """Return the numbers that initialize `variable`. Raise `UsageError` if they are not literals."""
    initializer = (variable.default or "").strip("{}") or "0"
    if not parse_numbers(initializer):
        raise UsageError(f"cannot evaluate the initializer of {variable.name}; pass {variable.name}=VALUE")
    return initializer


def _get_dimension(name: str, dimension: str, value: ArgumentValue, ctype: CType, is_volume: bool) -> int:
    """Evaluate `name.dimension`, such as `a.rows`. With `is_volume`, a short last axis is not taken as channels."""
    shape: Shape = value.array.shape
    element_ndim = len(ctype.shape) if ctype.is_pointer else 0  # For example, a `uchar3` element has one axis.
    if dimension == "size":
        return math.prod(shape[: len(shape) - element_ndim])
    if value.is_image and dimension == "depth":
        raise UsageError(f"{name} is an image, which has rows, cols and channels, but no depth")
    has_channel_axis = len(shape) == 3 and (value.is_image or (shape[2] <= 4 and not is_volume))
    if has_channel_axis and not (element_ndim or value.is_image):
        diagnostics.emit_note(f"{name} is {format_shape(shape)}, which is interpreted as rows, cols and channels")
    spatial_ndim = len(shape) - (element_ndim or has_channel_axis)
    *planes, rows, cols = (1, 1, *shape[:spatial_ndim])
    sizes = {"rows": rows, "cols": cols, "depth": math.prod(planes), "channels": math.prod(shape[spatial_ndim:])}
    return sizes[dimension]
