"""One name for an operator, whichever Paddle version, graph mode or library ran it."""

import re

_LEGACY_NAMES = {
    "bilinear_interp_v2": "bilinear_interp",
    "elementwise_add": "add",
    "elementwise_div": "divide",
    "elementwise_max": "maximum",
    "elementwise_min": "minimum",
    "elementwise_mul": "multiply",
    "elementwise_sub": "subtract",
    "expand_v2": "expand",
    "fill_constant": "full",
    "flatten_contiguous_range": "flatten",
    "hard_sigmoid": "hardsigmoid",
    "hard_swish": "hardswish",
    "lookup_table_v2": "embedding",
    "matmul_v2": "matmul",
    "nearest_interp_v2": "nearest_interp",
    "reduce_max": "max",
    "reduce_mean": "mean",
    "reduce_sum": "sum",
    "reshape2": "reshape",
    "squeeze2": "squeeze",
    "transpose2": "transpose",
    "unsqueeze2": "unsqueeze",
}
_BACKWARD_NODE = re.compile(r"(?:Global_)?(?P<operator>\w+?)GradNode(?:Final)?")


def common_name(name: str) -> str:
    """Such as "conv2d" for "onednn_op.fused_conv2d", and "conv2d_grad" for "Global_Conv2dGradNodeFinal"."""
    if name.removeprefix("Global_") == "GradNodeAccumulation":
        return "gradient accumulation"
    if backward := _BACKWARD_NODE.fullmatch(name):
        return re.sub(r"(?<!^)(?=[A-Z])", "_", backward["operator"]).lower() + "_grad"
    name = name.removesuffix(" dygraph")
    name = name.rpartition(".")[2]  # PIR's dialect
    name = name.removeprefix("fused_")  # oneDNN's form, which has taken in a bias or an activation
    name = name.removesuffix("_")  # the form that works in place
    return _LEGACY_NAMES.get(name, name)
