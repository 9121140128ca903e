"""One cell of the conformance suite, run in the worker of its mode."""

import pkgutil
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from checkpoints.checkpoint import Array
from checkpoints.formats.blobs import BFLOAT16
from serving.devices import Device, find_device
from serving.options import Options
from serving.paddle_import import import_paddle
from serving.predictor import Predictor
from zoo.devices.operators import Operator, Update
from zoo.devices.references import gradient
from zoo.runtime.modes import static_graph

TOLERANCES = {"float32": 1e-4, "float64": 1e-6, "float16": 2e-2, "bfloat16": 1e-1}
Pairs = dict[str, tuple[Array, Array]]
"""What Paddle gave and what NumPy did, by what they are."""


def device_types(device: str) -> list[str]:
    """The floating-point types in which the device has a convolution."""
    paddle, found = import_paddle(), []
    paddle.set_device(find_device(device).paddle_name)
    for dtype in TOLERANCES:
        try:
            paddle.nn.functional.conv2d(*[paddle.ones([1, 1, 1, 1]).astype(dtype)] * 2)
            found.append(dtype)
        except (RuntimeError, NotImplementedError, ValueError):
            pass
    return found or ["float32"]


def run_cell(table: str, number: int, mode: str, dtype: str, layout: str, device: str) -> tuple[str, str]:
    """ "passed" or "wrong", and the evidence. What Paddle raises is left to the caller."""
    case, place = pkgutil.resolve_name(table)[number], find_device(device)
    import_paddle().set_device(place.paddle_name)
    run = _update if isinstance(case, Update) else _operator
    errors = {}
    for name, (found, expected) in run(case, mode, dtype, layout, place).items():
        if found.shape != expected.shape:
            return "wrong", f"the {name} is {list(found.shape)}, not {list(expected.shape)}"
        errors[name] = float(np.abs(_widened(found) - expected).max() / max(1, np.abs(expected).max()))
        if not errors[name] <= TOLERANCES[dtype]:
            return "wrong", f"the {name} is off by {errors[name]:.2g}"
    return "passed", f"within {max(errors.values()):.0e}"


def _draw(shapes: Sequence[tuple[int, ...]], dtype: str) -> list[Array]:
    """Evenly spread and shuffled, so that no two tie for a maximum and none lies on ReLU's corner."""
    random = np.random.default_rng(0)
    sizes = [int(np.prod(shape)) for shape in shapes]
    drawn = [
        ((random.permutation(n) + 0.3) * 1.9 / n - 0.95).reshape(shape) for n, shape in zip(sizes, shapes, strict=True)
    ]
    return [array.astype(dtype).astype(np.float64) for array in drawn]


def _widened(array: Array) -> Array:
    return (array.view(BFLOAT16) if array.dtype == np.uint16 else array).astype(np.float64)


def _typed(array: Array, dtype: str) -> Array:
    typed = np.ascontiguousarray(array.astype(dtype))
    return typed.view(np.uint16) if dtype == "bfloat16" else typed


def _operator(case: Operator, mode: str, dtype: str, layout: str, device: Device) -> Pairs:
    paddle, inputs = import_paddle(), _draw(case.shapes, dtype)
    count = 0 if mode in ("inference", "onednn") else len(inputs) if case.gradients is None else case.gradients
    expected = [case.reference(*inputs)]
    upstream = _draw([expected[0].shape], dtype)[0]
    expected += [gradient(case.reference, inputs, place, upstream) for place in range(count)]
    if layout == "NHWC":
        inputs[0], upstream = inputs[0].transpose(0, 2, 3, 1), upstream.transpose(0, 2, 3, 1)
        expected[:2] = [array.transpose(0, 2, 3, 1) for array in expected[:2]]
    feed = {
        f"x{place}": _typed(array, dtype)
        for place, array in enumerate([*inputs, upstream][: len(inputs) + bool(count)])
    }

    def compute(tensors: list[Any], differentiate: Callable[..., list[Any]]) -> list[Any]:
        for tensor in tensors[:count]:
            tensor.stop_gradient = False
        output = case.run(paddle, layout, *tensors[: len(inputs)])
        return [output, *(differentiate([paddle.mean(output * tensors[-1])], tensors[:count]) if count else [])]

    if mode == "eager":
        found = [tensor.numpy() for tensor in compute(list(map(paddle.to_tensor, feed.values())), paddle.grad)]
    else:
        program, executor = paddle.static.Program(), paddle.static.Executor(device.place())
        with static_graph(paddle.static.Scope(), program), tempfile.TemporaryDirectory() as folder:
            tensors = [paddle.static.data(name, list(array.shape), dtype) for name, array in feed.items()]
            outputs = compute(tensors, paddle.static.gradients)
            if mode in ("legacy", "pir"):
                found = executor.run(program, feed, outputs)
            else:
                paddle.static.save_inference_model(
                    f"{folder}/model", tensors, [paddle.assign(outputs[0])], executor, program=program
                )
                predictor = Predictor(Path(folder), device, Options(threads=1, onednn=mode == "onednn"))
                found = predictor([array.astype(dtype) for array in inputs])
    found = [
        found[0],
        *(_widened(array) * upstream.size for array in found[1:]),
    ]  # `mean`, since `sum` may be what is broken
    names = ["output", *(f"gradient of input {place}" for place in range(count))]
    return dict(zip(names, zip(found, expected, strict=True), strict=True))


def _update(case: Update, mode: str, dtype: str, layout: str, device: Device) -> Pairs:
    paddle, (first, second, first_gradient, second_gradient) = import_paddle(), _draw([(4, 3)] * 4, dtype)
    rows = np.array([3, 0, 3] if case.sparse else range(4))
    feed = {"g": _typed(first_gradient[: len(rows)], dtype), "h": _typed(second_gradient, dtype), "rows": rows}
    dense = np.zeros_like(first)
    np.add.at(dense, rows, first_gradient[: len(rows)])

    def minimise(g: Any, h: Any, ids: Any) -> list[Any]:
        settings = ((first, True), (second, case.second_needs_clip))
        attributes = [
            paddle.ParamAttr(initializer=paddle.nn.initializer.Assign(_typed(v, dtype)), need_clip=c)
            for v, c in settings
        ]
        a, b = parameters = [paddle.create_parameter([4, 3], dtype, attr=attribute) for attribute in attributes]
        picked = paddle.nn.functional.embedding(ids, a, sparse=True) if case.sparse else a
        loss = paddle.mean(picked * g) * (3.0 * len(rows)) + paddle.mean(b * h) * 12.0
        if mode == "eager":
            loss.backward()
        case.optimizer(paddle, parameters).minimize(loss)
        return parameters

    if mode == "eager":
        found = [parameter.numpy() for parameter in minimise(*map(paddle.to_tensor, feed.values()))]
    else:
        program, startup, scope = paddle.static.Program(), paddle.static.Program(), paddle.static.Scope()
        with static_graph(scope, program, startup):
            parameters = minimise(
                *(paddle.static.data(n, list(a.shape), "int64" if n == "rows" else dtype) for n, a in feed.items())
            )
            (executor := paddle.static.Executor(device.place())).run(startup)
            executor.run(
                program, {name: array for name, array in feed.items() if case.sparse or name != "rows" or mode == "pir"}
            )
            found = [np.array(scope.find_var(parameter.name).get_tensor()) for parameter in parameters]
    steps = case.reference(first, second, dense, second_gradient)
    return {"first parameter": (found[0], first - steps[0]), "second parameter": (found[1], second - steps[1])}
