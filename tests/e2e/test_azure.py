"""What is Azure's own. test_conformance.py has the rest."""

import json
from pathlib import Path

import pytest
from harness.clouds.azure_cloud import FakeAzure
from harness.clouds.azure_resources import TENANT
from harness.clouds.azure_wire import card_settings, resource_id
from harness.clouds.fake import Fault, Verb
from harness.labs import UnavailableError
from harness.sites import eventually
from harness.suite import Suite
from tiers import unavailable

suite = Suite()


def only_server(cloud):
    (server,) = cloud.account.servers.values()
    return server


def configure(site, **section):
    site.cloud.connect(site.aloft, azure=section)


def add_users_group(cloud, name):
    cloud.add_users_own(f"/subscriptions/{cloud.account.id}/resourceGroups/{name}", {"location": "westus"})


@suite.case(cloud=True)
def an_allocation_that_fails_late_fails_over_and_its_machine_is_deleted(site):
    cloud = site.cloud
    first, second = cloud.regions
    cloud.allocates_slowly = True
    cloud.inject(Fault.NO_CAPACITY, Verb.CREATE, region=first)
    site.launch("--async", "true")
    eventually(lambda: cloud.machines() and cloud.seen(Verb.LIST), "aloft to stop following the create")
    cloud.fail_allocation(only_server(cloud))
    site.await_state("up")
    eventually(lambda: [one.region for one in cloud.machines()] == [second], "the failed machine to go")
    assert "AllocationFailed" in site.aloft.run("logs", "--provision", "train").stdout
    site.down()
    site.launch("true")
    assert [call.region for call in cloud.seen(Verb.CREATE)] == [first, second, second]


@suite.case(cloud=True, hosts=0)
def a_failed_allocation_is_a_lack_of_capacity(site):
    site.cloud.inject(Fault.NO_CAPACITY, Verb.CREATE)
    error = site.launch("--infra", "azure/eastus", "true", code=1).stderr
    assert "AllocationFailed" in error and "--retry-until-up" in error and "did not start" not in error
    site.await_state(None)


@suite.case(cloud=True)
def a_create_that_times_out_is_not_made_again_elsewhere(site):
    site.cloud.inject(Fault.TIMED_OUT, Verb.CREATE, times=1)
    site.launch("true")
    assert {call.region for call in site.cloud.seen(Verb.CREATE)} == {site.machine().region}


@suite.case(cloud=True)
def a_machine_has_no_identity_by_default(site):
    site.launch("true")
    assert "identity" not in only_server(site.cloud).order


@suite.case(cloud=True)
def a_users_group_is_emptied_of_ours_alone(site):
    cloud = site.cloud
    add_users_group(cloud, "Team(1)")
    for kind in "virtualNetworks", "disks":
        cloud.add_users_own(
            resource_id(cloud.account.id, "Team(1)", kind, "aloft-notes"), {"location": "eastus"}
        )
    configure(site, resource_group_vm="Team(1)", remote_identity=[{"tr*": "reader"}])
    cloud.keeps_parts = True
    cloud.inject(Fault.NO_CAPACITY, Verb.CREATE, region=cloud.regions[0])
    site.launch("--ports", 8080, "true")
    assert list(cloud.account.objects["resourceGroups"]) == [
        f"/subscriptions/{cloud.account.id}/resourceGroups/Team(1)"
    ]
    eventually(lambda: len(cloud.machines()) == 1, "the failed machine to go")
    (identity,) = cloud.account.servers[site.machine().id].order["identity"]["userAssignedIdentities"]
    assert identity.endswith("/team(1)/providers/Microsoft.ManagedIdentity/userAssignedIdentities/reader")
    disk = only_server(cloud).order["properties"]["storageProfile"]["osDisk"]["name"]
    prefix = disk.rsplit("-", 2)[0]
    for kind, name in [
        ("virtualNetworks", f"{prefix}-peering"),
        ("networkSecurityGroups", f"{prefix}-eastus-copy"),
        ("networkInterfaces", f"{disk}-2"),
        ("publicIPAddresses", f"{prefix}-my-address"),
        ("disks", f"{prefix}-1-data"),
    ]:
        cloud.add_users_own(resource_id(cloud.account.id, "Team(1)", kind, name), {"location": "eastus"})
    # The cluster stays where it was made.
    configure(site)
    site.restart()
    site.down()
    site.audit()


@suite.case(cloud=True)
def a_purge_says_in_which_group_a_machine_may_be_left(site):
    cloud = site.cloud
    add_users_group(cloud, "team")
    configure(site, resource_group_vm="team")
    site.launch("true")
    cloud.inject(Fault.BAD_CREDENTIALS, Verb.TERMINATE)
    assert "azure (in team)" in site.aloft.run("down", "-y", "--purge", "train").stderr
    cloud.heal()
    delete = ["strays", "--delete", "-y"]
    eventually(lambda: site.aloft.run(*delete, code=None) and not cloud.leftovers(), "the deletion")


@suite.case(cloud=True)
def a_replica_in_another_group_is_left_alone(site):
    cloud = site.cloud
    site.launch("true")
    group = only_server(cloud).id.partition("/")[0]
    add_users_group(cloud, f"{group}-asr")
    replica = cloud.plant_copy(site.machine(), {f"{group}/": f"{group}-asr/"})
    assert site.refreshed_state() == "up"
    site.down()
    assert [one.id for one in cloud.machines()] == [replica.id] and site.aloft.json("strays") == []
    cloud.vanish(replica)


@suite.case(cloud=True)
def a_restored_machine_and_its_disk_are_left_alone(site):
    cloud = site.cloud
    add_users_group(cloud, "team")
    configure(site, resource_group_vm="team")
    site.launch("true")
    name = only_server(cloud).name
    with cloud.lock:
        restored = cloud.plant_copy(site.machine(), {name: f"restored-{name}"})
        properties = cloud.account.servers[restored.id].order["properties"]
        properties["osProfile"]["computerName"] = name
        disk = properties["storageProfile"]["osDisk"]
        disk["name"] += "-copy"
        cloud.add_users_own(
            resource_id(cloud.account.id, "team", "disks", disk["name"]), {"location": "eastus"}
        )
    assert site.refreshed_state() == "up"
    site.down()
    assert [one.id for one in cloud.machines()] == [restored.id]
    cloud.vanish(restored)
    site.audit()


@suite.case(cloud=True, hosts=0)
def a_users_group_that_is_missing_is_not_made(site):
    configure(site, resource_group_vm="typo")
    assert "resource_group_vm" in site.aloft.json("check", "azure", code=1)[0]["hint"]
    assert "az group create" in site.launch("true", code=1).stderr
    site.await_state(None)


@suite.case(cloud=True)
def what_a_purged_cluster_has_left_is_a_stray(site):
    cloud = site.cloud
    owner = json.loads(site.aloft.run("daemon", "status", "-o", "json").stdout)["identity"]
    name = f"aloft-{owner}-{'0' * 14}"
    add_users_group(cloud, name)
    cloud.users_own.clear()
    add_users_group(cloud, f"aloft-{'f' * len(owner)}-{'0' * 14}")
    assert [one["name"] for one in site.aloft.json("strays")] == [name]
    site.aloft.run("strays", "--delete", "-y")
    eventually(lambda: site.aloft.run("strays", "--delete", "-y") and not cloud.leftovers(), "the deletion")


@suite.case(cloud=True)
def a_users_network_is_joined_with_no_public_address(site):
    cloud = site.cloud
    add_users_group(cloud, "nets")
    network = resource_id(cloud.account.id, "nets", "virtualNetworks", "corp")
    subnets = [{"name": name, "id": f"{network}/subnets/{name}"} for name in ("GatewaySubnet", "work")]
    cloud.add_users_own(network, {"location": cloud.regions[1], "properties": {"subnets": subnets}})
    configure(site, use_internal_ips=True)
    assert "vpc_name" in site.launch("true", code=1).stderr
    configure(site, use_internal_ips=True, vpc_name="corp")
    assert site.launch("echo inside").stdout == "inside\n"
    (address,) = card_settings(only_server(cloud).order)["properties"]["ipConfigurations"]
    assert address["properties"] == {"primary": True, "subnet": {"id": subnets[1]["id"]}}
    assert list(cloud.account.objects["virtualNetworks"]) == [network]


@suite.case(cloud=True)
def a_spot_machine_has_the_tasks_disk_image_and_labels_and_can_be_evicted(site):
    assert "ultra" in site.launch("--disk-tier", "ultra", "true", code=1).stderr
    assert "PUBLISHER" in site.launch("--image-id", "ami-0a1", "true", code=1).stderr
    image = "/CommunityGalleries/lab/Images/cuda"
    resources = {"use_spot": True, "disk_size": 512, "disk_tier": "low", "image_id": image}
    task = site.aloft.task(resources=resources | {"labels": {"team": 'a "b"', "a/b": "c"}}, run="true")
    assert 'label "a/b" is left out' in site.launch(task).stderr
    order = only_server(site.cloud).order
    storage = order["properties"]["storageProfile"]
    assert (order["properties"]["priority"], order["properties"]["evictionPolicy"]) == ("Spot", "Delete")
    assert storage["imageReference"] == {"communityGalleryImageId": image}
    assert storage["osDisk"]["diskSizeGB"] == 512
    assert storage["osDisk"]["managedDisk"] == {"storageAccountType": "Standard_LRS"}
    assert order["tags"]["team"] == 'a "b"' and "a/b" not in order["tags"]
    site.aloft.run("stop", "-y", "train", code=1)
    site.cloud.vanish(site.machine())
    eventually(lambda: site.refreshed_state() == "degraded", "the eviction to show")


@suite.case(cloud=True)
def an_odd_listing_loses_no_node_and_one_that_is_powered_off_is_deallocated(site):
    cloud = site.cloud
    site.launch("true")
    server = only_server(cloud)
    storage = server.order["properties"]["storageProfile"]
    assert storage["osDisk"]["managedDisk"] == {"storageAccountType": "Premium_LRS"}
    assert storage["imageReference"]["offer"] == "ubuntu-hpc"
    del server.order["tags"]
    cloud.failures[server.id] = {"code": "VMExtensionProvisioningError", "message": "An extension failed."}
    for odd in ("Failed", "running"), ("Failed", None), ("Migrating", "levitating"):
        cloud.odd_states[server.id] = odd
        assert site.refreshed_state() == "up"
    cloud.odd_states[server.id] = "Succeeded", "stopped"
    eventually(lambda: site.refreshed_state() == "stopped", "the deallocation")
    assert site.machine().is_stopped and len(cloud.seen(Verb.STOP)) == 1


@suite.case(cloud=True, hosts=3)
def a_listing_costs_four_calls_however_many_machines_there_are(site):
    cloud = site.cloud
    site.launch("--num-nodes", 3, "true")
    before = len(cloud.calls)
    assert site.refreshed_state() == "up"
    calls = cloud.calls[before:]
    assert len(calls) <= 4 * sum(call.verb == Verb.LIST for call in calls) + 3
    assert not any("{name}" in call.action for call in calls)


@suite.case(cloud=True, hosts=2)
def a_link_to_another_host_is_not_followed(site):
    cloud = site.cloud
    site.launch("--num-nodes", 2, "true")
    # The fake has no such route, so a call to it would be a violation.
    usual, cloud.link_base, cloud.page_size = cloud.link_base, f"{cloud.url}/management.azure.com", 1
    assert site.refreshed_state() == "up"
    site.await_reason("not Azure's")
    cloud.link_base = usual


@pytest.mark.parametrize("trial", suite.trials([FakeAzure]))
def test_azure(await_trial, trial):
    await_trial(trial)


@pytest.fixture
def azure(idle):
    try:
        cloud = FakeAzure(lab=None)
    except UnavailableError as why:
        unavailable(why)
    with cloud.running():
        cloud.connect(idle)
        yield cloud
    assert cloud.violations == []


def check(aloft, code=0):
    done = aloft.run("check", "azure", code=code)
    return done.stdout + done.stderr


def profile_of(aloft):
    return Path(aloft.environment["HOME"]) / ".azure/azureProfile.json"


@pytest.mark.full
def test_a_principal_in_the_environment_comes_first_and_its_token_is_renewed(idle, azure):
    account = azure.other_account
    idle.environment |= {
        "AZURE_TENANT_ID": TENANT,
        "AZURE_CLIENT_ID": f"app-{account.id}",
        "AZURE_CLIENT_SECRET": account.key,
        "AZURE_SUBSCRIPTION_ID": account.id,
    }
    idle.start()
    assert f"subscription {account.id} as app-{account.id}, from the daemon's environment" in check(idle)
    azure.tokens.clear()
    assert idle.json("strays") == [] and len(azure.tokens) == 1


@pytest.mark.full
def test_a_users_login_gets_its_token_from_the_cli(idle, azure):
    profile_of(idle).write_text(azure.profile(azure.account, "ada@example.com", "user"))
    token = json.dumps({"accessToken": azure.new_token(azure.account)})
    idle.install("az", f'echo "$*" >>"$0.calls"; echo \'{token}\'')
    idle.start()
    assert "as ada@example.com, from the az CLI" in check(idle)
    assert idle.json("strays") == []
    (call,) = (idle.directory / "bin/az.calls").read_text().splitlines()
    assert call.startswith(f"account get-access-token --subscription {azure.account.id} ")
    idle.install("az", "echo 'AADSTS700082: The refresh token has expired' >&2; exit 1")
    said = check(idle, 1)
    assert "AADSTS700082" in said and "az login" in said


@pytest.mark.full
def test_check_says_what_is_wrong_with_the_clis_files(idle, azure):
    idle.install("az", 'touch "$0.ran"; exit 1')
    idle.start()
    profile = azure.profile(azure.account, "ada", "user")
    for text, complaint in [
        (azure.profile(azure.account, "systemAssignedIdentity", "servicePrincipal"), "managed identity"),
        (profile.replace("AzureCloud", "AzureChinaCloud"), "public cloud"),
        (profile.replace(azure.account.id, "../other"), "is not an id"),
        ('{"subscriptions": []}', "no login"),
        ("{", "is not JSON"),
    ]:
        profile_of(idle).write_text(text)
        assert complaint in check(idle, 1)
    assert azure.calls == [] and not (idle.directory / "bin/az.ran").exists()
