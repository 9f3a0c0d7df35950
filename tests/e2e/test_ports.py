"""What a cluster's pods share: open ports and a registry's login."""

import base64
import json
import subprocess

import pytest
from harness.labs import LABS
from harness.waiting import wait_until

KINDS = "services,ingresses,secrets"
SERVE = "hostname >index.html; busybox httpd -f -p 8080 & echo serving; wait"


def launch(aloft, *arguments, **options):
    return aloft.run("launch", "-y", "-c", "web", "--infra", "k8s", *arguments, **options)


def shared(kubernetes, aloft, *scope):
    owner = json.loads(aloft.run("daemon", "status", "-o", "json").stdout)["identity"]
    listed = kubernetes.kubectl("get", KINDS, *scope, "-l", f"aloft/owner={owner}", "-o", "json")
    return {item["kind"]: item for item in json.loads(listed)["items"]}


def endpoints(aloft):
    return {one["port"]: one["address"] for one in aloft.json("status", "--endpoints", "web")}


def publish(kubernetes, kind, item, address, *scope):
    """Does a cloud's part, which the lab lacks."""
    status = json.dumps({"status": {"loadBalancer": {"ingress": [address]}}})
    name = item["metadata"]["name"]
    kubernetes.kubectl("patch", *scope, kind, name, "--subresource=status", "--type=merge", "-p", status)


def fetch_on_node(lab, address):
    command = ["bash", LABS / "kube-lab", "run", lab.lab, "busybox", "wget", "-qO-", f"http://{address}/"]
    return subprocess.run(command, capture_output=True, text=True, check=False).stdout.strip()


@pytest.fixture
def nginx(kube_lab):
    manifest = {
        "apiVersion": "networking.k8s.io/v1",
        "kind": "IngressClass",
        "metadata": {"name": "nginx"},
        "spec": {"controller": "k8s.io/ingress-nginx"},
    }
    kube_lab.kubectl("create", "-f", "-", text=json.dumps(manifest))
    yield
    kube_lab.kubectl("delete", "ingressclass", "nginx")


def test_a_load_balancer_leads_to_the_head_and_is_gone_before_down_ends(idle, kube_lab):
    aloft = idle
    kube_lab.connect(aloft, custom_metadata={"annotations": {"lb/internal": "yes"}})
    aloft.start()
    launch(aloft, "-d", "--num-nodes", 2, "--ports", 8080, SERVE)
    aloft.await_output("web", 1, "serving", times=2)
    service = shared(kube_lab, aloft)["Service"]
    name = service["metadata"]["name"]
    assert service["spec"]["type"] == "LoadBalancer"
    assert service["metadata"]["annotations"]["lb/internal"] == "yes"
    [head] = [pod for pod in kube_lab.pods(aloft) if pod["metadata"]["labels"]["aloft/role"] == "head"]
    inside = f"{service['spec']['clusterIP']}:8080"
    wait_until(lambda: fetch_on_node(kube_lab, inside), "kube-proxy")
    assert {fetch_on_node(kube_lab, inside) for _ in range(8)} == {head["metadata"]["name"]}

    [waiting] = aloft.json("status", "--endpoints", "web")
    assert waiting["address"] is None and "waiting for a load balancer" in waiting["reason"]
    asking = aloft.spawn("status", "--endpoint", 8080, "web")
    publish(kube_lab, "service", service, {"hostname": "lb.invalid"})
    assert asking.communicate()[0] == "lb.invalid:8080\n"
    assert "has not opened port 9000" in aloft.run("status", "--endpoint", 9000, "web", code=1).stderr

    assert "has not all opened" in aloft.run("exec", "web", "--ports", 9000, "true", code=1).stderr
    launch(aloft, "--ports", "9000-9001", "true")
    assert endpoints(aloft) == {port: f"lb.invalid:{port}" for port in (8080, 9000, 9001)}
    widened = shared(kube_lab, aloft)["Service"]
    assert widened["spec"]["ports"][0] == service["spec"]["ports"][0]

    kube_lab.kubectl("delete", "service", name)
    assert "closed from outside" in aloft.run("status", "--endpoints", "web", code=1).stderr
    launch(aloft, "true")
    assert shared(kube_lab, aloft) == {}
    launch(aloft, "--ports", 8080, "true")
    assert list(endpoints(aloft)) == [8080, 9000, 9001]

    # As a cloud holds a Service until its balancer is deleted.
    kube_lab.kubectl("patch", "service", name, "-p", '{"metadata":{"finalizers":["example.com/balancer"]}}')
    try:
        request = aloft.json("down", "-y", "--async", "web")["request"]
        wait_until(lambda: "deletionTimestamp" in shared(kube_lab, aloft)["Service"]["metadata"], "a delete")
        aloft.kill()
        aloft.start()
        assert aloft.cluster("web")["state"] == "terminating"
    finally:
        kube_lab.kubectl("patch", "service", name, "--type=merge", "-p", '{"metadata":{"finalizers":null}}')
    aloft.run("wait", request)
    assert shared(kube_lab, aloft) == {}


def test_an_ingress_needs_no_more_than_the_edit_role(idle, kube_lab, nginx):
    aloft = idle
    kube_lab.connect(aloft, ports="ingress")
    aloft.environment["KUBECONFIG"] = str(kube_lab.lab / "kubeconfig-restricted")
    aloft.start()
    scope = ("-n", "restricted")
    launch(aloft, "--ports", 8080, "--ports", 6006, "true")
    objects = shared(kube_lab, aloft, *scope)
    assert objects["Service"]["spec"]["type"] == "ClusterIP"
    assert endpoints(aloft) == {6006: None, 8080: None}
    publish(kube_lab, "ingress", objects["Ingress"], {"hostname": "gate.invalid"}, *scope)
    [rule] = objects["Ingress"]["spec"]["rules"]
    assert endpoints(aloft) == {
        route["backend"]["service"]["port"]["number"]: "http://gate.invalid:80"
        + route["path"].removesuffix("(/|$)(.*)")
        for route in rule["http"]["paths"]
    }

    service = ("service", objects["Service"]["metadata"]["name"], *scope)
    kube_lab.kubectl("patch", *service, "-p", '{"metadata":{"finalizers":["example.com/slow"]}}')
    try:
        kube_lab.kubectl("delete", *service, "--wait=false")
        assert "closed from outside" in aloft.run("status", "--endpoints", "web", code=1).stderr
        again = aloft.spawn("launch", "-y", "-c", "web", "--ports", 8080, "true")
        wait_until(lambda: "is being deleted" in (aloft.cluster("web")["reason"] or ""), "the launch to wait")
    finally:
        kube_lab.kubectl("patch", *service, "--type=merge", "-p", '{"metadata":{"finalizers":null}}')
    # It may have given up by now.
    again.communicate()
    launch(aloft, "--ports", 8080, "true")
    assert shared(kube_lab, aloft, *scope).keys() == {"Service", "Ingress"}
    aloft.run("down", "-y", "web")
    assert shared(kube_lab, aloft, *scope) == {}


def test_ports_that_cannot_be_opened_cost_nothing(on_kubernetes, kube_lab):
    aloft = on_kubernetes
    done = launch(aloft, "--config", "kubernetes.ports=ingress", "--ports", 80, "true", code=1)
    assert 'no IngressClass "nginx"' in done.stderr
    assert "at most 1000" in launch(aloft, "--ports", "1-65535", "true", code=1).stderr
    assert kube_lab.pods(aloft) == [] and shared(kube_lab, aloft) == {}

    launch(aloft, "true")
    launch(aloft, "--ports", "1-65535", "true", code=1)
    assert aloft.cluster("web")["state"] == "up"
    assert launch(aloft, "echo", "still").stdout == "still\n"
    assert endpoints(aloft) == {}


def test_a_pods_address_needs_no_service(on_kubernetes, kube_lab):
    aloft = on_kubernetes
    launch(aloft, "-d", "--config", "kubernetes.ports=podip", "--ports", 8080, SERVE)
    aloft.await_output("web", 1, "serving")
    [pod] = kube_lab.pods(aloft)
    assert (
        wait_until(lambda: fetch_on_node(kube_lab, endpoints(aloft)[8080]), "httpd")
        == pod["metadata"]["name"]
    )
    assert shared(kube_lab, aloft) == {}


def test_a_local_port_is_at_the_nodes_address(local):
    local.launch("--ports", 8080, "true")
    assert local.aloft.run("status", "--endpoint", 8080, "train").stdout == "127.0.0.1:8080\n"
    local.launch("--ports", 9000, "true")
    assert local.aloft.run("status", "--endpoint", 9000, "train").stdout == "127.0.0.1:9000\n"


def test_a_registrys_password_is_in_one_secret_and_nowhere_else(on_kubernetes, kube_lab):
    aloft = on_kubernetes
    password = 'marker-"pass:word'
    task = aloft.task(
        resources={"image_id": f"docker:{kube_lab.image}"},
        envs={"SKYPILOT_DOCKER_SERVER": "localhost", "SKYPILOT_DOCKER_USERNAME": "ada"},
        secrets={"SKYPILOT_DOCKER_PASSWORD": password},
        run="true",
    )
    launch(aloft, task)
    secret = shared(kube_lab, aloft)["Secret"]
    [pod] = kube_lab.pods(aloft)
    assert pod["spec"]["imagePullSecrets"] == [{"name": secret["metadata"]["name"]}]
    settings = json.loads(base64.b64decode(secret["data"][".dockerconfigjson"]))
    assert base64.b64decode(settings["auths"]["localhost"]["auth"]).decode() == f"ada:{password}"
    stored = [path.read_bytes() for path in aloft.home.rglob("*") if path.is_file()]
    assert not any(b"marker-" in text for text in [*stored, aloft.log.read_bytes(), json.dumps(pod).encode()])
    aloft.run("down", "-y", "web")
    assert shared(kube_lab, aloft) == {}


def test_a_balancer_is_not_forgotten_when_the_right_to_it_is_lost(idle, kube_lab):
    aloft, kubectl = idle, kube_lab.kubectl
    kubectl("create", "namespace", "demoted")
    scope = ("-n", "demoted")

    def grant(resources):
        kubectl("create", "role", *scope, resources, "--verb=*", f"--resource={resources},{resources}/exec")
        kubectl("create", "rolebinding", *scope, resources, f"--role={resources}", "--user=ada")

    try:
        grant("pods")
        grant("services")
        kube_lab.connect(aloft, namespace="demoted")
        settings = json.loads(kubectl("config", "view", "--flatten", "-o", "json"))
        settings["users"][0]["user"]["as"] = "ada"
        aloft.environment["KUBECONFIG"] = str(aloft.write("kubeconfig", json.dumps(settings)))
        aloft.start()
        launch(aloft, "--ports", 80, "true")
        kubectl("delete", "rolebinding,role", *scope, "services")
        request = aloft.json("down", "-y", "--async", "web")["request"]
        wait_until(lambda: "services is forbidden" in aloft.cluster("web")["reason"], "the refusal")
        grant("services")
        aloft.run("wait", request)
        assert shared(kube_lab, aloft, *scope) == {}
    finally:
        kubectl("delete", "namespace", "demoted", "--wait=false")
