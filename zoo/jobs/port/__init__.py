"""`zoo port`: a batch of samples, each in its own process, and their scores."""

import importlib.util
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

import pandas as pd

from checkpoints.card import load_card
from checkpoints.errors import ZooError, some
from checkpoints.progress import Progress, Task, silent
from serving.devices import core_count, parse_device
from zoo.core.limits import MOST_SECONDS, check_range
from zoo.core.verdicts import Judgement, Verdict, worst
from zoo.jobs.port.result import Porting as Porting
from zoo.jobs.port.running import run_samples
from zoo.models.sources import layer_source_of
from zoo.porting.backends import BACKENDS, check_backend
from zoo.porting.drawing import draw_sources
from zoo.porting.groups import by_cause, by_source
from zoo.porting.paddle_samples import SAMPLE_LISTS, write_sample_lists
from zoo.porting.plot import levels_plot
from zoo.porting.records import RECORD, is_of_first_format, read_record
from zoo.porting.samples import SamplePlan, SampleResult
from zoo.porting.scores import LEVELS, error_aware_score, score_levels
from zoo.porting.sources import MAX_SAMPLES, PortSource, find_sources
from zoo.reports.folder import SAMPLES, RunFolder, choose_folder, owning
from zoo.reports.ownership import foreign
from zoo.reports.setups import Setup
from zoo.runtime.workers import Worker

HEADLINE_LEVEL = -4
_MOST_JOBS = 256
_MOST_VALUES = 10**15


def port(
    sources: Sequence[str | Path] | str | Path,
    *,
    backend: str | None = None,
    device: str = "cpu",
    level: int = HEADLINE_LEVEL,
    seconds: float = 900,
    out: str | Path | None = None,
    resume: bool = True,
    sample: int | None = None,
    seed: int = 0,
    max_values: float | None = None,
    jobs: int = 1,
    progress: Progress = silent,
) -> Porting:
    """Port PyTorch models to Paddle, prove them against PyTorch, and score them.

    A GraphNet sample, a factory or a saved program is Python code and is executed: port only what you trust. Each
    sample runs in its own process, and one that raises, crashes or hangs is a failed sample and no error.

    Args:
        sources: One or several of: a Hugging Face name or folder, a module:function or file.py:function, a program
            from torch.export.save, a folder of GraphNet samples, or a card.
        backend: "torch_to_paddle", "nope", "to_static", "inference" or "cinn". By default "torch_to_paddle", or
            "inference" if a source is a card.
        device: Where Paddle runs, such as "cpu" or "gpu:0".
        level: The tolerance level t at which a sample passes, from -10, the strictest, to 5.
        seconds: The time limit for each sample. On an NVIDIA GPU, its timing gets as long again.
        out: The run folder, which also gets the layers and a Triton repository. By default a new one under runs/.
        resume: Keep the samples that `out` has already, unless their files, `backend`, `device` or `level`
            have changed.
        sample: Port only so many of the samples, drawn at random. By default all.
        seed: Of that draw.
        max_values: Leave out the GraphNet samples whose weights and inputs have so many values, or more.
        jobs: How many samples run at once. They share out the cores.
        progress: Hears of each sample as it starts.

    Returns:
        Each sample's status, level and speed-up, the scores at each level, and the failures by cause and by source.
        The verdict is "pass" if every sample is right at `level`, and otherwise "fail".

    Raises:
        ZooError: A source is not recognised, the backend, the level or the device cannot be used, PyTorch or
            transformers is needed and missing, or `out` cannot be written.
    """
    check_range("--timeout", seconds, 0, MOST_SECONDS)
    check_range("--sample", sample, 1, MAX_SAMPLES)
    check_range("--max-values", max_values, 1, _MOST_VALUES)
    check_range("--jobs", jobs, 1, _MOST_JOBS)
    found = find_sources([sources] if isinstance(sources, str | Path) else sources)
    backend = backend or _default_backend(found)
    _check_request(found, backend, level)
    port_sources = draw_sources(found, sample, seed, max_values)
    folder = choose_folder(out, "port")
    _check_installation(port_sources, backend, device)
    notes = _notes_on_draw(len(found), len(port_sources), sample, seed, max_values)
    notes += _notes_on_sharing(min(jobs, len(port_sources)), device)

    plans = [SamplePlan(source, backend, device, level, folder.absolute()) for source in port_sources]
    lists = SAMPLE_LISTS if any(source.kind == "graphnet" for source in port_sources) else ()
    with owning(folder, "port", writes=(SAMPLES, *lists)) as run_folder:
        for plan in plans:
            _refuse_foreign_folders(plan)
        earlier = {plan: result for plan in plans if resume and (result := read_record(plan))}
        if outdated := sum(map(is_of_first_format, earlier)):
            notes.append(
                f"{outdated:,} samples were judged by a version that neither lowered operators nor rescaled weights: "
                "--restart judges them anew"
            )
        waiting = [plan for plan in plans if plan not in earlier]

        def on_start(plan: SamplePlan, finished: int) -> None:
            progress(Task("Porting", plan.source.name), len(earlier) + finished, len(plans))

        results = earlier | dict(zip(waiting, run_samples(waiting, jobs, seconds, on_start), strict=True))
        samples = [replace(results[plan], source=plan.source.origin) for plan in plans]
        return _report(run_folder, plans, samples, len(earlier), notes)


def _notes_on_draw(found: int, drawn: int, sample: int | None, seed: int, max_values: float | None) -> list[str]:
    if drawn == found and sample in (None, found):
        return []
    if drawn == found:
        return [f"--sample asks for more than the {found:,} there are, so all were taken"]
    limit = "" if max_values is None else f" under {max_values:,.0f} values"
    if drawn == sample:
        return [f"{drawn:,} samples{limit} were drawn from {found:,}, with the seed {seed}"]
    return [f"all {drawn:,} samples{limit} were taken, of {found:,}"]


def _notes_on_sharing(jobs: int, device: str) -> list[str]:
    if jobs > 1 and not parse_device(device).is_cpu:
        return [f"{jobs} jobs shared {device}, which disturbs the speed-ups and the scores"]
    if jobs > core_count():
        return [f"{jobs} jobs shared {core_count()} cores, which disturbs the speed-ups and the scores"]
    return []


def _refuse_foreign_folders(plan: SamplePlan) -> None:
    """A sample's folders are made afresh, so those that no port of it made must not be there."""
    if (plan.folder / RECORD).is_file() or plan.stage_file.is_file():
        return
    graphnet = [plan.graphnet_folder] if plan.source.kind == "graphnet" else []
    for folder in (plan.folder, plan.triton_model, *graphnet):
        if folder.is_file() or (folder.is_dir() and any(folder.iterdir())):
            raise foreign(folder)


def _report(
    folder: RunFolder, plans: list[SamplePlan], samples: list[SampleResult], resumed: int, notes: list[str]
) -> Porting:
    backend = plans[0].backend
    level = plans[0].level
    from_graphnet = [sample for sample, plan in zip(samples, plans, strict=True) if plan.source.kind == "graphnet"]
    if from_graphnet:
        write_sample_lists(from_graphnet, folder.drafts)

    served = [sample for sample, plan in zip(samples, plans, strict=True) if plan.triton_model.is_dir()]
    if unproved := [sample.name for sample in served if not sample.passes(level)]:
        notes = [
            *notes,
            f"models/ also holds exports that failed, so remove them before you serve it: {some(unproved)}",
        ]

    judgement = _judge(samples, level)
    result = Porting(
        verdict=judgement.verdict,
        reason=judgement.reason,
        backend=backend,
        samples=samples,
        levels=score_levels(samples),
        resumed=resumed,
        folder=folder.path,
        causes=by_cause(samples, level),
        sources=by_source(samples, level),
        notes=notes,
    )
    table = pd.DataFrame(map(asdict, samples)).astype({"level": "Int64"})
    table["causes"] = table["causes"].str.join("; ")
    tables = result.grouped_tables() | {f"Samples through {backend}": result.rows()}
    sections = {"tables": tables, "plot": levels_plot(result.levels, level)}
    folder.publish(result, setup=Setup(device=plans[0].device), samples=table, sections=sections)
    return result


def _default_backend(sources: list[PortSource]) -> str:
    return "inference" if any(source.kind == "card" for source in sources) else "torch_to_paddle"


def _check_request(sources: list[PortSource], backend: str, level: int) -> None:
    if not sources:
        raise ZooError("name a source")
    if backend not in BACKENDS:
        raise ZooError(f"unknown backend {backend!r}: choose {', '.join(BACKENDS)}")
    if level not in LEVELS:
        raise ZooError(f"--level must be a whole number from {LEVELS[0]} to {LEVELS[-1]}, not {level}")
    for source in sources:
        if source.kind == "card":
            layer_source_of(load_card(source.location), "go through a backend")
    cards = [source.name for source in sources if source.kind == "card"]
    if cards and backend == "torch_to_paddle":
        raise ZooError(f"{cards[0]} is a Paddle model already: choose another --backend")


def _check_installation(sources: list[PortSource], backend: str, device: str) -> None:
    """What would fail every sample alike is refused now, and not counted against the samples."""
    needed = []
    if any(source.kind != "card" for source in sources):
        needed.append("torch")
    if any(source.kind == "hub" for source in sources):
        needed.append("transformers")
    missing = [package for package in needed if not importlib.util.find_spec(package)]
    if missing:
        raise ZooError(f"porting needs {' and '.join(missing)}: install the `port` extra, as in: pip install '.[port]'")
    if backend == "cinn" or device != "cpu":
        with Worker() as worker:
            worker.call(check_backend, backend, device)


def _judge(samples: list[SampleResult], level: int) -> Judgement:
    verdicts: list[Verdict] = ["pass" if sample.passes(level) else "fail" for sample in samples]
    passed = verdicts.count("pass")
    score = error_aware_score(samples, level)
    return Judgement(worst(verdicts), f"{passed} of {len(samples)} pass at t = {level}, where ES is {score:.3f}")
