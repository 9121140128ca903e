"""The legacy operator that stands for each of PIR's."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Setting:
    """An operand in PIR that a legacy operator takes as an attribute, unless the program computes it."""

    attribute: str
    tensor_slot: str = ""
    list_slot: str = ""


@dataclass(frozen=True)
class Rule:
    kind: str
    operands: tuple[str | Setting, ...] = ("X",)
    """The slot of each of PIR's operands, in order."""
    results: tuple[str, ...] = ("Out",)
    """The slots of PIR's results, then those that only the legacy operator has."""
    renamed: Mapping[str, str] = field(default_factory=dict)
    """Attributes, from PIR's name. The others keep theirs, where the legacy operator has them."""


_XY = ("X", "Y")
_WITH_SHAPE = ("Out", "XShape")
_NORM = ("X", "Scale", "Bias")
_LAYOUT = {"data_format": "data_layout"}
_KERNEL = {"kernel_size": "ksize"}
_REDUCING = {"axis": "dim", "keepdim": "keep_dim", "dtype": "out_dtype"}
_BOUNDS = (Setting("starts", "StartsTensor", "StartsTensorList"), Setting("ends", "EndsTensor", "EndsTensorList"))
_AXIS = Setting("axis", "AxisTensor")

_ALIKE_OF_ONE = (
    *("relu", "relu6", "elu", "selu", "celu", "gelu", "silu", "swish", "sigmoid", "tanh", "softplus", "softsign"),
    *("softmax", "log_softmax", "abs", "exp", "log", "sqrt", "rsqrt", "square", "reciprocal", "erf", "sin", "cos"),
    *("floor", "ceil", "sign", "logical_not", "assign", "flip", "unbind", "p_norm"),
    *("temporal_shift", "pixel_shuffle", "pixel_unshuffle", "channel_shuffle"),
)
_ALIKE_OF_TWO = (
    *("equal", "not_equal", "less_than", "less_equal", "greater_than", "greater_equal"),
    *("logical_and", "logical_or", "bmm"),
)
_ELEMENTWISE = {
    **{"add": "add", "subtract": "sub", "multiply": "mul", "divide": "div", "floor_divide": "floordiv"},
    **{"remainder": "mod", "maximum": "max", "minimum": "min", "elementwise_pow": "pow"},
}

RULES: dict[str, Rule] = {
    **{kind: Rule(kind) for kind in _ALIKE_OF_ONE},
    **{kind: Rule(kind, _XY) for kind in _ALIKE_OF_TWO},
    **{kind: Rule(f"elementwise_{short}", _XY) for kind, short in _ELEMENTWISE.items()},
    # Layers
    **{kind: Rule(kind, ("Input", "Filter"), ("Output",)) for kind in ("conv2d", "depthwise_conv2d", "conv3d")},
    **{
        kind: Rule(kind, ("Input", "Filter", Setting("output_size")), ("Output",))
        for kind in ("conv2d_transpose", "depthwise_conv2d_transpose", "conv3d_transpose")
    },
    "matmul": Rule("matmul_v2", _XY, renamed={"transpose_x": "trans_x", "transpose_y": "trans_y"}),
    "embedding": Rule("lookup_table_v2", ("Ids", "W")),
    "batch_norm": Rule(
        "batch_norm",
        ("X", "Mean", "Variance", "Scale", "Bias"),
        ("Y", "MeanOut", "VarianceOut", "SavedMean", "SavedVariance"),
        _LAYOUT,
    ),
    "layer_norm": Rule("layer_norm", _NORM, ("Y", "Mean", "Variance")),
    "group_norm": Rule("group_norm", _NORM, ("Y", "Mean", "Variance"), _LAYOUT),
    "instance_norm": Rule("instance_norm", _NORM, ("Y", "SavedMean", "SavedVariance")),
    "dropout": Rule(
        "dropout",
        ("X", "Seed", Setting("dropout_prob")),
        ("Out", "Mask"),
        {"mode": "dropout_implementation", "p": "dropout_prob"},
    ),
    "pool2d": Rule("pool2d", ("X", Setting("ksize"))),
    "pool3d": Rule("pool3d", renamed=_KERNEL),
    **{
        kind: Rule(kind, results=("Out", "Mask"), renamed=_KERNEL)
        for kind in ("max_pool2d_with_index", "max_pool3d_with_index")
    },
    **{
        f"{method}_interp": Rule(f"{method}_interp_v2", ("X", "OutSize", "SizeTensor", "Scale"), renamed=_LAYOUT)
        for method in ("nearest", "linear", "bilinear", "bicubic", "trilinear")
    },
    # Activations and arithmetic
    "hardswish": Rule("hard_swish"),
    "hardsigmoid": Rule("hard_sigmoid"),
    "hardtanh": Rule("brelu"),
    "leaky_relu": Rule("leaky_relu", renamed={"negative_slope": "alpha"}),
    "mish": Rule("mish", renamed={"lambda": "threshold"}),
    "prelu": Rule("prelu", ("X", "Alpha")),
    "pow": Rule("pow", renamed={"y": "factor"}),
    "scale": Rule("scale", ("X", Setting("scale", "ScaleTensor"))),
    "clip": Rule("clip", ("X", Setting("min", "Min"), Setting("max", "Max"))),
    "add_n": Rule("sum"),
    "where": Rule("where", ("Condition", "X", "Y")),
    "cast": Rule("cast", renamed={"dtype": "out_dtype"}),
    **{
        kind: Rule(f"reduce_{kind}", ("X", Setting("dim")), renamed=_REDUCING)
        for kind in ("mean", "sum", "max", "min", "prod")
    },
    "argmax": Rule("arg_max", ("X", Setting("axis"))),
    "topk": Rule("top_k_v2", ("X", Setting("k", "K")), ("Out", "Indices")),
    # Shapes
    "shape": Rule("shape", ("Input",)),
    "reshape": Rule("reshape2", ("X", Setting("shape", "Shape", "ShapeTensor")), _WITH_SHAPE),
    "flatten": Rule("flatten_contiguous_range", results=_WITH_SHAPE),
    "squeeze": Rule("squeeze2", ("X", Setting("axes")), _WITH_SHAPE),
    "unsqueeze": Rule("unsqueeze2", ("X", Setting("axes")), _WITH_SHAPE),
    "transpose": Rule("transpose2", results=_WITH_SHAPE, renamed={"perm": "axis"}),
    "expand": Rule("expand_v2", ("X", Setting("shape", "Shape", "expand_shapes_tensor"))),
    "tile": Rule("tile", ("X", Setting("repeat_times", "RepeatTimes", "repeat_times_tensor"))),
    "concat": Rule("concat", ("X", _AXIS)),
    "stack": Rule("stack", results=("Y",)),
    "split": Rule("split", ("X", Setting("sections", list_slot="SectionsTensorList"), _AXIS)),
    "split_with_num": Rule("split", ("X", _AXIS)),
    "slice": Rule("slice", ("Input", *_BOUNDS)),
    "strided_slice": Rule(
        "strided_slice", ("Input", *_BOUNDS, Setting("strides", "StridesTensor", "StridesTensorList"))
    ),
    "gather": Rule("gather", ("X", "Index", Setting("axis", "Axis"))),
    "index_select": Rule("index_select", ("X", "Index"), renamed={"axis": "dim"}),
    "roll": Rule("roll", ("X", Setting("shifts", "ShiftsTensor"))),
    # No "pad": its oneDNN kernel crashes in a legacy program.
    "pad3d": Rule("pad3d", ("X", Setting("paddings", "Paddings")), renamed={"pad_value": "value"}),
    # New tensors
    "full_like": Rule("fill_any_like", ("X", Setting("value"))),
    "full_with_tensor": Rule(
        "fill_constant", (Setting("value", "ValueTensor"), Setting("shape", "ShapeTensor", "ShapeTensorList"))
    ),
    "arange": Rule("range", ("Start", "End", "Step")),
}
