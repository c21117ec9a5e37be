"""Tests `--codec gpu`. On the simulator, libjpeg replaces nvJPEG, so there the pixels equal those of the CPU codec."""

import io
import json
from contextlib import nullcontext
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
from PIL import Image, ImageCms
from PIL.ExifTags import Base
from support import generate_random_array, load_array, run_cli, run_cli_json

from cudatool.backends.cuda import nvjpeg
from cudatool.backends.jpeg_codec import UnsupportedJpegError
from cudatool.backends.protocol import Buffer
from cudatool.execution.device_selection import open_device
from cudatool.execution.file_job import FileJob
from cudatool.execution.gpu_codec import CodecContext, GpuCodec
from cudatool.io.images.jpeg.encoder import encode_jpeg

STACKED_FILE_COUNT = 24  # with 2 jobs, each request then holds up to 3 files


class FakeCodec:
    """A `JpegCodec` that is its own session, and uses libjpeg."""

    def __init__(self, device):
        self.device = device

    def acquire_session(self):
        return nullcontext(self)

    def decode(self, content, address, shape):
        pixels = imagecodecs.jpeg8_decode(bytes(content)).reshape(shape)
        with self.device.activate():
            self.device.upload(Buffer(address, pixels.nbytes), pixels)

    def encode(self, address, shape, settings):
        with self.device.activate():
            self.device.download(Buffer(address, (pixels := np.empty(shape, "u1")).nbytes), pixels)
        return np.asarray(encode_jpeg(pixels, settings.quality, settings.subsampling))


@pytest.fixture
def tolerance(working_directory, device, monkeypatch):
    """Select the device and its codec, and return the maximum difference of a decoded sample from the CPU's."""
    monkeypatch.setenv("CUDATOOL_DEVICE", device)
    if device == "sim":
        monkeypatch.setattr(GpuCodec, "_context", CodecContext(sim := open_device("sim"), FakeCodec(sim), 10**7))
    return 0 if device == "sim" else 6


def write_image(name="in.jpg", mode="RGB", size=(61, 83), tags=None, seed=0, **save_options):
    """Write a smooth image that differs from all of its rotations and reflections."""
    image = (
        Image.fromarray(generate_random_array((4, 5, 3), "u1", seed=seed))
        .resize(size[::-1], Image.BICUBIC)
        .convert(mode)
    )
    (exif := Image.Exif()).update(tags or {})
    image.save(name, exif=exif, **{"quality": 92} | save_options)


def compute_max_difference(path_a, path_b):
    a, b = load_array(path_a), load_array(path_b)
    assert (a.shape, a.dtype) == (b.shape, b.dtype)
    return abs(a.astype(float) - b).max()


@pytest.mark.parametrize("orientation", range(9))
@pytest.mark.parametrize("mode", ["RGB", "L"])
def test_decoder_applies_exif_orientation(tolerance, mode, orientation):
    write_image(mode=mode, tags={Base.Orientation: orientation})
    assert run_cli_json("add in.jpg 0 gpu.npy --overflow error --codec gpu")["options"]["codec"] == "gpu"
    assert compute_max_difference("gpu.npy", "in.jpg") <= tolerance


@pytest.mark.parametrize(
    "save_options", [{"subsampling": 0}, {"subsampling": 1}, {"progressive": True}, {"optimize": True}]
)
@pytest.mark.parametrize("size", [(1, 1), (17, 9), (300, 411)])
def test_decoder_supports_codings_and_sizes(tolerance, save_options, size):
    write_image(size=size, **save_options)
    assert run_cli_json("transpose in.jpg gpu.npy --codec gpu --verify")["options"]["codec"] == "gpu"
    run_cli("transpose in.jpg cpu.npy")
    assert compute_max_difference("gpu.npy", "cpu.npy") <= tolerance


@pytest.mark.parametrize("command", ["gray", "blur", "transpose", "transpose --strip --quality 80"])
def test_metadata_matches_cpu_codec(tolerance, command):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    write_image(tags={Base.Orientation: 6, Base.Artist: "Zoe"}, icc_profile=profile, dpi=(300, 150))
    assert run_cli_json(f"{command} in.jpg gpu.jpg --codec gpu")["options"]["codec"] == "gpu"
    run_cli(f"{command} in.jpg cpu.jpg")
    with Image.open("gpu.jpg") as gpu, Image.open("cpu.jpg") as cpu:
        assert (gpu.info, gpu.mode, gpu.quantization[0]) == (cpu.info, cpu.mode, cpu.quantization[0])
        assert ("exif" in gpu.info) == ("--strip" not in command)
    assert compute_max_difference("gpu.jpg", "cpu.jpg") <= 3 * tolerance


def test_png_input_is_encoded_on_the_device(tolerance):
    write_image("in.png")
    assert run_cli_json("blur in.png gpu.jpg --codec gpu")["options"]["codec"] == "gpu"
    run_cli("blur in.png cpu.jpg")
    assert compute_max_difference("gpu.jpg", "cpu.jpg") <= 3 * tolerance
    assert "codec" not in run_cli_json("blur in.png out.png --codec gpu")["options"]


@pytest.mark.parametrize(
    "save_options",
    [{"mode": "CMYK"}, {"keep_rgb": True}, {"mode": "L", "subsampling": 1}, {"mode": "L", "subsampling": 2}],
)
def test_unsupported_codings_are_decoded_on_the_cpu(tolerance, save_options):
    write_image(**save_options)
    assert "note: in.jpg is decoded on the CPU" in run_cli("add in.jpg 0 out.npy --overflow error --codec gpu").stderr
    assert compute_max_difference("out.npy", "in.jpg") == 0


@pytest.mark.parametrize(("first_step", "codec"), [(3, "gpu"), (255, "gpu"), (256, "cpu")])
def test_quantization_steps_over_255_are_decoded_on_the_cpu(tolerance, first_step, codec):
    Image.fromarray(generate_random_array((61, 83), "u1") // 2 + 64).save(
        "in.jpg", qtables=[[min(first_step, 255), *range(1, 64)]]
    )
    head, tail = Path("in.jpg").read_bytes().split(b"\xff\xdb\x00\x43\x00", 1)
    table = np.array([first_step, *tail[1:64]], ">u2").tobytes()
    extended = tail[64:].replace(b"\xff\xc0", b"\xff\xc1", 1)
    Path("in.jpg").write_bytes(head + b"\xff\xdb\x00\x83\x10" + table + extended)
    assert run_cli_json("add in.jpg 0 out.npy --overflow error --codec gpu")["options"]["codec"] == codec
    assert compute_max_difference("out.npy", "in.jpg") <= tolerance


def test_result_that_needs_conversion_is_encoded_on_the_cpu(tolerance):
    write_image()
    result = run_cli("gray in.jpg gpu.jpg --dtype float32 --rescale --codec gpu --json")
    assert "gpu.jpg is encoded on the CPU" in result.stderr
    assert json.loads(result.stdout)["options"]["codec"] == "both"
    assert np.ptp(load_array("gpu.jpg")) > 245


def test_job_over_max_memory_runs_in_chunks(tolerance):
    write_image(size=(200, 300))
    assert run_cli_json("gray in.jpg gpu.npy --codec gpu --max-memory 50K")["options"]["pieces"] > 1
    run_cli("gray in.jpg cpu.npy")
    assert compute_max_difference("gpu.npy", "cpu.npy") == 0


def test_stdin_to_stdout(tolerance):
    write_image()
    stdout = run_cli("gray - - --codec gpu --format jpeg", stdin=Path("in.jpg").read_bytes()).stdout_bytes
    assert Image.open(io.BytesIO(stdout)).size == (83, 61)


@pytest.mark.parametrize(
    "command", ["gray --jobs 9", "gray --jobs 3", "multiply --with 0.5 --jobs 3", "transpose --jobs 2"]
)
def test_batch_with_mixed_formats_and_a_truncated_file(tolerance, command):
    """With at least 4 files per job, the batch uses worker processes."""
    Path("in").mkdir()
    for index in range(12):
        write_image(
            f"in/{index}.jpg",
            size=(40 + 9 * index, 150 - 7 * index),
            tags={Base.Orientation: index, Base.Artist: "Zoe"},
        )
    write_image("in/other.png")
    Path("in/misnamed.jpg").write_bytes(Path("in/other.png").read_bytes())
    write_image("in/cmyk.jpg", "CMYK")
    Path("in/cut.jpg").write_bytes(Path("in/0.jpg").read_bytes()[:-200])
    result = run_cli(f"{command} --out-dir gpu in --codec gpu --json", status=1)
    stderr, batch_record = result.stderr, json.loads(result.stdout.splitlines()[0])
    single_record = run_cli_json(f"{command.split()[0]} in/0.jpg {'0.5' * ('with' in command)} gpu/0.jpg --codec gpu")
    timings = dict.fromkeys(("time", "ms", "gb_per_s", "gflop_per_s"))
    assert batch_record | timings == single_record | timings
    assert Image.open("gpu/6.jpg").getexif() == {Base.Artist: "Zoe"}
    assert all(part in stderr for part in ("in/cut.jpg: ", "truncated", "the CPU decoded or encoded 1 ", "15 done"))
    run_cli(f"{command} --out-dir cpu in", status=1)
    assert max(compute_max_difference(path, Path("gpu", path.name)) for path in Path("cpu").iterdir()) <= 3 * tolerance


@pytest.mark.parametrize("command", ["subtract --with in/0.jpg", "convolve --with weights.csv", "blur --sigma 1"])
def test_worker_batch_matches_cpu_codec(tolerance, command):
    Path("in").mkdir()
    Path("weights.csv").write_text("0.25,0.5,0.25")
    for index in range(8):
        write_image(f"in/{index}.jpg", tags={Base.Orientation: index % 4})
    records = run_cli(f"{command} --out-dir gpu in --codec gpu --jobs 2 --json").stdout.splitlines()
    assert [json.loads(record)["options"]["codec"] for record in records] == ["gpu"] * 8
    run_cli(f"{command} --out-dir cpu in")
    assert max(compute_max_difference(path, Path("gpu", path.name)) for path in Path("cpu").iterdir()) <= 3 * tolerance


def write_batch_inputs(count, sizes=((61, 83),), orientations=(1,), mode="RGB"):
    Path("in").mkdir()
    Path("weights.csv").write_text("0.25,0.5,0.25")
    for index in range(count):
        size, tags = sizes[index % len(sizes)], {Base.Orientation: orientations[index % len(orientations)]}
        write_image(f"in/{index:02}.jpg", mode, size, tags, seed=index)


def compare_threads_with_workers(command, status=0):
    """Assert that a batch gives the same files, messages and records both ways, and return the records."""
    runs = [run_cli(f"{command} --out-dir out{jobs} in --codec gpu --jobs {jobs} --json", status) for jobs in (30, 2)]
    assert runs[1].stderr == runs[0].stderr.replace("out30", "out2")
    expected, records = ([json.loads(record) for record in run.stdout.splitlines()] for run in runs)
    assert read_files("out2") == read_files("out30")
    for record in (*expected, *records):
        record["output"]["path"] = Path(record["output"]["path"]).name
        record |= {"time": None, "ms": record["ms"]["kernel"] > 0, "gb_per_s": None, "gflop_per_s": None}
    assert records == expected
    return records


def read_files(directory):
    return {path.name: path.read_bytes() for path in Path(directory).iterdir()}


@pytest.fixture
def parent_outputs(monkeypatch):
    """The outputs of the 2-job batch that the parent wrote, because no worker could."""
    paths, original_run = [], FileJob.run

    def run_job(job, *arguments):
        if job.output.startswith("out2/"):
            paths.append(job.output)
        original_run(job, *arguments)

    monkeypatch.setattr(FileJob, "run", run_job)
    return paths


@pytest.mark.parametrize(
    "command",
    [
        "gray",
        "gray --kernel naive --block 8x8 --quality 70",
        "transpose",
        "increment",
        "blur --radius 9",
        "blur --sigma 1",
        "multiply --with 1.3",
        "subtract --with in/00.jpg",
        "convolve --with weights.csv --steps 3",
        "blur --verify",
        "blur --repeat 2",
        "blur --max-memory 50M",
        "convolve --with weights.csv --kernel tiled",
    ],
)
def test_stacked_jpegs_match_single_jobs(tolerance, parent_outputs, command):
    write_batch_inputs(STACKED_FILE_COUNT, sizes=[(45, 45)], orientations=(1, 1, 6))
    compare_threads_with_workers(command)
    assert len(set(read_files("out2").values())) == STACKED_FILE_COUNT
    assert parent_outputs == []


def test_stacked_jpegs_that_need_no_kernel(tolerance, parent_outputs):
    write_batch_inputs(STACKED_FILE_COUNT, mode="L")
    compare_threads_with_workers("gray")
    assert parent_outputs == []


def test_chunk_with_several_shapes(tolerance, parent_outputs):
    write_batch_inputs(STACKED_FILE_COUNT, sizes=[(30 + rows, 40) for rows in (0, 1, 0, 2, 0, 3, 0, 4, 0, 5, 0, 6)])
    compare_threads_with_workers("gray")
    assert parent_outputs == []


def test_request_is_split_into_stacks_that_fit(tolerance, parent_outputs, monkeypatch):
    monkeypatch.setattr("cudatool.execution.gpu_codec._MAX_STACK_SAMPLES", 2 * 61 * 83 * 3)
    write_batch_inputs(STACKED_FILE_COUNT)
    compare_threads_with_workers("gray")
    assert parent_outputs == []


def test_jpegs_that_exceed_the_shared_buffer_run_in_the_parent(tolerance, parent_outputs, monkeypatch):
    write_batch_inputs(STACKED_FILE_COUNT)
    monkeypatch.setattr("cudatool.batch.protocol.SHARED_BUFFER_BYTES", Path("in/00.jpg").stat().st_size * 5 // 2)
    compare_threads_with_workers("transpose")
    assert 0 < len(parent_outputs) < STACKED_FILE_COUNT


def test_overflow_fails_only_its_file_in_a_stack(tolerance):
    Path("in").mkdir()
    for index in range(STACKED_FILE_COUNT):
        Image.new("RGB", (40, 30), (250 if index == 10 else 5 * index,) * 3).save(f"in/{index:02}.jpg")
    records = compare_threads_with_workers("add --with 100 --overflow error", status=1)
    assert [index for index, record in enumerate(records) if record["status"] == "failed"] == [10]


@pytest.mark.parametrize("command", ["add --with 100", "multiply --with 1.7", "convolve --with edges.csv"])
def test_each_file_of_a_stack_reports_its_clip_count(tolerance, parent_outputs, command):
    write_batch_inputs(STACKED_FILE_COUNT)
    Path("edges.csv").write_text("-2,5,-2")
    clipped_counts = [record["options"]["clipped"] for record in compare_threads_with_workers(command)]
    assert len(set(clipped_counts)) > STACKED_FILE_COUNT // 2
    assert parent_outputs == []


@pytest.mark.parametrize("size", [(1, 1), (16, 4), (9, 8), (9, 9), (61, 83), (301, 1001)])
def test_gray_images_of_any_width_are_encoded_on_the_device(tolerance, size):
    write_image("in.png", "L", size)
    assert run_cli_json("add in.png 0 gpu.jpg --codec gpu --quality 100")["options"]["codec"] == "gpu"
    assert compute_max_difference("gpu.jpg", "in.png") <= 2


def get_sampling_factors(path):
    with Image.open(path) as image:
        return [component[1:3] for component in image.layer]


@pytest.mark.parametrize(
    ("command", "expected_luma_factors"),
    [
        ("increment", [(1, 1), (2, 1), (2, 2)]),
        ("transpose", [(1, 1), (1, 2), (2, 2)]),
        ("increment --quality 100", [(1, 1)] * 3),
    ],
)
def test_each_file_gets_the_subsampling_of_the_cpu_encoder(tolerance, parent_outputs, command, expected_luma_factors):
    Path("in").mkdir()
    names = [f"{index:02}.jpg" for index in range(STACKED_FILE_COUNT)]
    for index, name in enumerate(names):
        write_image(f"in/{name}", seed=index, subsampling=index % 3)
    assert [record["options"]["codec"] for record in compare_threads_with_workers(command)] == ["gpu"] * len(names)
    assert parent_outputs == []
    run_cli(f"{command} --out-dir cpu in")
    for name, luma_factors in zip(names, expected_luma_factors * 8, strict=True):
        assert get_sampling_factors(f"out2/{name}") == [luma_factors, (1, 1), (1, 1)]
        assert get_sampling_factors(f"cpu/{name}") == [luma_factors, (1, 1), (1, 1)]
        assert compute_max_difference(f"out2/{name}", f"cpu/{name}") <= 3 * tolerance


@pytest.fixture
def rejecting_encoder(tolerance, monkeypatch):
    def reject_image(*arguments):
        raise UnsupportedJpegError("the encoder rejects it")

    monkeypatch.setattr(FakeCodec, "encode", reject_image)
    monkeypatch.setattr(nvjpeg._Session, "encode", reject_image)


@pytest.mark.usefixtures("rejecting_encoder")
def test_rejected_image_is_encoded_on_the_cpu():
    write_image("in.png")
    result = run_cli("blur in.png gpu.jpg --codec gpu --json")
    assert "gpu.jpg is encoded on the CPU: the encoder rejects it" in result.stderr
    assert json.loads(result.stdout)["options"]["codec"] == "cpu"
    run_cli("blur in.png cpu.jpg")
    assert Path("gpu.jpg").read_bytes() == Path("cpu.jpg").read_bytes()


@pytest.mark.usefixtures("rejecting_encoder")
def test_rejected_images_of_a_worker_batch_are_encoded_on_the_cpu():
    write_batch_inputs(8)
    assert [record["options"]["codec"] for record in compare_threads_with_workers("gray")] == ["both"] * 8


def test_jpegs_that_the_decoder_rejects_are_decoded_on_the_cpu(tolerance, monkeypatch):
    def reject_jpeg(*arguments):
        raise UnsupportedJpegError("the decoder rejects it")

    monkeypatch.setattr(FakeCodec, "decode", reject_jpeg)
    monkeypatch.setattr(nvjpeg._Session, "decode", reject_jpeg)
    write_batch_inputs(8)
    assert [record["options"]["codec"] for record in compare_threads_with_workers("gray")] == ["both"] * 8


@pytest.mark.gpu
def test_outputs_smaller_and_larger_than_the_pinned_buffer(working_directory):
    Path("in").mkdir()
    for index in range(8):
        pixels = generate_random_array((2400, 2400), "u1", seed=index) >> 6 * (index % 2)
        Image.fromarray(pixels).save(f"in/{index}.jpg", quality=95)
    compare_threads_with_workers("transpose --device cuda")
    assert [Path(f"out2/{index}.jpg").stat().st_size > 4 << 20 for index in range(8)] == [True, False] * 4
    for index in range(8):
        assert abs(load_array(f"out2/{index}.jpg").astype(float) - load_array(f"in/{index}.jpg").T).mean() < 3


@pytest.mark.parametrize("name", ["cpu", "sim"])
def test_warns_without_a_gpu(working_directory, name):
    write_image()
    assert (
        f"warning: --codec gpu has no effect on {name}"
        in run_cli(f"gray in.jpg a.jpg --codec gpu --device {name}").stderr
    )
    run_cli("gray in.jpg b.jpg")
    assert Path("a.jpg").read_bytes() == Path("b.jpg").read_bytes()
