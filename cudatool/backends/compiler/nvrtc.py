"""This script runs NVRTC behind the subset of nvcc's command line that PyCUDA uses.

It is needed because NVIDIA's CUDA 12 wheels have no nvcc, and because nvcc may reject the system's compiler or
headers.

Usage: python nvrtc.py LIBRARY [NVCC_ARGUMENTS]
"""

import argparse
import ctypes
import math
import sys
from collections.abc import Collection, Sequence
from pathlib import Path

# The built-in kernels use these `__builtin_` functions of the host compiler, which NVRTC does not have.
BUILTIN_NAMES = ("memcpy", "fabsf", "truncf", "copysignf", "rint", "rintf", "sqrt", "floor", "ceil", "log2")
_BUILTIN_FLAGS = [f"-D__builtin_{name}={name}" for name in BUILTIN_NAMES]
_INTEGER_TYPES = [f"{sign}int{bits}_t" for sign in ("", "u") for bits in (8, 16, 32, 64, "ptr")]
_STD_NAMES = "abs fabs sqrt exp log log2 pow sin cos tan tanh atan2 erf floor ceil round fmin fmax fmod isnan isinf"
_FLOAT_MACROS: dict[str, object] = {
    **{"FLT_MAX": "0x1.fffffep127f", "FLT_MIN": "0x1p-126f", "FLT_EPSILON": "0x1p-23f"},
    **{"DBL_MAX": sys.float_info.max, "DBL_MIN": sys.float_info.min, "DBL_EPSILON": sys.float_info.epsilon},
}
_MATH_MACROS: dict[str, object] = {
    **{"INFINITY": "__int_as_float(0x7f800000)", "NAN": "__int_as_float(0x7fffffff)", "M_PI": math.pi, "M_E": math.e},
    **{"M_PI_2": math.pi / 2, "M_PI_4": math.pi / 4, "M_1_PI": 1 / math.pi, "M_2_PI": 2 / math.pi},
    **{"M_SQRT2": math.sqrt(2), "M_SQRT1_2": math.sqrt(0.5), "M_2_SQRTPI": 2 / math.sqrt(math.pi)},
    **{"M_LN2": math.log(2), "M_LN10": math.log(10), "M_LOG2E": math.log2(math.e)},
}


def _create_standard_headers() -> dict[str, str]:
    """Return the standard headers that device code uses, based on libcu++. NVRTC has the other C functions built in."""
    headers = {
        name: f"#include <cuda/std/{name}>\nnamespace std {{ using namespace cuda::std; }}\n"
        for name in ("type_traits", "limits", "utility", "array", "cstddef", "cstdint", "climits")
    }
    headers["cstdint"] += "".join(f"using cuda::std::{name};\n" for name in _INTEGER_TYPES)
    for header, macros in (("cmath", _MATH_MACROS), ("cfloat", _FLOAT_MACROS)):
        headers[header] = "".join(f"#ifndef {name}\n#define {name} {value}\n#endif\n" for name, value in macros.items())
    headers["cmath"] += f"namespace std {{ {' '.join(f'using ::{name};' for name in _STD_NAMES.split())} }}\n"
    headers |= {"cassert": "", "cstdio": "", "cstdlib": "", "cstring": "", "device_launch_parameters.h": ""}
    return headers | {f"{name[1:]}.h": text for name, text in headers.items() if name.startswith("c")}


def main(library: str, *arguments: str) -> int:
    """Handle nvcc's `arguments` with the NVRTC at the path `library`, and return the exit status."""
    parser = argparse.ArgumentParser("nvcc", allow_abbrev=False)
    for flag in ("--version", "--list-gpu-code", "--preprocess", "--cubin", "--dryrun", "-E"):
        parser.add_argument(flag, action="store_true")
    for option in ("-std", "-arch", "-x"):
        parser.add_argument(option)
    parser.add_argument("-I", dest="includes", action="append", default=[])
    parser.add_argument("source", type=Path, nargs="?")
    # There is no host compiler to take options.
    parsed = parser.parse_args([argument for argument in arguments if argument not in ("--compiler-options", "-P")])

    for builtins in Path(library).parent.glob("libnvrtc-builtins.so.*"):  # it is not on the loader's path
        ctypes.CDLL(str(builtins))
    nvrtc = ctypes.CDLL(library)
    if parsed.version:
        nvrtc.nvrtcVersion(ctypes.byref(major := ctypes.c_int()), ctypes.byref(minor := ctypes.c_int()))
        print(f"NVRTC, V{major.value}.{minor.value}")
    elif parsed.list_gpu_code:
        nvrtc.nvrtcGetNumSupportedArchs(ctypes.byref(count := ctypes.c_int()))
        nvrtc.nvrtcGetSupportedArchs(architectures := (ctypes.c_int * count.value)())
        print(*(f"sm_{architecture}" for architecture in architectures), sep="\n")
    elif parsed.dryrun:  # `setup` finds the include directories this way
        print(*(f'"-I{directory}"' for directory in parsed.includes))
    elif parsed.preprocess:  # PyCUDA only hashes the output
        sys.stdout.buffer.write(parsed.source.read_bytes())
    else:
        includes = [f"-I{directory}" for directory in parsed.includes]
        options = [f"-std={parsed.std}", f"-arch={parsed.arch}", "-default-device", "-device-int128", *_BUILTIN_FLAGS]
        return _compile_cubin(nvrtc, parsed.source, [*options, *includes])
    return 0


def _compile_cubin(nvrtc: ctypes.CDLL, source: Path, options: Sequence[str]) -> int:
    program, size = ctypes.c_void_p(), ctypes.c_size_t()

    def get_output(kind: str) -> bytes:
        getattr(nvrtc, f"nvrtcGet{kind}Size")(program, ctypes.byref(size))
        getattr(nvrtc, f"nvrtcGet{kind}")(program, content := ctypes.create_string_buffer(size.value))
        return content.raw

    def create_string_array(texts: Collection[str]) -> object:
        return (ctypes.c_char_p * len(texts))(*(text.encode() for text in texts))

    headers = _create_standard_headers()
    header_arguments = len(headers), create_string_array(headers.values()), create_string_array(headers)
    nvrtc.nvrtcCreateProgram(ctypes.byref(program), source.read_bytes(), bytes(source), *header_arguments)
    status = nvrtc.nvrtcCompileProgram(program, len(options), create_string_array(options))
    sys.stderr.buffer.write(get_output("ProgramLog").rstrip(b"\0"))
    if not status:
        Path(f"{source.stem}.cubin").write_bytes(get_output("CUBIN"))
    return int(bool(status))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
