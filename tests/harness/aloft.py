import json
import os
import subprocess
from pathlib import Path
from typing import Any

from harness.waiting import wait_until

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / os.environ.get("ALOFT_TEST_BUILD", "build")
BIN = BUILD / "bin"
FAKETIME = next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"), None)

Word = str | bytes | int | Path


def words(arguments: tuple[Word, ...]) -> list[str]:
    return [str(word) if isinstance(word, int) else os.fsdecode(word) for word in arguments]


class Aloft:
    """A user with a home, a project directory and a daemon of their own, who can reach no cloud."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.home = directory / "aloft"
        self.project = directory / "project"
        self.socket = self.home / "aloftd.sock"
        self.log = directory / "daemon.log"
        self.daemon: subprocess.Popen[bytes] | None = None
        self.clients: list[subprocess.Popen[str]] = []
        for path in self.home, self.project, directory / "user", directory / "bin":
            path.mkdir(parents=True, exist_ok=True)
        self.environment = {
            "PATH": f"{directory / 'bin'}:{BIN}:/usr/bin:/bin",
            "HOME": str(directory / "user"),
            "ALOFT_HOME": str(self.home),
            "ALOFT_AUTOSTART": "0",
            # Where the tests themselves run in a pod, this keeps its cluster out of reach.
            "KUBERNETES_SERVICE_HOST": "127.0.0.1",
            "KUBERNETES_SERVICE_PORT": "1",
            **{name: os.environ[name] for name in ("ASAN_OPTIONS", "UBSAN_OPTIONS") if name in os.environ},
        }
        self.install("nvidia-smi", "exit 0")
        self.configure()

    def install(self, program: str, script: str) -> None:
        """Puts a shell script on the daemon's PATH."""
        path = self.directory / "bin" / program
        path.write_text(f"#!/bin/sh\n{script}\n")
        path.chmod(0o755)

    def configure(self, **sections: Any) -> None:
        """Unless `catalog` is given, nothing is downloaded."""
        (self.home / "config.yaml").write_text(json.dumps({"catalog": {"update": False}} | sections))

    def write(self, name: str, contents: str | bytes) -> Path:
        path = self.project / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(contents if isinstance(contents, bytes) else contents.encode())
        return path

    def task(self, **fields: Any) -> Path:
        return self.write("task.yaml", json.dumps(fields))

    def spawn_daemon(self, *command: Word, **variables: str) -> subprocess.Popen[bytes]:
        """Does not wait for it. `variables` are added to its environment."""
        with self.log.open("ab") as log:
            self.daemon = subprocess.Popen(
                words(command),
                env=self.environment | variables,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        return self.daemon

    def try_start(self, *command: Word, **variables: str) -> bool:
        """Waits until the daemon answers or has ended, and says whether it runs."""
        daemon = self.spawn_daemon(*command, **variables)
        wait_until(
            lambda: daemon.poll() is not None or self.run("daemon", "status", code=None).returncode == 0,
            "the daemon",
        )
        return daemon.poll() is None

    def start_days_ahead(self, days: int) -> None:
        """Starts the daemon with a calendar that libfaketime has moved on."""
        assert FAKETIME is not None, "libfaketime is not installed"
        clock = {"FAKETIME": f"+{days}d", "DONT_FAKE_MONOTONIC": "1", "NO_FAKE_STAT": "1"}
        assert self.try_start(BIN / "aloftd", LD_PRELOAD=str(FAKETIME), **clock), self.log.read_text()

    def start(self, *wrapper: str) -> None:
        assert self.try_start(*wrapper, BIN / "aloftd"), self.log.read_text()

    def kill(self) -> None:
        assert self.daemon is not None and self.daemon.poll() is None, self.log.read_text()
        self.daemon.kill()
        self.daemon.wait()
        self.daemon = None

    def stop(self) -> None:
        assert self.daemon is not None
        self.daemon.terminate()
        code = self.daemon.wait()
        self.daemon = None
        assert code == 0, self.log.read_text()

    def run(
        self, *arguments: Word, code: int | None = 0, timeout: float = 120, **options: Any
    ) -> subprocess.CompletedProcess[str]:
        """Runs aloftctl, and requires the exit code `code` unless that is None."""
        options = {"env": self.environment, "cwd": self.project, "stdin": subprocess.DEVNULL, **options}
        raw = subprocess.run(
            [str(BIN / "aloftctl"), *words(arguments)],
            capture_output=True,
            timeout=timeout,
            check=False,
            **options,
        )
        done = subprocess.CompletedProcess(
            raw.args, raw.returncode, os.fsdecode(raw.stdout), os.fsdecode(raw.stderr)
        )
        assert code is None or done.returncode == code, (
            f"exit code {done.returncode}\n{done.stdout[-2000:]}{done.stderr[-2000:]}"
        )
        return done

    def spawn(self, *arguments: Word) -> subprocess.Popen[str]:
        client = subprocess.Popen(
            [BIN / "aloftctl", *words(arguments)],
            env=self.environment,
            cwd=self.project,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        self.clients.append(client)
        return client

    def json(self, command: str, *arguments: Word, **options: Any) -> Any:
        return json.loads(self.run(command, "-o", "json", *arguments, **options).stdout)

    def cluster(self, name: str) -> dict[str, Any]:
        """Empty if there is none."""
        clusters: list[dict[str, Any]] = self.json("status")
        return next((one for one in clusters if one["name"] == name), {})

    def job(self, cluster: str, number: int) -> dict[str, Any]:
        jobs: list[dict[str, Any]] = self.json("queue", cluster)
        return next(job for job in jobs if job["id"] == number)

    def await_job(self, cluster: str, number: int, state: str) -> None:
        wait_until(lambda: self.job(cluster, number)["state"] == state, f"job {number} to be {state}")

    def await_output(self, cluster: str, number: int, text: str, times: int = 1) -> None:
        wait_until(
            lambda: self.run("logs", "--no-follow", cluster, number, code=None).stdout.count(text) >= times,
            repr(text),
        )

    def submit(self, *arguments: Word) -> int:
        """A managed job, or the first of a sweep."""
        return int(json.loads(self.run("jobs", "launch", "-y", "-d", "-o", "json", *arguments).stdout)["job"])

    def managed_jobs(self) -> dict[int, dict[str, Any]]:
        return {job["id"]: job for job in json.loads(self.run("jobs", "queue", "-a", "-o", "json").stdout)}

    def await_managed(self, number: int, state: str, timeout: float = 90) -> dict[str, Any]:
        def has_come() -> dict[str, Any]:
            job = self.managed_jobs()[number]
            assert job["state"] == state or not job["ended_at"], job
            return job if job["state"] == state else {}

        return wait_until(has_come, f"managed job {number} to be {state}", timeout)

    def await_managed_output(self, number: int, text: str, times: int = 1) -> None:
        wait_until(
            lambda: self.run("jobs", "logs", "--no-follow", number, code=None).stdout.count(text) >= times,
            repr(text),
        )

    def close(self) -> None:
        """Takes everything down, and ends all that was started."""
        for client in self.clients:
            client.kill()
            client.communicate()
        if self.daemon is None:
            return
        try:
            # These would launch their clusters again. A held daemon refuses, and launches nothing.
            self.run("jobs", "pool", "down", "-y", "--all-users", code=None, timeout=600)
            self.run("jobs", "cancel", "-y", "--all-users", code=None, timeout=600)
            self.run("down", "-y", "--all-users", timeout=600)
        finally:
            self.stop()
