"""Images for the lab, which has none with OpenSSH, made from this machine's own files."""

import hashlib
import io
import json
import re
import subprocess
import tarfile
from collections.abc import Iterable
from pathlib import Path

from harness.labs import LABS, UnavailableError

OPENSSH = [
    "/usr/sbin/sshd",
    "/usr/bin/ssh",
    "/usr/bin/ssh-keygen",
    "/usr/bin/scp",
    *map(str, Path("/usr/lib/openssh").glob("sshd-*")),
]
SSH_CONFIG = "Include /etc/ssh/ssh_config.d/*.conf\n"
SSHD_ACCOUNT = "sshd:x:100:65534::/run/sshd:/bin/false\n"
USER_ID = 1500
PATH = "/opt/image/bin:/usr/sbin:/usr/bin:/bin"


def libraries_of(programs: list[str]) -> set[str]:
    listing = subprocess.run(["ldd", *programs], capture_output=True, text=True, check=False).stdout
    return set(re.findall(r"\s(/\S+) \(0x", listing))


class Files:
    """A tar archive to unpack at the root."""

    def __init__(self) -> None:
        self.members: dict[str, tuple[tarfile.TarInfo, bytes]] = {}

    def add(self, path: str, contents: bytes = b"", **attributes: object) -> None:
        member = tarfile.TarInfo(path.lstrip("/"))
        member.size = len(contents)
        for name, value in attributes.items():
            setattr(member, name, value)
        self.members[path] = member, contents

    def directory(self, path: str, mode: int = 0o755, owner: int = 0) -> None:
        self.add(path, type=tarfile.DIRTYPE, mode=mode, uid=owner, gid=owner)

    def copy(self, paths: Iterable[str | Path]) -> None:
        """With the libraries that they load."""
        names = [str(path) for path in paths]
        if missing := [name for name in names if not Path(name).exists()]:
            raise UnavailableError(f"this machine has no {missing[0]}")
        for name in {*names, *libraries_of(names)}:
            self.add(name, Path(name).read_bytes(), mode=0o755)

    def archive(self) -> bytes:
        packed = io.BytesIO()
        with tarfile.open(fileobj=packed, mode="w") as tar:
            for member, contents in self.members.values():
                tar.addfile(member, io.BytesIO(contents))
        return packed.getvalue()


def openssh() -> Files:
    """What installing its packages would bring."""
    files = Files()
    files.copy(OPENSSH)
    files.add("/etc/ssh/ssh_config", SSH_CONFIG.encode())
    return files


def system_with_openssh() -> Files:
    """As in many real images, both root and the user `trainer` are locked, and /etc/profile resets PATH."""
    files = openssh()
    files.copy(["/bin/bash", "/bin/sh", "/bin/busybox", "/usr/bin/getent"])
    for applet in subprocess.check_output(["/bin/busybox", "--list"], text=True).split():
        if not any(f"{folder}/{applet}" in files.members for folder in ("/bin", "/usr/bin")):
            files.add(f"/bin/{applet}", type=tarfile.SYMTYPE, linkname="busybox")
    files.directory("/tmp", 0o1777)
    files.directory("/run")
    files.directory("/root", 0o700)
    files.directory("/home/trainer", owner=USER_ID)
    accounts = f"root:x:0:0::/root:/bin/bash\ntrainer:x:{USER_ID}:{USER_ID}::/home/trainer:/bin/sh\n"
    files.add("/etc/passwd", (accounts + SSHD_ACCOUNT).encode())
    files.add("/etc/shadow", b"root:!:19000::::::\ntrainer:!:19000::::::\n", mode=0o600)
    files.add("/etc/group", f"root:x:0:\ntty:x:5:\ntrainer:x:{USER_ID}:\n".encode())
    files.add("/etc/profile", b"PATH=/usr/bin:/bin\n")
    return files


def system_with_openmpi() -> Files:
    files = system_with_openssh()
    files.copy(["/usr/bin/mpirun", "/usr/bin/orted"])
    # The parts for special networks would triple its size.
    special = re.compile("ucx|ofi|psm|uct|openib|usnic")
    for pattern in "lib/*/openmpi/lib/openmpi3/*.so", "lib/*/pmix2/lib/pmix/*.so", "share/openmpi/*.txt":
        files.copy(path for path in Path("/usr").glob(pattern) if not special.search(path.name))
    return files


def import_image(lab: Path, name: str, root: Files) -> str:
    """Gives the lab's node an image in the format of `docker save`, and returns its full name."""
    layer = root.archive()
    full_name = f"localhost/{name}:lab"
    config = {
        "architecture": subprocess.check_output(["dpkg", "--print-architecture"], text=True).strip(),
        "os": "linux",
        "config": {"Env": [f"PATH={PATH}"]},
        "rootfs": {"type": "layers", "diff_ids": [f"sha256:{hashlib.sha256(layer).hexdigest()}"]},
    }
    manifest = [{"Config": "config.json", "RepoTags": [full_name], "Layers": ["layer.tar"]}]
    image = Files()
    image.add("layer.tar", layer)
    image.add("config.json", json.dumps(config).encode())
    image.add("manifest.json", json.dumps(manifest).encode())
    subprocess.run(
        ["bash", LABS / "kube-lab", "run", lab, "ctr", "-n", "k8s.io", "images", "import", "-"],
        input=image.archive(),
        stdout=subprocess.DEVNULL,
        check=True,
    )
    return full_name
