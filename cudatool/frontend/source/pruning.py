"""Blanks the declarations that a kernel does not depend on. No text moves, so line numbers remain the user's."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from itertools import pairwise

from cudatool.frontend.source.declarations import Declaration
from cudatool.frontend.source.include_expansion import MISSING_HEADER_MESSAGE, SourceFragment, format_line_directive
from cudatool.frontend.source.parameters import MEMORY_SPACES, parse_parameters
from cudatool.frontend.source.preprocessed import PreprocessedSource
from cudatool.frontend.source.tokens import tokenize_source

_DEVICE_SPECIFIERS = MEMORY_SPACES | {"__global__", "__shared__", "constexpr"}
_IMPLICITLY_CALLED = {"operator", "begin", "end", "get", "swap"}
_DEVICE_NAMESPACES = {"std", "cuda", "nvcuda", "wmma", "cooperative_groups", "cub", "cute", "cutlass", "glm"}
# These headers are slow to compile or unsupported by the simulator. Each is dropped unless a token matches its pattern.
_EXPENSIVE_HEADERS = {
    r"thrust/": "thrust",
    r"cub/": "cub",
    r"opencv": "cv|uchar",
    r"torch/|ATen/|c10/": "torch|at|c10",
    r"cu(blas|dnn|fft|sparse|solver)|nccl|npp|nv[tT]|GL/|mpi\.h": r"cu\w*Complex|cufft\w+|Npp\w+|GL\w+",
    r"([iosf]|io)stream|iomanip|chrono|random|thread|filesystem|regex": "std",
}
# Each of these is added if a token matches its pattern: a file may rely on nvcc, or on a missing header, to include it.
_IMPLICIT_HEADERS = {
    "stdint.h": r"u?int(8|16|32|64|ptr)_t",
    "stdio.h": "printf",
    "assert.h": "assert",
    "math.h": r"INFINITY|NAN|M_[A-Z0-9_]+",
    "float.h": r"(FLT|DBL)_(MAX|MIN|EPSILON)",
    "limits.h": r"U?(INT|LONG|LLONG)_(MAX|MIN)",
    "cuda_fp16.h": r"(__)?half2?",
    "cuda_bf16.h": r"(__)?nv_bfloat162?",
}


class SourcePruner:
    """Prunes `fragments`, given `expanded`, which is their result from `expand_macros`.

    Code in a skipped `#if` branch is kept, with everything that it names, because the compiler may take that branch.
    """

    def __init__(self, fragments: Sequence[SourceFragment], expanded: PreprocessedSource) -> None:
        self._fragments, self._declarations = fragments, expanded.unit.declarations
        token_fragments = [location.line - 1 for location in expanded.locations]
        self._scope_fragments = {token_fragments[index] for index in expanded.unit.scope_indices}
        self._fragment_indices: dict[Declaration, list[int]] = {}
        self._by_fragment, self._by_name = defaultdict(list), defaultdict(list)
        for declaration in self._declarations:
            first, last = token_fragments[declaration.span.start], token_fragments[declaration.span[-1]]
            indices = [index for index in range(first, last + 1) if fragments[index].directive in (None, "pragma")]
            # The arguments of a macro call can lie in fragments after the last token that it expands to.
            stop = token_fragments[declaration.span.stop] if declaration.span.stop in expanded.span else len(fragments)
            while (last := last + 1) < stop and fragments[last].directive is None:
                indices.append(last)
            self._fragment_indices[declaration] = indices
            for index in indices:
                self._by_fragment[index].append(declaration)
            for name in declaration.names:
                self._by_name[name].append(declaration)
        scope_names = {expanded.tokens[index] for index in expanded.unit.scope_indices}
        self._namespaces = _DEVICE_NAMESPACES.union(scope_names, self._by_name)

    def prune(self, root_names: Collection[str]) -> str:
        """Return the source text with only the declarations that are reachable from `root_names`."""
        reachable, tokens = self.find_reachable(root_names)
        undeclared = tokens - self._by_name.keys()
        headers = [header for header, pattern in _IMPLICIT_HEADERS.items() if _has_match(pattern, undeclared)]
        parts = [f"#if __has_include(<{header}>)\n#include <{header}>\n#endif\n" for header in headers]
        parts.append("namespace std {}\n")  # This keeps `using namespace std;` valid without the standard headers.
        for index, fragment in enumerate(self._fragments):
            declarations = self._by_fragment.get(index)
            if fragment.header:
                parts.append(_format_optional_include(fragment, tokens))
            elif declarations and index not in self._scope_fragments and reachable.isdisjoint(declarations):
                parts.append("\n" * fragment.text.count("\n") or " " * len(fragment.text))
            else:
                parts.append(fragment.text)
        return "".join(parts)

    def find_reachable(self, root_names: Collection[str]) -> tuple[set[Declaration], set[str]]:
        """Return the declarations that are reachable from `root_names`, and the tokens in them."""
        all_tokens, macros = {*root_names, *_IMPLICITLY_CALLED}, defaultdict[str, list[str]](list)
        for index, fragment in enumerate(self._fragments):
            if not fragment.directive and index not in self._by_fragment:
                all_tokens.update(tokenize_source(fragment.text))
            elif fragment.directive == "define" and len(definition := tokenize_source(fragment.text)) > 2:
                macros[definition[2]] += definition[3:]
        pending = [*filter(self._is_always_needed, self._declarations), *self._iter_referenced(all_tokens, root_names)]
        pending += [declaration for index in self._scope_fragments for declaration in self._by_fragment.get(index, ())]
        reachable = set[Declaration]()
        while pending:
            if (declaration := pending.pop()) in reachable:
                continue
            reachable.add(declaration)
            indices = self._fragment_indices[declaration]
            tokens = set(declaration.tokens).union(*(tokenize_source(self._fragments[index].text) for index in indices))
            while new_tokens := {token for name in tokens & macros.keys() for token in macros[name]} - tokens:
                tokens |= new_tokens  # Another `#if` branch may define the macro differently.
            tokens -= _get_parameter_names(declaration)
            pending += self._iter_referenced(tokens, _find_called_names(declaration.tokens))
            pending += [other for index in indices for other in self._by_fragment[index]]
            all_tokens |= tokens
        return reachable, all_tokens

    def _is_always_needed(self, declaration: Declaration) -> bool:
        tokens = [token for token in declaration.tokens if token != "::"]
        if tokens[:2] == ["using", "namespace"] and len(tokens) > 3:
            return tokens[2] in self._namespaces and (tokens[2] != "std" or len(tokens) == 4)
        return tokens[:1] == ["static_assert"] or (_is_device_code(declaration) and not declaration.names)

    def _iter_referenced(self, names: Collection[str], called_names: Collection[str]) -> Iterator[Declaration]:
        for name in names:
            overloads = self._by_name.get(name, ())
            for declaration in overloads:
                tokens, specifiers = declaration.tokens, declaration.specifiers
                if tokens[0] == "template" and declaration.template_parameters is None:
                    continue  # An explicit instantiation would only add kernels.
                if tokens[0:3:2] == ["using", "::"] and tokens[1] not in self._namespaces:
                    continue
                if "__global__" in specifiers:
                    yield from [declaration] * (name in called_names)
                elif _is_device_code(declaration) or declaration.parameter_list is None or "typedef" in specifiers:
                    yield declaration
                elif name in _IMPLICITLY_CALLED or declaration.has_qualified_name:
                    continue
                # A host function is kept if device code calls it, so that the compiler reports the invalid call.
                elif (name in called_names or not declaration.body) and not any(map(_is_device_code, overloads)):
                    yield declaration


def _is_device_code(declaration: Declaration) -> bool:
    return bool(declaration.specifiers & _DEVICE_SPECIFIERS)


def _find_called_names(tokens: Sequence[str]) -> set[str]:
    triples = zip(["", *tokens], tokens, tokens[1:], strict=False)
    return {token for before, token, after in triples if after in ("(", "<", "<<<") and before not in (".", "->")}


def _get_parameter_names(declaration: Declaration) -> set[str]:
    """Return the names in a function definition that can only refer to its parameters."""
    parameters = parse_parameters(declaration.source, declaration.parameters) if declaration.body else ()
    qualified_names = {token for before, token in pairwise(declaration.tokens) if before == "::"}
    type_tokens = {token for parameter in parameters for token in tokenize_source(parameter.type)}
    return {parameter.name for parameter in parameters} - qualified_names - type_tokens


def _has_match(pattern: str, tokens: Collection[str]) -> bool:
    return any(map(re.compile(pattern).fullmatch, tokens))


def _format_optional_include(fragment: SourceFragment, tokens: Collection[str]) -> str:
    header = str(fragment.header)
    if any(re.match(name, header[1:]) and not _has_match(usage, tokens) for name, usage in _EXPENSIVE_HEADERS.items()):
        return "\n"
    marker, name = format_line_directive(fragment.line, fragment.file), re.sub(r'["\\]', "/", header[1:-1])
    fallback = f'#pragma message("{name} {MISSING_HEADER_MESSAGE}")'
    return f"#if __has_include({header})\n{marker}\n#include {header}\n#else\n{marker}\n{fallback}\n#endif\n"
