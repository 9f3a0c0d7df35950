"""tidy.py CACHE FILE...: runs clang-tidy on the sources that have not passed it as they are now.

A pass is remembered under a hash of the tool, its configuration, the compile command and every file
that the source includes. The repository's own path is left out, so that clones share the cache. Sources
are checked in the batches in which they are compiled.
"""

import functools
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

TIDY = "clang-tidy-22"
ROOT = Path.cwd()
BUILD = ROOT / "build"


@functools.cache
def content_hash(path: str) -> bytes:
    return hashlib.sha256((BUILD / path).read_bytes().replace(bytes(ROOT), b"")).digest()


@functools.cache
def tool_hash() -> bytes:
    version = subprocess.check_output([TIDY, "--version"])
    return hashlib.sha256(version + (ROOT / ".clang-tidy").read_bytes()).digest()


def fingerprint(command: str) -> str:
    words = shlex.split(command)
    output = words.index("-o")
    del words[output : output + 2]
    words.remove("-c")
    rule = subprocess.run([*words, "-M"], cwd=BUILD, capture_output=True, text=True, check=False)
    digest = hashlib.sha256(tool_hash() + command.replace(str(ROOT), "").encode())
    for path in shlex.split(rule.stdout.replace("\\\n", " "))[1:]:
        digest.update(content_hash(path))
    return digest.hexdigest()


def members_of(unit: str) -> set[str]:
    if "/Unity/" not in unit:
        return {unit}
    return set(re.findall(r'#include "(.+)"', Path(unit).read_text()))


def passes(cache: Path, unit: str, command: str) -> bool:
    marker = cache / fingerprint(command)
    if marker.exists():
        return True
    run = subprocess.run([TIDY, "--quiet", "-p", BUILD, unit], capture_output=True, text=True, check=False)
    if run.returncode != 0:
        print(run.stdout or run.stderr, flush=True)
        return False
    marker.touch()
    return True


def main() -> int:
    cache = Path(sys.argv[1])
    cache.mkdir(parents=True, exist_ok=True)
    entries = json.loads((BUILD / "compile_commands.json").read_text())
    sources = {str(ROOT / name) for name in sys.argv[2:] if name.endswith(".cpp")}
    commands = {entry["file"]: entry["command"] for entry in entries if members_of(entry["file"]) & sources}
    orphans = sources.difference(*map(members_of, commands))
    for source in sorted(orphans):
        print(f"{source} belongs to no CMake target")
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(lambda unit: passes(cache, unit, commands[unit]), commands))
    print(f"clang-tidy: {sum(results)} of {len(results)} batches are clean, for {len(sources)} files")
    return 0 if all(results) and not orphans else 1


if __name__ == "__main__":
    sys.exit(main())
