"""Detects a file's format from its first bytes."""

import re

from cudatool.core.errors import InputError

HEAD_BYTES = 512

_SIGNATURES = {
    "png": rb"\x89PNG",
    "jpeg": rb"\xff\xd8\xff",
    "tiff": rb"II[*+]\x00|MM\x00[*+]",
    "webp": rb"RIFF....WEBP",
    "bmp": rb"BM.{12}[\x0c\x28\x34\x38\x40\x6c\x7c]\x00\x00\x00",
    "gif": rb"GIF8[79]a",
    "pnm": rb"P[1-6f]\s+(#[^\n]*\n\s*)*(\d+\s|#)",
    "npy": rb"\x93NUMPY",
    "npz": rb"PK\x03\x04|PK\x05\x06",
    "mat": rb"MATLAB 5\.0|.{124}(\x00\x01IM|\x01\x00MI)",
    "mtx": rb"(\xef\xbb\xbf)?\s*%+\s*(?i:MatrixMarket)",
    "gz": rb"\x1f\x8b",
    "bz2": rb"BZh[1-9](1AY&SY|\x17rE8P\x90)",
    "xz": rb"\xfd7zXZ\x00",
}

_SAFETENSORS_SIGNATURE = rb'.{4}\x00{4}\{\s*["}]'

CAMERA_RAW_MESSAGE = "it is a camera raw file; develop it to TIFF first, as with `dcraw -T -6 FILE` or darktable"
SPREADSHEET_MESSAGE = "it is a spreadsheet (xlsx, xls or ods); save it as CSV, or run `soffice --convert-to csv FILE`"
_MAGICK_HINT = "convert it first, as with `magick FILE out.png`"

_UNSUPPORTED_SIGNATURES = {
    rb"....ftypcrx |"
    rb"II\*\x00....CR|IIR[OS]|MMOR|IIU\x00|FUJIFILMCCD|FOVb|II\x1a\x00\x00\x00HEAPCCDR": CAMERA_RAW_MESSAGE,
    rb"....ftypavi[fs]": f"it is an AVIF image; {_MAGICK_HINT}",
    rb"....ftyp(hei[cxms]|hev[cx]|m[is]f1)": "it is a HEIC image; convert it, as with `heif-convert FILE out.png`",
    rb"\xff\x0a|\x00\x00\x00\x0c(JXL |jP  )": f"it is a JPEG XL or JPEG 2000 image; {_MAGICK_HINT}",
    rb"8BPS\x00|v/1\x01|P7\s+WIDTH|PF\s+\d+\s+\d+\s+-?1\.0|%PDF-": f"its format is not supported; {_MAGICK_HINT}",
    rb"\xd0\xcf\x11\xe0": SPREADSHEET_MESSAGE,
    rb"MATLAB 7\.3": "it is a MATLAB 7.3 file; save it again with `save(FILE, '-v7')`",
    rb"\x28\xb5\x2f\xfd": "it is compressed with Zstandard; decompress it first, as with `unzstd FILE`",
    rb"Octave-1-[LB]": "it is in Octave's binary format; save it again with `save -v7 FILE`",
    rb"\x89HDF": "it is an HDF5 file; save the array as .npy",
    rb"\x80[\x02-\x05]": "it is a Python pickle, which is never loaded; save the array as .npy",
}


def sniff_format(head: bytes) -> str | None:
    """Return the format that `head` starts, or None for possible text. Raises `InputError` if it is unsupported."""
    if re.match(_SAFETENSORS_SIGNATURE, head, re.DOTALL):  # its first bytes are a length, which may match any signature
        return "safetensors"
    for pattern, reason in _UNSUPPORTED_SIGNATURES.items():
        if re.match(pattern, head, re.DOTALL):
            raise InputError(reason)
    return next((name for name, pattern in _SIGNATURES.items() if re.match(pattern, head, re.DOTALL)), None)
