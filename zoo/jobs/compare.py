"""`zoo compare`: two runs on the same data, sample by sample."""

from dataclasses import dataclass
from pathlib import Path

from zoo.core.verdicts import check_fraction
from zoo.evaluation.comparison import Comparison, compare_with
from zoo.evaluation.criteria import DEFAULT_MARGIN
from zoo.reports.folder import choose_folder, owning
from zoo.reports.runs import read_run
from zoo.reports.setups import tf32_difference


@dataclass(frozen=True)
class ComparedRuns(Comparison):
    candidate: Path
    differences: dict[str, tuple[str, str]]
    """The settings and versions in which the two runs differ."""
    folder: Path


def compare(
    baseline: str | Path, candidate: str | Path, *, margin: float = DEFAULT_MARGIN, out: str | Path | None = None
) -> ComparedRuns:
    """Compare two finished runs of `validate` or `check` on the same data, sample by sample.

    Args:
        baseline: The run folder to compare with.
        candidate: The run folder to judge.
        margin: The loss of top-1 to accept, as a fraction.
        out: The run folder to write. By default a new one under runs/.

    Returns:
        The predictions and settings that changed. The verdict is "pass" if the candidate's top-1 is, with 95%
        confidence, at most `margin` below the baseline's, "fail" if it is further below, and else "inconclusive".

    Raises:
        ZooError: A folder holds no finished run, or the two ran on different data.
    """
    check_fraction("--margin", margin)
    before = read_run(baseline)
    after = read_run(candidate)
    folder = choose_folder(out, "compare", keep=(before.folder, after.folder))
    comparison = compare_with(before, after.table, after.logits, margin, after.setup.calibration)
    differences = _differences(before.settings(), after.settings())
    if tf32_difference(before.setup, after.setup):
        differences = {"TF32": ("allowed", "off") if before.setup.tf32 else ("off", "allowed"), **differences}
    result = ComparedRuns(**vars(comparison), candidate=after.folder, differences=differences, folder=folder)
    with owning(folder, "compare") as run_folder:
        run_folder.publish(result)
    return result


def _differences(before: dict[str, str], after: dict[str, str]) -> dict[str, tuple[str, str]]:
    changed = [key for key in before | after if before.get(key) != after.get(key)]
    return {key: (before.get(key, "-"), after.get(key, "-")) for key in changed}
