"""Reads, writes and updates NumPy's .npz archives, and reads SciPy's sparse matrices in them."""

import io
import zipfile
from collections.abc import Mapping
from itertools import pairwise
from typing import IO

from cudatool.core.arrays import Array
from cudatool.core.errors import InputError
from cudatool.io.arrays.container import ArrayEntry, NewArray, copy_range, select_array
from cudatool.io.arrays.npy import parse_header, read_npy, write_npy
from cudatool.io.arrays.sparse import SPARSE_STORAGE, check_dense_size, densify_entries, read_scipy_entries
from cudatool.io.document import Document, Storage, WriteOptions
from cudatool.io.format_detection import SPREADSHEET_MESSAGE
from cudatool.io.resource_limits import ARRAY_LIMIT

_SPARSE_LAYOUTS = ("csr", "csc", "bsr", "coo", "dia")
_REQUIRED_SPARSE_MEMBERS = {"format", "shape", "data"}
_SPARSE_INDEX_MEMBERS = {"indices", "indptr", "offsets", "row", "col", "coords"}
_LOCAL_HEADER_SIGNATURE, _LOCAL_HEADER_BYTES = b"PK\x03\x04", 30
_END_RECORD_SIGNATURE, _END_RECORD_BYTES = b"PK\x05\x06", 22
_UTF8_NAME_FLAG = 0x800


def _list_array_names(archive: zipfile.ZipFile) -> list[str]:
    members = archive.namelist()
    names = [member.removesuffix(".npy") for member in members if member.endswith(".npy")]
    if not names and ("mimetype" in members or any(member.startswith("xl/") for member in members)):
        raise InputError(SPREADSHEET_MESSAGE)
    return names


def list_npz(stream: IO[bytes], length: int) -> tuple[list[ArrayEntry], bool]:
    """Return the arrays, and whether they are the parts of a sparse matrix."""
    entries = []
    with zipfile.ZipFile(stream) as archive:
        for name in _list_array_names(archive):
            with archive.open(f"{name}.npy") as content:
                _, shape, _, dtype = parse_header(content)
            entries.append(ArrayEntry(name, shape, str(dtype.newbyteorder("="))))
        return entries, _get_sparse_layout(archive, length) is not None


def read_npz(stream: IO[bytes], length: int, name: str | None) -> Document:
    """Read the array `name`. If that is None, read the only array, or a sparse matrix as a dense one."""
    with zipfile.ZipFile(stream) as archive:
        names = _list_array_names(archive)
        other_files = ("other files",) * (len(names) < len(archive.namelist()))

        def read_member(name: str) -> Array:
            return _read_member(archive, name, length).array

        if name is None and (layout := _get_sparse_layout(archive, length)):
            shape, values = tuple(read_member("shape").tolist()), read_member("data")
            check_dense_size(shape, values.itemsize, length)
            indices, values = read_scipy_entries(layout, shape, values, read_member, "coords" in names)
            extra_names = set(names) - _REQUIRED_SPARSE_MEMBERS - _SPARSE_INDEX_MEMBERS - {"_is_array"}
            dropped_content = (SPARSE_STORAGE,) + ("other arrays",) * bool(extra_names) + other_files
            storage = Storage(is_compressed=_is_compressed(archive, "data"))
            matrix = densify_entries(shape, indices, values)
            return Document(matrix, "npz", dropped_content=dropped_content, storage=storage)
        name, other_arrays = select_array(names, name)
        member, siblings = _read_member(archive, name, length), other_arrays + other_files
        storage = Storage(
            name, _is_compressed(archive, name), has_siblings=bool(siblings), lost_on_update=member.dropped_content
        )
        return Document(member.array, "npz", dropped_content=siblings + member.dropped_content, storage=storage)


def _read_member(archive: zipfile.ZipFile, name: str, length: int) -> Document:
    member = archive.getinfo(f"{name}.npy")
    ARRAY_LIMIT.check_size(member.file_size, min(member.compress_size, length))
    with archive.open(member) as content:
        return read_npy(content, member.file_size)


def _is_compressed(archive: zipfile.ZipFile, name: str) -> bool:
    return archive.getinfo(f"{name}.npy").compress_type != zipfile.ZIP_STORED


def _get_sparse_layout(archive: zipfile.ZipFile, length: int) -> str | None:
    """Return the layout of the matrix if `scipy.sparse.save_npz` wrote the archive."""
    names = _list_array_names(archive)
    if not (_REQUIRED_SPARSE_MEMBERS.issubset(names) and _SPARSE_INDEX_MEMBERS.intersection(names)):
        return None
    format = _read_member(archive, "format", length).array
    if format.size != 1 or format.dtype.kind not in "SU":
        return None
    return next((layout for layout in _SPARSE_LAYOUTS if format.item() in (layout, layout.encode())), None)


def write_npz(stream: IO[bytes], array: Array, options: WriteOptions) -> None:
    """Write an archive that holds only `array`."""
    member = zipfile.ZipInfo(f"{options.array_name or 'arr_0'}.npy")
    member.compress_type = zipfile.ZIP_DEFLATED if options.compresses_array else zipfile.ZIP_STORED
    buffer = io.BytesIO()  # zipfile seeks back to each header, which corrupts a stream in append mode
    with zipfile.ZipFile(buffer, "w") as archive:
        _write_member(archive, member, array)
    stream.write(buffer.getbuffer())


def _write_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo, array: Array) -> None:
    with archive.open(member, "w", force_zip64=True) as content:
        write_npy(content, array)


class _CopiedMember(zipfile.ZipInfo):
    """A central directory entry whose name keeps the bytes that it has in the copied local header."""

    def __init__(self, member: zipfile.ZipInfo) -> None:
        for attribute in zipfile.ZipInfo.__slots__:
            setattr(self, attribute, getattr(member, attribute))

    def _encodeFilenameFlags(self) -> tuple[bytes, int]:
        return self.orig_filename.encode("utf-8" if self.flag_bits & _UTF8_NAME_FLAG else "cp437"), self.flag_bits


class NpzEditor:
    """Copies an .npz archive with some arrays substituted. The other members are not recompressed."""

    def __init__(self, source: IO[bytes], length: int) -> None:
        self._source, self._comment = source, b""
        self.names: list[str] = []
        self._members: list[zipfile.ZipInfo] = []
        self._end_offsets: dict[int, int] = {}
        if not length:
            return
        with zipfile.ZipFile(source) as archive:
            self.names, self._members, self._comment = _list_array_names(archive), archive.infolist(), archive.comment
            if self._members and not self.names:
                raise InputError("it is a zip archive with no .npy members")
            if _get_sparse_layout(archive, length):
                raise InputError("it is a SciPy sparse matrix, whose arrays depend on each other")
            # A member's record extends to the next one, and so includes its data descriptor.
            offsets = [*sorted(member.header_offset for member in self._members), archive.start_dir]
        source.seek(length - _END_RECORD_BYTES - len(self._comment))
        if source.read(4) != _END_RECORD_SIGNATURE:
            raise InputError("it is damaged: other data follows the zip archive")
        self._end_offsets = dict(pairwise(offsets))
        for member in self._members:
            source.seek(member.header_offset)
            record_bytes = self._end_offsets[member.header_offset] - member.header_offset
            if source.read(4) != _LOCAL_HEADER_SIGNATURE or record_bytes < _LOCAL_HEADER_BYTES + member.compress_size:
                raise InputError(f"it is damaged: the record of member {member.filename} is invalid")

    def write(self, stream: IO[bytes], arrays: Mapping[str, NewArray]) -> None:
        replacements = {f"{name}.npy": new_array for name, new_array in arrays.items()}
        pending = dict(replacements)
        is_compressed = any(member.compress_type != zipfile.ZIP_STORED for member in self._members)
        with zipfile.ZipFile(stream, "w") as archive:
            archive.comment = self._comment
            for member in self._members:
                if member.filename not in replacements:
                    self._copy_member(member, archive, stream)
                elif new_array := pending.pop(member.filename, None):
                    replacement = zipfile.ZipInfo(member.filename)
                    replacement.compress_type, replacement.comment = member.compress_type, member.comment
                    replacement.create_system, replacement.external_attr = member.create_system, member.external_attr
                    _write_member(archive, replacement, new_array.array)
            for filename, new_array in pending.items():
                addition = zipfile.ZipInfo(filename)
                addition.compress_type = zipfile.ZIP_DEFLATED if is_compressed else zipfile.ZIP_STORED
                _write_member(archive, addition, new_array.array)

    def _copy_member(self, member: zipfile.ZipInfo, archive: zipfile.ZipFile, stream: IO[bytes]) -> None:
        """zipfile cannot copy compressed data, so copy the record and register it for the central directory."""
        copied_member = _CopiedMember(member)
        copied_member.header_offset = stream.tell()
        copy_range(self._source, member.header_offset, self._end_offsets[member.header_offset], stream)
        archive.filelist.append(copied_member)
        archive.start_dir = stream.tell()
