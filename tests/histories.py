"""Benchmark histories of made-up figures, in the files that a plain `asv run` writes."""

import json
from pathlib import Path

FOLDER = Path("history")
MACHINE = {"machine": "m", "cpu": "A CPU", "num_cpu": "2", "arch": "x86_64", "os": "Linux 6.1", "ram": "8GB"}
RATE = {"type": "time", "unit": "seconds", "better": "lower", "per": "items"}
DAY = 86_400_000


def declare(name, **entry):
    """Give a benchmark its entry in benchmarks.json. One without is a time, or a track by its name."""
    file = FOLDER / "results/benchmarks.json"
    file.parent.mkdir(parents=True, exist_ok=True)
    suite = json.loads(file.read_text()) if file.exists() else {"version": 2}
    kind = {"type": "track", "unit": "unit"} if "track_" in name else {"type": "time", "unit": "seconds"}
    suite[name] = suite.get(name, {"name": name, "version": "1", "params": [], "param_names": [], **kind}) | entry
    file.write_text(json.dumps(suite))
    return suite[name]


def write_run(day, values, paddle="3.3", commit=None, **machine):
    """`values` are by benchmark: a number, None for a failure, NaN for a skip, or a list of those for its rows."""
    results = {}
    for name, value in values.items():
        entry = declare(name)
        results[name] = [value if isinstance(value, list) else [value], entry["params"], entry["version"], day * DAY]
    stored = {
        "commit_hash": commit or f"{day:040x}",
        "date": day * DAY,
        "requirements": {"paddle": paddle},
        "params": MACHINE | machine,
        "result_columns": ["result", "params", "version", "started_at"],
        "results": results,
    }
    file = FOLDER / "results" / stored["params"]["machine"] / f"{day}-{paddle}.json"
    file.parent.mkdir(exist_ok=True)
    file.write_text(json.dumps(stored))
    return file
