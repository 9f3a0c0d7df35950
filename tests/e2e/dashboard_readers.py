"""Browsers that have the dashboard open, and work for them to see."""

import pytest
from harness import labs
from harness.browser import Reader, chromium
from harness.team import Team
from tiers import unavailable


@pytest.fixture
def browser():
    """One for each test: closing a profile can hang for ever, whereas a browser that hangs is killed."""
    try:
        with chromium() as running:
            yield running
    except labs.UnavailableError as why:
        unavailable(why)


@pytest.fixture
def new_reader(browser):
    """Opens a profile, signed in as that user if one is given. No script may fail in it."""
    readers = []

    def make(aloft=None, polls=False, **options):
        reader = Reader(browser, **options)
        readers.append(reader)
        if not polls:
            reader.stop_polling()
        if aloft:
            reader.sign_in(aloft)
        return reader

    yield make
    assert [fault for reader in readers for fault in reader.faults] == []


@pytest.fixture
def reader(local, new_reader):
    return new_reader(local.aloft)


@pytest.fixture
def team(idle):
    team = Team(idle)
    yield team
    team.close()


def launch(aloft, name, *arguments):
    aloft.run("launch", "-y", "-d", "-c", name, "--infra", "local", *(arguments or ["true"]))


def apply_pool(aloft):
    task = aloft.task(pool={"workers": 1}, resources={"infra": "local"})
    aloft.run("jobs", "pool", "apply", "-y", "-p", "gpus", task)


def after_gate(path):
    return f"until [ -e {path} ]; do sleep 0.05; done"
