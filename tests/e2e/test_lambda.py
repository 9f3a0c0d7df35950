"""What is Lambda's own. test_conformance.py has the rest."""

import pytest
from harness.clouds.fake import Fault, Verb
from harness.clouds.lambda_cloud import FakeLambda
from harness.labs import UnavailableError
from harness.sites import eventually
from harness.suite import Suite
from tiers import unavailable

suite = Suite()


def only_instance(cloud):
    (instance,) = cloud.account.servers.values()
    return instance


@suite.case(cloud=True, hosts=2)
def a_machine_that_shows_up_after_its_replacement_is_deleted(site):
    cloud = site.cloud
    cloud.lags = True
    cloud.inject(Fault.LOST_REPLY, Verb.CREATE, times=1)
    site.launch("--async", "touch ~/kept")
    (late,) = eventually(cloud.machines, "the first launch")
    cloud.lags = False
    site.await_state("up")
    first, second = cloud.seen(Verb.CREATE)
    assert second.at - first.at >= 60
    assert site.nodes() == [late.name, late.name]
    # The new daemon must still know which of the two has the job's files.
    site.restart()
    cloud.heal()
    eventually(lambda: site.refreshed_state() == "up" and len(site.nodes()) == 1, "the surplus to go")
    assert site.machine().id != late.id
    site.exec("test -e ~/kept")


@suite.case(cloud=True)
def a_new_daemon_waits_out_the_old_ones_launch(site):
    first, second = site.cloud.regions
    site.cloud.inject(Fault.NO_CAPACITY, Verb.CREATE, times=1)
    site.launch("--infra", f"lambda/{first}", "true", code=1)
    site.restart()
    site.launch("--infra", f"lambda/{second}", "true")
    assert [call.fault for call in site.cloud.seen(Verb.CREATE)] == [Fault.NO_CAPACITY, None]


@suite.case(cloud=True, hosts=4)
def a_down_does_not_wait_behind_launches(site):
    site.launch("true")
    for name in "abc":
        site.launch("--async", "true", cluster=name)
    site.aloft.run("down", "-y", "--async", "train")
    eventually(lambda: site.cloud.seen(Verb.TERMINATE), "the terminate")
    assert len(site.cloud.seen(Verb.CREATE)) < 4


@suite.case(cloud=True)
def a_region_that_is_listed_as_full_costs_no_launch(site):
    cloud = site.cloud
    first, second = cloud.regions
    cloud.regions_with_capacity = [second]
    assert f"but has in {second}" in site.launch("--infra", f"lambda/{first}", "true", code=1).stderr
    site.await_state(None)
    assert cloud.account.objects["ssh-key"] == {}
    site.launch("true")
    assert [call.region for call in cloud.seen(Verb.CREATE)] == [second]


@suite.case(cloud=True)
def an_odd_listing_ends_no_job_but_a_preemption_does(site):
    site.launch("true")
    instance = only_instance(site.cloud)
    instance.order["name"], name = "renamed in the console", instance.order["name"]
    instance.order["status"] = "unhealthy"
    assert site.refreshed_state() == "up"
    instance.order["name"] = name
    del instance.order["tags"]
    assert site.refreshed_state() == "up"
    instance.order["status"] = "preempted"
    assert site.refreshed_state() == "degraded"
    assert "preempted" in site.status()["reason"]


@suite.case(cloud=True)
def a_copy_with_our_tags_is_left_alone(site):
    site.launch("true")
    with site.cloud.lock:
        copy = site.cloud.plant_copy(site.machine(), {})
        site.cloud.account.servers[copy.id].order["name"] = "my copy"
    assert site.refreshed_state() == "up"
    site.down()
    assert site.machine().id == copy.id
    site.cloud.vanish(copy)


@suite.case(cloud=True)
def without_a_ruleset_to_be_had_only_ports_are_refused(site):
    site.cloud.most_rulesets = 0
    site.launch("true")
    assert "port-forward" in site.launch("--ports", 8080, "true", code=1).stderr
    assert site.exec("echo alive") == "alive\n"


@suite.case(cloud=True)
def the_image_and_labels_are_passed_on_and_the_rest_is_noticed(site):
    resources = {"image_id": "lambda-stack-24-04", "disk_size": 512, "labels": {"team": "a b", "Owner": "me"}}
    errors = site.launch(site.aloft.task(resources={"infra": "lambda"} | resources, run="true")).stderr
    assert "disk_size is ignored on Lambda" in errors and 'label "Owner" is left out' in errors
    order = only_instance(site.cloud).order
    assert order["image"] == {"family": "lambda-stack-24-04"}
    assert [tag for tag in order["tags"] if not tag["key"].startswith("aloft-")] == [
        {"key": "team", "value": "a b"}
    ]
    assert "spot" in site.launch("--use-spot", "true", cluster="other", code=1).stderr


@pytest.mark.parametrize("trial", suite.trials([FakeLambda]))
def test_lambda(await_trial, trial):
    await_trial(trial)


def test_check_says_what_it_read_and_how_to_mend_it(idle):
    try:
        cloud = FakeLambda(lab=None)
    except UnavailableError as why:
        unavailable(why)

    def check(code):
        done = idle.run("check", "lambda", code=code)
        return done.stdout + done.stderr

    with cloud.running():
        cloud.connect(idle)
        idle.start()
        assert "read the API key in ~/.lambda_cloud/lambda_keys" in check(0)
        for text, complaint in [
            ("hunter2\n", "has no line `api_key = ...`"),
            ("api_key = hunter2 hunter2\n", "is not one word"),
            ("api_key = hunter2\n", "global/invalid-api-key"),
        ]:
            cloud.key_file(idle).write_text(text)
            said = check(1)
            assert complaint in said and "https://cloud.lambda.ai/api-keys" in said and "hunter2" not in said
        cloud.key_file(idle).unlink()
        assert "there is no ~/.lambda_cloud/lambda_keys" in check(1)
    assert cloud.violations == []
