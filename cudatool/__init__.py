"""Image and matrix operations on the GPU, from the textbook CUDA kernel to a tuned one."""

import sys
import time

from cudatool.core.version import __version__

TYPE_CHECKING = False  # importing typing would slow down the server's client
if TYPE_CHECKING:
    from cudatool.api import (
        DeviceArray,
        LaunchResult,
        Result,
        add,
        blur,
        convert,
        convolve,
        divide,
        gray,
        increment,
        launch,
        matmul,
        multiply,
        read,
        subtract,
        to_device,
        transpose,
        write,
    )
    from cudatool.core.diagnostics import CudatoolWarning
    from cudatool.core.errors import (
        CudatoolError,
        DeviceError,
        InputError,
        KernelFault,
        MismatchError,
        OutputError,
        ResultOverflowError,
        UsageError,
    )

IMPORTED_AT = time.perf_counter()

__all__ = [
    "CudatoolError",
    "CudatoolWarning",
    "DeviceArray",
    "DeviceError",
    "InputError",
    "KernelFault",
    "LaunchResult",
    "MismatchError",
    "OutputError",
    "Result",
    "ResultOverflowError",
    "UsageError",
    "__version__",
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


if not TYPE_CHECKING:

    def __getattr__(name):
        """Import a public name on first use, so that a command imports only what it needs."""
        if name not in __all__:
            raise AttributeError(f"module 'cudatool' has no attribute {name!r}")
        from importlib import import_module

        module_name = "core.errors" if name.endswith(("Error", "Fault")) else "api"
        if name == "CudatoolWarning":
            module_name = "core.diagnostics"
        if module_name == "api" and sys.platform != "linux":
            raise ImportError(f"cudatool needs Linux (on Windows, use WSL 2); this platform is {sys.platform}")
        return globals().setdefault(name, getattr(import_module(f"cudatool.{module_name}"), name))

    def __dir__():
        return sorted({*globals(), *__all__})
