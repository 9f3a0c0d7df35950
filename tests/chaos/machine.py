"""The daemon's own machine: a small, slow disk, which can fill up and lose power."""

import os
import signal
from contextlib import suppress
from pathlib import Path

from harness.aloft import ROOT, Aloft

SLOW_DISK = ROOT / "build/tests/libslow_disk.so"
DISK_MIB = 160
RESERVE_MIB = 24


class Machine:
    def __init__(self, aloft: Aloft, daemon: Path, sync_ms: int) -> None:
        self.sync_ms = sync_ms
        self.aloft = aloft
        self.daemon = daemon
        self.synced = aloft.directory / "synced"
        self.synced.mkdir()
        self.filler = aloft.home / "filler"
        self.kills = 0

    def start(self) -> None:
        """On a disk with no room at all the daemon refuses to start, and an operator would make some."""
        if not self.aloft.try_start(
            self.daemon,
            LD_PRELOAD=str(SLOW_DISK),
            ALOFT_SYNCED=str(self.synced),
            ALOFT_SYNC_MS=str(self.sync_ms),
        ):
            assert self.filler.exists(), self.aloft.log.read_text(errors="replace")[-2000:]
            self.free_disk()
            self.start()

    def crash(self, loses_power: bool) -> None:
        assert self.aloft.daemon is not None
        self.aloft.daemon.kill()
        if self.aloft.daemon.wait() != -signal.SIGKILL:
            last_words = self.aloft.log.read_text(errors="replace")[-4000:]
            assert "No space left" in last_words, last_words
        self.kills += 1
        for log in (self.aloft.home / "state").rglob("*.log") if loses_power else []:
            note = self.synced / str(log.stat().st_ino)
            # A log that has been ended for good says so in its mode, which a disk would lose too.
            if log.stat().st_mode & 0o200:
                os.truncate(log, max(map(int, note.read_text().split()), default=0) if note.exists() else 0)
        self.start()

    def fill_disk(self, leaving_mib: int) -> None:
        with suppress(OSError), self.filler.open("ab", buffering=0) as filler:
            while (room := os.statvfs(self.aloft.home)).f_bavail * room.f_frsize > leaving_mib << 20:
                filler.write(bytes(1 << 20))

    def free_disk(self) -> None:
        self.filler.unlink(missing_ok=True)
