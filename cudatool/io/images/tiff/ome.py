"""Reads and writes the OME-XML description of a TIFF."""

import itertools
import math
from collections.abc import Sequence
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from cudatool.core.arrays import DType
from cudatool.io.metadata import FrameAxes, TiffMetadata, get_transposed_key

_NAMESPACE = "http://www.openmicroscopy.org/Schemas/OME/2016-06"
PIXEL_TYPES = {"float32": "float", "float64": "double"} | {
    name: name for name in ("int8", "int16", "int32", "uint8", "uint16", "uint32")
}
_MODULO_LETTERS = {"angle": "A", "phase": "P", "tile": "R", "lifetime": "H", "lambda": "E"}
_SIZE_NAMES = ("PhysicalSizeX", "PhysicalSizeY", "PhysicalSizeZ", "TimeIncrement")
SIZE_ATTRIBUTES = tuple(name + suffix for name in _SIZE_NAMES for suffix in ("", "Unit"))


def read_layout(
    xml: str, page_indices: Sequence[int | None], samples: int, frame_index: int
) -> tuple[TiffMetadata, FrameAxes, list[int]]:
    """Return the metadata in `xml`, the frame axes, and the file's frame indices in the order of those axes.

    `page_indices` has the IFD index of each frame, and `frame_index` selects the pixel size. `ome_xml` describes the
    frames in the returned order, and is None unless the file holds exactly the planes that `xml` lists.
    """
    root = ElementTree.fromstring(xml)
    frame_by_page = {page_index: index for index, page_index in enumerate(page_indices)}
    images = [(image, pixels) for image in root.findall("{*}Image") for pixels in image.findall("{*}Pixels")]
    series_axes, frame_order, is_complete = [], list[int](), True
    physical_sizes: tuple[tuple[str, str], ...] = ()
    for image, pixels in images:
        sizes = {letter: int(pixels.get(f"Size{letter}", 1)) for letter in "TZC"}
        channel = pixels.find("{*}Channel")
        sizes["C"] = max(sizes["C"] // int(samples if channel is None else channel.get("SamplesPerPixel", samples)), 1)
        planes = _map_planes(root, pixels, sizes, frame_by_page, len(frame_order))
        is_complete &= len(planes) == math.prod(sizes.values())
        if not planes:
            continue
        order, frames = _sort_planes(planes, pixels.get("DimensionOrder", "XYCZT")[:1:-1])
        lengths = {letter: len({plane["TZC".index(letter)] for plane in planes}) for letter in order}
        is_grid = math.prod(lengths.values()) == len(planes)
        series_axes.append(_split_modulo_axes(root, image, lengths) if is_grid else None)
        if frame_index in frames:
            physical_sizes = tuple((name, pixels.attrib[name]) for name in SIZE_ATTRIBUTES if name in pixels.attrib)
        _set_plane_range(pixels, order, len(frame_order), len(frames))
        frame_order += frames
    file_order = list(range(len(page_indices)))
    # R enumerates series. It also marks frames that form no regular grid, so that they are not taken for a volume.
    axes: FrameAxes = (("R", len(file_order)),)
    if sorted(frame_order) != file_order:
        frame_order, is_complete = file_order, False
    elif len(set(series_axes)) == 1 and series_axes[0] is not None:
        axes = (("R", len(series_axes)), *series_axes[0])
    root.attrib.pop("UUID", None)
    axes = tuple((letter, length) for letter, length in axes if length > 1)
    ome_xml = _serialize_xml(root) if is_complete else None
    return TiffMetadata("ome", physical_sizes=physical_sizes, ome_xml=ome_xml), axes, frame_order


def _map_planes(
    root: Element, pixels: Element, sizes: dict[str, int], frame_by_page: dict[int | None, int], default_page: int
) -> dict[tuple[int, ...], int]:
    """Map the (T, Z, C) index of each plane that is in this file to its frame index."""
    order, planes = pixels.get("DimensionOrder", "XYCZT")[:1:-1], {}
    strides = {letter: math.prod(sizes[faster] for faster in order[order.index(letter) + 1 :]) for letter in "TZC"}
    plane_count = math.prod(sizes.values())
    blocks = pixels.findall("{*}TiffData") or [Element("TiffData", IFD=str(default_page), PlaneCount=str(plane_count))]
    for block in blocks:
        uuid = block.findtext("{*}UUID")
        if uuid and uuid.strip() != root.get("UUID", uuid.strip()):
            continue
        first_plane = sum(int(block.get(f"First{letter}", 0)) * strides[letter] for letter in "TZC")
        count = int(block.get("PlaneCount", block.get("NumPlanes", 1 if "IFD" in block.attrib else plane_count)))
        for step in range(min(count, plane_count - first_plane, len(frame_by_page))):
            if (frame := frame_by_page.get(int(block.get("IFD", 0)) + step)) is not None:
                planes[tuple((first_plane + step) // strides[letter] % sizes[letter] for letter in "TZC")] = frame
    return planes


def _sort_planes(planes: dict[tuple[int, ...], int], declared_order: str) -> tuple[str, list[int]]:
    """Return an axis order and the frames in it: the order of the file if it has one, or else the declared order."""

    def list_frames(order: Sequence[str]) -> list[int]:
        axes = ["TZC".index(letter) for letter in order]
        return [planes[plane] for plane in sorted(planes, key=lambda plane: [plane[axis] for axis in axes])]

    file_order = sorted(planes.values())
    orders = (order for order in itertools.permutations(declared_order) if list_frames(order) == file_order)
    order = "".join(next(orders, declared_order))
    return order, list_frames(order)


def _split_modulo_axes(root: Element, image: Element, lengths: dict[str, int]) -> FrameAxes:
    """A Modulo annotation interleaves a further axis, such as angle or lifetime, into T, Z or C."""
    references = {reference.get("ID") for reference in image.iterfind(".//{*}AnnotationRef")}
    annotations = [element for element in root.iterfind(".//{*}XMLAnnotation") if element.get("ID") in references]
    axes = []
    for letter, length in lengths.items():
        modulos = [element for parent in annotations for element in parent.iterfind(f".//{{*}}ModuloAlong{letter}")]
        inner_letter, inner_length = "R", 1
        for modulo in modulos[:1]:
            span = float(modulo.get("End", 0)) - float(modulo.get("Start", 0))
            inner_length = len(modulo.findall("{*}Label")) or round(span / float(modulo.get("Step", 1))) + 1
            inner_letter = _MODULO_LETTERS.get(modulo.get("Type", ""), "R")
        is_divisible = length % inner_length == 0
        axes += [(letter, length // inner_length), (inner_letter, inner_length)] if is_divisible else [("R", length)]
    return tuple(axes)


def _set_plane_range(pixels: Element, order: str, first_page: int, plane_count: int) -> None:
    pixels.set("DimensionOrder", "XY" + order[::-1])
    pixels[:] = [child for child in pixels if child.tag.rpartition("}")[2] not in ("TiffData", "MetadataOnly")]
    block = Element(pixels.tag.removesuffix("Pixels") + "TiffData", IFD=str(first_page), PlaneCount=str(plane_count))
    pixels.insert(len(pixels.findall("{*}Channel")), block)


def _serialize_xml(root: Element) -> str:
    """Readers expect the OME namespace to be the default one."""
    namespace = root.tag[1:].partition("}")[0] if root.tag.startswith("{") else _NAMESPACE
    for element in root.iter():
        element.tag = element.tag.removeprefix(f"{{{namespace}}}")
    root.set("xmlns", namespace)
    return '<?xml version="1.0" encoding="UTF-8"?>' + ElementTree.tostring(root, encoding="unicode")


def supports_axes(axes: FrameAxes) -> bool:
    """Return whether `axes` are T, Z and C in any order, optionally after R, which enumerates series."""
    letters = "".join(letter for letter, _ in axes).removeprefix("R")
    return set(letters) <= set("TZC") and len(set(letters)) == len(letters)


def is_xml_reusable(tiff: TiffMetadata, shape: tuple[int, ...]) -> bool:
    """Return whether `tiff.ome_xml` can describe frames x rows x columns x samples of this `shape`."""
    if tiff.ome_xml is None or (tiff.source_shape[0], tiff.source_shape[3]) != (shape[0], shape[3]):
        return False
    return "<ROI " not in tiff.ome_xml or (tiff.source_shape == shape and not tiff.is_transposed)


def format_description(tiff: TiffMetadata, axes: FrameAxes, shape: tuple[int, ...], dtype: DType) -> str:
    """Return the OME-XML for `shape`, which is frames x rows x columns x samples."""
    root = ElementTree.fromstring(tiff.ome_xml) if tiff.ome_xml else _create_root(tiff, axes, shape)
    for pixels in root.iterfind("{*}Image/{*}Pixels"):
        if tiff.ome_xml and tiff.is_transposed:
            pixels.attrib = {get_transposed_key(name): value for name, value in pixels.attrib.items()}
        if pixels.get("Type") != PIXEL_TYPES[dtype.name]:
            pixels.attrib.pop("SignificantBits", None)
        pixels.attrib |= {"Type": PIXEL_TYPES[dtype.name], "SizeX": str(shape[2]), "SizeY": str(shape[1])}
        pixels.attrib |= {"BigEndian": "false", "Interleaved": str(shape[3] > 1).lower()}
    return _serialize_xml(root)


def _create_root(tiff: TiffMetadata, axes: FrameAxes, shape: tuple[int, ...]) -> Element:
    lengths, samples = dict(axes or (("Z", shape[0]),)), shape[3]
    series_count = lengths.pop("R", 1)
    order = "".join([*(letter for letter in "TZC" if letter not in lengths), *lengths])
    sizes = {f"Size{letter}": str(lengths.get(letter, 1) * (samples if letter == "C" else 1)) for letter in "CZT"}
    root, plane_count = Element("OME"), shape[0] // series_count
    for series in range(series_count):
        image = SubElement(root, "Image", ID=f"Image:{series}")
        pixels = SubElement(image, "Pixels", {"ID": f"Pixels:{series}", **sizes, **dict(tiff.physical_sizes)})
        for channel in range(lengths.get("C", 1)):
            SubElement(pixels, "Channel", ID=f"Channel:{series}:{channel}", SamplesPerPixel=str(samples))
        _set_plane_range(pixels, order, series * plane_count, plane_count)
    return root
