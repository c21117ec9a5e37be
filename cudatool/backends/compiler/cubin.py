"""This module finds the mangled names of a user's kernel and variables in a cubin, which is a 64-bit ELF file."""

import re
import struct
from collections.abc import Callable, Iterator
from typing import NamedTuple

from cudatool.backends.program import Program
from cudatool.core.errors import InputError

_SHT_SYMTAB = 2  # the section type of a symbol table
_VARIABLE_TYPES, _KERNEL_FLAG = (1, 13), 0x10  # values of a symbol's `st_info` and `st_other`


class _Section(NamedTuple):
    name: bytes
    kind: int
    content: bytes
    link: int
    entry_bytes: int


class _Symbol(NamedTuple):
    name: str
    is_kernel: bool
    is_variable: bool


def generate_instantiated_source(program: Program) -> str:
    """Return the program's text, followed by code that instantiates its entry if that is a template."""
    instantiation = f'\nextern "C" __global__ void cudatool_use() {{ (void){program.entry}; }}\n'
    return program.generate_source() + instantiation * ("<" in program.entry)


def find_kernel_symbol(program: Program, cubin: bytes, compile_text: Callable[[str], bytes]) -> str:
    """Return the symbol of the program's entry. Raise `InputError` if it is ambiguous."""
    name = program.entry.partition("<")[0].rpartition("::")[2]
    kernels = [symbol.name for symbol in _read_symbols(cubin) if symbol.is_kernel]
    candidates = [symbol for symbol in kernels if symbol == name or f"{len(name.encode())}{name}" in symbol]
    if len(candidates) == 1:
        return candidates[0]
    # Only the compiler can resolve the overload. A pointer to the kernel emits a relocation that names its symbol.
    pointer_cubin = compile_text(f"{program.generate_source()}\n__device__ auto cudatool_pointer = &{program.entry};\n")
    symbols = _read_symbols(pointer_cubin)
    for section in _iter_sections(pointer_cubin):
        if section.name in (b".rel.nv.global.init", b".rela.nv.global.init"):
            for start in range(0, len(section.content), section.entry_bytes):
                index = int.from_bytes(section.content[start + 12 : start + 16], "little")
                if symbols[index].name in candidates:
                    return symbols[index].name
    raise InputError(f"{program.source} has several kernels that match {program.entry}; give it a unique name")


def find_variable_symbol(name: str, cubin: bytes) -> str:
    """Return the symbol of the device variable `name`, or `name` itself if none matches."""
    mangled = "_Z.*" + ".*".join(f"{len(part.encode())}{re.escape(part)}" for part in name.split("::")) + "E?"
    variables = [symbol.name for symbol in _read_symbols(cubin) if symbol.is_variable]
    return min(
        (symbol for symbol in variables if symbol == name or re.fullmatch(mangled, symbol)), key=len, default=name
    )


def _iter_sections(cubin: bytes) -> Iterator[_Section]:
    (table_offset,) = struct.unpack_from("<Q", cubin, 40)
    header_bytes, count, names_index = struct.unpack_from("<HHH", cubin, 58)
    headers = [struct.unpack_from("<IIQQQQIIQQ", cubin, table_offset + index * header_bytes) for index in range(count)]
    names_offset = headers[names_index][4]
    for name_offset, kind, _, _, offset, size, link, _, _, entry_bytes in headers:
        name = cubin[names_offset + name_offset : cubin.index(0, names_offset + name_offset)]
        yield _Section(name, kind, cubin[offset : offset + size], link, entry_bytes)


def _read_symbols(cubin: bytes) -> list[_Symbol]:
    sections = list(_iter_sections(cubin))
    table = next(section for section in sections if section.kind == _SHT_SYMTAB)
    names = sections[table.link].content
    return [
        _Symbol(
            names[name_offset : names.index(0, name_offset)].decode(),
            bool(other & _KERNEL_FLAG),
            info & 0xF in _VARIABLE_TYPES,
        )
        for name_offset, info, other, *_ in struct.iter_unpack("<IBBHQQ", table.content)
    ]
