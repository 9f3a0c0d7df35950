import shutil
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from harness.aloft import Aloft
from harness.labs import LABS, UnavailableError

REAL = LABS.parent / "data" / "catalogs"


def install_real(aloft: Aloft) -> None:
    if not REAL.is_dir():
        raise UnavailableError(f"there are no real catalogs in {REAL}")
    for source in REAL.glob("*/vms.csv"):
        folder = aloft.home / "catalogs" / source.parent.name
        folder.mkdir(parents=True)
        shutil.copyfile(source, folder / source.name)


class Publisher(ThreadingHTTPServer):
    """Serves `files`, by cloud, whenever `is_open` is set."""

    request_queue_size = 64

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Download)
        self.url = f"http://127.0.0.1:{self.server_port}/catalogs"
        self.files: dict[str, str] = {}
        # How many bytes it promises beyond those that it sends.
        self.shortfall = 0
        self.asked: list[str] = []
        self.is_open = threading.Event()
        self.is_open.set()


class Download(BaseHTTPRequestHandler):
    server: Publisher

    def do_GET(self) -> None:
        cloud = self.path.removeprefix("/catalogs/").removesuffix("/vms.csv")
        self.server.asked.append(cloud)
        self.server.is_open.wait()
        body = self.server.files.get(cloud, "").encode()
        self.send_response(200 if cloud in self.server.files else 404)
        self.send_header("Content-Length", str(len(body) + self.server.shortfall))
        self.end_headers()
        self.wfile.write(body)

    def do_CONNECT(self) -> None:
        """As a proxy, it notes the host and lets nothing out."""
        self.server.asked.append(self.path)
        self.send_error(403)

    def log_message(self, *arguments: object) -> None:
        pass


@contextmanager
def publisher() -> Iterator[Publisher]:
    with Publisher() as server:
        thread = threading.Thread(target=server.serve_forever, args=[0.02])
        thread.start()
        try:
            yield server
        finally:
            server.is_open.set()
            server.shutdown()
            thread.join()
