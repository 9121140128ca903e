"""How often `zoo upgrade`'s speed verdict errs on this machine: python -m tests.proofs.upgrade"""

import os
import tempfile
from collections import Counter
from pathlib import Path

from tests.planted import Slowed
from tests.support import ROOT, write_tiny_card
from zoo.bench.workloads import Inference
from zoo.jobs.upgrade.speed import SpeedLimits, same_speed
from zoo.jobs.upgrade.versions import VersionPair
from zoo.runtime.environments import CURRENT, Stack

if __name__ == "__main__":
    os.environ["PYTHONPATH"] = str(ROOT)
    with tempfile.TemporaryDirectory() as scratch:
        network = {"architecture": "resnet50", "stages": [2, 2], "width": 32}
        card = write_tiny_card(Path(scratch), network=network, recipe={"resize": 128, "crop": 128})
        versions = VersionPair(Stack(CURRENT), Stack(CURRENT))
        limits = SpeedLimits(slowdown=0.1, budget=20)
        for name, case in (("against itself", Inference(card, 4)), ("20% slower", Slowed(card, 4))):
            findings = [next(same_speed(versions, name, Inference(card, 4), case, limits)) for _ in range(10)]
            print(name, dict(Counter(finding.status for finding in findings)))
            for finding in findings:
                print(f"  {finding.detail}")
