"""Reading and writing stacks of frames."""

import numpy as np
import pytest
import tifffile
from PIL import Image
from support import assert_arrays_equal, generate_random_array, load_array

import cudatool

pytestmark = pytest.mark.usefixtures("working_directory")
FRAMES = generate_random_array((5, 16, 32), "u2")


@pytest.mark.parametrize(
    "arguments",
    [{"compression": "zlib"}, {"imagej": True, "truncate": True}, {"volumetric": True, "tile": (16, 16)}],
    ids=str,
)
def test_frame_all_reads_each_tiff_stack_layout(arguments):
    tifffile.imwrite("a.tif", FRAMES, photometric="minisblack", **arguments)
    assert_arrays_equal(cudatool.read("a.tif", frame="all"), FRAMES)


@pytest.mark.parametrize("name", ["a.png", "a.webp", "a.gif", "a.tif"])
def test_frame_all_stacks_animation_frames(name):
    frames = generate_random_array((3, 6, 7, 3), "u1")
    first, *rest = map(Image.fromarray, frames)
    first.save(name, save_all=True, append_images=rest, lossless=True)
    stack = load_array(name, frame="all")
    assert_arrays_equal(stack, np.stack([load_array(name, frame=index) for index in range(3)]))
    assert name == "a.gif" or np.array_equal(stack[..., :3], frames)


def test_gif_with_gray_and_color_frames_is_decoded():
    gray, color = (
        np.arange(256, dtype="u1").reshape(16, 16),
        generate_random_array((4, 4, 3), "u1").repeat(4, 0).repeat(4, 1),
    )
    first, *rest = map(Image.fromarray, (gray, gray.T, color, gray))
    first.save("a.gif", save_all=True, append_images=rest, optimize=False)
    assert_arrays_equal(load_array("a.gif", frame=1), gray.T)
    expected = np.stack([np.dstack([gray] * 3), np.dstack([gray.T] * 3), color, np.dstack([gray] * 3)])
    assert_arrays_equal(load_array("a.gif", frame="all"), expected)
    assert_arrays_equal(load_array("a.gif", frame=3), expected[3])


def test_single_frame_stack_round_trips_through_png():
    Image.fromarray(FRAMES[0]).save("a.png")
    cudatool.write("b.png", stack := cudatool.read("a.png", frame="all"))
    assert_arrays_equal(stack, FRAMES[:1])
    assert_arrays_equal(load_array("b.png"), FRAMES[0])


def test_frame_all_rejects_pages_of_different_shapes():
    tifffile.imwrite("a.tif", FRAMES[0])
    tifffile.imwrite("a.tif", FRAMES[1, :8], append=True)
    with pytest.raises(cudatool.InputError, match="frame 0 is 16x32 uint16 and its frame 1 is 8x32"):
        load_array("a.tif", frame="all")


def test_rescale_uses_one_scale_for_all_frames():
    cudatool.write("a.tif", np.arange(2.0).repeat(30).reshape(2, 5, 6), rescale=True)
    assert load_array("a.tif", frame="all")[:, 0, 0].tolist() == [0, 255]
