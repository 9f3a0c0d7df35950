"""Many clients of the API at once, on one thread, so that they leave the daemon most of the machine."""

import json
import re
import selectors
import socket
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

CLIENTS = 32


def put_request(request_id: str, **body: Any) -> bytes:
    text = json.dumps(body)
    head = f"PUT /v1/requests/{request_id} HTTP/1.1\r\nHost: aloft\r\nContent-Length: {len(text)}"
    return f"{head}\r\n\r\n{text}".encode()


def send_all(path: Path, requests: Iterable[bytes]) -> None:
    """Each client sends its next request when its last has been accepted. A refusal is an error."""
    waiting: Iterator[bytes] = iter(requests)
    with selectors.DefaultSelector() as clients:

        def send_next(client: socket.socket) -> None:
            if request := next(waiting, None):
                client.sendall(request)
            else:
                clients.unregister(client)
                client.close()

        for _ in range(CLIENTS):
            client = socket.socket(socket.AF_UNIX)
            client.connect(str(path))
            clients.register(client, selectors.EVENT_READ, client)
            send_next(client)
        while clients.get_map():
            for ready, _ in clients.select():
                receive_acceptance(ready.data)
                send_next(ready.data)


def receive_acceptance(client: socket.socket) -> None:
    reply = b""
    while not (head := re.search(rb"Content-Length: (\d+)\r\n.*?\r\n", reply, re.S)) or len(
        reply
    ) < head.end() + int(head[1]):
        piece = client.recv(1 << 16)
        assert piece, "the daemon hung up"
        reply += piece
    assert reply.startswith(b"HTTP/1.1 200"), reply
