"""The kubeconfigs that people have, and what may become of them, against a real cluster."""

import json
import os
import shlex
import shutil
from urllib.parse import urlsplit

from harness import labs
from harness.aloft import BIN, Aloft
from harness.kubeconfigs import context_in, tenant_token, write_kubeconfig
from harness.relay import Relay
from harness.waiting import wait_until


def plugin(aloft, name, script):
    aloft.install(name, script)
    return {"exec": {"apiVersion": "client.authentication.k8s.io/v1", "command": name}}


def printing(**status):
    return f"printf %s {shlex.quote(json.dumps({'status': status}))}"


def as_in_a_pod(aloft, lab, token):
    """A wrapper that shows the daemon, and nobody else, what Kubernetes gives a pod."""
    mounted = aloft.directory / "run/secrets/kubernetes.io/serviceaccount"
    mounted.mkdir(parents=True)
    (mounted / "token").write_text(token)
    (mounted / "namespace").write_text("restricted")
    shutil.copy(lab.lab / "pki/ca.crt", mounted)
    aloft.environment["KUBERNETES_SERVICE_PORT"] = str(urlsplit(lab.server()).port)
    return (
        "unshare",
        "--mount",
        "sh",
        "-c",
        'mount --bind "$0" /run && exec "$1"',
        str(aloft.directory / "run"),
    )


def test_every_kind_of_credentials_launches_recovers_and_takes_down(idle, kube_lab):
    token = tenant_token(kube_lab)
    pki = kube_lab.lab / "pki"
    beside = idle.directory / "second"
    beside.mkdir()
    (beside / "token").write_text(token + "\n")
    for name in "ca.crt", "admin.crt", "admin.key":
        shutil.copy(pki / name, beside)
    pem = {
        "clientCertificateData": (pki / "admin.crt").read_text(),
        "clientKeyData": (pki / "admin.key").read_text(),
    }

    def tenant(user, **cluster):
        return context_in(kube_lab, user, "restricted", **cluster)

    with Relay(kube_lab.server(), as_proxy=True) as proxy:
        first = {
            "token": tenant({"token": token}),
            "plugin": tenant(plugin(idle, "login", printing(token=token))),
            "plugin-certificate": tenant(plugin(idle, "certify", printing(**pem))),
            # Nothing listens there, so only the proxy can lead to the lab.
            "proxy": tenant(
                {"token": token}, server="https://127.0.0.1:1", proxy_url=f"http://{proxy.address}"
            ),
        }
        second = {
            "token": tenant({"token": "hidden by the first file"}),
            "token-file": tenant({"tokenFile": "token"}),
            "certificate": tenant(
                {"client-certificate": "admin.crt", "client-key": "admin.key"},
                certificate_authority_data="",
                certificate_authority="ca.crt",
            ),
        }
        files = (
            write_kubeconfig(idle.directory / "first/config", first),
            write_kubeconfig(beside / "config", second),
        )
        names = sorted({*first, *second, "in-cluster"})
        kube_lab.connect(idle, allowed_contexts="all")
        idle.environment["KUBECONFIG"] = ":".join(["/absent", *files])
        wrapper = as_in_a_pod(idle, kube_lab, token)
        idle.start(*wrapper)
        requests = [
            idle.json("launch", "-y", "--async", "-c", name, "--infra", f"k8s/{name}")["request"]
            for name in names
        ]
        idle.run("wait", *requests)
        idle.kill()
        idle.start(*wrapper)
        assert [(one["state"], one["reason"]) for one in idle.json("status", "-r")] == [("up", None)] * len(
            names
        )
        assert [idle.run("exec", name, "echo ran").stdout for name in names] == ["ran\n"] * len(names)
        assert len(kube_lab.pods(idle, "-n", "restricted")) == len(names)
        idle.run("down", "-y", "--all")
        assert kube_lab.pods(idle, "-A") == []
        assert set(proxy.tunnels) == {"CONNECT 127.0.0.1:1"}


def test_the_pods_own_context_takes_its_name_and_namespace_from_the_environment(idle, kube_lab):
    kube_lab.connect(idle)
    idle.environment |= {
        "KUBECONFIG": "/absent",
        "SKYPILOT_IN_CLUSTER_CONTEXT_NAME": "home",
        "SKYPILOT_IN_CLUSTER_NAMESPACE": "default",
    }
    idle.start(*as_in_a_pod(idle, kube_lab, tenant_token(kube_lab)))
    [check] = idle.json("check", "k8s", code=1)
    assert check["account"] == "home" and 'in the namespace "default"' in check["detail"]


def test_refused_credentials_are_renewed_with_no_restart(idle, kube_lab):
    token = idle.write("token", "lapsed")
    script = f"""printf '{{"status": {{"token": "%s"}}}}' "$(cat {token})" """
    users = {"file": {"tokenFile": str(token)}, "plugin": plugin(idle, "login", script)}
    contexts = {name: context_in(kube_lab, user, "restricted") for name, user in users.items()}
    kube_lab.connect(idle, allowed_contexts="all")
    idle.environment["KUBECONFIG"] = write_kubeconfig(idle.directory / "kubeconfig", contexts)
    idle.start()
    checks = idle.json("check", "k8s", code=1)
    assert ["does not accept the credentials" in check["detail"] for check in checks] == [True, True]
    token.write_text(tenant_token(kube_lab))
    assert [check["ok"] for check in idle.json("check", "k8s")] == [True, True]


def test_gpus_are_launched_on_without_the_right_to_list_all_pods(idle, kube_lab):
    kube_lab.connect(idle)
    idle.environment["KUBECONFIG"] = str(kube_lab.lab / "kubeconfig-restricted")
    idle.start()
    kube_lab.kubectl("create", "clusterrole", "nodes", "--verb=list,watch", "--resource=nodes")
    kube_lab.kubectl(
        "create", "clusterrolebinding", "nodes", "--clusterrole=nodes", "--serviceaccount=restricted:tenant"
    )
    try:
        assert [(row["total"], row["free"]) for row in idle.json("gpus")["nodes"]] == [(8, None)]
        assert idle.run("launch", "-y", "--infra", "k8s", "--gpus", "H100:2", "echo ran").stdout == "ran\n"
    finally:
        kube_lab.kubectl("delete", "clusterrolebinding/nodes", "clusterrole/nodes")


def test_only_allowed_contexts_are_used_each_with_its_own_config(idle, kube_lab):
    contexts = dict.fromkeys(["forbidden", "plain", "special"], context_in(kube_lab))
    special = {"namespace": "restricted", "custom_metadata": {"labels": {"team": "vision"}}}
    kube_lab.connect(
        idle, allowed_contexts=["plain", "absent", "special"], context_configs={"special": special}
    )
    idle.environment["KUBECONFIG"] = write_kubeconfig(idle.directory / "kubeconfig", contexts)
    idle.start()
    assert "not allowed" in idle.run("launch", "-y", "--infra", "k8s/forbidden", code=1).stderr
    assert "may be used" in idle.run("status", "--k8s", "--infra", "k8s/forbidden", code=1).stderr
    first = idle.spawn("launch", "-y", "-c", "a", "--infra", "k8s")
    idle.run("launch", "-y", "-c", "b", "--infra", "k8s/special")
    assert '"absent"' in first.communicate()[1] and idle.cluster("a")["infra"] == "kubernetes/plain"
    metadata = [pod["metadata"] for pod in kube_lab.pods(idle, "-A")]
    assert {one["namespace"]: one["labels"].get("team") for one in metadata} == {
        "default": None,
        "restricted": "vision",
    }


def test_a_cluster_stays_with_its_server_whatever_becomes_of_its_context(idle, kube_lab):
    path = idle.directory / "kubeconfig"
    tenant = {"token": tenant_token(kube_lab)}
    kube_lab.connect(idle)
    idle.environment["KUBECONFIG"] = write_kubeconfig(
        path, {"work": context_in(kube_lab, tenant, "restricted")}
    )
    idle.start()
    idle.run("launch", "-y", "-c", "train", "--infra", "k8s")
    wait_until(lambda: list(idle.home.glob("kubernetes/*/restricted")), "the server to be noted")

    with labs.control_plane() as other, Relay(kube_lab.server()) as moved:
        # This server would say, truly, that it has no such pod.
        write_kubeconfig(path, {"work": context_in(other, namespace="restricted")})
        idle.kill()
        idle.start()
        [status] = idle.json("status", "-r")
        assert status["state"] == "up" and "no longer names the server" in status["reason"]
        request = idle.json("down", "-y", "--async", "train")["request"]
        wait_until(lambda: "cannot delete" in idle.cluster("train")["reason"])
        assert len(kube_lab.pods(idle, "-n", "restricted")) == 1
        # What is new goes where the context leads now.
        idle.run("check", "k8s")

        # The first server at a new address, with another namespace, and no longer current.
        work = context_in(kube_lab, tenant, server=f"https://{moved.address}")
        write_kubeconfig(path, {"other": context_in(other), "work": work})
        idle.run("wait", request)
        assert kube_lab.pods(idle, "-A") == []


def test_volumes_from_before_and_after_a_server_has_moved_are_mounted_together(idle, kube_lab):
    path = idle.directory / "kubeconfig"
    kube_lab.connect(idle)
    idle.environment["KUBECONFIG"] = write_kubeconfig(path, {"work": context_in(kube_lab)})
    idle.start()
    idle.run("volumes", "apply", "-y", "-n", "older", "--type", "k8s-pvc", "--size", "1")
    wait_until(lambda: list(idle.home.glob("kubernetes/*/default")), "the server to be noted")
    with Relay(kube_lab.server()) as moved:
        write_kubeconfig(path, {"work": context_in(kube_lab, server=f"https://{moved.address}")})
        try:
            idle.run("volumes", "apply", "-y", "-n", "newer", "--type", "k8s-pvc", "--size", "1")
            task = idle.task(volumes={"/a": "older", "/b": "newer"}, run="ls -d /a /b")
            assert idle.run("launch", "-y", task).stdout == "/a\n/b\n"
        finally:
            write_kubeconfig(path, {"work": context_in(kube_lab)})
            idle.run("down", "-y", "--all")
            idle.run("volumes", "delete", "-y", "older", "newer")


def test_status_shows_other_daemons_clusters_as_far_as_rights_go(as_root, idle, kube_lab):
    colleague = Aloft(idle.directory / "colleague")
    kube_lab.connect(colleague)
    colleague.environment["KUBECONFIG"] = str(kube_lab.lab / "kubeconfig-restricted")
    kube_lab.connect(idle)
    idle.directory.chmod(0o755)
    idle.environment["ALOFT_SOCKET"] = str(idle.directory / "shared.sock")
    idle.start()
    colleague.start()
    try:
        theirs = colleague.spawn("launch", "-y", "-c", "train", "--infra", "k8s", "--cpus", 1)
        idle.run("launch", "-y", "-c", "train", "--infra", "k8s", "--num-nodes", 2, "--gpus", "H100:2")
        assert theirs.wait() == 0

        own, other = idle.json("status", "--k8s", "tr*")
        status = idle.cluster("train")
        assert [own[key] for key in ("state", "resources", "user")] == [
            "up",
            status["resources"],
            status["user"],
        ]
        assert own["is_ours"] and own["namespace"] == "default" and len(own["pods"]) == 2
        assert (other["is_ours"], other["namespace"], other["user"]) == (False, "restricted", None)
        assert (
            other["owner"] == json.loads(colleague.run("daemon", "status", "-o", "json").stdout)["identity"]
        )
        table = idle.run("status", "--k8s").stdout
        assert "this one" in table and other["owner"] in table
        assert idle.json("status", "--k8s", "absent") == []

        narrow = colleague.run("status", "--k8s", "-o", "json")
        assert [one["id"] for one in json.loads(narrow.stdout)] == [other["id"]]
        assert 'only the namespace "restricted"' in narrow.stderr

        os.chmod(idle.environment["ALOFT_SOCKET"], 0o666)
        program = shutil.copy(BIN / "aloftctl", idle.directory)
        environment = {**idle.environment, "ALOFT_HOME": "/nonexistent", "HOME": "/nonexistent"}
        stranger = idle.run(
            "status", "--k8s", "-o", "json", user=54321, executable=program, env=environment, cwd="/"
        )
        assert json.loads(stranger.stdout) == [] and "admin" in stranger.stderr
    finally:
        colleague.close()
