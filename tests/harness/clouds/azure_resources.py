"""Azure but for its machines: tokens, pages, operations, resource groups and networks."""

import json
import secrets
from collections.abc import Callable
from dataclasses import dataclass
from urllib.parse import urlencode

from harness.clouds import azure_wire as wire
from harness.clouds.azure_wire import refusal
from harness.clouds.fake import Call, Fault, Limit, Reply, Request
from harness.clouds.hosted import Account, Json
from harness.clouds.rest import Asked, RestCloud, body_of, path_of, query_of, route
from harness.ssh_lab import SshLab

GROUP = "/subscriptions/{subscription}/resourceGroups/{group}"
NETWORK = GROUP + "/providers/Microsoft.Network"
TENANT = "72f988bf-0000-0000-0000-2d7cd011db47"
LIMITS = {"GET": Limit("reads", 250, 0.04), "DELETE": Limit("deletes", 200, 0.1)}
WRITES = Limit("writes", 200, 0.1)
IN_USE = {
    "networkInterfaces": "NicInUse",
    "publicIPAddresses": "PublicIPAddressCannotBeDeleted",
    "networkSecurityGroups": "InUseNetworkSecurityGroupCannotBeDeleted",
    "virtualNetworks": "InUseSubnetCannotBeDeleted",
    "disks": "OperationNotAllowed",
}


@dataclass
class Operation:
    # Yields the error, or None for success. It runs at the poll that ends the operation.
    end: Callable[[], Json | None]
    polls_left: int


class AzureResources(RestCloud):
    """`Account.objects` holds resources by kind and id. An account's id is its subscription."""

    refusals = wire.REFUSALS

    def __init__(self, lab: SshLab) -> None:
        super().__init__(lab)
        self.description = wire.description()
        self.tokens: dict[str, Account] = {}
        self.operations: dict[str, Operation] = {}
        # The ids of what the user has made, which must still be there in the end.
        self.users_own: set[str] = set()
        # Where the links in replies lead.
        self.link_base = wire.MANAGER + ":443"
        self._tokens_given: list[str] = []

    def credential_files(self, account: Account) -> dict[str, str]:
        principal = {"client_id": f"app-{account.id}", "tenant": TENANT, "client_secret": account.key}
        return {
            ".azure/service_principal_entries.json": json.dumps([principal]),
            ".azure/azureProfile.json": self.profile(account, principal["client_id"], "servicePrincipal"),
        }

    def profile(self, account: Account, user: str, kind: str) -> str:
        entry = {"id": account.id, "tenantId": TENANT, "isDefault": True, "environmentName": "AzureCloud"}
        return "\ufeff" + json.dumps({"subscriptions": [entry | {"user": {"name": user, "type": kind}}]})

    def new_token(self, account: Account) -> str:
        token = f"eyJ{secrets.token_hex(24)}"
        self.tokens[token] = account
        self._tokens_given.append(token)
        return token

    def secrets(self) -> list[str]:
        return super().secrets() + self._tokens_given

    def leftovers(self) -> list[str]:
        found = [one for one in super().leftovers() if one.partition(" ")[2] not in self.users_own]
        lost = [one for one in self.users_own if one not in self.account.objects[wire.kind_in(one)]]
        return found + [f"no {one}" for one in lost]

    def add_users_own(self, identifier: str, body: Json) -> None:
        with self.lock:
            self.account.objects[wire.kind_in(identifier)][identifier] = wire.resource(identifier, body)
            self.users_own.add(identifier)

    def region_of(self, request: Request) -> str:
        return str(body_of(request)["location"])

    def account_of(self, request: Request) -> Account | None:
        if "/oauth2/" in request.path:
            return self.account
        account = self.tokens.get(request.headers["authorization"].removeprefix("Bearer "))
        assert account is None or request.path.startswith(f"/subscriptions/{account.id}/")
        return account

    def check_request(self, request: Request) -> None:
        path, query = path_of(request), query_of(request)
        if "/oauth2/" not in path:
            assert query["api-version"] == wire.VERSIONS[wire.kind_in(path)]
        if not wire.UNDESCRIBED.search(path):
            query.pop("$skiptoken", None)
            body = wire.with_listed_size(body_of(request))
            self.description.check_request(request.method, wire.as_described(path), body, query)

    def check_reply(self, request: Request, status: int, body: object) -> None:
        if not wire.UNDESCRIBED.search(path := path_of(request)):
            self.description.check_reply(
                request.method, wire.as_described(path), status, wire.with_listed_size(body)
            )

    def classify(self, request: Request) -> Call:
        call = super().classify(request)
        if "/oauth2/" not in request.path:
            call.limits = (LIMITS.get(request.method, WRITES),)
        return call

    def serve(self, request: Request, call: Call) -> Reply:
        if self.account_of(request) is None:
            return self.reply(request, 401, wire.error("ExpiredAuthenticationToken", "It has expired."))
        return super().serve(request, call)

    def refuse(self, fault: Fault, request: Request) -> Reply:
        if "/oauth2/" in request.path and fault == Fault.BAD_CREDENTIALS:
            words = f"AADSTS7000215: Invalid client secret in {request.body.decode()}"
            return self.reply(request, 401, {"error": "invalid_client", "error_description": words})
        return super().refuse(fault, request)

    def page(self, asked: Asked, items: list[Json]) -> Json:
        first = int(asked.query.get("$skiptoken", 0))
        last = first + self.page_size
        link = f"{self.link_base}{path_of(asked.request)}?{urlencode(asked.query | {'$skiptoken': last})}"
        return {"value": items[first:last]} | ({"nextLink": link} if last < len(items) else {})

    def begin(self, asked: Asked, status: int, body: Json | None, operation: Operation) -> Reply:
        self.operations[name := secrets.token_hex(8)] = operation
        reply = self.reply(asked.request, status, body)
        reply.headers["Azure-AsyncOperation"] = (
            f"{self.link_base}/subscriptions/{asked.account.id}/operations/{name}?api-version=2022-08-01"
        )
        return reply

    def group_named(self, account: Account, name: str) -> Json:
        for group in account.objects["resourceGroups"].values():
            if group["name"].lower() == name.lower():
                return group
        raise refusal(404, "ResourceGroupNotFound", name)

    def id_in(self, account: Account, group: str, kind: str, name: str) -> str:
        return wire.resource_id(account.id, self.group_named(account, group)["name"], kind, name)

    def find(self, account: Account, identifier: str) -> Json | None:
        known = account.objects[wire.kind_in(identifier)]
        return next((one for key, one in known.items() if key.lower() == identifier.lower()), None)

    def is_in_use(self, account: Account, identifier: str) -> bool:
        users = [one["properties"] for one in account.objects["networkInterfaces"].values()]
        return identifier.lower() in json.dumps(users).lower()

    def empty_group(self, account: Account, group: Json) -> None:
        """Takes the group's deletion a step further."""
        for known in account.objects.values():
            for identifier in [one for one in known if f"{one}/".startswith(group["id"] + "/")]:
                del known[identifier]

    @route("POST /{tenant}/oauth2/v2.0/token")
    def give_token(self, asked: Asked, tenant: str) -> Json | Reply:
        form = asked.body
        assert (tenant, form["grant_type"]) == (TENANT, "client_credentials")
        assert form["scope"] == wire.MANAGER + "/.default"
        for account in self.account, self.other_account:
            if (form["client_id"], form["client_secret"]) == (f"app-{account.id}", account.key):
                return {"token_type": "Bearer", "expires_in": 3599, "access_token": self.new_token(account)}
        return self.refuse(Fault.BAD_CREDENTIALS, asked.request)

    @route("GET /subscriptions/{subscription}/operations/{name}")
    def poll(self, _asked: Asked, _subscription: str, name: str) -> Json:
        operation = self.operations[name]
        operation.polls_left -= 1
        if operation.polls_left > 0:
            return {"status": "InProgress"}
        failure = operation.end()
        return {"status": "Failed"} | failure if failure else {"status": "Succeeded"}

    @route("GET /subscriptions/{subscription}/resourceGroups")
    def list_groups(self, asked: Asked, _subscription: str) -> Json:
        return self.page(asked, list(asked.account.objects["resourceGroups"].values()))

    @route(f"GET {GROUP}")
    def read_group(self, asked: Asked, _subscription: str, name: str) -> Json:
        group = self.group_named(asked.account, name)
        if group["properties"]["provisioningState"] == "Deleting":
            self.empty_group(asked.account, group)
        return self.group_named(asked.account, name)

    @route(f"PUT {GROUP}", status=201)
    def put_group(self, asked: Asked, _subscription: str, name: str) -> Json:
        assert len(name) <= 90
        identifier = path_of(asked.request)
        groups = asked.account.objects["resourceGroups"]
        if groups.get(identifier, asked.body)["location"] != asked.body["location"]:
            raise refusal(409, "InvalidResourceGroupLocation", name)
        groups[identifier] = wire.resource(identifier, asked.body)
        return groups[identifier]

    @route(f"DELETE {GROUP}", status=202)
    def delete_group(self, asked: Asked, _subscription: str, name: str) -> None:
        self.group_named(asked.account, name)["properties"]["provisioningState"] = "Deleting"

    @route("GET /subscriptions/{subscription}/providers/{namespace}/{kind}")
    def list_all(self, asked: Asked, _subscription: str, _namespace: str, kind: str) -> Json:
        return self.page(asked, list(asked.account.objects[kind].values()))

    @route(f"GET {GROUP}/providers/{{namespace}}/{{kind}}")
    def list_in_group(self, asked: Asked, _subscription: str, group: str, _namespace: str, kind: str) -> Json:
        prefix = self.id_in(asked.account, group, kind, "")
        return self.page(asked, [one for one in asked.account.objects[kind].values() if prefix in one["id"]])

    @route(f"GET {NETWORK}/{{kind}}/{{name}}")
    def read_part(self, asked: Asked, _subscription: str, group: str, kind: str, name: str) -> Json:
        if found := self.find(asked.account, self.id_in(asked.account, group, kind, name)):
            return found
        raise refusal(404, "ResourceNotFound", name)

    @route(f"PUT {NETWORK}/{{kind}}/{{name}}")
    def put_part(self, asked: Asked, _subscription: str, group: str, kind: str, name: str) -> Reply:
        assert len(name) <= (64 if kind == "virtualNetworks" else 80)
        identifier = self.id_in(asked.account, group, kind, name)
        made = asked.account.objects[kind][identifier] = wire.resource(identifier, asked.body, "Updating")
        ready = Operation(lambda: made["properties"].update(provisioningState="Succeeded"), polls_left=1)
        return self.begin(asked, 201, made, ready)

    @route(f"PUT {NETWORK}/networkSecurityGroups/{{name}}/securityRules/{{rule}}")
    def put_rule(self, asked: Asked, subscription: str, group: str, name: str, rule: str) -> Reply:
        owner = self.read_part(asked, subscription, group, "networkSecurityGroups", name)["properties"]
        others = [one for one in owner["securityRules"] if one["name"] != rule]
        assert asked.body["properties"]["priority"] not in [one["properties"]["priority"] for one in others]
        apply = Operation(lambda: owner.update(securityRules=[*others, asked.body]), polls_left=2)
        return self.begin(asked, 200, asked.body, apply)

    @route(f"DELETE {GROUP}/providers/{{namespace}}/{{kind}}/{{name}}", status=202)
    def delete_part(self, asked: Asked, _sub: str, group: str, _namespace: str, kind: str, name: str) -> None:
        identifier = self.id_in(asked.account, group, kind, name)
        if self.is_in_use(asked.account, identifier):
            raise refusal(400, IN_USE[kind], name)
        asked.account.objects[kind].pop(identifier, None)
