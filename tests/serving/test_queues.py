"""A model's queue: it never waits for a timer, and an overload is refused."""

import re
import shutil
from collections import Counter
from contextlib import closing

import numpy as np
import pytest
import requests
import tritonclient.grpc as grpc
from tritonclient.utils import np_to_triton_dtype

import zoo
from serving import placement
from serving.client import Client
from serving.devices import CPU
from serving.errors import ServingError
from serving.options import Options
from serving.queues import Shedding, queue_limit
from serving.repository import read_config, write_config
from tests.serving import models
from tests.serving.stand_ins import stubs_of
from tests.support import wait_for
from zoo.deployment.candidates import Candidate

BACKLOG, BATCH = 300, 32
REFUSED = "StatusCode.UNAVAILABLE"
ROW = np.ones((1, 4), np.float32)


def limit_of(text):
    return {"parameters": {"queue_limit": {"string_value": text}}}


@pytest.mark.parametrize(
    ("written", "config", "limit"),
    [
        ('backend: "paddle" # dynamic_batching {}', {"dynamic_batching": {}}, 256),
        ('backend: "paddle"', {}, None),
        ("dynamic_batching {}", {"dynamic_batching": {}}, None),
        ("dynamic_batching {}", limit_of("7"), 7),
        ('backend: "paddle"', {"dynamic_batching": {}} | limit_of("0"), None),
    ],
)
def test_the_limit_is_the_parameters_or_comes_with_completed_batching(tmp_path, written, config, limit):
    (tmp_path / "config.pbtxt").write_text(written)
    assert queue_limit(config, tmp_path) == limit


def test_tuning_keeps_the_limit_that_came_with_completed_batching(tiny, tmp_path):
    config = Candidate("float32", 1, 1, 4, 0).applied({"backend": "paddle", "max_batch_size": 8}, tiny, CPU)
    write_config(tmp_path, config)
    assert queue_limit(config, tmp_path) == 256


@pytest.mark.parametrize("text", ["", "-1", "many", "9" * 5000])
def test_a_limit_that_is_no_count_is_refused(tmp_path, text):
    with pytest.raises(ServingError, match="queue_limit must be a whole number"):
        queue_limit(limit_of(text), tmp_path)


def test_a_queue_that_refills_as_fast_as_it_is_refused_still_gets_answers():
    shedding = Shedding(limit=256)
    refused = [shedding.refuses(BATCH, waiting=256 + 3 * BATCH) for _ in range(8)]
    assert refused == [True, True, True, False] * 2


def test_refusals_end_once_another_instance_has_cut_the_queue():
    shedding = Shedding(limit=256)
    assert [shedding.refuses(BATCH, waiting) for waiting in (1000, 256, 257, 0)] == [True, False, True, False]


@pytest.fixture(scope="module")
def repository(tmp_path_factory, tiny):
    root = tmp_path_factory.mktemp("models")
    zoo.export(tiny, root)
    for unused in ("classify", "codec", "ensemble"):
        shutil.rmtree(root / f"tiny_{unused}")
    models.write_double(root / "double")
    pair = models.write_double(root / "pair")
    shape = {"instance_group": [{"kind": "KIND_CPU", "count": 2}], "metric_tags": {"team": "a"}}
    write_config(pair, read_config(pair) | shape | limit_of("100"))
    return root


@pytest.fixture(scope="module")
def server(repository):
    """Each model's batcher starts only when BACKLOG requests wait, so no test depends on how fast they are sent."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TRITONSERVER_DELAY_SCHEDULER", str(BACKLOG))
        with zoo.serve(repository=repository) as running:
            yield running


def metric(server, name, model):
    text = requests.get(server.endpoints.url("metrics") + "/metrics", timeout=10).text
    found = re.search(rf'^{name}{{.*model="{model}".*}} (\S+)', text, re.MULTILINE)
    return found and float(found[1])


def flood(server, model, name, array):
    """For each of BACKLOG requests, its error's status or None."""
    tensor = grpc.InferInput(name, list(array.shape), np_to_triton_dtype(array.dtype)).set_data_from_numpy(array)
    answers = []
    with closing(grpc.InferenceServerClient(server.endpoints.url("grpc").partition("//")[2])) as client:
        for _ in range(BACKLOG):
            client.async_infer(model, [tensor], lambda result, error: answers.append(error and error.status()))
        wait_for(lambda: len(answers) == BACKLOG)
    return answers


@pytest.mark.slow
@pytest.mark.parametrize("model", ["double", "tiny", "tiny_preprocess"])
def test_a_backlog_is_cut_to_the_limit_by_a_batcher_without_a_timer(server, tiny, photos, model):
    request = {
        "double": ("x", ROW),
        "tiny": ("input", np.ones((1, *zoo.load_card(tiny).recipe.shape), np.float32)),
        "tiny_preprocess": ("file", np.array([[next(photos.rglob("*.jpg")).read_bytes()]], object)),
    }[model]
    errors = flood(server, model, *request)
    assert Counter(errors) == {REFUSED: BATCH, None: BACKLOG - BATCH}  # 268 wait behind the first batch, then 236
    with closing(Client(server.endpoints.url("grpc"), model)) as client:
        assert client.config()["dynamic_batching"].keys() <= {"preferred_batch_size"}  # no policy, and so no timer
    if model != "tiny_preprocess":
        assert metric(server, "paddle_request_errors_total", model) == BATCH


@pytest.mark.slow
def test_the_limit_holds_with_metrics_turned_off(tmp_path, monkeypatch):
    models.write_double(tmp_path / "double")
    monkeypatch.setenv("TRITONSERVER_DELAY_SCHEDULER", str(BACKLOG))
    monkeypatch.setattr("serving.supervisor.size_arguments", lambda installation: ["--allow-metrics=false"])
    with zoo.serve(repository=tmp_path) as server:
        assert Counter(flood(server, "double", "x", ROW)) == {REFUSED: BATCH, None: BACKLOG - BATCH}
        with pytest.raises(requests.ConnectionError):
            metric(server, "paddle_request_errors_total", "double")


@pytest.mark.slow
def test_instances_share_a_limit_and_it_outlives_a_reload_with_the_counters(server, repository):
    def served():
        errors = Counter(flood(server, "pair", "x", ROW))
        assert errors.keys() == {None, REFUSED}
        assert 100 - BATCH < errors[None] <= 100 + 2 * BATCH
        return errors[None]

    rows = served()
    before = stubs_of(server.pid, "pair")
    write_config(repository / "pair", read_config(repository / "pair") | limit_of("101"))
    wait_for(lambda: not any(stub.is_running() for stub in before))
    rows += served()
    assert metric(server, "paddle_predictor_rows_total", "pair") == rows
    assert metric(server, "nv_inference_pending_request_count", "pair") == 0
    assert server.restarts == 0


@pytest.mark.parametrize(("counts", "threads"), [([1], 8), ([2], 4), ([1, 2], 2), ([9], 1)])
def test_instances_share_the_cores(tmp_path, monkeypatch, counts, threads):
    monkeypatch.setattr(placement, "core_count", lambda: 8)
    config = {"instance_group": [{"kind": "KIND_CPU", "count": count} for count in counts]}
    assert placement.place(tmp_path / "1", config, Options(), None, [])[1].threads == threads
