"""What every provider must do, as far as it can. After each case the site is audited: no node and no other
object is left, no rule of the vendor's was broken, and no key is in any output, log or stored file."""

import base64
import json
import re
import shutil
from urllib.parse import unquote_to_bytes

import pytest
from harness.clouds import all_fakes
from harness.clouds.fake import RETRY_AFTER_SECONDS, Can, Fault, Verb
from harness.sites import KubernetesSite, LocalSite, PoolSite, eventually
from harness.suite import Suite

PROVIDERS = [*all_fakes(), LocalSite, KubernetesSite, PoolSite]
NAMED_BY_LABEL = [fake for fake in all_fakes() if getattr(fake, "own_name_at", ())]

suite = Suite()
label_suite = Suite()


def await_listings(cloud, count):
    """Lets aloft look that many more times."""
    goal = len(cloud.seen(Verb.LIST)) + count
    eventually(lambda: len(cloud.seen(Verb.LIST)) >= goal, f"{count} more listings")


def cluster_id_of(machine):
    return re.fullmatch(r"train-([0-9a-f]+)-\d+-head", machine.name)[1]


def readings_of(body):
    """As sent, unquoted, and each stretch that may be base64, as a start-up script often is."""
    plain = unquote_to_bytes(body).replace(b"\\/", b"/")
    stretches = re.findall(rb"(?:[A-Za-z0-9+/]{4}){4,}(?:[A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?", plain)
    return [body, plain, *map(base64.b64decode, stretches)]


def assert_runs_once_on_one_machine(site):
    site.await_state("up")
    eventually(lambda: site.aloft.job("train", 1)["state"] == "succeeded", "the job")
    assert site.exec("cat ~/runs") == "ran\n"
    assert len(site.nodes()) == 1


@suite.case()
def a_node_that_vanishes_is_shown_and_can_be_replaced(site):
    site.launch("true")
    (first,) = site.nodes()
    site.vanish(first)
    eventually(lambda: site.refreshed_state() == "degraded", "the loss to show")
    assert site.status()["reason"]
    assert site.launch("echo again").stdout == "again\n"
    (second,) = site.nodes()
    assert second != first


@suite.case(cloud=True)
def strays_are_listed_and_what_is_known_to_be_finished_is_swept(site):
    aloft, cloud = site.aloft, site.cloud
    site.launch("true")
    model = site.machine()
    owner = json.loads(aloft.run("daemon", "status", "-o", "json").stdout)["identity"]
    stray = cloud.plant_copy(model, {cluster_id_of(model): "0" * 14})
    foreign = cloud.plant_copy(model, {cluster_id_of(model): "1" * 14, owner: "f" * len(owner)})
    assert [(one["id"], one["name"]) for one in aloft.json("strays")] == [(stray.id, stray.name)]
    site.down()
    late = cloud.plant_copy(model, {})
    eventually(lambda: late.id not in [one.id for one in cloud.machines()], "the sweep")
    assert sorted(site.nodes()) == sorted([stray.name, foreign.name])
    aloft.run("strays", "--delete", "-y")
    eventually(lambda: site.nodes() == [foreign.name], "the stray's deletion")
    assert aloft.json("strays") == []
    cloud.vanish(foreign)


@suite.case(cloud=True)
def a_copy_that_is_named_after_a_node_is_left_alone(site):
    cloud = site.cloud
    site.launch("true")
    model = site.machine()
    copy = cloud.plant_copy(model, {model.name: f"backup-{model.name}"})
    assert site.refreshed_state() == site.refreshed_state() == "up" and cloud.seen(Verb.TERMINATE) == []
    site.down()
    await_listings(cloud, 1)
    assert site.aloft.json("strays") == []
    # There it is in the cluster's own resource group, which goes whole.
    if cloud.name != "azure":
        assert site.machine().id == copy.id
        cloud.vanish(copy)


@suite.case(Can.SEVERAL_NODES, hosts=2, quick=True)
def several_nodes_run_a_job_and_know_each_other(site):
    script = "echo $SKYPILOT_NODE_RANK/$SKYPILOT_NUM_NODES $SKYPILOT_NUM_GPUS_PER_NODE $SKYPILOT_NODE_IPS"
    lines = sorted(site.launch("--num-nodes", 2, script).stdout.splitlines())
    head, worker = (line.partition(") ")[2].split() for line in lines)
    assert (head[:2], worker[:2]) == (["0/2", "1"], ["1/2", "1"])
    assert head[2:] == worker[2:] and len(head[2:]) == 2
    assert len(set(site.nodes())) == 2


@suite.case(smoke=True)
def a_job_runs_on_its_files_and_down_leaves_nothing(site):
    site.aloft.run("check", site.infra.split("/")[0])
    site.aloft.write("word", "hello")
    task = site.aloft.task(workdir=".", setup="cp word ~/kept", run="cat ~/kept; echo; exit 3")
    assert site.launch(task, code=100).stdout == "hello\n"
    assert site.aloft.job("train", 1)["exit_code"] == 3
    assert site.refreshed_state() == "up"
    assert len(site.nodes()) == 1
    site.down()
    assert site.status() == {}
    site.audit()


@suite.case(cloud=True, quick=True)
def no_key_of_the_clouds_reaches_a_node(site):
    site.launch("echo left-at-home > ~/.note")
    # All is read before any is printed, since the job's own log may be among it.
    node = site.exec("--env", "MARK=in-env", """all=$(env; grep -rhI '' ~); echo "$all" """)
    assert "MARK=in-env" in node and "left-at-home" in node.splitlines()
    bodies = [call.body for call in site.cloud.seen(Verb.CREATE)]
    assert any(bodies) and site.cloud.secrets()
    for secret in site.cloud.secrets():
        assert secret not in node
        assert not any(secret.encode() in text for body in bodies for text in readings_of(body))


@suite.case(cloud=True, quick=True)
def no_capacity_fails_over_to_the_next_region(site):
    first, second = site.cloud.regions
    site.cloud.inject(Fault.NO_CAPACITY, Verb.CREATE, region=first)
    assert site.launch("echo here").stdout == "here\n"
    assert site.machine().region == second
    assert site.status()["infra"].startswith(f"{site.infra}/{second}")
    assert site.cloud.seen(Verb.CREATE)[0].region == first


@suite.case(cloud=True)
def a_lost_reply_makes_no_second_machine_although_the_listing_lags(site):
    cloud = site.cloud
    cloud.lags = True
    cloud.inject(Fault.LOST_REPLY, Verb.CREATE, times=1)
    site.launch("--async", "echo ran >> ~/runs")
    eventually(cloud.machines, "the create")
    # A cloud with an idempotency key is simply asked again.
    goal = len(cloud.seen(Verb.LIST)) + 3
    eventually(lambda: len(cloud.seen(Verb.LIST)) >= goal or len(cloud.seen(Verb.CREATE)) > 1, "another try")
    cloud.heal()
    assert_runs_once_on_one_machine(site)


@suite.case(cloud=True)
def a_daemon_killed_in_mid_create_adopts_its_machine(site):
    cloud = site.cloud
    cloud.lags = True
    cloud.inject(Fault.HELD_REPLY, Verb.CREATE, times=1)
    site.launch("--async", "echo ran >> ~/runs")
    (made,) = eventually(cloud.machines, "the create")
    site.restart()
    # Long enough for a careless daemon to get its turn for a second create.
    began = cloud.calls[-1].at
    slowest = max((limit.interval for limit in cloud.seen(Verb.CREATE)[0].limits), default=0)
    eventually(
        lambda: len(cloud.seen(Verb.CREATE)) > 1 or cloud.calls[-1].at > began + slowest + 5,
        "a time of doubt",
    )
    cloud.heal()
    assert_runs_once_on_one_machine(site)
    assert site.machine().id == made.id


@suite.case(cloud=True)
def a_down_in_mid_create_deletes_what_arrives_late(site):
    cloud = site.cloud
    cloud.lags = True
    cloud.inject(Fault.HELD_REPLY, Verb.CREATE, times=1)
    site.launch("--async", "true")
    eventually(cloud.machines, "the create")
    site.aloft.run("down", "-y", "--async", "train")
    site.aloft.kill()
    # Counted while no daemon runs: after its first looks, the new one may sit out its time of doubt.
    before = len(cloud.seen(Verb.LIST))
    site.aloft.start()
    eventually(lambda: len(cloud.seen(Verb.LIST)) > before, "a listing")
    assert site.refreshed_state() == site.refreshed_state() == "terminating"
    cloud.heal()
    site.await_state(None)
    site.audit()


@suite.case(cloud=True)
def a_create_whose_reply_is_broken_makes_one_machine(site):
    site.cloud.inject(Fault.BROKEN_BODY, Verb.CREATE, times=1)
    site.launch("echo ran >> ~/runs")
    assert_runs_once_on_one_machine(site)


@suite.case(cloud=True)
def a_listing_that_lags_loses_no_node(site):
    cloud = site.cloud
    cloud.lags = True
    site.launch("--async", "echo ran >> ~/runs")
    (made,) = eventually(cloud.machines, "the create")
    # Nobody asks for these, and they come long before the node could be given up.
    await_listings(cloud, 5)
    for _ in range(3):
        assert site.refreshed_state() == "provisioning"
    cloud.heal()
    assert_runs_once_on_one_machine(site)
    assert site.machine().id == made.id and len(cloud.seen(Verb.CREATE)) == 1


@suite.case(cloud=True)
def a_machine_that_was_never_listed_is_deleted(site):
    site.cloud.lags = True
    site.launch("--async", "true")
    eventually(site.cloud.machines, "the create")
    site.down()
    site.audit()


@suite.case(Can.PAGE, cloud=True, hosts=2)
def every_page_of_a_listing_is_read(site):
    site.cloud.page_size = 1
    site.launch("true")
    assert site.launch("echo paged", cluster="other").stdout == "paged\n"
    before = len(site.cloud.seen(Verb.LIST))
    assert [cluster["state"] for cluster in site.aloft.json("status", "-r")] == ["up", "up"]
    assert len(site.cloud.seen(Verb.LIST)) >= before + 2


@suite.case(Can.STOP, cloud=True, quick=True)
def a_stopped_cluster_starts_on_its_own_disk(site):
    site.launch("echo kept > ~/file")
    before = site.machine()
    site.aloft.run("stop", "-y", "train")
    assert site.machine().is_stopped and site.refreshed_state() == "stopped"
    site.restart()
    site.aloft.run("start", "-y", "train")
    assert site.exec("cat ~/file") == "kept\n"
    assert site.machine().id == before.id
    assert len(site.cloud.seen(Verb.STOP)) == len(site.cloud.seen(Verb.START)) == 1


@suite.case(Can.STOP, cloud=True)
def a_start_without_capacity_keeps_the_machine_and_makes_no_other(site):
    site.launch("true")
    site.aloft.run("stop", "-y", "train")
    site.cloud.inject(Fault.NO_CAPACITY, Verb.START)
    assert "capacity" in site.aloft.run("start", "-y", "train", code=1).stderr.lower()
    site.await_state("stopped")
    assert site.machine().is_stopped and len(site.cloud.seen(Verb.CREATE)) == 1


@suite.case(lacks=Can.STOP)
def stop_is_refused_where_there_is_none(site):
    site.launch("true")
    assert "down" in site.aloft.run("stop", "-y", "train", code=1).stderr
    assert site.exec("echo alive") == "alive\n"


@suite.case()
def each_port_has_an_endpoint(site):
    site.launch("--ports", 8080, "true")
    (endpoint,) = site.aloft.json("status", "--endpoints", "train")
    assert endpoint["port"] == 8080 and endpoint["address"].endswith(f":{site.outer_port(8080)}")


@suite.case(Can.FIREWALL, cloud=True)
def ports_are_opened_at_launch_and_later(site):
    def open_ports():
        return [port for port in (8080, 9000, 9001, 9002) if site.cloud.is_open(site.machine(), port)]

    site.launch("--ports", 8080, "true")
    assert open_ports() == [8080]
    site.launch("--ports", "9000-9001", "true")
    assert open_ports() == [8080, 9000, 9001]
    addresses = [one["address"] for one in site.aloft.json("status", "--endpoints", "train")]
    assert f"{site.machine().address}:8080" in addresses
    assert len(site.cloud.seen(Verb.CREATE)) == 1


@suite.case(Can.FIREWALL, cloud=True)
def a_cluster_that_began_with_no_port_can_open_one(site):
    site.launch("true")
    assert not site.cloud.is_open(site.machine(), 8080)
    site.restart()
    site.launch("--ports", 8080, "true")
    assert site.cloud.is_open(site.machine(), 8080)


@suite.case()
def what_is_not_to_be_had_is_refused(site):
    assert "H100" in site.launch("--gpus", "H100:64", "true", code=1).stderr
    site.await_state(None)
    assert site.nodes() == []


@suite.case(cloud=True, hosts=0)
def no_capacity_anywhere_names_each_attempt(site):
    site.cloud.inject(Fault.NO_CAPACITY, Verb.CREATE)
    error = site.launch("true", code=1).stderr.partition("error:")[2]
    assert all(region in error for region in site.cloud.regions) and "capacity" in error.lower()
    site.await_state(None)


@suite.case(cloud=True, hosts=0)
def no_quota_is_told_and_not_tried_again(site):
    site.cloud.inject(Fault.NO_QUOTA, Verb.CREATE)
    assert re.search("quota|limit", site.launch("true", code=1).stderr.partition("error:")[2], re.I)
    regions = [call.region for call in site.cloud.seen(Verb.CREATE)]
    assert regions and len(regions) == len(set(regions))
    site.await_state(None)


@suite.case(cloud=True, hosts=0, quick=True)
def bad_credentials_are_told_with_a_remedy(site):
    site.cloud.inject(Fault.BAD_CREDENTIALS)
    (checked,) = site.aloft.json("check", site.infra, code=1)
    assert checked["hint"]
    assert "hint:" in site.launch("true", code=1).stderr
    site.await_state(None)


@suite.case(cloud=True)
def credentials_that_are_revoked_lose_no_cluster(site):
    site.launch("true")
    site.cloud.inject(Fault.BAD_CREDENTIALS)
    assert site.refreshed_state() == "up"
    site.aloft.run("down", "-y", "--async", "train")
    await_listings(site.cloud, 2)
    assert site.status()["state"] == "terminating" and len(site.nodes()) == 1
    site.cloud.heal()
    site.await_state(None)


@suite.case(cloud=True)
def a_cluster_is_bound_to_its_account_but_not_to_its_key(site):
    aloft, cloud = site.aloft, site.cloud
    site.launch("true")
    cloud.switch_account(aloft)
    site.restart()
    assert site.refreshed_state() == "up"
    aloft.run("down", "-y", "--async", "train")
    site.await_reason("account")
    assert site.status()["state"] == "terminating" and len(site.nodes()) == 1
    cloud.rotate_credentials(aloft)
    site.await_state(None)
    assert site.launch("echo rotated").stdout == "rotated\n"


@suite.case(cloud=True)
def throttled_calls_wait_as_long_as_they_are_asked_to(site):
    cloud = site.cloud
    for verb in Verb.CREATE, Verb.LIST, Verb.TERMINATE:
        cloud.inject(Fault.THROTTLED, verb, times=1)
    site.launch("echo ran >> ~/runs")
    assert_runs_once_on_one_machine(site)
    site.down()
    for verb in Verb.CREATE, Verb.LIST, Verb.TERMINATE:
        refused, repeated, *_ = cloud.seen(verb)
        assert refused.fault == Fault.THROTTLED and repeated.at - refused.at >= RETRY_AFTER_SECONDS


@suite.case(cloud=True)
def a_web_page_or_a_broken_body_never_means_gone(site):
    cloud = site.cloud
    site.launch("true")
    cloud.inject(Fault.BROKEN_BODY, Verb.LIST)
    assert site.refreshed_state() == "up"
    cloud.heal()
    cloud.inject(Fault.WEB_PAGE)
    assert site.refreshed_state() == "up"
    site.aloft.run("down", "-y", "--async", "train")
    site.await_reason("web page")
    await_listings(cloud, 5)
    assert site.status()["state"] == "terminating" and len(site.nodes()) == 1
    cloud.heal()
    site.await_state(None)


@suite.case(cloud=True)
def a_deletion_that_always_fails_holds_up_a_down_only_while_the_machine_is_listed(site):
    cloud = site.cloud
    site.launch("true")
    cloud.inject(Fault.SERVER_ERROR, Verb.TERMINATE)
    site.aloft.run("down", "-y", "--async", "train")
    site.await_reason("500")
    assert site.refreshed_state() == "terminating"
    cloud.vanish(site.machine())
    site.restart()
    site.await_state(None)


@label_suite.case(cloud=True)
def a_copy_with_a_nodes_labels_is_left_alone_also_when_the_node_has_gone(site):
    cloud = site.cloud
    site.launch("touch ~/kept")
    model = site.machine()
    copies = [cloud.plant_backup(model)]
    assert site.refreshed_state() == site.refreshed_state() == "up"
    site.aloft.kill()
    copies.append(cloud.plant_backup(model))
    site.aloft.start()
    assert site.refreshed_state() == "up" and cloud.seen(Verb.TERMINATE) == []
    site.exec("test -e ~/kept")
    site.down()
    site.restart()
    assert site.aloft.json("strays") == []
    assert cloud.machines() == copies
    for copy in copies:
        cloud.vanish(copy)


@label_suite.case(cloud=True)
def a_renamed_node_is_known_by_its_labels_alone(site):
    cloud = site.cloud
    site.launch("true")
    model = site.machine()
    site.aloft.kill()
    cloud.rename(model, "old-{}")
    shutil.rmtree(site.aloft.home / "clouds" / cloud.name)
    site.aloft.start()
    assert site.refreshed_state() == "up"
    copy = cloud.plant_backup(model)
    assert site.refreshed_state() == "up"
    site.down()
    assert site.machine().id == copy.id
    cloud.vanish(copy)


@pytest.mark.parametrize("trial", suite.trials(PROVIDERS) + label_suite.trials(NAMED_BY_LABEL))
def test_conformance(await_trial, trial):
    await_trial(trial)
