"""Runs each block of commands in the manual, as it is written, against a real daemon.

A scenario sets up what its page takes for granted, and names the commands of which the page promises
something. The others run too, in their order, and must succeed.
"""

import json
import re
import shutil
import socket
import threading
import urllib.request
from contextlib import closing, contextmanager, nullcontext
from pathlib import Path

import pytest
import yaml
from gcp_stock import WellStockedGcp
from harness import catalogs, images
from harness.aloft import ROOT, Aloft
from harness.clouds import all_fakes
from harness.clouds.aws import FakeAws
from harness.clouds.runpod_cloud import FakeRunPod
from harness.clouds.scp_cloud import access_key_of
from harness.labs import UnavailableError
from harness.manual import PAGES, Reader, commands_of, yaml_in
from harness.sites import KubernetesSite, LocalSite, PoolSite, eventually
from harness.suite import Case, Trial
from harness.team import Team
from tiers import unavailable

# The lines that run, by how they start. No other does, since it might change the machine of the tests.
RUNS = re.compile(r"(sudo |\w+=\$\(|kubectl (get .*\| |.* -- ))?aloftctl |(curl|ssh|scp|tar|mkdir) |\(umask ")

# The other lines of those blocks, and why they do not run. None may call aloftctl.
EXCEPTIONS = {
    r"export PATH=": "the build that is tested is on the PATH already",
    r"(aws|az|cudoctl|doctl|gcloud|nebius|oci|prime|vastai) ": "a vendor's tool; the fake writes its file",
    r"scripts/package |sudo (apt|usermod) ": "test_package.py installs the package, on a host of its own",
    r"docker build |sed .*kubectl apply|kubectl -n aloft (create|rollout) ": "test_manifest.py deploys it",
}

COMMANDS = [command for page in PAGES for command in commands_of(page)]
TRIALS = {}

TRAINED = "^training"
WAIT = "echo training; until [ -e gate ]; do sleep 0.1; done"
# Some pages take all 8 GPUs of the lab's node.
KUBERNETES_TURN = threading.Lock()


def place_of(command):
    """A scenario for a section takes its commands away from that for the page."""
    section = f"{command.page}#{command.section}"
    return section if section in TRIALS else command.page


def scenario(place, provider, hosts=1, full=False):
    def add(story):
        def follow(site):
            aloft = site.aloft
            aloft.environment["NO_COLOR"] = "1"
            (home_of(aloft) / ".aloft").symlink_to(aloft.home)
            (aloft.project / "examples").symlink_to(ROOT / "examples")
            write_task(site)
            # These would reach beyond the test's home, unless a scenario confines them.
            for program in "sudo", "kubectl", "scp":
                aloft.install(program, f"echo 'no scenario has set up {program}' >&2; exit 1")
            shown = [one.text for one in COMMANDS if place_of(one) == place and RUNS.match(one.text)]
            reader = Reader(aloft, shown)
            with KUBERNETES_TURN if provider is KubernetesSite else nullcontext():
                try:
                    story(reader, site)
                    reader.finish()
                finally:
                    for command in "jobs cancel", "down":
                        aloft.run(*command.split(), "-y", "--all-users", code=None)
                eventually(lambda: site.nodes() == [], "all nodes to be gone")

        assert place not in TRIALS
        case = Case(follow, frozenset(), frozenset(), False, hosts, not full, not full)
        marks = [pytest.mark.timeout(1200), *([pytest.mark.full] if full else [])]
        TRIALS[place] = pytest.param(Trial(provider, case), id=place, marks=marks)
        return story

    return add


def home_of(aloft):
    return Path(aloft.environment["HOME"])


def write_task(site, run="echo training", **fields):
    place = {"resources": {"infra": "local"}} if isinstance(site, LocalSite) else {}
    site.aloft.write("train.yaml", json.dumps({"name": "train", "run": run} | place | fields))


def set_up_cluster(site, name, *arguments):
    site.aloft.run("launch", "-y", "-c", name, "--infra", site.infra, *arguments)


@contextmanager
def spare_port():
    """Nobody else is given it meanwhile, but a server that names it can listen there."""
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]


def fetch(port, path="/"):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(f"http://127.0.0.1:{port}{path}", timeout=90) as page:
        return page.read().decode()


def serve(site, cluster, *ports):
    """Each port of its head answers with its own number."""
    servers = [
        f"mkdir {port}; echo {port} >{port}/index.html; busybox httpd -p {port} -h {port}" for port in ports
    ]
    site.aloft.run("exec", "-d", cluster, "; ".join([*servers, WAIT]))
    newest = max(job["id"] for job in site.aloft.json("queue", cluster))
    site.aloft.await_output(cluster, newest, "training")


def log_in(reader, site, user, url, **sections):
    """The admin makes a token, with which its owner logs in from a machine of their own."""
    site.aloft.stop()
    with closing(Team(site.aloft, tls=True, **sections)) as team:
        reader.replace(url, f"{team.url} --ca-file {team.tls['certificate']}")
        reader.run("users add")
        token = max(reader.run("users token").split(), key=len)
        reader.aloft = Aloft(site.aloft.directory / user)
        with reader.start("login") as terminal:
            terminal.expect("Token: ")
            terminal.type_line(token)
            assert user in reader.await_end(terminal)


@scenario("README.md", KubernetesSite)
def readme(reader, site):
    # The lab's GPUs are only advertised.
    reader.replace("nvidia-smi", "echo seen")
    reader.run("gpus", "H100")
    reader.run("multi-node.yaml", "Rank 1 of 2 has 2 GPUs")
    reader.run("exec", "^seen")
    reader.run("queue", "succeeded")
    reader.run("logs", "Rank 0 of 2")
    with reader.start("ssh") as terminal:
        assert reader.enter(terminal, "$ALOFT_NODE").endswith("-head")
    reader.run("--race", TRAINED)
    site.down()
    reader.run("jobs queue", "train")
    site.aloft.await_managed(1, "succeeded")


@scenario("getting-started.md", LocalSite)
def getting_started(reader, site):
    site.aloft.write("train.yaml", yaml_in("getting-started.md", "name: train"))
    reader.run("hello.yaml", "Hello from")
    reader.run("status", "hello .*up")
    reader.run("logs hello", "Hello from")
    reader.run("-c dev", "installing", "training with 0.1")
    assert "installing" not in reader.run("exec dev", "training with 0.01")
    reader.run("jobs queue", "succeeded")
    reader.run("jobs logs", "training with 0.1")
    eventually(lambda: site.nodes() == [], "all clusters to be gone")


@scenario("getting-started.md#on-your-own-gpus", KubernetesSite)
def on_your_own_gpus(reader, site):
    site.aloft.write("train.yaml", yaml_in("getting-started.md", "name: train"))
    reader.run("--dryrun", "H100:8")
    assert site.nodes() == []
    reader.run("--down", "training with 0.1")


@scenario("access.md", KubernetesSite)
def access(reader, site):
    set_up_cluster(site, "dev")
    set_up_cluster(site, "train", "--num-nodes", 2)
    site.aloft.write("data/note", "sent\n")
    reader.replace("nvidia-smi", "printenv ALOFT_NODE")
    with reader.start("ssh dev") as terminal:
        assert reader.enter(terminal, "$ALOFT_NODE").endswith("-head")
    reader.run("--node 1", "-worker1$")
    reader.run("tar x")
    assert site.aloft.run("exec", "dev", "cat ~/data/note").stdout == "sent\n"
    with spare_port() as same, spare_port() as other:
        reader.replace("dev 8888", f"dev {same}")
        reader.replace("16006:", f"{other}:")
        serve(site, "dev", same, 6006, 8265)
        for last in 8265, 6006:
            with reader.start("port-forward") as terminal:
                said = terminal.expect(f"port {last} of dev") + f"port {last}"
                ports = re.findall(r"127.0.0.1:(\d+) -> port (\d+)", said)
                assert ports[0] == (str(same), str(same))
                assert [fetch(local) for local, _ in ports] == [f"{remote}\n" for _, remote in ports]


@scenario("api.md", LocalSite)
def api(reader, site):
    reader.run("PUT", '"target":"demo"')
    reader.run("/logs", "hi")


@scenario("autostop.md", FakeAws, hosts=2)
def autostop(reader, site):
    write_task(site, resources={"accelerators": "H100"})
    set_up_cluster(site, "dev", "--gpus", "H100")
    reader.run("stop dev")
    assert site.machine().is_stopped
    reader.run("start")
    assert not site.machine().is_stopped and site.aloft.cluster("dev")["autostop"]
    reader.run("--down", TRAINED)
    reader.run("--cancel")
    assert not site.aloft.cluster("dev")["autostop"]


@scenario("commands.md", LocalSite)
def commands(reader, site):
    reader.run("wait", TRAINED)


@scenario("daemon.md", LocalSite)
def backups(reader, site):
    aloft = site.aloft
    set_up_cluster(site, "train")
    reader.run("backup")
    aloft.stop()
    shutil.rmtree(aloft.home / "state")
    reader.run("tar -xf")
    aloft.start()
    assert site.status() and "held" in aloft.run("daemon", "status").stdout
    aloft.run("daemon", "resume")


@scenario("dashboard.md", LocalSite)
def dashboard(reader, site):
    port, path = re.search(r"http://127.0.0.1:(\d+)(\S+)", reader.run("dashboard")).groups()
    assert "<html" in fetch(port, path)


@scenario("events.md", LocalSite)
def events(reader, site):
    with reader.start("events -f") as terminal:
        site.aloft.submit("train.yaml")
        terminal.expect("managed job 1 (train): running")
        terminal.expect("managed job 1 (train): succeeded")


@scenario("failover.md#races", WellStockedGcp, hosts=2)
def races(reader, site):
    reader.run("--race", TRAINED)
    eventually(lambda: len(site.nodes()) == 1, "the losers to be deleted")


@scenario("failover.md#the-sweep-and-strays", FakeAws)
def strays(reader, site):
    site.launch("true")
    model = site.machine()
    stray = site.cloud.plant_copy(model, {model.name.split("-")[1]: "0" * 14})
    reader.run("strays", "INFRA +KIND +ID +NAME", f"aws/us-east-1 +instance +{stray.id} +{stray.name}")
    site.cloud.vanish(stray)


@scenario("from-skypilot.md", LocalSite)
def from_skypilot(reader, site):
    reader.run("check", "local")


@scenario("gpus.md", KubernetesSite)
def gpus(reader, site):
    site.aloft.install("kubectl", f'exec {" ".join(site.cluster.command())} "$@"')
    reader.run("--infra k8s", "CONTEXT +GPU +REQUESTABLE +NODES +TOTAL +ALLOCATED +FREE", "H100 +1, 2, 4, 8 ")
    reader.run("--from", "H100 +1, 2, 4, 8 ")


@scenario("installing.md", LocalSite)
def installing(reader, site):
    reader.replace("kubectl -n aloft exec aloftd-0 -- ", "")
    log_in(reader, site, "ada", "https://aloft.example.com")


@scenario("kubernetes.md", KubernetesSite)
def kubernetes_page(reader, site):
    config = json.loads(site.cluster.kubectl("config", "view", "--minify", "--flatten", "-o", "json"))
    config["contexts"][0]["name"] = config["current-context"] = "prod"
    site.aloft.environment["KUBECONFIG"] = str(site.aloft.write("kubeconfig", json.dumps(config)))
    site.restart()
    reader.run("check", "prod")
    reader.run("--infra k8s ", TRAINED)
    reader.run("k8s/prod", TRAINED)
    reader.run("status", "train .*this one|this one .*train")


@scenario("managed-jobs.md", WellStockedGcp)
def managed_jobs(reader, site):
    write_task(site, WAIT)
    reader.replace(" 12", " 1")
    reader.run("jobs queue", "train")
    with reader.start("jobs logs") as terminal:
        terminal.expect("training")
    reader.run("jobs cancel")
    site.aloft.await_managed(1, "cancelled")


@scenario("managed-jobs.md#deadlines", WellStockedGcp)
def deadlines(reader, site):
    write_task(site, resources={"accelerators": "H100"})
    reader.run("--deadline", TRAINED)
    eventually(lambda: site.nodes() == [], "its machine to be deleted")
    (server,) = site.cloud.destroyed.values()
    assert server.order["scheduling"]["provisioningModel"] == "SPOT"


@scenario("managed-jobs.md#sweeps", LocalSite)
def sweeps(reader, site):
    write_task(site, "echo $LR/$SEED")
    reader.run("--sweep")
    for number in range(1, 7):
        site.aloft.await_managed(number, "succeeded")
    said = {site.aloft.run("jobs", "logs", number).stdout for number in range(1, 7)}
    assert said == {f"{rate}/{seed}\n" for rate in (0.1, 0.01) for seed in (1, 2, 3)}


@scenario("managed-jobs.md#pools", PoolSite)
def pools(reader, site):
    (host,) = site.hosts
    host.add_gpus(2, "NVIDIA L4")
    host.install("pip", "true")
    host.install("python", 'echo "ran $*"')
    site.aloft.write("pool.yaml", yaml_in("managed-jobs.md", "min_workers"))
    reader.run("--num-jobs")
    site.aloft.await_managed_output(2, "ran infer.py 1")
    reader.run("pool status", "gpus")
    reader.run("pool down")
    eventually(lambda: site.nodes() == [], "the workers to be gone")


@scenario("ports.md", PoolSite)
def ports(reader, site):
    (host,) = site.hosts
    reader.run("launch")
    eventually(lambda: re.search(":1F90 0+:0000 0A", host.run("cat /proc/net/tcp*")), "the server to listen")
    reader.run("--endpoints", f"{host.address}:8080")
    reader.run("curl", "Directory listing")


@scenario("prices.md", LocalSite)
def prices(reader, site):
    catalogs.install_real(site.aloft)
    write_task(site, resources={})
    reader.run(
        "--dryrun", r"INFRA +INSTANCE +vCPUs +Mem\(GB\) +GPUS +COST +CHOSEN", "H100:8 .* yes", "^lambda/"
    )
    reader.run("gpus H100:8", "p5.48xlarge")
    reader.run("--all-regions", "us-east-1", "us-west-2")
    assert "aws" not in reader.run("gcp/us-central1", "H100")
    reader.run("gpus -a", "A100", "T4")


@scenario("ssh.md", KubernetesSite)
def openssh(reader, site):
    aloft = site.aloft
    if site.cluster.lab is None:
        raise UnavailableError("it needs the lab's own node, for an image with sshd")
    image = images.import_image(site.cluster.lab, "manual", images.system_with_openssh())
    site.cluster.connect(aloft, default_image=image)
    site.restart()
    # OpenSSH ignores HOME. This way it reaches no host but those of that home's config.
    config = aloft.write("config", f"Include {home_of(aloft)}/.ssh/config\nHost *\n  ProxyCommand false\n")
    for program in "ssh", "scp":
        aloft.install(program, f'exec /usr/bin/{program} -F {config} "$@"')
    aloft.write("data.bin", "sent\n")
    with reader.start("ssh dev") as terminal:
        assert reader.enter(terminal, "$(hostname)").endswith("-head")
    reader.run("scp")
    assert aloft.run("ssh", "dev", "--node", 1, "--", "cat", "data.bin").stdout == "sent\n"
    serve(site, "dev", 8888)
    with spare_port() as port:
        reader.replace("-L 8888", f"-L {port}")
        with reader.start("-L") as terminal:
            terminal.ask("ready")
            assert fetch(port) == "8888\n"
            reader.enter(terminal, "done")


@scenario("team.md", KubernetesSite)
def team(reader, site):
    reader.replace("sudo ", "")
    config = yaml.safe_load(yaml_in("team.md", "workspaces:"))
    del config["daemon"]
    log_in(reader, site, "ann", "https://gpus.example.com:8420", **config)
    shutil.copy(site.aloft.project / "train.yaml", reader.aloft.project)
    reader.run("launch", TRAINED)
    assert [(one["user"], one["workspace"]) for one in reader.aloft.json("status")] == [("ann", "research")]


@scenario("volumes.md", KubernetesSite)
def volumes(reader, site):
    write_task(site, "echo training >/data/note; cat /data/note", volumes={"/data": "data"})
    reader.run("launch", TRAINED)
    reader.run("volumes ls", "data .*100.*train")
    reader.run("volumes delete")
    assert json.loads(site.aloft.run("volumes", "ls", "-o", "json").stdout) == []


@scenario("volumes.md#on-runpod", FakeRunPod, hosts=0)
def network_volumes(reader, site):
    reader.run("apply")
    assert len(site.cloud.volumes) == 1
    site.aloft.run("volumes", "delete", "-y", "data")


@scenario("providers/ssh-pools.md", PoolSite)
def ssh_pools(reader, site):
    site.hosts[0].add_gpus(2)
    reader.run("check", "lab")
    reader.run("gpus", "H100")
    reader.run("launch", TRAINED)


@scenario("providers/gcp.md#gpu-direct", WellStockedGcp, hosts=2, full=True)
def gpu_direct(reader, site):
    """Only until its machines are there: they lack the programs of Container-Optimized OS."""
    with reader.start("--network-tier") as terminal:
        terminal.expect("[Y/n]")
        terminal.type_line("y")
        eventually(lambda: len(site.nodes()) == 2, "the machines")
    assert [len(order["networkInterfaces"]) for order in site.cloud.orders()] == [5, 5]


@scenario("providers/gcp.md#tpus", WellStockedGcp, full=True)
def tpus(reader, site):
    reader.run("launch", TRAINED)
    assert [order["acceleratorType"] for order in site.cloud.orders()] == ["v6e-8"]


def placeholders_of(cloud):
    account = cloud.account
    if cloud.name == "scp":
        return {" KEY": f" {access_key_of(account)}", "SECRET": account.key, "PROJECT": account.id}
    if cloud.name == "vsphere":
        entry = cloud.entries(account)[0]
        shown = {"name": "vcenter.example.com", "username": "aloft@vsphere.local", "password": "PASSWORD"}
        return {text: entry[key] for key, text in shown.items()}
    return {"YOUR_TOKEN" if cloud.name == "seeweb" else "YOUR_KEY": account.key}


def first_launch(reader, site):
    """A cloud's page. If it writes the credentials, they are the only ones."""
    if reader.commands[0].startswith("mkdir"):
        for name in site.cloud.credential_files(site.cloud.account):
            shutil.rmtree(home_of(site.aloft) / Path(name).parent)
        for shown, typed in placeholders_of(site.cloud).items():
            reader.replace(shown, typed)
    # A fake has no other GPU.
    reader.replace(re.search(r"--gpus \S+", reader.commands[-1])[0], "--gpus H100")
    reader.run("launch", TRAINED)
    assert len(site.nodes()) == 1


for fake in all_fakes():
    name = {"do": "digitalocean"}.get(fake.name, fake.name)
    scenario(f"providers/{name}.md", fake, full=not fake.is_exemplary)(first_launch)


def test_every_command_is_run():
    def is_excepted(text):
        return "aloftctl " not in text and any(re.match(pattern, text) for pattern in EXCEPTIONS)

    run = [one for one in COMMANDS if RUNS.match(one.text) and place_of(one) in TRIALS]
    assert [one for one in COMMANDS if one not in run and not is_excepted(one.text)] == []
    assert set(TRIALS) == {place_of(one) for one in run}
    assert [
        pattern for pattern in EXCEPTIONS if not any(re.match(pattern, one.text) for one in COMMANDS)
    ] == []


def test_each_clouds_real_catalog_has_the_gpu_that_its_page_asks_for(idle):
    try:
        catalogs.install_real(idle)
    except UnavailableError as why:
        unavailable(why)
    idle.start()
    idle.write("train.yaml", "run: echo\n")
    clouds = {folder.name for folder in (idle.home / "catalogs").iterdir()}
    launches = [one.text.split() for one in COMMANDS if one.text.startswith("aloftctl launch --infra")]
    priced = [words for words in launches if words[3] in clouds]
    assert priced
    for words in priced:
        assert f"\n{words[3]}/" in idle.run(*words[1:], "--dryrun").stdout


@pytest.mark.parametrize("trial", TRIALS.values())
def test_a_page_works_as_it_is_written(await_trial, trial):
    await_trial(trial)
