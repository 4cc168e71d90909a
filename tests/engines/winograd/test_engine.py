"""The Winograd engine's costs, and the search over it."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dse
from dse.engines.hls.engine import TiledDesign, WinogradDesign
from dse.files.errors import InputError
from dse.graph import Op, Shape, Window
from dse.graph.builder import GraphBuilder
from dse.hardware import load_platform
from dse.predict.evaluate import evaluate
from dse.predict.mapping import plan
from dse.schedule import leaves

ZEDBOARD = load_platform("zedboard")
KEYS = {"tn": 8, "tm": 8, "clock_mhz": 100}


def convolution(inputs=8, outputs=8, size=16, kernel=3, stride=1, groups=1):
    builder = GraphBuilder()
    source = builder.add("input", Op.INPUT, [], Shape(inputs, size, size))
    window = Window((kernel, kernel), (stride, stride), padding=(kernel // 2, kernel // 2))
    side = (size + 2 * (kernel // 2) - kernel) // stride + 1
    builder.add("conv", Op.CONV, [source], Shape(outputs, side, side), window=window, groups=groups)
    return builder.finish("convolution")


def totals(design, graph):
    """Return the compute trips and the bytes of weights."""
    design = design.sized_for(graph, ZEDBOARD)
    counts = leaves(plan(design, graph, ZEDBOARD)[0].work.fabric).items()
    return (
        sum(count * leaf.trips for leaf, count in counts if leaf.unit == "compute"),
        sum(count * leaf.bytes for leaf, count in counts if leaf.unit == "weights"),
    )


@pytest.mark.parametrize(("tile", "size", "tiles"), [(2, 16, 64), (4, 16, 16), (4, 13, 16)])
def test_a_tile_takes_a_cycle_for_each_position_even_over_the_edge(tile, size, tiles):
    side = tile + 2
    design = WinogradDesign(**KEYS, tile=tile, tiles="fixed", tr=16, tc=16)
    trips, weight_bytes = totals(design, convolution(size=size))
    # Each transform holds a value back by `tile` rows and `tile` columns.
    assert trips == tiles * side**2 + 2 * tile * (1 + side)
    assert weight_bytes == 8 * 8 * side**2 * 2


def test_int8_weights_take_two_bytes_once_transformed():
    design = WinogradDesign(**KEYS, precision="int8", tiles="fixed")
    direct_bytes = totals(TiledDesign(**KEYS, precision="int8", tiles="fixed"), convolution())[1]
    assert totals(design, convolution())[1] - direct_bytes == 8 * 8 * (16 * 2 - 9)


@pytest.mark.parametrize(
    ("graph", "changes", "way"),
    [
        (convolution(64, 64, 32), {}, "Winograd"),
        (convolution(64, 64, 32, groups=64), {}, "Winograd"),
        # One tile for one output, and four times the weights.
        (convolution(64, 64, 1), {"tile": 4}, "direct"),
        # The weight buffer cannot hold 36 positions.
        (convolution(64, 64, 32), {"tile": 4, "weight_depth": 32}, "direct"),
    ],
)
def test_each_layer_takes_the_faster_way(graph, changes, way):
    result = evaluate(graph, ZEDBOARD, WinogradDesign(**KEYS | changes))
    assert result.layers[0].mapping.endswith(way)


@settings(max_examples=60, deadline=None)
@given(
    layer=st.tuples(
        st.integers(1, 70), st.integers(1, 70), st.integers(1, 40), st.sampled_from([1, 3, 5, 7])
    ),
    stride=st.integers(1, 2),
    is_depthwise=st.booleans(),
    keys=st.fixed_dictionaries(
        {
            "tn": st.sampled_from([2, 4, 12]),
            "tm": st.sampled_from([4, 8, 24]),
            "ports": st.integers(1, 4),
            "tile": st.sampled_from([2, 4, 6]),
            "kernel": st.sampled_from([2, 3, 5]),
            "winograd_share": st.sampled_from([0.3, 0.5, 1]),
            "precision": st.sampled_from(["int8", "int16"]),
            "weight_depth": st.sampled_from([64, 256]),
        }
    ),
)
def test_time_lies_between_the_floor_and_the_tiled_engines(
    floor_and_best, layer, stride, is_depthwise, keys
):
    inputs, outputs, size, kernel = layer
    outputs, groups = (inputs, inputs) if is_depthwise else (outputs, 1)
    graph = convolution(inputs, outputs, size, kernel, stride, groups)
    design = WinogradDesign(**KEYS | keys)
    shared = {key: value for key, value in keys.items() if key in TiledDesign.model_fields}
    result = evaluate(graph, ZEDBOARD, design, "formula")
    tiled = evaluate(graph, ZEDBOARD, TiledDesign(**KEYS | shared), "formula")
    floor, _ = floor_and_best(design, graph.tasks[0], ZEDBOARD)
    # In every step, direct layers too pass through the transforms.
    (step,) = plan(tiled.design, graph, ZEDBOARD)
    steps = sum(n for leaf, n in leaves(step.work.fabric).items() if leaf.unit == "compute")
    passing_ms = steps * (design.input_transform_cycles + design.output_transform_cycles) / 1e5
    assert floor.time_ms <= result.latency_ms <= tiled.latency_ms + passing_ms + 1e-4
    assert floor.traffic_bytes <= result.traffic_bytes
    assert 0 < result.mac_utilization <= 1


def test_the_search_takes_a_coarse_form_only_when_allowed():
    def tiles(**pinned):
        common = {"precision": dse.graph.Precision.INT16, "clock_mhz": 100}
        spaces = WinogradDesign.spaces(convolution(), ZEDBOARD, common | pinned)
        return {tile for space in spaces for tile in space.structure["tile"]}

    assert tiles() == {2, 4}
    assert tiles(max_error=1e-4) == {2}


def test_a_coarse_design_says_so():
    result = evaluate(convolution(), ZEDBOARD, WinogradDesign(**KEYS, tile=4, max_error=1e-4))
    assert any("above the limit of 0.01%" in note for note in result.notes)


def test_nothing_is_offered_for_pointwise_layers():
    assert list(dse.explore(convolution(kernel=1), "zedboard").outcomes) == ["tiled"]


def test_floating_point_is_refused():
    with pytest.raises(InputError, match=r"computes in fixed point\. Use int16 or int8"):
        dse.load_design(WinogradDesign(**KEYS), {"precision": "fp32"})
