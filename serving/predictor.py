"""Paddle Inference on one exported program: arrays in, arrays out."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from checkpoints.checkpoint import Array
from serving.devices import CPU, Device, core_count
from serving.paddle_import import import_paddle


class Predictor:
    def __init__(self, folder: Path, device: Device = CPU, threads: int | None = None) -> None:
        inference = import_paddle().inference
        program = next(path for path in (folder / "model.json", folder / "model.pdmodel") if path.exists())
        config = inference.Config(str(program), str(folder / "model.pdiparams"))
        config.disable_glog_info()
        if device.kind == "gpu":
            config.enable_use_gpu(100, device.index)
        else:
            config.enable_mkldnn()
            config.set_cpu_math_library_num_threads(threads or core_count())
        self._predictor = inference.create_predictor(config)

    def __call__(self, inputs: Sequence[Array]) -> list[Array]:
        predictor = self._predictor
        for name, array in zip(predictor.get_input_names(), inputs, strict=True):
            predictor.get_input_handle(name).copy_from_cpu(np.ascontiguousarray(array))
        predictor.run()
        return [predictor.get_output_handle(name).copy_to_cpu() for name in predictor.get_output_names()]
