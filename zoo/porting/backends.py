"""GraphNet's GraphCompilerBackend, and ours: each makes of a model an engine."""

import tempfile
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from checkpoints.checkpoint import Spec
from checkpoints.errors import ZooError
from serving.devices import CPU, Device, find_device
from serving.options import Options
from serving.paddle_import import import_paddle
from zoo.porting.generate import export_layer, load_layer, write_layer
from zoo.porting.translation import Translation
from zoo.runtime.engines import Engine, eager_engine, predictor_engine

if TYPE_CHECKING:
    from zoo.porting.originals import Original

EXPORT = "export"
"""Where in its folder TorchToPaddle leaves the inference export."""


class GraphCompilerBackend:
    """Call it with a model and its inputs' specs to get an engine; `synchronize` waits for the device."""

    def __init__(self, device: Device = CPU) -> None:
        self.device = device

    def __call__(self, model: Any, input_spec: Sequence[Spec] = ()) -> Engine:
        raise NotImplementedError

    def synchronize(self) -> None:
        self.device.synchronize()


class Nope(GraphCompilerBackend):
    """GraphNet's name for no compiler at all: the layer runs eagerly."""

    def __call__(self, model: Any, input_spec: Sequence[Spec] = ()) -> Engine:
        return eager_engine(model, self.device)


def _input_specs(specs: Sequence[Spec]) -> list[Any] | None:
    if not specs:
        return None
    return [import_paddle().static.InputSpec(list(spec.shape), spec.dtype, spec.name) for spec in specs]


class ToStatic(Nope):
    """The layer as one static graph, through paddle.jit.to_static."""

    compiler: str | None = None

    def __call__(self, model: Any, input_spec: Sequence[Spec] = ()) -> Engine:
        static = import_paddle().jit.to_static(model, _input_specs(input_spec), backend=self.compiler, full_graph=True)
        return super().__call__(static)


class Cinn(ToStatic):
    """That graph through Paddle's own compiler."""

    compiler = "CINN"

    def __init__(self, device: Device = CPU) -> None:
        super().__init__(device)
        paddle = import_paddle()
        if not paddle.is_compiled_with_cinn():
            raise ZooError(f"the cinn backend needs a Paddle built with CINN, and {paddle.__version__} here is not")


class Inference(GraphCompilerBackend):
    """The layer exported, and run by Paddle Inference."""

    def __call__(self, model: Any, input_spec: Sequence[Spec] = ()) -> Engine:
        with tempfile.TemporaryDirectory() as folder:
            import_paddle().jit.save(model, f"{folder}/model", _input_specs(input_spec))
            return predictor_engine(Path(folder), self.device)


class TorchToPaddle(GraphCompilerBackend):
    """Takes an `Original`, leaves its layer and export in `folder`, and runs the export."""

    # These three are there once a model has been converted.
    program: Any
    """The torch.export program."""
    translation: Translation
    layer: Any
    """The generated Paddle layer, with its weights."""

    def __init__(self, device: Device = CPU, folder: Path | None = None) -> None:
        super().__init__(device)
        self.folder = folder or Path(tempfile.mkdtemp(prefix="zoo-port-"))

    def convert(self, model: "Original") -> Any:
        """Write the Paddle layer's source and weights, and return the layer."""
        from zoo.porting.translate import translate  # it imports PyTorch, which the other backends do without

        self.program = model.exported()
        self.translation = translate(self.program, model.names)
        write_layer(self.translation, self.folder, is_specialised=model.specialised > 0)
        import_paddle().set_device(self.device.paddle_name)
        self.layer = load_layer(self.folder, self.translation.weights)
        return self.layer

    def __call__(self, model: Any, input_spec: Sequence[Spec] = ()) -> Engine:
        self.convert(model)
        examples = model.named_outputs(model.inputs)
        export_layer(self.folder, self.translation.weights, self.translation.inputs, examples, self.folder / EXPORT)
        return self.predictor(onednn=True)

    def predictor(self, onednn: bool) -> Engine:
        """Runs the export. It loads at its first call, so that a fault of oneDNN's is met in one place."""

        @cache
        def load() -> Engine:
            return predictor_engine(self.folder / EXPORT, self.device, Options(onednn=onednn))

        return lambda *inputs: load()(*inputs)


BACKENDS: dict[str, type[GraphCompilerBackend]] = {
    "nope": Nope,
    "to_static": ToStatic,
    "inference": Inference,
    "cinn": Cinn,
    "torch_to_paddle": TorchToPaddle,
}


def check_backend(backend: str, device: str) -> None:
    """Raise if this Paddle lacks the device, or what the backend needs."""
    BACKENDS[backend](find_device(device))
