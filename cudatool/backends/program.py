"""This module assembles a kernel's source and compile-time parameters into one self-contained translation unit."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from cudatool.core.errors import CudatoolError, DeviceUnavailableError, InputError
from cudatool.core.geometry import Dim3
from cudatool.frontend.source.include_expansion import compute_include_guard, format_line_directive, read_text

_PACKAGE = Path(__file__).resolve().parents[1]
# A wheel has the kernels inside the package; a checkout has them beside it.
CUDA_SRC = _PACKAGE / "cuda_src" if (_PACKAGE / "cuda_src").is_dir() else _PACKAGE.parent / "cuda_src"

_PRELUDE = CUDA_SRC / "prelude"
_SIGNATURE_MISMATCH = "the kernel has the wrong parameters"
_INCLUDE = re.compile(r'\s*#\s*include\s*"([^"]+)"')
_PRAGMA_ONCE = re.compile(r"\s*#\s*pragma\s+once\b")


@dataclass(frozen=True)
class Program:
    """A kernel's source file and entry point, with the type aliases and macros to define before it."""

    source: Path
    entry: str
    types: Mapping[str, str] = field(default_factory=dict)
    constants: Mapping[str, object] = field(default_factory=dict)
    folded_grid: Dim3 | None = None
    exact_architecture: bool = False
    """The kernel uses architecture-specific features, so it is compiled for `sm_90a` instead of `sm_90`."""
    declaration: str | None = None
    """The required declaration of the entry, for a user kernel with a fixed signature."""
    user_text: str | None = field(default=None, repr=False)
    """The part of a user's source to compile. It gets no prelude unless `declaration` is set."""
    parameters: tuple[str, ...] = ()
    """The parameter names of a user kernel, for error messages."""
    variables: tuple[str, ...] = ()
    """`__constant__` and `__device__` variables. A launch copies each from the buffer of its name, and back."""

    @property
    def is_user_kernel(self) -> bool:
        return self.declaration is not None or self.user_text is not None

    def get_cache_key(self) -> str:
        """Return a key that is unique within this process. It reads the source only for a user kernel."""
        return repr(self) + (self.generate_source() if self.is_user_kernel else "")

    def generate_source(self) -> str:
        """Return the source with its headers expanded, so that it alone determines the compiler's output."""
        if self.user_text is not None and self.declaration is None:
            return self.user_text
        lines = ['#include "common/types.cuh"']
        if "float16" in self.types.values():
            lines.append('#include "common/float16.cuh"')
        lines += [f"using {name} = {c_type};" for name, c_type in self.types.items()]
        lines += [f"#define {name} {_format_literal(value)}" for name, value in self.constants.items()]
        if self.folded_grid:
            lines.append(f"#define FOLDED_GRID {', '.join(map(str, self.folded_grid))}")
            lines.append('#include "common/folded_grid.cuh"')
        prelude, body = (
            _expand_includes("\n".join(lines), _PRELUDE, ()),
            self.user_text or expand_file_includes(self.source, ()),
        )
        if self.declaration is None:
            return prelude + body
        if not re.search(rf"\b{self.entry}\s*\(", body) or not re.search(r'extern\s*"C"', body):
            raise self.create_signature_error()
        expected_type = "void" + self.declaration[self.declaration.index("(") :]
        condition = f"signature::Matches<decltype({self.entry}), {expected_type}>::value"
        assertion = f'static_assert({condition}, "{_SIGNATURE_MISMATCH}");\n'
        return _expand_headers("common/signature.cuh") + prelude + body + assertion

    def create_signature_error(self) -> CudatoolError:
        """Return the error for a source that does not define its entry as `declaration` requires."""
        types = "".join(f", {name} is {c_type}" for name, c_type in self.types.items())
        return InputError(f"{self.source} must define {self.declaration}{types.replace(',', ', where', 1)}")

    def create_compile_error(self, compiler: str, output: str) -> CudatoolError:
        """Return the error to raise when `compiler` fails with `output`."""
        if not self.is_user_kernel:  # built-in kernels are valid, so the compiler is at fault
            return DeviceUnavailableError(f"{compiler} cannot compile {self.entry}: {output}")
        from cudatool.frontend.source.compiler_diagnostics import format_diagnostics

        first_error = next((line for line in output.splitlines() if "error" in line), "")
        if _SIGNATURE_MISMATCH in first_error:
            return self.create_signature_error()
        return InputError(
            f"{compiler} cannot compile {self.source}:\n{format_diagnostics(output, self.generate_source())}"
        )


def get_opaque_type(nbytes: int, alignment: int = 16) -> str:
    """Return a C++ type of `nbytes` for copy-only elements, made of the widest words that `alignment` allows."""
    word_bytes = math.gcd(nbytes, alignment, 16)
    name = "uint4" if word_bytes == 16 else f"uint{8 * word_bytes}"
    return name if word_bytes == nbytes else f"Opaque<{name}, {nbytes // word_bytes}>"


def _expand_headers(*headers: str) -> str:
    """Return the expanded text of `headers`, whose paths are relative to `cuda_src`."""
    return _expand_includes("\n".join(f'#include "{header}"' for header in headers), _PRELUDE, ())


def _format_literal(value: object) -> str:
    return str(int(value) if isinstance(value, bool) else value)


def _format_line_marker(line_number: int, path: Path) -> str:
    return format_line_directive(line_number, path.relative_to(CUDA_SRC) if path.is_relative_to(CUDA_SRC) else path)


def expand_file_includes(path: Path, parents: tuple[Path, ...]) -> str:
    """Return the file with its local includes expanded. `parents` lists the including files, to stop recursion."""
    text = read_text(path)
    expanded = _expand_includes(text, path, (*parents, path.resolve()))
    if not any(map(_PRAGMA_ONCE.match, text.split("\n"))):
        return expanded
    guard = compute_include_guard(text)
    return f"#ifndef {guard}\n#define {guard}\n{expanded}#endif\n"


def _expand_includes(text: str, path: Path, parents: tuple[Path, ...]) -> str:
    lines = [_format_line_marker(1, path)]
    for line_number, line in enumerate(text.split("\n"), 1):
        include = _INCLUDE.match(line)
        candidates = [directory / include[1] for directory in (path.parent, CUDA_SRC)] if include else []
        header = next((candidate for candidate in candidates if candidate.is_file()), None)
        if header and header.resolve() not in parents:
            lines += [expand_file_includes(header, parents), _format_line_marker(line_number + 1, path)]
        else:
            lines.append("" if header or _PRAGMA_ONCE.match(line) else line)
    return "\n".join(lines) + "\n"
