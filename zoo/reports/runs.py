"""Reading a run folder back."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from checkpoints.card import Card
from checkpoints.checkpoint import Array
from checkpoints.errors import ZooError
from zoo.reports.folder import LOGITS, RESULT, RUN_FORMAT, SAMPLES

_COLUMNS = dict.fromkeys(("file", "fingerprint", "label_name", "prediction_name", "skipped"), "str") | {
    "label": "int64",
    "prediction": "int64",
    "top1_correct": "bool",
}


@dataclass(frozen=True)
class Run:
    folder: Path
    card: Card
    setup: dict[str, Any]
    software: dict[str, str]
    table: pd.DataFrame
    logits: Array

    def settings(self) -> dict[str, str]:
        """All that was recorded and could change a result."""
        found = {
            "card": self.card.name,
            "weights": (self.setup["weights"] or {}).get("sha256", "-")[:12],
            **{key: self.setup[key] for key in ("runner", "loader", "device", "batch_size")},
            **self.card.recipe.model_dump(),
            **self.software,
        }
        return {key: str(value) for key, value in found.items()}


def read_run(folder: str | Path) -> Run:
    """A finished run of `validate` or `check`, by its folder or its result.json."""
    folder = Path(folder).parent if Path(folder).name == RESULT else Path(folder)
    if not (folder / RESULT).is_file():
        why = "its run is unfinished: repeat the command" if (folder / "journal").exists() else f"it has no {RESULT}"
        raise ZooError(f"{folder} is not a run folder: {why if folder.exists() else 'it does not exist'}")
    try:
        record = json.loads((folder / RESULT).read_text(encoding="utf-8-sig"))
        if record["format_version"] > RUN_FORMAT:
            raise ZooError(f"{folder} has run format {record['format_version']}; this release reads up to {RUN_FORMAT}")
        if record["job"] not in ("validate", "check"):
            raise ZooError(f"{folder} holds a run of `zoo {record['job']}`, which has no predictions to compare")
        table = pd.read_csv(folder / SAMPLES, usecols=list(_COLUMNS), dtype=_COLUMNS, keep_default_na=False)
        logits = np.load(folder / LOGITS, mmap_mode="r")
        card = Card.model_validate(record["setup"]["card"])
        run = Run(folder, card, record["setup"], record["environment"]["software"], table, logits)
        run.settings()
    except (ValueError, LookupError, TypeError, EOFError, RecursionError) as error:
        raise ZooError(f"the run in {folder} is damaged or was edited: {str(error)[:150]}") from None
    scored = table.prediction.to_numpy() >= 0
    probe = np.flatnonzero(scored)[:: max(1, len(table) // 100)]
    if logits.shape[:-1] != (len(table),) or (logits[probe].argmax(1) != table.prediction.to_numpy()[probe]).any():
        raise ZooError(f"the run in {folder} was edited: the rows of {SAMPLES} are no longer those of {LOGITS}")
    return run
