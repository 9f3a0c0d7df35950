"""Hears from the jobs themselves, so that one which ran twice is known even when its node is gone."""

import socketserver
import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress

LINES = 30


class Witness:
    def __init__(self) -> None:
        # By job and rank, what each run called itself.
        self.runs: defaultdict[tuple[str, int], set[str]] = defaultdict(set)

    @contextmanager
    def listening(self, address: str) -> Iterator[str]:
        """Yields the path by which bash reaches it."""
        runs = self.runs

        class Report(socketserver.StreamRequestHandler):
            def handle(self) -> None:
                with suppress(OSError, ValueError):
                    job, rank, run = self.rfile.readline().decode().split()
                    runs[job, int(rank)].add(run)
                    self.wfile.write(b"heard\n")

        with socketserver.ThreadingTCPServer((address, 0), Report) as server:
            server.daemon_threads = True
            threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
            try:
                yield f"/dev/tcp/{address}/{server.server_address[1]}"
            finally:
                server.shutdown()


def script_of(job: str, witness_path: str, is_endless: bool) -> str:
    return f"""
        run=$$-$RANDOM-$RANDOM
        report() (exec 3<>{witness_path} && echo {job} $SKYPILOT_NODE_RANK $run >&3 && read -t 5 -u 3)
        until report 2>/dev/null; do sleep 0.2; done
        for i in $(seq {LINES}); do echo {job} $i; sleep 0.03; done
        {"sleep 100000" if is_endless else "true"}
    """


def output_of(job: str) -> str:
    return "".join(f"{job} {line + 1}\n" for line in range(LINES))
