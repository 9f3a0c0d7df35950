"""What a campaign has asked for, kept apart from aloft's records."""

import math
import random
import time
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from harness.api_socket import ApiSocket

from chaos.places import Place
from chaos.witness import script_of


@dataclass
class Request:
    id: str
    kind: str
    # The daemon's status and reply. It is sent again, as aloftctl would, until there is one.
    answer: "Future[tuple[int, Any]]"
    # Only a cancel, a down or a lost node ends its job.
    is_endless: bool
    sent_at: float = field(default_factory=time.time)

    @property
    def is_accepted(self) -> bool:
        return self.answer.done() and self.answer.result()[0] == 200

    @property
    def is_refused(self) -> bool:
        return self.answer.done() and not self.is_accepted


@dataclass
class Cluster:
    name: str
    place: Place
    num_nodes: int
    # The first is its launch. The id of a launch or an exec also names its job.
    requests: list[Request] = field(default_factory=list)
    cancelled_jobs: set[int] = field(default_factory=set)
    # When it first lost one.
    lost_node_at: float = math.inf

    @property
    def ordered_down_at(self) -> float:
        downs = [one.sent_at for one in self.requests if one.kind == "down" and not one.is_refused]
        return min(downs, default=math.inf)

    @property
    def is_ordered_down(self) -> bool:
        return self.ordered_down_at < math.inf

    def jobs(self, only_endless: bool = False) -> set[int]:
        """Those of its execs that have not been cancelled."""
        execs = [one for one in self.requests if one.kind == "exec" and one.is_accepted]
        ids = {
            job for one in execs if one.is_endless >= only_endless for job in one.answer.result()[1]["jobs"]
        }
        return ids - self.cancelled_jobs

    def own(self, nodes: list[str]) -> list[str]:
        return [node for node in nodes if node.startswith(self.name + "-")]


class Users:
    def __init__(self, socket: Path, places: list[Place]) -> None:
        self.socket = socket
        self.places = places
        self.clusters: list[Cluster] = []
        self.sent = 0
        self.has_given_up = False
        self.senders = ThreadPoolExecutor(64)

    def close(self) -> None:
        self.has_given_up = True
        self.senders.shutdown()

    def act(self, chance: random.Random) -> None:
        place = chance.choice(self.places)
        here = [one for one in self.clusters if one.place is place and not one.requests[0].is_refused]
        live = [one for one in here if not one.is_ordered_down]
        # A cluster that is going still takes up a host.
        if (
            chance.random() < 0.4
            and len(live) < place.room
            and len(place.nodes()) < place.room * place.most_nodes + 1
        ):
            return self.launch(place, chance.randint(1, place.most_nodes))
        if not (known := [one for one in live if one.requests[0].is_accepted]):
            return
        cluster = chance.choice(known)
        if (dice := chance.random()) < 0.1:
            self.send(cluster, "down")
        elif dice < 0.3 and (jobs := cluster.jobs(only_endless=True) or cluster.jobs()):
            self.cancel(cluster, {max(jobs)})
        else:
            flags = {"num-nodes": str(chance.randint(1, cluster.num_nodes))}
            self.send(cluster, "exec", flags, is_endless=dice > 0.9)

    def cancel(self, cluster: Cluster, jobs: set[int]) -> None:
        cluster.cancelled_jobs |= jobs
        self.send(cluster, "cancel", jobs=sorted(jobs))

    def launch(self, place: Place, num_nodes: int) -> None:
        self.clusters.append(Cluster(f"c{self.sent}", place, num_nodes))
        self.send(
            self.clusters[-1],
            "launch",
            place.flags | {"infra": place.infra, "num-nodes": str(num_nodes)},
            retry_until_up=True,
        )

    def send(
        self,
        cluster: Cluster,
        kind: str,
        flags: dict[str, str] | None = None,
        is_endless: bool = False,
        **fields: Any,
    ) -> None:
        self.sent += 1
        request_id = f"request-{self.sent}"
        body = {"kind": kind, "cluster": cluster.name} | fields
        if flags:
            body["task"] = {
                "command": script_of(request_id, cluster.place.witness_path, is_endless),
                "flags": flags,
            }
        cluster.requests.append(
            Request(request_id, kind, self.senders.submit(self._insist, request_id, body), is_endless)
        )

    def _insist(self, request_id: str, body: Any) -> tuple[int, Any]:
        with closing(ApiSocket(self.socket)) as api:
            while not self.has_given_up:
                with suppress(ConnectionError):
                    status, answer = api.call("PUT", f"/v1/requests/{request_id}", body)
                    if status != 503:
                        return status, answer
                time.sleep(0.05)
        return 0, None
