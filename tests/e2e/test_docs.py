"""The manual's commands, files and links, and the examples."""

import re
import subprocess
import textwrap

import pytest
from harness.aloft import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def commands_in(text):
    """The lines of its indented blocks that call aloftctl."""
    return re.findall(r"^ {4}(?:sudo )?((?:\w+=\$\()?aloftctl [a-z].*)", text, re.M)


def run_script(aloft, commands, code=0):
    if not (aloft.project / "examples").exists():
        (aloft.project / "examples").symlink_to(ROOT / "examples")
    script = ["bash", "-ec", "\n".join(commands)]
    done = subprocess.run(
        script, env=aloft.environment, cwd=aloft.project, input="", capture_output=True, text=True
    )
    assert code is None or done.returncode == code, done.stderr
    return done


def test_getting_started_works_as_it_is_written(aloft):
    page = (ROOT / "docs/getting-started.md").read_text().partition("## On your own GPUs")[0]
    aloft.write("train.yaml", re.search(r"```yaml\n(.*?)```", page, re.S)[1])
    output = run_script(aloft, commands_in(page)).stdout
    assert "Hello from" in output and "training with 0.01" in output
    assert aloft.json("status") == []


def test_the_readme_reaches_a_cluster_on_kubernetes(on_kubernetes):
    block = re.search(r"^    aloftctl check\n(    .*\n)+", (ROOT / "README.md").read_text(), re.M)[0]
    # The lab's GPUs are only advertised.
    commands = [line.replace("nvidia-smi", "true") for line in commands_in(block)]
    assert "Rank 1 of 2 has 2 GPUs" in run_script(on_kubernetes, commands).stdout


def test_every_other_command_is_understood(idle):
    """Most need a cloud. With no daemon they fail with 1, and a wrong usage with 2."""
    for name in "train.yaml", "pool.yaml":
        idle.write(name, "run: echo\n")
    commands = {line for page in PAGES for line in commands_in(page.read_text())}
    assert len(commands) > 80
    for command in sorted(commands):
        done = run_script(
            idle,
            [re.sub(r"https://\S+", "https://127.0.0.1:1", command).replace('"$id"', "some-request")],
            None,
        )
        assert done.returncode in (0, 1) and not re.search("unknown|not found", done.stderr), (
            command,
            done.stderr,
        )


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
        return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}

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
