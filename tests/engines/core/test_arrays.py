"""Several arrays, pairs, folded taps and what stays on chip, against hand calculations."""

from dataclasses import replace

import numpy as np
import pytest

import dse
from dse.engines.core.engine import TiledCore
from dse.graph import Precision
from dse.predict.mapping import plan
from dse.search.sweep.joint import joint_graph
from dse.search.tables import design_tables

KEYS = {"flow": "rtl", "precision": "int8", "tn": 16, "tm": 8, "clock_mhz": 100, "ports": 4}
KEYS |= {"input_depth": 4096, "tr": 64}
# A step of one array, and a channel's bias, shift and multipliers.
STEP_BYTES, CHANNEL_BYTES = 320, 9


@pytest.fixture
def predict(tmp_path):
    def simulate(text, **changes):
        (tmp_path / "model.net").write_text(f"format 1\n{text}\n")
        return dse.simulate(tmp_path / "model.net", "rtl-bench", KEYS | changes)

    return simulate


@pytest.mark.parametrize("arrays", [1, 2, 3, 4])
def test_arrays_divide_a_layer_s_time(predict, arrays):
    result = predict("input(64, 48, 48)\nconv(64, 3)", tp=arrays)
    trips = 48 * 48 * 9 * (64 // 16) * (64 // 8) / arrays
    assert trips < result.cycles < 1.03 * trips


def test_two_products_share_a_dsp_block(predict):
    plain, paired = (predict("input(16, 8, 8)\nconv(8, 1)", tp=2, paired=x) for x in (False, True))
    # Each array's store has 8 lanes, and a paired array a ninth column.
    assert (plain.resources.dsp, paired.resources.dsp) == (2 * (16 * 8 + 8), 2 * (8 * 9 + 8))


def test_a_first_layer_takes_five_taps_in_sixteen_rows(predict):
    model = "input(3, 96, 96)\nconv(8, 5)"
    assert predict(model, fold_channels=0).cycles == pytest.approx(96 * 96 * 25, rel=0.02)
    assert predict(model).cycles == pytest.approx(96 * 96 * 5, rel=0.04)


def test_maps_that_fit_never_reach_the_dram(predict):
    model = "x = input(16, 16, 16)\ny = conv(16, 3)\nconv(16, 1) | add(y)\nconv(8, 1)"
    result = predict(model, map_depth=1024)
    assert sum(layer.write_bytes for layer in result.layers) == 8 * 16 * 16
    assert sum(layer.write_bytes for layer in predict(model).layers) == (16 + 16 + 8) * 16 * 16


def test_a_map_that_does_not_fit_goes_through_in_bands(predict):
    model = "input(8, 64, 64)\nconv(48, 1) | relu\ndepthwise(3) | relu\nconv(8, 1)"
    whole, banded = (predict(model, map_depth=16384, max_recompute=x) for x in (0, 0.25))
    assert sum(layer.write_bytes for layer in whole.layers) >= (48 + 48 + 8) * 64 * 64
    assert sum(layer.write_bytes for layer in banded.layers) < 1.1 * 8 * 64 * 64


def test_kept_weights_are_not_read_in_a_frame(predict):
    result = predict("input(64, 1, 1)\ndense(32)", keeps_weights=True)
    data = 64 + 32 * CHANNEL_BYTES
    assert result.layers[0].read_bytes == data + 3 * STEP_BYTES


def test_models_that_take_turns_keep_no_weights(predict):
    result = predict("input(8, 8, 8)\nconv(8, 1)")
    both = joint_graph([replace(result.graph, name=name) for name in "ab"])
    pinned = {"precision": Precision.INT8, "clock_mhz": 100, "tp": 1}
    offers = [
        any(
            "keeps_weights" in x.structure for x in TiledCore.spaces(graph, result.platform, pinned)
        )
        for graph in (result.graph, both)
    ]
    assert offers == [True, False]


@pytest.mark.parametrize(
    ("changes", "need"),
    [
        ({"tr": 512, "tc": 64}, "tr x tc = 32,768"),
        # Half of 256 x 256 weights for each of 9 taps, over 16 multipliers.
        ({"keeps_weights": True, "tn": 4, "tm": 4}, "weight_depth = 18,432"),
    ],
)
def test_a_buffer_past_the_deepest_does_not_fit(predict, tmp_path, changes, need):
    result = predict("input(256, 2, 2)\nconv(256, 3)", **changes)
    assert f"needs {need}, and the core's buffers reach 16,384" in result.shortfalls
    searched = result.design.replace(weight_depth=np.array([256]))
    used = searched.resources(result.design.prepare(result.graph), result.platform)
    assert used.ram_blocks > result.platform.chip.ram_blocks
    with pytest.raises(dse.InfeasibleError, match=need):
        dse.emit(tmp_path / "model.net", "rtl-bench", KEYS | changes, tmp_path / "out")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"tp": 5}, "Raise ports"),
        ({"paired": True, "engine": "winograd", "precision": "int16"}, "Winograd in int16"),
        ({"fold_channels": 9}, "a word's 8 channels"),
        ({"flow": "hls", "map_depth": 512}, "only the RTL core has map_depth"),
    ],
)
def test_keys_that_cannot_be_built_are_refused(predict, changes, message):
    with pytest.raises(dse.InputError, match=message):
        predict("input(8, 8, 8)\nconv(8, 1)", **changes)


def test_a_norm_opens_by_measuring_so_its_weights_are_not_prefetched(predict):
    result = predict("input(64, 8, 8)\nconv(64, 1)\nlayer_norm\nconv(64, 3)", ports=1)
    design = result.design
    tasks = plan(design, design.prepare(result.graph), result.platform)
    helped = [(bool(job.norm), x.is_helped) for x in tasks if (job := design.job(x.task))]
    assert helped == [(False, False), (True, False), (False, True)]


def test_a_search_reports_what_its_winner_s_own_buffers_give(tmp_path):
    """Narrow arrays fold fewer taps of this kernel, and so need deeper buffers than the winner."""
    model = tmp_path / "patches.net"
    model.write_text("format 1\ninput(3, 224, 224)\nconv(192, 16, 16, padding=0)\n")
    pinned = {"flow": "rtl", "precision": "int8", "port_bits": 64, "tp": 4, "weight_depth": 32}
    pinned |= {"tm": 16, "map_depth": 0, "keeps_weights": False}
    best = dse.explore(model, "kv260", engine="tiled", changes=pinned).best
    assert best.cycles == dse.simulate(model, "kv260", best.design).cycles


def test_a_search_gives_no_array_the_buffers_that_a_narrower_one_needs(tmp_path):
    """Four rows take this kernel's 49 taps one by one. Twelve take them in 7 x 2 passes."""
    model = tmp_path / "stem.net"
    model.write_text("format 1\ninput(3, 64, 64)\nconv(64, 7, 2)\n")
    pinned = {"flow": "rtl", "port_bits": 64, "tp": 1, "ports": 4, "map_depth": 0}
    pinned |= {"weight_depth": 32, "keeps_weights": False, "precision": Precision.INT16}
    board, graph = dse.load_platform("zedboard"), dse.load_model(model)
    table = next(design_tables(TiledCore, graph, board, pinned | {"clock_mhz": 100}))
    designs = table.designs
    depths = dict(zip(designs.tn.ravel(), designs.weight_depth[:, 0, 0, 0, 0], strict=True))
    assert (depths[4], depths[12]) == (49, 32)
