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
        if isinstance(op, Op):
            layer = builder.add(op.value, op, [layer], function="relu" * (op is Op.ACTIVATION))
        else:  # the step of a quantiser to bytes
            levels = (op, -128 * op, 127 * op)
            layer = builder.add(
                "q", Op.QUANTIZE, [layer], function="half_even", coefficients=levels
            )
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


def test_a_layers_quantisers_are_part_of_its_task():
    line = line_of(0.5, Op.DEQUANTIZE, Op.CONV, 0.5, Op.DEQUANTIZE, Op.ACTIVATION, 0.25)
    graph = apply_passes(line, PASSES)
    assert chains(graph)[2:] == ["conv+quantize+dequantize+activation+quantize"]
    # The driver rounds the input.
    assert in_place(graph) == ["q", "dequantize", "dequantize_2"]


@pytest.mark.parametrize(
    ("between", "step", "is_free"),
    [(Op.REARRANGE, 0.5, True), (Op.REARRANGE, 0.25, False), (Op.AVG_POOL, 0.5, False)],
)
def test_a_quantiser_is_free_only_if_its_input_has_its_levels(between, step, is_free):
    graph = apply_passes(line_of(0.5, between, step), ["quantize_pairs"])
    assert graph["q_2"].in_place == is_free


def test_a_batch_norm_does_not_fold_past_a_quantiser():
    graph = apply_passes(line_of(Op.CONV, 0.5, Op.DEQUANTIZE, Op.BATCH_NORM), PASSES)
    assert chains(graph) == ["conv+quantize+dequantize", "batch_norm"]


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
