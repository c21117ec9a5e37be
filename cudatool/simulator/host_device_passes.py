"""Emulates nvcc's two passes, with and without `__CUDA_ARCH__`, by giving each function the body for its space."""

import re
from contextlib import suppress
from pathlib import Path

from cudatool.frontend.source.declarations import Declaration
from cudatool.frontend.source.preprocessed import PreprocessedSource

_ON_DEVICE = "__builtin_is_constant_evaluated() || sim::in_kernel()"
_USER_FILE_MARKER = re.compile(r'^# \d+ "(.*)"(?: [12])?$', re.MULTILINE)


def uses_cuda_arch(text: str) -> bool:
    """Return whether any user file in the preprocessed `text` mentions `__CUDA_ARCH__`."""
    for file in set(_USER_FILE_MARKER.findall(text)):
        with suppress(OSError):
            if b"__CUDA_ARCH__" in Path(file).read_bytes():
                return True
    return False


def merge_host_bodies(device_text: str, host_text: str) -> str:
    """Return `device_text` with the bodies of host functions taken from `host_text`."""
    device, host = PreprocessedSource(device_text), PreprocessedSource(host_text)
    host_functions = {_get_function_key(host, function): function for function in host.unit.functions}
    for function in reversed(device.unit.functions):
        host_function = host_functions.get(_get_function_key(device, function))
        if not host_function or not function.runs_on_host:
            continue
        if device.format_span(function.body) == host.format_span(host_function.body):
            continue
        body = _format_body(host, host_function)
        if function.runs_on_device:
            body = f"{{ if ({_ON_DEVICE}) {_format_body(device, function)} else {body} }}"
        start, end = device.locations[function.body.start].offset, device.get_end_offset(function.body.stop - 1)
        device_text = device_text[:start] + body + device_text[end:]
    return device_text


def _get_function_key(source: PreprocessedSource, function: Declaration) -> tuple[object, ...]:
    return source.format_span(function.head), *source.locations[function.body.start][1:]


def _format_body(source: PreprocessedSource, function: Declaration) -> str:
    start = source.locations[function.body.start]
    file = re.sub(r'["\\]', r"\\\g<0>", start.file)
    return f'\n# {start.line} "{file}"\n{source.text[start.offset : source.get_end_offset(function.body.stop - 1)]}'
