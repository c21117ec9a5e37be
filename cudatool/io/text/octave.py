"""Reads the text that Octave's `save` writes: for each variable, `# key: value` lines and then its values."""

import math
import re
from dataclasses import dataclass, field

import numpy as np

from cudatool.core.arrays import Array
from cudatool.core.errors import InputError
from cudatool.io.arrays.container import select_array
from cudatool.io.document import Document
from cudatool.io.resource_limits import check_memory

_KEY = re.compile(r"[#%] (\w+): *(.*)")
_NUMERIC = re.compile(
    r"(?:global )?(?P<sparse>sparse )?(?:(?P<type>float|bool|u?int(?:8|16|32|64)) ?)?(?P<complex>complex )?"
    r"(?P<form>scalar|(?:null_|diagonal |permutation )?matrix|(?:double_)?range|)"
)


@dataclass
class _Variable:
    keys: dict[str, str] = field(default_factory=dict)
    lines: list[str] = field(default_factory=list)

    @property
    def shape(self) -> tuple[int, ...]:
        if "ndims" in self.keys:
            return tuple(map(int, self.lines[0].split()))
        size = self.keys.get("size", "1")
        return int(self.keys.get("rows", size)), int(self.keys.get("columns", size))

    @property
    def member_count(self) -> int:
        """The number of following variables that are cells or fields of this one."""
        type_name = self.keys.get("type", "")
        if type_name.endswith("cell"):
            return math.prod(self.shape)
        return int(self.keys.get("length", 0)) if type_name.endswith(("struct", "class", "handle")) else 0


def is_octave(texts: list[str]) -> bool:
    """Return whether `texts` are the lines of an Octave file.

    Ordinary comments may also say `name` and `type`, so this requires an Octave type or Octave's signature line.
    """
    previous, type_name, has_signature = "", "", False
    for text in texts:
        if text.strip() and text[0] not in "#%":
            break
        has_signature |= text.startswith("# Created by Octave")
        if previous.startswith("name: ") and text[2:].startswith("type: "):
            type_name = text[8:].strip()
            break
        previous = text[2:]
    is_known_type = _NUMERIC.fullmatch(type_name) or re.fullmatch(r"(sq_)?string|cell|(scalar )?struct", type_name)
    return bool(type_name and (has_signature or is_known_type))


def read_octave(texts: list[str], name: str | None) -> Document:
    """Read the variable `name`, or the only one if that is None. Raises `InputError` unless it is a numeric array."""
    variables = _parse_variables(texts)
    name, dropped_content = select_array(list(variables), name)
    variable = variables[name]
    type_match = _NUMERIC.fullmatch(variable.keys["type"])
    if not type_match:
        raise InputError(
            f"{name} is an Octave {variable.keys['type']}, not an array of numbers; "
            "put the numbers in a matrix M, and `save FILE M`"
        )
    try:
        array = _build_array(variable, type_match)
    except InputError:
        raise
    except (ValueError, IndexError, OverflowError) as error:
        raise InputError(
            f"Octave's {type_match[0]} {name} is damaged or truncated ({str(error)[:100]}); "
            "save it again with `save -v7`"
        ) from None
    return Document(array, "txt", dropped_content=(*dropped_content, "Octave's name and type"))


def _parse_variables(texts: list[str]) -> dict[str, _Variable]:
    all_variables = [_Variable()]
    for text in texts:
        if key := _KEY.fullmatch(text):
            if all_variables[-1].keys.get("type") == "lazy_index":  # what find() returns wraps a matrix
                del all_variables[-1].keys["type"]
            elif key[1] == "name":
                all_variables.append(_Variable())
            all_variables[-1].keys.setdefault(key[1], key[2].strip())
        elif text.strip() and text[0] not in "#%":
            all_variables[-1].lines.append(text)
    variables, pending_members = {}, 0
    for variable in all_variables:
        if "type" in variable.keys and "name" in variable.keys:
            if not pending_members:
                variables[variable.keys["name"]] = variable
            pending_members = max(pending_members - 1, 0) + variable.member_count
    return variables


def _build_array(variable: _Variable, type_match: re.Match[str]) -> Array:
    lines, shape = variable.lines["ndims" in variable.keys :], variable.shape
    values = _parse_values(lines, type_match)
    if type_match["form"].endswith("range"):
        return _expand_range(*values.ravel().tolist())
    if type_match["sparse"]:
        if len(values) != int(variable.keys.get("nnz", -1)):
            raise ValueError(f"it has {len(values)} entries, not as many as its header says")
        rows, columns, values = values.reshape(-1, 3).T
        rows, columns = rows.real.astype(int) - 1, columns.real.astype(int) - 1
        return _scatter_entries(shape, rows, columns, _cast_values(values, type_match))
    if type_match["form"] == "diagonal matrix":
        values = values.reshape(min(shape))
        return _scatter_entries(shape, np.arange(len(values)), np.arange(len(values)), _cast_values(values, type_match))
    if type_match["form"] == "permutation matrix":
        values = values.reshape(shape[0])
        matrix = _scatter_entries(shape, values - 1, np.arange(len(values)), np.ones_like(values))
        return matrix if variable.keys.get("orient") == "c" else matrix.T.copy()
    if "ndims" in variable.keys:
        return _cast_values(np.ascontiguousarray(values.ravel().reshape(shape, order="F")), type_match)
    if variable.keys.keys() & {"rows", "columns"} or type_match["form"] != "matrix":
        values = values.reshape(shape)
    return _cast_values(values, type_match)


def _parse_values(lines: list[str], type_match: re.Match[str]) -> Array:
    """Return one row for each line. As in any text file, doubles that are all written as integers become int64."""
    if not lines:
        return np.empty((0, 0), complex if type_match["complex"] else float)
    lines = [line.replace("NA", "nan") for line in lines]
    if type_match["complex"]:
        lines = [line.replace(",-", "-").replace(",", "+").replace(")", "j)") for line in lines]
        return np.loadtxt(lines, complex, ndmin=2)
    if "int" in (type_match["type"] or ""):
        return np.loadtxt(lines, type_match["type"], ndmin=2)
    try:
        return np.loadtxt(lines, np.int64, ndmin=2)
    except ValueError:
        return np.loadtxt(lines, float, ndmin=2)


def _cast_values(values: Array, type_match: re.Match[str]) -> Array:
    if type_match["type"] == "float":
        return values.astype(np.complex64 if type_match["complex"] else np.float32)
    return values.astype(bool) if type_match["type"] == "bool" else values


def _scatter_entries(shape: tuple[int, ...], rows: Array, columns: Array, values: Array) -> Array:
    if (rows < 0).any() or (columns < 0).any():
        raise ValueError("an index is out of range")
    check_memory(shape, values.itemsize)
    matrix = np.zeros(shape, values.dtype)
    matrix[rows, columns] = values
    return matrix


def _expand_range(*numbers: float) -> Array:
    base, limit, step = numbers
    if step == 0:  # then the limit is the count
        count = int(limit)
    else:
        count = max(int((limit - base) // step) + 1, 0)
        # Rounding must not drop the last value of 0:0.1:0.3.
        tolerance = 3 * math.ulp(1) * max(abs(base), abs(limit))
        count += isinstance(step, float) and abs(base + count * step - limit) < tolerance
    check_memory((1, count), 8)
    values: Array = (base + step * np.arange(count))[None]
    return values.clip(min(base, limit), max(base, limit)) if step else values
