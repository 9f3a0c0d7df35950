"""Copies and mounts, with the real rclone and real FUSE."""

import os
import shutil
import signal

import pytest
from bucket_users import GATE, NO_DELAY, buckets, holders_of, launch, mounts_under, open_gate, processes_of
from harness.stores import new_name
from harness.waiting import wait_until


def test_every_mode_works_and_outlasts_its_launch(fuse, s3, user):
    data = s3.bucket(a="A", models__v2__w="W", models__v1__w="old")
    made = new_name()
    user.write("seed/deep/s", "S")
    absolute = user.directory / "it's mounted"
    mounts = {
        "weights": f"s3://{data}/models/v2/",
        "~/one": f"s3://{data}/a",
        "~/copy": {"source": f"s3://{data}", "mode": "COPY"},
        "~/data": {"source": f"s3://{data}/models", "config": {"mount": {"read_only": True}}},
        str(absolute): {"source": f"s3://{data}"},
        "~/ckpt": {"name": made, "source": "seed", "mode": "MOUNT_CACHED"},
    }
    script = f"""cat weights/w ~/one ~/copy/a ~/data/v1/w ~/ckpt/deep/s
        touch ~/data/no 2>/dev/null || echo ' read-only'
        (echo 1; /bin/echo 2; echo 3) > "{absolute}/log"; echo 4 >> "{absolute}/log"
        mkdir ~/ckpt/new; echo C > ~/ckpt/new/tmp; mv ~/ckpt/new/tmp ~/ckpt/new/c"""
    assert launch(user, mounts, script, setup="test -e ~/data/v2/w").stdout == "WAAoldS read-only\n"
    assert s3.contents(data)["log"] == "1\n2\n3\n4\n"
    assert s3.contents(made) == {"deep/s": "S", "new/c": "C\n"}
    user.run("exec", "train", "echo E > ~/ckpt/e")
    assert s3.contents(made)["e"] == "E\n"
    assert holders_of(user, s3.secret) == []

    assert list(buckets(user)) == [made] and buckets(user)[made]["used_by"] == ["cluster train"]
    assert "in use by cluster train" in user.run("storage", "delete", "-y", made, code=1).stderr
    user.run("down", "-y", "train")
    assert mounts_under(user.directory) == [] and processes_of(user, "rclone") == []
    assert "made no bucket" in user.run("storage", "delete", "-y", data, made, code=1).stderr
    assert s3.contents(made) is None and buckets(user) == {} and len(s3.contents(data)) == 4


def test_a_job_outlives_its_token_and_its_daemon(fuse, s3, user):
    s3.life_seconds = 3
    data = s3.bucket()
    launch(
        user, {"~/data": {"source": f"s3://{data}"}}, f"exec 3> ~/data/out; {GATE}; cat ~/data/in >&3", "-d"
    )
    user.await_output("train", 1, "waiting")
    user.kill()
    user.start()
    s3.outlive_keys()
    s3.put(data, "in", "late")
    open_gate(user)
    user.run("logs", "train", 1)
    assert s3.contents(data)["out"] == "late"


def test_a_job_ends_only_when_its_writes_have_arrived_and_fails_if_they_cannot(fuse, s3, user):
    data = s3.bucket()
    s3.may_write.clear()
    mounts = {"~/out": {"source": f"s3://{data}", "mode": "MOUNT_CACHED", "config": NO_DELAY}}
    # A file that another process has open holds nobody up.
    setup = "(echo L; sleep 1000) > ~/out/log &"
    launch(user, mounts, "echo A > ~/out/a; echo written", "-d", setup=setup)
    user.await_output("train", 1, "written")
    user.run("exec", "train", "-d", "true")
    assert user.job("train", 1)["state"] == "running"
    s3.may_write.set()
    user.await_job("train", 1, "succeeded")
    assert s3.contents(data) == {"a": "A\n"}

    s3.refuses_writes = True
    user.run("exec", "train", "echo B > ~/out/b", code=100)
    reason = user.job("train", 3)["reason"]
    assert '"~/out" is not all in the bucket' in reason and "AccessDenied" in reason
    s3.refuses_writes = False
    user.run("down", "-y", "train")
    assert s3.contents(data) == {"a": "A\n", "b": "B\n", "log": "L\n"}


@pytest.mark.full
def test_an_append_is_waited_for_while_the_rest_of_its_file_is_fetched(fuse, s3, user):
    data = s3.bucket(log="x" * 2_000_000)
    s3.piece_delay_seconds = 0.1
    launch(user, {"~/out": {"source": f"s3://{data}"}}, "echo end >> ~/out/log")
    assert s3.contents(data)["log"][-5:] == "xend\n"


def test_a_mount_that_dies_fails_its_job_and_is_back_for_the_next(fuse, s3, user):
    data = s3.bucket(a="A")
    launch(user, {"~/data": {"source": f"s3://{data}"}}, f"{GATE}; echo lost > ~/data/b; true", "-d")
    user.await_output("train", 1, "waiting")
    other = {"~/data": {"source": f"s3://{s3.bucket(a='B')}"}}
    launch(user, other, "true", code=100)
    assert "a job that still runs has" in user.job("train", 2)["reason"]
    (server,) = processes_of(user, "rclone")
    os.kill(server, signal.SIGKILL)
    wait_until(lambda: not processes_of(user, "rclone"))
    open_gate(user)
    user.await_job("train", 1, "failed")
    assert "its mount has ended" in user.job("train", 1)["reason"]
    assert user.run("exec", "train", "cat ~/data/a").stdout == "A"
    assert launch(user, other, "cat ~/data/a; mkdir -p ~/full/of").stdout == "B"
    assert "is not empty" in launch(user, {"~/full": other["~/data"]}, code=1).stderr
    os.kill(*processes_of(user, "aloft-mount"), signal.SIGKILL)
    wait_until(lambda: not processes_of(user, "rclone"))
    assert user.run("exec", "train", "cat ~/data/a").stdout == "B"


@pytest.mark.full
def test_a_mount_that_another_job_brings_back_still_fails_the_first(fuse, s3, user):
    launch(user, {"~/data": {"source": f"s3://{s3.bucket()}"}}, GATE, "-d")
    user.await_output("train", 1, "waiting")
    os.kill(*processes_of(user, "rclone"), signal.SIGKILL)
    wait_until(lambda: not processes_of(user, "rclone"))
    user.run("exec", "train", "true")
    open_gate(user)
    user.run("logs", "train", 1, code=100)
    assert "its mount has ended" in user.job("train", 1)["reason"]


def test_later_copies_and_syncs_leave_a_mounted_bucket_alone(fuse, s3, user):
    mine, other = s3.bucket(x="mine"), s3.bucket(x="top", **{"d[1]__x": "theirs"})
    upload = user.write("code/d[1]/x", "uploaded")
    launch(user, {}, "rm d*/x", workdir="code")
    shutil.rmtree(upload.parent)
    assert launch(user, {"d[1]": {"source": f"s3://{mine}"}}, "cat d*/x", workdir="code").stdout == "mine"
    for target in ("d[1]", "d[1]/sub"):
        assert "would be written into" in launch(user, {target: f"s3://{other}"}, code=1).stderr
    (home,) = user.home.glob("local/*/home")
    launch(user, {str(home / "sky_workdir/d[1]"): f"s3://{other}"}, "true", code=100)
    assert "would be written into" in user.job("train", 3)["reason"]
    assert launch(user, {"~/sky_workdir": f"s3://{other}"}, "cat x d*/x").stdout == "topmine"
    assert s3.contents(mine) == {"x": "mine"}


@pytest.mark.full
@pytest.mark.parametrize("is_refused", [False, True])
def test_what_a_workers_leftovers_write_is_flushed(fuse, s3, user, is_refused):
    data = s3.bucket()
    s3.refuses_writes = is_refused
    # Longer than the leftovers' grace.
    delay = NO_DELAY if is_refused else {"mount_cached": {"vfs_write_back": "5s"}}
    mounts = {"~/out": {"source": f"s3://{data}", "mode": "MOUNT_CACHED", "config": delay}}
    script = f"""if [ $SKYPILOT_NODE_RANK = 0 ]; then {GATE}; exit; fi
        (trap 'echo L > ~/out/late; exit' TERM; sleep 1000 & wait) &"""
    launch(user, mounts, script, "-d", num_nodes=2)
    user.await_output("train", 1, "waiting")
    wait_until(
        lambda: any(one.read_bytes()[:1] == b"e" for one in user.home.glob("local/*/*/steps/*-run-1/state"))
    )
    open_gate(user)
    user.run("logs", "train", 1, code=100 if is_refused else 0)
    assert s3.contents(data) == ({} if is_refused else {"late": "L\n"})
    assert not is_refused or "is not all in the bucket" in user.job("train", 1)["reason"]
    s3.refuses_writes = False


def test_a_checkpoint_that_is_written_at_a_shutdown_arrives(fuse, s3, user):
    data = s3.bucket()
    script = f"trap 'echo saving; {GATE}; echo C > ~/out/ckpt; exit' TERM; echo begun; sleep 1000 & wait"
    launch(user, {"~/out": {"source": f"s3://{data}"}}, script, "-d")
    user.await_output("train", 1, "begun")
    for name in ("rclone", "aloft-mount", "aloft-step"):
        for process in processes_of(user, name):
            os.kill(process, signal.SIGTERM)
    user.await_output("train", 1, "saving")
    open_gate(user)
    wait_until(lambda: not processes_of(user, "aloft-mount"))
    assert s3.contents(data) == {"ckpt": "C\n"} and mounts_under(user.directory) == []
    assert user.run("exec", "train", "cat ~/out/ckpt").stdout == "C\n"
