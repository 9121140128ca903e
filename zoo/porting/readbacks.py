"""Values that a model reads from its tensors into Python, by `.item()` or an `if`. torch.export cannot follow them.

Such a read is replaced by the example's value only where that is right for every input:

- the value comes from weights and constants alone, or
- it is a check, whose other outcome is an exception at once.
"""

import functools
import sys
import traceback
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch.multiprocessing.reductions import StorageWeakRef
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from zoo.porting.tensors import tensors_in

_METHODS = ("item", "equal", "allclose", "is_nonzero", "__bool__", "__int__", "__float__", "__index__")
_READS = {
    *(getattr(torch.Tensor, name) for name in _METHODS),
    *(torch.equal, torch.allclose, torch.is_nonzero),
    *(torch.ops.aten._local_scalar_dense, torch.ops.aten._local_scalar_dense.default),
}
_FOR_MESSAGES = ("__get__", "size", "dim", "__repr__", "__format__")
"""What the text of an exception may ask of a tensor."""
_LEAKS = {torch.Tensor.numpy, torch.Tensor.__array__}
_NOT_THE_MODELS = (__file__, f"{Path(torch.__file__).parent}/")

Call = Callable[[Callable[[Any], None]], object]
"""Runs a model once. First it hands the input tensors that it will use to its argument."""


@dataclass(frozen=True)
class Site:
    """Where a read is made."""

    file: str
    line: int
    turn: int
    """Which of that line's reads it is."""


@dataclass
class Readbacks:
    fixed: dict[Site, Any] = field(default_factory=dict)
    """The value of each read that may be replaced by it."""
    varying: list[Site] = field(default_factory=list)
    """The reads whose value depends on the inputs, or on chance."""


def find_readbacks(call: Call) -> Readbacks:
    found = Readbacks()
    dependents = _Dependents()
    values: dict[Site, Any] = {}
    depends: dict[Site, bool] = {}

    def note(site: Site, read: Callable[[], Any], arguments: Any) -> Any:
        values[site] = read()
        depends[site] = dependents.has_leaked or dependents.holds_any(arguments)
        return values[site]

    with dependents, _OnRead(note, dependents.note_leak):
        call(dependents.add)
    for site, value in values.items():
        # Whatever is computed after a varying value has reached Python may depend on it, unseen.
        if not found.varying and (not depends[site] or _is_a_check(call, site, value)):
            found.fixed[site] = value
        else:
            found.varying.append(site)
    return found


@contextmanager
def specialising(module: Any, fixed: dict[Site, Any]) -> Iterator[set[Site]]:
    """Inside, the module's reads give the `fixed` values. Yields the sites of those that it has made."""
    made: set[Site] = set()

    def replay(site: Site, read: Callable[[], Any], arguments: Any) -> Any:
        if site not in fixed:
            return read()
        made.add(site)
        return fixed[site]

    forward = module.forward

    @functools.wraps(forward)  # torch.export names the inputs by its signature
    def specialised_forward(*arguments: Any, **keywords: Any) -> Any:
        with _OnRead(replay):
            return forward(*arguments, **keywords)

    if fixed:
        module.forward = specialised_forward
    try:
        yield made
    finally:
        module.forward = forward


class _WentOn(BaseException):
    """No Exception, so that the model's own handlers let it through."""


def _is_a_check(call: Call, site: Site, value: Any) -> bool:
    """Whether the model, told the opposite at `site`, raises before it computes or reads anything more."""
    if not isinstance(value, bool):
        return False
    has_flipped = False

    def flip(current: Site, read: Callable[[], Any], arguments: Any) -> Any:
        nonlocal has_flipped
        if has_flipped:
            raise _WentOn
        has_flipped = current == site
        return not value if has_flipped else read()

    def stop_if_flipped(function: Any, arguments: Any) -> None:
        if has_flipped and tensors_in(arguments) and getattr(function, "__name__", "") not in _FOR_MESSAGES:
            raise _WentOn

    try:
        with _OnRead(flip, stop_if_flipped):
            call(lambda inputs: None)
    except _WentOn:
        return False
    except Exception:
        return has_flipped
    return False


class _OnRead(TorchFunctionMode):  # type: ignore[misc]
    """Lets `answer` make each read. Any other function is first shown to `before_others`."""

    def __init__(
        self,
        answer: Callable[[Site, Callable[[], Any], Any], Any],
        before_others: Callable[[Any, Any], None] = lambda function, arguments: None,
    ) -> None:
        super().__init__()
        self._answer = answer
        self._before_others = before_others
        self._turns: Counter[tuple[str, int]] = Counter()

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function is torch.Tensor.tolist:
            return self._read_each(args[0])
        run = functools.partial(function, *args, **(kwargs or {}))
        if function in _READS:
            return self._answer(self._next_site(), run, (args, kwargs))
        self._before_others(function, (args, kwargs))
        return run()

    def _read_each(self, tensor: Any) -> Any:
        """`tolist` element by element, as the stand-ins for tensors do it during an export."""
        if tensor.ndim:
            return [self._read_each(row) for row in tensor]
        return self._answer(self._next_site(), tensor.item, tensor)

    def _next_site(self) -> Site:
        """In the model's own code, however many of PyTorch's functions lie between."""
        frames = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
        caller = next(frame for frame in frames if not frame.f_code.co_filename.startswith(_NOT_THE_MODELS))
        line = (caller.f_code.co_filename, caller.f_lineno)
        self._turns[line] += 1
        return Site(*line, turn=self._turns[line])


class _Dependents(TorchDispatchMode):  # type: ignore[misc]
    """The tensors that depend on the inputs or on chance. They are known by their memory, which views share."""

    def __init__(self) -> None:
        super().__init__()
        self._memories: set[Any] = set()
        self.has_leaked = False
        """Whether such a tensor has gone to NumPy, where it cannot be followed."""

    def add(self, nested: Any) -> None:
        self._memories.update(_memories_of(nested))

    def holds_any(self, nested: Any) -> bool:
        return not self._memories.isdisjoint(_memories_of(nested))

    def note_leak(self, function: Any, arguments: Any) -> None:
        self.has_leaked |= function in _LEAKS and self.holds_any(arguments)

    def __torch_dispatch__(self, operator: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = operator(*args, **(kwargs or {}))
        if self.holds_any((args, kwargs)) or torch.Tag.nondeterministic_seeded in getattr(operator, "tags", ()):
            self.add(result)
        return result


def _memories_of(nested: Any) -> list[Any]:
    return [StorageWeakRef(tensor.untyped_storage()) for tensor in tensors_in(nested) if tensor.layout == torch.strided]
