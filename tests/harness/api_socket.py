"""The daemon's API on its Unix socket, with no aloftctl in between."""

import http.client
import json
import socket
from pathlib import Path
from typing import Any


class ApiSocket(http.client.HTTPConnection):
    """One connection, which is opened again after an error."""

    def __init__(self, path: Path, timeout: float = 60) -> None:
        super().__init__("aloft", timeout=timeout)
        self.path = path

    def connect(self) -> None:
        self.sock = socket.socket(socket.AF_UNIX)
        self.sock.settimeout(self.timeout)
        self.sock.connect(str(self.path))

    def call(self, method: str, target: str, body: Any = None) -> tuple[int, Any]:
        """Raises ConnectionError if no whole reply comes."""
        try:
            self.request(method, target, None if body is None else json.dumps(body))
            reply = self.getresponse()
            return reply.status, json.loads(reply.read() or "null")
        except (OSError, http.client.HTTPException) as error:
            self.close()
            raise ConnectionError(error) from error

    def ok(self, method: str, target: str, body: Any = None) -> Any:
        status, answer = self.call(method, target, body)
        assert status < 300, (status, answer)
        return answer
