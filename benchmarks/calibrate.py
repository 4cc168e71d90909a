"""Time dse calibrate beside an earlier release on one table of builds, in CPU seconds."""

import argparse
import csv
import tempfile
import time
from pathlib import Path

import numpy as np
from measure import DSE, succeeded, use_one_core

import dse

BOARD = "zedboard"
# The board on which the builds are simulated, to stand in for measurements.
TRUTH = {
    "memory.read_latency_ns": 520,
    "host.call_us": 150,
    "hls.lut_ratio": 1.2,
    "hls.ff_ratio": 1.3,
    "power.board_idle_w": 3.1,
}
NOISE = 0.02
CLASSIFIER = """\
input(3, 32, 32)
conv(32, 3) | relu | max_pool(2)
conv(64, 3) | relu | max_pool(2)
conv(128, 3) | relu
conv(10, 1)
"""
NETWORKS = (
    ("yolov4-tiny", "3x416x416"),
    ("yolov4-tiny-coal", "3x256x256"),
    ("unet-mobilenetv3-small-ssdlite", ""),
    ("classifier.net", ""),
)
CHOICES = {
    "tn": (4, 8),
    "tm": (8, 16, 24, 32),
    "tr": (8, 13, 16, 26),
    "tc": (8, 13, 16, 26),
    "ports": (1, 2, 4),
    "precision": ("int8", "int16"),
    "clock_mhz": (100, 125, 142.857, 150),
}


def write_table(folder: Path, builds: int, seed: int) -> Path:
    """Each row draws a network and a design at random, so hardly any two share their work."""
    random, board = np.random.default_rng(seed), dse.load_platform(BOARD, TRUTH)
    (folder / "classifier.net").write_text(CLASSIFIER)
    (folder / "design.toml").write_text("tn = 4\ntm = 32\nclock_mhz = 100\n")
    graphs = [
        dse.load_model(folder / model if model.endswith(".net") else model, shape or None)
        for model, shape in NETWORKS
    ]
    rows = []
    for index in random.integers(len(NETWORKS), size=builds):
        keys = {key: random.choice(values).item() for key, values in CHOICES.items()}
        result = dse.simulate(graphs[index], board, folder / "design.toml", changes=keys)
        used, noise = result.resources, random.normal(1, NOISE, 5)
        row = dict(zip(("model", "input_shape"), NETWORKS[index], strict=True)) | keys
        row |= {"design": "design.toml", "dsp": used.dsp, "bram36": used.ram_blocks}
        row |= {"lut": round(used.lut * noise[0]), "ff": round(used.ff * noise[1])}
        for figure, share in zip(("latency_ms", "power_w", "chip_power_w"), noise[2:], strict=True):
            row[figure] = f"{getattr(result, figure) * share:.4f}"
        rows.append(row)
    with (table := folder / "builds.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return table


def process_cpu_s(program: Path, table: Path) -> float:
    return succeeded(program, "calibrate", table, "-p", BOARD).cpu_s


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("release", type=Path, nargs="?", help="the earlier release's dse program")
    parser.add_argument("--builds", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    use_one_core()
    with tempfile.TemporaryDirectory() as folder:
        table = write_table(Path(folder), arguments.builds, arguments.seed)
        ours_s = process_cpu_s(DSE, table)
        start_s = time.process_time()
        found = dse.calibrate(table, BOARD)
        print(f"dse calibrate: {ours_s:.1f} s; its API call: {time.process_time() - start_s:.1f} s")
        for each in found.constants:
            if each.fitted:
                truth = TRUTH.get(each.key, each.before)
                print(f"  {each.key} = {each.after:g}, simulated with {truth:g}")
        if arguments.release:
            theirs_s = process_cpu_s(arguments.release, table)
            print(f"The release: {theirs_s:.1f} s, {theirs_s / ours_s:.1f} times as long")


if __name__ == "__main__":
    main()
