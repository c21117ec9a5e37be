"""The PNG encoder, and the libpng reader with and without strip decoding."""

import io
import shutil
import subprocess
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
from PIL import Image, ImageDraw
from support import assert_arrays_equal, generate_random_array, load_array

from cudatool.core.errors import InputError
from cudatool.io.document import ReadOptions, WriteOptions
from cudatool.io.images.png import reader, strip_decoder, writer
from cudatool.io.metadata import Metadata
from cudatool.io.writer import write_file

pytestmark = pytest.mark.usefixtures("working_directory")


def encode_png(pixels, level=None, metadata=None):
    write_file("out.png", "png", pixels, metadata or Metadata(), WriteOptions(compression=level))
    return Path("out.png").read_bytes()


@pytest.fixture(params=["u1", "u2"])
def encoded_images(request, monkeypatch):
    """An iterator that writes each image to out.png, in many strips, before it yields the pixels."""
    monkeypatch.setattr(writer, "STRIP_BYTES", 500)

    def iter_images():
        for level, shape in enumerate([(40, 31), (40, 31, 2), (40, 31, 3), (40, 31, 4), (1, 1), (1, 700), (700, 1, 3)]):
            pixels = generate_random_array(shape, request.param) >> level
            encode_png(pixels, level or None, Metadata(dpi=(72, 300)))
            yield pixels

    return iter_images()


def test_output_is_decoded_by_libpng_and_pillow(encoded_images):
    for pixels in encoded_images:
        assert_arrays_equal(imagecodecs.png_decode(Path("out.png").read_bytes()), pixels)
        if pixels.dtype == "u1" or pixels.ndim == 2:  # Pillow reduces other pixels to 8 bits
            assert_arrays_equal(np.asarray(Image.open("out.png")), pixels)


def test_output_is_decoded_by_libvips(encoded_images):
    pyvips = pytest.importorskip("pyvips")
    for pixels in encoded_images:
        decoded = pyvips.Image.new_from_buffer(Path("out.png").read_bytes(), "", fail_on="warning").numpy()
        assert_arrays_equal(decoded.reshape(pixels.shape), pixels)


@pytest.mark.skipif(not shutil.which("pngcheck"), reason="pngcheck is not installed")
def test_output_passes_pngcheck(encoded_images):
    for _ in encoded_images:
        subprocess.run(["pngcheck", "-q", "out.png"], check=True)


def test_paeth_filter_is_correct_for_all_neighbor_values():
    values = np.arange(256, dtype="u1")
    pixels = np.zeros((256, 2, 256, 256, 2), "u1")  # squares of 2x2
    pixels[:, 0, :, :, 0], pixels[:, 0, :, :, 1] = values[:, None, None], values[:, None]
    pixels[:, 1, :, :, 0] = values
    pixels = pixels.reshape(512, -1)
    assert_arrays_equal(imagecodecs.png_decode(encode_png(pixels, level=2)), pixels)


def create_flat_graphics():
    y, x = np.mgrid[:600, :900]
    screen = Image.new("RGB", (900, 600), "white")
    ImageDraw.Draw(screen).text((5, 5), Path(__file__).read_text(), fill="navy", font_size=12)
    return {
        "screenshot": np.asarray(screen),
        "blank": np.zeros((600, 900), "u1"),
        "gradient": np.dstack([x // 4, y // 3, x * 0]).astype("u1"),
        "checkers": ((x // 7 + y // 7) % 2 * 255).astype("u1"),
        "wallpaper": np.tile(generate_random_array((8, 50, 3), "u1"), (75, 18, 1)),
        "dither": np.asarray(Image.linear_gradient("L").resize((900, 600)).convert("1").convert("L")),
        "blocks": generate_random_array((30, 45, 3), "u1").repeat(20, 0).repeat(20, 1),
    }


@pytest.mark.parametrize("name", create_flat_graphics())
def test_flat_graphics_are_at_most_twice_pillow_size(name):
    pixels, pillow_stream = create_flat_graphics()[name], io.BytesIO()
    Image.fromarray(pixels).save(pillow_stream, "png")
    assert len(encode_png(pixels)) <= 2 * pillow_stream.tell()


def test_higher_compression_level_reduces_size():
    pixels = create_flat_graphics()["screenshot"]
    stored_size, up_size, paeth_size, level_9_size = (len(encode_png(pixels, level)) for level in (0, 1, 2, 9))
    assert stored_size > pixels.nbytes > max(up_size, paeth_size) >= min(up_size, paeth_size) > level_9_size


@pytest.fixture(params=["single call", "strips"])
def decoder_variant(request, monkeypatch):
    if request.param == "strips":
        monkeypatch.setattr(reader, "MIN_STRIP_DECODING_BYTES", 0)
        monkeypatch.setattr(strip_decoder, "STRIP_BYTES", 70)


@pytest.mark.parametrize("dtype", ["u1", "u2"])
@pytest.mark.parametrize("shape", [(1, 1), (50, 9), (50, 9, 2), (50, 3, 3), (90, 200, 4)], ids=str)
def test_libpng_reader_decodes_every_filter_type(decoder_variant, dtype, shape):
    pixels, filters = generate_random_array(shape, dtype), imagecodecs.PNG.FILTER
    pixels[len(pixels) // 2 :] = 7  # a little input that inflates to several strips
    for filter_type in (filters.NONE, filters.SUB, filters.UP, filters.AVG, filters.PAETH):
        content = bytes(imagecodecs.png_encode(pixels, filter=filter_type))
        assert_arrays_equal(reader.read_png_with_libpng(content, ReadOptions()).array, pixels)


@pytest.mark.filterwarnings("error")  # damage to an ancillary chunk is only a warning
@pytest.mark.parametrize("dpi", [None, (72, 72)])
def test_corruption_of_any_byte_is_detected(decoder_variant, monkeypatch, dpi):
    monkeypatch.setattr(writer, "STRIP_BYTES", 40)
    content = encode_png(generate_random_array((6, 5, 3), "u1"), metadata=Metadata(dpi=dpi))
    for offset in range(4, len(content)):
        Path("bad.png").write_bytes(content[:offset] + bytes([content[offset] ^ 1]) + content[offset + 1 :])
        with pytest.raises(InputError):
            load_array("bad.png")
