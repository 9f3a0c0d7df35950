import json
import os
import re
import statistics
import subprocess
from collections.abc import Iterator
from pathlib import Path

from harness import labs
from harness.aloft import BIN, Aloft
from harness.gpu_counts import Counts

from bench.measure import Figure, fresh_user, timed

# A twentieth of the large cluster, which is then copied.
NODES, PODS = 25, 500
BOUND_COPIES = 20
ROUNDS = 15


def write_listing(path: Path, sample: str, pods: int) -> None:
    """Copies the API server's own text. Pods beyond 10,000 wait for a node, as the 500 have no more GPUs."""
    start, items = sample.rstrip().removesuffix("]}").split('"items":[', 1)
    with path.open("w") as listing:
        listing.write(start + '"items":[')
        for copy in range(pods // PODS):
            text = items.replace("fill-pod-", f"{copy:04}-pod-").replace("fill-node-", f"{copy:04}-node-")
            if copy >= BOUND_COPIES:
                text = re.sub(r'"nodeName":"[^"]*"', '"nodeName":""', text)
            listing.write(("," if copy else "") + text)
        listing.write("]}")
    # Or the kernel would write it out while it is timed.
    os.sync()


def read(aloft: Aloft, path: Path, truth: Counts) -> tuple[float, float]:
    """Returns the whole command's gigabytes a second, and its peak memory in MiB."""
    command: list[str | Path] = [BIN / "aloftctl", "gpus", "--from", path, "-o", "json"]
    seconds = statistics.median(
        timed(lambda: subprocess.run(command, env=aloft.environment, stdout=subprocess.DEVNULL, check=True))
        for _ in range(ROUNDS)
    )
    # A child of Python's would be charged with Python's memory.
    watched = subprocess.run(
        ["time", "--format=%M", *command], env=aloft.environment, capture_output=True, text=True, check=True
    )
    assert {node["name"]: node["allocated"] for node in json.loads(watched.stdout)["nodes"]} == {
        name.replace("fill-", f"{copy:04}-"): node["allocated"]
        for copy in range(BOUND_COPIES)
        for name, node in truth.items()
        if node["allocated"]
    }
    return path.stat().st_size / seconds / 1e9, int(watched.stderr) / 1024


def from_a_file() -> Iterator[Figure]:
    with labs.control_plane() as cluster:
        truth = labs.fill(cluster, NODES, PODS)
        sample = cluster.kubectl("get", "--raw", "/api/v1/pods")
    with fresh_user() as aloft:
        path = aloft.directory / "pods.json"
        write_listing(path, sample, 10_000)
        small_speed, small_peak = read(aloft, path, truth)
        write_listing(path, sample, 100_000)
        speed, peak = read(aloft, path, truth)
    yield Figure(
        "The parser, one core, from a file",
        f"{speed:.2f} GB/s at 100,000 pods; {small_speed:.2f} at 10,000, where starting counts for more",
        "2 GB/s",
        speed >= 2,
    )
    yield Figure(
        "The parser's peak memory, with all of `aloftctl`",
        f"{peak:.1f} MiB at 100,000 pods; {small_peak:.1f} at 10,000",
        "under 16 MiB, and the same to 0.5",
        peak < 16 and peak - small_peak < 0.5,
    )
