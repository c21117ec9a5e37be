"""Overwriting an image either preserves its content or requires --force."""

import io
import struct
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageCms, IptcImagePlugin
from PIL.ExifTags import GPS, IFD, Base
from PIL.PngImagePlugin import PngInfo
from support import assert_arrays_equal, generate_random_array, load_array, run_cli

from cudatool.io.images.jpeg.segments import encode_segment
from cudatool.io.images.png.chunks import END_CHUNK, encode_chunk

pytestmark = pytest.mark.usefixtures("working_directory")

PIXELS = generate_random_array((6, 8, 3), "u1")
SRGB = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
XMP = b'<x:xmpmeta><rdf:Description dc:creator="Ada"%b>%b</rdf:Description></x:xmpmeta>'
MINIMAL_XMP = XMP % (b"", b"")
IPTC = b"\x1c\x02\x78\x00\x02Hi"


def encode_image(format, mode="RGB", **arguments):
    Image.fromarray(PIXELS).convert(mode).save(stream := io.BytesIO(), format, **arguments)
    return stream.getvalue()


def encode_tiff(*pages):
    """Each page is a dictionary of tifffile's arguments."""
    with tifffile.TiffWriter(stream := io.BytesIO(), kind="generic") as file:
        for page in pages:
            file.write(**{"data": PIXELS} | page)
    return stream.getvalue()


def encode_exif(tags):
    exif = Image.Exif()
    exif.update(tags)
    return exif.tobytes()


def create_png_with_chunk(chunk_type, body):
    return encode_image("png").removesuffix(END_CHUNK) + encode_chunk(chunk_type, body) + END_CHUNK


def create_jpeg_with_segment(marker, body):
    return b"\xff\xd8" + encode_segment(marker, body) + encode_image("jpeg")[2:]


def create_photoshop_segment(resource, body):
    return b"Photoshop 3.0\x008BIM" + struct.pack(">HHI", resource, 0, len(body)) + body + bytes(len(body) % 2)


def create_webp_with_chunk(chunk_type):
    body = encode_image("webp", xmp=MINIMAL_XMP)[8:] + chunk_type + bytes(4)
    return b"RIFF" + len(body).to_bytes(4, "little") + body


def create_image_with_xmp(suffix, packet):
    png_info = PngInfo()
    png_info.add_itxt("XML:com.adobe.xmp", packet.decode())
    Image.fromarray(PIXELS).save(f"a.{suffix}", xmp=packet, pnginfo=png_info, tiffinfo={700: packet})


EXIF_WITH_THUMBNAIL = b"Exif\0\0II*\0" + struct.pack("<IHHHIIIHHHIII", 8, 1, 274, 3, 1, 1, 26, 1, 513, 4, 1, 44, 0)
LOST_METADATA = {
    "prVt chunk": ("png", create_png_with_chunk(b"prVt", b"data")),
    "sBIT chunk": ("png", create_png_with_chunk(b"sBIT", b"\5\6\5")),
    "pHYs chunk": ("png", create_png_with_chunk(b"pHYs", struct.pack(">IIB", 1, 2, 0))),
    "APP11 segment": ("jpg", create_jpeg_with_segment(0xEB, b"JP")),
    "APP1 segment": ("jpg", create_jpeg_with_segment(0xE1, b"http://ns.adobe.com/xmp/extension/\0")),
    "Photoshop resources": ("jpg", create_jpeg_with_segment(0xED, create_photoshop_segment(2000, b"path"))),
    "EXIF thumbnail": ("jpg", encode_image("jpeg", exif=EXIF_WITH_THUMBNAIL)),
    "MakerNote": ("jpg", encode_image("jpeg", exif=encode_exif({IFD.Exif: {Base.MakerNote: b"maker"}}))),
    "EXIF tag 65000": ("webp", encode_image("webp", exif=encode_exif({65000: "private"}))),
    "ABCD chunk": ("webp", create_webp_with_chunk(b"ABCD")),
    "65000 tag": ("tif", encode_tiff({"extratags": [(65000, "s", 0, "private")]})),
    "extensions": ("gif", encode_image("gif", loop=0)),
}
LOST_STRUCTURE = [
    *(
        (suffix, encode_image(format) + b"video", "follows its image")
        for suffix, format in {
            "png": "png",
            "jpg": "jpeg",
            "webp": "webp",
            "gif": "gif",
            "bmp": "bmp",
            "ppm": "ppm",
        }.items()
    ),
    *((format, encode_image(format, "P"), "palette") for format in ("png", "bmp", "tiff")),
    *((format, encode_image(format, "1"), "1-bit depth") for format in ("png", "bmp", "tiff")),
    *((format, encode_image(format, "CMYK"), "CMYK") for format in ("jpeg", "tiff")),
    ("pnm", encode_image("ppm", "1"), "1-bit depth"),
    ("bmp", encode_image("bmp", "RGBA"), "32-bit depth"),
    ("jpg", encode_image("png"), "PNG format"),
    ("jpg", encode_image("jpeg", quality=99), "--quality 99"),
    ("gif", encode_image("gif", duration=500), "timing"),
    ("tif", encode_tiff({"compression": "jpeg"}), "JPEG compression"),
    ("tif", encode_tiff({}, {"data": PIXELS[::2], "subfiletype": 1}), "thumbnails"),
    ("tif", encode_tiff({"description": "first"}, {"description": "second"}), "later pages"),
    ("tif", encode_tiff({"data": generate_random_array((6, 8, 4), "u1"), "extrasamples": [1]}), "premultiplied"),
]


@pytest.mark.parametrize("name", LOST_METADATA)
def test_dropped_metadata_requires_force_or_strip(name):
    suffix, content = LOST_METADATA[name]
    (path := Path(f"a.{suffix}")).write_bytes(content)
    assert name in run_cli(f"transpose {path} {path}", status=1).stderr
    assert path.read_bytes() == content
    run_cli(f"transpose {path} {path} --strip")
    assert load_array(str(path)).shape[:2] == (8, 6)


@pytest.mark.parametrize(("suffix", "content", "name"), LOST_STRUCTURE, ids=range(len(LOST_STRUCTURE)))
def test_other_content_requires_force_even_with_strip(suffix, content, name):
    (path := Path(f"a.{suffix}")).write_bytes(content)
    assert name in run_cli(f"convert {path} {path} --strip --frame all", status=1).stderr
    assert path.read_bytes() == content
    run_cli(f"convert {path} {path} --force --frame all")


@pytest.mark.parametrize("mode", ["L", "RGB"])
@pytest.mark.parametrize("format", ["png", "jpeg", "tiff", "webp", "bmp", "gif", "ppm"])
def test_file_without_extra_content_is_overwritten(format, mode):
    (path := Path(f"a.{format.replace('ppm', 'pnm')}")).write_bytes(encode_image(format, mode))
    run_cli(f"transpose {path} {path}")
    assert load_array(str(path)).shape[:2] == (8, 6)


@pytest.mark.parametrize("suffix", ["png", "jpg", "webp", "tif"])
def test_xmp_is_preserved_without_orientation_and_dimensions(suffix):
    create_image_with_xmp(suffix, XMP % (b' tiff:Orientation="6"', b"<exif:PixelXDimension>8</exif:PixelXDimension>"))
    run_cli(f"transpose a.{suffix} a.{suffix}")
    with Image.open(f"a.{suffix}") as image:
        assert image.info["xmp"] == MINIMAL_XMP
    run_cli(f"transpose a.{suffix} a.{suffix} --strip")
    assert b"Ada" not in Path(f"a.{suffix}").read_bytes()


def test_transpose_drops_xmp_regions():
    create_image_with_xmp("jpg", XMP % (b"", b"<mwg-rs:Regions/>"))
    run_cli("convert a.jpg a.jpg")
    assert "XMP" in run_cli("transpose a.jpg a.jpg", status=1).stderr


@pytest.mark.parametrize("suffix", ["png", "jpg", "webp", "tif"])
def test_exif_text_and_gps_are_preserved(suffix):
    copyright = "© Zoë".encode()
    tags = {Base.Copyright: copyright, IFD.GPSInfo: {GPS.GPSAltitude: 12.5}, Base.XPTitle: "Hi".encode("utf-16-le")}
    tags |= {Base.XResolution: 300, Base.YResolution: 300, Base.ResolutionUnit: 2}
    Image.fromarray(PIXELS).save("source.png", exif=encode_exif(tags))
    run_cli(f"convert source.png a.{suffix}")
    run_cli(f"transpose a.{suffix} a.{suffix}")
    assert copyright in Path(f"a.{suffix}").read_bytes()
    with Image.open(f"a.{suffix}") as image:
        assert image.getexif().get_ifd(IFD.GPSInfo)[GPS.GPSAltitude] == 12.5
        assert image.getexif()[Base.XPTitle] == tags[Base.XPTitle]


def test_png_text_and_color_chunks_are_preserved():
    png_info = PngInfo()
    png_info.add_text("Title", "a cat")
    png_info.add_text("parameters", "seed 1", zip=True)
    png_info.add_itxt("Author", "Zoë")
    png_info.add(b"gAMA", (45455).to_bytes(4))
    Image.fromarray(PIXELS).save("a.png", pnginfo=png_info)
    expected = Image.open("a.png").info
    run_cli("gray a.png a.png")
    assert Image.open("a.png").info == expected
    run_cli("convert a.png a.png --strip")
    assert Image.open("a.png").info == {}


@pytest.mark.parametrize("format", ["jpeg", "gif"])
def test_comments_are_preserved(format):
    (path := Path(f"a.{format}")).write_bytes(encode_image(format, comment=b"a cat"))
    run_cli(f"transpose {path} {path}")
    assert Image.open(path).info["comment"] == b"a cat"
    run_cli(f"transpose {path} {path} --strip")
    assert b"a cat" not in path.read_bytes()


def test_iptc_is_preserved():
    Path("a.jpg").write_bytes(create_jpeg_with_segment(0xED, create_photoshop_segment(0x0404, IPTC)))
    for source, output in (("a.jpg", "a.jpg"), ("a.jpg", "a.tif"), ("a.tif", "a.tif")):
        run_cli(f"transpose {source} {output}")
        with Image.open(output) as image:
            assert IptcImagePlugin.getiptcinfo(image) == {(2, 120): b"Hi"}


def test_lossless_webp_stays_lossless_without_explicit_quality():
    Path("a.webp").write_bytes(encode_image("webp", lossless=True))
    run_cli("convert a.webp a.webp")
    assert_arrays_equal(load_array("a.webp"), PIXELS)
    run_cli("convert a.webp a.webp --quality 95")
    assert b"VP8L" not in Path("a.webp").read_bytes()


@pytest.mark.parametrize("arguments", [{}, {"transparency": 2}], ids=str)
def test_gif_palette_and_indices_are_preserved(arguments):
    indices, palette = generate_random_array((6, 8), "u1") % 4, generate_random_array((4, 3), "u1").tobytes()
    image = Image.fromarray(indices)
    image.putpalette(palette)
    image.save("a.gif", optimize=False, **arguments)
    run_cli("transpose a.gif a.gif")
    with Image.open("a.gif") as image:
        assert (bytes(image.getpalette()), image.info.get("transparency")) == (palette, arguments.get("transparency"))
        assert_arrays_equal(np.asarray(image), indices.T)


def test_metadata_that_the_operation_drops_requires_force():
    Image.fromarray(PIXELS).save("a.png", icc_profile=SRGB)
    assert "ICC profile" in run_cli("gray a.png a.png", status=1).stderr
    Image.new("L", (4, 4), 1).save("b.png", dpi=(300, 300))
    assert "resolution" in run_cli("matmul b.png b.png b.png", status=1).stderr
