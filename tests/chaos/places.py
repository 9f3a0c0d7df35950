"""The providers of a campaign: what each says that it has, and the harm that can be done there."""

import json
import random
import subprocess
from abc import ABC, abstractmethod
from collections.abc import Callable

from harness.clouds.fake import FakeCloud, Fault, Verb
from harness.labs import Kubernetes
from harness.pools import node_directories
from harness.relay import Relay
from harness.ssh_lab import Host, SshLab

Remedy = Callable[[], None]

# It runs among a lab host's or a pod's own processes, and spares the supervisors.
KILL_AGENTS = 'for pid in $(pgrep -f "[a]gent serve"); do kill -9 "$pid" && echo killed; done'


class Place(ABC):
    infra: str
    # How many clusters it has at once, and how many nodes each may have.
    room = 1
    most_nodes = 1
    flags: dict[str, str]
    witness_path: str

    @abstractmethod
    def nodes(self) -> list[str]:
        """Their names, by the provider's word and not aloft's."""

    @abstractmethod
    def cut_link(self, chance: random.Random) -> Remedy: ...

    @abstractmethod
    def kill_agents(self, chance: random.Random) -> int:
        """Returns how many."""

    def drop_replies(self, chance: random.Random) -> Remedy:
        return self.cut_link(chance)

    def complaints(self) -> list[str]:
        """Once all clusters are down."""
        return []


class Pods(Place):
    infra = "k8s"
    room = 4
    most_nodes = 2

    def __init__(self, cluster: Kubernetes, relay: Relay, witness_path: str) -> None:
        self.cluster = cluster
        self.relay = relay
        self.witness_path = witness_path
        self.flags = {"cpus": "1"}
        # The daemon's identity.
        self.owner = ""

    def nodes(self) -> list[str]:
        listed = self.cluster.kubectl("get", "pods", "-l", f"aloft/owner={self.owner}", "-o", "json")
        return [pod["metadata"]["name"] for pod in json.loads(listed)["items"]]

    def cut_link(self, chance: random.Random) -> Remedy:
        self.relay.cut()
        return self.relay.heal

    def drop_replies(self, chance: random.Random) -> Remedy:
        self.relay.drops_replies = True

        def hang_up() -> None:
            self.relay.cut()
            self.relay.heal()

        return hang_up

    def kill_agents(self, chance: random.Random) -> int:
        if not (pods := self.nodes()):
            return 0
        command = self.cluster.command("exec", "-i", chance.choice(pods), "--", "sh")
        return subprocess.run(command, input=KILL_AGENTS, capture_output=True, text=True).stdout.count(
            "killed"
        )

    def delete_node(self, name: str) -> None:
        self.cluster.kubectl("delete", "pod", "--wait=false", "--ignore-not-found", name)


class Pool(Place):
    infra = "ssh/lab"
    room = 2
    most_nodes = 2

    def __init__(self, hosts: list[Host], witness_path: str) -> None:
        self.hosts = hosts
        self.witness_path = witness_path
        self.flags = {"gpus": "H100:1"}

    def nodes(self) -> list[str]:
        return [path.name for path in node_directories(self.hosts)]

    def cut_link(self, chance: random.Random) -> Remedy:
        host = chance.choice(self.hosts)
        host.cut()
        return host.heal

    def kill_agents(self, chance: random.Random) -> int:
        return chance.choice(self.hosts).run(KILL_AGENTS, check=False).count("killed")


class Cloud(Place):
    room = 2

    def __init__(self, fake: FakeCloud, lab: SshLab, witness_path: str) -> None:
        self.fake = fake
        self.lab = lab
        self.infra = fake.name
        self.witness_path = witness_path
        self.flags = {"gpus": "H100:1"}

    def nodes(self) -> list[str]:
        return [machine.name for machine in self.fake.machines()]

    def cut_link(self, chance: random.Random) -> Remedy:
        self.fake.inject(chance.choice([Fault.SERVER_ERROR, Fault.WEB_PAGE]), times=3)
        return self.fake.heal

    def drop_replies(self, chance: random.Random) -> Remedy:
        fault = chance.choice([Fault.LOST_REPLY, Fault.BROKEN_BODY, Fault.HELD_REPLY])
        self.fake.inject(fault, chance.choice([Verb.CREATE, Verb.CREATE, Verb.TERMINATE, None]), times=2)
        return self.fake.heal

    def kill_agents(self, chance: random.Random) -> int:
        # With the lock, no deletion of the machine begins meanwhile.
        with self.fake.lock:
            addresses = {machine.address for machine in self.fake.machines()}
            hosts = [host for host in self.lab.hosts if host.address in addresses and host.is_running]
            return sum(host.run(KILL_AGENTS, check=False).count("killed") for host in hosts)

    def complaints(self) -> list[str]:
        return [f"{self.infra}: {one}" for one in [*self.fake.violations, *self.fake.leftovers()]]
