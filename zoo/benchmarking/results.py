"""asv's result files as one table, a row for each benchmark, parameter set, environment and run."""

import json
import math
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any

import pandas as pd

from checkpoints.errors import ZooError
from zoo.benchmarking.run import BENCH_FORMAT, MARKER


def read_results(folder: Path, machine: str | None = None) -> pd.DataFrame:
    """Oldest first. One machine's, by default the last to run: ratios across machines mean nothing."""
    root = folder / "results"
    if not (root / "benchmarks.json").is_file():
        raise ZooError(
            f"{folder} holds no benchmark results: `zoo bench run` makes them, and `asv run` puts its own in .asv"
        )
    rows: list[dict[str, Any]] = []
    file = folder / MARKER
    try:
        if file.exists() and json.loads(file.read_bytes())["format_version"] > BENCH_FORMAT:
            raise ZooError(f"{folder} is from a newer release: this one reads up to format {BENCH_FORMAT}")
        suite = json.loads((file := root / "benchmarks.json").read_bytes())
        for file in sorted(root.glob("*/*-*.json")):
            rows += _rows(json.loads(file.read_bytes()), suite)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise ZooError(f"{file} is not a result file of asv: {error!r}"[:400]) from None
    if not rows:
        raise ZooError(f"{folder} holds no results for the present benchmarks")
    table = pd.DataFrame(rows).sort_values("time", kind="stable")
    if machine is not None and machine not in set(table.machine):
        raise ZooError(f"{folder} has no results from {machine}, only from {', '.join(sorted(set(table.machine)))}")
    return table[table.machine == (machine or table.machine.iloc[-1])]


def _rows(result: dict[str, Any], suite: dict[str, Any]) -> Iterator[dict[str, Any]]:
    needs, host = result["requirements"], result["params"]
    stack = Path(needs.get("paddle", "current")).name + (f", DALI {needs['dali']}" if "dali" in needs else "")
    stack += "".join(f", on {Path(data).name}" for key, data in result["env_vars"].items() if key == "ZOO_BENCH_DATA")
    for name, values in result["results"].items():
        columns = dict(zip(result["result_columns"], values, strict=False))
        if name not in suite or columns.get("version") != suite[name]["version"]:
            continue
        for place, combination in enumerate(product(*columns["params"])):
            value = columns["result"][place] if columns["result"] else None
            samples = (columns.get("samples") or [])[place : place + 1]
            yield {
                "machine": host["machine"],
                "hardware": f"{host.get('cpu')}, {host.get('num_cpu')} cores",
                "stack": stack,
                "time": columns.get("started_at") or result["date"],
                "benchmark": name,
                "parameters": " ".join(
                    f"{key}={text.strip(chr(39))}"
                    for key, text in zip(suite[name]["param_names"], combination, strict=True)
                ),
                "unit": suite[name].get("unit", "unit"),
                "state": "failed" if value is None else "skipped" if math.isnan(value) else "measured",
                "value": math.nan if value is None else float(value),
                "samples": samples[0] if samples and samples[0] else [],
            }
