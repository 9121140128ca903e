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
    """A supervised Triton. `report` hears of warnings, crashes and reloads; `log` gets Triton's own output."""

    def __init__(
        self,
        installation: Installation,
        repository: Path,
        endpoints: Endpoints,
        report: Callable[[str], None] = _ignore,
        log: Path | None = None,
    ) -> None:
        require_models(repository)
        self.repository, self.endpoints = repository, endpoints
        self.restarts = 0
        self.failure: str | None = None
        """Why it gave up."""
        self._installation, self._report = installation, report
        self._log = log.open("a+b") if log else tempfile.TemporaryFile("a+b")  # noqa: SIM115
        self._stopping = threading.Event()
        self._watcher = threading.Thread(target=self._watch, name="zoo-supervisor", daemon=True)
        self._launch()

    @property
    def pid(self) -> int:
        return self._triton.pid

    def wait_until_ready(self) -> None:
        self._triton.wait_until_ready()
        self._pass_on_warnings()
        self._watcher.start()

    def wait(self) -> None:
        """Return only by raising: the reason for giving up, or a KeyboardInterrupt."""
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
        return {
            folder.name: (versions(folder), (folder / CONFIG).exists() and (folder / CONFIG).stat().st_mtime_ns)
            for folder in model_folders(self.repository)
        }

    def _watch(self) -> None:
        crashes: list[float] = []
        loader = threading.Thread()
        while not self._stopping.wait(_TICK_SECONDS):
            cause = self._triton.fault()
            while cause and not self._stopping.is_set():
                crashes = [
                    *(when for when in crashes if when > time.monotonic() - CRASH_WINDOW_SECONDS),
                    time.monotonic(),
                ]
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
            found = self._contents()
            if found == self._loaded or self._stopping.wait(1) or found != self._contents():
                return
            changed = [name for name in found | self._loaded if found.get(name) != self._loaded.get(name)]
            self._loaded = found
            for name in changed:
                action = "load" if name in found else "unload"
                error = triton.control(name, action)
                self._report(f"{name} did not {action}: {error}" if error else f"{name} was {action}ed")
            self._pass_on_warnings()

    def _pass_on_warnings(self) -> None:
        for warning in self._triton.new_warnings():
            self._report(f"warning: {warning}")
