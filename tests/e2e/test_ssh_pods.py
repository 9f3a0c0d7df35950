"""Pods that know each other, and OpenSSH in them."""

import functools
import subprocess

import pytest
from harness import images

ODD_VARIABLES = {"ODD": "two\nlines 'a' \"b\" $HOME `id` \\ %h #", "dotted.name": "x y", "UID": "7"}
PRINT_VARIABLES = r"""echo "$ODD"; echo $PATH; tr '\0' '\n' </proc/$$/environ | egrep '^(dott|UID=)' | sort"""
PRINTED_VARIABLES = f"{ODD_VARIABLES['ODD']}\n{images.PATH}:/.aloft/bin\nUID=7\ndotted.name=x y\n"


@functools.cache
def import_openssh(lab):
    return images.import_image(lab, "openssh", images.system_with_openssh())


@pytest.fixture
def with_openssh(kube_lab, idle):
    kube_lab.connect(idle, default_image=import_openssh(kube_lab.lab))
    idle.start()
    return idle


def launch(aloft, name="train", nodes=2, user=0, container=None, spec=None, **fields):
    variables = [{"name": key, "value": value} for key, value in ODD_VARIABLES.items()]
    spec = {
        "securityContext": {"runAsUser": user, "runAsGroup": user},
        "containers": [{"env": variables, **(container or {})}],
        **(spec or {}),
    }
    task = aloft.task(num_nodes=nodes, config={"kubernetes": {"pod_config": {"spec": spec}}}, **fields)
    return aloft.run("launch", "-y", "-c", name, "--infra", "k8s", task)


def on_head(aloft, script, name="train", **options):
    return aloft.run("exec", name, aloft.task(run=f"set -e\n{script}"), **options).stdout


def nodes_of(kubernetes, aloft, name="train"):
    """Names and addresses, the head's first."""
    pods = [pod for pod in kubernetes.pods(aloft) if pod["metadata"]["annotations"]["aloft/cluster"] == name]
    pods.sort(key=lambda pod: not pod["metadata"]["name"].endswith("-head"))
    return [(pod["metadata"]["name"], pod["status"]["podIP"]) for pod in pods]


def ssh(aloft, *arguments):
    config = aloft.run("ssh-config", "--path").stdout.strip()
    return subprocess.run(
        ["ssh", "-F", config, *arguments],
        env={"PATH": "/usr/bin:/bin"},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=120,
    )


@pytest.mark.parametrize("user", [0, images.USER_ID])
def test_nodes_resolve_and_enter_each_other_also_after_one_is_replaced(with_openssh, kube_lab, user):
    aloft = with_openssh
    own_config = "Host elsewhere\n  Port 7\n"
    pod = {"user": user, "spec": {"hostAliases": [{"ip": "127.0.0.9", "hostnames": ["aliased"]}]}}
    launch(aloft, **pod, setup=f"mkdir -p ~/.ssh; printf '{own_config}' >~/.ssh/config")
    (head, _), (worker, address) = nodes_of(kube_lab, aloft)

    names = on_head(aloft, f"getent hosts {worker} aliased; grep -c '^127.0.0.1.localhost' /etc/hosts")
    assert names.split() == [address, worker, "127.0.0.9", "aliased", "1"]
    said = on_head(aloft, f"ssh {worker} 'hostname; id -u'; ssh {address} ssh {head} hostname")
    assert said == f"{worker}\n{user}\n{head}\n"
    assert on_head(aloft, f"ssh {worker} \"$(cat <<'END'\n{PRINT_VARIABLES}\nEND\n)\"") == PRINTED_VARIABLES
    assert on_head(aloft, f"echo sent >/tmp/a; scp /tmp/a {worker}:; ssh {worker} cat a") == "sent\n"
    assert on_head(aloft, f"ssh -TG {worker} | grep '^port '") == f"port {10022 if user else 22}\n"
    include = 'Include "/.aloft/ssh/config"\n\n' if user else ""
    assert on_head(aloft, "ls -A ~/.ssh; cat ~/.ssh/config") == f"config\n{include}{own_config}"

    if user:
        on_head(aloft, "chmod a+w ~/.ssh/config")
    kube_lab.kubectl("delete", "pod", worker)
    aloft.run("status", "-r")
    launch(aloft, **pod)
    _, (successor, address) = nodes_of(kube_lab, aloft)
    said = on_head(aloft, f"ssh {successor} ssh {head} ssh {address} hostname; ! getent hosts {worker}")
    assert said == f"{successor}\n"
    assert on_head(aloft, "pidof aloft-sshd | wc -w") == "1\n"


def test_another_clusters_key_is_refused_and_a_lone_node_does_not_listen(with_openssh, kube_lab):
    aloft = with_openssh
    launch(aloft)
    launch(aloft, "other")
    _, address = nodes_of(kube_lab, aloft, "other")[0]
    trusting = "-o BatchMode=yes -o StrictHostKeyChecking=no"
    said = on_head(aloft, f"ssh {trusting} -i /.aloft/ssh/cluster_key {address} true", code=100)
    assert "Permission denied (publickey)" in said

    key = on_head(aloft, "cat /.aloft/ssh/cluster_key").splitlines()[3]
    assert key not in aloft.log.read_text() and key not in str(kube_lab.pods(aloft))

    launch(aloft, "lone", nodes=1)
    assert on_head(aloft, "tail -q -n +2 /proc/net/tcp*", "lone") == ""


def test_an_image_without_sshd_has_names_and_gains_ssh_when_setup_installs_it(on_kubernetes, kube_lab):
    aloft = on_kubernetes
    launch(aloft)
    _, (worker, address) = nodes_of(kube_lab, aloft)
    assert on_head(aloft, f"grep {worker} /etc/hosts").split()[:2] == [address, worker]
    refused = ssh(aloft, "train", "true")
    assert refused.returncode == 255 and "no sshd" in refused.stderr and "openssh-server" in refused.stderr

    aloft.write("packages/openssh.tar", images.openssh().archive())
    setup = f"tar -x --skip-old-files -f openssh.tar -C /; printf '{images.SSHD_ACCOUNT}' >>/etc/passwd"
    launch(aloft, workdir="packages", setup=setup)
    assert on_head(aloft, f"ssh {worker} hostname") == f"{worker}\n"
    assert ssh(aloft, "train-worker1", "hostname").stdout == f"{worker}\n"


def test_a_read_only_image_and_a_user_with_no_account_still_launch_and_take_an_editor(with_openssh, kube_lab):
    aloft = with_openssh
    launch(aloft, user=4321, container={"securityContext": {"readOnlyRootFilesystem": True}})
    _, (worker, address) = nodes_of(kube_lab, aloft)
    assert on_head(aloft, f"getent hosts {worker}").split() == [address, worker]
    assert "who is not in /etc/passwd" in aloft.log.read_text()
    assert ssh(aloft, "train", "id -u; pwd").stdout == "4321\n/.aloft/home\n"


@pytest.mark.parametrize(("user", "home"), [(0, "/root"), (images.USER_ID, "/home/trainer")])
def test_an_editor_gets_the_containers_user_and_environment(with_openssh, user, home):
    aloft = with_openssh
    launch(aloft, nodes=1, user=user)
    done = ssh(aloft, "anybody@train", f"id -u; pwd; echo $SHELL; {PRINT_VARIABLES}")
    assert (done.stdout, done.stderr) == (f"{user}\n{home}\n/bin/bash\n{PRINTED_VARIABLES}", "")
    aloft.run("exec", "train", "echo '[ -t 0 ] && { echo \"on a terminal $PATH\"; exit; }' >~/.bashrc")
    assert f"on a terminal {images.PATH}" in ssh(aloft, "-tt", "train").stdout


# It declares what it calls, so that it needs no development package.
ALL_REDUCE = r"""
#include <stdio.h>
#include <unistd.h>
int MPI_Init(int*, char***), MPI_Finalize(void), MPI_Comm_rank(void*, int*);
int MPI_Allreduce(void*, void*, int, void*, void*, void*);
extern char ompi_mpi_comm_world[], ompi_mpi_int[], ompi_mpi_op_sum[];
int main(void) {
  int rank, sum;
  char host[256];
  MPI_Init(0, 0);
  MPI_Comm_rank(ompi_mpi_comm_world, &rank);
  int share = 20 + rank;
  MPI_Allreduce(&share, &sum, 1, ompi_mpi_int, ompi_mpi_op_sum, ompi_mpi_comm_world);
  gethostname(host, sizeof host);
  printf("rank %d on %s has %d\n", rank, host, sum);
  return MPI_Finalize();
}
"""


@pytest.mark.full
def test_mpirun_spans_two_pods(on_kubernetes, kube_lab):
    aloft = on_kubernetes
    program = aloft.directory / "all-reduce"
    source = aloft.write("all-reduce.c", ALL_REDUCE)
    subprocess.run(["clang-19", "-fPIC", source, "-l:libmpi.so.40", "-o", program], check=True)
    root = images.system_with_openmpi()
    root.copy([program])
    image = images.import_image(kube_lab.lab, "openmpi", root)
    run = f"""[ $SKYPILOT_NODE_RANK = 0 ] || exit 0
        echo "$SKYPILOT_NODE_IPS" >hostfile
        mpirun --allow-run-as-root --hostfile hostfile --map-by node -np 2 --wdir / {program}"""
    for name, user in ("root", 0), ("user", images.USER_ID):
        said = launch(aloft, name, user=user, resources={"image_id": f"docker:{image}"}, run=run).stdout
        for rank, (host, _) in enumerate(nodes_of(kube_lab, aloft, name)):
            assert f"rank {rank} on {host} has 41\n" in said
