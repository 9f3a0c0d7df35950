"""What is vSphere's own. test_conformance.py has the rest."""

import json
import ssl
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from harness.clouds.fake import Fault, Request, Verb
from harness.clouds.vsphere_cloud import Cause, FakeVsphere
from harness.clouds.vsphere_sim import XSI_TYPE, fragment
from harness.sites import eventually
from harness.suite import Suite

suite = Suite()
FIRST, SECOND = FakeVsphere.regions


def server_of(site, cluster="train"):
    (server,) = [one for one in site.cloud.account.servers.values() if one.name.startswith(cluster)]
    return server


def clone_of(site, cluster="train"):
    return fragment(server_of(site, cluster).order["request"])


def count_of(site, action):
    return sum(call.action == action for call in site.cloud.calls)


def write_credentials(site, text):
    (Path(site.aloft.environment["HOME"]) / ".vsphere/credential.yaml").write_text(text)


@suite.case(cloud=True)
def the_clone_has_the_tasks_size_gpus_disk_and_labels(site):
    resources = {"cpus": 6, "memory": "40+", "disk_size": 50, "labels": {"team": "<a&b>"}}
    site.launch("--gpus", "H100:2", "--async", site.aloft.task(resources=resources))
    site.await_state("up")
    config, options = clone_of(site).find("spec/config"), server_of(site).order["options"]
    assert (config.findtext("numCPUs"), config.findtext("memoryMB")) == ("6", str(40 << 10))
    assert config.findtext("annotation").endswith("\nteam=<a&b>")
    assert config.findtext(f".//device[@{XSI_TYPE}='VirtualDisk']/capacityInKB") == str(50 << 20)
    cards = [(one.findtext("vendorId"), one.findtext("deviceId")) for one in config.iter("allowedDevice")]
    assert cards == [(str(0x10DE), str(0x2331))] * 2
    assert options["pciPassthru.64bitMMIOSizeGB"] == "512"


@suite.case(cloud=True)
def a_task_without_accelerators_takes_no_gpu(site):
    site.aloft.run("launch", "-y", "-c", "train", "--infra", f"vsphere/{SECOND}/DC0_C0", "true")
    config = clone_of(site).find("spec/config")
    assert (config.findtext("numCPUs"), config.findtext("memoryMB")) == ("2", str(8 << 10))
    assert config.find("deviceChange") is None and config.find("memoryReservationLockedToMax") is None
    assert {call.region for call in site.cloud.calls} == {SECOND}


@suite.case(cloud=True, hosts=3)
def hosts_are_filled_up_and_a_full_cluster_costs_no_clone(site):
    place = "--infra", f"vsphere/{FIRST}"
    site.launch(*place, "true", cluster="a")
    # These two are placed while both clones still run.
    site.cloud.clones_slowly = True
    site.launch(*place, "--async", "true", cluster="b")
    site.launch(*place, "--async", "--gpus", "H100:2", "true", cluster="c")
    eventually(lambda: len(site.nodes()) == 3, "the clones")
    site.cloud.clones_slowly = False
    a, b, c = (clone_of(site, name).findtext("spec/location/host") for name in "abc")
    assert a == b != c
    assert "no host has H100:1 free" in site.launch(*place, "true", code=1).stderr
    assert len(site.cloud.seen(Verb.CREATE)) == 3


@suite.case(cloud=True, hosts=0)
def what_the_inventory_lacks_is_named(site):
    assert "T4" in site.launch("--gpus", "T4", "true", code=1).stderr
    assert "no template" in site.launch("--image-id", "DC0_C0_RP0_VM1", "true", code=1).stderr
    assert "at least 64 CPUs" in site.launch("--cpus", "64+", "true", code=1).stderr
    entries = [one | {"clusters": [{"name": "other"}]} for one in site.cloud.entries(site.cloud.account)]
    write_credentials(site, json.dumps({"vcenters": entries}))
    assert "no usable host" in site.launch("true", code=1).stderr
    assert site.cloud.seen(Verb.CREATE) == []


@suite.case(cloud=True)
def a_vcenter_that_is_down_is_passed_over(site):
    site.cloud.inject(Fault.WEB_PAGE, region=FIRST)
    assert f"sign in to {FIRST}" in site.launch("true").stderr
    assert site.machine().region == SECOND


@suite.case(cloud=True)
def a_clone_that_cannot_be_powered_on_is_deleted_and_fails_over(site):
    site.cloud.leaves_clones_off = True
    site.cloud.inject(Fault.NO_CAPACITY, Verb.START, region=FIRST)
    assert site.launch("echo here").stdout == "here\n" and site.machine().region == SECOND
    assert [one.region for one in site.cloud.destroyed.values()] == [FIRST]


@suite.case(cloud=True)
def a_repeat_that_meets_its_own_name_adopts_the_machine(site):
    cloud = site.cloud
    cloud.lags = cloud.finds_nothing_until_refused = True
    cloud.inject(Fault.LOST_REPLY, Verb.CREATE, times=1)
    site.launch("--async", "true")
    eventually(lambda: len(cloud.seen(Verb.CREATE)) == 2, "the repeat")
    cloud.heal()
    site.await_state("up")
    assert len(site.nodes()) == 1 and cloud.destroyed == {}


@suite.case(cloud=True)
def a_session_that_expires_is_begun_again(site):
    site.launch("--infra", f"vsphere/{FIRST}", "true")
    assert count_of(site, "Login") == 1
    site.cloud.expire_sessions()
    assert site.refreshed_state() == "up"
    assert count_of(site, "Login") == 2
    site.cloud.expire_sessions()
    site.down()


def restart_with_a_mishap_after_each_first_page(site, mishap):
    cloud = site.cloud
    write_credentials(site, json.dumps({"vcenters": cloud.entries(cloud.account)[:1]}))
    cloud.page_size = 2

    def on_hosts(content):
        if content.find("propSet[name='hardware.pciDevice']") is not None:
            mishap()

    cloud.tamper = on_hosts
    site.restart()


def check_with_a_mishap_after_the_first_page(site, mishap):
    times = []

    def once():
        site.cloud.tamper = lambda _: None
        times.append(mishap())

    restart_with_a_mishap_after_each_first_page(site, once)
    assert "2 usable hosts, 4 GPUs" in site.aloft.run("check", "vsphere").stdout
    assert len(times) == 1


@suite.case(cloud=True, hosts=0)
def a_page_that_is_lost_begins_the_reading_again(site):
    check_with_a_mishap_after_the_first_page(site, lambda: site.cloud.inject(Fault.LOST_REPLY, times=1))


@suite.case(cloud=True, hosts=0)
def a_page_that_is_always_lost_is_reported_with_its_cause(site):
    cloud = site.cloud

    def spoil_next_page():
        cloud.heal()
        cloud.inject(Fault.WEB_PAGE, times=1)

    restart_with_a_mishap_after_each_first_page(site, spoil_next_page)
    said = site.aloft.run("check", "vsphere", code=None).stdout
    cloud.tamper = lambda _: None
    assert "broke off" in said and "a web page" in said


@suite.case(cloud=True, hosts=0)
def a_session_that_ends_between_pages_begins_the_reading_again(site):
    check_with_a_mishap_after_the_first_page(site, site.cloud.expire_sessions)


@suite.case(cloud=True)
def an_inventory_that_cannot_be_read_is_not_an_empty_one(site):
    cloud = site.cloud
    site.launch("true")
    server = server_of(site)

    def refuse_the_folders(content):
        if content.find("obj").get("type") == "Folder":
            del content[1:]
            fault = '<fault xsi:type="SystemError"><reason>database</reason></fault>'
            content.append(fragment(f"<missingSet><path>name</path><fault>{fault}</fault></missingSet>"))

    with cloud.lock:
        cloud.tamper = refuse_the_folders
        cloud.hidden.add(server.id)
    assert site.refreshed_state() == "up" and "SystemError" in site.status()["reason"]
    with cloud.lock:
        cloud.tamper = lambda _: None
        cloud.heal()
    assert site.refreshed_state() == "up" and cloud.destroyed == {}


@suite.case(cloud=True, hosts=0)
def a_fault_is_known_by_its_family_and_by_its_cause(site):
    full_disk = (
        '<faultCause><fault xsi:type="NoDiskSpace"><file>a.vmdk</file><datastore>ssd</datastore></fault>'
        "<localizedMessage>The disk is full.</localizedMessage></faultCause>"
    )
    site.cloud.inject(Fault.NO_CAPACITY, Verb.CREATE)
    for cause, complaint in [
        (Cause("InsufficientPerCpuCapacity", "Each CPU is too slow."), "has no capacity to clone"),
        (Cause("VmConfigFault", "It cannot be configured.", full_disk), "has no capacity to clone"),
        (Cause("LicenseExpired", "It has expired.", "<licenseKey>0</licenseKey>"), "has no quota left"),
    ]:
        site.cloud.no_room = cause
        assert complaint in site.launch("--infra", f"vsphere/{FIRST}", "true", code=1).stderr
        # It forgets which offers were refused.
        site.restart()


@suite.case(cloud=True)
def a_template_and_a_cluster_are_named_without_vcenters_escapes(site):
    listed = {"aloft-template": "ubuntu%2f24.04", "DC0_C0": "100%25-gpu"}

    def escape(content):
        for name in content.findall("propSet[name='name']/val"):
            name.text = listed.get(name.text, name.text)

    site.cloud.tamper = escape
    entries = [one | {"clusters": [{"name": "100%-gpu"}]} for one in site.cloud.entries(site.cloud.account)]
    write_credentials(site, json.dumps({"vcenters": entries}))
    assert site.launch("--image-id", "ubuntu/24.04", "echo here").stdout == "here\n"


@suite.case(cloud=True)
def a_machine_that_was_renamed_is_still_ours_and_a_copy_is_not(site):
    site.launch("true")
    server = server_of(site)
    copy = site.cloud.plant_copy(site.machine(), {})
    with site.cloud.lock:
        for machine, name in (server.id, "renamed"), (copy.id, "copied"):
            site.cloud.simulator(FIRST).run("Rename_Task", machine, f"<newName>{name}</newName>")
    site.restart()
    assert site.refreshed_state() == "up"
    site.down()
    assert [one.id for one in site.cloud.machines()] == [copy.id]
    site.cloud.vanish(copy)


@suite.case(cloud=True)
def a_copy_whose_name_ends_in_the_nodes_is_left_alone(site):
    cloud = site.cloud
    site.launch("true")
    server = server_of(site)

    def as_while_it_is_cloned(content):
        if content.findtext("obj") != server.id:
            for each in content.findall("propSet[name='config.extraConfig']"):
                content.remove(each)

    with cloud.lock:
        cloud.tamper = as_while_it_is_cloned
        copy = cloud.plant_copy(site.machine(), {})
        for machine, prefix in (server.id, "old"), (copy.id, "backup"):
            name = f"{prefix}-{server.order['label']}"
            cloud.simulator(FIRST).run("Rename_Task", machine, f"<newName>{name}</newName>")
    assert site.refreshed_state() == "up"
    listings = len(cloud.seen(Verb.LIST))
    eventually(lambda: len(cloud.seen(Verb.LIST)) >= listings + 2, "a deletion to have had its chance")
    cloud.tamper = lambda _: None
    assert site.refreshed_state() == "up" and cloud.destroyed == {}
    site.down()
    assert [one.id for one in cloud.machines()] == [copy.id]
    cloud.vanish(copy)


@suite.case(cloud=True)
def an_unknown_state_or_a_missing_property_never_means_gone(site):
    site.launch("true")
    machine = site.machine()

    def change(path, text):
        def tamper(content):
            for each in content.findall(f"propSet[name='{path}']"):
                if text is None:
                    content.remove(each)
                else:
                    each.find("val").text = text

        return tamper

    for path, text in [
        ("runtime.powerState", "hibernated"),
        ("runtime.connectionState", "orphaned"),
        ("config.extraConfig", None),
        ("name", None),
    ]:
        site.cloud.tamper = change(path, text)
        assert site.refreshed_state() == "up"
    site.cloud.tamper = lambda _: None
    assert site.exec("echo alive") == "alive\n" and site.machine() == machine


@suite.case(cloud=True)
def a_guest_without_tools_is_stopped_by_its_power(site):
    site.launch("true")
    site.cloud.has_tools = False
    site.aloft.run("stop", "-y", "train")
    assert site.machine().is_stopped and count_of(site, "PowerOffVM_Task") == 1


@suite.case(cloud=True, hosts=0)
def check_says_what_it_found_and_how_to_mend_the_file(site):
    def check(code):
        done = site.aloft.run("check", "vsphere", code=code)
        return done.stdout + done.stderr

    assert check(0).count("has 2 usable hosts, 4 GPUs for passthrough and 1 template") == 2
    entry = site.cloud.entries(site.cloud.account)[0]
    logins = count_of(site, "Login")
    for vcenters, complaint in [
        ([], "names no vCenter"),
        ([entry | {"name": f"https://{FIRST}/sdk"}], "is not HOST"),
        ([entry | {"password": ""}], "no password"),
        ([entry | {"clusters": ["DC0_C0"]}], "does not give the clusters"),
        ([entry, entry], "twice"),
        *[([entry | {"password": "hunter2"}], "InvalidLogin")] * 3,
    ]:
        write_credentials(site, json.dumps({"vcenters": vcenters}))
        said = check(1)
        assert complaint in said and "~/.vsphere/credential.yaml" in said and "hunter2" not in said
    # More would lock the user out.
    assert count_of(site, "Login") == logins + 1
    write_credentials(site, "vcenters: [{password: hunter2")
    assert "is not YAML" in check(1) and "hunter2" not in check(1)


@contextmanager
def self_signed_front(site):
    """Serves the first vCenter by TLS, and yields its port."""

    class Relay(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            headers = {name.lower(): value for name, value in self.headers.items()} | {"host": FIRST}
            reply = site.cloud.answer(Request("POST", self.path, headers, body))
            self.send_response(reply.status)
            for name, value in (reply.headers | {"Content-Length": len(reply.body)}).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(reply.body)

    pem = site.aloft.directory / "vcenter.pem"
    request = ["openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=127.0.0.1"]
    subprocess.run([*request, "-keyout", pem, "-out", pem], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pem)
    with ThreadingHTTPServer(("127.0.0.1", 0), Relay) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()


@suite.case(cloud=True, hosts=0)
def a_certificate_is_verified_unless_the_file_says_otherwise(site):
    with self_signed_front(site) as port:
        site.aloft.configure(vsphere={"endpoint": f"https://127.0.0.1:{port}"})
        (checked,) = site.aloft.json("check", "vsphere", code=1)
        assert "skip_verification" in checked["hint"] and site.cloud.calls == []
        entry = site.cloud.entries(site.cloud.account)[0] | {"skip_verification": True}
        write_credentials(site, json.dumps({"vcenters": [entry]}))
        site.aloft.run("check", "vsphere")


@pytest.mark.parametrize("trial", suite.trials([FakeVsphere]))
def test_vsphere(await_trial, trial):
    await_trial(trial)
