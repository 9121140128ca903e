"""PIR exports written again as legacy programs."""

from collections import Counter

import numpy as np
import pytest

from checkpoints.formats.graphs import read_graph
from serving.options import Options
from serving.predictor import Predictor
from serving.programs import find_program
from zoo.core.modes import static_mode
from zoo.deployment.legacy import write_as_legacy
from zoo.deployment.legacy.pir import read_operations
from zoo.deployment.legacy.table import RULES
from zoo.models.sources import source_of
from zoo.runtime.workers import Worker, WorkerError

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def worker(paddle):
    if static_mode() != "pir":
        pytest.skip("this Paddle exports legacy programs")
    with Worker(mode="legacy") as worker:
        yield worker


def export(paddle, folder, function, layers=(), **shapes):
    """`function` takes Paddle, the inputs and the layers."""

    class Network(paddle.nn.Layer):
        def __init__(self):
            super().__init__()
            self.parts = paddle.nn.LayerList(layers)

        def forward(self, inputs):
            return function(paddle, *inputs, *self.parts)

    network, random = Network(), np.random.default_rng(0)
    network.eval()
    for tensor in network.state_dict().values():
        low = 0.5 if tensor.ndim == 1 else -0.5
        tensor.set_value(random.uniform(low, low + 1, tensor.shape).astype("float32"))
    specs = [paddle.static.InputSpec(shape, "float32", name) for name, shape in shapes.items()]
    paddle.jit.save(network, str(folder / "model"), input_spec=[specs])
    return find_program(folder)


def convert_and_compare(worker, original, folder):
    worker.call(write_as_legacy, original, folder)
    written = find_program(folder)
    assert (original.program.kind, written.program.kind) == ("pir", "legacy")
    assert (written.program.inputs, written.program.outputs) == (original.program.inputs, original.program.outputs)
    before, after = Predictor(original, options=Options(onednn=False)), Predictor(written)
    random = np.random.default_rng(1)
    for batch in (2, 3):
        shapes = [[batch if size < 0 else size for size in spec.shape] for spec in original.program.inputs]
        inputs = [random.normal(size=shape).astype("float32") for shape in shapes]
        for spec, expected, found in zip(original.program.outputs, before(inputs), after(inputs), strict=True):
            assert (found.shape, found.dtype) == (expected.shape, expected.dtype), spec.name
            np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-4, err_msg=spec.name)
    return written


def test_a_built_in_export_keeps_its_answers_and_public_names(worker, tiny_tsm, tmp_path):
    source = source_of(tiny_tsm)
    source.write_export(source.load_weights(), tmp_path / "pir")
    written = convert_and_compare(worker, find_program(tmp_path / "pir"), tmp_path / "legacy")
    assert [spec.name for spec in written.program.outputs] == ["logits", "probabilities"]


def classifier(paddle, x, convolution, norm, depthwise, linear):
    x = paddle.nn.functional.relu(norm(convolution(x)))
    return linear(depthwise(depthwise(x)).mean([2, 3]))


def test_layers_get_the_form_that_paddle_fuses_and_weights_of_their_own(paddle, worker, tmp_path):
    nn = paddle.nn
    layers = [nn.Conv2D(3, 4, 3), nn.BatchNorm2D(4), nn.Conv2D(4, 4, 3, groups=4, bias_attr=False), nn.Linear(4, 5)]
    original = export(paddle, tmp_path / "pir", classifier, layers, image=[None, 3, 9, 9])
    written = convert_and_compare(worker, original, tmp_path / "legacy")

    operators = read_graph(written.path.read_bytes()).operators[1:-1]
    assert [operator.kind for operator in operators] == [
        *("conv2d", "elementwise_add", "batch_norm", "relu", "depthwise_conv2d", "depthwise_conv2d"),
        *("reduce_mean", "matmul_v2", "elementwise_add"),
    ]
    stored = {spec.name: spec.shape for spec in written.program.parameters}
    assert stored[operators[1].operands[1]] == (4,)
    readers = Counter(name for operator in operators for name in operator.operands if name in stored)
    assert readers == dict.fromkeys(stored, 1)


def awkward_ends(paddle, second, first):
    total = first - second
    return total, total, paddle.to_tensor([1.5, 2.5])


def test_ends_that_no_operator_makes_keep_their_places(paddle, worker, tmp_path):
    original = export(paddle, tmp_path / "pir", awkward_ends, second=[None, 2], first=[None, 2])
    convert_and_compare(worker, original, tmp_path / "legacy")


def arithmetic(paddle, x):
    functional = paddle.nn.functional
    y, positive = x.flip(1), x.abs() + 1
    activations = "relu relu6 elu selu celu gelu silu swish sigmoid softplus softsign softmax log_softmax"
    activations += " hardswish hardsigmoid hardtanh mish normalize"
    of_one = "tanh exp log sqrt rsqrt square reciprocal erf sin cos floor ceil"
    of_two = "add subtract multiply divide remainder maximum minimum equal not_equal less_than less_equal greater_equal"
    return [
        *[getattr(functional, name)(x * 4) for name in activations.split()],
        *[getattr(paddle, name)(positive) for name in of_one.split()],
        *[getattr(paddle, name)(x, positive) for name in of_two.split()],
        *[getattr(paddle, name)(x, 1, keepdim=True) for name in ("sum", "max", "min", "prod", "argmax")],
        *(x.mean(), x.sign(), 1 - x, positive**x, paddle.pow(positive, 1.5), x.clip(-0.1, 0.2), x.clip(min=0)),
        *(functional.leaky_relu(x, 0.2), functional.gelu(x, True), paddle.add_n([x, y]), x.astype("float64")),
        *(paddle.logical_not(x > 0), paddle.logical_and(x > 0, y > 0), paddle.logical_or(x > 0, y > 0)),
        *(paddle.bmm(x, y.transpose([0, 2, 1])), paddle.matmul(x, y, transpose_y=True), *x.topk(2), (x > 0).sum(1)),
        functional.softmax(paddle.where(x > 9, paddle.full_like(x, -np.inf), x)),
        paddle.maximum(x, paddle.full([1], -np.inf)),
    ]


def shapes(paddle, x):
    functional = paddle.nn.functional
    batch = paddle.shape(x)[0]
    order = paddle.to_tensor([2, 0])
    return [
        *(*x.chunk(2, 1), *x.split([1, -1], 1), x.unbind(1)[2], paddle.stack([x, -x], 1), paddle.concat([x, -x], 2)),
        *(x[:, 1:, 0], x[:, :, ::2, 1::2], x[batch // 2 :], x[: batch - 1 : 2], x.gather(order, 1)),
        *(x.index_select(order, 2), x.unsqueeze([1, 3]).squeeze(1), x.flatten(1), paddle.assign(x)),
        *(x.reshape([batch, 2, 72]), x.reshape([batch * 2, -1]), x.tile([1, 2, 1, 1]), x.roll([1, 2], [2, 3])),
        *(order.expand([batch, 2]), paddle.full([batch, 2], 0.5), paddle.arange(batch), x * batch.astype("float32")),
        *(functional.pad(x, [1, 2, 0, 1], "reflect"), functional.pad(x, [1, 2, 0, 1], value=2.0)),
        *(functional.pixel_shuffle(x, 2), functional.pixel_unshuffle(x, 2), functional.channel_shuffle(x, 2)),
        functional.temporal_shift(paddle.concat([x, -x]), 2),
    ]


def other_layers(paddle, x, embedding, *layers):
    functional = paddle.nn.functional
    volume = paddle.stack([x, -x, x * 2], 2)
    return [
        *[layer(volume if "3D" in type(layer).__name__ else x) for layer in layers],
        embedding(x.argmax(1)),
        functional.interpolate(x, scale_factor=2),
        functional.interpolate(x, [9, 11], mode="bilinear", align_corners=True),
        functional.interpolate(x, [paddle.shape(x)[0] + 4, 7], mode="bicubic"),
        functional.interpolate(x[:, :, 0], [9], mode="linear", data_format="NCW"),
        functional.interpolate(volume, [4, 7, 8], mode="trilinear", data_format="NCDHW"),
    ]


def test_every_operator_of_the_table_gives_the_same_answers(paddle, worker, tmp_path):
    nn = paddle.nn
    layers = [
        *(nn.Embedding(4, 3), nn.Conv2D(4, 2, 3, 2, "SAME"), nn.Conv2D(4, 4, 3, groups=4), nn.Conv3D(4, 2, 2)),
        *(nn.Conv2DTranspose(4, 2, 3, 2, output_padding=1), nn.Conv2DTranspose(4, 4, 2, groups=4)),
        *(nn.Conv3DTranspose(4, 2, 2), nn.BatchNorm2D(4)),
        *(nn.LayerNorm([6, 6]), nn.GroupNorm(2, 4), nn.InstanceNorm2D(4), nn.PReLU(4)),
        *(nn.AvgPool2D(3, 2, 1, exclusive=False), nn.AdaptiveAvgPool2D(2), nn.MaxPool3D(2)),
        *(nn.AdaptiveMaxPool2D(2), nn.AdaptiveMaxPool3D(2), nn.Dropout(0.2, mode="downscale_in_infer")),
    ]
    originals = [
        export(paddle, tmp_path / "arithmetic", arithmetic, x=[None, 4, 6]),
        export(paddle, tmp_path / "shapes", shapes, x=[None, 4, 6, 6]),
        export(paddle, tmp_path / "layers", other_layers, layers, x=[None, 4, 6, 6]),
    ]
    for number, original in enumerate(originals):
        convert_and_compare(worker, original, tmp_path / str(number))
    used = {each.kind.removesuffix("_") for files in originals for each in read_operations(files.path.read_bytes())}
    assert RULES.keys() - used == {"shape"}  # which stands in for shape64


def with_an_unknown_operator(paddle, x):
    return x.cumsum(1)


def with_a_branch(paddle, x):
    return paddle.static.nn.cond(x.sum() > 0, lambda: x + 1, lambda: x * 2)


@pytest.mark.parametrize(("function", "named"), [(with_an_unknown_operator, "cumsum"), (with_a_branch, "if")])
def test_what_the_table_lacks_is_refused_by_name(paddle, worker, tmp_path, function, named):
    original = export(paddle, tmp_path / "pir", function, x=[None, 2])
    with pytest.raises(WorkerError, match=f"operator {named}: export the model with FLAGS_enable_pir_api=0") as caught:
        worker.call(write_as_legacy, original, tmp_path / "legacy")
    assert caught.value.kind == "refused"
    assert not (tmp_path / "legacy").exists()
