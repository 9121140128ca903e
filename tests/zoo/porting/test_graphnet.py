"""Reading a GraphNet sample."""

from pathlib import Path

import pytest

from checkpoints.errors import ZooError
from tests.zoo.porting.samples import in_process, write_sample


def test_a_vmap_that_is_written_out_in_raw_calls_is_ported():
    body = """
        torch._C._functorch._vmap_increment_nesting(4, "error")
        row = torch._C._functorch._add_batch_dim(torch.arange(4), 0, 1)
        mask = torch._C._functorch._remove_batch_dim(torch.arange(4) <= row, 1, 4, 0)
        torch._C._functorch._vmap_decrement_nesting()
        return (L_x_ * mask,)
    """
    assert in_process(write_sample(Path("s"), body, L_x_=([1, 4, 4], 0, 5)), timed=False).status == "passed"


def test_a_sample_without_its_class_is_refused():
    sample = write_sample(Path("s"), "return ()", L_x_=([1], 0, 1))
    Path("s/model.py").write_text("")
    with pytest.raises(ZooError, match="defines no GraphModule"):
        in_process(sample)
