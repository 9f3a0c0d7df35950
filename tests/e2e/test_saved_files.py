"""Each kind of file that people write means the same, however their editor has saved it."""

import json

import pytest
import yaml
from harness.clouds.aws import FakeAws
from harness.clouds.digitalocean_cloud import FakeDigitalOcean
from harness.clouds.gcp_cloud import FakeGcp

SAVERS = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "powershell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
}
TASK = """
# Zoë's task
resources:
  infra: local
run: |
  for word in $GREETING \\
      $WHO; do
  \techo "$word"
  done
"""


@pytest.fixture(params=SAVERS)
def saved(request):
    return SAVERS[request.param]


def test_a_task_its_variables_and_the_config(idle, saved):
    (idle.home / "config.yaml").write_bytes(saved("catalog:\n  update: false\n\nworkspaces:\n  ours: {}\n"))
    idle.start()
    variables = idle.write("task.env", saved('GREETING=Grüß\n\nWHO="Zoë"\n'))
    task = idle.write("task.yaml", saved(TASK))
    assert idle.run("launch", "-y", "-w", "ours", "--env-file", variables, task).stdout == "Grüß\nZoë\n"


def test_accents_in_an_old_encoding_draw_a_notice(idle):
    variables = idle.write("task.env", "A=a\nWHO=Zoë\n".encode("cp1252"))
    said = idle.run(
        "validate", "--env-file", variables, idle.write("task.yaml", TASK.encode("cp1252"))
    ).stderr
    assert "task.env:2: this is not UTF-8" in said and "task.yaml:2: this is not UTF-8" in said
    assert "UTF-8" not in idle.run("validate", idle.write("task.yaml", TASK.encode("utf-16"))).stderr


def test_a_kubeconfig(kube_lab, idle, saved):
    whole = json.loads(kube_lab.kubectl("config", "view", "--raw", "-o", "json"))
    idle.environment["KUBECONFIG"] = str(idle.write("kubeconfig", saved(yaml.safe_dump(whole))))
    idle.start()
    idle.run("check", "k8s")


@pytest.mark.parametrize("fake", [FakeAws, FakeDigitalOcean, FakeGcp])
def test_credentials(hosts, idle, saved, fake):
    with fake(hosts).running() as cloud:
        cloud.connect(idle)
        for path in (idle.directory / "user").rglob("*"):
            if path.is_file():
                path.write_bytes(saved(path.read_text()))
        idle.start()
        idle.run("check", fake.name)
        idle.stop()


@pytest.mark.parametrize("separator", ",;\t")
def test_a_catalog(idle, separator):
    rows = "instancetype,AcceleratorName,AcceleratorCount,vCPUs,MemoryGiB,SpotPrice,Price,Region\n"
    rows += ",,,,,,,\nbig,H100,1,20,240,,3.5,nyc\n\n"
    catalog = idle.home / "catalogs/do/vms.csv"
    catalog.parent.mkdir(parents=True)
    catalog.write_bytes(rows.replace(",", separator).replace("\n", "\r\n").encode("utf-8-sig"))
    idle.start()
    (offer,) = idle.json("launch", "--dryrun", "--infra", "do", "--gpus", "H100")["candidates"]
    assert (offer["instance_type"], offer["price_usd_per_hour"]) == ("big", 3.5)
    for contents, cause in [
        (
            rows.replace("3.5", "$3.5").replace("\n\n", "\nsmall,L4,1,4,16,,1,nyc\n").encode(),
            'vms.csv:3: Price cannot be "$3.5"',
        ),
        (rows.encode("utf-16"), "vms.csv:1: the file is in UTF-16"),
    ]:
        catalog.write_bytes(contents)
        idle.stop()
        idle.start()
        assert cause in idle.run("launch", "--dryrun", "--infra", "do", "--gpus", "H100", code=1).stderr
