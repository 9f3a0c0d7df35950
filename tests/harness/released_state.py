"""Makes and reads the homes in tests/fixtures, each as a release left it.

PYTHONPATH=tests python3 -m harness.released_state NAME    # adds one; never replace an earlier one
"""

import json
import sys
import tarfile
import tempfile
from pathlib import Path
from typing import Any

from harness.aloft import ROOT, Aloft
from harness.team import Team

FIXTURES = ROOT / "tests/fixtures"
QUESTIONS = [
    "status -u -o json",
    "queue live -o json",
    "queue past -o json",
    "logs --no-follow past 1",
    "logs --no-follow live 1",
    "logs --provision --no-follow live",
    "requests -o json",
    # A held daemon does not know what the second waits for.
    "jobs queue -o json 1",
    "jobs logs --no-follow 1",
    "events -o json",
    "users tokens -u -o json",
    "audit -o json",
]


def answer_to(aloft: Aloft, question: str) -> Any:
    printed = aloft.run(*question.split()).stdout
    return json.loads(printed) if "json" in question else printed


def use(aloft: Aloft) -> None:
    """Leaves a job that waits for a worker, and needs an upload and a secret."""
    aloft.write("work/data", "uploaded")
    aloft.run(
        "launch",
        "-y",
        "-c",
        "past",
        "--infra",
        "local",
        "--num-nodes",
        2,
        "[ $SKYPILOT_NODE_RANK = 1 ] || echo gone",
    )
    aloft.run("exec", "past", "exit 3", code=100)
    aloft.run("down", "-y", "past")
    aloft.run(
        "launch", "-y", "-c", "live", "--infra", "local", aloft.task(setup="echo prepared", run="echo ran")
    )
    aloft.await_managed(aloft.submit("--infra", "local", "echo managed"), "succeeded")
    aloft.run(
        "jobs",
        "pool",
        "apply",
        "-y",
        "-p",
        "idle",
        aloft.task(pool={"workers": 0}, resources={"infra": "local"}),
    )
    aloft.submit("-p", "idle", "--workdir", "work", "--secret", "WORD=sealed", "echo $(cat data) $WORD")
    aloft.run("users", "add", "ann", "--role", "viewer")


def unless_spare(member: tarfile.TarInfo) -> tarfile.TarInfo | None:
    """The ballast is large, and RocksDB's own diary names this machine's paths."""
    return None if member.name.startswith(("state/db/ballast", "state/db/LOG")) else member


def make(name: str) -> None:
    with tempfile.TemporaryDirectory(prefix="aloft-") as directory:
        aloft = Aloft(Path(directory))
        Team(aloft)
        use(aloft)
        token = json.loads(aloft.run("users", "token", "-o", "json", "--days", 3650, "ann").stdout)["token"]
        # The first daemon's records are then in a table, and the last one's only in the write-ahead log.
        aloft.kill()
        aloft.start()
        aloft.run("exec", "live", "true")
        answers = {question: answer_to(aloft, question) for question in QUESTIONS}
        aloft.kill()
        FIXTURES.mkdir(exist_ok=True)
        with tarfile.open(FIXTURES / f"{name}.tar.gz", "x:gz") as archive:
            archive.add(aloft.home / "state", "state", filter=unless_spare)
        (FIXTURES / f"{name}.json").write_text(json.dumps({"token": token, "answers": answers}) + "\n")
        aloft.start()
        aloft.close()


if __name__ == "__main__":
    make(sys.argv[1])
