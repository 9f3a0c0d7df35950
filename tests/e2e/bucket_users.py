"""A daemon with a store of buckets, and what its tests look at."""

import json
import os
from contextlib import suppress
from pathlib import Path

import pytest
from harness.stores import S3
from tiers import unavailable

GATE = "echo waiting; until [ -e ~/gate ]; do sleep 0.05; done"


NO_DELAY = {"mount_cached": {"vfs_write_back": "100ms"}}


@pytest.fixture
def fuse(as_root):
    if not os.path.exists("/dev/fuse"):
        unavailable("it needs /dev/fuse")


@pytest.fixture
def s3():
    """Name it before `idle`, to outlast the daemon."""
    with S3().running() as store:
        yield store


@pytest.fixture
def user(s3, idle):
    s3.connect(idle)
    idle.start()
    return idle


def launch(aloft, mounts, run=None, *flags, infra="local", cluster="train", code=0, **fields):
    task = aloft.task(file_mounts=mounts, run=run, **fields)
    return aloft.run("launch", "-y", "-c", cluster, "--infra", infra, *flags, task, code=code)


def open_gate(aloft):
    for home in aloft.home.glob("local/*/home"):
        (home / "gate").touch()


def buckets(aloft):
    return {one["name"]: one for one in json.loads(aloft.run("storage", "ls", "-o", "json").stdout)}


def mounts_under(directory):
    return [line for line in Path("/proc/self/mountinfo").read_text().splitlines() if str(directory) in line]


def processes_of(aloft, name):
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            is_ours = bytes(aloft.directory) in (process / "environ").read_bytes()
            if is_ours and (process / "comm").read_text().strip() == name:
                found.append(int(process.name))
    return found


def holders_of(aloft, secret):
    files = [aloft.log]
    for top, directories, names in os.walk(aloft.home):
        directories[:] = [one for one in directories if not os.path.ismount(Path(top, one))]
        files += [Path(top, name) for name in names if name != "rclone"]
    found = [file for file in files if not file.is_symlink() and file.is_file()]
    holders = []
    for file in [*found, *Path("/proc").glob("[0-9]*/cmdline")]:
        with suppress(OSError):
            holders += [file] * (secret.encode() in file.read_bytes())
    return holders
