"""Creates the `Program` for a user kernel, and determines the C++ types of its parameters."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from cudatool.backends.array import Arena
from cudatool.backends.compiler.cache import get_or_build
from cudatool.backends.counters import collect_launch_counts
from cudatool.backends.program import CUDA_SRC, Program
from cudatool.backends.protocol import Device
from cudatool.core.errors import InputError
from cudatool.core.geometry import Dim3, Shape
from cudatool.frontend.source.include_expansion import format_line_directive, read_text
from cudatool.frontend.source.kernels import KernelDeclaration, KernelSource
from cudatool.frontend.source.parameters import Parameter

_ARITHMETIC_DTYPES = {
    **{"bool": "?", "float": "f", "double": "d", "char": "b", "signed char": "b", "unsigned char": "B"},
    **{"short": "h", "int": "i", "long": "l", "long long": "q"},
    **{"unsigned short": "H", "unsigned int": "I", "unsigned long": "L", "unsigned long long": "Q"},
}
_PRIMITIVE_DTYPES = _ARITHMETIC_DTYPES | {"unsigned": "I", "size_t": "L", "std::size_t": "L"}
_PRIMITIVE_DTYPES |= {f"{sign}int{bits}_t": f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)}
_WORDS_PER_TYPE = 16  # This must match describe.cuh.


@dataclass(frozen=True)
class CType:
    """Describes a scalar, a fixed-size array of scalars, or a pointer to either."""

    dtype: np.dtype[Any]
    shape: Shape = ()
    """The array's shape, which is `(3,)` for `uchar3`, `float[3]` or a struct of three floats."""
    is_pointer: bool = False
    is_const: bool = False
    alignment: int = 1

    @property
    def element_bytes(self) -> int:
        """The size of the value, or of a pointer's target."""
        return self.dtype.itemsize * math.prod(self.shape)


def create_user_program(source: KernelSource, kernel: KernelDeclaration, variables: Sequence[str] = ()) -> Program:
    """Create the program for `kernel`. `variables` names the device variables that the launch reads or writes."""
    text = source.extract_text(kernel, variables)
    if kernel.template_parameters:  # This makes the compiler report invalid template arguments at the kernel's name.
        text += f"{format_line_directive(1, kernel.entry)}\nusing cudatool_instance = decltype({kernel.entry});\n"
    names = tuple(parameter.name for parameter in kernel.parameters)
    return Program(source.path, kernel.entry, user_text=text, parameters=names, variables=tuple(variables))


def resolve_parameter_types(
    device: Device, source: KernelSource, kernel: KernelDeclaration, variables: Sequence[Parameter] = ()
) -> dict[str, CType]:
    """Return the types of the parameters of `kernel` and of `variables`, by name, while `device` is active.

    Raise `InputError` for a type that no array can represent.
    """
    parameters = [*kernel.parameters, *variables]
    user_types = {name for item in source.declarations if item.parameter_list is None for name in item.names}
    user_types |= {parameter.split()[-1] for parameter in kernel.template_parameters}
    types = [_parse_primitive_type(parameter.type, user_types) for parameter in parameters]
    if not all(types) or any(variable.is_pointer for variable in variables):  # A variable's `[]` is not a pointer.
        types = _query_types(device, source, kernel, variables)
    for parameter, ctype in zip(parameters, types, strict=True):
        if not ctype:
            raise InputError(
                f"{kernel.entry} takes `{parameter}`, which no array can represent. Use scalars, vector types, "
                "plain structs whose fields have one type, or pointers to those; or use `cudatool run` with a main"
            )
    return {parameter.name: ctype for parameter, ctype in zip(parameters, types, strict=True) if ctype}


def _parse_primitive_type(text: str, user_types: set[str]) -> CType | None:
    if not (match := re.fullmatch(r"(const )?([\w: ]+?)( const)?(\*(?: const)?|\[\])?", text)):
        return None
    leading_const, name, trailing_const, pointer = match.groups()
    if name not in _PRIMITIVE_DTYPES or (name.endswith("_t") and name in user_types):
        return None
    dtype = np.dtype(_PRIMITIVE_DTYPES[name])
    return CType(dtype, (), bool(pointer), bool(pointer and (leading_const or trailing_const)), dtype.itemsize)


def _query_types(
    device: Device, source: KernelSource, kernel: KernelDeclaration, variables: Sequence[Parameter]
) -> list[CType | None]:
    """Run a kernel that writes a description of each type, which works with every device and compiler."""
    names = [variable.name for variable in variables]
    text = create_user_program(source, kernel, names).generate_source()
    has_half = "cuda_fp16.h" in text
    text = "#include <cuda_fp16.h>\n" * has_half + text  # The user's `#include` may be in a skipped branch.
    dtypes = _ARITHMETIC_DTYPES | ({"__half": "e"} if has_half else {})
    macro_calls = " ".join(f"apply({name}, '{np.dtype(code).kind}')" for name, code in dtypes.items())
    queried_types = ", ".join(f"decltype({name})" for name in (kernel.entry, *names))
    header = read_text(CUDA_SRC / "common" / "describe.cuh")
    conflicting_macros = set(re.findall(r"\b[A-Za-z]\w*", header)) & set(re.findall(r"#\s*define\s+(\w+)", text))
    text += f"{format_line_directive(1, kernel.entry)}\ntemplate <class...> struct cudatool_list;\n"
    text += f"using cudatool_reflected_types = cudatool_list<{queried_types}>;\n"
    text += "".join(f"#undef {name}\n" for name in sorted(conflicting_macros))
    text += f"#define CUDATOOL_NUMBERS(apply) {macro_calls}\n" + "#define CUDATOOL_HAS_HALF\n" * has_half + header
    program = Program(source.path, "cudatool_types", user_text=text)

    def run_query() -> bytes:
        words = np.zeros((len(kernel.parameters) + len(names), _WORDS_PER_TYPE), np.int32)
        # Separate counters keep this launch out of the user's profile.
        with Arena(device) as arena, collect_launch_counts():
            device.upload(buffer := arena.allocate_buffer("the types", words.nbytes), words)
            function, single = device.compile(program), Dim3(1, 1, 1)
            device.launch(function, single, single, buffer.address.to_bytes(8, "little"), 0, {"the types": buffer})
            device.download(buffer, words)
        return words.tobytes()

    rows = np.frombuffer(get_or_build([text, device.kind], ".types", run_query), np.int32).reshape(-1, _WORDS_PER_TYPE)
    return [
        CType(np.dtype(f"{chr(kind)}{size}"), tuple(extents[:rank]), bool(pointer_depth), bool(is_const), alignment)
        if kind and pointer_depth < 2
        else None
        for kind, size, pointer_depth, is_const, alignment, rank, *extents in rows.tolist()
    ]
