"""The daemon's home, its users, and bad input."""

import json
import os
import pwd
import shutil
import signal
import subprocess

import pytest
from harness.aloft import BIN, Aloft
from harness.disks import tmpfs
from harness.processes import is_running, status_of
from harness.waiting import wait_until


def test_a_second_daemon_on_the_same_home_is_refused(aloft):
    second = subprocess.run(
        [BIN / "aloftd"], env=aloft.environment, capture_output=True, text=True, timeout=30
    )
    assert second.returncode == 1 and f"process {aloft.daemon.pid}" in second.stderr
    assert json.loads(aloft.run("daemon", "status", "-o", "json").stdout)["pid"] == aloft.daemon.pid


def test_a_copied_home_starts_held_and_the_original_does_not(local):
    original = local.aloft
    local.launch("echo from the original")
    original.stop()
    copy = Aloft(original.directory / "elsewhere")
    subprocess.run(["cp", "-aT", original.home, copy.home], check=True)
    original.start()
    local.exec("true")
    copy.start()
    try:
        assert copy.run("logs", "train", 1).stdout == "from the original\n"
        for arguments in ("ssh", "train", "true"), ("port-forward", "train", ":80"):
            assert "daemon resume" in copy.run(*arguments, code=1).stderr
        for _ in range(2):
            assert "daemon resume" in copy.run("down", "-y", "train", code=1).stderr
            copy.stop()
            copy.start()
        copy.run("daemon", "resume")
        copy.kill()
        copy.start()
        copy.run("exec", "train", "true")
    finally:
        copy.close()


def test_a_backup_that_is_restored_in_place_starts_held(aloft):
    backup = aloft.directory / "backup"
    aloft.stop()
    shutil.copytree(aloft.home / "state", backup)
    aloft.start()
    aloft.stop()
    shutil.rmtree(aloft.home / "state" / "db")
    shutil.copytree(backup, aloft.home / "state", dirs_exist_ok=True)
    aloft.start()
    assert json.loads(aloft.run("daemon", "status", "-o", "json").stdout)["held"]


def test_clients_that_race_start_one_daemon_which_comes_back_after_a_kill(idle):
    assert "daemon" in idle.run("status", code=1).stderr
    del idle.environment["ALOFT_AUTOSTART"]

    def daemon_pid():
        return json.loads(idle.run("daemon", "status", "-o", "json").stdout)["pid"]

    try:
        clients = [idle.spawn("status") for _ in range(8)]
        assert [client.wait() for client in clients] == [0] * 8
        gate = idle.directory / "gate"
        follower = idle.spawn(
            "launch", "-y", "--infra", "local", f"echo 1; until [ -e {gate} ]; do sleep 0.05; done; echo 2"
        )
        assert follower.stdout.readline() == "1\n"
        os.kill(daemon_pid(), signal.SIGKILL)
        gate.touch()
        assert (follower.stdout.read(), follower.wait()) == ("2\n", 0)
    finally:
        idle.run("down", "-y", "--all")
        pid = daemon_pid()
        idle.run("daemon", "stop")
    assert not is_running(pid)


def test_only_the_owner_or_an_admin_touches_a_cluster(as_root, idle):
    admin = pwd.getpwnam("daemon")
    idle.configure(daemon={"admins": [admin.pw_name]})
    # Where the other users can reach them.
    idle.directory.chmod(0o755)
    program = shutil.copy(BIN / "aloftctl", idle.directory)
    idle.environment["ALOFT_SOCKET"] = str(idle.directory / "shared.sock")
    idle.start()
    os.chmod(idle.environment["ALOFT_SOCKET"], 0o666)
    request = idle.json("launch", "-y", "--async", "-c", "mine", "--infra", "local", "echo private")[
        "request"
    ]
    idle.run("logs", "mine")

    def run_as(uid, *arguments, code=0):
        environment = {**idle.environment, "ALOFT_HOME": "/nonexistent", "HOME": "/nonexistent"}
        return idle.run(*arguments, code=code, user=uid, executable=program, env=environment, cwd="/")

    stranger = 54321
    for arguments in (
        ("exec", "mine", "true"),
        ("launch", "-y", "-c", "mine", "true"),
        ("queue", "mine"),
        ("logs", "mine"),
        ("cancel", "-y", "-a", "mine"),
    ):
        assert "another user" in run_as(stranger, *arguments, code=1).stderr
    run_as(stranger, "down", "-y", "mine", code=1)
    run_as(stranger, "down", "-y", "--all-users")
    run_as(stranger, "wait", request, code=1)
    assert [
        run_as(stranger, listing, "-u", "-o", "json").stdout.strip() for listing in ("status", "requests")
    ] == ["[]", "[]"]
    assert "admin" in run_as(stranger, "daemon", "stop", code=1).stderr
    assert (
        "daemon's own rights" in run_as(stranger, "launch", "-y", "--infra", "local", "true", code=1).stderr
    )
    assert (
        "only an admin"
        in run_as(
            stranger, "launch", "-y", "--config", "kubernetes.pod_config.spec.hostPID=true", "true", code=1
        ).stderr
    )

    assert run_as(admin.pw_uid, "logs", "mine").stdout == "private\n"
    assert "daemon's own rights" in run_as(admin.pw_uid, "exec", "mine", "true", code=1).stderr
    run_as(admin.pw_uid, "down", "-y", "--all")
    assert idle.cluster("mine")["state"] == "up"
    run_as(admin.pw_uid, "down", "-y", "mine")
    assert "no cluster" in run_as(stranger, "logs", "mine", code=102).stderr


def test_each_line_of_the_log_names_its_cluster_and_request(local):
    request = json.loads(local.launch("--async", "-o", "json", "true").stdout)["request"]
    local.aloft.run("logs", "train")
    lines = local.aloft.log.read_text().splitlines()
    assert all(" cluster=" in line and " request=" in line for line in lines)
    assert any(f"cluster=train request={request} " in line and "succeeded" in line for line in lines)


def test_a_full_disk_refuses_new_work_clearly_and_down_still_works(local):
    aloft = local.aloft
    local.launch("true")
    aloft.stop()
    aloft.configure(daemon={"disk_reserve_mib": 1 << 30})
    aloft.start()
    assert "disk_reserve_mib" in local.exec("true", code=1).stderr
    aloft.run("down", "-y", "train")
    assert local.nodes() == []


def test_a_disk_that_really_fills_up_loses_nothing(as_root, idle):
    with tmpfs(idle.home, 64):
        idle.configure(daemon={"disk_reserve_mib": 0})
        idle.start()
        idle.run("launch", "-y", "-c", "a", "--infra", "local", "echo kept")
        with pytest.raises(OSError), open(idle.home / "filler", "wb", buffering=0) as filler:
            while True:
                filler.write(bytes(4096))
        # More than any room that RocksDB has set aside.
        big = idle.task(run="echo after", envs={f"V{i}": "x" * 100_000 for i in range(8)})
        clients = [idle.spawn("exec", "a", big) for _ in range(16)]
        wait_until(lambda: "is full" in idle.log.read_text())
        assert idle.cluster("a")
        (idle.home / "filler").unlink()
        codes = [client.wait() for client in clients]
        assert idle.run("exec", "a", "echo works").stdout == "works\n"
        idle.kill()
        idle.start()
        assert idle.run("logs", "a", 1).stdout == "kept\n"
        assert len(idle.json("queue", "a")) == 18 and set(codes) <= {0, 100}
        idle.close()


def test_the_room_that_the_ballast_frees_is_not_reserved_again(as_root, idle):
    state = idle.home / "state"
    with tmpfs(state, 64):
        (state / "filler").write_bytes(bytes(shutil.disk_usage(state).free - (9500 << 10)))
        idle.start()
        assert shutil.disk_usage(state).free > 8 << 20
        idle.close()


def test_a_database_that_lacks_a_file_is_not_replaced_by_an_empty_one(local):
    aloft, db = local.aloft, local.aloft.home / "state/db"
    local.launch("true")
    for _ in range(2):
        aloft.stop()
        aloft.start()
    aloft.stop()
    current = (db / "CURRENT").read_text()
    (db / "CURRENT").unlink()
    # As a service manager would.
    for _ in range(2):
        assert not aloft.try_start(BIN / "aloftd")
    assert "CURRENT is missing" in aloft.log.read_text()
    (db / "CURRENT").write_text(current)
    aloft.start()
    assert aloft.cluster("train")


def test_a_write_that_a_power_cut_left_as_zeros_is_forgiven_and_damage_is_not(local):
    aloft = local.aloft
    local.launch("true")
    aloft.kill()
    log = max((aloft.home / "state/db").glob("*.log"))
    synced = log.read_bytes()
    # A record's checksum, length and type, and the start of its contents. It ends within its block of 32 KiB.
    left = -len(synced) % 32768
    begun = synced + bytes(left if left < 2000 else 0) + b"sums" + (1500).to_bytes(2, "little") + b"\1"
    torn = begun + (b"x" * (-len(begun) % 512)).ljust(1500, b"\0")
    damaged = bytes([torn[0] ^ 1]) + torn[1:]
    log.write_bytes(damaged)
    assert not aloft.try_start(BIN / "aloftd") and log.read_bytes() == damaged
    log.write_bytes(torn)
    aloft.start()
    assert aloft.job("train", 1)["state"] == "succeeded"


def test_output_waits_on_its_node_while_the_daemons_disk_is_short(as_root, idle):
    state = idle.home / "state"
    with tmpfs(state, 64):
        idle.configure(daemon={"disk_reserve_mib": 32})
        idle.start()
        gate, done = idle.directory / "gate", idle.directory / "done"
        script = f"echo before; until [ -e {gate} ]; do sleep 0.05; done; echo after; echo >> {done}"
        idle.run("launch", "-y", "-d", "-c", "a", "--infra", "local", script)
        idle.run("exec", "-d", "a", f"{script}; sleep 1000")
        for job in 1, 2:
            idle.await_output("a", job, "before")
        (state / "filler").write_bytes(bytes(40 << 20))
        gate.touch()
        wait_until(lambda: done.exists() and done.read_text() == "\n\n")
        idle.run("cancel", "-y", "a", 2)
        assert "disk is nearly full" in idle.run("logs", "a", 2, code=103).stdout
        assert idle.job("a", 1)["state"] == "running"
        (state / "filler").unlink()
        assert idle.run("logs", "a", 1).stdout == "before\nafter\n"
        idle.close()


def test_past_its_limit_the_daemon_refuses_and_carries_on(idle):
    idle.configure(daemon={"max_clusters": 1})
    idle.start()
    idle.run("launch", "-y", "--infra", "local")
    assert "max_clusters" in idle.run("launch", "-y", "--infra", "local", code=1).stderr


@pytest.mark.release
def test_threads_and_descriptors_do_not_grow_with_work(aloft):
    def counts():
        return int(status_of(aloft.daemon.pid)["Threads"]), len(os.listdir(f"/proc/{aloft.daemon.pid}/fd"))

    def burst(size):
        requests = [
            aloft.json("launch", "-y", "--async", "--infra", "local", "sleep 1000")["request"]
            for _ in range(size)
        ]
        aloft.run("wait", *requests)
        threads, _ = counts()
        aloft.run("down", "-y", "--all")
        return threads

    _, descriptors = counts()
    assert burst(1) == burst(50)
    wait_until(lambda: counts()[1] <= descriptors + 2, "descriptors to be closed")


@pytest.mark.release
def test_the_agent_is_static_and_the_client_is_light():
    def libraries(program):
        return subprocess.run(["ldd", BIN / program], capture_output=True, text=True).stdout

    assert ".so" not in libraries("aloft-agent")
    assert "rocksdb" in libraries("aloftd")
    assert not any(name in libraries("aloftctl") for name in ("curl", "rocksdb", "caf"))


BAD_LAUNCHES = [
    ("resources:\n  cpus: 1\n  acelerators: L4\n", [], ["bad.yaml:3:3", 'did you mean "accelerators"']),
    ("run: touch ran\n  oops: [\n", [], ["bad.yaml:2:"]),
    ("envs:\n  TOKEN:\nrun: 'true'\n", [], ["TOKEN", "--env"]),
    ("workdir: absent\n", [], ["absent"]),
    ("file_mounts:\n  /data: {store: volume}\n", [], ["bad.yaml:2:"]),
    ("run: a\n---\nrun: b\n", [], ["bad.yaml"]),
    ("run: 'true'\n", ["--gpus", "H100:many"], ["--gpus"]),
    ("run: 'true'\n", ["--gpus", "H100"], ["H100"]),
    ("run: 'true'\n", ["-i", "5"], ["cannot be stopped", "--down"]),
    ("run: 'true'\n", ["--image-id", "docker:ubuntu"], ["image"]),
    ("run: 'true'\n", ["-c", "../escape"], ["name of a cluster"]),
    ("run: 'true'\n", ["--config", "admin_policy=a.b"], ["admin_policy"]),
]


@pytest.mark.parametrize(("text", "flags", "expected"), BAD_LAUNCHES)
def test_bad_input_is_refused_with_its_cause_before_anything_is_created(aloft, text, flags, expected):
    aloft.write("bad.yaml", text)
    done = aloft.run("launch", "-y", "--infra", "local", *flags, "bad.yaml", code=None)
    assert done.returncode in (1, 2) and done.stdout == ""
    assert all(part in done.stderr for part in expected), done.stderr
    assert aloft.json("requests") == [] and not list(aloft.home.glob("local/*"))


def test_a_large_log_of_its_own_is_set_aside(idle):
    idle.log = idle.home / "aloftd.log"
    idle.home.mkdir(exist_ok=True)
    with idle.log.open("wb") as old:
        old.truncate(64 << 20)
    idle.start()
    idle.configure(retention={"events_days": 1})
    idle.daemon.send_signal(signal.SIGHUP)
    wait_until((idle.home / "aloftd.log.1").exists, "the old log")
    idle.run("launch", "-y", "-c", "later", "--infra", "local", "true")
    assert "cluster=later" in idle.log.read_text()
    assert idle.log.stat().st_size < 1 << 20


def test_a_mistake_on_the_command_line_does_not_pass_for_something_else(local):
    aloft = local.aloft
    for command in ("bash", "-c", "ls"), ("echo", "-n", "a", "b"), ("ls", "-d", "/"):
        assert "`--`" in local.launch(*command, code=2).stderr
    aloft.write("job", "run:echo hi\n")
    assert "job:1" in local.launch("job", code=1).stderr
    data = aloft.write("data/notes", "mine").parent
    assert "overwrite" in local.launch(aloft.task(file_mounts={str(data): "data"}), code=1).stderr
    assert "is a file" in local.launch(aloft.task(file_mounts={"~/y": "job", "~/y/z": "job"}), code=1).stderr
    assert aloft.json("requests") == []

    assert "--secret T" in local.launch("--env", "T=1", aloft.task(secrets={"T": ""})).stderr
    assert aloft.run("exec", "echo a", "-c", "train").stdout == "a\n"
    assert "flags after" in aloft.run("exec", "train", "echo", "a", "--name", "b").stderr
    assert "`--`" in aloft.run("ssh", "train", "ls", "-t", "/").stderr
    assert aloft.run("exec", "train", "echo", "1", "--num-nodes", "1").stdout == "1\n"
    for file in "t.yaml", "t.yml":
        assert "launch -c dev" in aloft.run("launch", "--dryrun", "--infra", "local", "dev", file).stderr
    assert "`jobs queue`" in aloft.run("jobs", "ls", code=2).stderr


def test_help_after_the_command_of_ssh_is_that_commands(local):
    aloft = local.aloft
    local.launch("true")
    for flags in ["-h"], ["--help"], ["-Th"], ["-T", "-h", "/"]:
        assert aloft.run("ssh", "train", "echo", "got", *flags).stdout.split() == ["got", *flags]
    for line in ("ssh", "train", "-h"), ("ssh", "-h", "train", "true"), ("help", "ssh", "train", "true"):
        assert "Open a shell" in aloft.run(*line).stdout


def test_cancel_does_not_ask_about_what_does_not_exist(local):
    aloft = local.aloft
    local.launch("true")
    assert "no cluster" in aloft.run("cancel", "trian", 1, code=1).stderr
    assert "has no job 7" in aloft.run("cancel", "train", 1, 7, code=1).stderr
    assert "no managed job 7" in aloft.run("jobs", "cancel", 7, code=1).stderr
    assert "pass -y" in aloft.run("cancel", "train", 1, code=1).stderr


def test_nothing_is_spent_or_destroyed_without_consent(local):
    aloft = local.aloft
    assert "-y" in aloft.run("launch", "--infra", "local", "true", code=1).stderr
    assert "--infra local" in aloft.run("launch", "-y", "true", code=1).stderr
    assert "aws" in aloft.run("launch", "-y", "--infra", "aws", "true", code=1).stderr
    assert local.nodes() == []
    local.launch("true")
    assert "-y" in aloft.run("down", "train", code=1).stderr
    assert len(local.nodes()) == 1


def test_overrides_come_before_substitution_and_notices_are_shown(local):
    aloft = local.aloft
    aloft.write("flag/name", "from the flag")
    aloft.write("vars.env", "DIR=env-file\nB=env-file\n")
    task = aloft.task(
        envs={"DIR": "file", "B": "file", "C": "file"},
        workdir="${DIR}",
        resources={"disk_tier": "high"},
        run="echo $(cat name) $B $C",
    )
    done = local.launch("--env-file", "vars.env", "--env", "DIR=flag", task)
    assert done.stdout == "from the flag env-file file\n"
    assert "disk_tier" in done.stderr
