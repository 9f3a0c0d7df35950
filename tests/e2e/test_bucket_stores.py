"""Each store, and whose credentials reach it."""

import pytest
from bucket_users import GATE, buckets, holders_of, launch, open_gate
from harness.stores import AzureBlobs, Gcs, new_name
from harness.waiting import wait_until


@pytest.mark.full
def test_a_role_is_assumed_with_a_policy(s3, idle):
    s3.connect(idle)
    del idle.environment["AWS_ACCESS_KEY_ID"], idle.environment["AWS_SECRET_ACCESS_KEY"]
    (idle.directory / "user/.aws").mkdir()
    (idle.directory / "user/.aws/config").write_text(
        "[default]\nrole_arn = arn:aws:iam::1:role/r\nsource_profile = base\n"
        f"[profile base]\naws_access_key_id = {s3.key_id}\naws_secret_access_key = {s3.secret}\n"
    )
    idle.start()
    assert launch(idle, {"a": f"s3://{s3.bucket(a='A')}/a"}, "cat a").stdout == "A"
    assert {call["Action"] for call in s3.sts_calls if "Policy" in call} == {"AssumeRole"}


def test_a_buckets_region_is_not_guessed_while_s3_is_busy(s3, user):
    mounts = {"a": f"s3://{s3.bucket(a='A')}/a"}
    s3.slowdowns = 1000
    assert "in which region" in launch(user, mounts, "cat a", code=1).stderr
    s3.slowdowns = 2
    assert launch(user, mounts, "cat a").stdout == "A"


def test_a_workspace_makes_and_deletes_buckets_with_its_own_profile(s3, idle):
    s3.connect(idle, workspaces={"team": {"aws": {"profile": "team"}}})
    idle.environment["AWS_ACCESS_KEY_ID"] = "AKIANOBODY"
    (idle.directory / "user/.aws").mkdir()
    (idle.directory / "user/.aws/credentials").write_text(
        f"[team]\naws_access_key_id = {s3.key_id}\naws_secret_access_key = {s3.secret}\n"
    )
    idle.start()
    name = new_name()
    idle.write("seed/s", "S")
    mounts = {"a": {"name": name, "source": "seed", "mode": "COPY"}}
    assert launch(idle, mounts, "cat a/s", "-w", "team").stdout == "S"
    assert name in launch(idle, mounts, "cat a/s", cluster="outside", code=1).stderr
    idle.run("down", "-y", "train")
    idle.run("storage", "delete", "-y", name)
    assert s3.contents(name) is None


def test_a_bucket_that_the_usual_credentials_made_stays_with_them(s3, idle):
    s3.connect(idle, workspaces={"team": {"aws": {"profile": "absent"}}})
    idle.start()
    idle.write("seed/s", "S")
    mounts = {"a": {"name": new_name(), "store": "s3", "source": "seed", "mode": "COPY"}}
    assert "absent" in launch(idle, mounts, "true", "-w", "team", code=1).stderr
    launch(idle, mounts, cluster="outside")
    assert launch(idle, mounts, "cat a/s", "-w", "team").stdout == "S"


def test_a_workspace_reaches_gcs_with_its_own_key(idle):
    with Gcs().running() as store:
        store.connect(idle)
        usual = idle.directory / "user/.config/gcloud/application_default_credentials.json"
        own = {
            "credentials_file_path": str(usual.rename(idle.directory / "own.json")),
            "project_id": "my-project",
        }
        idle.environment["GOOGLE_CLOUD_PROJECT"] = "another"
        idle.configure(gcp={"endpoint": store.url}, workspaces={"team": {"gcp": own}})
        idle.start()
        idle.write("seed/s", "S")
        mounts = {"a": {"name": new_name(), "source": "seed", "mode": "COPY"}}
        assert "no store of buckets is set up" in launch(idle, mounts, "cat a/s", code=1).stderr
        assert launch(idle, mounts, "cat a/s", "-w", "team").stdout == "S"


@pytest.mark.parametrize("kind", [Gcs, AzureBlobs])
def test_the_other_stores(fuse, kind, idle):
    with kind().running() as store:
        store.connect(idle)
        idle.start()
        name = new_name()
        idle.write("seed/s", "S")
        mounts = {"~/a": {"name": name, "source": "seed"}, "~/b": {"name": name, "mode": "COPY"}}
        assert launch(idle, mounts, "cat ~/a/s ~/b/s; echo N > ~/a/n").stdout == "SS"
        assert store.contents(name) == {"s": "S", "n": "N\n"}
        assert holders_of(idle, store.secret) == holders_of(idle, AzureBlobs.key) == []
        idle.run("down", "-y", "train")
        idle.run("storage", "delete", "-y", buckets(idle)[name]["url"])
        assert store.contents(name) is None


@pytest.mark.full
def test_a_job_outlives_its_token_of_gcs(fuse, idle):
    with Gcs().running() as store:
        # rclone takes one for expired 10 s before its end.
        store.life_seconds = 16
        store.connect(idle)
        idle.start()
        launch(idle, {"~/a": {"name": "data"}}, f"ls ~/a; {GATE}; echo N > ~/a/n", "-d")
        idle.await_output("train", 1, "waiting")
        store.outlive_keys()
        open_gate(idle)
        idle.run("logs", "train", 1)
        assert store.contents("data") == {"n": "N\n"}


@pytest.mark.full
def test_a_mount_of_azure_is_renewed_by_a_policy_beside_the_owners(fuse, idle):
    with AzureBlobs().running() as store:
        store.buckets["data"] = {}
        theirs = b"<SignedIdentifier><Id>theirs</Id></SignedIdentifier>"
        store.acls["data"] = b"<SignedIdentifiers>" + theirs + b"</SignedIdentifiers>"
        store.connect(idle)
        # The key is then fetched with a login.
        del idle.environment["AZURE_STORAGE_KEY"]
        names = ["TENANT_ID", "CLIENT_ID", "CLIENT_SECRET", "SUBSCRIPTION_ID"]
        idle.environment |= {f"AZURE_{name}": "mine" for name in names}
        idle.start()
        url = f"https://{store.account}.blob.core.windows.net/data"
        launch(idle, {"~/a": {"source": url}}, f"{GATE}; echo N > ~/a/n", "-d")
        idle.await_output("train", 1, "waiting")
        idle.kill()
        store.acls["data"] = store.acls["data"].replace(b"<Expiry>20", b"<Expiry>19")
        idle.start()
        wait_until(lambda: max(store.policies("data").values()) > "20")
        open_gate(idle)
        idle.run("logs", "train", 1)
        assert store.contents("data") == {"n": "N\n"} and len(store.policies("data")) == 2
        assert theirs in store.acls["data"]
