"""The listener on TCP: tokens, TLS, and other sites' pages."""

import json
import random
import shutil
import signal
import socket
import subprocess

from harness.pools import pool_hosts, set_up_pool
from harness.team import make_certificate
from harness.waiting import wait_until


def test_everything_works_through_tls(hosts, idle, make_team):
    set_up_pool(idle, hosts, pool_hosts(hosts, 1))
    team = make_team(tls=True)
    ann = team.add("ann")
    data = random.Random(1).randbytes(5 << 20)
    ann.write("data", data)
    task = ann.task(workdir=".", run="cat data")
    ran = ann.run("launch", "-y", "-c", "train", "--infra", "ssh", task)
    assert ran.stdout.encode(errors="surrogateescape") == data
    assert ann.cluster("train")["user"] == "ann"
    echoed = ann.run("ssh", "train", "cat", input=data, stdin=None)
    assert echoed.stdout.encode(errors="surrogateescape") == data

    config = ann.run("ssh-config", "--path").stdout.strip()
    by_openssh = subprocess.run(["ssh", "-F", config, "train", "echo in"], capture_output=True, check=False)
    assert by_openssh.stdout == b"in\n", by_openssh.stderr

    tunnel = ann.spawn("port-forward", "-o", "json", "train", ":22")
    with socket.create_connection(
        ("127.0.0.1", json.loads(tunnel.stdout.readline())[0]["local_port"])
    ) as client:
        assert client.recv(7) == b"SSH-2.0"

    follower = ann.spawn("exec", "train", "echo before; until [ -e gate ]; do sleep 0.05; done; echo after")
    assert follower.stdout.readline() == "before\n"
    idle.kill()
    idle.start()
    ann.run("ssh", "train", "touch ~/sky_workdir/gate")
    assert follower.communicate()[0] == "after\n"


def test_a_certificate_must_be_trusted_and_can_be_renewed(idle, make_team):
    team = make_team(tls=True)
    ann = team.add("ann")
    as_ann = {"env": ann.environment | {"ALOFT_TOKEN": team.tokens["ann"]}, "code": 1}
    assert "is not trusted" in ann.run("login", team.url, **as_ann).stderr
    by_name = team.url.replace("127.0.0.1", "localhost")
    assert "mismatch" in ann.run("login", by_name, "--ca-file", team.tls["certificate"], **as_ann).stderr
    assert "in clear" in ann.run("login", "http://aloft.invalid", code=2).stderr

    trusted = {
        "env": ann.environment | {"ALOFT_CA_FILE": shutil.copy(team.tls["certificate"], ann.directory)}
    }
    (idle.directory / "server.pem").write_text("half written")
    team.hang_up("the old certificate stays in use")
    ann.run("status", **trusted)
    make_certificate(idle.directory)
    idle.daemon.send_signal(signal.SIGHUP)
    wait_until(lambda: ann.run("status", code=None).returncode == 0, "the new certificate")
    assert "is not trusted" in ann.run("status", code=1, **trusted).stderr


def test_a_token_ends_when_it_expires_or_is_revoked_and_is_stored_only_as_a_hash(idle, make_team):
    team = make_team()
    ann = team.add("ann")
    brief = idle.run("users", "token", "ann", "--days", "0.00001").stdout.strip()
    wait_until(lambda: "expired" in team.call(brief, "GET", "/v1/identity")[1], "the token to expire")
    child = json.loads(ann.run("users", "token", "--days", "3000", "-o", "json").stdout)
    first, second = json.loads(ann.run("users", "tokens", "-o", "json").stdout)
    assert first["expires_at"] == second["expires_at"] == child["expires_at"]
    forged = team.tokens["ann"][:-48] + child["token"][-48:]
    assert team.call(forged, "GET", "/v1/identity")[0] == 401

    with socket.create_connection(("127.0.0.1", team.port)) as follower:
        headers = f"Host: localhost\r\nAuthorization: Bearer {child['token']}"
        follower.sendall(f"GET /v1/events?follow=true HTTP/1.1\r\n{headers}\r\n\r\n".encode())
        assert follower.recv(12) == b"HTTP/1.1 200"
        idle.run("users", "revoke", team.tokens["ann"])
        while follower.recv(1 << 16):
            pass
    idle.kill()
    idle.start()
    assert "revoked" in ann.run("status", code=1).stderr
    assert team.call(child["token"], "GET", "/v1/identity")[0] == 401
    last = idle.run("users", "token", "ann").stdout.strip()
    assert team.call(last, "GET", "/v1/identity")[0] == 200
    assert team.call(last, "DELETE", f"/v1/tokens/{last}")[0] == 404
    revoked = [one["target"] for one in idle.json("audit") if one["action"] == "revoke a token"]
    assert sorted(revoked) == ["", *{first["id"], second["id"]} - {child["id"]}]
    idle.run("users", "delete", "-y", "ann")
    assert team.call(last, "GET", "/v1/identity")[0] == 401

    kept = b"".join(path.read_bytes() for path in [idle.log, *idle.home.rglob("*")] if path.is_file())
    tokens = brief, child["token"], team.tokens["ann"], last
    assert all(token[-48:].encode() not in kept for token in tokens)


def test_a_token_goes_only_to_its_own_daemon(idle, make_team):
    team = make_team()
    ann = team.add("ann")
    assert (ann.home / "login.json").stat().st_mode & 0o077 == 0
    elsewhere = ann.environment | {"ALOFT_ENDPOINT": f"http://localhost:{team.port}"}
    assert "there is no token for" in ann.run("users", env=elsewhere, code=1).stderr
    assert "ann" in ann.run("users", env=elsewhere | {"ALOFT_TOKEN": team.tokens["ann"]}).stdout
    ann.run("logout")
    assert "no daemon answers" in ann.run("users", code=1).stderr


def test_an_admin_cannot_borrow_the_daemons_own_rights(idle, make_team):
    boss = make_team().add("boss", "admin")
    owner = json.loads(idle.run("audit", "-l", 1, "-o", "json").stdout)[0]["user"]
    for command in (
        ["users", "token", owner],
        ["daemon", "backup", "all.tar"],
        ["launch", "-y", "--infra", "local", "true"],
    ):
        assert "root" in boss.run(*command, code=1).stderr
    proxy = ["--infra", "aws", "--config", "aws.ssh_proxy_command=reboot"]
    assert "would run on the daemon's machine" in boss.run("launch", "-y", *proxy, "true", code=1).stderr
    assert "always an admin" in boss.run("users", "add", owner, "--role", "viewer", code=1).stderr
    assert list(boss.project.iterdir()) == []


def test_a_ticket_works_once_and_its_session_ends_with_its_token(idle, make_team):
    team = make_team()
    link = team.add("ann").run("dashboard").stdout.strip()
    page, ticket = link.split("#ticket=")
    assert page == f"{team.url}/dashboard/"
    session = json.loads(team.call(None, "POST", "/v1/sessions", {"ticket": ticket})[1])["token"]
    assert team.call(None, "POST", "/v1/sessions", {"ticket": ticket})[0] == 403
    assert json.loads(team.call(session, "GET", "/v1/identity")[1]) == {"name": "ann", "role": "user"}
    assert (
        team.call(session, "POST", "/v1/tokens", {})[0] == team.call(session, "POST", "/v1/tickets")[0] == 403
    )
    idle.run("users", "revoke", team.tokens["ann"])
    assert team.call(session, "GET", "/v1/identity")[0] == 401


def test_other_sites_are_refused(make_team):
    team = make_team(daemon={"url": "https://gpus.example"})
    team.add("ann")
    for headers, status in [
        ({"Host": "rebound.example"}, 403),
        ({"Host": "127.0.0.1.example"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
        ({"Origin": team.url}, 200),
        ({"Host": "gpus.example", "Origin": "https://gpus.example"}, 200),
    ]:
        assert team.call("ann", "GET", "/v1/clusters", **headers)[0] == status, headers


def test_strangers_cannot_crowd_anybody_out(idle, make_team):
    team = make_team()
    idle.stop()
    idle.start("prlimit", "--nofile=256")
    strangers = [socket.create_connection(("127.0.0.1", team.port)) for _ in range(300)]
    try:
        assert idle.run("launch", "-y", "--infra", "local", "echo hi").stdout == "hi\n"
        assert team.call(None, "GET", "/healthz")[0] == 200
    finally:
        for one in strangers:
            one.close()
