from typing import get_args

import pytest

import dse
from dse.backends.rtl.project import core_files, model_files
from dse.backends.rtl.simulation import build_bench, run_bench
from dse.engines.core.hardware import OptionalUnit


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)


class BuiltCore:
    """One Verilator build with its optional units, which then runs any number of models."""

    def __init__(self, folder, design):
        self.folder, self.design = folder, design
        write(folder, core_files(self.design))

    def run(self, model, platform="zedboard", changes=None, **options):
        result = dse.simulate(model, platform, self.design, changes=changes)
        write(self.folder, model_files(result, **options))
        build_bench(self.folder, 0)
        return result, run_bench(self.folder)


DESIGNS = {
    "arrays": {"engine": "winograd", "precision": "int8", "tn": 8, "tm": 4, "port_bits": 32}
    | {"tp": 3, "paired": True, "fold_channels": 3, "ports": 4, "weight_loaders": 2, "tr": 4}
    | {"map_depth": 512, "max_recompute": 1, "input_depth": 200, "weight_depth": 512}
    | {"units": get_args(OptionalUnit)[:6]},
    "tiled": {"tn": 6, "tm": 4, "port_bits": 32, "ports": 5, "tr": 5, "tc": 9}
    | {"input_depth": 100, "weight_depth": 40},
    "f2": {"engine": "winograd", "tile": 2, "precision": "int8", "exact_requantizer": True}
    | {"tn": 4, "tm": 12, "ports": 2, "tr": 8, "input_depth": 200, "weight_depth": 64},
    "f4": {"engine": "winograd", "tile": 4, "exact_requantizer": True, "tn": 3, "tm": 2}
    | {"tr": 4, "input_depth": 256, "weight_depth": 150, "units": get_args(OptionalUnit)[:6]},
}


def design_named(name):
    usual = {"flow": "rtl", "clock_mhz": 100, "units": get_args(OptionalUnit)}
    return dse.load_design(usual | DESIGNS[name])


@pytest.fixture(scope="session")
def built(tmp_path_factory, need):
    """Return a function that gives one of `DESIGNS`, built once."""
    need("verilator", "make")
    cores = {}

    def core(name):
        if name not in cores:
            cores[name] = BuiltCore(tmp_path_factory.mktemp(name), design_named(name))
        return cores[name]

    return core


@pytest.fixture(scope="session")
def network():
    """Return the path of one of the networks on which the core is measured."""
    from dse.files.bundled import data_folder

    return lambda name: data_folder("experiments") / "core" / "networks" / f"{name}.net"


@pytest.fixture
def rounding_model(tmp_path):
    """A layer that rounds once, and one that rounds again as it adds a residual."""
    path = tmp_path / "rounding.net"
    path.write_text("format 1\nx = input(16, 12, 12)\ndepthwise(1)\nx | depthwise(1) | add(x)\n")
    return path
