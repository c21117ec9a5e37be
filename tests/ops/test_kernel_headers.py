"""Tests that each kernel file's header comment states its algorithm, its bottleneck and its parameters."""

import re

import pytest
from backends.test_nvcc import PROGRAMS

from cudatool.backends.program import CUDA_SRC, expand_file_includes


def parse_documented_parameters(text):
    blocks = re.findall(r"^// Parameters:\n((?://   .*\n)+)", text, re.MULTILINE)
    return {name for names in re.findall(r"//   (\w+(?:, \w+)*)  ", "".join(blocks)) for name in names.split(", ")}


@pytest.mark.parametrize(
    "source", sorted({program.source for program, _ in PROGRAMS}), ids=lambda path: str(path.relative_to(CUDA_SRC))
)
def test_header_comments_document_exactly_the_used_parameters(source):
    assert re.match(r"(//.*\n)+// Limit: .+\n(//.*\n)*// Parameters:", source.read_text())
    defined = {
        name for program, _ in PROGRAMS if program.source == source for name in (*program.types, *program.constants)
    }
    text = expand_file_includes(source, ())
    used = set(re.findall(r"\w+", re.sub(r"//.*", "", text)))
    assert parse_documented_parameters(text) == defined & used
