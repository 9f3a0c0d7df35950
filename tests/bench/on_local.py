import statistics
import subprocess
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from harness.aloft import BIN, Aloft
from harness.processes import status_of

from bench.measure import Figure, fresh_user, mib, percentile, run_at_once, start_until_answer, timed

LAUNCHES = 1000
IDLE_SECONDS = 30


def cpu_seconds(pid: int) -> float:
    return (
        sum(int(task.read_text().split()[0]) for task in Path(f"/proc/{pid}/task").glob("*/schedstat")) / 1e9
    )


def idle() -> Iterator[Figure]:
    first, again = [], []
    for _ in range(9):
        with fresh_user() as aloft:
            first.append(timed(lambda: start_until_answer(aloft)))
            aloft.stop()
            again.append(timed(lambda: start_until_answer(aloft)))
    new, used = statistics.median(first) * 1000, statistics.median(again) * 1000
    yield Figure(
        "An idle daemon: ready",
        f"{new:.0f} ms on a new home, {used:.0f} ms after that",
        "100 ms",
        max(new, used) <= 100,
    )
    with fresh_user() as aloft:
        aloft.start()
        assert aloft.daemon
        pid = aloft.daemon.pid
        before = cpu_seconds(pid)
        time.sleep(IDLE_SECONDS)
        percent = (cpu_seconds(pid) - before) / IDLE_SECONDS * 100
        yield Figure(
            "An idle daemon: memory", f"{mib(pid, 'VmRSS'):.0f} MiB", "under 50 MiB", mib(pid, "VmRSS") < 50
        )
        yield Figure("An idle daemon: CPU", f"{percent:.4f}%", "under 0.1%", percent < 0.1)


class StatusSampler:
    """Times whole commands in turn: `status` in both forms, and the floor, a program that does nothing."""

    FLOOR = "/bin/true"

    def __init__(self, aloft: Aloft) -> None:
        self.aloft = aloft
        self.times_ms: dict[str, list[float]] = {"status": [], "status -o json": [], self.FLOOR: []}

    def sample(self) -> None:
        for name, times in self.times_ms.items():
            command = [name] if name == self.FLOOR else [str(BIN / "aloftctl"), *name.split()]
            began = time.perf_counter()
            subprocess.run(
                command,
                env=self.aloft.environment,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                check=True,
            )
            times.append((time.perf_counter() - began) * 1000)

    def figures(self, when: str) -> Iterator[Figure]:
        spread = {
            name: (statistics.median(times), percentile(times, 0.99)) for name, times in self.times_ms.items()
        }
        floor = "floor {:.1f} and {:.1f} ms".format(*spread.pop(self.FLOOR))
        for name, (median, tail) in spread.items():
            measured = f"median {median:.1f} ms, 99th percentile {tail:.1f} ms; {floor}"
            yield Figure(f"`{name}` {when}", measured, "15 and 100 ms", median < 15 and tail < 100)


def many_launches() -> Iterator[Figure]:
    with fresh_user() as aloft:
        aloft.start()
        assert aloft.daemon
        pid = aloft.daemon.pid
        threads = [int(status_of(pid)["Threads"])]
        succeeded: list[str] = []

        def launch_all() -> None:
            clients = run_at_once(
                'exec aloftctl launch -y --async --infra local -c "c$1" "echo hi" 2>/dev/null',
                LAUNCHES,
                aloft.environment,
            )
            aloft.run("wait", *clients.communicate()[0].split(), timeout=600)
            while any(job["ended_at"] is None for job in aloft.json("queue")):
                time.sleep(0.5)
            succeeded.extend(job["cluster"] for job in aloft.json("queue") if job["state"] == "succeeded")

        during = StatusSampler(aloft)
        began = time.perf_counter()
        launcher = threading.Thread(target=launch_all)
        launcher.start()
        while launcher.is_alive():
            during.sample()
            threads.append(int(status_of(pid)["Threads"]))
            time.sleep(0.02)
        seconds = time.perf_counter() - began

        after = StatusSampler(aloft)
        for _ in range(300):
            after.sample()
        peak = mib(pid, "VmHWM")
        yield Figure(
            f"{LAUNCHES:,} `launch --async` at once on `local`",
            f"{len(succeeded):,} succeeded in {seconds:.0f} s; peak {peak:.0f} MiB; "
            f"{threads[0]} threads before, at most {max(threads)} during",
            "all succeed; under 256 MiB; no more threads",
            len(succeeded) == LAUNCHES and peak < 256 and max(threads) == threads[0],
        )
        yield from during.figures("during those launches")
        yield from after.figures(f"with those {LAUNCHES:,} clusters")
