"""Runs a user kernel that has the name and signature of a built-in textbook kernel, with that kernel's plan.

Such a kernel is recognized from its unexpanded tokens, so this needs neither a preprocessor nor tree-sitter.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from itertools import pairwise

from cudatool.backends.plan import Plan
from cudatool.backends.program import CUDA_SRC, Program, expand_file_includes
from cudatool.core.errors import UsageError
from cudatool.core.geometry import Dim3
from cudatool.frontend.binding.blocks import BLOCKS_BY_RANK, SQUARE_BLOCKS
from cudatool.frontend.binding.layout import InputLayout
from cudatool.frontend.binding.request import UserKernelOptions
from cudatool.frontend.binding.signatures import get_fixed_signature
from cudatool.frontend.binding.user_kernel import UserKernel
from cudatool.frontend.indexing.trace import Trace
from cudatool.frontend.source.kernels import KernelSource
from cudatool.frontend.source.parameters import Parameter, parse_parameters
from cudatool.frontend.source.tokens import TokenList, tokenize_source
from cudatool.ops.kernel import find_kernel
from cudatool.ops.operation import Operation
from cudatool.ops.problem import Problem

_LAUNCHER_TYPES = {"T", "Index", "Input", "Output", "Step"}
_INT32_TYPES = ("int", "unsigned", "unsigned int")


class FixedSignatureKernel(UserKernel):
    """Replaces the built-in kernel `variant`. `code` holds the tokens of the user's file and its headers."""

    def __init__(self, operation: Operation, request: UserKernelOptions, variant: str, code: TokenList) -> None:
        self.operation, self.request, self.needs_zeroed_output = operation, request, request.zero_output
        self.name = self.replaced_variant = variant
        self._entry = f"{operation.name}_{variant}"
        if request.args or request.grid or request.shared:
            raise UsageError(
                f"--arg, --grid and --shared do not apply to {self._entry}, whose signature and launch are fixed"
            )
        rank = max(len(operation.default_size), operation.roles.min_extent_count)
        self.layout = InputLayout(operation.roles.extents[-rank:])
        self._has_host_code = "<<<" in code.tokens or ("main", "(") in pairwise(code.tokens)
        self._defines_index = "Index" in _find_defined_types(code)
        parameter_lists = _find_parameter_lists(code, self._entry)
        self._takes_index = any("Index" in code.get_tokens(span) for span in parameter_lists)

    @cached_property
    def _source(self) -> KernelSource:
        return KernelSource(self.request.path, [*self.request.includes, CUDA_SRC], self.request.defines)

    @cached_property
    def trace(self) -> Trace:
        from cudatool.frontend.indexing.tracer import trace_kernel  # Most jobs need not load tree-sitter.

        kernel = self._source.find_kernel(self._entry)
        pointers = [parameter.name for parameter in kernel.parameters if parameter.is_pointer]
        return trace_kernel(self._source, kernel, pointers)

    @property
    def blocks(self) -> Sequence[Dim3]:
        rank = min(len(self.layout.extents), len(self.operation.roles.output_axes))
        shapes = SQUARE_BLOCKS if self.replaced_variant == "tiled" else BLOCKS_BY_RANK[rank]
        blocks = [Dim3(*extents) for extents in shapes]
        adapts_to_block = self.trace.get_used_axes("blockDim") and not self.trace.shared_arrays
        return blocks if "TILE" in self.trace.names or adapts_to_block else blocks[:1]

    def create_plan(self, builtin_plan: Plan, problem: Problem, block: Dim3 | None) -> Plan:
        builtin = builtin_plan.main.program
        if builtin.entry != self._entry:
            raise UsageError(f"--source replaces {self._entry}, but this input runs on {builtin.entry}")
        signature = get_fixed_signature(problem.name, find_kernel(problem.kernels, self.replaced_variant))
        program = self._resolve_index_type(replace(builtin, source=self.request.path, declaration=signature))
        if self.request.includes or self.request.defines or self._has_host_code:
            program = replace(program, user_text=self._source.extract_text(self._source.find_kernel(self._entry)))
        before = (replace(step, program=program) if step.program == builtin else step for step in builtin_plan.before)
        return replace(builtin_plan, before=tuple(before), main=replace(builtin_plan.main, program=program))

    def _resolve_index_type(self, program: Program) -> Program:
        """Make the size parameters int64, unless the kernel declares them with the launcher's `Index` type."""
        if self._defines_index:
            types = {name: definition for name, definition in program.types.items() if name != "Index"}
            return replace(program, types=types, declaration=str(program.declaration).replace("Index", "int64"))
        return program if self._takes_index else replace(program, types={**program.types, "Index": "int64"})


def load_fixed_signature_kernel(
    operation: Operation, request: UserKernelOptions, variant: str
) -> FixedSignatureKernel | None:
    """Return the user kernel if it has a fixed signature, and otherwise None. `variant` is the value of `--kernel`."""
    code = TokenList(tokenize_source(expand_file_includes(request.path, ())))
    signatures = {
        kernel.name: text for kernel in operation.kernels if (text := get_fixed_signature(operation.name, kernel))
    }
    user_types = _find_defined_types(code) | {define.partition("=")[0] for define in request.defines}
    user_types |= {name for keyword, name in pairwise(code.tokens) if keyword in ("class", "typename")}
    launcher_types = set() if request.includes else _LAUNCHER_TYPES - user_types

    for candidate in (variant, *signatures.keys() - {variant}) if variant == "naive" else (variant,):
        entry = f"{operation.name}_{candidate}"
        if request.kernel_name in (None, entry) and (entry, "(") in pairwise(code.tokens):
            parameters = parse_parameters(code, _find_parameter_lists(code, entry)[0])
            # A single item may be a macro that expands to the parameters.
            has_expected_count = len(parameters) in (0, 1, signatures[candidate].count(",") + 1)
            has_int32 = any(parameter.type.removeprefix("const ") in _INT32_TYPES for parameter in parameters)
            is_match = has_expected_count and not has_int32 and ("extern", '"C"') in pairwise(code.tokens)
            if (is_match and not request.args) or _uses_types(parameters, launcher_types):
                return FixedSignatureKernel(operation, request, candidate, code)
    kernels = [parse_parameters(code, span) for span in _find_parameter_lists(code, "__global__")]
    if kernels and all(_uses_types(parameters, launcher_types) for parameters in kernels):
        return FixedSignatureKernel(operation, request, variant, code)  # Compiling it reports the expected signature.
    return None


def _find_parameter_lists(code: TokenList, marker: str) -> list[range]:
    """Return the contents of the first parentheses after each `marker`. Unclosed ones extend to the end."""
    pairs = pairwise(index for index, token in enumerate(code.tokens) if token in (marker, "("))
    openings = (second for first, second in pairs if (code.tokens[first], code.tokens[second]) == (marker, "("))
    return [code.span[opening + 1 : code.partners.get(opening)] for opening in openings]


def _find_defined_types(code: TokenList) -> set[str]:
    """Return the names that `using`, `struct`, `typedef` or `#define` introduces."""
    names, is_typedef = set(), False
    for token, next_token in pairwise(code.tokens):
        is_typedef = token == "typedef" or (is_typedef and token != ";")
        if token in ("using", "struct", "define"):
            names.add(next_token)
        elif is_typedef and next_token == ";":
            names.add(token)
    return names


def _uses_types(parameters: Sequence[Parameter], types: set[str]) -> bool:
    base_types = (parameter.type.partition("[")[0].partition("<")[0] for parameter in parameters)
    return any(types.intersection(tokenize_source(base_type)) for base_type in base_types)
