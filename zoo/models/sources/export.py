"""An inference export as a model's source. Its program is run and served as it is, never rewritten."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from checkpoints.checkpoint import Program, Spec, shape_fits
from checkpoints.download import local_path
from checkpoints.errors import CardError
from checkpoints.exports import NAMES, Export, open_export, program_folder
from checkpoints.inference_config import read_inference_config
from checkpoints.loading import fetch
from checkpoints.progress import Progress, silent
from checkpoints.weights import Weights
from serving.errors import ServingError, summary
from serving.options import Options
from serving.predictor import Predictor
from serving.programs import with_public_names, write_scores
from serving.scores import LOGITS, Scores, kind_of
from zoo.models.sources.interface import ModelSource

_TRIAL_SAMPLES = 2


@dataclass(frozen=True, kw_only=True)
class ExportedWeights(Weights):
    export: Export
    scores: Scores | None
    """None for a model that is no classifier."""


class ExportSource(ModelSource):
    def load_weights(self, path: str | Path | None = None, *, progress: Progress = silent) -> ExportedWeights:
        """`path` is another export. A classifier is tried once, which shows whether it ends in a softmax."""
        export = open_export(fetch(self.card, progress=progress) if path is None else Path(path))
        tensors = export.read().tensors
        scores = self._find_scores(export) if self.card.is_classifier else None
        notes = self._compare_with_its_config(export) if self.card.is_classifier else []
        if scores and scores.kind == "probabilities":
            notes.append("the export gives probabilities, so its logits here are their logarithms")
        names = {name: name for name in tensors}
        return ExportedWeights(tensors, "export", names, names, tuple(notes), export=export, scores=scores)

    def weights_to_time(self) -> Weights:
        return self.load_weights()

    def count_parameters(self, weights: Weights) -> int:
        """With batch norm's statistics, which a program does not tell from the rest."""
        return sum(tensor.size for tensor in weights.tensors.values())

    def digest(self, path: Path) -> str:
        return open_export(path).digest()

    def write_export(self, weights: Weights, folder: Path) -> None:
        assert isinstance(weights, ExportedWeights)
        weights.export.copy_to(folder)
        if weights.scores:
            self._check_input(weights.export)
            write_scores(folder, weights.scores)

    def _compare_with_its_config(self, export: Export) -> list[str]:
        """A card may overrule its own export's inference.yml, and not that of another which takes its place."""
        config = read_inference_config(export)
        own = local_path(self.card.source)
        is_own = export.path.resolve() in (own.resolve(), (program_folder(own) or own).resolve())
        if config.is_present and config.gaps and not is_own:
            raise CardError(
                f"{export.path} cannot be shown to agree with {self.card.name}, since {'; '.join(config.gaps)}: "
                "give that export a card of its own"
            )
        differing = []
        if (
            config.classes
            and self.card.model_copy(update={"classes": config.classes}).class_table != self.card.class_table
        ):
            differing.append("classes")
        if config.recipe and config.recipe != self.card.recipe:
            differing.append("recipe")
        if not differing:
            return []
        difference = f"{self.card.name} and the inference.yml of {export.path} differ in the {' and '.join(differing)}"
        if not is_own:
            raise CardError(f"{difference}: name that export in place of the card, or give it a card of its own")
        return [f"{difference}, and the card was followed"]

    def _find_scores(self, export: Export) -> Scores:
        self._check_input(export)
        output = self._place_of_scores(export)
        batch = np.random.default_rng(0).standard_normal((_TRIAL_SAMPLES, *self.card.recipe.shape), np.float32)
        with tempfile.TemporaryDirectory(prefix="zoo-export-") as folder:
            export.copy_to(Path(folder))
            write_scores(Path(folder), Scores(output, "logits"))
            try:
                scores, _ = Predictor(Path(folder), options=Options(onednn=False))([batch])
            except ServingError as error:
                raise ServingError(str(error).replace(folder, str(export.path))) from None
            except Exception as error:  # Paddle maps its C++ errors to many built-in types
                raise CardError(f"{export.path} fails on the recipe's {list(batch.shape)}: {summary(error)}") from None
        classes = len(self.card.class_table)
        if scores.shape != (_TRIAL_SAMPLES, classes):
            raise CardError(
                f"{export.path} gives {list(scores.shape)} for {_TRIAL_SAMPLES} samples, "
                f"and {self.card.name} has {classes} classes"
            )
        if not np.isfinite(scores).all():
            raise CardError(f"{export.path} gives scores that are not finite")
        return Scores(output, kind_of(scores))

    def _check_input(self, export: Export) -> None:
        inputs = public_program(export).inputs
        wanted = self.card.recipe.shape
        if len(inputs) != 1 or not _takes(inputs[0], wanted):
            found = ", ".join(f"{spec.name} {spec.dtype} {list(spec.shape)}" for spec in inputs)
            raise CardError(
                f"{export.path} takes {found}, and the recipe of {self.card.name} gives float32 {[-1, *wanted]}"
            )

    def _place_of_scores(self, export: Export) -> int:
        program, scores = with_public_names(export.program, export.files.get(NAMES))
        if scores:
            return scores.output
        names = [spec.name for spec in program.outputs]
        wanted = self.card.network.output or (names[0] if len(names) == 1 else LOGITS)
        if wanted not in names:
            raise CardError(
                f"{export.path} has the outputs {', '.join(names)}: name the scores as the card's network.output"
            )
        if len(program.outputs[names.index(wanted)].shape) < 2:
            raise CardError(f"the output {wanted} of {export.path} has no score for each class")
        return names.index(wanted)


def public_program(export: Export) -> Program:
    """With the names that a server gives its inputs and outputs."""
    return with_public_names(export.program, export.files.get(NAMES))[0]


def _takes(spec: Spec, sample_shape: tuple[int, ...]) -> bool:
    return spec.dtype == "float32" and shape_fits(sample_shape, spec.shape[1:])
