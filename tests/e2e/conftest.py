import os
import shutil
import tempfile
from collections import Counter
from contextlib import ExitStack, closing
from pathlib import Path

import pytest
from harness import labs
from harness.aloft import Aloft
from harness.pools import node_directories, pool_hosts, set_up_pool
from harness.ssh_lab import ssh_lab as running_ssh_lab
from harness.suite import under_way
from harness.team import Team
from tiers import unavailable

pytest_plugins = ["aws_account", "bucket_users", "dashboard_readers"]

QUICK_ON_POOLS = {"test_the_main_job", "test_mounts_reach_every_node_even_with_no_script"}
FEW_BUT_LONG = {"test_chaos.py", "test_crashes.py"}


@pytest.fixture(scope="session")
def enter_lab():
    """Enters a lab for the rest of the session, or skips the tests that need it."""
    with ExitStack() as stack:

        def enter(lab):
            try:
                return stack.enter_context(lab)
            except labs.UnavailableError as why:
                unavailable(why)

        yield enter


@pytest.fixture(scope="session")
def kubernetes(enter_lab):
    return enter_lab(labs.kubernetes())


@pytest.fixture
def kube_lab(kubernetes):
    if kubernetes.lab is None:
        pytest.skip("it needs the lab's own node and accounts")
    return kubernetes


@pytest.fixture(scope="session")
def ssh_lab(enter_lab):
    return enter_lab(running_ssh_lab(6))


@pytest.fixture
def hosts(ssh_lab):
    """The lab, which takes its hosts back afterwards. Name it before `idle`, to outlast the daemon."""
    yield ssh_lab
    ssh_lab.give_all_back()


@pytest.fixture
def as_root():
    if os.geteuid() != 0:
        unavailable("it needs root")


@pytest.fixture
def idle():
    """A user whose daemon has not been started."""
    # Not pytest's tmp_path, which other users cannot enter.
    directory = Path(tempfile.mkdtemp(prefix="aloft-e2e-"))
    aloft = Aloft(directory)
    try:
        yield aloft
        aloft.close()
    finally:
        log = aloft.log.read_text(errors="replace") if aloft.log.exists() else ""
        print(log[-6000:])
        shutil.rmtree(directory, ignore_errors=True)
    assert "internal error" not in log and "died" not in log


@pytest.fixture
def aloft(idle):
    idle.start()
    return idle


@pytest.fixture
def on_kubernetes(kubernetes, idle):
    kubernetes.connect(idle)
    idle.start()
    return idle


@pytest.fixture
def make_team(idle):
    """Starts the daemon with a listener. Name it after the labs that it uses."""
    with ExitStack() as stack:
        yield lambda **options: stack.enter_context(closing(Team(idle, **options)))


class Site:
    """A daemon and a provider with H100s, for what must hold on every provider."""

    def __init__(self, aloft, infra, list_nodes):
        self.aloft = aloft
        self.infra = infra
        # The nodes that exist, by the provider's word and not aloft's.
        self.nodes = list_nodes

    def launch(self, *arguments, **options):
        return self.aloft.run("launch", "-y", "-c", "train", "--infra", self.infra, *arguments, **options)

    def exec(self, *arguments, **options):
        return self.aloft.run("exec", "train", *arguments, **options)

    def open_gate(self, name="gate", nodes=1):
        """Lets the jobs go on that wait in `until [ -e NAME ]`."""
        self.exec("--num-nodes", nodes, "--", "touch", name)


@pytest.hookimpl(wrapper=True)
def pytest_collection_modifyitems(items):
    for item in items:
        # Chromium aborts its requests when a network interface comes or goes, as the labs' do.
        if "browser" in item.fixturenames:
            item.add_marker(pytest.mark.alone)
        # Each test on a pool boots hosts, so the default run has only a few.
        is_on_pool = hasattr(item, "callspec") and item.callspec.params.get("site") == "ssh"
        if is_on_pool and item.originalname not in QUICK_ON_POOLS:
            item.add_marker(pytest.mark.full)
    yield
    # Of what is left after `-m`, the longest files go first, lest one be left to run on its own at the end.
    sizes = Counter(item.path for item in items)
    slow = {item.path for item in items if item.path.name in FEW_BUT_LONG and item.get_closest_marker("full")}
    items.sort(key=lambda item: (item.path not in slow, -sizes[item.path], item.path))


@pytest.fixture(params=["local", "k8s", "ssh"])
def site(request):
    if request.param == "ssh":
        return request.getfixturevalue("on_pool")
    if request.param == "k8s":
        kubernetes = request.getfixturevalue("kubernetes")
        aloft = request.getfixturevalue("on_kubernetes")
        return Site(aloft, "k8s", lambda: [pod["metadata"]["name"] for pod in kubernetes.pods(aloft)])
    return request.getfixturevalue("local")


@pytest.fixture
def local(idle):
    idle.install("nvidia-smi", 'for i in 0 1 2 3; do echo "$i, NVIDIA H100 80GB HBM3, 81559"; done')
    idle.start()
    return Site(idle, "local", lambda: [path.name for path in idle.home.glob("local/[a-z]*")])


@pytest.fixture
def on_pool(hosts, idle):
    members = pool_hosts(hosts, 4, 4, 4)
    for host in members:
        host.allow_sudo()
    set_up_pool(idle, hosts, members)
    idle.start()
    return Site(idle, "ssh", lambda: [path.name for path in node_directories(members)])


@pytest.fixture(scope="module")
def await_trial(request):
    """Begins all of the module's trials, and gives a function that fails as one of them did."""

    def conclude(trial):
        try:
            begun[trial].result()
        except labs.UnavailableError as why:
            unavailable(why)

    with under_way(request) as begun:
        yield conclude
