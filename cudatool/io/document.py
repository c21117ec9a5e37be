"""Defines the content of a file that was read, and the options for reading and writing."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, Protocol

from cudatool.core.arrays import Array
from cudatool.core.geometry import Shape
from cudatool.io.formats import IMAGE_FORMATS
from cudatool.io.metadata import Metadata


@dataclass(frozen=True)
class Labels:
    """Holds the column and row labels of a table. An axis without labels has an empty tuple."""

    columns: tuple[str, ...] = ()
    rows: tuple[str, ...] = ()
    corner: str = ""
    """The header cell above the row labels."""
    comment_columns: tuple[str, ...] = ()
    """Column names in a comment, which may also be prose. Only the labels of another operand can confirm them."""
    read_without_index: "Callable[[], Document] | None" = None
    """Reads the `--index-col` columns as values, in case that option is meant only for the other input."""


NO_LABELS = Labels()


@dataclass(frozen=True)
class Storage:
    """Describes how a container stores the array that was read from it."""

    name: str | None = None
    """None for a SciPy sparse matrix, which consists of several arrays."""
    is_compressed: bool = False
    is_bfloat16: bool = False
    has_siblings: bool = False
    """The container also holds other arrays, variables or files."""
    lost_on_update: tuple[str, ...] = ()
    """The part of `Document.dropped_content` that belongs to this array, and is lost even by a write to FILE:NAME."""


@dataclass(frozen=True)
class Document:
    """Holds the array that was read from a file, and the file's other properties."""

    array: Array
    format: str
    metadata: Metadata = Metadata()
    dropped_content: tuple[str, ...] = ()
    """Describes the file's content other than `array`, which overwriting the file would lose."""
    labels: Labels = NO_LABELS
    stores_shape: bool = True
    """False for delimited text, in which a vector may have been written as a row or as a column."""
    storage: Storage = Storage()
    compression: str | None = None
    """The compression of the entire file: `gz`, `bz2` or `xz`."""

    @property
    def is_image(self) -> bool:
        return self.format in IMAGE_FORMATS


class JpegDecoder(Protocol):
    """Decodes a JPEG in place of the built-in decoder, for example on the GPU."""

    def __call__(self, content: bytes, shape: Shape | None, swaps_axes: bool, reversed_axes: tuple[int, ...], /) -> Any:
        """Return the oriented pixels, in host or device memory, or None to use the built-in decoder.

        `shape` is the stored shape, and is None unless the file is complete and is grayscale or YCbCr. To apply the
        EXIF orientation, swap rows and columns if `swaps_axes` is true, and flip `reversed_axes`.
        """


@dataclass(frozen=True)
class ReadOptions:
    """Configures the readers. `build_read_options` fills each field from the command-line option of the same name."""

    frame: int | Literal["all"] | None = None
    max_pixels: int = 2_000_000_000
    delimiter: str | None = None
    decimal: str | None = None
    header: bool | None = None
    encoding: str | None = None
    missing: str | None = None
    """`nan` reads empty and NA cells as NaN."""
    no_comments: bool = False
    index_col: int | None = None
    """The number of leading columns of a table that are row labels. None detects them."""
    image: bool | None = None
    """False reads the stored samples, such as palette indices, instead of the displayed colors."""
    labels: bool = False
    """The labels are copied to the output, so the reader does not warn that it skipped them."""
    allows_rounding: bool = False
    """The values will be converted to floats, so integers of any length may be rounded."""
    use_mmap: bool = False
    """A large array is memory-mapped instead of loaded, so it may be larger than memory."""
    jpeg_decoder: JpegDecoder | None = None


@dataclass(frozen=True)
class WriteOptions:
    """Configures the writers. `build_write_options` fills each field from the command-line option of the same name."""

    quality: int = 95
    is_quality_explicit: bool = False
    """True if the user passed `quality`, False if it is the default."""
    compression: int | None = None
    rescale: bool = False
    strip: bool = False
    no_clobber: bool = False
    table_labels: Labels = NO_LABELS
    """The labels to write in a text output."""
    byte_order: Literal["<", ">"] | None = None
    """Applies to raw binary, .npy and .npz."""
    is_dtype_explicit: bool = False
    is_batch: bool = False
    array_name: str | None = None
    """The name in a container, where the output argument has none. None is the format's default."""
    updates_container: bool = False
    """Write `array_name` into the existing container, as FILE:NAME does."""
    compresses_array: bool = False
    """Applies to a new .npz or .mat."""
    bfloat16: Literal["required", "if_exact"] | None = None
    """Store a tensor as bfloat16 if that changes no value. Otherwise `required` is an error."""
    is_ome: bool = False
    """True if the output path ends in .ome.tif or .ome.tiff. The writer sets it before it calls the image encoder."""
