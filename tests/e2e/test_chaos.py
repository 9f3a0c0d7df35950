"""The campaign of scripts/chaos, and that it and the simulation notice a broken promise."""

import os
import subprocess

import pytest
from chaos import mutants
from chaos.audit import BrokenPromiseError
from chaos.campaign import Plan, run
from harness.aloft import BIN

pytestmark = pytest.mark.timeout(1200)


def test_a_short_campaign_loses_and_leaks_nothing(kube_lab):
    print(run(Plan(kills=50, clouds=("aws",)), kube_lab))


@pytest.mark.full
@pytest.mark.release
@pytest.mark.timeout(3600)
def test_a_thousand_kills_lose_and_leak_nothing(kube_lab):
    print(run(Plan(kills=1000), kube_lab))


def simulate(mutated):
    program = mutants.link(mutated, "tests/bin/simulation_test")
    command = [program, "--abort", "faults and crashes lose nothing*"]
    return subprocess.run(command, env=os.environ | {"ALOFT_SEEDS": "1000"}, capture_output=True, text=True)


def campaign_with(mutated, kube_lab, **how):
    (mutated.parent / "aloft-agent").symlink_to(BIN / "aloft-agent")
    run(
        Plan(150, clouds=(), daemon=mutants.link(mutated, "bin/aloftd"), patience_seconds=60, **how), kube_lab
    )


@pytest.mark.full
@pytest.mark.release
def test_a_create_that_is_sent_before_its_intent_is_stored_is_caught(kube_lab, tmp_path):
    mutated = mutants.ACTS_BEFORE_IT_STORES.compile(tmp_path)
    assert "FAILED" in simulate(mutated).stdout
    with pytest.raises(BrokenPromiseError, match=r"(stray|double): "):
        campaign_with(mutated, kube_lab, sync_ms=300)


@pytest.mark.full
@pytest.mark.release
def test_a_write_that_is_not_synced_is_caught(kube_lab, tmp_path):
    assert "FAILED" in simulate(mutants.ANSWERS_BEFORE_THE_SYNC.compile(tmp_path)).stdout
    with pytest.raises(BrokenPromiseError, match="lost request"):
        campaign_with(mutants.NEVER_SYNCS.compile(tmp_path), kube_lab)
