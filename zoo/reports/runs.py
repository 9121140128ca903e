"""Reading a run folder back."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from pydantic import TypeAdapter

from checkpoints.checkpoint import Array
from checkpoints.errors import ZooError
from zoo.reports.folder import LOGITS, RESULT, RUN_FORMAT, SAMPLES, is_being_published
from zoo.reports.setups import EvaluationSetup

_COLUMNS = {
    "file": "str",
    "fingerprint": "str",
    "label": "int64",
    "label_name": "str",
    "prediction": "int64",
    "prediction_name": "str",
    "top1_correct": "bool",
    "top5_correct": "bool",
    "skipped": "str",
}
_SPOT_CHECKS = 100


@dataclass(frozen=True)
class Run:
    folder: Path
    setup: EvaluationSetup
    software: dict[str, str]
    processor: str
    table: pd.DataFrame
    logits: Array
    samples_per_second: float | None
    """From files to logits."""
    is_smoke_sample: bool
    """Whether it is a `check` without data, whose few photos measure nothing."""

    def settings(self) -> dict[str, str]:
        """All that was recorded and could change a result."""
        setup = self.setup
        settings = {
            "card": setup.card.name,
            "weights": setup.weights.sha256[:12] if setup.weights else "-",
            "runner": setup.runner,
            **({"served version": setup.served_version} if setup.served_version else {}),
            "precision": setup.precision or ("float32" if setup.weights else "-"),
            "loader": setup.loader,
            "device": setup.device,
            "batch_size": setup.batch_size,
            **setup.card.recipe.model_dump(),
            **self.software,
        }
        return {key: str(value) for key, value in settings.items()}


def read_run(folder: str | Path) -> Run:
    """A finished run of `validate` or `check`, by its folder or its result.json."""
    folder = Path(folder)
    if folder.name == RESULT:
        folder = folder.parent
    if not (folder / RESULT).is_file():
        raise ZooError(f"{folder} is not a run folder: {_why_no_result(folder)}")
    try:
        run = _read(folder)
    except (ValueError, LookupError, TypeError, EOFError, RecursionError) as error:
        raise ZooError(f"the run in {folder} is damaged or was edited: {str(error)[:150]}") from None
    if not _rows_fit_logits(run):
        raise ZooError(f"the run in {folder} was edited: the rows of {SAMPLES} are no longer those of {LOGITS}")
    return run


def _why_no_result(folder: Path) -> str:
    if not folder.exists():
        return "it does not exist"
    if (folder / "journal").exists() or is_being_published(folder):
        return "its run is unfinished: repeat the command"
    return f"it has no {RESULT}"


def _read(folder: Path) -> Run:
    result = json.loads((folder / RESULT).read_text(encoding="utf-8-sig"))
    if result["format_version"] > RUN_FORMAT:
        raise ZooError(f"{folder} has run format {result['format_version']}; this release reads up to {RUN_FORMAT}")
    if result["job"] not in ("validate", "check"):
        raise ZooError(f"{folder} holds a run of `zoo {result['job']}`, which has no predictions to compare")
    return Run(
        folder=folder,
        setup=TypeAdapter(EvaluationSetup).validate_python(result["setup"]),
        software=dict(result["environment"]["software"]),
        processor=str(result["environment"]["hardware"]["cpu"]),
        table=pd.read_csv(folder / SAMPLES, usecols=list(_COLUMNS), dtype=_COLUMNS, keep_default_na=False),
        logits=np.load(folder / LOGITS, mmap_mode="r"),
        samples_per_second=result.get("samples_per_second"),
        is_smoke_sample=bool(result.get("smoke")),
    )


def _rows_fit_logits(run: Run) -> bool:
    """A table that was sorted or cut in a spreadsheet would pair each file with another's logits."""
    if run.logits.shape[:-1] != (len(run.table),):
        return False
    predictions = run.table.prediction.to_numpy()
    stride = max(1, len(run.table) // _SPOT_CHECKS)
    rows = np.flatnonzero(predictions >= 0)[::stride]
    return bool((run.logits[rows].argmax(1) == predictions[rows]).all())
