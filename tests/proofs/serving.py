"""The backend under load and through faults: python -m tests.proofs.serving [soak] [recovery] [resnet]"""

import os
import signal
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

import numpy as np
import psutil

import zoo
from checkpoints.card import DEFAULT_CARD
from checkpoints.loading import load_weights
from serving.client import Client, RequestError
from serving.devices import CPU
from tests.serving.stand_ins import stubs_of
from tests.support import descendants, wait_for, write_tiny_card
from zoo.bench.remote import RemoteWorkload
from zoo.bench.workloads import Burst, Inference, Serving
from zoo.core.ratios import compare
from zoo.runtime.known_answer import noise
from zoo.runtime.runners import open_runner
from zoo.runtime.workers import Worker


def soak():
    card = write_tiny_card(Path())
    pool = noise(card, 0, 64)
    with open_runner("eager", card, load_weights(card), CPU) as runner:
        expected = runner(pool)
    malformed = (pool[:1, :2], pool[:1].astype(np.float64), pool[:40])
    zoo.export(card, "small", ensemble=False)

    def client(seed, count):
        random, refused = np.random.default_rng(seed), 0
        with closing(Client(server.endpoints.url(("http", "grpc")[seed % 2]), card.name)) as connection:
            for _ in range(count):
                rows, bad = random.integers(0, 64, random.integers(1, 9)), random.random() < 0.05
                try:
                    answer = connection.infer({"input": malformed[rows[0] % 3] if bad else pool[rows]})
                except RequestError as error:
                    assert bad and error.invalid, error
                    refused += 1
                else:
                    assert not bad and np.abs(answer["logits"] - expected[rows]).max() < 1e-4
        return refused

    with zoo.serve(repository="small") as server, ThreadPoolExecutor(32) as clients:
        for name, count in (("warm-up", 125), ("soak", 625)):
            refused = sum(clients.map(client, range(count, count + 32), [count] * 32))
            memory = sum(p.memory_info().rss for p in (psutil.Process(server.pid), *descendants(server.pid)))
            print(f"{name}: {32 * count} requests, {refused} malformed refused, all others right; {memory >> 20} MiB")


def start(case, resources):
    return RemoteWorkload(resources.enter_context(Worker()), case, resources)


def resnet():
    card = zoo.load_card(DEFAULT_CARD)
    local = partial(start, Burst(Inference(card, 8), 4))
    for protocol in ("grpc", "http"):
        served = Serving(card, protocol=protocol, requests=32)
        print(protocol, compare(local, partial(start, served), 20))


def recovery():
    card = write_tiny_card(Path())
    batch = noise(card, 0)
    with open_runner("eager", card, load_weights(card), CPU) as runner:
        expected = runner(batch)

    def time_the_restart(signal_number, what):
        restarts, answer = server.restarts, None
        stubs_of(server.pid, card.name)[0].send_signal(signal_number)
        began = time.monotonic()
        while answer is None:
            assert time.monotonic() - began < 300 and server.failure is None
            time.sleep(0.1)
            with suppress(zoo.ZooError), closing(Client(server.endpoints.url("http"), card.name)) as client:
                answer = client.infer({"input": batch})["logits"]
        assert np.abs(answer - expected).max() < 1e-4
        print(f"right answers {time.monotonic() - began:.1f} s after {what}")
        wait_for(lambda: server.restarts == restarts + 1)

    events = []
    with zoo.serve(card, repository="faults", report=events.append) as server:
        time_the_restart(signal.SIGKILL, "the backend's process was killed")
    with zoo.serve(repository="faults", report=events.append) as server:
        time_the_restart(signal.SIGSTOP, "it hung")
    with zoo.serve(repository="faults", report=events.append) as server:
        bad = Path("faults", card.name, "2")
        bad.mkdir()
        (bad / "model.pdmodel").write_text("not a program")
        wait_for(lambda: any("did not load" in event for event in events))
        time_the_restart(signal.SIGKILL, "a crash beside a bad version")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        for part in sys.argv[1:] or ("soak", "recovery", "resnet"):
            {"soak": soak, "recovery": recovery, "resnet": resnet}[part]()
