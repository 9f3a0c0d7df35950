import argparse
import sys
from collections.abc import Iterator

from harness import labs

from bench import (
    at_scale,
    beside_skypilot,
    failover,
    gpu_index,
    growth,
    managed_jobs,
    on_kubernetes,
    on_local,
    optimizer,
    transfers,
)
from bench import parser as listing_parser
from bench.measure import Figure

STANDALONE = {
    "idle": on_local.idle,
    "local-1000": on_local.many_launches,
    "gpu-index": gpu_index.on_a_large_cluster,
    "parser": listing_parser.from_a_file,
    "optimizer": optimizer.over_all_catalogs,
    "growth": growth.of_dry_runs,
    "race": failover.race,
    "sold-out": failover.sold_out,
    "watch-1000": failover.watching,
    "sweep": managed_jobs.sweep_on_a_pool,
    "jobs-10000": managed_jobs.many_jobs,
    "deadlines": managed_jobs.deadlines,
    "waiting-10000": at_scale.waiting_launches,
    "exec-rate": at_scale.exec_rate,
    "soak": at_scale.soak,
    "retention": at_scale.retention,
    "workdir": transfers.workdir,
    "output": transfers.output,
    "neighbours": transfers.neighbours,
    "skypilot": beside_skypilot.in_a_namespace,
}
ON_KUBERNETES = {
    "launch": on_kubernetes.one_launch,
    "exec": on_kubernetes.one_exec,
    "kubernetes-100": on_kubernetes.many_launches,
    "recovery": managed_jobs.recovery,
}


def measure(names: list[str]) -> Iterator[Figure]:
    for name in names:
        if name in STANDALONE:
            yield from STANDALONE[name]()
    if wanted := [name for name in names if name in ON_KUBERNETES]:
        with labs.kubernetes() as cluster:
            for name in wanted:
                yield from ON_KUBERNETES[name](cluster)


def main() -> int:
    known = [*STANDALONE, *ON_KUBERNETES]
    parser = argparse.ArgumentParser("scripts/bench", description="Fails if a figure misses its target.")
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(known)}; by default all")
    names = parser.parse_args().names or known
    if unknown := set(names) - set(known):
        parser.error(f"there is no benchmark {', '.join(unknown)}")
    print("| Work | Measured | Target | Met |\n|---|---|---|---|")
    all_met = True
    for figure in measure(names):
        print(
            f"| {figure.work} | {figure.measured} | {figure.target} | {'yes' if figure.met else 'no'} |",
            flush=True,
        )
        all_met &= figure.met
    return 0 if all_met else 1


try:
    sys.exit(main())
except labs.UnavailableError as why:
    sys.exit(f"cannot measure: {why}")
