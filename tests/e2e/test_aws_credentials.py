"""Where AWS's credentials come from, and what is said when they fail."""

import json
from datetime import UTC, datetime, timedelta

import pytest
from harness.clouds.aws import write_aws_file
from harness.clouds.aws_wire import AwsError
from harness.waiting import wait_until

full = pytest.mark.full


def test_with_no_credentials_nothing_is_called(aws):
    write_aws_file(aws.aloft, "credentials", "")
    said = aws.run("check", "aws", code=1)
    assert ".aws/credentials" in said and "aws configure" in said
    assert "no credentials" in aws.refusal()
    assert "p5.4xlarge" in aws.launch("--dryrun")
    assert aws.cloud.calls == []


def test_check_says_what_it_read_and_what_is_wrong(aws):
    said = aws.run("check", "aws")
    assert aws.cloud.account in said and "user/alice" in said and ".aws/credentials" in said
    aws.cloud.denied_actions.add("DescribeInstances")
    said = aws.run("check", "aws", code=1)
    assert "may not do DescribeInstances" in said and "Encoded" not in said
    write_aws_file(aws.aloft, "credentials", aws.cloud.key.as_profile().replace("/+", "/-"))
    said = aws.run("check", "aws", code=1)
    assert "SignatureDoesNotMatch" in said and "aws configure" in said


def test_a_warm_dry_run_calls_nobody(aws):
    for _ in range(3):
        aws.launch("--dryrun")
    assert [call.action for call in aws.cloud.calls] == ["GetCallerIdentity"]


def test_a_key_in_the_environment(aws):
    key = aws.cloud.identities.issue(arn="arn:aws:iam::1:user/bob", is_temporary=True)
    aws.aloft.environment |= {
        "AWS_ACCESS_KEY_ID": key.id,
        "AWS_SECRET_ACCESS_KEY": key.secret,
        "AWS_SESSION_TOKEN": key.token,
    }
    said = aws.run("check", "aws")
    assert "user/bob" in said and "environment" in said


def test_a_web_identity_in_the_environment(aws):
    token = aws.aloft.write("token", "a token that has lapsed")
    role = f"arn:aws:iam::{aws.cloud.account}:role/pod"
    aws.aloft.environment |= {"AWS_WEB_IDENTITY_TOKEN_FILE": str(token), "AWS_ROLE_ARN": role}
    assert "InvalidIdentityToken" in aws.run("check", "aws", code=1)
    token.write_text(aws.cloud.identities.web_token)
    aws.cloud.mishaps["AssumeRoleWithWebIdentity"] = [AwsError("IDPCommunicationError", "No answer.")]
    assert "assumed-role/pod" in aws.run("check", "aws")


def test_each_kind_of_profile(aws):
    identities = aws.cloud.identities
    role = f"arn:aws:iam::{aws.cloud.account}:role"
    token = aws.aloft.write("token", identities.web_token + "\n")
    printed = aws.aloft.write("key.json", identities.issue(arn="arn:printed", is_temporary=True).as_json())
    aws.aloft.install(
        "aws", f'[ "$*" = "configure export-credentials --profile=sso --format=process" ] && cat {printed}'
    )
    profiles = {
        "role": (f"role_arn = {role}/a\nsource_profile = default\nexternal_id = x y", "assumed-role/a/aloft"),
        "chain": (f"role_arn = {role}/b\nsource_profile = role\nrole_session_name = me", "assumed-role/b/me"),
        "web": (f"role_arn = {role}/c\nweb_identity_token_file = {token}", "assumed-role/c/aloft"),
        "process": (f"credential_process = cat '{printed}'", "arn:printed"),
        "sso": ("sso_session = corp", "arn:printed"),
    }
    failing = {
        "refused": (f"role_arn = {role}/forbidden\nsource_profile = default", "whom that role trusts"),
        "absent": ("credential_process = no-such-program", "is not installed"),
        "silent": ("credential_process = true", "no JSON"),
        "lapsed": ("sso_session = corp", "aws sso login --profile lapsed"),
    }
    every = profiles | failing
    write_aws_file(aws.aloft, "config", "".join(f"[profile {name}]\n{every[name][0]}\n" for name in every))
    for name, (_, expected) in every.items():
        aws.configure(profile=name)
        assert expected in aws.run("check", "aws", code=int(name in failing))
    assert aws.cloud.asked("AssumeRole")[0]["ExternalId"] == "x y"

    config = json.loads((aws.aloft.home / "config.yaml").read_text())
    del config["aws"]["profile"]
    aws.aloft.configure(**config, workspaces={"default": {"aws": {"profile": "role"}}, "interns": {}})
    assert "assumed-role/a/aloft" in aws.run("check", "aws")
    assert "assumed-role" not in aws.run("check", "-w", "interns", "aws")


def test_the_instances_role_is_asked_for_only_if_the_daemons_config_says_so(aws):
    write_aws_file(aws.aloft, "credentials", "")
    aws.refusal("--config", "aws.use_instance_role=true")
    assert aws.cloud.calls == []
    aws.configure(use_instance_role=True)
    assert "assumed-role/host-role" in aws.run("check", "aws")


@full
def test_a_key_is_renewed_before_it_expires(aws):
    aws.cloud.identities.lifetime = timedelta(seconds=8)
    role = f"arn:aws:iam::{aws.cloud.account}:role/a"
    write_aws_file(aws.aloft, "config", f"[default]\nrole_arn = {role}\nsource_profile = default\n")
    aws.request_for()
    first = next(key for key in aws.cloud.identities.keys.values() if key.expires_at)
    wait_until(lambda: aws.run("status", "-r") and datetime.now(UTC) > first.expires_at, "the key's end")
    aws.down()
    assert len(aws.cloud.asked("AssumeRole")) >= 2 and aws.cloud.identities.expired_uses == 0


def test_a_cluster_follows_its_account_to_other_credentials(aws):
    aws.request_for()
    write_aws_file(aws.aloft, "credentials", aws.cloud.identities.issue().as_profile("renamed"))
    aws.configure(profile="renamed")
    aws.down()
