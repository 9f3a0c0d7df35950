"""Ten thousand of everything."""

import json
import os
import signal
import statistics
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from typing import Any

from harness import labs
from harness.aloft import Aloft
from harness.api_socket import ApiSocket
from harness.waiting import wait_until

from bench.crowd import CLIENTS, put_request, send_all
from bench.measure import Figure, command_ms, fresh_user, mib, percentile, start_until_answer, timed

CLUSTERS = 10_000


def pid_of(aloft: Aloft) -> int:
    assert aloft.daemon
    return aloft.daemon.pid


def count_pods(cluster: labs.Kubernetes) -> int:
    page = json.loads(cluster.kubectl("get", "--raw", "/api/v1/namespaces/default/pods?limit=1"))
    return len(page["items"]) + int(page["metadata"].get("remainingItemCount", 0))


def launches(count: int, infra: str, first: int = 0) -> Iterator[bytes]:
    for number in range(first, first + count):
        task = {"command": "echo hi", "flags": {"infra": infra}}
        yield put_request(f"launch-{number:06}", kind="launch", cluster=f"c{number}", task=task)


def status_figure(aloft: Aloft, when: str, goes_on: Callable[[int], bool]) -> Figure:
    times: list[float] = []
    floor = []
    while goes_on(len(times)):
        times.append(command_ms(aloft, "status", "c0"))
        floor.append(1000 * timed(lambda: subprocess.run(["/bin/true"], check=True)))
        time.sleep(0.02)
    tail = percentile(times, 0.99)
    measured = f"median {statistics.median(times):.1f} ms, 99th percentile {tail:.1f} ms"
    measured += f"; floor {statistics.median(floor):.1f} and {percentile(floor, 0.99):.1f} ms"
    return Figure(f"`status NAME` {when}", measured, "under 20 ms at the 99th percentile", tail < 20)


def waiting_launches() -> Iterator[Figure]:
    with labs.control_plane() as cluster, fresh_user() as aloft:
        cluster.connect(aloft, autoscaler="generic", provision_timeout=-1)
        aloft.start()
        try:
            send_all(aloft.socket, launches(1, "k8s"))

            def launch_all() -> None:
                send_all(aloft.socket, launches(CLUSTERS - 1, "k8s", 1))
                wait_until(lambda: count_pods(cluster) == CLUSTERS, "all pods", timeout=1200, pause=5)

            launcher = threading.Thread(target=launch_all)
            began = time.perf_counter()
            launcher.start()
            while_created = status_figure(
                aloft, "while their pods are created", lambda _: launcher.is_alive()
            )
            seconds = time.perf_counter() - began
            while_waiting = status_figure(aloft, "while they all wait", lambda count: count < 1000)
            waiting = [one["state"] for one in aloft.json("status")].count("provisioning")
            peak, pods = mib(pid_of(aloft), "VmHWM"), count_pods(cluster)
            yield Figure(
                f"{CLUSTERS:,} launches waiting at once on a real API server",
                f"{waiting:,} wait, with {pods:,} pods after {seconds:.0f} s; peak {peak:.0f} MiB",
                "under 1 GiB",
                waiting == pods == CLUSTERS and peak < 1024,
            )
            yield from (while_waiting, while_created)
            restarts = []
            for _ in range(3):
                aloft.kill()
                restarts.append(timed(lambda: start_until_answer(aloft, "status", "c0")))
            restart = statistics.median(restarts)
            yield Figure(
                f"A restart with those {CLUSTERS:,} clusters",
                f"answers after {restart:.2f} s",
                "1 s",
                restart <= 1,
            )
        finally:
            # The pods go with their lab.
            aloft.kill()


def exec_rate() -> Iterator[Figure]:
    for clusters, each in (CLIENTS, 1000), (1, 9600):
        with fresh_user() as aloft:
            aloft.start()
            for number in range(clusters):
                aloft.run(
                    "launch",
                    "-y",
                    "-d",
                    "-c",
                    f"c{number}",
                    "--infra",
                    "local",
                    aloft.task(setup="sleep 1000"),
                )
            requests = [
                put_request(
                    f"exec-{n:06}", kind="exec", cluster=f"c{n % clusters}", task={"command": f"echo {n}"}
                )
                for n in range(clusters * each)
            ]
            seconds = timed(lambda: send_all(aloft.socket, requests))  # noqa: B023
            aloft.kill()
            aloft.start()
            with closing(ApiSocket(aloft.socket)) as api:
                kept = sum(len(api.ok("GET", f"/v1/clusters/c{n}/jobs")) - 1 for n in range(clusters))
            yield Figure(
                f"{len(requests):,} `exec` submissions from {CLIENTS} clients, {each:,} to a cluster",
                f"{kept / seconds:,.0f} a second; {kept:,} jobs after a kill",
                "5,000 a second; all",
                kept == len(requests) and kept / seconds >= 5000,
            )


def come_and_go(aloft: Aloft, first: int, count: int) -> None:
    """Ten requests for each cluster."""
    send_all(aloft.socket, launches(count, "local", first))
    wait_until(lambda: all(one["state"] == "up" for one in aloft.json("status")), "all to be up", 600, 0.5)
    autostop: dict[str, Any] = {"kind": "autostop", "autostop": {"idle_minutes": 600, "down": True}}
    bodies: list[dict[str, Any]] = [
        {"kind": "exec", "task": {"command": "true"}},
        *[autostop] * 4,
        *[{"kind": "cancel"}] * 3,
        {"kind": "down"},
    ]
    for step, body in enumerate(bodies):
        numbers = range(first, first + count)
        send_all(aloft.socket, (put_request(f"step-{step}-{n:06}", cluster=f"c{n}", **body) for n in numbers))
    wait_until(lambda: not aloft.json("status"), "all to be gone", 600, 0.5)


def state_mib(aloft: Aloft) -> float:
    return sum(path.stat().st_blocks for path in (aloft.home / "state").rglob("*")) / 2048


def at_rest(aloft: Aloft) -> tuple[float, int, float]:
    """Memory, descriptors and disk, once the daemon has had time to give back what it can."""
    time.sleep(12)
    return mib(pid_of(aloft), "VmRSS"), len(os.listdir(f"/proc/{pid_of(aloft)}/fd")), state_mib(aloft)


def soak() -> Iterator[Figure]:
    wave = 500
    warm_up = 2000
    with fresh_user() as aloft:
        aloft.start()
        for first in range(0, warm_up + CLUSTERS, wave):
            if first == warm_up:
                warm = at_rest(aloft)
            come_and_go(aloft, first, wave)
        memory, descriptors, disk = at_rest(aloft)
        yield Figure(
            f"After {10 * CLUSTERS:,} requests and {CLUSTERS:,} clusters have come and gone: memory",
            f"{memory:.0f} MiB; {warm[0]:.0f} after warm-up; peak {mib(pid_of(aloft), 'VmHWM'):.0f}",
            "within 20%",
            memory <= 1.2 * warm[0],
        )
        yield Figure(
            "Its descriptors", f"{descriptors}; {warm[1]} after warm-up", "under 200", descriptors < 200
        )
        each_kib = (disk - warm[2]) * 1024 / CLUSTERS
        yield Figure(
            "Its disk",
            f"{each_kib:.0f} KiB more for each cluster, until `retention` deletes them",
            "bounded",
            each_kib < 1,
        )


def retention() -> Iterator[Figure]:
    """Each wave meets a daemon whose clock is two days on, so all of the wave before has expired."""
    waves, wave = 20, 500
    kept = {f"{what}_days": 1 for what in ("requests", "events", "audit", "logs", "history")}
    sizes = []
    with fresh_user() as aloft:
        for number in range(waves):
            aloft.configure()
            aloft.start_days_ahead(2 * number)
            # A change of the config brings the hourly expiry forward.
            aloft.configure(retention=kept)
            os.kill(pid_of(aloft), signal.SIGHUP)
            wait_until(lambda: not any(aloft.home.glob("state/logs/*")), "the old logs to expire", 600, 0.5)
            come_and_go(aloft, number * wave, wave)
            aloft.stop()
            sizes.append(state_mib(aloft))
    early, late = max(sizes[: waves // 2]), max(sizes[waves // 2 :])
    yield Figure(
        f"The disk while {waves * wave:,} clusters come and go, with a `retention` of one day",
        f"at most {early:.0f} MiB for the first half, and {late:.0f} for the second",
        "bounded, to 20%",
        late <= 1.2 * early,
    )
