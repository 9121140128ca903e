"""`zoo port`: a batch of samples, each in its own process, and their scores."""

import hashlib
import importlib.util
import json
import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from checkpoints.atomic import write_text
from checkpoints.errors import ZooError
from checkpoints.progress import Progress, silent
from serving.devices import find_device
from zoo.porting.backends import BACKENDS
from zoo.porting.harness import PADDLE_SAMPLES, STAGE, Job, Result, run_sample
from zoo.porting.scores import LEVELS, error_aware_score, score
from zoo.porting.sources import Source, find_sources
from zoo.reports.folder import choose_folder, write_run
from zoo.reports.plots import embedded
from zoo.runtime.workers import Worker, WorkerError

HEADLINE_LEVEL, RECORD, RECORD_FORMAT = -4, "record.json", 1


@dataclass(frozen=True)
class Level:
    t: int
    pass_rate: float
    s: float
    es: float


@dataclass(frozen=True)
class Porting:
    verdict: str
    reason: str
    backend: str
    samples: list[Result]
    levels: list[Level]
    resumed: int
    folder: Path

    def rows(self) -> list[list[str]]:
        return [["sample", "status", "level", "speed-up", ""]] + [
            [
                s.name,
                s.status,
                "-" if s.level is None else str(s.level),
                f"{s.speedup:.2f}x" if s.speedup else "-",
                s.detail,
            ]
            for s in self.samples
        ]


def port(
    sources: Sequence[str | Path] | str | Path,
    *,
    backend: str | None = None,
    device: str = "cpu",
    level: int = HEADLINE_LEVEL,
    seconds: float = 900,
    out: str | Path | None = None,
    resume: bool = True,
    progress: Progress = silent,
) -> Porting:
    """Passes if every sample is right at `level`. Samples and factories are Python code, and are run."""
    found, folder = find_sources([sources] if isinstance(sources, str | Path) else sources), choose_folder(out, "port")
    cards = [source.name for source in found if source.kind == "card"]
    backend = backend or ("inference" if cards else "torch_to_paddle")
    if backend not in BACKENDS or level not in LEVELS or not found:
        raise ZooError(
            f"name a source, a backend among {', '.join(BACKENDS)}, and a level from {LEVELS[0]} to {LEVELS[-1]}"
        )
    if cards and backend == "torch_to_paddle":
        raise ZooError(f"{cards[0]} is a Paddle model already: choose another --backend")
    needs = {"torch": len(cards) < len(found), "transformers": any(source.kind == "hub" for source in found)}
    if lacking := [package for package, needed in needs.items() if needed and not importlib.util.find_spec(package)]:
        raise ZooError(f"porting needs {' and '.join(lacking)}: install the `port` extra, as in: pip install '.[port]'")
    if backend == "cinn" or device != "cpu":
        with Worker() as worker:
            worker.call(_check_backend, backend, device)
    results, resumed = [], 0
    for done, source in enumerate(found):
        progress(f"Porting: {source.name}", done, len(found))
        job = Job(source, backend, device, level, folder.absolute())
        earlier = _earlier(job) if resume else None
        results.append(earlier or _run(job, seconds))
        resumed += earlier is not None
    if samples := [result for result, source in zip(results, found, strict=True) if source.kind == "graphnet"]:
        for suffix, chosen in (
            ("_full", [s for s in samples if s.converted]),
            ("", [s for s in samples if s.status == "passed"]),
        ):
            write_text(
                folder / f"{PADDLE_SAMPLES}_list{suffix}.txt", "".join(f"{PADDLE_SAMPLES}/{s.name}\n" for s in chosen)
            )
    levels = [
        Level(t, sum(r.passes(t) for r in results) / len(results), score(results, t), error_aware_score(results, t))
        for t in LEVELS[:-1]
    ]
    passed = sum(result.passes(level) for result in results)
    reason = f"{passed} of {len(results)} pass at t = {level}, where ES is {error_aware_score(results, level):.3f}"
    result = Porting("pass" if passed == len(results) else "fail", reason, backend, results, levels, resumed, folder)
    sections = {"tables": {f"Samples through {backend}": result.rows()}, "plot": _plot(levels, level)}
    write_run(
        folder, "port", result, {"device": device}, pd.DataFrame(map(asdict, results)).fillna({"detail": ""}), sections
    )
    return result


def _check_backend(backend: str, device: str) -> None:
    BACKENDS[backend](find_device(device))


def _identity(job: Job) -> str:
    """A record holds for this job only, and only while the source's own file is as it was."""
    source: Source = job.source
    files = [Path(source.location), Path(source.location, "model.py"), Path(source.location.rpartition(":")[0])]
    files.append(Path(source.location.rpartition(":")[0].replace(".", "/") + ".py"))
    stamps = [file.stat().st_mtime_ns for file in files if file.is_file()]
    return hashlib.sha256(repr((source, job.backend, job.device, job.level, stamps)).encode()).hexdigest()


def _earlier(job: Job) -> Result | None:
    with suppress(OSError, ValueError, LookupError, TypeError):
        record = json.loads((job.folder / RECORD).read_bytes())
        if (record["format_version"], record["job"]) == (RECORD_FORMAT, _identity(job)):
            return Result(**record["result"])
    return None


def _run(job: Job, seconds: float) -> Result:
    for stale in (job.folder, job.out / "models" / job.source.slug):
        shutil.rmtree(stale, ignore_errors=True)
    write_text(job.folder / STAGE, "eager_fail")
    try:
        with Worker(variables={"KMP_BLOCKTIME": "10"}) as worker:
            result = worker.call(run_sample, job, seconds=seconds)
    except WorkerError as error:
        stage = (job.folder / STAGE).read_text()
        result = Result(stage, name=job.source.name, detail=str(error), converted=stage == "runtime_fail")
    (job.folder / STAGE).unlink()
    shutil.rmtree(job.folder / "export", ignore_errors=True)
    record = {"format_version": RECORD_FORMAT, "job": _identity(job), "result": asdict(result)}
    write_text(job.folder / RECORD, json.dumps(record, indent=2) + "\n")
    return result


def _plot(levels: list[Level], headline: int) -> str:
    figure, ts = Figure((9, 3.4), layout="constrained"), [level.t for level in levels]
    rates, scores = (figure.add_subplot(1, 2, n, xlabel="tolerance level t", xticks=ts[::2]) for n in (1, 2))
    rates.plot(ts, [100 * level.pass_rate for level in levels], "o-")
    rates.set(title="pass rate (%)", ylim=(0, 105))
    scores.plot(ts, [level.es for level in levels], "o-", label="ES(t)")
    scores.plot(ts, [level.s for level in levels], "--", label="S(t)")
    scores.axvspan(0, ts[-1], color="0.92", zorder=0, label="flatters failure")
    scores.set(title="score", ylim=(0, None))
    scores.legend(frameon=False)
    for axes in (rates, scores):
        axes.axvline(headline, color="0.5", linewidth=1)
    return embedded(figure)
