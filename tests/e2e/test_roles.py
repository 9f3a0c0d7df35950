"""Every route with every role, and what each sees of the others' work."""

import json
import re

from harness.aloft import ROOT
from harness.clouds.fake import Verb
from harness.clouds.gcp_cloud import FakeGcp

PRIVATE = "s3cr3t-marker"
ANYONE = "stranger viewer outsider bob ann boss"
KNOWN = "viewer outsider bob ann boss"
USERS = "outsider bob ann boss"
WATCHERS = "viewer ann boss"
OWNERS = "ann boss"
ADMINS = "boss"

TASK = {"command": "true", "flags": {"infra": "k8s"}}
EXEC = {"kind": "exec", "cluster": "anns", "task": TASK}

# The call, whom it must not refuse, and its body. `anns` is ann's, in a workspace of ann, bob and viewer.
# Those who may call it come in turn, so that whatever ends a thing comes last.
ROUTES = [
    ("GET /healthz", ANYONE),
    ("GET /dashboard", ANYONE),
    ("GET /dashboard/index.html", ANYONE),
    ("POST /v1/sessions", "", {"ticket": "guess"}),
    ("GET /metrics", KNOWN),
    ("GET /v1/daemon", KNOWN),
    ("POST /v1/daemon/resume", ADMINS),
    ("POST /v1/daemon/backups", ""),
    ("GET /v1/identity", KNOWN),
    ("GET /v1/users", KNOWN),
    ("PUT /v1/users/new", ADMINS, {}),
    ("DELETE /v1/users/new", ADMINS),
    ("GET /v1/tokens?all_users=true", KNOWN),
    ("POST /v1/tokens", OWNERS, {"user": "ann"}),
    ("DELETE /v1/tokens/{spare}", "ann"),
    ("POST /v1/tickets", KNOWN),
    ("GET /v1/audit", KNOWN),
    ("GET /v1/config", ADMINS),
    ("PUT /v1/config", ADMINS, {"text": "", "version": "old"}),
    ("GET /v1/workspaces", KNOWN),
    ("PUT /v1/workspaces/new", ADMINS, {"settings": {}, "version": "old"}),
    ("DELETE /v1/workspaces/lab?version=old", ADMINS),
    (
        "POST /v1/checks",
        "viewer bob ann boss",
        {"providers": ["k8s"], "config_files": [{"text": "active_workspace: lab"}]},
    ),
    ("POST /v1/uploads/missing", USERS, []),
    ("POST /v1/uploads", USERS),
    ("POST /v1/plans", OWNERS, EXEC),
    ("GET /v1/requests?all_users=true", KNOWN),
    ("PUT /v1/requests/request-of-{who}", OWNERS, EXEC),
    ("GET /v1/requests/request-of-ann", OWNERS),
    ("GET /v1/clusters?all_users=true", KNOWN),
    ("GET /v1/clusters/anns", WATCHERS),
    ("GET /v1/clusters/anns/jobs", WATCHERS),
    ("GET /v1/clusters/anns/jobs/1", WATCHERS),
    ("GET /v1/clusters/anns/jobs/1/task", OWNERS),
    ("GET /v1/clusters/anns/jobs/1/logs", OWNERS),
    ("GET /v1/clusters/anns/endpoints", OWNERS),
    ("POST /v1/clusters/anns/channels", OWNERS),
    ("GET /v1/clusters/anns/journal", OWNERS),
    ("POST /v1/submissions/plans", USERS, {"task": TASK}),
    ("PUT /v1/submissions/after-of-{who}", OWNERS, {"task": TASK, "after": [1]}),
    ("GET /v1/jobs?all_users=true", KNOWN),
    ("GET /v1/jobs/1", WATCHERS),
    ("GET /v1/pools?all_users=true", KNOWN),
    ("PUT /v1/pools/anns-pool", OWNERS, {"id": "resize-01", "workers": 0}),
    ("GET /v1/events?all_users=true", KNOWN),
    ("GET /v1/costs?all_users=true", KNOWN),
    ("GET /v1/strays?infra=k8s", ADMINS),
    ("POST /v1/strays/deletions?infra=k8s", ADMINS, []),
    ("GET /v1/gpus?infra=k8s&workspace=lab", "viewer bob ann boss"),
    ("GET /v1/prices?workspace=lab", "viewer bob ann boss"),
    ("GET /v1/sightings?infra=k8s", KNOWN),
    ("GET /v1/buckets", KNOWN),
    ("DELETE /v1/buckets/data?url=s3://data", ADMINS),
    ("GET /v1/volumes?all_users=true", KNOWN),
    ("POST /v1/volumes", OWNERS, {"file": {"text": "{name: anns-data, type: k8s-pvc, size: 1Gi}"}}),
    ("POST /v1/jobs/cancellations", OWNERS, {"jobs": [1]}),
    ("DELETE /v1/pools/anns-pool", "ann"),
    ("DELETE /v1/volumes/anns-data", "ann"),
    ("POST /v1/daemon/stop", ADMINS),
]


def test_the_table_has_every_route():
    routes = re.findall(r'\{"([A-Z]+)", "([^"]+)", \w+', (ROOT / "daemon" / "api.cpp").read_text())
    for method, path in routes:
        pattern = f"{method} /{path.replace('*', '[^/?]+')}(\\?.*)?"
        assert any(re.fullmatch(pattern, call) for call, *_ in ROUTES), (method, path)


def test_every_route_with_every_role(kubernetes, idle, make_team):
    kubernetes.connect(idle)
    team = make_team(
        workspaces={"lab": {"private": True, "allowed_users": ["ann", "bob", "viewer"]}},
        events={"webhook": {"secret": PRIVATE}},
        daemon={"log_level": "trace"},
    )
    ann = team.add("ann")
    for name, role in ("bob", "user"), ("viewer", "viewer"), ("outsider", "user"), ("boss", "admin"):
        team.add(name, role)
    in_lab = ["-y", "-w", "lab", "--infra", "k8s"]
    secrets = ["--secret", f"KEY={PRIVATE}"]
    ann.run("launch", *in_lab, *secrets, "-d", "-c", "anns", "sleep 1000")
    ann.run("jobs", "pool", "apply", *in_lab, *secrets, "-p", "anns-pool", ann.task(pool={"workers": 0}))
    ann.submit("-p", "anns-pool", *secrets, "-n", "anns-job", "true")
    ann.run("volumes", "apply", *in_lab, "--name", "anns-data", "--size", "1Gi")
    spare = json.loads(ann.run("users", "token", "-o", "json").stdout)["id"]

    for call, allowed, *body in ROUTES:
        # Where only ann is named, an admin may too, but nothing is left for one to do.
        for who in ANYONE.split()[: -1 if allowed == "ann" else None]:
            method, target = call.format(who=who, spare=spare).split()
            status, text = team.call(None if who == "stranger" else who, method, target, *body)
            assert PRIVATE not in text
            if who not in allowed.split():
                assert status in ({401, 403} if who == "stranger" else {403, 404}), (call, who, text)
                continue
            # A stale version, and a channel that was not asked for as one.
            expected = {409} if "old" in f"{body}{target}" else {400} if "channels" in call else {200, 204}
            assert status in expected, (call, who, text)
            if method == "GET" and "all_users" in call and not re.search("tokens|requests", call):
                assert ("anns" in text) == (who in WATCHERS.split()), (call, who)
            if who == "outsider" and "audit" not in call:
                assert not re.search(r'anns|"lab"', text), call

    assert idle.daemon.wait() == 0
    idle.start()
    kept = [
        path for path in [idle.log, *idle.home.rglob("*")] if path.is_file() and path.name != "config.yaml"
    ]
    assert [path for path in kept if PRIVATE.encode() in path.read_bytes()] == []


def test_each_kind_of_request_is_refused_to_a_colleague_and_a_viewer(kubernetes, idle, make_team):
    kubernetes.connect(idle)
    team = make_team()
    ann = team.add("ann")
    team.add("bob")
    team.add("viewer", "viewer")
    ann.run("launch", "-y", "-d", "-c", "anns", "--infra", "k8s", "sleep 1000")
    ann.await_job("anns", 1, "running")
    requests = {
        "launch": {"task": TASK},
        "exec": {"task": TASK},
        "autostop": {"autostop": {"idle_minutes": 60, "down": True}},
        "cancel": {"jobs": [1]},
        "start": {},
        "stop": {},
        "down": {},
    }

    def send(who, kind, cluster="anns"):
        body = {"kind": kind, "cluster": cluster} | requests[kind]
        return team.call(who, "PUT", f"/v1/requests/{kind}-{cluster}-of-{who}", body)

    for kind in requests:
        for who in "bob", "viewer":
            status, text = send(who, kind)
            assert status == 403, (kind, who, text)
    assert send("viewer", "launch", "new")[0] == 403
    (cluster,) = idle.json("status", "-u")
    assert (cluster["state"], cluster["autostop"]) == ("up", None)
    assert [job["state"] for job in ann.json("queue", "anns")] == ["running"]

    # So it was the caller that was refused, and not the request.
    for kind in requests:
        status, text = send("ann", kind)
        if kind == "stop":
            assert json.loads(text)["code"] == "unsupported", text
        else:
            assert status == 200, (kind, text)


def test_a_colleagues_cluster_is_reached_only_where_it_is_shared(kubernetes, idle, make_team):
    kubernetes.connect(idle)
    members = {"private": True, "allowed_users": ["ann", "bob"]}
    team = make_team(workspaces={"lab": members})
    ann, bob = team.add("ann"), team.add("bob")
    launch = ["launch", "-y", "-c", "dev", "--infra", "k8s"]
    ann.run(*launch, "-w", "lab", "echo kept > note")
    assert ann.cluster("dev")["workspace"] == "lab"
    assert "add `-w lab`" in ann.run(*launch, "true", code=1).stderr
    assert "another user" in bob.run(*launch, "-w", "lab", "true", code=1).stderr
    bob.run("down", "-y", "--all-users")

    team.reconfigure(workspaces={"lab": members | {"shared": True}})
    assert bob.run("exec", "dev", "cat note").stdout == "kept\n"
    bob.run("down", "-y", "-a")
    bob.run("down", "-y", "d*", code=None)
    assert [one["name"] for one in bob.json("status", "-u")] == ["dev"]

    ann.run("volumes", "apply", "-y", "-w", "lab", "--name", "data", "--size", "1Gi")
    mounting = ann.task(volumes={"/data": "data"})
    assert "workspace" in ann.run("launch", "-y", "--infra", "k8s", mounting, code=1).stderr
    ann.run("volumes", "delete", "-y", "data")

    terminal = ann.spawn("ssh", "dev", "echo in; sleep 1000")
    assert terminal.stdout.readline() == "in\n"
    team.reconfigure(workspaces={"lab": {"private": True, "allowed_users": ["bob"]}})
    assert "may no longer" in terminal.communicate()[1]
    assert ann.json("status") == []
    assert "private" in ann.run(*launch, "-w", "lab", "true", code=1).stderr
    ann.run("logs", "dev", code=1)

    team.reconfigure(workspaces={})
    viewer = team.add("viewer", "viewer")
    assert viewer.json("status", "-u") == viewer.json("events", "-u") == []

    trail = [(one["user"], one["action"], one["target"], one["outcome"]) for one in idle.json("audit")]
    assert ("bob", "exec", "dev", "ok") in trail
    assert {one["user"] for one in bob.json("audit")} == {"bob"}


def test_only_an_admin_gives_docker_options_that_are_not_granted(hosts, idle, make_team):
    with FakeGcp(hosts).running() as cloud:
        cloud.connect(idle)
        team = make_team(rbac={"users_may_set": {"docker_options": ["--shm-size=*"]}})
        ann, boss = team.add("ann"), team.add("boss", "admin")
        launch = ["launch", "-y", "--infra", "gcp", "--gpus", "H100:1", "--image-id", "docker:ubuntu"]
        privileged = ["--config", "docker.run_options=[--privileged]", "true"]
        refusal = ann.run(*launch, *privileged, code=1).stderr
        assert "docker.run_options" in refusal and "admin" in refusal
        assert ann.json("status") == [] and cloud.seen(Verb.CREATE) == []
        boss.run(*launch, "--dryrun", *privileged)
        ann.run(*launch, "--dryrun", "--config", "docker.run_options=[--shm-size=8g]", "true")
