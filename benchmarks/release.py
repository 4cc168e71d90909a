"""Time a grid, a very deep model and a sweep beside an earlier release, in one run."""

import argparse
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from measure import DSE, succeeded

import dse

SIDES = np.arange(4, 41, 4)
# Each has 90,000 points.
GRIDS = {
    "`tn` and `tm`, each 1 to 300": dict.fromkeys(("tn", "tm"), np.arange(1, 301)),
    "100 arrays, with 900 tile sizes": {
        **dict.fromkeys(("tn", "tm"), SIDES),
        **dict.fromkeys(("tr", "tc"), np.arange(4, 34)),
    },
    "900 arrays, with 100 buffer depths": {
        **dict.fromkeys(("tn", "tm"), np.arange(4, 121, 4)),
        "input_depth": 512 * np.arange(1, 11),
        "weight_depth": 32 * np.arange(1, 11),
    },
}
GRID_TARGET = "yolov4-tiny", "zedboard"
MODELS = (
    *("sobel", "yolov4-tiny", "yolov4-tiny-coal"),
    *("unet-mobilenetv3-large-ssdlite", "unet-mobilenetv3-small-ssdlite"),
)


def unlike_layers(count: int, seed: int) -> str:
    """A chain of convolutions of which no two have the same channels and kernel."""
    draw, layers, channels = random.Random(seed), {}, 3
    while len(layers) < count:
        outputs, kernel = 8 * draw.randint(2, 48), draw.choice((1, 3))
        if (key := (channels, outputs, kernel)) not in layers:
            layers[key], channels = f"conv({outputs}, {kernel}) | relu", outputs
    return "\n".join(["input(3, 32, 32)", *layers.values()])


def print_grid_times() -> None:
    """Each release runs this with its own Python, around the design that its own search finds."""
    design = dse.explore(*GRID_TARGET, engine="winograd").best.design
    for axes in GRIDS.values():
        start_s = time.process_time()
        dse.latency_grid(
            *GRID_TARGET, design, **dict(zip(axes, np.ix_(*axes.values()), strict=True))
        )
        print(time.process_time() - start_s)


def amd_boards() -> list[str]:
    """Those on which both releases search an HLS design. The first had none without a processor."""
    from dse.files.bundled import bundled

    boards = [dse.load_platform(name) for name in bundled("platforms") if name != "rtl-bench"]
    return [board.name for board in boards if board.chip.vendor == "amd" and board.host.cores]


def times_s(program: Path, seed: int) -> dict[str, float]:
    output = subprocess.check_output([program.with_name("python"), __file__, "--grids"], text=True)
    grids = zip(GRIDS, output.split(), strict=True)
    found = {f"`latency_grid`: {name}": float(time_s) for name, time_s in grids}
    with tempfile.TemporaryDirectory() as folder:
        (model := Path(folder, "deep.net")).write_text(unlike_layers(2000, seed))
        deep = succeeded(program, "explore", model, "-p", "zcu102", "--out", Path(folder, "deep"))
        found["`explore`, 2,000 layers that all differ"] = deep.cpu_s
        for name, boards in (("every board", ["all"]), ("the AMD boards of both", amd_boards())):
            options = [word for board in boards for word in ("-p", board)]
            out = Path(folder, name)
            sweep = succeeded(program, "sweep", *MODELS, *options, "--jobs", 2, "--out", out)
            found[f"`sweep`, five models on {name}, two workers, by the clock"] = sweep.wall_s
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("release", type=Path, help="the dse program in that release's environment")
    parser.add_argument("--seed", type=int, default=0, help="for the deep model's layers")
    arguments = parser.parse_args()
    theirs, ours = (times_s(program, arguments.seed) for program in (arguments.release, DSE))
    print("| Work | Then | Now | Ratio |\n|---|---|---|---|")
    for name, now_s in ours.items():
        print(f"| {name} | {theirs[name]:.1f} s | {now_s:.1f} s | {theirs[name] / now_s:.3g} |")


if __name__ == "__main__":
    print_grid_times() if sys.argv[1:] == ["--grids"] else main()
