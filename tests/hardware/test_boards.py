import csv

import pytest

import dse
from dse.engines import engine_class
from dse.engines.core.size import supported_clock_mhz
from dse.files.bundled import bundled
from dse.search.tables import design_tables

OWN = """\
family = "zynq-7000"

[chip]
part = "xc7z030sbg485-1"
lut = 78600
ff = 157200
dsp = 400
ram_blocks = 265
"""


@pytest.fixture
def load(tmp_path):
    def load_text(text):
        (tmp_path / "mine.toml").write_text(text)
        return dse.load_platform(tmp_path / "mine.toml")

    return load_text


def test_each_board_agrees_with_the_table_of_devices(shared):
    with (shared / "devices" / "boards.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["logic"]]
    assert len(rows) == 21
    for row in rows:
        board = dse.load_platform(row["name"])
        if row["name"] == "de1-soc":  # A paper's whole board draws less than this user's idle one.
            row["idle_w"] = ""
        chip, memory = board.chip, board.memory
        ours = {
            "logic": chip.lut / (2 if row["logic_unit"] == "alm" else 1),
            "ff": chip.ff,
            "dsp": chip.dsp,
            "bram_count": chip.ram_blocks,
            "bram_kbit": chip.ram_block_kbit,
            "uram": chip.uram,
            "ports": len(memory.ports),
            "port_width_bits": memory.port_bits,
            "idle_w": board.power.board_idle_w,
        }
        known = {key: float(row[key]) for key in ours if row[key]}
        assert known.items() <= ours.items(), row["name"]
        assert chip.part == row["part"]
        assert board.power.board_idle_is_assumed == (not row["idle_w"]), row["name"]
        assert memory.sustained_gb_s < float(row["mem_peak_gbs"] or "inf")


@pytest.mark.parametrize("name", sorted(set(bundled("platforms")) - {"k210"}))
def test_each_board_gets_a_design_that_fits_and_keeps_its_multipliers_busy(name):
    heads = None if dse.load_platform(name).host.cores else "coarse.predict,fine.predict"
    best = dse.explore("yolov4-tiny", name, engine="tiled", outputs=heads).best
    assert best.fits
    chip = best.platform.chip
    highest_mhz = supported_clock_mhz(chip) if best.design.is_rtl else chip.proven_clock_mhz
    assert best.design.clock_mhz <= highest_mhz
    assert best.resources.dsp > best.platform.chip.dsp / 3
    assert best.mac_utilization > 0.25


def test_a_users_board_is_its_counts_over_a_family(load):
    board = load(OWN)
    assert (board.name, board.chip.dsp, board.memory.port_bits) == ("mine", 400, 64)


def test_a_users_board_may_change_a_bundled_one(load):
    board = load('family = "ZCU104"\n[memory]\nports = ["HPC0"]')
    assert (board.family, board.title, board.chip.uram) == ("zynq-ultrascale", "", 96)
    assert (board.memory.ports, board.memory.shared_paths) == (("HPC0",), ())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (OWN.replace("7000", "700"), "unknown family 'zynq-700'. Did you mean 'zynq-7000'"),
        (OWN.replace("dsp", "dps"), "unknown key 'chip.dps'. Did you mean 'dsp'"),
        (OWN.replace("400", "-4"), "'chip.dsp' cannot be -4"),
        (OWN.replace("ff = 157200", ""), "'chip.ff' is missing"),
    ],
)
def test_a_mistake_names_the_file_and_the_key(load, text, message):
    with pytest.raises(dse.InputError, match=f"mine.toml: {message}"):
        load(text)


@pytest.mark.parametrize("flow", ["hls", "rtl"])
@pytest.mark.parametrize("board", ["alveo-u50", "de10-nano", "ecpix-5", "kv260"])
def test_a_space_is_valid_and_no_design_is_below_its_least_size(small_model, board, flow):
    engine = engine_class("tiled").class_for({"flow": flow})
    pinned = {"engine": "tiled", "precision": dse.Precision.INT8, "clock_mhz": 100}
    tables = design_tables(engine, dse.load_model(small_model), dse.load_platform(board), pinned)
    for table in list(tables)[::5]:
        assert (table.least_resources.within(table.resources) | ~table.is_offered).all()


def test_an_intel_block_has_two_multipliers_paired_or_not(small_model):
    design = {"tn": 32, "tm": 32, "precision": "int8", "clock_mhz": 100, "paired": True}
    assert dse.simulate(small_model, "de5a-net", design).resources.dsp >= 32 * 32 / 2


def test_bram_is_not_taken_for_a_misspelt_uram():
    with pytest.raises(dse.InputError, match="Did you mean 'ram_blocks'"):
        dse.load_platform("kv260", {"chip.bram": 100})
