"""Other inference engines and other Paddle models, on the same weights."""

import sys
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import numpy as np

from checkpoints.architectures.resnet.schemes import VISION
from checkpoints.architectures.resnet.topology import FC_BIAS, FC_WEIGHT, NORM_ROLES, Topology, Unit
from checkpoints.card import Card
from checkpoints.weights import Weights
from serving.devices import core_count
from serving.paddle_import import import_paddle
from zoo.bench.workloads import EngineCase, ModelCase, scratch_folder
from zoo.core.timing import Workload
from zoo.models.sources.built_in import BuiltInSource
from zoo.runtime.engines import Engine, predictor_engine
from zoo.runtime.known_answer import noise


def topology_of(card: Card) -> Topology:
    """The peers that rebuild a network by hand know only the plain ResNets."""
    topology = card.topology
    assert isinstance(topology, Topology) and not topology.vd
    return topology


def onnx_resnet(card: Card, weights: Weights, batch_size: int) -> bytes:
    """With a fixed batch size, which lets an engine plan everything ahead."""
    from onnx import TensorProto, helper, numpy_helper

    topology = topology_of(card)
    shape = (batch_size, *card.recipe.shape)
    nodes: list[Any] = []

    def node(kind: str, *inputs: str, **attributes: Any) -> str:
        output = f"t{len(nodes)}"
        nodes.append(helper.make_node(kind, inputs, [output], **attributes))
        return output

    def unit(x: str, spec: Unit) -> str:
        x = node("Conv", x, spec.tensor("weights"), strides=[spec.stride] * 2, pads=[spec.kernel // 2] * 4)
        return node("BatchNormalization", x, *map(spec.tensor, NORM_ROLES))

    x = node("Relu", unit("input", topology.stem[0]))
    x = node("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for block in topology.blocks:
        y = x
        for activated in block.residual[:-1]:
            y = node("Relu", unit(y, activated))
        y = unit(y, block.residual[-1])
        x = node("Relu", node("Add", y, unit(x, block.shortcut) if block.shortcut else x))
    features = node("Flatten", node("GlobalAveragePool", x))
    logits = node("Gemm", features, FC_WEIGHT, FC_BIAS)
    graph = helper.make_graph(
        nodes,
        "resnet",
        inputs=[helper.make_tensor_value_info("input", TensorProto.FLOAT, shape)],
        outputs=[helper.make_tensor_value_info(logits, TensorProto.FLOAT, None)],
        initializer=[numpy_helper.from_array(tensor, name) for name, tensor in weights.tensors.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)
    return bytes(model.SerializeToString())


@dataclass(frozen=True)
class OpenVino(EngineCase):
    def engine(self, weights: Weights, resources: ExitStack) -> Engine:
        sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # OpenVINO then uses its silent stub
        import openvino

        core = openvino.Core()
        settings = {
            "INFERENCE_PRECISION_HINT": "f32",
            "PERFORMANCE_HINT": "LATENCY",
            "INFERENCE_NUM_THREADS": core_count(),
        }
        model = core.compile_model(core.read_model(onnx_resnet(self.card, weights, self.batch_size)), "CPU", settings)
        return lambda *inputs: [model(inputs[0], share_inputs=True)[0]]


@dataclass(frozen=True)
class OnnxRuntime(EngineCase):
    def engine(self, weights: Weights, resources: ExitStack) -> Engine:
        import onnxruntime

        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = core_count()
        model = onnx_resnet(self.card, weights, self.batch_size)
        session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
        return lambda *inputs: session.run(None, {"input": inputs[0]})


@dataclass(frozen=True)
class TemporalShift(EngineCase):
    """Our own export and predictor, but with Paddle's operator for the shift."""

    def engine(self, weights: Weights, resources: ExitStack) -> Engine:
        folder = scratch_folder(resources)
        BuiltInSource(self.card).write_export(weights, folder, as_trained=True)
        return predictor_engine(folder)


@dataclass(frozen=True)
class PaddleVision(ModelCase):
    """paddle.vision's ResNet50 in the loop of Paddle's own tutorials, with as many threads as ours."""

    def open(self, resources: ExitStack) -> Workload:
        paddle = import_paddle()
        paddle.base.core.set_num_threads(core_count())
        model = paddle.vision.models.resnet50()
        model.set_state_dict(self.weights().renamed(self.card.topology, VISION).tensors)
        optimizer = paddle.optimizer.Momentum(1e-4, 0.9, model.parameters(), weight_decay=1e-4)
        batch = paddle.to_tensor(noise(self.card, 0, self.batch_size))
        labels = paddle.to_tensor(np.arange(self.batch_size))

        def step() -> float:
            loss = paddle.nn.functional.cross_entropy(model(batch), labels, label_smoothing=0.1)
            loss.backward()
            optimizer.step()
            optimizer.clear_grad()
            return float(loss)

        return Workload(step, self.batch_size)


@dataclass(frozen=True)
class MatrixProduct:
    """NumPy's float32 product, as the measure of what the cores can do. An item is a GFLOP."""

    def open(self, resources: ExitStack) -> Workload:
        left = np.ones((4000, 2000), np.float32)
        right = np.ones((2000, 2000), np.float32)
        gflop = 2 * left.size * right.shape[1] // 10**9
        return Workload(lambda: float((left @ right)[0, 0]), gflop)
