"""Lists every operation by name. Importing this module does not import NumPy."""

from cudatool.core.errors import UsageError
from cudatool.ops import arithmetic, blur, convolve, gray, increment, matmul, transpose
from cudatool.ops.operation import Operation

_DESCRIPTORS = (
    *arithmetic.OPERATIONS,
    *(package.OPERATION for package in (blur, convolve, gray, increment, matmul, transpose)),
)
OPERATIONS: dict[str, Operation] = dict(sorted((operation.name, operation) for operation in _DESCRIPTORS))


def find_operation(name: str) -> Operation:
    """Return the operation called `name`, or raise `UsageError`."""
    if name not in OPERATIONS:
        raise UsageError(f"there is no operation {name!r}; choose {', '.join(OPERATIONS)}")
    return OPERATIONS[name]
