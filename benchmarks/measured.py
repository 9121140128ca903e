"""The modules that the suite takes from the commit under measurement, wherever that commit keeps them.

`asv run` and `asv continuous` use today's suite on older commits too, and those up to 291b5a7 have no zoo.bench.
A new workload needs no line here: on a commit that lacks it, only its own benchmark fails.
"""

from importlib.util import find_spec
from typing import TYPE_CHECKING

if TYPE_CHECKING or find_spec("zoo.bench"):
    from zoo.bench import workloads
    from zoo.core import agreement, modes
    from zoo.runtime import known_answer
else:
    from zoo.workloads import catalogue as workloads

    from zoo.evaluation import known_answer
    from zoo.evaluation import known_answer as agreement
    from zoo.runtime import modes

__all__ = ["agreement", "known_answer", "modes", "workloads"]
