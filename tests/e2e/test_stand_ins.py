"""`uv` and `conda` on nodes that lack them. The installers here do what the real ones document."""

import functools
import http.server
import shutil
import threading

import pytest

UV = """
mkdir -p "$UV_UNMANAGED_INSTALL"; cd "$UV_UNMANAGED_INSTALL"; echo downloading
printf '#!/bin/sh\\necho "${0##*/} $*"\\n' | tee uv >uvx; chmod +x uv uvx
"""
CONDA = """
[ "$1 $2" = '-b -p' ] && mkdir "$3" && cd "$3" && mkdir -p bin etc/profile.d || exit
printf '#!/bin/sh\\necho %s\\n' "$3" >bin/conda; chmod +x bin/conda
echo 'conda() { CONDA_DEFAULT_ENV=$2; }' >etc/profile.d/conda.sh
"""


@pytest.fixture
def mirror(tmp_path):
    if any(shutil.which(name, path="/usr/bin:/bin:/opt/conda/bin") for name in ("uv", "conda")):
        pytest.skip("this machine has the real ones")
    (tmp_path / "uv.sh").write_text(UV)
    (tmp_path / "conda.sh").write_text(CONDA)
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_uv_installs_itself_once_also_when_two_race(local, mirror):
    installer = ("--env", f"ALOFT_UV_INSTALLER={mirror}/uv.sh")
    first = local.launch(
        *installer, "uv venv >a & uv venv >b; wait; cat a b; ls ~/.local/share/aloft | wc -l"
    )
    assert "this node has no uv" in first.stdout and first.stdout.endswith("uv venv\nuv venv\n2\n")
    assert local.exec(*installer, "uvx 'a b'").stdout == "uvx a b\n"


def test_conda_activates_in_the_job_that_installs_it_and_in_later_ones(local, mirror):
    script = (
        "--env",
        f"ALOFT_CONDA_INSTALLER={mirror}/conda.sh",
        "conda activate x; echo $CONDA_DEFAULT_ENV",
    )
    first = local.launch(*script).stdout
    assert "this node has no conda" in first and first.endswith("\nx\n")
    assert local.exec(*script).stdout == "x\n"


def test_a_failed_install_says_what_to_do_and_leaves_nothing(local, mirror):
    done = local.launch(
        "--env",
        f"ALOFT_CONDA_INSTALLER={mirror}/missing",
        "conda list; echo status $?; ls -A ~/.local/share/aloft",
    )
    assert done.stdout.endswith("set ALOFT_CONDA_INSTALLER to its installer's URL\nstatus 127\n")
