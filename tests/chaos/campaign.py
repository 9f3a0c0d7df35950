"""One daemon, all kinds of provider, and a seeded mix of requests and faults."""

import json
import random
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from harness import labs
from harness.aloft import BIN, Aloft
from harness.clouds import all_fakes
from harness.disks import tmpfs
from harness.kubeconfigs import context_in, write_kubeconfig
from harness.pools import pool_hosts, set_up_pool
from harness.relay import Relay
from harness.ssh_lab import ssh_lab

from chaos.audit import Audit, BrokenPromiseError
from chaos.machine import DISK_MIB, RESERVE_MIB, Machine
from chaos.places import Cloud, Place, Pods, Pool, Remedy
from chaos.users import Users
from chaos.witness import Witness

KILLS_IN_A_ROUND = 200
HOSTS_FOR_A_CLOUD = 6


@dataclass(frozen=True)
class Plan:
    kills: int
    seed: int = 1
    clouds: tuple[str, ...] = ("aws", "do")
    daemon: Path = BIN / "aloftd"
    # How long things may take to settle. After a crash, a cloud is doubted for a minute or two.
    patience_seconds: float = 300
    # A create that is sent too early does harm only if it reaches its provider within one sync.
    sync_ms: int = 15


class Campaign:
    def __init__(self, machine: Machine, users: Users, chance: random.Random) -> None:
        self.machine = machine
        self.users = users
        self.chance = chance
        self.faults: Counter[str] = Counter()
        # What ends each fault, and after which kill.
        self.remedies: list[tuple[int, Remedy]] = []

    def run_until(self, kills: int) -> None:
        while self.machine.kills < kills:
            for _ in range(self.chance.randint(1, 4)):
                self.users.act(self.chance)
            # Not a wait for anything. Most kills come amid those requests, and a few let work go on.
            time.sleep(self.chance.expovariate(1 / self.chance.choices([0.03, 0.3, 2], [5, 4, 1])[0]))
            loses_power = self.chance.random() < 0.5
            self.faults["power cuts" if loses_power else "plain kills"] += 1
            self.machine.crash(loses_power)
            self.mend(self.machine.kills)
            if self.chance.random() < 0.3:
                self.harm(self.chance.choice(self.users.places))
        self.mend(None)

    def mend(self, kills: int | None) -> None:
        due = [one for one in self.remedies if kills is None or one[0] <= kills]
        self.remedies = [one for one in self.remedies if one not in due]
        for _, remedy in due:
            remedy()

    def harm(self, place: Place) -> None:
        kinds = ["cut links", "dropped replies", "killed agents", "deleted pods", "full disks"]
        (kind,) = self.chance.choices(kinds, [3, 3, 3, 1, 1])
        until = self.machine.kills + self.chance.randint(1, 5)
        if kind == "cut links":
            self.remedies.append((until, place.cut_link(self.chance)))
        elif kind == "dropped replies":
            self.remedies.append((until, place.drop_replies(self.chance)))
        elif kind == "killed agents":
            self.faults[kind] += place.kill_agents(self.chance)
            return
        elif kind == "full disks":
            self.machine.fill_disk(self.chance.choice([0, RESERVE_MIB // 2]))
            self.remedies.append((until, self.machine.free_disk))
        elif not self.delete_pod():
            return
        self.faults[kind] += 1

    def delete_pod(self) -> bool:
        pods = next(place for place in self.users.places if isinstance(place, Pods))
        nodes = pods.nodes()
        victims = [(cluster, node) for cluster in self.users.clusters for node in cluster.own(nodes)]
        if victims:
            cluster, node = self.chance.choice(victims)
            cluster.lost_node_at = min(cluster.lost_node_at, time.time())
            pods.delete_node(node)
        return bool(victims)


@contextmanager
def set_up(plan: Plan, cluster: labs.Kubernetes, witness: Witness) -> Iterator[tuple[Machine, list[Place]]]:
    with ExitStack() as stack:
        lab = stack.enter_context(ssh_lab(2 + HOSTS_FOR_A_CLOUD * len(plan.clouds)))
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="aloft-chaos-")))
        stack.enter_context(tmpfs(directory / "aloft", DISK_MIB))
        aloft = Aloft(directory)
        from_hosts = stack.enter_context(witness.listening(labs.gateway_of(lab.hosts[0].address)))
        node = cluster.kubectl("get", "node", "gpu-node", "-o", "jsonpath={.status.addresses[0].address}")
        relay = stack.enter_context(Relay(cluster.server()))
        pods = Pods(cluster, relay, stack.enter_context(witness.listening(labs.gateway_of(node))))
        pool = Pool(pool_hosts(lab, 4, 4), from_hosts)
        kinds = {fake.name: fake for fake in all_fakes()}
        fakes = [stack.enter_context(kinds[name](lab).running()) for name in plan.clouds]
        for fake in fakes:
            fake.connect(aloft)
        set_up_pool(aloft, lab, pool.hosts)
        context = context_in(cluster, server=f"https://{relay.address}")
        aloft.environment["KUBECONFIG"] = write_kubeconfig(directory / "kubeconfig", {"lab": context})
        aloft.configure(
            daemon={"disk_reserve_mib": RESERVE_MIB},
            kubernetes={"default_image": cluster.image, "pod_config": {"spec": {"hostNetwork": True}}},
            **{fake.name: fake.settings() for fake in fakes},
        )
        machine = Machine(aloft, plan.daemon, plan.sync_ms)
        machine.start()
        pods.owner = json.loads(aloft.run("daemon", "status", "-o", "json").stdout)["identity"]
        try:
            yield machine, [pods, pool, *(Cloud(fake, lab, from_hosts) for fake in fakes)]
        except Exception as error:
            with tempfile.NamedTemporaryFile(prefix="aloft-chaos-", suffix=".log", delete=False) as kept:
                kept.write(aloft.log.read_bytes())
            error.add_note(f"The seed was {plan.seed}, and the daemon's log is {kept.name}.")
            raise
        finally:
            if aloft.daemon is not None and aloft.daemon.poll() is None:
                aloft.kill()
            cluster.kubectl("delete", "pods", "--wait=false", "-l", f"aloft/owner={pods.owner}")


def run(plan: Plan, cluster: labs.Kubernetes) -> str:
    """Raises BrokenPromiseError, or says what it did."""
    witness = Witness()
    with (
        set_up(plan, cluster, witness) as (machine, places),
        closing(Users(machine.aloft.socket, places)) as users,
    ):
        campaign = Campaign(machine, users, random.Random(plan.seed))
        audit = Audit(users, witness, plan.patience_seconds)
        launches: Counter[str] = Counter()
        while machine.kills < plan.kills:
            campaign.run_until(min(machine.kills + KILLS_IN_A_ROUND, plan.kills))
            launches.update(one.place.infra for one in users.clusters if not one.requests[0].is_refused)
            audit.end_round()
        if audit.jobs_by_state["succeeded"] < plan.kills / 20:
            raise BrokenPromiseError(f"hardly anything was done: {audit.jobs_by_state}")
        log = machine.aloft.log.read_text(errors="replace")
        if faults := [line for line in log.splitlines() if "internal error" in line or "died" in line]:
            raise BrokenPromiseError("\n".join(faults))
    counts = {"faults": campaign.faults, "launches": launches, "jobs": audit.jobs_by_state}
    return f"{machine.kills} kills, {users.sent} requests; " + "; ".join(
        f"{title}: " + ", ".join(f"{count} {name}" for name, count in sorted(each.items()))
        for title, each in counts.items()
    )
