import importlib.util
import shutil
import subprocess
from pathlib import Path

import pytest

import dse
from dse.engines.core.engine import TiledCore


class Project:
    """An emitted project's board folder."""

    def __init__(self, folder):
        self.folder = folder / "board"

    def shell(self, command, succeeds=True):
        done = subprocess.run(command, shell=True, cwd=self.folder, capture_output=True, text=True)
        assert (done.returncode == 0) == succeeds, done.stdout + done.stderr
        return done.stdout + done.stderr

    def make(self, targets):
        return self.shell(f"make {targets} CXXFLAGS='-O0 -Wall' CFLAGS='-Wall -Werror' OPT=-O0")

    def borrow_core(self, other):
        """The same hardware runs another model, so Verilator need not build it again."""
        shutil.copy(other.folder / "build/libsimulated.so", self.folder / "build")

    @property
    def driver(self):
        return load_module(self.folder / "dse_driver.py")


def load_module(path):
    spec = importlib.util.spec_from_file_location(path.stem, path)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module


@pytest.fixture(scope="session")
def spots():
    return load_module(Path(__file__).parents[3] / "experiments/spots.py")


@pytest.fixture(scope="session")
def detectors():
    return load_module(Path(__file__).with_name("detectors.py"))


@pytest.fixture(scope="session")
def tiny_core():
    sizes = {"tn": 2, "tm": 2, "tr": 8, "tc": 16, "input_depth": 512, "weight_depth": 256}
    return TiledCore(precision="int16", clock_mhz=100, units=("table",), **sizes)


@pytest.fixture(scope="session")
def emit_board(tmp_path_factory, tiny_core):
    def emit(model, platform="pynq-z2", design=tiny_core, **options):
        folder = tmp_path_factory.mktemp("a project")
        dse.emit(model, platform, design, folder, **options)
        return Project(folder)

    return emit
