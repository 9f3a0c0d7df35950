"""The dashboard in Chromium: what holds on every page."""

import re
from pathlib import Path
from urllib.parse import quote

import pytest
from dashboard_readers import after_gate, apply_pool, launch
from harness.aloft import ROOT
from harness.waiting import wait_until
from playwright.sync_api import expect

MARKUP = "<img src=x onerror=alert(1)><b>bold</b>"


def test_no_file_writes_markup_or_names_another_host():
    forbidden = (
        r"innerHTML|outerHTML|insertAdjacentHTML|document\.write|\beval\(|https?://(?!www\.w3\.org/2000/svg)"
    )
    files = list((ROOT / "daemon" / "dashboard").iterdir())
    assert files and [file.name for file in files if re.search(forbidden, file.read_text())] == []


def test_names_and_logs_stay_text(local, reader):
    gate = local.aloft.directory / "gate"
    start = MARKUP.encode() + b"\n\x1b[1;31mred\x1b[0m\x1b]0;title\x07\n10%\r99%\r\nbad \xff\ncaf\xc3"
    local.aloft.write("files/start", start)
    run = f"# {MARKUP}\ncat start; {after_gate(gate)}; printf '\\251\\n'"
    launch(local.aloft, "train", local.aloft.task(workdir="files", run=run))
    reader.go("clusters/train")
    expect(reader.panel("Task of job 1")).to_contain_text(MARKUP)
    expect(reader.log_lines).to_have_text([MARKUP, "red", "99%", "bad \ufffd", "caf"])
    gate.touch()
    expect(reader.log_lines.last).to_have_text("café")
    expect(reader.log_lines.locator(".red.bold")).to_have_text("red")
    expect(reader.main.locator("img, b")).to_have_count(0)

    with reader.page.expect_download() as download:
        reader.button("Download").click()
    assert Path(download.value.path()).read_bytes() == start + b"\xa9\n"

    local.aloft.submit("--infra", "local", "--sweep", f"PROMPT={MARKUP},plain", "true")
    for route in "jobs?open=s1", f"pools/{quote(MARKUP, safe='')}", f"clusters?user={quote(MARKUP)}":
        reader.go(route)
        expect(reader.main).to_contain_text(MARKUP)
        expect(reader.main.locator("img, b")).to_have_count(0)


@pytest.mark.full
def test_a_page_outlasts_a_crash_of_the_daemon(team, new_reader):
    aloft, gate = team.admin, team.admin.directory / "gate"
    launch(aloft, "train", f"echo één; {after_gate(gate)}; echo two")
    reader = new_reader(aloft)
    reader.go("clusters/train/jobs/1")
    expect(reader.log_lines).to_have_text(["één"])

    aloft.kill()
    expect(reader.page.get_by_role("alert")).to_contain_text("The daemon does not answer")
    gate.touch()
    aloft.start()
    expect(reader.log_lines).to_have_text(["één", "two"])
    expect(reader.main.locator("header")).to_contain_text("succeeded")
    expect(reader.page.get_by_role("alert")).to_have_count(0)


def test_it_works_by_keyboard(local, reader):
    for name in "alpha", "beta":
        launch(local.aloft, name)
    keys = reader.page.keyboard
    keys.type("gv")
    expect(reader.heading).to_have_text("Volumes")
    keys.type("?")
    expect(reader.dialog).to_contain_text("Search this page")
    keys.press("Escape")
    keys.type("gc")
    expect(reader.clusters).to_have_count(2)
    keys.type("/alp")
    expect(reader.clusters).to_have_text(["alpha"])
    keys.press("Escape")
    keys.type("j")
    keys.press("Enter")
    expect(reader.heading).to_have_text("alpha")

    for _ in range(reader.main.locator("header").locator("a, button").count()):
        keys.press("Tab")
    expect(reader.button("Down alpha")).to_be_focused()
    keys.press("Enter")
    expect(reader.button("Back")).to_be_focused()
    keys.press("Tab")
    keys.press("Enter")
    expect(reader.main).to_contain_text("This cluster is gone")


def test_every_page_fits_a_phone_in_the_dark(local, new_reader):
    aloft, name = local.aloft, "a-name-that-is-as-long-as-people-make-them-0123456789"
    launch(aloft, name, "--gpus", "H100:1", "printf '%0300d\\n' 0; sleep 600")
    apply_pool(aloft)
    aloft.await_managed(aloft.submit("-n", name, "-p", "gpus", "true"), "succeeded")
    reader = new_reader(aloft, viewport={"width": 360, "height": 740}, color_scheme="dark")
    me = aloft.cluster(name)["user"]
    for route in [
        *("clusters", f"clusters/{name}", f"clusters/{name}/jobs/1", "jobs", "jobs/1", "pools", "pools/gpus"),
        *("infra", "infra/local", "volumes", "costs", "users", f"users/{me}", "workspaces"),
        *("workspaces/default", "workspaces/default/edit", "new-workspace", "audit", "config"),
    ]:
        reader.main.evaluate("main => main.replaceChildren()")
        reader.go(f"{route}?fresh")
        expect(reader.heading).to_be_visible()
        expect(reader.main.locator(".loading")).to_have_count(0)
        expect(reader.page.get_by_role("alert")).to_have_count(0)
        assert not reader.is_too_wide(), route

    def brightness():
        colour = reader.page.evaluate("getComputedStyle(document.body).backgroundColor")
        return int(re.findall(r"\d+", colour)[0])

    assert brightness() < 50
    reader.page.get_by_role("button", name="Account").click()
    reader.field("Theme").select_option("light")
    reader.page.reload()
    expect(reader.heading).to_be_visible()
    assert brightness() > 200


def test_5000_rows_are_searched_and_sorted_but_drawn_a_page_at_a_time(local, reader):
    local.aloft.submit("-n", "many", "--infra", "local", "--num-jobs", 5000, "--max-parallel", 1, "sleep 600")
    reader.go("jobs?open=s1")
    expect(reader.main).to_contain_text("1–100 of 5,001")  # noqa: RUF001
    expect(reader.rows("jobs")).to_have_count(100)
    reader.button("Job").click()
    reader.button("Next").click()
    expect(reader.names("jobs").first).to_have_text("#100 many")
    reader.field("Search jobs").fill("#4999")
    expect(reader.names("jobs")).to_contain_text(["sweep: 1 job", "#4999"])

    reader.field("Search jobs").fill("")
    loads = []
    reader.page.on("request", lambda request: "/v1/jobs?" in request.url and loads.append(request))
    reader.confirm("Cancel sweep 1", "Cancel the sweep")
    expect(reader.rows("jobs").first).to_contain_text("5,000 cancelled")
    assert len(loads) < 100, "5,000 events must not be a load each"


@pytest.mark.full
def test_more_tabs_than_connections_all_stay_live(local, reader):
    gate = local.aloft.directory / "gate"
    launch(local.aloft, "train", f"echo one; {after_gate(gate)}; echo two")
    tabs = [reader.context.new_page() for _ in range(7)]
    for tab in tabs:
        tab.goto(f"{reader.url}#/clusters/train/jobs/1")
        expect(tab.get_by_role("log")).to_have_text("one")
    gate.touch()
    for tab in tabs:
        expect(tab.get_by_role("log").locator("> div")).to_have_text(["one", "two"])
        expect(tab.locator("main header")).to_contain_text("succeeded")


@pytest.mark.full
def test_a_hidden_tab_lets_go_of_its_streams_and_then_catches_up(local, reader):
    def hide(is_hidden):
        # Playwright keeps every tab visible.
        reader.page.evaluate(
            """value => {
                 Object.defineProperty(document, "hidden", {value, configurable: true});
                 document.dispatchEvent(new Event("visibilitychange"));
               }""",
            is_hidden,
        )

    def streams():
        return len(reader.page.evaluate("navigator.locks.query()")["held"])

    gate = local.aloft.directory / "gate"
    launch(local.aloft, "train", f"echo one; {after_gate(gate)}; echo two")
    reader.go("clusters/train/jobs/1")
    expect(reader.log_lines).to_have_text(["one"])
    assert streams() == 2
    hide(True)
    wait_until(lambda: streams() == 0, "the streams to end")
    gate.touch()
    local.aloft.await_job("train", 1, "succeeded")
    hide(False)
    expect(reader.log_lines).to_have_text(["one", "two"])
    expect(reader.main.locator("header")).to_contain_text("succeeded")


@pytest.mark.full
def test_a_flood_of_output_keeps_only_its_end(local, reader):
    gate = local.aloft.directory / "gate"
    launch(local.aloft, "train", f"echo begun; {after_gate(gate)}; seq 500000")
    reader.go("clusters/train/jobs/1")
    expect(reader.log_lines).to_have_text(["begun"])
    gate.touch()
    expect(reader.log_lines.last).to_have_text("500000")
    expect(reader.log_lines.last).to_be_in_viewport()
    expect(reader.log_lines).to_have_count(5000)
    expect(reader.main).to_contain_text("Earlier lines are in the download")
