"""One Triton process: started with the Paddle backend, and stopped so that nothing of it remains."""

import http.client
import os
import re
import secrets
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import IO
from urllib.parse import quote

from serving import warden
from serving.endpoints import Endpoints
from serving.errors import ServingError
from serving.installation import Installation

LOCKED_APIS = "shared-memory,model-repository,trace,logging"
KEY_HEADER = "zoo-key"
START_SECONDS = 600
DRAIN_SECONDS = 30


class TritonProcess:
    def __init__(
        self, installation: Installation, repository: Path, models: Sequence[str], endpoints: Endpoints, log: IO[bytes]
    ) -> None:
        self.endpoints = endpoints
        self.key = secrets.token_hex(16)
        self._log = log
        self._log_start = os.fstat(log.fileno()).st_size
        self._warned: set[str] = set()
        self._dead_since: dict[int, float] = {}
        self._stopping = threading.Lock()
        # An empty working folder: a user's own serving.py or checkpoints/ cannot shadow the packages.
        folder = Path(tempfile.mkdtemp(prefix="zoo-triton-"))
        installation.lay_out(folder / "backends")
        prefix = f"zoo_triton_{secrets.token_hex(6)}_"
        command = [
            str(installation.binary),
            f"--model-repository={repository.absolute()}",
            "--model-control-mode=explicit",
            *(f"--load-model={name}" for name in models),
            f"--backend-directory={folder / 'backends'}",
            f"--backend-config=python,shm-region-prefix-name={prefix}",
            *(f"--{name}-address={endpoints.host}" for name in ("http", "grpc", "metrics")),
            *(f"--{name}-port={getattr(endpoints, name)}" for name in ("http", "grpc", "metrics")),
            f"--http-restricted-api={LOCKED_APIS}:{KEY_HEADER}={self.key}",
            f"--grpc-restricted-protocol={LOCKED_APIS}:{KEY_HEADER}={self.key}",
            f"--exit-timeout-secs={DRAIN_SECONDS}",
        ]
        self._process = subprocess.Popen(
            command,
            cwd=folder,
            env=installation.environment(),
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
        self._warden = warden.watch(self.pid, prefix, str(folder))

    @property
    def pid(self) -> int:
        return self._process.pid

    def is_running(self) -> bool:
        return self._process.poll() is None

    def is_ready(self) -> bool:
        return self._request("GET", "/v2/health/ready", 2) is None

    def control(self, model: str, action: str) -> str | None:
        """Ask the locked repository API to "load" or "unload" a model. Returns why that failed, if it did."""
        return self._request("POST", f"/v2/repository/models/{quote(model, safe='')}/{action}", START_SECONDS)

    def fault(self) -> str | None:
        """What has died, if anything. Triton 2.51 neither reaps nor restarts a model's dead process."""
        if not self.is_running():
            return f"Triton exited with code {self._process.returncode}"
        # One that ends by design, as a model is unloaded, is reaped at once.
        now = time.monotonic()
        dead = (pid for pid, state in warden.members(self.pid).items() if state == "Z")
        self._dead_since = {pid: self._dead_since.get(pid, now) for pid in dead}
        return "a model's process died" if min(self._dead_since.values(), default=now) < now - 1 else None

    def wait_until_ready(self, give_up: Callable[[], bool] = bool) -> None:
        deadline = time.monotonic() + START_SECONDS
        while not self.is_ready():
            if fault := self.fault():
                raise ServingError(f"Triton did not start: {self._errors() or fault}")
            if time.monotonic() > deadline or give_up():
                raise ServingError(f"Triton was not ready after {START_SECONDS} s")
            time.sleep(0.05)

    def stop(self, drain_seconds: float = DRAIN_SECONDS + 5) -> None:
        """End the server, after the requests in flight. A second Ctrl-C stops the waiting."""
        with self._stopping:
            try:
                if drain_seconds and self.is_running():
                    self._process.terminate()
                    self._process.wait(drain_seconds)
            except subprocess.TimeoutExpired:
                pass
            finally:
                if self._warden.returncode is None:
                    self._warden.communicate()
                self._process.kill()
                self._process.wait()

    def new_warnings(self) -> list[str]:
        logged = re.findall(r'^W\d{4} [^\]]*\] "?paddle backend, (.*?)"?$', self._text(), re.MULTILINE)
        fresh = [warning.replace('\\"', '"') for warning in dict.fromkeys(logged) if warning not in self._warned]
        self._warned.update(logged)
        return fresh

    def _request(self, method: str, path: str, seconds: float) -> str | None:
        connection = http.client.HTTPConnection(self.endpoints.reachable_host, self.endpoints.http, timeout=seconds)
        try:
            connection.request(method, path, headers={KEY_HEADER: self.key})
            response = connection.getresponse()
            text = response.read().decode(errors="replace").removeprefix('{"error":"').removesuffix('"}')
            return None if response.status == 200 else text.split("\\n")[0] or response.reason
        except (OSError, http.client.HTTPException) as error:
            return str(error) or type(error).__name__
        finally:
            connection.close()

    def _text(self) -> str:
        size = os.fstat(self._log.fileno()).st_size
        start = max(self._log_start, size - (1 << 20))
        return os.pread(self._log.fileno(), size - start, start).decode(errors="replace")

    def _errors(self) -> str:
        text = self._text()
        errors = re.findall(r"^E\d{4} [^\]]*\] \"?(.*?)\"?$", text, re.MULTILINE)
        # Without a GPU, Triton logs an error about the CUDA driver at every start.
        causes = [error for error in errors if "CudaDriverHelper" not in error]
        if not causes and not self.is_running():
            causes = text.splitlines()[-1:]
        causes = [cause for cause in causes if cause.startswith("failed to load")] or causes
        lines = (cause.split("\\n")[0].replace("Internal: TritonModelException: ", "") for cause in causes)
        return "; ".join(dict.fromkeys(lines))
