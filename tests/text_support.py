"""Reads a text table from memory, and returns its warnings too."""

import io

from cudatool.core import diagnostics
from cudatool.io.document import ReadOptions
from cudatool.io.text.reader import read_text


def read_document(text, name=None, **options):
    warnings = []
    with diagnostics.redirect_diagnostics(lambda level, message: warnings.append(message)):
        stream = io.BytesIO(text if isinstance(text, bytes) else text.encode())
        return read_text(stream, ReadOptions(**options), name), " ".join(warnings)


def read_array(text, name=None, **options):
    document, warnings = read_document(text, name, **options)
    return document.array, warnings
