"""Rewriting a torch.export program until the operator table can translate all of it."""

import warnings
from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch._decomp import decomposition_table

from zoo.porting.rewrites import REWRITES
from zoo.porting.table import OPERATORS
from zoo.porting.translate import operator_name, refused_operators

Decompositions = dict[Any, Callable[..., Any]]


def lower(program: Any) -> Any:
    """A functional program, in which each operator that the table lacks is replaced by simpler ones.

    Those that the table has stay whole, since they make faster and more readable code. Where it refuses one use of
    such an operator, a further round takes that operator apart too. `translate` names what nothing lowers.
    """
    chosen = {each: rule for each, rule in _to_core_aten().items() if operator_name(each) not in OPERATORS}
    while True:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            program = program.run_decompositions(dict(chosen))
        further = {each: rule for each in refused_operators(program) - chosen.keys() if (rule := _rule_for(each))}
        if not further:
            return program
        chosen |= further


@cache
def _to_core_aten() -> Decompositions:
    """PyTorch's decompositions into its Core ATen operators, and ours for those of them that Paddle lacks."""
    return dict(torch.export.default_decompositions().items()) | REWRITES


def _rule_for(operator: Any) -> Callable[..., Any] | None:
    """PyTorch's larger table also takes Core ATen operators apart, though some only into primitives that we lack."""
    return _to_core_aten().get(operator) or decomposition_table.get(operator)
