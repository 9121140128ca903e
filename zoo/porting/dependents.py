"""Following, through one run of a PyTorch model, which tensors depend on its inputs, on chance or on a size."""

from collections.abc import Callable
from typing import Any

import torch
from torch.multiprocessing.reductions import StorageWeakRef
from torch.utils import _pytree as tree
from torch.utils._python_dispatch import TorchDispatchMode

from zoo.porting.tensors import tensors_in

_SYMBOLS = (torch.SymInt, torch.SymFloat, torch.SymBool)


class Dependents(TorchDispatchMode):  # type: ignore[misc]
    """Sees every operator while it is entered. It knows a tensor by its memory, which views share."""

    def __init__(self) -> None:
        super().__init__()
        self._memories: set[Any] = set()
        self._has_escaped = False
        """Whether a dependent value has become a number or a shape. Then any later tensor may depend on it."""

    def add(self, nested: Any) -> None:
        self._memories.update(_memories_of(nested))

    def holds_any(self, nested: Any) -> bool:
        return not self._memories.isdisjoint(_memories_of(nested))

    def note_escape(self, nested: Any) -> None:
        """The values of these tensors go where they cannot be followed."""
        self._has_escaped |= self.holds_any(nested)

    def without_escape(self, read: Callable[[], Any]) -> Any:
        """For a read that the caller accounts for itself."""
        before = self._has_escaped
        value = read()
        self._has_escaped = before
        return value

    def __torch_dispatch__(self, operator: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = operator(*args, **(kwargs or {}))
        tags = getattr(operator, "tags", ())
        if operator is torch.ops.aten.index.Tensor:  # only its masks decide a shape
            self.note_escape([index for index in tensors_in(args[1]) if index.dtype in (torch.bool, torch.uint8)])
        elif torch.Tag.data_dependent_output in tags or torch.Tag.dynamic_output_shape in tags:
            self.note_escape(args)
        if self._has_escaped or self.holds_any((args, kwargs)) or torch.Tag.nondeterministic_seeded in tags:
            self.add(result)
        return result


class SizeDependents:
    """During an export, the tensors that were computed from a size that it leaves open."""

    def __init__(self) -> None:
        self._tensors: dict[int, Any] = {}
        """By id. They are kept, so that the id stays theirs."""

    def holds_any(self, nested: Any) -> bool:
        leaves = tree.tree_leaves(nested)
        bounds = [bound for leaf in leaves if isinstance(leaf, slice) for bound in (leaf.start, leaf.stop, leaf.step)]
        has_size = any(isinstance(each, _SYMBOLS) for each in (*leaves, *bounds))
        return has_size or any(id(tensor) in self._tensors for tensor in _with_bases(nested))

    def watch(self, function: Any, run: Callable[[], Any], arguments: Any) -> Any:
        """Make a call of `function`, and note what it writes."""
        result = run()
        if self.holds_any(arguments):
            written = arguments if function is torch.Tensor.__setitem__ else result
            self._tensors.update({id(tensor): tensor for tensor in _with_bases(written)})
        return result


def _with_bases(nested: Any) -> list[Any]:
    """The tensors, and those that they are views of."""
    tensors = tensors_in(nested)
    return [*tensors, *(tensor._base for tensor in tensors if tensor._base is not None)]


def _memories_of(nested: Any) -> list[Any]:
    return [StorageWeakRef(tensor.untyped_storage()) for tensor in tensors_in(nested) if tensor.layout == torch.strided]
