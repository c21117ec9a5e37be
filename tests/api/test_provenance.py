"""Python functions treat Pillow images, DataFrames and the arrays of `read` as the commands treat their files."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tifffile
from PIL import Image, PngImagePlugin
from support import assert_arrays_equal, load_array

import cudatool

pytestmark = [
    pytest.mark.usefixtures("working_directory"),
    pytest.mark.filterwarnings("ignore::cudatool.CudatoolWarning"),
]


def test_pillow_image_of_a_deep_file_has_the_stored_values():
    Path("a.pgm").write_bytes(b"P2 2 1 4095 1000 0\n")
    assert cudatool.convert(Image.open("a.pgm")).array.tolist() == [[1000, 0]]
    tifffile.imwrite("rgb.tif", pixels := np.full((2, 2, 3), 1000, "u2"), photometric="rgb")
    assert_arrays_equal(cudatool.convert(Image.open("rgb.tif")).array, pixels)
    tifffile.imwrite("dem.tif", np.float32([[5, -9999]]), extratags=[(42113, "s", 0, "-9999")])
    assert_arrays_equal(cudatool.convert(Image.open("dem.tif")).array, np.float32([[5, np.nan]]))


def test_modified_pillow_image_keeps_its_changes():
    Image.new("L", (2, 1), 7).save("a.png")
    image = Image.open("a.png")
    image.putpixel((0, 0), 9)
    assert cudatool.convert(image).array.tolist() == [[9, 7]]


@pytest.mark.parametrize("frames", [slice(6), slice(2, 10), slice(None, None, -1), slice(1, 6)], ids=str)
def test_slice_of_a_hyperstack_does_not_mix_channels(frames):
    stack = np.zeros((2, 3, 2, 8, 8), "f4")
    stack[:, :, 0] = 1000
    tifffile.imwrite("a.tif", stack, imagej=True, metadata={"axes": "TZCYX"})
    selected = cudatool.read("a.tif", frame="all")[frames]
    assert_arrays_equal(cudatool.blur(selected, volume=True, device="cpu").array, selected.copy())


def test_labels_align_across_dataframes_results_and_slices():
    a = pd.DataFrame([[1, 2], [3, 4], [5, 6]], ["p", "q", "r"], ["x", "y"])
    b = (10 * a).loc[["q", "p", "r"], ["y", "x"]]
    a.to_csv("a.csv")
    b.to_csv("b.csv")
    expected = (11 * a).to_numpy().tolist()
    assert cudatool.add(cudatool.read("a.csv"), b, device="cpu").array.tolist() == expected
    assert cudatool.add(cudatool.multiply(a, 1, device="cpu"), b, device="cpu").array.tolist() == expected
    top_rows = cudatool.read("a.csv")[:2], cudatool.read("b.csv")[:2]
    assert cudatool.add(*top_rows, device="cpu").array.tolist() == expected[:2]
    product = cudatool.matmul(cudatool.transpose(a, device="cpu"), b, device="cpu")
    assert product.array.tolist() == (a.T @ b).to_numpy().tolist()


def test_write_keeps_the_depth_of_the_deeper_input():
    cudatool.write("a.png", np.uint8([[100]]))
    cudatool.write("b.tif", np.uint16([[5000]]))
    cudatool.write("out.png", cudatool.add(cudatool.read("a.png"), cudatool.read("b.tif"), device="cpu"))
    assert_arrays_equal(load_array("out.png"), np.uint16([[5100]]))


def test_write_over_the_source_preserves_its_metadata():
    info = PngImagePlugin.PngInfo()
    info.add_text("Title", "original")
    Image.new("RGB", (4, 4), "red").save("a.png", pnginfo=info)
    blurred = cudatool.blur(cudatool.read("a.png"), device="cpu")
    cudatool.write("copy.png", blurred)
    cudatool.write("a.png", blurred)
    assert (Image.open("a.png").text, Image.open("copy.png").text) == ({"Title": "original"}, {})


def test_write_over_the_source_needs_force_to_drop_other_arrays():
    np.savez("a.npz", w=[1.0], b=[2.0])
    result = cudatool.increment(cudatool.read("a.npz:w"), device="cpu")
    with pytest.raises(cudatool.OutputError, match="force"):
        cudatool.write("a.npz", result)
    cudatool.write("a.npz:w", result)
    assert {name: array.tolist() for name, array in np.load("a.npz").items()} == {"w": [2.0], "b": [2.0]}
    cudatool.write("a.npz", result, force=True)
    assert list(np.load("a.npz")) == ["w"]


def test_write_converts_to_a_dtype_with_its_byte_order():
    cudatool.write("out.bin", np.array([1.5, 2]), dtype=">f4")
    assert Path("out.bin").read_bytes() == np.array([1.5, 2], ">f4").tobytes()
