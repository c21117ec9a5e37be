"""This module caches compiler output on disk. A damaged or unwritable cache only causes a recompilation."""

import atexit
import hashlib
import os
import re
import shutil
import tempfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

_CHECKSUM_BYTES = 32


def get_cache_directory() -> Path:
    """Return the cache directory. Raise `RuntimeError` if that needs a home directory and the user has none."""
    if override := os.environ.get("CUDATOOL_CACHE"):
        return Path(override)
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "cudatool"


def get_compiler_fingerprint(compiler: Path) -> str:
    """Return a string that changes with `compiler` or any file that its wrapper script names, without running it."""
    files = [compiler]
    with suppress(OSError), compiler.open("rb") as stream:
        if (header := stream.read(4096)).startswith(b"#!"):
            files += map(Path, re.findall(r"/[\w./+-]+", header.decode(errors="replace")))
    stats = {file.resolve(): file.stat() for file in files if file.is_file()}
    return repr([(str(file), stat.st_size, stat.st_mtime_ns) for file, stat in stats.items()])


def get_or_build(
    key: Sequence[str], suffix: str, build: Callable[[], bytes], is_stale: Callable[[bytes], bool] | None = None
) -> bytes:
    """Return the entry for `key`. If it is missing or `is_stale` rejects it, call `build` and store the result."""
    if (content := read_cached(key, suffix)) is not None and not (is_stale and is_stale(content)):
        return content
    name, content = _compute_file_name(key, suffix), build()
    with suppress(OSError, RuntimeError):
        _write_atomically(get_cache_directory() / name, content + _compute_checksum(name, content))
    return content


def read_cached(key: Sequence[str], suffix: str) -> bytes | None:
    """Return the entry for `key`, or None if it is missing or its checksum is wrong."""
    with suppress(OSError, RuntimeError):  # RuntimeError: the user has no home directory
        stored = (get_cache_directory() / (name := _compute_file_name(key, suffix))).read_bytes()
        if stored[-_CHECKSUM_BYTES:] == _compute_checksum(name, content := stored[:-_CHECKSUM_BYTES]):
            return content
    return None


def write_cached_script(name: str, content: bytes) -> Path:
    """Return the path of an executable script. It is written once, so that `get_compiler_fingerprint` is stable."""
    with suppress(OSError, RuntimeError):
        script = get_cache_directory().absolute() / f"{name}-{hashlib.sha256(content).hexdigest()[:16]}"
        if not script.exists() or script.read_bytes() != content:
            _write_atomically(script, content, is_executable=True)
        if os.access(script, os.X_OK):
            return script
    script = Path(tempfile.mkdtemp(prefix="cudatool-"), name)
    atexit.register(shutil.rmtree, script.parent, ignore_errors=True)
    _write_atomically(script, content, is_executable=True)
    return script


def _compute_file_name(key: Sequence[str], suffix: str) -> str:
    return hashlib.sha256(repr(list(key)).encode()).hexdigest() + suffix


def _compute_checksum(name: str, content: bytes) -> bytes:
    return hashlib.sha256(name.encode() + content).digest()


def _write_atomically(path: Path, content: bytes, is_executable: bool = False) -> None:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    descriptor, temporary_path = tempfile.mkstemp(dir=path.parent, suffix=".tmp")
    try:
        with os.fdopen(descriptor, "wb") as stream:
            stream.write(content)
        if is_executable:
            Path(temporary_path).chmod(0o700)
        Path(temporary_path).replace(path)
    finally:
        Path(temporary_path).unlink(missing_ok=True)
