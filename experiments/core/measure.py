"""Measure the RTL core with Verilator, Yosys and nextpnr, and fit its size model.

    python experiments/core/measure.py [cycles] [sizes] [ecp5] [networks] [fit] [--jobs N]

With no names it does them all, in about an hour of one core. A measurement is kept in
build/core/ under a digest of all that it read, so a second run repeats only what changed.
"""

import argparse
import hashlib
import json
import random
import tempfile
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, get_args

import dse
from dse.accuracy.validation.core import refit
from dse.backends.rtl.project import core_files, model_files, project_files
from dse.backends.rtl.simulation import build_bench, run_bench
from dse.backends.rtl.synthesis import route_ecp5, synthesize_ecp5, synthesize_xilinx
from dse.engines.core.engine import TiledCore, WinogradCore
from dse.engines.core.hardware import OptionalUnit
from dse.files.output import write_atomically
from dse.files.tables import to_csv
from dse.predict.evaluate import evaluate
from dse.predict.inputs import load_target

HERE = Path(__file__).parent
CACHE = HERE.parents[1] / "build" / "core"
NETWORKS = (
    *("mixed", "residual", "mobile", "detector"),
    *("perceptron", "hourglass", "moves", "attention"),
)
# With the clock at which each is simulated.
BOARDS = {"zedboard": 150, "kv260": 300, "de10-nano": 100, "zcu102": 250}
# Of Winograd's forms. None is the tiled engine.
TILES = (None, 2, None, 2, 4)
# These also run two frames under random stalls, which takes longer than all the rest.
STALLED_DESIGNS = 8
ECP5_PART = "LFE5UM5G-85F-8BG554I"
Row = dict[str, Any]


def random_keys(seed: int) -> Row:
    """Small designs, whose few multipliers keep the tools quick, with every kind of port."""
    draw = random.Random(seed)
    bits = draw.choice((8, 16))
    lanes = draw.choice((1, 2, 2, 4, 4) if bits == 16 else (2, 4, 4, 8))
    sides = [lanes * banks for banks in range(1, 7) if lanes * banks <= 12]
    # The forms shift by one with each round of the networks, so that every pair occurs.
    turn, network = divmod(seed, len(NETWORKS))
    tile = TILES[(turn - network) % len(TILES)]
    keys = {
        **({"engine": "winograd", "tile": tile} if tile else {"engine": "tiled"}),
        "precision": f"int{bits}",
        "tn": draw.choice(sides),
        "tm": draw.choice(sides),
        "port_bits": lanes * bits,
        "ports": draw.choice((1, 2, 3, 3, 4, 4)),
        "input_depth": draw.choice((128, 256, 512, 1024, 2048)),
        "weight_depth": draw.choice((32, 64, 256, 512)),
        "tr": draw.choice((2, 8, 16, 32)),
        "tc": 32,
        "exact_requantizer": draw.random() < 0.2,
    }
    # Several arrays must be small ones.
    arrays = draw.choice([n for n in (1, 1, 2, 2, 3, 4) if n * lanes <= 8])
    ports, map_depth = max(arrays, keys["ports"]), draw.choice((0, 512, 2048, 8192))
    may_pair = keys["tn"] % 2 == 0 and (bits == 8 or not tile)
    return keys | {
        "tp": arrays,
        "ports": ports,
        "weight_loaders": draw.randint(1, ports),
        "paired": may_pair and draw.random() < 0.6,
        "fold_channels": draw.choice((0, 3)) * (lanes > 3),
        "map_depth": map_depth,
        "max_recompute": draw.choice((0, 0.25, 1)) * (map_depth > 0),
    }


def random_build(seed: int) -> Row:
    """Each unit has a draw of its own, so that a new one leaves most designs as they were."""
    draw, units = random.Random(-seed), get_args(OptionalUnit)
    chances = {unit: 0.4 if unit.startswith(("table", "residual")) else 0.2 for unit in units}
    chosen = [unit for unit in units if random.Random(f"{seed}{unit}").random() < chances[unit]]
    if "residual" not in chosen:
        chosen = [unit for unit in chosen if not unit.startswith("residual")]
    in_uram = {"input_in_uram": draw.random() < 0.2, "map_in_uram": draw.random() < 0.4}
    return random_keys(seed) | in_uram | {"units": chosen}


def design_of(keys: Row) -> TiledCore:
    engine = WinogradCore if keys["engine"] == "winograd" else TiledCore
    return engine.model_validate({"clock_mhz": 100} | keys)


def kept(
    files: Mapping[str, str | bytes], *question: object, measure: Callable[[Path], Row]
) -> Row:
    """Return what `measure` finds in a folder of these files."""
    path = CACHE / hashlib.sha256(repr((files, question)).encode()).hexdigest()[:20]
    if not path.exists():
        with tempfile.TemporaryDirectory() as folder:
            write(Path(folder), files)
            CACHE.mkdir(parents=True, exist_ok=True)
            write_atomically(path, json.dumps(measure(Path(folder))).encode())
    return dict(json.loads(path.read_text()))


def write(folder: Path, files: Mapping[str, str | bytes]) -> None:
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)


def cycles_row(seed: int) -> Row:
    """One build runs a network with ideal memory and with a board's, and maybe under stalls."""
    network, board = (
        NETWORKS[seed % len(NETWORKS)],
        list(BOARDS)[(seed + seed // len(NETWORKS)) % len(BOARDS)],
    )
    keys = random_keys(seed) | {"clock_mhz": BOARDS[board]}
    trials = {}
    for name, platform in {"ideal_cycles": "rtl-bench", "board_cycles": board}.items():
        graph, memory, _ = load_target(HERE / "networks" / f"{network}.net", platform, None, None)
        result = evaluate(graph, memory, design_of(keys))
        trials[name] = model_files(result)
    if seed < STALLED_DESIGNS:
        trials["stalled_cycles"] = model_files(result, frames=2, stall_chance=0.3)

    def measure(folder: Path) -> Row:
        found = {}
        for name, files in trials.items():
            write(folder, files)
            build_bench(folder, 0)
            run = run_bench(folder)
            assert run.matches, f"{network} on {keys}: {run.verdict}"
            found[name] = run.counters["cycles"]
        return found

    read = [{name: files[name] for name in files if "bench/" in name} for files in trials.values()]
    found = kept(core_files(result.design), read, measure=measure)
    found.setdefault("stalled_cycles", "")
    return {"network": network, "platform": board, "design": json.dumps(keys), **found}


def size_row(keys: Row) -> Row:
    def measure(folder: Path) -> Row:
        resources, logic_ns = synthesize_xilinx(folder)
        return resources.counts() | {"logic_ns": logic_ns}

    return {"design": json.dumps(keys), **kept(verilog(keys), "xilinx", measure=measure)}


def ecp5_row(keys: Row) -> Row:
    def measure(folder: Path) -> Row:
        counts = synthesize_ecp5(folder).counts()
        is_routed = keys in ECP5_BUILDS[:ECP5_ROUTED]
        return counts | {
            "routed_mhz": round(route_ecp5(folder, ECP5_PART, 75), 2) if is_routed else ""
        }

    return {"design": json.dumps(keys), **kept(verilog(keys), ECP5_PART, measure=measure)}


def network_row(question: tuple[str, str, Row]) -> Row:
    """A whole network, as `dse verify` runs it."""
    name, board, keys = question
    path = HERE / "networks" / f"{name}.net"
    result = dse.simulate(path if path.exists() else name, board, design_of(keys))

    def measure(folder: Path) -> Row:
        build_bench(folder, result.cycles)
        run = run_bench(folder)
        assert run.matches, f"{name} on {keys}: {run.verdict}"
        return {"board_cycles": run.counters["cycles"]}

    found = kept(project_files(result, frames=1), measure=measure)
    return {"network": name, "platform": board, "design": json.dumps(keys), **found}


def verilog(keys: Row) -> dict[str, str]:
    return {name: x for name, x in core_files(design_of(keys)).items() if name.endswith(".v")}


# What a search finds is far larger than the random designs, so some of that size stand among them.
_KV260 = {"engine": "winograd", "tile": 2, "precision": "int8", "clock_mhz": 300, "paired": True}
_KV260 |= {"tp": 4, "tn": 32, "tm": 16, "ports": 4, "weight_loaders": 4, "fold_channels": 3}
_KV260 |= {"tr": 8, "input_depth": 2048, "weight_depth": 256, "input_in_uram": True}
_KV260 |= {"map_depth": 40960, "map_in_uram": True}
_ZEDBOARD = {"engine": "winograd", "tile": 4, "tn": 12, "tm": 16, "clock_mhz": 150}
_ZEDBOARD |= {"input_depth": 2048, "weight_depth": 256, "tr": 32, "ports": 4, "fold_channels": 3}
LARGE_BUILDS = [_ZEDBOARD | {"units": []}, _KV260 | {"units": ["residual"]}]
_SMALL = {"engine": "tiled", "ports": 1, "port_bits": 32, "input_depth": 512, "units": []}
# Routing takes minutes, so only the first few are routed.
ECP5_ROUTED = 1
ECP5_BUILDS = [
    _SMALL | {"precision": "int8", "tn": 4, "tm": 4},
    _SMALL | {"engine": "winograd", "tile": 2, "tn": 4, "tm": 4, "units": ["residual"]},
    _SMALL
    | {"precision": "int8", "tn": 8, "tm": 12, "paired": True, "units": ["residual", "table"]},
    _SMALL
    | {"tn": 4, "tm": 6, "tp": 2, "ports": 2, "map_depth": 2048, "units": ["table", "scale"]},
    _SMALL | {"engine": "winograd", "tile": 2, "precision": "int8", "tn": 8, "tm": 8},
    _SMALL | {"engine": "winograd", "tile": 4, "tn": 2, "tm": 2, "exact_requantizer": True},
]
WHOLE_NETWORKS = [
    ("yolov4-tiny-coal", "zedboard", _ZEDBOARD),
    ("resnet18", "kv260", _KV260 | {"input_depth": 512}),
]
TABLES: dict[str, tuple[Callable[[Any], Row], list[Any]]] = {
    "cycles": (cycles_row, list(range(50))),
    "sizes": (size_row, [*map(random_build, range(105, 125)), *LARGE_BUILDS]),
    "ecp5": (ecp5_row, ECP5_BUILDS),
    "networks": (network_row, WHOLE_NETWORKS),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", default=[*TABLES, "fit"])
    parser.add_argument("--jobs", type=int, default=1)
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - {*TABLES, "fit"}:
        parser.error(f"there is no table called {min(unknown)}")
    with ProcessPoolExecutor(arguments.jobs) as pool:
        for name in filter(arguments.names.__contains__, TABLES):
            rows = []
            for row in pool.map(*TABLES[name]):
                print(*row.values(), flush=True)
                rows.append(row)
            write_atomically(HERE / f"{name}.csv", to_csv(rows).encode())
    if "fit" in arguments.names:
        refit()


if __name__ == "__main__":
    main()
