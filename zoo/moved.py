"""Module paths that a release had and this one does not. Each still imports, through the one table here.

Programs, pickles and users' asv.conf.json files name such paths, and so do older copies of the asv suite.
"""

import pkgutil
import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

MOVED = {
    # "old module": "new module", and under it "old module:name": "new module:name" for each that went elsewhere.
    "zoo.benchmarking.asv_plugin": "zoo.bench.asv_plugin",
    "zoo.benchmarking.findings": "zoo.jobs.upgrade.findings",
    "zoo.benchmarking.report": "zoo.jobs.bench_report",
    "zoo.benchmarking.report:Cell": "zoo.jobs.bench_report.result:BenchmarkResult",
    "zoo.benchmarking.run": "zoo.jobs.bench_run",
    "zoo.benchmarking.run:DEFAULT_FOLDER": "zoo.bench.history:DEFAULT_FOLDER",
    "zoo.benchmarking.upgrade": "zoo.jobs.upgrade",
    "zoo.deployment.audit": "zoo.jobs.check_repository",
    "zoo.deployment.export": "zoo.jobs.export",
    "zoo.deployment.export:check_same_interface": "zoo.deployment.interface:check_same_interface",
    "zoo.deployment.export:model_config": "zoo.deployment.repository:model_config",
    "zoo.deployment.serve": "zoo.jobs.serve",
    "zoo.deployment.tune": "zoo.jobs.tune",
    "zoo.deployment.tune:Attempt": "zoo.jobs.tune.result:Attempt",
    "zoo.devices.conformance": "zoo.conformance.suite",
    "zoo.devices.conformance:Cell": "zoo.conformance.suite:OperatorResult",
    "zoo.devices.doctor": "zoo.jobs.doctor",
    "zoo.devices.machine": "zoo.conformance.machine",
    "zoo.devices.operators": "zoo.conformance.operators",
    "zoo.devices.references": "zoo.conformance.references",
    "zoo.devices.support": "zoo.conformance.support",
    "zoo.evaluation.accuracy": "zoo.evaluation.metrics",
    "zoo.evaluation.accuracy:Accuracy": "zoo.evaluation.metrics:MeasuredAccuracy",
    "zoo.evaluation.check": "zoo.jobs.check",
    "zoo.evaluation.compare": "zoo.jobs.compare",
    "zoo.evaluation.compare:Change": "zoo.evaluation.comparison:Change",
    "zoo.evaluation.compare:against": "zoo.evaluation.comparison:compare_with",
    "zoo.evaluation.compare:pair": "zoo.evaluation.comparison:pair",
    "zoo.evaluation.known_answer": "zoo.runtime.known_answer",
    "zoo.evaluation.known_answer:agreement_tolerance": "zoo.core.agreement:logit_tolerance",
    "zoo.evaluation.known_answer:forbid_tf32": "zoo.core.agreement:forbid_tf32",
    "zoo.evaluation.predict": "zoo.jobs.predict",
    "zoo.evaluation.statistics": "zoo.core.statistics",
    "zoo.evaluation.validate": "zoo.jobs.validate",
    "zoo.evaluation.verdicts": "zoo.evaluation.criteria",
    "zoo.evaluation.verdicts:combine": "zoo.core.verdicts:combine",
    "zoo.peers.engines": "zoo.bench.peers.engines",
    "zoo.peers.pytorch": "zoo.bench.peers.pytorch",
    "zoo.peers.readers": "zoo.bench.peers.readers",
    "zoo.peers.rows": "zoo.jobs.bench_peers",
    "zoo.porting.harness": "zoo.porting.proof",
    "zoo.porting.harness:Job": "zoo.porting.samples:SamplePlan",
    "zoo.porting.harness:Result": "zoo.porting.samples:SampleResult",
    "zoo.porting.layers": "zoo.porting.entries.layers",
    "zoo.porting.layers:average_pool": "zoo.porting.entries.pooling:average_pool",
    "zoo.porting.layers:max_pool": "zoo.porting.entries.pooling:max_pool",
    "zoo.porting.port": "zoo.jobs.port",
    "zoo.porting.port:Level": "zoo.porting.scores:Level",
    "zoo.porting.shapes": "zoo.porting.entries.shapes",
    "zoo.porting.shapes:gather": "zoo.porting.entries.indexing:gather",
    "zoo.porting.shapes:index": "zoo.porting.entries.indexing:index",
    "zoo.reports.sections": "zoo.evaluation.gallery",
    "zoo.runtime.cluster": "zoo.core.cluster",
    "zoo.runtime.modes": "zoo.core.modes",
    "zoo.training.train": "zoo.jobs.train",
    "zoo.workloads.catalogue": "zoo.bench.workloads",
    "zoo.workloads.catalogue:scratch": "zoo.bench.workloads:scratch_folder",
    "zoo.workloads.inputs": "zoo.bench.inputs",
    "zoo.workloads.models": "zoo.bench.model_steps",
    "zoo.workloads.models:timed_step": "zoo.bench.model_steps:checked_step",
    "zoo.workloads.ratios": "zoo.core.ratios",
    "zoo.workloads.remote": "zoo.bench.remote",
    "zoo.workloads.served": "zoo.bench.requests",
    "zoo.workloads.served:Load": "zoo.bench.requests:RequestLoad",
    "zoo.workloads.timing": "zoo.core.timing",
}


class _MovedModules:
    """A finder and loader for Python's import system. It is asked last, so only about modules that have no file."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        is_package = any(old.startswith(f"{name}.") for old in MOVED)
        if name.startswith("zoo.") and (name in MOVED or is_package):
            return ModuleSpec(name, self, is_package=is_package)  # type: ignore[arg-type]
        return None

    def create_module(self, spec: ModuleSpec) -> None:
        """An ordinary, empty module will do."""

    def exec_module(self, module: ModuleType) -> None:
        """Give the module all that its successor has, and the names that went elsewhere."""
        old = module.__name__
        if old not in MOVED:  # a package that only held moved modules
            return
        names: dict[str, Any] = {
            name: value for name, value in vars(import_module(MOVED[old])).items() if not name.startswith("_")
        }
        for key, new in MOVED.items():
            old_module, _, name = key.partition(":")
            if old_module == old and name:
                names[name] = pkgutil.resolve_name(new)
        vars(module).update(names)


def keep_moved_paths() -> None:
    sys.meta_path.append(_MovedModules())
