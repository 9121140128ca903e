"""Where a server listens."""

import errno
import ipaddress
import socket
from contextlib import ExitStack
from dataclasses import dataclass, replace

from serving.errors import ServingError


@dataclass(frozen=True)
class Endpoints:
    """An address and three ports. Port 0 asks for any free one."""

    host: str = "127.0.0.1"
    http: int = 0
    grpc: int = 0
    metrics: int = 0

    @property
    def is_loopback(self) -> bool:
        return self._address().is_loopback

    @property
    def reachable_host(self) -> str:
        """The address by which this machine reaches the server."""
        return "127.0.0.1" if self._address().is_unspecified else str(self._address())

    def url(self, protocol: str) -> str:
        """The URL by which this machine reaches "http", "grpc" or "metrics"."""
        return f"{'grpc' if protocol == 'grpc' else 'http'}://{self.reachable_host}:{getattr(self, protocol)}"

    def claimed(self) -> "Endpoints":
        """These endpoints with each 0 replaced by a free port; an error if a named port is taken."""
        host = str(self._address())
        ports: dict[str, int] = {}
        with ExitStack() as held:
            for name in sorted(("http", "grpc", "metrics"), key=lambda name: getattr(self, name) == 0):
                port = getattr(self, name)
                if not 0 <= port <= 65535:
                    raise ServingError(f"--{name}-port {port} is not a port: they run from 0 to 65535")
                if port in ports.values():
                    raise ServingError(f"port {port} is named twice: HTTP, gRPC and metrics each need their own")
                probe = held.enter_context(socket.socket())
                probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
                try:
                    probe.bind((host, port))
                    probe.listen()
                except OSError as error:
                    why = "is in use" if error.errno == errno.EADDRINUSE else f"cannot be used ({error.strerror})"
                    raise ServingError(f"port {port} on {host} {why}: choose another with --{name}-port") from None
                ports[name] = probe.getsockname()[1]
        return replace(self, host=host, http=ports["http"], grpc=ports["grpc"], metrics=ports["metrics"])

    def _address(self) -> ipaddress.IPv4Address:
        try:
            return ipaddress.IPv4Address("127.0.0.1" if self.host == "localhost" else self.host)
        except ValueError:
            raise ServingError(f"{self.host!r} is not an IPv4 address") from None
