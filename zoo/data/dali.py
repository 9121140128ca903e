"""What every DALI pipeline here shares: feeding, recovery from a failure, and the recipe as operators."""

import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from nvidia.dali import Pipeline, fn, types

from checkpoints.checkpoint import Array
from checkpoints.recipe import Recipe
from zoo.data.batches import LoaderOptions

Node = Any  # a DALI DataNode
Sample = Mapping[str, Array]
"""One sample's value for each of a pipeline's external sources."""

# For each of a recipe's filters, DALI's interpolation and whether it antialiases.
_FILTERS = {
    "pillow-bilinear": (types.INTERP_LINEAR, True),
    "pillow-bicubic": (types.INTERP_CUBIC, True),
    "pillow-nearest": (types.INTERP_NN, False),
    "opencv-linear": (types.INTERP_LINEAR, False),
    "pillow-lanczos": (types.INTERP_LANCZOS3, True),
    # DALI has only the like of these.
    "pillow-box": (types.INTERP_LINEAR, True),
    "pillow-hamming": (types.INTERP_LINEAR, True),
    "opencv-nearest": (types.INTERP_NN, False),
    "opencv-cubic": (types.INTERP_CUBIC, False),
    "opencv-area": (types.INTERP_LINEAR, True),
    "opencv-lanczos": (types.INTERP_LANCZOS3, False),
}


class FedPipeline:
    """A pipeline that runs exactly the samples that it is given: none is padded in, none is repeated."""

    def __init__(self, graph: Callable[[], Node], options: LoaderOptions) -> None:
        self._graph = graph
        self._options = options
        self._pipeline: Any = self._build()
        self._turn = threading.Lock()

    def __call__(self, samples: Sequence[Sample]) -> Any:
        """The output as a DALI TensorList. Raises RuntimeError if DALI cannot process a sample."""
        with self._turn:
            return self._run(samples)

    def _run(self, samples: Sequence[Sample]) -> Any:
        if self._pipeline is None:
            self._pipeline = self._build()
        try:
            for name in samples[0]:
                self._pipeline.feed_input(name, [sample[name] for sample in samples])
            return self._pipeline.run()[0]
        except (RuntimeError, ValueError, IndexError) as error:
            self._pipeline = None  # one failure spoils a pipeline for good
            raise RuntimeError(str(error)) from None

    def _build(self) -> Any:
        pipeline = Pipeline(
            self._options.batch_size,
            self._options.threads,
            self._options.device.index if self._options.device.is_cuda else None,
            prefetch_queue_depth=1,
            exec_dynamic=True,  # its outputs own their memory, so they can be handed on without a copy
        )
        with pipeline:
            pipeline.set_outputs(self._graph())
        pipeline.build()
        return pipeline


def resize_and_normalise(pictures: Node, recipe: Recipe) -> Node:
    """Resample the fed region to the crop size and normalise it, channels first."""
    interpolation, antialias = _FILTERS[recipe.filter]
    width, height = recipe.size
    pictures = fn.resize(
        pictures,
        size=[height, width],
        roi_start=fn.external_source(name="region_start"),
        roi_end=fn.external_source(name="region_end"),
        interp_type=interpolation,
        antialias=antialias,
    )
    if recipe.channels == "bgr":
        pictures = fn.color_space_conversion(pictures, image_type=types.RGB, output_type=types.BGR)
    return fn.crop_mirror_normalize(
        pictures,
        dtype=types.FLOAT,
        output_layout="FCHW" if recipe.is_video else "CHW",
        mean=[mean * recipe.divisor for mean in recipe.mean],
        std=[std * recipe.divisor for std in recipe.std],
    )
