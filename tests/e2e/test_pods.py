"""Where pods go, how long they wait, and why they end, against a real scheduler.

The tests play the autoscaler and Kueue themselves.
"""

import json
import platform
import uuid
from contextlib import ExitStack
from datetime import UTC, datetime

import pytest
from harness.waiting import wait_until

GPU = "nvidia.com/gpu"
EVENT_LINES = "jsonpath={range .items[*]}{.reason} {.involvedObject.name},{end}"
# No kubelet would confirm the end of a pod on a made-up node.
NO_GRACE = {"spec": {"terminationGracePeriodSeconds": 0}}


class Stage:
    """A daemon, and changes to the lab that are undone afterwards."""

    def __init__(self, aloft, lab, undo):
        self.aloft = aloft
        self.lab = lab
        self.kubectl = lab.kubectl
        self.undo = undo

    def start(self, **settings):
        self.lab.connect(self.aloft, **settings)
        self.aloft.start()

    def create(self, *objects):
        text = json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})
        self.undo.callback(self.kubectl, "delete", "--ignore-not-found", "-f", "-", text=text)
        self.kubectl("create", "-f", "-", text=text)

    def add_nodes(self, *nodes):
        self.create(*nodes)
        # A new node is tainted until the node controller has seen it.
        wait_until(lambda: "node.kubernetes.io/not-ready" not in self.kubectl("get", "nodes", "-o", "json"))

    def label_node(self, key, value):
        self.undo.callback(self.kubectl, "label", "node", "gpu-node", f"{key}-")
        self.kubectl("label", "node", "gpu-node", f"{key}={value}")

    def patch(self, pod, change):
        self.kubectl("patch", "pod", name_of(pod), "--type=merge", "-p", json.dumps(change))

    def announce(self, pod, reason, message):
        metadata = pod["metadata"]
        self.create(
            {
                "apiVersion": "v1",
                "kind": "Event",
                "metadata": {"name": uuid.uuid4().hex, "namespace": metadata["namespace"]},
                "involvedObject": {"kind": "Pod", **{k: metadata[k] for k in ("name", "namespace", "uid")}},
                "reason": reason,
                "message": message,
                "lastTimestamp": datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ"),
            }
        )

    def launch(self, *arguments, name="train", **options):
        return self.aloft.run("launch", "-y", "-c", name, *arguments, **options)

    def refusal(self, *arguments):
        error = self.launch(*arguments, name="refused", code=1).stderr.split("error:")[1]
        assert "no room for" not in error, "the scheduler was asked"
        return error

    def pods(self, count):
        return wait_until(lambda: len(found := self.lab.pods(self.aloft, "-A")) == count and found)

    def await_reason(self, text, name="train"):
        wait_until(lambda: text in (self.aloft.cluster(name)["reason"] or ""), repr(text))


@pytest.fixture
def stage(kube_lab, idle):
    with ExitStack() as undo:
        yield Stage(idle, kube_lab, undo)
        # Made-up nodes must outlive their pods.
        if idle.daemon is not None:
            idle.run("down", "-y", "--all-users")


def name_of(thing):
    return thing["metadata"]["name"]


def node(name, labels, devices, taint=None):
    size = {"cpu": "64", "memory": "512G", "pods": "100", **devices}
    system = {
        "kubernetes.io/os": "linux",
        "kubernetes.io/arch": "arm64" if platform.machine() == "aarch64" else "amd64",
        "kubernetes.io/hostname": name,
    }
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": system | labels},
        "spec": {"taints": [{**taint, "effect": "NoSchedule"}] if taint else []},
        "status": {
            "capacity": size,
            "allocatable": size,
            "conditions": [{"type": "Ready", "status": "True"}],
        },
    }


def priority_class(name, value):
    kind = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass"}
    return {**kind, "metadata": {"name": name}, "value": value}


def runtime_class(name, **fields):
    kind = {"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass"}
    return {**kind, "metadata": {"name": name}, "handler": "runc", **fields}


def pod_spec(**spec):
    return "--config", f"kubernetes.pod_config={json.dumps({'spec': spec})}"


def test_each_kind_of_pod_passes_strict_validation_and_lands_on_its_node(stage):
    model, machine = "skypilot.co/accelerator", "node.kubernetes.io/instance-type"
    spot, eight = "kubernetes.azure.com/scalesetpriority", {GPU: "8"}
    tpus = {
        "cloud.google.com/gke-tpu-accelerator": "tpu-v6e-slice",
        "cloud.google.com/gke-tpu-topology": "2x2",
    }
    fast = ("--network-tier", "best")
    spot_taint = {"key": spot, "value": "spot"}
    aws = {model: "a100", "topology.k8s.aws/zone-id": "a"}
    coreweave = {"gpu.nvidia.com/class": "L40", "ib.coreweave.cloud/speed": "400G"}
    cases = [
        (("tpu-v6e-4",), node("tpu", tpus, {"google.com/tpu": "4"}, {"key": "google.com/tpu"})),
        (("MI300X",), node("amd", {model: "mi300x"}, {"amd.com/gpu": "8"})),
        (("A30-MIG-1g.6gb",), node("mig", {model: "a30"}, {"nvidia.com/mig-1g.6gb": "4"}, {"key": GPU})),
        (("H100", "--use-spot"), node("spot", {model: "h100", spot: "spot"}, eight, spot_taint)),
        (("H100:8", *fast), node("tcpx", {model: "h100", machine: "a3-highgpu-8g"}, eight)),
        (("H100-MEGA:8", *fast), node("tcpxo", {model: "h100-mega", machine: "a3-megagpu-8g"}, eight)),
        (("H200:8", *fast), node("rdma", {model: "h200", machine: "a3-ultragpu-8g"}, eight)),
        (("A100:4", *fast), node("efa", aws, eight | {"vpc.amazonaws.com/efa": "4"})),
        (("L40", *fast), node("ib", coreweave, eight | {"rdma/ib": "64"})),
    ]
    stage.create(runtime_class("nvidia"))
    l4s = [
        node("l4-a", {model: "l4"}, {GPU: "1"}),
        node("l4-b", {"nvidia.com/gpu.product": "NVIDIA-L4"}, {GPU: "1"}),
    ]
    nodes = [*l4s, *(its_node for _, its_node in cases)]
    stage.add_nodes(*nodes)
    stage.start(
        pod_config=NO_GRACE, set_pod_resource_limits=2, allowed_nodes={"names": list(map(name_of, nodes))}
    )
    for flags, its_node in cases:
        stage.launch("--async", "--gpus", *flags, name=name_of(its_node))
    stage.launch("--async", "--gpus", "L4", "--num-nodes", 2, name="l4")

    wait_until(lambda: all("nodeName" in pod["spec"] for pod in stage.pods(len(nodes))))
    specs = {}
    for pod in stage.pods(len(nodes)):
        assert pod["spec"]["nodeName"].split("-")[0] == pod["metadata"]["annotations"]["aloft/cluster"]
        specs[pod["spec"]["nodeName"]] = pod["spec"]
    assert specs.keys() == set(map(name_of, nodes))
    assert {name for name, spec in specs.items() if "runtimeClassName" not in spec} == {"tpu", "amd"}
    limits = {"cpu": "32", "memory": "128G", GPU: "4", "vpc.amazonaws.com/efa": "2"}
    assert specs["efa"]["containers"][0]["resources"]["limits"] == limits


def test_a_launch_that_cannot_fit_says_what_is_missing_and_makes_nothing(stage):
    stage.start()
    stage.launch("--gpus", "H100:6", name="hog")
    assert "no node has A100 GPUs; the cluster has H100" in stage.refusal("--gpus", "A100")
    endless = ("--config", "kubernetes.provision_timeout=-1")
    assert "set kubernetes.autoscaler" in stage.refusal("--gpus", "A100", *endless)
    assert "the most that one offers is 8" in stage.refusal("--gpus", "H100:16")
    assert "could hold only 1" in stage.refusal("--gpus", "H100:8", "--num-nodes", 2)
    assert "too few H100 GPUs are free" in stage.refusal("--gpus", "H100:4")
    assert "no node has 5000 CPUs" in stage.refusal("--cpus", 5000)
    assert "is a spot node" in stage.refusal("--use-spot")
    assert "fast network" in stage.refusal("--network-tier", "best")
    stage.undo.callback(stage.kubectl, "uncordon", "gpu-node")
    stage.kubectl("cordon", "gpu-node")
    stage.launch("--gpus", "H100:6", "true", name="hog")
    # The index may not have heard yet, and then the scheduler says it.
    wait_until(lambda: "gpu-node (cordoned)" in stage.launch(name="refused", code=1).stderr)
    assert len(stage.lab.pods(stage.aloft)) == 1

    # Neither of these may be refused on what the daemon remembers.
    stage.kubectl("uncordon", "gpu-node")
    wait_until(lambda: not stage.kubectl("get", "node", "gpu-node", "-o", "jsonpath={.spec.taints}"))
    stage.aloft.run("down", "-y", "hog")
    stage.launch("--gpus", "H100:8")


def test_a_toleration_that_admission_adds_is_not_overlooked(stage):
    stage.undo.callback(stage.kubectl, "taint", "node", "gpu-node", "team-")
    stage.kubectl("taint", "node", "gpu-node", "team=x:NoSchedule")
    stage.create(runtime_class("team", scheduling={"tolerations": [{"key": "team", "value": "x"}]}))
    stage.start()
    assert "gpu-node (tainted team=x:NoSchedule)" in stage.refusal()
    stage.launch("--async", *pod_spec(runtimeClassName="team"))
    wait_until(lambda: stage.pods(1)[0]["spec"].get("nodeName") == "gpu-node")


def test_the_runtime_class_is_found_without_the_right_to_read_it(stage):
    stage.create(runtime_class("nvidia"))
    stage.lab.connect(stage.aloft)
    stage.aloft.environment["KUBECONFIG"] = str(stage.lab.lab / "kubeconfig-restricted")
    stage.aloft.start()
    stage.launch("--async", "--gpus", "H100")
    assert stage.pods(1)[0]["spec"].get("runtimeClassName") == "nvidia"


def test_gpus_that_a_departing_pod_holds_are_waited_for(stage):
    stage.add_nodes(node("l4", {"skypilot.co/accelerator": "l4"}, {GPU: "1"}))
    stage.start()
    container = {"name": "a", "image": "a", "resources": {"limits": {GPU: "1"}}}
    spec = {"nodeName": "l4", "containers": [container]}
    stage.create({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "holder"}, "spec": spec})
    stage.undo.callback(stage.kubectl, "delete", "pod", "holder", "--force", "--ignore-not-found")
    assert "too few L4 GPUs are free" in stage.refusal("--gpus", "L4")
    stage.kubectl("delete", "pod", "holder", "--wait=false")
    stage.launch("--async", "--gpus", "L4", *pod_spec(**NO_GRACE["spec"]))
    stage.await_reason("pods that are being deleted hold the L4 GPUs")
    stage.kubectl("delete", "pod", "holder", "--force")
    wait_until(lambda: stage.pods(1)[0]["spec"].get("nodeName") == "l4")


def test_a_priority_may_preempt_and_the_victim_says_so_though_its_daemon_was_away(stage):
    stage.create(priority_class("low", -5), priority_class("high", 5))
    stage.start()
    stage.launch("--gpus", "H100:8", *pod_spec(priorityClassName="low"), name="first")
    assert "too few" in stage.refusal("--gpus", "H100", *pod_spec(priorityClassName="low"))
    stage.launch("--gpus", "H100:8")
    stage.await_reason("Preempt", name="first")
    stage.aloft.run("down", "-y", "first")

    [victim] = stage.pods(1)
    stage.aloft.kill()
    container = {"name": "a", "image": "localhost/absent", "resources": {"limits": {GPU: "1"}}}
    spec = {"priorityClassName": "high", "terminationGracePeriodSeconds": 0, "containers": [container]}
    stage.create({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "urgent"}, "spec": spec})
    wait_until(lambda: name_of(victim) not in stage.kubectl("get", "pods"))
    wait_until(lambda: f"Preempted {name_of(victim)}" in stage.kubectl("get", "events", "-o", EVENT_LINES))
    stage.aloft.start()
    stage.await_reason("Preempted")
    assert stage.aloft.cluster("train")["state"] == "degraded"


def test_a_full_context_is_left_and_one_that_scales_up_is_waited_for_alone(stage):
    aloft = stage.aloft
    kubeconfig = json.loads(stage.kubectl("config", "view", "--flatten", "--minify", "-o", "json"))
    context = kubeconfig["contexts"][0]["context"]
    places = {"fixed": "kube-public", "growing": "default", "spare": "restricted"}
    kubeconfig["contexts"] = [
        {"name": name, "context": context | {"namespace": scope}} for name, scope in places.items()
    ]
    scaling = {name: {"autoscaler": "generic"} for name in ("growing", "spare")}
    stage.lab.connect(aloft, allowed_contexts=list(places), context_configs=scaling)
    aloft.environment["KUBECONFIG"] = str(aloft.write("kubeconfig", json.dumps(kubeconfig)))
    aloft.start()

    stage.launch("--async", "--gpus", "L4", "echo grown")
    [pod] = stage.pods(1)
    assert pod["metadata"]["namespace"] == "default"
    stage.announce(pod, "TriggeredScaleUp", "pod triggered scale-up: [{pool 0->1}]")
    stage.await_reason("the cluster is scaling up: TriggeredScaleUp: pod triggered scale-up")
    assert "scaling up" in aloft.json("status", "-r")[0]["reason"]
    stage.label_node("skypilot.co/accelerator", "l4")
    assert aloft.run("logs", "train").stdout == "grown\n"
    assert aloft.cluster("train")["infra"] == "kubernetes/growing"
    assert [name_of(one) for one in stage.pods(1)] == [name_of(pod)]


def test_pods_wait_in_a_queue_as_a_group_which_a_replacement_joins(stage):
    aloft = stage.aloft
    group, size = "kueue.x-k8s.io/pod-group-name", "kueue.x-k8s.io/pod-group-total-count"
    webhook = {
        "metadata": {"finalizers": ["kueue.x-k8s.io/managed"]},
        "spec": {"schedulingGates": [{"name": "kueue.x-k8s.io/admission"}]},
    }
    admit, release = {"spec": {"schedulingGates": None}}, {"metadata": {"finalizers": None}}
    stage.start(kueue={"local_queue_name": "research"}, pod_config=webhook)
    try:
        stage.launch("--async", "--gpus", "H100:4", "--num-nodes", 2, "true")
        stage.await_reason('the queue "research" has not admitted it')
        head, worker = stage.pods(2)
        assert head["metadata"]["labels"]["kueue.x-k8s.io/queue-name"] == "research"
        for pod in head, worker:
            stage.patch(pod, admit)
        aloft.await_job("train", 1, "succeeded")

        stage.kubectl("delete", "pod", name_of(worker), "--wait=false")
        stage.await_reason("the worker1 node was lost")
        stage.launch("--async", "--num-nodes", 2, "true")
        pods = stage.pods(3)
        assert {(pod["metadata"]["labels"][group], pod["metadata"]["annotations"][size]) for pod in pods} == {
            (head["metadata"]["labels"][group], "2")
        }
        stage.patch(worker, release)
        stage.patch(pods[-1], admit)
        aloft.await_job("train", 2, "succeeded")

        aloft.run("down", "-y", "--async", "train")
        wait_until(lambda: all("deletionTimestamp" in pod["metadata"] for pod in stage.pods(2)))
        assert aloft.cluster("train")["state"] == "terminating"
    finally:
        for pod in stage.lab.pods(aloft):
            stage.patch(pod, release)
    wait_until(lambda: not aloft.cluster("train"))


def test_a_queue_is_given_up_after_its_own_timeout(stage):
    gate = {"spec": {"schedulingGates": [{"name": "kueue.x-k8s.io/admission"}]}}
    stage.start(kueue={"local_queue_name": "research", "admission_timeout": 1}, pod_config=gate)
    assert "was not admitted within 1 s" in stage.launch("--gpus", "B200:8", code=1).stderr
    assert stage.lab.pods(stage.aloft) == []


def test_a_pod_that_runs_out_of_memory_stays_listed_with_the_cause(stage):
    stage.start(set_pod_resource_limits=True)
    # With cgroup v1 the kernel kills one process, not all. Files in /dev/shm count as the pod's memory.
    script = "echo 1000 >/proc/1/oom_score_adj; while :; do head -c 10M /dev/zero >>/dev/shm/hoard; done"
    stage.launch("-d", "--memory", "0.1", script)
    stage.await_reason("OOMKilled")
    assert stage.aloft.cluster("train")["state"] == "degraded"
