"""Lists the input files of a batch and their output paths, and rejects conflicts before any job runs."""

import hashlib
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from cudatool.core import diagnostics
from cudatool.core.errors import InputError, UsageError
from cudatool.io.atomic import TEMPORARY_SUFFIX
from cudatool.io.format_detection import HEAD_BYTES, sniff_format
from cudatool.io.formats import FORMATS, IMAGE_FORMATS, find_format, get_suffix
from cudatool.io.reader import split_input_argument

IMAGE_INPUT_FORMATS = (*IMAGE_FORMATS, "npy")
# A .txt in a directory is more often a note than a matrix, and a .bin has no shape or dtype.
ARRAY_INPUT_FORMATS = tuple(format for format in FORMATS if not format.startswith(("txt", "bin")))


@dataclass(frozen=True)
class BatchItem:
    """The input and output path of one job."""

    source: str
    target: str
    relative_path: str
    """The input's path below the base directory, which decides its shard."""

    @property
    def formats(self) -> set[str | None]:
        """The formats that the suffixes of the two paths indicate."""
        return {find_format(get_suffix(path)) for path in (self.source, self.target)}


@dataclass(frozen=True)
class BatchPlan:
    """The options that map the arguments of a batch to its items."""

    output_directory: str
    input_formats: Sequence[str]
    """The formats to include from directories."""
    suffix: str | None = None
    base: str | None = None
    force: bool = False
    shard: tuple[int, int] = (0, 1)
    shared_input_path: str | None = None
    """The file of `--with`, which every job reads."""

    def list_items(self, arguments: Sequence[str], excluded_path: str | None = None) -> list[BatchItem]:
        """Return this shard's items for the files and directories in `arguments`.

        Directories do not contribute `excluded_path`. Raises `UsageError` if an output conflicts with another file.
        """
        if Path(self.output_directory).exists() and not Path(self.output_directory).is_dir():
            raise UsageError(f"--out-dir {self.output_directory} is a file; pass a directory")
        paths = [argument for argument in arguments if not os.path.isdir(argument)]  # noqa: PTH112 (never raises)
        directories = {str(_get_absolute_path(argument).parent) for argument in paths}
        base = _get_absolute_path(self.base or os.path.commonpath(directories or ["."]))
        ignored_counts: Counter[str] = Counter()
        items, excluded = [], excluded_path and _get_absolute_path(excluded_path)
        for argument in arguments:
            if os.path.isdir(argument):  # noqa: PTH112
                for path in self._iter_files(argument, ignored_counts):
                    if not excluded or _get_absolute_path(path) != excluded:
                        items.append(self._create_item(path, os.path.relpath(path, argument)))
            elif _get_absolute_path(argument).is_relative_to(base):
                items.append(self._create_item(argument, str(_get_absolute_path(argument).relative_to(base))))
            else:
                raise UsageError(f"{argument} is not below --base {self.base}; pass a directory that contains it")
        if ignored_counts:
            summary = ", ".join(f"{count} {suffix}" for suffix, count in ignored_counts.most_common(6))
            diagnostics.emit_note(f"ignored files of other formats: {summary}")
        index, count = self.shard
        items = self._deduplicate_items(items)
        return [item for item in items if count == 1 or _compute_stable_hash(item.relative_path) % count == index]

    def _create_item(self, source: str, relative_path: str) -> BatchItem:
        name = relative_path
        if self.suffix:
            old_suffix = get_suffix(name)
            has_format_suffix = find_format(old_suffix) or old_suffix.lower() == ".pbm"
            name = f"{name.removesuffix(old_suffix) if has_format_suffix else name}.{self.suffix}"
        return BatchItem(source, str(Path(self.output_directory, name)), relative_path)

    def _iter_files(self, directory: str, ignored_counts: Counter[str]) -> Iterator[str]:
        real_output, pending = os.path.realpath(self.output_directory), [directory]
        while pending:  # os.walk would overflow the stack in a very deep tree
            try:
                entries = sorted(os.scandir(parent := pending.pop()), key=lambda entry: entry.name)
            except OSError:
                yield parent  # its job fails to read it, and reports the error
                continue
            subdirectories = []
            for entry in entries:
                if not os.path.isdir(entry):  # noqa: PTH112 (never raises)
                    if self._is_input_file(Path(entry)):
                        yield entry.path
                    else:
                        ignored_counts[get_suffix(entry.name).lower() or "without a suffix"] += 1
                elif entry.is_symlink():
                    ignored_counts["linked directory"] += 1
                elif entry.name != Path(real_output).name or os.path.realpath(entry) != real_output:
                    subdirectories.append(entry.path)
            pending += reversed(subdirectories)

    def _is_input_file(self, path: Path) -> bool:
        is_auxiliary = path.name.startswith("._") or path.name.endswith(TEMPORARY_SUFFIX)
        if is_auxiliary or (not os.path.isfile(path) and os.path.exists(path)):  # noqa: PTH110, PTH113 (never raise)
            return False
        if find_format(get_suffix(path.name)) in self.input_formats:
            return True
        with suppress(OSError, InputError), path.open("rb") as stream:
            # Most camera raw files have a TIFF header.
            return sniff_format(stream.read(HEAD_BYTES)) in set(IMAGE_INPUT_FORMATS) - {"tiff"}
        return False

    def _deduplicate_items(self, items: list[BatchItem]) -> list[BatchItem]:
        resolve_directory = cache(os.path.realpath)

        @cache
        def resolve_path(path: str) -> str:
            directory, name = os.path.split(path)
            is_direct_entry = name not in ("", ".", "..") and not os.path.islink(path)  # noqa: PTH114 (never raises)
            return os.path.join(resolve_directory(directory), name) if is_direct_entry else os.path.realpath(path)  # noqa: PTH118

        sources = {resolve_path(item.source) for item in items}
        items_by_target: dict[str, BatchItem] = {}
        for item in items:
            target = resolve_path(item.target)
            first = items_by_target.setdefault(target, item)
            if resolve_path(first.source) != resolve_path(item.source):
                raise UsageError(f"{first.source} and {item.source} would both be written to {item.target}; rename one")
            if self.shared_input_path and target == resolve_path(self.shared_input_path):
                raise UsageError(f"{item.target} is the --with input too; choose another --out-dir")
            if target in sources and not self.force:
                raise UsageError(f"{item.target} is an input too; choose another --out-dir, or use --force")
        return list(items_by_target.values())


def _get_absolute_path(argument: str) -> Path:
    """Do not follow links, so that the output tree mirrors the paths that the user passed."""
    return Path(os.path.abspath(split_input_argument(argument)[0]))  # noqa: PTH100


def _compute_stable_hash(relative_path: str) -> int:
    return int.from_bytes(hashlib.sha256(os.fsencode(relative_path)).digest()[:8])
