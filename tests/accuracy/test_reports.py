import csv
from contextlib import suppress

import pytest

from dse import InputError
from dse.accuracy.reports import FlowStage, read_report

VIVADO_HEAD = """\
| Tool Version : Vivado v.2022.2 (lin64) Build 1
| Design       : system_wrapper
| Device       : xczu3eg-sbva484-1-e
| Design State : {state}

Utilization Design Information
"""
HIERARCHY = """
1. Utilization by Hierarchy
---------------------------

+----------+--------+------------+------+--------+--------+------+------------+
| Instance | Module | Total LUTs |  FFs | RAMB36 | RAMB18 | URAM | DSP Blocks |
+----------+--------+------------+------+--------+--------+------+------------+
| system   |  (top) |       9100 | 7200 |     10 |      3 |    0 |         64 |
|   kernel | kernel |       8000 | 6000 |     10 |      3 |    0 |         64 |
+----------+--------+------------+------+--------+--------+------+------------+
"""
OLD_COSIM = """\
Simulation tool   : xsim.

+---------+--------+-----------------+-----------------+
|         |        |     Latency     |     Interval    |
+   RTL   + Status +-----------------+-----------------+
|         |        | min | avg | max | min | avg | max |
+---------+--------+-----------------+-----------------+
|     VHDL|    Pass|   10|   20|   30|   NA|   NA|   NA|
|  Verilog|      NA|   NA|   NA|   NA|   NA|   NA|   NA|
+---------+--------+-----------------+-----------------+
"""
FITTER = """\
Top-level Entity Name : top
Device : 5CSEMA5F31C6
Logic utilization (in ALMs) : 12,345 / 32,070 ( 38 % )
Total registers : 20100
Total RAM Blocks : 200 / 397 ( 50 % )
Total DSP Blocks : 80 / 87 ( 92 % )
"""


@pytest.fixture
def read(tmp_path):
    def read_text(text):
        path = tmp_path / "any-name.log"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_report(path)

    return read_text


@pytest.fixture
def real(shared):
    folder = shared / "hls" / "reports"
    with (folder / "EXPECTED.csv").open() as file:
        rows = list(csv.DictReader(file))
    return {
        folder / name: {row["key"]: row["value"] for row in rows if row["file"] == name}
        for name in {row["file"] for row in rows}
    }


def test_real_reports_give_their_known_values_under_any_name_and_line_ends(real, read):
    assert len(real) >= 19
    for path, expected in real.items():
        windows = b"\xd6\xdc\r\n" * (path.suffix != ".xml") + path.read_bytes()
        for report in read_report(path), read(windows.replace(b"\n", b"\r\n")):
            for key, text in expected.items():
                value = report.values[key]
                wanted = (
                    text if isinstance(value, str) else None if text == "unknown" else float(text)
                )
                assert value == wanted, (path.name, key)


def test_a_cut_report_is_refused_or_gives_only_true_counts(real, read):
    for path in real:
        whole, lines = read_report(path).values, path.read_text().splitlines(keepends=True)
        for end in range(0, min(len(lines), 130), 3):
            with suppress(InputError):
                assert read("".join(lines[:end])).values.items() <= whole.items(), (path.name, end)


@pytest.mark.parametrize(
    ("state", "stage"), [("Synthesized", FlowStage.SYNTHESIZED), ("Routed", FlowStage.IMPLEMENTED)]
)
def test_a_hierarchical_utilisation_report_gives_its_top_row(read, state, stage):
    report = read(VIVADO_HEAD.format(state=state) + HIERARCHY)
    assert report.stage is stage
    assert [report.values[key] for key in ("lut", "ff", "dsp", "bram_18k")] == [9100, 7200, 64, 23]


def test_an_old_cosimulation_has_no_total(read):
    values = read(OLD_COSIM).values
    assert (values["status"], values["latency_cycles"]) == ("Pass", 30)
    assert "total_cycles" not in values


def test_a_fitter_summary_is_read(read):
    values = read(FITTER).values
    assert [values[key] for key in ("alm", "ff", "ram_blocks", "dsp")] == [12345, 20100, 200, 80]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Dear reader", "not a report that dse reads. Give one of these: HLS synthesis, "),
        ("<profile><a></profile>", "its XML is broken"),
        ('<!DOCTYPE a [<!ENTITY b "c">]><profile>&b;</profile>', "it has a DOCTYPE"),
        (VIVADO_HEAD, "Vivado utilisation report, but it does not give lut. Give the whole file"),
        (FITTER.replace("20100", "many"), "'many' stands where a number should"),
    ],
)
def test_a_bad_report_is_named_with_its_fault(read, text, message):
    with pytest.raises(InputError, match=f"any-name.log: .*{message}"):
        read(text)
