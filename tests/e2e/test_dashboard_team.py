"""The dashboard in Chromium: signing in, roles, and what admins manage."""

import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import yaml
from dashboard_readers import launch
from harness.browser import REBOUND_HOST, dashboard_link
from playwright.sync_api import expect


def saved_config(aloft):
    return yaml.safe_load((aloft.home / "config.yaml").read_text())


def stored_token(reader):
    return json.loads(reader.page.evaluate("localStorage.getItem('aloft.credential')"))["token"]


def test_a_link_signs_in_once_and_a_shared_address_waits_for_that(team, new_reader):
    link = dashboard_link(team.admin)
    reader = new_reader()
    reader.page.goto(f"{team.url}/dashboard/#/volumes")
    expect(reader.heading).to_have_text("Sign in to aloft")
    expect(reader.main).to_contain_text("aloftctl dashboard")

    second_tab = reader.context.new_page()
    second_tab.goto(link)
    expect(second_tab.get_by_role("heading", level=1)).to_have_text("Clusters")
    assert second_tab.url == f"{team.url}/dashboard/#/clusters"
    expect(reader.heading).to_have_text("Volumes")
    assert reader.context.cookies() == []

    latecomer = new_reader()
    latecomer.page.goto(link)
    expect(latecomer.main).to_contain_text("That link has been used")

    token = stored_token(reader)
    reader.page.get_by_role("button", name="Account").click()
    reader.button("Sign out").click()
    expect(second_tab.get_by_role("heading", level=1)).to_have_text("Sign in to aloft")
    assert team.call(token, "GET", "/v1/identity")[0] == 401


@pytest.mark.full
def test_a_pasted_token_works_until_it_is_revoked(team, new_reader):
    team.add("ann")
    reader = new_reader()
    reader.page.goto(f"{team.url}/dashboard/#/pools")
    reader.field("Or paste a token").fill("wrong")
    reader.button("Sign in").click()
    expect(reader.page.get_by_role("alert")).to_contain_text("token")
    reader.field("Or paste a token").fill(team.tokens["ann"])
    reader.button("Sign in").click()
    expect(reader.heading).to_have_text("Pools")

    team.admin.run("users", "delete", "-y", "ann")
    expect(reader.main).to_contain_text("Your session has ended")
    assert reader.page.url.endswith("#/pools")


def test_a_viewer_and_a_user_are_offered_only_what_they_may_do(team, new_reader):
    launch(team.admin, "train", "echo private-output; sleep 600")
    viewer = new_reader(team.add("vi", "viewer"))
    expect(viewer.clusters).to_have_text(["train"])
    expect(viewer.rows("clusters").get_by_role("button")).to_have_count(0)
    expect(viewer.page.get_by_role("link", name="Config")).to_have_count(0)
    viewer.go("clusters/train")
    expect(viewer.panel("Timeline")).to_contain_text("Your role does not let you")
    expect(viewer.rows("jobs").get_by_role("button")).to_have_count(0)
    viewer.go("clusters/train/jobs/1")
    expect(viewer.panel("Log")).to_contain_text("owner")
    assert "private-output" not in viewer.page.content()
    for route in "config", "new-workspace":
        viewer.go(route)
        expect(viewer.main).to_contain_text("Only an admin can")

    user = new_reader(team.add("ann"))
    expect(user.main).to_contain_text("No clusters")
    user.go("users")
    expect(user.names("users")).to_have_text(["ann you"])
    expect(user.button("Add a user")).to_have_count(0)

    team.reconfigure(workspaces={"default": {"shared": True}})
    user.go("clusters")
    user.page.reload()
    expect(user.button("Down train")).to_be_visible()


@pytest.mark.full
def test_an_admin_manages_users_and_tokens(team, new_reader):
    reader = new_reader(team.admin)
    reader.go("users")
    reader.button("Add a user").click()
    reader.field("Name").fill("not/a/name")
    reader.button("Add").click()
    expect(reader.dialog.get_by_role("alert")).to_be_visible()
    reader.field("Name").fill("ann")
    reader.button("Add").click()
    reader.button("Change role of ann").click()
    reader.field("Role").select_option("viewer")
    reader.button("Change").click()
    expect(reader.rows("users").filter(has_text="ann")).to_contain_text("viewer")

    token = team.admin.run("users", "token", "ann", "--name", "laptop").stdout.strip()
    reader.page.get_by_role("link", name="ann", exact=True).click()
    reader.confirm("Revoke laptop", "Revoke")
    expect(reader.panel("Tokens")).to_contain_text("None")
    assert team.call(token, "GET", "/v1/identity")[0] == 401
    reader.confirm("Remove ann", "Remove")
    expect(reader.main).to_contain_text("There is no such user")

    reader.go("audit?q=ann")
    expect(reader.rows("entries").first).to_contain_text("remove a user")


def test_a_workspace_is_made_edited_and_deleted(local, reader):
    aloft = local.aloft
    reader.go("workspaces")
    reader.page.get_by_role("link", name="New workspace").click()
    reader.field("Name").fill("default")
    reader.button("Create").click()
    expect(reader.page.get_by_role("alert")).to_contain_text("already")
    reader.field("Name").fill("lab")
    reader.field("Private").check()
    reader.field("Members").fill("ann, bo")
    reader.field("GPUs").fill("3")
    reader.field("Dollars per month").fill("500")
    reader.field("aws").uncheck()
    reader.button("Create").click()
    expect(reader.heading).to_have_text("lab")
    lab = {"private": True, "allowed_users": ["ann", "bo"], "budget": {"gpus": 3, "usd_per_month": 500}}
    assert saved_config(aloft)["workspaces"]["lab"] == lab | {"aws": {"disabled": True}}

    launch(aloft, "train", "-w", "lab", "--gpus", "H100:2", "true")
    expect(reader.field("Budget")).to_contain_text("2 of 3")
    expect(reader.page.get_by_role("img", name="$0.00 this month, of $500")).to_be_visible()
    expect(reader.clusters).to_have_text(["train"])
    reader.confirm("Delete", "Delete")
    expect(reader.dialog.get_by_role("alert")).to_contain_text("still has the cluster train")
    reader.page.keyboard.press("Escape")

    reader.page.get_by_role("link", name="Edit lab").click()
    reader.field("GPUs").fill("")
    reader.field("aws").check()
    unknown_to_the_form = {"kubernetes": {"provision_timeout": 7}}
    aloft.configure(workspaces={"lab": lab | {"aws": {"disabled": True}} | unknown_to_the_form})
    reader.button("Save").click()
    expect(reader.page.get_by_role("alert")).to_contain_text("Somebody has changed this workspace")
    reader.button("Save").click()
    expect(reader.heading).to_have_text("lab")
    assert (
        saved_config(aloft)["workspaces"]["lab"]
        == lab | {"budget": {"usd_per_month": 500}} | unknown_to_the_form
    )

    aloft.run("down", "-y", "train")
    reader.confirm("Delete", "Delete")
    expect(reader.names("workspaces")).to_have_text(["default"])


def test_the_config_is_checked_before_it_is_saved(idle, new_reader):
    file = idle.home / "config.yaml"
    registry = (
        "kubernetes:\n  pod_config: {spec: {containers: [{env: [{name: HF_TOKEN, value: hush-hush}]}]}}\n"
    )
    original = f"catalog:\n  update: false\nstorage:\n  rclone: /usr/bin/rclone\n{registry}"
    file.write_text(original)
    idle.start()
    reader = new_reader(idle)
    reader.go("config")
    editor = reader.field("config.yaml")
    expect(reader.panel("Read-only here")).to_contain_text("storage.rclone")
    shown = editor.input_value()
    assert "hidden-secret-1" in shown and "hush-hush" not in shown

    editor.fill(shown.replace("update", "updaet"))
    reader.button("Check").click()
    expect(reader.page.get_by_role("alert")).to_contain_text("updaet")
    assert editor.evaluate("area => area.value.slice(area.selectionStart)").startswith("updaet")
    editor.fill(shown.replace("/usr/bin/rclone", "/bin/true"))
    reader.button("Save").click()
    expect(reader.page.get_by_role("alert")).to_contain_text("storage.rclone")
    assert file.read_text() == original

    editor.fill(shown + "jobs:\n  max_running: 7\n")
    reader.go("clusters")
    expect(reader.heading).to_have_text("Clusters")
    reader.go("config")
    reader.button("Save").click()
    expect(reader.dialog.locator(".added")).to_have_text(["+ jobs:", "+   max_running: 7"])
    reader.dialog.get_by_role("button", name="Save").click()
    expect(reader.main).to_contain_text("It is saved")
    assert saved_config(idle) == yaml.safe_load(original) | {"jobs": {"max_running": 7}}

    editor.fill(editor.input_value().replace("7", "8"))
    file.write_text(file.read_text().replace("max_running: 7", "max_running: 9"))
    reader.button("Save").click()
    expect(reader.page.get_by_role("alert")).to_contain_text("Discard loads the file as it is now")
    reader.confirm("Discard", "Discard")
    expect(editor).to_have_value(re.compile("max_running: 9"))


class OtherSite(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.end_headers()
        self.wfile.write(b"<title>Another site</title>")

    def log_message(self, *arguments):
        pass


@pytest.fixture
def other_site():
    with ThreadingHTTPServer(("127.0.0.1", 0), OtherSite) as server:
        thread = threading.Thread(target=server.serve_forever, args=[0.02])
        thread.start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()
        thread.join()


def test_other_sites_cannot_drive_it(team, new_reader, other_site):
    reader = new_reader(team.admin)
    page = reader.page
    page.evaluate("document.body.append(Object.assign(document.createElement('script'), {text: 'ran = 1'}))")
    assert page.evaluate("typeof ran") == "undefined"
    attempt = "([url, options]) => fetch(url, options).then(() => 'sent', () => 'refused')"
    assert page.evaluate(attempt, [other_site, {"mode": "no-cors"}]) == "refused"

    # Even a token that has leaked is of no use on another site.
    headers = {"Authorization": f"Bearer {stored_token(reader)}"}
    page.goto(other_site)
    for options in {"mode": "no-cors", "credentials": "include"}, {"headers": headers}:
        page.evaluate(attempt, [f"{team.url}/v1/daemon/stop", {"method": "POST", **options}])
    page.evaluate(
        """src => new Promise(onload =>
             document.body.append(Object.assign(document.createElement('iframe'), {src, onload})))""",
        reader.url,
    )
    expect(page.frame_locator("iframe").locator("#app")).to_have_count(0)

    assert page.goto(f"http://{REBOUND_HOST}:{team.port}/dashboard/").status == 403
    assert "stop the daemon" not in team.admin.run("audit").stdout
    assert any("frame-ancestors" in fault for fault in reader.faults)
    reader.faults.clear()
