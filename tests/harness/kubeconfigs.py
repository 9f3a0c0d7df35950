"""Kubeconfigs for a lab, with other addresses and credentials than its own."""

import json
from pathlib import Path
from typing import Any

from harness.labs import Kubernetes

Entry = dict[str, Any]


def context_in(
    lab: Kubernetes, user: Entry | None = None, namespace: str = "default", **cluster: str
) -> Entry:
    """By default the lab's admin. `cluster` replaces keys such as `server` and `proxy_url`."""
    own = json.loads(lab.kubectl("config", "view", "--raw", "-o", "json"))
    return {
        "cluster": own["clusters"][0]["cluster"]
        | {key.replace("_", "-"): value for key, value in cluster.items()},
        "user": user or own["users"][0]["user"],
        "namespace": namespace,
    }


def write_kubeconfig(path: Path, contexts: dict[str, Entry]) -> str:
    """Replaces the file at once, since a daemon may be reading it. The first context is current."""
    whole = {
        "current-context": next(iter(contexts)),
        "clusters": [{"name": name, "cluster": one["cluster"]} for name, one in contexts.items()],
        "users": [{"name": name, "user": one["user"]} for name, one in contexts.items()],
        "contexts": [
            {"name": name, "context": {"cluster": name, "user": name, "namespace": one["namespace"]}}
            for name, one in contexts.items()
        ],
    }
    path.parent.mkdir(exist_ok=True)
    path.with_suffix(".new").write_text(json.dumps(whole))
    path.with_suffix(".new").replace(path)
    return str(path)


def tenant_token(lab: Kubernetes) -> str:
    """With the role `edit` in the namespace `restricted`, and nothing else."""
    return lab.kubectl("create", "token", "tenant", "-n", "restricted").strip()
