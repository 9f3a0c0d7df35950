"""What SCP's first-generation API takes and gives. The vendor publishes no description, so this is ours.

The fields are those of the Go SDK's models, the limits those of the vendor's Terraform provider, and the
paths and the largest disk SkyPilot's. Every object is closed, and has only what aloft has a reason to send or
to read.
"""

from dataclasses import dataclass
from typing import Any

Schema = dict[str, Any]

TEXT: Schema = {"type": "string", "minLength": 1}
FLAG: Schema = {"type": "boolean"}
NOTHING: Schema = {"type": "null"}


def fields(optional: str = "", **properties: Schema) -> Schema:
    required = [name for name in properties if name not in optional.split()]
    return {"type": "object", "properties": properties, "required": required, "additionalProperties": False}


def texts(names: str) -> dict[str, Any]:
    return dict.fromkeys(names.split(), TEXT)


def like(pattern: str) -> Schema:
    return {"type": "string", "pattern": f"^({pattern})$"}


def some(item: Schema, least: int = 1) -> Schema:
    return {"type": "array", "items": item, "minItems": least}


def page_of(item: Schema) -> Schema:
    return fields(contents=some(item, 0) | {"type": ["array", "null"]}, totalCount={"type": "integer"})


ERROR = fields(message=TEXT)
ACCEPTED = fields(**texts("projectId requestId resourceId"))
ADDRESSES = some(like(r"(\d+\.){3}\d+(/\d+)?"))
SERVICES = some(
    {
        "oneOf": [
            fields(serviceType=like("TCP|UDP"), serviceValue=like(r"\d+(-\d+)?")),
            fields(serviceType=like("ALL|TCP_ALL|UDP_ALL|ICMP_ALL")),
        ]
    }
)
LISTED_RULE: dict[str, Any] = texts("ruleId ruleState ruleDirection ruleDescription") | {
    "isAllService": FLAG,
    "tcpServices": some(TEXT, 0),
}

NEW_SERVER = fields(
    "deletionProtectionEnabled initialScript tags",
    virtualServerName=like("[a-z][a-z0-9-]{1,26}[a-z0-9]"),
    **texts("serviceZoneId serverType imageId keyPairId"),
    securityGroupIds=some(TEXT),
    contractDiscount=like("None"),
    deletionProtectionEnabled=FLAG,
    nic=fields("natEnabled", subnetId=TEXT, natEnabled=FLAG),
    blockStorage=fields(
        "diskType encryptEnabled",
        blockStorageName=like("[a-zA-Z][a-zA-Z0-9 -]{2,27}"),
        diskSize={"type": "integer", "minimum": 100, "maximum": 300, "multipleOf": 10},
        diskType=like("SSD|HDD"),
        encryptEnabled=FLAG,
    ),
    initialScript=fields(
        encodingType=like("plain|base64"),
        initialScriptShell=like("bash|pwsh"),
        initialScriptType=like("text"),
        initialScriptContent=TEXT,
    ),
    tags=some(fields(tagKey=TEXT, tagValue={"type": "string"})),
)
LISTED_SERVER: dict[str, Any] = texts("virtualServerId virtualServerName virtualServerState ip")


def new_group_rule(direction: str, far_end: str) -> Schema:
    return fields(
        "ruleDescription",
        ruleDirection=like(direction),
        services=SERVICES,
        ruleDescription=like(".{0,50}"),
        **{far_end: ADDRESSES},
    )


@dataclass(frozen=True)
class Operation:
    reply: Schema
    body: Schema
    query: str = ""


def listing(item: Schema, filters: str = "") -> Operation:
    return Operation(page_of(item), NOTHING, f"page size {filters}")


def order(body: Schema = NOTHING) -> Operation:
    return Operation(ACCEPTED, body)


SERVERS = "/virtual-server/v2/virtual-servers"
GROUPS = "/security-group/v2/security-groups"
FIREWALLS = "/firewall/v2/firewalls"

OPERATIONS = {
    "GET /project/v3/projects/{id}/zones": Operation(
        page_of(fields(**texts("serviceZoneId serviceZoneName"))), NOTHING
    ),
    "GET /vpc/v2/vpcs": listing(
        fields(**texts("vpcId vpcName vpcState serviceZoneId")), "serviceZoneId vpcName"
    ),
    "POST /vpc/v3/vpcs": order(fields(serviceZoneId=TEXT, vpcName=like("[a-zA-Z0-9]{3,17}"))),
    "GET /subnet/v2/subnets": listing(
        fields(**texts("subnetId subnetName subnetState subnetType subnetCidrBlock vpcId")),
        "vpcId subnetName",
    ),
    "POST /subnet/v2/subnets": order(
        fields(
            vpcId=TEXT,
            subnetName=like("[a-zA-Z0-9]{3,20}"),
            subnetCidrBlock=like(r"(\d+\.){3}\d+/\d+"),
            subnetType=like("PUBLIC|PRIVATE|BM|VM"),
        )
    ),
    "GET /internet-gateway/v2/internet-gateways": listing(
        fields(**texts("internetGatewayId internetGatewayState vpcId")), "vpcId"
    ),
    "POST /internet-gateway/v4/internet-gateways": order(
        fields(vpcId=TEXT, internetGatewayType=like("SHARED"), firewallEnabled=FLAG, firewallLoggable=FLAG)
    ),
    "GET /key-pair/v1/key-pairs": listing(
        fields(**texts("keyPairId keyPairName keyPairState")), "keyPairName"
    ),
    "POST /key-pair/v1/key-pairs": Operation(
        fields(**texts("keyPairId privateKey")), fields(keyPairName=like("[a-zA-Z][a-zA-Z0-9-]{2,27}"))
    ),
    f"GET {GROUPS}": listing(
        fields(**texts("securityGroupId securityGroupName securityGroupState")), "vpcId securityGroupName"
    ),
    "POST /security-group/v3/security-groups": order(
        fields(
            "securityGroupDescription",
            securityGroupName=like("[a-zA-Z0-9_-]{3,20}"),
            securityGroupDescription=like(".{0,50}"),
            serviceZoneId=TEXT,
            vpcId=TEXT,
            loggable=FLAG,
        )
    ),
    f"DELETE {GROUPS}/{{id}}": order(),
    f"GET {GROUPS}/{{id}}/rules": listing(fields(**LISTED_RULE, targetNetworks=ADDRESSES)),
    f"POST {GROUPS}/{{id}}/rules": order(
        {
            "oneOf": [
                new_group_rule("IN", "sourceIpAddresses"),
                new_group_rule("OUT", "destinationIpAddresses"),
            ]
        }
    ),
    f"GET {FIREWALLS}": listing(fields(**texts("firewallId firewallState objectId vpcId")), "vpcId"),
    f"GET {FIREWALLS}/{{id}}/rules": listing(
        fields(**LISTED_RULE, sourceIpAddresses=ADDRESSES, destinationIpAddresses=ADDRESSES)
    ),
    f"POST {FIREWALLS}/{{id}}/rules": order(
        fields(
            "ruleDescription",
            sourceIpAddresses=ADDRESSES,
            destinationIpAddresses=ADDRESSES,
            services=SERVICES,
            ruleDirection=like("IN|OUT|IN_OUT"),
            ruleAction=like("ALLOW|DROP"),
            isRuleEnabled=FLAG,
            ruleLocationType=like("FIRST|LAST"),
            ruleDescription=like(".{0,100}"),
        )
    ),
    f"DELETE {FIREWALLS}/{{id}}/rules": order(fields(ruleDeletionType=like("PARTIAL"), ruleIds=some(TEXT))),
    f"GET {SERVERS}": listing(fields("ip", **LISTED_SERVER)),
    "GET /virtual-server/v3/virtual-servers/{id}": Operation(
        fields("ip initialScriptContent", **LISTED_SERVER, **texts("vpcId initialScriptContent")), NOTHING
    ),
    f"GET {SERVERS}/{{id}}/nics": Operation(
        page_of(fields("natIp", **texts("ip natIp subnetType"))), NOTHING
    ),
    "POST /virtual-server/v4/virtual-servers": order(NEW_SERVER),
    f"POST {SERVERS}/{{id}}/stop": order(fields()),
    f"POST {SERVERS}/{{id}}/start": order(fields()),
    f"DELETE {SERVERS}/{{id}}": order(),
}
