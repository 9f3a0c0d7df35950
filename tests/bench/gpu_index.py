import statistics
import subprocess
from collections.abc import Iterator
from contextlib import suppress

from harness import labs
from harness.aloft import Aloft
from harness.gpu_counts import Counts, add_pods, counts_shown, finish_pod, listings_served, remove_pods
from harness.labs import Kubernetes
from harness.processes import status_of
from harness.waiting import wait_until

from bench.measure import Figure, fresh_user, ratio_figure, timed

NODES, PODS = 500, 10_000
COLD_ROUNDS = 9
WARM_ROUNDS = 101
CHURN_ROUNDS = 5


def download(cluster: Kubernetes, server: str) -> None:
    """The same two listings, each in one reply, to nowhere."""
    pki = f"{cluster.lab}/pki"
    command = ["curl", "--silent", "--fail", "--compressed", "--noproxy", "*", "--cacert", f"{pki}/ca.crt"]
    # The API server sends a large reply faster this way than over HTTP/2.
    command += ["--http1.1", "--cert", f"{pki}/admin.crt", "--key", f"{pki}/admin.key"]
    command += [
        f"{server}/api/v1/nodes",
        f"{server}/api/v1/pods?fieldSelector=status.phase!=Succeeded,status.phase!=Failed",
    ]
    subprocess.run(command, stdout=subprocess.DEVNULL, check=True)


def memory_mib(aloft: Aloft, field: str) -> float:
    assert aloft.daemon is not None
    return int(status_of(aloft.daemon.pid)[field].split()[0]) / 1024


def comes_true(aloft: Aloft, truth: Counts) -> bool:
    with suppress(TimeoutError):
        return wait_until(lambda: counts_shown(aloft) == truth, timeout=10)
    return False


def stays_true(aloft: Aloft, cluster: Kubernetes, truth: Counts) -> bool:
    more = add_pods(cluster, truth, 100)
    held = comes_true(aloft, more) and comes_true(aloft, finish_pod(cluster, more))
    remove_pods(cluster)
    return held and comes_true(aloft, truth)


def measure(cluster: Kubernetes, truth: Counts) -> Iterator[Figure]:
    server = cluster.server()
    with fresh_user() as aloft:
        cluster.connect(aloft)
        aloft.start()
        first, floor, growth = [], [], []
        for _ in range(COLD_ROUNDS):
            aloft.stop()
            floor.append(timed(lambda: download(cluster, server)))
            aloft.start()
            before = memory_mib(aloft, "VmRSS")
            first.append(timed(lambda: aloft.run("gpus", "--infra", "k8s")))
            growth.append(memory_mib(aloft, "VmHWM") - before)
        listings = listings_served(cluster)
        warm = statistics.median(
            timed(lambda: aloft.run("gpus", "--infra", "k8s")) for _ in range(WARM_ROUNDS)
        )
        is_true = counts_shown(aloft) == truth and all(
            stays_true(aloft, cluster, truth) for _ in range(CHURN_ROUNDS)
        )
        listings = listings_served(cluster) - listings

    yield Figure(
        f"{NODES} nodes and {PODS:,} pods, while {CHURN_ROUNDS * 100} more come and go",
        f"{'every count is true' if is_true else 'a count is wrong'}; {listings} further listings",
        "every count is true",
        is_true,
    )
    yield Figure("`gpus`, warm", f"{warm * 1000:.1f} ms", "under 20 ms", warm < 0.02)
    yield ratio_figure("`gpus`, first call", first, floor, 1.2)
    yield Figure(
        "The index: the daemon's peak growth", f"{max(growth):.1f} MiB", "under 20 MiB", max(growth) < 20
    )


def on_a_large_cluster() -> Iterator[Figure]:
    with labs.control_plane() as cluster:
        yield from measure(cluster, labs.fill(cluster, NODES, PODS))
