"""Holds `aloftctl gpus` to the true counts of a filled lab."""

import json
import re
from typing import Any

from harness.aloft import Aloft
from harness.labs import Kubernetes

Counts = dict[str, dict[str, int]]


def counts_shown(aloft: Aloft) -> Counts:
    nodes = aloft.json("gpus", "--infra", "k8s")["nodes"]
    return {node["name"]: {"total": node["total"], "allocated": node["allocated"]} for node in nodes}


def listings_served(cluster: Kubernetes) -> int:
    """Of all nodes or all pods, by the API server's own count."""
    counter = r'^apiserver_request_total{.*resource="(?:nodes|pods)",scope="cluster".*verb="LIST".*} (\d+)$'
    return sum(map(int, re.findall(counter, cluster.kubectl("get", "--raw", "/metrics"), re.MULTILINE)))


def add_pods(cluster: Kubernetes, truth: Counts, most: int) -> Counts:
    """Gives a pod with one GPU, named after its node, to nodes that have room. Returns the new truth."""
    chosen = [name for name, node in truth.items() if node["allocated"] < node["total"]][:most]
    container = {"name": "c", "image": cluster.image, "resources": {"limits": {"nvidia.com/gpu": "1"}}}
    pods: list[dict[str, Any]] = [
        {
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {"name": name, "labels": {"aloft-test": "passing"}},
            "spec": {"nodeName": name, "terminationGracePeriodSeconds": 0, "containers": [container]},
        }
        for name in chosen
    ]
    cluster.kubectl("create", "-f", "-", text=json.dumps({"apiVersion": "v1", "kind": "List", "items": pods}))
    return {name: node | {"allocated": node["allocated"] + (name in chosen)} for name, node in truth.items()}


def finish_pod(cluster: Kubernetes, truth: Counts) -> Counts:
    """Lets one of the added pods succeed. Returns the new truth."""
    name = cluster.kubectl(
        "get", "pods", "-l", "aloft-test=passing", "-o", "jsonpath={.items[0].metadata.name}"
    )
    cluster.kubectl("patch", "pod", name, "--subresource=status", "-p", '{"status": {"phase": "Succeeded"}}')
    return truth | {name: truth[name] | {"allocated": truth[name]["allocated"] - 1}}


def remove_pods(cluster: Kubernetes) -> None:
    cluster.kubectl("delete", "pods", "-l", "aloft-test=passing", "--wait=false")
