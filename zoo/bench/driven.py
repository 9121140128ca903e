"""Our side of a process that runs driver.py."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any, cast

from zoo.bench import driver
from zoo.core.modes import PIR_FLAG
from zoo.runtime.processes import ChildProcess, WorkerError

_LOGGER = logging.getLogger(__name__)


class DrivenProcess(ChildProcess):
    def __init__(self, python: Path, variables: Mapping[str, str], cwd: Path | None = None) -> None:
        """By default it works in an empty folder, as asv's processes do."""
        super().__init__([str(python), driver.__file__])
        self.cwd = cwd or self.folder / "work"
        self.cwd.mkdir(exist_ok=True)
        self.variables |= variables
        self.variables.pop(PIR_FLAG, None)
        self.variables.pop("PYTHONDONTWRITEBYTECODE", None)  # or every process would compile Paddle anew

    def ask(self, function: str, *arguments: object, seconds: float) -> Any:
        """Call a method of the Driver, and leave the process paused. A failure is a WorkerError."""
        try:
            succeeded, answer = cast(tuple[bool, Any], self.exchange((function, arguments), seconds))
            if not succeeded:
                message, traceback = answer
                raise WorkerError("failed", " ".join(message.split())[:500], traceback)
        except WorkerError as error:
            _LOGGER.debug("a benchmark %s in %s: %s\n%s", error.kind, function, error, error.traceback)
            raise
        self.pause()
        return answer
