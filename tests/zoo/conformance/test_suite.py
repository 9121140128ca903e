"""The suite on operators whose faults are known."""

import numpy as np
import pytest

from serving.devices import CPU
from tests.support import ROOT
from zoo.conformance.cells import run_cell
from zoo.conformance.computations import CellOptions
from zoo.conformance.operators import Operator
from zoo.conformance.suite import OperatorResult, conformance
from zoo.runtime.workers import Worker, WorkerError

SQUARE = ((2, 2),)
OPERATORS = (
    Operator("near for its size", SQUARE, lambda paddle, layout, x: x * 1000.05, lambda x: x * 1000),
    Operator("too far for its size", SQUARE, lambda paddle, layout, x: x * 1000.2, lambda x: x * 1000),
    Operator("not a number", SQUARE, lambda paddle, layout, x: x * float("nan"), np.positive),
    Operator("another shape", SQUARE, lambda paddle, layout, x: x.reshape([4]), np.positive, gradients=0),
    Operator("no kernel", SQUARE, lambda paddle, layout, x: paddle.nn.functional.softmax(x.astype("int32")), np.abs),
    Operator("raises", SQUARE, lambda paddle, layout, x: x.reshape([3]), np.positive),
)


@pytest.fixture(scope="module")
def run_eagerly():
    names = [operator.name for operator in OPERATORS]
    table = "tests.zoo.conformance.test_suite:OPERATORS"
    options = CellOptions("eager", "float32", "NCHW", CPU)
    with Worker(variables={"PYTHONPATH": str(ROOT)}) as worker:
        yield lambda name: worker.call(run_cell, table, names.index(name), options)


@pytest.mark.parametrize(
    ("name", "status", "detail"),
    [
        ("near for its size", "passed", "within 5e-05"),
        ("too far for its size", "wrong", "the output is off by 0.0002"),
        ("not a number", "wrong", "the output is off by nan"),
        ("another shape", "wrong", "the output is [4], not [2, 2]"),
        ("no kernel", "unsupported", "is not registered"),
    ],
)
def test_a_cell_gets_its_status(run_eagerly, name, status, detail):
    outcome = run_eagerly(name)
    assert outcome.status == status
    assert detail in outcome.detail


def test_any_other_exception_keeps_its_traceback(run_eagerly):
    with pytest.raises(WorkerError) as raised:
        run_eagerly("raises")
    assert raised.value.kind == "failed"
    assert "x.reshape([3])" in raised.value.traceback


def test_a_label_leaves_out_what_is_usual():
    usual = OperatorResult("relu", "", "pir", "float32", "NCHW", "passed", "")
    unusual = OperatorResult("conv2d", "3x3/2", "pir", "float64", "NHWC", "passed", "")
    assert usual.label == "relu"
    assert unusual.label == "conv2d 3x3/2 float64 NHWC"


@pytest.mark.slow
def test_planted_faults_get_their_names_and_a_crash_stops_nothing(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.setattr("zoo.conformance.suite.product", lambda dtypes, layouts: [("float32", "NCHW")])
    results = conformance(table="tests.planted:OPERATORS")
    assert {result.op: result.status for result in results if result.mode == "eager"} == {
        "crashes": "crashed",
        "wrong": "wrong",
        "wrong backward": "wrong",
        "raises": "failed",
        "sound": "passed",
    }
    assert [result.status for result in results if result.op == "wrong"] == ["wrong"] * 5
