"""Reads the fixed signatures, which a user kernel may implement, from the built-in textbook kernels."""

import re
from typing import Any

from cudatool.backends.plan import get_source_path
from cudatool.ops.kernel import KernelVariant

REPLACEABLE_VARIANTS = ("naive", "tiled")


def read_kernel_source(operation: str, kernel: KernelVariant[Any]) -> str:
    """Return the source text of a built-in kernel."""
    return get_source_path(f"{operation}/{kernel.source_file or kernel.name}").read_text(encoding="utf-8")


def get_fixed_signature(operation: str, kernel: KernelVariant[Any]) -> str | None:
    """Return the signature of a built-in kernel, or None if a user kernel cannot replace it."""
    if kernel.name not in REPLACEABLE_VARIANTS:
        return None
    match = re.search(r'extern "C" __global__ void \w+\([^)]*\)', read_kernel_source(operation, kernel))
    return " ".join(match[0].split()) if match else None
