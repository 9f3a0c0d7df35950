"""What one user may take of a daemon that others share."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from harness.api_socket import ApiSocket
from harness.waiting import wait_until


def test_a_flood_of_calls_is_told_to_retry_and_others_are_served(idle, make_team):
    team = make_team()
    ann = team.add("ann")
    team.add("bob")
    team.reconfigure(daemon=team.config["daemon"] | {"requests_per_second": 1})

    def refusal(call):
        status, text = call()
        assert status in (200, 503)
        return status == 503 and str(text)

    assert "daemon.requests_per_second" in wait_until(
        lambda: refusal(lambda: team.call("ann", "GET", "/v1/clusters")), "a refusal over TCP", pause=0
    )
    assert team.call("bob", "GET", "/v1/clusters")[0] == 200
    # aloftctl waits its turn.
    assert ann.json("status") == []

    own = ApiSocket(idle.socket)
    wait_until(lambda: refusal(lambda: own.call("GET", "/v1/clusters")), "a refusal on the socket", pause=0)
    for _ in range(20):
        own.request("GET", "/healthz")
        reply = own.getresponse()
        assert reply.status == 200, reply.read()
        reply.read()
    own.close()

    team.reconfigure(daemon=team.config["daemon"] | {"requests_per_second": 20_000})
    assert {team.call("ann", "GET", "/v1/clusters")[0] for _ in range(50)} == {200}


TWO_MIB = "yes $(printf %01023d 0) | head -n 2048"


def is_over_quota(aloft):
    return "daemon.user_log_quota_mib" in aloft.run("exec", "a", "true", code=None).stderr


def test_past_the_quota_of_logs_new_work_is_refused_and_accepted_work_goes_on(idle, make_team):
    team = make_team(daemon={"user_log_quota_mib": 1})
    bob = team.add("bob", "admin")
    gate = idle.directory / "gate"
    wait = f"until [ -e {gate} ]; do sleep 0.05; done"
    leader = idle.submit("--infra", "local", wait)
    follower = idle.submit("--infra", "local", "--after", leader, "echo followed")
    idle.run("launch", "-y", "-d", "-c", "a", "--infra", "local", f"{TWO_MIB}; {wait}; echo kept")
    wait_until(lambda: is_over_quota(idle), "a refusal")
    for command in ["launch"], ["jobs", "launch"]:
        assert "retention.logs_days" in idle.run(*command, "-y", "--infra", "local", "true", code=1).stderr
    # Another user gets past the quota, and as far as the rule that keeps others off `local`.
    assert "the daemon's own rights" in bob.run("exec", "a", "true", code=1).stderr

    idle.kill()
    idle.start()
    wait_until(lambda: is_over_quota(idle), "a refusal after the restart")
    gate.touch()
    assert idle.run("logs", "a", 1).stdout.endswith("0\nkept\n")
    assert idle.run("jobs", "logs", follower).stdout == "followed\n"
    idle.run("down", "-y", "a")


def test_both_remedies_for_a_full_quota_of_logs_work_without_a_restart(idle):
    idle.configure(daemon={"user_log_quota_mib": 1})
    idle.start()
    idle.run("launch", "-y", "-c", "a", "--infra", "local", TWO_MIB)
    wait_until(lambda: is_over_quota(idle), "a refusal")

    idle.configure(daemon={"user_log_quota_mib": 3})
    idle.run("exec", "a", TWO_MIB)
    wait_until(lambda: is_over_quota(idle), "a refusal at the higher quota")

    idle.configure(daemon={"user_log_quota_mib": 3}, retention={"logs_days": 0})
    wait_until(lambda: not is_over_quota(idle), "the logs to expire")
    idle.run("exec", "a", "true")


def test_a_user_has_a_thousand_tokens_at_most(aloft):
    def issue(count):
        with closing(ApiSocket(aloft.socket)) as api:
            return [api.ok("POST", "/v1/tokens", {"user": "ann"}) for _ in range(count)]

    aloft.run("users", "add", "ann")
    aloft.run("users", "add", "bob")
    # Side by side, they share their writes to the disk.
    with ThreadPoolExecutor(20) as threads:
        tokens, *_ = threads.map(issue, [50] * 20)
    assert "a user can have 1000 tokens" in aloft.run("users", "token", "ann", code=1).stderr
    aloft.run("users", "token", "bob")
    aloft.run("users", "revoke", tokens[0]["id"])
    aloft.run("users", "token", "ann")


def test_a_file_holds_256_tasks_at_most(aloft):
    def dry_run(count, code):
        path = aloft.write("many.yaml", "name: many\n" + "---\nresources: {infra: local}\n" * count)
        return aloft.run("jobs", "launch", "--dryrun", path, code=code).stderr

    dry_run(256, 0)
    assert "the file holds more than 256 tasks" in dry_run(257, 1)
