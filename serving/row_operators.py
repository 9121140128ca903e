"""Paddle's operators, by what they do with the axes of their operands. Legacy and PIR names stand side by side."""


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


INPUTS = _names("feed data")
IGNORE_VALUES = _names("fill_any_like fill_constant_batch_size_like fill_zeros_like full_like numel shape shape64 size")
CONSTANTS = _names("full full_int_array")
BY_ELEMENT = _names("""
    abs acos acosh add add_n asin asinh assign atan atan2 atanh bitwise_and bitwise_not bitwise_or bitwise_xor brelu
    cast ceil celu clip combine cos cosh dequantize_linear divide dropout elementwise_add elementwise_div
    elementwise_floordiv elementwise_heaviside elementwise_max elementwise_min elementwise_mod elementwise_mul
    elementwise_pow elementwise_sub elu equal erf erfinv exp expm1 fake_channel_wise_dequantize_max_abs
    fake_dequantize_max_abs fake_quantize_dequantize_moving_average_abs_max fake_quantize_moving_average_abs_max
    fake_quantize_range_abs_max floor floor_divide fmax fmin gelu greater_equal greater_than hard_shrink hard_sigmoid
    hard_swish hardshrink hardsigmoid hardswish hardtanh heaviside isfinite isfinite_v2 isinf isinf_v2 isnan isnan_v2
    leaky_relu lerp less_equal less_than log log10 log1p log2 logical_and logical_not logical_or logical_xor logit
    logsigmoid masked_fill maximum minimum mish moving_average_abs_max_scale multiply not_equal pow prelu
    quantize_linear reciprocal relu relu6 remainder round rrelu rsqrt scale selu share_data sigmoid sign silu sin sinh
    softplus softshrink softsign sqrt square stanh subtract swiglu swish tan tanh tanh_shrink thresholded_relu trunc
    uncombine where
""")
REPEAT = _names("expand expand_v2 expand_as expand_as_v2 tile")
TAKE_A_SHAPE = _names("expand_as expand_as_v2")
"""Of their second operand, they use only that."""
ASSIGN_TO_A_PART = _names("set_value set_value_with_tensor")
HAND_ON_STATISTICS = _names("""
    batch_norm dequantize_linear fake_quantize_dequantize_moving_average_abs_max fake_quantize_moving_average_abs_max
    fake_quantize_range_abs_max moving_average_abs_max_scale quantize_linear sync_batch_norm
""")
APPEND_AXES = _names("embedding lookup_table lookup_table_v2 one_hot one_hot_v2 sequence_mask")
BY_SAMPLE_IN_ALL_OPERANDS = _names("""
    crf_decoding deformable_conv flash_attn grid_sample grid_sampler gru index_sample lstm matrix_nms
    memory_efficient_attention multiclass_nms multiclass_nms2 multiclass_nms3 yolo_box
""")
BY_SAMPLE = BY_SAMPLE_IN_ALL_OPERANDS | _names("""
    affine_channel affine_grid batch_norm bicubic_interp bicubic_interp_v2 bilinear_interp bilinear_interp_v2
    channel_shuffle conv2d conv2d_transpose conv3d conv3d_transpose depthwise_conv2d depthwise_conv2d_transpose fc
    group_norm instance_norm linear_interp linear_interp_v2 lrn max_pool2d_with_index max_pool3d_with_index maxout mul
    nearest_interp nearest_interp_v2 pad2d pad3d pixel_shuffle pixel_unshuffle pool2d pool3d sequence_conv
    sequence_pool sequence_reverse sequence_softmax shuffle_channel sync_batch_norm temporal_shift trilinear_interp
    trilinear_interp_v2 unfold
""")
"""Each works within one item of the first axis. Of most, the other operands are weights or sizes for all items."""
RESHAPE = _names("reshape reshape2 flatten flatten2 flatten_contiguous_range")
REDUCE = _names("""
    all amax amin any arg_max arg_min argmax argmin frobenius_norm logsumexp max mean median min p_norm prod
    reduce_all reduce_amax reduce_amin reduce_any reduce_max reduce_mean reduce_min reduce_prod reduce_sum sum unbind
    unstack
""")
ALONG_AN_AXIS = _names("""
    argsort cummax cummin cumprod cumsum flip index_select log_softmax logcumsumexp norm softmax top_k_v2 topk
""")
CUT_OR_JOIN = _names("concat repeat_interleave roll slice split split_with_num strided_slice")
MULTIPLY_MATRICES = _names("bmm matmul matmul_v2")

AXIS_OPERANDS = {"split": 2, "split_with_num": 1, "topk": None, "top_k_v2": None, "roll": None}
AXIS_OPERANDS |= {"slice": None, "strided_slice": None, "gather": 2, "index_select": None, "take_along_axis": None}
AXIS_OPERANDS |= {"repeat_interleave": None, "set_value": None, "set_value_with_tensor": None}
"""Which operand gives the axis if no attribute does, where that is not the second."""
