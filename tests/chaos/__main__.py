import argparse
import sys
import traceback

from harness import labs

from chaos.audit import BrokenPromiseError
from chaos.campaign import Plan, run

parser = argparse.ArgumentParser(
    "scripts/chaos", description="Fails if aloft loses, leaks or doubles anything."
)
parser.add_argument("--kills", type=int, default=1000)
parser.add_argument("--seed", type=int, default=Plan.seed, help="fixes the choices, but not their timing")
parser.add_argument("--clouds", nargs="*", default=Plan.clouds, metavar="CLOUD", help="whose fakes take part")
parser.add_argument("--sync-ms", type=int, default=Plan.sync_ms, help="how slow the daemon's disk is")
given = parser.parse_args()
try:
    with labs.running_lab("kube-lab") as lab:
        print(
            run(Plan(given.kills, given.seed, tuple(given.clouds), sync_ms=given.sync_ms), labs.in_lab(lab))
        )
except (labs.UnavailableError, BrokenPromiseError) as why:
    sys.exit("".join(traceback.format_exception_only(why)))
