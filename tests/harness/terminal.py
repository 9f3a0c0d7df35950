import fcntl
import os
import select
import struct
import subprocess
import termios
from typing import Any

from harness.aloft import BIN, Aloft, Word, words
from harness.waiting import wait_until


class Terminal:
    """aloftctl in a terminal window, with somebody at the keys."""

    def __init__(
        self,
        aloft: Aloft,
        *arguments: Word,
        rows: int = 30,
        columns: int = 200,
        program: Word = BIN / "aloftctl",
    ) -> None:
        self.master, self.slave = os.openpty()
        self.resize(rows, columns)
        self.first_modes = self.modes()
        self.unread = ""
        self.client = subprocess.Popen(
            # Tests that a script has put in the background would pass on that Ctrl-C is ignored.
            ["setsid", "--ctty", "env", "--default-signal=INT", *words((program, *arguments))],
            cwd=aloft.project,
            env={**aloft.environment, "TERM": "vt220"},
            stdin=self.slave,
            stdout=self.slave,
            stderr=self.slave,
            text=True,
        )
        aloft.clients.append(self.client)

    def __enter__(self) -> "Terminal":
        return self

    def __exit__(self, *_: object) -> None:
        print(self.unread)
        os.close(self.master)
        os.close(self.slave)

    def modes(self) -> list[Any]:
        return termios.tcgetattr(self.slave)

    def resize(self, rows: int, columns: int) -> None:
        fcntl.ioctl(self.master, termios.TIOCSWINSZ, struct.pack("HHHH", rows, columns, 0, 0))

    def type(self, keys: str) -> None:
        """Waits for raw mode, before which the keys would be this machine's."""
        wait_until(lambda: not self.modes()[3] & termios.ICANON, "raw mode")
        os.write(self.master, keys.encode())

    def type_line(self, line: str) -> None:
        """For a prompt, which reads whole lines."""
        os.write(self.master, f"{line}\n".encode())

    def screen(self) -> str:
        """What has been shown since the last text that was expected."""
        while select.select([self.master], [], [], 0)[0]:
            self.unread += os.read(self.master, 1 << 16).decode(errors="replace")
        return self.unread

    def expect(self, text: str) -> str:
        """Returns what came before it."""
        wait_until(lambda: text in self.screen(), repr(text))
        before, _, self.unread = self.unread.partition(text)
        return before

    def ask(self, expression: str) -> str:
        """What the shell makes of `expression` in double quotes."""
        self.type(f'echo "<"":{expression}:"">"\r')
        self.expect("<:")
        return self.expect(":>")

    def wait(self) -> int:
        """The exit code. The terminal must be as it was found."""

        def has_ended() -> bool:
            self.screen()
            return self.client.poll() is not None

        wait_until(has_ended, "aloftctl to end")
        assert self.modes() == self.first_modes
        return self.client.returncode
