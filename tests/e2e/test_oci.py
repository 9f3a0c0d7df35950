"""What is OCI's own. test_conformance.py has the rest."""

import base64
import json
from pathlib import Path

import pytest
from harness.clouds.fake import Fault, Verb
from harness.clouds.oci_cloud import FakeOci, image_id
from harness.clouds.oci_tenancy import ocid
from harness.sites import eventually
from harness.ssh_lab import cloud_config
from harness.suite import Suite

suite = Suite()

PHOENIX = FakeOci.regions[0]


def only_server(site):
    return site.cloud.account.servers[site.machine().id]


def restart_with(site, *, rows=(), files=None, **settings):
    """More rows in the catalog, more files beside it, and settings in the `oci` section."""
    folder = site.aloft.home / "catalogs/oci"
    for name, text in {"vms.csv": site.cloud.catalog + "\n".join(rows), **(files or {})}.items():
        (folder / name).write_text(text)
    site.aloft.configure(oci=site.cloud.settings() | settings)
    site.restart()


@suite.case(cloud=True)
def a_launch_that_fails_in_its_work_request_moves_to_the_next_domain(site):
    restart_with(site, rows=["VM.GPU.A10.1,H100,1,30,240,,2,1,us-phoenix-1,PHX-AD-2"])
    site.cloud.fails_later_in = {"Uocm:PHX-AD-1"}
    refused = site.launch("--infra", f"oci/{PHOENIX}/PHX-AD-1", "true", cluster="other", code=1)
    assert "Out of host capacity" in refused.stderr.partition("error:")[2]
    site.launch("true")
    assert only_server(site).order["availabilityDomain"] == "Uocm:PHX-AD-2"
    assert len(site.cloud.seen(Verb.CREATE)) == 2, "the first domain was asked again"
    eventually(lambda: len(site.cloud.every("vcns")) == 1, "both domains to share one network")


@suite.case(cloud=True)
def a_create_that_times_out_is_not_made_again_elsewhere(site):
    site.cloud.inject(Fault.TIMED_OUT, Verb.CREATE, times=1)
    site.launch("true")
    assert {call.region for call in site.cloud.seen(Verb.CREATE)} == {site.machine().region}


@suite.case(cloud=True)
def a_flexible_shape_gets_its_size_and_the_task_its_disk_and_labels(site):
    restart_with(site, rows=["VM.Standard.E4.Flex$_8_32,,,8,32,,0.1,0.05,us-phoenix-1,PHX-AD-1"])
    resources = {"infra": "oci", "disk_size": 20, "disk_tier": "low", "labels": {"team": "a b", "a.b": "c"}}
    errors = site.aloft.run(
        "launch", "-y", "-c", "train", site.aloft.task(resources=resources, run="true")
    ).stderr
    assert "raised to 50 GB" in errors and 'label "a.b" is left out' in errors
    order = only_server(site).order
    assert (order["shape"], order["shapeConfig"]) == ("VM.Standard.E4.Flex", {"ocpus": 4, "memoryInGBs": 32})
    assert order["freeformTags"]["team"] == "a b"
    assert order["sourceDetails"] == {
        "sourceType": "image",
        "imageId": image_id("Canonical-Ubuntu-22.04-2026.10.20-0"),
        "bootVolumeSizeInGBs": 50,
        "bootVolumeVpusPerGB": 10,
    }


@suite.case(cloud=True)
def a_spot_node_cannot_stop_and_its_preemption_is_told(site):
    assert "Oracle Linux" in site.launch("--use-spot", "true").stderr
    assert "gen2-gpu" in only_server(site).order["sourceDetails"]["imageId"]
    assert "down" in site.aloft.run("stop", "-y", "train", code=1).stderr
    site.cloud.preempt(site.machine())
    assert site.refreshed_state() == "degraded" and "preempted" in site.status()["reason"]


@suite.case(cloud=True)
def a_shape_that_would_go_on_billing_is_not_stopped(site):
    restart_with(site, rows=["VM.GPU3.1,V100,1,12,90,,3,1.5,us-phoenix-1,PHX-AD-1"])
    site.launch("--gpus", "V100:1", "true")
    assert "down" in site.aloft.run("stop", "-y", "train", code=1).stderr


@suite.case(cloud=True, hosts=2)
def the_users_compartment_network_and_image_are_used_and_kept(site):
    cloud = site.cloud
    work, networks, image = ocid("compartment"), ocid("compartment"), ocid("image")
    cloud.compartments.add(work)
    vcn, private, _, public = cloud.add_users_network(
        PHOENIX, networks, {"prohibitPublicIpOnVnic": True}, {"availabilityDomain": "Uocm:PHX-AD-2"}, {}
    )
    usual = {"default": {"compartment_ocid": work, "image_tag_gpu": "skypilot:gpu"}}
    files = {"images.csv": f"Tag,Region,ImageId\nskypilot:gpu,,{image}\n"}
    restart_with(site, files=files, region_configs=usual | {PHOENIX: {"vcn_ocid": vcn}})
    site.launch("true")
    order = only_server(site).order
    assert (order["compartmentId"], order["sourceDetails"]["imageId"]) == (work, image)

    restart_with(site, region_configs={PHOENIX: {"vcn_subnet": private}})
    assert site.launch("echo inside", cluster="other").stdout == "inside\n"
    vnics = [one.order["createVnicDetails"] for one in cloud.account.servers.values()]
    assert [(one["subnetId"], one["assignPublicIp"]) for one in vnics] == [(public, True), (private, False)]
    # The first cluster stays in the compartment of its launch.
    assert site.refreshed_state() == "up"
    site.aloft.run("down", "-y", "--all")
    assert len(cloud.every("vcns")) == 1 and len(cloud.every("subnets")) == 3


@suite.case(cloud=True, hosts=0)
def wrong_settings_are_told_and_leave_no_cluster(site):
    for settings, complaint in [
        ({"default": {"compartment_ocid": ocid("compartment")}}, "oci.region_configs"),
        ({"default": {"compartment_ocid": "../work"}}, "ocid1.compartment."),
        ({"default": {"vcn_ocid": ocid("vcn")}}, "belongs to one region"),
        ({PHOENIX: {"vcn_subnet": ocid("subnet")}}, "vcn_subnet"),
    ]:
        restart_with(site, region_configs=settings)
        assert complaint in site.launch("--infra", f"oci/{PHOENIX}", "true", code=1).stderr
        site.await_state(None)


@suite.case(cloud=True, hosts=0)
def only_regions_that_the_tenancy_can_use_are_called(site):
    cloud = site.cloud
    cloud.subscribed = [PHOENIX]
    cloud.inject(Fault.NO_CAPACITY, Verb.CREATE)
    assert "not subscribed" in site.launch("--infra", f"oci/{cloud.regions[1]}", "true", code=1).stderr
    cloud.denied = {"GET /tenancies/{id}/regionSubscriptions"}
    site.restart()
    site.launch("true", code=1)
    assert [call.region for call in cloud.seen(Verb.CREATE)] == [PHOENIX]
    site.await_state(None)


@suite.case(cloud=True)
def a_404_or_an_odd_listing_never_means_gone(site):
    cloud = site.cloud
    site.launch("true")
    for oddity in [
        {"lifecycleState": "HIBERNATING"},
        {"lifecycleState": None},
        {"displayName": "renamed in the console"},
        {"freeformTags": None},
        {"freeformTags": None, "displayName": None},
    ]:
        cloud.oddities = {site.machine().id: oddity}
        assert site.refreshed_state() == "up"
    cloud.oddities = {}
    cloud.denied = {"GET /instances", "DELETE /instances/{id}"}
    assert site.refreshed_state() == "up"
    site.aloft.run("down", "-y", "--async", "train")
    site.await_reason("list the instances")
    cloud.denied = {"DELETE /instances/{id}"}
    site.await_reason("terminate an instance")
    assert site.status()["state"] == "terminating" and len(site.nodes()) == 1
    cloud.denied = set()
    site.await_state(None)


@suite.case(cloud=True)
def an_instance_that_was_moved_to_another_compartment_is_followed(site):
    cloud = site.cloud
    site.launch("true")
    cloud.compartments.add(elsewhere := ocid("compartment"))
    only_server(site).order["compartmentId"] = elsewhere
    site.restart()
    site.aloft.run("stop", "-y", "train")
    site.aloft.run("start", "-y", "train")
    assert site.exec("echo moved") == "moved\n"
    site.down()
    site.audit()


@suite.case(cloud=True, hosts=0)
def a_network_that_no_listing_shows_is_made_once_and_deleted(site):
    cloud = site.cloud
    restart_with(site, rows=["VM.GPU.A10.1,H100,1,30,240,,2,1,us-phoenix-1,PHX-AD-2"])
    cloud.hides_networks = True
    cloud.inject(Fault.NO_CAPACITY, Verb.CREATE)
    site.launch("--infra", f"oci/{PHOENIX}", "true", code=1)
    assert len(cloud.seen(Verb.CREATE)) == 2
    site.await_state(None)


@suite.case(cloud=True)
def what_a_purged_cluster_leaves_is_listed_and_deleted(site):
    site.launch("true")
    site.cloud.vanish(site.machine())
    site.cloud.denied = {"DELETE /{collection}/{id}"}
    site.aloft.run("down", "-y", "--async", "train")
    site.await_reason("delete the cluster's")
    site.aloft.run("down", "-y", "--purge", "train")
    kinds = {one["kind"] for one in site.aloft.json("strays")}
    assert kinds == {"boot-volume", "security-group", "subnet", "internet-gateway", "vcn"}
    site.cloud.denied = set()
    site.aloft.run("strays", "--delete", "-y")


@suite.case(cloud=True)
def a_boot_volume_that_was_renamed_is_kept(site):
    cloud = site.cloud
    site.launch("true")
    with cloud.lock:
        (volume,) = cloud.every("bootVolumes")
        volume["displayName"] = f"keep-{volume['displayName']}"
        cloud.users_own.add(volume["id"])
    cloud.vanish(site.machine())
    site.down()
    assert cloud.every("bootVolumes") == [volume] and site.aloft.json("strays") == []


@suite.case(cloud=True)
def many_ports_are_opened_and_the_guest_stops_rejecting_them(site):
    ports = list(range(8000, 8060, 2))
    site.launch(site.aloft.task(resources={"ports": ports}, run="true"))
    assert [port for port in range(8000, 8060) if site.cloud.is_open(site.machine(), port)] == ports

    server = only_server(site)
    (command,) = cloud_config(base64.b64decode(server.order["metadata"]["user_data"]).decode())["runcmd"]
    reject = "-j REJECT --reject-with icmp-host-prohibited"
    kept = "-A InstanceServices -p tcp -j REJECT --reject-with tcp-reset\n"
    rules = server.host.disk / "etc/iptables/rules.v4"
    rules.parent.mkdir(exist_ok=True)
    rules.write_text(f"-A INPUT {reject}\n-A FORWARD {reject}\n{kept}")
    server.host.install("iptables", 'echo "$@"')
    said = server.host.run(command, user="root")
    assert said == f"-w -D INPUT {reject}\n-w -D FORWARD {reject}\n" and rules.read_text() == kept


@pytest.mark.parametrize("trial", suite.trials([FakeOci]))
def test_oci(await_trial, trial):
    await_trial(trial)


@pytest.mark.full
def test_check_reads_a_profile_and_says_how_to_mend_it(idle):
    cloud = FakeOci(lab=None)

    def check(code):
        return json.dumps(idle.json("check", "oci", code=code))

    with cloud.running():
        cloud.connect(idle)
        idle.environment["OCI_CLI_PROFILE"] = "work"
        idle.start()
        config = Path(idle.environment["HOME"]) / ".oci/config"
        (config.parent / "token").write_text(cloud.session_token + "\n")
        default = config.read_text()
        assert "has no profile" in check(1)
        for line, code, expected in [
            ("", 0, "it can use us-phoenix-1, eu-frankfurt-1"),
            ("user=\nsecurity_token_file=~/.oci/token", 0, "it can use"),
            ("pass_phrase=hunter2", 1, "passphrase is wrong"),
            ("key_file=hunter2", 1, "no valid key_file"),
            ("region=hunter2/", 1, "no valid region"),
            ('fingerprint=hunter2"', 1, "no valid fingerprint"),
            ("fingerprint=00:00", 1, "NotAuthenticated"),
        ]:
            config.write_text(f"{default}[work]\n{line}\n")
            said = check(code)
            assert expected in said and "hunter2" not in said
        config.unlink()
        assert "there is no ~/.oci/config" in check(1)
    assert cloud.violations == []
