"""The fake SCP's VPCs, security groups and firewalls. Each is busy for a moment after an order."""

import secrets
import time
from collections.abc import Callable
from ipaddress import ip_address, ip_network

from harness.clouds.fake import Call, Reply, Request
from harness.clouds.hosted import Account, Json
from harness.clouds.rest import Asked, RefusalError, RestCloud, route
from harness.clouds.scp_schemas import FIREWALLS, GROUPS, OPERATIONS
from harness.ssh_lab import SshLab

MOMENT_SECONDS = 0.3
BUSY = {"message": "There is an ongoing request. Please try again later."}


def stem_of(kind: str) -> str:
    """What the names of its id and its state begin with."""
    return "rule" if kind.endswith("Rule") else kind


def covers(ranges: list[str], address: str) -> bool:
    return any(ip_address(address) in ip_network(one) for one in ranges)


def lets_through(rule: Json, source: str, destination: str, port: int) -> bool:
    ports = [[int(end) for end in one.split("-")] for one in rule["tcpServices"]]
    return (
        rule["ruleState"] == "ACTIVE"
        and rule.get("ruleAction", "ALLOW") == "ALLOW"
        and rule.get("isRuleEnabled", True)
        and covers(rule.get("sourceIpAddresses", [source]), source)
        and covers(rule.get("destinationIpAddresses", [destination]), destination)
        and (rule["isAllService"] or any(ends[0] <= port <= ends[-1] for ends in ports))
    )


class ScpNetworks(RestCloud):
    def __init__(self, lab: SshLab) -> None:
        super().__init__(lab)
        # While this is set, a firewall takes no order.
        self.firewalls_are_busy = False
        # The status for an object that does not exist. The vendor's own client expects either 403 or 404.
        self.status_of_the_missing = 404
        # Whether an empty page has null for its contents.
        self.nulls_empty_pages = False
        self._pending: list[tuple[float, Callable[[], object]]] = []

    def serve(self, request: Request, call: Call) -> Reply:
        while self._pending and self._pending[0][0] <= time.monotonic():
            self._pending.pop(0)[1]()
        return super().serve(request, call)

    def add(self, kind: str, state: str = "ACTIVE", **values: object) -> Json:
        stem, new_id = stem_of(kind), f"{kind.upper()}-{secrets.token_urlsafe(16)}"
        made = self.account.objects[kind][new_id] = {f"{stem}Id": new_id, f"{stem}State": state, **values}
        return made

    def having(self, kind: str, **values: str) -> list[Json]:
        with self.lock:
            return [one for one in self.account.objects[kind].values() if values.items() <= one.items()]

    def find(self, account: Account, kind: str, object_id: str) -> Json:
        if object_id not in account.objects[kind]:
            raise RefusalError(self.status_of_the_missing, {"message": f"{kind} {object_id} does not exist."})
        return account.objects[kind][object_id]

    def ready(self, account: Account, kind: str, object_id: str) -> Json:
        found = self.find(account, kind, object_id)
        assert found[f"{kind}State"] == "ACTIVE", f"it did not wait for {found}"
        return found

    def page(self, asked: Asked, items: list[Json], size: int = 10_000) -> Json:
        size = min(size, int(asked.query.get("size", 20)))
        first = int(asked.query.get("page", 0)) * size
        contents = None if self.nulls_empty_pages and not items else items[first : first + size]
        return {"contents": contents, "totalCount": len(items)}

    def search(self, asked: Asked, kind: str, path: str, **values: str) -> Json:
        """A filter matches any part of a field. An item has only the fields that the real listing has."""
        shown = OPERATIONS[f"GET {path}"].reply["properties"]["contents"]["items"]["properties"]
        wanted = {name: text for name, text in asked.query.items() if name not in ("page", "size")} | values
        found = [
            {name: one[name] for name in shown}
            for one in asked.account.objects[kind].values()
            if all(text in one[name] for name, text in wanted.items())
        ]
        return self.page(asked, found)

    def accepted(self, resource_id: str) -> Json:
        return {"projectId": self.account.id, "requestId": self.new_id(), "resourceId": resource_id}

    def make(self, asked: Asked, kind: str, goal: str = "ACTIVE", **values: object) -> Json:
        assert asked.account is self.account, "it made something in another account"
        made = self.add(kind, "CREATING", **asked.body, **values)
        self._in_a_moment(lambda: made.update({f"{stem_of(kind)}State": goal}))
        return self.accepted(made[f"{stem_of(kind)}Id"])

    def _in_a_moment(self, change: Callable[[], object]) -> None:
        self._pending.append((time.monotonic() + MOMENT_SECONDS, change))

    def _delete(self, kind: str, doomed: Json) -> None:
        doomed[f"{stem_of(kind)}State"] = "TERMINATING"
        self._in_a_moment(lambda: self.account.objects[kind].pop(doomed[f"{stem_of(kind)}Id"], None))

    def _check_free(self, kind: str, parent_id: str) -> None:
        is_changing = any(one["ruleState"] != "ACTIVE" for one in self.having(kind, parentId=parent_id))
        if is_changing or (kind == "firewallRule" and self.firewalls_are_busy):
            raise RefusalError(400, BUSY)

    def _make_rule(self, asked: Asked, kind: str, parent_id: str) -> Json:
        self._check_free(kind, parent_id)
        services = asked.body["services"]
        return self.make(
            asked,
            kind,
            parentId=parent_id,
            targetNetworks=asked.body.get("sourceIpAddresses") or asked.body["destinationIpAddresses"],
            isAllService=any(one["serviceType"] == "ALL" for one in services),
            tcpServices=[one["serviceValue"] for one in services if one["serviceType"] == "TCP"],
        )

    @route("GET /vpc/v2/vpcs")
    def list_vpcs(self, asked: Asked) -> Json:
        return self.search(asked, "vpc", "/vpc/v2/vpcs")

    @route("POST /vpc/v3/vpcs", status=202)
    def make_vpc(self, asked: Asked) -> Json:
        return self.make(asked, "vpc")

    @route("GET /subnet/v2/subnets")
    def list_subnets(self, asked: Asked) -> Json:
        return self.search(asked, "subnet", "/subnet/v2/subnets")

    @route("POST /subnet/v2/subnets", status=202)
    def make_subnet(self, asked: Asked) -> Json:
        self.ready(asked.account, "vpc", asked.body["vpcId"])
        return self.make(asked, "subnet")

    @route("GET /internet-gateway/v2/internet-gateways")
    def list_gateways(self, asked: Asked) -> Json:
        return self.search(asked, "internetGateway", "/internet-gateway/v2/internet-gateways")

    @route("POST /internet-gateway/v4/internet-gateways", status=202)
    def make_gateway(self, asked: Asked) -> Json:
        vpc_id = self.ready(asked.account, "vpc", asked.body["vpcId"])["vpcId"]
        reply = self.make(asked, "internetGateway", "ATTACHED")
        state = "ACTIVE" if asked.body["firewallEnabled"] else "INACTIVE"
        self.add("firewall", state, vpcId=vpc_id, objectId=reply["resourceId"])
        return reply

    @route(f"GET {GROUPS}")
    def list_groups(self, asked: Asked) -> Json:
        return self.search(asked, "securityGroup", GROUPS)

    @route("POST /security-group/v3/security-groups", status=202)
    def make_group(self, asked: Asked) -> Json:
        vpc = self.ready(asked.account, "vpc", asked.body["vpcId"])
        assert vpc["serviceZoneId"] == asked.body["serviceZoneId"]
        assert not self.having(
            "securityGroup", vpcId=vpc["vpcId"], securityGroupName=asked.body["securityGroupName"]
        ), "it made a group twice"
        return self.make(asked, "securityGroup")

    @route(f"DELETE {GROUPS}/{{id}}", status=202)
    def delete_group(self, asked: Asked, group_id: str) -> Json:
        group = self.find(asked.account, "securityGroup", group_id)
        if group["securityGroupState"] != "ACTIVE":
            raise RefusalError(400, BUSY)
        # A test's planted copies have no host, and are in no group.
        if any(
            one.host and group_id in one.order["securityGroupIds"] for one in self.account.servers.values()
        ):
            raise RefusalError(400, {"message": "The security group is in use."})
        self._delete("securityGroup", group)
        for rule in self.having("groupRule", parentId=group_id):
            del self.account.objects["groupRule"][rule["ruleId"]]
        return self.accepted(group_id)

    @route(f"GET {GROUPS}/{{id}}/rules")
    def list_group_rules(self, asked: Asked, group_id: str) -> Json:
        self.find(asked.account, "securityGroup", group_id)
        return self.search(asked, "groupRule", f"{GROUPS}/{{id}}/rules", parentId=group_id)

    @route(f"POST {GROUPS}/{{id}}/rules", status=202)
    def make_group_rule(self, asked: Asked, group_id: str) -> Json:
        self.ready(asked.account, "securityGroup", group_id)
        return self._make_rule(asked, "groupRule", group_id)

    @route(f"GET {FIREWALLS}")
    def list_firewalls(self, asked: Asked) -> Json:
        return self.search(asked, "firewall", FIREWALLS)

    @route(f"GET {FIREWALLS}/{{id}}/rules")
    def list_firewall_rules(self, asked: Asked, firewall_id: str) -> Json:
        self.find(asked.account, "firewall", firewall_id)
        return self.search(asked, "firewallRule", f"{FIREWALLS}/{{id}}/rules", parentId=firewall_id)

    @route(f"POST {FIREWALLS}/{{id}}/rules", status=202)
    def make_firewall_rule(self, asked: Asked, firewall_id: str) -> Json:
        self.ready(asked.account, "firewall", firewall_id)
        return self._make_rule(asked, "firewallRule", firewall_id)

    @route(f"DELETE {FIREWALLS}/{{id}}/rules", status=202)
    def delete_firewall_rules(self, asked: Asked, firewall_id: str) -> Json:
        self._check_free("firewallRule", firewall_id)
        for rule in [self.find(asked.account, "firewallRule", one) for one in asked.body["ruleIds"]]:
            assert rule["parentId"] == firewall_id and "isForeign" not in rule, f"it deleted {rule}"
            self._delete("firewallRule", rule)
        return self.accepted(firewall_id)
