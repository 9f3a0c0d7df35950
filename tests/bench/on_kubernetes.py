import json
import shlex
import time
from collections.abc import Iterator

from harness.aloft import Aloft
from harness.labs import Kubernetes

from bench.measure import Figure, fresh_user, ratio_figure, run_at_once, timed

ROUNDS = 15
AT_ONCE = 100


def run_wait_exec(cluster: Kubernetes, name: str) -> None:
    cluster.kubectl(
        "run",
        name,
        f"--image={cluster.image}",
        "--restart=Never",
        "--labels=aloft-bench=floor",
        "--command",
        "--",
        "sleep",
        "3600",
    )
    cluster.kubectl("wait", "--for=condition=Ready", f"pod/{name}", "--timeout=600s")
    assert cluster.kubectl("exec", name, "--", "echo", "hi") == "hi\n"


def delete_bare_pods(cluster: Kubernetes) -> None:
    cluster.kubectl("delete", "pods", "-l", "aloft-bench=floor", "--grace-period=1")


def seconds_to_first_output(aloft: Aloft) -> float:
    began = time.perf_counter()
    client = aloft.spawn("launch", "-y", "-c", "one", "--infra", "k8s", "echo hi")
    assert client.stdout and client.stdout.readline() == "hi\n"
    seconds = time.perf_counter() - began
    assert client.wait() == 0
    return seconds


def one_launch(cluster: Kubernetes) -> Iterator[Figure]:
    with fresh_user() as aloft:
        cluster.connect(aloft)
        aloft.start()
        ours, floor = [], []
        for _ in range(ROUNDS):
            floor.append(timed(lambda: run_wait_exec(cluster, "bare")))
            delete_bare_pods(cluster)
            ours.append(seconds_to_first_output(aloft))
            aloft.run("down", "-y", "one")
        yield ratio_figure("`launch` of `echo hi` on Kubernetes, to first output", ours, floor, 1.3)


def one_exec(cluster: Kubernetes) -> Iterator[Figure]:
    with fresh_user() as aloft:
        cluster.connect(aloft)
        aloft.start()
        run_wait_exec(cluster, "bare")
        seconds_to_first_output(aloft)
        warm, cold, floor = [], [], []
        for _ in range(ROUNDS):
            # A restart closes the link, as a minute without work does.
            aloft.stop()
            aloft.start()
            aloft.run("status", "-r")
            cold.append(timed(lambda: aloft.run("exec", "one", "true")))
            warm.append(timed(lambda: aloft.run("exec", "one", "true")))
            floor.append(timed(lambda: cluster.kubectl("exec", "bare", "--", "true")))
        delete_bare_pods(cluster)
        yield ratio_figure("`exec` of `true`, with the link open", warm, floor, 1)
        yield ratio_figure("`exec` of `true`, with the link closed", cold, floor, 1)


def many_bare_pods(cluster: Kubernetes) -> None:
    """The quickest way with kubectl: one create for all, one wait, and then an exec in each at once."""
    container = {"name": "c", "image": cluster.image, "command": ["sleep", "3600"]}
    pods = [
        {
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {"name": f"bare-{number + 1}", "labels": {"aloft-bench": "floor"}},
            "spec": {
                "restartPolicy": "Never",
                "automountServiceAccountToken": False,
                "containers": [container],
            },
        }
        for number in range(AT_ONCE)
    ]
    cluster.kubectl("create", "-f", "-", text=json.dumps({"apiVersion": "v1", "kind": "List", "items": pods}))
    running = (
        "get",
        "pods",
        "-l",
        "aloft-bench=floor",
        "--field-selector=status.phase=Running",
        "-o",
        "name",
    )
    while len(cluster.kubectl(*running).split()) < AT_ONCE:
        time.sleep(0.5)
    clients = run_at_once(shlex.join(cluster.command("exec")) + ' "bare-$1" -- echo hi', AT_ONCE)
    assert clients.communicate()[0] == "hi\n" * AT_ONCE


def many_launches(cluster: Kubernetes) -> Iterator[Figure]:
    with fresh_user() as aloft:
        cluster.connect(aloft)
        aloft.start()

        def launch_all() -> None:
            clients = run_at_once(
                'exec aloftctl launch -y --infra k8s --cpus 0.1 --memory 0.1 -c "c$1" "echo hi" 2>/dev/null',
                AT_ONCE,
                aloft.environment,
            )
            assert clients.communicate()[0] == "hi\n" * AT_ONCE and clients.returncode == 0

        ours, floor = [], []
        for _ in range(3):
            floor.append(timed(lambda: many_bare_pods(cluster)))
            delete_bare_pods(cluster)
            ours.append(timed(launch_all))
            aloft.run("down", "-y", "--all", timeout=600)
        yield ratio_figure(f"{AT_ONCE} launches at once on Kubernetes", ours, floor, 1.3)
