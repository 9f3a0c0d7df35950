"""Nebius's compute and network services, in proto3 JSON."""

import json
import uuid
from collections.abc import Callable
from typing import Any, ClassVar, TypeVar

from harness.clouds.fake import Can, Fault, Machine, Request, Verb
from harness.clouds.hosted import Account, Boot, Json, Server, State
from harness.clouds.nebius_identity import EXCHANGE, NebiusIdentity, denied
from harness.clouds.nebius_protocol import check_message, load_sdk
from harness.clouds.rest import Asked, RefusalError, body_of, path_of, query_of, route
from harness.ssh_lab import SshLab, cloud_config

Item = TypeVar("Item")

# The message and the prefix of the ids of each collection.
KINDS = {
    "instances": ("Instance", "computeinstance"),
    "gpu-clusters": ("GpuCluster", "computegpucluster"),
    "subnets": ("Subnet", "vpcsubnet"),
    "security-groups": ("SecurityGroup", "vpcsecuritygroup"),
    "security-rules": ("SecurityRule", "vpcsecurityrule"),
    "projects": ("Project", "project"),
    "profiles": ("Profile", ""),
}
FABRICS = {
    ("gpu-h100-sxm", "eu-north1"): ["fabric-2", "fabric-3", "fabric-4", "fabric-6"],
    ("gpu-h200-sxm", "eu-north1"): ["fabric-7"],
    ("gpu-h200-sxm", "us-central1"): ["us-central1-a"],
}
STATES = {State.BOOTING: "STARTING"} | {one: one.name for one in State if one != State.BOOTING}


def exhausted(message: str, detail: str) -> Json:
    kind = "type.googleapis.com/nebius.common.v1.ServiceError"
    return {"code": 8, "message": message, "details": [{"@type": kind, "service": "compute", detail: {}}]}


NO_ROOM = exhausted("VM schedule timeout", "notEnoughResources")


def messages_of(request: Request) -> tuple[str, str]:
    """Those of the request and of its reply."""
    _, service, version, collection, *rest = path_of(request).split("/")
    kind, package, operation = KINDS[collection][0], f"{service}.{version}", "common.v1.Operation"
    resource = f"{package}.{'Container' if kind == 'Project' else kind}"
    match request.method, rest:
        case "GET", [] if kind == "Profile":
            return f"{package}.GetProfileRequest", f"{package}.GetProfileResponse"
        case "GET", []:
            return f"{package}.List{kind}sRequest", f"{package}.List{kind}sResponse"
        case "GET", ["operations", _]:
            return "", operation
        case "GET", ["get-by-name"]:
            return "common.v1.GetByNameRequest", resource
        case "GET", _:
            return "", resource
        case "POST", _:
            return f"{package}.{''.join(rest).title() or 'Create'}{kind}Request", operation
    return "", operation


class FakeNebius(NebiusIdentity):
    name = "nebius"
    own_name_at = ("metadata", "name")
    can = frozenset(Can)
    catalog = (
        "InstanceType,AcceleratorName,AcceleratorCount,vCPUs,MemoryGiB,Price,Region,GpuInfo,SpotPrice\n"
        "gpu-h100-sxm_1gpu-16vcpu-200gb,H100,1,16,200,2.95,eu-north1,,1.25\n"
        "gpu-h100-sxm_1gpu-16vcpu-200gb,H100,1,16,200,3.05,us-central1,,1.35\n"
    )
    refusals: ClassVar[dict[Fault, tuple[int, Any]]] = {
        Fault.NO_CAPACITY: (429, {"code": 8, "message": "Not enough resources"}),
        Fault.NO_QUOTA: (429, exhausted("compute.instance.gpu.h100 is used up", "quotaFailure")),
        Fault.BAD_CREDENTIALS: (401, {"code": 16, "message": "Invalid token {key}"}),
        Fault.THROTTLED: (429, exhausted("slow down", "tooManyRequests")),
    }

    def __init__(self, lab: SshLab) -> None:
        super().__init__(lab)
        load_sdk()
        # How many instances a region or a fabric can start. The operation of one more fails.
        self.room: dict[str, int] = {}
        # While this is set, such an operation has yet to fail.
        self.hesitates = False
        self.remembers_keys = True
        # Where the service account has no right to networks and GPU clusters.
        self.denied_regions: list[str] = []
        # The collections to which it has no right in any region.
        self.denied_kinds: list[str] = []
        # If set, the body of each listing of instances.
        self.listing: Json | None = None
        # Root runs it on each new machine.
        self.guest_script = ""
        # The user's own security groups.
        self.own_groups: list[Json] = []
        # The fabric of each instance that was created.
        self.fabrics_tried: list[str] = []
        self._operations: dict[str, Callable[[], Json]] = {}
        self._keys: dict[str, tuple[Json, str]] = {}
        self._unplaced: set[str] = set()

    def new_id(self) -> str:
        return f"computeinstance-{super().new_id()}"

    def region_of(self, request: Request) -> str:
        return self.projects(self.account)[body_of(request)["metadata"]["parentId"]]

    def check_request(self, request: Request) -> None:
        if path_of(request) != EXCHANGE and (name := messages_of(request)[0]):
            check_message(name, body_of(request) or query_of(request), is_request=True)

    def check_reply(self, request: Request, status: int, body: Any) -> None:
        if status != 200:
            check_message("common.v1.Operation", {"status": body}, is_request=False)
        elif body is not self.listing:
            check_message(messages_of(request)[1], body, is_request=False)

    def is_open(self, machine: Machine, port: int) -> bool:
        with self.lock:
            (group,) = self.account.servers[machine.id].order["spec"]["networkInterfaces"][0][
                "securityGroups"
            ]
            return any(
                rule["spec"].get("ingress", {}).get("sourceCidrs") == ["0.0.0.0/0"]
                and port in rule["spec"]["ingress"].get("destinationPorts", [port])
                for rule in self._children(self.account, "security-rules", group["id"])
            )

    def fabric_of(self, server: Server) -> str:
        cluster = self.account.objects["gpu-clusters"].get(
            server.order["spec"].get("gpuCluster", {}).get("id")
        )
        return str(cluster["spec"]["infinibandFabric"]) if cluster else ""

    @route("POST /compute/v1/instances", Verb.CREATE)
    def create_instance(self, asked: Asked) -> Json:
        key = str(uuid.UUID(asked.request.headers["x-idempotency-key"]))
        if self.remembers_keys and key in self._keys:
            assert self._keys[key][0] == asked.body, "one key was used for two requests"
            return self._operations[self._keys[key][1]]()
        metadata, spec = asked.body["metadata"], asked.body["spec"]
        region = self.project(asked.account, metadata["parentId"])["status"]["region"]
        if any(one.name == metadata["name"] for one in asked.account.servers.values()):
            raise RefusalError(409, {"code": 6, "message": "the name is taken"})
        server = Server(self.new_id(), metadata["name"], region, asked.body)
        self._check_instance(server)
        self.fabrics_tried.append(self.fabric_of(server))
        if self._has_room_for(server):
            self.rent(asked.account, server, self._boot_of(spec))
            assert self.own_groups or self.is_open(server.machine(), 22)
        else:
            server.state = State.STOPPED
            asked.account.servers[server.id] = server
        begun = self._begin_boot(server)
        self._keys[key] = asked.body, begun["id"]
        return begun

    @route("GET /compute/v1/instances", Verb.LIST)
    def list_instances(self, asked: Asked) -> Json:
        parent = self.project(asked.account, asked.query["parentId"])["metadata"]["id"]
        servers = [one for one in self.listed(asked.account) if one.order["metadata"]["parentId"] == parent]
        whole = self.page(asked, [self._view(one) for one in servers], self.page_size)
        return whole if self.listing is None else self.listing

    @route("GET /compute/v1/instances/get-by-name")
    def get_instance_by_name(self, asked: Asked) -> Json:
        ids = {one.name: one.id for one in asked.account.servers.values()}
        return self.get_instance(asked, ids.get(asked.query["name"], ""))

    @route("GET /compute/v1/instances/{id}")
    def get_instance(self, asked: Asked, server_id: str) -> Json:
        return self._view(found(asked.account.servers, server_id))

    @route("POST /compute/v1/instances/stop", Verb.STOP)
    def stop_instance(self, asked: Asked) -> Json:
        server = found(asked.account.servers, asked.body["id"])
        server.order["spec"]["stopped"] = True
        self.halt(server)
        return self._begin(server.id, lambda: None if server.state == State.STOPPING else {})

    @route("POST /compute/v1/instances/start", Verb.START)
    def start_instance(self, asked: Asked) -> Json:
        server = found(asked.account.servers, asked.body["id"])
        if server.state != State.STOPPED:
            raise RefusalError(400, {"code": 9, "message": "the instance is not stopped"})
        server.order["spec"].pop("stopped", None)
        if self._has_room_for(server):
            self.resume(server)
        return self._begin_boot(server)

    @route("DELETE /compute/v1/instances/{id}", Verb.TERMINATE)
    def delete_instance(self, asked: Asked, server_id: str) -> Json:
        self.destroy(found(asked.account.servers, server_id))
        return self._begin(server_id, lambda: {} if server_id in self.destroyed else None)

    @route("GET /{service}/v1/{kind}/operations/{id}")
    def get_operation(self, asked: Asked, service: str, kind: str, operation_id: str) -> Json:
        operation = self._operations[operation_id]()
        assert operation["resourceId"].startswith(KINDS[kind][1] + "-"), "it asked another service"
        return operation

    @route("GET /vpc/v1/subnets/{id}")
    def get_subnet(self, asked: Asked, subnet_id: str) -> Json:
        return found({f"vpcsubnet-{one}": subnet_of(one) for one in self.projects(asked.account)}, subnet_id)

    @route("GET /{service}/v1/{kind}")
    def list_objects(self, asked: Asked, service: str, kind: str) -> Json:
        parent = asked.query["parentId"]
        self._check_parent(asked.account, kind, parent)
        given = {"subnets": [subnet_of(parent)], "security-groups": self.own_groups}.get(kind, [])
        return self.page(asked, given + self._children(asked.account, kind, parent))

    @route("POST /{service}/v1/{kind}")
    def create_object(self, asked: Asked, service: str, kind: str) -> Json:
        metadata, spec = asked.body["metadata"], asked.body["spec"]
        self._check_parent(asked.account, kind, metadata["parentId"])
        siblings = self._children(asked.account, kind, metadata["parentId"])
        if any(one["metadata"]["name"] == metadata["name"] for one in siblings):
            raise RefusalError(409, {"code": 6, "message": "the name is taken"})
        assert kind != "security-groups" or spec == subnet_of(metadata["parentId"])["spec"]
        made = f"{KINDS[kind][1]}-{uuid.uuid4().hex}"
        asked.account.objects[kind][made] = {"metadata": metadata | {"id": made}, "spec": spec}
        return self._begin(made, dict)

    @route("DELETE /{service}/v1/{kind}/{id}")
    def delete_object(self, asked: Asked, service: str, kind: str, object_id: str) -> Json:
        found(asked.account.objects[kind], object_id)
        is_used = any(
            object_id in json.dumps(one.order) for one in asked.account.servers.values() if one.host
        )
        if is_used or self._children(asked.account, "security-rules", object_id):
            raise RefusalError(400, {"code": 9, "message": "it is in use"})
        del asked.account.objects[kind][object_id]
        return self._begin(object_id, dict)

    def _children(self, account: Account, kind: str, parent: str) -> list[Json]:
        return [one for one in account.objects[kind].values() if one["metadata"]["parentId"] == parent]

    def _check_parent(self, account: Account, kind: str, parent: str) -> None:
        if kind in self.denied_kinds:
            raise denied()
        if kind == "security-rules":
            found(account.objects["security-groups"], parent)
        elif self.project(account, parent)["status"]["region"] in self.denied_regions:
            raise denied()

    def _check_instance(self, server: Server) -> None:
        """What Nebius says only in prose."""
        spec, project = server.order["spec"], server.order["metadata"]["parentId"]
        (interface,) = spec["networkInterfaces"]
        assert interface["subnetId"] == f"vpcsubnet-{project}"
        groups = self.own_groups + self._children(self.account, "security-groups", project)
        assert interface["securityGroups"][0]["id"] in [one["metadata"]["id"] for one in groups]
        disk = spec["bootDisk"]["managedDisk"]["spec"]
        assert disk["sizeGibibytes"] >= 40 and (
            disk["type"] == "NETWORK_SSD" or disk["sizeGibibytes"] % 93 == 0
        )
        assert "preemptible" not in spec or spec["recoveryPolicy"] == "FAIL"
        if "gpuCluster" in spec:
            assert spec["resources"]["preset"].startswith("8gpu-")
            assert self.fabric_of(server) in FABRICS[spec["resources"]["platform"], server.region]

    def _has_room_for(self, server: Server) -> bool:
        place = self.fabric_of(server) or server.region
        others = [one for one in self.account.servers.values() if one.host and one is not server]
        return sum(place in (one.region, self.fabric_of(one)) for one in others) < self.room.get(place, 100)

    def _boot_of(self, spec: Json) -> Boot:
        """The lab has no virtiofs, so the boot commands get a `mount` that only checks the tag."""
        settings = cloud_config(spec["cloudInitUserData"])
        tags = " ".join(one["mountTag"] for one in spec.get("filesystems", []))
        mount = f'mount() {{ echo "{tags}" | grep -qw -- "$5" && echo "$*" >>/etc/mounted; }}'
        script = "\n".join([self.guest_script, mount, *settings.pop("runcmd", [])])
        return Boot(user_data=f"#cloud-config\n{json.dumps(settings)}", script=script)

    def _begin_boot(self, server: Server) -> Json:
        if server.state == State.BOOTING:
            self._unplaced.discard(server.id)
            return self._begin(server.id, lambda: None if server.state == State.BOOTING else {})
        self._unplaced.add(server.id)
        return self._begin(server.id, lambda: None if self.hesitates else NO_ROOM)

    def _begin(self, resource_id: str, status: Callable[[], Json | None]) -> Json:
        begun: Json = {"id": f"operation-{len(self._operations)}", "resourceId": resource_id}
        self._operations[begun["id"]] = lambda: begun | ({} if status() is None else {"status": status()})
        return begun

    def _view(self, server: Server) -> Json:
        spec = {key: value for key, value in server.order["spec"].items() if key != "cloudInitUserData"}
        # proto3 JSON writes a 64-bit number as a string.
        spec = json.loads(json.dumps(spec), parse_int=str)
        status: Json = {"state": STATES[server.state]}
        if self.hesitates and server.id in self._unplaced:
            status["reconciling"] = True
        if server.address:
            kinds = [
                kind for kind in ("ipAddress", "publicIpAddress") if kind in spec["networkInterfaces"][0]
            ]
            status["networkInterfaces"] = [{kind: {"address": f"{server.address}/32"} for kind in kinds}]
        return {"metadata": server.order["metadata"] | {"id": server.id}, "spec": spec, "status": status}


def subnet_of(project: str) -> Json:
    return {
        "metadata": {"id": f"vpcsubnet-{project}", "parentId": project},
        "spec": {"networkId": f"vpcnetwork-{project}"},
        "status": {"state": "READY"},
    }


def found(among: dict[str, Item], wanted: str) -> Item:
    if wanted not in among:
        raise RefusalError(404, {"code": 5, "message": f"{wanted} not found"})
    return among[wanted]
