"""Programs with one deliberate fault each, to show that the campaigns can fail."""

import json
import shlex
import subprocess
from dataclasses import dataclass
from pathlib import Path

from harness.aloft import ROOT

BUILD = ROOT / "build"


@dataclass(frozen=True)
class Mutant:
    source: str
    right: str
    wrong: str

    def compile(self, directory: Path) -> Path:
        """Its whole batch, so that the linker takes nothing of the original."""
        original = ROOT / self.source
        text = original.read_text()
        assert text.count(self.right) == 1, f"{self.source} no longer has {self.right!r}"
        (directory / "mutant.cpp").write_text(text.replace(self.right, self.wrong))
        entries = json.loads((BUILD / "compile_commands.json").read_text())
        (entry,) = [
            one
            for one in entries
            if "/Unity/" in one["file"] and str(original) in Path(one["file"]).read_text()
        ]
        batch = directory / "batch.cpp"
        batch.write_text(Path(entry["file"]).read_text().replace(str(original), "mutant.cpp"))
        words = shlex.split(entry["command"])
        made = directory / "mutant.o"
        subprocess.run(
            [*words[: words.index("-o")], "-O0", "-w", "-c", batch, "-o", made], cwd=BUILD, check=True
        )
        return made


def link(mutated: Path, target: str) -> Path:
    """`target` as Ninja names it."""
    commands = subprocess.check_output(["ninja", "-C", BUILD, "-t", "commands", "-s", target], text=True)
    compiler, *words = shlex.split(commands.split("&&")[1])
    made = words[words.index("-o") + 1] = str(mutated.with_name(Path(target).name))
    subprocess.run([compiler, mutated, *words], cwd=BUILD, check=True)
    return Path(made)


ACTS_BEFORE_IT_STORES = Mutant(
    "actors/cluster.cpp",
    "    storage::batch changes;\n",
    "    for (auto& one : std::exchange(next.effects, {})) perform(std::move(one));\n"
    "    storage::batch changes;\n",
)
NEVER_SYNCS = Mutant("storage/rocksdb.cpp", "options.sync = true;", "options.sync = false;")
# The simulation has a disk of its own, so for it the fault lies one layer up.
ANSWERS_BEFORE_THE_SYNC = Mutant(
    "actors/store.cpp",
    "      waiting.waiters.push_back(std::move(next.done));\n",
    "      next.done(), waiting.waiters.push_back([] {});\n",
)
