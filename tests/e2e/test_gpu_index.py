"""The live index of GPUs, against a real API server that holds a small fill."""

import json
import socket
from contextlib import ExitStack

import pytest
from harness import labs
from harness.gpu_counts import add_pods, counts_shown, finish_pod, listings_served, remove_pods
from harness.kubeconfigs import context_in, tenant_token, write_kubeconfig
from harness.relay import Relay
from harness.waiting import wait_until
from tiers import unavailable


@pytest.fixture(scope="module")
def cluster():
    with ExitStack() as stack:
        try:
            lab = stack.enter_context(labs.control_plane())
        except labs.UnavailableError as why:
            unavailable(why)
        yield lab


@pytest.fixture(scope="module")
def truth(cluster):
    return labs.fill(cluster, nodes=12, pods=100)


def start_with(aloft, contexts, **settings):
    aloft.environment["KUBECONFIG"] = write_kubeconfig(aloft.directory / "kubeconfig", contexts)
    aloft.configure(kubernetes={"allowed_contexts": "all", **settings})
    aloft.start()


def test_counts_stay_true_while_pods_come_and_go_with_no_further_listing(idle, cluster, truth):
    start_with(idle, {"lab": context_in(cluster)})
    before = listings_served(cluster)
    assert counts_shown(idle) == truth
    more = add_pods(cluster, truth, 4)
    wait_until(lambda: counts_shown(idle) == more)
    fewer = finish_pod(cluster, more)
    wait_until(lambda: counts_shown(idle) == fewer)
    remove_pods(cluster)
    wait_until(lambda: counts_shown(idle) == truth)
    assert listings_served(cluster) == before + 2


def test_a_taint_counts_unless_the_contexts_pod_config_tolerates_it(idle, cluster, truth):
    name = min(truth, key=lambda one: truth[one]["allocated"])
    tolerant = {"pod_config": {"spec": {"tolerations": [{"key": "team", "operator": "Exists"}]}}}
    start_with(
        idle, dict.fromkeys(["plain", "ours"], context_in(cluster)), context_configs={"ours": tolerant}
    )

    def rows():
        return {row["context"]: row for row in idle.json("gpus")["nodes"] if row["name"] == name}

    assert rows()["plain"]["free"] > 0
    cluster.kubectl("taint", "node", name, "team=vision:NoSchedule")
    try:
        wait_until(lambda: rows()["plain"]["free"] == 0)
        assert "team=vision" in rows()["plain"]["reason"]
        assert rows()["ours"]["free"] == 8 - truth[name]["allocated"]
    finally:
        cluster.kubectl("taint", "node", name, "team-")


def test_without_the_right_to_list_pods_free_is_unknown(idle, cluster, truth):
    cluster.kubectl("create", "serviceaccount", "viewer")
    cluster.kubectl("create", "clusterrole", "nodes", "--verb=list,watch", "--resource=nodes")
    cluster.kubectl(
        "create", "clusterrolebinding", "nodes", "--clusterrole=nodes", "--serviceaccount=default:viewer"
    )
    token = cluster.kubectl("create", "token", "viewer").strip()
    users = {"viewer": token, "tenant": tenant_token(cluster), "stranger": "wrong"}
    start_with(idle, {name: context_in(cluster, {"token": one}) for name, one in users.items()})
    report = idle.json("gpus", code=1)
    assert {(row["context"], row["total"], row["allocated"], row["free"]) for row in report["nodes"]} == {
        ("viewer", 8, None, None)
    }
    assert len(report["nodes"]) == len(truth) and "no right" in report["nodes"][0]["reason"]
    failures = {one["context"]: one["message"] for one in report["failures"]}
    assert 'cannot list resource "nodes"' in failures.pop("tenant")
    assert "does not accept the credentials" in failures.pop("stranger")
    assert not failures


def test_dead_and_hanging_contexts_hide_no_other(idle, cluster, truth):
    with socket.create_server(("127.0.0.1", 0)) as hanging, socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        contexts = {
            name: context_in(cluster, server=f"https://127.0.0.1:{end.getsockname()[1]}")
            for name, end in {"hanging": hanging, "closed": closed}.items()
        }
        start_with(idle, contexts | {"arn:aws:eks:x:1:cluster/lab": context_in(cluster)})
        for command in ["gpus"], ["status", "--k8s"]:
            done = idle.run(*command, code=1)
            assert "hanging: the API server has not answered" in done.stderr
            assert "closed: cannot reach" in done.stderr
        assert len(idle.json("gpus", code=1)["nodes"]) == len(truth)
        assert len(idle.json("gpus", "--infra", "k8s/arn:aws:eks:x:1:cluster/lab")["nodes"]) == len(truth)
        assert '"absent"' in idle.run("gpus", "--infra", "k8s/absent", code=1).stderr


def test_an_outage_is_reported_and_what_it_hid_is_caught_up_with(idle, cluster, truth):
    def report():
        return json.loads(idle.run("gpus", "-o", "json", code=None).stdout)

    with Relay(cluster.server()) as relay:
        start_with(idle, {"lab": context_in(cluster, server=f"https://{relay.address}")})
        assert counts_shown(idle) == truth
        relay.cut()
        wait_until(lambda: report()["failures"] and not report()["nodes"])
        more = add_pods(cluster, truth, 4)
        try:
            relay.heal()
            wait_until(lambda: not report()["failures"])
            assert counts_shown(idle) == more
        finally:
            remove_pods(cluster)


def test_local_shows_the_gpus_that_its_clusters_hold(local):
    local.launch("--gpus", "H100:3")
    [row] = local.aloft.json("gpus", "--infra", "local")["nodes"]
    assert (row["accelerator"], row["total"], row["free"]) == ("H100", 4, 1)
