"""What a workspace allows, budgets, and changes of the config under a running daemon."""

import json
from concurrent.futures import ThreadPoolExecutor

from harness.pools import write_pools
from harness.waiting import wait_until

FOUR_GPUS = 'for i in 0 1 2 3; do echo "$i, NVIDIA H100 80GB HBM3, 81559"; done'
CATALOG = (
    "InstanceType,AcceleratorName,AcceleratorCount,vCPUs,MemoryGiB,Price,Region\nbig,H100,1,20,240,{},nyc"
)


def launch(aloft, name, *arguments, **options):
    return aloft.run("launch", "-y", "-c", name, "--infra", "local", *arguments, "true", **options)


def test_the_optimizer_leaves_out_what_a_workspace_disables(idle):
    for cloud, price in ("do", 3), ("cudo", 4):
        (idle.home / "catalogs" / cloud).mkdir(parents=True)
        (idle.home / "catalogs" / cloud / "vms.csv").write_text(CATALOG.format(price))
    off = {"disabled": True}
    idle.configure(workspaces={"strict": {"do": off, "local": off}})
    idle.start()

    def cheapest(*flags):
        return idle.json("launch", "--dryrun", "--all-clouds", "--gpus", "H100", *flags)["candidates"][0][
            "infra"
        ]

    assert (cheapest(), cheapest("-w", "strict")) == ("do/nyc", "cudo/nyc")
    idle.write(".sky.yaml", "active_workspace: strict\nworkspaces: {strict: {local: {disabled: false}}}")
    assert 'local is disabled in the workspace "strict"' in launch(idle, "a", code=1).stderr
    assert "disabled" in idle.run("check", "local", code=1).stdout
    assert 'there is no workspace "strcit"' in launch(idle, "a", "-w", "strcit", code=1).stderr
    launch(idle, "a", "-w", "default")


def test_a_workspace_has_its_own_contexts(kubernetes, idle, make_team):
    kubernetes.connect(idle)
    ann = make_team(workspaces={"none": {"kubernetes": {"allowed_contexts": []}}}).add("ann")
    ann.run("launch", "--dryrun", "--infra", "k8s", "true")
    ann.write(".sky.yaml", "kubernetes: {allowed_contexts: all}")
    assert (
        "allowed_contexts" in ann.run("launch", "-y", "-w", "none", "--infra", "k8s", "true", code=1).stderr
    )


def test_a_workspace_has_its_own_ssh_pools_whatever_a_user_sets(idle, make_team):
    asked = idle.directory / "asked"
    idle.install("ssh", f'echo "$@" >> {asked}; exit 255')
    write_pools(idle, usual={"hosts": ["usual.invalid"]}, spare={"hosts": ["spare.invalid"]})
    ann = make_team(
        ssh={"allowed_node_pools": ["usual"]},
        workspaces={"lab": {"ssh": {"allowed_node_pools": ["spare"]}}},
    ).add("ann")

    def error(workspace, pool, *flags):
        return ann.run(
            "launch", "-y", "-w", workspace, "--infra", f"ssh/{pool}", *flags, "true", code=1
        ).stderr

    for workspace, pool in ("default", "spare"), ("lab", "usual"):
        assert f'the pool "{pool}" is not in ssh.allowed_node_pools' in error(workspace, pool)
        assert "ssh.allowed_node_pools" in error(
            workspace, pool, "--config", f"ssh.allowed_node_pools=[{pool}]"
        )
    own = {"ssh": {"allowed_node_pools": ["usual"]}}
    ann.write(".sky.yaml", json.dumps(own | {"workspaces": {"lab": own}}))
    assert "ssh.allowed_node_pools" in error("lab", "usual")
    assert not asked.exists()

    (ann.project / ".sky.yaml").unlink()
    assert "allowed_node_pools" not in error("lab", "spare")
    assert "spare.invalid" in asked.read_text() and "usual.invalid" not in asked.read_text()


def test_a_bad_config_leaves_the_old_in_force(idle, make_team):
    team = make_team(workspaces={"closed": {"local": {"disabled": True}}})
    (idle.home / "config.yaml").write_text("workspaces: {closed: {privte: true}}")
    team.hang_up("the last good config stays in force")
    assert "disabled" in launch(idle, "a", "-w", "closed", code=1).stderr
    assert "config.yaml:1:23" in launch(idle, "a").stderr
    (idle.home / "config.yaml").write_text("")
    assert "disabled" in launch(idle, "b", "-w", "closed", code=1).stderr
    team.add("prometheus", "viewer")
    assert "aloft_config_in_force 0" in team.call("prometheus", "GET", "/metrics")[1]
    team.reconfigure(workspaces={"closed": {}})
    assert "config.yaml" not in launch(idle, "b", "-w", "closed").stderr


def test_an_admin_edits_the_config_from_afar(idle, make_team):
    team = make_team(events={"webhook": {"secret": "hunter2"}}, workspaces={"lab": {}})
    team.add("boss", "admin")
    launch(idle, "a", "-w", "lab")
    shown = json.loads(team.call("boss", "GET", "/v1/config")[1])
    before = (idle.home / "config.yaml").read_text()

    def save(query="", **sections):
        text = json.dumps(json.loads(shown["text"]) | sections)
        return team.call("boss", "PUT", f"/v1/config{query}", {"text": text, "version": shown["version"]})

    assert save(budgets={"each_user": {"gpus": "many"}})[0] == 400
    assert save(storage={"rclone": "/tmp/mine"})[0] == 403
    assert "still has the cluster a" in save(workspaces={})[1]
    assert save("?dry_run=true", budgets={"each_user": {"gpus": 1}})[0] == 200
    assert (idle.home / "config.yaml").read_text() == before
    assert save(budgets={"each_user": {"gpus": 1}})[0] == 200
    assert save(budgets={"each_user": {"gpus": 2}})[0] == 409
    assert {one["budget"]["caps"]["gpus"] for one in idle.json("users")} == {1}
    assert "hunter2" in (idle.home / "config.yaml").read_text()
    assert (idle.home / "config.yaml.previous").read_text() == before


def test_a_cap_holds_under_launches_at_once_and_a_managed_job_waits(idle, make_team):
    idle.install("nvidia-smi", FOUR_GPUS)
    team = make_team(workspaces={"default": {"budget": {"gpus": 2}}})
    with ThreadPoolExecutor(8) as pool:
        done = list(pool.map(lambda n: launch(idle, f"c{n}", "--gpus", "H100", code=None), range(8)))
    refused = [one.stderr for one in done if one.returncode != 0]
    assert len(refused) == 6
    assert all('the budget of workspace "default" allows 2 GPUs' in text for text in refused)
    assert "2 of 2" in idle.run("workspaces").stdout

    tasks = [{"name": name, "resources": {"infra": "local", "accelerators": "H100:2"}} for name in "ab"]
    group = "\n---\n".join(map(json.dumps, [{"name": "both", "execution": "parallel"}, *tasks]))
    assert "run at once" in idle.run("jobs", "launch", "-y", idle.write("group.yaml", group), code=1).stderr

    idle.kill()
    idle.start()
    job = idle.submit("--infra", "local", "--gpus", "H100", "true")
    wait_until(lambda: "waiting for budget" in (idle.managed_jobs()[job]["reason"] or ""), "the job to wait")
    team.reconfigure(workspaces={"default": {"budget": {"gpus": 3, "idle_minutes": 20}}})
    idle.await_managed(job, "succeeded")
    assert [one["autostop"] for one in idle.json("status")] == ["20m (down)"] * 2
    assert "idle for 20 minutes" in idle.run("autostop", "-y", "--cancel", "-a", code=1).stderr
