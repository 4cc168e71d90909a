"""`make synth` and `make cosim`, with a stand-in that writes our own reports in AMD's layouts.

No vendor tool runs here. The wordings of the log lines are those of public build logs.
"""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest

import dse
from dse.accuracy.synthesis import main, synthesis_faults
from dse.backends.hls.synthesis import Burst, Expectations

REPORT = """\
== {tool} HLS Report for '{name}'
* Target device:  xc7z020-clg484-1

+ Timing:
    * Summary:
    +--------+----------+----------+------------+
    |  Clock |  Target  | Estimated| Uncertainty|
    +--------+----------+----------+------------+
    |ap_clk  |  10.00 ns|  {path_ns} ns|     2.70 ns|
    +--------+----------+----------+------------+

+ Latency:
    * Summary:
    +---------+---------+-----+-----+---------+
    |   min   |   max   | min | max |   Type  |
    +---------+---------+-----+-----+---------+
    |        ?|        ?|    ?|    ?|       no|
    +---------+---------+-----+-----+---------+

        * Loop:
{loops}

== Utilization Estimates
* Summary:
+------+---------+-----+------+-------+
| Name | BRAM_18K| DSP |  FF  |  LUT  |
+------+---------+-----+------+-------+
|Total | {bram} | {dsp} | 900 | {lut} |
+------+---------+-----+------+-------+

    * Instance:
{instances}

    * Memory:
{memories}
"""
COSIM = """\
Simulation tool   : xsim.

+---------+--------+-----------------+-----------------+
+   RTL   + Status +-----------------+-----------------+
|         |        | min | avg | max | min | avg | max |
+---------+--------+-----------------+-----------------+
|  Verilog|    {}|  910|  920|  930|   NA|   NA|   NA|
+---------+--------+-----------------+-----------------+
"""
BURST_LINES = {
    "vitis": "INFO: [HLS 214-115] Multiple burst {direction}s of variable length and bit width 8 "
    "in loop '{loop}'(a.cpp:1:2) has been inferred on bundle '{bundle}'. These burst requests",
    "vitis 2020": "INFO: [HLS 214-115] Burst {direction} of length 4 and bit width 8 has been "
    "inferred on port '{bundle}' (a.cpp:1:2)",
    "vivado": "INFO: [XFORM 203-811] Inferring multiple bus burst {direction} of variable length "
    "on port '{argument}.word' (a.cpp:1:2). These data requests",
}
STREAM = {"engine": "stream", "precision": "int8", "clock_mhz": 100}
NETWORK = {"tn": 8, "tm": 8, "clock_mhz": 100}


def table(header, rows):
    lines = ["+--+", *("|" + "|".join(map(str, row)) + "|" for row in (header, *rows)), "+--+"]
    return "\n".join(f"    {line}" for line in lines) if rows else "    N/A"


def report(tool, name, loops=(), children=(), memories=(), **figures):
    figures = {"path_ns": 7.3, "bram": 4, "dsp": 2, "lut": 1000} | figures
    loop_rows = [(f"- {loop}", "?", "?", 9, ii, 1, "?", "yes") for loop, ii in loops]
    return REPORT.format(
        tool=tool.split()[0].title(),
        name=name,
        loops=table(["Loop Name", *"...", "achieved", "target", "Count", "Pipelined"], loop_rows),
        instances=table(["Instance", "Module"], [(f"{child}_U0", child) for child in children]),
        memories=table(["Memory", "Module", "W*Bits*Banks"], memories),
        **figures,
    )


@pytest.fixture(
    scope="module",
    params=["stream-vitis 2020", "stream-vivado", "network-vitis", "network-vivado"],
)
def emitted(request, tmp_path_factory, small_model):
    kernel, tool = request.param.split("-")
    folder = tmp_path_factory.mktemp("a project's")
    model, design = ("sobel", STREAM) if kernel == "stream" else (small_model, NETWORK)
    dse.emit(model, "zedboard", design, folder, tool=tool.split()[0])
    return folder, tool


@pytest.fixture
def project(emitted, tmp_path, monkeypatch):
    return Project(shutil.copytree(emitted[0], tmp_path / "a b"), emitted[1], monkeypatch)


class Project:
    """An emitted project, with a tool that copies prepared files into place."""

    def __init__(self, folder, tool, monkeypatch):
        self.folder, self.tool = folder, tool
        self.expected = json.loads((folder / "synthesis.json").read_text())
        arrays = self.expected["array_bits"]
        self.array = next(iter(arrays)).split("_")[0]
        self.bits = sum(bits for name, bits in arrays.items() if name.startswith(self.array))
        (folder / "build").mkdir(exist_ok=True)
        (folder / "tool").write_text('test -f "$1" && cat log && cp -R prepared/. .')
        monkeypatch.chdir(folder)

    def write(self, path, text):
        path = self.folder / "prepared" / self.expected["solution"] / path
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)

    def prepare(self, ii=1, copies=1, core="RAM_S2P_BRAM", bursts=slice(None), log="", **figures):
        top, memories = self.expected["top"], [(f"{self.array}_0_U", core, self.bits)]
        inner = report(self.tool, "inner", [("compute_a", ii)], memories=memories, **figures)
        self.write("syn/report/inner_csynth.rpt", inner)
        outer = report(self.tool, top, children=["inner"] * copies, **figures)
        self.write(f"syn/report/{top}_csynth.rpt", outer)
        lines = [BURST_LINES[self.tool].format(**x) for x in self.expected["bursts"][bursts]]
        (self.folder / "log").write_text("\n".join([*lines, log]))

    def make(self, target, tool="sh tool"):
        command = ["make", "-f", self.folder / "Makefile", "-o", "test-data", target, f"HLS={tool}"]
        return subprocess.run(command, cwd="/", capture_output=True, text=True)

    def faults(self, capsys):
        with pytest.raises(SystemExit, match="1"):
            main("synth", "sh", "tool")
        return capsys.readouterr().err.splitlines()[1:-2]


@pytest.mark.needs("make")
def test_make_passes_a_good_result_and_fails_a_bad_one(project):
    assert "Run make synth first" in project.make("cosim").stderr
    project.prepare()
    assert "PASS: the IIs" in project.make("synth").stdout
    project.write(f"sim/report/{project.expected['top']}_cosim.rpt", COSIM.format("Pass"))
    assert "took 930 cycles" in project.make("cosim").stdout
    project.prepare(ii=2)
    run = project.make("synth")
    assert run.returncode
    assert "Loop 'compute_a' in inner has II=2, not 1." in run.stderr


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"ii": 3}, "Loop 'compute_a' in inner has II=3, not 1"),
        ({"path_ns": 7.4}, r"in inner \(loop 'compute_a'\) takes 7.4 ns, .* leaves 7.3 ns"),
        ({"bursts": slice(1, None)}, "Loop .*'{first}'.* lost its burst"),
        ({"bursts": slice(-1)}, "Loop .*'{last}'.* lost its burst"),
        ({"copies": 2}, r"Array '{array}' in inner \(loop 'compute_a'\) is cloned"),
        ({"core": "RAM_1WNR_AUTO_1R1W"}, "Array '{array}' .* is cloned for each reader"),
        ({"lut": 130000}, r"130,000 LUTs .* 53,200 are free. The most are in inner \(loop"),
        ({"dsp": 221}, "overfull: 221 DSPs"),
        ({"bram": 281}, "overfull: 140.5 BRAMs"),
        (
            {
                "log": "INFO: [SCHED 204-61] Pipelining loop 'b'.\nWARNING: [SCHED 204-65] Unable "
                "to satisfy pipeline directive: Loop contains subloop(s) not being unrolled."
            },
            "A loop 'b' in .* is not pipelined",
        ),
    ],
)
def test_each_fault_alone_is_the_only_one_named(project, capsys, fault, message):
    project.prepare(**fault)
    [found] = project.faults(capsys)
    first, last = (project.expected["bursts"][end]["loop"] for end in (0, -1))
    assert re.search(message.format(first=first, last=last, array=project.array), found)


def test_the_loops_and_arrays_that_it_expects_are_in_the_sources(project):
    paths = [path for path in project.folder.rglob("*") if path.suffix in (".cpp", ".h")]
    sources = "".join(path.read_text() for path in paths)
    for burst in project.expected["bursts"]:
        assert re.search(rf"\b{burst['loop']}:\s+for", sources)
        assert re.search(rf"m_axi port={burst['argument']} .*bundle={burst['bundle']}\b", sources)
    for array in project.expected["array_bits"]:
        assert re.search(rf"variable={array}\b", sources)


@pytest.mark.parametrize(
    ("tool", "message"),
    [("false", "failed with status 1"), ("true", "did not write"), ("no_hls", "not on the PATH")],
)
def test_an_earlier_runs_reports_never_stand_for_a_tool_that_failed(project, capsys, tool, message):
    project.prepare()
    project.write(f"sim/report/{project.expected['top']}_cosim.rpt", COSIM.format("Pass"))
    main("synth", "sh", "tool")
    for target in "cosim", "synth":
        with pytest.raises(SystemExit):
            main(target, tool)
        assert message in capsys.readouterr().err


def test_a_failed_cosimulation_fails(project, capsys):
    project.prepare()
    project.write(f"sim/report/{project.expected['top']}_cosim.rpt", COSIM.format("Fail"))
    main("synth", "sh", "tool")
    with pytest.raises(SystemExit, match="1"):
        main("cosim", "sh", "tool")
    assert "the co-simulation failed" in capsys.readouterr().err


def test_what_calibration_has_learnt_is_no_longer_a_fault(tmp_path, monkeypatch, capsys):
    dse.emit("sobel", "zedboard", STREAM, tmp_path / "first")
    first, faults = Project(tmp_path / "first", "vitis", monkeypatch), {"ii": 2, "path_ns": 12.5}
    first.prepare(lut=60000, **faults)
    assert len(first.faults(capsys)) == 3
    reports = list(Path().glob("hls_project/solution/syn/report/*_csynth.rpt"))
    board = dse.calibrate(reports, "zedboard", model="sobel", design=STREAM).platform
    dse.emit("sobel", board, STREAM, tmp_path / "second")
    assert "-period 12.500" in (tmp_path / "second" / "run_hls.tcl").read_text()
    Project(tmp_path / "second", "vitis", monkeypatch).prepare(lut=60000, **faults)
    main("synth", "sh", "tool")


@pytest.mark.parametrize(
    ("figures", "is_overfull"),
    [
        ({}, False),
        ({"lut": 110_000}, True),
        ({"dsp": 200}, True),
        ({"loops": [("compute", 2)]}, True),
    ],
)
def test_only_the_predicted_kernel_is_forgiven_a_usual_estimate(tmp_path, figures, is_overfull):
    """A kernel of 38,000 LUTs is usually estimated at 2.3 times that, on a chip of 53,200."""
    (tmp_path / "r.rpt").write_text(report("vitis", "top", **{"lut": 87_400, "dsp": 132} | figures))
    expected = expecting("top", most_dsp=157, most_lut=45_500)
    faults = synthesis_faults(expected, [dse.read_report(tmp_path / "r.rpt")], "")
    assert any("overfull" in fault for fault in faults) == is_overfull


def test_a_project_expects_more_than_its_predicted_size(small_model, tmp_path):
    size = dse.emit(small_model, "zedboard", NETWORK, tmp_path).result.resources
    expected = json.loads((tmp_path / "synthesis.json").read_text())
    assert size.dsp < expected["most_dsp"] < 1.5 * size.dsp
    assert size.lut < expected["most_lut"] < 1.5 * size.lut


def expecting(top, **keys):
    board = dse.load_platform("zedboard")
    plain = {"script": "", "solution": "", "bursts": [], "array_bits": {}, "single_instances": []}
    tables = {"chip": board.chip, "shell": board.shell, "hls": board.hls}
    return Expectations(top=top, clock_mhz=100, **tables, **plain | keys)


@pytest.mark.parametrize(
    ("tool", "named"), [("vitis", "'input'"), ("vivado", "'input' or 'weights'")]
)
def test_of_two_loops_on_one_port_the_log_may_tell_which_lost_its_burst(tmp_path, tool, named):
    port = {"direction": "read", "bundle": "gmem", "argument": "memory"}
    expected = expecting("top", bursts=[Burst(loop=x, **port) for x in ("input", "weights")])
    (tmp_path / "r.rpt").write_text(report(tool, "top"))
    log = BURST_LINES[tool].format(loop="weights", **port)
    [fault] = synthesis_faults(expected, [dse.read_report(tmp_path / "r.rpt")], log)
    assert fault.startswith(f"Loop {named} lost its burst")


def test_a_function_that_calls_should_share_is_counted_in_all_its_versions(tmp_path):
    for name, children in ("top", ["step", "step_1"]), ("step", []), ("step_1", []):
        (tmp_path / f"{name}.rpt").write_text(report("vitis", name, children=children))
    reports = [dse.read_report(path) for path in sorted(tmp_path.iterdir())]
    faults = synthesis_faults(expecting("top", single_instances=["step"]), reports, "")
    assert faults == ["Function step is cloned: it has 2 instances, not one."]


def test_a_real_report_shows_its_missed_ii_and_its_five_lines(shared):
    real = dse.read_report(shared / "hls" / "reports" / "vivado_hls_2018.3_csynth.rpt")

    def faults(lines):
        expected = expecting(real.values["top"], array_bits={"line_buffer": lines * 1284 * 8})
        return synthesis_faults(expected, [real], "")

    assert [fault[:9] for fault in faults(5)] == ["Loop 'L2'"]
    assert "hold 44,940 bits, not 20,544" in faults(2)[1]
