import statistics
from collections.abc import Iterator
from functools import partial

from harness import catalogs

from bench.measure import Figure, fresh_user, timed

ROUNDS = 101
TASKS = {
    "`H100:8`": ["--gpus", "H100:8"],
    "any spot machine with 2 CPUs or more": ["--use-spot", "--cpus", "2+", "--memory", "1+"],
}


def over_all_catalogs() -> Iterator[Figure]:
    with fresh_user() as aloft:
        catalogs.install_real(aloft)
        aloft.start()
        command = ["launch", "--dryrun", "--all-clouds", "true"]
        first = timed(partial(aloft.run, *command))
        yield Figure("`launch --dryrun --all-clouds`, first call", f"{first * 1000:.0f} ms", "none", True)
        for name, flags in TASKS.items():
            fitting = aloft.json(*command, *flags)["fitting"]
            ours, floor = [], []
            for _ in range(ROUNDS):
                ours.append(timed(partial(aloft.run, *command, *flags)))
                floor.append(timed(partial(aloft.run, "daemon", "status")))
            median = statistics.median(ours) * 1000
            yield Figure(
                f"The same, warm, for {name}: {fitting:,} offers",
                f"{median:.1f} ms; floor {statistics.median(floor) * 1000:.1f} ms",
                "under 25 ms",
                median < 25,
            )
