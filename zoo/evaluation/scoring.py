"""Running a model over a data set so that every sample counts exactly once."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from checkpoints.atomic import replacing
from checkpoints.checkpoint import Array
from checkpoints.progress import Progress
from zoo.data.dataset import Dataset
from zoo.data.loaders import Loaded, in_batches
from zoo.data.media import fingerprint
from zoo.evaluation.journal import Journal
from zoo.evaluation.ranking import top_classes
from zoo.reports.folder import LOGITS
from zoo.runtime.cluster import Cluster
from zoo.runtime.session import Session


@dataclass(frozen=True)
class Scores:
    table: pd.DataFrame
    """A row for each sample, in the data set's order."""
    resumed: int
    samples_per_second: float | None


def score(
    session: Session,
    described: dict[str, Any],
    dataset: Dataset,
    folder: Path,
    cluster: Cluster,
    progress: Progress,
) -> Scores | None:
    """Score this process's shard into the journal. The first process then collects all the shards,
    writes logits.npy and gets the scores; the others get None."""
    job = {
        "card": [described["card"][key] for key in ("name", "network", "recipe", "classes")],
        "weights": described["weights"] and described["weights"]["sha256"],
        "data": dataset.digest(),
        **{key: described[key] for key in ("runner", "loader", "paddle")},
    }
    journal = Journal(folder, job, len(session.card.class_table), cluster.rank)
    done = np.zeros(len(dataset), bool)
    for records in _own(journal, cluster):
        # A skipped file is tried again, and so is one whose content has changed.
        for index, print_, skipped in zip(records["index"], records["fingerprint"], records["skipped"], strict=True):
            done[index] = not skipped and fingerprint(dataset.path(index)) == print_.decode()
    todo = [index for index in range(cluster.rank, len(dataset), cluster.size) if not done[index]]
    resumed = int(done.sum())
    loader = session.loader()

    def load(indices: Sequence[int]) -> tuple[Loaded, list[str]]:
        paths = [dataset.path(index) for index in indices]
        return loader(paths), [fingerprint(path) for path in paths]

    started, count = time.perf_counter(), resumed
    progress("Validating", count, resumed + len(todo))
    for indices, (loaded, prints) in in_batches(load, todo, session.batch_size):
        records = np.zeros(len(indices), journal.dtype)
        records["index"], records["fingerprint"], records["logits"] = indices, prints, np.nan
        for place, reason in loaded.failures.items():
            records["skipped"][place] = reason.encode(errors="replace")
        if len(loaded.inputs):
            records["logits"][records["skipped"] == b""] = session.runner(loaded.inputs)
        journal.append(records)
        count += len(indices)
        progress("Validating", count, resumed + len(todo))
    shards = cluster.gather((resumed, len(todo), time.perf_counter() - started))
    chunks = _everyones(journal, cluster)
    if cluster.rank:
        for _ in chunks:
            pass
        return None
    scored, seconds = sum(shard[1] for shard in shards), max(shard[2] for shard in shards)
    table = _collect(chunks, dataset, session, folder / LOGITS)
    return Scores(table, sum(shard[0] for shard in shards), scored / seconds if scored else None)


def _own(journal: Journal, cluster: Cluster) -> Iterator[Array]:
    return (records[records["index"] % cluster.size == cluster.rank] for records in journal.chunks())


def _everyones(journal: Journal, cluster: Cluster) -> Iterator[Array]:
    """All shards' records, sent over the network, so that machines need no shared folder."""
    own = _own(journal, cluster)
    while chunks := [chunk for chunk in cluster.gather(next(own, None)) if chunk is not None]:
        yield from chunks


def _collect(chunks: Iterator[Array], dataset: Dataset, session: Session, logits_file: Path) -> pd.DataFrame:
    classes, count = session.card.class_table, len(dataset)
    top = np.full((count, min(5, len(classes))), -1, np.int32)
    probability = np.full(count, np.nan)
    prints, skipped = np.full(count, "", object), np.full(count, "", object)
    # Written row by row: a million samples' logits would not fit in memory.
    with replacing(logits_file) as draft, draft.open("wb") as file:
        header = {"descr": "<f4", "fortran_order": False, "shape": (count, len(classes))}
        np.lib.format.write_array_header_1_0(file, header)  # type: ignore[no-untyped-call]
        start = file.tell()
        for records in chunks:
            for record, best, chances in zip(records, *top_classes(records["logits"], 5), strict=True):
                index = int(record["index"])
                top[index], probability[index] = best, chances[0]
                prints[index], skipped[index] = (
                    record["fingerprint"].decode(),
                    record["skipped"].decode(errors="ignore"),
                )
                file.seek(start + index * 4 * len(classes))
                file.write(record["logits"].tobytes())
        if missing := int((prints == "").sum()):
            raise OSError(f"the journal lost {missing} samples while the run was under way: run it again")
    names = np.array([*map(classes.label, range(len(classes))), ""], object)
    return pd.DataFrame(
        {
            "file": dataset.files,
            "fingerprint": prints,
            "label": dataset.labels,
            "label_name": names[dataset.labels],
            "prediction": top[:, 0],
            "prediction_name": names[top[:, 0]],
            "probability": probability,
            "top5": [" ".join(map(str, row)) if row[0] >= 0 else "" for row in top.tolist()],
            "top1_correct": top[:, 0] == dataset.labels,
            "top5_correct": (top == dataset.labels[:, None]).any(axis=1),
            "skipped": skipped,
        }
    )
