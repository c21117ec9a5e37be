"""Protects an input file that is also the output."""

from collections.abc import Mapping
from dataclasses import replace

from cudatool.core.arrays import ArraySpec
from cudatool.core.errors import OutputError
from cudatool.io.atomic import is_replaced_by_writing, is_same_file
from cudatool.io.document import NO_LABELS, Document, WriteOptions
from cudatool.io.formats import BYTE_ORDER_FORMATS, CONTAINER_FORMATS, IMAGE_FORMATS, SEPARATORS, has_ome_suffix
from cudatool.io.metadata import Metadata
from cudatool.io.reader import split_input_argument
from cudatool.io.writer import split_target


def prepare_overwrite(
    output: str,
    format: str,
    sources: Mapping[str, Document],
    result: ArraySpec,
    metadata: Metadata,
    options: WriteOptions,
    force: bool,
) -> WriteOptions:
    """Return the options with which to write `output`, so that it preserves what it can of an input that it replaces.

    `sources` maps each input argument to its document. Without `force`, raises `OutputError` if `output` is one of
    the inputs and writing it would lose content.
    """
    if not (replaced_sources := find_replaced_sources(output, format, sources)):
        return options
    path, name = split_target(output, format)
    options = _preserve_storage(path, name, format, replaced_sources[0], options, force)
    is_update = name is not None or options.updates_container
    if force:
        return options
    for source in replaced_sources:
        if source.is_image:
            from cudatool.io.images.preservation import list_lost_content

            image_options = replace(options, is_ome=has_ome_suffix(path))
            lost_content = list_lost_content(source, format, result, metadata, image_options)
        else:
            lost_content = source.storage.lost_on_update if is_update else source.dropped_content
            if source.format in SEPARATORS and options.table_labels is not NO_LABELS:
                from cudatool.io.text.preservation import list_lost_labels

                lost_content += list_lost_labels(source.labels, options.table_labels)
        if lost_content := (*lost_content, *_list_format_changes(source, format)):
            can_use_array_name = source.storage.has_siblings and not is_update and not source.storage.lost_on_update
            hint = f"write {path}:{source.storage.name} to replace only that array, " * can_use_array_name
            raise OutputError(
                f"{output} is also the input, and writing it would lose {' and '.join(lost_content)}; "
                f"{hint}name another OUT, or use --force"
            )
    return options


def find_replaced_sources(output: str, format: str, sources: Mapping[str, Document]) -> list[Document]:
    """Return the inputs whose values writing `output` would replace."""
    path, name = split_target(output, format)
    if not is_replaced_by_writing(path):
        return []
    return [
        source
        for argument, source in sources.items()
        if is_same_file(split_input_argument(argument)[0], path) and name in (None, source.storage.name)
    ]


def _preserve_storage(
    path: str, name: str | None, format: str, source: Document, options: WriteOptions, force: bool
) -> WriteOptions:
    if source.format != format:
        return options
    if format in BYTE_ORDER_FORMATS and options.byte_order is None and source.array.dtype.byteorder == ">":
        options = replace(options, byte_order=">")
    if format not in CONTAINER_FORMATS:
        return options
    storage = source.storage
    if storage.is_bfloat16 and not options.is_dtype_explicit:
        options = replace(options, bfloat16="if_exact" if force else "required")
    options = replace(options, array_name=storage.name, compresses_array=storage.is_compressed)
    # A batch has no OUT that could take :NAME, so it always replaces only the array that it read.
    if name is not None or storage.name is None or (storage.has_siblings and not options.is_batch):
        return options
    from cudatool.io.arrays.container_update import check_update

    try:
        check_update(path, format, storage.name, no_clobber=False)
    except OutputError as error:
        if force:
            return options
        raise OutputError(f"{error}, or use --force") from None
    return replace(options, updates_container=True)


def _list_format_changes(source: Document, format: str) -> tuple[str, ...]:
    format, _, compression = format.partition(".")
    changes = []
    # A table with one column has no delimiter, so it is valid in every text format.
    has_columns = source.array.size > 0 and (source.array.shape[1:2] > (1,) or bool(source.labels.rows))
    is_compatible = source.format in SEPARATORS and format in SEPARATORS and not has_columns
    if source.format != format and not is_compatible and not (source.is_image and format in IMAGE_FORMATS):
        changes.append(f"its format (it is {source.format}, and would become {format})")
    old_compression, new_compression = source.compression or "none", compression or "none"
    if old_compression != new_compression:
        changes.append(f"its compression (it has {old_compression}, and would have {new_compression})")
    return tuple(changes)
