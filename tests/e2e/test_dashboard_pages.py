"""The dashboard in Chromium: what each page shows."""

import json
import re
from datetime import UTC, datetime

import pytest
from dashboard_readers import after_gate, apply_pool, launch
from harness.clouds.aws import FakeAws
from harness.clouds.fake import Fault, Verb
from playwright.sync_api import expect


def test_empty_and_missing_things_say_what_to_do(reader):
    for route, advice in {
        "clusters": "aloftctl launch",
        "jobs": "aloftctl jobs launch",
        "pools": "aloftctl jobs pool apply",
        "volumes": "aloftctl volumes apply",
        "costs": "Nothing has run yet",
        "clusters/nothing": "aloftctl status",
        "jobs/9": "aloftctl jobs queue",
        "pools/nothing": "aloftctl jobs pool status",
        "infra/nothing": "aloftctl check",
        "users/nothing": "aloftctl users",
        "workspaces/nothing": "aloftctl workspaces",
        "nowhere": "There is no such page",
        "clusters/%E0": "There is no such page",
        "clusters/%2E%2E/jobs/1": "There is no such page",
    }.items():
        reader.go(route)
        expect(reader.main).to_contain_text(advice)


def test_clusters_come_and_go_by_events_and_the_address_keeps_the_view(local, reader):
    for name in "node-10", "node-9", "other":
        launch(local.aloft, name)
    expect(reader.clusters).to_have_count(3)

    reader.field("Search clusters").fill("NODE")
    reader.button("Name").click()
    expect(reader.clusters).to_have_text(["node-9", "node-10"])
    reader.button("Name").click()
    reader.page.get_by_role("button", name="up 2").click()
    assert reader.page.url.endswith("#/clusters?q=NODE&sort=-name&state=up")
    reader.page.reload()
    expect(reader.clusters).to_have_text(["node-10", "node-9"])

    reader.page.get_by_role("link", name="node-9").focus()
    launch(local.aloft, "node-11")
    expect(reader.clusters).to_have_text(["node-11", "node-10", "node-9"])
    expect(reader.page.get_by_role("link", name="node-9")).to_be_focused()

    reader.confirm("Down node-10", "Back")
    reader.confirm("Down node-11", "Take down")
    expect(reader.page.get_by_text("node-11 is gone.")).to_be_visible()
    expect(reader.clusters).to_have_text(["node-10", "node-9"])
    assert not local.aloft.cluster("node-11")

    reader.field("Search clusters").fill("nothing")
    reader.button("Clear the filters").click()
    expect(reader.clusters).to_have_count(3)


def test_a_cluster_shows_its_nodes_queue_task_and_live_log(local, reader):
    gate = local.aloft.directory / "gate"
    run = f"echo first $SKYPILOT_NODE_RANK; {after_gate(gate)}; echo second $SKYPILOT_NODE_RANK; sleep 600"
    task = local.aloft.task(name="fit", num_nodes=2, secrets={"KEY": "hush-hush"}, setup="true", run=run)
    launch(local.aloft, "train", "--ports", 8888, task)
    reader.page.get_by_role("link", name="train").click()
    expect(reader.rows("nodes")).to_contain_text(["head", "worker1"])
    expect(reader.main).to_contain_text("8888 → 127.0.0.1:8888")
    expect(reader.panel("Timeline").get_by_role("listitem").first).to_contain_text("provisioning")
    expect(reader.panel("Timeline").get_by_role("listitem").last).to_contain_text("up")

    reader.page.get_by_role("link", name="#1 fit").click()
    expect(reader.panel("Task")).to_contain_text(run)
    expect(reader.panel("Task")).to_contain_text("KEY")
    assert "hush-hush" not in reader.page.content()
    expect(reader.log_lines).to_have_count(2)
    gate.touch()
    expect(reader.log_lines).to_have_count(4)
    reader.field("Rank").select_option("1")
    expect(reader.log_lines).to_have_text(["rank 1 first 1", "rank 1 second 1"])
    reader.field("Filter lines").fill("SEC")
    expect(reader.log_lines).to_have_text(["rank 1 second 1"])

    reader.confirm("Cancel job 1", "Cancel the job")
    expect(reader.main.locator("header")).to_contain_text("cancelled")
    assert local.aloft.job("train", 1)["state"] == "cancelled"

    local.aloft.run("down", "-y", "train")
    reader.go("clusters/train")
    expect(reader.main).to_contain_text("This cluster is gone")
    expect(reader.log_lines).to_have_count(4)


def test_a_managed_job_shows_each_attempt_and_its_log(local, reader):
    aloft = local.aloft
    count = aloft.directory / "count"
    job = aloft.submit(
        "-n", "fit", "--infra", "local", f"echo >>{count}; echo try $(wc -l <{count}); sleep 600"
    )
    reader.go(f"jobs/{job}")
    expect(reader.log_lines).to_have_text(["try 1"])
    aloft.run("down", "-y", aloft.managed_jobs()[job]["cluster"])
    expect(reader.rows("attempts")).to_contain_text(["interrupted", "running"])
    expect(reader.log_lines).to_have_text(["try 2"])
    expect(reader.panel("Timeline")).to_contain_text("recovering")

    reader.page.get_by_role("button", name="Attempt 1 of fit").click()
    expect(reader.log_lines).to_have_text(["try 1"])
    reader.page.reload()
    expect(reader.log_lines).to_have_text(["try 1"])

    reader.confirm(f"Cancel job {job}", "Cancel the job")
    expect(reader.main.locator("header")).to_contain_text("cancelled")


def test_sweeps_and_pipelines_are_one_row_each(local, reader):
    aloft = local.aloft
    stages = "".join(
        f"---\nname: {name}\nresources: {{infra: local}}\nrun: echo in {name}\n" for name in "ba"
    )
    aloft.submit(aloft.write("pipeline.yaml", f"name: report\n{stages}"))
    aloft.submit("-n", "tune", "--infra", "local", "--sweep", "LR=1,2,3", "--max-parallel", 1, "sleep 600")
    reader.go("jobs")
    expect(reader.names("jobs")).to_contain_text(["sweep: 3 jobs", "2 tasks"])
    expect(reader.rows("jobs").first).to_contain_text("1 running, 2 pending")

    reader.button("Jobs of sweep 2").click()
    reader.button("Tasks of job 1").click()
    reader.page.reload()
    expect(reader.names("jobs")).to_contain_text(["tune", "LR=3", "LR=2", "LR=1", "report", "b", "a"])
    reader.confirm("Cancel sweep 2", "Cancel the sweep")
    expect(reader.rows("jobs").first).to_contain_text("3 cancelled")

    reader.page.get_by_role("link", name="b", exact=True).click()
    expect(reader.rows("tasks")).to_contain_text(["succeeded", "succeeded"])
    expect(reader.log_lines).to_have_text(["in b"])


@pytest.mark.full
def test_a_pool_shows_its_workers_and_can_be_resized(local, reader):
    aloft = local.aloft
    apply_pool(aloft)
    aloft.submit("-n", "infer", "-p", "gpus", "sleep 600")
    reader.go("pools")
    reader.page.get_by_role("link", name="gpus").click()
    expect(reader.rows("workers")).to_contain_text([re.compile("busy.*#1")])
    expect(reader.names("jobs")).to_have_text(["#1 infer"])

    reader.button("Resize gpus").click()
    reader.dialog.get_by_label("Workers").fill("2")
    reader.page.keyboard.press("Enter")
    expect(reader.rows("workers")).to_contain_text(["busy", "ready"])
    reader.confirm("Down gpus", "Take down")
    expect(reader.main).to_contain_text("There is no such pool")


def test_infra_shows_what_works_and_what_is_free(local, reader):
    reader.go("infra")
    expect(reader.rows("providers").filter(has_text="works")).to_contain_text(["local"])
    expect(reader.field("GPUs by model")).to_contain_text("4 of 4 free")
    reader.page.get_by_role("link", name="local").click()
    launch(local.aloft, "train", "--gpus", "H100:3", "true")
    expect(reader.field("Map of H100 nodes").get_by_label("1 of 4 H100 free")).to_be_visible()
    reader.page.get_by_role("link", name="1 cluster").click()
    expect(reader.clusters).to_have_text(["train"])


@pytest.mark.full
def test_a_cloud_cluster_fails_over_costs_money_stops_and_starts(hosts, idle, new_reader):
    with FakeAws(hosts).running() as cloud:
        cloud.connect(idle, workspaces={"default": {"budget": {"usd_per_hour": 10, "usd_per_month": 900}}})
        idle.start()
        cloud.inject(Fault.NO_CAPACITY, Verb.CREATE, region="us-east-1")
        idle.run("launch", "-y", "-c", "train", "--infra", "aws", "--gpus", "H100:1", "true")
        reader = new_reader(idle, polls=True)
        expect(reader.rows("clusters")).to_contain_text(["$7.20/h"])
        reader.go("workspaces/default")
        expect(reader.field("Budget")).to_contain_text("$7.20 of $10")
        expect(reader.page.get_by_role("img", name="of $900. At $7.20 an hour")).to_be_visible()
        reader.page.get_by_text("By day").click()
        expect(reader.names("spend by day").first).to_contain_text(str(datetime.now(UTC).day))

        reader.go("clusters/train")
        expect(reader.panel("Timeline")).to_contain_text(re.compile("attempt 1 on aws/us-east-1.* failed"))
        reader.confirm("Stop train", "Stop")
        expect(reader.page.get_by_text("train is stopped.")).to_be_visible()
        reader.confirm("Start train", "Start")
        expect(reader.page.get_by_text("train is up.")).to_be_visible()
        reader.confirm("Down train", "Take down")
        expect(reader.main).to_contain_text("This cluster is gone")
        assert cloud.machines() == []
        reader.go("costs")
        expect(reader.rows("clusters")).to_contain_text([re.compile(r"train.*gone.*\$0\.\d\d$")])


@pytest.mark.full
def test_volumes_show_who_uses_them(on_kubernetes, new_reader):
    aloft = on_kubernetes
    reader = new_reader(aloft, polls=True)
    reader.go("volumes")
    aloft.run("volumes", "apply", "-y", "--name", "data", "--size", "2Gi")
    expect(reader.rows("volumes")).to_contain_text([re.compile("data.*ready.*2 GiB")])
    aloft.run(
        "launch", "-y", "-c", "train", "--infra", "k8s", aloft.task(volumes={"/data": "data"}, run="true")
    )
    expect(reader.rows("volumes")).to_contain_text([re.compile("in use.*train.*1 pod")])
    expect(reader.button("Delete data")).to_have_count(0)

    aloft.run("down", "-y", "train")
    reader.confirm("Delete data", "Delete")
    expect(reader.main).to_contain_text("No volumes")
    assert json.loads(aloft.run("volumes", "ls", "-o", "json").stdout) == []
