"""Load, validate, benchmark and serve published Paddle models.

Each function is imported on first use, so `import zoo` imports neither Paddle nor DALI.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from checkpoints.card import card_names as card_names
    from checkpoints.card import load_card as load_card
    from checkpoints.conversion import convert as convert
    from checkpoints.errors import ZooError as ZooError
    from checkpoints.inspection import inspect as inspect
    from checkpoints.loading import fetch as fetch
    from zoo.benchmarking.report import bench_report as bench_report
    from zoo.benchmarking.run import bench_run as bench_run
    from zoo.benchmarking.upgrade import upgrade as upgrade
    from zoo.data.iterator import PaddleIterator as PaddleIterator
    from zoo.deployment.audit import check_repository as check_repository
    from zoo.deployment.export import export as export
    from zoo.deployment.serve import serve as serve
    from zoo.deployment.tune import tune as tune
    from zoo.devices.doctor import doctor as doctor
    from zoo.evaluation.check import check as check
    from zoo.evaluation.compare import compare as compare
    from zoo.evaluation.predict import predict as predict
    from zoo.evaluation.validate import validate as validate
    from zoo.models.loading import load as load
    from zoo.models.loading import save as save
    from zoo.peers.rows import bench_peers as bench_peers
    from zoo.porting.port import port as port
    from zoo.runtime.environments import Stack as Stack
    from zoo.training.recipe import TrainingRecipe as TrainingRecipe
    from zoo.training.train import train as train

_HOMES = {
    "PaddleIterator": "zoo.data.iterator",
    "Stack": "zoo.runtime.environments",
    "TrainingRecipe": "zoo.training.recipe",
    "ZooError": "checkpoints.errors",
    "bench_peers": "zoo.peers.rows",
    "bench_report": "zoo.benchmarking.report",
    "bench_run": "zoo.benchmarking.run",
    "card_names": "checkpoints.card",
    "check": "zoo.evaluation.check",
    "check_repository": "zoo.deployment.audit",
    "compare": "zoo.evaluation.compare",
    "convert": "checkpoints.conversion",
    "doctor": "zoo.devices.doctor",
    "export": "zoo.deployment.export",
    "fetch": "checkpoints.loading",
    "inspect": "checkpoints.inspection",
    "load": "zoo.models.loading",
    "load_card": "checkpoints.card",
    "port": "zoo.porting.port",
    "predict": "zoo.evaluation.predict",
    "save": "zoo.models.loading",
    "serve": "zoo.deployment.serve",
    "train": "zoo.training.train",
    "tune": "zoo.deployment.tune",
    "upgrade": "zoo.benchmarking.upgrade",
    "validate": "zoo.evaluation.validate",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'zoo' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
