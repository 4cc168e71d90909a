"""Build a project's test bench with Verilator, run it, and read what it measured."""

import os
import subprocess
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from dse.backends.rtl.tools import require, run_tool


class LayerRun(NamedTuple):
    cycles: int
    read_bytes: int
    write_bytes: int
    # How many of its values differ from the golden model's.
    wrong: int


@dataclass
class Simulation:
    """In the order of the frames."""

    layers: list[LayerRun] = field(default_factory=list)
    # The core's own, summed over the runs.
    counters: Counter[str] = field(default_factory=Counter)
    verdict: str = "FAIL: the test bench stopped without a verdict"

    @property
    def matches(self) -> bool:
        return self.verdict.startswith("PASS")


def build_bench(folder: Path, cycles: int) -> None:
    """`cycles` is how long it will run, which decides whether optimising it pays."""
    require("verilator", "make")
    run_tool(folder, "make", "build/bench", f"OPT=-O{int(cycles > 500_000)}")


def run_bench(folder: Path, progress: Callable[[int], None] = lambda cycles: None) -> Simulation:
    found = Simulation()
    command, environment = ["make", "-s", "sim"], os.environ | {"DSE_PROGRESS": "1"}
    with subprocess.Popen(
        command,
        cwd=folder,
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        text=True,
    ) as bench:
        for line in bench.stdout or ():
            kind, *words = line.partition(":")[0].split() or [""]
            counts = {key: int(n) for key, _, n in (word.partition("=") for word in words) if n}
            if kind == "at":
                progress(int(words[0]))
            elif kind == "layer":
                found.layers.append(LayerRun(**counts))
            elif kind == "counters":
                found.counters.update(counts)
            elif kind in ("PASS", "FAIL"):
                found.verdict = line.strip()
    return found
