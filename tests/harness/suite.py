"""Runs cases on providers side by side, since on a cloud they mostly wait out its limits."""

import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import pytest

from harness.clouds.fake import Can, FakeCloud
from harness.labs import Kubernetes, UnavailableError
from harness.pools import pool_hosts
from harness.sites import CloudSite, KubernetesSite, LocalSite, PoolSite, Site, WitnessedAloft, visit
from harness.ssh_lab import SshLab, ssh_lab

Provider = type[Site] | type[FakeCloud]
Story = Callable[[Any], None]

MOST_HOSTS = 20
# All of a file's fakes share one interpreter, which answers too late if its daemons take the cores.
TRIALS_AT_ONCE = int(os.environ.get("ALOFT_TEST_TRIALS_AT_ONCE", MOST_HOSTS))
NEED_NO_LAB = (LocalSite, KubernetesSite)


@dataclass(frozen=True)
class Case:
    story: Story
    needs: frozenset[Can]
    lacks: frozenset[Can]
    on_clouds_only: bool
    # The most machines that it has at once.
    hosts: int
    # Whether it is part of the default run: on the providers that stand for the rest, and on all.
    is_quick: bool
    is_smoke_test: bool

    def runs_by_default(self, provider: Provider) -> bool:
        return self.is_smoke_test or (self.is_quick and getattr(provider, "is_exemplary", True))

    def suits(self, provider: Provider) -> bool:
        is_cloud = issubclass(provider, FakeCloud)
        return (
            self.needs <= provider.can and not self.lacks & provider.can and is_cloud >= self.on_clouds_only
        )


@dataclass(frozen=True)
class Trial:
    provider: Provider
    case: Case

    @property
    def hosts(self) -> int:
        return 0 if self.provider in NEED_NO_LAB else self.case.hosts


class Suite:
    def __init__(self) -> None:
        self._cases: list[Case] = []

    def case(
        self,
        *needs: Can,
        lacks: Can | None = None,
        cloud: bool = False,
        hosts: int = 1,
        quick: bool = False,
        smoke: bool = False,
    ) -> Callable[[Story], Story]:
        """Adds a function that takes a Site; with `cloud`, a CloudSite. Cases begin in this order."""

        def add(story: Story) -> Story:
            self._cases.append(
                Case(story, frozenset(needs), frozenset([lacks] if lacks else []), cloud, hosts, quick, smoke)
            )
            return story

        return add

    def trials(self, providers: list[Provider]) -> list[Any]:
        """The values of a test's parameter `trial`."""
        return [
            pytest.param(
                Trial(provider, case),
                id=f"{name_of(provider)}-{case.story.__name__}",
                # The first to be asked for may be the last to end.
                marks=[
                    pytest.mark.timeout(1200),
                    *([] if case.runs_by_default(provider) else [pytest.mark.full]),
                ],
            )
            for case in self._cases
            for provider in providers
            if case.suits(provider)
        ]


def name_of(provider: Provider) -> str:
    return provider.name if issubclass(provider, FakeCloud) else provider.infra.split("/")[0]


class Stage:
    """Gives each trial a site, once the lab has enough hosts free."""

    def __init__(self, lab: SshLab | UnavailableError, kubernetes: Kubernetes | UnavailableError) -> None:
        self._lab = lab
        self._kubernetes = kubernetes
        self._free_hosts = len(lab.hosts) if isinstance(lab, SshLab) else MOST_HOSTS
        self._freed = threading.Condition()
        # Without it, those that need one host would keep those that need more waiting until the end.
        self._next_in_line = threading.Lock()
        # The lab's one node has 8 GPUs.
        self._kubernetes_turns = threading.Semaphore(3)

    def run(self, trial: Trial) -> None:
        with self._next_in_line, self._freed:
            self._freed.wait_for(lambda: self._free_hosts >= trial.hosts)
            self._free_hosts -= trial.hosts
        try:
            with visit(lambda aloft, stack: self._site_for(trial, aloft, stack)) as site:
                trial.case.story(site)
        finally:
            with self._freed:
                self._free_hosts += trial.hosts
                self._freed.notify_all()

    def _site_for(self, trial: Trial, aloft: WitnessedAloft, stack: ExitStack) -> Site:
        if trial.provider is LocalSite:
            return LocalSite(aloft)
        if trial.provider is KubernetesSite:
            if isinstance(self._kubernetes, UnavailableError):
                raise self._kubernetes
            stack.enter_context(self._kubernetes_turns)
            return KubernetesSite(aloft, self._kubernetes)
        if isinstance(self._lab, UnavailableError):
            raise self._lab
        if issubclass(trial.provider, FakeCloud):
            return CloudSite(aloft, stack.enter_context(trial.provider(self._lab).running()))
        hosts = pool_hosts(self._lab, *[1] * trial.hosts)
        for host in hosts:
            stack.callback(self._lab.give_back, host)
        return PoolSite(aloft, self._lab, hosts)


@contextmanager
def under_way(request: pytest.FixtureRequest) -> Iterator[dict[Trial, Future[None]]]:
    """For a module's fixture: begins all of its trials that pytest has selected."""
    trials: list[Trial] = [
        item.callspec.params["trial"]  # type: ignore[misc]
        for item in request.session.items
        if isinstance(item, pytest.Function)
        and item.module is request.module
        and "trial" in item.fixturenames
    ]
    with ExitStack() as stack:
        lab: SshLab | UnavailableError = UnavailableError("no trial asked for hosts")
        kubernetes: Kubernetes | UnavailableError = UnavailableError("no trial asked for Kubernetes")
        try:
            if any(trial.provider not in NEED_NO_LAB for trial in trials):
                hosts = sum(trial.hosts for trial in trials)
                lab = stack.enter_context(ssh_lab(min(max(hosts, 1), MOST_HOSTS)))
        except UnavailableError as why:
            lab = why
        try:
            if any(trial.provider is KubernetesSite for trial in trials):
                kubernetes = request.getfixturevalue("kubernetes")
        except pytest.skip.Exception as why:
            kubernetes = UnavailableError(why)
        stage = Stage(lab, kubernetes)
        pool = ThreadPoolExecutor(TRIALS_AT_ONCE)
        stack.callback(pool.shutdown, cancel_futures=True)
        yield {trial: pool.submit(stage.run, trial) for trial in trials}
