"""Reads, writes and updates .safetensors files, which hold a length, a JSON index, and little-endian values.

The safetensors library is not used, because it cannot read a pipe and copies each tensor instead of mapping it.
"""

import io
import json
import re
from collections.abc import Mapping
from itertools import accumulate
from typing import IO, Any

import numpy as np

from cudatool.core.arrays import Array, ArraySpec, cast_contiguous
from cudatool.core.errors import InputError, OutputError
from cudatool.io.arrays.container import ArrayEntry, NewArray, copy_range, select_array
from cudatool.io.arrays.npy import read_values, write_values
from cudatool.io.document import Document, Storage, WriteOptions
from cudatool.io.resource_limits import check_memory, check_not_truncated

_METADATA_KEY = "__metadata__"
_MAX_INDEX_BYTES = 16 << 20
_DTYPES_BY_CODE = {"BOOL": "?", "F16": "<f2", "F32": "<f4", "F64": "<f8", "C64": "<c8"} | {
    f"{kind.upper()}{8 * size}": f"<{kind}{size}" for kind in "iu" for size in (1, 2, 4, 8)
}
_BFLOAT16 = "BF16"


def _read_index(stream: IO[bytes], length: int) -> dict[str, Any]:
    """Return the validated index, and leave `stream` at the start of the tensor data."""
    index_bytes = int.from_bytes(stream.read(8), "little")
    check_not_truncated(8 + index_bytes, length)
    if index_bytes > _MAX_INDEX_BYTES:
        raise InputError(f"its index has {index_bytes:,} bytes, past the limit of {_MAX_INDEX_BYTES:,}")
    index: dict[str, Any] = json.loads(stream.read(index_bytes))
    for name, entry in index.items():
        if name != _METADATA_KEY and not _is_valid_entry(entry):
            raise InputError(f"it is damaged: the index has no valid dtype, shape and data_offsets for {name}")
    return index


def _is_valid_entry(entry: object) -> bool:
    match entry:
        case {"dtype": str(), "shape": [*extents], "data_offsets": [int(), int()]}:
            return all(isinstance(extent, int) for extent in extents)
    return False


def _get_element_bytes(type_code: str) -> int:
    """Return the width that a code such as BF16 or F8_E4M3 states in bits, as bytes, and at least 1."""
    bits = re.search(r"\d{1,3}", type_code)
    return max(int(bits[0]) // 8, 1) if bits else 1


def list_safetensors(stream: IO[bytes], length: int) -> list[ArrayEntry]:
    """Return the tensors of a file of `length` bytes."""
    index = _read_index(stream, length)
    index.pop(_METADATA_KEY, None)
    check_not_truncated(stream.tell() + max((entry["data_offsets"][1] for entry in index.values()), default=0), length)
    entries = []
    for name, entry in index.items():
        code = entry["dtype"]
        non_numpy_name = re.sub(r"f(?=\d)", "float", code.lower(), count=1)
        dtype = np.dtype(_DTYPES_BY_CODE[code]).name if code in _DTYPES_BY_CODE else non_numpy_name
        entries.append(ArrayEntry(name, tuple(entry["shape"]), dtype, code in (*_DTYPES_BY_CODE, _BFLOAT16)))
    return entries


def read_safetensors(stream: IO[bytes], length: int, name: str | None, use_mmap: bool) -> Document:
    """Read the tensor `name`, or the only tensor if that is None. A bfloat16 tensor becomes float32."""
    index = _read_index(stream, length)
    metadata = index.pop(_METADATA_KEY, None)
    name, dropped_content = select_array(list(index), name)
    type_code, (start, end) = index[name]["dtype"], index[name]["data_offsets"]
    if type_code != _BFLOAT16 and type_code not in _DTYPES_BY_CODE:
        raise InputError(f"{name} is {type_code}, which NumPy has no type for; save it as float32 or bfloat16")
    spec = ArraySpec(tuple(index[name]["shape"]), np.dtype(_DTYPES_BY_CODE.get(type_code, "<u2")))
    if start < 0 or end - start != spec.nbytes:
        raise InputError(f"it is damaged: {name} is {spec}, but has bytes {start:,} to {end:,}")
    stream.seek(stream.tell() + start)
    array = read_values(stream, spec, length, use_mmap and type_code != _BFLOAT16)
    if type_code == _BFLOAT16:  # the upper half of a float32
        check_memory(spec.shape, 4)
        array = np.asarray(np.left_shift(array, 16, dtype=np.uint32)).view(np.float32)
    storage = Storage(name, is_bfloat16=type_code == _BFLOAT16, has_siblings=bool(dropped_content))
    dropped_content += ("its metadata",) * bool(metadata)
    return Document(array, "safetensors", dropped_content=dropped_content, storage=storage)


def write_safetensors(stream: IO[bytes], array: Array, options: WriteOptions) -> None:
    """Write a file that holds only `array`. Raises `OutputError` if the format lacks its dtype."""
    SafetensorsEditor(io.BytesIO(), 0).write(stream, {options.array_name or "arr_0": NewArray(array, options)})


def _encode_tensor(name: str, array: Array, options: WriteOptions) -> tuple[str, Array]:
    """Return the type code, and the values as they are stored."""
    if options.bfloat16 and (bits := _narrow_to_bfloat16(array)) is not None:
        return _BFLOAT16, bits
    if options.bfloat16 == "required":
        raise OutputError(
            f"{name} is also the input and is bfloat16, which cannot hold the {array.dtype} result exactly; "
            f"name another OUT, or use --force to store it as {array.dtype}"
        )
    dtype = array.dtype.newbyteorder("<")
    if not (type_code := next((code for code, stored in _DTYPES_BY_CODE.items() if stored == dtype), None)):
        raise OutputError(f"safetensors cannot hold {array.dtype}; use .npy")
    return type_code, array.astype(dtype, copy=False)


def _narrow_to_bfloat16(array: Array) -> Array | None:
    """Return the bit patterns, or None if bfloat16 does not represent every value."""
    if array.dtype.kind != "f":
        return None
    float32_values = cast_contiguous(array, np.dtype("<f4"))
    halves = float32_values.reshape(-1).view("<u2")
    if halves[::2].any() or (array.itemsize > 4 and not np.array_equal(float32_values, array, equal_nan=True)):
        return None
    return halves[1::2]


class SafetensorsEditor:
    """Copies a .safetensors file with some tensors substituted."""

    def __init__(self, source: IO[bytes], length: int) -> None:
        self._source = source
        self._index: dict[str, Any] = _read_index(source, length) if length else {}
        self._data_start = source.tell()
        ranges = {name: entry["data_offsets"] for name, entry in self._index.items() if name != _METADATA_KEY}
        self.names = dict.fromkeys(sorted(ranges, key=ranges.__getitem__))  # in the order of their data
        offset = 0
        for name in self.names:
            start, end = ranges[name]
            if start != offset or end < start:
                raise InputError(f"it is damaged: {name} has bytes {start:,} to {end:,}, but must start at {offset:,}")
            offset = end
        if (expected_length := self._data_start + offset) != length:
            raise InputError(f"it is damaged: its index describes {expected_length:,} bytes, but it has {length:,}")

    def write(self, stream: IO[bytes], arrays: Mapping[str, NewArray]) -> None:
        index, new_values = dict(self._index), {}
        sizes = {name: index[name]["data_offsets"][1] - index[name]["data_offsets"][0] for name in self.names}
        for name, (array, options) in arrays.items():
            type_code, new_values[name] = _encode_tensor(name, array, options)
            index[name] = index.get(name, {}) | {"dtype": type_code, "shape": array.shape}
            sizes[name] = new_values[name].nbytes
        order = _sort_for_alignment(sizes, {name: _get_element_bytes(index[name]["dtype"]) for name in sizes})
        offset = 0
        for name in order:
            index[name] = index[name] | {"data_offsets": [offset, offset + sizes[name]]}
            offset += sizes[name]
        encoded = json.dumps(index, ensure_ascii=False, separators=(",", ":")).encode(errors="backslashreplace")
        encoded += b" " * (-len(encoded) % 8)
        if len(encoded) > _MAX_INDEX_BYTES:
            raise OutputError(f"its index would have {len(encoded):,} bytes, past the limit of {_MAX_INDEX_BYTES:,}")
        stream.write(len(encoded).to_bytes(8, "little") + encoded)
        for name in order:
            if name in new_values:
                write_values(stream, new_values[name])
            else:
                start, end = self._index[name]["data_offsets"]
                copy_range(self._source, self._data_start + start, self._data_start + end, stream)


def _sort_for_alignment(sizes: Mapping[str, int], element_bytes: Mapping[str, int]) -> list[str]:
    """Keep the order of `sizes` if every tensor is aligned in it. The format forbids padding, so sort otherwise."""
    offsets = accumulate(sizes.values(), initial=0)
    if all(offset % element_bytes[name] == 0 for name, offset in zip(sizes, offsets, strict=False)):
        return list(sizes)
    return sorted(sizes, key=lambda name: -element_bytes[name])
