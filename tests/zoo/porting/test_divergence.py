"""A reference in float64 tells a mistranslation from rounding. Both are failures."""

from pathlib import Path

import numpy as np
import torch

from tests.zoo.porting.samples import in_process
from zoo.porting.backends import TorchToPaddle
from zoo.porting.judging import Example, judge_port
from zoo.porting.originals import from_factory
from zoo.porting.table import OPERATORS


def factory(module, example):
    Path("mine.py").write_text(
        f"import torch\nfrom torch import nn\ndef model(): return {module}, {example}\n"
        "class Padded(nn.TransformerEncoder):\n"
        "    def forward(self, x): return super().forward(x, src_key_padding_mask=torch.arange(5).expand(2, 5) > 2)\n"
        "class Choice(nn.Module):\n"
        "    def forward(self, x): return (x + 1).tanh().argmax(1)\n"
        "class Chaos(nn.Module):\n"
        "    def forward(self, x):\n"
        "        for _ in range(10):\n"
        "            x = (6 * x).sin().exp()\n"
        "        return x\n"
    )
    return "mine.py:model"


def test_rounding_that_a_model_magnifies_is_called_so():
    result = in_process(factory("Chaos()", "torch.randn(2, 500)"), timed=False)
    assert (result.status, result.causes) == ("mismatch", ("rounding",))
    assert "no mistranslation: against float64" in result.detail


def test_a_slight_mistranslation_is_not_taken_for_rounding(monkeypatch):
    monkeypatch.setitem(OPERATORS, "gelu", lambda n, x, approximate: f"F.gelu({x}, True)")
    module = "nn.Sequential(nn.Linear(64, 64), nn.GELU(), Chaos())"
    result = in_process(factory(module, "torch.randn(2, 64)"), timed=False)
    assert (result.status, result.causes) == ("mismatch", ("differs at aten.gelu.default",))


def test_a_wrong_shape_is_traced_to_its_node(monkeypatch):
    monkeypatch.setitem(OPERATORS, "relu", lambda n, x: f"F.relu({x})[:, 1:]")
    result = in_process(factory("nn.Sequential(nn.ReLU(), nn.Tanh())", "torch.randn(2, 64)"), timed=False)
    assert (result.status, result.causes) == ("shape_mismatch", ("differs at aten.relu.default",))


def test_a_choice_that_rounding_tips_is_no_mistranslation(monkeypatch):
    monkeypatch.setitem(OPERATORS, "tanh", lambda n, x: f"paddle.tanh({x}) + 1e-7 * paddle.arange(4.0)")
    result = in_process(factory("Choice()", "torch.zeros(2, 4)"), timed=False)
    assert (result.status, result.causes) == ("mismatch", ("rounding",))
    assert "it tips a choice at argmax" in result.detail


def test_a_module_that_its_export_does_not_follow_is_not_taken_for_rounding():
    module = "Padded(nn.TransformerEncoderLayer(8, 2, 16, batch_first=True), 1)"
    result = in_process(factory(module, "torch.randn(2, 5, 8)"), timed=False)
    assert result.causes == ("torch.export's program does not compute what the module does",)


def test_an_export_that_onednn_makes_worse_does_without_it_at_any_level(paddle):
    original = from_factory((torch.nn.Linear(64, 64), torch.randn(2, 64)))
    port = TorchToPaddle(folder=Path("ported"))
    port(original)
    example = Example(original.inputs, [output + np.float32(5e-6) for output in original(*original.inputs)])
    judged = judge_port(port, lambda x: [x * np.nan], [example], wanted_level=-6)
    assert (judged.result.status, judged.result.level, judged.onednn) == ("mismatch", -5, False)
