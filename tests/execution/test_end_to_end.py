"""Tests complete command-line workflows, from input files to output files."""

import json
import os
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image
from scipy import ndimage
from support import assert_arrays_equal, generate_random_array, load_array, run_cli, run_cli_json

import cudatool

pytestmark = pytest.mark.usefixtures("working_directory", "execution_mode")


def test_flat_field_correction_of_a_directory(any_device):
    dark, flat = generate_random_array((9, 11), "u2") // 64, generate_random_array((9, 11), "u2", 1) // 2 + 1
    frames = {f"{number}.tif": generate_random_array((9, 11), "u2", number) // 16 for number in (2, 3)}
    Path("frames").mkdir()
    for name, pixels in {"../dark.tif": dark, "../flat.tif": flat, **frames}.items():
        tifffile.imwrite(f"frames/{name}", pixels)
    run_cli(f"subtract --out-dir clean --with dark.tif frames --device {any_device}")
    run_cli(f"divide --out-dir even --with flat.tif clean --dtype float32 --device {any_device}")
    assert "warning" not in run_cli(f"multiply --out-dir done --with -2.5 even --device {any_device}").stderr
    for name, pixels in frames.items():
        assert_arrays_equal(tifffile.imread(f"done/{name}"), (pixels.astype("f4") - dark) / flat * np.float32(-2.5))


def test_with_input_triggers_update_and_is_never_overwritten():
    Path("in").mkdir(), Path("out").mkdir()
    np.save("in/a.npy", np.ones(3)), np.save("b.npy", np.ones(3)), np.save("out/a.npy", np.zeros(3))
    assert "--with" in run_cli("add --out-dir out --with out/a.npy in --force", 2).stderr
    assert "1 skipped" in run_cli("add --out-dir out --with b.npy in --update").stderr
    os.utime("b.npy", (4e9, 4e9))
    assert "1 done" in run_cli("add --out-dir out --with b.npy in --update").stderr
    assert "needs --with B" in run_cli("add --out-dir out in", 2).stderr
    assert "--out-dir" in run_cli("add in/a.npy sum.npy --with b.npy", 2).stderr


def test_existing_file_takes_precedence_over_scalar_operand():
    Path("a.csv").write_text("1,2\n")
    assert run_cli("multiply a.csv 3 -q").stdout == "3,6\n"
    assert run_cli("subtract a.csv -q -1e1").stdout == "11.0,12.0\n"
    assert "like 0.5" in run_cli("multiply a.csv 0,5", 1).stderr
    Path("3").write_text("10,100\n")
    assert run_cli("multiply a.csv 3 -q").stdout == "10,200\n"


@pytest.mark.parametrize("shape", [(5, 9, 11), (3, 9, 4), (2, 9, 11, 3)], ids=str)
def test_a_stack_is_read_blurred_and_written_as_a_stack(shape):
    frames = generate_random_array(shape, "u2")
    tifffile.imwrite("in.tif", frames, photometric="rgb" if len(shape) == 4 else "minisblack")
    assert "--frame all" in run_cli("blur in.tif out.tif", 1).stderr
    for flag, axes in (("", (1, 2)), ("--volume", (0, 1, 2))):
        run_cli(f"blur in.tif out.tif --frame all --sigma 1 {flag}")
        with tifffile.TiffFile("out.tif") as file:
            pages = np.stack([page.asarray() for page in file.pages])
        expected = ndimage.gaussian_filter(frames.astype(float), 1, axes=axes).astype("f4")
        np.testing.assert_allclose(pages, expected, rtol=2**-23, strict=True)
    run_cli("transpose in.tif transposed.tif --frame all")
    assert_arrays_equal(load_array("transposed.tif", frame="all"), np.ascontiguousarray(frames.swapaxes(1, 2)))
    assert ".tif for a stack" in run_cli("blur in.tif out.png --frame all", 1).stderr
    assert "stack of frames" in run_cli("blur in.tif out.tif --frame 0 --volume", 1).stderr


def test_second_input_is_broadcast_over_frames():
    frames, dark = generate_random_array((4, 9, 11), "u1"), generate_random_array((9, 11), "u1", 1)
    tifffile.imwrite("in.tif", frames, photometric="minisblack"), Image.fromarray(dark).save("dark.png")
    run_cli("subtract in.tif dark.png out.tif --frame all --abs")
    assert_arrays_equal(load_array("out.tif", frame="all"), abs(frames.astype(int) - dark).astype("u1"))
    Path("shift.csv").write_text("0,0,1\n")
    run_cli("convolve in.tif shift.csv out.tif --frame all --border wrap")
    assert_arrays_equal(load_array("out.tif", frame="all"), np.roll(frames, 1, 2))


def test_multistep_heat_stencil_matches_scipy(any_device):
    volume, weights = generate_random_array((6, 7, 8), "f4"), ndimage.generate_binary_structure(3, 1) / 7
    np.save("in.npy", volume), np.save("w.npy", weights)
    record = run_cli_json(f"convolve in.npy w.npy out.npy --steps 20 --border nearest --verify --device {any_device}")
    for _ in range(20):
        volume = ndimage.convolve(volume, weights, mode="nearest")
    np.testing.assert_allclose(np.load("out.npy"), volume, atol=1e-6, strict=True)
    assert record["launches"] == 20 * (any_device != "cpu")


def test_labels_follow_their_axes():
    Path("x.csv").write_text('id,=cost,"h, cm"\nann,1,2\n#2,3,4\n')
    Path("y.csv").write_text("id,p,q\nann,1,2\nbob,3,4\n")
    gram = run_cli("matmul x.csv x.csv --transpose-a --labels --no-comments")
    assert (gram.stdout, "warning" in gram.stderr) == (""",'=cost,"h, cm"\n'=cost,10,14\n"h, cm",14,20\n""", False)
    assert run_cli("transpose y.csv --labels").stdout == ",ann,bob\np,1,3\nq,2,4\n"
    assert run_cli("matmul y.csv y.csv --transpose-b --labels").stdout == "id,ann,bob\nann,5,11\nbob,11,25\n"
    run_cli("multiply x.csv 2 out.tsv --labels --no-comments")
    assert run_cli("convert out.tsv --labels").stdout == """id,'=cost,"h, cm"\nann,2,4\n"#2",6,8\n"""
    assert "--labels has no effect on npy" in run_cli("convert y.csv y.npy --labels").stderr
    assert "found no header" in run_cli("convert y.npy --labels").stderr


def test_diff_locates_errors_in_raw_binary_output():
    a, b = generate_random_array((5, 6), "f4"), generate_random_array((6, 7), "f4", 1)
    corrupted = a @ b
    corrupted[3, 4] += 0.5
    corrupted[0, 0] = np.nan
    a.tofile("a.bin"), b.tofile("b.raw"), corrupted.tofile("c.bin")
    run_cli("matmul a.bin:float32:5x6 b.raw:float:6x7 expected.bin")
    command = "diff c.bin:float32:5x7 expected.bin:float32:5x7 --atol 1e-4"
    record = json.loads(run_cli(f"{command} --json", 3).stdout)
    assert (record["max_abs_error"], record["max_abs_error_at"]) == (pytest.approx(0.5, 1e-5), [3, 4])
    assert record["max_rel_error"] == pytest.approx(0.5 / abs(a @ b)[3, 4], 1e-4)
    assert record["max_rel_error_at"] == [3, 4]
    assert (record["differing"], record["nonfinite_differing"]) == (2, 1)
    assert "largest absolute error: 0.5 at [3, 4]" in run_cli(command, 3).stdout


def test_diff_measures_large_integers_exactly():
    np.save("a.npy", np.int64([2**62 + 1, 0])), np.save("b.npy", np.int64([2**62, 0]))
    assert json.loads(run_cli("diff a.npy b.npy --json", 3).stdout)["max_abs_error"] == 1


def test_convert_changes_dtype_and_drops_alpha():
    pixels = generate_random_array((5, 7, 4), "u1")
    Image.fromarray(pixels).save("in.png", dpi=(300, 300))
    assert run_cli_json("convert in.png out.tif --dtype float32 --drop-alpha")["kernel"] is None
    assert_arrays_equal(load_array("out.tif"), pixels[..., :3].astype("f4"))
    run_cli("convert --out-dir arrays --format npy in.png")
    assert_arrays_equal(np.load("arrays/in.npy"), pixels)
    assert "int8 cannot hold" in run_cli("convert in.png out.npy --dtype int8", 1).stderr
    assert "IN and then OUT" in run_cli("convert", 2).stderr
    assert_arrays_equal(
        cudatool.convert(pixels[..., 2:], dtype="i2", drop_alpha=True).array, pixels[..., 2].astype("i2")
    )
    assert not np.shares_memory(cudatool.convert(pixels).array, pixels)


TEXTBOOK_KERNEL = """
__global__ void convolution(const float* N, const float* F, float* P, int r, int width, int height) {
    int col = blockIdx.x * blockDim.x + threadIdx.x, row = blockIdx.y * blockDim.y + threadIdx.y;
    if (col >= width || row >= height) return;
    float sum = 0;
    for (int i = 0; i < 2 * r + 1; i++)
        for (int j = 0; j < 2 * r + 1; j++) {
            int y = row - r + i, x = col - r + j;
            if (y >= 0 && y < height && x >= 0 && x < width) sum += F[i * (2 * r + 1) + j] * N[y * width + x];
        }
    P[row * width + col] = sum;
}
"""


@pytest.mark.parametrize("has_constant_radius", [False, True])
def test_textbook_convolution_mismatch_suggests_options(has_constant_radius):
    Path("k.cu").write_text(
        "#define r 2\n" + TEXTBOOK_KERNEL.replace("int r, ", "") if has_constant_radius else TEXTBOOK_KERNEL
    )
    assert "--border zero --correlate" in run_cli("convolve --source k.cu --size 20x30 --device sim", 3).stderr
    run_cli("check convolve k.cu --border zero --correlate --block 8x4")
    Path("k.cu").write_text(TEXTBOOK_KERNEL.replace("x < width", "x <= width"))
    run_cli("check convolve k.cu --border zero --correlate --block 8x4", 3)


CONSTANT_MEMORY_KERNELS = {
    "2-D": "#define r 1\n__constant__ float F[2 * r + 1][2 * r + 1];"
    + TEXTBOOK_KERNEL.replace("const float* F, ", "").replace("int r, ", "").replace("i * (2 * r + 1) + j", "i][j"),
    "1-D": """__constant__ float M[10];
        __global__ void convolution_1D(float* N, float* P, int Mask_Width, int Width) {
            int i = blockIdx.x * blockDim.x + threadIdx.x, start = i - Mask_Width / 2;
            float sum = 0;
            for (int j = 0; j < Mask_Width; j++) if (start + j >= 0 && start + j < Width) sum += N[start + j] * M[j];
            if (i < Width) P[i] = sum;
        }""",
}


@pytest.mark.parametrize("variant", CONSTANT_MEMORY_KERNELS)
def test_weights_are_copied_to_user_constant_memory(device, variant):
    Path("k.cu").write_text(CONSTANT_MEMORY_KERNELS[variant])
    run_cli(
        f"check convolve k.cu --border zero --correlate --device {device} --block {'8x4' if variant == '2-D' else 32}"
    )
    assert (
        "too few"
        in run_cli(
            f"convolve --source k.cu --size 20{'x20' * (variant == '2-D')} --window 11 --device {device}", 1
        ).stderr
    )
    assert "-D input" in run_cli(f"convolve --source k.cu --size 4x4x4 --device {device}", 1).stderr


def test_user_elementwise_kernel_is_checked_and_rejects_broadcasting():
    Path("k.cu").write_text(
        "__global__ void k(float* a, float* b, float* c, int n) {"
        "    int i = blockIdx.x * blockDim.x + threadIdx.x; if (i < n) c[i] = a[i] * b[i]; }"
    )
    run_cli("check multiply k.cu --block 32"), run_cli("check divide k.cu --block 32", 3)
    np.save("a.npy", np.ones(5, "f4"))
    assert "one shape" in run_cli("multiply a.npy 2 --source k.cu --device sim", 1).stderr
