"""What one user may take of a daemon that others share."""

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
