"""Paddle Inference on one exported program: arrays in, arrays out."""

import os
import pkgutil
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np

from checkpoints.checkpoint import Array
from checkpoints.exports import NAMES
from checkpoints.formats.blobs import BFLOAT16
from serving.cpu import keep_freed_memory
from serving.devices import CPU, Device, core_count
from serving.errors import ServingError, summary
from serving.lod import Lod, Value
from serving.onnx_runtime import OnnxSession, is_left_to_paddle
from serving.options import Options, TensorRT
from serving.paddle_import import import_paddle
from serving.printing import printing_to
from serving.programs import ProgramFiles, find_program, reads_pir

SHAPE_RANGES = "shape_range_info.pbtxt"
NEWER_EXPORT_HINT = "; an export by a newer Paddle may not load in an older one"
_DEFAULTS = Options()
_POOL_MEGABYTES = 100
_WITHOUT_HANDLES = ("int16", "bfloat16")  # Paddle's input and output handles cannot copy these
# Paddle 3.3 keeps leaky ReLU's slope as a double. These passes read it as a float, and fail or crash.
_FUSE_ACTIVATIONS = ("conv_activation_onednn_fuse_pass", "conv_concat_activation_onednn_fuse_pass")
# In bfloat16, Paddle 3.3 forgets a reshape that this pass has fused into a transpose.
_FUSE_RESHAPES = "operator_reshape_onednn_fuse_pass"
# What oneDNN hands to a plain operator, such as sin, is no copy. This pass overwrites it while others still need it.
_IN_PLACE = "inplace_pass"


class Predictor:
    """Runs exactly what its options say, and crashes if Paddle does. `serving.guard` has one that falls back."""

    def __init__(self, export: Path | ProgramFiles, device: Device = CPU, options: Options = _DEFAULTS) -> None:
        self._paddle = import_paddle()
        self._device = device
        files = find_program(export, pir=reads_pir()) if isinstance(export, Path) else export
        self._files = files
        self._onnx: OnnxSession | None = None
        if options.ort and not is_left_to_paddle():
            if options.tensorrt and device.is_cpu:
                _require_tensorrt(files, device, options.tensorrt)
            keep_freed_memory()
            self._onnx = OnnxSession(files, device, options)
            return
        files.verify()
        self._by_tensor = any(s.dtype in _WITHOUT_HANDLES for s in (*files.program.inputs, *files.program.outputs))
        if self._by_tensor and not reads_pir():
            raise ServingError(f"{files.path} has int16 or bfloat16 inputs or outputs, on which Paddle 2.6 crashes")
        config = predictor_config(files, device, options)
        if options.tensorrt:
            _require_tensorrt(files, device, options.tensorrt)
        # The passes for INT8 and bfloat16 print dozens of counts, whatever the log's level.
        with printing_to(Path(os.devnull)) if options.precision in ("int8", "bfloat16") else nullcontext():
            self._predictor, self._inputs = _create(config, files)
        self._shared: list[Any] = []
        """The tensors at which the input handles point. A handle does not keep its memory alive."""
        self._holds_lod = False
        """Whether an input handle has offsets, which it would keep for the next array."""

    def __call__(self, inputs: Sequence[Any]) -> list[Array]:
        """The outputs for arrays, which are copied, or for eager tensors on its device, which are read in place.

        A classifier takes a batch of any size, also if it was exported for one.
        """
        scores = self._files.scores
        if scores is None:
            return self._run(inputs)
        fixed_rows = self._files.program.inputs[0].shape[0]
        if fixed_rows > 0:
            return in_fixed_batches(lambda batch: scores.both(self._run(batch)), inputs, fixed_rows)
        return scores.both(self._run(inputs))

    def run(self, inputs: Sequence[Value]) -> list[Value]:
        """As a call, with the offsets of inputs and outputs that are made of sequences."""
        arrays = [value.array for value in inputs]
        lods = [value.lod for value in inputs]
        if self._onnx and any(lods):
            raise ValueError("offsets cannot be given to the ort accelerator")
        if self._onnx or self._files.scores or self._by_tensor:
            if any(lods):
                raise ValueError("offsets cannot be given to a classifier, or beside int16 or bfloat16 tensors")
            return [Value(array) for array in self(arrays)]
        outputs = self._run(arrays, lods)
        handles = map(self._predictor.get_output_handle, self._predictor.get_output_names())
        return [Value(array, tuple(map(tuple, handle.lod()))) for array, handle in zip(outputs, handles, strict=True)]

    def _run(self, inputs: Sequence[Any], lods: Sequence[Lod] = ()) -> list[Array]:
        if self._onnx:
            return self._onnx(inputs)
        predictor = self._predictor
        if self._by_tensor:
            tensors = [self._as_tensor(each) for each in inputs]
            return [_from_paddle(output.numpy()) for output in predictor.run(tensors)]
        # A handle that has once been shared would copy an array into the memory that it was lent.
        if self._shared or any(isinstance(each, self._paddle.Tensor) for each in inputs):
            self._shared = [self._as_tensor(each) for each in inputs]
            for handle, tensor in zip(self._inputs, self._shared, strict=True):
                handle.share_external_data(tensor)
        else:
            for handle, array in zip(self._inputs, inputs, strict=True):
                handle.copy_from_cpu(np.require(array, requirements="C"))
        if self._holds_lod or any(lods):
            self._holds_lod = any(lods)
            for handle, lod in zip(self._inputs, lods or [()] * len(inputs), strict=True):
                handle.set_lod([list(offsets) for offsets in lod])
        if predictor.run() is False:
            raise RuntimeError("the predictor reported a failure")
        return [predictor.get_output_handle(name).copy_to_cpu() for name in predictor.get_output_names()]

    def _as_tensor(self, array_or_tensor: Any) -> Any:
        if isinstance(array_or_tensor, self._paddle.Tensor):
            return array_or_tensor
        return self._paddle.Tensor(_for_paddle(array_or_tensor), self._device.place())


def in_fixed_batches(run: Callable[[list[Array]], list[Array]], arrays: Sequence[Array], size: int) -> list[Array]:
    """A program exported for one batch size gets whole batches of that size, filled up with the last row."""
    rows = len(arrays[0])
    batches = []
    for start in range(0, rows, size):
        indices = np.arange(start, start + size).clip(max=rows - 1)
        batches.append(run([array[indices] for array in arrays]))
    return [np.concatenate(parts)[:rows] for parts in zip(*batches, strict=True)]


def _for_paddle(array: Array) -> Array:
    """Paddle keeps bfloat16 in NumPy as uint16."""
    return np.ascontiguousarray(array.view(np.uint16) if array.dtype == BFLOAT16 else array)


def _from_paddle(array: Array) -> Array:
    return array.view(BFLOAT16) if array.dtype == np.uint16 else array


def _create(config: Any, files: ProgramFiles) -> tuple[Any, list[Any]]:
    """The predictor and its input handles."""
    paddle = import_paddle()
    try:
        predictor = paddle.inference.create_predictor(config)
        return predictor, [predictor.get_input_handle(name) for name in predictor.get_input_names()]
    except Exception as error:  # Paddle maps its C++ errors to many built-in types
        message = f"Paddle {paddle.__version__} cannot load {files.path} ({summary(error)})"
        if _may_be_newer(files, paddle.__version__):
            message += NEWER_EXPORT_HINT
        raise ServingError(message) from None


def _may_be_newer(files: ProgramFiles, running: str) -> bool:
    """A legacy program records its Paddle, 2.6.2 as 2006002. A PIR program does not, but marks custom operators."""
    if files.program.kind == "pir":
        return b'"custom_op.' not in files.path.read_bytes()
    major, minor, patch = [*map(int, re.findall(r"\d+", running)), 0, 0, 0][:3]
    return files.program.version > major * 1_000_000 + minor * 1_000 + patch


def predictor_config(files: ProgramFiles, device: Device, options: Options) -> Any:
    """The Config for a device, by its row of the device table."""
    inference = import_paddle().inference
    entry = device.entry
    # As bytes, since Triton's stub takes file names for ASCII, and Paddle refuses a string with the rest escaped.
    if files.path.name == "__model__" and files.parameters is None:
        config = inference.Config(os.fsencode(files.path.parent))
    else:
        config = inference.Config(os.fsencode(files.path), os.fsencode(files.parameters or ""))
    config.disable_glog_info()
    if files.program.kind == "legacy" and reads_pir():
        config.enable_new_ir(options.translate)
        if options.translate:
            config.enable_new_executor()
    precisions = ("float32", "bfloat16", "int8") if device.is_cpu else ("float32", "float16")
    if options.precision not in precisions:
        raise ServingError(f"precision {options.precision} is not to be had on {device}")
    _call(entry.prepare)
    precision = inference.PrecisionType.Half if options.precision == "float16" else inference.PrecisionType.Float32
    if device.is_cpu:
        _configure_cpu(config, options)
        if options.workarounds and files.program.kind == "pir":
            for name in _faulty_passes(files, options):
                config.delete_pass(name)
    else:
        config.disable_mkldnn()
        if entry.backend == "custom":
            config.enable_custom_device(device.kind, device.index, precision)
        elif entry.backend == "xpu":
            config.enable_xpu()
            config.set_xpu_device_id(device.index)
        else:
            config.enable_use_gpu(_POOL_MEGABYTES, device.index, precision)
    if options.tensorrt and device.is_cuda:
        _configure_tensorrt(config, options.tensorrt, files.path.with_name(SHAPE_RANGES))
    for name in entry.dropped_passes:
        config.delete_pass(name)
    _call(entry.configure, config, device.index)
    return config


def _faulty_passes(files: ProgramFiles, options: Options) -> Iterator[str]:
    """Those that Paddle 3.3 gets wrong for this PIR program on a CPU."""
    if options.onednn is not False:
        yield _IN_PLACE
    if "leaky_relu" in files.program.operators:
        yield from _FUSE_ACTIVATIONS
    if options.precision == "bfloat16":
        yield _FUSE_RESHAPES


def _call(name: str | None, *arguments: object) -> None:
    if name:
        try:
            function = pkgutil.resolve_name(name)
        except (ImportError, AttributeError) as error:
            raise ServingError(f"the device table names {name}, which does not import: {error}") from None
        function(*arguments)


def _configure_cpu(config: Any, options: Options) -> None:
    keep_freed_memory()
    config.set_cpu_math_library_num_threads(options.threads or core_count())
    if options.ort:
        config.enable_onnxruntime()
        if not config.onnxruntime_enabled():
            raise ServingError("the ort accelerator needs a Paddle built with ONNX Runtime, and this one is not")
        config.enable_ort_optimization()
    elif options.onednn is False:
        config.disable_mkldnn()
    else:
        config.enable_mkldnn()
        config.set_mkldnn_cache_capacity(options.capacity)
    if options.precision != "float32" and (options.ort or options.onednn is False):
        raise ServingError(f"precision {options.precision} needs oneDNN")
    if options.precision == "bfloat16":
        if not import_paddle().base.core.supports_bfloat16():
            raise ServingError("precision bfloat16 needs a processor with AVX-512")
        config.enable_mkldnn_bfloat16()
    if options.precision == "int8":
        config.enable_mkldnn_int8()


def _configure_tensorrt(config: Any, wanted: TensorRT, shape_ranges: Path) -> None:
    kinds = import_paddle().inference.PrecisionType
    precision = {"trt_fp32": kinds.Float32, "trt_fp16": kinds.Half, "trt_int8": kinds.Int8}[wanted.precision]
    config.enable_tensorrt_engine(
        wanted.workspace_size, wanted.max_batch_size, wanted.min_graph_size, precision, False, False
    )
    if wanted.enable_tensorrt_oss:
        config.enable_tensorrt_varseqlen()
    if wanted.is_dynamic:
        config.enable_tuned_tensorrt_dynamic_shape(str(shape_ranges), True)
    elif wanted.min_shape:
        config.set_trt_dynamic_shape_info(wanted.min_shape, wanted.max_shape, wanted.opt_shape)


def _require_tensorrt(files: ProgramFiles, device: Device, wanted: TensorRT) -> None:
    """Refuse what Paddle would quietly run without TensorRT, and record the shape ranges if they are to be tuned."""
    paddle = import_paddle()
    if wanted.is_dynamic and not wanted.disenable_trt_tune:
        _require_every_input(files, wanted)
    if not device.is_cuda:
        raise ServingError(f"the tensorrt accelerator needs an NVIDIA GPU, and this instance is on {device}")
    if not any(paddle.inference.get_trt_compile_version()):
        raise ServingError(
            f"the tensorrt accelerator needs a Paddle built with TensorRT, and {paddle.__version__} here is not"
        )
    if files.program.kind == "pir":
        raise ServingError("the tensorrt accelerator takes a .pdmodel: export it with FLAGS_enable_pir_api=0")
    ranges = files.path.with_name(SHAPE_RANGES)
    if wanted.is_dynamic and wanted.disenable_trt_tune and not ranges.exists():
        raise ServingError(f"disenable_trt_tune reuses {ranges}, which does not exist")
    if wanted.is_dynamic and not wanted.disenable_trt_tune:
        record_shape_ranges(files, device, wanted)


def _require_every_input(files: ProgramFiles, wanted: TensorRT) -> None:
    """Tuning runs the whole program. The keys are its own names, which a names.json hides until it is loaded."""
    names = [spec.name for spec in files.program.inputs]
    lacking = [name for name in names if name not in wanted.min_shape]
    may_be_renamed = files.path.with_name(NAMES).exists() and len(wanted.min_shape) >= len(names)
    if lacking and not may_be_renamed:
        raise ServingError(f"is_dynamic needs min_shape, max_shape and opt_shape for the input {', '.join(lacking)}")


def record_shape_ranges(files: ProgramFiles, device: Device, wanted: TensorRT) -> None:
    """Run the smallest, largest and usual shapes. Paddle writes every tensor's range as the predictor is freed."""
    config = predictor_config(files, device, Options(onednn=False))
    config.collect_shape_range_info(str(files.path.with_name(SHAPE_RANGES)))
    predictor, _ = _create(config, files)
    for shapes in (wanted.min_shape, wanted.max_shape, wanted.opt_shape):
        for name, spec in zip(predictor.get_input_names(), files.program.inputs, strict=True):
            if name not in shapes:
                raise ServingError(f"is_dynamic needs min_shape, max_shape and opt_shape for the input {name}")
            predictor.get_input_handle(name).copy_from_cpu(np.zeros(shapes[name], spec.dtype))
        predictor.run()
