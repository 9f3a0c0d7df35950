"""The manual's files and links, and the examples. test_docs_commands.py runs its commands."""

import re
import subprocess
import textwrap

import pytest
from harness.aloft import ROOT
from harness.manual import PAGES, anchor_of


def run_script(aloft, commands):
    (aloft.project / "examples").symlink_to(ROOT / "examples")
    script = ["bash", "-ec", "\n".join(commands)]
    done = subprocess.run(
        script, env=aloft.environment, cwd=aloft.project, input="", capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done


def test_every_file_that_is_shown_is_valid(idle):
    blocks = [
        (page.name, text)
        for page in PAGES
        for text in re.findall(r"```yaml\n(.*?)```", page.read_text(), re.S)
    ]
    assert len(blocks) > 10
    empty = idle.write("empty.yaml", "")
    for page, text in blocks:
        shown = idle.write("shown.yaml", textwrap.dedent(text))
        as_task, as_config = (
            idle.run("validate", *words, code=None) for words in ([shown], ["--config", shown, empty])
        )
        assert 0 in (as_task.returncode, as_config.returncode), (page, as_task.stderr, as_config.stderr)


def test_every_link_leads_somewhere():
    def anchors_of(page):
        headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
        return {anchor_of(heading) for heading in headings}

    broken = []
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors_of(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert broken == []


@pytest.mark.parametrize("example", sorted((ROOT / "examples").glob("*.yaml")), ids=lambda path: path.stem)
def test_an_example_runs_as_its_comment_says(aloft, example):
    text = example.read_text()
    commands = [line for line in re.findall(r"^#   (aloftctl .*)", text, re.M) if "k8s" not in line]
    assert commands
    assert run_script(aloft, commands).stdout
