"""`zoo tune` keeps only what is right. No test here judges a speed."""

import json
import math
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

import pytest

import zoo
from checkpoints.errors import ZooError
from checkpoints.progress import silent
from serving.devices import CPU, Device
from serving.onnx_export import lacking_packages
from serving.options import read_options
from serving.programs import find_program
from serving.repository import read_config
from tests.precisions import has_bfloat16, write_labelled_photos
from tests.queues import SimulatedEndpoint, highest_md1_rate
from tests.serving.models import infer
from tests.support import write_photo
from zoo.bench.load.plans import Outcome
from zoo.core.ratios import speed_ratio
from zoo.deployment.candidates import Candidate
from zoo.deployment.precision_settings import is_quantised
from zoo.deployment.precisions import calibration_size
from zoo.deployment.repository import model_config
from zoo.jobs.tune import testbed
from zoo.jobs.tune.accuracy import AccuracyCheck
from zoo.jobs.tune.search import _why_not_held
from zoo.models.sources import source_of
from zoo.reports.runs import read_run
from zoo.runtime.known_answer import noise


def test_a_tensorrt_candidate_is_a_configuration_that_the_backend_reads(tiny):
    usual = model_config(tiny, source_of(tiny).load_weights())
    config = Candidate("tensorrt-fp16", 2, 1, 8, 1).applied(usual, tiny, Device("gpu", 1))
    engine = read_options(config)[0].tensorrt
    assert (engine.precision, engine.opt_shape) == ("trt_fp16", {"input": [8, 3, 32, 32]})
    assert config["instance_group"] == [{"count": 2, "kind": "KIND_GPU", "gpus": [1]}]


def test_whichever_output_is_served_is_checked(tiny, tmp_path):
    source = source_of(tiny)
    config = model_config(tiny, source.load_weights())
    config["output"] = [output for output in config["output"] if output["name"] == "probabilities"]
    right = testbed.Testbed(
        card=tiny,
        weights=source.load_weights(),
        device=CPU,
        config=config,
        concurrency=1,
        dataset=None,
        scratch=tmp_path,
    )
    other = replace(right, weights=source.fresh_weights(1))
    candidate = right.default_candidate()
    with right.serving(candidate) as served:
        assert AccuracyCheck(right, None, tmp_path, silent).objection(candidate, served.url) is None
        assert "probabilities is off" in AccuracyCheck(other, None, tmp_path, silent).objection(candidate, served.url)


@pytest.mark.slow
def test_tune_searches_measures_and_quantises_for_real(tiny):
    """Nothing is replaced. The margin suits the few photos, and the budget leaves time for little but precisions."""
    many_photos = write_labelled_photos(Path("photos"), calibration_size(tiny.recipe) * 2 + 16)
    heard = []
    result = zoo.tune(
        tiny, "r", data=many_photos, concurrency=2, budget=5, margin=0.3, progress=lambda task, *_: heard.append(task)
    )
    tried = {attempt.candidate.arithmetic: attempt for attempt in reversed(result.attempts)}
    assert set(tried) == {"float32", "bfloat16", "int8", *([] if lacking_packages() else ["float32 by ort"])}
    for name, attempt in tried.items():
        if name != "bfloat16" or has_bfloat16():
            assert (name, attempt.rejected) == (name, None)
            assert attempt.samples_per_second > 0
    assert "Calibrating INT8" in heard
    assert any(task.startswith("Measuring again") for task in heard) == (result.gain is not None)

    float32, int8 = (read_run(result.folder / precision) for precision in ("float32", "int8"))
    held_out = set(float32.table.fingerprint) - set(int8.table.fingerprint)
    assert held_out == set(int8.setup.calibration)
    assert len(held_out) == calibration_size(tiny.recipe)
    assert any("calibrate INT8, so only the other" in note for note in result.notes)

    checked = json.loads((int8.folder / "result.json").read_text())["comparison"]
    assert checked["samples"] == len(int8.table)
    assert checked["largest_logit_difference"] > 1e-3  # so it is not the float program

    options, _ = read_options(read_config(Path("r/tiny")))
    assert (options.precision, options.ort) == (result.winner.precision, result.winner.ort)
    assert is_quantised(find_program(Path("r/tiny/1"))) == (result.winner.precision == "int8")
    with zoo.serve(repository="r") as server:
        assert infer(server.endpoints.url("http"), "tiny", noise(tiny, 0))[0].shape == (1, 8)


@pytest.mark.slow
def test_without_labels_the_disagreement_judges_and_too_few_samples_are_said_to_be(tiny, monkeypatch):
    if not has_bfloat16():
        pytest.skip("needs AVX-512")
    for number in range(12):
        write_photo(Path(f"plain/{number}.jpg"), number)
    Path("plain/broken.jpg").write_text("no picture")
    monkeypatch.setattr("zoo.jobs.tune.search.lacking_packages", lambda: ["paddle2onnx"])
    result = zoo.tune(tiny, "r", data="plain", concurrency=2, budget=0.01)
    default, bfloat16, int8 = result.attempts
    assert result.winner == default.candidate
    assert bfloat16.rejected.startswith("accuracy check: ")
    assert "without labels: top-1 differs from float32's on " in bfloat16.rejected
    assert " of 12 samples" in bfloat16.rejected
    assert int8.rejected.startswith("not tried: calibration takes 12 of the 13 samples")
    notes = "\n".join(result.notes)
    for expected in ("has no labels", "left out: broken.jpg", "for lack of paddle2onnx", "the budget ended"):
        assert expected in notes


@pytest.mark.slow
def test_with_no_budget_the_precisions_left_out_are_named_and_a_failure_writes_nothing(tiny, photos):
    result = zoo.tune(tiny, "none", data=photos, p99_ms=0, budget=0)
    assert result.verdict == "fail"
    assert result.notes[-1].endswith("bfloat16, int8")
    assert not Path("none").exists()


def test_an_ort_candidate_is_a_configuration_that_the_backend_reads_and_the_next_one_undoes(tiny):
    usual = model_config(tiny, source_of(tiny).load_weights())
    by_ort = Candidate("float32", 1, 2, 8, 0, ort=True).applied(usual, tiny, CPU)
    options, _ = read_options(by_ort)
    assert (options.ort, options.threads) == (True, 2)
    assert not read_options(Candidate("bfloat16", 1, 2, 8, 0).applied(by_ort, tiny, CPU))[0].ort


def test_calibration_without_data_to_judge_on_is_refused(tiny, photos):
    with pytest.raises(ZooError, match="--calibration needs --data"):
        zoo.tune(tiny, calibration=photos)


@pytest.mark.slow
@pytest.mark.parametrize(("refuses", "winning_batch_size"), [(False, 1), (True, 2)])
def test_under_a_limit_the_highest_rate_wins_if_measuring_again_agrees(tiny, monkeypatch, refuses, winning_batch_size):
    """Simulated queues give the timings: the variation's is the faster, and the default's is over the limit sooner."""
    monkeypatch.setattr("zoo.jobs.tune.search.VARIATIONS", [lambda _, best: [replace(best, batch_size=1)]])
    monkeypatch.setattr(testbed.Testbed, "serving", lambda _, each: nullcontext(testbed.ServedCandidate(each, None)))
    monkeypatch.setattr(AccuracyCheck, "objection", lambda *_: None)

    at_full_load = speed_ratio([(0.015, 0.01)] * 3)
    compared = []
    monkeypatch.setattr("zoo.jobs.tune.search.compare", lambda *_, seconds: compared.append(seconds) or at_full_load)

    def refuse_when_measured_again(plan, record):
        if refuses and compared:
            record.outcomes[::2] = Outcome.ERROR

    def experiment_on(testbed, candidate, p99_ms, seconds):
        variation = SimulatedEndpoint(0.01, spoil=refuse_when_measured_again)
        endpoint = variation if candidate.batch_size == 1 else SimulatedEndpoint(0.015)
        return nullcontext(endpoint.experiment(p99_ms, seconds))

    monkeypatch.setattr("zoo.jobs.tune.search.experiment_on", experiment_on)
    result = zoo.tune(tiny, "r", concurrency=2, p99_ms=60)
    known = [highest_md1_rate(service, 0.06) for service in (0.015, 0.01)]
    assert [attempt.samples_per_second for attempt in result.attempts] == pytest.approx(known, rel=0.1)
    assert all(attempt.p99_ms <= 60 for attempt in result.attempts)
    assert (result.p99_limit_ms, result.rows()[0][1]) == (60, "samples/s within a p99 of 60 ms")
    assert (result.p99_gain.low > 1) == (not refuses)
    assert (result.winner.batch_size, result.gain) == (winning_batch_size, at_full_load)


def test_a_candidate_that_falls_behind_within_the_limit_is_not_said_to_be_over_it():
    trial = SimulatedEndpoint(0.01).experiment(60_000, 0).offer(150, 300)
    assert [_why_not_held(trial, limit) for limit in (60_000, 50)] == ["it falls behind", "p99 is over 50 ms"]


@pytest.mark.slow
def test_under_a_limit_a_real_triton_gets_enough_poisson_arrivals_for_a_p99(tiny, monkeypatch):
    monkeypatch.setattr("zoo.bench.load.trials._GROWTH", math.inf)  # on a busy machine it may fall behind at any rate
    result = zoo.tune(tiny, "r", concurrency=2, p99_ms=60_000, budget=0)
    (attempt,) = result.attempts
    assert (result.verdict, result.winner) == ("pass", attempt.candidate)
    assert 0 < attempt.p50_ms <= attempt.p99_ms
    assert "not official MLPerf" in result.notes[0]
