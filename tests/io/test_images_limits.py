"""Decompression limits, and damaged metadata that must not prevent reading the pixels."""

import io
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from PIL.ExifTags import IFD, Base
from support import assert_arrays_equal, generate_random_array, load_array, run_cli

from cudatool.io.images import frames
from cudatool.io.images.png.chunks import encode_chunk

pytestmark = pytest.mark.usefixtures("working_directory")

PIXELS = generate_random_array((6, 8, 3), "u1")


def encode_image(format, frame_count=1, mode="RGB", **arguments):
    stream = io.BytesIO()
    first, *rest = (Image.fromarray(np.roll(PIXELS, shift)).convert(mode) for shift in range(frame_count))
    first.save(stream, format, **arguments, **({"save_all": True, "append_images": rest} if rest else {}))
    return stream.getvalue()


def patch_bytes(content, offset, replacement):
    return content[:offset] + replacement + content[offset + len(replacement) :]


def create_gif(canvas, *frame_offsets):
    blocks = (
        b"!\xf9\x04\x08\0\0\0\0," + struct.pack("<4HB", offset, offset, 1, 1, 0) + b"\x02\x02D\x01\0"
        for offset in frame_offsets
    )
    return b"GIF89a" + struct.pack("<HH3B", canvas, canvas, 128, 0, 0) + b"\1\2\3\4\5\6" + b"".join(blocks) + b";"


def create_tiff(size, page_count=1, last_link=0):
    """Return a TIFF whose only strip is empty, as in a sparse file."""
    tags = {256: size, 257: size, 258: 8, 259: 8, 262: 1, 273: 0, 278: size, 279: 0}
    page = struct.pack("<H", len(tags)) + b"".join(struct.pack("<HHII", tag, 4, 1, tags[tag]) for tag in tags)
    links = [*(8 + (len(page) + 4) * index for index in range(1, page_count)), last_link]
    return b"II*\0\x08\0\0\0" + b"".join(page + struct.pack("<I", link) for link in links)


def create_run_length_bmp(size):
    info = struct.pack("<IiiHHIIiiII", 40, size, size, 1, 8, 1, 0, 0, 0, 1, 0)
    return b"BM" + struct.pack("<III", 0, 0, 58) + info + bytes(4) + b"\1\0\0\0" * size + b"\0\1"


def create_apng(size):
    content = encode_image("png", 2)
    return patch_bytes(content, 8, encode_chunk(b"IHDR", struct.pack(">II", size, size) + content[24:29]))


DECOMPRESSION_BOMBS = {
    "gif canvas": (create_gif(20_000, 0), "", "too many for a file"),
    "gif first frame": (create_gif(1, 20_000), "", "too many for a file"),
    "gif later frame": (create_gif(1, 0, 20_000), "--frame 1", "too many for a file"),
    "gif frames to draw": (create_gif(7000, *[0] * 50), "--frame 49", "50 frames of"),
    "webp canvas": (
        patch_bytes(encode_image("webp", 2), 24, (15_999).to_bytes(3, "little") * 2),
        "--frame 0",
        "too many for",
    ),
    "apng canvas": (create_apng(15_000), "--frame 1", "truncated"),
    "bmp runs": (create_run_length_bmp(10_000), "", "too many for a file"),
    "tiff canvas": (create_tiff(30_000), "", "too many for a file"),
    "tiff loop": (create_tiff(1, 1, last_link=8), "", "loop"),
    "tiff long loop": (create_tiff(1, 150, last_link=8), "", "loop"),
}


@pytest.mark.parametrize("name", DECOMPRESSION_BOMBS)
def test_decompression_bomb_is_rejected(name):
    content, options, message = DECOMPRESSION_BOMBS[name]
    Path("in").write_bytes(content)
    assert message in run_cli(f"gray in out.png {options}", status=1).stderr


@pytest.mark.parametrize("format", ["gif", "png", "webp", "tiff", "ppm"])
def test_frame_count_is_limited(format, monkeypatch):
    monkeypatch.setattr(frames, "MAX_FRAME_COUNT", 3)
    Path("in").write_bytes(encode_image("ppm") * 4 if format == "ppm" else encode_image(format, 4))
    assert "more than 3 pages or frames" in run_cli("gray in out.png --frame 0", status=1).stderr


def test_expansion_limit_allows_blank_images_and_max_pixels_overrides_it(monkeypatch):
    monkeypatch.setattr(frames, "_BASE_IMAGE_LIMIT_BYTES", 0)
    for name, arguments in {"in.gif": {}, "in.tif": {"compression": "tiff_lzw"}}.items():
        Image.new("L", (3000, 3000)).save(name, **arguments)
        assert not load_array(name).any()
    Path("in.gif").write_bytes(create_gif(1000, 0))
    assert "--max-pixels 1000000" in run_cli("gray in.gif out.png", status=1).stderr
    run_cli("gray in.gif out.png --max-pixels 1000000")


LARGE_COMPRESSED_PROFILE = zlib.compress(bytes(16) + b"RGB " + bytes(3 << 20))


@pytest.mark.parametrize(("mode", "frame_count"), [("RGB", 1), ("P", 1), ("RGB", 2)])
@pytest.mark.parametrize(
    ("extra_chunk", "warns"),
    [
        (encode_chunk(b"zTXt", b"Comment\0\0" + LARGE_COMPRESSED_PROFILE), False),
        (encode_chunk(b"iCCP", b"large\0\0" + LARGE_COMPRESSED_PROFILE), False),
        *(
            (encode_chunk(b"tEXt", key + b"\0high"), False)
            for key in (b"dpi", b"icc_profile", b"transparency", b"bbox")
        ),
        (encode_chunk(b"gAMA", b""), False),
        (encode_chunk(b"iCCP", b"bad\0\0bad"), True),
        (encode_chunk(b"eXIf", b"not EXIF at all"), True),
        (encode_chunk(b"tEXt", b"Raw profile type exif\0\nexif\n1\nzz"), True),
        (encode_chunk(b"pHYs", b"\0"), True),
        (encode_chunk(b"tEXt", b"a\0b")[:-4] + bytes(4), True),
    ],
    ids=range(12),
)
def test_invalid_ancillary_png_chunk_is_not_fatal(mode, frame_count, extra_chunk, warns):
    content = encode_image("png", frame_count, mode)
    Path("clean.png").write_bytes(content)
    Path("in.png").write_bytes(content[:33] + extra_chunk + content[33:])
    assert ("warning" in run_cli(f"transpose in.png out.png -q --frame {frame_count - 1}").stderr) == warns
    assert_arrays_equal(load_array("out.png"), load_array("clean.png", frame=frame_count - 1).swapaxes(0, 1))


@pytest.mark.parametrize("format", ["jpeg", "webp"])
@pytest.mark.parametrize("exif", [b"Exif\0\0invalid!", b"Exif\0\0II*\0\xff\xff\xff\x7f", b"Exif\0\0II"])
def test_invalid_exif_is_not_fatal(format, exif):
    Path("in").write_bytes(encode_image(format, exif=exif))
    run_cli("transpose in out.png")
    assert_arrays_equal(load_array("out.png"), np.asarray(Image.open(io.BytesIO(encode_image(format)))).swapaxes(0, 1))


@pytest.mark.parametrize("segment", [b"\xe2\0\x0eICC_PROFILE\0", b"\xe0\0\x07JFIF\0"])
def test_invalid_jpeg_metadata_segment_warns(segment):
    Path("in").write_bytes(b"\xff\xd8\xff" + segment + encode_image("jpeg")[2:])
    assert "skipped" in run_cli("transpose in out.png").stderr
    assert_arrays_equal(load_array("out.png"), np.asarray(Image.open(io.BytesIO(encode_image("jpeg")))).swapaxes(0, 1))


def test_transparency_table_may_exceed_palette_length():
    image = Image.fromarray(np.uint8([[0, 1]]))
    image.putpalette([1, 2, 3, 4, 5, 6])
    image.save("in.png")
    content = Path("in.png").read_bytes()
    offset = content.index(b"IDAT") - 4
    Path("in.png").write_bytes(content[:offset] + encode_chunk(b"tRNS", b"\0\x80\xff\xff") + content[offset:])
    assert load_array("in.png").tolist() == [[[1, 2, 3, 0], [4, 5, 6, 128]]]


def test_invalid_cmyk_profile_warns():
    Path("in").write_bytes(encode_image("jpeg", mode="CMYK", icc_profile=bytes(16) + b"CMYK" + bytes(200)))
    assert "approximate" in run_cli("gray in out.png").stderr


def test_png_calibration_prevents_overwrite():
    Path("in.png").write_bytes(
        encode_image("png")[:33] + encode_chunk(b"sCAL", b"\x010.5\x000.5") + encode_image("png")[33:]
    )
    assert "would lose its calibration" in run_cli("transpose in.png in.png", status=1).stderr


def test_png_wider_than_libpng_limit_is_read():
    pixels = generate_random_array((1, 1_000_001), "u1")
    Image.fromarray(pixels).save("in.png")
    assert_arrays_equal(load_array("in.png"), pixels)


def test_transpose_swaps_focal_plane_resolutions():
    exif = Image.Exif()
    exif[IFD.Exif] = {Base.FocalPlaneXResolution: 100, Base.FocalPlaneYResolution: 200}
    Path("in.jpg").write_bytes(encode_image("jpeg", exif=exif))
    run_cli("transpose in.jpg out.jpg")
    assert Image.open("out.jpg").getexif().get_ifd(IFD.Exif)[Base.FocalPlaneXResolution] == 200
