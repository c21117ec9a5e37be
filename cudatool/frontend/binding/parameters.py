"""Assigns a role, such as `out` or `rows`, to each parameter of a user kernel, from its name and its use in indices."""

import itertools
import re
from collections.abc import Mapping, Sequence

from cudatool.core.arrays import DType
from cudatool.core.errors import InputError, UsageError
from cudatool.frontend.indexing.syntax import parse_number
from cudatool.frontend.indexing.trace import Trace, get_builtin_values
from cudatool.frontend.reflection import CType
from cudatool.frontend.source.kernels import KernelDeclaration, KernelSource
from cudatool.frontend.source.parameters import Parameter
from cudatool.ops.operation import Operation
from cudatool.ops.roles import ParameterRoles

INPUT_ROLES = ("a", "b")
_ARRAY_ROLES = (*INPUT_ROLES, "out", "inout")
_COMMON_ROLES = ("size", "channels", "tile")
_ROLE_ALIASES = {"rows": "m", "cols": "n", "m": "rows", "n": "cols", "in": "a"}

_OUTPUT_NAME = re.compile(r"p?(out(put)?|dst|dest|odata|res(ult)?)(?![a-z])|.*[_a-z](Out(put)?|Dst)$|.*_out(put)?$")
_INPUT_NAME = re.compile(r"p?(in(put)?|src|source|idata)(?![a-z])")
_AFFIX = re.compile(r"^(d|dev|g|gpu|device)_|_(d|dev|gpu)$|^mat(rix)?_?|^d(?=[A-Z])")

_PREFIX = "(num|n|in|input|src|img|image|mat|matrix|size|dim)*"
_ROLES_BY_PATTERN = {
    f"{_PREFIX}(rows?|height|h)(in)?": "rows",
    f"{_PREFIX}(col(umn)?s?|width|w)(in)?": "cols",
    f"{_PREFIX}(depth|planes|slices|layers)": "depth",
    f"{_PREFIX}(chann?els?|ch(an)?s?|comp(onent)?s)": "channels",
    "tile(width|size|dim)?|tw|block(size|dim|width)": "tile",
}
_ELEMENT_COUNT_NAME = r"n|size|count|len(gth)?|.*(total|numel|elem|pixels).*"
_EXTENT_NAME = r"(n|dim)?[a-z]\d?|ds|.*(size|len|count|dim|num|elem|total|side|order|pixels|rows|cols|width|height).*"
_NAME_VOTE_WEIGHT = 0.4  # Use as an array's pitch has the weight 1.


class _AmbiguousRoleError(Exception):
    """Reports that roles cannot be inferred. Its arguments are the reason and then the names of the parameters."""


def bind_parameters(
    operation: Operation,
    kernel: KernelDeclaration,
    types: Mapping[str, CType],
    overrides: Mapping[str, str],
    trace: Trace,
    input_count: int,
) -> dict[str, str]:
    """Return the role of each parameter, in order. Raise `UsageError` if a role is invalid or ambiguous.

    `overrides` holds the roles from `--arg`, and `input_count` is the number of inputs that are passed as pointers.
    """
    roles = operation.roles
    scalar_roles = (*roles.extents, *_COMMON_ROLES, *roles.options)
    array_roles = [role for role in _ARRAY_ROLES if role != "b" or input_count > 1]
    choices = f"{', '.join(array_roles)} for an array; {', '.join(scalar_roles)} or a number for a scalar"
    aliases = {alias: role for alias, role in _ROLE_ALIASES.items() if alias not in scalar_roles}
    overrides = {name: aliases.get(role, role) for name, role in overrides.items()}
    if struct := next((name for name, ctype in types.items() if ctype.shape and not ctype.is_pointer), None):
        raise InputError(f"{kernel} takes a struct in {struct}, which no operation passes; use `cudatool launch`")
    for name, role in overrides.items():
        if name not in types:
            raise UsageError(f"--arg {name}={role}: there is no parameter {name} in {kernel}")
        is_scalar_role = role in scalar_roles or parse_number(role) is not None
        if not (role in array_roles if types[name].is_pointer else is_scalar_role):
            raise UsageError(f"--arg {name}={role}: invalid role in {kernel}; {operation.name} has {choices}")
    is_const = {name: ctype.is_const for name, ctype in types.items() if ctype.is_pointer}
    is_integer = {name: ctype.dtype.kind in "iu" for name, ctype in types.items() if not ctype.is_pointer}
    try:
        pointers = _bind_pointers(is_const, overrides, input_count, trace)
        binding = pointers | _bind_scalars(is_integer, overrides, pointers, roles, trace)
    except _AmbiguousRoleError as error:
        reason, *names = error.args
        flags = " ".join(f"--arg {name}=ROLE" for name in names or ["NAME"])
        raise UsageError(
            f"cannot run {kernel} as {operation.name}: {reason}.\nPass {flags}, where ROLE is {choices}. "
            "Use `cudatool launch` for a kernel that is not a built-in operation"
        ) from None
    extent_names = [name for name, role in binding.items() if role in roles.extents]
    if not roles.is_elementwise and not extent_names:
        binding = {name: roles.extents[-1] if role == "size" else role for name, role in binding.items()}
    elif roles.is_elementwise and len(extent_names) == 1 and "size" not in binding.values():
        binding |= {} if _is_side_length(extent_names[0], trace) else {extent_names[0]: "size"}
    return {name: binding[name] for name in types}


def _bind_pointers(
    is_const: Mapping[str, bool], overrides: Mapping[str, str], input_count: int, trace: Trace
) -> dict[str, str]:
    """Return the role of each pointer in `is_const`. If there are only `input_count` of them, one is `inout`."""
    binding = {name: overrides[name] for name in is_const if name in overrides}
    if len(is_const) not in (input_count, input_count + 1):
        raise _AmbiguousRoleError(f"it takes {len(is_const)} arrays, but the operation has {input_count + 1}")
    input_roles, output_role = INPUT_ROLES[:input_count], "out" if len(is_const) > input_count else "inout"
    if output_role not in binding.values():
        candidates = [name for name in is_const if not is_const[name] and name not in binding]
        binding[_infer_output(candidates, trace, is_in_place=output_role == "inout")] = output_role

    free_roles = [role for role in input_roles if role not in binding.values()]
    stems = {name: _AFFIX.sub("", name).lower() for name in is_const if name not in binding}
    unbound = sorted(stems, key=stems.__getitem__) if set(stems.values()) <= set(free_roles) else list(stems)
    binding |= dict(zip(unbound, free_roles, strict=False))
    if len(set(binding.values())) < len(is_const) or not set(binding.values()) <= {*input_roles, output_role}:
        expected_roles = ", ".join([*INPUT_ROLES[: len(is_const) - 1], output_role])
        raise _AmbiguousRoleError(f"its arrays need one each of {expected_roles}", *binding)
    return binding


def _infer_output(candidates: Sequence[str], trace: Trace, is_in_place: bool) -> str:
    """Prefer a name such as `out` to an observed write, because the write may be a bug in the kernel."""
    stems = {name: (stem := _AFFIX.sub("", name))[:1].lower() + stem[1:] for name in candidates}
    named_as_output = [name for name in candidates if _OUTPUT_NAME.match(stems[name])]
    not_inputs = [name for name in candidates if is_in_place or not _INPUT_NAME.match(stems[name])]
    written = [name for name in not_inputs if any(access.is_write for access in trace.accesses if access.array == name)]
    named_as_product = [name for name in written or not_inputs if stems[name] in ("c", "p")]
    for matches in (candidates, named_as_output, written, not_inputs, named_as_product):
        if len(matches) == 1:
            return matches[0]
    reason = "cannot infer which array is the output" if candidates else "it has no writable array"
    raise _AmbiguousRoleError(reason, *candidates)


def _bind_scalars(
    is_integer: Mapping[str, bool],
    overrides: Mapping[str, str],
    arrays: Mapping[str, str],
    roles: ParameterRoles,
    trace: Trace,
) -> dict[str, str]:
    """Return the role of each scalar in `is_integer`, given the roles of `arrays`. A role may be a number."""
    binding = {name: overrides[name] for name in is_integer if name in overrides}
    probe_values = dict.fromkeys(is_integer, 100_003) | get_builtin_values((16, 16, 1))
    for name in (name for name in is_integer if name not in binding):
        common_role = _find_role(name, _ROLES_BY_PATTERN) if is_integer[name] else None
        common_role = common_role if common_role in (*roles.extents, *_COMMON_ROLES) else None
        if role := _find_role(name, roles.name_patterns) or common_role or roles.infer_role(name, trace, probe_values):
            binding[name] = role

    unbound = [name for name in is_integer if name not in binding]
    is_only_extent = len(unbound) == 1 and not {*roles.extents, "size"} & set(binding.values())
    extents = [name for name in unbound if is_integer[name] and (is_only_extent or _matches_name(_EXTENT_NAME, name))]
    if unknown := [name for name in unbound if name not in extents]:
        raise _AmbiguousRoleError(f"cannot infer the role of {' and '.join(unknown)}", *unknown)
    if is_only_extent:
        return binding | {extents[0]: roles.extents[-1]}
    if {"rows", "cols"} <= set(binding.values()):
        binding |= {name: "size" for name in extents if _matches_name(_ELEMENT_COUNT_NAME, name)}
        extents = [name for name in extents if name not in binding]
    return binding | _infer_extents_from_pitches(extents, binding, arrays, roles, trace)


def _matches_name(pattern: str, name: str) -> bool:
    return bool(re.fullmatch(pattern, name.lower().replace("_", "")))


def _find_role(name: str, roles_by_pattern: Mapping[str, str]) -> str | None:
    return next((role for pattern, role in roles_by_pattern.items() if _matches_name(pattern, name)), None)


def _infer_extents_from_pitches(
    names: Sequence[str], binding: Mapping[str, str], arrays: Mapping[str, str], roles: ParameterRoles, trace: Trace
) -> dict[str, str]:
    """Assign dimensions to parameters such as M, N and K, according to the arrays whose row index each multiplies."""
    free_roles = [role for role in roles.extents if role not in binding.values()]
    if len(names) == len(roles.extents) > 2:  # Any dimensions that are already bound are pitches, such as `lda`.
        free_roles = [*roles.extents]
    if len(names) > len(free_roles):
        raise _AmbiguousRoleError(f"cannot infer the role of {' and '.join(names)}", *names)
    if roles.is_elementwise:
        free_roles = free_roles[len(free_roles) - len(names) :]
    votes = [(name, _find_role(name, roles.tiebreak_patterns), _NAME_VOTE_WEIGHT) for name in names]
    for array, role in arrays.items():
        indices = (access.index for access in trace.accesses if access.array == array)
        factors = {name for index in indices for name in index.factors if name in names}
        votes += [(name, roles.pitches.get(role.replace("inout", "a")), 1 / len(factors)) for name in factors]

    def compute_score(assignment: Mapping[str, str]) -> float:
        return round(sum(weight for name, role, weight in votes if assignment[name] == role), 6)

    assignments = (dict(zip(names, order, strict=True)) for order in itertools.permutations(free_roles, len(names)))
    best, *others = sorted(assignments, key=compute_score, reverse=True)
    if others and compute_score(others[0]) == compute_score(best) and not roles.is_elementwise:
        tied = [name for name in names if others[0][name] != best[name]]
        raise _AmbiguousRoleError(f"cannot infer which dimensions the parameters {' and '.join(tied)} hold", *tied)
    return best


def _is_side_length(name: str, trace: Trace) -> bool:
    """Return whether a kernel's only size parameter is the side of a square, rather than the element count."""
    is_squared = any((guard.limit.evaluate({name: 1000}) or 0) >= 10**6 for guard in trace.guards)
    return is_squared or any(name in access.index.factors for access in trace.accesses)


def get_input_dtype(kernel: KernelDeclaration, types: Mapping[str, CType], binding: Mapping[str, str]) -> DType:
    """Return the dtype of the input pointers. Raise `InputError` if they differ."""
    dtype, *others = {ctype.dtype for name, ctype in types.items() if ctype.is_pointer and binding[name] != "out"}
    if others:
        raise InputError(f"{kernel} has inputs of two types, but an operation's inputs have one; use `cudatool launch`")
    return dtype


def find_constant_input(
    operation: Operation, source: KernelSource, kernel: KernelDeclaration, trace: Trace
) -> Parameter | None:
    """Return the `__constant__` variable that receives the second input, if there is one.

    Raise `InputError` if the kernel reads any other uninitialized one, since its zeros would look like a kernel bug.
    """
    constants = (declaration for declaration in source.declarations if "__constant__" in declaration.specifiers)
    uninitialized = (constant for constant in constants if not {"=", "{"} & set(constant.tokens))
    names = sorted({name for constant in uninitialized for name in constant.names & trace.names})
    variables = [variable for variable in source.variables if variable.name in names]
    if operation.roles.get_constant_input and len(names) == len(variables) == 1:
        return variables[0]
    if names:
        raise InputError(f"{kernel.entry} reads {names[0]}, an uninitialized __constant__; use `cudatool launch`")
    return None
