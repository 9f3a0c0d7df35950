import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from urllib.parse import urlsplit


class Relay:
    """A port of loopback that leads to one server, and to no other. As a proxy, it expects CONNECT first."""

    def __init__(self, url: str, as_proxy: bool = False) -> None:
        self.target = urlsplit(url)
        self.as_proxy = as_proxy
        # What each CONNECT asked for.
        self.tunnels: list[str] = []
        self.is_cut = False
        # Calls still reach the server. Only a cut mends the connections.
        self.drops_replies = False
        self.sockets: list[socket.socket] = []
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self.listener.getsockname()[1]}"
        threading.Thread(target=self.accept_all, daemon=True).start()

    def __enter__(self) -> "Relay":
        return self

    def __exit__(self, *_: object) -> None:
        self.sockets.append(self.listener)
        self.cut()
        for one in self.sockets:
            one.close()

    def cut(self) -> None:
        """Ends all connections, and each new one until heal()."""
        self.is_cut = True
        for one in list(self.sockets):
            with suppress(OSError):
                one.shutdown(socket.SHUT_RDWR)

    def heal(self) -> None:
        self.is_cut = self.drops_replies = False

    def accept_all(self) -> None:
        with suppress(OSError):
            while True:
                threading.Thread(target=self.serve, args=self.listener.accept()[:1], daemon=True).start()

    def serve(self, client: socket.socket) -> None:
        self.sockets.append(client)
        with suppress(OSError), client:
            if self.is_cut:
                return
            if self.as_proxy:
                head = b""
                while not head.endswith(b"\r\n\r\n"):
                    if not (byte := client.recv(1)):
                        return
                    head += byte
                self.tunnels.append(head.decode().split(" HTTP/")[0])
                client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            with socket.create_connection((self.target.hostname, self.target.port or 443)) as server:
                back = threading.Thread(
                    target=pump, args=(server, client, lambda: self.drops_replies), daemon=True
                )
                back.start()
                pump(client, server)
                back.join()


def pump(source: socket.socket, sink: socket.socket, drops: Callable[[], bool] = lambda: False) -> None:
    with suppress(OSError):
        while data := source.recv(1 << 16):
            if not drops():
                sink.sendall(data)
    with suppress(OSError):
        sink.shutdown(socket.SHUT_RDWR)
