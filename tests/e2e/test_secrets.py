"""A marker secret shows in no reply, log or stored record, wherever a task puts it."""

import json
import subprocess

from bucket_users import buckets
from harness.api_socket import ApiSocket
from harness.stores import new_name
from harness.waiting import wait_until


class Witness:
    """Gives the marker to each launch as the secret TOKEN, and keeps all that aloft says."""

    def __init__(self, aloft, marker):
        self.aloft = aloft
        self.marker = marker
        self.heard = []

    def run(self, *arguments, code=0):
        done = self.aloft.run(*arguments, code=code)
        self.heard += [done.stdout, done.stderr]
        return done

    def launch(self, *flags, command=("launch", "-c", "a"), code=0, **fields):
        task = self.aloft.task(secrets={"TOKEN": None}, **fields)
        return self.run(*command, "-y", *flags, "--secret", f"TOKEN={self.marker}", task, code=code)

    def look_around(self):
        for listing in "status", "queue a", "requests", "events", "storage ls", "jobs queue":
            self.run(*listing.split(), "-o", "json")
        self.run("logs", "a", "--provision")

    def check(self):
        assert [text for text in self.heard if self.marker in text] == []
        files = [self.aloft.log, *(path for path in (self.aloft.home / "state").rglob("*") if path.is_file())]
        assert any(path.suffix == ".log" and path.parent.name == "db" for path in files)
        assert [path for path in files if self.marker.encode() in path.read_bytes()] == []

    def restart(self):
        # The next start compresses what is now in the write-ahead log.
        self.aloft.kill()
        self.check()
        self.aloft.start()


def test_in_a_variable(idle):
    idle.configure(daemon={"log_level": "trace"})
    idle.start()
    witness = Witness(idle, "marker-of-a-secret")
    witness.launch("-d", "--infra", "local", run='echo "${#TOKEN}"; sleep 1000')
    idle.await_output("a", 1, f"{len(witness.marker)}\n")
    witness.look_around()
    witness.check()
    files = [path for path in idle.directory.rglob("*") if path.is_file()]
    assert [path for path in files if witness.marker.encode() in path.read_bytes()] == []
    assert (idle.home / "state" / "secret.key").stat().st_mode & 0o777 == 0o600


def test_in_the_names_and_paths_of_buckets(fuse, s3, idle):
    s3.connect(idle, daemon={"log_level": "trace"})
    idle.start()
    witness = Witness(idle, new_name())
    local = "--infra", "local"
    assert (
        "s3://*** does not exist" in witness.launch(*local, file_mounts={"a": "s3://$TOKEN"}, code=1).stderr
    )

    idle.write("seed/s", "S")
    mounts = {"~/$TOKEN": {"name": "$TOKEN", "source": "seed"}}
    assert witness.launch(*local, file_mounts=mounts, run="cat ~/$TOKEN/s").stdout == "S"
    inside = {"~/$TOKEN/x": {"source": f"s3://{s3.bucket(a='A')}", "mode": "COPY"}}
    assert 'into the bucket "***"' in witness.launch(*local, file_mounts=inside, code=1).stderr
    witness.launch(*local, command=("jobs", "launch"), file_mounts=mounts, run="true")
    (alias,) = buckets(idle)
    assert "is in use" in witness.run("storage", "delete", "-y", alias, code=1).stderr
    for query, status in ("", 409), ("?purge=perhaps", 400), ("?colour=red", 400), ("?url=gs://other", 204):
        assert ApiSocket(idle.socket).call("DELETE", f"/v1/buckets/{witness.marker}{query}")[0] == status
    assert ("delete a bucket", alias) in [(one["action"], one["target"]) for one in idle.json("audit")]
    assert "only stands for" in witness.launch(*local, file_mounts={"a": {"name": alias}}, code=1).stderr
    assert '"***"' in witness.launch(*local, workdir="$TOKEN", code=1).stderr
    witness.look_around()

    witness.restart()
    assert witness.run("exec", "a", "--", "cat ~/*/s").stdout == "S"
    witness.run("down", "-y", "a")
    wait_until(lambda: buckets(idle)[alias]["used_by"] == [])
    witness.run("storage", "delete", "-y", witness.marker)
    assert buckets(idle) == {} and s3.contents(witness.marker) is None
    for name, status in (witness.marker, 404), (f"s3%3A%2F%2F{witness.marker}", 400):
        assert ApiSocket(idle.socket).call("DELETE", f"/v1/buckets/{name}")[0] == status
    # This is stored after those calls' entries.
    idle.run("users", "token")
    witness.check()


def test_in_the_paths_of_a_pod(kubernetes, idle):
    kubernetes.connect(idle)
    idle.configure(kubernetes={"default_image": kubernetes.image}, daemon={"log_level": "trace"})
    idle.start()
    witness = Witness(idle, "marker-of-a-secret")
    idle.write("seed/s", "S")
    task = {"file_mounts": {"/data/$TOKEN": "seed"}, "resources": {"infra": "k8s"}}
    witness.launch("-d", **task, run="cat /data/$TOKEN/s; sleep 1000")
    idle.await_output("a", 1, "S")
    curl = ["curl", "-sf", "--unix-socket", idle.socket, "http://aloft/v1/clusters/a/jobs/1/task"]
    assert json.loads(subprocess.check_output(curl))["files"] == ["/data/***"]
    # The node refuses this one.
    witness.launch(file_mounts={"/proc/$TOKEN/s": "seed/s"}, run="true", code=100)
    assert "/proc/***" in witness.run("queue", "a", "-o", "json").stdout
    witness.look_around()

    witness.restart()
    witness.run("cancel", "-y", "a", "1")
    kubernetes.kubectl("delete", "pod", kubernetes.pods(idle)[0]["metadata"]["name"])
    wait_until(lambda: idle.json("status", "--refresh")[0]["state"] != "up")
    assert witness.launch(**task, run="cat /data/$TOKEN/s").stdout == "S"
    witness.run("down", "-y", "a")
    witness.check()
