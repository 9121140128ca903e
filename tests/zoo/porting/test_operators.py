"""Every entry of the operator table against PyTorch, as a layer and as an export, at two batch sizes."""

from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn

from checkpoints.errors import ZooError
from zoo.porting.backends import Nope, TorchToPaddle
from zoo.porting.originals import from_factory
from zoo.porting.table import OPERATORS


class Function(nn.Module):
    def __init__(self, function, *layers):
        super().__init__()
        self.function, self.layers = function, nn.ModuleList(layers)

    def forward(self, x):
        return self.function(x, *self.layers)


def shifted(x):
    """TSM's shift as PyTorch code has it: the first channels come from the next frame."""
    out = torch.zeros_like(x)
    out[:, :-1, :1] = x[:, 1:, :1]
    out[:, 1:, 1:2] = x[:, :-1, 1:2]
    out[:, :, 2:] = x[:, :, 2:]
    return out


def grids(x):
    theta = x[:, 0, :2, :3]
    return [
        F.grid_sample(x, F.affine_grid(theta, x.size(), aligned), "bilinear", padding, aligned)
        for aligned in (True, False)
        for padding in ("zeros", "border", "reflection")
    ]


def with_statistics(norm):
    norm.running_mean.normal_()
    norm.running_var.uniform_(0.5, 2)
    return norm


def each(x, *layers):
    return [layer(x) for layer in layers]


CASES = {
    "functions": [
        lambda x: [
            f(x.abs() + 0.1)
            for f in (
                torch.cos,
                torch.erf,
                torch.exp,
                torch.log,
                torch.reciprocal,
                torch.rsqrt,
                torch.sin,
                torch.sqrt,
                torch.tanh,
                torch.neg,
            )
        ]
    ],
    "activations": [
        lambda x: (
            [
                f(4 * x)
                for f in (
                    F.hardswish,
                    F.mish,
                    F.relu,
                    F.relu6,
                    torch.sigmoid,
                    F.silu,
                    F.hardsigmoid,
                    F.hardtanh,
                    F.leaky_relu,
                    F.gelu,
                )
            ]
            + [F.gelu(x, approximate="tanh"), x.softmax(1), x.log_softmax(-1)]
        )
    ],
    "arithmetic": [
        lambda x: [
            x + x[0],
            torch.sub(x, x.cos(), alpha=3),
            1 - x,
            x * (x > 0),
            x / 3,
            x**2,
            2**x,
            (x > 0).long() / 2,
            (x > 0).long() + 0.5,
        ]
    ],
    "comparisons": [
        lambda x: [x == x[:, :1], x != 0, x < 0.5, x <= x[:, :1], ~(x > 0) & (x >= -1), (3 * x).long() > 0.5]
    ],
    "choices": [
        lambda x: [
            x.clamp(-0.5, 0.5),
            x.clamp_min(0),
            torch.where(x[:1] > 0, x, 2.0),
            x.masked_fill(x[:, :1] > 0, -torch.inf).exp(),
        ]
    ],
    "reductions": [
        lambda x: [
            x.mean((2, 3)),
            x.mean(),
            x.sum(1, keepdim=True),
            (x > 0).sum(1),
            *x.max(1),
            *x.min(2, keepdim=True),
            x.max(),
            torch.max(x, -x),
            x.cumsum(1),
            F.normalize(x),
        ]
    ],
    "products": [
        lambda x, linear: [
            x @ x,
            torch.bmm(x[:, 0], x[:, 1]),
            torch.addmm(linear.bias, x[:, 0, 0], linear.weight.t(), beta=2, alpha=3),
            linear(x),
        ],
        lambda: nn.Linear(6, 6),
    ],
    "embedding": [
        lambda x, table: table((x[:, 0, 0] > 0).long()),
        lambda: nn.Embedding(4, 4, padding_idx=0).requires_grad_(False).apply(lambda m: m.weight.normal_()),
    ],
    "convolutions": [
        each,
        lambda: nn.Conv2d(4, 6, 3, 2, 1, groups=2),
        lambda: nn.Conv2d(4, 4, (2, 3), padding="same", dilation=(1, 2), bias=False),
        lambda: nn.ConvTranspose2d(4, 2, 3, 2, 1, 1),
        lambda: nn.Sequential(nn.Flatten(2), nn.Conv1d(4, 3, 3, padding=1)),
    ],
    "norms": [
        each,
        lambda: with_statistics(nn.BatchNorm2d(4, 1e-2)),
        lambda: with_statistics(nn.BatchNorm2d(4, affine=False)),
        lambda: nn.LayerNorm([6, 6]),
        lambda: nn.LayerNorm(6, elementwise_affine=False),
        lambda: nn.GroupNorm(2, 4),
        nn.Dropout,
    ],
    "pools": [
        lambda x: [
            F.max_pool2d(x, 3, 2, ceil_mode=True),
            F.max_pool2d(x[..., 1:], 2, 2, 1, ceil_mode=True),
            F.adaptive_avg_pool2d(x, (4, 1)),
            F.adaptive_avg_pool1d(x[:, 0], 1),
            *(F.avg_pool2d(x, 3, 2, 1, ceil, counted) for ceil in (False, True) for counted in (False, True)),
        ]
    ],
    "resizing": [
        lambda x: [
            F.interpolate(x, scale_factor=2),
            F.interpolate(x, (4, 9)),
            *(
                F.interpolate(x, (9, 4), mode=mode, align_corners=aligned)
                for mode in ("bilinear", "bicubic")
                for aligned in (False, True)
            ),
        ]
    ],
    "padding": [
        lambda x: [
            F.pad(x, (1, 2)),
            F.pad(x, (1, 0, 0, 2, 3, 0), value=7),
            F.pad(x, (1, 2, 0, 1), "reflect"),
            F.pad(x, (0, 2, 1, 1), "replicate"),
        ]
    ],
    "attention": [
        lambda x: [
            F.scaled_dot_product_attention(x, x.cos(), x.sin(), **options)
            for options in (
                {},
                {"is_causal": True, "scale": 1.0},
                {"attn_mask": x[:, :1] >= x[:, :1, :, :1]},
                {"attn_mask": x},
            )
        ]
    ],
    "spatial transformers": [grids],
    "shapes": [
        lambda x: [
            x.flatten(1),
            x.permute(0, 2, 3, -3).reshape(len(x[0]), -1),
            x.transpose(1, -1),
            x[:, :1].squeeze(1).unsqueeze(2),
            x[:1, :1].expand(x.size(0), 3, -1, -1),
            x.repeat(1, 2, 1, 1),
            F.channel_shuffle(x, 2),
            x.detach().clone()[...],
            x.double(),
            x.type_as(x.cos()),
        ]
    ],
    "pieces": [
        lambda x: [
            *x.split(2, 2),
            *x.split(4, 3),
            *x.split([1, 3], 1),
            *x.unbind(1),
            torch.cat([x, x > 0], 1),
            torch.stack([x, -x], 2),
            x[:, -1],
            x[..., 1:-1:2],
            x.roll((1, -2), (2, 3)),
            x.flip(1),
        ]
    ],
    "picking": [
        lambda x: [
            x[:, torch.tensor([[-1, 0]])],
            x[torch.arange(x.size(0))[:, None], torch.arange(3)],
            x.gather(1, (x[:, :2, :3] > 0).long()),
        ]
    ],
    "creation": [
        lambda x: [
            x
            + torch.ones(6)
            + torch.zeros(x.size(0), 1, 1, 1)
            + torch.full((6, 1), 2.5)
            + torch.arange(1, 13, 2)
            + x.new_ones(1)
            + x.new_zeros(6)
            + torch.scalar_tensor(2.0)
        ]
    ],
    "temporal shift": [shifted],
}


def ported(function, *layers, example=None):
    torch.manual_seed(0)
    original = from_factory(
        (Function(function, *(layer() for layer in layers)), torch.randn(2, 4, 6, 6) if example is None else example)
    )
    port = TorchToPaddle(folder=Path("ported"))
    return original, port, port(original)


@pytest.mark.parametrize("name", CASES)
def test_against_pytorch(paddle, name):
    original, port, _ = ported(*CASES[name])
    assert port.translation.inputs[0].shape[0] == -1
    for size in (2, 3):
        x = np.random.default_rng(size).standard_normal((size, 4, 6, 6), np.float32)
        for runnable in (Nope()(port.layer), port.predictor(onednn=False)):
            for place, (found, expected) in enumerate(zip(runnable(x), original(x), strict=True)):
                np.testing.assert_allclose(
                    found.astype(float), expected.astype(float), rtol=2e-5, atol=2e-5, err_msg=f"output {place}"
                )
                assert (found.shape, found.dtype) == (expected.shape, expected.dtype), place


def test_the_cases_above_cover_the_whole_table(paddle):
    nodes = [node for case in CASES.values() for node in ported(*case)[1].program.graph.nodes]
    seen = {str(getattr(node.target, "overloadpacket", "")).removeprefix("aten.") for node in nodes}
    assert set(OPERATORS) - seen == set()


def square_linear():
    layer = nn.Linear(2, 2, bias=False)
    layer.weight.data = torch.tensor([[1.0, 2], [3, 4]])
    return layer


@pytest.mark.parametrize(
    ("case", "given", "expected"),
    [
        ([each, square_linear], [[1, 0]], [[[1, 3]]]),
        ([lambda x: F.avg_pool2d(x, 3, 2, 1)], [[[[1, 1], [1, 1]]]], [[[[[4 / 9]]]]]),
        ([lambda x: x.max(1)], [[5, 7]], [[7], [1]]),
        ([lambda x: x.split(2, 1)], [[0, 1, 2, 3, 4, 5]], [[[0, 1]], [[2, 3]], [[4, 5]]]),
        ([shifted], [[[1, 1, 1], [2, 2, 2]]], [[[[2, 0, 1], [0, 1, 2]]]]),
    ],
    ids=["linear", "average pool", "max", "split", "shift"],
)
def test_mistakes_that_keep_every_shape(paddle, case, given, expected):
    original, _, export = ported(*case, example=torch.tensor(given, dtype=torch.float32))
    np.testing.assert_allclose(export(*original.inputs), expected, rtol=1e-6)


def test_batch_norms_momentum_is_the_weight_of_the_old_value(paddle):
    _, port, _ = ported(each, lambda: nn.BatchNorm2d(4, momentum=0.25))
    assert "momentum=0.75" in Path("ported/model.py").read_text()
    assert "layers.0.running_var" in port.layer.state_dict()


def test_all_unsupported_operators_are_named_at_once(paddle):
    with pytest.raises(ZooError) as error:
        ported(lambda x: (x.lgamma().lgamma(), x.sort()[0], F.max_pool2d(x, 2, dilation=2)))
    assert str(error.value) == "unsupported: aten.lgamma (2x), aten.max_pool2d with dilation (1x), aten.sort (1x)"
