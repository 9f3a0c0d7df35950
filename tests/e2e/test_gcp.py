"""What is GCP's own, but for TPUs. test_conformance.py has the rest."""

import json
from pathlib import Path

import pytest
from gcp_stock import WellStockedGcp, regions_of
from harness.clouds.fake import Fault, Verb
from harness.clouds.gcp_cloud import FakeGcp
from harness.clouds.gcp_project import CREDENTIALS, project_of
from harness.clouds.gcp_servers import metadata_of
from harness.labs import UnavailableError
from harness.sites import eventually
from harness.suite import Suite
from tiers import unavailable

suite = Suite()

OWN_IMAGE = "projects/mine/global/images/tcpx"
GPU_DIRECT = ["--gpus", "H100:8", "--network-tier", "best"]


def configure(site, **settings):
    site.aloft.configure(gcp=site.cloud.settings() | settings)


def queueing(site, **group):
    settings = {"managed_instance_group": {"run_duration": 3600} | group, "placement_policy": "compact"}
    return site.aloft.task(config={"gcp": settings}, run="echo granted")


@suite.case(cloud=True)
def a_workspace_launches_in_its_own_project(site):
    ours = project_of(site.cloud.account)
    workspaces = {"theirs": {"gcp": {"project_id": "other"}}, "ours": {"gcp": {"project_id": ours}}}
    site.aloft.configure(gcp=site.cloud.settings(), workspaces=workspaces)
    assert "projects/other" in site.aloft.run("check", "-w", "theirs", "gcp", code=1).stdout
    site.launch("-w", "ours", "true")


@suite.case(cloud=True, quick=True)
def a_workspace_launches_with_its_own_key(site):
    usual = site.aloft.directory / "user" / CREDENTIALS
    own = usual.rename(site.aloft.directory / "own.json")
    site.cloud.switch_account(site.aloft)
    workspaces = {
        name: {"gcp": {"credentials_file_path": str(path)}} for name, path in [("ours", own), ("odd", "/no")]
    }
    site.aloft.configure(gcp=site.cloud.settings(), workspaces=workspaces)
    assert "there is no /no" in site.aloft.run("check", "-w", "odd", "gcp", code=1).stdout
    site.launch("-w", "ours", "true")
    usual.unlink()
    site.restart()
    assert site.refreshed_state() == "up" and len(site.nodes()) == 1


@suite.case(cloud=True, hosts=2)
def gpu_direct_fails_over_keeps_its_networks_and_ends_with_nothing(site):
    cloud = site.cloud
    first, second = cloud.regions
    cloud.inject(Fault.NO_CAPACITY, Verb.CREATE, region=first)
    site.launch(*GPU_DIRECT, "--num-nodes", 2, "--image-id", OWN_IMAGE, "true")
    assert [call.region for call in cloud.seen(Verb.CREATE)] == [first, second]
    eventually(lambda: regions_of(cloud.made("subnetworks")) == [second] * 5, "the first subnets to go")
    assert regions_of(cloud.made("resourcePolicies")) == [second]
    networks = cloud.made("networks")
    assert [network["mtu"] for network in networks.values()] == [8244] * 5
    assert sum(call.action.startswith("POST") and "/global/" in call.action for call in cloud.calls) == 5 + 6
    assert {rule["network"] for rule in cloud.made("firewalls").values()} == set(networks)
    order = cloud.orders()[0]
    interfaces = [(one["network"], one["nicType"]) for one in order["networkInterfaces"]]
    assert interfaces == [(network, "GVNIC") for network in sorted(networks)]
    assert order["resourcePolicies"] == list(cloud.made("resourcePolicies"))
    assert all(cloud.is_open(machine, 22) for machine in cloud.machines())
    assert site.aloft.json("strays") == []
    site.down()
    site.audit()


@suite.case(cloud=True, hosts=0)
def gpu_direct_without_capacity_anywhere_leaves_nothing(site):
    site.cloud.inject(Fault.NO_CAPACITY, Verb.CREATE)
    site.launch(*GPU_DIRECT, "true", code=1)
    site.await_state(None)
    site.audit()


@suite.case(cloud=True, hosts=0)
def gpu_direct_is_refused_on_other_machines_before_any_call(site):
    by_config = site.aloft.task(config={"gcp": {"enable_gpu_direct": True}}, run="true")
    for arguments in [by_config], ["--network-tier", "best", "true"]:
        assert "needs a3-highgpu-8g" in site.launch(*arguments, code=1).stderr
    assert site.cloud.calls == []


@suite.case(cloud=True, hosts=0)
def gpu_direct_is_no_way_out_of_the_configured_network(site):
    by_config = site.aloft.task(config={"gcp": {"enable_gpu_direct": True}}, run="true")
    for key, value in ("vpc_name", "corp"), ("subnet_names", ["training"]), ("use_internal_ips", True):
        configure(site, **{key: value})
        for arguments in [*GPU_DIRECT, "true"], ["--gpus", "H100:8", by_config]:
            said = site.launch(*arguments, code=1).stderr
            assert "networks of its own" in said and f"gcp.{key}" in said
    assert site.cloud.calls == []


@suite.case(cloud=True)
def gpu_direct_sets_the_guest_up_and_gives_the_container_its_settings(site):
    cloud = site.cloud
    cloud.lags = True
    site.launch(*GPU_DIRECT, "--async", "true")
    eventually(lambda: any(machine.address for machine in cloud.machines()), "the machine to boot")
    (server,) = cloud.account.servers.values()
    assert "cos-cloud" in server.order["disks"][0]["initializeParams"]["sourceImage"]
    host, log = server.host, server.host.home / "calls"
    log.touch()
    log.chmod(0o666)
    for program in "cos-extensions", "docker", "iptables", "mount":
        host.install(program, f'echo {program} "$@" >>/home/gcpuser/calls; [ "$1" != container ]')
    (script,) = json.loads(metadata_of(server.order)["user-data"].removeprefix("#cloud-config"))["runcmd"]
    host.run(script, user="root")
    calls = log.read_text().splitlines()
    assert calls[0].startswith("cos-extensions install gpu") and "tcpgpudmarxd" in calls[-1]
    assert any(call.endswith("nccl-plugin-gpudirecttcpx install --install-nccl") for call in calls)
    cloud.heal()
    eventually(lambda: "docker create" in log.read_text(), "the jobs' container")
    create = next(call for call in log.read_text().splitlines() if call.startswith("docker create"))
    assert "--device=/dev/nvidia7" in create and "--gpus" not in create
    assert "--env=NCCL_GPUDIRECTTCPX_SOCKET_IFNAME=eth1,eth2,eth3,eth4" in create


@suite.case(cloud=True)
def an_instance_has_no_service_account_by_default(site):
    site.launch("true")
    (order,) = site.cloud.orders()
    assert "serviceAccounts" not in order


@suite.case(cloud=True)
def the_resources_and_settings_reach_the_instance(site):
    cloud = site.cloud
    cloud.give_subnet("corp", cloud.regions[1], "training")
    configure(site, vpc_name="corp", use_internal_ips=True, remote_identity="SERVICE_ACCOUNT")
    task = site.aloft.task(
        resources={"use_spot": True, "disk_tier": "high", "disk_size": 512, "labels": {"team": "vision"}},
        config={"gcp": {"enable_gvnic": True, "placement_policy": "COMPACT"}},
        run="true",
    )
    site.launch("--gpus", "T4", task)
    (order,) = cloud.orders()
    assert order["guestAccelerators"] == [{"acceleratorType": "nvidia-tesla-t4", "acceleratorCount": 1}]
    assert order["scheduling"]["provisioningModel"] == "SPOT" and order["labels"]["team"] == "vision"
    assert (
        order["disks"][0]["initializeParams"].items() >= {"diskType": "pd-ssd", "diskSizeGb": "512"}.items()
    )
    (interface,) = order["networkInterfaces"]
    assert interface["subnetwork"].endswith("/training") and interface["nicType"] == "GVNIC"
    assert "accessConfigs" not in interface and cloud.made("firewalls") == {}
    assert order["serviceAccounts"][0]["email"].startswith("skypilot-v1@") and order["resourcePolicies"]
    assert "spot" in site.aloft.run("stop", "-y", "train", code=1).stderr


@suite.case(cloud=True, hosts=0)
def settings_that_cannot_work_are_refused(site):
    for settings, complaint in [
        ({"placement_policy": "spread"}, "the only policy is compact"),
        ({"vpc_name": "../other"}, "cannot name a network"),
        ({"labels": {"Team": "a"}}, "does not fit on GCP"),
        ({"specific_reservations": ["a/b"]}, "projects/PROJECT/reservations/NAME"),
        ({"managed_instance_group": {"run_duration": 5}}, "10 minutes to 7 days"),
    ]:
        configure(site, **settings)
        assert complaint in site.launch("true", code=1).stderr
    assert site.cloud.calls == []


@suite.case(cloud=True)
def a_named_reservation_beats_a_cheaper_region(site):
    cloud = site.cloud
    shape = {"machineType": "a3-highgpu-1g", "guestAccelerators": [{"acceleratorCount": 1}]}
    cloud.given[cloud.path("zones/europe-west4-a/reservations/ours")] = {
        "name": "ours",
        "status": "READY",
        "specificReservationRequired": True,
        "specificReservation": {"count": "2", "inUseCount": "1", "instanceProperties": shape},
    }
    configure(site, specific_reservations=[cloud.path("reservations/ours")])
    site.launch("true")
    assert site.machine().region == "europe-west4"
    assert cloud.orders()[0]["reservationAffinity"]["values"] == ["ours"]


@suite.case(cloud=True)
def only_an_outage_of_its_own_region_spoils_a_listing_and_none_loses_a_node(site):
    cloud = site.cloud
    cloud.unreachable = ["europe-west4-a"]
    site.launch("true")
    cloud.odd_status = "REPAIRING"
    assert site.refreshed_state() == "up"
    cloud.unreachable = ["us-central1-a"]
    assert site.refreshed_state() == "up"
    site.aloft.run("down", "-y", "--async", "train")
    site.await_reason("out of reach")
    cloud.unreachable = []
    site.await_state(None)


@suite.case(cloud=True)
def a_role_that_cannot_list_groups_can_still_take_a_cluster_down(site):
    site.cloud.unlistable = {"instanceGroupManagers", "instanceTemplates", "resourcePolicies"}
    assert "permission" in site.launch(queueing(site), cluster="other", code=1).stderr
    site.launch("true")


@suite.case(cloud=True, hosts=2)
def a_node_that_has_lost_its_label_is_still_followed_and_a_copy_of_it_is_not(site):
    site.launch("true", cluster="other")
    site.launch("--gpus", "tpu-v6e-8", "true")
    instance, tpu = site.cloud.orders()
    instance["labels"].clear()
    del tpu["labels"]
    model = site.cloud.machines()[0]
    copies = [site.cloud.plant_copy(model, one) for one in ({"other-": "my-other-"}, {"-head": "-backup"})]
    site.restart()
    site.cloud.odd_status = "STOPPED"
    site.aloft.run("status", "-r")
    assert [one["state"] for one in site.aloft.json("status")] == ["stopped"] * 2
    site.aloft.run("down", "-y", "--all")
    assert site.nodes() == [one.name for one in copies]
    for one in copies:
        site.cloud.vanish(one)


def arrival_of(site):
    (entry,) = (site.aloft.home / "clouds/gcp").glob("clusters-*/*")
    return entry


@suite.case(cloud=True)
def a_node_of_an_earlier_release_needs_no_label_and_its_copies_hold_up_no_down(site):
    cloud = site.cloud
    site.launch("true")
    site.aloft.kill()
    arrival_of(site).write_text("")
    (order,) = cloud.orders()
    del order["description"]
    model = site.machine()
    copies = [cloud.plant_copy(model, one) for one in ({"train-": "backup-train-"}, {"-head": "-backup"})]
    order["labels"].clear()
    site.aloft.start()
    assert site.refreshed_state() == "up"
    site.down()
    assert cloud.machines() == copies
    for one in copies:
        cloud.vanish(one)


@suite.case(cloud=True)
def a_down_names_the_copy_that_it_cannot_tell_from_a_node(site):
    cloud = site.cloud
    site.launch("true")
    site.aloft.kill()
    arrival_of(site).unlink()
    del cloud.orders()[0]["description"]
    copy = cloud.plant_copy(site.machine(), {"train-": "backup-train-"})
    site.aloft.start()
    site.aloft.run("down", "-y", "--async", "train")
    site.await_reason(copy.name)
    cloud.vanish(copy)
    site.await_state(None)


@suite.case(cloud=True)
def an_insert_that_ends_over_a_rate_limit_is_sent_anew(site):
    cloud = site.cloud
    cloud.throttled_inserts = 2
    site.launch("true")
    assert [call.region for call in cloud.seen(Verb.CREATE)] == [cloud.regions[0]] * 3


@suite.case(cloud=True)
def a_deletion_whose_operation_fails_is_told_and_ordered_again(site):
    site.launch("true")
    site.cloud.inject(Fault.NO_CAPACITY, Verb.TERMINATE, times=1)
    site.down()
    assert "ZONE_RESOURCE_POOL_EXHAUSTED" in site.aloft.log.read_text()
    assert len(site.cloud.seen(Verb.TERMINATE)) == 2


@suite.case(cloud=True)
def a_managed_group_queues_across_a_restart_and_excludes_the_policy(site):
    cloud = site.cloud
    cloud.granting_regions.clear()
    assert "excludes the compact placement policy" in site.launch("--async", queueing(site)).stderr
    site.await_reason("waits for capacity")
    site.restart()
    assert site.refreshed_state() == "provisioning"
    (request,) = cloud.made("resizeRequests")
    cloud.grant(request)
    site.await_state("up")
    assert cloud.made("resourcePolicies") == {} and len(cloud.seen(Verb.CREATE)) == 1


@suite.case(cloud=True)
def a_managed_group_that_waits_too_long_is_cancelled_for_the_next_region(site):
    cloud = site.cloud
    cloud.granting_regions = {cloud.regions[1]}
    assert site.launch(queueing(site, provision_timeout=5)).stdout == "granted\n"
    assert site.machine().region == cloud.regions[1]
    eventually(lambda: len(cloud.made("instanceTemplates")) == 1, "the first group to go")


@suite.case(cloud=True, hosts=0)
def a_resize_request_that_fails_moves_on_and_a_down_cancels_the_next(site):
    cloud = site.cloud
    cloud.granting_regions.clear()
    site.launch("--async", queueing(site))
    site.await_reason("waits for capacity")
    (request,) = cloud.made("resizeRequests").values()
    request.update(state="FAILED", status={"error": {"errors": [{"code": "QUOTA_EXCEEDED"}]}})
    eventually(lambda: len(cloud.made("resizeRequests")) == 2, "the next region's request")
    site.down()


@pytest.mark.parametrize("trial", suite.trials([WellStockedGcp]))
def test_gcp(await_trial, trial):
    await_trial(trial)


@pytest.mark.full
def test_check_takes_both_kinds_of_credentials_and_says_how_to_mend_them(idle):
    try:
        cloud = FakeGcp(lab=None)
    except UnavailableError as why:
        unavailable(why)

    def check(code):
        done = idle.run("check", "gcp", code=code)
        return done.stdout + done.stderr

    with cloud.running():
        cloud.connect(idle)
        idle.start()
        assert f"project {project_of(cloud.account)} as the service account" in check(0)
        file = Path(idle.environment["HOME"]) / CREDENTIALS
        robot = json.loads(file.read_text())
        cloud.signs_in_as_user = True
        cloud.sign_in(idle)
        assert f"project {project_of(cloud.account)} as a user's account" in check(0)
        user = json.loads(file.read_text())
        for text, complaint in [
            ("hunter2", "is neither"),
            (json.dumps({"type": "external_account"}), "is neither"),
            (json.dumps(robot | {"private_key": "hunter2"}), "key"),
            (json.dumps(user | {"client_id": None}), "has no client_id"),
            (json.dumps(user | {"refresh_token": "hunter2"}), "invalid_grant"),
        ]:
            file.write_text(text)
            said = check(1)
            assert complaint in said and "gcloud auth" in said and "hunter2" not in said
        file.unlink()
        calls = len(cloud.calls)
        assert f"there is no ~/{CREDENTIALS}" in check(1) and len(cloud.calls) == calls
    assert cloud.violations == []
