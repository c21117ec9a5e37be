"""Axes, pixel size and compression of ImageJ, OME and tifffile hyperstacks."""

from dataclasses import replace

import numpy as np
import pytest
import tifffile
from PIL import Image
from PIL.ExifTags import GPS, IFD, Base
from support import assert_arrays_equal, generate_random_array, run_cli

from cudatool.io.document import ReadOptions, WriteOptions
from cudatool.io.images.tiff import writer as tiff_writer
from cudatool.io.reader import read_file
from cudatool.io.writer import write_file

pytestmark = [
    pytest.mark.usefixtures("working_directory"),
    pytest.mark.filterwarnings("error::cudatool.core.diagnostics.CudatoolWarning"),
]

HYPERSTACK = generate_random_array((3, 5, 2, 6, 7), "u2")
FRAMES = HYPERSTACK.reshape(-1, 6, 7)
IMAGEJ_FIELDS = {"axes": "TZCYX", "unit": "um", "spacing": 2.5, "finterval": 0.25}
OME_FIELDS = {"PhysicalSizeX": 0.5, "PhysicalSizeY": 0.25, "PhysicalSizeZ": 2.5, "TimeIncrement": 0.25}


def read_stack(path="in.tif"):
    return read_file(path, ReadOptions(frame="all"))


def write_input(data=HYPERSTACK, **arguments):
    tifffile.imwrite("in.tif", data, photometric="minisblack", **arguments)


def write_ome_input(frames, sizes, blocks, annotations=""):
    pixels = f'<Pixels ID="Pixels:0" DimensionOrder="XYCZT" Type="uint16" SizeX="7" SizeY="6" {sizes}>{blocks}</Pixels>'
    reference = '<AnnotationRef ID="Annotation:0"/>' if annotations else ""
    image = f'<Image ID="Image:0">{pixels}{reference}</Image>'
    namespace = "http://www.openmicroscopy.org/Schemas/OME/2016-06"
    xml = f'<?xml version="1.0"?><OME xmlns="{namespace}" UUID="urn:uuid:1">{image}{annotations}</OME>'
    write_input(frames, description=xml, kind="generic")


def get_ome_pixels(file):
    return tifffile.xml2dict(file.ome_metadata)["OME"]["Image"]["Pixels"]


@pytest.mark.parametrize(
    ("flavor", "axes"), [("imagej", "TZC"), ("ome", "TZC"), ("ome", "CTZ"), ("shaped", "ZCT"), ("shaped", "AZC")]
)
@pytest.mark.parametrize("compression", [None, "zlib", "lzw"])
def test_axes_and_compression_round_trip(flavor, axes, compression):
    write_input(kind=flavor, metadata={"axes": f"{axes}YX"}, compression=compression, predictor=bool(compression))
    document = read_stack()
    assert_arrays_equal(document.array, FRAMES)
    assert document.metadata.frame_axes == tuple(zip(axes, (3, 5, 2), strict=True))
    with tifffile.TiffFile("in.tif") as file:
        codec = file.pages.first.compression, file.pages.first.predictor
    run_cli("convert in.tif in.tif --frame all")
    with tifffile.TiffFile("in.tif") as file:
        assert (file.series[0].kind, file.series[0].axes) == (flavor, f"{axes}YX")
        assert (file.pages.first.compression, file.pages.first.predictor) == codec
        assert_arrays_equal(file.asarray(), HYPERSTACK)


@pytest.mark.parametrize("arguments", [{}, {"description": "ImageJ=1.54f\nimages=30\n", "kind": "generic"}], ids=str)
def test_stack_without_axis_metadata_has_no_axes(arguments):
    write_input(FRAMES, **arguments)
    assert read_stack().metadata.frame_axes == ()


@pytest.mark.parametrize("flavor", ["imagej", "ome"])
def test_axes_of_length_one_are_omitted(flavor):
    write_input(HYPERSTACK[:1, :1], kind=flavor, metadata={"axes": "TZCYX"})
    assert read_stack().metadata.frame_axes == (("C", 2),)


def test_transpose_swaps_imagej_pixel_size():
    fields = IMAGEJ_FIELDS | {"Labels": [str(index) for index in range(30)], "Info": "µ", "xorigin": 4, "mode": "color"}
    write_input(
        kind="imagej", resolution=(2, 4), metadata=fields | {"LUTs": list(generate_random_array((2, 3, 256), "u1"))}
    )
    run_cli("transpose in.tif in.tif --frame all")
    with tifffile.TiffFile("in.tif") as file:
        assert_arrays_equal(file.asarray(), HYPERSTACK.swapaxes(3, 4))
        assert file.pages.first.resolution == (4, 2)
        written = file.imagej_metadata
    assert all(written[key] == fields[key] for key in ("unit", "spacing", "finterval", "Labels", "Info", "mode"))
    assert (written["yorigin"], "xorigin" in written) == (4, False)
    assert_arrays_equal(np.stack(written["LUTs"]), generate_random_array((2, 3, 256), "u1"))


def test_transpose_swaps_ome_pixel_size_and_preserves_channel_names():
    write_input(kind="ome", metadata={"axes": "TZCYX", "Channel": {"Name": ["DAPI", "GFP"]}, **OME_FIELDS})
    run_cli("transpose in.tif in.tif --frame all")
    with tifffile.TiffFile("in.tif") as file:
        assert_arrays_equal(file.asarray(), HYPERSTACK.swapaxes(3, 4))
        pixels = get_ome_pixels(file)
    assert [pixels[key] for key in OME_FIELDS] == [0.25, 0.5, 2.5, 0.25]
    assert [channel["Name"] for channel in pixels["Channel"]] == ["DAPI", "GFP"]


@pytest.mark.parametrize(("dtype", "flavor"), [("f4", "imagej"), ("i2", "imagej"), ("i4", "ome"), ("i8", "shaped")])
def test_flavor_follows_the_result_type(dtype, flavor):
    write_input(kind="imagej", resolution=(2, 4), metadata=IMAGEJ_FIELDS)
    write_file("out.tif", "tiff", FRAMES.astype(dtype), read_stack().metadata, WriteOptions())
    with tifffile.TiffFile("out.tif") as file:
        assert (file.series[0].kind, file.series[0].axes) == (flavor, "TZCYX")
        assert_arrays_equal(file.asarray(), HYPERSTACK.astype(dtype))
    sizes = dict(read_stack("out.tif").metadata.tiff.physical_sizes)
    assert ({key: float(sizes[key]) for key in OME_FIELDS}, sizes["PhysicalSizeXUnit"]) == (OME_FIELDS, "µm")


def test_axes_that_do_not_match_the_frame_count_are_ignored():
    write_input(kind="imagej", metadata=IMAGEJ_FIELDS)
    write_file("out.tif", "tiff", FRAMES[:4], read_stack().metadata, WriteOptions())
    assert_arrays_equal(tifffile.imread("out.tif"), FRAMES[:4])


def test_single_frame_preserves_pixel_size():
    write_input(kind="ome", metadata={"axes": "TZCYX", **OME_FIELDS})
    run_cli("convert in.tif out.tif --frame 3")
    with tifffile.TiffFile("out.tif") as file:
        assert_arrays_equal(file.asarray(), FRAMES[3])
        assert get_ome_pixels(file)["PhysicalSizeY"] == 0.25


def test_large_resolution_tag_is_preserved():
    write_input(FRAMES[0], resolution=(100_000, 200_000), resolutionunit="centimeter")
    run_cli("transpose in.tif in.tif")
    with tifffile.TiffFile("in.tif") as file:
        assert (file.pages.first.resolution, file.pages.first.resolutionunit) == ((200_000, 100_000), 3)


@pytest.mark.parametrize(
    ("planes", "expected_axes", "expected_order"),
    [
        ([(z, c) for c in range(2) for z in range(3)], (("C", 2), ("Z", 3)), [0, 1, 2, 3, 4, 5]),
        ([(z, c) for z in (2, 0, 1) for c in range(2)], (("Z", 3), ("C", 2)), [2, 3, 4, 5, 0, 1]),
    ],
)
def test_tiff_data_overrides_dimension_order(planes, expected_axes, expected_order):
    blocks = "".join(f'<TiffData IFD="{index}" FirstZ="{z}" FirstC="{c}"/>' for index, (z, c) in enumerate(planes))
    write_ome_input(FRAMES[:6], 'SizeT="1" SizeZ="3" SizeC="2"', blocks)
    document, expected = read_stack(), tifffile.imread("in.tif")
    assert document.metadata.frame_axes == expected_axes
    assert_arrays_equal(document.array, FRAMES[expected_order])
    run_cli("convert in.tif out.tif --frame all")
    with tifffile.TiffFile("out.tif") as file:
        assert_arrays_equal(np.moveaxis(file.asarray(), file.series[0].axes.index("Z"), 0).copy(), expected)


def test_file_of_multi_file_dataset_has_only_its_planes():
    blocks = "".join(f'<TiffData FirstT="{t}" PlaneCount="6"><UUID>urn:uuid:{t}</UUID></TiffData>' for t in range(2))
    write_ome_input(FRAMES[:6], 'SizeT="2" SizeZ="3" SizeC="2"', blocks)
    with pytest.warns(UserWarning, match="OME metadata"):
        assert read_stack().metadata.frame_axes == (("Z", 3), ("C", 2))
    assert "--force" in run_cli("convert in.tif in.tif --frame all", status=1).stderr


def test_modulo_annotation_adds_an_axis():
    modulo = '<Value><Modulo><ModuloAlongZ Type="angle" Start="0" Step="90" End="90"/></Modulo></Value>'
    annotations = (
        f'<StructuredAnnotations><XMLAnnotation ID="Annotation:0">{modulo}</XMLAnnotation></StructuredAnnotations>'
    )
    write_ome_input(FRAMES[:6], 'SizeT="1" SizeZ="6" SizeC="1"', "<TiffData/>", annotations)
    assert read_stack().metadata.frame_axes == (("Z", 3), ("A", 2))


@pytest.mark.parametrize("flavor", ["ome", "shaped"])
@pytest.mark.parametrize(
    ("second_axes", "expected"), [("ZCYX", (("R", 2), ("Z", 5), ("C", 2))), ("TZYX", (("R", 20),))]
)
def test_multiple_series_form_an_axis(flavor, second_axes, expected):
    with tifffile.TiffWriter("in.tif", kind=flavor) as file:
        file.write(HYPERSTACK[0], photometric="minisblack", metadata={"axes": "ZCYX"})
        file.write(HYPERSTACK[1], photometric="minisblack", metadata={"axes": second_axes})
    run_cli("convert in.tif out.tif --frame all")
    for path in ("in.tif", "out.tif"):
        assert read_stack(path).metadata.frame_axes == expected
        assert_arrays_equal(read_stack(path).array, FRAMES[:20])
    needs_force = flavor == "shaped"
    assert ("--force" in run_cli("convert in.tif in.tif --frame all", status=int(needs_force)).stderr) == needs_force


@pytest.mark.parametrize("flavor", ["imagej", "ome", "shaped"])
def test_rgb_hyperstack_round_trips(flavor):
    data = generate_random_array((2, 5, 6, 7, 3), "u1")
    tifffile.imwrite("in.tif", data, kind=flavor, photometric="rgb", metadata={"axes": "TZYXS"})
    run_cli("convert in.tif in.tif --frame all")
    run_cli("gray in.tif gray.tif --frame all")
    assert_arrays_equal(tifffile.imread("in.tif"), data)
    with tifffile.TiffFile("gray.tif") as file:
        assert (file.series[0].kind, file.series[0].axes, file.series[0].shape) == (flavor, "TZYX", data.shape[:4])


@pytest.mark.parametrize("dtype", ["u1", "f4"])
@pytest.mark.parametrize("frame_count", [1, 30])
def test_bigtiff_is_written_when_needed(monkeypatch, dtype, frame_count):
    write_input(kind="imagej", metadata=IMAGEJ_FIELDS)
    exif = Image.Exif()
    exif.update({IFD.Exif: {Base.ISOSpeedRatings: 200}, IFD.GPSInfo: {GPS.GPSLatitudeRef: "N"}})
    frames, metadata = FRAMES[:frame_count].astype(dtype), replace(read_stack().metadata, exif=exif.tobytes())
    for max_bytes, is_bigtiff in ((2**20, False), (40, True)):
        monkeypatch.setattr(tiff_writer, "MAX_CLASSIC_BYTES", max_bytes)
        write_file("out.tif", "tiff", frames, metadata, WriteOptions())
        with tifffile.TiffFile("out.tif") as file:
            assert (file.is_bigtiff, file.is_imagej) == (is_bigtiff, True)
            assert file.pages.first.tags["ExifTag"].value == {"ISOSpeedRatings": 200}
            assert file.pages.first.tags["GPSTag"].value == {"GPSLatitudeRef": "N"}
        assert_arrays_equal(read_stack("out.tif").array, frames)


@pytest.mark.parametrize(("dtype", "command"), [("u2", "blur"), ("u1", "convert --dtype float32")])
def test_display_settings_are_preserved_for_a_result_of_another_type(dtype, command):
    colormap = generate_random_array((3, 256), "u1").astype("u2") * 256
    tifffile.imwrite(
        "in.tif",
        generate_random_array((6, 7), dtype),
        kind="imagej",
        colormap=colormap,
        metadata={"min": 3, "max": 200},
    )
    run_cli(f"{command} in.tif in.tif")
    with tifffile.TiffFile("in.tif") as file:
        assert (file.pages.first.dtype, file.imagej_metadata["min"], file.imagej_metadata["max"]) == ("f4", 3, 200)
        assert_arrays_equal(file.pages.first.colormap, colormap)


def test_channel_ranges_and_lookup_tables_are_preserved_for_a_result_of_another_type():
    fields = {"Ranges": (0.0, 10.0, 5.0, 20.0), "LUTs": list(generate_random_array((2, 3, 256), "u1"))}
    write_input(kind="imagej", metadata=IMAGEJ_FIELDS | fields)
    run_cli("blur in.tif in.tif --frame all")
    with tifffile.TiffFile("in.tif") as file:
        assert (file.pages.first.dtype, file.imagej_metadata["Ranges"]) == ("f4", fields["Ranges"])
        assert_arrays_equal(np.stack(file.imagej_metadata["LUTs"]), np.stack(fields["LUTs"]))


def test_rescale_to_another_type_drops_the_display_range():
    write_input(FRAMES[0].astype("f4"), kind="imagej", metadata={"min": 0, "max": 2000, "unit": "um"})
    run_cli("convert in.tif out.tif --rescale")
    with tifffile.TiffFile("out.tif") as file:
        assert "max" not in file.imagej_metadata


def test_overwrite_error_for_a_wider_type_suggests_saturation():
    write_input(kind="imagej", metadata=IMAGEJ_FIELDS)
    assert "--overflow saturate keeps uint16" in run_cli("increment in.tif in.tif --frame all", status=1).stderr
    run_cli("increment in.tif in.tif --frame all --overflow saturate")
    with tifffile.TiffFile("in.tif") as file:
        assert (file.pages.first.dtype, file.imagej_metadata["spacing"]) == ("u2", 2.5)


@pytest.mark.parametrize("output", ["out.ome.tif", "out.OME.TIFF"])
def test_ome_suffix_selects_ome(output):
    write_input(kind="imagej", resolution=(2, 4), metadata=IMAGEJ_FIELDS)
    run_cli(f"convert in.tif {output} --frame all")
    with tifffile.TiffFile(output) as file:
        assert (file.series[0].kind, file.series[0].axes, file.is_imagej) == ("ome", "TZCYX", False)
        assert {key: get_ome_pixels(file)[key] for key in OME_FIELDS} == OME_FIELDS
        assert_arrays_equal(file.asarray(), HYPERSTACK)


@pytest.mark.parametrize("shape", [(6, 7), (6, 7, 3), (2, 6, 7)], ids=str)
def test_ome_suffix_selects_ome_for_an_array(shape):
    np.save("in.npy", pixels := generate_random_array(shape, "u2"))
    run_cli("convert in.npy out.ome.tif")
    with tifffile.TiffFile("out.ome.tif") as file:
        assert file.series[0].kind == "ome"
        assert_arrays_equal(file.asarray(), pixels)


def test_ome_suffix_writes_unsupported_axes_as_series():
    write_input(kind="shaped", metadata={"axes": "AZCYX"})
    assert "input's axes" in run_cli("convert in.tif out.ome.tif --frame all").stderr
    document = read_stack("out.ome.tif")
    assert (document.metadata.tiff.flavor, document.metadata.frame_axes) == ("ome", (("R", 30),))
    assert_arrays_equal(document.array, FRAMES)


def test_ome_suffix_rejects_unsupported_type():
    np.save("in.npy", generate_random_array((6, 7), "i8"))
    assert "does not support int64" in run_cli("convert in.npy out.ome.tif", status=1).stderr
