"""`zoo bisect` and the operator table, on real Paddle versions: python -m tests.proofs.bisect [versions] [operators]"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from checkpoints.card import DEFAULT_CARD, load_card
from serving.programs import find_program
from tests.planted import SlowPooling
from tests.serving.models import write_upsampling
from tests.support import ROOT, ZOO
from zoo.cli.upgrade import show_slowdowns
from zoo.jobs.upgrade.slowdowns import explain_slowdown
from zoo.jobs.upgrade.speed import cases_of
from zoo.jobs.upgrade.versions import VersionPair
from zoo.runtime.environments import Stack

SEE_THE_TESTS = f"import sys; sys.path.append({str(ROOT)!r})"


class StackWithTests(Stack):
    """Its workers can import the planted faults."""

    def worker(self, mode=None):
        worker = super().worker(mode)
        worker.call(exec, SEE_THE_TESTS)
        return worker


def upsampling_breaks_in_3_3_0():
    """Exports only travel forward, so the good version makes them."""
    for mode in ("legacy", "pir"):
        with tempfile.TemporaryDirectory() as scratch:
            with StackWithTests("3.0.0").worker(mode) as worker:
                model = worker.call(write_upsampling, Path(scratch) / "upsampling")
            assert find_program(model / "1").program.kind == mode
            print(f"\nConv2D then Upsample, in a {mode} export by 3.0.0", flush=True)
            command = [ZOO, "bisect", "3.0.0", "3.3.1", "--model", model.name, "--out", "run"]
            exit_code = subprocess.run(command, cwd=scratch).returncode
            result = json.loads((Path(scratch) / "run/result.json").read_text())
            assert (exit_code, result["first_bad"], result["last_good"]) == (1, "3.3.0", "3.2.2")


def a_planted_operator_heads_the_table():
    """Across the two versions whose operators' names differ most."""
    versions = VersionPair(StackWithTests("2.6.2"), StackWithTests("3.3.1"))
    cases = cases_of(load_card(DEFAULT_CARD), "cpu", None)
    for name in ("inference", "training"):
        slowdown = explain_slowdown(versions, f"ResNet50 {name}", cases[name], SlowPooling(cases[name]))
        show_slowdowns([slowdown], "2.6.2", "3.3.1 with a slow pool2d")
        assert slowdown.operators[0].operator == "pool2d"
        (convolution,) = [row for row in slowdown.operators if row.operator == "conv2d"]
        assert convolution.old_calls == convolution.new_calls == 53


PROOFS = {"versions": upsampling_breaks_in_3_3_0, "operators": a_planted_operator_heads_the_table}

if __name__ == "__main__":
    for chosen in sys.argv[1:] or PROOFS:
        PROOFS[chosen]()
