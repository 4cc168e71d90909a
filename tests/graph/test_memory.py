from hypothesis import given, settings
from hypothesis import strategies as st

from dse.graph import Op, Precision, Shape
from dse.graph.builder import GraphBuilder
from dse.graph.memory import allocate, peak_activation_bytes
from dse.graph.passes import PASSES, apply_passes
from dse.importers import load_model


def test_yolo_peaks_between_its_first_two_convolutions():
    graph = apply_passes(load_model("yolov4-tiny"), PASSES)
    assert peak_activation_bytes(graph, Precision.INT16) == 2 * (32 * 208**2 + 64 * 104**2)


def test_without_fusion_a_map_is_held_twice():
    assert peak_activation_bytes(load_model("yolov4-tiny"), Precision.INT8) == 2 * 32 * 208**2


def test_a_long_chain_reuses_two_buffers_of_whole_planes():
    builder = GraphBuilder()
    layer = builder.add("x", Op.INPUT, [], Shape(3, 4, 4))
    for _ in range(20):
        layer = builder.add("conv", Op.CONV, [layer])
    assert allocate(builder.finish("chain"), Precision.INT16, 4).size_bytes == 2 * 4 * 16 * 2


@st.composite
def graphs(draw):
    builder = GraphBuilder()
    layers = [builder.add("x", Op.INPUT, [], Shape(4))]
    for kind in draw(st.lists(st.sampled_from("ccjjsarq"), min_size=1, max_size=14)):
        first, second = (draw(st.sampled_from(layers[-4:])) for _ in range(2))
        if kind == "c":
            layer = builder.add("conv", Op.CONV, [first], Shape(draw(st.integers(1, 4))))
        elif kind == "j":
            layer = builder.concat("join", [first, second])
        elif kind == "s" and first.output_shape.channels % 2 == 0:
            layer = builder.split("split", first, 2, draw(st.integers(0, 1)))
        elif kind == "a":
            layer = builder.add("add", Op.ADD, [first, second])
        elif kind == "q":
            layer = builder.add("dq", Op.DEQUANTIZE, [builder.add("q", Op.QUANTIZE, [first])])
        else:
            layer = builder.add("relu", Op.ACTIVATION, [first])
        layers.append(layer)
    return builder.finish("random")


def symbolic_values(graph):
    """Return a token for each channel of each tensor; layers that only move values keep them."""
    values = {}
    for layer in graph.layers:
        channels = layer.output_shape.channels
        values[layer.name] = [(layer.name, channel) for channel in range(channels)]
        if layer.op in (Op.CONCAT, Op.SLICE) or (layer.in_place and not layer.fused_into):
            joined = [value for name in layer.inputs for value in values[name]]
            values[layer.name] = joined[layer.first_channel :][:channels]
    return values


@settings(max_examples=300)
@given(graphs(), st.sampled_from([1, 2, 4]), st.sets(st.sampled_from(list(PASSES))), st.booleans())
def test_every_task_finds_its_inputs_intact(graph, plane, left_out, use_all):
    graph = apply_passes(graph, set(PASSES) - (set() if use_all else left_out), plane)
    values = symbolic_values(graph)
    memory_map = allocate(graph, Precision.INT8, plane, alignment_bytes=1)
    memory = [None] * memory_map.size_bytes

    def write(name):
        address, padding = memory_map.addresses[name], [None] * (-len(values[name]) % plane)
        assert address % plane == 0
        for offset, value in enumerate(values[name] + padding):
            memory[address + offset] = value

    def check(names):
        for name in names:
            assert memory[memory_map.addresses[name] :][: len(values[name])] == values[name]

    write("x")
    for task in graph.tasks:
        if not task.layer.in_place:
            write(task.layers[-1].name)
        inner = {layer.name for layer in task.layers}
        check({name for layer in task.layers for name in layer.inputs} - inner)
    check(graph.outputs)
    assert peak_activation_bytes(graph, Precision.INT8, plane) <= memory_map.size_bytes


def test_a_buffer_takes_the_lowest_gap_and_gaps_that_touch_are_one():
    builder = GraphBuilder()
    layer = builder.add("x", Op.INPUT, [], Shape(4))
    for name, size in {"a": 2, "b": 5, "c": 6, "d": 5}.items():
        layer = builder.add(name, Op.DENSE, [layer], Shape(size))
    found = allocate(builder.finish("chain"), Precision.INT8, alignment_bytes=1)
    assert found.addresses == {"x": 0, "a": 4, "b": 6, "c": 0, "d": 6}
    assert found.size_bytes == 11
