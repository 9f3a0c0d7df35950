"""What is particular to Kubernetes, against a real cluster."""

import json
import shutil

from harness.waiting import wait_until


def launch(aloft, *arguments, **options):
    return aloft.run("launch", "-y", "-c", "train", "--infra", "k8s", *arguments, **options)


def with_pod_spec(aloft, spec, **fields):
    return aloft.task(config={"kubernetes": {"pod_config": {"spec": spec}}}, **fields)


def test_a_pod_asks_for_what_the_task_does_and_has_no_credentials(on_kubernetes, kubernetes):
    aloft = on_kubernetes
    done = launch(
        aloft,
        "--gpus",
        "h100:2",
        "--cpus",
        3,
        "--memory",
        5,
        "--secret",
        "KEY=marker",
        "ls /var/run/secrets 2>/dev/null; true",
    )
    assert done.stdout == ""
    [pod] = kubernetes.pods(aloft)
    assert pod["metadata"]["labels"]["app.kubernetes.io/managed-by"] == "aloft"
    assert pod["metadata"]["annotations"]["aloft/cluster"] == "train"
    assert pod["spec"]["containers"][0]["resources"]["requests"] == {
        "cpu": "3",
        "memory": "5G",
        "nvidia.com/gpu": "2",
    }
    assert "marker" not in json.dumps(pod)


def test_with_a_kubeconfig_it_is_the_default_and_checks_out(on_kubernetes):
    aloft = on_kubernetes
    assert [check["ok"] for check in aloft.json("check", "k8s")] == [True]
    [candidate] = aloft.json("launch", "--dryrun", "--gpus", "H100:2", "true")["candidates"]
    assert candidate["infra"].startswith("kubernetes/") and candidate["accelerators"] == "H100:2"
    assert aloft.json("requests") == []


def test_a_pod_that_cannot_be_scheduled_fails_with_the_schedulers_words(on_kubernetes, kube_lab):
    aloft = on_kubernetes
    aloft.run("launch", "-y", "-c", "hog", "--gpus", "H100:8")
    done = launch(aloft, "--gpus", "H100", "--config", "kubernetes.provision_timeout=2", "true", code=1)
    error = done.stderr.split("error:")[1]
    assert "Insufficient nvidia.com/gpu" in error and "no room for the head node within 2 s" in error
    assert len(kube_lab.pods(aloft)) == 1
    assert any("Insufficient" in (request["reason"] or "") for request in aloft.json("requests"))


def test_a_waiting_pod_says_why_and_starts_when_there_is_room(on_kubernetes, kube_lab):
    aloft = on_kubernetes
    aloft.run("launch", "-y", "-c", "hog", "--gpus", "H100:8")
    launch(
        aloft, "--async", "--gpus", "H100:1", "--config", "kubernetes.provision_timeout=-1", "echo at last"
    )
    wait_until(lambda: "Insufficient nvidia.com/gpu" in aloft.cluster("train")["reason"])
    assert aloft.cluster("train")["state"] == "provisioning"
    aloft.run("down", "-y", "hog")
    assert aloft.run("logs", "train").stdout == "at last\n"


def test_a_missing_model_names_those_there_are_and_the_next_alternative_is_tried(on_kubernetes, kube_lab):
    aloft = on_kubernetes
    assert "H100" in launch(aloft, "--gpus", "A100", "true", code=1).stderr
    task = aloft.task(
        resources={"accelerators": ["A100:4", "H100:1"]}, run="echo $SKYPILOT_NUM_GPUS_PER_NODE"
    )
    assert launch(aloft, task).stdout == "1\n"


def test_an_image_that_cannot_be_pulled_fails_with_the_kubelets_words(on_kubernetes, kubernetes):
    error = launch(on_kubernetes, "--image-id", "docker:localhost/absent:1", "true", code=1).stderr.split(
        "error:"
    )[1]
    assert "localhost/absent:1" in error and "pull" in error.lower()
    assert kubernetes.pods(on_kubernetes) == []


def test_a_mount_that_fails_shows_the_clusters_event(on_kubernetes):
    aloft = on_kubernetes
    spec = {
        "volumes": [{"name": "s", "secret": {"secretName": "absent"}}],
        "containers": [{"volumeMounts": [{"name": "s", "mountPath": "/s"}]}],
    }
    launch(aloft, "--async", with_pod_spec(aloft, spec, run="true"))
    wait_until(lambda: 'secret "absent" not found' in aloft.cluster("train")["reason"])


def test_a_container_that_cannot_start_fails_with_its_cause(on_kubernetes):
    aloft = on_kubernetes
    spec = {
        "containers": [
            {"env": [{"name": "A", "valueFrom": {"secretKeyRef": {"name": "absent", "key": "k"}}}]}
        ]
    }
    assert 'secret "absent" not found' in launch(aloft, with_pod_spec(aloft, spec, run="true"), code=1).stderr


def test_absolute_targets_work_in_a_pod_that_is_not_root(on_kubernetes):
    aloft = on_kubernetes
    aloft.write("data/a", "A")
    aloft.write("app.conf", "C")
    task = with_pod_spec(
        aloft,
        {"securityContext": {"runAsUser": 4321, "runAsGroup": 4321}},
        workdir="data",
        file_mounts={"/srv/my data": "data", "/etc/app.conf": "app.conf"},
        run="id -u; cat a '/srv/my data/a' /etc/app.conf; test -e /etc/passwd",
    )
    assert launch(aloft, task).stdout == "4321\nAAC"
    aloft.write("app.conf", "D")
    assert launch(aloft, task).stdout == "4321\nAAD"


def test_a_deleted_pod_leaves_its_cluster_listed_and_a_launch_replaces_only_it(on_kubernetes, kubernetes):
    aloft = on_kubernetes
    launch(
        aloft, "-d", "--num-nodes", 2, "trap 'echo checkpoint; exit 1' TERM; echo started; sleep 1000 & wait"
    )
    aloft.await_output("train", 1, "started", times=2)
    head, worker = (pod["metadata"]["name"] for pod in kubernetes.pods(aloft))
    kubernetes.kubectl("delete", "pod", worker)
    assert "(worker1, rank=1) checkpoint" in aloft.run("logs", "train", 1, code=100).stdout
    status = aloft.cluster("train")
    assert status["state"] == "degraded" and "worker1" in status["reason"]
    assert "degraded" in aloft.run("exec", "train", "--num-nodes", 2, "true", code=1).stderr

    launch(aloft, "--num-nodes", 2, "true")
    names = [pod["metadata"]["name"] for pod in kubernetes.pods(aloft)]
    assert len(names) == 2 and head in names and worker not in names
    assert aloft.cluster("train")["state"] == "up"


def test_a_new_pod_with_an_old_name_does_not_run_the_job_again(on_kubernetes, kubernetes):
    aloft = on_kubernetes
    launch(aloft, "-d", "sleep 1000")
    wait_until(lambda: aloft.run("exec", "train", "pgrep -fx 'sleep 1000'", code=None).returncode == 0)
    [pod] = kubernetes.pods(aloft)
    aloft.kill()
    name = pod["metadata"]["name"]
    kubernetes.kubectl("delete", "pod", name)
    pod["metadata"] = {key: pod["metadata"][key] for key in ("name", "labels", "annotations")}
    kubernetes.kubectl("create", "-f", "-", text=json.dumps(pod))
    kubernetes.kubectl("wait", "--for=condition=Ready", f"pod/{name}")
    aloft.start()
    assert "replaced" in aloft.run("logs", "train", 1, code=100).stderr
    assert kubernetes.kubectl("exec", name, "--", "ls", "-A", "/.aloft") == ""


def test_an_evicted_pod_stays_listed_with_its_cause(on_kubernetes, kubernetes):
    aloft = on_kubernetes
    launch(aloft)
    metadata = kubernetes.pods(aloft)[0]["metadata"]
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": metadata["name"]}}
    kubernetes.kubectl(
        "create",
        "--raw",
        f"/api/v1/namespaces/{metadata['namespace']}/pods/{metadata['name']}/eviction",
        "-f",
        "-",
        text=json.dumps(eviction),
    )
    wait_until(lambda: not kubernetes.pods(aloft))
    aloft.kill()
    aloft.start()
    [status] = aloft.json("status", "-r")
    assert status["state"] == "degraded" and "Evict" in status["reason"]


def test_a_pod_reaps_orphans(on_kubernetes):
    launch(on_kubernetes, on_kubernetes.task(setup="for i in 1 2 3; do (sleep 0.1 &); done"))
    wait_until(
        lambda: "Z" not in on_kubernetes.run("exec", "train", "ps -eo stat=").stdout,
        "zombies to be reaped",
        timeout=20,
    )


def test_the_edit_role_in_one_namespace_is_enough(idle, kube_lab):
    kube_lab.connect(idle)
    idle.environment["KUBECONFIG"] = str(kube_lab.lab / "kubeconfig-restricted")
    idle.start()
    idle.run("check", "k8s")
    assert launch(idle, "--gpus", "H100", "echo $CUDA_VISIBLE_DEVICES").stdout == "0\n"
    assert len(kube_lab.pods(idle, "-n", "restricted")) == 1


def test_a_cluster_stays_in_its_namespace_when_the_default_changes(on_kubernetes, kube_lab):
    aloft = on_kubernetes
    launch(aloft)
    aloft.stop()
    kube_lab.connect(aloft, namespace="restricted")
    aloft.start()
    assert aloft.json("status", "-r")[0]["state"] == "up"
    aloft.run("down", "-y", "train")
    assert kube_lab.pods(aloft, "-A") == []


def test_a_dead_api_server_erases_nothing_and_a_forced_forget_lists_what_is_left(idle, kube_lab):
    kube_lab.connect(idle)
    kubeconfig = shutil.copy(kube_lab.kubeconfig, idle.directory / "kubeconfig")
    idle.environment["KUBECONFIG"] = str(kubeconfig)
    idle.start()
    launch(idle)
    [pod] = kube_lab.pods(idle)
    idle.stop()
    server = kube_lab.kubectl("config", "view", "-o", "jsonpath={.clusters[0].cluster.server}")
    kubeconfig.write_text(kubeconfig.read_text().replace(server, "https://127.0.0.1:1"))
    idle.start()

    [status] = idle.json("status", "-r")
    assert status["state"] == "up" and "does not answer" in status["reason"]
    idle.run("check", "k8s", code=1)
    idle.run("down", "-y", "--async", "train")
    wait_until(lambda: "cannot delete" in idle.cluster("train")["reason"])
    assert pod["metadata"]["name"] in idle.run("down", "-y", "--purge", "train").stderr
    assert idle.json("status") == []

    shutil.copy(kube_lab.kubeconfig, kubeconfig)
    wait_until(lambda: not kube_lab.pods(idle), "the sweep")
