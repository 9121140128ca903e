"""Small functions of a [batch, 4, 6, 6] tensor that between them use every operator that can be ported.

A case is its function, and then what makes each layer that it gets as a further argument.
"""

import torch
import torch.nn.functional as F
from torch import nn

aten = torch.ops.aten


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


def whole(x, most=4):
    """Whole numbers from 0 to `most` - 1."""
    return (x.abs() * 10).long() % most


def halves(x):
    return (x * 4).floor() / 2


def assigned(x):
    by_mask, by_index, by_selection, by_step, summed = (x.clone() for _ in range(5))
    by_mask[x > 0] = 7
    by_index[:, torch.tensor([3, 0]), :, torch.tensor([-1, 2])] = x[:, 0, 0]
    by_selection[:, -1] = x[:, 0]
    by_step[:, :, 1::2] = x[:, :, :3]
    summed[0].index_put_((torch.tensor([1, 1, 2]),), x[0, :3], accumulate=True)
    return [by_mask, by_index, by_selection, by_step, summed]


def doubled_where_positive(x):
    doubled, mask = x.clone(), x > 0
    doubled[mask] = x[mask] * 2
    return doubled


def fused_attention(x, layer):
    rows = x[:, 0]
    weights = (layer.in_proj_weight, layer.in_proj_bias, layer.out_proj.weight, layer.out_proj.bias)
    padding = rows[:, 0] > rows[:, 0, :1]
    return [
        *torch._native_multi_head_attention(rows, rows, rows, 6, 2, *weights),
        torch._native_multi_head_attention(rows, rows, rows, 6, 2, *weights, padding, False, True, 1)[0],
        aten._scaled_dot_product_flash_attention_for_cpu(x, x.cos(), x.sin())[0],
        F.scaled_dot_product_attention(x, x[:, :2], x[:, 2:], enable_gqa=True),
        layer(rows, rows.cos(), rows.sin())[0],
    ]


def bags(x, table):
    indices, offsets = whole(x[0, 0, 0]), torch.tensor([0, 2, 2, 5])
    return [
        x,
        *(F.embedding_bag(indices, table.weight, offsets, mode=mode) for mode in ("sum", "mean", "max")),
        F.embedding_bag(indices, table.weight, offsets, mode="sum", per_sample_weights=x[0, 0, 1], padding_idx=1),
        aten._embedding_bag(table.weight, indices, torch.tensor([0, 2, 6]), include_last_offset=True)[0],
    ]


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
    "more functions": [
        lambda x: [
            *(f(x.tanh() * 0.9) for f in (torch.acos, torch.asin, torch.atanh, torch.tan, torch.log1p, torch.logit)),
            *(f(x) for f in (torch.asinh, torch.atan, torch.cosh, torch.sinh, torch.expm1, torch.sign, torch.square)),
            *(f(x.abs() + 1.1) for f in (torch.acosh, torch.log2, torch.log10)),
            torch.atan2(x, x[:, :1]),
            x.abs() ** x.cos(),
            whole(x).exp(),
        ]
    ],
    "more activations": [
        lambda x, prelu: [F.elu(x, 2), F.selu(x), F.celu(x, 3), F.softplus(x), F.glu(x, 1), F.logsigmoid(x), prelu(x)],
        lambda: nn.PReLU(4),
    ],
    "rounding": [
        lambda x: [f(y) for f in (torch.ceil, torch.floor, torch.trunc, torch.round) for y in (halves(x), whole(x))]
    ],
    "remainders": [
        lambda x: [
            f(a, b)
            for a in (halves(x), whole(x, 9) - 4)
            for b in (3, -2, whole(x[:, :1]) + 1)
            for f in (
                torch.fmod,
                torch.remainder,
                torch.floor_divide,
                lambda a, b: torch.div(a, b, rounding_mode="trunc"),
            )
        ]
    ],
    "logic": [
        lambda x: [
            *(f(x > 0, halves(x[:, :1])) for f in (torch.logical_and, torch.logical_or, torch.logical_xor)),
            *(f(whole(x), b) for f in (torch.bitwise_and, torch.bitwise_or, torch.bitwise_xor) for b in (6, whole(-x))),
            torch.logical_not(halves(x)),
            (x > 0) + (x < -1),
            (x > 0) * (x < 1),
            torch.where(x > 0, x > 1, x < -1),
            x.log().isnan(),
            (1 / halves(x)).isinf(),
            whole(x).isnan(),
        ]
    ],
    "more reductions": [
        lambda x: [
            (x > 2).any(1),
            halves(x).any((2, 3), keepdim=True),
            (x > -9).all(),
            (x > 0).any(()),
            (x > 1).amax(1),
            halves(x).argmax(1),
            halves(x).argmin(-1, keepdim=True),
            x.argmax(),
            x.amax((1, 2)),
            x.amin(-1, keepdim=True),
            x.prod(1),
            torch.minimum(x, x[:, :1]),
            torch.maximum(x, whole(x)),
            x.var(1),
            x.var((2, 3), correction=2, keepdim=True),
            x.std(-1, unbiased=False),
            *torch.var_mean(x, 2),
            x.logsumexp(1),
            x.norm(1, 1),
            x.norm(torch.inf, 2),
            aten._softmax(x, 1, False),
            aten._log_softmax(x, 2, False),
        ]
    ],
    "ranking": [
        lambda x: [*x.sort(1), *halves(x).sort(stable=True, descending=True), *x.topk(3), *x.topk(2, 1, largest=False)]
    ],
    "more products": [
        lambda x: [
            torch.einsum("bchw,bdhw->bcd", x, x.cos()),
            torch.mm(x[:, 0, 0], x[0, 0]),
            torch.baddbmm(x[:, 0], x[:, 1], x[:, 2], beta=0.5),
            torch.addcmul(x, x, x.cos(), value=2),
            aten._cdist_forward(x, x.cos(), 3, None),
            F.pdist(x[0, 0]),
        ]
    ],
    "more convolutions": [
        each,
        lambda: nn.Sequential(nn.Unflatten(1, (2, 2)), nn.Conv3d(2, 4, (2, 3, 3), (1, 2, 1), 1, groups=2)),
        lambda: nn.Sequential(nn.Unflatten(1, (2, 2)), nn.ConvTranspose3d(2, 3, 2, (1, 2, 2))),
        lambda: nn.Sequential(nn.Flatten(2), nn.ConvTranspose1d(4, 6, 3, 2, 1, 1, groups=2, dilation=2)),
        lambda: nn.utils.parametrizations.weight_norm(nn.Conv2d(4, 2, 3)),
    ],
    "more norms": [
        lambda x, instance: [
            instance(x),
            F.rms_norm(x, [6]),
            F.batch_norm(x[:1], None, None, training=True),
            aten._native_batch_norm_legit(x[:1], None, None, True, 0.1, 1e-5)[0],
            aten.native_layer_norm(x, [6], None, None, 1e-5)[0],
            aten.native_group_norm(x[:1], None, None, 1, 4, 36, 2, 1e-5)[0],
            aten.native_dropout(x, 0.5, False)[0],
        ],
        lambda: nn.InstanceNorm2d(4, affine=True),
    ],
    "more pools": [
        lambda x: [
            F.max_pool1d(x[:, 0], 2),
            F.avg_pool1d(x[:, 0], 3, 2, 1),
            F.max_pool2d(x, 2, 1, dilation=2),
            *F.max_pool2d(x, 3, 2, 1, ceil_mode=True, return_indices=True),
            *F.max_pool3d(x[:, None], (2, 3, 2), return_indices=True),
            F.max_pool3d(x[:, None], 3, 2, 1),
            F.avg_pool3d(x[:, None], (1, 3, 3), 2, (0, 1, 1)),
            F.avg_pool2d(x[0], 3, 2, 1, divisor_override=5),
            F.adaptive_avg_pool3d(x[:, None], (2, 4, 3)),
            aten._adaptive_avg_pool2d(x, [4, 4]),
            aten._adaptive_avg_pool3d(x[:, None], [3, 2, 2]),
            F.adaptive_max_pool2d(x, 1),
            *F.adaptive_max_pool2d(x, (2, 3), return_indices=True),
        ]
    ],
    "more resizing": [
        lambda x: [
            F.interpolate(x, scale_factor=1.3),
            F.interpolate(x, scale_factor=1.3, mode="bilinear"),
            F.interpolate(x[:, 0], 9, mode="linear"),
            F.pixel_shuffle(x, 2),
            F.fold(F.unfold(x, 3, padding=1, stride=2), 6, 3, padding=1, stride=2),
            aten.grid_sampler_2d(x, x[:, :2].permute(0, 2, 3, 1).tanh(), 0, 0, False),
        ]
    ],
    "more padding": [
        lambda x: [
            F.pad(x, (-1, 2, 0, -2)),
            F.pad(x[:, 0, 0], (1, -1), value=-torch.inf).exp(),
            F.pad(x > 0, (1, 0), value=True),
            F.pad(whole(x), (0, 1, 1, 0, 0, 1)),
            F.pad(x, (1, 2, 1, 0), "circular"),
            aten.constant_pad_nd(x, [1, 1], 3),
            aten.reflection_pad1d(x[:, 0], [1, 2]),
            aten.reflection_pad3d(x[:, None], [1, 2, 0, 1, 2, 0]),
            aten.replication_pad3d(x[:, None], [1, 2, 0, 1, 2, 0]),
        ]
    ],
    "fused attention": [fused_attention, lambda: nn.MultiheadAttention(6, 2, batch_first=True)],
    "queries that see no key": [
        lambda x: [
            F.scaled_dot_product_attention(x, x.cos(), x.sin(), mask)
            for mask in (x > 1, torch.where(x > 1, 0, -torch.inf))
        ]
    ],
    "more shapes": [
        lambda x: [
            x.diagonal(1, 2, 3),
            x.tril(-1),
            x.triu(),
            x.unfold(2, 3, 2),
            x.repeat_interleave(2, 1),
            x[0].clone().as_strided((2, 3), (5, 2), 1),
            torch.cat([x.new_zeros(0), x, x[:, :0]], 1),
            *torch.meshgrid(x[0, 0, 0], x[0, 1, 0, :3], indexing="xy"),
            x / aten.sym_numel(x),
            x * (-1) ** x.shape[0],
        ]
    ],
    "more picking": [
        lambda x: [
            x.index_select(2, torch.tensor([5, 0, 0])),
            x[:, :, torch.tensor([1, 2]), torch.tensor([[0], [-1]])],
            x[:, torch.tensor([1, 2]), :, torch.tensor([0, -1])],
            (x > 0).gather(3, whole(x)),
            F.one_hot(whole(x), 4),
        ]
    ],
    "scattering": [
        lambda x: [
            x.scatter(1, x.argsort(1)[:, :2], x.cos()),
            x.scatter(3, whole(x[:, :2, :3, :1]), 2.5),
            (x > 0).scatter(1, whole(x[:, :1]), True),
            x.scatter_add(2, whole(x[:, :3]), x.cos()),
            *(
                x.scatter_reduce(1, whole(x), x.cos(), reduction, include_self=with_old)
                for reduction in ("sum", "prod", "mean", "amax", "amin")
                for with_old in (True, False)
            ),
            x.masked_scatter(x[:, :1] > 0, x.cos()),
            x.select_scatter(x[:, 0], 1, 2),
            x.slice_scatter(x[:, :2], 1, 1, 3),
        ]
    ],
    "assignment": [assigned],
    "bags": [bags, lambda: nn.Embedding(4, 3)],
    "shapes that depend on values": [
        lambda x: [x[x > 0], (x[:, 0] > 0).nonzero(), x[0][:, x[0, 0] > 0], doubled_where_positive(x)]
    ],
    "numbers that depend on values": [
        lambda x: [x * x.max().item(), x <= x.max().item(), x + torch.full((6,), whole(x).sum().item() // 2)]
    ],
    "more creation": [
        lambda x: [
            x.clone().fill_(3),
            x.clone().fill_(x[0, 0, 0, 0]),
            aten.fill(x, 4),
            torch.full_like(x, 2, dtype=torch.int64),
            x + torch.empty(6).zero_() + torch.empty_strided((6, 1), (1, 1)).fill_(2),
            x + torch.eye(6) + torch.linspace(-1, 2, 6),
        ]
    ],
    "Fourier transforms": [
        lambda x: [
            torch.fft.fftn(x, dim=(1, 2)).real,
            torch.view_as_real(torch.fft.rfft2(x, norm="ortho")),
            torch.fft.irfft(torch.view_as_complex(x.unflatten(3, (3, 2)).contiguous()), 5),
            torch.fft.rfft(x).abs(),
            torch.linalg.vector_norm(torch.fft.rfft(x), dim=-1),
            torch.fft.ifft(torch.fft.fft(x) * 2).imag,
        ]
    ],
}


def random_numbers(x):
    return [x + torch.rand(6), x + torch.randn(6), x + torch.randperm(6)]
