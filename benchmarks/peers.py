"""Time dse beside ZigZag on ResNet-18, in CPU seconds on one core. Linux only."""

import argparse
import json
import subprocess
import tempfile
import time
import venv
from pathlib import Path
from statistics import median

import numpy as np
from measure import DSE, measure, use_one_core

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


def process_cpu_s(*arguments: object) -> float:
    runs = [measure(DSE, *arguments) for _ in range(REPEATS)]
    if any(run.status for run in runs):
        raise SystemExit(f"dse {arguments[0]} failed")
    return median(run.cpu_s for run in runs)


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
    command = [arguments.venv / "bin/python", arguments.baseline, model, "--known-mapping"]
    zigzag = json.loads(subprocess.check_output(command))
    search_s, known_rate = zigzag["cpu_s"], 1 / zigzag["known_mapping_cpu_s"]

    with tempfile.TemporaryDirectory() as out:
        target = (model, "-p", "zedboard")
        explore_s = process_cpu_s("explore", *target, "--out", out)
        simulate_s = process_cpu_s("simulate", *target, "-d", Path(out, "design.toml"))
    rate = formula_designs_per_s(model)

    print("| On ResNet-18 | dse | ZigZag | Ratio |\n|---|---|---|---|")
    for name, ours_s in (("explore", explore_s), ("simulate", simulate_s)):
        figures = f"{ours_s:.2f} s | {search_s:.1f} s | {search_s / ours_s:.0f}"
        print(f"| `dse {name}`, whole process | {figures} |")
    figures = f"{rate:,.0f} | {known_rate:.1f} | {rate / known_rate:,.0f}"
    print(f"| Designs a second, mapping known | {figures} |")


if __name__ == "__main__":
    main()
