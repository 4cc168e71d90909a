import pytest

from dse.files.errors import InputError
from dse.graph import Op, Shape
from dse.graph.builder import GraphBuilder
from dse.graph.passes import PASSES, apply_passes
from dse.importers import load_model


@pytest.fixture
def passed(tmp_path):
    def passed(text, names=PASSES, channel_multiple=1):
        path = tmp_path / "model.net"
        path.write_text("x = input(8, 6, 6)\n" + text)
        return apply_passes(load_model(path), names, channel_multiple)

    return passed


def chains(graph):
    return ["+".join(layer.op for layer in task.layers) for task in graph.tasks]


def in_place(graph):
    return [layer.name for layer in graph.layers if layer.in_place]


def line_of(*ops):
    builder = GraphBuilder()
    layer = builder.add("x", Op.INPUT, [], Shape(2, 2, 2))
    for op in ops:
        layer = builder.add(op.value, op, [layer])
    return builder.finish("line")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("conv(8) | batch_norm | scale(2) | relu", "conv+batch_norm+batch_norm+activation"),
        ("conv(8) | relu | max_pool(2)", "conv+activation+maxpool"),
        ("conv(8) | relu | add(x) | relu", "conv+activation+add+activation"),
        ("conv(8) | add(x) | max_pool(2)", "conv+add maxpool"),
        ("conv(8) | relu | batch_norm | relu", "conv+activation batch_norm+activation"),
        ("conv(8) | relu | relu", "conv+activation activation"),
        ("conv(8) | max_pool(2) | relu", "conv maxpool+activation"),
        ("conv(8) | max_pool(3, 2)", "conv maxpool"),
        ("conv(8, stride=2) | max_pool(2)", "conv maxpool"),
        ("conv(8) | multiply(x) | relu", "conv multiply+activation"),
        ("conv(8) | output | relu", "conv activation"),
        ("a = conv(8)\nrelu | add(a)", "conv activation add"),
        ("a = conv(8)\nadd(a, a)", "conv add"),
        ("a = conv(8)\nx | conv(8) | add(a)", "conv conv+add"),
        ("g = global_avg_pool\nx | conv(8) | add(g)", "avgpool conv add"),
        ("upsample | relu", "resize activation"),
    ],
)
def test_what_fuses(passed, text, expected):
    assert chains(passed(text)) == expected.split()


def test_a_pass_that_is_left_out_does_nothing(passed):
    graph = passed("conv(8) | batch_norm | relu", set(PASSES) - {"batch_norm"})
    assert chains(graph) == ["conv", "batch_norm+activation"]


def test_unknown_pass(passed):
    with pytest.raises(InputError, match="Did you mean 'pooling'"):
        passed("relu", ["poolng"])


def test_fusion_looks_through_cancelled_pairs():
    pair = (Op.QUANTIZE, Op.DEQUANTIZE)
    graph = apply_passes(line_of(*pair, Op.CONV, *pair, Op.ACTIVATION, Op.QUANTIZE), PASSES)
    assert chains(graph)[2:] == ["conv+quantize+dequantize+activation+quantize"]
    assert in_place(graph) == ["quantize", "dequantize", "quantize_2", "dequantize_2"]


def test_a_pair_cancels_across_a_move_but_not_across_arithmetic():
    def cancelled(between):
        graph = line_of(Op.DEQUANTIZE, between, Op.QUANTIZE)
        return in_place(apply_passes(graph, ["quantize_pairs"]))

    assert cancelled(Op.REARRANGE) == ["dequantize", "quantize"]
    assert cancelled(Op.AVG_POOL) == []


def test_a_conversion_cancels_only_once():
    graph = apply_passes(line_of(Op.QUANTIZE, Op.DEQUANTIZE, Op.QUANTIZE), PASSES)
    assert in_place(graph) == ["quantize", "dequantize"]


@pytest.mark.parametrize(
    ("text", "channel_multiple", "expected"),
    [
        ("a = conv(3)\nj = concat(x, a)", 4, "j"),
        ("a = conv(3)\nj = concat(a, x)", 4, ""),
        ("a = conv(3)\nj = concat(a, x)", 1, "j"),
        ("j = concat(x, x)", 1, ""),
        ("a = conv(4)\nj = concat(x, a)\nb = conv(4)\nk = concat(b, j)", 4, "j k"),
        ("a = conv(4)\nb = conv(4)\nj = concat(x, a)\nk = concat(a, b)", 4, "j k"),
        ("a = conv(4)\nb = conv(4)\nj = concat(x, a)\nk = concat(b, a)", 4, "j"),
        ("s = split(2, 1)", 4, "s"),
        ("s = split(4, 1)", 4, ""),
        ("s = split(2, 0)\nconv(4)\nb = relu\nj = concat(s, b)", 4, "s"),
        ("s = split(2, 1)\nconv(4)\nb = relu\nj = concat(s, b)", 4, "s j"),
    ],
)
def test_what_is_in_place(passed, text, channel_multiple, expected):
    assert in_place(passed(text, PASSES, channel_multiple)) == expected.split()


def test_yolo_copies_only_the_map_that_two_concatenations_end_with():
    graph = apply_passes(load_model("yolov4-tiny"), PASSES, 32)
    routes = [layer for layer in graph.layers if layer.op in (Op.CONCAT, Op.SLICE)]
    assert [layer.name for layer in routes if not layer.in_place] == ["join"]
    assert len(routes) == 10


def test_only_nearest_upscales_take_the_fast_path(passed):
    graph = passed("a = upsample(3)\nb = upsample_linear(2)")
    assert (graph["a"].fast_upscale, graph["b"].fast_upscale) == (True, False)
