"""Time each command, and its API call, from a tiny model to very large ones."""

import argparse
import tempfile
import time
from concurrent.futures import Executor, ProcessPoolExecutor
from functools import partial
from pathlib import Path

from measure import DSE, measure

import dse

BOARDS = ("zybo", "alveo-u250")


def deep_network(layers: int) -> str:
    """Convolutions whose widths keep changing, so that few are alike."""
    widths = (16 + 8 * (index * index % 13) for index in range(layers))
    convolutions = (f"conv({width}, {1 + 2 * (n % 2)}) | relu" for n, width in enumerate(widths))
    return "\n".join(["input(3, 32, 32)", *convolutions])


def api_s(name: str, *arguments: object, **keywords: object) -> float:
    function = getattr(dse, name)
    start_s = time.process_time()
    function(*arguments, **keywords)
    return time.process_time() - start_s


def time_target(
    api: Executor, model: str, shape: str | None, board: str, engine: str, out: Path
) -> list[str]:
    """Return a cell for each command: the process's CPU seconds, then the API call's."""
    design, project = out / "design.toml", out / "project"
    call = partial(api.submit, api_s, input_shape=shape)
    commands = {
        ("inspect",): partial(call, "describe_model", model),
        ("explore", "-p", board, "--engine", engine, "--out", out): partial(
            call, "explore", model, board, engine=engine
        ),
        ("simulate", "-p", board, "-d", design): partial(call, "simulate", model, board, design),
        ("emit", "-p", board, "-d", design, "--out", project): partial(
            call, "emit", model, board, design, project
        ),
    }
    cells, peak_mib = [], 0.0
    for arguments, submit in commands.items():
        usage = measure(DSE, *arguments, model, *(["--input-shape", shape] if shape else []))
        if usage.status:
            return [*cells, "no design"]
        cells.append(f"{usage.cpu_s:.1f} / {submit().result():.2f}")
        peak_mib = max(peak_mib, usage.peak_mib)
    return [*cells, f"{peak_mib:.0f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "models", nargs="*", help="more networks, such as yolov4.cfg and vgg-16.cfg"
    )
    # API calls run apart, since a child's peak memory starts from its parent's.
    with tempfile.TemporaryDirectory() as scratch, ProcessPoolExecutor(1) as api:
        networks: list[tuple[str, str | None]] = [(m, None) for m in parser.parse_args().models]
        for layers in (3, 200, 2000):
            path = Path(scratch, f"{layers}-layers.net")
            path.write_text(deep_network(layers))
            networks.append((str(path), None))
        networks += [("yolov4-tiny", None), ("yolov4-tiny", "3x2176x3840")]
        cases = [(*network, engine) for network in networks for engine in ("tiled", "winograd")]
        cases += [("sobel", shape, "stream") for shape in ("1x480x640", "1x2160x3840")]

        for arguments in (["--help"], ["list"], ["validate"], ["pipeline", "k210-dma"]):
            print(f"dse {' '.join(arguments)}: {measure(DSE, *arguments).cpu_s:.2f} s")
        print("\n| Model | Engine | Board | inspect | explore | simulate | emit | MiB |")
        print("|---" * 8 + "|")
        for number, (model, shape, engine) in enumerate(cases):
            for board in BOARDS:
                cells = time_target(
                    api, model, shape, board, engine, Path(scratch, f"{number}{board}")
                )
                name = f"{Path(model).stem} {shape or ''}".strip()
                print("| " + " | ".join([name, engine, board, *cells]) + " |", flush=True)


if __name__ == "__main__":
    main()
