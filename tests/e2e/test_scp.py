"""What is SCP's own. test_conformance.py has the rest."""

import shutil
from pathlib import Path

import pytest
from harness.clouds.fake import Fault, Verb
from harness.clouds.scp_cloud import OUTSIDE, FakeScp
from harness.sites import eventually
from harness.suite import Suite

suite = Suite()


def order_of(site, machine):
    return site.cloud.account.servers[machine.id].order


def calls_of(cloud, action):
    return [call for call in list(cloud.calls) if call.action == action]


def await_refusals_of_a_rule(cloud):
    eventually(lambda: len(calls_of(cloud, "POST /firewall/v2/firewalls/{id}/rules")) >= 2, "tries at a rule")


@suite.case(cloud=True, hosts=2)
def both_layers_admit_ssh_and_the_ports_and_only_peers_the_rest(site):
    cloud = site.cloud
    site.launch("--num-nodes", 2, "--ports", 8080, "true")
    site.launch("--num-nodes", 2, "--ports", "8080-8082", "true")
    head, worker = cloud.machines()
    for machine, peer in (head, worker), (worker, head):
        assert all(cloud.is_open(machine, port) for port in (22, 8080, 8082))
        assert cloud.is_open(machine, 443, "OUT")
        assert cloud.group_passes(machine, "IN", order_of(site, peer)["ip"], 29500)
        assert not cloud.group_passes(machine, "IN", OUTSIDE, 29500)
        assert not cloud.firewall_passes(machine, "IN", 29500)
    rules = cloud.own_firewall_rules()
    site.aloft.run("stop", "-y", "train")
    site.aloft.run("start", "-y", "train")
    assert cloud.own_firewall_rules() == rules


@suite.case(cloud=True, hosts=2)
def a_vanished_servers_rules_go_and_its_successor_gets_the_ports(site):
    cloud = site.cloud
    site.launch("true", cluster="other")
    kept = cloud.own_firewall_rules()
    site.launch("--ports", 8080, "true")
    _, first = cloud.machines()
    cloud.vanish(first)
    site.restart()
    eventually(lambda: site.refreshed_state() == "degraded", "the loss to show")
    site.launch("true")
    _, second = cloud.machines()
    assert cloud.is_open(second, 8080)
    eventually(lambda: first.id not in str(cloud.own_firewall_rules()), "the old rules to go")
    cloud.vanish(second)
    site.restart()
    site.down()
    assert cloud.own_firewall_rules() == kept


@suite.case(cloud=True)
def a_busy_firewall_and_a_killed_daemon_lose_and_double_no_rule(site):
    cloud = site.cloud
    cloud.firewalls_are_busy = True
    site.launch("--async", "true")
    await_refusals_of_a_rule(cloud)
    assert site.status()["state"] == "provisioning"
    cloud.firewalls_are_busy = False
    eventually(cloud.own_firewall_rules, "the first rule")
    site.restart()
    site.await_state("up")
    assert sorted(rule["ruleDirection"] for rule in cloud.own_firewall_rules()) == ["IN", "OUT"]

    cloud.firewalls_are_busy = True
    site.aloft.run("down", "-y", "--async", "train")
    eventually(lambda: not cloud.machines() and not cloud.having("securityGroup"), "all but the rules to go")
    site.restart()
    assert site.status()["state"] == "terminating"
    cloud.firewalls_are_busy = False
    site.await_state(None)


@suite.case(cloud=True)
def what_a_purge_leaves_is_found_without_the_journal(site):
    cloud = site.cloud
    cloud.encodes_scripts = True
    site.launch("true")
    site.aloft.kill()
    shutil.rmtree(site.aloft.home / "clouds/scp")
    site.aloft.start()
    assert site.refreshed_state() == "up"
    cloud.firewalls_are_busy = True
    site.aloft.run("down", "-y", "--async", "train")
    eventually(lambda: not cloud.machines() and not cloud.having("securityGroup"), "all but the rules to go")
    site.aloft.run("down", "-y", "--purge", "train")
    site.restart()
    cloud.firewalls_are_busy = False
    site.aloft.run("strays", "--delete", "-y")
    eventually(lambda: not cloud.leftovers(), "the rules to go")


@suite.case(cloud=True)
def a_server_that_cannot_be_told_is_a_stray_and_hides_no_other(site):
    cloud = site.cloud
    cloud.repeats_scripts = False
    cloud.inject(Fault.LOST_REPLY, Verb.CREATE, times=1)
    site.launch("true")
    own = site.machine()
    unknown = cloud.plant_copy(own, {own.name: "unknown"})
    assert [one["id"] for one in site.aloft.json("strays")] == [unknown.id]
    site.down()
    assert site.machine().id == unknown.id and len(cloud.seen(Verb.CREATE)) == 1
    site.aloft.run("strays", "--delete", "-y")


@suite.case(cloud=True)
def a_copy_with_our_start_script_is_left_alone(site):
    site.launch("true")
    with site.cloud.lock:
        copy = site.cloud.plant_copy(site.machine(), {})
        order = order_of(site, copy)
        order["virtualServerName"] = order["virtualServerName"][:-5] + "-copy"
        order["securityGroupIds"] = []
    assert site.refreshed_state() == "up"
    site.down()
    assert site.machine().id == copy.id
    site.cloud.vanish(copy)


@suite.case(cloud=True)
def a_project_with_no_network_gets_one_that_stays(site):
    cloud = site.cloud
    cloud.account.objects.clear()
    for _ in range(2):
        site.launch("true")
        assert cloud.is_open(site.machine(), 22) and cloud.own_firewall_rules()
        site.down()
        site.restart()
    assert [len(cloud.having(kind)) for kind in ("vpc", "subnet", "internetGateway", "keyPair")] == [1] * 4


@suite.case(cloud=True)
def a_firewall_that_is_switched_off_gets_no_rule(site):
    for firewall in site.cloud.having("firewall"):
        firewall["firewallState"] = "INACTIVE"
    site.launch("--ports", 8080, "true")
    assert site.cloud.is_open(site.machine(), 8080) and site.cloud.own_firewall_rules() == []


@suite.case(cloud=True, hosts=2)
def an_error_fails_a_new_server_over_but_keeps_one_that_has_run(site):
    cloud = site.cloud
    first, second = cloud.regions
    cloud.failing_regions.add(first)
    site.launch("true")
    eventually(lambda: [one.region for one in cloud.machines()] == [second], "the failed server to go")
    for state in "ERROR", "HIBERNATING":
        cloud.odd_states[site.machine().id] = state
        assert site.refreshed_state() == "up"


@suite.case(cloud=True)
def a_403_means_gone_only_for_a_server_that_is_not_listed(site):
    cloud = site.cloud
    cloud.status_of_the_missing = 403
    site.launch("true")
    cloud.forbids_deletion = True
    site.aloft.run("down", "-y", "--async", "train")
    site.await_reason("may not delete servers")
    assert site.status()["state"] == "terminating"
    cloud.vanish(site.machine())
    site.restart()
    site.await_state(None)
    assert cloud.leftovers() == []


@suite.case(cloud=True)
def a_server_that_is_listed_as_deleted_is_gone(site):
    site.launch("true")
    machine = site.machine()
    site.cloud.odd_states[machine.id] = "DELETED"
    eventually(lambda: site.refreshed_state() == "degraded", "the loss to show")
    site.cloud.vanish(machine)


@suite.case(cloud=True)
def a_group_that_is_listed_as_deleted_does_not_hold_up_a_down(site):
    site.launch("true")
    (group,) = site.cloud.having("securityGroup")
    group["securityGroupState"] = "DELETED"
    site.aloft.run("down", "-y", "train")
    for kind in "securityGroup", "groupRule":
        site.cloud.account.objects[kind].clear()


@suite.case(cloud=True)
def an_empty_list_needs_no_contents(site):
    site.cloud.nulls_empty_pages = True
    site.aloft.run("check", "scp")
    site.launch("true")
    site.down()


@suite.case(cloud=True)
def the_task_shapes_the_server_within_scps_limits(site):
    cloud = site.cloud
    assert "300" in site.launch("--disk-size", 301, "true", code=1).stderr
    # The project lacks the cheaper zone.
    del cloud.zones[next(iter(cloud.zones))]
    resources = {"disk_size": 101, "image_id": "IMAGE-own", "labels": {"team": "vision"}}
    site.launch(site.aloft.task(resources=resources, run="true"), cluster="a-name-longer-than-any-servers")
    order = order_of(site, site.machine())
    assert (order["blockStorage"]["diskSize"], order["imageId"]) == (110, "IMAGE-own")
    assert {"tagKey": "team", "tagValue": "vision"} in order["tags"]
    assert [call.region for call in cloud.seen(Verb.CREATE)] == [cloud.regions[1]]


@suite.case(cloud=True, hosts=0)
def check_says_what_it_read_and_how_to_mend_it(site):
    def check(code):
        done = site.aloft.run("check", "scp", code=code)
        return done.stdout + done.stderr

    assert all(region in check(0) for region in site.cloud.regions)
    file = Path(site.aloft.environment["HOME"]) / ".scp/scp_credential"
    good = file.read_text()
    for text, complaint in [
        ("hunter2\n", "has no line `access_key = ...`"),
        (good.replace(site.cloud.account.key, "hunter2 hunter2"), "is not one word"),
        (good.replace(site.cloud.account.key, "hunter2"), "HMAC"),
    ]:
        file.write_text(text)
        said = check(1)
        assert complaint in said and "SCP's console" in said and "hunter2" not in said
    file.unlink()
    assert "there is no ~/.scp/scp_credential" in check(1)


@pytest.mark.parametrize("trial", suite.trials([FakeScp]))
def test_scp(await_trial, trial):
    await_trial(trial)
