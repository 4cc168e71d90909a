"""Time `emit` and `verify`, as commands and as calls in a process that has already loaded dse."""

import os
import sys
import tempfile
from pathlib import Path

from measure import DSE, measure, use_one_core

SMALL = {"tn": 4, "tm": 8, "clock_mhz": 100, "input_depth": 1024, "weight_depth": 256}
LARGE = {"engine": "winograd", "tile": 2, "precision": "int8", "clock_mhz": 300, "paired": True}
LARGE |= {"tp": 4, "tn": 32, "tm": 16, "ports": 4, "weight_loaders": 4, "tr": 8}
LARGE |= {"input_depth": 2048, "weight_depth": 256}
# Residual blocks of 16 channels on a small map, so that the count of layers is what grows.
BLOCKS = {"20 layers": 10, "200 layers": 100, "2,000 layers": 1000}
CASES = [
    *(
        ("emit", model, "kv260", core, flow)
        for flow in ("hls", "rtl")
        for model, core in (
            *((name, "small") for name in BLOCKS),
            ("yolov4-tiny", "large"),
            ("unet-mobilenetv3-large-ssdlite", "large"),
        )
    ),
    ("verify", "20 layers", "kv260", "small", "rtl"),
    ("verify", "200 layers", "kv260", "small", "rtl"),
    ("verify", "yolov4-tiny", "kv260", "large", "rtl"),
]


def inputs(folder: Path, model: str, core: str, flow: str) -> tuple[str, str]:
    """Write a case's model, unless it is bundled, and its design."""
    if model in BLOCKS:
        block = "x{1} = x{0} | conv(16, 3) | relu | conv(16, 1) | add(x{0})\n"
        blocks = "".join(block.format(n, n + 1) for n in range(BLOCKS[model]))
        model = str(folder / f"blocks{BLOCKS[model]}.net")
        Path(model).write_text(f"format 1\nx0 = input(16, 8, 8)\n{blocks}")
    keys = {"format": 1, "flow": flow} | (SMALL if core == "small" else LARGE)
    text = "".join(f"{key} = {value!r}\n" for key, value in keys.items())
    (design := folder / f"{core}-{flow}.toml").write_text(text.replace("True", "true"))
    return model, str(design)


def cpu_s() -> float:
    return sum(os.times()[:4])


def main(folder: Path, jobs: list[str]) -> None:
    cases, commands = [case for case in CASES if case[0] in jobs], []
    # A child starts with its parent's peak memory, so the commands run before dse is loaded here.
    for index, (job, model, board, core, flow) in enumerate(cases):
        source, design = inputs(folder, model, core, flow)
        usage = measure(DSE, job, source, "-p", board, "-d", design, "--out", folder / f"{index}")
        if usage.status:
            sys.exit(f"dse {job} failed on {model}.")
        commands.append(usage)
    import dse

    for flow in ("hls", "rtl"):
        source, design = inputs(folder, "20 layers", "small", flow)
        dse.emit(source, "kv260", design, folder / flow)
    print("| Job | Flow | Model | Core | Command | MiB | Call |")
    print("|---|---|---|---|---|---|---|")
    for index, (job, model, board, core, flow) in enumerate(cases):
        source, design = inputs(folder, model, core, flow)
        start_s, usage = cpu_s(), commands[index]
        getattr(dse, job)(source, board, design, out=folder / f"call{index}")
        cells = f"{usage.cpu_s:.2f} s | {usage.peak_mib:,.0f} | {cpu_s() - start_s:.2f} s"
        print(f"| `{job}` | {flow.upper()} | {model} | {core} | {cells} |")


if __name__ == "__main__":
    use_one_core()
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), sys.argv[1:] or ["emit", "verify"])
