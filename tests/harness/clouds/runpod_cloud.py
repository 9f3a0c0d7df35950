"""RunPod's REST API v2. A pod's own start command runs on its host, and starts the sshd that aloft uses."""

import json
import shlex
from typing import Any, ClassVar

from harness.clouds.fake import Can, Fault, Limit, Machine, Request, Verb
from harness.clouds.hosted import Account, Boot, Json, Server, State
from harness.clouds.rest import Asked, RefusalError, RestCloud, body_of, path_of, query_of, route
from harness.openapi import Description
from harness.ssh_lab import SshLab

COUNTRIES = {"US-CA-2": "US", "US-TX-3": "US", "CA-MTL-1": "CA", "EU-RO-1": "RO"}
STATUSES = {
    State.BOOTING: "STARTING",
    State.RUNNING: "RUNNING",
    State.STOPPING: "RUNNING",
    State.STOPPED: "EXITED",
    State.DELETING: "RUNNING",
}
PORT_SHIFT = 30000
# What the image's ENV would set.
IMAGE_VARIABLES = {"FROM_THE_IMAGE": "two words"}

# Of a lab host's files, /etc and /home outlive a stop. Of a pod's, only its mounts do.
WIPE_CONTAINER_DISK = "cd /; rm -rf /etc/aloft /home/root; mkdir /home/root; touch /home/root/from-the-image"


def problem(status: int, title: str, detail: str) -> tuple[int, Json]:
    return status, {"title": title, "status": status, "detail": detail}


def require(condition: object, detail: str) -> None:
    if not condition:
        raise RefusalError(*problem(400, "Bad Request", detail))


def find(objects: dict[str, Any], wanted: str) -> Any:
    if wanted not in objects:
        raise RefusalError(*problem(404, "Not Found", "resource not found"))
    return objects[wanted]


def command_of(order: Json) -> list[str]:
    if order["args"].startswith("{"):
        both = json.loads(order["args"])
        return [*both["entrypoint"], *both["cmd"]]
    assert order["image"].startswith("runpod/"), "this image's entry point may not run its arguments"
    return shlex.split(order["args"])


def volumes_of(order: Json) -> list[str]:
    return [mount["volumeId"] for mount in order.get("mounts", {}).get("network", [])]


class FakeRunPod(RestCloud):
    name = "runpod"
    can = frozenset({Can.STOP, Can.PAGE})
    regions = ("US", "RO")
    catalog = (
        "InstanceType,AcceleratorName,AcceleratorCount,vCPUs,MemoryGiB,Region,SpotPrice,Price,AvailabilityZone\n"
        "1x_H100_SECURE,H100,1,16,80,US,1,2.5,US-CA-2\n"
        "1x_H100_SECURE,H100,1,16,80,US,1,2.5,US-TX-3\n"
        "1x_H100_SECURE,H100,1,16,80,RO,1,2.9,EU-RO-1\n"
    )
    base = "/v2"
    lasting = frozenset({"registry"})
    refusals: ClassVar = {
        Fault.NO_CAPACITY: problem(
            400, "Bad Request", "There are no longer any instances available with these specifications."
        ),
        Fault.NO_QUOTA: problem(402, "Payment Required", "the balance is below the limit for a new pod"),
        Fault.BAD_CREDENTIALS: problem(401, "Unauthorized", "invalid token: {key}"),
        Fault.THROTTLED: problem(429, "Too Many Requests", "rate limit exceeded"),
    }

    def __init__(self, lab: SshLab) -> None:
        super().__init__(lab)
        self.description = Description("runpod/openapi.json")
        # How often each pod has been started again. Its ports move each time.
        self._restarts: dict[str, int] = {}

    @property
    def volumes(self) -> dict[str, Json]:
        return self.account.objects["volume"]

    def credential_files(self, account: Account) -> dict[str, str]:
        return {
            ".runpod/config.toml": f'[other]\napi_key = "unused"\n\n[default]\napi_key = "{account.key}"\n'
        }

    def region_of(self, request: Request) -> str:
        body = body_of(request)
        (country,) = {COUNTRIES[one] for one in body.get("dataCenterIds") or [body["dataCenter"]]}
        return country

    def limits_of(self, verb: Verb) -> tuple[Limit, ...]:
        return (Limit("minute", 60, 1),)

    def verb_of(self, request: Request, usual: Verb) -> Verb:
        return Verb[body_of(request)["action"].upper()] if usual == Verb.STOP else usual

    # The description predates the pages that RunPod's own client follows.
    def check_request(self, request: Request) -> None:
        query = {name: value for name, value in query_of(request).items() if name != "cursor"}
        self.description.check_request(request.method, path_of(request), body_of(request), query)

    def check_reply(self, request: Request, status: int, body: Any) -> None:
        described = body and {name: value for name, value in body.items() if name != "pagination"}
        super().check_reply(request, status, described)

    def outer_port(self, port: int) -> int:
        return port + PORT_SHIFT

    def is_open(self, machine: Machine, port: int) -> bool:
        return f"{port}/tcp" in self.account.servers[machine.id].order["ports"]

    @route("GET /catalog/datacenters")
    def list_data_centers(self, asked: Asked) -> Json:
        same = {"networkVolumeTypes": ["STANDARD"], "compliance": [], "globalNetwork": False}
        return {
            "dataCenters": [
                same | {"id": one, "name": one, "region": "EUROPE" if "EU" in one else "NORTH_AMERICA"}
                for one in COUNTRIES
            ]
        }

    @route("GET /pods", Verb.LIST)
    def list_pods(self, asked: Asked) -> Json:
        wants_all = asked.query.get("includeClusterPods") == "true"
        pods = [one for one in self.listed(asked.account) if wants_all or "cluster" not in one.order]
        first = int(asked.query.get("cursor", "at 0").removeprefix("at "))
        end = first + self.page_size
        more = {"hasNextPage": end < len(pods), "nextCursor": f"at {end}" if end < len(pods) else None}
        return {"pods": [self._pod(one) for one in pods[first:end]], "pagination": more}

    @route("POST /pods", Verb.CREATE, 201)
    def create_pod(self, asked: Asked) -> Json:
        order, objects = asked.body, asked.account.objects
        mounts = order.get("mounts", {})
        assert ("gpu" in order) != ("cpu" in order) and len(mounts) <= 1
        assert order["gpu"]["id"] == "NVIDIA H100 PCIe" if "gpu" in order else "persistent" not in mounts
        assert "22/tcp" in order["ports"] and len(set(order["ports"])) == len(order["ports"])
        if "registry" in order:
            find(objects["registry"], order["registry"])
        for volume in volumes_of(order):
            assert order["dataCenterIds"] == [find(objects["volume"], volume)["dataCenter"]]
        pod = Server(self.new_id(), order["name"].rpartition("-")[0], self.region_of(asked.request), order)
        return self._pod(self.rent(asked.account, pod, Boot("root", script=self._start_script(pod))))

    @route("POST /pods/{id}/action", Verb.STOP)
    def act(self, asked: Asked, pod_id: str) -> Json:
        pod, action = find(asked.account.servers, pod_id), asked.body["action"]
        if action not in self._pod(pod)["actions"]:
            raise RefusalError(*problem(409, "Conflict", "action not valid for current pod status"))
        if action == "stop":
            self.halt(pod)
        else:
            self.resume(pod)
        return self._pod(pod)

    @route("DELETE /pods/{id}", Verb.TERMINATE, 204)
    def delete_pod(self, asked: Asked, pod_id: str) -> None:
        self.destroy(find(asked.account.servers, pod_id))

    @route("GET /registries")
    def list_registries(self, asked: Asked) -> Json:
        logins = asked.account.objects["registry"]
        return {"registries": [{"id": key, "name": one["name"]} for key, one in logins.items()]}

    @route("POST /registries", status=201)
    def create_registry(self, asked: Asked) -> Json:
        made = {"id": self.new_id(), "name": asked.body["name"]}
        asked.account.objects["registry"][made["id"]] = asked.body
        return made

    @route("DELETE /registries/{id}", status=204)
    def delete_registry(self, asked: Asked, login_id: str) -> None:
        find(asked.account.objects["registry"], login_id)
        pods = asked.account.servers.values()
        require(all(one.order.get("registry") != login_id for one in pods), "it is in use by a pod")
        del asked.account.objects["registry"][login_id]

    @route("GET /network-volumes")
    def list_volumes(self, asked: Asked) -> Json:
        volumes = asked.account.objects["volume"].values()
        return {"networkVolumes": [one for one in volumes if one["id"] not in self.hidden]}

    @route("POST /network-volumes", Verb.CREATE, 201)
    def create_volume(self, asked: Asked) -> Json:
        made: Json = {"id": self.new_id(), "type": "STANDARD"} | asked.body
        asked.account.objects["volume"][made["id"]] = made
        if self.lags:
            self.hidden.add(made["id"])
        return made

    @route("DELETE /network-volumes/{id}", status=204)
    def delete_volume(self, asked: Asked, volume_id: str) -> None:
        find(asked.account.objects["volume"], volume_id)
        assert all(volume_id not in volumes_of(one.order) for one in asked.account.servers.values())
        del asked.account.objects["volume"][volume_id]

    def resume(self, server: Server) -> None:
        host = server.host
        assert host is not None
        self._restarts[server.id] = self._restarts.get(server.id, 0) + 1

        def start() -> None:
            host.start()
            host.run(self._start_script(server), user="root")

        self._move(server, State.BOOTING, start, State.RUNNING)

    def _public_port(self, pod: Server, port: int) -> int:
        return self.outer_port(port) + self._restarts.get(pod.id, 0)

    def _start_script(self, pod: Server) -> str:
        """What RunPod does on the host. A wrapper of sshd stands in for the forwarding of port 22."""
        mounts = pod.order.get("mounts", {})
        paths = [
            shlex.quote(one["path"]) for one in [*mounts.get("network", []), mounts.get("persistent")] if one
        ]
        variables = [f"{name}={value}" for name, value in (IMAGE_VARIABLES | pod.order["env"]).items()]
        wrapper = f'#!/bin/sh\nexec /usr/sbin/sshd "$@" -p {self._public_port(pod, 22)} -o PidFile=none'
        command = shlex.join(["env", *variables, *command_of(pod.order)])
        return "\n".join(
            [
                "set -e",
                WIPE_CONTAINER_DISK,
                *(f"mkdir -p /home/mounted {path}; mount --bind /home/mounted {path}" for path in paths),
                f"echo {shlex.quote(wrapper)} >/usr/local/bin/sshd; chmod +x /usr/local/bin/sshd",
                f"setsid --fork {command} </dev/null >/etc/container.log 2>&1",
            ]
        )

    def _pod(self, pod: Server) -> Json:
        order, status = pod.order, STATUSES[pod.state]
        ports = [int(one.removesuffix("/tcp")) for one in order["ports"]]
        mapped = [
            {"private": port, "public": self._public_port(pod, port), "type": "tcp", "ip": pod.address}
            for port in ports
        ]
        direct = {
            "host": pod.address,
            "port": self._public_port(pod, 22),
            "username": "root",
            "command": "ssh",
        }
        return {
            "mounts": {},
            "registry": None,
            **{key: value for key, value in order.items() if key not in ("dataCenterIds", "startSsh")},
            **({"cpu": order["cpu"] | {"memory": 4}} if "cpu" in order else {}),
            "id": pod.id,
            "status": status,
            "actions": ["start" if status == "EXITED" else "stop", "terminate"],
            "dataCenterId": order["dataCenterIds"][0],
            "cudaVersion": None,
            "ssh": {"proxy": None, "direct": direct if pod.address else None},
            "runtime": {"ports": mapped} if pod.address else None,
            "template": None,
            "cost": 2.5,
            "locked": False,
            "globalNetworking": {"enabled": False},
            "createdAt": "2026-01-01T00:00:00Z",
            "startedAt": None,
        }
