"""`aloftctl port-forward`: tunnels through the agent."""

import json
import random
import resource
import signal
import socket
import socketserver
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import pytest
from harness.processes import status_of
from harness.waiting import wait_until


class Echo(socketserver.BaseRequestHandler):
    """Sends all back, and after the end of that a last word."""

    def handle(self):
        with suppress(ConnectionError):
            while piece := self.request.recv(1 << 16):
                self.request.sendall(piece)
            self.request.sendall(b"bye\n")


@contextmanager
def serving(handler, address="127.0.0.1"):
    """A server on this machine, whose loopback is also that of a local node. Yields its port."""

    class Server(socketserver.ThreadingTCPServer):
        address_family = socket.AF_INET6 if ":" in address else socket.AF_INET
        daemon_threads = True
        request_queue_size = 128

    with Server((address, 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server.server_address[1]
        server.shutdown()


@contextmanager
def unused_port():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield reserved.getsockname()[1]


@pytest.fixture
def echo_port(site):
    """Launches a cluster that has an Echo on this port."""
    site.launch("true")
    if site.infra == "local":
        with serving(Echo) as port:
            yield port
        return
    if site.aloft.run("ssh", "train", "command -v busybox", code=None).returncode != 0:
        pytest.skip("the image has no busybox to be the server")
    site.exec("-d", "busybox nc -ll -p 7000 -e sh -c 'cat; echo bye'")
    listening = "cat /proc/net/tcp* | grep -q ':1B58 .* 0A '"
    wait_until(lambda: site.aloft.run("ssh", "train", "--", listening, code=None).returncode == 0)
    yield 7000


def forward(aloft, *arguments):
    """The client, and its local ports."""
    client = aloft.spawn("port-forward", "-o", "json", "train", *arguments)
    line = client.stdout.readline()
    assert line, client.stderr.read()
    return client, [one["local_port"] for one in json.loads(line)]


def connect(port, address="127.0.0.1"):
    return socket.create_connection((address, port), timeout=90)


def read_all(connection):
    return b"".join(iter(lambda: connection.recv(1 << 16), b""))


def echoes(port, data, address="127.0.0.1"):
    with connect(port, address) as connection, ThreadPoolExecutor(1) as reader:
        answer = reader.submit(read_all, connection)
        connection.sendall(data)
        connection.shutdown(socket.SHUT_WR)
        return answer.result() == data + b"bye\n"


def test_a_tunnel(site, echo_port):
    aloft = site.aloft
    with unused_port() as nobody:
        client, (port, dead_end) = forward(aloft, f":{echo_port}", f":{nobody}")
        with pytest.raises(ConnectionResetError), connect(dead_end) as connection:
            connection.recv(1)
        assert f"nothing listens on port {nobody} of the node" in client.stderr.readline()

    with connect(port) as idle:
        assert echoes(port, random.Random(0).randbytes(16 << 20))
        with ThreadPoolExecutor(12) as pool:
            assert all(pool.map(lambda seed: echoes(port, random.Random(seed).randbytes(300_000)), range(24)))
        idle.sendall(b"x")
        assert idle.recv(1) == b"x"

        # A connection that is cut must not look as if it had ended.
        aloft.kill()
        try:
            with pytest.raises(ConnectionResetError):
                idle.recv(1)
            waiting = connect(port)
        finally:
            aloft.start()
    with waiting:
        waiting.sendall(b"y")
        assert waiting.recv(1) == b"y"
        aloft.run("down", "-y", "train")
        assert client.wait() == 1
    assert 'error: cluster "train" has been taken down' in client.stderr.read()
    with pytest.raises(ConnectionRefusedError):
        connect(port)


def test_either_end_may_finish_or_break_off_first(local):
    local.launch("true")
    heard = []

    class SpeaksFirst(socketserver.BaseRequestHandler):
        def handle(self):
            self.request.sendall(b"hello")
            self.request.shutdown(socket.SHUT_WR)
            try:
                heard.append(read_all(self.request))
            except ConnectionResetError:
                heard.append("reset")

    with serving(SpeaksFirst) as remote:
        client, (port,) = forward(local.aloft, f":{remote}")
        with connect(port) as connection:
            assert read_all(connection) == b"hello"
            connection.sendall(b"after your end")
        assert wait_until(lambda: heard) == [b"after your end"]

        # Nothing of the tunnel outlives its command, however that ends.
        with connect(port) as connection:
            assert read_all(connection) == b"hello"
            client.kill()
            wait_until(lambda: len(heard) == 2, "the connection's end")
        assert heard[1] == "reset"


def unaccepted(port):
    """How many connections wait at a listener."""
    rows = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()]
    return next(int(row[4].split(":")[1], 16) for row in rows if row[1:4:2] == [f"0100007F:{port:04X}", "0A"])


def test_connections_past_the_limit_wait_their_turn(local):
    most = 256
    if resource.getrlimit(resource.RLIMIT_NOFILE)[1] < 16 * most:
        pytest.skip("the daemon could not open that many channels")
    local.launch("true")

    def is_carried(connection):
        connection.sendall(b"x")
        return connection.recv(1) == b"x"

    with serving(Echo) as remote, ExitStack() as held:
        client, ports = forward(local.aloft, f":{remote}", f":{remote}")
        for _ in range(most - 1):
            earlier = held.enter_context(connect(ports[0]))
            assert is_carried(earlier)
        # Two arrive at once, for the one place that is left.
        client.send_signal(signal.SIGSTOP)
        wait_until(lambda: status_of(client.pid)["State"].startswith("T"), "the client to stop")
        late = [held.enter_context(connect(port)) for port in ports]
        wait_until(lambda: all(map(unaccepted, ports)), "their arrival")
        client.send_signal(signal.SIGCONT)
        (admitted,) = wait_until(lambda: [i for i in (0, 1) if not unaccepted(ports[i])], "the last place")
        assert is_carried(late[admitted])
        assert unaccepted(ports[1 - admitted]) == 1
        earlier.close()
        assert is_carried(late[1 - admitted])


def test_ipv6_at_both_ends(local):
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("this machine has no IPv6 loopback")
    local.launch("true")
    with serving(Echo, "::1") as remote:
        _, (port,) = forward(local.aloft, f":{remote}")
        assert echoes(port, b"four") and echoes(port, b"six", "::1")


def test_addresses_and_mistakes(local):
    aloft = local.aloft
    local.launch("true")
    with serving(Echo) as remote:
        client = aloft.spawn("port-forward", "train", "--address", "127.0.0.2", f":{remote}")
        place, _, rest = client.stdout.readline().partition(" ")
        address, port = place.split(":")
        assert (address, rest) == ("127.0.0.2", f"-> port {remote} of train\n")
        assert echoes(int(port), b"there", address)

        for arguments, code, message in (
            ((f"{remote}:1",), 1, f"cannot listen on 127.0.0.1:{remote}: Address already in use"),
            ((remote,), 1, "would lead to itself"),
            ((":1", "--address", "example"), 1, '"example" is not an IP address'),
            ((":1", "--node", 1), 1, "has no node 1"),
            (("9001:1", "9001:2"), 2, "the local port 9001 is named twice"),
            (("http",), 2, "write REMOTE, LOCAL:REMOTE or :REMOTE"),
        ):
            assert message in aloft.run("port-forward", "train", *arguments, code=code).stderr
