"""Gives asv the environments of `zoo upgrade`, as "environment_type": "zoo".

The matrix's "req" keys are paddle, dali and index. Nothing is built or installed for a commit: its three packages
are put on the path, so no install step can replace the matrix's Paddle.
"""

import os
from functools import cached_property
from pathlib import Path
from typing import Any

from asv import environment, util

from checkpoints.errors import ZooError
from zoo.runtime.environments import CURRENT, Stack
from zoo.runtime.workers import link_packages


class ZooEnvironment(environment.Environment):  # type: ignore[misc]
    tool_name = "zoo"

    def __init__(self, conf: Any, python: str, requirements: dict[str, str], tagged_env_vars: Any) -> None:
        if unknown := set(requirements) - {"paddle", "dali", "index"}:
            raise util.UserError(f"the matrix takes paddle, dali and index, not {', '.join(unknown)}")
        self._wanted = {"paddle": CURRENT} | requirements
        self._requirements = requirements
        super().__init__(conf, python, requirements, tagged_env_vars)

    @classmethod
    def matches(cls, python: str) -> bool:
        return True

    def check_presence(self) -> bool:
        return Path(self._path).is_dir()

    def _setup(self) -> None:
        Path(self._path).mkdir(parents=True, exist_ok=True)

    @cached_property
    def _interpreter(self) -> Path:
        try:
            return Stack(**self._wanted).newest().python()
        except ZooError as error:
            raise util.UserError(str(error)) from None

    def _build_project(self, repo: Any, commit_hash: str, build_dir: str) -> None:
        assert self._interpreter.exists()

    def _install_project(self, repo: Any, commit_hash: str, build_dir: str) -> None:
        link_packages(Path(self._path, "packages"), Path(build_dir))

    def _uninstall_project(self) -> None:
        self._set_installed_commit_hash(None)

    def find_executable(self, executable: str) -> str:
        return str(self._interpreter.with_name(executable))

    def run(self, args: list[str], **options: Any) -> Any:
        variables = dict(options.pop("env", os.environ))
        variables.pop("PYTHONDONTWRITEBYTECODE", None)  # or every benchmark would compile Paddle anew
        # Past run_executable, which renames ASV_PYTHONPATH so that asv's own runner then discards it.
        variables |= self._global_env_vars
        variables["PYTHONPATH"] = variables["ASV_PYTHONPATH"] = str(Path(self._path, "packages"))
        variables["ZOO_BENCH_PADDLE"] = self._wanted["paddle"]
        options["timeout"] = options.get("timeout") or self._install_timeout
        return util.check_output([str(self._interpreter), *args], env=variables, **options)
