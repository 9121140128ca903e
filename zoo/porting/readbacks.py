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
from torch.overrides import TorchFunctionMode

from zoo.porting.dependents import Dependents, SizeDependents
from zoo.porting.tensors import tensors_in

_METHODS = ("item", "equal", "allclose", "is_nonzero", "__bool__", "__int__", "__float__", "__index__")
_READS = {
    *(getattr(torch.Tensor, name) for name in _METHODS),
    *(torch.equal, torch.allclose, torch.is_nonzero),
    *(torch.ops.aten._local_scalar_dense, torch.ops.aten._local_scalar_dense.default),
}
_FOR_MESSAGES = ("__get__", "size", "dim", "__repr__", "__format__")
"""What the text of an exception may ask of a tensor."""
_TO_NUMPY = {torch.Tensor.numpy, torch.Tensor.__array__}
_NOT_THE_MODELS = (f"{Path(__file__).parent}/", f"{Path(torch.__file__).parent}/")


Run = Callable[[], Any]
"""Makes a call that was intercepted."""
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
    checks: set[Site] = field(default_factory=set)
    """Those among them that are checks."""
    varying: list[Site] = field(default_factory=list)
    """The reads whose value depends on the inputs, or on chance."""


def find_readbacks(call: Call) -> Readbacks:
    dependents = Dependents()
    values: dict[Site, Any] = {}
    depends: dict[Site, bool] = {}

    def note(site: Site, read: Run, arguments: Any) -> Any:
        values[site] = dependents.without_escape(read)
        depends[site] = dependents.holds_any(arguments)
        return values[site]

    def watch(function: Any, run: Run, arguments: Any) -> Any:
        if function in _TO_NUMPY:
            dependents.note_escape(arguments)
        return run()

    with dependents, _OnRead(note, watch):
        call(dependents.add)

    found = Readbacks()
    for site, value in values.items():
        # Whatever is computed after a varying value has reached Python may depend on it, unseen.
        if found.varying or (depends[site] and not _is_a_check(call, site, value)):
            found.varying.append(site)
            continue
        found.fixed[site] = value
        if depends[site]:
            found.checks.add(site)
    return found


@contextmanager
def specialising(module: Any, readbacks: Readbacks) -> Iterator[set[Site]]:
    """Inside, the module's reads give the fixed values. Yields the sites of those that it has made.

    A read raises if its value follows from a size that the export leaves open. The export is then made anew, with
    fixed sizes.
    """
    made: set[Site] = set()
    from_open_sizes = SizeDependents()

    def replay(site: Site, read: Run, arguments: Any) -> Any:
        if site not in readbacks.fixed:
            return read()
        if site not in readbacks.checks and from_open_sizes.holds_any(arguments):
            raise ValueError(f"the value read at {site.file}:{site.line} depends on the batch size")
        made.add(site)
        return readbacks.fixed[site]

    forward = module.forward

    @functools.wraps(forward)  # torch.export names the inputs by its signature
    def specialised_forward(*arguments: Any, **keywords: Any) -> Any:
        with _OnRead(replay, from_open_sizes.watch):
            return forward(*arguments, **keywords)

    if readbacks.fixed:
        module.forward = specialised_forward
    try:
        yield made
    finally:
        module.forward = forward


def is_the_models(file: str) -> bool:
    """Whether code that runs during a call of the model is its own, and neither PyTorch's nor this package's."""
    return not file.startswith(_NOT_THE_MODELS)


class _WentOn(BaseException):
    """No Exception, so that the model's own handlers let it through."""


def _is_a_check(call: Call, site: Site, value: Any) -> bool:
    """Whether the model, told the opposite at `site`, raises before it computes or reads anything more."""
    if not isinstance(value, bool):
        return False
    has_flipped = False

    def flip(current: Site, read: Run, arguments: Any) -> Any:
        nonlocal has_flipped
        if has_flipped:
            raise _WentOn
        has_flipped = current == site
        return not value if has_flipped else read()

    def stop_if_flipped(function: Any, run: Run, arguments: Any) -> Any:
        if has_flipped and tensors_in(arguments) and getattr(function, "__name__", "") not in _FOR_MESSAGES:
            raise _WentOn
        return run()

    try:
        with _OnRead(flip, stop_if_flipped):
            call(lambda inputs: None)
    except _WentOn:
        return False
    except Exception:
        return has_flipped
    return False


class _OnRead(TorchFunctionMode):  # type: ignore[misc]
    """Lets `answer` make each read, and `watch` each call of any other function."""

    def __init__(self, answer: Callable[[Site, Run, Any], Any], watch: Callable[[Any, Run, Any], Any]) -> None:
        super().__init__()
        self._answer = answer
        self._watch = watch
        self._turns: Counter[tuple[str, int]] = Counter()

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function is torch.Tensor.tolist:
            return self._read_each(args[0])
        run = functools.partial(function, *args, **(kwargs or {}))
        if function in _READS:
            return self._answer(self._next_site(), run, (args, kwargs))
        return self._watch(function, run, (args, kwargs))

    def _read_each(self, tensor: Any) -> Any:
        """`tolist` element by element, as the stand-ins for tensors do it during an export."""
        if tensor.ndim:
            rows = self._watch(torch.unbind, tensor.unbind, tensor)
            return [self._read_each(row) for row in rows]
        return self._answer(self._next_site(), tensor.item, tensor)

    def _next_site(self) -> Site:
        """In the model's own code, however many of PyTorch's functions lie between."""
        frames = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
        caller = next(frame for frame in frames if is_the_models(frame.f_code.co_filename))
        line = (caller.f_code.co_filename, caller.f_lineno)
        self._turns[line] += 1
        return Site(*line, turn=self._turns[line])
