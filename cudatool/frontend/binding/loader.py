"""Loads the user kernel that `--source` names."""

from cudatool.backends.protocol import Device
from cudatool.frontend.binding.fixed_signature import load_fixed_signature_kernel
from cudatool.frontend.binding.request import UserKernelOptions
from cudatool.frontend.binding.user_kernel import UserKernel
from cudatool.ops.operation import Operation


def load_user_kernel(
    operation: Operation, request: UserKernelOptions, variant: str | None, device: Device | None
) -> UserKernel:
    """Load a user kernel for `operation`. `variant` is the built-in kernel to replace, if the user named one."""
    assert device, "a user kernel cannot run on the CPU"
    if kernel := load_fixed_signature_kernel(operation, request, variant or "naive"):
        return kernel
    from cudatool.frontend.binding.inferred_signature import InferredSignatureKernel  # This loads tree-sitter.

    return InferredSignatureKernel(operation, request, device)
