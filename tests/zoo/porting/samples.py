"""Small samples in GraphNet's layout, and a port in the test's own process."""

from pathlib import Path
from textwrap import dedent, indent

from zoo.porting.proof import run_sample
from zoo.porting.samples import SamplePlan
from zoo.porting.sources import find_sources

_META = """\
class Program_weight_tensor_meta_{name}:
    name = "{name}"
    shape = {shape}
    dtype = "torch.float32"
    device = "cuda:0"
    mean = {mean}
    std = {std}
    data = None
"""


def write_sample(folder, body, **arguments):
    """`body` is that of `forward`. Each argument is given as its shape, mean and deviation."""
    folder.mkdir(parents=True)
    (folder / "model.py").write_text(
        "import torch\nimport torch.nn.functional as F\nclass GraphModule(torch.nn.Module):\n"
        f"    def forward(self, {', '.join(arguments)}):\n{indent(dedent(body), ' ' * 8)}\n"
    )
    metas = [_META.format(name=name, shape=shape, mean=mean, std=std) for name, (shape, mean, std) in arguments.items()]
    (folder / "weight_meta.py").write_text("\n\n".join(metas))
    (folder / "graph_net.json").write_text('{"framework": "torch"}')
    return str(folder)


def in_process(text, backend="torch_to_paddle", timed=True):
    return run_sample(SamplePlan(find_sources([text])[0], backend, "cpu", -4, Path("out").absolute()), timed)


def port_function(expression):
    """Of `x`, which a Linear makes of two rows."""
    Path("mine.py").write_text(
        "import torch\nclass Model(torch.nn.Linear):\n"
        f"    def forward(self, x):\n        x = super().forward(x)\n        return {expression}\n"
        "def build(): return Model(64, 64), torch.randn(2, 64)\n"
    )
    return in_process("mine.py:build", timed=False)
