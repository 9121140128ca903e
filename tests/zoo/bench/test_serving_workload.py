"""What the serving benchmarks put behind Triton."""

import time
from contextlib import ExitStack, closing
from importlib import import_module
from types import SimpleNamespace

import numpy as np
import pytest

import zoo
from benchmarks import triton
from serving.client import Client
from tests.stub_endpoint import stub_endpoint
from zoo.bench import workloads


@pytest.mark.slow
def test_it_serves_an_export_as_it_is_and_the_warm_up_is_not_counted(tiny, monkeypatch):
    urls = []
    start_clients = workloads.concurrent_requests
    monkeypatch.setattr(
        workloads, "concurrent_requests", lambda url, *rest: urls.append(url) or start_clients(url, *rest)
    )
    with ExitStack() as resources:
        load = workloads.Serving(zoo.load_card(tiny), requests=5).open(resources)
        load.step()
        config = resources.enter_context(closing(Client(urls[-1]))).config()
    assert config["parameters"]["onednn"]["string_value"] == "on"  # so that a fallback is never timed in its place
    assert config["parameters"]["queue_limit"]["string_value"] == "256"
    assert len(load.latencies) == 5


@pytest.mark.parametrize(
    ("limit", "groups", "sizes"),
    [
        (0, [], [2]),
        (7, [{"count": 1}], [2, 4, 6]),
        (64, [], [2, 4, 6, 8]),
        (4, [{"count": 2}], [2, 2, 4, 4]),
        (2, [{"count": 1}, {"count": 1, "gpus": [0, 1]}], [2, 2, 2]),
    ],
)
def test_each_batch_that_the_clients_can_make_is_met_twice_by_each_instance(monkeypatch, limit, groups, sizes):
    sent = []
    monkeypatch.setattr(Client, "config", lambda client: {"max_batch_size": limit, "instance_group": groups})
    monkeypatch.setattr(Client, "infer", lambda client, batch: sent.append(len(batch["x"])))
    with stub_endpoint() as stub:
        workloads.meet_each_batch_size(f"{stub.urls['grpc']}/double", {"x": np.ones((2, 4), np.float32)}, 4)
    assert sent == 2 * sizes


def test_a_step_is_timed_by_loadgen_and_a_failed_request_is_no_result():
    request = {"x": np.ones((2, 4), np.float32)}
    with (
        stub_endpoint(service=0.002, fails=lambda number: number == 7) as stub,
        workloads.concurrent_requests(f"{stub.urls['grpc']}/double", [request], 3, 6) as load,
    ):
        started = time.perf_counter()
        seconds_per_row = load.time()
        assert 6 * 0.002 <= 12 * seconds_per_row == pytest.approx(load.clock())
        assert load.clock() < time.perf_counter() - started
        assert (len(stub.arrivals), load.p99()) == (6, None)
        assert stub.most_in_flight <= 3
        with pytest.raises(zoo.ZooError, match="failed a request: planted failure"):
            load.step()


def test_the_suite_tracks_latency_under_poisson_arrivals(monkeypatch):
    monkeypatch.setattr(triton, "QUICK", False)
    benchmark = triton.Requests()
    request = {"x": np.ones((1, 4), np.float32)}
    with (
        stub_endpoint(stalls={100: 0.4}) as stub,
        workloads.concurrent_requests(f"{stub.urls['http']}/double", [request], 1, 64) as benchmark.workload,
    ):
        benchmark.time_request()
        assert benchmark.timer() == benchmark.workload.clock() / 64
        # With one in flight, a closed loop would have one slow request, which a p99 of 300 leaves out.
        assert benchmark.track_p50() <= benchmark.track_p99() > 0.2
        assert len(stub.arrivals) == 64 + 300


def test_a_load_is_still_made_of_its_latencies():
    assert import_module("zoo.workloads.served").Load(print, 1, latencies=[3.0, 1.0, 2.0]).percentile(50) == 2


def test_the_closed_loop_of_a_commit_without_loadgen_gives_no_percentile_to_compare(monkeypatch):
    monkeypatch.setattr(triton, "QUICK", False)
    benchmark = triton.Requests()
    benchmark.workload = SimpleNamespace(latencies=[0.5] * 400)
    assert np.isnan([benchmark.track_p50(), benchmark.track_p99()]).all()
