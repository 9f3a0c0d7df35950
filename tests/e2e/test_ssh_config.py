"""The SSH config entries that aloftctl keeps, as this machine's own ssh reads and uses them."""

import os
import shutil
import socket
import subprocess
from pathlib import Path

import pytest
from harness.waiting import wait_until

# An editor has none of the variables of the shell that launched the cluster.
EDITOR = {"PATH": "/usr/bin:/bin"}


def launch(aloft, name, *arguments):
    return aloft.run("launch", "-y", "-c", name, "--infra", "local", *arguments)


def config_of(aloft):
    return Path(aloft.environment["ALOFT_HOME"]) / "ssh" / "config"


def openssh(program, config, *arguments, code=0, **options):
    options.setdefault("input", b"")
    done = subprocess.run(
        [program, "-F", config, *arguments], env=EDITOR, capture_output=True, timeout=120, **options
    )
    assert done.returncode == code, done.stderr
    return done.stdout


def is_known(config, host):
    return b"\nproxycommand " in openssh("ssh", config, "-G", host)


def test_ssh_scp_and_sftp_reach_each_node_whatever_the_homes_path_holds(idle):
    aloft = idle
    home = aloft.directory / "a 100%h 'odd' \"home\" [*] $HOME #"
    aloft.environment["ALOFT_HOME"] = str(home)
    aloft.start()
    launch(aloft, "Dev", "--num-nodes", 2)
    config = config_of(aloft)
    for host, role in ("Dev", "head"), ("Dev-worker1", "worker1"):
        node, directory = openssh("ssh", config, host, "echo $ALOFT_NODE; pwd").decode().splitlines()
        assert node.endswith(role) and directory.startswith(str(home / "local" / node))
    openssh("ssh", config, "Dev", "exit 7", code=7)

    contents = os.urandom(3 << 20)
    openssh("scp", config, aloft.write("sent", contents), "Dev:copy")
    openssh("sftp", config, "-b", "-", "Dev", input=b"get copy fetched\n", cwd=aloft.project)
    assert (aloft.project / "fetched").read_bytes() == contents
    aloft.run("exec", "Dev", "test -f ~/copy")


def test_ssh_forwards_a_port_and_only_the_callers_key_gets_in(aloft):
    launch(aloft, "dev")
    config = config_of(aloft)
    entrance = aloft.directory / "entrance"
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(90)
        tunnel = ["ssh", "-F", config, "-N", "-L", f"{entrance}:127.0.0.1:{server.getsockname()[1]}", "dev"]
        aloft.clients.append(subprocess.Popen(tunnel, env=EDITOR, stdin=subprocess.DEVNULL))
        with socket.socket(socket.AF_UNIX) as client:
            wait_until(lambda: client.connect_ex(str(entrance)) == 0, "the tunnel")
            with server.accept()[0] as accepted:
                accepted.sendall(b"hello")
            assert client.recv(5) == b"hello"

    stranger = aloft.directory / "stranger"
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", stranger], check=True)
    proxy = f"ProxyCommand=aloftctl ssh dev --stdio --key {stranger}.pub"
    done = subprocess.run(
        ["ssh", "-F", config, "-o", proxy, "dev", "true"], env=aloft.environment, capture_output=True
    )
    assert b"Permission denied (publickey)" in done.stderr


def test_launch_adds_entries_down_removes_them_and_status_puts_them_right(aloft):
    config = config_of(aloft)
    names = [f"c{i}" for i in range(12)]
    for client in [aloft.spawn("launch", "-y", "--async", "-c", name, "--infra", "local") for name in names]:
        assert client.wait() == 0
    assert all(is_known(config, name) for name in names)
    key = config.with_name("id_ed25519")
    public = subprocess.check_output(["ssh-keygen", "-y", "-f", key], text=True)
    assert public == key.with_suffix(".pub").read_text()

    aloft.run("down", "-y", "--async", "c1")
    aloft.run("status")
    assert not is_known(config, "c1") and is_known(config, "c10")

    # Another client of the same daemon keeps entries of its own.
    other = {**aloft.environment, "ALOFT_HOME": str(aloft.directory / "other")}
    other["ALOFT_SOCKET"] = str(aloft.socket)
    aloft.run("down", "-y", "c2", env=other)
    aloft.run("launch", "-y", "-c", "new", "--infra", "local", "--num-nodes", 2, env=other)
    openssh("ssh", aloft.directory / "other/ssh/config", "new", "true")
    assert is_known(config, "c2") and not is_known(config, "new")
    aloft.run("status", "c3")
    aloft.json("status")
    assert not is_known(config, "c2") and is_known(config, "new-worker1") and is_known(config, "c4")

    # Once all has been quiet for a while, status remembers that the entries are right.
    [entries] = (path for path in config.parent.glob("hosts/*") if path.is_dir())
    for lose in next(entries.glob("c3@*")).unlink, key.unlink, lambda: shutil.rmtree(config.parent):
        for directory in config.parent, entries:
            os.utime(directory, (1, 1))
        aloft.run("status")
        lose()
        aloft.run("status")
        assert is_known(config, "c3") and key.exists()
    assert aloft.json("ssh-config", "n*") == {"path": str(config), "hosts": ["new", "new-worker1"]}
    printed = aloft.write("printed", aloft.run("ssh-config", "new").stdout)
    assert is_known(printed, "new-worker1") and not is_known(printed, "c3")
    assert "no cluster is named" in aloft.run("ssh-config", "absent", code=1).stderr


def test_the_users_own_config_changes_only_on_request_and_by_one_line(aloft):
    own = Path(aloft.environment["HOME"]) / ".ssh" / "config"
    launch(aloft, "dev")
    assert not own.parent.exists()

    dotfile = aloft.write("dotfiles/ssh", "Host elsewhere\n  Port 7\n")
    own.parent.mkdir()
    own.symlink_to(dotfile)
    assert "now starts with" in aloft.run("ssh-config", "--install").stderr
    assert "already has" in aloft.run("ssh-config", "--install").stderr
    assert own.is_symlink()
    assert dotfile.read_text() == f'Include "{config_of(aloft)}"\n\nHost elsewhere\n  Port 7\n'
    assert is_known(own, "dev") and not is_known(own, "elsewhere")


@pytest.mark.parametrize("fault", ["path", "ssh-keygen"])
def test_a_launch_works_without_entries_and_ssh_config_says_why(idle, fault):
    aloft = idle
    if fault == "path":
        aloft.environment["ALOFT_HOME"] = str(aloft.directory / "line\nHost *")
    else:
        aloft.install("ssh-keygen", "exit 1")
    aloft.start()
    assert launch(aloft, "dev", "echo hi").stdout == "hi\n"
    assert not config_of(aloft).exists()
    assert fault in aloft.run("ssh-config", code=1).stderr
