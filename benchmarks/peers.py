"""Time dse beside ZigZag on ResNet-18, in CPU seconds on one core. Linux only."""

import argparse
import compileall
import json
import subprocess
import tempfile
import time
import venv
from collections.abc import Iterable
from pathlib import Path
from statistics import median

import numpy as np
from measure import DSE, succeeded, use_one_core

import dse
from dse.engines.hls.engine import TiledDesign

ZIGZAG = "zigzag-dse==3.10.0"
BASELINE = Path(__file__).parents[2] / "shared/peers/zigzag_baseline.py"
REPEATS = 5


def install_zigzag(environment: Path) -> Path:
    """Return the ResNet-18 that ZigZag ships, installing ZigZag apart from dse if need be."""
    if not environment.exists():
        venv.create(environment, with_pip=True)
    subprocess.run([environment / "bin/pip", "install", "--quiet", ZIGZAG], check=True)
    return next(environment.glob("lib/*/site-packages/zigzag/inputs/workload/resnet18.onnx"))


def median_cpu_s(commands: Iterable[tuple[object, ...]]) -> float:
    return median(succeeded(DSE, *arguments).cpu_s for arguments in commands)


def formula_designs_per_s(model: Path) -> float:
    """Cost 100,000 whole-network designs whose tiles are given."""
    graph, board = dse.load_model(model), dse.load_platform("zedboard")
    design = TiledDesign(tn=4, tm=4, ports=1, tiles="fixed", clock_mhz=board.chip.clock_mhz)
    tn, tm, tr, tc = np.ix_(4 * np.arange(1, 11), 4 * np.arange(1, 17), *[np.arange(4, 29)] * 2)
    times_s = []
    for _ in range(REPEATS):
        start_s = time.process_time()
        latency_ms = dse.latency_grid(graph, board, design, tn=tn, tm=tm, tr=tr, tc=tc)
        times_s.append(time.process_time() - start_s)
    return np.isfinite(latency_ms).sum() / median(times_s)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--baseline", type=Path, default=BASELINE, help="the script for ZigZag")
    parser.add_argument("--venv", type=Path, default=Path("build/zigzag"), help="for ZigZag")
    arguments = parser.parse_args()
    if not arguments.baseline.is_file():
        parser.error(f"{arguments.baseline}: no such file. Name it with --baseline.")
    model = install_zigzag(arguments.venv)
    use_one_core()
    # An installed package has its bytecode, and a checkout may not.
    compileall.compile_dir(Path(dse.__file__).parent, quiet=2)
    command = [arguments.venv / "bin/python", arguments.baseline, model, "--known-mapping"]
    zigzag = json.loads(subprocess.check_output(command))
    search_s, known_rate = zigzag["cpu_s"], 1 / zigzag["known_mapping_cpu_s"]

    times_s = {}
    for flow in ("hls", "rtl"):
        with tempfile.TemporaryDirectory() as scratch:
            target, folders = (
                (model, "-p", "zedboard"),
                [Path(scratch, str(n)) for n in range(REPEATS)],
            )
            explorations = (("explore", *target, "--flow", flow, "--out", x) for x in folders)
            simulations = (("simulate", *target, "-d", x / "design.toml") for x in folders)
            times_s[f"`dse explore`, {flow.upper()}"] = median_cpu_s(explorations)
            times_s[f"`dse simulate`, {flow.upper()}"] = median_cpu_s(simulations)
    rate = formula_designs_per_s(model)

    print("| On ResNet-18 | dse | ZigZag | Ratio |\n|---|---|---|---|")
    for name, ours_s in sorted(times_s.items()):
        figures = f"{ours_s:.2f} s | {search_s:.1f} s | {search_s / ours_s:.0f}"
        print(f"| {name}, whole process | {figures} |")
    figures = f"{rate:,.0f} | {known_rate:.1f} | {rate / known_rate:,.0f}"
    print(f"| Designs a second, mapping known | {figures} |")


if __name__ == "__main__":
    main()
