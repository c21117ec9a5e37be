"""Defines the errors that users see, each with its exit status."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:  # `faults` imports dataclasses, which is slow to load
    from cudatool.core.faults import Fault


class CudatoolError(Exception):
    """The base class of errors whose message states the cause and the fix."""

    exit_status = 1


class InputError(CudatoolError, ValueError):
    """An input file or array is invalid."""


class ResultOverflowError(CudatoolError, OverflowError):
    """An integer result does not fit its dtype."""


class OutputError(CudatoolError):
    """A result cannot be written."""


class DeviceError(CudatoolError):
    """The device, its compiler or a kernel failed."""


class DeviceUnavailableError(DeviceError):
    """The requested device is not usable on this machine."""


class OutOfDeviceMemoryError(DeviceError):
    """An allocation exceeds the device's free memory or `--max-memory`."""


class UnwrittenOutputError(DeviceError):
    """A kernel did not write every element of its output."""


class KernelFault(DeviceError):
    """A kernel performed an illegal or nondeterministic operation. `faults` holds the details."""

    def __init__(self, *faults: "Fault") -> None:
        super().__init__(*faults)
        self.faults = list(faults)

    def __str__(self) -> str:
        return "\n".join(map(str, self.faults))


class UsageError(CudatoolError, ValueError):
    """An option is invalid or conflicts with another."""

    exit_status = 2


class MismatchError(CudatoolError):
    """A result differs from its reference."""

    exit_status = 3


def format_error(error: BaseException) -> str:
    """Return the message to show the user for `error`."""
    if isinstance(error, MemoryError):
        return f"out of memory: {str(error) or 'the input is too large for this machine'}"
    return str(error) if isinstance(error, Exception) else "interrupted"
