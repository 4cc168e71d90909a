import re
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dse.files.errors import InputError
from dse.graph.executor.run import run_graph
from dse.importers import load_model
from dse.importers.net.operators import OPERATORS

MANUAL = (Path(__file__).parents[2] / "docs/models.md").read_text()
INPUT = "image = input(4, 8, 12)\n"


@pytest.fixture
def load(tmp_path):
    def load(text):
        path = tmp_path / "model.net"
        path.write_bytes(text.encode())
        return load_model(path)

    return load


@pytest.mark.parametrize(
    ("line", "shape", "macs"),
    [
        ("conv(2, 3, stride=5)", (2, 2, 3), 6 * 9 * 8),
        ("conv(2, [1, 3], padding=0, dilation=2, groups=2)", (2, 8, 8), 64 * 3 * 4),
        ("depthwise(3)", (4, 8, 12), 96 * 9 * 4),
        ("stencil([[1, 2, 1]], padding=0)", (4, 8, 10), 80 * 3 * 4),
        ("deconv(2, 4, stride=2, padding=1)", (2, 16, 24), 96 * 16 * 8),
        ("dense(10) | softmax", (10, 1, 1), 3840),
        ("max_pool(5)", (4, 2, 3), 0),
        ("avg_pool(3, stride=1, padding=0)", (4, 6, 10), 0),
        ("gate = global_avg_pool\nmultiply(image, gate)", (4, 8, 12), 0),
        ("upsample([2, 3]) | crop(15, 30)", (4, 15, 30), 0),
        ("split(2, 1) | concat(image) | reorg", (24, 4, 6), 0),
        ("repeat 3: conv(image.channels)", (4, 8, 12), 3 * 96 * 16),
        ("relu\nif image.width < 12 or 0: conv(1)", (4, 8, 12), 0),
        ("let w = [3, 9]\nconv((w[1] - 1) / 2 + 7 // 2 % 2 * -1)", (3, 8, 12), 96 * 12),
    ],
)
def test_operator_sizes(load, line, shape, macs):
    graph = load(INPUT + line)
    assert (graph.output_shapes, graph.macs) == ([shape], macs)


def test_labels_name_layers_and_reach_into_blocks(load):
    graph = load(
        INPUT + "block pair(n=2)\n a = conv(n) | relu\n b = add(a)\nend\n"
        "first = pair\nsecond = image | pair(n=3)\nconcat(first.a, second)"
    )
    assert [layer.name for layer in graph.layers[1:4]] == ["first.a", "first.a.relu", "first.b"]
    assert graph["second.a"].inputs == ("image",)
    assert graph["concat"].inputs == ("first.a.relu", "second.b")


def test_a_label_does_not_hide_the_operator_of_its_name(load):
    graph = load(INPUT + "relu = relu\nconv = conv(2)\nconv(3)\nrelu\nside = relu | abs")
    assert graph["relu_2"].inputs == ("conv_2",)
    assert graph["side"].inputs == ("relu",)


def test_a_filter_computes_what_its_file_says(load):
    graph = load(
        "x = input(1, 1, 4)\nslope = stencil([[-1, 1]])\nm = magnitude(slope, x)\n"
        "scale(2, offset=1) | threshold(12)"
    )
    results = run_graph(graph, np.array([[[1.0, 4, 2, 3]]]))
    assert results["m"].ravel().tolist() == [4, 6, 3, 6]
    assert results["threshold"].ravel().tolist() == [0, 1, 0, 1]


def test_output_keeps_a_layer_that_others_read(load):
    assert load(INPUT + "a = conv(1) | output\nb = relu").outputs == ("a", "b")


def test_the_outermost_include_sets_a_variable(load, tmp_path):
    (tmp_path / "Base.net").write_text("let n = 1\nlet m = 2 * n\ninput(m)\ndense(1)")
    (tmp_path / "middle.net").write_text("include Base.net with n=5")
    assert load("include middle").macs == 10
    assert load("include middle with n=7").macs == 14


def test_a_file_as_people_save_it_gives_the_clean_result(load):
    messy = "\ufeffFORMAT 1\r\n\r\n\tImage=INPUT( 4,8,\r\n 12 )  # note\r\nConv(2) |\r\n ReLU"
    assert load(messy) == load(INPUT + "conv(2) | relu")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("format 2", "this dse reads format 1"),
        ("precision int9", "Did you mean 'int8'"),
        ("cnov(3)", "line 2: 'cnov' is not defined above this line. Did you mean 'conv'"),
        ("conv(3, strde=2)", "conv has no 'strde'. Did you mean 'stride'"),
        ("conv", r"Write it as conv\(filters, size"),
        ("conv(0)", "'filters' cannot be 0"),
        ("conv(3 / 2)", "'filters' cannot be 1.5"),
        ("conv(3, size=1, size=3)", "given twice"),
        ("conv(1 / 0)", "divides by zero"),
        ("conv(9 ** 9 ** 9)", "is not a value"),
        ("conv(99999999 * 99999999 * 9)", "over the limit"),
        ("conv(__import__('os'))", "is not a value"),
        ("conv(3", "line 2: the statement never ends"),
        ("a = add(a)", "'a' is not defined above"),
        ("add(3)", "Give the name of a layer"),
        ("max_pool(2) | add(image)", "cannot combine"),
        ("stencil([[1, 2], [3]])", "rows of equal length"),
        ("ssd(image, image) | ssd(image, image) | yolo(3, 2)", "need 21 channels"),
        ("let n = 1\nlet n = 2", "line 3: 'n' is already defined"),
        ("let n = 1\nn", "'n' is not an operator or a block"),
        ("block b\nconv(1)", "line 2: block 'b' is not closed"),
        ("end", "closes no block"),
        ("block b(n)\nconv(n)\nend\nb(0)", "line 5: .*line 3: conv: 'filters' cannot be 0"),
        ("block b\nb\nend\nb", "nested too deeply"),
        ("repeat 1e12: image | output", "expands to over"),
        ("include model", "no file 'model'"),
        ("include yolov4-tiny with clases=2", "no variable 'clases'. Did you mean 'classes'"),
    ],
)
def test_faults_are_named(load, text, message):
    with pytest.raises(InputError, match=f"model.net: .*{message}"):
        load(INPUT + text)


def test_a_layer_before_the_input_is_refused(load):
    with pytest.raises(InputError, match="line 1: there is no input yet"):
        load("conv(3)")


VALUES = st.sampled_from(
    ["0", "1", "2", "-1", "1.5", "1e400", "image", "relu", "[]", "[2, 3]", "[[1, 2]]", "*image"]
)


@settings(max_examples=300)
@given(st.sampled_from([*OPERATORS, "input", "output"]), st.lists(VALUES, max_size=4))
def test_any_call_gives_a_sound_graph_or_an_input_error(tmp_path_factory, operator, values):
    path = tmp_path_factory.getbasetemp() / "call.net"
    path.write_text(f"{INPUT}{operator}({', '.join(values)})")
    with suppress(InputError):
        sizes = [size for layer in load_model(path).layers for size in layer.output_shape]
        assert all(isinstance(size, int) and size > 0 for size in sizes)


@pytest.mark.parametrize("example", re.findall(r"```net\n(.*?)```", MANUAL, re.DOTALL))
def test_the_manuals_examples_load(load, example):
    assert load(example).macs > 0


def test_the_manual_lists_every_operator():
    assert [name for name in OPERATORS if not re.search(rf"`{name}[`(]", MANUAL)] == []
