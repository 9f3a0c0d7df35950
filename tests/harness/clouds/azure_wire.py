"""The Resource Manager's description, and the bodies of its replies."""

import functools
import json
import re
from typing import Any

from harness.clouds.fake import Fault
from harness.clouds.hosted import Json
from harness.clouds.rest import RefusalError
from harness.openapi import Description

MANAGER = "https://management.azure.com"
SIZE = "Standard_NC40ads_H100_v5"
VERSIONS = {
    "virtualMachines": "2022-08-01",
    "operations": "2022-08-01",
    "disks": "2022-07-02",
    "networkInterfaces": "2022-07-01",
    "publicIPAddresses": "2022-07-01",
    "networkSecurityGroups": "2022-07-01",
    "virtualNetworks": "2022-07-01",
    "resourceGroups": "2021-04-01",
}
# The description at hand has neither disks nor operations, and tokens are another service's.
UNDESCRIBED = re.compile(r"/Microsoft\.Compute/disks|/operations/|/oauth2/")


def error(code: str, message: str) -> Json:
    return {"error": {"code": code, "message": message}}


NO_CAPACITY = error("AllocationFailed", "We do not have sufficient capacity for the requested VM size.")
REFUSALS: dict[Fault, tuple[int, Any]] = {
    Fault.NO_QUOTA: (409, error("OperationNotAllowed", "It exceeds approved Total Regional Cores quota.")),
    Fault.BAD_CREDENTIALS: (403, error("AuthorizationFailed", "The client with {key} has no authorization.")),
    Fault.THROTTLED: (429, error("OperationNotAllowed", "Too many requests have been received.")),
    Fault.TIMED_OUT: (408, error("RequestTimeout", "It took too long.")),
}


def refusal(status: int, code: str, about: str) -> RefusalError:
    return RefusalError(status, error(code, about))


@functools.cache
def description() -> Description:
    network = "azure/network/resource-manager/Microsoft.Network/stable/2022-07-01"
    kinds = "virtualNetwork", "networkSecurityGroup", "networkInterface", "publicIpAddress"
    return Description(
        "azure/compute/resource-manager/Microsoft.Compute/ComputeRP/stable/2022-08-01/virtualMachine.json",
        *(f"{network}/{kind}.json" for kind in kinds),
        "azure/resources/resource-manager/Microsoft.Resources/stable/2021-04-01/resources.json",
    )


def as_described(path: str) -> str:
    """Paths have no case, and the description of groups spells them in its own way."""
    return path if "/providers/" in path else path.replace("/resourceGroups", "/resourcegroups")


def with_listed_size(body: Any) -> Any:
    """The description's list of sizes is old, and it says itself that there are more."""
    return json.loads(json.dumps(body).replace(SIZE, "Standard_NC6"))


def kind_in(path: str) -> str:
    return next(part for part in reversed(path.split("/")) if part in VERSIONS)


def resource_id(subscription: str, group: str, kind: str, name: str) -> str:
    namespace = "Compute" if kind in ("virtualMachines", "disks") else "Network"
    return (
        f"/subscriptions/{subscription}/resourceGroups/{group}/providers/Microsoft.{namespace}/{kind}/{name}"
    )


def resource(identifier: str, body: Json, state: str = "Succeeded") -> Json:
    properties = body.get("properties", {}) | {"provisioningState": state}
    return body | {"id": identifier, "name": identifier.rpartition("/")[2], "properties": properties}


def card_settings(order: Json) -> Json:
    (card,) = order["properties"]["networkProfile"]["networkInterfaceConfigurations"]
    return dict(card)


def admits(security_group: Json, port: int) -> bool:
    return any(
        int(ports.partition("-")[0]) <= port <= int(ports.rpartition("-")[2])
        for rule in (one["properties"] for one in security_group["properties"]["securityRules"])
        if (rule["direction"], rule["access"], rule["sourceAddressPrefix"]) == ("Inbound", "Allow", "*")
        for ports in rule["destinationPortRanges"]
    )
