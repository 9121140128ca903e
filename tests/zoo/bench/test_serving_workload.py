"""What the serving benchmarks put behind Triton."""

from contextlib import ExitStack, closing

import pytest

import zoo
from serving.client import Client
from zoo.bench import workloads


@pytest.mark.slow
@pytest.mark.parametrize(("options", "limit"), [({}, 0), ({"limits_queue": True}, 256)])
def test_the_queue_has_its_limit_only_on_request_and_the_warm_up_is_not_counted(tiny, monkeypatch, options, limit):
    urls = []
    start_clients = workloads.concurrent_requests
    monkeypatch.setattr(
        workloads, "concurrent_requests", lambda url, *rest: urls.append(url) or start_clients(url, *rest)
    )
    with ExitStack() as resources:
        load = workloads.Serving(zoo.load_card(tiny), requests=5, **options).open(resources)
        load.step()
        batching = resources.enter_context(closing(Client(urls[-1]))).config()["dynamic_batching"]
    assert int(batching.get("default_queue_policy", {}).get("max_queue_size", 0)) == limit
    assert len(load.latencies) == 5
