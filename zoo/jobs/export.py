"""`zoo export`: a card as a model in a Triton repository."""

import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from checkpoints.card import Card, load_card
from checkpoints.errors import ZooError
from checkpoints.progress import Progress, silent
from checkpoints.weights import Weights
from serving.devices import Device, find_device
from serving.programs import find_program
from serving.repository import CONFIG, read_config, write_config
from zoo.data.options import DataOptions
from zoo.data.unlabelled import read_with_or_without_labels
from zoo.deployment.availability import check_name, check_precision, precisions_on
from zoo.deployment.calibration import Calibration, calibration_on_inputs, choose_calibration, write_calibrated
from zoo.deployment.classify import classify_name
from zoo.deployment.ensemble import ensemble_name
from zoo.deployment.installing import check_installable, install
from zoo.deployment.interface import check_same_interface
from zoo.deployment.precision_settings import Config, device_in, fits, precision_in, turns_onednn_off, with_precision
from zoo.deployment.rehearsal import fault_of_bfloat16, load_fault
from zoo.deployment.repository import Exported, export_weights, model_config, placed
from zoo.models.sources import source_of
from zoo.runtime.inputs import with_inputs


@dataclass(frozen=True)
class Export:
    repository: Path
    model: str
    """The name of the Triton model that takes prepared samples."""
    version: int
    ensemble: str | None
    """The name of the one that takes encoded files. Only a classifier has it."""
    classify: str | None = None
    """The name of the one that takes files, raw or base64, and gives labels. Likewise."""
    notes: list[str] = field(default_factory=list)
    """Why either of these two could not be added, and what there is to say of the precision."""
    precision: str = "float32"
    """That in which it is served."""


def export(
    card: str | Path | Card,
    repository: str | Path,
    *,
    weights: str | Path | None = None,
    device: str | None = None,
    ensemble: bool = True,
    precision: str | None = None,
    calibration: str | Path | None = None,
    data: str | Path | None = None,
    labels: str | Path | None = None,
    classes: str | Path | None = None,
    numbering: str = "auto",
    encoding: str | None = None,
    columns: str | None = None,
    split: str | None = None,
    inputs: str | Path | None = None,
    progress: Progress = silent,
) -> Export:
    """Write a card's model into a Triton model repository.

    A model that is there already gets a new version, and keeps its configuration, but for a precision that the
    new version cannot have. Of the models that take files, only those that are missing are written.

    Args:
        card: A built-in card's name, the path of a card, or a Card.
        repository: The repository's folder, new or not.
        weights: A checkpoint to use in place of the card's own.
        device: Where Triton is to run the model. By default a GPU if there is one; a model that is there already
            moves only if this is given.
        ensemble: Also write the models that take encoded files.
        precision: "float32"; on a CPU "bfloat16" or "int8"; elsewhere "float16", and on NVIDIA's GPUs
            "tensorrt-fp16". The program is `tune`'s. By default float32, or that of a model that is there already.
        calibration: Files to calibrate "int8" on, in a folder that needs no labels.
        data: Read only without `calibration`: the data of which `tune` and `validate` would hold out a part for it.
        labels: The list, where it lies apart from the folder `data`.
        classes: A file that says which class each number stands for.
        numbering: How labels count: "auto", "zero-based", "one-based", "devkit" or "names".
        encoding: That of the list and the class file. By default it is detected.
        columns: The list's columns of files and of labels, by heading or by number from 1, as in "photo,species".
        split: The splits of the data to read, as in "test" or "val1,val2", or "all". By default that to validate on.
        inputs: For "int8" of an export that is no classifier: a .npz or .npy file, whose rows calibrate it.
        progress: Hears of the download and of the calibration.

    Returns:
        The names of the models, and the number of the new version.

    Raises:
        ZooError: The card, the weights, the device, the precision or the data cannot be used, or the repository
            has a model of this name with another recipe or other classes.
    """
    if precision is not None:
        check_name(precision)
    (card,) = with_inputs([load_card(card)], inputs)
    repository = Path(repository)
    source = source_of(card)
    target = find_device(device)
    if not data and (labels or classes or encoding or columns or split or numbering != "auto"):
        raise ZooError("--labels, --classes, --numbering, --encoding, --columns and --split say how to read --data")
    options = DataOptions(data, labels, classes, numbering, encoding, columns, split=split) if data else None
    samples = _choose_calibration(card, precision, options, calibration, inputs)
    exporter = _Exporter(
        card=card,
        weights=source.load_weights(weights, progress=progress),
        repository=repository,
        device=target,
        moves=device is not None,
        ensemble=ensemble,
        progress=progress,
    )
    exported = exporter.as_configured() if precision is None else exporter.in_precision(precision, samples)

    def if_added(name: str) -> str | None:
        return name if ensemble and card.is_classifier and name not in exported.left_out else None

    return Export(
        repository,
        card.name,
        exported.version,
        ensemble=if_added(ensemble_name(card)),
        classify=if_added(classify_name(card)),
        notes=[*exporter.notes, *(f"{name} was not added: {reason}" for name, reason in exported.left_out.items())],
        precision=exporter.served_precision(),
    )


def _choose_calibration(
    card: Card, precision: str | None, data: DataOptions | None, path: str | Path | None, inputs: str | Path | None
) -> Calibration | None:
    """None for a model that is no classifier, whose inputs need its weights."""
    if precision != "int8":
        if data or path is not None or inputs is not None:
            raise ZooError("--data, --calibration and --inputs are for --precision int8")
        return None
    if not card.is_classifier:
        if data or path is not None:
            raise ZooError(f"{card.name} is no classifier and has no recipe for files: calibrate it with --inputs")
        return None
    return choose_calibration(card, read_with_or_without_labels(data, card) if data and path is None else None, path)


@dataclass(frozen=True, kw_only=True)
class _Exporter:
    card: Card
    weights: Weights
    repository: Path
    device: Device
    moves: bool
    """Whether the user named the device."""
    ensemble: bool
    progress: Progress
    notes: list[str] = field(default_factory=list)

    @property
    def folder(self) -> Path:
        return self.repository / self.card.name

    def served_precision(self) -> str:
        return precision_in(read_config(self.folder)) if (self.folder / CONFIG).is_file() else "float32"

    def as_configured(self) -> Exported:
        """A model that is there already keeps its precision, if the new program and the device can have it."""
        precision = self.served_precision()
        if precision == "float32":
            exported = export_weights(self.card, self.weights, self.repository, self.device, ensemble=self.ensemble)
            if self.moves and exported.version > 1:
                _move(self.folder, self.device)
            return exported
        config = self._config()
        obstacle = None
        if self.moves and precision not in precisions_on(self.device):
            obstacle = f"{self.device} does not have it"
        with tempfile.TemporaryDirectory(prefix="zoo-export-") as scratch:
            program = Path(scratch) / "program"
            form = "float32" if obstacle or precision == "int8" else precision
            self.notes.extend(write_calibrated(self.card, self.weights, form, None, program, self.progress))
            if not obstacle and not fits(find_program(program), precision):
                obstacle = "the new version was not written for it"
            if not obstacle and precision == "bfloat16" and (fault := fault_of_bfloat16(self.card, program, config)):
                obstacle = f"the new version does not load in it ({fault})"
            if obstacle:
                config = with_precision(config, "float32", self.card)
                self.notes.append(
                    f"it is now served in float32, and no longer in {precision}, since {obstacle}: "
                    "--precision or `zoo tune` lowers it again"
                )
            else:
                self.notes.append(f"it is still served in {precision}, in which this version has had no accuracy check")
            return install(self.card, program, config, self.repository, ensemble=self.ensemble)

    def in_precision(self, precision: str, calibration: Calibration | None) -> Exported:
        config = self._config()
        check_precision(self.card, precision, device_in(config) or self.device)
        if precision in ("bfloat16", "int8") and turns_onednn_off(config):
            raise ZooError(f"{precision} needs oneDNN, which {self.folder / CONFIG} turns off")
        check_installable(self.card, self.repository, precision)
        if precision == "int8" and calibration is None:
            calibration = calibration_on_inputs(self.card, self.weights)
        with tempfile.TemporaryDirectory(prefix="zoo-export-") as scratch:
            program = Path(scratch) / "program"
            self.notes.extend(write_calibrated(self.card, self.weights, precision, calibration, program, self.progress))
            if precision != "float32":
                self.notes.append(f"an export does not check the accuracy of {precision}")
            if not precision == precision_in(config) == "float32":  # to spell that out would drop its comments
                config = with_precision(config, precision, self.card)
            if precision == "bfloat16" and (fault := load_fault(program, config)):
                raise ZooError(f"{self.card.name} does not load in bfloat16, so nothing was exported: {fault}")
            return install(self.card, program, config, self.repository, ensemble=self.ensemble)

    def _config(self) -> Config:
        if not self.folder.exists():
            return placed(model_config(self.card, self.weights), self.device)
        check_same_interface(self.card, self.folder)
        config = read_config(self.folder)
        return placed(config, self.device) if self.moves else config


def _move(model_folder: Path, device: Device) -> None:
    """A configuration that is right already is not rewritten, since that would drop its comments."""
    config = read_config(model_folder)
    moved = placed(config, device)
    if moved != config:
        write_config(model_folder, moved)
