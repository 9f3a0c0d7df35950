"""A managed job on each provider, whose node is deleted behind aloft's back."""

import json

import pytest
from harness.clouds import all_fakes
from harness.clouds.aws import FakeAws
from harness.sites import KubernetesSite, PoolSite, eventually
from harness.suite import Suite

suite = Suite()
with_spot = Suite()


@suite.case()
def a_managed_job_runs_again_on_a_new_node(site):
    aloft = site.aloft
    job = aloft.submit("--infra", site.infra, "--gpus", "H100:1", "echo $SKYPILOT_TASK_ID; sleep 600")

    def task_ids():
        aloft.run("status", "-r", code=None)
        return aloft.run("jobs", "logs", "--no-follow", job, code=101).stdout.split()

    (first_id,) = eventually(task_ids, "the first attempt")
    (first,) = site.nodes()
    site.vanish(first)
    eventually(lambda: task_ids() == [first_id] * 2, "the second attempt")
    assert first not in site.nodes() and aloft.managed_jobs()[job]["recoveries"] == 1
    aloft.run("jobs", "cancel", "-y", job)
    assert site.nodes() == []


@with_spot.case(cloud=True)
def a_deadline_takes_spot_machines_while_it_has_slack_and_recovery_leaves_the_region(site):
    aloft = site.aloft
    job_with = "--infra", "aws", "--gpus", "H100", "--estimated-runtime", "1h"

    def submit(deadline, run):
        return aloft.submit(*job_with, "--deadline", deadline, run)

    def attempts(job):
        aloft.run("status", "-r")
        (task,) = json.loads(aloft.run("jobs", "logs", "-o", "json", job).stdout)["tasks"]
        return [(one["infra"].split("/")[1], one["spot"]) for one in task["attempts"]]

    plan = aloft.run("jobs", "launch", "--dryrun", *job_with, "--deadline", "5h", "true")
    assert "the plan shows on-demand machines" in plan.stderr
    job = submit("5h", "sleep 600")
    assert eventually(lambda: attempts(job), "the first attempt") == [("us-east-1", True)]
    site.vanish(*site.nodes())
    assert eventually(lambda: attempts(job)[1:], "the second attempt") == [("us-west-2", True)]
    aloft.run("jobs", "cancel", "-y", job)
    job = submit("75m", "true")
    aloft.await_managed(job, "succeeded", timeout=240)
    assert attempts(job) == [("us-east-1", False)]


@pytest.mark.parametrize(
    "trial", [*with_spot.trials([FakeAws]), *suite.trials([*all_fakes(), KubernetesSite, PoolSite])]
)
def test_recovery(await_trial, trial):
    await_trial(trial)
