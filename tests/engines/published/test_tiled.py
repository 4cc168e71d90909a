import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dse
from dse.engines.design_files import design_toml
from dse.files.bundled import bundled
from dse.graph import Op, Shape, Window
from dse.graph.builder import GraphBuilder

DESIGNS = [name for name in bundled("designs") if name.startswith(("yolov2", "yolov4t", "xu"))]
PLAIN = "format = 1\nclock_mhz = 100\ntn = 2\ntm = 4\ntr = 8\ntc = 8\n[datapath]\nport_bits = 16\n"


def convolution(inputs, outputs, side, kernel=3):
    builder, pad = GraphBuilder(), kernel // 2
    image = builder.add("image", Op.INPUT, [], Shape(inputs, side, side))
    window = Window((kernel, kernel), padding=(pad, pad))
    builder.add("conv", Op.CONV, [image], Shape(outputs, side, side), window=window)
    return builder.finish("one")


@pytest.fixture
def plain(tmp_path):
    (tmp_path / "plain.toml").write_text(PLAIN)
    return tmp_path / "plain.toml"


def test_one_tile_takes_its_parts_in_turn(plain):
    latencies = {
        "platform.memory.read_latency_cycles": 30,
        "platform.memory.write_latency_cycles": 20,
    }
    result = dse.simulate(convolution(2, 4, 8, 1), "rtl-bench", plain, changes=latencies)
    biases = (17 + 30 + 4) + 4
    load = 4 + 2 * (2 + 8 * (17 + 30 + 8))  # the weights' one request is hidden beside it
    compute = 8 * 8 + 9
    store = 4 + 4 * (2 + 8 * (17 + 20 + 8))
    assert result.cycles == biases + load + compute + store + 4 * 2


def test_inputs_return_for_each_output_group_and_weights_for_each_tile(plain):
    (layer,) = dse.simulate(convolution(4, 12, 16, 1), "rtl-bench", plain).layers
    assert layer.read_bytes == 2 * (3 * 4 * 16 * 16 + 4 * 4 * 12 + 12)
    assert layer.write_bytes == 2 * 12 * 16 * 16


def test_a_weight_cache_reads_each_weight_once(plain):
    changes = {"datapath.outer_loop": "outputs", "datapath.weights.cache_bytes": 32}
    (layer,) = dse.simulate(convolution(4, 12, 16, 1), "rtl-bench", plain, changes=changes).layers
    assert layer.read_bytes == 2 * (3 * 4 * 16 * 16 + 4 * 12 + 12)


def test_draining_the_stores_less_often_is_faster(plain):
    none, inner, layer = (
        dse.simulate(
            convolution(8, 8, 16), "zedboard", plain, changes={"datapath.store_overlap": overlap}
        ).cycles
        for overlap in ("none", "inner_loop", "layer")
    )
    assert none > inner > layer


@settings(max_examples=60)
@given(
    st.sampled_from(DESIGNS),
    st.tuples(
        st.integers(1, 70), st.integers(1, 70), st.integers(1, 40), st.sampled_from([1, 3, 5])
    ),
    st.fixed_dictionaries({key: st.integers(1, 30) for key in ("tn", "tm", "tr", "tc")}),
)
def test_any_size_lies_between_its_floors_and_moves_all_its_data(design, layer, changes):
    graph = convolution(*layer)
    event, formula = (
        dse.simulate(graph, "zedboard", design, changes=changes, method=method)
        for method in ("event", "formula")
    )
    assert graph.macs / event.design.multipliers <= formula.cycles <= event.cycles
    value_bytes, (cost,) = event.design.precision.bytes, event.layers
    assert cost.read_bytes >= value_bytes * (graph.input_shape.size + graph.weights)
    assert cost.write_bytes >= value_bytes * graph.output_shapes[0].size


def test_what_the_hardware_lacks_runs_on_the_host():
    def places(model, design):
        result = dse.simulate(model, "zedboard", design, method="formula")
        return {cost.layer.op: (cost.runs_on, cost.time_ms > 0) for cost in result.layers}

    assert places("yolov4-tiny", "xu2022")[Op.RESIZE] == ("host", True)
    assert places("yolov4-tiny", "yolov4t-4x32-c80")[Op.RESIZE] == ("fabric", True)
    assert places("unet-mobilenetv3-small-ssdlite", "xu2022")[Op.ADD] == ("host", True)


def test_a_display_slows_a_design_long_before_memory_is_full():
    quiet, shared = (
        dse.simulate("yolov4-tiny", "navigator", design, method="formula").latency_ms
        for design in ("yolov4t-8x48", "yolov4t-8x48-disp60")
    )
    assert 1.03 < shared / quiet < 1.07  # 1.048 on the board, at 224 x 224


@pytest.mark.parametrize("name", DESIGNS)
def test_a_written_design_reads_back(name, tmp_path):
    design = dse.load_design(name)
    (tmp_path / "copy.toml").write_text(design_toml(design))
    assert dse.load_design(tmp_path / "copy.toml").model_dump() == design.model_dump()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('like = "xu2021"', "unknown like 'xu2021'. Did you mean 'xu2022'"),
        ('like = "xu2022"\nports = 4', "unknown key 'ports'"),
        ('like = "xu2022"\ndatapath.input.port = 4', "Did you mean 'ports'"),
        ('like = "xu2022"\npasses = ["pooling"]', "cannot fuse residual or pooling"),
    ],
)
def test_a_mistake_is_named(text, message, tmp_path):
    (tmp_path / "mine.toml").write_text(text)
    with pytest.raises(dse.InputError, match=message):
        dse.load_design(tmp_path / "mine.toml")
