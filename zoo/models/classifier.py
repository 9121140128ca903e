"""The base of every network as a Paddle layer: its weights go in and come out by name, in any graph mode."""

from collections import OrderedDict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import paddle

from checkpoints.checkpoint import Array
from checkpoints.errors import ZooError, some
from checkpoints.weights import Weights
from serving.scores import LOGITS

Tensor = Any  # an eager tensor, a legacy Variable or a PIR Value


class Classifier(paddle.nn.Layer):  # type: ignore[misc]
    """Prepared samples to logits [N, classes].

    A built-in architecture's class takes its card, its weights and a layout. It builds ordinary sublayers, and gives
    `forward`. The state dict then has the keys of the checkpoint, wherever in the tree each tensor lies.
    """

    def __init__(self, weights: Weights) -> None:
        super().__init__()
        self.notes = weights.notes
        """What loading set aside or replaced."""
        self.canonical_names: dict[str, str] = {}
        """By a tensor's path among the sublayers, where the two differ."""
        self.watched: dict[str, str] = {}
        """The sublayers that `layers` shows: the name of each, by its path."""
        self._origin = replace(weights, tensors={})
        self._stored_types = {name: tensor.dtype for name, tensor in weights.tensors.items()}
        self._norm_settings: dict[str, bool | None] | None = None
        """While batch norm is frozen, each layer's own setting by its path."""
        self._scope: Any = None
        # PIR values dangle once their program is freed.
        self._program = None if paddle.in_dynamic_mode() else paddle.static.default_main_program()

    def forward(self, x: Tensor, keep: Tensor | None = None) -> Tensor:
        """`keep` is a dropout mask of `mask_shape`."""
        raise NotImplementedError

    def mask_shape(self, samples: int) -> tuple[int, int] | None:
        """None for a network that takes no dropout from outside."""
        return None

    def prepare_for_predictor(self) -> None:
        """Switch to operators that give the same numbers, and that Paddle Inference runs faster."""

    def for_users(self) -> Any:
        """What `zoo.load` returns."""
        return self

    def layers(self, x: Tensor, keep: Tensor | None = None) -> Iterator[tuple[str, Tensor]]:
        """The outputs of the watched sublayers by name, in order. The last are the logits."""
        outputs: dict[str, Tensor] = {}

        def record(name: str, layer: Any, inputs: Any, output: Tensor) -> None:
            if hasattr(output, "shape"):
                outputs[name] = output

        with ExitStack() as hooks:
            for path, layer in self.named_sublayers():
                if path in self.watched:
                    hooks.callback(layer.register_forward_post_hook(partial(record, self.watched[path])).remove)
            logits = self(x, keep)
        if not any(output is logits for output in outputs.values()):
            outputs[LOGITS] = logits
        return iter(outputs.items())

    @property
    def freeze_norm(self) -> bool:
        """Whether batch norm uses its stored statistics in training too."""
        return self._norm_settings is not None

    @freeze_norm.setter
    def freeze_norm(self, frozen: bool) -> None:
        if frozen == self.freeze_norm:
            return
        norms = {path: layer for path, layer in self.named_sublayers() if hasattr(layer, "_use_global_stats")}
        own_settings = self._norm_settings or {}
        self._norm_settings = {path: layer._use_global_stats for path, layer in norms.items()} if frozen else None
        for path, layer in norms.items():
            layer._use_global_stats = frozen or own_settings.get(path)

    @property
    def tensors(self) -> dict[str, Tensor]:
        """The parameters and the buffers, by canonical name."""
        return {self.canonical_names.get(path, path): tensor for path, tensor in super()._state_dict_impl().items()}

    def assign(self, weights: Weights, place: Any) -> None:
        """Copy the values in: into the tensors themselves, or in a static graph into the global scope."""
        self._scope = None if paddle.in_dynamic_mode() else paddle.static.global_scope()
        tensors = self.tensors
        if unplaced := [name for name in weights.tensors if name not in tensors]:
            raise ZooError(f"in this graph mode the model has no place for {some(unplaced, 3)}: run it eagerly")
        for name, tensor in tensors.items():
            if self._scope is None:
                tensor.set_value(np.asarray(weights.tensors[name], _numpy_type(tensor), order="C"))
            else:
                value = np.ascontiguousarray(weights.tensors[name], np.float32)
                self._scope.var(tensor.name).get_tensor().set(value, place)

    def snapshot(self) -> Weights:
        """The present values. Each is in the type that it was stored in, where that loses nothing."""
        tensors = self.tensors
        origin = self._origin
        values = {name: value_of(tensor, self._scope) for name, tensor in tensors.items()}
        keys = {name: key for name, key in origin.keys.items() if name in tensors}
        added = [name for name in tensors if name not in keys]  # with a sublayer that the user put in
        return replace(
            origin,
            tensors={
                name: _narrowed(value, self._stored_types.get(name, value.dtype)) for name, value in values.items()
            },
            keys=keys | {name: name for name in added},
            parameter_names=origin.parameter_names | {name: tensors[name].name for name in added},
            notes=(),
        )

    def named_parameters(self, prefix: str = "", *arguments: Any, **options: Any) -> Iterator[tuple[str, Tensor]]:
        by_key = self._by_key(super().named_parameters("", *arguments, **options))
        return ((f"{prefix}.{key}" if prefix else key, tensor) for key, tensor in by_key.items())

    def _state_dict_impl(
        self,
        destination: dict[str, Tensor] | None = None,
        include_sublayers: bool = True,
        structured_name_prefix: str = "",
        *arguments: Any,
        **options: Any,
    ) -> dict[str, Tensor]:
        """Paddle's `state_dict` and `set_state_dict` both come here, and so do those of a layer that holds this one."""
        by_path = super()._state_dict_impl(None, include_sublayers, "", *arguments, **options)
        state = OrderedDict() if destination is None else destination
        state.update((structured_name_prefix + key, tensor) for key, tensor in self._by_key(by_path.items()).items())
        return state

    def _by_key(self, by_path: Iterable[tuple[str, Tensor]]) -> Mapping[str, Tensor]:
        """In the checkpoint's order."""
        by_name = {self.canonical_names.get(path, path): tensor for path, tensor in by_path}
        known = {key: by_name.pop(name) for name, key in self._origin.keys.items() if name in by_name}
        return known | by_name


def value_of(tensor: Tensor, scope: Any = None) -> Array:
    """In a static graph the values are in the `scope`."""
    if scope is None:
        return np.asarray(tensor.numpy())
    return np.array(scope.find_var(tensor.name).get_tensor())


def _numpy_type(tensor: Tensor) -> str:
    return str(paddle.base.data_feeder.convert_dtype(tensor.dtype))


def _narrowed(value: Array, dtype: np.dtype[Any]) -> Array:
    """`value` as `dtype` if that loses nothing, and else as it is."""
    if value.dtype == dtype:
        return value
    narrow = value.astype(dtype)
    return narrow if np.array_equal(narrow.astype(value.dtype), value) else value
