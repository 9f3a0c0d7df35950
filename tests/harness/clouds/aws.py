"""AWS: a proxy in front of moto that checks signatures and parameters, and whose instances are lab hosts."""

import copy
import secrets
from pathlib import Path

from harness.aloft import Aloft
from harness.clouds.aws_identity import Identities, Key, new_account
from harness.clouds.aws_region import Region, tagged
from harness.clouds.aws_wire import AwsError, Fields, action_of, read_parameters, scope_of, write_reply
from harness.clouds.fake import Call, Can, FakeCloud, Fault, Limit, Machine, Reply, Request, Verb
from harness.ssh_lab import SshLab

VERBS = {
    "RunInstances": Verb.CREATE,
    "DescribeInstances": Verb.LIST,
    "StopInstances": Verb.STOP,
    "StartInstances": Verb.START,
    "TerminateInstances": Verb.TERMINATE,
}

# The burst, and the calls in a second.
RATES = {
    "RunInstances": (5, 2),
    "StartInstances": (5, 2),
    "TerminateInstances": (100, 5),
    "GetServiceQuota": (5, 5),
}

HEADER = (
    "InstanceType,AcceleratorName,AcceleratorCount,vCPUs,MemoryGiB,Price,SpotPrice,Region,AvailabilityZone\n"
)


def write_aws_file(aloft: Aloft, name: str, text: str) -> Path:
    path = Path(aloft.environment["HOME"]) / ".aws" / name
    path.parent.mkdir(exist_ok=True)
    path.with_suffix(".new").write_text(text)
    return path.with_suffix(".new").replace(path)


class FakeAws(FakeCloud):
    name = "aws"
    is_exemplary = True
    can = frozenset({Can.SEVERAL_NODES, Can.STOP, Can.FIREWALL, Can.PAGE})
    regions = ("us-east-1", "us-west-2")
    # These are the ids of moto's zones `a`.
    catalog = (
        HEADER
        + "p5.4xlarge,H100,1,16,256,6.88,2.5,us-east-1,use1-az6\n"
        + "p5.4xlarge,H100,1,16,256,7.20,2.9,us-west-2,usw2-az2\n"
    )

    def __init__(self, lab: SshLab) -> None:
        super().__init__(lab)
        self.account = new_account()
        self.identities = Identities(self.account)
        self.key: Key = self.identities.issue()
        # vCPUs, by region and code. Any other quota is ample.
        self.quotas: dict[tuple[str, str], float] = {}
        self.denied_actions: set[str] = set()
        self.disabled_regions: set[str] = set()
        # By action, what its next calls meet. An error is sent in place of serving the call.
        self.mishaps: dict[str, list[AwsError | Fault]] = {}
        # The parameters of each call that was served, with its action.
        self.served: list[tuple[str, Fields]] = []
        self._regions: dict[tuple[str, str], Region] = {}

    def region(self, name: str = regions[0], account: str = "") -> Region:
        with self.lock:
            key = (account or self.account, name)
            if key not in self._regions:
                self._regions[key] = Region(self, *key)
            return self._regions[key]

    def asked(self, action: str) -> list[Fields]:
        with self.lock:
            return [parameters for name, parameters in self.served if name == action]

    def sign_in(self, aloft: Aloft) -> None:
        write_aws_file(aloft, "credentials", self.key.as_profile())

    def rotate_credentials(self, aloft: Aloft) -> None:
        with self.lock:
            self.key.is_revoked = True
            self.key = self.identities.issue()
            self.sign_in(aloft)

    def switch_account(self, aloft: Aloft) -> None:
        with self.lock:
            write_aws_file(aloft, "credentials", self.identities.issue(new_account()).as_profile())

    def secrets(self) -> list[str]:
        with self.lock:
            return self.identities.secrets()

    def classify(self, request: Request) -> Call:
        if request.path.startswith("/latest/"):
            return Call(Verb.OTHER, "metadata")
        action, scope = action_of(request), scope_of(request)
        if scope["service"] == "sts":
            return Call(Verb.OTHER, action)
        burst, rate = RATES.get(action, (100, 20) if action.startswith(("Describe", "Get")) else (50, 5))
        limit = Limit(f"{action} in {scope['region']}", burst, 1 / rate)
        return Call(VERBS.get(action, Verb.OTHER), action, scope["region"], (limit,))

    def _fault_for(self, call: Call) -> Fault | None:
        waiting = self.mishaps.get(call.action)
        if waiting and isinstance(fault := waiting[0], Fault):
            del waiting[0]
            return fault
        return super()._fault_for(call)

    def serve(self, request: Request, call: Call) -> Reply:
        if call.action == "metadata":
            return self.identities.serve_metadata(request)
        assert (request.method, request.path) == ("POST", "/")
        service = scope_of(request)["service"]
        waiting = self.mishaps.get(call.action)
        if waiting and call.fault is None and isinstance(mishap := waiting.pop(0), AwsError):
            return mishap.reply(service)
        parameters = read_parameters(service, request)
        self.served.append((call.action, copy.deepcopy(parameters)))
        try:
            if service == "sts":
                return write_reply(
                    service, call.action, self.identities.serve_sts(request, call.action, parameters)
                )
            return write_reply(service, call.action, self._serve_region(request, call, parameters))
        except AwsError as error:
            return error.reply(service)

    def _serve_region(self, request: Request, call: Call, parameters: Fields) -> Fields:
        key = self.identities.authenticate(request)
        if call.region in self.disabled_regions:
            raise self.identities.unknown_key(scope_of(request)["service"])
        if call.action in self.denied_actions:
            raise AwsError(
                "AccessDeniedException" if call.action == "GetServiceQuota" else "UnauthorizedOperation",
                f"{key.arn} may not do {call.action}. Encoded authorization failure message: {'x' * 500}",
                403,
            )
        if call.action == "GetServiceQuota":
            return {"Quota": {"Value": self.quotas.get((call.region, parameters["QuotaCode"]), 100_000.0)}}
        if call.action == "DescribeRegions":
            return {
                "Regions": [
                    {"RegionName": name} for name in self.regions if name not in self.disabled_regions
                ]
            }
        return self.region(call.region, key.account).serve(call.action, parameters)

    def refuse(self, fault: Fault, request: Request) -> Reply:
        service = scope_of(request)["service"]
        return {
            Fault.NO_CAPACITY: AwsError("InsufficientInstanceCapacity", "There is too little capacity.", 500),
            Fault.NO_QUOTA: AwsError("VcpuLimitExceeded", "That is more vCPUs than your limit allows."),
            Fault.BAD_CREDENTIALS: self.identities.unknown_key(service),
            Fault.THROTTLED: AwsError("RequestLimitExceeded", "Request limit exceeded.", 503)
            if service == "ec2"
            else AwsError("Throttling", "Rate exceeded"),
        }[fault].reply(service)

    def machines(self) -> list[Machine]:
        with self.lock:
            return [machine for region in self._regions.values() for machine in region.machines()]

    def leftovers(self) -> list[str]:
        found = []
        with self.lock:
            for region in self._regions.values():
                groups = region.moto("DescribeSecurityGroups")["SecurityGroups"]
                found += [
                    f"security-group {one['GroupName']}"
                    for one in groups
                    if one["GroupName"].startswith("aloft")
                ]
                found += [f"placement-group {name}" for name in region.placement_groups]
                volumes = region.moto("DescribeVolumes")["Volumes"]
                found += [f"volume {one['VolumeId']}" for one in volumes if not one.get("Attachments")]
                interfaces = region.moto("DescribeNetworkInterfaces")["NetworkInterfaces"]
                if not region.machines():
                    found += [f"network-interface {one['NetworkInterfaceId']}" for one in interfaces]
        return found

    def is_open(self, machine: Machine, port: int) -> bool:
        region = self.region(machine.region)
        groups = region.moto(
            "DescribeSecurityGroups", GroupIds=region.launches[machine.id].interface["Groups"]
        )
        return any(
            rule["IpProtocol"] == "tcp"
            and rule["FromPort"] <= port <= rule["ToPort"]
            and any(source["CidrIp"] == "0.0.0.0/0" for source in rule["IpRanges"])
            for group in groups["SecurityGroups"]
            for rule in group["IpPermissions"]
        )

    def vanish(self, machine: Machine) -> None:
        self.region(machine.region).end(machine.id)

    def plant_copy(self, machine: Machine, replacing: dict[str, str]) -> Machine:
        with self.lock:
            region = self.region(machine.region)
            original = region.launches[machine.id].parameters
            tags = {tag["Key"]: tag["Value"] for tag in original["TagSpecifications"][0]["Tags"]}
            tags["aloft-nodes"] = machine.name
            for old, new in replacing.items():
                tags = {key: value.replace(old, new) for key, value in tags.items()}
            planted = region.plant(
                {
                    "ImageId": original["ImageId"],
                    "MinCount": 1,
                    "MaxCount": 1,
                    "ClientToken": f"aloft-{secrets.token_hex(8)}",
                    "NetworkInterfaces": [
                        {"DeviceIndex": 0, "SubnetId": region.subnet, "DeleteOnTermination": True}
                    ],
                    "TagSpecifications": tagged("instance", tags),
                }
            )
            return next(one for one in region.machines() if one.id == planted)

    def close(self) -> None:
        with self.lock:
            for region in self._regions.values():
                for launch in region.launches.values():
                    if launch.host:
                        self.lab.give_back(launch.host)
