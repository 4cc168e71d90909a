"""Time `verify`, as a command and as a call, with Verilator and the C++ compiler."""

import os
import tempfile
from pathlib import Path

from measure import DSE, succeeded, use_one_core

import dse

SMALL = {"tn": 4, "tm": 8, "clock_mhz": 100, "input_depth": 1024, "weight_depth": 256}
LARGE = {"engine": "winograd", "tile": 2, "precision": "int8", "clock_mhz": 300, "paired": True}
LARGE |= {"tp": 4, "tn": 32, "tm": 16, "ports": 4, "weight_loaders": 4, "tr": 8}
LARGE |= {"input_depth": 2048, "weight_depth": 256}
# Residual blocks of 16 channels on a small map, so that the count of layers is what grows.
BLOCKS = {"20 layers": 10, "200 layers": 100}
CASES = [*((name, "small") for name in BLOCKS), ("yolov4-tiny", "large")]


def inputs(folder: Path, model: str, core: str) -> tuple[str, str]:
    """Write a case's model, unless it is bundled, and its design."""
    if model in BLOCKS:
        block = "x{1} = x{0} | conv(16, 3) | relu | conv(16, 1) | add(x{0})\n"
        blocks = "".join(block.format(n, n + 1) for n in range(BLOCKS[model]))
        model = str(folder / f"blocks{BLOCKS[model]}.net")
        Path(model).write_text(f"format 1\nx0 = input(16, 8, 8)\n{blocks}")
    keys = {"format": 1, "flow": "rtl"} | (SMALL if core == "small" else LARGE)
    text = "".join(f"{key} = {value!r}\n" for key, value in keys.items())
    (design := folder / f"{core}.toml").write_text(text.replace("True", "true"))
    return model, str(design)


def cpu_s() -> float:
    return sum(os.times()[:4])


def main(folder: Path) -> None:
    print("| Model | Core | Command | Call |\n|---|---|---|---|")
    for model, core in CASES:
        source, design = inputs(folder, model, core)
        usage, start_s = succeeded(DSE, "verify", source, "-p", "kv260", "-d", design), cpu_s()
        dse.verify(source, "kv260", design)
        print(f"| {model} | {core} | {usage.cpu_s:.1f} s | {cpu_s() - start_s:.1f} s |", flush=True)


if __name__ == "__main__":
    use_one_core()
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
