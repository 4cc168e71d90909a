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
        ("def resources", "def size", "Simple lacks resources"),
        ("    @property\n", "", "multipliers must be a property"),
        ("(dse.Design)", "", "0 subclasses of dse.Design"),
    ],
)
def test_a_mistake_is_one_line_with_its_place(simulate, old, new, message):
    assert old in SMALLEST
    with pytest.raises(dse.InputError, match=f"dse.py: .*{message}"):
        simulate(SMALLEST.replace(old, new))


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
