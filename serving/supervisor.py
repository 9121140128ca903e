"""Keeps a Triton serving: restarts it when a model's process dies, and loads new versions as they appear."""

import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from serving.endpoints import Endpoints
from serving.errors import ServingError
from serving.installation import Installation
from serving.repository import CONFIG, model_folders, require_models, versions
from serving.server import TritonProcess

MAX_CRASHES, CRASH_WINDOW_SECONDS = 5, 600
_TICK_SECONDS = 0.25


def _ignore(event: str) -> None:
    """The default for `report`."""


class Server:
    """A running Triton, as `zoo.serve` yields it.

    It is restarted when it or a model's process dies, and given up after 5 crashes in 10 minutes. Models and
    versions that appear in the repository are loaded, and those that leave it are unloaded.

    Attributes:
        repository: The model repository that it serves.
        endpoints: Its host and ports. `endpoints.url("http")` is the address for a client; likewise "grpc"
            and "metrics".
        restarts: How often it has come back after a crash.
        failure: Why it was given up, or None.
        pid: The id of Triton's process, which changes with each restart.
    """

    def __init__(
        self,
        installation: Installation,
        repository: Path,
        endpoints: Endpoints,
        report: Callable[[str], None] = _ignore,
        log: Path | None = None,
    ) -> None:
        """Start Triton. `report` hears of warnings, crashes and reloads; `log` gets Triton's own output."""
        require_models(repository)
        self.repository = repository
        self.endpoints = endpoints
        self.restarts = 0
        self.failure: str | None = None
        self._installation = installation
        self._report = report
        self._log = log.open("a+b") if log else tempfile.TemporaryFile("a+b")  # noqa: SIM115
        self._stopping = threading.Event()
        self._watcher = threading.Thread(target=self._watch, name="zoo-supervisor", daemon=True)
        self._launch()

    @property
    def pid(self) -> int:
        return self._triton.pid

    def wait_until_ready(self) -> None:
        """Block until every model is loaded, and begin to supervise. `zoo.serve` has done this before it yields.

        Raises:
            ServingError: Triton or one of its models did not start.
        """
        self._triton.wait_until_ready()
        self._pass_on_warnings()
        self._watcher.start()

    def wait(self) -> None:
        """Block for as long as the server runs. This returns only by raising.

        Raises:
            ServingError: The server was given up, or stopped from another thread.
        """
        while self._watcher.is_alive():
            time.sleep(_TICK_SECONDS)
        raise ServingError(self.failure or "the server was stopped")

    def stop(self) -> None:
        """End the server, after the requests in flight."""
        self._stopping.set()
        try:
            self._triton.stop()
            if self._watcher.is_alive():
                self._watcher.join()
        finally:
            self._triton.stop(0)  # the watcher may have started another meanwhile
            self._log.close()

    def _launch(self) -> None:
        self._loaded = self._contents()
        self._triton = TritonProcess(self._installation, self.repository, list(self._loaded), self.endpoints, self._log)

    def _contents(self) -> dict[str, object]:
        """For each model, what changes when it needs loading again: its versions and its configuration's time."""
        contents: dict[str, object] = {}
        for folder in model_folders(self.repository):
            config = folder / CONFIG
            modified = config.stat().st_mtime_ns if config.exists() else None
            contents[folder.name] = (versions(folder), modified)
        return contents

    def _watch(self) -> None:
        crashes: list[float] = []
        loader = threading.Thread()
        while not self._stopping.wait(_TICK_SECONDS):
            cause = self._triton.fault()
            while cause and not self._stopping.is_set():
                now = time.monotonic()
                crashes = [when for when in crashes if when > now - CRASH_WINDOW_SECONDS]
                crashes.append(now)
                self._triton.stop(2)  # from here on it does not report ready
                if len(crashes) >= MAX_CRASHES:
                    self.failure = (
                        f"gave up after {len(crashes)} crashes in {CRASH_WINDOW_SECONDS // 60} minutes: {cause}"
                    )
                    return
                pause = 2 ** (len(crashes) - 1) - 1
                self._report(f"{cause}; restarting Triton in {pause} s")
                cause = None if self._stopping.wait(pause) else self._restart()
            if not loader.is_alive():  # a load takes seconds, in which a crash must still be seen
                loader = threading.Thread(target=self._load_changes, args=(self._triton,), daemon=True)
                loader.start()

    def _restart(self) -> str | None:
        try:
            self._launch()
            self._triton.wait_until_ready(self._stopping.is_set)
        except (ServingError, OSError) as error:
            return str(error)
        self.restarts += 1
        self._report("Triton is ready again")
        return None

    def _load_changes(self, triton: TritonProcess) -> None:
        """Triton goes on serving a model's old version until the new one is ready, and if that fails to load."""
        with suppress(OSError, ServingError):  # a folder that is being moved; the next look finds it
            contents = self._contents()
            if contents == self._loaded:
                return
            if self._stopping.wait(1) or contents != self._contents():  # it is still being written
                return
            changed = [name for name in contents | self._loaded if contents.get(name) != self._loaded.get(name)]
            self._loaded = contents
            for name in changed:
                action = "load" if name in contents else "unload"
                error = triton.control(name, action)
                self._report(f"{name} did not {action}: {error}" if error else f"{name} was {action}ed")
            self._pass_on_warnings()

    def _pass_on_warnings(self) -> None:
        for warning in self._triton.new_warnings():
            self._report(f"warning: {warning}")
