"""How often `zoo upgrade`'s speed verdict errs on this machine: python -m tests.proofs.upgrade"""

import os
import tempfile
from collections import Counter
from pathlib import Path

from tests.planted import Slowed
from tests.support import ROOT, write_tiny_card
from zoo.benchmarking.findings import Trial, speed
from zoo.runtime.environments import CURRENT, Stack
from zoo.workloads.catalogue import Inference

if __name__ == "__main__":
    os.environ["PYTHONPATH"] = str(ROOT)
    with tempfile.TemporaryDirectory() as scratch:
        network = {"architecture": "resnet50", "stages": [2, 2], "width": 32}
        card = write_tiny_card(Path(scratch), network=network, recipe={"resize": 128, "crop": 128})
        trial = Trial(Stack(CURRENT), Stack(CURRENT), "cpu", Path(scratch))
        for name, case in (("against itself", Inference(card, 4)), ("20% slower", Slowed(card, 4))):
            found = [next(speed(trial, name, (Inference(card, 4), case), 0.1, 20)) for _ in range(10)]
            print(name, dict(Counter(finding.status for finding in found)), [f.detail.split()[0] for f in found])
