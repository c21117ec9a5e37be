"""PngSuite, the EXIF orientation examples and fast_matrix_market's files, from CUDATOOL_TEST_DATA."""

import os
from pathlib import Path

import numpy as np
import pytest
from support import load_array

imagecodecs = pytest.importorskip("imagecodecs")
pytestmark = pytest.mark.skipif("CUDATOOL_TEST_DATA" not in os.environ, reason="CUDATOOL_TEST_DATA is not set")


def find_data_files(pattern):
    paths = sorted(Path(os.environ["CUDATOOL_TEST_DATA"]).glob(pattern))
    assert paths
    return paths


def test_pngsuite_matches_libpng():
    for path in find_data_files("pngsuite/*.png"):
        pixels = load_array(path)
        assert pixels.dtype == ("u2" if path.stem.endswith("16") else "u1"), path.name
        np.testing.assert_array_equal(pixels, imagecodecs.png_decode(path.read_bytes()), path.name, strict=True)
        np.testing.assert_array_equal(pixels, load_array(path.with_name(path.name.replace("basi", "basn"))), path.name)


def test_every_exif_orientation_is_applied():
    upright, *others = (load_array(path).astype(int) for path in find_data_files("exif/*.jpg"))
    assert upright.shape == (1800, 1200, 3)
    assert all(abs(other - upright).mean() < 3 for other in others)  # a different digit is drawn on every image


def test_matrix_market_files_equal_their_general_form():
    for path in find_data_files("matrix-market/*.mtx"):
        matrix, general_path = load_array(path), path.with_stem(f"{path.stem}_general")
        assert matrix.any()
        if general_path.exists():
            np.testing.assert_array_equal(matrix, load_array(general_path), path.name)
