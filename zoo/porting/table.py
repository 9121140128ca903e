"""The one table from ATen operators to Paddle source.

An entry gets the result's description, `n`, and then the operator's arguments in its schema's order, with the
defaults filled in. The tensor that it works on is `x`, and two operands are `a` and `b`. It returns an expression.
The longer entries are in `layers` and `shapes`.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from zoo.porting import layers, shapes
from zoo.porting.values import Value, require

Entry = Callable[..., str]


def _tensor(x: Any, dtype: str | None) -> Value:
    """A tensor, a size or a constant, as a tensor of this type."""
    if isinstance(x, Value) and x.dtype:
        return x.to(dtype)
    return Value(f'paddle.full([], {x}, "{dtype}")', (), dtype)


def _operand(x: Any, dtype: str | None) -> Any:
    """The same, but a constant stays a plain number."""
    return _tensor(x, dtype) if isinstance(x, Value) else x


def _arithmetic(sign: str, n: Value, a: Any, b: Any, alpha: Any = 1) -> str:
    require(n.dtype != "bool", "on booleans")
    source = f"{_operand(a, n.dtype)} {sign} {_operand(b, n.dtype)}"
    return source if alpha == 1 else f"{source} * {alpha}"


def _divide(n: Value, a: Value, b: Any, rounding: str | None = None) -> str:
    require(rounding is None, f"with rounding_mode={rounding}")
    return _arithmetic("/", n, a, b)


def _dtype_of(x: Any) -> str:
    if isinstance(x, Value):
        return x.dtype or "int64"
    return "float32" if isinstance(x, float) else "int64"


def _compare(sign: str, n: Value, a: Value, b: Any) -> str:
    widest = max(a.dtype, _dtype_of(b), key=lambda dtype: ("float" in str(dtype), "64" in str(dtype), dtype != "bool"))
    return f"{a.to(widest)} {sign} {_tensor(b, widest)}"


def _reduce(name: str, n: Value, x: Value, axes: Any = None, keep: Any = False, *rest: Any) -> str:
    if not isinstance(axes, int | list) or axes == []:
        axes = None
    return f"paddle.{name}({x.to(n.dtype)}, {axes}, keepdim={bool(keep)})"


def _extreme(name: str, n: Value, x: Value, axis: Any = None, keep: bool = False) -> str:
    """Along an axis PyTorch gives the values and their indices, and Paddle the values alone."""
    if isinstance(axis, Value):
        return f"paddle.{name}imum({x.to(n.dtype)}, {axis.to(n.dtype)})"
    values = f"paddle.{name}({x}, {axis}, keepdim={keep})"
    return values if axis is None else f"({values}, paddle.arg{name}({x}, {axis}, keepdim={keep}))"


def _norm(n: Value, x: Value, order: Any, axes: Any, keep: bool, dtype: Any) -> str:
    require(order == 2, f"of order {order}")
    return f"paddle.sqrt(paddle.sum({x} * {x}, {axes}, keepdim={keep}))"


def _clamp(n: Value, x: Value, low: Any = None, high: Any = None) -> str:
    source = str(x.to(n.dtype))
    for name, bound in (("maximum", low), ("minimum", high)):
        if bound is not None:
            source = f"paddle.{name}({source}, {_tensor(bound, n.dtype)})"
    return source


def _where(n: Value, condition: Value, a: Any, b: Any) -> str:
    return f"where({condition}, {_tensor(a, n.dtype)}, {_tensor(b, n.dtype)})"


def _arange(n: Value, *arguments: Any) -> str:
    return f'paddle.arange({", ".join(map(str, arguments[:-4]))}, dtype="{n.dtype}")'


def _function(name: str, n: Value, x: Value) -> str:
    return f"{name}({x.to(n.dtype)})"


def _softmax(name: str, n: Value, x: Value, axis: int, dtype: Any) -> str:
    return f"F.{name}({x.to(n.dtype)}, {axis})"


def _filled(value: Any, n: Value, size: Any) -> str:
    return f'paddle.full({size}, {value}, "{n.dtype}")'


OPERATORS: dict[str, Entry] = {
    **{
        name: partial(_function, f"paddle.{name}")
        for name in ("abs", "cos", "erf", "exp", "log", "reciprocal", "rsqrt", "sin", "sqrt", "tanh")
    },
    **{name: partial(_function, f"F.{name}") for name in ("hardswish", "mish", "relu", "relu6", "sigmoid", "silu")},
    "hardsigmoid": lambda n, x: f"F.hardsigmoid({x}, 1 / 6, 0.5)",
    "hardtanh": lambda n, x, low, high: f"paddle.clip({x}, {low}, {high})",
    "leaky_relu": lambda n, x, slope: f"F.leaky_relu({x}, {slope})",
    "gelu": lambda n, x, approximate: f"F.gelu({x}, {approximate == 'tanh'})",
    **{name: partial(_softmax, name) for name in ("softmax", "log_softmax")},
    "add": partial(_arithmetic, "+"),
    "sub": partial(_arithmetic, "-"),
    "mul": partial(_arithmetic, "*"),
    "rsub": lambda n, a, b, alpha: _arithmetic("-", n, b, a, alpha),
    "div": _divide,
    "neg": lambda n, x: f"-{x}",
    "pow": lambda n, a, b: f"paddle.pow({_tensor(a, n.dtype)}, {_operand(b, n.dtype)})",
    "eq": partial(_compare, "=="),
    "ne": partial(_compare, "!="),
    "lt": partial(_compare, "<"),
    "le": partial(_compare, "<="),
    "gt": partial(_compare, ">"),
    "ge": partial(_compare, ">="),
    "__and__": lambda n, a, b: f"paddle.bitwise_and({_tensor(a, n.dtype)}, {_tensor(b, n.dtype)})",
    "bitwise_not": lambda n, x: f"paddle.bitwise_not({x})",
    "clamp": _clamp,
    "clamp_min": _clamp,
    "where": _where,
    "masked_fill": lambda n, x, mask, value: _where(n, mask, value, x),
    **{name: partial(_reduce, name) for name in ("mean", "sum")},
    **{name: partial(_extreme, name) for name in ("max", "min")},
    "cumsum": lambda n, x, axis, dtype: f"paddle.cumsum({x.to(n.dtype)}, {axis})",
    "linalg_vector_norm": _norm,
    "matmul": lambda n, a, b: f"paddle.matmul({a}, {b})",
    "bmm": lambda n, a, b: f"paddle.matmul({a}, {b})",
    "addmm": lambda n, bias, a, b, beta, alpha: f"{beta} * {bias} + {alpha} * paddle.matmul({a}, {b})",
    "linear": layers.linear,
    "embedding": lambda n, weight, indices, *unused: f"F.embedding({indices}, {weight})",
    "conv1d": partial(layers.convolution, 1),
    "conv2d": partial(layers.convolution, 2),
    "conv_transpose2d": layers.transposed_convolution,
    "_native_batch_norm_legit_no_training": layers.batch_norm,
    "layer_norm": layers.layer_norm,
    "group_norm": layers.group_norm,
    "max_pool2d": layers.max_pool,
    "avg_pool2d": layers.average_pool,
    "adaptive_avg_pool2d": lambda n, x, size: f"F.adaptive_avg_pool2d({x}, {size})",
    "adaptive_avg_pool1d": lambda n, x, size: f"F.adaptive_avg_pool1d({x}, {size[0]})",
    "upsample_nearest2d": lambda n, x, size, scales: layers.interpolate("nearest", n, x, size, False, scales),
    "upsample_bilinear2d": partial(layers.interpolate, "bilinear"),
    "upsample_bicubic2d": partial(layers.interpolate, "bicubic"),
    "pad": layers.pad,
    "scaled_dot_product_attention": layers.attention,
    "affine_grid_generator": layers.affine_grid,
    "grid_sampler": layers.grid_sample,
    "channel_shuffle": lambda n, x, groups: f"F.channel_shuffle({x}, {groups})",
    **dict.fromkeys(("alias", "clone", "detach"), lambda n, x, *unused: str(x)),
    **dict.fromkeys(("_to_copy", "type_as"), lambda n, x, *unused: str(x.to(n.dtype))),
    **dict.fromkeys(("view", "_unsafe_view"), shapes.reshape),
    "permute": lambda n, x, order: f"{x}.transpose({[axis % x.rank for axis in order]})",
    "transpose": shapes.swap,
    "t": lambda n, x: shapes.swap(n, x, 0, -1),
    "unsqueeze": lambda n, x, axis: f"{x}.unsqueeze({axis})",
    "squeeze": shapes.squeeze,
    "expand": shapes.expand,
    "repeat": lambda n, x, times: f"paddle.tile({x}, {times})",
    "cat": lambda n, parts, axis: (
        f"paddle.concat({[part.to(n.dtype) for part in parts if part.shape != (0,)]}, {axis})"
    ),
    "stack": lambda n, parts, axis: f"paddle.stack({[part.to(n.dtype) for part in parts]}, {axis})",
    "split": shapes.split,
    "split_with_sizes": lambda n, x, sizes, axis: f"paddle.split({x}, {sizes}, {axis})",
    "unbind": lambda n, x, axis: f"paddle.unbind({x}, {axis})",
    "select": lambda n, x, axis, index: shapes.subscript(x, axis, str(index)),
    "slice": shapes.sliced,
    "slice_scatter": shapes.slice_scatter,
    "copy": lambda n, old, new, *unused: (
        f"paddle.expand_as({new.to(n.dtype)}, {old})" if new.shape != n.shape else str(new.to(n.dtype))
    ),
    "index": shapes.index,
    "gather": shapes.gather,
    "roll": lambda n, x, shifts, axes: f"paddle.roll({x}, {shifts}, {axes or None})",
    "flip": lambda n, x, axes: f"paddle.flip({x}, {axes})",
    "arange": _arange,
    "zeros": lambda n, size, *unused: _filled(0, n, size),
    "ones": lambda n, size, *unused: _filled(1, n, size),
    "full": lambda n, size, value, *unused: _filled(value, n, size),
    "new_ones": lambda n, x, size, *unused: _filled(1, n, size),
    "new_zeros": lambda n, x, size, *unused: _filled(0, n, size),
    "scalar_tensor": lambda n, value, *unused: _filled(value, n, []),
    "zeros_like": lambda n, x, *unused: f'paddle.full_like({x}, 0, "{n.dtype}")',
    "sym_size": lambda n, x, axis: f"size({x}, {axis})",
}

HELPERS = {
    "size": '''def size(x, axis):
    """A number where it is known, and in a static graph with an open batch size a tensor."""
    return x.shape[axis] if x.shape[axis] >= 0 else paddle.shape(x)[axis].astype("int64")''',
    "where": '''def where(condition, a, b):
    """Broadcasts all three, also over an open batch size."""
    blank = paddle.zeros_like(condition, a.dtype) + paddle.zeros_like(a) + paddle.zeros_like(b)
    return paddle.where(paddle.logical_or(condition, blank.astype("bool")), a + blank, b + blank)''',
}
"""Functions that the generated source defines if it uses them."""
