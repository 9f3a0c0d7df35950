"""Ten times the input should cost at most about ten times as much."""

import json
import statistics
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from harness.aloft import Aloft

from bench.measure import Figure, fresh_user, timed

ROUNDS = 7
MOST_RATIO = 12
DRY_RUN = "--dryrun", "--infra", "local"

# Writes an input of that size, and gives the command that takes it.
Writer = Callable[[Aloft, int], list[str]]


def launch_of(aloft: Aloft, count: int, **fields: Any) -> list[str]:
    return ["launch", *DRY_RUN, str(aloft.write(f"{count}.yaml", json.dumps({"run": "true"} | fields)))]


def envs(aloft: Aloft, count: int) -> list[str]:
    return launch_of(aloft, count, envs={f"NAME_{i}": f"value-{i}" for i in range(count)})


def mounts(aloft: Aloft, count: int) -> list[str]:
    sources = {f"~/target-{i}": str(aloft.write(f"sources/{i}", str(i))) for i in range(count)}
    return launch_of(aloft, count, file_mounts=sources)


def alternatives(aloft: Aloft, count: int) -> list[str]:
    return launch_of(aloft, count, resources={"any_of": [{"disk_size": 10 + i} for i in range(count)]})


def tasks(aloft: Aloft, count: int) -> list[str]:
    documents = [{"name": f"task-{i}", "resources": {"infra": "local"}, "run": "true"} for i in range(count)]
    text = "\n---\n".join(map(json.dumps, [{"name": "many"}, *documents]))
    return ["jobs", "launch", *DRY_RUN, str(aloft.write(f"{count}.yaml", text))]


def files(aloft: Aloft, count: int) -> list[str]:
    for i in range(count):
        aloft.write(f"workdir-{count}/{i // 100}/{i}", str(i))
    # A dry run does not read the workdir.
    return ["files", f"workdir-{count}"]


# Ten times each count is near the most that a task may have, where there is such a limit.
INPUTS: list[tuple[str, int, Writer]] = [
    ("`envs`", 2000, envs),
    ("`file_mounts`", 400, mounts),
    ("entries of `any_of`", 100, alternatives),
    ("tasks in a file", 25, tasks),
    ("files in a workdir", 2000, files),
]


def medians_ms(aloft: Aloft, commands: list[list[str]]) -> list[float]:
    """They take turns, so that a busy moment weighs on all. The first round only warms up."""
    runs = [partial(aloft.run, *command) for command in commands]
    rounds = [[timed(run) for run in runs] for _ in range(1 + ROUNDS)]
    return [1000 * statistics.median(times) for times in zip(*rounds[1:], strict=True)]


def of_dry_runs() -> Iterator[Figure]:
    for what, count, write in INPUTS:
        with fresh_user() as aloft:
            aloft.start()
            floor, small, large = medians_ms(aloft, [write(aloft, size) for size in (1, count, 10 * count)])
        yield Figure(
            f"A task with {count:,} and with {10 * count:,} {what}",
            f"{small:.0f} and {large:.0f} ms; {floor:.0f} ms with one; ratio {large / small:.1f}",
            f"ratio at most {MOST_RATIO}",
            large / small <= MOST_RATIO,
        )
