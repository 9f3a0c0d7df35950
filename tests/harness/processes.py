from pathlib import Path


def status_of(pid: int) -> dict[str, str]:
    """The fields of /proc/PID/status; none if there is no such process."""
    try:
        lines = Path(f"/proc/{pid}/status").read_text(errors="replace").splitlines()
    except (FileNotFoundError, ProcessLookupError):
        return {}
    return {name: value.strip() for name, _, value in (line.partition(":") for line in lines)}


def is_running(pid: int) -> bool:
    return not status_of(pid).get("State", "Z").startswith("Z")


def processes_under(directory: Path) -> list[int]:
    """Those whose arguments name a path in `directory`, or that work in it."""
    found = []
    for entry in Path("/proc").glob("[0-9]*"):
        try:
            if bytes(directory) in (entry / "cmdline").read_bytes() or (
                entry / "cwd"
            ).readlink().is_relative_to(directory):
                found.append(int(entry.name))
        except OSError:
            continue
    return found
