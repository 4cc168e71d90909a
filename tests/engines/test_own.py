import re
from pathlib import Path

import pytest

import dse
from dse.files.bundled import data_folder

EXAMPLE = data_folder("experiments") / "engines" / "line_buffer.py"
NETWORK = data_folder("experiments") / "networks" / "yolov3-tiny-416.net"
MANUAL = Path(__file__).parents[2] / "docs" / "own-engine.md"
SMALLEST = re.search(r"```python file=simple.py\n(.*?)```", MANUAL.read_text(), re.DOTALL)[1]


@pytest.fixture
def simulate(tmp_path):
    def run(code):
        # Named like a module that is in use, which it must not replace.
        (tmp_path / "dse.py").write_text(code)
        (tmp_path / "d.toml").write_text('engine = "dse.py"\nclock_mhz = 100\nmacs = 64')
        (tmp_path / "m.net").write_text("format 1\nx = input(16, 32, 32)\na = conv(16, 3)")
        return dse.simulate(tmp_path / "m.net", "rtl-bench", tmp_path / "d.toml")

    return run


@pytest.mark.parametrize("head", ["", "from __future__ import annotations\n"])
def test_the_manuals_engine_loads_then_computes_then_stores(simulate, head):
    maps, weights, macs = 16 * 32 * 32, 16 * 16 * 9, 16 * 16 * 9 * 32 * 32
    assert simulate(head + SMALLEST).cycles == (2 * maps + weights) // 4 + macs // 64


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("import dse\n", "import dse, nothing\n", "line 1: ModuleNotFoundError"),
        ("def work(", "def work((", r"SyntaxError: .*line \d+"),
        ("task.layer.macs", "task.layer.mac", r"line \d+: AttributeError: .*'mac'"),
        ("return Work(", "Work(", r"line \d+: TypeError: work must return Work, not None"),
        (
            "Serial(load, compute, store)",
            "Serial([load])",
            "holds nodes of dse.schedule, not a list",
        ),
        ("task.layer.macs", "-640", "trips of Loop cannot be -10"),
        ('"read"', '"load"', "direction is 'read' or 'write', not 'load'"),
        ("word_bytes=8", "word_bytes=8, outstanding=0", "outstanding of Transfer cannot be 0"),
        ("def resources", "def size", "Simple lacks resources"),
        ("    @property\n", "", "multipliers must be a property"),
        ("(dse.Design)", "", "0 subclasses of dse.Design"),
    ],
)
def test_a_mistake_is_one_line_with_its_place(simulate, old, new, message):
    assert old in SMALLEST
    with pytest.raises(dse.InputError, match=f"dse.py: .*{message}"):
        simulate(SMALLEST.replace(old, new))


def test_a_host_step_counts_as_the_hosts_time_unless_the_fabric_hides_it(simulate):
    plain, code = simulate(SMALLEST), SMALLEST.replace("import Loop", "import *#")
    between = simulate(code.replace("(load, compute", "(load, HostStep(250), compute"))
    assert (between.cycles, between.host_ms) == (plain.cycles, pytest.approx(0.25))
    assert between.latency_ms == pytest.approx(plain.latency_ms + 0.25)
    beside = simulate(code.replace("(load, compute", "(load, Overlap(HostStep(250), compute)"))
    assert (beside.latency_ms, beside.host_ms) == (plain.latency_ms, 0)


@pytest.mark.parametrize(
    ("board", "bits", "per_dsp", "dsp"),
    [
        ("kv260", (8, 6), None, 30),
        ("kv260", (8, 6), 1, 60),
        ("kv260", (9, 11), None, 60),
        ("kv260", (32, 16), None, 120),
        ("de1-soc", (8, 8), None, 20),
    ],
)
def test_operands_of_any_width_take_the_blocks_that_hold_them(board, bits, per_dsp, dsp):
    assert dse.mac_array(dse.load_platform(board), 60, bits, per_dsp).dsp == dsp


def test_a_batch_shares_the_weights_of_a_dense_layer():
    model = NETWORK.with_name("alexnet-227.net")
    one, four = (
        dse.simulate(model, "de1-soc", "pipecnn-de1-alexnet", changes={"batch": n}) for n in (1, 4)
    )
    assert four.fps == pytest.approx(4000 / four.latency_ms)
    assert one.gops < four.gops < 2e-3 * 64 * 122
    assert one.mac_utilization < four.mac_utilization < 1
    weights, inputs = 4096 * 1024, 4096 * 1024 // 8
    assert [x.layers[-1].read_bytes for x in (one, four)] == pytest.approx(
        [weights + inputs, weights + 4 * inputs]
    )


@pytest.mark.parametrize(
    ("design", "network", "floor_ms"),
    [
        # Worked out from each source's loops: the array never waits, but channels round up.
        ("pipecnn-de1-alexnet", "alexnet-227", 115.292),
        ("skynet-u96", "skynet-x4", 63.108),
        ("skrskr-u96", "skynet-x4", 21.103),
        ("contextflow-kv260", "yolov3-tiny-416", 25.265),
        ("srcnn-wino-cosim", "srcnn-255", 1.311),
    ],
)
def test_with_ideal_memory_an_example_lies_above_its_arrays_floor(design, network, floor_ms):
    wide = {"platform.memory.port_bits": 512}
    result = dse.simulate(NETWORK.with_name(f"{network}.net"), "rtl-bench", design, changes=wide)
    assert 1 < result.cycles / (1000 * result.design.clock_mhz * floor_ms) < 1.6
    assert not [cost for cost in result.layers if cost.runs_on == "host" and cost.layer.macs]


def test_srcnn_multiplier_counts():
    designs = ("wino-cosim", "wino-t8", "direct-t8", "wino-t16", "direct-t16")
    model = NETWORK.with_name("srcnn-255.net")
    counts = [dse.simulate(model, "kv260", f"srcnn-{name}").resources.dsp for name in designs]
    assert counts == [576 + 256 + 200, 644, 1004, 144 + 128 + 50, 502]


def test_an_example_does_not_run_what_its_hardware_cannot():
    layers = dse.simulate("yolov4-tiny", "ultra96", "skynet-u96", method="formula").layers
    assert {x.runs_on for x in layers if x.layer.macs and x.layer.window.taps > 1} == {"host"}
    with pytest.raises(dse.InputError, match="'stem1' cannot be a stage of the SRCNN pipeline"):
        dse.simulate("yolov4-tiny", "kv260", "srcnn-wino-cosim")


def test_the_example_streams_each_fold_as_its_source_does():
    result = dse.simulate(NETWORK, "rtl-bench", "yolov3t-zed")
    layers = {cost.layer.name: cost for cost in result.layers}
    # 512 to 1024 channels at 13 x 13: three words a kernel, then eight words a pixel at II 8.
    assert layers["conv7"].cycles == pytest.approx(16 * 32 * (32 * 32 * 3 + 16 * 15 * 8 * 8), 1e-3)
    assert result.design.multipliers == 144
    assert [layers[name].runs_on for name in ("up", "pool5", "join")] == ["fused", "fabric", "host"]


def test_the_example_is_near_its_boards_time():
    assert dse.simulate(NETWORK, "zedboard", "yolov3t-zed").latency_ms == pytest.approx(532, 0.1)


def test_an_explored_design_loads_again_from_another_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(EXAMPLE.parent)
    found = dse.explore(NETWORK, "zedboard", engine=EXAMPLE.name)
    dse.save(found, tmp_path)
    monkeypatch.chdir(tmp_path)
    assert dse.simulate(NETWORK, "zedboard", "design.toml").to_dict() == found.best.to_dict()
    assert "line buffers" in Path("report.html").read_text()


def test_a_design_may_be_like_one_with_an_engine_file(tmp_path):
    (tmp_path / "d.toml").write_text('like = "yolov3t-zed"\nii = 4')
    assert dse.load_design(tmp_path / "d.toml").multipliers == 288


BUFFERED = """
import numpy as np
import dse
from dse.schedule import Loop, Work

class Buffered(dse.Design):
    depth: int
    multipliers = property(lambda self: 1)

    def mappings(self, task):
        return {"tile": TILES}

    def holds(self, task, mapping):
        return mapping["tile"] <= self.depth

    def work(self, task, platform, mapping):
        return Work("fabric", Loop("compute", 6400 // mapping["tile"]))

    def resources(self, graph, platform):
        return dse.Resources(lut=self.depth)

    @classmethod
    def spaces(cls, graph, platform, pinned):
        return [dse.Space({}, {}, {"depth": [4, 16, 32]})]
"""


@pytest.fixture
def buffered(tmp_path):
    def write(tiles):
        (tmp_path / "e.py").write_text(BUFFERED.replace("TILES", tiles))
        (tmp_path / "m.net").write_text("input(1, 8, 8)\nconv(1, 1)")
        design = {"engine": str(tmp_path / "e.py"), "clock_mhz": 100, "depth": 4}
        return tmp_path / "m.net", "rtl-bench", design

    return write


def test_one_candidate_may_come_in_a_list(buffered):
    assert dse.simulate(*buffered("[4]")).cycles == 1600


def test_a_design_that_holds_no_mapping_has_no_time(buffered):
    model, board, design = buffered("np.array([16, 32])")
    with pytest.raises(dse.InfeasibleError, match="buffers hold no mapping of"):
        dse.simulate(model, board, design)
    assert list(dse.latency_grid(model, board, design, depth=[4, 16])) == [float("inf"), 0.004]
    goal = dse.Goal(objectives=("resources",))
    assert dse.explore(model, board, engine=design["engine"], goal=goal).best.design.depth == 16


def test_a_copy_by_pydantic_forgets_the_old_clock(buffered):
    model, board, design = buffered("[4]")
    result = dse.simulate(model, board, design)
    slower = result.design.model_copy(update={"clock_mhz": 50})
    assert dse.simulate(model, result.platform, slower).latency_ms == pytest.approx(0.032)
