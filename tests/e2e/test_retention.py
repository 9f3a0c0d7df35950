"""What `retention` deletes and what it spares, on a daemon whose clock is days ahead."""

import signal

import pytest
from harness.aloft import FAKETIME
from harness.api_socket import ApiSocket
from harness.waiting import wait_until
from tiers import unavailable


def restart_days_later(aloft, days):
    if FAKETIME is None:
        unavailable("it needs libfaketime")
    aloft.stop()
    aloft.start_days_ahead(days)


def task_with_upload(aloft, word, **fields):
    """Its workdir holds one file, which no other task's does."""
    aloft.write(f"{word}/word", f"upload of {word}")
    return aloft.task(workdir=word, **fields)


def is_stored(aloft, word):
    def holds_it(path):
        try:
            return path.is_file() and path.read_bytes() == f"upload of {word}".encode()
        except FileNotFoundError:
            return False

    return any(map(holds_it, aloft.home.glob("state/uploads/*/*")))


# With libfaketime, AddressSanitizer aborts while the libraries are loaded.
@pytest.mark.release
def test_old_requests_and_uploads_go_unless_work_still_needs_them(local):
    aloft = local.aloft
    local.launch("--gpus", "H100:4", task_with_upload(aloft, "ended", run="true"))
    ended = aloft.run("exec", "--async", "train", "true").stdout.strip()
    aloft.run("wait", ended)
    local.exec("-d", "--gpus", "H100:4", "until [ -e ~/gate ]; do sleep 0.05; done")
    local.exec("-d", "--gpus", "H100:4", task_with_upload(aloft, "queued", run="cat word"))
    pool = task_with_upload(aloft, "pool", pool={"workers": 0})
    aloft.run("jobs", "pool", "apply", "-y", "--infra", "local", "-p", "empty", pool)
    aloft.submit("-p", "empty", task_with_upload(aloft, "managed", run="true"))
    words = ["ended", "queued", "pool", "managed"]

    def status_of_request():
        return ApiSocket(aloft.socket).call("GET", f"/v1/requests/{ended}")[0]

    restart_days_later(aloft, 3)
    assert aloft.job("train", 4)["state"] == "pending"
    assert status_of_request() == 200 and all(is_stored(aloft, word) for word in words)
    # A change of the config brings the hourly expiry forward.
    aloft.configure(retention={"requests_days": 2, "uploads_days": 2})
    aloft.daemon.send_signal(signal.SIGHUP)
    wait_until(lambda: status_of_request() == 404, "the request to expire")
    wait_until(lambda: not is_stored(aloft, "ended"), "the unused upload to expire")
    # A stop waits for the rest of that expiry.
    restart_days_later(aloft, 3)
    assert [word for word in words if is_stored(aloft, word)] == ["queued", "pool", "managed"]

    aloft.run("cancel", "-y", "train", 3)
    aloft.await_job("train", 4, "succeeded")
    assert aloft.run("logs", "train", 4).stdout.strip() == "upload of queued"
