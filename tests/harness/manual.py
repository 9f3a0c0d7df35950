"""The commands that the manual shows, and somebody who types them."""

import os
import re
import shlex
import textwrap
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from harness.aloft import ROOT, Aloft
from harness.terminal import Terminal
from harness.waiting import wait_until

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]

HEADING_OR_BLOCK = re.compile(
    r"^#+ (?P<heading>.*)|^ *```(?P<language>\w*)\n(?P<fenced>(?s:.*?))```|(?P<indented>(?:^ {4}.*\n)+)", re.M
)
CALLS_ALOFT = re.compile(
    r"aloftctl -*[a-z]|(^|\$ |sudo |=\S+ |[|;&(] *)aloftd( -|$| +#)|curl .*(aloftd\.sock|/v1/)", re.M
)
QUESTION = re.compile(r"\[y/n\]", re.I)


@dataclass(frozen=True)
class Command:
    page: str
    # The anchor of the heading above it.
    section: str
    text: str


def anchor_of(heading: str) -> str:
    return re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")


def is_whole(command: str) -> bool:
    """A line that only sets a variable is not, since each command gets a shell of its own."""
    if document := re.search(r"<<'(\w+)'", command):
        return command.endswith(f"\n{document[1]}")
    try:
        shlex.split(command, comments=True)
    except ValueError:
        return False
    return not re.fullmatch(r"\w+=\$\(.*\)", command)


def commands_in(block: str) -> Iterator[str]:
    """Where a block has prompts, the rest of it is output."""
    lines: list[str] = []
    for line in re.findall(r"^\$ (.*)", block, re.M) or block.splitlines():
        lines.append(re.sub(r" {2,}# .*", "", line))
        if is_whole(command := "\n".join(lines).strip()):
            yield from filter(None, [command])
            lines = []
    assert not lines, f"{lines} does not end"


def commands_of(page: Path) -> Iterator[Command]:
    """All of each block that calls aloft."""
    section = ""
    for found in HEADING_OR_BLOCK.finditer(page.read_text()):
        block = textwrap.dedent(found["fenced"] or found["indented"] or "")
        if found["heading"]:
            section = anchor_of(found["heading"])
        elif found["language"] != "yaml" and CALLS_ALOFT.search(block):
            for text in commands_in(block):
                yield Command(str(page.relative_to(ROOT)).removeprefix("docs/"), section, text)


def yaml_in(page: str, holding: str) -> str:
    """The first file that a page shows with that text in it."""
    files: list[str] = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs" / page).read_text(), re.S)
    return next(text for text in files if holding in text)


class Reader:
    """Types commands at a terminal, in their order, and answers yes to each question.

    `run` and `start` name a command by a part of its text, and first run those that come before it.
    """

    def __init__(self, aloft: Aloft, commands: list[str]) -> None:
        # Whose terminal it is.
        self.aloft = aloft
        self.commands = commands

    def replace(self, shown: str, typed: object) -> None:
        assert any(shown in command for command in self.commands), f"no command has {shown!r}"
        self.commands = [command.replace(shown, str(typed)) for command in self.commands]

    def run(self, part: str, *promises: str) -> str:
        """It must succeed, and its output must match each of these patterns."""
        with self.start(part) as terminal:
            output = self.await_end(terminal)
        for promise in promises:
            assert re.search(promise, output, re.M), f"{part!r} does not say {promise!r}:\n{output}"
        return output

    @contextmanager
    def start(self, part: str) -> Iterator[Terminal]:
        """If it still runs afterwards, it gets Ctrl-C."""
        assert any(part in command for command in self.commands), f"no command is left that has {part!r}"
        while part not in self.commands[0]:
            self.run(self.commands[0])
        command = self.commands.pop(0)
        assert not re.search(r"https?://(?!127\.0\.0\.1:|aloft/)", command), f"{command} leaves this machine"
        is_confined = (self.aloft.directory / "bin/ssh").exists()
        assert is_confined or not command.startswith("ssh "), (
            f"{command} would use the machine's own SSH config"
        )
        with Terminal(self.aloft, "-eo", "pipefail", "-c", command, program="bash") as terminal:
            try:
                yield terminal
                if terminal.client.poll() is None:
                    os.write(terminal.master, b"\x03")
                    terminal.wait()
            except Exception as error:
                error.add_note(f"$ {command}\n{terminal.screen()[-3000:]}")
                raise

    def enter(self, terminal: Terminal, expression: str) -> str:
        """What the shell that a command has opened makes of `expression`. Then it leaves that shell."""
        answer = terminal.ask(expression)
        terminal.type("exit\r")
        self.await_end(terminal)
        return answer

    def await_end(self, terminal: Terminal) -> str:
        answered = 0

        def has_ended() -> bool:
            nonlocal answered
            if len(QUESTION.findall(terminal.screen())) > answered:
                answered += 1
                terminal.type_line("y")
            return terminal.client.poll() is not None

        wait_until(has_ended, "the command to end", timeout=240, pause=0.05)
        assert terminal.client.returncode == 0, f"exit code {terminal.client.returncode}"
        return re.sub(r"\r|\x1b\[[\d;?]*[a-zA-Z]", "", terminal.screen())

    def finish(self) -> None:
        while self.commands:
            self.run(self.commands[0])
