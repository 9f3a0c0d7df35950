"""What the conformance suite needs of a cloud's fake, and the server and faults that all fakes share."""

import math
import socket
import struct
import threading
import time
import traceback
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from enum import Enum, auto
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, ClassVar, Self

from harness.aloft import Aloft
from harness.ssh_lab import SshLab


class Can(Enum):
    """What not every provider does."""

    SEVERAL_NODES = auto()
    STOP = auto()
    # It keeps ports closed until a task asks for them.
    FIREWALL = auto()
    # Its listing of machines has pages.
    PAGE = auto()


class Verb(Enum):
    """What a call does to machines. All that it does to anything else is OTHER."""

    CREATE = auto()
    LIST = auto()
    STOP = auto()
    START = auto()
    TERMINATE = auto()
    OTHER = auto()


class Fault(Enum):
    # The vendor's own refusals, which `FakeCloud.refuse` words.
    NO_CAPACITY = auto()
    NO_QUOTA = auto()
    BAD_CREDENTIALS = auto()
    THROTTLED = auto()
    # The call takes effect, and `FakeCloud.refuse` says that it timed out. Not every vendor has words for it.
    TIMED_OUT = auto()
    # A proxy answers 404 with a web page that repeats the request's headers.
    WEB_PAGE = auto()
    # A 500 with no body. The call has no effect.
    SERVER_ERROR = auto()
    # A 200 whose body ends half way. The call takes effect.
    BROKEN_BODY = auto()
    # The call takes effect, and the connection closes with no reply.
    LOST_REPLY = auto()
    # The call takes effect, and its reply waits until `heal`.
    HELD_REPLY = auto()


@dataclass(frozen=True)
class Request:
    method: str
    # With its query.
    path: str
    # By lower-case name.
    headers: dict[str, str]
    body: bytes
    # As time.monotonic().
    arrived_at: float = field(default_factory=time.monotonic)


@dataclass
class Reply:
    status: int
    body: bytes
    headers: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Limit:
    """A token bucket of the vendor's. Calls share one if they name equal limits."""

    name: str
    burst: int
    interval: float


@dataclass
class Call:
    verb: Verb
    # The vendor's name for it.
    action: str
    # Empty if the call is not about one.
    region: str = ""
    limits: tuple[Limit, ...] = ()
    # The server sets these three. `at` is time.monotonic().
    at: float = 0
    fault: Fault | None = None
    body: bytes = field(default=b"", repr=False)


@dataclass(frozen=True)
class Machine:
    id: str
    # The node's name, as aloft gave it.
    name: str
    region: str
    # Empty while it is stopped.
    address: str
    is_stopped: bool = False


@dataclass
class Injection:
    fault: Fault
    verb: Verb | None
    region: str | None
    times: float


RETRY_AFTER_SECONDS = 3
# Linux has it, and Python no name for it.
SO_TIMESTAMPNS = 35
TIMESPEC = struct.Struct("qq")

# Whatever a fake says, the daemon's ssh is given no address but the lab's.
GUARDED_SSH = r"""
strangers=$(printf '%s\n' "$@" | grep -Eo '([0-9]+\.){3}[0-9]+' | grep -Ev '^(198\.18|127)\.')
if [ -n "$strangers" ]; then echo "$strangers" >>"$0.refused"; exit 255; fi
exec /usr/bin/ssh "$@"
"""


class FakeCloud(ABC):
    """One account of a cloud, on loopback, whose machines are hosts of the SSH lab.

    A subclass sets the class variables and implements the abstract methods. The server calls `classify`,
    `serve` and `refuse` with `lock` held; take it in the others.
    """

    # As `infra` spells it.
    name: ClassVar[str]
    can: ClassVar[frozenset[Can]]
    # Those of `catalog`, where the machine costs less in the first than in the second.
    regions: ClassVar[tuple[str, str]]
    # A vms.csv whose only machines are one type with `H100:1`, in both regions.
    catalog: ClassVar[str]
    # Whether all of the suite's quick cases are part of the default run, and not only its smoke test.
    is_exemplary: ClassVar[bool] = False

    def __init__(self, lab: SshLab) -> None:
        self.lab = lab
        self.lock = threading.RLock()
        self.url = ""
        self.calls: list[Call] = []
        # What aloft did that the vendor does not allow, and the fake's own errors. Any fails the test.
        self.violations: list[str] = []
        # While this is set, the machines that are created go to `hidden`.
        self.lags = False
        # The ids that listings of machines leave out.
        self.hidden: set[str] = set()
        # With Can.PAGE, a listing has at most so many machines on a page.
        self.page_size = 1000
        self._injections: list[Injection] = []
        self._admitted: defaultdict[Limit, list[float]] = defaultdict(list)
        self._healed = threading.Event()

    @abstractmethod
    def sign_in(self, aloft: Aloft) -> None:
        """Gives the daemon's user this account's credentials, in a file that a running daemon reads again."""

    @abstractmethod
    def rotate_credentials(self, aloft: Aloft) -> None:
        """Revokes them, and puts new ones of the same account in their place."""

    @abstractmethod
    def switch_account(self, aloft: Aloft) -> None:
        """Puts valid credentials of another, empty account in their place, until `sign_in`."""

    @abstractmethod
    def secrets(self) -> list[str]:
        """All that have been given out, and that aloft must never show."""

    @abstractmethod
    def classify(self, request: Request) -> Call: ...

    @abstractmethod
    def serve(self, request: Request, call: Call) -> Reply:
        """Does what the vendor would. An exception, such as a failed assertion, is a violation."""

    @abstractmethod
    def refuse(self, fault: Fault, request: Request) -> Reply:
        """The vendor's reply for NO_CAPACITY, NO_QUOTA, BAD_CREDENTIALS or THROTTLED."""

    @abstractmethod
    def machines(self) -> list[Machine]:
        """Those that are not terminated, be they hidden or not."""

    @abstractmethod
    def leftovers(self) -> list[str]:
        """All else that aloft has made and a `down` should delete, each as `kind name`."""

    @abstractmethod
    def is_open(self, machine: Machine, port: int) -> bool:
        """Whether its firewall lets anyone reach that TCP port."""

    @abstractmethod
    def vanish(self, machine: Machine) -> None:
        """Terminates it, as its owner might in the vendor's console."""

    @abstractmethod
    def plant_copy(self, machine: Machine, replacing: dict[str, str]) -> Machine:
        """Makes a machine with no host, and with the name and tags of one that exists or did.

        In those, each key of `replacing` gives way to its value.
        """

    def outer_port(self, port: int) -> int:
        """Where a node's port is reached from outside."""
        return port

    def close(self) -> None:  # noqa: B027
        """Ends what the subclass started, and gives its hosts back."""

    def settings(self) -> dict[str, Any]:
        """The cloud's section of config.yaml."""
        return {"endpoint": self.url}

    def connect(self, aloft: Aloft, **sections: Any) -> None:
        """Sets up a user whose daemon has not started. It can then reach this fake, the lab and no more."""
        folder = aloft.home / "catalogs" / self.name
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "vms.csv").write_text(self.catalog)
        aloft.configure(**sections | {self.name: self.settings() | sections.get(self.name, {})})
        # Calls to loopback pass a proxy by. Any other ends here, as a violation.
        aloft.environment |= {"http_proxy": self.url, "https_proxy": self.url}
        aloft.install("ssh", GUARDED_SSH)
        self.sign_in(aloft)

    def inject(
        self, fault: Fault, verb: Verb | None = None, *, region: str | None = None, times: float = math.inf
    ) -> None:
        """The next calls that match meet this fault."""
        with self.lock:
            self._injections.append(Injection(fault, verb, region, times))

    def heal(self) -> None:
        """Ends all faults, sends the replies that are held, and lets listings catch up."""
        with self.lock:
            self._injections.clear()
            self.lags = False
            self.hidden.clear()
            self._healed.set()
            self._healed = threading.Event()

    def seen(self, verb: Verb) -> list[Call]:
        with self.lock:
            return [call for call in self.calls if call.verb == verb]

    @contextmanager
    def running(self) -> Iterator[Self]:
        with Server(self) as server:
            self.url = f"http://127.0.0.1:{server.server_port}"
            thread = threading.Thread(target=server.serve_forever, args=[0.02])
            thread.start()
            try:
                yield self
            finally:
                self.heal()
                server.shutdown()
                thread.join()
                self.close()

    def answer(self, request: Request) -> Reply | None:
        """None closes the connection."""
        with self.lock:
            call = self.classify(request)
            call.at = request.arrived_at
            call.body = request.body
            call.fault = self._fault_for(call) if self._keeps_limits(call) else Fault.THROTTLED
            self.calls.append(call)
            reply = self._reply_to(request, call)
            healed = self._healed
        if call.fault == Fault.HELD_REPLY:
            healed.wait()
        return None if call.fault == Fault.LOST_REPLY else reply

    def _reply_to(self, request: Request, call: Call) -> Reply:
        match call.fault:
            case None | Fault.LOST_REPLY | Fault.HELD_REPLY:
                return self.serve(request, call)
            case Fault.BROKEN_BODY:
                whole = self.serve(request, call)
                return Reply(200, whole.body[: len(whole.body) // 2], whole.headers)
            case Fault.TIMED_OUT:
                self.serve(request, call)
                return self.refuse(Fault.TIMED_OUT, request)
            case Fault.WEB_PAGE:
                page = f"<!DOCTYPE html><html><h1>Not Found</h1><pre>{request.headers}</pre></html>"
                return Reply(404, page.encode(), {"Content-Type": "text/html"})
            case Fault.SERVER_ERROR:
                return Reply(500, b"")
            case refusal:
                reply = self.refuse(refusal, request)
                if refusal == Fault.THROTTLED:
                    reply.headers["Retry-After"] = str(RETRY_AFTER_SECONDS)
                return reply

    def _keeps_limits(self, call: Call) -> bool:
        # Threads get here in any order, so each bucket's recent calls are gone through again.
        for limit in call.limits:
            full_at = 0.0
            for at in sorted([*self._admitted[limit][-2 * limit.burst - 50 :], call.at]):
                full_at = max(full_at, at) + limit.interval
                if (early := full_at - at - limit.burst * limit.interval) > 1e-4:
                    self.violations.append(f"{call.action} came {early:.3f} s too early for {limit}")
                    return False
        for limit in call.limits:
            self._admitted[limit].append(call.at)
        return True

    def _fault_for(self, call: Call) -> Fault | None:
        for each in self._injections:
            if each.times > 0 and each.verb in (None, call.verb) and each.region in (None, call.region):
                each.times -= 1
                return each.fault
        return None


class Server(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, cloud: FakeCloud) -> None:
        super().__init__(("127.0.0.1", 0), Exchange)
        self.socket.setsockopt(socket.SOL_SOCKET, SO_TIMESTAMPNS, 1)
        self.clock_offset = time.time() - time.monotonic()
        self.cloud = cloud


class Exchange(BaseHTTPRequestHandler):
    server: Server
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self) -> None:
        # A daemon that is killed hangs up at any point.
        with suppress(ConnectionError):
            super().handle()

    def handle_one_request(self) -> None:
        # The kernel's time, since a busy process may look seconds later, and take two calls for a burst.
        _, stamps, _, _ = self.connection.recvmsg(1, socket.CMSG_SPACE(TIMESPEC.size), socket.MSG_PEEK)
        self.arrived_at = time.monotonic()
        for _, _, stamp in stamps:
            seconds, nanoseconds = TIMESPEC.unpack(stamp)
            self.arrived_at = seconds + nanoseconds / 1e9 - self.server.clock_offset
        super().handle_one_request()

    def exchange(self) -> None:
        cloud = self.server.cloud
        length = int(self.headers.get("Content-Length", 0))
        body = self.rfile.read(length)
        headers = {name.lower(): value for name, value in self.headers.items()}
        reply = None
        try:
            assert self.path.startswith("/"), f"the daemon tried to reach {self.path}"
            if len(body) == length:
                reply = cloud.answer(Request(self.command, self.path, headers, body, self.arrived_at))
        except Exception:
            cloud.violations.append(traceback.format_exc())
            reply = Reply(400, b"the fake does not allow this")
        if reply is None:
            self.close_connection = True
            with suppress(OSError):
                self.connection.shutdown(socket.SHUT_RDWR)
            return
        self.send_response(reply.status)
        for name, value in (reply.headers | {"Content-Length": str(len(reply.body))}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(reply.body)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = do_CONNECT = exchange

    def log_message(self, *arguments: object) -> None:
        pass
