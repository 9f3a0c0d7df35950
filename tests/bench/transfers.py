"""Files on their way to a node, and output on its way back."""

import os
import random
import statistics
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness.aloft import BIN, Aloft
from harness.pools import pool_hosts, set_up_pool
from harness.ssh_lab import SshLab, ssh_lab

from bench.measure import Figure, command_ms, fresh_user, mib, percentile, ratio_figure, timed

FILES = 20_000
GIGABYTE = 10**9
LINE = "a line of a training run's output, about as long as most of them are: step 12345 loss 0.123"


@contextmanager
def on_a_host() -> Iterator[tuple[Aloft, SshLab]]:
    with ssh_lab(1) as lab, fresh_user() as aloft:
        set_up_pool(aloft, lab, pool_hosts(lab, 0))
        aloft.start()
        aloft.run("launch", "-y", "-c", "node", "--infra", "ssh", "true")
        yield aloft, lab


def make_workdir(top: Path) -> None:
    chance = random.Random(1)
    sizes = [chance.lognormvariate(0, 1.5) for _ in range(FILES)]
    scale = GIGABYTE / sum(sizes)
    for number, size in enumerate(sizes):
        (top / str(number % 200)).mkdir(parents=True, exist_ok=True)
        (top / str(number % 200) / str(number)).write_bytes(chance.randbytes(round(size * scale)))


def workdir() -> Iterator[Figure]:
    with on_a_host() as (aloft, lab):
        top = aloft.project / "work"
        make_workdir(top)
        # As aloft's link does, its connection stays open.
        ssh = f"ssh -F {lab.directory}/ssh_config -o ControlMaster=auto"
        ssh += f" -o ControlPersist=60 -S {aloft.directory}/master"
        rsync = ["rsync", "-a", "-e", ssh, f"{top}/", "host1:copy"]

        def compare(what: str, rounds: int, most: float, changes: bool = False) -> Figure:
            ours, floor = [], []
            for number in range(rounds):
                if changes:
                    (top / "0" / "0").write_text("changed" * (number + 1))
                os.sync()
                floor.append(timed(lambda: subprocess.run(rsync, check=True)))
                os.sync()
                ours.append(timed(lambda: aloft.run("exec", "node", "--workdir", top, "true", timeout=600)))
            return ratio_figure(f"A workdir of {FILES:,} files and 1 GB over SSH: {what}", ours, floor, most)

        yield compare("the first upload", 1, 2)
        yield compare("unchanged", 7, 1)
        yield compare("one file changed", 7, 1, changes=True)
        digest = "find . -type f | LC_ALL=C sort | xargs cat | md5sum"
        assert aloft.run("exec", "node", digest).stdout == lab.hosts[0].run(f"cd copy; {digest}")


def output() -> Iterator[Figure]:
    with on_a_host() as (aloft, lab):
        flood = f'yes "{LINE}" | head -c {GIGABYTE}'

        def megabytes_a_second(command: list[str]) -> float:
            count = ["bash", "-c", f'[ "$("$@" | wc -c)" = {GIGABYTE} ]', "", *command]
            return 1000 / timed(
                lambda: subprocess.run(count, env=aloft.environment, stderr=subprocess.DEVNULL, check=True)
            )

        floor = megabytes_a_second(["/usr/bin/ssh", "-F", f"{lab.directory}/ssh_config", "host1", flood])
        rate = megabytes_a_second([str(BIN / "aloftctl"), "exec", "node", flood])
        yield Figure(
            "A job's output over SSH, node to client",
            f"{rate:.0f} MB/s; floor {floor:.0f}",
            "100 MB/s",
            rate >= 100,
        )

        os.sync()
        client = aloft.spawn("exec", "node", "for i in $(seq 300); do echo $EPOCHREALTIME; sleep 0.02; done")
        assert client.stdout
        delays = [1000 * (time.time() - float(line)) for line in client.stdout]
        tail = percentile(delays, 0.99)
        measured = f"median {statistics.median(delays):.1f} ms, 99th percentile {tail:.1f} ms"
        yield Figure("One line of it", measured, "50 ms", tail <= 50)


def neighbours() -> Iterator[Figure]:
    """What a job of another cluster takes, beside a flood of output whose reader has stalled."""
    with fresh_user() as aloft:
        aloft.start()
        for name in "loud", "quiet":
            aloft.run("launch", "-y", "-c", name, "--infra", "local", "true")

        def paced_exec() -> float:
            time.sleep(0.1)
            return command_ms(aloft, "exec", "quiet", "true")

        alone = [paced_exec() for _ in range(100)]
        # Nobody reads this client's pipe.
        reader = aloft.spawn("exec", "loud", f'yes "{LINE}" | head -c {10 * GIGABYTE}')
        beside = []
        while not (jobs := aloft.json("queue", "loud"))[0]["ended_at"] or len(jobs) < 2:
            beside.append(paced_exec())
        stalled = [paced_exec() for _ in range(100)]
        assert aloft.daemon and jobs[0]["state"] == "succeeded" and reader.poll() is None
        for what, times in ("a job that prints 10 GB", beside), ("a reader that has stalled", stalled):
            mine, usual = statistics.median(times), statistics.median(alone)
            measured = f"median {mine:.0f} ms, 99th percentile {percentile(times, 0.99):.0f} ms; "
            measured += f"alone {usual:.0f} and {percentile(alone, 0.99):.0f} ms; "
            measured += f"peak {mib(aloft.daemon.pid, 'VmHWM'):.0f} MiB"
            yield Figure(
                f"`exec` of `true` beside {what}", measured, "no slower, to 20%", mine <= 1.2 * usual
            )
