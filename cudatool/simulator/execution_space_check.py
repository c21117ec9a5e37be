"""Detects calls across execution spaces, which nvcc rejects and g++ accepts, and formats them as compiler errors."""

import re
from collections.abc import Iterator

from cudatool.frontend.source.declarations import Declaration
from cudatool.frontend.source.preprocessed import PreprocessedSource

_HOST_CALLS = frozenset(
    {"rand", "srand", "exit", "fprintf", "sprintf", "snprintf", "scanf", "puts", "fopen", "strlen", "strcmp", "strcpy"}
    | {"calloc", "realloc", "qsort", "cudaMemcpy", "cudaMallocManaged"}
)
_HOST_LIBRARY = frozenset({"cout", "cerr", "cin", "vector", "string", "map", "set", "sort", "function"})
_CLASS_HEAD = re.compile(r"(?<![<,(] )\b(?:struct|class|union)\b([^;{]*){")
_MARKED_USE = re.compile(r"^(.+):(\d+):\d+: warning: .* is deprecated: (host|device) (\w+)", re.MULTILINE)


def iter_execution_space_attributes(source: PreprocessedSource) -> Iterator[tuple[int, str]]:
    """Yield token indices and attributes that make g++ report each use, with overloads and templates resolved."""
    prototypes = [item.head for item in source.unit.declarations if not item.body and "template" not in item.tokens[:2]]
    heads = [function.head for function in source.unit.functions] + prototypes
    named = [(head, opening - 1) for head in heads if (opening := source.find_parameter_list(head)) is not None]
    spaces = {index: _get_execution_space(set(source.tokens[head.start : index + 1])) for head, index in named}
    # A prototype may omit the execution space specifiers of its definition.
    defined = {(function.name, _get_execution_space(function.specifiers)) for function in source.unit.functions}
    names = {name for name, _ in defined}
    prototype_indices = {index for head, index in named if source.get_token(head.stop) == ";"}
    # g++ does not parse a class name that is followed by an attribute as a constructor.
    unmarked = {"main", *" ".join(_CLASS_HEAD.findall(" ".join(source.tokens))).split()}
    for index, space in spaces.items():
        name = source.tokens[index]
        is_markable = name.isidentifier() and name not in unmarked and source.get_token(index - 1) not in ("::", "~")
        is_space_known = index not in prototype_indices or name not in names or (name, space) in defined
        if space and is_markable and is_space_known and "operator" not in source.tokens[max(index - 4, 0) : index]:
            yield index, f' [[deprecated("{space} {name}")]]'


def _get_execution_space(specifiers: set[str]) -> str | None:
    if specifiers & {"constexpr", "__global__", "typedef", "using", "static_assert", "friend"}:
        return None
    return "host" if "__device__" not in specifiers else None if "__host__" in specifiers else "device"


def iter_cross_space_calls(source: PreprocessedSource, compiler_output: str) -> Iterator[str]:
    """Yield an error for each invalid call among the uses that `compiler_output` reports."""
    for file, line, space, name in dict.fromkeys(_MARKED_USE.findall(compiler_output)):
        callers = [function for function in source.find_functions_at(file, int(line)) if function.name != name]
        # The generated `main` of a single launch shares its line numbers with the start of the user's file.
        callers = [function for function in callers if function.name != "main"] or callers
        if space == "host" and callers and not any(function.runs_on_host for function in callers):
            message = f"{callers[0].name} runs on the device, and cannot call {name}, a host function"
            yield f"{file}:{line}:1: error: {message}; put __device__ before it"
        if space == "device" and callers and all(_is_host_only(source, function) for function in callers):
            yield f"{file}:{line}:1: error: {name} is __device__, so the host cannot call it; add __host__"


def _is_host_only(source: PreprocessedSource, function: Declaration) -> bool:
    tokens = {*source.get_tokens(function.body), *function.specifiers}
    return not tokens & {"__global__", "__device__", "constexpr", "template", "decltype"}


def iter_invalid_name_uses(source: PreprocessedSource) -> Iterator[str]:
    """Yield the errors that can be detected from a name alone, before compiling."""
    non_kernels = {function.name for function in source.unit.functions if "__global__" not in function.specifiers}
    kernels = {function.name for function in source.unit.functions} - non_kernels
    for function in source.unit.functions:
        for index in function.body:
            token, before, after = source.tokens[index], source.get_token(index - 1), source.get_token(index + 1)
            is_call = after == "(" and before not in (".", "->") and (before == "return" or not before.isidentifier())
            is_standard = source.tokens[index - 2 : index] == ["std", "::"] and source.get_token(index - 4) != "cuda"
            message = ""
            is_kernel_call = is_call and token in kernels and before in ";{}"
            if is_kernel_call and not re.search(rf"\b{token}\s*\(", source.system_text):
                message = f"{token} is a kernel, so it needs a launch: {token}<<<grid, block>>>(...)"
            elif function.runs_on_host:
                continue
            elif is_call and token in _HOST_CALLS - non_kernels:
                message = f"{function.name} runs on the device, and cannot call {token}, which only the host has"
            elif token in _HOST_LIBRARY and (is_standard or (token == "cout" and after == "<<")):
                message = f"{function.name} runs on the device, and cannot use std::{token}"
            if message:
                yield f"{source.locations[index].file}:{source.locations[index].line}:1: error: {message}"
