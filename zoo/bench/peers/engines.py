"""Other inference engines and other Paddle models, on the same weights."""

import sys
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from checkpoints.architectures.resnet.schemes import VISION
from checkpoints.checkpoint import Array
from checkpoints.weights import Weights
from serving.devices import core_count
from serving.onnx_runtime import import_onnxruntime
from serving.paddle_import import import_paddle
from zoo.bench.peers.programs import ProgramCase
from zoo.bench.steady import CannotRunError
from zoo.bench.workloads import EngineCase, ModelCase, scratch_folder
from zoo.core.timing import Workload
from zoo.models.sources.built_in import BuiltInSource
from zoo.runtime.engines import Engine, predictor_engine
from zoo.runtime.known_answer import noise

ONNX_PACKAGES = ("onnx", "paddle2onnx")
"""What it takes to hand another engine our export."""
_OPENVINO_FLOATS = {"float32": "f32", "bfloat16": "bf16"}


def _import_openvino() -> Any:
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # OpenVINO and NNCF then use silent stubs
    import openvino

    return openvino


@dataclass(frozen=True)
class OpenVino(ProgramCase):
    """On an ONNX file, or for int8 on NNCF's. The batch size is fixed, which lets it plan everything ahead."""

    def engine(self) -> Engine:
        core = _import_openvino().Core()
        if self.precision == "bfloat16" and "BF16" not in core.get_property("CPU", "OPTIMIZATION_CAPABILITIES"):
            raise CannotRunError("OpenVINO has no bfloat16 on this processor")
        settings = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_NUM_THREADS": core_count()}
        if self.precision in _OPENVINO_FLOATS:  # around int8 layers, it chooses for itself
            settings["INFERENCE_PRECISION_HINT"] = _OPENVINO_FLOATS[self.precision]
        model = core.read_model(self.path)
        model.reshape([self.batch_size, *self.card.recipe.shape])
        compiled = core.compile_model(model, "CPU", settings)
        return lambda *inputs: [compiled(inputs[0], share_inputs=True)[0]]


def write_nncf_int8(onnx_file: Path, calibration: Array, file: Path) -> None:
    """OpenVINO's own post-training quantisation, with its defaults."""
    openvino = _import_openvino()
    import nncf

    samples = nncf.Dataset([np.array(sample[None]) for sample in calibration])
    quantised = nncf.quantize(openvino.Core().read_model(onnx_file), samples, subset_size=len(calibration))
    openvino.save_model(quantised, file, compress_to_fp16=False)


@dataclass(frozen=True)
class OnnxRuntime(ProgramCase):
    """On an ONNX file, in float32 and at a fixed batch size."""

    def engine(self) -> Engine:
        import onnx

        onnxruntime = import_onnxruntime()
        model = onnx.load(self.path)
        batch = model.graph.input[0]
        batch.type.tensor_type.shape.dim[0].dim_value = self.batch_size
        name, logits = batch.name, [model.graph.output[0].name]
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = core_count()
        session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
        return lambda *inputs: session.run(logits, {name: inputs[0]})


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
    """NumPy's float32 product, as a yardstick for the cores. An item is a GFLOP."""

    def open(self, resources: ExitStack) -> Workload:
        left = np.ones((4000, 2000), np.float32)
        right = np.ones((2000, 2000), np.float32)
        gflop = 2 * left.size * right.shape[1] // 10**9
        return Workload(lambda: float((left @ right)[0, 0]), gflop)
