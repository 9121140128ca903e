"""Which list, class folders or shards the options mean."""

from dataclasses import replace
from pathlib import Path

from zoo.data.class_files import ClassFile, read_class_file
from zoo.data.classes_or_samples import lists_classes
from zoo.data.folder_sources import rows_of_folder
from zoo.data.labels import Vocabulary
from zoo.data.layout import usual_class_files
from zoo.data.list_rows import rows_of_list
from zoo.data.locate import MediaFolder
from zoo.data.media import DataError
from zoo.data.options import DataOptions
from zoo.data.packed.beside import lists_loose_files
from zoo.data.packed.finding import find_shards
from zoo.data.packed.reading import rows_of_shards
from zoo.data.rows import Rows
from zoo.data.split_words import split_of


def read_rows(options: DataOptions, vocabulary: Vocabulary, video: bool) -> Rows:
    """`vocabulary` only helps to tell a class file from a list, and a class from a split."""
    data = Path(options.path)
    shards = find_shards(data, video)
    if shards is None and not data.exists():
        raise DataError(f"the data folder or list {data} does not exist")
    if options.labels is not None:
        labels = Path(options.labels)
        if not labels.is_file():
            raise DataError(f"the list of labels {labels} does not exist")
        if not options.class_file and lists_classes(labels, vocabulary, options.encoding):
            options = replace(options, labels=None, class_file=labels)
    class_file = read_class_file(Path(options.class_file), options.encoding) if options.class_file else None

    def read_loose(data: Path, options: DataOptions) -> Rows:
        return _read_loose(data, options, class_file, vocabulary, video)

    if shards is None or lists_loose_files(shards, options, video):
        return read_loose(data, options)
    rows = rows_of_shards(shards, options, vocabulary, video, read_loose)
    return replace(rows, class_file=class_file)


def _read_loose(
    data: Path, options: DataOptions, class_file: ClassFile | None, vocabulary: Vocabulary, video: bool
) -> Rows:
    """`data` is a folder or a list, on disk or inside a tar archive."""
    labels = None if options.labels is None else Path(options.labels)
    if not data.exists():
        raise DataError(f"the data folder or list {data} does not exist")
    if labels and not data.is_dir():
        raise DataError(f"with --labels, --data is the folder of the media, and {data} is a file")
    media = MediaFolder(data if data.is_dir() else data.parent, video)
    if labels:
        rows = rows_of_list(labels, media, options, apart=True)
    elif data.is_dir():
        listed = set(class_file.names.values()) if class_file else set()
        rows = rows_of_folder(media, options, lambda name: name in listed or vocabulary.knows(name))
    elif lists_classes(data, vocabulary, options.encoding):
        raise DataError(f"{data} lists classes, not labelled files: pass it as --classes, beside the data")
    else:
        rows = rows_of_list(data, media, options, apart=False)
    if class_file:
        return replace(rows, class_file=class_file)
    beside = usual_class_files(
        [media.root, *_places_for_a_class_file(rows)], media, options.encoding, but_not=rows.source
    )
    return replace(rows, class_files_beside=rows.class_files_beside + beside)


def _places_for_a_class_file(rows: Rows) -> list[Path]:
    places = [rows.root]
    if rows.table:
        places.append(rows.source.parent)
    if split_of(rows.root.absolute().name):
        places.append(rows.root.absolute().parent)
    return places
