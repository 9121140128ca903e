"""`zoo bench peers`: each of our default paths against its peers, interleaved, with the outputs checked."""

import importlib.util
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from checkpoints.card import DEFAULT_CARD
from checkpoints.errors import ZooError
from checkpoints.loading import fetch
from checkpoints.progress import Progress, Task, silent
from serving.onnx_export import lacking_packages, obstacle
from zoo.bench.peers.comparison import PeerComparison, compare_row
from zoo.bench.peers.processor import speed_flags
from zoo.bench.peers.programs import write_apart
from zoo.bench.peers.row import PeerRow, PlannedRow
from zoo.bench.peers.table import Inputs, every_row, stand_ins
from zoo.core.limits import MOST_SECONDS, check_range
from zoo.core.verdicts import Judgement, Verdict, combine
from zoo.data.packed.finding import data_exists
from zoo.jobs.timed_validation import validation_row
from zoo.reports.folder import choose_folder, owning

Row = PeerRow | PlannedRow


@dataclass(frozen=True)
class Peers:
    verdict: Verdict
    reason: str
    comparisons: list[PeerComparison]
    """Of both tables. Each says which it belongs to."""
    notes: list[str]
    folder: Path

    def rows(self) -> list[list[str]]:
        """All the comparisons as one table of text, under its headings."""
        return _against_targets(self.comparisons)

    def tables(self) -> dict[str, list[list[str]]]:
        """Each table that has a row, by its title."""
        gains = [[*_cells(each), each.status] for each in self.comparisons if each.table == "optimisations"]
        tables = {
            "Ours against the peers": _against_targets([each for each in self.comparisons if each.table == "peers"]),
            "What each optimisation gives": [["work", "without it", "with/s", "without/s", "gain [95%]", ""], *gains],
            "The precisions of the tuned rows": self._precision_rows(),
        }
        return {title: rows for title, rows in tables.items() if len(rows) > 1}

    def _precision_rows(self) -> list[list[str]]:
        rows = [["work", "engine", "precision", "right", ""]]
        for comparison in self.comparisons:
            work = comparison.name.partition(",")[0]
            for each in comparison.precisions:
                outcome = "chosen" if each.chosen else "slower" if each.accurate else "loses too much"
                row = [work, each.engine, each.precision, f"{each.right:,} of {each.samples:,}", outcome]
                if row not in rows:  # two rows share our precisions
                    rows.append(row)
        return rows


def _against_targets(comparisons: list[PeerComparison]) -> list[list[str]]:
    rows = [[*_cells(each), f"{each.target}x" if each.target else "-", each.status] for each in comparisons]
    return [["work", "peer", "ours/s", "peer/s", "ratio [95%]", "target", ""], *rows]


def _cells(comparison: PeerComparison) -> list[str]:
    return [
        comparison.name,
        comparison.peer,
        f"{comparison.ours_per_second:.3g}",
        f"{comparison.peer_per_second:.3g}",
        f"{comparison.ratio:.2f}x [{comparison.low:.2f}, {comparison.high:.2f}]",
    ]


def bench_peers(
    data: str | Path | None = None,
    clips: str | Path | None = None,
    *,
    labelled: str | Path | Sequence[str | Path] = (),
    calibration: str | Path | None = None,
    calibration_clips: str | Path | None = None,
    select: str | None = None,
    budget: float = 20,
    out: str | Path | None = None,
    progress: Progress = silent,
) -> Peers:
    """Time our default paths beside the best other ways to do the same work.

    Args:
        data: A folder of images. By default generated ones.
        clips: A folder of clips. By default generated ones, and the tuned TSM row is left out.
        labelled: Lists or folders of labelled ImageNet photos, which judge the precisions of the tuned ResNet50 rows.
            Without any, those rows are left out.
        calibration: Other photos, to calibrate INT8. By default some of the labelled ones are held out.
        calibration_clips: The same for TSM and `clips`.
        select: Only the rows whose name holds this text, or one of several with "|" between them.
        budget: Seconds of timing for each row.
        out: The run folder. By default a new one under runs/.
        progress: Hears of each row.

    Returns:
        Each row's ratio with its interval. The verdict is "fail" if outputs disagree, and else "measured": a target
        that is missed or undecided is only reported.

    Raises:
        ZooError: No row is selected, a peer is not installed, or a workload cannot run.
    """
    check_range("--budget", budget, 0, MOST_SECONDS)
    folder = choose_folder(out, "peers")
    paths = [labelled] if isinstance(labelled, str | Path) else labelled
    inputs = Inputs(_path(data), _path(clips), list(map(Path, paths)), _path(calibration), _path(calibration_clips))
    _check(inputs)
    with ExitStack() as resources:
        selected = _selected([*every_row(inputs, resources), validation_row()], select)
        rows, left_out = _runnable(selected)
        _require_packages(rows)
        fetch(DEFAULT_CARD, progress=progress)

        with owning(folder, "peers") as run_folder:
            comparisons = _compare(rows, budget, progress)
            judgement = _judge(comparisons)
            notes = [*stand_ins(rows, inputs), *_notes(comparisons), *left_out]
            result = Peers(judgement.verdict, judgement.reason, comparisons, notes, folder)
            run_folder.publish(result, sections={"tables": result.tables()})
    return result


def _path(given: str | Path | None) -> Path | None:
    return Path(given) if given else None


def _check(inputs: Inputs) -> None:
    if inputs.calibration and not inputs.labelled:
        raise ZooError("--calibration needs --labelled")
    if inputs.calibration_clips and not inputs.clips:
        raise ZooError("--calibration-clips needs --clips")
    for path in (*inputs.labelled, inputs.calibration, inputs.calibration_clips):
        if path and not data_exists(path):
            raise ZooError(f"{path} does not exist")


def _selected(rows: list[Row], select: str | None) -> list[Row]:
    texts = [text for text in (select or "").split("|") if text] or [""]
    for text in texts:
        if not any(text.lower() in row.name.lower() for row in rows):
            names = "".join(f"\n  {row.name}" for row in rows)
            raise ZooError(f"no row's name holds {text!r}; there are:{names}")
    return [row for row in rows if any(text.lower() in row.name.lower() for text in texts)]


def _runnable(rows: list[Row]) -> tuple[list[Row], list[str]]:
    """The rows that have their data and their Paddle, and a note on each of the others."""
    lacking = {row.name: row.lacks for row in rows if isinstance(row, PlannedRow) and row.lacks}
    by_onnx = [row.name for row in rows if row.name not in lacking and "paddle2onnx" in row.needs]
    if by_onnx and not lacking_packages() and write_apart(obstacle):
        lacking |= dict.fromkeys(by_onnx, "its peers need paddle2onnx, and that needs Paddle 3")
    notes = [f"{name!r} is left out: {lacks}" for name, lacks in lacking.items()]
    if len(lacking) == len(rows):
        raise ZooError(notes[0])
    return [row for row in rows if row.name not in lacking], notes


def _compare(rows: list[Row], budget: float, progress: Progress) -> list[PeerComparison]:
    comparisons = []
    for done, row in enumerate(rows):
        if isinstance(row, PlannedRow):
            progress(Task("Preparing", row.name), done, len(rows))
        ready = row.prepare(row.name) if isinstance(row, PlannedRow) else row
        progress(Task("Timing", row.name), done, len(rows))
        comparisons.append(compare_row(ready, budget))
    return comparisons


def _notes(comparisons: list[PeerComparison]) -> list[str]:
    return [
        f"of the flags that decide a precision's speed, the processor has {', '.join(speed_flags()) or 'none'}",
        *dict.fromkeys(note for comparison in comparisons for note in comparison.notes),
    ]


def _require_packages(rows: list[Row]) -> None:
    lacking = sorted({package for row in rows for package in row.needs if not importlib.util.find_spec(package)})
    if lacking:
        raise ZooError(f"the peers need {', '.join(lacking)}: install the `peers` extra, as in: pip install '.[peers]'")


def _judge(comparisons: list[PeerComparison]) -> Judgement:
    counts = Counter(comparison.status for comparison in comparisons)
    tally = f"{counts['met']} targets met, {counts['missed']} missed, {counts['undecided']} undecided"
    judgements = [Judgement("measured", tally)]
    if wrong := [comparison.name for comparison in comparisons if comparison.status == "wrong"]:
        judgements.append(Judgement("fail", f"the outputs disagree: {'; '.join(wrong)}"))
    return combine(judgements)
