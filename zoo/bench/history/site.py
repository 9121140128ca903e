"""asv's own site for a history."""

import json
import sys
import tempfile
from pathlib import Path
from typing import Any

from checkpoints.atomic import write_text
from checkpoints.errors import ZooError
from zoo.bench.history import CODE, RESULTS, refusing_damage
from zoo.bench.history.reading import read_suite, result_files
from zoo.bench.history.writing import write_machine, write_suite
from zoo.runtime.processes import run_program

_NOT_RECORDED = "'not recorded'"


def check_publishable(folder: Path) -> None:
    if not (folder / CODE).exists():
        raise ZooError(f"{folder} has no {CODE}: for the results of a plain `asv run`, `asv publish` makes the site")


def publish_site(folder: Path) -> None:
    """Write it into the history's html folder."""
    folder = folder.absolute()
    with tempfile.TemporaryDirectory(prefix="zoo-site-") as scratch:
        _file_by_hardware(folder, Path(scratch))
        config = {
            "version": 1,
            "project": "paddle-zoo",
            "repo": str(folder / CODE),
            "branches": ["main"],
            "results_dir": RESULTS,
            "html_dir": str(folder / "html"),
        }
        write_text(Path(scratch, "asv.conf.json"), json.dumps(config))
        published = run_program([sys.executable, "-m", "asv", "publish", "--no-pull"], Path(scratch))
    if published.returncode:
        raise ZooError(f"asv publish failed: {' '.join((published.stdout + published.stderr).split())[-400:]}")


def _file_by_hardware(folder: Path, copy: Path) -> None:
    """Copy the results so that asv draws one graph for each hardware, with every point that was ever measured.

    asv would start a new graph for another host's name or kernel, and drop the parameters that the last run lacked.
    """
    suite = read_suite(folder)
    for file, stored, hardware in result_files(folder):
        machine = hardware.as_asv(hardware.name)
        with refusing_damage(file):
            stored["params"] |= machine
            for name, values in stored["results"].items():
                if name in suite:
                    _share_parameters(suite[name], values[stored["result_columns"].index("params")])
        write_machine(copy / RESULTS, machine)
        write_text(copy / RESULTS / hardware.name / file.name, json.dumps(stored))
    write_suite(copy, suite)


def _share_parameters(entry: dict[str, Any], measured: list[list[str]]) -> None:
    """Give a result the parameters that were added since, and the benchmark's entry the values of the result."""
    measured += [[_NOT_RECORDED] for _ in entry["params"][len(measured) :]]
    for known, values in zip(entry["params"], measured, strict=False):
        known += [value for value in values if value not in known]
