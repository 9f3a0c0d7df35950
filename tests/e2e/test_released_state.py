"""A state directory that a release wrote opens whole in every later one."""

import json
import tarfile

import pytest
from harness.released_state import FIXTURES, answer_to


def assert_holds(now, then, where):
    """A later release may add fields."""
    if isinstance(then, dict):
        for key, value in then.items():
            assert_holds(now[key], value, f"{where} {key}")
    elif isinstance(then, list):
        for one_now, one_then in zip(now, then, strict=True):
            assert_holds(one_now, one_then, where)
    else:
        assert now == then, where


@pytest.mark.parametrize("archive", sorted(FIXTURES.glob("*.tar.gz")), ids=lambda path: path.name)
def test_a_released_state_opens_whole_and_its_work_goes_on(as_root, idle, make_team, archive):
    released = json.loads(archive.with_name(archive.name.replace(".tar.gz", ".json")).read_text())
    with tarfile.open(archive) as files:
        files.extractall(idle.home)
    team = make_team()
    for question, answer in released["answers"].items():
        assert answer, question
        assert_holds(answer_to(idle, question), answer, question)
    as_ann = idle.environment | {"ALOFT_ENDPOINT": team.url, "ALOFT_TOKEN": released["token"]}
    assert "is a viewer" in idle.run("down", "-y", "live", env=as_ann, code=1).stderr

    idle.run("daemon", "resume")
    idle.run("jobs", "pool", "apply", "-y", "-p", "idle", "--workers", 1)
    assert idle.run("jobs", "logs", 2).stdout == "uploaded sealed\n"
