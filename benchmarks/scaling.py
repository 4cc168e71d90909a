"""Time each command, and its API call, from a tiny model to very large ones."""

import argparse
import tempfile
import time
from concurrent.futures import Executor, ProcessPoolExecutor
from functools import partial
from pathlib import Path

from measure import DSE, measure, succeeded, use_one_core

import dse

BOARD = "zcu102"
# Each widens the space: with lower clocks, with more cores, and with both.
GOALS = (
    ("--objective", "energy"),
    ("--objective", "throughput"),
    ("--objective", "throughput", "--max-watts", "18"),
)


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


def time_target(api: Executor, model: str, shape: str | None, flow: str, out: Path) -> list[str]:
    """Return a cell for each command: the process's CPU seconds, then the API call's."""
    design, project = out / "design.toml", out / "project"
    call = partial(api.submit, api_s, input_shape=shape)
    commands = {
        ("explore", "--flow", flow, "--out", out): partial(
            call, "explore", model, BOARD, changes={"flow": flow}
        ),
        ("simulate", "-d", design): partial(call, "simulate", model, BOARD, design),
        ("emit", "-d", design, "--out", project): partial(
            call, "emit", model, BOARD, design, out / "call"
        ),
    }
    cells, peak_mib = [], 0.0
    for arguments, submit in commands.items():
        options = "-p", BOARD, *(["--input-shape", shape] if shape else [])
        usage = succeeded(DSE, *arguments, model, *options)
        cells.append(f"{usage.cpu_s:.1f} / {submit().result():.2f}")
        peak_mib = max(peak_mib, usage.peak_mib)
    return [*cells, f"{peak_mib:,.0f}"]


def time_models(models: list[str], scratch: Path) -> None:
    networks: list[tuple[str, str | None]] = []
    for layers in (3, 200, 2000):
        (path := scratch / f"{layers}-layers.net").write_text(deep_network(layers))
        networks.append((str(path), None))
    networks += [(model, None) for model in (*models, "yolov4-tiny")]
    networks.append(("yolov4-tiny", "3x2176x3840"))
    cases = [(*network, flow) for network in networks for flow in ("hls", "rtl")]
    cases += [("sobel", shape, "hls") for shape in ("1x480x640", "1x2160x3840")]
    print("\n| Model | Flow | `explore` | `simulate` | `emit` | MiB |\n" + "|---" * 6 + "|")
    # API calls run apart, since a child's peak memory starts from its parent's.
    with ProcessPoolExecutor(1) as api:
        for number, (model, shape, flow) in enumerate(cases):
            cells = time_target(api, model, shape, flow, scratch / str(number))
            name = f"{Path(model).stem} {shape or ''}".strip()
            print("| " + " | ".join([name, flow.upper(), *cells]) + " |", flush=True)


def time_goals(scratch: Path) -> None:
    print("\n| Goal | HLS | MiB | RTL | MiB |\n" + "|---" * 5 + "|")
    for goal in GOALS:
        search = "explore", "yolov4-tiny", "-p", BOARD, *goal, "--out", scratch / "goal"
        usages = (succeeded(DSE, *search, "--flow", flow) for flow in ("hls", "rtl"))
        cells = (f"{usage.cpu_s:.1f} s | {usage.peak_mib:,.0f}" for usage in usages)
        print(f"| `{' '.join(goal)}` | {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", help="more networks, such as yolov4.cfg")
    models = parser.parse_args().models
    use_one_core()
    for arguments in (["--help"], ["list"], ["validate"], ["pipeline", "k210-dma"]):
        print(f"dse {' '.join(arguments)}: {measure(DSE, *arguments).cpu_s:.2f} s")
    with tempfile.TemporaryDirectory() as scratch:
        time_models(models, Path(scratch))
        time_goals(Path(scratch))


if __name__ == "__main__":
    main()
