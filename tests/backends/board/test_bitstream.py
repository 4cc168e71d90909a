"""The block design's script under tclsh. This shows what it asks for, not that Vivado agrees."""

import fnmatch
import re
from collections import defaultdict
from pathlib import Path

import pytest

from dse.engines.hls.engine import TiledDesign

pytestmark = pytest.mark.needs("tclsh", "make")
STAND_IN = Path(__file__).with_name("vivado.tcl")


class BlockDesign:
    def __init__(self, printed):
        self.calls = [line.split("\t") for line in printed.splitlines() if "\t" in line]
        self.settings, self.drivers, self.buses = defaultdict(dict), {}, {}
        for command, *words in self.calls:
            if command == "set_property" and words[0] == "-dict":
                pairs = words[1].replace("CONFIG.", "").split()
                self.settings[words[2]] |= dict(zip(pairs[::2], pairs[1::2], strict=True))
            elif command in ("connect_bd_net", "connect_bd_intf_net"):
                joined = self.drivers if command == "connect_bd_net" else self.buses
                source, sink = words
                assert sink not in joined, f"{sink} has two drivers"
                joined[sink] = source

    def masters(self, slave):
        """Return what reaches a slave through its interconnect."""
        name, side = self.buses[slave].split("/")
        assert int(side[1:3]) < int(self.settings[name]["NUM_MI"])
        sides = [f"{name}/S{n:02}" for n in range(int(self.settings[name]["NUM_SI"]))]
        for each in (f"{name}/", f"{name}/{side[:4]}", *(f"{side}_" for side in sides)):
            assert self.drivers[f"{each}ACLK"] == "clock/clk_out1"
            assert self.drivers[f"{each}ARESETN"].endswith("_aresetn")
        return [self.buses[f"{side}_AXI"] for side in sides]


def bitstream(project, options="", succeeds=True):
    command = f"ANSWERS= {options} make -s -C .. bitstream VIVADO='tclsh \"{STAND_IN}\"'"
    return project.shell(command, succeeds)


@pytest.fixture(scope="module")
def model(darknet):
    return darknet((4, 8, 8), "[convolutional] filters=4 size=1 activation=relu")


@pytest.fixture(scope="module")
def zedboard(emit_board, model, tiny_core):
    return emit_board(model, "zedboard", tiny_core.replace(ports=2, clock_mhz=150))


def test_zynq_7000(zedboard):
    found = BlockDesign(bitstream(zedboard))
    # The two ports lie on different paths to the memory.
    assert found.masters("ps/S_AXI_HP0") == ["core/m_axi_port0"]
    assert found.masters("ps/S_AXI_HP2") == ["core/m_axi_port1"]
    assert found.masters("core/s_axi_control") == ["ps/M_AXI_GP0"]
    ports = {key: value for key, value in found.settings["ps"].items() if "HP" in key}
    assert ports == {
        **{f"PCW_USE_S_AXI_HP{n}": "1" for n in (0, 2)},
        **{f"PCW_S_AXI_HP{n}_DATA_WIDTH": "64" for n in (0, 2)},
    }
    assert found.settings["clock"]["CLKOUT1_REQUESTED_OUT_FREQ"] == "150.000"
    for pin in ("core/aclk", "ps/M_AXI_GP0_ACLK", "ps/S_AXI_HP0_ACLK", "ps/S_AXI_HP2_ACLK"):
        assert found.drivers[pin] == "clock/clk_out1"
    assert ["create_project", "-force", "dse", "vivado", "-part", "xc7z020clg484-1"] in found.calls
    assert ["set_property", "board_part", "avnet.com:zedboard:part0:1.4", "project"] in found.calls
    assert any(call[:3] == ["assign_bd_address", "-offset", "0x40000000"] for call in found.calls)
    assert "DSE_CONTROL_ADDRESS 0x40000000" in (zedboard.folder / "design.h").read_text()
    made = {path.suffix for path in zedboard.folder.glob("build/dse.*")}
    assert made == {".bit", ".hwh", ".xsa"}


def test_the_script_names_the_verilogs_ports(zedboard):
    found = BlockDesign(bitstream(zedboard))
    verilog = (zedboard.folder.parent / "verilog/dse_core.v").read_text()
    pins = set(re.findall(r"^ *(?:input|output) \w+ (?:\[.*\] )?(\w+)", verilog, re.MULTILINE))
    buses = {pin.removesuffix("_araddr") for pin in pins if pin.endswith("_araddr")}
    singles = {pin for pin in pins if not pin.startswith(tuple(buses))} - {"step"}
    for joined, wanted in ((found.buses, buses), (found.drivers, singles)):
        ends = (*joined, *joined.values())
        assert {end.removeprefix("core/") for end in ends if end.startswith("core/")} == wanted


def test_zynq_ultrascale(emit_board, model, tiny_core):
    project = emit_board(model, "kv260", tiny_core.replace(ports=3, clock_mhz=250))
    found = BlockDesign(bitstream(project))
    # HP1 and HP2 share a path, so the third port is HP3.
    for n, master in {0: "port0", 1: "port1", 3: "port2"}.items():
        assert found.masters(f"ps/S_AXI_HP{n}_FPD") == [f"core/m_axi_{master}"]
        assert found.drivers[f"ps/saxihp{n}_fpd_aclk"] == "clock/clk_out1"
    widths = {key: value for key, value in found.settings["ps"].items() if "SAXIGP" in key}
    assert widths == {f"PSU__SAXIGP{n}__DATA_WIDTH": "128" for n in (2, 3, 5)}
    assert found.masters("core/s_axi_control") == ["ps/M_AXI_HPM0_FPD"]
    assert any(call[:3] == ["assign_bd_address", "-offset", "0xA0000000"] for call in found.calls)
    assert "{0xfd3b0014u, 0x3, 0x0}" in (project.folder / "design.h").read_text()
    assert "<10 0>, <11 0>" in (project.folder / "linux.dtso").read_text()


def test_cores_take_the_ports_in_turn(emit_board, model, tiny_core):
    project = emit_board(model, "kv260", tiny_core.replace(ports=2, cores=3))
    found = BlockDesign(bitstream(project))
    assert found.masters("ps/S_AXI_HP0_FPD") == ["core/m_axi_port0", "core2/m_axi_port0"]
    assert found.masters("ps/S_AXI_HP2_FPD") == ["core1/m_axi_port1"]
    offsets = {x[-1]: x[2] for x in found.calls if x[:2] == ["assign_bd_address", "-offset"]}
    for n, cell in enumerate(("core", "core1", "core2")):
        assert found.masters(f"{cell}/s_axi_control") == ["ps/M_AXI_HPM0_FPD"]
        assert offsets[f"{cell}/s_axi_control"] == f"0xA00{n}0000"
        assert found.drivers[f"interrupts/In{n}"] == f"{cell}/irq"
        assert found.drivers[f"{cell}/aclk"] == "clock/clk_out1"
    assert "0xa0000000 0 0x30000>" in (project.folder / "linux.dtso").read_text()


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        ("STATS.WNS -0.25", "misses setup time by 0.25 ns"),
        ("STATS.WHS -0.01", "misses hold time"),
        ("PROGRESS 60%", "The build failed"),
        ("CONFIG.FREQ_HZ 142857000", "--set clock_mhz=142.857"),
    ],
)
def test_a_failed_build_leaves_no_bitstream(zedboard, answer, message):
    bitstream(zedboard)
    assert message in bitstream(zedboard, f"ANSWERS='{answer}'", succeeds=False)
    assert not list(zedboard.folder.glob("build/dse.*"))


def test_the_hls_kernel_is_its_exported_ip(emit_board, model):
    project = emit_board(model, "zedboard", TiledDesign(tn=4, tm=4, ports=3, clock_mhz=100))
    assert "Run make synth" in bitstream(project, succeeds=False)
    (exported := project.folder / "../build/hls/solution/impl/ip").mkdir(parents=True)
    (exported / "component.xml").touch()
    found = BlockDesign(bitstream(project))
    assert [
        "create_bd_cell",
        "-type",
        "ip",
        "-vlnv",
        "xilinx.com:hls:accelerator:1.0",
        "core",
    ] in found.calls
    kernel = (project.folder / "../kernel/accelerator.cpp").read_text()
    bundles = {f"core/m_axi_{name}" for name in re.findall(r"m_axi .* bundle=(\w+)", kernel)}
    # As in published block designs of kernels with such bundles.
    pins = sorted(re.sub(r"(input|output)$", r"\1_r", bundle) for bundle in bundles)
    patterns = [x for n in (0, 1, 2) for x in found.masters(f"ps/S_AXI_HP{n}")]
    assert sorted(fnmatch.filter(pins, x) for x in patterns) == [[pin] for pin in pins]
    assert found.drivers["core/ap_clk"] == "clock/clk_out1"


def test_a_board_without_a_preset(emit_board, model):
    project = emit_board(model, "zybo")
    assert "BOARD_PART=none" in bitstream(project, succeeds=False)
    assert "apply_board_preset 0" in bitstream(project, "BOARD_PART=none")
    assert {path.suffix for path in project.folder.glob("build/dse.*")} == {".bit", ".hwh"}


def test_another_family_is_told_so(emit_board, model):
    assert "only for the HP ports" in bitstream(emit_board(model, "de10-nano"), succeeds=False)


@pytest.mark.needs("dtc")
def test_the_overlay_compiles_with_room_for_the_image(zedboard):
    zedboard.make("build/linux.dtbo")
    size = int(zedboard.shell("fdtget build/linux.dtbo /fragment@1/__overlay__/dse-buffer size"))
    needed = re.search(r'"size_bytes": (\d+)', (zedboard.folder / "../program.json").read_text())
    assert int(needed[1]) <= size < int(needed[1]) + 2**14
