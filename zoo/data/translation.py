"""From the labels as a data set spells them to a model's classes, with all the evidence agreeing."""

from dataclasses import dataclass, field

import numpy as np

from checkpoints.checkpoint import Array
from checkpoints.errors import some
from zoo.data.class_files import ClassFile
from zoo.data.clues import ClassFolders, Clue, known_images
from zoo.data.labels import LabelError, Vocabulary
from zoo.data.media import DataError
from zoo.data.numberings import Numbers, contradiction, numbers_among
from zoo.data.rows import Rows


@dataclass
class Translation:
    indices: Array
    """Each row's class."""
    numbering: str = "names"
    class_file: ClassFile | None = None
    """The one through which the numbers went."""
    notes: list[str] = field(default_factory=list)


def names_first(rows: Rows) -> list[list[str]]:
    """The columns of labels. Names say more than numbers."""
    return sorted(rows.labels, key=lambda column: bool(numbers_among(column[:1])))


def translate(rows: Rows, vocabulary: Vocabulary, numbering: str) -> Translation:
    """Of several columns of labels, those of names come first: they are clues to how the others count."""
    columns = names_first(rows)
    first = _translate_column(rows, columns[0], vocabulary, numbering, [])
    for column in columns[1:]:
        classes = dict(zip(column, first.indices.tolist(), strict=True))
        clues = [
            Clue(label, index, "the other column", "choose one with --columns") for label, index in classes.items()
        ]
        other = _translate_column(rows, column, vocabulary, numbering, clues)
        differing = np.flatnonzero(other.indices != first.indices)
        if differing.size:
            row = int(differing[0])
            both = f"{columns[0][row]!r} and {column[row]!r}"
            raise rows.error_at(row, f"its label columns disagree, {both}: choose one with --columns")
    return first


def key_to_numbers(rows: Rows, translation: Translation, vocabulary: Vocabulary) -> ClassFile | None:
    """The class file that the labels went through. For names, their column of numbers or a file with them all.

    Failing those, a damaged one that may have had them all.
    """
    damaged = next((class_file for class_file in rows.class_files_beside if class_file.fault), None)
    if translation.numbering != "names":
        return translation.class_file or damaged
    names = vocabulary.classes.names
    for column in names_first(rows)[1:]:
        indices = dict(zip(column, translation.indices.tolist(), strict=True))
        values = numbers_among(indices)
        if len(values) == len(indices) and len(set(indices.values())) == len(names):
            return ClassFile(rows.source, dict(sorted((values[label], names[indices[label]]) for label in indices)))
    used = set(np.unique(translation.indices).tolist())
    for class_file in rows.class_files_beside:
        known = filter(vocabulary.knows, class_file.names.values())
        if used <= {index for name in known for index in vocabulary.candidates(name)}:
            return class_file
    return damaged


def _translate_column(
    rows: Rows, labels: list[str], vocabulary: Vocabulary, numbering: str, clues: list[Clue]
) -> Translation:
    distinct = list(dict.fromkeys(labels))
    values = numbers_among(distinct)
    if len(values) < len(distinct):  # among names, a number that is a class's name is one too
        values = {label: value for label, value in values.items() if not vocabulary.exact(label)}
    folders = None if rows.labelled_by_folders else ClassFolders(rows.files, labels, vocabulary)
    clues = clues + (folders.clues() if folders else [])
    result = Translation(np.empty(0))
    try:
        index_of = {label: vocabulary.index(label) for label in distinct if label not in values}
        result.notes += _notes_on_spelling(index_of, vocabulary, rows)
        if numbering == "auto":
            for clue in clues:
                if index_of.get(clue.label, clue.index) != clue.index:
                    raise contradiction(clue, index_of, vocabulary, "names")
        if values:
            result.notes += _pass_over_damaged_files(rows, list(values), vocabulary, numbering, clues)
            class_file = _class_file(rows, list(values), vocabulary, numbering, result.notes)
            numbers = Numbers(values, vocabulary, class_file)
            if numbering == "auto":
                images = known_images(rows.files, labels, vocabulary.classes)
                read = numbers.read_by(*([clue for clue in kind if clue.label in values] for kind in (clues, images)))
            else:
                read = numbers.read_as(numbering)
            index_of |= read.indices
            result.numbering = read.numbering
            result.class_file = class_file
            result.notes += read.notes
    except LabelError as error:
        raise rows.error_at(labels.index(error.label), str(error)) from None
    if folders and (strays := folders.strays(index_of)):
        result.notes.append(f"{strays:,} files lie in the folder of another class than their label's, which was taken")
    result.indices = np.array([index_of[label] for label in labels], np.int32)
    return result


def _notes_on_spelling(index_of: dict[str, int], vocabulary: Vocabulary, rows: Rows) -> list[str]:
    """People type one name in many ways, but two folders are two classes unless each names the class exactly."""
    loose = [label for label in index_of if not vocabulary.exact(label)]
    if rows.labelled_by_folders and rows.table is None:
        for label in loose:
            if twins := [other for other in index_of if other != label and index_of[other] == index_of[label]]:
                name = vocabulary.name(index_of[label])
                raise LabelError(label, f"it and {twins[0]!r} would both be {name}: merge the two, or rename one")
    if not loose:
        return []
    examples = [f"{label!r} as {vocabulary.name(index_of[label])}" for label in loose]
    return [f"names were matched without their case or punctuation: {some(examples, 2)}"]


def _pass_over_damaged_files(
    rows: Rows, labels: list[str], vocabulary: Vocabulary, numbering: str, clues: list[Clue]
) -> list[str]:
    """Notes on the class files that cannot be read. They are refused if nothing else says what the numbers mean."""
    faults = [class_file.fault for class_file in rows.class_files_beside if class_file.fault]
    has_another = rows.class_file is not None or len(faults) < len(rows.class_files_beside)
    all_have_clues = set(labels) <= {clue.label for clue in clues}
    is_decided = numbering != "auto" or has_another or all_have_clues or all(map(vocabulary.exact, labels))
    if faults and not is_decided:
        raise DataError(
            f"{faults[0]}; it may say what the labels mean, so mend it or name another with --classes. "
            "If the labels are the model's own numbers, pass --numbering zero-based"
        )
    return [f"a class file was not used: {fault}" for fault in faults]


def _class_file(
    rows: Rows, labels: list[str], vocabulary: Vocabulary, numbering: str, notes: list[str]
) -> ClassFile | None:
    """The one that says what the numbers mean: the user's, or else one that lies beside the data."""
    if numbering == "names":
        return None
    class_file = rows.class_file or only_class_file_beside(rows)
    if class_file is None:
        return None
    class_file = class_file.without_heading(vocabulary)
    if rows.class_file is None and _has_other_names(class_file, vocabulary):
        if numbering == "auto" and not all(map(vocabulary.exact, labels)):
            raise DataError(
                f"{class_file.path} names the classes {some(list(class_file.names.values()), 3)}, and the model's are "
                f"{vocabulary.examples()}: if the labels are the model's own numbers, pass --numbering zero-based"
            )
        notes.append(f"{class_file.path} was not used, since its names are not the model's")
        return None
    if numbering != "zero-based":
        _refuse_titles(class_file, vocabulary)
    return class_file


def _has_other_names(class_file: ClassFile, vocabulary: Vocabulary) -> bool:
    """Whether some are unknown to the model, and the rest stand where it has them, so that the file adds nothing."""
    names = list(class_file.names.values())
    known = {place: name for place, name in enumerate(names) if vocabulary.knows(name)}
    goes_on_beyond_the_model = len(known) == len(vocabulary.classes)
    if len(known) == len(names) or goes_on_beyond_the_model:
        return False
    return all(place in vocabulary.candidates(name) for place, name in known.items())


def only_class_file_beside(rows: Rows) -> ClassFile | None:
    """Of those that could be read."""
    readable = [class_file for class_file in rows.class_files_beside if not class_file.fault]
    if not readable:
        return None
    first, *others = readable
    for other in others:
        if list(other.names.values()) != list(first.names.values()):
            raise DataError(f"{first.path} and {other.path} name different classes: choose one with --classes")
    return first


def _refuse_titles(class_file: ClassFile, vocabulary: Vocabulary) -> None:
    """Where only their order numbers the rows, a title above them would shift every class by one."""
    names = list(class_file.names.values())
    known = list(map(vocabulary.knows, names))
    only_the_top_is_unknown = any(known) and not known[0] and known == sorted(known)
    if class_file.may_have_titles and only_the_top_is_unknown and not class_file.starts_with_the_background:
        raise DataError(
            f"{class_file.path} starts with {names[0]!r}, which is no class of the model: if it is a title, remove it; "
            "if it is class 0, pass --numbering zero-based"
        )
