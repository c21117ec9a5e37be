"""Recognizes CUDA features that the simulator does not support, and reports each in one sentence."""

import re

from cudatool.frontend.source.preprocessed import PreprocessedSource

_NO_MATCH = "(?!)"
_LIBRARIES = ("cuBLAS", "cuRAND", "cuFFT", "cuSPARSE", "cuSOLVER", "cuDNN", "cuTENSOR", "NCCL", "NVRTC", "NVML")
# Each feature has a pattern for the start of a header's name, and one for the start of an identifier.
_FEATURES = {
    "Thrust": ("thrust/", "thrust$"),
    "CUB": ("cub/", "cub$"),
    "CUTLASS": ("cutlass/|cute/", "cutlass$|cute$"),
    **{title: (title.lower(), f"{title.lower()}|{title.upper()}_") for title in _LIBRARIES},
    "NPP": (r"npp\w*\.h", "npp[is]|Npp"),
    "nvJPEG": ("nvjpeg", "nvjpeg"),
    "PyTorch": ("torch/|ATen/|c10/", "torch$|c10$"),
    "the driver API": ("cudaTypedefs", "cu[A-Z][a-z]|CU[a-z]{4}|CU_[A-Z]|CUDA_(SUCCESS|ERROR_[A-Z]+_)"),
    "graphics interop": (
        r"cuda_\w+_interop|cuda(GL|EGL)|GL/|EGL/|vulkan/",
        "cuda(Graphics|GL|EGL|D3D)|cuda.*External(Memory|Semaphore)",
    ),
    "clusters of blocks": (_NO_MATCH, "this_cluster|cluster_group|__cluster|cuda.*Cluster"),
    "texture references, which CUDA 12 removed": (_NO_MATCH, "texture$|surface$|cuda(Bind|Unbind)(Texture|Surface)"),
    "mipmaps and texture gathering": (_NO_MATCH, r"cuda.*Mipmap|tex\w+(Lod|Grad|gather)$"),
    "sharing between processes": (_NO_MATCH, "cudaIpc|cudaMemPool(Ex|Im)port"),
    "8, 6 and 4-bit floats": (r"cuda_fp[468]\b", "__nv_fp[468]"),
    "this part of libcu++": ("cuda/", "cuda$"),
}
_FIRST_ERROR = re.compile(r"^(?P<file>\S.*?):(?P<line>\d+):\d+: (?:fatal )?error: (?P<message>.*)", re.MULTILINE)
_INCLUDED_FROM = re.compile(r"^(?:In file included| +) from (?P<file>.*?):(?P<line>\d+):$", re.MULTILINE)
_MISSING_HEADER = re.compile(r"(\S+): No such file")
_UNKNOWN_NAME = re.compile(
    r"'(?:\w+::)*(?P<name>\w+)'(?: in namespace '(?P<scope>[\w:]+)')? "
    r"(?:was not declared|has not been declared|does not name a|is not a member of '(?P<owner>[\w:]+)'|that depend on)"
)
_UNKNOWN_FIELD = re.compile(r"'(?:const )?(?:struct |union )?(cuda[A-Z]\w+)'.* has no member named '(\w+)'")
_CUDA_SCOPE = re.compile(r"(cuda|nvcuda|cooperative_groups|cg)\b")
_ASM = frozenset({"asm", "__asm", "__asm__"})


def diagnose_compiler_output(compiler_output: str) -> str | None:
    """Return a message if the first error is due to an unsupported feature. Later errors may follow from the first."""
    if not (error := _FIRST_ERROR.search(compiler_output)):
        return None
    location = error["file"], error["line"]
    if header := _MISSING_HEADER.match(error["message"]):
        title = _find_header_feature(header[1])
        return title and _format_message(*location, f"{title} ({header[1]})")
    # The error may be inside a toolkit header that is installed in a system include directory.
    includer = _INCLUDED_FROM.search(compiler_output, 0, error.start())
    if includer and (title := _find_header_feature(re.sub(".*/include/(cccl/)?", "", error["file"]))):
        return _format_message(includer["file"], includer["line"], title)
    if field := _UNKNOWN_FIELD.match(error["message"]):
        return _format_message(*location, "::".join(field.groups()), _format_spelling_hint(error["message"]))
    if not (unknown := _UNKNOWN_NAME.search(error["message"])):
        return None
    name, scope = unknown["name"], unknown["scope"] or unknown["owner"] or ""
    for title, (_, name_pattern) in _FEATURES.items():
        if re.match(name_pattern, name):
            return _format_message(*location, f"{title} ({name})")
    if re.match("cuda[A-Z]", name) or _CUDA_SCOPE.match(scope):
        return _format_message(*location, f"{scope}{'::' * bool(scope)}{name}", _format_spelling_hint(error["message"]))
    return None


def diagnose_source(source: PreprocessedSource) -> str | None:
    """Return a message for an unsupported feature that g++ would misreport, or compile as host code."""
    if "__cluster_dims__" in source.tokens:
        return _format_message(*source.locations[source.tokens.index("__cluster_dims__")][1:], "clusters of blocks")
    for function in source.unit.functions:
        for index in function.body if function.runs_on_device else ():
            if source.tokens[index] in _ASM and _has_instructions(source, index):
                return _format_message(*source.locations[index][1:], "inline PTX (asm)")
    return None


def _has_instructions(source: PreprocessedSource, index: int) -> bool:
    """Return whether the `asm` at `index` is not empty. An empty one is a compiler barrier, which g++ supports."""
    return next((token for token in source.tokens[index : index + 5] if token.endswith('"')), '""') != '""'


def _format_spelling_hint(message: str) -> str:
    suggestion = re.search(r"did you mean '(\w+)'", message)
    return f"check its spelling{f' (did you mean {suggestion[1]}?)' if suggestion else ''}, or "


def _find_header_feature(header: str) -> str | None:
    return next((title for title, (pattern, _) in _FEATURES.items() if re.match(pattern, header)), None)


def _format_message(file: str, line: str | int, feature: str, hint: str = "") -> str:
    return f"{file}:{line}: the simulator does not have {feature}; {hint}use a GPU, with --device cuda"
