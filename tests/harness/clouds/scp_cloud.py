"""Samsung Cloud Platform's first-generation API: its signatures and virtual servers."""

import base64
import hashlib
import hmac
import itertools
import secrets
import time
from typing import Any, ClassVar

from jsonschema import Draft202012Validator

from harness.aloft import Aloft
from harness.clouds.fake import Can, Fault, Machine, Request, Verb
from harness.clouds.hosted import Account, Boot, Json, Server, State
from harness.clouds.rest import Asked, RefusalError, body_of, query_of, route
from harness.clouds.scp_networks import BUSY, ScpNetworks, lets_through
from harness.clouds.scp_schemas import ERROR, OPERATIONS, SERVERS, Operation
from harness.ssh_lab import SshLab

WEST, EAST = "KOREA-WEST-1-SCP-B001", "KOREA-EAST-1-SCP-B001"
# Rules are only tried on it; nothing is sent there.
OUTSIDE = "203.0.113.7"
STATES = {
    State.BOOTING: "CREATING",
    State.RUNNING: "RUNNING",
    State.STOPPING: "STOPPING",
    State.STOPPED: "STOPPED",
    State.DELETING: "TERMINATING",
}


def access_key_of(account: Account) -> str:
    return f"access{account.key[:-17:-1]}"


class FakeScp(ScpNetworks):
    name = "scp"
    can = frozenset({Can.SEVERAL_NODES, Can.STOP, Can.FIREWALL, Can.PAGE})
    regions = (WEST, EAST)
    catalog = (
        "InstanceType,AcceleratorName,AcceleratorCount,vCPUs,MemoryGiB,Price,Region,GpuInfo,SpotPrice\n"
        f"g2v12h1,H100,1,12.0,234.0,5.00,{WEST},,\n"
        f"g2v12h1,H100,1,12.0,234.0,6.00,{EAST},,\n"
    )
    key_header = ("x-cmp-accesskey", "")
    # Only their form is known, and not their words.
    refusals: ClassVar[dict[Fault, tuple[int, Any]]] = {
        Fault.NO_CAPACITY: (400, {"message": "Not enough resources are left in the service zone."}),
        Fault.NO_QUOTA: (400, {"message": "The project's quota has been exceeded."}),
        Fault.BAD_CREDENTIALS: (401, {"message": "HMAC validation has failed for {key}."}),
        Fault.THROTTLED: (429, {"message": "Too many requests."}),
    }

    def __init__(self, lab: SshLab) -> None:
        super().__init__(lab)
        self.zones = {f"ZONE-{secrets.token_urlsafe(16)}": region for region in self.regions}
        # Where a server is accepted, and then ends in ERROR.
        self.failing_regions: set[str] = set()
        # What is said of a server in place of its state, by id.
        self.odd_states: dict[str, str] = {}
        self.encodes_scripts = False
        # Whether a server's details have its start script.
        self.repeats_scripts = True
        # Whether the key lacks the right to delete servers.
        self.forbids_deletion = False
        self._private_key = f"private{secrets.token_hex(16)}"
        self._host_numbers = itertools.count(2)
        for zone_id in self.zones:
            self._add_network(zone_id)

    def _add_network(self, zone_id: str) -> None:
        vpc_id = self.add("vpc", vpcName="theirs", serviceZoneId=zone_id)["vpcId"]
        for kind, block in ("PRIVATE", "127.9.0.0/24"), ("PUBLIC", "127.8.0.0/24"):
            self.add("subnet", vpcId=vpc_id, subnetName="theirs", subnetType=kind, subnetCidrBlock=block)
        gateway = self.add("internetGateway", "ATTACHED", vpcId=vpc_id)
        self.add("firewall", vpcId=vpc_id, objectId="DIRECT_CONNECT-1")
        firewall = self.add("firewall", vpcId=vpc_id, objectId=gateway["internetGatewayId"])
        self.add(
            "firewallRule",
            isForeign=True,
            parentId=firewall["firewallId"],
            ruleDescription=f"aloft {'f' * 16} {'1' * 14} INSTANCE-of-another-daemon",
            ruleDirection="IN",
            sourceIpAddresses=["0.0.0.0/0"],
            destinationIpAddresses=["127.8.0.1"],
            isAllService=True,
            tcpServices=[],
        )

    def connect(self, aloft: Aloft, **sections: Any) -> None:
        super().connect(aloft, **sections)
        rows = [f"skypilot:gpu-ubuntu-1804,{region},IMAGE-gpu\n" for region in self.regions]
        (aloft.home / "catalogs/scp/images.csv").write_text("".join(["Tag,Region,ImageId\n", *rows]))

    def credential_files(self, account: Account) -> dict[str, str]:
        values = {"access_key": access_key_of(account), "secret_key": account.key, "project_id": account.id}
        return {".scp/scp_credential": "".join(f"{key} = {value}\n" for key, value in values.items())}

    def secrets(self) -> list[str]:
        return [*super().secrets(), access_key_of(self.account), self._private_key]

    def account_of(self, request: Request) -> Account | None:
        names = "timestamp", "accesskey", "projectid", "clienttype"
        stamp, access_key, project, client = signed = [request.headers[f"x-cmp-{name}"] for name in names]
        assert client == "OpenApi" and abs(int(stamp) / 1000 - time.time()) < 300
        message = "".join([request.method, self.url, request.path, *signed])
        for account in self.account, self.other_account:
            signature = base64.b64encode(hmac.digest(account.key.encode(), message.encode(), "sha256"))
            expected = access_key_of(account), account.id, signature.decode()
            if (access_key, project, request.headers["x-cmp-signature"]) == expected:
                return account
        return None

    def _operation(self, request: Request) -> Operation:
        found, _, _ = self._route(request)
        return OPERATIONS[f"{found.method} {found.template}"]

    def check_request(self, request: Request) -> None:
        operation = self._operation(request)
        assert request.headers.get("x-cmp-language") == "en-US", "it reads refusals in English only"
        assert query_of(request).keys() <= set(operation.query.split()), request.path
        Draft202012Validator(operation.body).validate(body_of(request))

    def check_reply(self, request: Request, status: int, body: Any) -> None:
        Draft202012Validator(self._operation(request).reply if status < 400 else ERROR).validate(body)

    def region_of(self, request: Request) -> str:
        return self.zones[body_of(request)["serviceZoneId"]]

    def new_id(self) -> str:
        return f"INSTANCE-{secrets.token_urlsafe(16)}"

    def plant_copy(self, machine: Machine, replacing: dict[str, str]) -> Machine:
        """It has the name that aloft would have given it."""
        with self.lock:
            copy = super().plant_copy(machine, replacing)
            order = self.account.servers[copy.id].order
            (owner,) = [tag["tagValue"] for tag in order["tags"] if tag["tagKey"] == "aloft-owner"]
            digest = hashlib.sha256(copy.name.encode()).hexdigest()
            order["virtualServerName"] = f"aloft-{owner[:8]}-{digest}"[:28]
            return copy

    def own_firewall_rules(self) -> list[Json]:
        return [one for one in self.having("firewallRule") if "isForeign" not in one]

    def leftovers(self) -> list[str]:
        """Networks and one key pair are meant to stay."""
        left = self.having("securityGroup") + self.own_firewall_rules() + self.having("keyPair")[1:]
        return [str(one) for one in left]

    def group_passes(self, machine: Machine, direction: str, far_end: str, port: int) -> bool:
        (group_id,) = self.account.servers[machine.id].order["securityGroupIds"]
        return self._passes("groupRule", group_id, machine, direction, far_end, port)

    def firewall_passes(self, machine: Machine, direction: str, port: int) -> bool:
        (gateway,) = self.having("internetGateway", vpcId=self.account.servers[machine.id].order["vpcId"])
        (firewall,) = self.having("firewall", objectId=gateway["internetGatewayId"])
        return firewall["firewallState"] == "INACTIVE" or self._passes(
            "firewallRule", firewall["firewallId"], machine, direction, OUTSIDE, port
        )

    def _passes(
        self, kind: str, parent: str, machine: Machine, direction: str, far_end: str, port: int
    ) -> bool:
        near_end = self.account.servers[machine.id].order["ip"]
        source, destination = (far_end, near_end) if direction == "IN" else (near_end, far_end)
        rules = self.having(kind, parentId=parent, ruleDirection=direction)
        return any(lets_through(rule, source, destination, port) for rule in rules)

    def is_open(self, machine: Machine, port: int, direction: str = "IN") -> bool:
        in_group = self.group_passes(machine, direction, OUTSIDE, port)
        return in_group and self.firewall_passes(machine, direction, port)

    def _server(self, asked: Asked, server_id: str) -> Server:
        if server_id not in asked.account.servers:
            raise RefusalError(
                self.status_of_the_missing, {"message": f"Virtual server {server_id} does not exist."}
            )
        return asked.account.servers[server_id]

    def _summary(self, server: Server) -> Json:
        state = STATES[server.state]
        if server.state != State.DELETING:
            state = self.odd_states.get(server.id, state)
        return {
            "virtualServerId": server.id,
            "virtualServerName": server.order["virtualServerName"],
            "virtualServerState": state,
        } | ({} if state == "CREATING" else {"ip": server.order["ip"]})

    @route("GET /project/v3/projects/{id}/zones")
    def list_zones(self, asked: Asked, project_id: str) -> Json:
        assert project_id == asked.account.id
        zones = [{"serviceZoneId": key, "serviceZoneName": name} for key, name in self.zones.items()]
        return self.page(asked, zones)

    @route("GET /key-pair/v1/key-pairs")
    def list_key_pairs(self, asked: Asked) -> Json:
        return self.search(asked, "keyPair", "/key-pair/v1/key-pairs")

    @route("POST /key-pair/v1/key-pairs")
    def make_key_pair(self, asked: Asked) -> Json:
        return {"keyPairId": self.make(asked, "keyPair")["resourceId"], "privateKey": self._private_key}

    @route(f"GET {SERVERS}", Verb.LIST)
    def list_servers(self, asked: Asked) -> Json:
        return self.page(asked, [self._summary(one) for one in self.listed(asked.account)], self.page_size)

    @route("GET /virtual-server/v3/virtual-servers/{id}")
    def describe_server(self, asked: Asked, server_id: str) -> Json:
        server = self._server(asked, server_id)
        script = server.order["initialScript"]["initialScriptContent"]
        if self.encodes_scripts:
            script = base64.b64encode(script.encode()).decode()
        details = self._summary(server) | {"vpcId": server.order["vpcId"]}
        return details | ({"initialScriptContent": script} if self.repeats_scripts else {})

    @route(f"GET {SERVERS}/{{id}}/nics")
    def list_nics(self, asked: Asked, server_id: str) -> Json:
        server = self._server(asked, server_id)
        public = {"natIp": server.address} if server.address and server.order["nic"]["natEnabled"] else {}
        return self.page(asked, [{"ip": server.order["ip"], "subnetType": "PUBLIC"} | public])

    @route("POST /virtual-server/v4/virtual-servers", Verb.CREATE, 202)
    def make_server(self, asked: Asked) -> Json:
        account, body = asked.account, asked.body
        subnet = self.ready(account, "subnet", body["nic"]["subnetId"])
        vpc = self.ready(account, "vpc", subnet["vpcId"])
        assert subnet["subnetType"] == "PUBLIC" and vpc["serviceZoneId"] == body["serviceZoneId"]
        assert self.having("internetGateway", vpcId=vpc["vpcId"], internetGatewayState="ATTACHED")
        for group_id in body["securityGroupIds"]:
            assert self.ready(account, "securityGroup", group_id)["vpcId"] == vpc["vpcId"]
        self.ready(account, "keyPair", body["keyPairId"])
        assert body["imageId"].startswith("IMAGE-") and body["initialScript"]["encodingType"] == "plain"
        (node,) = [tag["tagValue"] for tag in body["tags"] if tag["tagKey"] == "aloft-node"]
        # The private address is on loopback, so whatever tries it stays on its own host.
        order = body | {"vpcId": vpc["vpcId"], "ip": f"127.8.0.{next(self._host_numbers)}"}
        server = Server(self.new_id(), node, self.zones[body["serviceZoneId"]], order)
        if server.region in self.failing_regions:
            self.odd_states[server.id] = "ERROR"
        self.rent(account, server, Boot("root", script=body["initialScript"]["initialScriptContent"]))
        return self.accepted(server.id)

    @route(f"POST {SERVERS}/{{id}}/stop", Verb.STOP, 202)
    def stop_server(self, asked: Asked, server_id: str) -> Json:
        self.halt(self._resting(asked, server_id, State.RUNNING))
        return self.accepted(server_id)

    @route(f"POST {SERVERS}/{{id}}/start", Verb.START, 202)
    def start_server(self, asked: Asked, server_id: str) -> Json:
        self.resume(self._resting(asked, server_id, State.STOPPED))
        return self.accepted(server_id)

    @route(f"DELETE {SERVERS}/{{id}}", Verb.TERMINATE, 202)
    def delete_server(self, asked: Asked, server_id: str) -> Json:
        server = self._server(asked, server_id)
        if self.forbids_deletion:
            raise RefusalError(403, {"message": "The key may not delete servers."})
        # A planted copy never finishes booting.
        self.destroy(self._resting(asked, server_id, State.RUNNING, State.STOPPED) if server.host else server)
        return self.accepted(server_id)

    def _resting(self, asked: Asked, server_id: str, *states: State) -> Server:
        server = self._server(asked, server_id)
        if server.state not in states:
            raise RefusalError(400, BUSY)
        return server
