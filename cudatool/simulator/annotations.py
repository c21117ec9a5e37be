"""Adds a table to the compiler's assembly, with information that the profile counters need.

An access gets its alignment, which determines how wide nvcc makes it. A comparison gets its line.
"""

import re
from collections import defaultdict

_FUNCTION_OR_ALIGNMENT_CHECK = re.compile(
    r"^;; Function .* \((\S+), funcdef_no|:(\d+):(\d+)[^\]]*\] \.UBSAN_NULL \(.*, (\d+)\);", re.MULTILINE
)
_ASSEMBLY_STATEMENT = re.compile(
    r"^([\w.$]+):$|^\s+\.loc \d+ (\d+) (\d+).*|^\s+(?:call|bl)\s+__(tsan|sanitizer_cov_trace_(?!pc)).*", re.MULTILINE
)


def annotate_assembly(assembly: str, dump: str) -> str:
    """Return `assembly` with the table. `dump` is g++'s dump after the thread sanitizer pass, with alignment checks."""
    alignments, function, location = defaultdict[tuple[str, str, str], int](int), "", ("", "")
    for name, line, column, alignment in _FUNCTION_OR_ALIGNMENT_CHECK.findall(dump):
        function = name or function
        alignments[function, line, column] = max(alignments[function, line, column], int(alignment or 0))

    def annotate_statement(statement: re.Match[str]) -> str:
        nonlocal function, location
        if statement[1] and not statement[1].startswith("."):
            function = statement[1]
        elif statement[2]:
            location = statement[2], statement[3]
        elif statement[4]:
            # A `_range` hook accesses a struct. g++ omits its alignment check only if the alignment is 1.
            alignment = alignments[function, *location] or int("_range" in statement[0])
            value = alignment if statement[4] == "tsan" else location[0]
            # `?` puts the entry in its function's section group, so the linker discards both for a duplicate.
            return f'{statement[0]}\n9999:\n.pushsection sim_annotations,"a?"\n.long 9999b, {value}\n.popsection'
        return statement[0]

    return _ASSEMBLY_STATEMENT.sub(annotate_statement, assembly)
