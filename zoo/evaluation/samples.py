"""The per-sample table, which becomes samples.csv, and from which every accuracy is counted."""

import numpy as np
import pandas as pd

from checkpoints.checkpoint import Array
from checkpoints.classes import Classes
from zoo.data.dataset import Dataset
from zoo.evaluation.ranking import top_classes


class SampleTable:
    """Gathers results batch by batch, in any order. Of two for one sample the later holds."""

    def __init__(self, dataset: Dataset, classes: Classes) -> None:
        self._dataset = dataset
        self._classes = classes
        self._top5 = np.full((len(dataset), min(5, len(classes))), -1, np.int32)
        self._probability = np.full(len(dataset), np.nan)
        self._skipped = np.full(len(dataset), "", object)
        self.fingerprints = np.full(len(dataset), "", object)
        """For a caller to fill in, if the run is to be compared with others."""

    def add(self, indices: Array, logits: Array, skipped: Array) -> None:
        """`skipped` has, for each of the samples, why it could not be read, or the empty string."""
        best, probabilities = top_classes(logits, 5)
        self._top5[indices] = best
        self._probability[indices] = probabilities[:, 0]
        self._skipped[indices] = skipped

    def frame(self) -> pd.DataFrame:
        """A row for each sample, in the data set's order. One without a prediction has class -1, and no name."""
        labels = self._dataset.labels
        predictions = self._top5[:, 0]
        names = np.array([*map(self._classes.label, range(len(self._classes))), ""], object)
        return pd.DataFrame(
            {
                "file": self._dataset.files,
                "fingerprint": self.fingerprints,
                "label": labels,
                "label_name": names[labels],
                "prediction": predictions,
                "prediction_name": names[predictions],
                "probability": self._probability,
                "top5": np.where(predictions >= 0, self._top5_as_text(), ""),
                "top1_correct": predictions == labels,
                "top5_correct": (self._top5 == labels[:, None]).any(axis=1),
                "skipped": self._skipped,
            }
        )

    def _top5_as_text(self) -> Array:
        """By columns, since a list for each sample would keep the garbage collector busy."""
        columns = [map(str, column) for column in self._top5.T.tolist()]
        return np.array([" ".join(row) for row in zip(*columns, strict=True)], object)
