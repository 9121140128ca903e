"""The exports that each precision serves. INT8 and TensorRT need legacy programs, so a worker writes them."""

from pathlib import Path

from checkpoints.card import Card
from checkpoints.checkpoint import Array
from checkpoints.errors import ZooError
from checkpoints.weights import Weights
from serving.devices import Device
from serving.paddle_import import import_paddle
from serving.programs import write_names
from zoo.runtime.modes import static_graph
from zoo.runtime.program import INPUT, LOGITS, PROBABILITIES, save_program
from zoo.runtime.workers import Worker

TENSORRT = "tensorrt-fp16"


def precisions_of(device: Device) -> tuple[str, ...]:
    return ("bfloat16", "int8") if device.is_cpu else (TENSORRT,) if device.is_cuda else ("float16",)


def write_program(card: Card, weights: Weights, precision: str, calibration: Array | None, folder: Path) -> None:
    if precision not in ("int8", TENSORRT):
        save_program(card, weights, folder)
        return
    with Worker(mode="legacy") as worker:
        worker.call(_legacy_program, card, weights, calibration if precision == "int8" else None, folder, seconds=1800)


def _legacy_program(card: Card, weights: Weights, calibration: Array | None, folder: Path) -> None:
    source = folder if calibration is None else folder.with_name(f".{folder.name}-float")
    save_program(card, weights, source)
    if calibration is None:
        return
    paddle = import_paddle()
    try:
        from paddle.static.quantization import PostTrainingQuantization
    except ImportError:
        raise ZooError(f"Paddle {paddle.__version__} has no post-training quantisation") from None

    batches = [{INPUT: calibration[start : start + 4]} for start in range(0, len(calibration), 4)]
    # It insists on a DataLoader, and only calls it and counts it.
    methods = {"__init__": lambda _: None, "__call__": lambda _: iter(batches), "__len__": lambda _: len(batches)}
    with static_graph(scope := paddle.static.Scope(), paddle.static.Program()):
        quantisation = PostTrainingQuantization(
            paddle.static.Executor(paddle.CPUPlace()),
            str(source),
            scope,
            "model.pdmodel",
            "model.pdiparams",
            data_loader=type("Calibration", (paddle.io.DataLoader,), methods)(),
            algo="hist",
            quantizable_op_type=["conv2d"],
            onnx_format=True,
        )
        quantisation.quantize()
        quantisation.save_quantized_model(str(folder), "model.pdmodel", "model.pdiparams")
    write_names(folder, [INPUT], [LOGITS, PROBABILITIES])
