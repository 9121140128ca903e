"""An export keeps oneDNN where that is right for every input, and only there."""

from pathlib import Path

import numpy as np
import pytest

from serving.devices import CPU
from serving.options import Options
from tests.zoo.porting.samples import port_function
from zoo.runtime.engines import predictor_engine


@pytest.mark.parametrize("factor", ["x.norm(dim=1, keepdim=True)", "(x**3).sum(1, keepdim=True)", "x.sin().sum()"])
def test_a_tensor_that_a_plain_operator_has_read_can_be_used_again(factor):
    result = port_function(f"x * {factor}")
    assert (result.status, result.detail) == ("passed", "")


def test_a_mask_that_selects_nothing_is_served():
    result = port_function("x + x[x > 1].sum()")
    assert result.status == "passed"
    assert result.detail == "oneDNN is off, since with it the export can fail where a mask selects nothing"
    export = predictor_engine(Path("out/samples/build/export"), CPU, Options(onednn=False))
    [bias] = export(np.zeros((1, 64), np.float32))
    assert 0 < np.abs(bias).max() <= 1 / 8
