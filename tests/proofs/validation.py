"""Validation with the real weights: python -m tests.proofs.validation VAL_FOLDER [same] [causes] [scale]"""

import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd

import zoo
from checkpoints.card import DEFAULT_CARD
from checkpoints.progress import silent
from tests.support import ZOO, card_file, wait_for, write_tiny_card, zoo_json
from zoo.bench.model_steps import inference
from zoo.core.cluster import Cluster
from zoo.core.timing import measure
from zoo.data.dataset import read_dataset
from zoo.evaluation.scoring import owning_for_scores, score
from zoo.runtime.session import SessionOptions, open_session

CARD = zoo.load_card(DEFAULT_CARD)


def same(data):
    common = ["validate", DEFAULT_CARD, "--data", str(data), "--limit", "70", "--loader", "reference"]
    zoo_json(*common, "--out", "base")

    def report(name, folder):
        result = zoo.compare("base", folder)
        print(f"{name}: {len(result.changed)} changed, logits within {result.largest_logit_difference:.1e}")
        assert not result.changed

    with zoo.serve() as server:
        runners = ["eager", "legacy", "pir", server.endpoints.url("http"), server.endpoints.url("grpc")]
        for option in [*(("--runner", name) for name in runners), *(("--batch-size", n) for n in (1, 7, 64))]:
            report(option, zoo_json(*common, *option)["folder"])
    launch = [sys.executable, "-m", "paddle.distributed.launch", "--master", "127.0.0.1:29617", "--host", "127.0.0.1"]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    subprocess.run(
        [*launch, "--nproc_per_node", "2", ZOO, *common, "--out", "two"], env=environment, capture_output=True
    )
    report("2 processes", "two")
    with subprocess.Popen([ZOO, *common, "--out", "killed"], stderr=subprocess.DEVNULL) as process:
        wait_for(lambda: any(file.stat().st_size > 80_000 for file in Path("killed").glob("journal/*.records")))
        process.kill()
    report(f"resumed after {zoo_json(*common, '--out', 'killed')['resumed']}", "killed")


def causes(data):
    def plant(name, options, **recipe):
        card = CARD.model_copy(update={"recipe": CARD.recipe.model_copy(update=recipe)})
        result = zoo.validate(card, data, diagnose=True, **options)
        print(
            f"{name}: top-1 {result.top1:.1%}:", result.diagnosis and (result.diagnosis.cause, result.diagnosis.detail)
        )

    plant("scaling", {"limit": 60}, divisor=1.0)
    plant("mean and std", {"limit": 60}, std=(1 / 255,) * 3)
    dataset = read_dataset(data, CARD.class_table)
    pd.DataFrame({"file": dataset.files, "label": dataset.labels - 1}).query("label >= 0").to_csv("l.csv", index=False)
    plant("labels", {"labels": "l.csv", "limit": 40})
    zoo.validate(CARD, data, limit=24, out="few")
    plant("resize filter", {"limit": 24, "baseline": "few"}, filter="pillow-bilinear")
    plant("crop", {"limit": 24, "baseline": "few"}, resize=256)
    plant("healthy", {"limit": 24, "baseline": "few"})


def scale(data):
    dataset, ratios = read_dataset(data, CARD.class_table), []
    with open_session(CARD, SessionOptions()) as session:
        described, alone = session.describe(), inference(CARD, session.runner, session.batch_size)
        for turn in range(5):
            with owning_for_scores(Path(f"t{turn}"), "validate", None) as folder:
                rate = score(session, described, dataset.subset(120), folder, Cluster(), silent).samples_per_second
            ratios.append(rate / measure("", alone, 4).items_per_second)
    print(
        f"end to end against the model alone: median {statistics.median(ratios):.2f} of", [round(r, 2) for r in ratios]
    )
    # A small network on the same pictures and classes: its own memory would hide less of any growth.
    network = {"architecture": "resnet50", "stages": [1], "width": 8}
    small = card_file(write_tiny_card(Path(), classes="imagenet-1k", network=network, recipe=CARD.recipe))
    for copies in (1, 10):
        for copy in range(copies):
            Path(f"d{copies}").mkdir(exist_ok=True)
            Path(f"d{copies}/{copy}").symlink_to(dataset.root)
        rows = (
            f"{c}/{file} {label}\n"
            for c in range(copies)
            for file, label in zip(dataset.files, dataset.labels, strict=True)
        )
        Path(f"d{copies}/list").write_text("".join(rows))
        process = subprocess.Popen([ZOO, "validate", small, "--data", f"d{copies}/list"], stdout=subprocess.DEVNULL)
        peak = 0
        while process.poll() is None:  # getrusage would count this process's own memory from before the exec
            peak = max(
                [peak, *map(int, re.findall(r"VmHWM:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text()))]
            )
            time.sleep(0.1)
        print(f"{copies * len(dataset)} images: peak {peak >> 10} MiB")
    Path("big/0").mkdir(parents=True)
    Path("big/0/0.JPEG").touch()
    Path("big/list").write_text("".join(f"{n % 1000}/{n}.JPEG {n % 1000}\n" for n in range(1_300_000)))
    start = time.perf_counter()
    print(len(read_dataset("big/list", CARD.class_table)), f"rows in {time.perf_counter() - start:.1f} s")


if __name__ == "__main__":
    folder = Path(sys.argv[1]).absolute()
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        for part in sys.argv[2:] or ("same", "causes", "scale"):
            {"same": same, "causes": causes, "scale": scale}[part](folder)
