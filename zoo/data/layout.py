"""What a data set's folder holds under usual names: its lists, its class folders, and a class file."""

import re
from pathlib import Path

from zoo.data.class_files import ClassFile
from zoo.data.classes_or_samples import class_file_beside, is_class_file
from zoo.data.locate import MediaFolder
from zoo.data.options import Purpose
from zoo.data.split_words import Split, is_split, split_of
from zoo.data.walking import is_hidden, sample_suffixes, suffix, walk_media

_LISTS: dict[Split, tuple[str, ...]] = {
    "training": (
        *("train_list.txt", "train.list", "train.txt", "train.csv", "train_map.txt"),
        *("train.json", "trainlist01.txt"),
    ),
    "validation": (
        *("val_list.txt", "val.list", "val.txt", "val.csv", "val_map.txt"),
        *("valid.txt", "valid.csv", "validation.txt", "validation.csv", "validation.json", "testlist01.txt"),
    ),
    "test": ("test_list.txt", "test.list", "test.txt", "test.csv"),
}
_LIST_ENDINGS = (".txt", "_list.txt", ".list", ".csv", ".tsv", "_map.txt", ".json", "list01.txt")
_LIST_SUFFIXES = (".txt", ".list", ".csv", ".tsv", ".json", ".jsonl")
_ABOUT_SPLITS = re.compile("split|partition|fold|metadata", re.IGNORECASE)
LISTS_OF_ALL = ("labels.csv", "labels.txt")
CLASS_FILES = (
    *("label.txt", "labels.txt", "label_list.txt", "labels.csv", "labels.json"),
    *("classes.txt", "classes.csv", "classes.json", "classnames.txt", "class_names.txt", "class_names.json"),
    *("label_map.txt", "label_map.json", "class_to_idx.json", "class_indices.json", "classind.txt"),
)


def subfolders(root: Path) -> list[str]:
    return sorted(path.name for path in root.iterdir() if path.is_dir() and not is_hidden(path.name))


def wrapped_folder(root: Path, video: bool) -> Path | None:
    """The one folder in `root`, if it holds the class folders, as after an archive was unpacked."""
    entries = [path for path in root.iterdir() if not is_hidden(path.name)]
    folders = [path for path in entries if path.is_dir()]
    has_samples = any(suffix(path.name) in sample_suffixes(video) for path in entries)
    if len(folders) == 1 and not has_samples and not folders[0].is_symlink() and holds_class_folders(folders[0], video):
        return folders[0]
    return None


def holds_class_folders(folder: Path, video: bool) -> bool:
    """Several folders of samples, and no sample beside them."""
    parents = set()
    for sample in walk_media(folder, video):
        if "/" not in sample:
            return False
        parents.add(sample.rpartition("/")[0])
        if len(parents) > 1:
            return True
    return False


def usual_lists(media: MediaFolder, purpose: Purpose, encoding: str | None) -> list[Path]:
    """The folder's lists for the purpose. Failing those, its lists of all the samples."""
    lists = usual_lists_for(purpose, media.root)
    if not lists and purpose == "validation" and usual_lists_for("training", media.root):
        lists = usual_lists_for("test", media.root)
    return lists or lists_of_all(media, encoding)


def usual_lists_for(split: Split, root: Path) -> list[Path]:
    return files_called(root, _LISTS[split])


def lists_of_all(media: MediaFolder, encoding: str | None) -> list[Path]:
    return [path for path in files_called(media.root, LISTS_OF_ALL) if not is_class_file(path, media, encoding)]


def lists_of_splits(root: Path, names: list[str]) -> list[Path]:
    """The lists that are called after the splits, if each has one. For "val", valid.txt will do."""
    found = []
    for name in names:
        lists = files_called(root, tuple(name.lower() + ending for ending in _LIST_ENDINGS))
        if not lists and is_split(name):
            usual = usual_lists_for(split_of(name) or "test", root)
            lists = [path for path in usual if path.name.lower().startswith(name.lower())]
        found.append(lists)
    return [path for lists in found for path in lists] if all(found) else []


def lists_about_splits(root: Path) -> list[Path]:
    """All text files whose names suggest that they divide the data."""
    files = [path for path in root.iterdir() if suffix(path.name) in _LIST_SUFFIXES and not is_hidden(path.name)]
    return sorted(path for path in files if split_of(path.stem) or _ABOUT_SPLITS.search(path.stem))


def usual_class_files(folders: list[Path], media: MediaFolder, encoding: str | None, but_not: Path) -> list[ClassFile]:
    paths = {path.resolve(): path for folder in folders for path in files_called(folder, CLASS_FILES)}
    paths.pop(but_not.resolve(), None)
    found = (class_file_beside(path, media, encoding) for path in paths.values())
    links = dict.fromkeys(link for folder in folders for link in _broken_links_called(folder, CLASS_FILES))
    return [*filter(None, found), *(ClassFile(link, {}, fault=f"{link} is a broken link") for link in links)]


def _broken_links_called(folder: Path, names: tuple[str, ...]) -> list[Path]:
    called_so = [path for path in folder.iterdir() if path.name.lower() in names]
    return sorted(path for path in called_so if not path.exists())


def files_called(folder: Path, names: tuple[str, ...]) -> list[Path]:
    return sorted(path for path in folder.iterdir() if path.name.lower() in names and path.is_file())
