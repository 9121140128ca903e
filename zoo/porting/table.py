"""The one table from ATen operators to Paddle source. `zoo.porting.lowering` rewrites all others into these.

An entry gets the result's description, `n`, and then the operator's arguments in its schema's order, with the
defaults filled in. The tensor that it works on is `x`, and two operands are `a` and `b`. It returns an expression, or
raises Unsupported for a use that it leaves to the lowering. The longer entries are in `zoo.porting.entries`.
"""

from collections.abc import Callable
from functools import partial

from zoo.porting.entries import creation, elementwise, indexing, layers, pooling, reductions, shapes

Entry = Callable[..., str]

_SAME_IN_PADDLE = (
    *("abs", "sign", "reciprocal", "sqrt", "rsqrt", "exp", "expm1", "log", "log1p", "log2", "log10", "erf"),
    *("sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh", "asinh", "acosh", "atanh"),
    *("logical_not", "bitwise_not"),
)
_SAME_IN_PADDLE_FOR_TWO = (
    *("maximum", "minimum", "remainder", "atan2"),
    *("logical_and", "logical_or", "logical_xor", "bitwise_and", "bitwise_or", "bitwise_xor"),
)
_ACTIVATIONS = ("hardswish", "mish", "relu", "relu6", "sigmoid", "silu")
_COMPARISONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}

_ELEMENTWISE: dict[str, Entry] = {
    **{name: partial(elementwise.function, f"paddle.{name}") for name in _SAME_IN_PADDLE},
    **{name: partial(elementwise.function_of_two, f"paddle.{name}") for name in _SAME_IN_PADDLE_FOR_TWO},
    **{name: partial(elementwise.function, f"F.{name}") for name in _ACTIVATIONS},
    **{name: partial(elementwise.compare, sign) for name, sign in _COMPARISONS.items()},
    **{name: partial(elementwise.predicate, f"paddle.{name}") for name in ("isnan", "isinf")},
    **{name: partial(elementwise.rounding, f"paddle.{name}") for name in ("ceil", "floor", "trunc")},
    "round": partial(elementwise.rounding, "round_to_even"),
    "hardsigmoid": lambda n, x: f"F.hardsigmoid({x}, 1 / 6, 0.5)",
    "hardtanh": lambda n, x, low, high: f"paddle.clip({x}, {low}, {high})",
    "leaky_relu": lambda n, x, slope: f"F.leaky_relu({x}, {slope})",
    "elu": elementwise.elu,
    "gelu": lambda n, x, approximate: f"F.gelu({x}, {approximate == 'tanh'})",
    "add": partial(elementwise.arithmetic, "+"),
    "sub": partial(elementwise.arithmetic, "-"),
    "mul": partial(elementwise.arithmetic, "*"),
    "rsub": lambda n, a, b, alpha: elementwise.arithmetic("-", n, b, a, alpha),
    "div": elementwise.divide,
    "fmod": partial(elementwise.function_of_two, "truncated_remainder"),
    "neg": lambda n, x: f"-{x}",
    "pow": elementwise.power,
    "__and__": partial(elementwise.function_of_two, "paddle.bitwise_and"),
    "clamp": elementwise.clamp,
    "clamp_min": elementwise.clamp,
    "where": elementwise.where,
    "masked_fill": lambda n, x, mask, value: elementwise.where(n, mask, value, x),
}

_REDUCTIONS: dict[str, Entry] = {
    "any": reductions.any_true,
    "prod": partial(reductions.reduce, "prod"),
    **{name: partial(reductions.total, name) for name in ("mean", "sum")},
    "amax": partial(reductions.reduce, "max"),
    "amin": partial(reductions.reduce, "min"),
    **{name: partial(reductions.extreme, name) for name in ("max", "min")},
    **{name: partial(reductions.place_of_extreme, name) for name in ("argmax", "argmin")},
    "var": reductions.variance,
    "linalg_vector_norm": reductions.norm,
    **dict.fromkeys(("softmax", "_softmax"), partial(reductions.softmax, "softmax")),
    **dict.fromkeys(("log_softmax", "_log_softmax"), partial(reductions.softmax, "log_softmax")),
    "cumsum": lambda n, x, axis, dtype: f"paddle.cumsum({x.to(n.dtype)}, {axis})",
    "sort": reductions.sort,
    "topk": lambda n, x, count, axis, largest, in_order: f"paddle.topk({x}, {count}, {axis}, largest={largest})",
    "_fft_r2c": reductions.real_fft,
    "_fft_c2r": reductions.inverse_real_fft,
    "_fft_c2c": reductions.complex_fft,
}

_LAYERS: dict[str, Entry] = {
    **dict.fromkeys(("matmul", "mm", "bmm"), lambda n, a, b: f"paddle.matmul({a}, {b})"),
    "addmm": lambda n, bias, a, b, beta, alpha: f"{beta} * {bias} + {alpha} * paddle.matmul({a}, {b})",
    "linear": layers.linear,
    "embedding": lambda n, weight, indices, *unused: f"F.embedding({indices}, {weight})",
    **{f"conv{rank}d": partial(layers.convolution, rank) for rank in (1, 2)},
    "conv_transpose2d": layers.transposed_convolution,
    "convolution": layers.any_convolution,
    "_native_batch_norm_legit_no_training": layers.batch_norm,
    "layer_norm": layers.layer_norm,
    "group_norm": layers.group_norm,
    **{f"max_pool{rank}d": partial(pooling.max_pool, rank=rank) for rank in (2, 3)},
    **{f"avg_pool{rank}d": partial(pooling.average_pool, rank=rank) for rank in (2, 3)},
    **{f"adaptive_avg_pool{rank}d": partial(pooling.adaptive_average_pool, rank) for rank in (1, 2, 3)},
    **{f"_adaptive_avg_pool{rank}d": partial(pooling.adaptive_average_pool, rank) for rank in (2, 3)},
    "upsample_nearest2d": lambda n, x, size, scales: layers.interpolate("nearest", n, x, size, False, scales),
    "upsample_bilinear2d": partial(layers.interpolate, "bilinear"),
    "upsample_bicubic2d": partial(layers.interpolate, "bicubic"),
    "pad": layers.pad,
    "constant_pad_nd": lambda n, x, sides, value: layers.pad(n, x, sides, "constant", value),
    "scaled_dot_product_attention": layers.attention,
    "affine_grid_generator": layers.affine_grid,
    **dict.fromkeys(("grid_sampler", "grid_sampler_2d"), layers.grid_sample),
    "channel_shuffle": lambda n, x, groups: f"F.channel_shuffle({x}, {groups})",
}

_SHAPES: dict[str, Entry] = {
    **dict.fromkeys(("alias", "clone", "detach"), lambda n, x, *unused: str(x)),
    **dict.fromkeys(("_to_copy", "type_as"), lambda n, x, *unused: str(x.to(n.dtype))),
    **dict.fromkeys(("view", "_unsafe_view"), shapes.reshape),
    "view_as_real": lambda n, x: f"paddle.as_real({x})",
    "view_as_complex": lambda n, x: f"paddle.as_complex({x})",
    "permute": lambda n, x, order: f"{x}.transpose({[axis % x.rank for axis in order]})",
    "transpose": shapes.swap,
    "t": lambda n, x: shapes.swap(n, x, 0, -1),
    "unsqueeze": lambda n, x, axis: f"{x}.unsqueeze({axis})",
    "squeeze": shapes.squeeze,
    "expand": shapes.expand,
    "repeat": lambda n, x, times: f"paddle.tile({x}, {times})",
    "cat": shapes.concatenate,
    "stack": lambda n, parts, axis: f"paddle.stack({[part.to(n.dtype) for part in parts]}, {axis})",
    "split": shapes.split,
    "split_with_sizes": lambda n, x, sizes, axis: f"paddle.split({x}, {sizes}, {axis})",
    "unbind": lambda n, x, axis: f"paddle.unbind({x}, {axis})",
    "select": lambda n, x, axis, index: shapes.subscript(x, axis, str(index)),
    "slice": shapes.sliced,
    "slice_scatter": shapes.slice_scatter,
    "diagonal": lambda n, x, offset, rows, columns: f"paddle.diagonal({x}, {offset}, {rows}, {columns})",
    "copy": shapes.copy,
    "roll": lambda n, x, shifts, axes: f"paddle.roll({x}, {shifts}, {axes or None})",
    "flip": lambda n, x, axes: f"paddle.flip({x}, {axes})",
    "sym_size": lambda n, x, axis: f"size({x}, {axis})",
    "_local_scalar_dense": shapes.item,
}

_INDEXING: dict[str, Entry] = {
    "index": indexing.index,
    "index_select": indexing.index_select,
    "gather": indexing.gather,
    "scatter": indexing.scatter,
    "scatter_add": lambda n, x, axis, indices, new: indexing.scatter_reduce(n, x, axis, indices, new, "sum", True),
    "scatter_reduce": indexing.scatter_reduce,
    "nonzero": lambda n, x: f"paddle.nonzero({x})",
}

_CREATION: dict[str, Entry] = {
    "arange": creation.arange,
    **dict.fromkeys(("zeros", "empty", "empty_strided"), lambda n, size, *unused: creation.filled(0, n, size)),
    "ones": lambda n, size, *unused: creation.filled(1, n, size),
    "full": lambda n, size, value, *unused: creation.filled(value, n, size),
    "new_ones": lambda n, x, size, *unused: creation.filled(1, n, size),
    "new_zeros": lambda n, x, size, *unused: creation.filled(0, n, size),
    "scalar_tensor": lambda n, value, *unused: creation.filled(value, n, []),
    "zeros_like": lambda n, x, *unused: creation.filled_like(n, x, 0),
    **dict.fromkeys(("full_like", "fill"), creation.filled_like),
    **{name: partial(creation.random, name) for name in ("rand", "randn", "randperm")},
}

OPERATORS: dict[str, Entry] = _ELEMENTWISE | _REDUCTIONS | _LAYERS | _SHAPES | _INDEXING | _CREATION
