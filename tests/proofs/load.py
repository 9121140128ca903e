"""`zoo bench load` against what is known: python -m tests.proofs.load [stub] [resnet] [brief]

`stub` takes about 3 minutes. `resnet` takes about 13, and needs `perf_analyzer` on the PATH. Both want a quiet machine.
`brief` only shows that they run: its figures mean nothing.
"""

import csv
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import zoo
from checkpoints.card import DEFAULT_CARD
from tests.queues import highest_md1_rate
from tests.stub_endpoint import stub_endpoint
from zoo.bench.requests import meet_each_batch_size
from zoo.core.ratios import speed_ratio

CONCURRENCY = 8
PAIRS = 12


def stub(brief):
    """The stub is an M/D/1 queue, so Erlang's formula gives its highest rate."""
    met = []
    for protocol, service, p99_ms in (("http", 0.02, 100), ("grpc", 0.01, 100)):
        known = highest_md1_rate(service, p99_ms / 1000)
        with stub_endpoint(service=service) as endpoint:
            result = zoo.bench_load(endpoint.urls[protocol], p99_ms=p99_ms, budget=8 if brief else 75)
        ratio = (result.max_rate or 0) / known
        met.append(result.verdict == "pass" and abs(ratio - 1) <= 0.1)
        print(f"{protocol}, {1000 * service:g} ms a request, --p99 {p99_ms}: {result.verdict} ({result.reason})")
        print(f"  the known rate is {known:.1f}/s, and the one found is {ratio:.3f} of that")
    for stalls in ({}, {150: 1.0}):
        with stub_endpoint(service=0.01, stalls=stalls) as endpoint:
            result = zoo.bench_load(endpoint.urls["http"], p99_ms=100, rates=[50], budget=8 if brief else 15)
        p99 = result.curve[0].p99
        met.append(p99 > 800 and result.verdict == "fail" if stalls else result.verdict == "pass")
        print(f"50/s {'with a stall of 1 s' if stalls else 'without a stall'}: p99 {p99:.0f} ms, {result.verdict}")
    return all(met)


def perf_analyzer_rate(url, seconds):
    """It averages three windows. So wide a threshold of stability makes those the first three."""
    protocol, _, address = url.partition("://")
    command = ["perf_analyzer", "-m", DEFAULT_CARD, "-i", protocol, "-u", address, "-f", "perf.csv", "-s", "999"]
    command += ["--concurrency-range", str(CONCURRENCY), "--measurement-interval", str(round(1000 * seconds / 3.6))]
    command += ["--input-data", "tensors"]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    with Path("perf.csv").open() as table:
        return float(next(csv.DictReader(table))["Inferences/Second"])


def our_rate(url, seconds):
    result = zoo.bench_load(url, scenario="offline", inputs="picture.npy", concurrency=CONCURRENCY, budget=seconds)
    assert not result.errors and not result.wrong, result.reason
    return result.curve[0].rate


def resnet(brief):
    """Both keep the same number in flight on the same server, and take turns to go first."""
    if not shutil.which("perf_analyzer"):
        sys.exit("perf_analyzer is not on the PATH")
    # Both send the same picture, so that the values cannot change what the model costs.
    picture = np.random.default_rng(0).random((1, 3, 224, 224), np.float32)
    np.save("picture.npy", picture)
    Path("tensors").mkdir()
    picture.tofile("tensors/input")
    met = []
    zoo.export(DEFAULT_CARD, "models", ensemble=False)
    with zoo.serve(repository="models") as server:
        meet_each_batch_size(f"{server.endpoints.url('grpc')}/{DEFAULT_CARD}", {"input": picture}, CONCURRENCY)
        for protocol in ("grpc", "http"):
            pairs = []
            for number in range(1 if brief else PAIRS):
                order = (our_rate, perf_analyzer_rate) if number % 2 else (perf_analyzer_rate, our_rate)
                rates = {measure: measure(server.endpoints.url(protocol), 10 if brief else 15) for measure in order}
                pairs.append((1 / rates[perf_analyzer_rate], 1 / rates[our_rate]))
            speed = speed_ratio(pairs)
            met.append(0.9 <= speed.low <= speed.high <= 1.1)
            ours, theirs = speed.candidate_per_second, speed.baseline_per_second
            print(f"{protocol}: ours {ours:.1f}/s, perf_analyzer's {theirs:.1f}/s: {speed.text()}")
    return all(met)


if __name__ == "__main__":
    parts = [part for part in sys.argv[1:] if part != "brief"] or ["stub", "resnet"]
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        outcomes = [{"stub": stub, "resnet": resnet}[part]("brief" in sys.argv) for part in parts]
    print("met" if all(outcomes) else "missed")
    sys.exit(not all(outcomes))
