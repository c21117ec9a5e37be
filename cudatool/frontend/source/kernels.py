"""Finds the kernels and device variables of a user's source file, and selects a kernel by name."""

import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from cudatool.core import diagnostics
from cudatool.core.errors import InputError, UsageError
from cudatool.frontend.source.declarations import Declaration
from cudatool.frontend.source.include_expansion import IncludeExpansion, SourceFragment
from cudatool.frontend.source.parameters import MEMORY_SPACES, Parameter, parse_parameters, parse_variables
from cudatool.frontend.source.preprocessed import expand_macros
from cudatool.frontend.source.program_sources import format_define
from cudatool.frontend.source.pruning import SourcePruner
from cudatool.frontend.source.tokens import TokenList, format_tokens, tokenize_source


@dataclass(frozen=True)
class KernelDeclaration:
    """Describes a `__global__` function of a user's source."""

    name: str
    """The name, qualified with its namespaces."""
    parameters: tuple[Parameter, ...]
    template_parameters: tuple[str, ...]
    """The declarations of its template parameters, such as `class T`."""
    definition: Declaration = field(repr=False)
    template_arguments: str = ""

    @property
    def entry(self) -> str:
        """The C++ expression that names it."""
        return self.name + self.template_arguments

    def __str__(self) -> str:
        template = f"<{', '.join(self.template_parameters)}>" if self.template_parameters else ""
        return f"{self.name}{self.template_arguments or template}({', '.join(map(str, self.parameters))})"


def split_kernel_name(argument: str | os.PathLike[str]) -> tuple[Path, str | None]:
    """Split `FILE.cu[:KERNEL]`. Both parts may contain colons, so the path is the longest prefix that exists."""
    text = os.fspath(argument)
    ends = [len(text), *(index for index in reversed(range(len(text))) if text[index] == ":")]
    default_end = next((end for end in ends if text[:end].endswith((".cu", ".cuh"))), len(text))
    # `Path.exists` raises an error for a name that is too long.
    end = next((end for end in ends if os.path.exists(text[:end])), default_end)  # noqa: PTH110
    return Path(text[:end]), text[end + 1 :].strip() or None


class KernelSource:
    """Reads a user's CUDA file. `includes` and `defines` are the values of `-I` and `-D`."""

    def __init__(
        self, path: Path, includes: Sequence[str | os.PathLike[str]] = (), defines: Sequence[str] = ()
    ) -> None:
        self.path, directories = path, [Path(directory) for directory in includes]
        if missing_directory := next((directory for directory in directories if not directory.is_dir()), None):
            raise UsageError(f"-I {missing_directory}: there is no such directory")
        expansion = IncludeExpansion(path, directories)
        self._fragments = [SourceFragment(format_define(define), path, 1) for define in defines] + expansion.fragments
        if missing_headers := ", ".join(dict.fromkeys(expansion.missing_headers)):
            has_conditionals = any(fragment.directive in ("if", "ifdef", "ifndef") for fragment in self._fragments)
            report = diagnostics.warn if has_conditionals else diagnostics.emit_note
            report(f"left out {missing_headers}, not found in the directory of {path} or with -I")
        self._expanded = expand_macros(self._fragments)
        self._pruner = SourcePruner(self._fragments, self._expanded)
        self.declarations = self._expanded.unit.declarations
        """All declarations after macro expansion, including those of host code."""
        self.kernels = [_parse_kernel(declaration) for declaration in filter(_defines_kernel, self.declarations)]
        self.variables = [variable for item in self.declarations for variable in _parse_device_variables(item)]
        """The `__constant__`, `__device__` and `__managed__` variables, with qualified names."""

    def extract_text(self, kernel: KernelDeclaration, variables: Collection[str] = ()) -> str:
        """Return the code that `kernel` and `variables` depend on, with local headers inlined."""
        return self._pruner.prune(tokenize_source(" ".join([kernel.entry, *variables])))

    def format_location(self, token_index: int) -> str:
        """Return `FILE:LINE` for a token of a declaration."""
        fragment = self._fragments[self._expanded.locations[token_index].line - 1]
        return f"{fragment.file}:{fragment.line}"

    def find_uninitialized_constants(self, kernel: KernelDeclaration) -> list[str]:
        """Return the names of the `__constant__` variables that `kernel` uses and that have no initializer."""
        reachable, _ = self._pruner.find_reachable(tokenize_source(kernel.entry))
        constants = (item for item in self.declarations if item in reachable and "__constant__" in item.specifiers)
        variables = (variable for constant in constants for variable in _parse_device_variables(constant))
        return [variable.name for variable in variables if variable.default is None]

    def find_kernel(self, name: str | None) -> KernelDeclaration:
        """Return the kernel `name`, or the only kernel if `name` is None. A template may lack its arguments.

        Raise `UsageError` or `InputError` unless exactly one kernel matches.
        """
        if "__global__" not in self._expanded.tokens:
            raise InputError(f"{self.path} defines no kernel: no function in it is `__global__`")
        if not self.kernels:
            location = self.format_location(self._expanded.tokens.index("__global__"))
            raise InputError(
                f"{self.path} defines no kernel. The `__global__` function at {location} has no body, "
                "or there is a missing or extra bracket or `;` near it"
            )
        base_name, bracket, arguments = (name or "").partition("<")
        base_name = base_name.strip().removeprefix("::")
        matches = [kernel for kernel in self.kernels if not name or kernel.name == base_name]
        matches = matches or [kernel for kernel in self.kernels if kernel.name.endswith(f"::{base_name}")]
        listing = "".join(f"\n  {kernel}" for kernel in matches or self.kernels)
        if not matches:
            raise UsageError(f"{self.path} has no kernel {base_name}. It has:{listing}")
        kernel, count = matches[0], len(matches)
        if any(other.name != kernel.name for other in matches):
            raise UsageError(f"{self.path} has {count} kernels; choose one, as in {self.path}:{kernel.name}{listing}")
        if count > 1:
            raise InputError(f"{self.path} has {count} kernels called {kernel.name}; rename one:{listing}")
        if kernel.definition.tokens.count("{") > kernel.definition.tokens.count("}"):
            location = self.format_location(kernel.definition.name_index)
            raise InputError(f"{location}: error: {kernel.name} lacks a closing brace")
        if bracket and not kernel.template_parameters:
            raise UsageError(f"{kernel} is not a template; remove the template arguments from {name!r}")
        tokens = tokenize_source(template_arguments := " ".join((bracket + arguments).split()))
        is_one_group = TokenList(tokens).find_template_end(0, len(tokens)) == len(tokens) - 1
        if tokens and (not is_one_group or any(text in template_arguments for text in (*";{}#\\", "//", "/*"))):
            raise UsageError(f"{name!r} is not a valid kernel name, such as 'sum<float, 256>'")
        return replace(kernel, template_arguments=template_arguments)

    def resolve_kernel(self, name: str | None) -> KernelDeclaration:
        """Call `find_kernel`, and also raise `UsageError` if a template lacks arguments that have no default."""
        kernel = self.find_kernel(name)
        parameters = kernel.template_parameters
        if not parameters or kernel.template_arguments:
            return kernel
        if all("=" in parameter for parameter in parameters):
            return replace(kernel, template_arguments="<>")
        example = ", ".join("float" if text.startswith(("class", "typename")) else "16" for text in parameters)
        raise UsageError(f"{kernel} is a template; pass its arguments, as in '{self.path}:{kernel.name}<{example}>'")


def _defines_kernel(declaration: Declaration) -> bool:
    is_specialization = declaration.template_parameters == range(0)
    return "__global__" in declaration.specifiers and bool(declaration.body) and not is_specialization


def _parse_kernel(definition: Declaration) -> KernelDeclaration:
    source, name_start = definition.source, definition.name_index
    while source.get_token(name_start - 1) == "::":
        name_start -= 2
    template_items = filter(None, source.split_at_commas(definition.template_parameters or range(0)))
    return KernelDeclaration(
        "::".join([*definition.namespaces, "".join(source.tokens[name_start : definition.name_index + 1])]),
        parse_parameters(source, definition.parameters),
        tuple(format_tokens(source.get_tokens(item)) for item in template_items),
        definition,
    )


def _parse_device_variables(declaration: Declaration) -> list[Parameter]:
    is_variable = declaration.specifiers & MEMORY_SPACES and declaration.parameter_list is None
    if not is_variable or declaration.specifiers & {"extern", "__shared__", "constexpr", "template"}:
        return []
    variables = parse_variables(declaration.source, declaration.head)
    return [replace(variable, name="::".join([*declaration.namespaces, variable.name])) for variable in variables]
