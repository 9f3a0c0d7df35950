"""Which buckets aloft makes, and when it deletes them."""

import json

import pytest
from bucket_users import buckets, launch, mounts_under
from harness.stores import new_name
from harness.waiting import wait_until


def test_what_cannot_work_is_refused_before_anything_is_made(s3, idle):
    s3.connect(idle, **s3.sign_in_as_r2(idle))
    idle.start()
    data = s3.bucket(a="A")
    new = new_name()
    for mount, cause in [
        ("s3://absent-bucket/x", "the bucket s3://absent-bucket does not exist"),
        (f"s3://{data}/b", "there is nothing to copy at"),
        ({"name": "absent-bucket", "mode": "COPY"}, "needs a source"),
        (f"r2://{data}", "storage.long_lived_keys"),
        ("cw://data", "cw.credentials has no key"),
        ("hf://data", "no store"),
        ("https://example.org/data?sig=private", "is not a bucket's"),
        ({"name": "a/b"}, "cannot be the name of a bucket"),
    ]:
        said = launch(idle, {"~/a": {"name": new}, "~/b": mount}, "true", code=1).stderr
        assert cause in said and "private" not in said, said
    assert "lies inside" in launch(idle, {"~/a": {"name": new}, "~/a/b": f"s3://{data}"}, code=1).stderr
    launch(idle, {"~/a": {"name": new}}, "true", "--gpus", "H100", code=1)
    launch(idle, {"~/a": {"name": new}}, "true", "--dryrun")
    s3.gives_tokens = False
    said = launch(idle, {"~/a": {"name": new_name()}}, "true", code=1).stderr
    assert "sts:GetFederationToken" in said and "storage.long_lived_keys" in said
    assert idle.json("requests") == [] and buckets(idle) == {} and s3.contents(new) is None

    s3.connect(idle, cloudflare={"endpoint": s3.url}, storage={"long_lived_keys": True})
    assert launch(idle, {"a": f"r2://{data}/a", "b": f"s3://{data}/a"}, "cat a b").stdout == "AA"


@pytest.mark.full
def test_a_temporary_bucket_goes_with_its_last_holder_and_no_other_does(s3, user):
    theirs = s3.bucket()
    ours = new_name()
    user.write("dir/d", "D")
    user.write("file", "F")
    (user.project / "dir/link").symlink_to(user.log)
    temporary = {"persistent": False, "mode": "COPY"}
    mounts = {"a": {"name": ours, "source": ["dir", "file"], **temporary}, "b": {"name": theirs, **temporary}}
    assert launch(user, mounts, "cat a/dir/d a/file").stdout == "DF"
    launch(user, {"a": {"source": f"s3://{ours}", "mode": "COPY", "persistent": True}}, cluster="other")
    user.run("down", "-y", "train")
    wait_until(lambda: buckets(user)[ours]["used_by"] == ["cluster other"])
    assert s3.contents(ours) == {"dir/d": "D", "file": "F"}
    s3.refuses_writes = True
    user.run("down", "-y", "other")
    wait_until(lambda: buckets(user)[ours]["reason"])
    user.kill()
    s3.refuses_writes = False
    user.start()
    wait_until(lambda: buckets(user) == {})
    assert s3.contents(ours) is None and s3.contents(theirs) == {}


def test_a_pipeline_passes_data_through_a_temporary_bucket(fuse, s3, user):
    name = new_name()
    user.write("seed/s", "S")
    place = {"resources": {"infra": "local"}}
    scratch = {"name": name, "source": "seed", "persistent": False, "mode": "MOUNT_CACHED"}
    write = "(cat ~/out/s; echo $SKYPILOT_NODE_RANK) > ~/out/part$SKYPILOT_NODE_RANK"
    first = {"name": "a", "num_nodes": 2, "file_mounts": {"~/out": scratch}, "run": write}
    second = {"name": "b", "file_mounts": {"in": f"s3://{name}/part1"}, "run": "grep -x S1 in"}
    file = user.write("both.yaml", "\n---\n".join(json.dumps(one | place) for one in (first, second)))
    user.run("jobs", "launch", "-y", file)
    wait_until(lambda: buckets(user) == {})
    assert s3.contents(name) is None
    missing = user.task(file_mounts={"in": f"s3://{name}"}, run="true", **place)
    assert "does not exist" in user.run("jobs", "launch", "-y", missing, code=1).stderr


@pytest.mark.full
def test_a_managed_job_resumes_from_a_temporary_bucket(fuse, s3, user):
    name = new_name()
    script = "cat ~/ckpt/step && exit; echo resumed > ~/ckpt/step; sleep 1000"
    mounts = {"~/ckpt": {"name": name, "persistent": False}}
    job = user.submit(user.task(resources={"infra": "local"}, file_mounts=mounts, run=script))
    wait_until(lambda: s3.contents(name) == {"step": "resumed\n"})
    (cluster,) = user.json("status")
    user.run("down", "-y", cluster["name"])
    assert user.await_managed(job, "succeeded")["recoveries"] == 1
    assert user.run("jobs", "logs", job, "--attempt", 2).stdout == "resumed\n"
    wait_until(lambda: buckets(user) == {})
    assert s3.contents(name) is None and mounts_under(user.directory) == []


@pytest.mark.full
def test_a_pools_workers_mount_its_bucket(fuse, s3, user):
    name = new_name()
    mounts = {"~/out": {"name": name, "persistent": False}}
    pool = user.task(pool={"workers": 2}, resources={"infra": "local"}, file_mounts=mounts)
    user.run("jobs", "pool", "apply", "-y", "-p", "cpus", pool)
    user.run("jobs", "launch", "-y", "-p", "cpus", "--num-jobs", 3, "echo R > ~/out/$SKYPILOT_JOB_RANK")
    assert s3.contents(name) == dict.fromkeys("012", "R\n")
    user.run("jobs", "pool", "down", "-y", "cpus")
    wait_until(lambda: buckets(user) == {})
    assert s3.contents(name) is None and mounts_under(user.directory) == []


def die_while_creating(s3, aloft, **entry):
    name = new_name()
    s3.may_write.clear()
    task = aloft.task(file_mounts={"a": {"name": name, **entry}})
    client = aloft.spawn("launch", "-y", "--infra", "local", task)
    wait_until(lambda: buckets(aloft))
    client.kill()
    aloft.kill()
    s3.may_write.set()
    wait_until(lambda: s3.contents(name) is not None)
    return name


@pytest.mark.full
@pytest.mark.parametrize("then", ["sweep", "delete", "launch"])
def test_a_bucket_that_was_filled_by_hand_is_not_adopted(s3, user, then):
    name = die_while_creating(s3, user, persistent=then != "sweep")
    s3.put(name, "theirs", "T")
    user.start()
    if then == "delete":
        assert "was forgotten" in user.run("storage", "delete", "-y", name, code=1).stderr
    if then == "launch":
        launch(user, {"a": {"name": name, "mode": "COPY"}})
    wait_until(lambda: buckets(user) == {})
    assert s3.contents(name) == {"theirs": "T"}


@pytest.mark.full
def test_a_bucket_is_recorded_before_it_is_made(s3, user):
    name = die_while_creating(s3, user)
    user.start()
    assert buckets(user)[name]["state"] == "creating"
    user.run("storage", "delete", "-y", "--all")
    assert s3.contents(name) is None
