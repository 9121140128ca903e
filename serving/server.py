"""One Triton process: started with the Paddle backend, and stopped so that nothing of it remains."""

import http.client
import re
import secrets
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import IO

from serving import warden
from serving.endpoints import Endpoints
from serving.errors import ServingError
from serving.installation import Installation

LOCKED_APIS = "shared-memory,model-repository,trace,logging"
KEY_HEADER = "zoo-key"
START_SECONDS = 600
DRAIN_SECONDS = 30


class TritonProcess:
    def __init__(self, installation: Installation, repository: Path, endpoints: Endpoints, log: IO[bytes]) -> None:
        self.endpoints = endpoints
        self.key = secrets.token_hex(16)
        self._log, self._log_start = log, log.tell()
        # An empty working folder: a user's own serving.py or checkpoints/ cannot shadow the packages.
        folder = Path(tempfile.mkdtemp(prefix="zoo-triton-"))
        installation.lay_out(folder / "backends")
        prefix = f"zoo_triton_{secrets.token_hex(6)}_"
        command = [
            str(installation.binary),
            f"--model-repository={repository.absolute()}",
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
        self._warden = subprocess.Popen(
            [sys.executable, "-I", "-S", warden.__file__, str(self.pid), prefix, str(folder)],
            stdin=subprocess.PIPE,
            start_new_session=True,
        )

    @property
    def pid(self) -> int:
        return self._process.pid

    def is_running(self) -> bool:
        return self._process.poll() is None

    def is_ready(self) -> bool:
        connection = http.client.HTTPConnection(self.endpoints.url("http").removeprefix("http://"), timeout=2)
        try:
            connection.request("GET", "/v2/health/ready")
            return connection.getresponse().status == 200
        except (OSError, http.client.HTTPException):
            return False
        finally:
            connection.close()

    def wait_until_ready(self) -> None:
        deadline = time.monotonic() + START_SECONDS
        while not self.is_ready():
            if not self.is_running():
                raise ServingError(f"Triton did not start: {self._failure()}")
            if time.monotonic() > deadline:
                raise ServingError(f"Triton was not ready after {START_SECONDS} s")
            time.sleep(0.05)

    def stop(self, drain: bool = True) -> None:
        """End the server, after the requests in flight if `drain`. A second Ctrl-C stops the waiting."""
        try:
            if drain and self.is_running():
                self._process.terminate()
                self._process.wait(DRAIN_SECONDS + 5)
        except subprocess.TimeoutExpired:
            pass
        finally:
            if self._warden.returncode is None:
                self._warden.communicate()
            self._process.kill()
            self._process.wait()

    def _failure(self) -> str:
        self._log.seek(self._log_start)
        text = self._log.read().decode(errors="replace")
        errors = re.findall(r"^E\d{4} [^\]]*\] \"?(.*?)\"?$", text, re.MULTILINE)
        # Without a GPU, Triton logs an error about the CUDA driver at every start.
        causes = [error for error in errors if "CudaDriverHelper" not in error] or text.splitlines()[-1:]
        return "; ".join(dict.fromkeys(cause.split("\\n")[0] for cause in causes)) or "it wrote no log"
